// SPDX-License-Identifier: GPL-2.0

//! Vector comparisons.

use crate::kernel::{fast, slow, Kernel};
use crate::lane::{Lane, RawF16, F16};

/// A comparison, with the parts of its mnemonic.
pub struct Comparison {
    pub predicate: &'static str,
    pub format: &'static str,
    pub kernel: Kernel,
    pub writes_exec: bool,
}

const FLOAT_PREDICATES: [&str; 16] = [
    "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt",
    "tru",
];
const INTEGER_PREDICATES: [&str; 8] = ["f", "lt", "eq", "le", "gt", "ne", "ge", "t"];

pub fn op(opcode: u32) -> Option<Comparison> {
    let class = |format, kernel| Comparison {
        predicate: "class",
        format,
        kernel,
        writes_exec: opcode & 1 != 0,
    };
    Some(match opcode {
        0x10 | 0x11 => class(
            "f32",
            fast(|a: f32, mask: u32| in_class::<8, 23>(a.to_bits().into(), mask)),
        ),
        0x12 | 0x13 => class(
            "f64",
            fast(|a: f64, mask: u32| in_class::<11, 52>(a.to_bits(), mask)),
        ),
        0x14 | 0x15 => class(
            "f16",
            slow(|a: RawF16, mask: u32| in_class::<5, 10>(a.0.into(), mask)),
        ),
        0x20..=0x7f => {
            let predicate = opcode as usize & 15;
            let (format, kernel) = match opcode >> 5 {
                1 => ("f16", float::<F16>(predicate)),
                2 => ("f32", float::<f32>(predicate)),
                _ => ("f64", float::<f64>(predicate)),
            };
            Comparison {
                predicate: FLOAT_PREDICATES[predicate],
                format,
                kernel,
                writes_exec: opcode & 16 != 0,
            }
        }
        0xa0..=0xff => {
            let predicate = opcode as usize & 7;
            let (format, kernel) = match (opcode >> 5, opcode & 8 != 0) {
                (5, false) => ("i16", integer::<i16>(predicate)),
                (5, true) => ("u16", integer::<u16>(predicate)),
                (6, false) => ("i32", integer::<i32>(predicate)),
                (6, true) => ("u32", integer::<u32>(predicate)),
                (_, false) => ("i64", integer::<i64>(predicate)),
                (_, true) => ("u64", integer::<u64>(predicate)),
            };
            Comparison {
                predicate: INTEGER_PREDICATES[predicate],
                format,
                kernel,
                writes_exec: opcode & 16 != 0,
            }
        }
        _ => return None,
    })
}

/// A predicate's number is the set of relations that satisfy it: less, equal, greater, unordered.
#[inline(always)]
fn holds<T: PartialOrd, const PREDICATE: u8>(a: T, b: T) -> bool {
    let unordered = PREDICATE & 8 != 0;
    let ordered = if unordered { 15 - PREDICATE } else { PREDICATE };
    let found =
        (ordered & 1 != 0) & (a < b) | (ordered & 2 != 0) & (a == b) | (ordered & 4 != 0) & (a > b);
    found != unordered
}

fn integer<T: Lane + PartialOrd + 'static>(predicate: usize) -> Kernel {
    match predicate {
        0 => slow(holds::<T, 0>),
        1 => fast(holds::<T, 1>),
        2 => fast(holds::<T, 2>),
        3 => fast(holds::<T, 3>),
        4 => fast(holds::<T, 4>),
        5 => fast(holds::<T, 5>),
        6 => fast(holds::<T, 6>),
        _ => slow(holds::<T, 7>),
    }
}

fn float<T: Lane + PartialOrd + 'static>(predicate: usize) -> Kernel {
    match predicate {
        0..=6 => integer::<T>(predicate),
        7 => fast(holds::<T, 7>),
        8 => fast(holds::<T, 8>),
        9 => fast(holds::<T, 9>),
        10 => fast(holds::<T, 10>),
        11 => fast(holds::<T, 11>),
        12 => fast(holds::<T, 12>),
        13 => fast(holds::<T, 13>),
        14 => fast(holds::<T, 14>),
        _ => slow(holds::<T, 15>),
    }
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
