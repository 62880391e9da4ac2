// SPDX-License-Identifier: GPL-2.0

//! Operations on two values in each operand, and dot products.

use super::float::Float;
use super::{bits, half, vop2, vop3, Op};
use crate::kernel::{fast, slow};
use std::convert::identity;

/// For `v_pk_*` the kernel is that for one half, and for `v_fma_mix*` that in single precision.
pub fn op(opcode: u32) -> Option<Op> {
    let like = |name, opcode| Some((name, vop2::op(opcode)?.1));
    Some(match opcode {
        0 => ("v_pk_mad_i16", fast(vop3::mad_16)),
        1 => like("v_pk_mul_lo_u16", 41)?,
        2 => like("v_pk_add_i16", 38)?,
        3 => like("v_pk_sub_i16", 39)?,
        4 => like("v_pk_lshlrev_b16", 42)?,
        5 => like("v_pk_lshrrev_b16", 43)?,
        6 => like("v_pk_ashrrev_i16", 44)?,
        7 => like("v_pk_max_i16", 48)?,
        8 => like("v_pk_min_i16", 50)?,
        9 => ("v_pk_mad_u16", fast(vop3::mad_16)),
        10 => like("v_pk_add_u16", 38)?,
        11 => like("v_pk_sub_u16", 39)?,
        12 => like("v_pk_max_u16", 47)?,
        13 => like("v_pk_min_u16", 49)?,
        14 => ("v_pk_fma_f16", fast(half::fma)),
        15 => like("v_pk_add_f16", 31)?,
        16 => like("v_pk_mul_f16", 34)?,
        17 => like("v_pk_min_f16", 46)?,
        18 => like("v_pk_max_f16", 45)?,
        32 => ("v_fma_mix_f32", fast(f32::mul_add)),
        33 => ("v_fma_mixlo_f16", fast(f32::mul_add)),
        34 => ("v_fma_mixhi_f16", fast(f32::mul_add)),
        35 => ("v_dot2_f32_f16", fast(dot_f16)),
        38 => ("v_dot2_i32_i16", fast(dot::<16, true>)),
        39 => ("v_dot2_u32_u16", slow(dot::<16, false>)),
        40 => ("v_dot4_i32_i8", fast(dot::<8, true>)),
        41 => ("v_dot4_u32_u8", fast(dot::<8, false>)),
        42 => ("v_dot8_i32_i4", slow(dot::<4, true>)),
        43 => ("v_dot8_u32_u4", slow(dot::<4, false>)),
        48 => ("v_pk_fma_f32", fast(f32::mul_add)),
        49 => ("v_pk_mul_f32", fast(vop2::mul_f32)),
        50 => ("v_pk_add_f32", fast(vop2::add_f32)),
        51 => ("v_pk_mov_b32", fast(identity::<u32>)),
        _ => return None,
    })
}

#[inline(always)]
pub fn dot<const WIDTH: u32, const SIGNED: bool>(a: u32, b: u32, sum: u32) -> u32 {
    (bits::dot::<WIDTH, SIGNED>(a, b) as u32).wrapping_add(sum)
}

#[inline(always)]
pub fn dot_f16(a: u32, b: u32, sum: f32) -> f32 {
    let ([a0, a1], [b0, b1]) = (half::unpack_flushed(a), half::unpack_flushed(b));
    ((f64::from(a0 * b0) + f64::from(a1 * b1) + f64::from(sum.flush())) as f32).flush()
}
