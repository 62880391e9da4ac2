// SPDX-License-Identifier: GPL-2.0

//! Memory: buffers, where their contents are, and who can reach them.
//!
//! A [`Buffer`] keeps its contents in a `Storage`, which may be exchanged for another. The GPU
//! reaches it through a [`Mapped`] range of an `AddressSpace`, and the CPU through its window.
//! Each of them holds the storage it shows until its TLB has been flushed, so memory cannot be
//! reused while it can be reached.
//!
//! The locks are in the order given in [`crate::driver`].

mod account;
mod buffer;
mod device;
mod eviction;
mod footprint;
mod hold;
mod mapping;
mod portal;
mod process;
mod share;
mod space;
pub(crate) mod statistics;
mod storage;
mod userptr;
mod vram;

pub(crate) use self::{
    buffer::{Buffer, Kind},
    device::DeviceMemory,
    hold::{QueueBuffer, SignalPage},
    mapping::Mapped,
    portal::{Grant, Portal},
    process::{Placing, ProcessMemory, Request},
};
