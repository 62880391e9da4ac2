// SPDX-License-Identifier: GPL-2.0

//! The registers that the model gives a meaning, as dword indices into BAR5.
//!
//! Names and offsets are those of the kernel's AMD headers, which a test compares with [`TABLE`].
//! Each chip says where it has them elsewhere.

use rustc_hash::FxHashSet;
use std::sync::LazyLock;

/// One register, or the first of a run.
pub struct Register {
    /// The header under `asic_reg/` that defines it, without `_offset.h`.
    pub header: &'static str,
    /// The name of its block in AMD's lists of bases.
    pub block: &'static str,
    /// Its name in the header.
    pub name: &'static str,
    /// Its index in BAR5.
    pub index: u32,
    /// The number of registers in the run.
    pub count: u32,
}

macro_rules! registers {
    ($($header:literal $block:literal $base:literal {
        $($name:ident = $offset:literal $(* $count:literal)?,)*
    })*) => {
        $($(
            #[doc = concat!("`", stringify!($name), "` of `", $header, "`.")]
            pub const $name: u32 = $base + $offset;
        )*)*

        /// Every register of this module.
        pub const TABLE: &[Register] = &[$($(Register {
            header: $header,
            block: $block,
            name: stringify!($name),
            index: $name,
            count: [$($count,)? 1][0],
        },)*)*];
    };
}

registers! {
    "nbio/nbio_7_4" "NBIO" 0 {
        MM_INDEX = 0x0,
        MM_DATA = 0x1,
        MM_INDEX_HI = 0x6,
        PCIE_INDEX2 = 0xe,
        PCIE_DATA2 = 0xf,
    }
    "nbio/nbio_7_4" "NBIO" 0x14 {
        BIOS_SCRATCH_0 = 0x38 * 16,
        BIOS_SCRATCH_7 = 0x3f,
    }
    "nbio/nbio_7_4" "NBIO" 0xd20 {
        RCC_DOORBELL_APER_EN = 0xc0,
        RCC_CONFIG_MEMSIZE = 0xc3,
        HDP_MEM_COHERENCY_FLUSH_CNTL = 0xf7,
        GPU_HDP_FLUSH_REQ = 0x106,
        GPU_HDP_FLUSH_DONE = 0x107,
        REMAP_HDP_MEM_FLUSH_CNTL = 0x12d,
        REMAP_HDP_REG_FLUSH_CNTL = 0x12e,
        BIF_SDMA0_DOORBELL_RANGE = 0x1d0,
        BIF_SDMA1_DOORBELL_RANGE = 0x1d1,
        BIF_IH_DOORBELL_RANGE = 0x1d2,
    }
    "nbio/nbio_7_9_0" "NBIO" 0xd20 {
        RCC_STRAP0_RCC_DEV0_EPF0_STRAP0 = 0x16,
        BIF_BX_PF0_PARTITION_MEM_CAP = 0x162,
        BIF_BX_PF0_PARTITION_MEM_STATUS = 0x164,
    }
    "athub/athub_1_0" "ATHUB" 0xc20 {
        ATC_VMID_PASID_MAPPING_UPDATE_STATUS = 0xb,
        ATC_VMID0_PASID_MAPPING = 0xc * 16,
        ATC_VMID15_PASID_MAPPING = 0x1b,
        ATC_VMID16_PASID_MAPPING = 0x3d * 16,
        ATC_VMID31_PASID_MAPPING = 0x4c,
    }
    "oss/osssys_4_2_0" "OSSSYS" 0x10a0 {
        IH_VMID_0_LUT = 0x0 * 16,
        IH_VMID_0_LUT_MM = 0x10 * 16,
        IH_RB_CNTL = 0x80,
        IH_RB_BASE = 0x81,
        IH_RB_BASE_HI = 0x82,
        IH_RB_RPTR = 0x83,
        IH_RB_WPTR = 0x84,
        IH_RB_WPTR_ADDR_HI = 0x85,
        IH_RB_WPTR_ADDR_LO = 0x86,
        IH_DOORBELL_RPTR = 0x87,
        IH_DOORBELL_RETRY_CAM = 0x88,
        IH_RETRY_INT_CAM_CNTL = 0xe9,
    }
    "sdma0/sdma0_4_2_2" "SDMA0" 0x1260 {
        SDMA0_UCODE_ADDR = 0x0 * 2,
        SDMA0_CNTL = 0x1c,
        SDMA0_STATUS_REG = 0x25,
        SDMA0_F32_CNTL = 0x2a,
        SDMA0_GFX_RB_CNTL = 0x80 * 0x4a,
        SDMA0_GFX_RB_BASE = 0x81,
        SDMA0_GFX_RB_RPTR = 0x83,
        SDMA0_GFX_RB_RPTR_HI = 0x84,
        SDMA0_GFX_RB_WPTR = 0x85,
        SDMA0_GFX_RB_WPTR_POLL_CNTL = 0x87,
        SDMA0_GFX_RB_RPTR_ADDR_HI = 0x88,
        SDMA0_GFX_RB_RPTR_ADDR_LO = 0x89,
        SDMA0_GFX_IB_OFFSET = 0x8c,
        SDMA0_GFX_CONTEXT_STATUS = 0x91,
        SDMA0_GFX_DOORBELL = 0x92,
        SDMA0_GFX_DOORBELL_OFFSET = 0xab,
        SDMA0_GFX_RB_WPTR_POLL_ADDR_HI = 0xb2,
        SDMA0_GFX_RB_WPTR_POLL_ADDR_LO = 0xb3,
        SDMA0_GFX_MIDCMD_DATA0 = 0xc0,
        SDMA0_GFX_MIDCMD_DATA1 = 0xc1,
        SDMA0_GFX_MIDCMD_CNTL = 0xc9,
        SDMA0_RLC0_RB_CNTL = 0x130 * 0x2c0,
        SDMA0_RLC1_RB_CNTL = 0x188,
    }
    "sdma1/sdma1_4_2_2" "SDMA1" 0x1860 { SDMA1_UCODE_ADDR = 0x0, }
    "sdma2/sdma2_4_2_2" "SDMA2" 0x1e000 { SDMA2_UCODE_ADDR = 0x0, }
    "sdma3/sdma3_4_2_2" "SDMA3" 0x1e400 { SDMA3_UCODE_ADDR = 0x0, }
    "sdma4/sdma4_4_2_2" "SDMA4" 0x1e800 { SDMA4_UCODE_ADDR = 0x0, }
    "gc/gc_9_0" "GC" 0x2000 {
        GRBM_GFX_CNTL = 0x22,
        CP_MEC_CNTL = 0x8d,
        CP_ME_CNTL = 0x1b6,
        CC_GC_SHADER_ARRAY_CONFIG = 0x26f,
        SH_MEM_BASES = 0x30a,
        SH_MEM_CONFIG = 0x30d,
        SQ_SHADER_TBA_LO = 0x31c,
        SQ_SHADER_TBA_HI = 0x31d,
        SQ_SHADER_TMA_LO = 0x31e,
        SQ_SHADER_TMA_HI = 0x31f,
        SQ_CMD = 0x37b,
        GB_ADDR_CONFIG = 0x63e,
        VM_L2_CNTL = 0x840,
        VM_L2_PROTECTION_FAULT_CNTL = 0x847,
        VM_L2_PROTECTION_FAULT_STATUS = 0x84b,
        VM_L2_PROTECTION_FAULT_ADDR_LO32 = 0x84c * 2,
        VM_CONTEXT0_CNTL = 0x880 * 16,
        VM_INVALIDATE_ENG0_SEM = 0x891 * 18,
        VM_INVALIDATE_ENG0_REQ = 0x8a3 * 18,
        VM_INVALIDATE_ENG0_ACK = 0x8b5 * 18,
        VM_INVALIDATE_ENG0_ADDR_RANGE_LO32 = 0x8c7 * 36,
        VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 = 0x8eb * 32,
        VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32 = 0x90b * 32,
        VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32 = 0x92b * 32,
        MC_VM_FB_OFFSET = 0x96b,
        MC_VM_FB_LOCATION_BASE = 0x980,
        MC_VM_FB_LOCATION_TOP = 0x981,
        MC_VM_AGP_TOP = 0x982,
        MC_VM_AGP_BOT = 0x983,
        MC_VM_AGP_BASE = 0x984,
        MC_VM_SYSTEM_APERTURE_LOW_ADDR = 0x985,
        MC_VM_SYSTEM_APERTURE_HIGH_ADDR = 0x986,
        MC_VM_MX_L1_TLB_CNTL = 0x987,
        COMPUTE_DISPATCH_INITIATOR = 0xe00,
        COMPUTE_START_X = 0xe04,
        COMPUTE_NUM_THREAD_X = 0xe07,
        COMPUTE_PERFCOUNT_ENABLE = 0xe0b,
        COMPUTE_PGM_LO = 0xe0c,
        COMPUTE_DISPATCH_SCRATCH_BASE_LO = 0xe10,
        COMPUTE_PGM_RSRC1 = 0xe12,
        COMPUTE_PGM_RSRC2 = 0xe13,
        COMPUTE_STATIC_THREAD_MGMT_SE0 = 0xe16,
        COMPUTE_TMPRING_SIZE = 0xe18,
        COMPUTE_STATIC_THREAD_MGMT_SE2 = 0xe19,
        COMPUTE_USER_DATA_0 = 0xe40,
        CP_RB0_BASE = 0x1040,
        CP_RB0_CNTL = 0x1041,
        CP_RB0_RPTR_ADDR = 0x1043 * 2,
        CP_RB_DOORBELL_CONTROL = 0x1059,
        CP_PQ_WPTR_POLL_CNTL1 = 0x1084,
        CP_ME1_PIPE0_INT_CNTL = 0x1085 * 8,
        CP_ME2_PIPE3_INT_CNTL = 0x108c,
        CP_RB0_BASE_HI = 0x10b1,
        CPC_INT_CNTL = 0x10b4,
        CP_PQ_STATUS = 0x10b8,
        SPI_GDBG_TRAP_CONFIG = 0x11d2,
        SPI_GDBG_TRAP_MASK = 0x11d3,
        SPI_GDBG_WAVE_CNTL2 = 0x11d4,
        SPI_COMPUTE_QUEUE_RESET = 0x11db,
        CP_MQD_BASE_ADDR = 0x1245 * 56,
        CP_HQD_ACTIVE = 0x1247,
        CP_HQD_VMID = 0x1248,
        CP_HQD_PIPE_PRIORITY = 0x124a,
        CP_HQD_QUEUE_PRIORITY = 0x124b,
        CP_HQD_PQ_BASE = 0x124d,
        CP_HQD_PQ_RPTR = 0x124f,
        CP_HQD_PQ_RPTR_REPORT_ADDR = 0x1250,
        CP_HQD_PQ_WPTR_POLL_ADDR = 0x1252,
        CP_HQD_PQ_DOORBELL_CONTROL = 0x1254,
        CP_HQD_PQ_CONTROL = 0x1256,
        CP_HQD_DEQUEUE_REQUEST = 0x125d,
        CP_HQD_HQ_STATUS0 = 0x1265,
        CP_HQD_CTX_SAVE_BASE_ADDR_LO = 0x1270,
        CP_HQD_CNTL_STACK_OFFSET = 0x1273,
        CP_HQD_CNTL_STACK_SIZE = 0x1274,
        CP_HQD_WG_STATE_OFFSET = 0x1275,
        CP_HQD_CTX_SAVE_SIZE = 0x1276,
        CP_HQD_AQL_CONTROL = 0x127a,
        CP_HQD_PQ_WPTR_LO = 0x127b,
        CP_HQD_PQ_WPTR_HI = 0x127c,
        TCP_WATCH0_ADDR_H = 0x12a0 * 12,
        GDS_GWS_VMID0 = 0x1320 * 16,
    }
    "gc/gc_9_4_2" "GC" 0x2000 {
        COMPUTE_STATIC_THREAD_MGMT_SE4 = 0xe25,
        COMPUTE_STATIC_THREAD_MGMT_SE7 = 0xe28,
        COMPUTE_PGM_RSRC3 = 0xe2d,
        SPI_GDBG_PER_VMID_CNTL = 0x11d3,
    }
    "gc/gc_9_0" "GC" 0xa000 {
        SCRATCH_REG0 = 0x2040 * 8,
        GRBM_GFX_INDEX = 0x2200,
        SQ_THREAD_TRACE_BASE = 0x2330,
        SQ_THREAD_TRACE_SIZE = 0x2331,
        SQ_THREAD_TRACE_MASK = 0x2332,
        SQ_THREAD_TRACE_TOKEN_MASK = 0x2333,
        SQ_THREAD_TRACE_CTRL = 0x2335,
        SQ_THREAD_TRACE_MODE = 0x2336,
        SQ_THREAD_TRACE_BASE2 = 0x2337,
        SQ_THREAD_TRACE_WPTR = 0x2339,
        SQ_THREAD_TRACE_STATUS = 0x233a,
        SQ_THREAD_TRACE_CNTR = 0x233c,
        SQ_THREAD_TRACE_USERDATA_0 = 0x2340,
        SQ_THREAD_TRACE_USERDATA_3 = 0x2343,
        CPG_PERFCOUNTER1_LO = 0x3000,
        SPI_PERFCOUNTER0_HI = 0x3180,
        SQ_PERFCOUNTER0_LO = 0x31c0,
        TA_PERFCOUNTER0_LO = 0x32c0,
        TCP_PERFCOUNTER0_LO = 0x3340,
        CPG_PERFCOUNTER1_SELECT = 0x3800,
        CP_PERFMON_CNTL = 0x3808,
        SPI_PERFCOUNTER0_SELECT = 0x3980,
        SQ_PERFCOUNTER0_SELECT = 0x39c0,
        SQ_PERFCOUNTER_CTRL = 0x39e0,
        SQ_PERFCOUNTER_MASK = 0x39e1,
        TA_PERFCOUNTER0_SELECT = 0x3ac0,
        TCP_PERFCOUNTER0_SELECT = 0x3b40,
        RLC_SPM_PERFMON_CNTL = 0x3c80,
        RLC_SPM_PERFMON_RING_BASE_LO = 0x3c81,
        RLC_SPM_PERFMON_RING_BASE_HI = 0x3c82,
        RLC_SPM_PERFMON_RING_SIZE = 0x3c83,
        RLC_SPM_PERFMON_SEGMENT_SIZE = 0x3c84,
        RLC_SPM_SE_MUXSEL_ADDR = 0x3c85,
        RLC_SPM_SE_MUXSEL_DATA = 0x3c86,
        RLC_SPM_GLOBAL_MUXSEL_ADDR = 0x3c9b,
        RLC_SPM_GLOBAL_MUXSEL_DATA = 0x3c9c,
        MC_VM_L2_PERFCOUNTER0_CFG = 0x3d4c,
        RLC_SAFE_MODE = 0x4c05,
        RLC_GPU_CLOCK_COUNT_LSB = 0x4c24,
        RLC_GPU_CLOCK_COUNT_MSB = 0x4c25,
        RLC_CAPTURE_GPU_CLOCK_COUNT = 0x4c26,
        RLC_SPM_MC_CNTL = 0x4c71,
    }
    "gc/gc_9_4_3" "GC" 0xa000 {
        CP_HYP_XCP_CTL = 0x5828,
    }
    "mp/mp_13_0_2" "MP0" 0x16000 {
        MP0_SMN_C2PMSG_33 = 0x61,
    }
    "smuio/smuio_13_0_2" "SMUIO" 0x16800 {
        ROM_INDEX = 0xe5,
        ROM_DATA = 0xe6,
    }
}

/// MMHUB repeats GFXHUB's `VM_` and `MC_VM_` registers this far above them.
pub const MMHUB_DISTANCE: u32 = 0x1a000 + 0xb80 - VM_L2_CNTL;

/// The first register of each SDMA engine. All are laid out like the first.
pub const SDMA_ENGINES: [u32; 5] = [
    SDMA0_UCODE_ADDR,
    SDMA1_UCODE_ADDR,
    SDMA2_UCODE_ADDR,
    SDMA3_UCODE_ADDR,
    SDMA4_UCODE_ADDR,
];

/// Whether `index` is in [`TABLE`].
pub(crate) fn is_known(index: u32) -> bool {
    static KNOWN: LazyLock<FxHashSet<u32>> = LazyLock::new(|| {
        let runs = TABLE.iter().map(|run| run.index..run.index + run.count);
        runs.flatten().collect()
    });
    KNOWN.contains(&index)
}
