// SPDX-License-Identifier: GPL-2.0

//! Vector operations with one operand.

use super::bits::{self, position};
use super::elementary::{cos_turns, exp2, log2, sin_turns};
use super::float::{self, Float};
use super::half;
use crate::alu::{fast, slow, AluOp};
use crate::lane::F16;
use std::convert::identity;
use vgpu_isa::VectorOp::{self, *};

pub fn alu_op(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_mov_b32 => fast(identity::<u32>),
        v_mov_b64 => fast(identity::<u64>),
        v_cvt_i32_f64 => fast(float::f64_to_i32),
        v_cvt_f64_i32 => fast(|a: i32| f64::from(a)),
        v_cvt_f32_i32 => fast(|a: i32| a as f32),
        v_cvt_f32_u32 => fast(|a: u32| a as f32),
        v_cvt_u32_f32 => fast(float::f32_to_u32),
        v_cvt_i32_f32 => fast(float::f32_to_i32),
        v_cvt_f16_f32 => fast(F16),
        v_cvt_f32_f16 => fast(|a: F16| a.0),
        v_cvt_rpi_i32_f32 => slow(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        v_cvt_flr_i32_f32 => slow(|a: f32| a.floor() as i32),
        v_cvt_off_f32_i4 => slow(|a: i32| bits::extract_signed(a, 0, 4) as f32 / 16.0),
        v_cvt_f32_f64 => fast(|a: f64| a as f32),
        v_cvt_f64_f32 => fast(|a: f32| f64::from(a)),
        v_cvt_f32_ubyte0 => fast(|a: u32| f32::from(a as u8)),
        v_cvt_f32_ubyte1 => fast(|a: u32| f32::from((a >> 8) as u8)),
        v_cvt_f32_ubyte2 => fast(|a: u32| f32::from((a >> 16) as u8)),
        v_cvt_f32_ubyte3 => fast(|a: u32| f32::from((a >> 24) as u8)),
        v_cvt_u32_f64 => fast(float::f64_to_u32),
        v_cvt_f64_u32 => fast(|a: u32| f64::from(a)),
        v_trunc_f64 => fast(f64::trunc),
        v_ceil_f64 => fast(f64::ceil),
        v_rndne_f64 => fast(f64::round_ties_even),
        v_floor_f64 => fast(f64::floor),
        v_fract_f32 => fast(f32::fraction),
        v_trunc_f32 => fast(f32::trunc),
        v_ceil_f32 => fast(f32::ceil),
        v_rndne_f32 => fast(f32::round_ties_even),
        v_floor_f32 => fast(f32::floor),
        v_exp_f32 => fast(exp2),
        v_log_f32 => fast(log2),
        v_rcp_f32 => fast(reciprocal),
        v_rcp_iflag_f32 => fast(reciprocal),
        v_rsq_f32 => fast(|a: f32| f64::from(a.flush()).sqrt().recip() as f32),
        v_rcp_f64 => fast(f64::recip),
        v_rsq_f64 => fast(|a: f64| a.sqrt().recip()),
        v_sqrt_f32 => fast(|a: f32| a.flush().sqrt()),
        v_sqrt_f64 => fast(f64::sqrt),
        v_sin_f32 => fast(sin_turns),
        v_cos_f32 => fast(cos_turns),
        v_not_b32 => fast(|a: u32| !a),
        v_bfrev_b32 => fast(u32::reverse_bits),
        v_ffbh_u32 => fast(|a: u32| position(a.leading_zeros(), 32)),
        v_ffbl_b32 => fast(|a: u32| position(a.trailing_zeros(), 32)),
        v_ffbh_i32 => slow(|a: i32| position((a ^ (a >> 31)).leading_zeros(), 32)),
        v_frexp_exp_i32_f64 => fast(|a: f64| a.frexp().1),
        v_frexp_mant_f64 => fast(|a: f64| a.frexp().0),
        v_fract_f64 => fast(f64::fraction),
        v_frexp_exp_i32_f32 => fast(|a: f32| a.frexp().1),
        v_frexp_mant_f32 => fast(|a: f32| a.frexp().0),
        v_cvt_f16_u16 => slow(|a: u16| F16(a.into())),
        v_cvt_f16_i16 => slow(|a: i16| F16(a.into())),
        v_cvt_u16_f16 => slow(|a: F16| a.0 as u16),
        v_cvt_i16_f16 => slow(|a: F16| a.0 as i16),
        v_rcp_f16 => slow(|a: F16| F16(a.0.recip())),
        v_sqrt_f16 => slow(|a: F16| F16(a.0.sqrt())),
        v_rsq_f16 => slow(|a: F16| F16(a.0.sqrt().recip())),
        v_log_f16 => slow(|a: F16| F16(log2(a.0))),
        v_exp_f16 => slow(|a: F16| F16(exp2(a.0))),
        v_frexp_mant_f16 => slow(|a: F16| F16(a.0.frexp().0)),
        v_frexp_exp_i16_f16 => slow(|a: F16| a.0.frexp().1 as i16),
        v_floor_f16 => slow(|a: F16| F16(a.0.floor())),
        v_ceil_f16 => slow(|a: F16| F16(a.0.ceil())),
        v_trunc_f16 => slow(|a: F16| F16(a.0.trunc())),
        v_rndne_f16 => slow(|a: F16| F16(a.0.round_ties_even())),
        v_fract_f16 => slow(fraction_f16),
        v_sin_f16 => slow(|a: F16| F16(sin_turns(a.0))),
        v_cos_f16 => slow(|a: F16| F16(cos_turns(a.0))),
        v_exp_legacy_f32 => fast(exp2),
        v_log_legacy_f32 => fast(log2),
        v_cvt_norm_i16_f16 => slow(|a: F16| signed_norm(a.0)),
        v_cvt_norm_u16_f16 => slow(|a: F16| unsigned_norm(a.0)),
        v_sat_pk_u8_i16 => slow(saturate_to_bytes),
        _ => return None,
    })
}

/// The transcendental unit knows no single-precision denormals.
#[inline(always)]
fn reciprocal(a: f32) -> f32 {
    a.flush().recip().flush()
}

fn fraction_f16(F16(a): F16) -> F16 {
    let below_one = half::widen(0x3bff);
    F16(if a.fraction() > below_one {
        below_one
    } else {
        a.fraction()
    })
}

pub fn signed_norm(a: f32) -> u16 {
    float::normalised(a, 32767.0) as u16
}

pub fn unsigned_norm(a: f32) -> u16 {
    float::normalised(a, 65535.0).max(0) as u16
}

fn saturate_to_bytes(a: u32) -> u32 {
    let byte = |half: u32| (half as i16).clamp(0, 255) as u32;
    byte(a) | (byte(a >> 16) << 8)
}
