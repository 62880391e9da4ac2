// SPDX-License-Identifier: GPL-2.0

//! Memory instructions: their bounds, and the unset bytes that they move.

use super::{first_lane, runs, View, Watcher};
use crate::findings::{Spot, Story};
use crate::log::{kind, Event};
use crate::shadow::{word_of, words, Shadow};
use crate::sites::Site;
use crate::values::{Origin, Register, Source};
use vgpu_isa::{Atomic, Class, Inst, MemoryOp, Operand, Transfer, LANES};
use vgpu_report::Rule;
use vgpu_shader::{lanes_in, DataAccess, Region};
use zerocopy::FromZeros;

pub fn noun(transfer: Transfer) -> &'static str {
    match transfer {
        Transfer::Load(_) => "load",
        Transfer::Store(_) => "store",
        Transfer::Atomic(..) => "atomic",
    }
}

/// The bytes that go to memory, from registers that `word` reads.
fn gather_data(inst: &Inst, access: &DataAccess, word: impl Fn(usize) -> u32) -> Option<u128> {
    let registers = (access.data?..).take(access.transfer.dwords().min(4));
    let all = registers
        .zip((0..).step_by(32))
        .fold(0, |all, (index, shift)| {
            all | u128::from(word(index)) << shift
        });
    let shift = inst.operands.src[0]?.sel.offset();
    Some(all >> shift & u128::MAX >> (128 - 8 * access.transfer.bytes().min(16)))
}

/// What `lane` stores.
pub fn stored(view: &View<'_, '_>, inst: &Inst, access: &DataAccess, lane: usize) -> Option<u128> {
    gather_data(inst, access, |index| view.vector(index, lane))
}

/// Some bytes of a result that are unset.
struct Unset {
    lane: usize,
    /// The dword at which they are counted from.
    result: usize,
    /// A bit for each.
    bytes: u64,
    origin: Origin,
}

/// Where the state of an access's bytes is.
struct Target<'a> {
    shadow: &'a mut Shadow,
    is_unset: &'a dyn Fn(u64) -> bool,
    length: usize,
}

impl Target<'_> {
    /// Deals with a run whose data are all set, unless that has to be done lane by lane.
    #[inline]
    fn pass(&mut self, run: &runs::Run, transfer: Transfer) -> bool {
        let page = self
            .shadow
            .page(run.address, || (self.is_unset)(run.address));
        let is_set = page.is_set(run.address, run.length);
        let sets = !is_set && matches!(transfer, Transfer::Store(_));
        if sets {
            for (at, mask) in words(run.address, run.length) {
                page.unset
                    .set(word_of(at), page.unset.get(word_of(at)) & !mask);
            }
            page.unset
                .shrink(run.address.wrapping_add(run.length as u64));
        }
        is_set || sets
    }

    /// Returns a bit for each unset byte at `address`, and then has `new` be those if it is given.
    #[inline]
    fn exchange(&mut self, address: u64, new: Option<u64>) -> u64 {
        let mut old = 0;
        for (at, mask) in words(address, self.length) {
            let (unset, word) = (
                &mut self.shadow.page(at, || (self.is_unset)(at)).unset,
                word_of(at),
            );
            let (before, done, skip) = (unset.get(word), at.wrapping_sub(address), at % 4);
            old |= u64::from((before & mask) >> skip) << done;
            if let Some(new) = new {
                unset.set(word, before & !mask | (new >> done << skip) as u8 & mask);
            }
        }
        old
    }
}

impl Watcher<'_> {
    pub(super) fn access(
        &mut self,
        view: &mut View<'_, '_>,
        op: MemoryOp,
        inst: &Inst,
        accesses: &[DataAccess],
    ) {
        self.issue(
            view,
            inst,
            accesses.iter().any(|access| access.region == Region::Lds),
        );
        if op == MemoryOp::ds_bpermute_b32 {
            self.gather(view, inst);
            return;
        } else if op.access().is_some() {
            self.check_address(view, inst);
        } else {
            self.fence(view, op, inst);
        }
        let mut unset = Vec::new();
        for access in accesses {
            let site = self.site(view);
            runs::gather(access, access.lanes, &mut self.runs);
            let lanes = self.lanes_in_bounds(view, inst, access);
            if lanes != access.lanes {
                runs::gather(access, lanes, &mut self.runs);
            }
            if let Region::Global | Region::Lds = access.region {
                self.order_access(view, inst, access, lanes, site);
            }
            self.check_float_atomic(view, access, site);
            self.move_bytes(view, inst, (access, lanes), site, &mut unset);
        }
        if let Some(dst) = &inst.operands.dst {
            self.receive(view, op, dst, &unset);
        }
    }

    fn check_address(&mut self, view: &View<'_, '_>, inst: &Inst) {
        let (operands, values) = (&inst.operands, &self.group.waves[view.index()].values);
        let active = if inst.class == Class::Smem {
            1
        } else {
            view.exec()
        };
        let found = [&operands.vaddr, &operands.sbase, &operands.soffset]
            .into_iter()
            .flatten()
            .find_map(|operand| {
                let (first, words) = (Register::of(view, operand, 0)?, operand.dwords.min(2));
                Some((
                    values.origin(first, words, active)?,
                    values.lanes(first, words) & active,
                ))
            });
        if let Some((origin, lanes)) = found {
            self.report_unset(view, first_lane(lanes), "is used in an address", origin);
        }
    }

    /// What the addresses of an access to scratch memory lack to be offsets in a lane's own, if known.
    fn stack_pointer(&self, view: &View<'_, '_>, base: u64) -> Option<u64> {
        let launch = &self.dispatch.launch;
        let bytes = u64::from(launch.program.scratch_bytes_per_wave);
        let start = u64::from(self.group.placement.scratch_offset) + view.index() as u64 * bytes;
        let half = |nth: u8| u64::from(view.scalar(vgpu_isa::sgpr::FLAT_SCRATCH + nth));
        let start = match view.isa().has_architected_flat_scratch() {
            true => half(0) | half(1) << 32,
            false => launch.scratch.wrapping_add(start),
        };
        let offset = base.wrapping_sub(start) % (1 << 48);
        (offset >> 32 == 0).then_some(offset / LANES as u64)
    }

    /// Reports the first lane that is out of bounds, and returns those that are not.
    fn lanes_in_bounds(&mut self, view: &View<'_, '_>, inst: &Inst, access: &DataAccess) -> u64 {
        let (launch, length) = (&self.dispatch.launch, access.transfer.bytes() as u64);
        let mut usable = match access.region {
            Region::Global => 0..0,
            Region::Lds => 0..launch.lds_bytes.into(),
            Region::Scratch { base } => match self.stack_pointer(view, base) {
                Some(pointer) => {
                    0..u64::from(launch.private_bytes)
                        .next_multiple_of(4)
                        .saturating_sub(pointer)
                }
                None => return 0,
            },
            Region::Formatted => return 0,
        };
        if let (Region::Global, Some(first)) = (access.region, self.runs.first()) {
            usable = self
                .memory
                .allocations
                .usable_around(first.address)
                .unwrap_or(0..0);
        }
        let fits = |run: &runs::Run| {
            usable.start <= run.address
                && run.address.saturating_add(run.length as u64) <= usable.end
        };
        if self.runs.iter().all(fits) {
            return access.lanes;
        }
        // Compilers round scalar loads up, and use only a part.
        let length = if inst.class == Class::Smem { 1 } else { length };
        let mut strays = 0;
        for lane in lanes_in(access.lanes) {
            let address = access.addresses[lane];
            if access.region == Region::Global && !usable.contains(&address) {
                usable = self
                    .memory
                    .allocations
                    .usable_around(address)
                    .unwrap_or(0..0);
            }
            let fits = usable.start <= address && address.saturating_add(length) <= usable.end;
            // What nobody has allocated has no end that is known.
            if !fits
                && (access.region != Region::Global
                    || self.memory.allocations.at(address).is_some())
            {
                strays |= 1 << lane;
            }
        }
        if let Some(lane) = first_lane(strays) {
            self.trespass(view, access, lane);
        }
        access.lanes & !strays
    }

    /// Reports the access of `lane`, unless it is near no allocation.
    #[cold]
    pub(super) fn trespass(&mut self, view: &View<'_, '_>, access: &DataAccess, lane: usize) {
        let (address, launch) = (access.addresses[lane], self.dispatch.launch);
        let (rule, within) = match (access.region, self.memory.allocations.near(address)) {
            (Region::Lds, _) => (
                Rule::OutOfBounds,
                Some((0, launch.lds_bytes, "the workgroup's LDS")),
            ),
            (Region::Scratch { base }, _) => {
                let pointer = self.stack_pointer(view, base).unwrap_or(0);
                (
                    Rule::OutOfBounds,
                    Some((pointer, launch.private_bytes, "the lane's scratch memory")),
                )
            }
            (_, Some(allocation)) => (allocation.offence(), None),
            (_, None) => return,
        };
        let site = self.site(view);
        self.report(rule, site, Spot::default(), |narrator| {
            let (target, calls) = match within {
                Some((start, size, name)) => {
                    let offset = (address + start) as i32;
                    (
                        format!("offset {offset} of {name}, which has {size} bytes"),
                        Vec::new(),
                    )
                }
                None => narrator.memory.describe(address),
            };
            let (noun, bytes) = (noun(access.transfer), access.transfer.bytes());
            Story {
                message: format!("{bytes}-byte {noun} at {target}"),
                sides: vec![narrator.side(
                    &format!("the {noun}"),
                    site,
                    Some(view.index()),
                    Some(lane),
                )],
                calls,
            }
        });
    }

    fn check_float_atomic(&mut self, view: &View<'_, '_>, access: &DataAccess, site: Site) {
        use Atomic::*;
        let (
            Region::Global,
            Transfer::Atomic(
                AddFloat | AddFloatFlushed | PkAddF16 | PkAddBf16 | MinFloat | MaxFloat,
                _,
            ),
            Some(lane),
        ) = (access.region, access.transfer, first_lane(access.lanes))
        else {
            return;
        };
        if !view.isa().has_complete_floats() && self.guest.is_fine_grained(access.addresses[lane]) {
            self.report(Rule::LostAtomic, site, Spot::default(), |narrator| {
                let (target, calls) = narrator.memory.describe(access.addresses[lane]);
                Story {
                    message: format!(
                        "hardware drops a float atomic on fine-grained system memory, at {target}"
                    ),
                    sides: vec![narrator.side("the atomic", site, Some(view.index()), Some(lane))],
                    calls,
                }
            });
        }
    }

    /// Gives memory the state of what the `lanes` store, and lists what they load that is unset.
    fn move_bytes(
        &mut self,
        view: &View<'_, '_>,
        inst: &Inst,
        (access, lanes): (&DataAccess, u64),
        site: Site,
        loaded: &mut Vec<Unset>,
    ) {
        let (length, is_global) = (access.transfer.bytes(), access.region == Region::Global);
        let pointer = match access.region {
            Region::Scratch { base } => self.stack_pointer(view, base),
            Region::Formatted => return self.write_formatted(access),
            _ => None,
        };
        let stride = u64::from(self.dispatch.launch.private_bytes).next_multiple_of(4);
        let (wave, allocations) = (
            &mut self.group.waves[view.index()],
            &self.memory.allocations,
        );
        let values = &wave.values;
        let mut target = Target {
            shadow: match access.region {
                Region::Global => &mut self.memory.shadow,
                Region::Lds => &mut self.group.lds,
                _ => &mut wave.scratch,
            },
            is_unset: &|address| !is_global || allocations.starts_uninitialised(address),
            length,
        };
        let (data, dwords) = (
            access.data.map(Register::Vector),
            access.transfer.dwords() as u8,
        );
        let suspects = data.map_or(0, |first| values.lanes(first, dwords));
        let is_plain = pointer.is_none() && suspects & lanes == 0;
        if is_plain
            && self
                .runs
                .iter()
                .all(|run| target.pass(run, access.transfer))
        {
            return;
        }
        let data_origin = data
            .and_then(|first| values.origin(first, dwords, lanes))
            .unwrap_or_default();
        let (all, mut offence) = (u64::MAX >> (64 - length), None);

        for lane in lanes_in(lanes) {
            let address = access.addresses[lane]
                + pointer.map_or(0, |pointer| pointer + lane as u64 * stride);
            let origin = || Origin {
                source: match access.region {
                    Region::Global => Source::Memory(address),
                    Region::Lds => Source::Lds,
                    _ => Source::Scratch,
                },
                site,
                is_computed: false,
            };
            let bits = (suspects >> lane & 1 != 0).then(|| {
                gather_data(inst, access, |index| {
                    values.word(Register::Vector(index), lane)
                })
            });
            let bits = bits.flatten().unwrap_or(0);
            match access.transfer {
                Transfer::Load(_) => match target.exchange(address, None) {
                    0 => {}
                    bytes => loaded.push(Unset {
                        lane,
                        result: access.result,
                        bytes,
                        origin: origin(),
                    }),
                },
                Transfer::Store(_) if bits == 0 => drop(target.exchange(address, Some(0))),
                Transfer::Store(_) => {
                    let each = bits.to_le_bytes().into_iter().enumerate();
                    let bytes = each.fold(0, |all, (index, byte)| {
                        all | u64::from(byte == 0xff) << index
                    });
                    // A copy carries the state along, and so does a struct with padding.
                    let is_copy = matches!(data_origin.source, Source::Memory(_)) || bytes != all;
                    let is_bad = is_global && (data_origin.is_computed || !is_copy);
                    let is_kept = !is_bad && (target.is_unset)(address);
                    target.exchange(address, Some(if is_kept { bytes } else { 0 }));
                    offence =
                        offence.or(is_bad.then_some((lane, "is stored to memory", data_origin)));
                }
                Transfer::Atomic(operation, _) => {
                    let is_blind =
                        target.exchange(address, Some(0)) == all && operation != Atomic::Swap;
                    offence =
                        offence.or(is_blind.then(|| (lane, "is updated by an atomic", origin())));
                    offence = offence.or((bits != 0 && data_origin.is_computed).then_some((
                        lane,
                        "is used in an atomic",
                        data_origin,
                    )));
                }
            }
        }
        if let Some((lane, effect, origin)) = offence {
            self.report_unset(view, Some(lane), effect, origin);
        }
    }

    /// There is no telling which bytes of an image a store sets, so all count as set.
    fn write_formatted(&mut self, access: &DataAccess) {
        let event = Event {
            kind: kind::SHARED,
            address: access.addresses[0],
            ..Event::new_zeroed()
        };
        let stale = (access.data).and_then(|_| self.memory.allocations.apply(&event));
        stale
            .into_iter()
            .for_each(|range| self.memory.shadow.forget(range));
    }

    fn receive(
        &mut self,
        view: &View<'_, '_>,
        op: MemoryOp,
        dst: &Operand,
        loaded: &[Unset],
    ) -> Option<()> {
        let (first, values) = (Register::of(view, dst, 0)?, &mut self.wave(view).values);
        values.set(first, dst.dwords, view.exec());
        let is_signed = op.access()?.signed;
        for &Unset {
            lane,
            result,
            bytes,
            origin,
        } in loaded.iter().rev()
        {
            for word in 0..(u64::BITS - bytes.leading_zeros()).div_ceil(4) as usize {
                let bits = [0, 1, 2, 3].map(|byte| 0xff * (bytes >> (4 * word + byte) & 1) as u8);
                let bits = u32::from_le_bytes(bits);
                let bits = if is_signed {
                    bits | bits.wrapping_neg()
                } else {
                    bits
                };
                let bits = (bits & u32::MAX >> (32 - dst.sel.width())) << dst.sel.offset();
                values.unset(first.plus(result + word), 1 << lane, bits, origin);
            }
        }
        Some(())
    }
}
