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

/// A run of bits in a register, as its mask.
#[derive(Clone, Copy)]
pub(crate) struct Field(pub(crate) u32);

impl Field {
    /// The field with all its bits set.
    pub(crate) const fn mask(self) -> u32 {
        self.0
    }

    /// The field holding `value`, cut to fit.
    pub(crate) const fn with(self, value: u32) -> u32 {
        (value << self.0.trailing_zeros()) & self.0
    }

    /// The field's value in `register`.
    pub(crate) const fn get(self, register: u32) -> u32 {
        (register & self.0) >> self.0.trailing_zeros()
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
                        $(pub(crate) const $field: $crate::hw::Field = $crate::hw::Field($mask);)*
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
