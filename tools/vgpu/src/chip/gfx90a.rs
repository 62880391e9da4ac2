// SPDX-License-Identifier: GPL-2.0

//! Instinct MI210, "Aldebaran". The model's registers and events go by its numbers.

use super::regs::*;
use super::ucode::Ucode;
use super::{Chip, Moved, SdmaLayout};
use vgpu_isa::Isa;

/// No header lists this move, but amdgpu knows of it.
pub const RETRY_CAM: Moved = Moved(
    IH_RETRY_INT_CAM_CNTL + 1..=IH_RETRY_INT_CAM_CNTL + 1,
    IH_RETRY_INT_CAM_CNTL,
);

pub const CHIP: Chip = Chip {
    name: "gfx90a",
    isa: Isa::Cdna2,
    device_id: 0x740f,
    class: 0x0380_0002,
    xccs: 1,
    compute_units: 104,
    units_per_engine: 13,
    waves_per_cu: 32,
    clock_mhz: 25,
    engine_clock_mhz: 1700,
    base_header: "aldebaran_ip_offset.h",
    headers: &[],
    moved: &[RETRY_CAM],
    absent: &[],
    sdma: SdmaLayout {
        engines: 5,
        moved: &[],
        first_user_queue: 0x130,
        queue_stride: 0x58,
        midcmd_shift: 0,
    },
    // No header lists the last three, but amdgpu knows of them.
    sdma_doorbell_ranges: &[
        BIF_SDMA0_DOORBELL_RANGE,
        BIF_SDMA1_DOORBELL_RANGE,
        BIF_SDMA0_DOORBELL_RANGE + 6,
        BIF_SDMA0_DOORBELL_RANGE + 7,
        BIF_SDMA0_DOORBELL_RANGE + 9,
    ],
    reset_values: &[],
    ip_blocks: &[],
    firmware: &[
        Ucode::rlc("aldebaran_rlc"),
        // From version 88 on, amdgpu would run a cleaner shader.
        Ucode::cp("aldebaran_mec", 80),
        Ucode::sdma("aldebaran_sdma"),
    ],
    has_graphics_ring: false,
    has_global_debug: false,
    watch_shift: 6,
    events: [&[Moved(0..=0x3ff, 0)]; 4],
};
