// SPDX-License-Identifier: GPL-2.0

//! Assembles the instructions of a loop's body.

use super::{input, memory, Assembler, Ymm, ACCUMULATORS, INPUT_SLOTS, YMM};
use crate::jit::allocate::{Inst, Operand};
use crate::jit::graph::{Binary, Place, Unary};
use crate::vreg::Vreg;
use iced_x86::Code::{self, *};
use iced_x86::Register::{self, EAX, R8, R9, RAX, RCX, RDX, RSI, XMM0, YMM0};
use iced_x86::{Instruction, MemoryOperand};

impl Assembler {
    fn address(&mut self, place: Place, way: u8) -> MemoryOperand {
        let at = |base, ymms: usize| memory(base, (ymms as i32 + i32::from(way)) * YMM);
        let register = |index: u16| usize::from(index) * size_of::<Vreg>() / size_of::<Ymm>();
        match place {
            Place::Constant(bits) => self.constant(Ymm([bits; 4])),
            Place::LaneBits => self.constant(Ymm([0, 2, 4, 6].map(|n| 0x2_0000_0001 << n))),
            Place::Splat(slot) => input(slot),
            Place::Spill(slot) => at(R9, INPUT_SLOTS + 2 * usize::from(slot)),
            Place::Vgpr(index) => at(RSI, register(index)),
            Place::Temporary(index) => at(RDX, register(index)),
        }
    }

    fn constant(&mut self, bits: Ymm) -> MemoryOperand {
        let index = self.constants.iter().position(|&known| known == bits);
        let index = index.unwrap_or_else(|| {
            self.constants.push(bits);
            self.constants.len() - 1
        });
        memory(R8, index as i32 * YMM)
    }

    /// Assembles `inst` for one of the groups of a turn, whose registers start at `first`.
    pub(super) fn vector(&mut self, inst: Inst, way: u8, first: u8) {
        let ymm = |register: u8| YMM0 + u32::from(first + register);
        // One operand of an instruction may be in memory.
        macro_rules! either {
            ($($before:expr),*; $operand:expr $(; $after:expr)?) => {
                match $operand {
                    Operand::Ymm(register) => emit!(self; $($before,)* ymm(register) $(, $after)?),
                    Operand::Memory(place) => {
                        let address = self.address(place, way);
                        emit!(self; $($before,)* address $(, $after)?)
                    }
                }
            };
        }
        match inst {
            Inst::Move(to, from) => either!(VEX_Vmovdqa_ymm_ymmm256, ymm(to); from),
            Inst::MaskByte(to, slot) => {
                let mut byte = input(slot);
                (byte.index, byte.displacement) = (RCX, byte.displacement + i64::from(way));
                emit!(self; VEX_Vpbroadcastb_ymm_xmmm8, ymm(to), byte);
            }
            Inst::Unary(to, op, a) => self.unary(op, ymm(to), ymm(a)),
            Inst::Binary(to, op, a, b) => match form(op) {
                (code, None) => either!(code, ymm(to), ymm(a); b),
                (code, Some(n)) => either!(code, ymm(to), ymm(a); b; u32::from(n)),
            },
            Inst::Fma(sum, false, a, b) => {
                either!(VEX_Vfmadd231ps_ymm_ymm_ymmm256, ymm(sum), ymm(a); b)
            }
            Inst::Fma(sum, true, a, b) => {
                either!(VEX_Vfmadd231pd_ymm_ymm_ymmm256, ymm(sum), ymm(a); b)
            }
            Inst::Select(to, condition, then, otherwise) => {
                let code = VEX_Vblendvps_ymm_ymm_ymmm256_ymm;
                either!(code, ymm(to), ymm(otherwise); then; ymm(condition))
            }
            Inst::Store(place, from) => {
                let address = self.address(place, way);
                emit!(self; VEX_Vmovdqa_ymmm256_ymm, address, ymm(from));
            }
            Inst::Collect(index, from) => {
                let mask = ACCUMULATORS[usize::from(index)];
                emit!(self;
                    VEX_Vmovmskps_r32_ymm, EAX, ymm(from);
                    Or_r64_rm64, mask, RAX;
                    Ror_rm64_imm8, mask, 8
                );
            }
        }
    }

    fn unary(&mut self, op: Unary, to: Register, a: Register) {
        let low = |register: Register| XMM0 + (register as u32 - YMM0 as u32);
        match op {
            Unary::Pslld(n) => emit!(self; VEX_Vpslld_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psrld(n) => emit!(self; VEX_Vpsrld_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psrad(n) => emit!(self; VEX_Vpsrad_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psllq(n) => emit!(self; VEX_Vpsllq_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psrlq(n) => emit!(self; VEX_Vpsrlq_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psllw(n) => emit!(self; VEX_Vpsllw_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psrlw(n) => emit!(self; VEX_Vpsrlw_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Psraw(n) => emit!(self; VEX_Vpsraw_ymm_ymm_imm8, to, a, u32::from(n)),
            Unary::Permq(n) => emit!(self; VEX_Vpermq_ymm_ymmm256_imm8, to, a, u32::from(n)),
            Unary::Roundps(n) => emit!(self; VEX_Vroundps_ymm_ymmm256_imm8, to, a, u32::from(n)),
            Unary::Roundpd(n) => emit!(self; VEX_Vroundpd_ymm_ymmm256_imm8, to, a, u32::from(n)),
            Unary::Sqrtps => emit!(self; VEX_Vsqrtps_ymm_ymmm256, to, a),
            Unary::Sqrtpd => emit!(self; VEX_Vsqrtpd_ymm_ymmm256, to, a),
            Unary::Cvtdq2ps => emit!(self; VEX_Vcvtdq2ps_ymm_ymmm256, to, a),
            Unary::Cvttps2dq => emit!(self; VEX_Vcvttps2dq_ymm_ymmm256, to, a),
            Unary::Pmovzxwd => emit!(self; VEX_Vpmovzxwd_ymm_xmmm128, to, low(a)),
            Unary::Cvtdq2pd => emit!(self; VEX_Vcvtdq2pd_ymm_xmmm128, to, low(a)),
            Unary::Cvtps2pd => emit!(self; VEX_Vcvtps2pd_ymm_xmmm128, to, low(a)),
            Unary::Cvtph2ps => emit!(self; VEX_Vcvtph2ps_ymm_xmmm128, to, low(a)),
            Unary::Cvtpd2ps => emit!(self; VEX_Vcvtpd2ps_xmm_ymmm256, low(to), a),
            Unary::Cvtps2ph => emit!(self; VEX_Vcvtps2ph_xmmm128_ymm_imm8, low(to), a, 0),
        }
    }
}

/// With its immediate operand.
fn form(op: Binary) -> (Code, Option<u8>) {
    match op {
        Binary::Pand => (VEX_Vpand_ymm_ymm_ymmm256, None),
        Binary::Pandn => (VEX_Vpandn_ymm_ymm_ymmm256, None),
        Binary::Por => (VEX_Vpor_ymm_ymm_ymmm256, None),
        Binary::Pxor => (VEX_Vpxor_ymm_ymm_ymmm256, None),
        Binary::Paddd => (VEX_Vpaddd_ymm_ymm_ymmm256, None),
        Binary::Psubd => (VEX_Vpsubd_ymm_ymm_ymmm256, None),
        Binary::Pmulld => (VEX_Vpmulld_ymm_ymm_ymmm256, None),
        Binary::Pmuludq => (VEX_Vpmuludq_ymm_ymm_ymmm256, None),
        Binary::Pmuldq => (VEX_Vpmuldq_ymm_ymm_ymmm256, None),
        Binary::Pmaddwd => (VEX_Vpmaddwd_ymm_ymm_ymmm256, None),
        Binary::Psllvd => (VEX_Vpsllvd_ymm_ymm_ymmm256, None),
        Binary::Psrlvd => (VEX_Vpsrlvd_ymm_ymm_ymmm256, None),
        Binary::Psravd => (VEX_Vpsravd_ymm_ymm_ymmm256, None),
        Binary::Pminsd => (VEX_Vpminsd_ymm_ymm_ymmm256, None),
        Binary::Pmaxsd => (VEX_Vpmaxsd_ymm_ymm_ymmm256, None),
        Binary::Pminud => (VEX_Vpminud_ymm_ymm_ymmm256, None),
        Binary::Pmaxud => (VEX_Vpmaxud_ymm_ymm_ymmm256, None),
        Binary::Pcmpeqd => (VEX_Vpcmpeqd_ymm_ymm_ymmm256, None),
        Binary::Pcmpgtd => (VEX_Vpcmpgtd_ymm_ymm_ymmm256, None),
        Binary::Pcmpgtq => (VEX_Vpcmpgtq_ymm_ymm_ymmm256, None),
        Binary::Punpckldq => (VEX_Vpunpckldq_ymm_ymm_ymmm256, None),
        Binary::Punpckhdq => (VEX_Vpunpckhdq_ymm_ymm_ymmm256, None),
        Binary::Packusdw => (VEX_Vpackusdw_ymm_ymm_ymmm256, None),
        Binary::Addps => (VEX_Vaddps_ymm_ymm_ymmm256, None),
        Binary::Subps => (VEX_Vsubps_ymm_ymm_ymmm256, None),
        Binary::Mulps => (VEX_Vmulps_ymm_ymm_ymmm256, None),
        Binary::Divps => (VEX_Vdivps_ymm_ymm_ymmm256, None),
        Binary::Minps => (VEX_Vminps_ymm_ymm_ymmm256, None),
        Binary::Maxps => (VEX_Vmaxps_ymm_ymm_ymmm256, None),
        Binary::Addpd => (VEX_Vaddpd_ymm_ymm_ymmm256, None),
        Binary::Subpd => (VEX_Vsubpd_ymm_ymm_ymmm256, None),
        Binary::Mulpd => (VEX_Vmulpd_ymm_ymm_ymmm256, None),
        Binary::Divpd => (VEX_Vdivpd_ymm_ymm_ymmm256, None),
        Binary::Minpd => (VEX_Vminpd_ymm_ymm_ymmm256, None),
        Binary::Maxpd => (VEX_Vmaxpd_ymm_ymm_ymmm256, None),
        Binary::Shufps(n) => (VEX_Vshufps_ymm_ymm_ymmm256_imm8, Some(n)),
        Binary::Pblendd(n) => (VEX_Vpblendd_ymm_ymm_ymmm256_imm8, Some(n)),
        Binary::Cmpps(n) => (VEX_Vcmpps_ymm_ymm_ymmm256_imm8, Some(n)),
        Binary::Cmppd(n) => (VEX_Vcmppd_ymm_ymm_ymmm256_imm8, Some(n)),
    }
}
