// SPDX-License-Identifier: GPL-2.0

//! The read-modify-write operations of memory and of the LDS.

use crate::lane::Lane;
use crate::ops::float::Float;
use crate::ops::{bits, half};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Atomic {
    Swap,
    /// Stores the first operand if the value equals the second.
    CompareSwap,
    CompareSwapFloat,
    Add,
    Sub,
    ReverseSub,
    MinSigned,
    MaxSigned,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Clears the bits of the first operand and sets those of the second.
    MaskOr,
    /// Counts up to the operand, then from zero.
    Increment,
    /// Counts down to zero, then from the operand.
    Decrement,
    /// Subtracts the first operand if it fits, or else adds the second.
    Wrap,
    /// Stores each word of the operand whose top bit is set, without that bit.
    ConditionalSwap,
    AddFloat,
    /// The addition of global memory, which knows no single-precision denormals.
    AddFloatFlushed,
    AddHalves,
    MinFloat,
    MaxFloat,
}

impl Atomic {
    pub fn has_second_operand(self) -> bool {
        matches!(
            self,
            Self::CompareSwap | Self::CompareSwapFloat | Self::MaskOr | Self::Wrap
        )
    }

    /// The new value. All values are zero-extended from `bytes`, and the result is truncated.
    #[inline]
    pub fn apply(self, bytes: usize, old: u64, data: u64, second: u64) -> u64 {
        let signed = |value: u64| (value << (64 - 8 * bytes)) as i64;
        let float = |single: fn(f32, f32) -> f32, double: fn(f64, f64) -> f64| match bytes {
            4 => Lane::to_bits(single(Lane::from_bits(old), Lane::from_bits(data))),
            _ => double(f64::from_bits(old), f64::from_bits(data)).to_bits(),
        };
        let value = |bits: u64| match bytes {
            4 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        };
        let store_if = |condition: bool| if condition { data } else { old };
        match self {
            Self::Swap => data,
            Self::CompareSwap => store_if(old == second),
            Self::CompareSwapFloat => store_if(value(old) == value(second)),
            Self::Add => old.wrapping_add(data),
            Self::Sub => old.wrapping_sub(data),
            Self::ReverseSub => data.wrapping_sub(old),
            Self::MinSigned => store_if(signed(data) < signed(old)),
            Self::MaxSigned => store_if(signed(data) > signed(old)),
            Self::Min => old.min(data),
            Self::Max => old.max(data),
            Self::And => old & data,
            Self::Or => old | data,
            Self::Xor => old ^ data,
            Self::MaskOr => old & !data | second,
            Self::Increment if old >= data => 0,
            Self::Increment => old + 1,
            Self::Decrement if old == 0 || old > data => data,
            Self::Decrement => old - 1,
            Self::Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
            Self::ConditionalSwap => {
                const TOPS: u64 = 0x8000_0000_8000_0000;
                let chosen = ((data & TOPS) >> 31) * u64::from(u32::MAX);
                old & !chosen | data & chosen & !TOPS
            }
            Self::AddFloat => float(|a, b| a + b, |a, b| a + b),
            Self::AddFloatFlushed => float(|a, b| (a.flush() + b.flush()).flush(), |a, b| a + b),
            Self::AddHalves => {
                let widen = |value: u64, shift: u32| half::widen((value >> shift) as u16);
                let sum = |shift| half::narrow(widen(old, shift) + widen(data, shift));
                bits::pack(sum(0), sum(16)).into()
            }
            Self::MinFloat => float(f32::min_num, f64::min_num),
            Self::MaxFloat => float(f32::max_num, f64::max_num),
        }
    }
}
