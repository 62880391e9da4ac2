// SPDX-License-Identifier: GPL-2.0

//! One GPU's engines: its registers, interrupts, queue scheduler, copier and VRAM.
//!
//! Nothing here knows of processes, buffers or files. A [`Client`] stands for a process, and calls
//! go upwards only through [`InterruptHandler`] and [`QueuePointer`].

mod copier;
mod hardware;
mod irq;
mod kiq;
mod running;
mod sched;
mod smi;
mod timeout;
mod vram;

pub(crate) use copier::Copier;
pub(crate) use hardware::Hardware;
pub(crate) use irq::{
    route::InterruptHandler,
    watchdog::{Waiting, Watchdog},
    InterruptRegistration, Interrupts,
};
pub(crate) use running::{Engine, Running};
pub(crate) use sched::{
    client::{Client, GwsAllocation, PauseGuard},
    debug::WatchGuard,
    handle::{QueueHandle, StoppedQueue},
    process::{ClientStats, EvictionTrigger},
    profiler::{ProfilerLock, Sampler, SpmClaim},
    queue::{QueueFormat, QueuePointer, QueueProperties, QueueSettings, QueueType},
    report::{HangReport, QueueStatus},
    Scheduler,
};
pub(crate) use smi::{SmiEvent, SmiFile, SmiMigration};
pub(crate) use vram::{Blocks, Direction, Vram};
