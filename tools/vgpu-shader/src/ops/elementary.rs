// SPDX-License-Identifier: GPL-2.0

//! The exponential, logarithm and sine of the transcendental unit.
//!
//! Each is a series in double precision, exact to about 35 bits before it is rounded. Unlike the
//! host's library they vectorise, and give the same bits on every host.

use super::bits::pick;
use super::float::Float;
use std::f64::consts::{LN_2, LOG2_E, TAU};

/// The coefficients 1/first!, 1/(first + step)!, ...
const fn inverse_factorials<const TERMS: usize>(first: usize, step: usize) -> [f64; TERMS] {
    let (mut terms, mut factorial, mut n) = ([1.0; TERMS], 1.0, 1);
    while n <= first + step * (TERMS - 1) {
        factorial *= n as f64;
        if n >= first && (n - first) % step == 0 {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    terms
}

/// The polynomial with `terms` as its coefficients, lowest first.
#[inline(always)]
fn series<const TERMS: usize>(x: f64, terms: [f64; TERMS]) -> f64 {
    let mut sum = terms[TERMS - 1];
    for index in 1..TERMS {
        sum = sum * x + terms[TERMS - 1 - index];
    }
    sum
}

#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    /// Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;

    let x = f64::from(x.clamp(-200.0, 200.0));
    let shifted = x + ROUNDER;
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    let rest = (x - (shifted - ROUNDER)) * LN_2;
    ((series(rest, const { inverse_factorials::<10>(0, 1) }) * scale) as f32).flush()
}

#[inline(always)]
pub fn log2(x: f32) -> f32 {
    const ODD_INVERSES: [f64; 7] = [
        1.0,
        1.0 / 3.0,
        1.0 / 5.0,
        1.0 / 7.0,
        1.0 / 9.0,
        1.0 / 11.0,
        1.0 / 13.0,
    ];

    // The mantissa is within a factor of the root of two from one.
    let exponent = x
        .to_bits()
        .wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32
        >> 23;
    let mantissa = f64::from(f32::from_bits(
        x.to_bits().wrapping_sub((exponent << 23) as u32),
    ));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let logarithm =
        f64::from(exponent) + 2.0 * LOG2_E * ratio * series(ratio * ratio, ODD_INVERSES);
    let result = pick(x < f32::INFINITY, logarithm as f32, x.quiet());
    let result = pick(x < 0.0, -f32::NAN, result);
    pick(x.abs() < f32::MIN_POSITIVE, f32::NEG_INFINITY, result)
}

/// The sine of at most a quarter turn.
#[inline(always)]
fn sine(turns: f64) -> f32 {
    let angle = turns * TAU;
    (angle * series(-angle * angle, const { inverse_factorials::<8>(1, 2) })) as f32
}

/// The sine of an angle in turns, exact at each quarter.
#[inline(always)]
pub fn sin_turns(turns: f32) -> f32 {
    let angle = turns - turns.round_ties_even();
    let mirrored = 0.5f32.copysign(angle) - angle;
    let folded = if angle.abs() > 0.25 { mirrored } else { angle };
    sine(f64::from(if turns == 0.0 { turns } else { folded }))
}

/// The cosine of an angle in turns, exact at each quarter.
#[inline(always)]
pub fn cos_turns(turns: f32) -> f32 {
    sine(0.25 - f64::from((turns - turns.round_ties_even()).abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a spread of all values, and the edges, to within one unit in the last place.
    fn compare(ours: fn(f32) -> f32, host: fn(f32) -> f32) {
        let edges = [
            0.0,
            -0.0,
            0.25,
            0.5,
            0.75,
            1.0,
            -126.0,
            128.0,
            f32::INFINITY,
            f32::NEG_INFINITY,
        ];
        for x in (0..=u32::MAX)
            .step_by(40_009)
            .map(f32::from_bits)
            .chain(edges)
        {
            let (ours, host) = (ours(x), host(x));
            let close = ours.to_bits().abs_diff(host.to_bits()) <= 1 || ours == host;
            assert!(
                close || ours.is_nan() && host.is_nan(),
                "{x:e} gives {ours:e}, not {host:e}"
            );
        }
    }

    #[test]
    fn the_series_agree_with_the_host() {
        /// The host's zeros are only near multiples of π.
        fn of_turns(turns: f32, function: fn(f64) -> f64) -> f32 {
            let (fraction, value) = (turns % 1.0, function(f64::from(turns % 1.0) * TAU));
            let is_zero = fraction.abs() >= 0.25 && value.abs() < 1e-12;
            if is_zero {
                0.0
            } else {
                value as f32
            }
        }
        compare(exp2, |x| x.exp2().flush());
        compare(log2, |x| x.flush().log2());
        compare(sin_turns, |x| of_turns(x, f64::sin));
        compare(cos_turns, |x| of_turns(x, f64::cos));
    }
}
