// SPDX-License-Identifier: GPL-2.0

//! The modelled chip: its size, its clock, its registers and its ROM.

pub mod regs;
mod shape;
pub mod ucode;
pub(crate) mod vbios;

use std::sync::LazyLock;
use std::time::Instant;

pub use shape::Shape;
pub(crate) use shape::{CuMask, MAX_ENGINES};

/// Wave slots in a compute unit.
pub const WAVES_PER_CU: u32 = 32;
/// Address spaces in each hub.
pub const VMIDS: usize = 16;
/// The rate of the GPU's timestamp counter, which is also the shaders' wall clock.
pub const CLOCK_HZ: u64 = 25_000_000;
/// Where VRAM appears to VMID 0 after a reset.
pub const FB_BASE: u64 = 0x200_0000_0000;
/// The granule of address translation.
pub const PAGE_SIZE: u64 = vgpu_shader::PAGE_SIZE;

/// The timestamp counter. It is never zero, and runs on through resets.
pub(crate) fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    CLOCK_HZ + START.elapsed().as_nanos() as u64 / (1_000_000_000 / CLOCK_HZ)
}
