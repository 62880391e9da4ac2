// SPDX-License-Identifier: GPL-2.0

//! What a memory instruction does.

use crate::Sel;

/// What a load, a store or an atomic operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    /// How it forms its addresses.
    pub mode: AddressMode,
    /// What it does at each of them.
    pub transfer: Transfer,
    /// A load of less than its part of the register extends the sign.
    pub signed: bool,
    /// The part of the register that has the value, or the first component of a formatted one.
    pub sel: Sel,
    /// An atomic operation on the LDS returns the old value. Elsewhere GLC says so.
    pub rtn: bool,
}

impl MemoryAccess {
    /// The registers that the value at one address takes.
    pub fn dwords(self) -> usize {
        match (self.mode, self.sel) {
            (AddressMode::Format, Sel::Word0) => self.transfer.dwords().div_ceil(2),
            _ => self.transfer.dwords(),
        }
    }
}

/// How an access forms its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressMode {
    /// A pointer, whose aperture decides between global memory, scratch memory and the LDS.
    Flat,
    /// A pointer to global memory.
    Global,
    /// An offset into scratch memory.
    Scratch,
    /// Through a buffer descriptor.
    Buffer,
    /// Likewise, converting each component. [`Transfer`] counts four bytes for each.
    Format,
    /// An offset into the LDS.
    Lds,
    /// Two of those, whose immediate offsets count `stride` values each.
    Lds2 {
        /// One, or 64.
        stride: u8,
    },
    /// A dword of the LDS for each lane, from M0 on.
    LdsAddTid,
}

/// What an access does at each address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Loads this many bytes.
    Load(u8),
    /// Stores this many bytes.
    Store(u8),
    /// Updates a value of this many bytes.
    Atomic(Atomic, u8),
}

impl Transfer {
    /// The size of one value.
    #[inline]
    pub fn bytes(self) -> usize {
        let (Self::Load(bytes) | Self::Store(bytes) | Self::Atomic(_, bytes)) = self;
        bytes.into()
    }

    /// The registers that one value takes.
    #[inline]
    pub fn dwords(self) -> usize {
        self.bytes().div_ceil(4)
    }
}

/// A read-modify-write operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Atomic {
    Swap,
    /// Stores one operand if the value equals the other. The value to store comes first in
    /// `*_cmpswap`, and second in `ds_cmpst*`.
    Cmpswap,
    CmpswapFloat,
    Add,
    Sub,
    Rsub,
    Smin,
    Smax,
    Umin,
    Umax,
    And,
    Or,
    Xor,
    /// Clears the bits of the first operand and sets those of the second.
    Mskor,
    /// Counts up to the operand, then from zero.
    Inc,
    /// Counts down to zero, then from the operand.
    Dec,
    /// Subtracts the first operand if it fits, or else adds the second.
    Wrap,
    /// Stores each dword of the operand whose top bit is set, without that bit.
    Condxchg32,
    AddFloat,
    /// The addition of global memory, which before CDNA 3 knows no single-precision denormals.
    AddFloatFlushed,
    PkAddF16,
    PkAddBf16,
    MinFloat,
    MaxFloat,
}

impl Atomic {
    /// Whether it takes two values from registers.
    #[inline]
    pub fn has_second_operand(self) -> bool {
        matches!(
            self,
            Self::Cmpswap | Self::CmpswapFloat | Self::Mskor | Self::Wrap
        )
    }
}
