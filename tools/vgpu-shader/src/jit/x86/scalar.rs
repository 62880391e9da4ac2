// SPDX-License-Identifier: GPL-2.0

//! Assembles scalar arithmetic, from `rax` and `rcx` into `rax`.

use super::{at, exec, scc, Assembler};
use crate::ops;
use crate::step::{Src, Step, Value};
use crate::wave::sgpr;
use iced_x86::Code::*;
use iced_x86::Instruction;
use iced_x86::Register::{self, EAX, ECX, RAX, RCX};
use vgpu_isa::Op;
use vgpu_isa::ScalarOp::{self, *};

/// What a scalar step changes, besides SCC.
pub struct Writes {
    /// The registers from its `scalar_dst` on.
    pub words: usize,
    pub exec: bool,
}

/// `None` for an operation that is not compiled.
pub fn writes(op: ScalarOp) -> Option<Writes> {
    let exec = on_exec(op).is_some();
    let op = on_exec(op).unwrap_or(op);
    Assembler::default().operate(op)?;
    let words = ops::scalar::alu_op(op)?.signature.dst.words();
    Some(Writes { words, exec })
}

/// The logic of an operation that saves EXEC, and has it as its second operand and its result.
fn on_exec(op: ScalarOp) -> Option<ScalarOp> {
    Some(match op {
        s_and_saveexec_b64 => s_and_b64,
        s_or_saveexec_b64 => s_or_b64,
        s_xor_saveexec_b64 => s_xor_b64,
        s_andn2_saveexec_b64 => s_andn2_b64,
        _ => return None,
    })
}

impl Assembler {
    pub fn scalar(&mut self, step: &Step) -> Option<()> {
        let Some(Op::Scalar(op)) = step.op else {
            return None;
        };
        let dst = at(step.scalar_dst);
        if let Some(logic) = on_exec(op) {
            self.load(RAX, step.src[0], 2);
            emit!(self; Mov_r64_rm64, RCX, exec(); Mov_rm64_r64, dst, RCX);
            self.operate(logic)?;
            emit!(self; Mov_rm64_r64, exec(), RAX);
            return Some(());
        }
        let signature = ops::scalar::alu_op(op)?.signature;
        let operands = step.src.into_iter().zip(signature.values());
        for (register, (value, format)) in [RAX, RCX].into_iter().zip(operands) {
            self.load(register, value, format.words());
        }
        self.operate(op)?;
        match signature.dst.words() {
            0 => {}
            1 => emit!(self; Mov_rm32_r32, dst, EAX),
            _ => emit!(self; Mov_rm64_r64, dst, RAX),
        }
        Some(())
    }

    fn load(&mut self, to: Register, [low, high]: Value, words: usize) {
        let high = if words == 2 { high } else { Src::ZERO };
        if low.scalar == sgpr::ZERO {
            let bits = u64::from(low.constant) | (u64::from(high.constant) << 32);
            emit!(self; Mov_r64_imm64, to, bits);
        } else if high.scalar == sgpr::ZERO {
            let to = if to == RAX { EAX } else { ECX };
            emit!(self; Mov_r32_rm32, to, at(low.scalar));
        } else {
            emit!(self; Mov_r64_rm64, to, at(low.scalar));
        }
    }

    /// Operands of 32 bits come extended with zeros.
    fn operate(&mut self, op: ScalarOp) -> Option<()> {
        match op {
            s_addc_u32 | s_subb_u32 => emit!(self; Cmp_rm8_imm8, scc(), 1; Cmc),
            s_cselect_b32 | s_cselect_b64 => emit!(self; Cmp_rm8_imm8, scc(), 0),
            s_andn2_b32 | s_andn2_b64 | s_orn2_b64 => emit!(self; Not_rm64, RCX),
            s_not_b32 => emit!(self; Mov_r32_imm32, ECX, u32::MAX),
            s_not_b64 => emit!(self; Mov_r64_imm64, RCX, u64::MAX),
            s_mul_hi_i32 => emit!(self; Movsxd_r64_rm32, RAX, EAX; Movsxd_r64_rm32, RCX, ECX),
            _ => {}
        }
        let (narrow, wide) = ([EAX, ECX], [RAX, RCX]);
        let by_count = |register| [register, Register::CL];
        let (code, [a, b], flag) = match op {
            s_mov_b32 | s_movk_i32 | s_mov_b64 => return Some(()),
            s_add_u32 => (Add_r32_rm32, narrow, Some(Setb_rm8)),
            s_sub_u32 => (Sub_r32_rm32, narrow, Some(Setb_rm8)),
            s_add_i32 | s_addk_i32 => (Add_r32_rm32, narrow, Some(Seto_rm8)),
            s_sub_i32 => (Sub_r32_rm32, narrow, Some(Seto_rm8)),
            s_addc_u32 => (Adc_r32_rm32, narrow, Some(Setb_rm8)),
            s_subb_u32 => (Sbb_r32_rm32, narrow, Some(Setb_rm8)),
            s_mul_i32 | s_mulk_i32 | s_mul_hi_u32 | s_mul_hi_i32 => (Imul_r64_rm64, wide, None),
            s_cselect_b32 | s_cselect_b64 => (Cmove_r64_rm64, wide, None),
            s_and_b32 | s_and_b64 => (And_r64_rm64, wide, Some(Setne_rm8)),
            s_andn2_b32 | s_andn2_b64 => (And_r64_rm64, wide, Some(Setne_rm8)),
            s_or_b32 | s_or_b64 | s_orn2_b64 => (Or_r64_rm64, wide, Some(Setne_rm8)),
            s_xor_b32 | s_xor_b64 | s_not_b32 | s_not_b64 => (Xor_r64_rm64, wide, Some(Setne_rm8)),
            s_lshl_b32 => (Shl_rm32_CL, by_count(EAX), Some(Setne_rm8)),
            s_lshr_b32 => (Shr_rm32_CL, by_count(EAX), Some(Setne_rm8)),
            s_ashr_i32 => (Sar_rm32_CL, by_count(EAX), Some(Setne_rm8)),
            s_lshl_b64 => (Shl_rm64_CL, by_count(RAX), Some(Setne_rm8)),
            s_lshr_b64 => (Shr_rm64_CL, by_count(RAX), Some(Setne_rm8)),
            s_ashr_i64 => (Sar_rm64_CL, by_count(RAX), Some(Setne_rm8)),
            s_cmp_eq_u64 => (Cmp_r64_rm64, wide, Some(Sete_rm8)),
            s_cmp_lg_u64 => (Cmp_r64_rm64, wide, Some(Setne_rm8)),
            _ => (Cmp_r32_rm32, narrow, Some(comparison(op)?)),
        };
        emit!(self; code, a, b);
        if b == Register::CL {
            // A shift by zero leaves the flags as they were.
            emit!(self; Test_rm64_r64, RAX, RAX);
        }
        if let Some(set) = flag {
            emit!(self; set, scc());
        }
        match op {
            s_mul_hi_u32 | s_mul_hi_i32 => emit!(self; Shr_rm64_imm8, RAX, 32),
            s_min_i32 => emit!(self; Cmovg_r32_rm32, EAX, ECX),
            s_min_u32 => emit!(self; Cmova_r32_rm32, EAX, ECX),
            s_max_i32 => emit!(self; Cmovl_r32_rm32, EAX, ECX),
            s_max_u32 => emit!(self; Cmovb_r32_rm32, EAX, ECX),
            _ => {}
        }
        Some(())
    }
}

/// What sets SCC after a comparison of 32 bits.
fn comparison(op: ScalarOp) -> Option<iced_x86::Code> {
    Some(match op {
        s_cmp_eq_i32 | s_cmpk_eq_i32 | s_cmp_eq_u32 | s_cmpk_eq_u32 => Sete_rm8,
        s_cmp_lg_i32 | s_cmpk_lg_i32 | s_cmp_lg_u32 | s_cmpk_lg_u32 => Setne_rm8,
        s_cmp_gt_i32 | s_cmpk_gt_i32 | s_max_i32 => Setg_rm8,
        s_cmp_ge_i32 | s_cmpk_ge_i32 => Setge_rm8,
        s_cmp_lt_i32 | s_cmpk_lt_i32 | s_min_i32 => Setl_rm8,
        s_cmp_le_i32 | s_cmpk_le_i32 => Setle_rm8,
        s_cmp_gt_u32 | s_cmpk_gt_u32 | s_max_u32 => Seta_rm8,
        s_cmp_ge_u32 | s_cmpk_ge_u32 => Setae_rm8,
        s_cmp_lt_u32 | s_cmpk_lt_u32 | s_min_u32 => Setb_rm8,
        s_cmp_le_u32 | s_cmpk_le_u32 => Setbe_rm8,
        _ => return None,
    })
}
