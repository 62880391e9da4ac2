// SPDX-License-Identifier: GPL-2.0

//! The steps that access memory and the LDS.

mod atomic;
pub mod buffer;
pub mod flat;
mod format;
mod global;
pub mod gws;
pub mod lds;
#[cfg(target_arch = "x86_64")]
mod prefetch;
mod route;
pub mod scalar;
mod transfer;

pub use atomic::Atomic;
pub use global::{Global, Tlb};
pub use gws::Gws;
pub use lds::Lds;
pub use route::Route;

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

/// A byte of host memory, and how many can be reached before it and from it on.
struct Window {
    host: *mut u8,
    before: u32,
    after: u32,
}

/// An address space.
trait Space {
    /// Whether more than the low 32 bits of an address count.
    const IS_WIDE: bool;

    /// The host memory around `address`, which is valid for `access` until the next call. `None`
    /// means that only the slow methods can tell what happens.
    fn window(&mut self, address: u64, access: Access) -> Option<Window>;

    /// Likewise a pointer to `length` bytes.
    #[inline(always)]
    fn direct(&mut self, address: u64, length: usize, access: Access) -> Option<*mut u8> {
        let window = self.window(address, access)?;
        (length <= window.after as usize).then_some(window.host)
    }

    /// Hears that `step` has just used `bytes` adjacent bytes at `host`.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn foresee(&mut self, _step: &crate::step::Step, _host: *const u8, _bytes: usize) {}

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
