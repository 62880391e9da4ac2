// SPDX-License-Identifier: GPL-2.0

//! The log in which a process tells the checker what it does on the CPU.
//!
//! It is a ring in the process's own memory, so writing it takes no privilege and no system call.
//! The process announces it with a barrier-AND packet, in fields that hardware ignores. Each model
//! reads up to the head before it starts or retires a packet.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The packet's second dword is this plus the number of the tail that its GPU is to use. Its
/// reserved quadword is the address of the [`Header`].
pub const ANNOUNCEMENT: u32 = u32::from_be_bytes(*b"chk\0");

/// The tails of a log.
pub const MOST_GPUS: usize = 8;
/// The [`Event`]s that follow the header.
pub const CAPACITY: u64 = 4096;

/// The start of the log.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Header {
    /// Tells this log from what a later process has at its address.
    pub session: u64,
    /// The process's GPUs.
    pub gpus: u64,
    /// The events that have been written.
    pub head: u64,
    /// Those that each GPU has read.
    pub tails: [u64; MOST_GPUS],
}

/// The kinds of [`Event`].
pub mod kind {
    /// `size` bytes at `address` are the program's, and then come [`super::REDZONE`] that are not.
    pub const ALLOCATED: u64 = 1;
    /// Likewise, and only this GPU can write to them.
    pub const ALLOCATED_ON_GPU: u64 = 2;
    /// Others can write to the allocation at `address` from now on.
    pub const SHARED: u64 = 3;
    /// The program has freed it, and the addresses are kept from other uses.
    pub const FREED: u64 = 4;
    /// They no longer are.
    pub const RELEASED: u64 = 5;
    /// The CPU has read the signal at `address`.
    pub const SAW: u64 = 6;
    /// The runtime will read it by itself, now or once it has changed.
    pub const AWAITS: u64 = 7;
    /// The runtime has waited for work of its own.
    pub const WAITED: u64 = 8;
}

/// The bytes after an allocation that belong to nobody.
pub const REDZONE: u64 = 4096;

/// One entry of the log.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Event {
    /// One of [`kind`].
    pub kind: u64,
    /// Of an allocation or a signal.
    pub address: u64,
    /// Of an allocation.
    pub size: u64,
    /// Where in `module` the program has called ROCm.
    pub offset: u64,
    /// A path, padded with zeros.
    pub module: [u8; 224],
}

/// Where event number `index` is, from the start of the header.
pub const fn place_of(index: u64) -> u64 {
    size_of::<Header>() as u64 + index % CAPACITY * size_of::<Event>() as u64
}
