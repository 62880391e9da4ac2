// SPDX-License-Identifier: GPL-2.0

//! The operations that obey MODE's rounding fields, for when those do not say "nearest even".
//! Rust cannot run under another rounding mode of the host, so they are done in software.

use crate::alu::{slow, AluOp};
use crate::lane::{Lane, RawF16};
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};
use vgpu_isa::VectorOp::{self, *};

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

/// The replacement for `op` under the nonzero rounding field `direction`.
pub fn directed(op: VectorOp, direction: u32) -> Option<AluOp> {
    match direction {
        1 => table::<0>(op),
        2 => table::<1>(op),
        _ => table::<2>(op),
    }
}

const ROUND: [Round; 3] = [
    Round::TowardPositive,
    Round::TowardNegative,
    Round::TowardZero,
];

fn table<const R: usize>(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_cvt_f32_i32 => slow(|a: i32| from_integer::<f32>(a.into(), ROUND[R])),
        v_cvt_f32_u32 => slow(|a: u32| from_integer::<f32>(a.into(), ROUND[R])),
        v_cvt_f16_i16 => slow(|a: i16| from_integer::<RawF16>(a.into(), ROUND[R])),
        v_cvt_f16_u16 => slow(|a: u16| from_integer::<RawF16>(a.into(), ROUND[R])),
        v_cvt_f32_f64 => slow(|a: f64| f32::hard(a.soft().convert_r(ROUND[R], &mut false).value)),
        v_cvt_f16_f32 => {
            slow(|a: f32| RawF16::hard(a.soft().convert_r(ROUND[R], &mut false).value))
        }
        v_ldexp_f16 => {
            slow(|a: RawF16, b: i16| RawF16::hard(a.soft().scalbn_r(b.into(), ROUND[R])))
        }
        v_add_f16 | v_pk_add_f16 => slow(add::<RawF16, R>),
        v_add_f32 | v_pk_add_f32 => slow(add::<f32, R>),
        v_add_f64 => slow(add::<f64, R>),
        v_sub_f16 => slow(sub::<RawF16, R>),
        v_sub_f32 => slow(sub::<f32, R>),
        v_subrev_f16 => slow(subrev::<RawF16, R>),
        v_subrev_f32 => slow(subrev::<f32, R>),
        v_mul_f16 | v_pk_mul_f16 => slow(mul::<RawF16, R>),
        v_mul_f32 | v_pk_mul_f32 => slow(mul::<f32, R>),
        v_mul_f64 => slow(mul::<f64, R>),
        v_ldexp_f32 => slow(ldexp::<f32, R>),
        v_ldexp_f64 => slow(ldexp::<f64, R>),
        v_pk_fmac_f16 | v_fma_legacy_f16 | v_fma_f16 | v_pk_fma_f16 => slow(fma::<RawF16, R>),
        v_fmac_f32 | v_fma_f32 | v_pk_fma_f32 => slow(fma::<f32, R>),
        v_fmac_f64 | v_fma_f64 => slow(fma::<f64, R>),
        _ => return None,
    })
}

fn from_integer<T: Soft>(value: i128, round: Round) -> T {
    T::hard(T::Float::from_i128_r(value, round).value)
}

fn add<T: Soft, const R: usize>(a: T, b: T) -> T {
    T::hard(a.soft().add_r(b.soft(), ROUND[R]).value)
}

fn sub<T: Soft, const R: usize>(a: T, b: T) -> T {
    T::hard(a.soft().sub_r(b.soft(), ROUND[R]).value)
}

fn subrev<T: Soft, const R: usize>(a: T, b: T) -> T {
    T::hard(b.soft().sub_r(a.soft(), ROUND[R]).value)
}

fn mul<T: Soft, const R: usize>(a: T, b: T) -> T {
    T::hard(a.soft().mul_r(b.soft(), ROUND[R]).value)
}

fn ldexp<T: Soft, const R: usize>(a: T, exponent: i32) -> T {
    T::hard(a.soft().scalbn_r(exponent, ROUND[R]))
}

fn fma<T: Soft, const R: usize>(a: T, b: T, c: T) -> T {
    T::hard(a.soft().mul_add_r(b.soft(), c.soft(), ROUND[R]).value)
}
