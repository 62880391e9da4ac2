// SPDX-License-Identifier: GPL-2.0

//! Vector operations with a two-operand encoding. A third operand is the old result, or a literal.

use super::bits::{self, i24, u24};
use super::float::{self, Float};
use super::{half, packed};
use crate::alu::{fast, slow, AluOp};
use crate::lane::F16;
use vgpu_isa::VectorOp::{self, *};

pub fn alu_op(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_cndmask_b32 => fast(|a: u32, b: u32, pick: bool| if pick { b } else { a }),
        v_add_f32 => fast(f32::plus),
        v_sub_f32 => fast(|a: f32, b: f32| a - b),
        v_subrev_f32 => fast(|a: f32, b: f32| b - a),
        v_fmac_f64 => fast(f64::fused),
        v_mul_f32 => fast(f32::times),
        v_mul_i32_i24 => fast(|a: i32, b: i32| i24(a).wrapping_mul(i24(b))),
        v_mul_hi_i32_i24 => fast(|a: i32, b: i32| bits::mul_hi_i32(i24(a), i24(b))),
        v_mul_u32_u24 => fast(|a: u32, b: u32| u24(a).wrapping_mul(u24(b))),
        v_mul_hi_u32_u24 => fast(|a: u32, b: u32| bits::mul_hi_u32(u24(a), u24(b))),
        v_min_f32 => fast(f32::min_num),
        v_max_f32 => fast(f32::max_num),
        v_min_i32 => fast(i32::min),
        v_max_i32 => fast(i32::max),
        v_min_u32 => fast(u32::min),
        v_max_u32 => fast(u32::max),
        v_lshrrev_b32 => fast(|shift: u32, a: u32| a.wrapping_shr(shift)),
        v_ashrrev_i32 => fast(|shift: u32, a: i32| a.wrapping_shr(shift)),
        v_lshlrev_b32 => fast(|shift: u32, a: u32| a.wrapping_shl(shift)),
        v_and_b32 => fast(|a: u32, b: u32| a & b),
        v_or_b32 => fast(|a: u32, b: u32| a | b),
        v_xor_b32 => fast(|a: u32, b: u32| a ^ b),
        v_mac_f32 => fast(float::mad),
        v_madmk_f32 => fast(float::mad),
        v_madak_f32 => fast(float::mad),
        v_add_co_u32 => fast(|a: u32, b: u32| bits::add_with_carry(a, b, false)),
        v_sub_co_u32 => fast(|a: u32, b: u32| bits::sub_with_borrow(a, b, false)),
        v_subrev_co_u32 => fast(|a: u32, b: u32| bits::sub_with_borrow(b, a, false)),
        v_addc_co_u32 => fast(bits::add_with_carry),
        v_subb_co_u32 => fast(bits::sub_with_borrow),
        v_subbrev_co_u32 => fast(|a: u32, b: u32, c: bool| bits::sub_with_borrow(b, a, c)),
        v_add_f16 => fast(|a: F16, b: F16| F16(a.0.plus(b.0))),
        v_sub_f16 => fast(|a: F16, b: F16| F16(a.0 - b.0)),
        v_subrev_f16 => fast(|a: F16, b: F16| F16(b.0 - a.0)),
        v_mul_f16 => fast(|a: F16, b: F16| F16(a.0.times(b.0))),
        v_mac_f16 => slow(half::mad),
        v_madmk_f16 => slow(half::mad),
        v_madak_f16 => slow(half::mad),
        v_add_u16 => fast(u16::wrapping_add),
        v_sub_u16 => fast(u16::wrapping_sub),
        v_subrev_u16 => fast(|a: u16, b: u16| b.wrapping_sub(a)),
        v_mul_lo_u16 => fast(u16::wrapping_mul),
        v_lshlrev_b16 => fast(|shift: u16, a: u16| a.wrapping_shl(shift.into())),
        v_lshrrev_b16 => fast(|shift: u16, a: u16| a.wrapping_shr(shift.into())),
        v_ashrrev_i16 => fast(|shift: u16, a: i16| a.wrapping_shr(shift.into())),
        v_max_f16 => fast(|a: F16, b: F16| F16(a.0.max_num(b.0))),
        v_min_f16 => fast(|a: F16, b: F16| F16(a.0.min_num(b.0))),
        v_max_u16 => fast(u16::max),
        v_max_i16 => fast(i16::max),
        v_min_u16 => fast(u16::min),
        v_min_i16 => fast(i16::min),
        v_ldexp_f16 => slow(|a: F16, b: i16| F16(a.0.ldexp(b.into()))),
        v_add_u32 => fast(u32::wrapping_add),
        v_sub_u32 => fast(u32::wrapping_sub),
        v_subrev_u32 => fast(|a: u32, b: u32| b.wrapping_sub(a)),
        v_dot2c_f32_f16 => fast(packed::dot_f16),
        v_dot2c_i32_i16 => fast(packed::dot::<16, true>),
        v_dot4c_i32_i8 => fast(packed::dot::<8, true>),
        v_dot8c_i32_i4 => slow(packed::dot::<4, true>),
        v_fmac_f32 => fast(f32::fused),
        v_pk_fmac_f16 => fast(half::fma),
        v_xnor_b32 => fast(|a: u32, b: u32| !(a ^ b)),
        _ => return None,
    })
}
