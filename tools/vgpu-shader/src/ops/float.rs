// SPDX-License-Identifier: GPL-2.0

//! Floating-point operations that differ from the host's, or that it lacks.

use super::bits::pick;

/// Operations that exist in single and in double precision.
pub trait Float: Copy {
    /// The sum. Of two NaNs it gives the first, in whichever order the host's compiler adds.
    fn plus(self, other: Self) -> Self;
    /// Likewise the product.
    fn times(self, other: Self) -> Self;
    /// Likewise the fused multiply-add.
    fn fused(self, factor: Self, addend: Self) -> Self;
    /// The exponent field.
    fn exponent(self) -> i32;
    /// Replaces a denormal by zero.
    fn flush(self) -> Self;
    /// Makes a signalling NaN quiet.
    fn quiet(self) -> Self;
    /// IEEE 754-2008 minNum: a quiet NaN loses, a signalling one wins, and -0 is below +0.
    fn min_num(self, other: Self) -> Self;
    /// Likewise maxNum.
    fn max_num(self, other: Self) -> Self;
    /// The median, or the minimum if there is a NaN.
    fn median(self, b: Self, c: Self) -> Self;
    /// The distance to the floor, kept below 1.
    fn fraction(self) -> Self;
    /// The mantissa in [0.5, 1) and its exponent.
    fn frexp(self) -> (Self, i32);
    /// Scales by a power of two, rounding once.
    fn ldexp(self, exponent: i32) -> Self;
}

macro_rules! float {
    ($float:ident, $bits:ident) => {
        const _: () = {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: i32 = $float::MAX_EXP - 1;
            const QUIET: $bits = 1 << (FRACTION_BITS - 1);

            #[inline(always)]
            fn power_of_two(exponent: i32) -> $float {
                $float::from_bits(((exponent + BIAS) as $bits) << FRACTION_BITS)
            }

            /// Settles the NaN cases of minNum and maxNum. `ordered` is the result without any.
            #[inline(always)]
            fn choose(a: $float, b: $float, ordered: $float) -> $float {
                let signals = |x: $float| x.is_nan() & (x.to_bits() & QUIET == 0);
                let number = if b.is_nan() { a } else { ordered };
                let number = if a.is_nan() { b } else { number };
                let result = if signals(b) {
                    $float::from_bits(b.to_bits() | QUIET)
                } else {
                    number
                };
                if signals(a) {
                    $float::from_bits(a.to_bits() | QUIET)
                } else {
                    result
                }
            }

            impl Float for $float {
                #[inline(always)]
                fn plus(self, other: Self) -> Self {
                    self + pick(self.is_nan(), 0.0, other)
                }

                #[inline(always)]
                fn times(self, other: Self) -> Self {
                    self * pick(self.is_nan(), 0.0, other)
                }

                #[inline(always)]
                fn fused(self, factor: Self, addend: Self) -> Self {
                    let addend = pick(self.is_nan() | factor.is_nan(), 0.0, addend);
                    self.mul_add(pick(self.is_nan(), 0.0, factor), addend)
                }

                #[inline(always)]
                fn exponent(self) -> i32 {
                    (self.abs().to_bits() >> FRACTION_BITS) as i32
                }

                #[inline(always)]
                fn flush(self) -> Self {
                    if self.abs() < Self::MIN_POSITIVE {
                        Self::copysign(0.0, self)
                    } else {
                        self
                    }
                }

                #[inline(always)]
                fn quiet(self) -> Self {
                    Self::from_bits(self.to_bits() | if self.is_nan() { QUIET } else { 0 })
                }

                #[inline(always)]
                fn min_num(self, other: Self) -> Self {
                    let one = if self < other { self } else { other };
                    let two = if other < self { other } else { self };
                    choose(self, other, Self::from_bits(one.to_bits() | two.to_bits()))
                }

                #[inline(always)]
                fn max_num(self, other: Self) -> Self {
                    let one = if self > other { self } else { other };
                    let two = if other > self { other } else { self };
                    choose(self, other, Self::from_bits(one.to_bits() & two.to_bits()))
                }

                #[inline(always)]
                fn median(self, b: Self, c: Self) -> Self {
                    let lower = self.min_num(b);
                    let unordered = self.is_nan() | b.is_nan() | c.is_nan();
                    pick(
                        unordered,
                        lower.min_num(c),
                        lower.max_num(self.max_num(b).min_num(c)),
                    )
                }

                #[inline(always)]
                fn fraction(self) -> Self {
                    let fraction = self - self.floor();
                    if fraction >= 1.0 {
                        1.0 - Self::EPSILON / 2.0
                    } else {
                        fraction
                    }
                }

                #[inline(always)]
                fn frexp(self) -> (Self, i32) {
                    let has_none = (self == 0.0) | !self.is_finite();
                    let boost = pick(self.abs() < Self::MIN_POSITIVE, FRACTION_BITS as i32, 0);
                    let normal = self * power_of_two(boost);
                    let sign_and_fraction = normal.to_bits() & !Self::INFINITY.to_bits();
                    let mantissa = Self::from_bits(sign_and_fraction | Self::to_bits(0.5));
                    let exponent = normal.exponent() - (BIAS - 1) - boost;
                    (pick(has_none, self, mantissa), pick(has_none, 0, exponent))
                }

                #[inline(always)]
                fn ldexp(self, exponent: i32) -> Self {
                    // With the mantissa in [0.5, 1), the first half of the scaling is exact.
                    let (mantissa, own) = self.frexp();
                    let limit = BIAS + BIAS / 2;
                    let total = within(own + within(exponent, 4 * BIAS), limit);
                    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
                }
            }
        };
    };
}

/// Unlike `clamp`, this does not branch.
#[inline(always)]
fn within(value: i32, limit: i32) -> i32 {
    value.max(-limit).min(limit)
}

float!(f32, u32);
float!(f64, u64);

/// A multiply-add that rounds twice and knows no denormals.
#[inline(always)]
pub fn mad(a: f32, b: f32, c: f32) -> f32 {
    ((a.flush() * b.flush()).flush() + c.flush()).flush()
}

/// A product in which zero times anything is zero.
#[inline(always)]
pub fn mul_legacy(a: f32, b: f32) -> f32 {
    if a == 0.0 || b == 0.0 {
        0.0
    } else {
        a * b
    }
}

/// Conversions that saturate and turn a NaN into zero, as `as` does, in a form that vectorises.
macro_rules! saturating {
    ($($name:ident: $float:ident => $integer:ident, at most $largest:literal;)*) => {$(
        #[inline(always)]
        pub fn $name(value: $float) -> $integer {
            let least = $integer::MIN as $float;
            let number = if value.is_nan() { 0.0 } else { value };
            let raised = if number > least { number } else { least };
            let within = if raised < $largest { raised } else { $largest };
            // SAFETY: `within` is in the integer's range.
            let integer = unsafe { within.to_int_unchecked() };
            if value > $largest { $integer::MAX } else { integer }
        }
    )*};
}

saturating! {
    f32_to_i32: f32 => i32, at most 2_147_483_520.0;
    f32_to_u32: f32 => u32, at most 4_294_967_040.0;
    f64_to_i32: f64 => i32, at most 2_147_483_647.0;
    f64_to_u32: f64 => u32, at most 4_294_967_295.0;
}

/// Converts to a normalised integer: -1.0 to 1.0 become `-scale` to `scale`.
pub fn normalised(value: f32, scale: f32) -> i32 {
    (f64::from(value.clamp(-1.0, 1.0)) * f64::from(scale)).round_ties_even() as i32
}

/// Where a direction meets a cube map.
pub struct CubeFace {
    pub id: f32,
    pub s: f32,
    pub t: f32,
    pub twice_major_axis: f32,
}

pub fn cube_face(x: f32, y: f32, z: f32) -> CubeFace {
    let flip = |major: f32, value: f32| if major < 0.0 { -value } else { value };
    let (id, major, s, t) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        (4.0, z, flip(z, x), -y)
    } else if y.abs() >= x.abs() {
        (2.0, y, x, flip(y, z))
    } else {
        (0.0, x, flip(x, -z), -y)
    };
    CubeFace {
        id: id + f32::from(u8::from(major < 0.0)),
        s,
        t,
        twice_major_axis: 2.0 * major,
    }
}
