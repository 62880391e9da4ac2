// SPDX-License-Identifier: GPL-2.0

//! Instinct MI210.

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
    mod mmhub in "mmhub/mmhub_1_7" at crate::hw::chip::base::MMHUB {
        VM_L2_CNTL @ 0:0x0b80;
        MC_VM_FB_LOCATION_BASE @ 0:0x0cc0;
    }
}

pub(super) const CHIP: Chip = Chip {
    name: "aldebaran",
    device_id: 0x740f,
    gfx_target_version: 90010,
    gc_version: [9, 4, 2],
    sdma_version: [4, 4, 0],
    mec_firmware_version: 80,
    shader_engines: 8,
    waves_per_simd: 8,
    vgpr_kib: 512,
    cache_kib: [16, 8192],
    counter_mhz: 25,
    engine_clock_mhz: 1700,
    memory_clock_mhz: 1600,
    memory_bus_bits: 4096,
    address_config: 0x2201_4042,
    has_discovery_table: false,
    has_xnack: true,
    has_doorbell_ranges: true,
    hdp_flush_page: 0x7f000,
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
    sdma: SdmaLayout::V4_2_2,
    debug: DebugFeatures {
        is_global: false,
        always_identifies: false,
        traps_at_start_and_end: false,
        watch_shift: 6,
        flag_ttmp: 11,
    },
};
