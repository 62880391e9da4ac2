// SPDX-License-Identifier: GPL-2.0

//! The instructions that help with correctly rounded division and with argument reduction.

use super::bits::pick;
use super::float::Float;
use rustc_apfloat::ieee::{Double, Quad, Single};
use rustc_apfloat::{Float as _, FloatConvert, Round, Status};

/// The steps around a Newton-Raphson division.
pub trait Division: Sized {
    /// Scales `self`, which is the numerator or the denominator, so that the iteration meets no
    /// denormal. The bit says that the quotient comes out scaled too.
    fn div_scale(self, denominator: Self, numerator: Self) -> (Self, bool);
    /// The last multiply-add, which undoes that scaling before it rounds.
    fn div_fmas(self, b: Self, c: Self, scaled: bool) -> Self;
    /// Replaces the quotient `self` in the cases that the iteration gets wrong.
    fn div_fixup(self, denominator: Self, numerator: Self) -> Self;
}

macro_rules! division {
    (
        $float:ident, $soft:ident,
        scale: $scale:literal, near_overflow: $gap:literal, tiny: $tiny:literal
    ) => {
        impl Division for $float {
            #[inline(always)]
            fn div_scale(self, denominator: Self, numerator: Self) -> (Self, bool) {
                let up = Self::powi(2.0, $scale);
                let (top, bottom) = (numerator.abs(), denominator.abs());
                let zero = (top == 0.0) | (bottom == 0.0);
                let huge_quotient = numerator.exponent() - denominator.exponent() >= $gap;
                // Multiplying by a power of two is exact here, unlike a trial division.
                let tiny_quotient = top / Self::MIN_POSITIVE < bottom;
                let huge_denominator = bottom > 1.0 / Self::MIN_POSITIVE;
                let tiny_denominator = bottom < Self::MIN_POSITIVE;
                let is_denominator = self == denominator;

                // Each case overrides those before it.
                let mut factor = pick(numerator.exponent() <= $tiny, up, 1.0);
                factor = pick(tiny_quotient, pick(self == numerator, up, 1.0), factor);
                let down = pick(is_denominator | !tiny_quotient, 1.0 / up, 1.0);
                factor = pick(huge_denominator, down, factor);
                factor = pick(tiny_denominator, up, factor);
                factor = pick(huge_quotient, pick(is_denominator, up, 1.0), factor);
                factor = pick(zero, Self::NAN, factor);
                let scaled = !zero & (huge_quotient | tiny_quotient & !tiny_denominator);
                (self.times(factor), scaled)
            }

            #[inline(always)]
            fn div_fmas(self, b: Self, c: Self, scaled: bool) -> Self {
                #[cold]
                fn unscale(a: $float, b: $float, c: $float) -> $float {
                    let widen = |x: $float| -> Quad {
                        $soft::from_bits(x.to_bits().into())
                            .convert(&mut false)
                            .value
                    };
                    let sum = widen(a).mul_add_r(widen(b), widen(c), Round::TowardZero);
                    let sticky = u128::from(sum.status.contains(Status::INEXACT));
                    let odd = Quad::from_bits(sum.value.to_bits() | sticky);
                    let scale = if c.abs() >= 2.0 { $scale } else { -$scale };
                    let result: $soft = odd.scalbn(scale).convert(&mut false).value;
                    $float::from_bits(result.to_bits() as _)
                }
                if scaled {
                    unscale(self, b, c)
                } else {
                    self.fused(b, c)
                }
            }

            #[inline(always)]
            fn div_fixup(self, denominator: Self, numerator: Self) -> Self {
                const UNDERFLOW: i32 = $float::MIN_EXP - $float::MANTISSA_DIGITS as i32 - 1;
                let (top, bottom) = (numerator.abs(), denominator.abs());
                let infinite = (bottom == 0.0) | (top == Self::INFINITY);
                let zero = (bottom == Self::INFINITY) | (top == 0.0);
                let underflows = numerator.exponent() - denominator.exponent() < UNDERFLOW;

                // Each case overrides those before it.
                let mut result = pick(self.is_finite(), self, Self::INFINITY);
                result = pick(zero | underflows, 0.0, result);
                result = pick(infinite, Self::INFINITY, result);
                result =
                    result.copysign(Self::from_bits(numerator.to_bits() ^ denominator.to_bits()));
                result = pick(zero & infinite, -Self::NAN, result);
                result = pick(denominator.is_nan(), denominator.quiet(), result);
                pick(numerator.is_nan(), numerator.quiet(), result)
            }
        }
    };
}

division!(f32, Single, scale: 64, near_overflow: 96, tiny: 23);
division!(f64, Double, scale: 128, near_overflow: 768, tiny: 53);

/// The first 1201 bits of the fraction of 2/π.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
    0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000,
];

/// The 53 bits of 2/π in `segment`, counted from the first bit that matters for `angle`.
pub fn trig_preop(angle: f64, segment: u32) -> f64 {
    let skipped = (segment & 31) as i32 * 53 + (angle.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = ((word(skipped / 64) << 64) | word(skipped / 64 + 1)) << (skipped % 64);
    let against_underflow = if angle.exponent() >= 1968 { 128 } else { 0 };
    ((window >> (128 - 53)) as f64).ldexp(against_underflow - 53 - skipped)
}
