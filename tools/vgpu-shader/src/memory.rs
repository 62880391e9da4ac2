// SPDX-License-Identifier: GPL-2.0

//! The steps that access memory and the LDS.

mod atomic;
pub mod buffer;
pub mod flat;
mod format;
mod global;
pub mod gws;
pub mod lds;
pub mod scalar;
mod transfer;

pub use atomic::Atomic;
pub use global::{Global, Tlb};
pub use gws::Gws;
pub use lds::Lds;

use crate::Access;

/// What a memory step does at each address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    /// Loads this many bytes, zero-extended to whole registers.
    Load(u8),
    /// Stores this many bytes.
    Store(u8),
    /// Updates a value of this many bytes, and returns the old one.
    Atomic(Atomic, u8),
}

impl Transfer {
    pub fn bytes(self) -> usize {
        let (Self::Load(bytes) | Self::Store(bytes) | Self::Atomic(_, bytes)) = self;
        bytes.into()
    }

    /// The registers that one value takes.
    pub fn words(self) -> usize {
        self.bytes().div_ceil(4)
    }
}

/// Why an access did not happen.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// The bus has no such page.
    Fault { address: u64, access: Access },
    /// The address is not one that could be translated or used.
    Violation { address: u64 },
}

/// An address space.
trait Space {
    /// Whether more than the low 32 bits of an address count.
    const IS_WIDE: bool;

    /// A pointer that is valid, until the next call, for `access` to `length` bytes at `address`.
    /// `None` means that only the slow methods can tell what happens.
    fn direct(&mut self, address: u64, length: usize, access: Access) -> Option<*mut u8>;

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), Refusal>;

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), Refusal>;

    /// Refuses now if [`Space::update`] would.
    fn check_update(&mut self, address: u64, bytes: usize) -> Result<(), Refusal>;

    /// Atomically replaces the value of 4 or 8 bytes at `address`, and returns the old one.
    fn update(
        &mut self,
        address: u64,
        bytes: usize,
        new: impl Fn(u64) -> u64,
    ) -> Result<u64, Refusal>;

    /// [`Space::update`] where nothing else can interfere.
    fn update_unshared(
        &mut self,
        address: u64,
        bytes: usize,
        new: impl Fn(u64) -> u64,
    ) -> Result<u64, Refusal> {
        let mut old = [0; 8];
        self.read(address, &mut old[..bytes])?;
        let old = u64::from_le_bytes(old);
        self.write(address, &new(old).to_le_bytes()[..bytes])?;
        Ok(old)
    }
}
