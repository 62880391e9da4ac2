// SPDX-License-Identifier: GPL-2.0

//! Half precision, by way of `f32`.

use super::bits::pick;
use super::float::Float;
use crate::lane::F16;

/// The smallest normal half.
pub const MIN_POSITIVE: f32 = 1.0 / 16384.0;

/// The value of a half. Branch-free, so that it vectorises.
#[inline(always)]
pub fn widen(half: u16) -> f32 {
    let sign = u32::from(half & 0x8000) << 16;
    let magnitude = u32::from(half & 0x7fff);
    let denormal = (magnitude as i32 as f32 * (MIN_POSITIVE / 1024.0)).to_bits();
    let normal = (magnitude << 13) + ((127 - 15) << 23);
    let special = (magnitude << 13) | 0x7f80_0000 | (u32::from(magnitude > 0x7c00) << 22);
    let finite = pick(magnitude < 0x400, denormal, normal);
    f32::from_bits(sign | pick(magnitude < 0x7c00, finite, special))
}

/// The half nearest to `value`, ties to even.
#[inline(always)]
pub fn narrow(value: f32) -> u16 {
    let magnitude = value.abs();
    let bits = magnitude.to_bits();
    let half = if magnitude.is_nan() {
        0x7e00 | (bits >> 13) & 0x3ff
    } else if magnitude >= 65536.0 {
        0x7c00
    } else if magnitude < MIN_POSITIVE {
        // The sum has the spacing of denormal halves, so the addition does the rounding.
        (magnitude + 0.5).to_bits() - 0.5f32.to_bits()
    } else {
        (bits - ((127 - 15) << 23) + 0xfff + ((bits >> 13) & 1)) >> 13
    };
    ((value.to_bits() >> 16) & 0x8000 | half) as u16
}

/// The half nearest to `value` on the side of zero.
#[inline(always)]
pub fn narrow_toward_zero(value: f32) -> u16 {
    let nearest = narrow(value);
    nearest - u16::from(widen(nearest).abs() > value.abs())
}

/// Both halves of a word, low first, with denormals flushed as dot and matrix products do.
#[inline(always)]
pub fn unpack_flushed(word: u32) -> [f32; 2] {
    [widen_flushed(word), widen_flushed(word >> 16)]
}

#[inline(always)]
fn widen_flushed(half: u32) -> f32 {
    widen(pick(half & 0x7c00 == 0, half & 0x8000, half) as u16)
}

/// A fused multiply-add. The product is exact in `f32`; the sum is rounded to odd, which makes
/// the later rounding to half the only one that shows.
#[inline(always)]
pub fn fma(F16(a): F16, F16(b): F16, F16(c): F16) -> F16 {
    let product = a.times(b);
    let sum = product.plus(c);
    let from_c = sum - product;
    let error = (product - (sum - from_c)) + (c - from_c);
    let inexact = error.abs() > 0.0;
    let rounded_away = inexact & (error.is_sign_negative() != sum.is_sign_negative());
    F16(f32::from_bits(
        sum.to_bits().wrapping_sub(rounded_away.into()) | u32::from(inexact),
    ))
}

/// A multiply-add that rounds twice and knows no denormals.
pub fn mad(F16(a): F16, F16(b): F16, F16(c): F16) -> F16 {
    let settle = |value: f32| unpack_flushed(narrow(value).into())[0];
    F16(settle(settle(settle(a) * settle(b)) + settle(c)))
}

/// Rounds to the nearest bfloat16, and a tie to the even one.
pub fn narrow_bf16(value: f32) -> u16 {
    let bits = f32::to_bits(value);
    match value.is_nan() {
        true => (bits >> 16) as u16 | 0x40,
        false => ((bits + 0x7fff + ((bits >> 16) & 1)) >> 16) as u16,
    }
}
