// SPDX-License-Identifier: GPL-2.0

//! Operations on two values in each operand, and dot products.

use super::float::Float;
use super::{bits, half, vop2, vop3};
use crate::alu::{fast, slow, AluOp};
use std::convert::identity;
use vgpu_isa::VectorOp::{self, *};

/// For `v_pk_*` the operation is that for one half, and for `v_fma_mix*` that in single precision.
pub fn alu_op(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_pk_mad_i16 => fast(vop3::mad_16),
        v_pk_mul_lo_u16 => vop2::alu_op(v_mul_lo_u16)?,
        v_pk_add_i16 => vop2::alu_op(v_add_u16)?,
        v_pk_sub_i16 => vop2::alu_op(v_sub_u16)?,
        v_pk_lshlrev_b16 => vop2::alu_op(v_lshlrev_b16)?,
        v_pk_lshrrev_b16 => vop2::alu_op(v_lshrrev_b16)?,
        v_pk_ashrrev_i16 => vop2::alu_op(v_ashrrev_i16)?,
        v_pk_max_i16 => vop2::alu_op(v_max_i16)?,
        v_pk_min_i16 => vop2::alu_op(v_min_i16)?,
        v_pk_mad_u16 => fast(vop3::mad_16),
        v_pk_add_u16 => vop2::alu_op(v_add_u16)?,
        v_pk_sub_u16 => vop2::alu_op(v_sub_u16)?,
        v_pk_max_u16 => vop2::alu_op(v_max_u16)?,
        v_pk_min_u16 => vop2::alu_op(v_min_u16)?,
        v_pk_fma_f16 => fast(half::fma),
        v_pk_add_f16 => vop2::alu_op(v_add_f16)?,
        v_pk_mul_f16 => vop2::alu_op(v_mul_f16)?,
        v_pk_min_f16 => vop2::alu_op(v_min_f16)?,
        v_pk_max_f16 => vop2::alu_op(v_max_f16)?,
        v_fma_mix_f32 => fast(f32::fused),
        v_fma_mixlo_f16 => fast(f32::fused),
        v_fma_mixhi_f16 => fast(f32::fused),
        v_dot2_f32_f16 => fast(dot_f16),
        v_dot2_i32_i16 => fast(dot::<16, true>),
        v_dot2_u32_u16 => slow(dot::<16, false>),
        v_dot4_i32_i8 => fast(dot::<8, true>),
        v_dot4_u32_u8 => fast(dot::<8, false>),
        v_dot8_i32_i4 => slow(dot::<4, true>),
        v_dot8_u32_u4 => slow(dot::<4, false>),
        v_pk_fma_f32 => fast(f32::fused),
        v_pk_mul_f32 => fast(f32::times),
        v_pk_add_f32 => fast(f32::plus),
        v_pk_mov_b32 => fast(identity::<u32>),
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
