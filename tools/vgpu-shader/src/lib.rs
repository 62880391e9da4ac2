// SPDX-License-Identifier: GPL-2.0

//! The shader core of the vgpu device model.
//!
//! The command processor turns a [`Program`] and a [`Placement`] into a [`Workgroup`], and lends
//! it to a [`Core`] (one per host thread) for a budget of instructions at a time. The core reaches
//! the rest of the device through a [`Bus`] and says why it returned with a [`Stop`].
//!
//! Shader code, launch registers and saved state all come from the guest. None of them can make
//! this crate panic, touch host memory that the bus did not offer, or overrun a budget.
//!
//! Inside, `lower` turns each [`vgpu_isa::Inst`] into steps, `cache` keeps them in blocks and
//! `core` runs them. What the steps compute is in `ops` and `memory`, and `jit` compiles the hot
//! ones. An [`Observer`] can watch, and a [`Meter`] count.

mod alu;
mod bus;
mod cache;
mod core;
mod jit;
mod lane;
mod launch;
mod lower;
mod machine;
mod memory;
mod meter;
mod observe;
mod ops;
mod save;
mod step;
mod stop;
mod vreg;
mod watchpoint;
mod wave;
mod workgroup;

pub use crate::bus::{Access, Bus, Context, HostPage, Page, PAGE_SIZE};
pub use crate::core::{Core, Sample};
pub use crate::launch::{LaunchError, Placement, Program};
pub use crate::memory::Gws;
pub use crate::meter::{Meter, Site, Tally, Traffic, LINE_BYTES};
pub use crate::observe::{DataAccess, Observer, Region, WaveView};
pub use crate::save::{save_area_bytes_per_cu, RestoreError, SavedWaves, Seat};
pub use crate::stop::{Exception, Incident, Message, Stop};
pub use crate::vreg::lanes_in;
pub use crate::watchpoint::{WatchMode, Watchpoint, WATCHPOINTS};
pub use crate::workgroup::{WaveState, Workgroup, POISON};
