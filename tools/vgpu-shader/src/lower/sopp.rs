// SPDX-License-Identifier: GPL-2.0

//! Program control: SOPP.

use super::operand::constant;
use super::{Lowering, Run};
use crate::machine::Event;
use crate::ops::control::{self, branch};
use crate::step::Step;
use crate::wave::{sgpr, status};
use vgpu_isa::Op;
use vgpu_isa::ScalarOp::{self, *};

mod message {
    pub const INTERRUPT: u32 = 1;
    pub const SAVEWAVE: u32 = 4;
    pub const GET_DOORBELL: u32 = 10;
}

/// The conditional-debug bits of STATUS.
const DEBUG_USER: u32 = 1 << 20;
const DEBUG_SYSTEM: u32 = 1 << 21;
const DEBUG_BOTH: u32 = DEBUG_USER | DEBUG_SYSTEM;

/// The handler of a branch, which has its target as the first source.
fn branch_op(op: ScalarOp) -> Option<Run> {
    Some(match op {
        s_branch => control::jump,
        s_cbranch_scc0 => |m, s| branch(m, s, |w| !w.scc),
        s_cbranch_scc1 => |m, s| branch(m, s, |w| w.scc),
        s_cbranch_vccz => |m, s| branch(m, s, |w| w.pair(sgpr::VCC) == 0),
        s_cbranch_vccnz => |m, s| branch(m, s, |w| w.pair(sgpr::VCC) != 0),
        s_cbranch_execz => |m, s| branch(m, s, |w| w.exec() == 0),
        s_cbranch_execnz => |m, s| branch(m, s, |w| w.exec() != 0),
        s_cbranch_cdbgsys => |m, s| branch(m, s, |w| w.has(DEBUG_SYSTEM)),
        s_cbranch_cdbguser => |m, s| branch(m, s, |w| w.has(DEBUG_USER)),
        s_cbranch_cdbgsys_or_user => |m, s| branch(m, s, |w| w.has(DEBUG_BOTH)),
        s_cbranch_cdbgsys_and_user => |m, s| branch(m, s, |w| w.status & DEBUG_BOTH == DEBUG_BOTH),
        _ => return None,
    })
}

/// The field of `s_waitcnt` for vector memory, which is all ones if that is not waited for.
const VMCNT: u32 = 0xc00f;

impl Lowering<'_> {
    pub(super) fn sopp(&mut self, op: ScalarOp) -> Option<()> {
        let operand = self.immediate().unwrap_or(0);
        let with_operand = |run| Step {
            immediate: operand as i32,
            ..Step::of(run)
        };
        let named = |run: Run| Step {
            op: Some(Op::Scalar(op)),
            ..Step::of(run)
        };
        match op {
            s_waitcnt if operand & VMCNT != VMCNT => self.emit(named(control::await_memory)),
            // The interpreter completes each instruction before it starts the next.
            s_nop | s_waitcnt => Some(()),
            s_wakeup | s_incperflevel | s_decperflevel | s_ttracedata => Some(()),
            s_setkill if operand & 1 == 0 => Some(()),
            s_endpgm | s_endpgm_saved | s_setkill => self.emit_last(control::endpgm),
            s_barrier => self.emit_last(control::barrier),
            s_sleep => self.emit_last(|m, _| m.pause(Event::Sleep)),
            s_icache_inv => self.emit_last(|m, _| m.pause(Event::InvalidateCode)),
            s_sethalt => self.set_status(status::HALT, (operand & 1) * status::HALT),
            s_setprio => {
                let shift = status::USER_PRIO_SHIFT;
                self.set_status(3 << shift, operand << shift)
            }
            s_sendmsg => self.send(operand, 0),
            s_sendmsghalt => self.send(operand, status::HALT),
            s_trap => self.emit(with_operand(control::trap)),
            s_set_gpr_idx_off => self.emit_last(control::gpr_idx_off),
            s_set_gpr_idx_mode => self.emit(with_operand(control::gpr_idx_mode)),
            _ => {
                self.out.ends_block = op == s_branch;
                self.emit(named(branch_op(op)?).reading(&[self.branch_target()?]))
            }
        }
    }

    /// Emits a step that ends its block.
    fn emit_last(&mut self, run: Run) -> Option<()> {
        self.out.ends_block = true;
        self.emit_plain(run)
    }

    fn set_status(&mut self, mask: u32, value: u32) -> Option<()> {
        let step = Step::of(control::set_status).reading(&[constant(mask.into())]);
        self.emit(Step {
            immediate: value as i32,
            ..step
        })
    }

    /// The other messages are for graphics.
    fn send(&mut self, operand: u32, halt: u32) -> Option<()> {
        match operand & 0xf {
            message::INTERRUPT => self.emit(Step {
                immediate: halt as i32,
                ..Step::of(control::send_interrupt)
            }),
            // The model saves waves by itself, so nothing answers.
            message::SAVEWAVE => self.set_status(halt, halt),
            message::GET_DOORBELL => {
                self.emit_plain(control::get_doorbell)?;
                self.set_status(halt, halt)
            }
            _ => None,
        }
    }
}
