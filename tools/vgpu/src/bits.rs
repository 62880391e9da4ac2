// SPDX-License-Identifier: GPL-2.0

//! Fields of registers and packets.

/// Field access in the manuals' notation.
pub trait Bits: Copy {
    /// Bits `high` down to `low`, both included.
    fn bits(self, high: u32, low: u32) -> Self;
    /// Whether bit `index` is set.
    fn bit(self, index: u32) -> bool;
    /// With `value` in bits `high` down to `low`.
    ///
    /// # Panics
    ///
    /// If `value` does not fit: it would spill into the next field, or lose its meaning.
    #[must_use]
    fn with_bits(self, high: u32, low: u32, value: impl Into<Self>) -> Self;
    /// With bit `index` set or cleared.
    #[must_use]
    fn with_bit(self, index: u32, value: bool) -> Self;
}

macro_rules! impl_bits {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            fn bits(self, high: u32, low: u32) -> Self {
                self >> low & Self::MAX >> (Self::BITS - 1 - (high - low))
            }

            fn bit(self, index: u32) -> bool {
                self >> index & 1 != 0
            }

            #[track_caller]
            fn with_bits(self, high: u32, low: u32, value: impl Into<Self>) -> Self {
                let (value, most) = (value.into(), Self::MAX.bits(high, low));
                assert!(value <= most, "{value:#x} does not fit bits {high}:{low}");
                self & !(most << low) | value << low
            }

            fn with_bit(self, index: u32, value: bool) -> Self {
                self.with_bits(index, index, value)
            }
        }
    )*};
}
impl_bits!(u32, u64);

/// The 64-bit value held in two dwords.
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The low and the high dword of `value`.
pub fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// The 64-bit value whose low dword is `words[index]`.
pub fn pair(words: &[u32], index: usize) -> u64 {
    join(words[index], words[index + 1])
}

/// The dwords in `bytes`.
pub fn dwords(bytes: &[u8]) -> impl Iterator<Item = u32> + '_ {
    bytes
        .chunks_exact(4)
        .map(|b| u32::from_le_bytes([b[0], b[1], b[2], b[3]]))
}

/// The comparison of WAIT_REG_MEM and POLL_REGMEM, or `None` for the reserved function.
pub fn compare(function: u32, value: u32, reference: u32) -> Option<bool> {
    Some(match function {
        0 => true,
        1 => value < reference,
        2 => value <= reference,
        3 => value == reference,
        4 => value != reference,
        5 => value >= reference,
        6 => value > reference,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_replaces_its_own_bits_alone() {
        assert_eq!(0xffff_u32.with_bits(11, 4, 0xa5_u8), 0xfa5f);
        assert_eq!(1_u64.with_bits(63, 0, u64::MAX), u64::MAX);
    }

    #[test]
    #[should_panic = "does not fit"]
    fn a_field_refuses_a_value_that_does_not_fit() {
        let _ = 0_u32.with_bits(27, 24, 16_u8);
    }
}
