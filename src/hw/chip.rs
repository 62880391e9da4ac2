// SPDX-License-Identifier: GPL-2.0

//! The constants of the one chip that rkfd drives: `vgpu`'s gfx90a.

/// Where each block's register segments start, in dwords.
pub(crate) mod base {
    pub(crate) const NBIO: [u32; 3] = [0, 0x14, 0xd20];
    pub(crate) const OSSSYS: [u32; 1] = [0x10a0];
    pub(crate) const SDMA0: [u32; 1] = [0x1260];
    pub(crate) const SDMA1: [u32; 1] = [0x1860];
    pub(crate) const GC: [u32; 2] = [0x2000, 0xa000];
    pub(crate) const MMHUB: [u32; 1] = [0x1a000];
}

/// The PCI device ID of an MI210.
pub(crate) const DEVICE_ID: u16 = 0x740f;
/// The subsystem vendor and device that tell the model from silicon.
pub(crate) const MODEL_SUBSYSTEM: (u16, u16) = (0x1af4, 0x1100);

/// The versions of the blocks, as major, minor and revision.
pub(crate) const GC_VERSION: [u32; 3] = [9, 4, 2];
pub(crate) const SDMA_VERSION: [u32; 3] = [4, 4, 0];

/// The ISA, as major, minor and stepping in two decimal digits each.
pub(crate) const GFX_TARGET_VERSION: u32 = 90010;
pub(crate) const SIMDS_PER_CU: u32 = 4;
pub(crate) const WAVES_PER_SIMD: u32 = 8;
pub(crate) const WAVE_SIZE: u32 = 64;
pub(crate) const LDS_KIB: u32 = 64;
pub(crate) const SCRATCH_SLOTS_PER_CU: u32 = 32;
/// Resources for synchronising waves across workgroups.
pub(crate) const GWS_RESOURCES: u32 = 64;
pub(crate) const ENGINE_CLOCK_MHZ: u32 = 1700;
pub(crate) const MEMORY_CLOCK_MHZ: u32 = 1600;
/// The rate of the clock that stamps dispatches.
pub(crate) const COUNTER_KHZ: u32 = 25_000;
pub(crate) const MEMORY_BUS_BITS: u32 = 4096;
/// The firmware versions whose behaviour the model follows.
pub(crate) const MEC_FIRMWARE_VERSION: u32 = 80;
pub(crate) const SDMA_FIRMWARE_VERSION: u32 = 8;

/// Hardware slots for compute queues: those of the first micro engine.
pub(crate) const COMPUTE_SLOTS: u32 = 32;
pub(crate) const SDMA_ENGINES: u32 = 2;
/// Hardware slots for user queues in each SDMA engine.
pub(crate) const SDMA_SLOTS: u32 = 8;

/// The least size of a compute queue's end-of-pipe buffer.
pub(crate) const EOP_BUFFER_SIZE: u32 = 4096;
