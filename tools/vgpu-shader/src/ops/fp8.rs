// SPDX-License-Identifier: GPL-2.0

//! The two floats of eight bits. Neither has an infinity or a negative zero: that one is the NaN.

use crate::alu::{slow, AluOp};
use vgpu_isa::VectorOp::{self, *};

/// A format, by the bits of its fraction.
pub struct Format<const FRACTION: u32>;
pub type Fp8 = Format<3>;
pub type Bf8 = Format<2>;

const NAN: u8 = 0x80;
const LARGEST: u8 = 0x7f;

impl<const FRACTION: u32> Format<FRACTION> {
    const BIAS: i32 = 1 << (6 - FRACTION);

    #[inline(always)]
    pub fn widen(bits: u8) -> f32 {
        let (exponent, fraction) = ((bits & LARGEST) >> FRACTION, bits % (1 << FRACTION));
        let significand = fraction | (u8::from(exponent != 0) << FRACTION);
        let scale = i32::from(exponent.max(1)) - Self::BIAS - FRACTION as i32;
        let magnitude = f32::from(significand) * f32::from_bits(((scale + 127) as u32) << 23);
        match bits {
            NAN => f32::from_bits(0xffc0_0000),
            ..NAN => magnitude,
            _ => -magnitude,
        }
    }

    fn widen_pair(bits: u32) -> u64 {
        let [low, high] = [bits, bits >> 8].map(|bits| Self::widen(bits as u8).to_bits());
        u64::from(low) | (u64::from(high) << 32)
    }

    /// `round` gets the magnitude in units of the result's last place. What is too large becomes
    /// the NaN, unless it is to `SATURATE`.
    fn narrow<const SATURATE: bool>(value: f32, round: impl Fn(f64) -> f64) -> u8 {
        let exponent = ((value.abs().to_bits() >> 23) as i32 - 127).max(1 - Self::BIAS);
        let units = round(f64::from(value.abs()) * 2f64.powi(FRACTION as i32 - exponent));
        let magnitude =
            (((exponent + Self::BIAS - 1) as u32) << FRACTION).saturating_add(units as u32);
        match magnitude {
            0 if value.is_finite() => 0,
            _ if !value.is_finite() || magnitude > LARGEST.into() && !SATURATE => NAN,
            _ => magnitude.min(LARGEST.into()) as u8 | (u8::from(value < 0.0) << 7),
        }
    }

    fn narrow_pair<const SATURATE: bool>(low: f32, high: f32) -> u16 {
        u16::from_le_bytes([low, high].map(|it| Self::narrow::<SATURATE>(it, f64::round_ties_even)))
    }

    /// The top bits of `random` are added below the last place, and the sum is cut off.
    fn narrow_stochastically<const SATURATE: bool>(value: f32, random: u32) -> u32 {
        let noise = f64::from(random >> (9 + FRACTION)) / f64::from(1 << (23 - FRACTION));
        Self::narrow::<SATURATE>(value, |units| (units + noise).floor()).into()
    }
}

pub fn alu_op(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_cvt_f32_fp8 => slow(|a: u32| Fp8::widen(a as u8)),
        v_cvt_f32_bf8 => slow(|a: u32| Bf8::widen(a as u8)),
        v_cvt_pk_f32_fp8 => slow(Fp8::widen_pair),
        v_cvt_pk_f32_bf8 => slow(Bf8::widen_pair),
        _ => return narrowing::<false>(op),
    })
}

/// MODE's FP16_OVFL has these `SATURATE`.
pub fn narrowing<const SATURATE: bool>(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_cvt_pk_fp8_f32 => slow(Fp8::narrow_pair::<SATURATE>),
        v_cvt_pk_bf8_f32 => slow(Bf8::narrow_pair::<SATURATE>),
        v_cvt_sr_fp8_f32 => slow(Fp8::narrow_stochastically::<SATURATE>),
        v_cvt_sr_bf8_f32 => slow(Bf8::narrow_stochastically::<SATURATE>),
        _ => return None,
    })
}
