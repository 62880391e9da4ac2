// SPDX-License-Identifier: GPL-2.0

//! The operations behind an instruction's modifiers and behind MODE.

use super::bits::{self, i24, saturate_i16, saturate_i32, saturate_u16, saturate_u32, u24};
use super::float::Float;
use crate::alu::{fast, slow, AluOp};
use crate::lane::{Type, F16};
use vgpu_isa::VectorOp::{self, *};

/// Replaces a denormal by zero.
pub fn flush(format: Type) -> AluOp {
    match format {
        Type::F32 => fast(f32::flush),
        Type::F64 => slow(f64::flush),
        _ => slow(|half: u16| {
            if half & 0x7c00 == 0 {
                half & 0x8000
            } else {
                half
            }
        }),
    }
}

/// Makes a signalling NaN quiet.
pub fn quiet(format: Type) -> AluOp {
    match format {
        Type::F32 => fast(f32::quiet),
        Type::F64 => slow(f64::quiet),
        _ => slow(|half: F16| half),
    }
}

/// Multiplies by the single-precision second operand.
pub fn scale(format: Type) -> AluOp {
    match format {
        Type::F32 => slow(|a: f32, factor: f32| a * factor + 0.0),
        Type::F64 => slow(|a: f64, factor: f32| a * f64::from(factor) + 0.0),
        _ => slow(|a: F16, factor: f32| F16(a.0 * factor + 0.0)),
    }
}

/// Limits to the range from 0 to 1. A NaN becomes 0 if the second operand is nonzero.
pub fn clamp(format: Type) -> AluOp {
    #[inline(always)]
    fn limit<T: PartialOrd + From<u8>>(value: T, dx10: u32) -> T {
        let (zero, one) = (T::from(0), T::from(1));
        let unordered = value.partial_cmp(&zero).is_none();
        if value <= zero || unordered && dx10 != 0 {
            zero
        } else if value > one {
            one
        } else {
            value
        }
    }
    match format {
        Type::F32 => fast(limit::<f32>),
        Type::F64 => slow(limit::<f64>),
        _ => slow(|a: F16, dx10: u32| F16(limit(a.0, dx10))),
    }
}

/// The replacement for the integer operation `op` when its clamp bit is set.
pub fn saturating(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_add_u32 => fast(u32::saturating_add),
        v_sub_u32 => fast(u32::saturating_sub),
        v_subrev_u32 => slow(|a: u32, b: u32| b.saturating_sub(a)),
        v_add_i32 => slow(i32::saturating_add),
        v_sub_i32 => slow(i32::saturating_sub),
        v_add_u16 | v_pk_add_u16 => slow(u16::saturating_add),
        v_sub_u16 | v_pk_sub_u16 => slow(u16::saturating_sub),
        v_subrev_u16 => slow(|a: u16, b: u16| b.saturating_sub(a)),
        v_add_i16 | v_pk_add_i16 => slow(i16::saturating_add),
        v_sub_i16 | v_pk_sub_i16 => slow(i16::saturating_sub),
        v_add_co_u32 => slow(|a: u32, b: u32| add_co(a, b, false)),
        v_sub_co_u32 => slow(|a: u32, b: u32| sub_co(a, b, false)),
        v_subrev_co_u32 => slow(|a: u32, b: u32| sub_co(b, a, false)),
        v_addc_co_u32 => slow(add_co),
        v_subb_co_u32 => slow(sub_co),
        v_subbrev_co_u32 => slow(|a: u32, b: u32, borrow: bool| sub_co(b, a, borrow)),
        v_mul_i32_i24 => slow(|a: i32, b: i32| mad_i24(a, b, 0)),
        v_mul_u32_u24 => slow(|a: u32, b: u32| mad_u24(a, b, 0)),
        v_mad_i32_i24 => slow(mad_i24),
        v_mad_u32_u24 => slow(mad_u24),
        v_mad_i32_i16 => slow(|a: i16, b: i16, c: i32| mad_i24(a.into(), b.into(), c)),
        v_mad_u32_u16 => slow(|a: u16, b: u16, c: u32| mad_u24(a.into(), b.into(), c)),
        v_mad_legacy_i16 | v_mad_i16 | v_pk_mad_i16 => {
            slow(|a: i16, b: i16, c: i16| saturate_i16(mad_i24(a.into(), b.into(), c.into())))
        }
        v_mad_legacy_u16 | v_mad_u16 | v_pk_mad_u16 => {
            slow(|a: u16, b: u16, c: u16| saturate_u16(mad_u24(a.into(), b.into(), c.into())))
        }
        v_mad_u64_u32 => slow(|a: u32, b: u32, c: u64| {
            let sum = (u64::from(a) * u64::from(b)).checked_add(c);
            (sum.unwrap_or(u64::MAX), sum.is_none())
        }),
        v_mad_i64_i32 => slow(|a: i32, b: i32, c: i64| {
            let sum = (i64::from(a) * i64::from(b)).saturating_add(c);
            (sum, sum < 0)
        }),
        v_sad_u8 => slow(|a: u32, b: u32, c: u32| bits::sad_bytes(a, b, false).saturating_add(c)),
        v_msad_u8 => slow(|a: u32, b: u32, c: u32| bits::sad_bytes(a, b, true).saturating_add(c)),
        v_sad_hi_u8 => {
            slow(|a: u32, b: u32, c: u32| (bits::sad_bytes(a, b, false) << 16).saturating_add(c))
        }
        v_sad_u16 => slow(|a: u32, b: u32, c: u32| bits::sad_halves(a, b).saturating_add(c)),
        v_sad_u32 => slow(|a: u32, b: u32, c: u32| a.abs_diff(b).saturating_add(c)),
        v_dot2c_i32_i16 | v_dot2_i32_i16 => slow(dot_signed::<16>),
        v_dot4c_i32_i8 | v_dot4_i32_i8 => slow(dot_signed::<8>),
        v_dot8c_i32_i4 | v_dot8_i32_i4 => slow(dot_signed::<4>),
        v_dot2_u32_u16 => slow(dot_unsigned::<16>),
        v_dot4_u32_u8 => slow(dot_unsigned::<8>),
        v_dot8_u32_u4 => slow(dot_unsigned::<4>),
        _ => return None,
    })
}

fn add_co(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let (sum, carry) = bits::add_with_carry(a, b, carry);
    (if carry { u32::MAX } else { sum }, carry)
}

fn sub_co(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let (difference, borrow) = bits::sub_with_borrow(a, b, borrow);
    (if borrow { 0 } else { difference }, borrow)
}

fn mad_i24(a: i32, b: i32, c: i32) -> i32 {
    saturate_i32(i64::from(i24(a)) * i64::from(i24(b)) + i64::from(c))
}

fn mad_u24(a: u32, b: u32, c: u32) -> u32 {
    saturate_u32(i64::from(u24(a)) * i64::from(u24(b)) + i64::from(c))
}

fn dot_signed<const WIDTH: u32>(a: u32, b: u32, sum: i32) -> i32 {
    saturate_i32(bits::dot::<WIDTH, true>(a, b) + i64::from(sum))
}

fn dot_unsigned<const WIDTH: u32>(a: u32, b: u32, sum: u32) -> u32 {
    saturate_u32(bits::dot::<WIDTH, false>(a, b) + i64::from(sum))
}
