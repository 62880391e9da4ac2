// SPDX-License-Identifier: GPL-2.0

//! The modelled chips: what sets each apart, and the clock, registers and ROM that they share.

pub mod discovery;
mod gfx906;
mod gfx90a;
mod gfx942;
pub mod regs;
mod shape;
pub mod ucode;
pub(crate) mod vbios;

use discovery::IpBlock;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Instant;
use ucode::Ucode;
use vgpu_isa::Isa;

pub use shape::Shape;
pub(crate) use shape::{CuMask, MAX_ENGINES, MAX_XCCS, XCC_DISTANCE};

/// The first is the default.
pub const CHIPS: [&Chip; 3] = [&gfx90a::CHIP, &gfx942::CHIP, &gfx906::CHIP];

/// All that differs between chips.
pub struct Chip {
    /// As compilers have it.
    pub name: &'static str,
    pub(crate) isa: Isa,
    pub(crate) device_id: u16,
    /// The PCI class, and in the low byte the revision.
    pub(crate) class: u32,
    /// The most dies with a command processor, a GFXHUB and shader engines of their own.
    pub(crate) xccs: u32,
    /// The compute units of one of those, and the most in one shader engine.
    pub(crate) compute_units: u32,
    pub(crate) units_per_engine: u32,
    pub(crate) waves_per_cu: u32,
    /// The rates of its timestamp counter, which is also the shaders' wall clock, and of the shaders.
    pub(crate) clock_mhz: u32,
    pub(crate) engine_clock_mhz: u32,
    /// AMD's header with the bases of its blocks, unless it has a discovery table.
    pub base_header: &'static str,
    /// The headers that it has in the place of some of [`regs::TABLE`].
    pub headers: &'static [(&'static str, &'static str)],
    /// Where it has registers elsewhere than [`regs`] says.
    pub(crate) moved: &'static [Moved],
    /// Those of [`regs`] that it has not got.
    pub(crate) absent: &'static [RangeInclusive<u32>],
    pub(crate) sdma: SdmaLayout,
    /// The registers that say which doorbells the bus sends to each SDMA engine. Without any, every
    /// block hears every doorbell.
    pub(crate) sdma_doorbell_ranges: &'static [u32],
    /// Registers that are not zero after a reset, besides those that all chips set.
    pub(crate) reset_values: &'static [(u32, u32)],
    /// Its discovery table. A chip without one has a video BIOS.
    pub ip_blocks: &'static [IpBlock],
    pub(crate) firmware: &'static [Ucode],
    pub(crate) has_graphics_ring: bool,
    /// One set of registers serves the debuggers of all VMIDs.
    pub(crate) has_global_debug: bool,
    /// The lowest bit of an address that a watchpoint compares.
    pub(crate) watch_shift: u32,
    /// The events of its SQ, SPI, TA and TCP.
    pub(crate) events: [&'static [Moved]; 4],
}

/// A run of numbers, and the number by which the model knows the first of them.
pub(crate) struct Moved(pub RangeInclusive<u32>, pub u32);

impl Moved {
    /// What the model knows `number` by, if it is in one of the `runs`.
    pub(crate) fn find(runs: &[Self], number: u32) -> Option<u32> {
        let Self(run, like) = runs.iter().find(|Self(run, _)| run.contains(&number))?;
        Some(like + (number - run.start()))
    }

    fn has_vacated(&self, number: u32) -> bool {
        number.wrapping_sub(self.1) <= self.0.end() - self.0.start()
    }
}

/// The SDMA engines, with their registers counted from each one's first.
pub(crate) struct SdmaLayout {
    pub engines: usize,
    /// Those of the engine itself that are elsewhere than [`regs`] says.
    pub moved: &'static [Moved],
    pub first_user_queue: u32,
    pub queue_stride: u32,
    /// How much further on a queue has its MIDCMD_CNTL.
    pub midcmd_shift: u32,
}

/// Marks the index of a register that has no meaning here, whatever [`regs`] has at that number.
pub(crate) const UNMODELLED: u32 = 1 << 31;

/// The number by which the model knows register `index`, where some runs have `moved`.
pub(crate) fn translate(moved: &[Moved], index: u32) -> u32 {
    Moved::find(moved, index).unwrap_or_else(|| {
        let is_vacated = moved.iter().any(|run| run.has_vacated(index));
        index | (u32::from(is_vacated) * UNMODELLED)
    })
}

impl Chip {
    /// The chip of that name.
    pub fn find(name: &str) -> Option<&'static Self> {
        CHIPS.into_iter().find(|chip| chip.name == name)
    }

    /// The number in [`regs`] of the register at dword `index` of its BAR.
    pub(crate) fn register(&self, index: u32) -> u32 {
        let like = translate(self.moved, index);
        let is_absent = self.absent.iter().any(|run| run.contains(&like));
        like | (u32::from(is_absent) * UNMODELLED)
    }

    /// The timestamp counter.
    pub(crate) fn clock(&self) -> u64 {
        nanoseconds() / u64::from(1000 / self.clock_mhz)
    }

    /// What user space provides in a context save area for each compute unit.
    pub(crate) fn save_area_bytes_per_cu(&self) -> usize {
        vgpu_shader::save_area_bytes_per_cu(self.isa)
    }
}

/// Address spaces in each hub.
pub const VMIDS: usize = 16;
/// Where VRAM appears to VMID 0 after a reset.
pub const FB_BASE: u64 = 0x200_0000_0000;
/// The granule of address translation.
pub const PAGE_SIZE: u64 = vgpu_shader::PAGE_SIZE;

/// What all clocks follow. It is never zero, and runs on through resets.
pub(crate) fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    1_000_000_000 + START.elapsed().as_nanos() as u64
}
