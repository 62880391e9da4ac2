// SPDX-License-Identifier: GPL-2.0

//! A register-level model of an AMD gfx90a GPU.
//!
//! [`Device`] is the PCI function. Behind its one lock, the `gpu` module holds the registers and
//! the engines; they advance inside the access that woke them, for a bounded time, and worker
//! threads do the rest. Workgroups run outside the lock and reach memory through `memory` alone.
//!
//! Everything that comes from the guest is untrusted: it may stall a queue, never the model.

pub mod chip;
pub mod control;
pub mod fault;
pub mod firmware;
pub mod regs;
pub mod vfio;

mod bits;
mod budget;
mod counters;
mod cp;
mod device;
mod dma;
mod gpu;
mod ih;
mod inject;
mod irq;
mod journal;
mod memory;
mod mmio;
mod pci;
mod report;
mod sdma;
mod vbios;
mod worker;

pub use device::{Config, Device};
pub use irq::Line;
pub use pci::Bar;
pub use report::log_verbosely;
