// SPDX-License-Identifier: GPL-2.0

//! The scalar ALU: SOP2, SOPK, SOP1 and SOPC.

use super::operand::{constant, first_sgpr};
use super::{Lowering, Run};
use crate::ops::control::{self, saveexec};
use crate::ops::{branch_stack, scalar};
use crate::step::{Step, Value};
use vgpu_isa::ScalarOp::{self, *};
use vgpu_isa::{Encoding, Hwreg, Immediate};

fn exec_op(op: ScalarOp) -> Option<Run> {
    Some(match op {
        s_and_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| a & exec),
        s_or_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| a | exec),
        s_xor_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| a ^ exec),
        s_andn2_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| a & !exec),
        s_orn2_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| a | !exec),
        s_nand_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| !(a & exec)),
        s_nor_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| !(a | exec)),
        s_xnor_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| !(a ^ exec)),
        s_andn1_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| !a & exec),
        s_orn1_saveexec_b64 => |m, s| saveexec::<false>(m, s, |a, exec| !a | exec),
        s_andn1_wrexec_b64 => |m, s| saveexec::<true>(m, s, |a, exec| !a & exec),
        s_andn2_wrexec_b64 => |m, s| saveexec::<true>(m, s, |a, exec| a & !exec),
        _ => return None,
    })
}

impl Lowering<'_> {
    pub(super) fn scalar(&mut self, op: ScalarOp) -> Option<()> {
        if self.inst.encoding == Encoding::Sopp {
            return self.sopp(op);
        }
        let operands = &self.inst.operands;
        let mut sources = [constant(0); 2];
        for (value, &operand) in sources.iter_mut().zip(operands.src.iter().flatten()) {
            *value = self.scalar_value(operand)?;
        }
        let [first, second] = sources;
        let plain = |run: Run| Step::of(run).reading(&sources);
        let with = |run: Run, sources: &[Value]| Step::of(run).reading(sources);

        let step = match op {
            s_getpc_b64 => self.step(scalar::move_pair(), &[self.next_pc()]),
            s_setpc_b64 => plain(control::jump),
            s_swappc_b64 => with(control::call, &[first, self.next_pc()]),
            s_call_b64 => with(control::call, &[self.branch_target()?, self.next_pc()]),
            s_rfe_b64 | s_rfe_restore_b64 => plain(control::rfe),
            s_cbranch_g_fork => with(branch_stack::fork, &[first, second, self.next_pc()]),
            s_cbranch_i_fork => with(
                branch_stack::fork,
                &[first, self.branch_target()?, self.next_pc()],
            ),
            s_cbranch_join => plain(branch_stack::join),
            s_movrels_b32 | s_movrels_b64 => Step {
                scalar_src: first_sgpr(operands.src[0])?,
                immediate: operands.dst?.dwords.into(),
                ..Step::of(control::movrel::<false>)
            },
            s_movreld_b32 | s_movreld_b64 => Step {
                immediate: operands.dst?.dwords.into(),
                ..plain(control::movrel::<true>)
            },
            s_setvskip => plain(control::set_vskip),
            s_set_gpr_idx_on => Step {
                immediate: self.immediate()? as i32,
                ..plain(control::gpr_idx_on)
            },
            s_set_gpr_idx_idx => plain(control::gpr_idx_idx),
            s_getreg_b32 => self.hwreg(control::getreg, first)?,
            s_setreg_b32 | s_setreg_imm32_b32 => self.hwreg(control::setreg, first)?,
            _ => match scalar::alu_op(op) {
                Some(alu) => {
                    debug_assert!(alu.signature.matches(operands), "{op:?}");
                    self.step(alu, &sources)
                }
                None => plain(exec_op(op)?),
            },
        };
        let always_jumps = matches!(
            op,
            s_setpc_b64
                | s_swappc_b64
                | s_call_b64
                | s_rfe_b64
                | s_rfe_restore_b64
                | s_cbranch_g_fork
                | s_cbranch_i_fork
        );
        let sets_mode = matches!(
            op,
            s_setvskip | s_set_gpr_idx_on | s_setreg_b32 | s_setreg_imm32_b32
        );
        self.out.ends_block = always_jumps || sets_mode;
        self.emit(Step {
            op: step.op.or(Some(self.inst.op)),
            scalar_dst: first_sgpr(operands.dst).unwrap_or(0),
            ..step
        })
    }

    fn next_pc(&self) -> Value {
        constant(self.pc + 4 * self.inst.dwords as u64)
    }

    pub(super) fn branch_target(&self) -> Option<Value> {
        let Immediate::Branch(offset) = self.inst.modifiers.immediate? else {
            return None;
        };
        Some(constant(
            self.pc.wrapping_add_signed(4 + 4 * i64::from(offset)),
        ))
    }

    fn hwreg(&self, run: Run, value: Value) -> Option<Step> {
        let Immediate::Hwreg(Hwreg { id, offset, size }) = self.inst.modifiers.immediate? else {
            return None;
        };
        let mask = u32::MAX >> (32 - size) << offset;
        Some(Step {
            immediate: id.into(),
            ..Step::of(run).reading(&[value, constant(mask.into())])
        })
    }
}
