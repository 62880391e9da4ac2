// SPDX-License-Identifier: GPL-2.0

//! Vector comparisons.

use crate::alu::{fast, slow, AluOp};
use crate::lane::{self, Lane, RawF16};
use vgpu_isa::{Compare, DataType, Predicate};

pub fn alu_op(Compare { predicate, ty, .. }: Compare) -> Option<AluOp> {
    use DataType::*;
    let is_class = predicate == Predicate::Class;
    match ty {
        F32 if is_class => Some(fast(|a: f32, mask: u32| {
            in_class::<8, 23>(a.to_bits().into(), mask)
        })),
        F64 if is_class => Some(fast(|a: f64, mask: u32| {
            in_class::<11, 52>(a.to_bits(), mask)
        })),
        F16 if is_class => Some(slow(|a: RawF16, mask: u32| {
            in_class::<5, 10>(a.0.into(), mask)
        })),
        F16 => float::<lane::F16>(predicate),
        F32 => float::<f32>(predicate),
        F64 => float::<f64>(predicate),
        I16 => integer::<i16>(predicate),
        B16 => integer::<u16>(predicate),
        I32 => integer::<i32>(predicate),
        B32 => integer::<u32>(predicate),
        I64 => integer::<i64>(predicate),
        B64 => integer::<u64>(predicate),
        PkB16 | PkF16 | PkF32 | B128 => None,
    }
}

/// `PREDICATE` is the set of relations that satisfy the test: less, equal, greater, unordered.
#[inline(always)]
fn holds<T: PartialOrd, const PREDICATE: u8>(a: T, b: T) -> bool {
    let unordered = PREDICATE & 8 != 0;
    let ordered = if unordered { 15 - PREDICATE } else { PREDICATE };
    let found =
        (ordered & 1 != 0) & (a < b) | (ordered & 2 != 0) & (a == b) | (ordered & 4 != 0) & (a > b);
    found != unordered
}

fn integer<T: Lane + PartialOrd + 'static>(predicate: Predicate) -> Option<AluOp> {
    Some(match predicate {
        Predicate::F => slow(holds::<T, 0>),
        Predicate::Lt => fast(holds::<T, 1>),
        Predicate::Eq => fast(holds::<T, 2>),
        Predicate::Le => fast(holds::<T, 3>),
        Predicate::Gt => fast(holds::<T, 4>),
        Predicate::Lg => fast(holds::<T, 5>),
        Predicate::Ge => fast(holds::<T, 6>),
        Predicate::Tru => slow(holds::<T, 15>),
        _ => return None,
    })
}

fn float<T: Lane + PartialOrd + 'static>(predicate: Predicate) -> Option<AluOp> {
    Some(match predicate {
        Predicate::O => fast(holds::<T, 7>),
        Predicate::U => fast(holds::<T, 8>),
        Predicate::Nge => fast(holds::<T, 9>),
        Predicate::Nlg => fast(holds::<T, 10>),
        Predicate::Ngt => fast(holds::<T, 11>),
        Predicate::Nle => fast(holds::<T, 12>),
        Predicate::Neq => fast(holds::<T, 13>),
        Predicate::Nlt => fast(holds::<T, 14>),
        _ => return integer::<T>(predicate),
    })
}

/// The classes are both NaNs, signalling first, then the eight others from -inf up to +inf.
#[inline(always)]
fn in_class<const EXPONENT: u32, const FRACTION: u32>(bits: u64, classes: u32) -> bool {
    let sign = 1 << (EXPONENT + FRACTION);
    let (magnitude, infinity) = (bits & (sign - 1), sign - (1 << FRACTION));
    let rank = u32::from(magnitude > 0)
        + u32::from(magnitude >> FRACTION > 0)
        + u32::from(magnitude == infinity);
    let number = if bits & sign != 0 { 5 - rank } else { 6 + rank };
    let class = if magnitude > infinity {
        (bits >> (FRACTION - 1)) as u32 & 1
    } else {
        number
    };
    (classes >> class) & 1 != 0
}
