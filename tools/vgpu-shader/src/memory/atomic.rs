// SPDX-License-Identifier: GPL-2.0

//! The read-modify-write operations of memory and of the LDS.

use crate::lane::Lane;
use crate::ops::float::Float;
use crate::ops::{bits, half};
use vgpu_isa::Atomic;

/// The new value. All values are zero-extended from `bytes`, and the result is truncated.
#[inline(always)]
pub fn apply(operation: Atomic, bytes: usize, old: u64, data: u64, second: u64) -> u64 {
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
    match operation {
        Atomic::Swap => data,
        Atomic::Cmpswap => store_if(old == second),
        Atomic::CmpswapFloat => store_if(value(old) == value(second)),
        Atomic::Add => old.wrapping_add(data),
        Atomic::Sub => old.wrapping_sub(data),
        Atomic::Rsub => data.wrapping_sub(old),
        Atomic::Smin => store_if(signed(data) < signed(old)),
        Atomic::Smax => store_if(signed(data) > signed(old)),
        Atomic::Umin => old.min(data),
        Atomic::Umax => old.max(data),
        Atomic::And => old & data,
        Atomic::Or => old | data,
        Atomic::Xor => old ^ data,
        Atomic::Mskor => old & !data | second,
        Atomic::Inc if old >= data => 0,
        Atomic::Inc => old + 1,
        Atomic::Dec if old == 0 || old > data => data,
        Atomic::Dec => old - 1,
        Atomic::Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
        Atomic::Condxchg32 => {
            const TOPS: u64 = 0x8000_0000_8000_0000;
            let chosen = ((data & TOPS) >> 31) * u64::from(u32::MAX);
            old & !chosen | data & chosen & !TOPS
        }
        Atomic::AddFloat => float(|a, b| a + b, |a, b| a + b),
        Atomic::AddFloatFlushed => float(|a, b| (a.flush() + b.flush()).flush(), |a, b| a + b),
        Atomic::PkAddF16 => {
            let widen = |value: u64, shift: u32| half::widen((value >> shift) as u16);
            let sum = |shift| half::narrow(widen(old, shift) + widen(data, shift));
            bits::pack(sum(0), sum(16)).into()
        }
        Atomic::PkAddBf16 => {
            let widen = |value: u64, shift: u32| f32::from_bits(((value >> shift) as u32) << 16);
            let sum = |shift| half::narrow_bf16(widen(old, shift) + widen(data, shift));
            bits::pack(sum(0), sum(16)).into()
        }
        Atomic::MinFloat => float(f32::min_num, f64::min_num),
        Atomic::MaxFloat => float(f32::max_num, f64::max_num),
    }
}
