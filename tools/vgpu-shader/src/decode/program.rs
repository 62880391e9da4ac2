// SPDX-License-Identifier: GPL-2.0

//! The program-control encoding, SOPP.

use super::operand::constant;
use super::Decoder;
use crate::machine::{Event, Flow, Machine};
use crate::ops::control::{self, branch};
use crate::step::Step;
use crate::wave::{sgpr, status};

mod message {
    pub const INTERRUPT: u32 = 1;
    pub const GET_DOORBELL: u32 = 10;
}

/// The conditional-debug bits of STATUS.
const DEBUG_USER: u32 = 1 << 20;
const DEBUG_SYSTEM: u32 = 1 << 21;
const DEBUG_BOTH: u32 = DEBUG_USER | DEBUG_SYSTEM;

impl Decoder {
    pub(super) fn sopp(&mut self) -> Option<()> {
        let operand = self.field(0, 16);
        let with_operand = |run, immediate: u32| Step {
            immediate: immediate as i32,
            ..Step::of(run)
        };
        match self.field(16, 7) {
            0 => self.nothing("s_nop"),
            1 => self
                .named("s_endpgm")
                .ending_block()
                .emit_plain(control::end),
            2 => self.named("s_branch").ending_block().branch(control::jump),
            3 => self.nothing("s_wakeup"),
            4 => self
                .named("s_cbranch_scc0")
                .branch(|m, s| branch(m, s, |w| !w.scc)),
            5 => self
                .named("s_cbranch_scc1")
                .branch(|m, s| branch(m, s, |w| w.scc)),
            6 => self
                .named("s_cbranch_vccz")
                .branch(|m, s| branch(m, s, |w| w.pair(sgpr::VCC) == 0)),
            7 => self
                .named("s_cbranch_vccnz")
                .branch(|m, s| branch(m, s, |w| w.pair(sgpr::VCC) != 0)),
            8 => self
                .named("s_cbranch_execz")
                .branch(|m, s| branch(m, s, |w| w.exec() == 0)),
            9 => self
                .named("s_cbranch_execnz")
                .branch(|m, s| branch(m, s, |w| w.exec() != 0)),
            10 => self
                .named("s_barrier")
                .ending_block()
                .emit_plain(control::barrier),
            11 if operand & 1 == 0 => self.nothing("s_setkill"),
            11 => self
                .named("s_setkill")
                .ending_block()
                .emit_plain(control::end),
            12 => self.nothing("s_waitcnt"),
            13 => self
                .named("s_sethalt")
                .set_status(status::HALT, (operand & 1) * status::HALT),
            14 => self
                .named("s_sleep")
                .ending_block()
                .emit_plain(|m, _| m.pause(Event::Sleep)),
            15 => {
                let shift = status::USER_PRIO_SHIFT;
                self.named("s_setprio")
                    .set_status(3 << shift, operand << shift)
            }
            16 => self.named("s_sendmsg").send(operand, 0),
            17 => self.named("s_sendmsghalt").send(operand, status::HALT),
            18 => self
                .named("s_trap")
                .emit(with_operand(control::trap, operand)),
            19 => self
                .named("s_icache_inv")
                .ending_block()
                .emit_plain(|m, _| m.pause(Event::InvalidateCode)),
            20 => self.nothing("s_incperflevel"),
            21 => self.nothing("s_decperflevel"),
            22 => self.nothing("s_ttracedata"),
            23 => self
                .named("s_cbranch_cdbgsys")
                .branch(|m, s| branch(m, s, |w| w.has(DEBUG_SYSTEM))),
            24 => self
                .named("s_cbranch_cdbguser")
                .branch(|m, s| branch(m, s, |w| w.has(DEBUG_USER))),
            25 => self
                .named("s_cbranch_cdbgsys_or_user")
                .branch(|m, s| branch(m, s, |w| w.has(DEBUG_BOTH))),
            26 => self
                .named("s_cbranch_cdbgsys_and_user")
                .branch(|m, s| branch(m, s, |w| w.status & DEBUG_BOTH == DEBUG_BOTH)),
            27 => self
                .named("s_endpgm_saved")
                .ending_block()
                .emit_plain(control::end),
            28 => self
                .named("s_set_gpr_idx_off")
                .ending_block()
                .emit_plain(control::stop_indexing),
            29 => self
                .named("s_set_gpr_idx_mode")
                .emit(with_operand(control::set_indexed_operands, operand)),
            30 => self.left_out("s_endpgm_ordered_ps_done"),
            _ => None,
        }
    }

    fn branch(&mut self, run: fn(&mut Machine<'_>, &Step) -> Flow) -> Option<()> {
        self.emit(Step::of(run).reading(&[self.branch_target()]))
    }

    fn set_status(&mut self, mask: u32, value: u32) -> Option<()> {
        let step = Step::of(control::set_status).reading(&[constant(mask.into())]);
        self.emit(Step {
            immediate: value as i32,
            ..step
        })
    }

    /// The other messages are for graphics, or for saving waves, which the model does by itself.
    fn send(&mut self, operand: u32, halt: u32) -> Option<()> {
        match operand & 0xf {
            message::INTERRUPT => self.emit(Step {
                immediate: halt as i32,
                ..Step::of(control::send_interrupt)
            }),
            message::GET_DOORBELL => {
                self.emit_plain(control::get_doorbell)?;
                self.set_status(halt, halt)
            }
            _ => None,
        }
    }
}
