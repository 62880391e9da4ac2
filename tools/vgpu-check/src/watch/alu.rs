// SPDX-License-Identifier: GPL-2.0

//! Carries unset bits through arithmetic, and reports those that decide where a wave goes.

use super::{first_lane, View, Watcher};
use crate::values::rules::{self, Bits, Outcome};
use crate::values::{Origin, Register, Values};
use vgpu_isa::{
    sgpr, Class, DataType, Inst, Location, Operand, ScalarOp, Sel, Special, VectorOp, LANES,
};
use vgpu_shader::lanes_in;

const EXEC: Register = Register::Scalar(sgpr::EXEC as usize);
const BRANCH: &str = "decides a branch";

/// An operand, with its first register if it has any.
#[derive(Clone, Copy)]
struct Input<'a>(&'a Operand, Option<Register>);

impl<'a> Input<'a> {
    #[inline]
    fn new(view: &View<'_, '_>, operand: &'a Option<Operand>, index: usize) -> Option<Self> {
        let operand = operand.as_ref()?;
        Some(Self(operand, Register::of(view, operand, index)))
    }

    #[inline]
    fn lanes(self, values: &Values) -> u64 {
        self.1.map_or(0, |first| values.lanes(first, self.0.dwords))
    }

    fn origin(self, values: &Values, lanes: u64) -> Option<Origin> {
        values.origin(self.1?, self.0.dwords, lanes)
    }

    /// The part of it that the operation uses.
    fn read(self, view: &View<'_, '_>, values: &Values, lane: usize) -> Bits {
        let Self(operand, first) = self;
        let value = match operand.location {
            Location::Special(Special::Scc) => view.scc().into(),
            _ => view.value(operand, lane),
        };
        let unset = first.map_or(0, |first| values.bits(first, operand.dwords, lane));
        Bits { value, unset }.map(|bits| bits >> operand.sel.offset() & mask_of(operand))
    }

    #[inline]
    fn set(self, values: &mut Values, lanes: u64) {
        self.1
            .into_iter()
            .for_each(|first| values.set(first, self.0.dwords, lanes));
    }

    /// Unsets bits of a result that has just been set.
    fn unset(self, values: &mut Values, lanes: u64, bits: u64, origin: Origin) {
        let bits = (bits & mask_of(self.0)) << self.0.sel.offset();
        self.1
            .into_iter()
            .for_each(|first| values.unset_pair(first, self.0.dwords, lanes, bits, origin));
    }
}

fn mask_of(operand: &Operand) -> u64 {
    let width = match operand.ty {
        DataType::B16 | DataType::I16 | DataType::F16 => operand.sel.width().min(16),
        _ if operand.dwords > 1 && operand.sel == Sel::Dword => 64,
        _ => operand.sel.width(),
    };
    u64::MAX >> (64 - width)
}

/// The unset bits of `outcome`, and what it makes of `origin`.
fn apply(outcome: Outcome, origin: Origin) -> (u64, Origin) {
    match outcome {
        Outcome::Moved(bits) => (bits, origin),
        Outcome::Computed(bits) => (
            bits,
            Origin {
                is_computed: true,
                ..origin
            },
        ),
    }
}

impl Watcher<'_> {
    pub(super) fn scalar(&mut self, view: &View<'_, '_>, op: ScalarOp, inst: &Inst) {
        let (operands, values) = (&inst.operands, &mut self.wave(view).values);
        let input = |operand| Input::new(view, operand, 0);
        let inputs = [&operands.src[0], &operands.src[1], &operands.cc_in].map(input);
        let (dst, scc) = (input(&operands.dst), input(&operands.cc_out));
        if inputs
            .iter()
            .flatten()
            .all(|input| input.lanes(values) == 0)
        {
            return dst
                .into_iter()
                .chain(scc)
                .for_each(|result| result.set(values, 0));
        }

        let origin = inputs
            .iter()
            .flatten()
            .find_map(|input| input.origin(values, 1))
            .unwrap_or_default();
        let [a, b, condition] =
            inputs.map(|input| input.map_or(Bits::default(), |input| input.read(view, values, 0)));
        let saves_exec = op.saves_exec();
        let b = if saves_exec {
            Bits {
                value: view.exec(),
                unset: 0,
            }
        } else {
            b
        };
        let bitwise = rules::bitwise(op, a, b)
            .zip(dst)
            .map(|(bits, dst)| bits.map(|bits| bits & mask_of(dst.0)));
        let outcome = bitwise.map_or_else(
            || rules::scalar(op, [a, b, Bits::default()], condition),
            |bits| Outcome::Moved(bits.unset),
        );
        let (bits, origin) = apply(outcome, origin);
        dst.into_iter()
            .chain(scc)
            .for_each(|result| result.set(values, 0));

        let exec = match dst.and_then(|dst| dst.1) {
            _ if saves_exec => bits,
            Some(Register::Scalar(first)) if first >= sgpr::EXEC.into() => {
                bits & dst.map_or(0, |dst| mask_of(dst.0))
            }
            _ => {
                dst.into_iter()
                    .for_each(|dst| dst.unset(values, 1, bits, origin));
                let is_unsure = bitwise.map_or(bits != 0, Bits::may_be_zero_or_not);
                scc.into_iter()
                    .for_each(|scc| scc.unset(values, 1, is_unsure.into(), origin));
                0
            }
        };
        if exec != 0 || (inst.class == Class::Branch && condition.may_be_zero_or_not()) {
            // One report is enough for all that follows from the condition.
            inputs
                .iter()
                .flatten()
                .for_each(|input| input.set(values, 0));
            self.report_unset(view, first_lane(exec), BRANCH, origin);
        }
    }

    pub(super) fn vector(&mut self, view: &View<'_, '_>, op: VectorOp, inst: &Inst) {
        use VectorOp::*;
        let (operands, values, exec) = (&inst.operands, &mut self.wave(view).values, view.exec());
        let sources =
            [0, 1, 2].map(|index| Input::new(view, &operands.src[index], view.indexing(index)));
        let dst = Input::new(view, &operands.dst, view.indexing(3));
        let [mask, carry] =
            [&operands.cc_in, &operands.cc_out].map(|operand| Input::new(view, operand, 0));
        if let (
            v_readlane_b32 | v_readfirstlane_b32 | v_writelane_b32 | v_swap_b32,
            Some(dst),
            Some(source),
        ) = (op, dst, sources[0])
        {
            return move_between_lanes(view, values, op, [dst, source], sources[1]);
        }

        let mask = mask.map(|mask| (mask, mask.read(view, values, 0)));
        let mut lanes = sources
            .iter()
            .flatten()
            .fold(0, |lanes, source| lanes | source.lanes(values));
        lanes |= mask.map_or(0, |(_, bits)| bits.unset);
        let suspects = if inst.modifiers.dpp.is_some() && lanes != 0 {
            exec
        } else {
            lanes & exec
        };
        // A product of matrices mixes lanes, and tiles are padded with garbage. It counts as set.
        if suspects == 0 || inst.class == Class::Mfma {
            let lanes = if inst.class == Class::Mfma {
                u64::MAX
            } else {
                exec
            };
            return dst
                .into_iter()
                .chain(carry)
                .for_each(|result| result.set(values, lanes));
        }

        let inputs = sources
            .into_iter()
            .chain([mask.map(|(mask, _)| mask)])
            .flatten();
        // It is not known which of them the bits come from, so the most harmless counts.
        let origins = inputs.filter_map(|input| input.origin(values, lanes));
        let mut origin = origins
            .min_by_key(|origin| origin.is_computed)
            .unwrap_or_default();
        let mut results = [0; LANES];
        for lane in lanes_in(suspects) {
            // Where DPP has no source, the lane is not written or gets zero.
            let from = inst.modifiers.dpp.map_or(Some(lane), |dpp| {
                let is_written =
                    dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 != 0;
                dpp.ctrl
                    .source(lane)
                    .filter(|&from| is_written && exec >> from & 1 != 0)
            });
            let Some(from) = from else { continue };
            let read = |index: usize, lane| {
                sources[index].map_or(Bits::default(), |source| source.read(view, values, lane))
            };
            let condition = mask.map_or(Bits::default(), |(_, bits)| {
                bits.map(|bits| bits >> lane & 1)
            });
            let outcome = rules::vector(
                op,
                inst,
                [read(0, from), read(1, lane), read(2, lane)],
                condition,
            );
            let (bits, computed) = apply(outcome, origin);
            (results[lane], origin) = (bits, if bits == 0 { origin } else { computed });
        }

        dst.into_iter()
            .chain(carry)
            .for_each(|result| result.set(values, exec));
        let mut unsure = 0;
        for lane in lanes_in(suspects).filter(|&lane| results[lane] != 0) {
            dst.into_iter()
                .for_each(|dst| dst.unset(values, 1 << lane, results[lane], origin));
            unsure |= 1 << lane;
        }
        carry
            .into_iter()
            .for_each(|carry| carry.unset(values, 1, unsure, origin));
        if unsure != 0
            && (op.compare().is_some_and(|compare| compare.writes_exec)
                || values.lanes(EXEC, 2) != 0)
        {
            values.set(EXEC, 2, 0);
            self.report_unset(view, first_lane(unsure), BRANCH, origin);
        }
    }

    /// `ds_bpermute_b32`, with which shuffles are made.
    pub(super) fn gather(&mut self, view: &View<'_, '_>, inst: &Inst) -> Option<()> {
        let (operands, values, exec) = (&inst.operands, &mut self.wave(view).values, view.exec());
        let input = |operand| Input::new(view, operand, 0);
        let (dst, selector, data) = (
            input(&operands.dst)?,
            input(&operands.vaddr)?,
            input(&operands.src[0])?,
        );
        let Some(origin) = data.origin(values, exec) else {
            dst.set(values, exec);
            return Some(());
        };
        let results: [u64; LANES] = std::array::from_fn(|lane| {
            let address = view
                .value(selector.0, lane)
                .wrapping_add_signed(inst.modifiers.offset.into());
            let from = address as usize / 4 % LANES;
            data.read(view, values, from).unset * (exec >> from & 1)
        });
        dst.set(values, exec);
        lanes_in(exec).for_each(|lane| dst.unset(values, 1 << lane, results[lane], origin));
        Some(())
    }
}

fn move_between_lanes(
    view: &View<'_, '_>,
    values: &mut Values,
    op: VectorOp,
    [dst, source]: [Input<'_>; 2],
    selector: Option<Input<'_>>,
) {
    if op == VectorOp::v_swap_b32 {
        return [dst, source]
            .into_iter()
            .for_each(|both| both.set(values, view.exec()));
    }
    let first = view.exec().trailing_zeros().into();
    let lane = selector.map_or(first, |selector| view.value(selector.0, 0)) as usize % LANES;
    let (bits, origin) = (
        source.read(view, values, lane).unset,
        source.origin(values, 1 << lane),
    );
    dst.set(values, 1 << lane);
    origin
        .into_iter()
        .for_each(|origin| dst.unset(values, 1 << lane, bits, origin));
}
