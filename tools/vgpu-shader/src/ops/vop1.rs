// SPDX-License-Identifier: GPL-2.0

//! Vector operations with one operand.

use super::bits::{self, position};
use super::elementary::{cos_turns, exp2, log2, sin_turns};
use super::float::{self, Float};
use super::{half, Op};
use crate::kernel::{fast, slow};
use crate::lane::F16;
use std::convert::identity;

pub fn op(opcode: u32) -> Option<Op> {
    Some(match opcode {
        1 => ("v_mov_b32", fast(identity::<u32>)),
        3 => ("v_cvt_i32_f64", fast(float::f64_to_i32)),
        4 => ("v_cvt_f64_i32", fast(|a: i32| f64::from(a))),
        5 => ("v_cvt_f32_i32", fast(|a: i32| a as f32)),
        6 => ("v_cvt_f32_u32", fast(|a: u32| a as f32)),
        7 => ("v_cvt_u32_f32", fast(float::f32_to_u32)),
        8 => ("v_cvt_i32_f32", fast(float::f32_to_i32)),
        10 => ("v_cvt_f16_f32", fast(F16)),
        11 => ("v_cvt_f32_f16", fast(|a: F16| a.0)),
        12 => (
            "v_cvt_rpi_i32_f32",
            slow(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        ),
        13 => ("v_cvt_flr_i32_f32", slow(|a: f32| a.floor() as i32)),
        14 => (
            "v_cvt_off_f32_i4",
            slow(|a: i32| bits::extract_signed(a, 0, 4) as f32 / 16.0),
        ),
        15 => ("v_cvt_f32_f64", fast(|a: f64| a as f32)),
        16 => ("v_cvt_f64_f32", fast(|a: f32| f64::from(a))),
        17 => ("v_cvt_f32_ubyte0", fast(|a: u32| f32::from(a as u8))),
        18 => ("v_cvt_f32_ubyte1", fast(|a: u32| f32::from((a >> 8) as u8))),
        19 => (
            "v_cvt_f32_ubyte2",
            fast(|a: u32| f32::from((a >> 16) as u8)),
        ),
        20 => (
            "v_cvt_f32_ubyte3",
            fast(|a: u32| f32::from((a >> 24) as u8)),
        ),
        21 => ("v_cvt_u32_f64", fast(float::f64_to_u32)),
        22 => ("v_cvt_f64_u32", fast(|a: u32| f64::from(a))),
        23 => ("v_trunc_f64", fast(f64::trunc)),
        24 => ("v_ceil_f64", fast(f64::ceil)),
        25 => ("v_rndne_f64", fast(f64::round_ties_even)),
        26 => ("v_floor_f64", fast(f64::floor)),
        27 => ("v_fract_f32", fast(f32::fraction)),
        28 => ("v_trunc_f32", fast(f32::trunc)),
        29 => ("v_ceil_f32", fast(f32::ceil)),
        30 => ("v_rndne_f32", fast(f32::round_ties_even)),
        31 => ("v_floor_f32", fast(f32::floor)),
        32 => ("v_exp_f32", fast(exp2)),
        33 => ("v_log_f32", fast(log2)),
        34 => ("v_rcp_f32", fast(reciprocal)),
        35 => ("v_rcp_iflag_f32", fast(reciprocal)),
        36 => (
            "v_rsq_f32",
            fast(|a: f32| f64::from(a.flush()).sqrt().recip() as f32),
        ),
        37 => ("v_rcp_f64", fast(f64::recip)),
        38 => ("v_rsq_f64", fast(|a: f64| a.sqrt().recip())),
        39 => ("v_sqrt_f32", fast(|a: f32| a.flush().sqrt())),
        40 => ("v_sqrt_f64", fast(f64::sqrt)),
        41 => ("v_sin_f32", fast(sin_turns)),
        42 => ("v_cos_f32", fast(cos_turns)),
        43 => ("v_not_b32", fast(|a: u32| !a)),
        44 => ("v_bfrev_b32", fast(u32::reverse_bits)),
        45 => ("v_ffbh_u32", fast(|a: u32| position(a.leading_zeros(), 32))),
        46 => (
            "v_ffbl_b32",
            fast(|a: u32| position(a.trailing_zeros(), 32)),
        ),
        47 => (
            "v_ffbh_i32",
            slow(|a: i32| position((a ^ (a >> 31)).leading_zeros(), 32)),
        ),
        48 => ("v_frexp_exp_i32_f64", fast(|a: f64| a.frexp().1)),
        49 => ("v_frexp_mant_f64", fast(|a: f64| a.frexp().0)),
        50 => ("v_fract_f64", fast(f64::fraction)),
        51 => ("v_frexp_exp_i32_f32", fast(|a: f32| a.frexp().1)),
        52 => ("v_frexp_mant_f32", fast(|a: f32| a.frexp().0)),
        57 => ("v_cvt_f16_u16", slow(|a: u16| F16(a.into()))),
        58 => ("v_cvt_f16_i16", slow(|a: i16| F16(a.into()))),
        59 => ("v_cvt_u16_f16", slow(|a: F16| a.0 as u16)),
        60 => ("v_cvt_i16_f16", slow(|a: F16| a.0 as i16)),
        61 => ("v_rcp_f16", slow(|a: F16| F16(a.0.recip()))),
        62 => ("v_sqrt_f16", slow(|a: F16| F16(a.0.sqrt()))),
        63 => ("v_rsq_f16", slow(|a: F16| F16(a.0.sqrt().recip()))),
        64 => ("v_log_f16", slow(|a: F16| F16(log2(a.0)))),
        65 => ("v_exp_f16", slow(|a: F16| F16(exp2(a.0)))),
        66 => ("v_frexp_mant_f16", slow(|a: F16| F16(a.0.frexp().0))),
        67 => ("v_frexp_exp_i16_f16", slow(|a: F16| a.0.frexp().1 as i16)),
        68 => ("v_floor_f16", slow(|a: F16| F16(a.0.floor()))),
        69 => ("v_ceil_f16", slow(|a: F16| F16(a.0.ceil()))),
        70 => ("v_trunc_f16", slow(|a: F16| F16(a.0.trunc()))),
        71 => ("v_rndne_f16", slow(|a: F16| F16(a.0.round_ties_even()))),
        72 => ("v_fract_f16", slow(fraction_f16)),
        73 => ("v_sin_f16", slow(|a: F16| F16(sin_turns(a.0)))),
        74 => ("v_cos_f16", slow(|a: F16| F16(cos_turns(a.0)))),
        75 => ("v_exp_legacy_f32", fast(exp2)),
        76 => ("v_log_legacy_f32", fast(log2)),
        77 => ("v_cvt_norm_i16_f16", slow(|a: F16| signed_norm(a.0))),
        78 => ("v_cvt_norm_u16_f16", slow(|a: F16| unsigned_norm(a.0))),
        79 => ("v_sat_pk_u8_i16", slow(saturate_to_bytes)),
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
