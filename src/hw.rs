// SPDX-License-Identifier: GPL-2.0

//! The registers, packets and descriptors of gfx9, and the sequences that drive them.
//!
//! There is a module for each block of the chip. None has state or waits: each writes to an
//! [`Mmio`], to shared [`Dwords`] or to a [`kiq::Batch`], so all of it also runs on the host.

pub(crate) mod chip;
pub(crate) mod chips;
pub(crate) mod compute;
pub(crate) mod copy;
pub(crate) mod debug;
pub(crate) mod discovery;
pub(crate) mod gfx;
pub(crate) mod gmc;
pub(crate) mod ih;
pub(crate) mod kiq;
pub(crate) mod mqd;
pub(crate) mod nbio;
pub(crate) mod perfmon;
mod register;
pub(crate) mod sdma;
pub(crate) mod shape;
pub(crate) mod submit;
pub(crate) mod trap;
pub(crate) mod xcc;

pub(crate) use register::{registers, Bounded, Field, Reg};

/// Direct access to the device. Each call costs a bus transaction, so hot paths avoid it.
pub(crate) trait Mmio {
    /// Reads a register. A device that is gone answers with all bits set.
    fn read(&self, reg: Reg) -> u32;

    /// Writes a register.
    fn write(&self, reg: Reg, value: u32);

    /// Rings a 32-bit doorbell, after all earlier writes to memory.
    fn ring32(&self, doorbell: Doorbell, value: u32);

    /// Rings a 64-bit doorbell, after all earlier writes to memory.
    fn ring64(&self, doorbell: Doorbell, value: u64);
}

/// Memory that is shared with the device. Out of range, reads give zero and writes do nothing.
pub(crate) trait Dwords {
    /// Reads dword `index`.
    fn get(&self, index: usize) -> u32;

    /// Writes dword `index`.
    fn set(&self, index: usize, value: u32);

    /// The address in VMID 0 of dword `index`.
    fn address(&self, index: usize) -> u64;
}

/// A user queue's ring and its two pointers, at addresses of its process.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    pub(crate) address: u64,
    /// In bytes, and a power of two.
    pub(crate) size: u32,
    pub(crate) read_pointer: u64,
    pub(crate) write_pointer: u64,
}

/// A doorbell, as its dword index in the doorbell BAR: the form that registers and packets hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Doorbell(Bounded<19>);

impl Doorbell {
    pub(crate) const fn index(self) -> u32 {
        self.0.get()
    }
}

/// The number of one of the address spaces that the hardware holds at a time.
pub(crate) type Vmid = Bounded<4>;

/// The low half of a value that is split over two registers or dwords.
pub(crate) const fn low(value: u64) -> u32 {
    value as u32
}

/// The high half of a value that is split over two registers or dwords.
pub(crate) const fn high(value: u64) -> u32 {
    (value >> 32) as u32
}

/// Joins what [`low`] and [`high`] split.
pub(crate) const fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}
