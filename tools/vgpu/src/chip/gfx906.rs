// SPDX-License-Identifier: GPL-2.0

//! Instinct MI50, "Vega 20".

use super::regs::*;
use super::ucode::Ucode;
use super::{Chip, Moved, SdmaLayout};
use vgpu_isa::Isa;

const MM: u32 = MMHUB_DISTANCE;

pub const CHIP: Chip = Chip {
    name: "gfx906",
    isa: Isa::Gcn5,
    device_id: 0x66a1,
    class: 0x0380_0002,
    xccs: 1,
    compute_units: 60,
    units_per_engine: 15,
    waves_per_cu: 40,
    clock_mhz: 25,
    engine_clock_mhz: 1725,
    base_header: "vega20_ip_offset.h",
    headers: &[
        ("gc/gc_9_4_2", "gc/gc_9_0"),
        ("mmhub/mmhub_1_7", "mmhub/mmhub_1_0"),
        ("mp/mp_13_0_2", "mp/mp_11_0"),
        ("sdma0/sdma0_4_2_2", "sdma0/sdma0_4_2"),
        ("smuio/smuio_13_0_2", "smuio/smuio_11_0_0"),
    ],
    moved: &[
        Moved(0x1a680..=0x1a78a, MM + VM_L2_CNTL),
        Moved(0x1a817..=0x1a833, MM + MC_VM_FB_OFFSET),
        Moved(0x168e4..=0x168e5, ROM_INDEX),
    ],
    absent: &[],
    sdma: SdmaLayout {
        engines: 2,
        moved: &[],
        first_user_queue: 0x140,
        queue_stride: 0x60,
        midcmd_shift: 0,
    },
    sdma_doorbell_ranges: &[BIF_SDMA0_DOORBELL_RANGE, BIF_SDMA1_DOORBELL_RANGE],
    reset_values: &[],
    ip_blocks: &[],
    firmware: &[
        Ucode::rlc("vega20_rlc"),
        Ucode::cp("vega20_pfp", 195),
        Ucode::cp("vega20_me", 167),
        Ucode::cp("vega20_ce", 80),
        // From version 459 on, amdkfd lets a debugger in.
        Ucode::cp("vega20_mec", 467),
        Ucode::cp("vega20_mec2", 467),
        Ucode::sdma("vega20_sdma"),
        Ucode::sdma("vega20_sdma1"),
    ],
    has_graphics_ring: true,
    has_global_debug: true,
    watch_shift: 6,
    events: [
        &[Moved(0..=26, 0), Moved(27..=39, 53), Moved(71..=98, 99)],
        &[Moved(0x41..=0x44, 49)],
        &[Moved(32..=103, 32)],
        &[],
    ],
};
