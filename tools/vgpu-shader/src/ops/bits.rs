// SPDX-License-Identifier: GPL-2.0

//! Integer operations that the host lacks.

use crate::lane::Lane;

/// An `if` that is sure not to become a branch, which would keep an operation from vectorising.
#[inline(always)]
pub fn pick<T: Lane>(condition: bool, then: T, otherwise: T) -> T {
    let (then, otherwise) = (then.to_bits(), otherwise.to_bits());
    T::from_bits(if const { T::TYPE.words() == 2 } {
        let mask = u64::from(condition).wrapping_neg();
        mask & then | !mask & otherwise
    } else {
        select(
            u32::from(condition).wrapping_neg(),
            then as u32,
            otherwise as u32,
        )
        .into()
    })
}

/// Zero-extends the low 24 bits.
#[inline(always)]
pub fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

/// Sign-extends the low 24 bits.
#[inline(always)]
pub fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
pub fn mul_hi_u32(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

#[inline(always)]
pub fn mul_hi_i32(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 32) as i32
}

#[inline(always)]
pub fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, ((a & b | (a | b) & !sum) as i32) < 0)
}

#[inline(always)]
pub fn sub_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
    (difference, ((!a & b | (!a | b) & difference) as i32) < 0)
}

/// A count of leading or trailing zeros, or -1 if it covers all `width` bits.
#[inline(always)]
pub fn position(zeros: u32, width: u32) -> u32 {
    if zeros == width {
        u32::MAX
    } else {
        zeros
    }
}

/// A mask of `width` bits at `offset`.
#[inline(always)]
pub fn field_mask(width: u32, offset: u32) -> u32 {
    (1u32.wrapping_shl(width) - 1).wrapping_shl(offset)
}

#[inline(always)]
pub fn extract_unsigned(value: u32, offset: u32, width: u32) -> u32 {
    value.wrapping_shr(offset) & field_mask(width, 0)
}

#[inline(always)]
pub fn extract_signed(value: i32, offset: u32, width: u32) -> i32 {
    let mask = field_mask(width, 0);
    let sign = (mask ^ (mask >> 1)) as i32;
    (value.wrapping_shr(offset) & mask as i32 ^ sign).wrapping_sub(sign)
}

/// The bits of `ones` where `mask` is set, and of `zeros` elsewhere.
#[inline(always)]
pub fn select(mask: u32, ones: u32, zeros: u32) -> u32 {
    mask & ones | !mask & zeros
}

/// The word that starts `shift` bits into the pair of `high` and `low`.
#[inline(always)]
pub fn align(high: u32, low: u32, shift: u32) -> u32 {
    low.wrapping_shr(shift) | (high << 1).wrapping_shl(!shift)
}

#[inline(always)]
pub fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | (u32::from(high) << 16)
}

#[inline(always)]
pub fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

/// Builds a word from the bytes of `high` and `low`, their signs, and constants.
#[inline(always)]
pub fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    #[inline(always)]
    fn byte(high: u32, low: u32, selector: u32) -> u32 {
        let selector = selector & 0xff;
        let copy = pick(selector & 4 != 0, high, low) >> (8 * (selector & 3));
        let signed = pick(selector & 2 != 0, high, low) >> (15 + 16 * (selector & 1));
        let special = pick(selector < 12, signed & 1, (selector != 12).into());
        pick(selector < 8, copy, special.wrapping_neg()) & 0xff
    }
    byte(high, low, selectors)
        | (byte(high, low, selectors >> 8) << 8)
        | (byte(high, low, selectors >> 16) << 16)
        | (byte(high, low, selectors >> 24) << 24)
}

/// The average of each pair of bytes, rounded up where `round` has its low bit set.
pub fn average_bytes(a: u32, b: u32, round: u32) -> u32 {
    let byte = |at: u32| (((a >> at) & 0xff) + ((b >> at) & 0xff) + ((round >> at) & 1)) >> 1 << at;
    byte(0) | byte(8) | byte(16) | byte(24)
}

/// The sum of the absolute differences between bytes. `masked` skips zeros in `reference`.
pub fn sad_bytes(value: u32, reference: u32, masked: bool) -> u32 {
    let byte = |at: u32| match (reference >> at) & 0xff {
        0 if masked => 0,
        other => other.abs_diff((value >> at) & 0xff),
    };
    byte(0) + byte(8) + byte(16) + byte(24)
}

pub fn sad_halves(a: u32, b: u32) -> u32 {
    (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)
}

/// [`sad_bytes`] at four byte offsets into `window`, each added to 16 bits of `sums`.
pub fn quad_sad(window: u64, reference: u32, sums: u64, masked: bool) -> u64 {
    (0..4).fold(0, |result, index| {
        let sad = sad_bytes((window >> (8 * index)) as u32, reference, masked);
        let sum = ((sums >> (16 * index)) as u16).wrapping_add(sad as u16);
        result | (u64::from(sum) << (16 * index))
    })
}

/// The dot product of two words, each a vector of `WIDTH`-bit integers.
#[inline(always)]
pub fn dot<const WIDTH: u32, const SIGNED: bool>(a: u32, b: u32) -> i64 {
    let element = |word: u32, at: u32| match SIGNED {
        true => i64::from(extract_signed(word as i32, at, WIDTH)),
        false => i64::from(extract_unsigned(word, at, WIDTH)),
    };
    (0..32 / WIDTH)
        .map(|index| element(a, index * WIDTH) * element(b, index * WIDTH))
        .sum()
}

#[inline(always)]
pub fn saturate_i32(value: i64) -> i32 {
    value.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

#[inline(always)]
pub fn saturate_u32(value: i64) -> u32 {
    value.clamp(0, u32::MAX.into()) as u32
}

#[inline(always)]
pub fn saturate_i16(value: i32) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

#[inline(always)]
pub fn saturate_u16(value: u32) -> u16 {
    value.min(u16::MAX.into()) as u16
}
