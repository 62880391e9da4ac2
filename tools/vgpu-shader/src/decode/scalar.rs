// SPDX-License-Identifier: GPL-2.0

//! The scalar ALU encodings: SOP2, SOPK, SOP1 and SOPC.

use super::operand::{constant, scalars};
use super::Decoder;
use crate::lane::Type;
use crate::machine::{Flow, Machine};
use crate::ops::control::{self, update_exec};
use crate::ops::{branch_stack, scalar, Op};
use crate::step::{Step, Value};

pub const SETREG_IMM32: u32 = 20;

const COMPARE_K: [&str; 12] = [
    "s_cmpk_eq_i32",
    "s_cmpk_lg_i32",
    "s_cmpk_gt_i32",
    "s_cmpk_ge_i32",
    "s_cmpk_lt_i32",
    "s_cmpk_le_i32",
    "s_cmpk_eq_u32",
    "s_cmpk_lg_u32",
    "s_cmpk_gt_u32",
    "s_cmpk_ge_u32",
    "s_cmpk_lt_u32",
    "s_cmpk_le_u32",
];

type Run = fn(&mut Machine<'_>, &Step) -> Flow;

fn exec_op(opcode: u32) -> Option<(&'static str, Run)> {
    Some(match opcode {
        32 => ("s_and_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| a & exec)
        }),
        33 => ("s_or_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| a | exec)
        }),
        34 => ("s_xor_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| a ^ exec)
        }),
        35 => ("s_andn2_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| a & !exec)
        }),
        36 => ("s_orn2_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| a | !exec)
        }),
        37 => ("s_nand_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| !(a & exec))
        }),
        38 => ("s_nor_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| !(a | exec))
        }),
        39 => ("s_xnor_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| !(a ^ exec))
        }),
        51 => ("s_andn1_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| !a & exec)
        }),
        52 => ("s_orn1_saveexec_b64", |m, s| {
            update_exec::<false>(m, s, |a, exec| !a | exec)
        }),
        53 => ("s_andn1_wrexec_b64", |m, s| {
            update_exec::<true>(m, s, |a, exec| !a & exec)
        }),
        54 => ("s_andn2_wrexec_b64", |m, s| {
            update_exec::<true>(m, s, |a, exec| a & !exec)
        }),
        _ => return None,
    })
}

impl Decoder {
    /// The first of the `words` registers that the destination field names.
    fn scalar_dst(&self, words: usize) -> Option<u8> {
        if words == 0 {
            Some(0)
        } else {
            self.sgprs(self.field(16, 7), words)
        }
    }

    /// The address that a branch's 16-bit offset leads to.
    pub(super) fn branch_target(&self) -> Value {
        constant(
            self.pc
                .wrapping_add_signed(4 + 4 * i64::from(self.signed_field(0, 16))),
        )
    }

    fn next_pc(&self) -> Value {
        constant(self.pc + 4 * super::length(self.words[0]) as u64)
    }

    /// Emits an operation whose sources have the operand `numbers`.
    fn scalar_op(&mut self, (name, kernel): Op, numbers: [u32; 2]) -> Option<()> {
        self.named(name);
        let mut step = self.step(kernel, &[]);
        for ((slot, number), format) in step
            .src
            .iter_mut()
            .zip(numbers)
            .zip(kernel.signature.values())
        {
            *slot = self.scalar_source(number, format)?;
        }
        self.emit(Step {
            scalar_dst: self.scalar_dst(kernel.signature.dst.words())?,
            ..step
        })
    }

    /// A step whose first source is the instruction's.
    fn with_source(&mut self, run: Run, format: Type) -> Option<Step> {
        Some(Step::of(run).reading(&[self.scalar_source(self.field(0, 8), format)?]))
    }

    fn jump(&mut self, run: Run) -> Option<()> {
        let step = self.with_source(run, Type::U64)?;
        self.ending_block().emit(step)
    }

    pub(super) fn sop2(&mut self) -> Option<()> {
        match self.field(23, 7) {
            41 => {
                self.named("s_cbranch_g_fork");
                let target = self.scalar_source(self.field(8, 8), Type::U64)?;
                self.fork(self.field(0, 8), target)
            }
            43 => self
                .named("s_rfe_restore_b64")
                .jump(control::return_from_trap),
            opcode => self.scalar_op(scalar::sop2(opcode)?, [self.field(0, 8), self.field(8, 8)]),
        }
    }

    pub(super) fn sopc(&mut self) -> Option<()> {
        match self.field(16, 7) {
            16 => {
                let mut step = self
                    .named("s_setvskip")
                    .with_source(control::set_vskip, Type::Int32)?;
                step.src[1] = self.scalar_source(self.field(8, 8), Type::Int32)?;
                self.ending_block().emit(step)
            }
            17 => {
                let step = self
                    .named("s_set_gpr_idx_on")
                    .with_source(control::start_indexing, Type::Int32)?;
                let immediate = self.field(8, 4) as i32;
                self.ending_block().emit(Step { immediate, ..step })
            }
            opcode => self.scalar_op(scalar::sopc(opcode)?, [self.field(0, 8), self.field(8, 8)]),
        }
    }

    pub(super) fn sop1(&mut self) -> Option<()> {
        let opcode = self.field(8, 8);
        if let Some((name, run)) = exec_op(opcode) {
            let step = self.named(name).with_source(run, Type::U64)?;
            return self.emit(Step {
                scalar_dst: self.scalar_dst(2)?,
                ..step
            });
        }
        match opcode {
            28 => {
                let scalar_dst = self.named("s_getpc_b64").scalar_dst(2)?;
                self.emit(Step {
                    scalar_dst,
                    ..self.step(scalar::move_pair(), &[self.next_pc()])
                })
            }
            29 => self.named("s_setpc_b64").jump(control::jump),
            30 => {
                self.named("s_swappc_b64");
                let target = self.scalar_source(self.field(0, 8), Type::U64)?;
                self.call(target)
            }
            31 => self.named("s_rfe_b64").jump(control::return_from_trap),
            42 => self
                .named("s_movrels_b32")
                .move_relative(false, Type::Int32),
            43 => self.named("s_movrels_b64").move_relative(false, Type::U64),
            44 => self.named("s_movreld_b32").move_relative(true, Type::Int32),
            45 => self.named("s_movreld_b64").move_relative(true, Type::U64),
            46 => {
                let step = self
                    .named("s_cbranch_join")
                    .with_source(branch_stack::join, Type::Int32)?;
                self.emit(step)
            }
            50 => {
                let step = self
                    .named("s_set_gpr_idx_idx")
                    .with_source(control::set_index, Type::Int32)?;
                self.emit(step)
            }
            _ => self.scalar_op(scalar::sop1(opcode)?, [self.field(0, 8), self.field(16, 7)]),
        }
    }

    fn call(&mut self, target: Value) -> Option<()> {
        let step = Step::of(control::call).reading(&[target, self.next_pc()]);
        let scalar_dst = self.scalar_dst(2)?;
        self.ending_block().emit(Step { scalar_dst, ..step })
    }

    fn fork(&mut self, mask: u32, target: Value) -> Option<()> {
        let sources = [self.scalar_source(mask, Type::U64)?, target, self.next_pc()];
        self.ending_block()
            .emit(Step::of(branch_stack::fork).reading(&sources))
    }

    fn move_relative(&mut self, to: bool, format: Type) -> Option<()> {
        let words = format.words();
        let step = match to {
            true => self.with_source(control::move_relative::<true>, format)?,
            false => Step {
                scalar_src: self.sgprs(self.field(0, 8), words)?,
                ..Step::of(control::move_relative::<false>)
            },
        };
        self.emit(Step {
            scalar_dst: self.scalar_dst(words)?,
            immediate: words as i32,
            ..step
        })
    }

    pub(super) fn sopk(&mut self) -> Option<()> {
        let (opcode, register) = (self.field(23, 5), self.field(16, 7) as u8);
        let (signed, unsigned) = (self.signed_field(0, 16), self.field(0, 16));
        let (old, value) = (scalars(register, 1), constant((signed as u32).into()));
        let hardware = |run: Run, source: Value| Step {
            immediate: unsigned as i32,
            ..Step::of(run).reading(&[source])
        };
        let like =
            |op: Option<Op>, sources: [Value; 2]| op.map(|(_, kernel)| self.step(kernel, &sources));
        let (name, step) = match opcode {
            0 => ("s_movk_i32", like(scalar::sop1(0), [value, old])?),
            1 => ("s_cmovk_i32", like(scalar::sop1(2), [value, old])?),
            2..=13 => {
                let value = if opcode < 8 {
                    value
                } else {
                    constant(unsigned.into())
                };
                (
                    COMPARE_K[opcode as usize - 2],
                    like(scalar::sopc(opcode - 2), [old, value])?,
                )
            }
            14 => ("s_addk_i32", like(scalar::sop2(2), [old, value])?),
            15 => ("s_mulk_i32", like(scalar::sop2(36), [old, value])?),
            16 => {
                let target = self.branch_target();
                return self.named("s_cbranch_i_fork").fork(register.into(), target);
            }
            17 => ("s_getreg_b32", hardware(control::get_register, old)),
            18 => ("s_setreg_b32", hardware(control::set_register, old)),
            SETREG_IMM32 => (
                "s_setreg_imm32_b32",
                hardware(control::set_register, constant(self.words[1].into())),
            ),
            21 => {
                let target = self.branch_target();
                return self.named("s_call_b64").call(target);
            }
            _ => return None,
        };
        self.out.ends_block = matches!(opcode, 18 | SETREG_IMM32);
        self.named(name).emit(Step {
            scalar_dst: register,
            ..step
        })
    }
}
