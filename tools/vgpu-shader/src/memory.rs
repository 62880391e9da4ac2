// SPDX-License-Identifier: GPL-2.0

//! The steps that access memory and the LDS.

mod atomic;
pub mod buffer;
pub mod flat;
mod format;
mod global;
pub mod gws;
pub mod image;
pub mod lds;
#[cfg(target_arch = "x86_64")]
mod prefetch;
pub mod scalar;
mod segment;
mod transfer;

pub use global::{Global, Tlb};
pub use gws::Gws;
pub use lds::Lds;
pub use segment::Segment;

use crate::machine::Machine;
use crate::Access;
use vgpu_isa::Transfer;

/// Why an access did not happen.
#[derive(Clone, Copy, Debug)]
pub enum AccessError {
    /// The bus has no such page.
    Fault { address: u64, access: Access },
    /// The bus may have it later.
    Retry,
    /// The address is not one that could be translated or used.
    Violation { address: u64 },
}

/// Reads the LDS or global memory for an observer, and leaves `data` alone where it cannot.
pub fn peek(m: &mut Machine<'_>, is_lds: bool, address: u64, data: &mut [u8]) {
    let _ = match is_lds {
        true => m.lds.read(address, data),
        false => m.global.read(address, data),
    };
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
    /// Whether an access can fail.
    const MAY_REFUSE: bool;

    /// The place of an atomic operation, which can no longer be refused.
    type Cell: Copy + Default;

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
    fn prefetch(&mut self, _step: &crate::step::Step, _host: *const u8, _bytes: usize) {}

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), AccessError>;

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), AccessError>;

    /// Finds the value of 4 or 8 bytes at `address`. A translation can go at any time, so an
    /// instruction finds the cells of all its lanes before it changes any.
    fn cell(&mut self, address: u64, bytes: usize) -> Result<Self::Cell, AccessError>;

    /// Atomically replaces the value in `cell`, and returns the old one.
    fn update(&mut self, cell: Self::Cell, new: impl Fn(u64) -> u64) -> u64;
}
