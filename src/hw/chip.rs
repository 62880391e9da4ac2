// SPDX-License-Identifier: GPL-2.0

//! What the chips that rkfd drives have in common, and what sets each apart.

use super::Reg;

/// Where each block's register segments start, in dwords.
pub(crate) mod base {
    pub(crate) const NBIO: [u32; 3] = [0, 0x14, 0xd20];
    pub(crate) const OSSSYS: [u32; 1] = [0x10a0];
    pub(crate) const SDMA0: [u32; 1] = [0x1260];
    pub(crate) const SDMA1: [u32; 1] = [0x1860];
    pub(crate) const GC: [u32; 2] = [0x2000, 0xa000];
    pub(crate) const MMHUB: [u32; 1] = [0x1a000];
}

pub(crate) struct Chip {
    /// As amdkfd's topology has it.
    pub(crate) name: &'static str,
    pub(crate) device_id: u16,
    /// The ISA, as major, minor and stepping in two decimal digits each.
    pub(crate) gfx_target_version: u32,
    /// The versions of the blocks, as major, minor and revision.
    pub(crate) gc_version: [u32; 3],
    pub(crate) sdma_version: [u32; 3],
    /// The version of the firmware whose behaviour the model follows.
    pub(crate) mec_firmware_version: u32,
    /// The most that it can have.
    pub(crate) shader_engines: usize,
    pub(crate) waves_per_simd: u32,
    /// The vector registers of a compute unit.
    pub(crate) vgpr_kib: u32,
    /// The vector cache of a compute unit, and the second level.
    pub(crate) cache_kib: [u32; 2],
    /// The rate of the clock that stamps dispatches.
    pub(crate) counter_mhz: u32,
    pub(crate) engine_clock_mhz: u32,
    pub(crate) memory_clock_mhz: u32,
    pub(crate) memory_bus_bits: u32,
    /// How addresses spread over memory channels, which image libraries ask for.
    pub(crate) address_config: u32,
    /// Its firmware leaves a table of its blocks at the top of VRAM.
    pub(crate) has_discovery_table: bool,
    /// Each process can choose whether its accesses wait for missing pages.
    pub(crate) has_xnack: bool,
    /// The bus has to be told which doorbells are SDMA's and the IH's, as NBIO 7.4 is.
    pub(crate) has_doorbell_ranges: bool,
    /// The byte in the register BAR of a page without registers, which user space may map to flush
    /// the HDP.
    pub(crate) hdp_flush_page: u32,
    /// How much later than their header says the IH has its two last registers.
    pub(crate) ih_shift: u32,
    /// GFXHUB and MMHUB.
    pub(crate) hubs: [Hub; 2],
    pub(crate) sdma: SdmaLayout,
    pub(crate) debug: DebugFeatures,
}

/// Where a hub has its two runs of registers. Within each, all hubs are laid out alike.
#[derive(Clone, Copy)]
pub(crate) struct Hub {
    pub(super) l2_cntl: Reg,
    pub(super) fb_location: Reg,
}

/// The registers of the first engine that are not where `regs` has them on every chip.
pub(crate) struct SdmaLayout {
    pub(super) cntl: Reg,
    pub(super) f32_cntl: Reg,
    /// The first register of each of the first two slots.
    pub(super) rb_cntl: [Reg; 2],
    /// That of the first slot.
    pub(super) midcmd_cntl: Reg,
}

/// What a chip offers a debugger.
pub(crate) struct DebugFeatures {
    /// One set of registers serves all VMIDs. So a process may only choose what harms no other.
    pub(crate) is_global: bool,
    /// Waves know their dispatch even if they started before a debugger came.
    pub(crate) always_identifies: bool,
    pub(super) traps_at_start_and_end: bool,
    /// The lowest bit of an address that a watchpoint compares. Its mask has 24 from there on.
    pub(crate) watch_shift: u32,
    /// The trap temporary in which a runtime's handler looks for the debugger's flag.
    pub(super) flag_ttmp: u32,
}

/// The subsystem vendor and device that tell the model from silicon.
pub(crate) const MODEL_SUBSYSTEM: (u16, u16) = (0x1af4, 0x1100);

pub(crate) const SIMDS_PER_CU: u32 = 4;
pub(crate) const WAVE_SIZE: u32 = 64;
pub(crate) const LDS_KIB: u32 = 64;
pub(crate) const SCRATCH_SLOTS_PER_CU: u32 = 32;
/// Resources for synchronising waves across workgroups.
pub(crate) const GWS_RESOURCES: u32 = 64;
pub(crate) const SDMA_FIRMWARE_VERSION: u32 = 8;

/// Hardware slots for compute queues: those of the first micro engine.
pub(crate) const COMPUTE_SLOTS: u32 = 32;
pub(crate) const SDMA_ENGINES: u32 = 2;
/// Hardware slots for user queues in each SDMA engine.
pub(crate) const SDMA_SLOTS: u32 = 8;

/// The least size of a compute queue's end-of-pipe buffer.
pub(crate) const EOP_BUFFER_SIZE: u32 = 4096;
