// SPDX-License-Identifier: GPL-2.0

//! The driver's part in profiling. Counters themselves are programmed by a process's own packets.

use super::{kiq::Batch, registers, Vmid};

registers! {
    mod regs in "gc/gc_9_4_2" at crate::hw::chip::base::GC {
        SQ_CMD @ 0:0x037b {
            CMD = 0x7,
            CHECK_VMID = 0x80,
            DATA = 0xf00,
            VM_ID = 0xf0000000,
        };
        CP_PERFMON_CNTL @ 1:0x3808;
        SQ_PERFCOUNTER_CTRL @ 1:0x39e0 {
            VMID_MASK = 0xffff0000,
        };
        RLC_SPM_PERFMON_RING_BASE_LO @ 1:0x3c81;
        RLC_SPM_PERFMON_RING_SIZE @ 1:0x3c83;
        RLC_SPM_MC_CNTL @ 1:0x4c71 {
            RLC_SPM_VMID = 0xf,
        };
    }
}
use regs::*;

/// The dwords at the start of the SPM ring. The first counts the bytes that have been written.
pub(crate) const SPM_HEADER_DWORDS: usize = 8;

/// Says whose waves the counters of `vmid` may count. `GRBM_GFX_CNTL` selects it.
pub(crate) fn set_reach(batch: &mut impl Batch, vmid: Vmid, sees_all: bool) {
    use SQ_PERFCOUNTER_CTRL::VMID_MASK;
    let mask = if sees_all {
        VMID_MASK.mask()
    } else {
        VMID_MASK.with(vmid.as_mask())
    };
    batch.write(SQ_PERFCOUNTER_CTRL, mask);
}

/// Forgets what an earlier process with the PASID of the selected VMID has programmed.
pub(crate) fn reset(batch: &mut impl Batch) {
    batch.write(CP_PERFMON_CNTL, 0);
}

/// Has a wave of `vmid` in each compute unit enter its trap handler, to be sampled.
pub(crate) fn host_trap(batch: &mut impl Batch, vmid: Vmid) {
    use SQ_CMD::*;
    const TRAP: u32 = 5;
    /// As amdkfd's. Runtimes only need it not to be zero.
    const TRAP_ID: u32 = 4;
    batch.write(
        SQ_CMD,
        CMD.of::<TRAP>() | DATA.of::<TRAP_ID>() | CHECK_VMID.mask() | VM_ID.with(vmid),
    );
}

/// Has samples go to the ring at `address`, which holds `bytes` of them, or with zero nowhere.
pub(crate) fn set_spm_ring(batch: &mut impl Batch, address: u64, bytes: u32) {
    batch.write64(RLC_SPM_PERFMON_RING_BASE_LO, address);
    batch.write(RLC_SPM_PERFMON_RING_SIZE, bytes);
}

/// Says whose samples those are. The driver's own VMID has none.
pub(crate) fn set_spm_vmid(batch: &mut impl Batch, vmid: Vmid) {
    batch.write(RLC_SPM_MC_CNTL, RLC_SPM_MC_CNTL::RLC_SPM_VMID.with(vmid));
}
