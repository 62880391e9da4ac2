// SPDX-License-Identifier: GPL-2.0

//! Registers and their fields, declared so that the host can check them against AMD's headers.

/// A register, as its dword index in the register BAR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reg(pub(crate) u32);

impl Reg {
    /// The register `distance` dwords further on: another instance or the next of an array.
    pub(crate) const fn offset(self, distance: u32) -> Self {
        Self(self.0 + distance)
    }
}

/// A number that fits in `BITS` bits, which is fewer than 32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bounded<const BITS: u32>(u32);

impl<const BITS: u32> Bounded<BITS> {
    /// `value`, if it fits.
    pub(crate) const fn new(value: u32) -> Option<Self> {
        match value >> BITS {
            0 => Some(Self(value)),
            _ => None,
        }
    }

    /// A constant. One that does not fit fails the build.
    pub(crate) const fn of<const VALUE: u32>() -> Self {
        const { Self::new(VALUE).unwrap() }
    }

    /// The low bits of `value`.
    pub(crate) const fn truncate(value: u32) -> Self {
        Self(value % (1 << BITS))
    }

    pub(crate) const fn get(self) -> u32 {
        self.0
    }

    /// The `N` bits from bit `first` on.
    pub(crate) const fn bits<const N: u32>(self, first: u32) -> Bounded<N> {
        Bounded((self.0 >> first) % (1 << N))
    }
}

impl Bounded<1> {
    pub(crate) const fn flag(is_set: bool) -> Self {
        Self(is_set as u32)
    }
}

impl Bounded<5> {
    /// The logarithm of `size` to base 2, rounded down, or zero.
    pub(crate) const fn log2(size: u32) -> Self {
        Self((size | 1).ilog2())
    }
}

impl Bounded<4> {
    /// The mask in which this bit alone is set.
    pub(crate) const fn as_mask(self) -> Bounded<16> {
        Bounded(1 << self.0)
    }
}

/// A run of bits in a register. Giving it a value that may not fit fails the build.
#[derive(Clone, Copy)]
pub(crate) struct Field<const MASK: u32>;

impl<const MASK: u32> Field<MASK> {
    /// The field with all its bits set.
    pub(crate) const fn mask(self) -> u32 {
        MASK
    }

    /// The field holding the constant `VALUE`.
    pub(crate) const fn of<const VALUE: u32>(self) -> u32 {
        const { assert!(VALUE <= MASK >> MASK.trailing_zeros()) };
        VALUE << MASK.trailing_zeros()
    }

    /// The field holding `value`.
    pub(crate) const fn with<const BITS: u32>(self, value: Bounded<BITS>) -> u32 {
        const { assert!(BITS <= MASK.count_ones()) };
        value.0 << MASK.trailing_zeros()
    }

    /// The field's value in `register`.
    pub(crate) const fn get(self, register: u32) -> u32 {
        (register & MASK) >> MASK.trailing_zeros()
    }
}

/// Declares a module of registers from one of AMD's `asic_reg` header pairs.
///
/// `NAME @ segment:offset` yields the [`Reg`] `NAME`, and each `FIELD = mask` inside it the
/// [`Field`] `NAME::FIELD`. On the host it also yields a test of every number.
macro_rules! registers {
    ($vis:vis mod $module:ident in $header:literal at $segments:path {
        $($name:ident @ $segment:literal : $offset:literal
            $({ $($field:ident = $mask:literal,)* })?;)*
    }) => {
        $vis mod $module {
            $(
                pub(crate) const $name: $crate::hw::Reg =
                    $crate::hw::Reg($segments[$segment] + $offset);
                $(
                    #[allow(non_snake_case)]
                    pub(crate) mod $name {
                        $(pub(crate) const $field: $crate::hw::Field<$mask> = $crate::hw::Field;)*
                    }
                )?
            )*

            #[cfg(test)]
            #[test]
            fn numbers_match_amd_headers() {
                let header = $crate::amd_headers::Block::load($header);
                $(
                    header.check_register(stringify!($name), $segment, $offset);
                    $($(header.check_field(stringify!($name), stringify!($field), $mask);)*)?
                )*
            }
        }
    };
}
pub(crate) use registers;
