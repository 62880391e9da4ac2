// SPDX-License-Identifier: GPL-2.0

//! The shader engine: its clock, and what it keeps for each VMID.

use core::ops::Range;

use super::{join, kiq::Batch, registers, trap, Bounded, Mmio, Vmid};

registers! {
    pub(super) mod regs in "gc/gc_9_0" at crate::hw::chip::base::GC {
        GRBM_GFX_CNTL @ 0:0x0022 {
            PIPEID = 0x3,
            MEID = 0xc,
            VMID = 0xf0,
            QUEUEID = 0x700,
        };
        SH_MEM_CONFIG @ 0:0x030d {
            ALIGNMENT_MODE = 0x18,
            RETRY_DISABLE = 0x1000,
        };
        SH_MEM_BASES @ 0:0x030a {
            PRIVATE_BASE = 0xffff,
            SHARED_BASE = 0xffff0000,
        };
        SQ_SHADER_TBA_LO @ 0:0x031c;
        SQ_SHADER_TMA_LO @ 0:0x031e;
        GDS_GWS_VMID0 @ 0:0x1320 {
            BASE = 0x3f,
            SIZE = 0x7f0000,
        };
        GRBM_GFX_INDEX @ 1:0x2200 {
            SE_INDEX = 0xff0000,
            SH_BROADCAST_WRITES = 0x20000000,
            INSTANCE_BROADCAST_WRITES = 0x40000000,
            SE_BROADCAST_WRITES = 0x80000000,
        };
        RLC_CAPTURE_GPU_CLOCK_COUNT @ 1:0x4c26;
        RLC_GPU_CLOCK_COUNT_LSB @ 1:0x4c24;
        RLC_GPU_CLOCK_COUNT_MSB @ 1:0x4c25;
    }
}

/// The addresses at which a shader finds its workgroup's local data share.
pub(crate) const LDS_APERTURE: Range<u64> = 1 << 48..(1 << 48) + (1 << 32);
/// The addresses at which a shader finds its work-item's private memory.
pub(crate) const SCRATCH_APERTURE: Range<u64> = 2 << 48..(2 << 48) + (1 << 32);
/// The addresses at which a process may map memory: those that the CPU has, less the driver's.
pub(crate) const GPUVM_APERTURE: Range<u64> = 0x10000..1 << 47;

/// Global wave sync resources that lie side by side.
#[derive(Clone, Copy, Default)]
pub(crate) struct GwsRange {
    pub(crate) base: Bounded<6>,
    pub(crate) size: Bounded<7>,
}

/// Sets up the shader state of `vmid` for a process with the global wave sync resources `gws`.
/// It leaves that VMID selected.
pub(crate) fn bind(batch: &mut impl Batch, vmid: Vmid, gws: GwsRange, xnack: bool) {
    use regs::{GDS_GWS_VMID0 as GWS, SH_MEM_BASES as BASES, SH_MEM_CONFIG as CONFIG, *};
    const UNALIGNED: u32 = 3;

    let no_retry = if xnack {
        0
    } else {
        CONFIG::RETRY_DISABLE.mask()
    };
    let config = CONFIG::ALIGNMENT_MODE.of::<UNALIGNED>() | no_retry;
    let bases = BASES::SHARED_BASE.of::<{ (LDS_APERTURE.start >> 48) as u32 }>()
        | BASES::PRIVATE_BASE.of::<{ (SCRATCH_APERTURE.start >> 48) as u32 }>();
    let link = trap::PAGE_ADDRESS + trap::LINK_OFFSET;
    let gws = GWS::BASE.with(gws.base) | GWS::SIZE.with(gws.size);
    batch.write(GRBM_GFX_CNTL, GRBM_GFX_CNTL::VMID.with(vmid));
    batch.write(CONFIG, config);
    batch.write(BASES, bases);
    batch.write64(SQ_SHADER_TBA_LO, trap::PAGE_ADDRESS >> 8);
    batch.write64(SQ_SHADER_TMA_LO, link >> 8);
    batch.write(GWS.offset(vmid.get()), gws);
}

/// The clock that stamps dispatches. Callers take turns, because there is one latch.
pub(crate) fn clock(mmio: &impl Mmio) -> u64 {
    mmio.write(regs::RLC_CAPTURE_GPU_CLOCK_COUNT, 1);
    join(
        mmio.read(regs::RLC_GPU_CLOCK_COUNT_LSB),
        mmio.read(regs::RLC_GPU_CLOCK_COUNT_MSB),
    )
}
