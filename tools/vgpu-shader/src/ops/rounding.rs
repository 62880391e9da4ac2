// SPDX-License-Identifier: GPL-2.0

//! The operations that obey MODE's rounding fields, for when those do not say "nearest even".
//! Rust cannot run under another rounding mode of the host, so they are done in software.

use crate::kernel::{slow, Kernel};
use crate::lane::{Lane, RawF16};
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

/// A lane format with a software counterpart.
trait Soft: Lane + 'static {
    type Float: Float;

    fn soft(self) -> Self::Float {
        Float::from_bits(self.to_bits().into())
    }

    fn hard(value: Self::Float) -> Self {
        Self::from_bits(value.to_bits() as u64)
    }
}

impl Soft for RawF16 {
    type Float = Half;
}

impl Soft for f32 {
    type Float = Single;
}

impl Soft for f64 {
    type Float = Double;
}

/// The replacement for the operation called `name` under the nonzero rounding field `direction`.
pub fn directed(name: &str, direction: u32) -> Option<Kernel> {
    match direction {
        1 => table::<0>(name),
        2 => table::<1>(name),
        _ => table::<2>(name),
    }
}

const ROUND: [Round; 3] = [
    Round::TowardPositive,
    Round::TowardNegative,
    Round::TowardZero,
];

fn table<const R: usize>(name: &str) -> Option<Kernel> {
    let stem = name.strip_prefix("v_pk_").or(name.strip_prefix("v_"))?;
    Some(match stem {
        "cvt_f32_i32" => slow(|a: i32| from_integer::<f32>(a.into(), ROUND[R])),
        "cvt_f32_u32" => slow(|a: u32| from_integer::<f32>(a.into(), ROUND[R])),
        "cvt_f16_i16" => slow(|a: i16| from_integer::<RawF16>(a.into(), ROUND[R])),
        "cvt_f16_u16" => slow(|a: u16| from_integer::<RawF16>(a.into(), ROUND[R])),
        "cvt_f32_f64" => slow(|a: f64| f32::hard(a.soft().convert_r(ROUND[R], &mut false).value)),
        "cvt_f16_f32" => {
            slow(|a: f32| RawF16::hard(a.soft().convert_r(ROUND[R], &mut false).value))
        }
        "ldexp_f16" => {
            slow(|a: RawF16, b: i16| RawF16::hard(a.soft().scalbn_r(b.into(), ROUND[R])))
        }
        _ => match stem.rsplit_once('_')? {
            (operation, "f16") => arithmetic::<RawF16, R>(operation)?,
            (operation, "f32") => arithmetic::<f32, R>(operation)?,
            (operation, "f64") => arithmetic::<f64, R>(operation)?,
            _ => return None,
        },
    })
}

fn from_integer<T: Soft>(value: i128, round: Round) -> T {
    T::hard(T::Float::from_i128_r(value, round).value)
}

fn arithmetic<T: Soft + crate::lane::Output, const R: usize>(operation: &str) -> Option<Kernel> {
    Some(match operation {
        "add" => slow(|a: T, b: T| T::hard(a.soft().add_r(b.soft(), ROUND[R]).value)),
        "sub" => slow(|a: T, b: T| T::hard(a.soft().sub_r(b.soft(), ROUND[R]).value)),
        "subrev" => slow(|a: T, b: T| T::hard(b.soft().sub_r(a.soft(), ROUND[R]).value)),
        "mul" => slow(|a: T, b: T| T::hard(a.soft().mul_r(b.soft(), ROUND[R]).value)),
        "ldexp" => slow(|a: T, b: i32| T::hard(a.soft().scalbn_r(b, ROUND[R]))),
        "fma" | "fmac" | "fma_legacy" => {
            slow(|a: T, b: T, c: T| T::hard(a.soft().mul_add_r(b.soft(), c.soft(), ROUND[R]).value))
        }
        _ => return None,
    })
}
