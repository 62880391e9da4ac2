// SPDX-License-Identifier: GPL-2.0

//! The vector and matrix ALUs, but for packed operations.

use super::operand::{constant, first_sgpr, registers, scalars, word};
use super::{Lowering, Run};
use crate::alu::slow;
use crate::machine::temp;
use crate::ops::{bits, cross_lane, exception, matrix, scalar, vop3};
use crate::step::{Step, Value};
use crate::vreg::mask_where;
use crate::wave::sgpr;
use vgpu_isa::VectorOp::{self, *};
use vgpu_isa::{Class, DataType, Dpp, Encoding, Location, Sel};

impl Lowering<'_> {
    pub(super) fn vector(&mut self, op: VectorOp) -> Option<()> {
        let operands = &self.inst.operands;
        match op {
            v_nop => Some(()),
            v_clrexcp => self.emit_plain(exception::clear),
            v_readfirstlane_b32 => {
                let step = Step::of(cross_lane::readfirstlane).reading(&[self.source(0)?]);
                self.emit(Step {
                    scalar_dst: first_sgpr(operands.dst)?,
                    ..step
                })
            }
            v_readlane_b32 => {
                let sources = [self.source(0)?, self.scalar_value(operands.src[1]?)?];
                self.emit(Step {
                    scalar_dst: first_sgpr(operands.dst)?,
                    ..Step::of(cross_lane::readlane).reading(&sources)
                })
            }
            v_writelane_b32 => {
                let value = self.scalar_value(operands.src[0]?)?;
                let lane = self.scalar_value(operands.src[1]?)?;
                self.emit(Step {
                    dst: self.indexed_dst()?,
                    ..Step::of(cross_lane::writelane).reading(&[value, lane])
                })
            }
            v_swap_b32 => {
                let (dst, other) = (self.indexed_dst()?, self.first_vgpr(operands.src[0])?);
                let saved = self.temporaries(1);
                [(saved, dst), (dst, other), (other, saved)]
                    .into_iter()
                    .try_for_each(|(to, from)| self.copy_registers(to, from, 1))
            }
            v_accvgpr_mov_b32 | v_accvgpr_read_b32 | v_accvgpr_write_b32 => {
                let value = self.source(0)?;
                self.copy(self.indexed_dst()?, value)
            }
            v_fmamk_f32 | v_fmaak_f32 => self.per_lane(v_fma_f32),
            v_mqsad_u32_u8 => self.mqsad(),
            _ if self.inst.class == Class::Mfma => self.mfma(op),
            _ if self.inst.encoding == Encoding::Vop3p || op == v_pk_fmac_f16 => self.packed(op),
            _ => self.per_lane(op),
        }
    }

    /// An operation that is a function of one lane.
    fn per_lane(&mut self, op: VectorOp) -> Option<()> {
        let (operands, modifiers) = (&self.inst.operands, &self.inst.modifiers);
        let operation = self.operation(op)?;

        let mut sources = [constant(0); 3];
        for (position, operand) in operands.src.iter().flatten().enumerate() {
            let mut value = self.source(position)?;
            if let (0, Some(dpp)) = (position, modifiers.dpp) {
                value = self.dpp(dpp, value, operand.ty)?;
            }
            value = self.extract(value, operand.sel, modifiers.sext[position])?;
            let (abs, neg) = (modifiers.abs[position], modifiers.neg[position]);
            sources[position] = self.change_sign(value, operand.ty, abs, neg)?;
        }
        match op {
            v_mbcnt_lo_u32_b32 => sources[2] = registers(temp::LANES_BELOW, 1),
            v_mbcnt_hi_u32_b32 => sources[2] = registers(temp::LANES_BELOW + 1, 1),
            _ => debug_assert!(operation.alu.signature.matches(operands), "{op:?}"),
        }

        let mut step = self.step(operation.alu, &sources);
        if operands.cc_in.is_some() {
            step.scalar_src = first_sgpr(operands.cc_in)?;
        }
        if operands.cc_out.is_some() {
            step.scalar_dst = first_sgpr(operands.cc_out)?;
        }
        let (dst, sel) = match operands.dst {
            Some(operand) => (self.indexed_dst()?, operand.sel),
            None => (temp::FREE, Sel::Dword),
        };
        if sel == Sel::Dword {
            self.operate(operation, Step { dst, ..step })?;
        } else {
            let result = self.evaluate(operation, step)?;
            self.insert(dst, result, sel, modifiers.dst_unused)?;
        }

        if op.compare().is_some_and(|compare| compare.writes_exec) {
            self.set_exec(step.scalar_dst)
        } else if modifiers.dpp.is_some() {
            self.set_exec(sgpr::SAVED_EXEC)
        } else {
            Some(())
        }
    }

    fn set_exec(&mut self, from: u8) -> Option<()> {
        self.emit(Step {
            scalar_dst: sgpr::EXEC,
            ..self.step(scalar::move_pair(), &[scalars(from, 2)])
        })
    }

    /// Gathers a source from other lanes. EXEC is narrowed until the end of the instruction.
    fn dpp(&mut self, dpp: Dpp, value: Value, ty: DataType) -> Option<Value> {
        let enabled = mask_where(|lane| {
            (dpp.row_mask >> (lane / 16)) & (dpp.bank_mask >> (lane / 4 % 4)) & 1 != 0
        });
        let run: Run = match ty.dwords() {
            1 => cross_lane::dpp::<1>,
            _ => cross_lane::dpp::<2>,
        };
        let dst = self.temporaries(ty.dwords());
        self.emit(Step {
            dst,
            immediate: dpp.ctrl.bits().into(),
            ..Step::of(run).reading(&[value, constant(enabled), constant(dpp.bound_ctrl.into())])
        })?;
        Some(registers(dst, ty.dwords()))
    }

    /// The one operation with four registers of result.
    fn mqsad(&mut self) -> Option<()> {
        let ([low, high], reference) = (self.source(0)?, self.source(1)?);
        let sums = self.first_vgpr(self.inst.operands.src[2])?;
        let staged = self.temporaries(4);
        for index in 0..4 {
            let shift = constant(8 * u64::from(index));
            let bytes = self.compute(slow(bits::align), &[word(high), word(low), shift])?;
            let sources = [bytes, reference, registers(sums + index, 1)];
            self.write(staged + index, slow(vop3::sad_bytes::<true, 0>), &sources)?;
        }
        self.copy_registers(self.indexed_dst()?, staged, 4)
    }

    fn mfma(&mut self, op: VectorOp) -> Option<()> {
        let [a, b, c] = self.inst.operands.src;
        let first = |operand| Some(registers(self.first_vgpr(operand)?, 1));
        let (a, b, indices) = (
            first(a)?,
            first(b)?,
            self.inst.operands.vaddr.map(|it| first(Some(it))),
        );
        let c = match c?.location {
            Location::Vgpr(_) | Location::Agpr(_) => first(c)?,
            _ => self.scalar_value(c?)?,
        };
        // The sums of a sparse product start from D, so its indices can take C's place.
        let c = indices.unwrap_or(Some(c))?;
        self.emit(Step {
            dst: self.first_vgpr(self.inst.operands.dst)?,
            immediate: matrix::immediate(self.variant.layout.isa, op, &self.inst.modifiers),
            ..Step::of(matrix::multiply).reading(&[a, b, c])
        })
    }
}
