// SPDX-License-Identifier: GPL-2.0

//! Instinct MI50.

use crate::hw::{
    chip::{Chip, DebugFeatures, Hub, SdmaLayout},
    registers,
};

registers! {
    mod gfxhub in "gc/gc_9_0" at crate::hw::chip::base::GC {
        VM_L2_CNTL @ 0:0x0840;
        MC_VM_FB_LOCATION_BASE @ 0:0x0980;
    }
}

registers! {
    mod mmhub in "mmhub/mmhub_1_0" at crate::hw::chip::base::MMHUB {
        VM_L2_CNTL @ 0:0x0680;
        MC_VM_FB_LOCATION_BASE @ 0:0x082c;
    }
}

registers! {
    mod sdma in "sdma0/sdma0_4_2" at crate::hw::chip::base::SDMA0 {
        SDMA0_CNTL @ 0:0x001c;
        SDMA0_F32_CNTL @ 0:0x002a;
        SDMA0_RLC0_RB_CNTL @ 0:0x0140;
        SDMA0_RLC0_MIDCMD_CNTL @ 0:0x0189;
        SDMA0_RLC1_RB_CNTL @ 0:0x01a0;
    }
}

pub(super) const CHIP: Chip = Chip {
    name: "vega20",
    device_id: 0x66a1,
    gfx_target_version: 90006,
    gc_version: [9, 4, 0],
    sdma_version: [4, 2, 0],
    mec_firmware_version: 467,
    shader_engines: 4,
    waves_per_simd: 10,
    vgpr_kib: 256,
    cache_kib: [16, 8192],
    counter_mhz: 25,
    engine_clock_mhz: 1725,
    memory_clock_mhz: 1000,
    memory_bus_bits: 4096,
    address_config: 0x2201_4042,
    has_discovery_table: false,
    has_xnack: false,
    has_doorbell_ranges: true,
    hdp_flush_page: 0x7f000,
    ih_shift: 0,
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
        cntl: sdma::SDMA0_CNTL,
        f32_cntl: sdma::SDMA0_F32_CNTL,
        rb_cntl: [sdma::SDMA0_RLC0_RB_CNTL, sdma::SDMA0_RLC1_RB_CNTL],
        midcmd_cntl: sdma::SDMA0_RLC0_MIDCMD_CNTL,
    },
    debug: DebugFeatures {
        is_global: true,
        always_identifies: true,
        traps_at_start_and_end: false,
        watch_shift: 6,
        flag_ttmp: 11,
    },
};
