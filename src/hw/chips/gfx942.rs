// SPDX-License-Identifier: GPL-2.0

//! Instinct MI300X.

use crate::hw::{
    chip::{Chip, DebugFeatures, Hub, SdmaLayout},
    registers,
};

const MMHUB_BASE: [u32; 1] = [0x18000];

registers! {
    mod gfxhub in "gc/gc_9_4_3" at crate::hw::chip::base::GC {
        VM_L2_CNTL @ 0:0x0820;
        MC_VM_FB_LOCATION_BASE @ 0:0x095c;
    }
}

registers! {
    mod mmhub in "mmhub/mmhub_1_8_0" at crate::hw::chips::gfx942::MMHUB_BASE {
        VM_L2_CNTL @ 0:0x0b60;
        MC_VM_FB_LOCATION_BASE @ 0:0x0c9c;
    }
}

registers! {
    mod sdma in "sdma/sdma_4_4_2" at crate::hw::chip::base::SDMA0 {
        SDMA_CNTL @ 0:0x006d;
        SDMA_F32_CNTL @ 0:0x0002;
        SDMA_RLC0_RB_CNTL @ 0:0x0130;
        SDMA_RLC0_MIDCMD_CNTL @ 0:0x017b;
        SDMA_RLC1_RB_CNTL @ 0:0x0188;
    }
}

pub(super) const CHIP: Chip = Chip {
    name: "ip discovery",
    device_id: 0x74a1,
    gfx_target_version: 90402,
    gc_version: [9, 4, 3],
    sdma_version: [4, 4, 2],
    mec_firmware_version: 150,
    shader_engines: 4,
    waves_per_simd: 8,
    vgpr_kib: 512,
    cache_kib: [32, 4096],
    counter_mhz: 100,
    engine_clock_mhz: 2100,
    memory_clock_mhz: 1300,
    memory_bus_bits: 8192,
    address_config: 0x2a11_4042,
    has_discovery_table: true,
    has_xnack: true,
    has_doorbell_ranges: false,
    hdp_flush_page: 0x1a000,
    ih_shift: 1,
    hubs: [
        Hub {
            l2_cntl: gfxhub::VM_L2_CNTL,
            fb_location: gfxhub::MC_VM_FB_LOCATION_BASE,
        },
        Hub {
            l2_cntl: mmhub::VM_L2_CNTL,
            fb_location: mmhub::MC_VM_FB_LOCATION_BASE,
        },
    ],
    sdma: SdmaLayout {
        cntl: sdma::SDMA_CNTL,
        f32_cntl: sdma::SDMA_F32_CNTL,
        rb_cntl: [sdma::SDMA_RLC0_RB_CNTL, sdma::SDMA_RLC1_RB_CNTL],
        midcmd_cntl: sdma::SDMA_RLC0_MIDCMD_CNTL,
    },
    debug: DebugFeatures {
        is_global: false,
        always_identifies: true,
        traps_at_start_and_end: true,
        watch_shift: 7,
        flag_ttmp: 13,
    },
};
