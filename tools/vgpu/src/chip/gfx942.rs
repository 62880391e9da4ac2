// SPDX-License-Identifier: GPL-2.0

//! Instinct MI300X, "Aqua Vanjaram", with up to two of its eight XCCs.

use super::discovery::{hw_id, IpBlock};
use super::regs::*;
use super::ucode::Ucode;
use super::{gfx90a, Chip, Moved, SdmaLayout};
use vgpu_isa::Isa;

const MM: u32 = MMHUB_DISTANCE;
/// amdgpu refuses the one before.
const REVISION_1: u32 = 1 << 24;
/// All of VRAM is one partition.
const NPS1: u32 = 1 << 4;

pub const CHIP: Chip = Chip {
    name: "gfx942",
    isa: Isa::Cdna3,
    device_id: 0x74a1,
    class: 0x1200_0000,
    xccs: 2,
    compute_units: 38,
    units_per_engine: 10,
    waves_per_cu: 32,
    clock_mhz: 100,
    engine_clock_mhz: 2100,
    base_header: "",
    headers: &[
        ("athub/athub_1_0", "athub/athub_1_8_0"),
        ("gc/gc_9_0", "gc/gc_9_4_3"),
        ("gc/gc_9_4_2", "gc/gc_9_4_3"),
        ("mmhub/mmhub_1_7", "mmhub/mmhub_1_8_0"),
        ("mp/mp_13_0_2", "mp/mp_13_0_6"),
        ("nbio/nbio_7_4", "nbio/nbio_7_9_0"),
        ("oss/osssys_4_2_0", "oss/osssys_4_4_2"),
        ("sdma0/sdma0_4_2_2", "sdma/sdma_4_4_2"),
        ("smuio/smuio_13_0_2", "smuio/smuio_13_0_3"),
    ],
    moved: &[
        Moved(0x2820..=0x292a, VM_L2_CNTL),
        Moved(0x2947..=0x2963, MC_VM_FB_OFFSET),
        Moved(0x18b60..=0x18c6a, MM + VM_L2_CNTL),
        Moved(0x18c87..=0x18ca3, MM + MC_VM_FB_OFFSET),
        Moved(0xc5e..=0xc6e, ATC_VMID_PASID_MAPPING_UPDATE_STATUS),
        gfx90a::RETRY_CAM,
    ],
    absent: &[
        ATC_VMID16_PASID_MAPPING..=ATC_VMID31_PASID_MAPPING,
        ROM_INDEX..=ROM_DATA,
    ],
    sdma: SdmaLayout {
        engines: 2,
        moved: &[
            Moved(0x2..=0x2, SDMA0_F32_CNTL - SDMA0_UCODE_ADDR),
            Moved(0x6d..=0x6d, SDMA0_CNTL - SDMA0_UCODE_ADDR),
        ],
        first_user_queue: 0x130,
        queue_stride: 0x58,
        midcmd_shift: 2,
    },
    sdma_doorbell_ranges: &[],
    reset_values: &[
        (RCC_STRAP0_RCC_DEV0_EPF0_STRAP0, REVISION_1),
        (BIF_BX_PF0_PARTITION_MEM_STATUS, NPS1),
        (BIF_BX_PF0_PARTITION_MEM_CAP, 1),
        (GB_ADDR_CONFIG, 0x2a11_4042),
    ],
    ip_blocks: &[
        IpBlock(hw_id::GC, [9, 4, 3], &[0x2000, 0xa000]),
        IpBlock(hw_id::MMHUB, [1, 8, 0], &[0x18000]),
        IpBlock(hw_id::ATHUB, [1, 8, 0], &[0xc20]),
        IpBlock(hw_id::OSSSYS, [4, 4, 2], &[0x10a0]),
        IpBlock(hw_id::HDP, [4, 4, 2], &[0xf20]),
        IpBlock(hw_id::SDMA0, [4, 4, 2], &[SDMA0_UCODE_ADDR]),
        IpBlock(hw_id::SDMA0, [4, 4, 2], &[SDMA1_UCODE_ADDR]),
        IpBlock(
            hw_id::NBIF,
            [7, 9, 0],
            &[
                0, 0x14, 0xd20, 0x10400, 0x241_b000, 0x404_0000, 0, 0, 0x404_0000,
            ],
        ),
        IpBlock(hw_id::SMUIO, [13, 0, 3], &[0x16800, 0x16a00, 0x240_1000]),
        // The PSP and the SMU are only registers. A PSP of version 13.0.6 would promise a video
        // BIOS that tells of ECC. The SMU's version gives the rate of the clock.
        IpBlock(hw_id::MP0, [13, 0, 2], &[0x16000]),
        IpBlock(hw_id::MP1, [13, 0, 6], &[0x16000]),
    ],
    firmware: &[
        Ucode::rlc("gc_9_4_3_rlc"),
        // From version 153 on, amdgpu would run a cleaner shader.
        Ucode::cp("gc_9_4_3_mec", 150),
        Ucode::sdma("sdma_4_4_2"),
    ],
    has_graphics_ring: false,
    has_global_debug: false,
    watch_shift: 7,
    events: [
        &[
            Moved(0..=46, 0),
            Moved(49..=53, 47),
            Moved(56..=62, 52),
            Moved(65..=66, 60),
            Moved(69..=70, 64),
            Moved(104..=131, 99),
        ],
        &[Moved(49..=52, 49)],
        &[Moved(29..=29, 32), Moved(32..=35, 44), Moved(51..=54, 100)],
        &[Moved(60..=60, 60)],
    ],
};
