// SPDX-License-Identifier: GPL-2.0

//! The device as a process of the host: its sockets, its lock and its threads.

pub mod control;
mod device;
mod gpu;
pub mod peers;
pub mod vfio;

pub use device::{Config, Device};
