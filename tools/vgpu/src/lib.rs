// SPDX-License-Identifier: GPL-2.0

//! A register-level model of an AMD GPU of the gfx9 family.
//!
//! Each layer uses only those below it:
//!
//! - `host`: vfio-user, the control socket, peers, the one lock and the worker threads.
//! - `firmware`: AQL, PM4 and run lists. This is the inferred part.
//! - `engine`: queue slots, wave launch, save and restore, SDMA, and the register bus.
//! - `fabric`: hubs, DMA and the interrupt ring, and the instruments that watch them.
//! - [`chip`]: IDs, register numbers and shape.
//!
//! The engines advance inside the access that woke them, for a bounded amount of work, and worker
//! threads do the rest. Workgroups run outside the lock, and reach nothing but memory.
//!
//! Everything that comes from the guest is untrusted: it may stall a queue, never the model.

pub mod chip;

mod bits;
mod engine;
mod fabric;
mod firmware;
mod host;
mod report;

pub use chip::regs;
pub use engine::known_as;
pub use fabric::instruments::fault::Spec as FaultSpec;
pub use fabric::irq::Line;
pub use fabric::pci::Bar;
pub use host::{control, peers, vfio, Config, Device};
pub use report::log_verbosely;
