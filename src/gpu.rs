// SPDX-License-Identifier: GPL-2.0

//! One GPU's engines: its registers, interrupts, queue scheduler, copier and VRAM.
//!
//! Nothing here knows of processes, buffers or files. A [`Client`] stands for a process, and calls
//! go upwards only through [`InterruptHandler`] and [`QueuePointer`].

mod copier;
mod hardware;
mod irq;
mod running;
mod sched;
mod smi;
mod vram;

pub(crate) use copier::Copier;
pub(crate) use hardware::Hardware;
pub(crate) use irq::{InterruptHandler, InterruptRegistration, Interrupts, Watchdog};
pub(crate) use running::{Engine, Running};
pub(crate) use sched::{
    Client, EvictionTrigger, GwsAllocation, HangReport, PauseGuard, QueueFormat, QueueHandle,
    QueuePointer, QueueProperties, QueueSettings, QueueStatus, QueueType, Scheduler, StoppedQueue,
};
pub(crate) use smi::{SmiEvent, SmiFile};
pub(crate) use vram::{Blocks, Vram};
