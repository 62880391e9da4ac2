// SPDX-License-Identifier: GPL-2.0

//! The video BIOS: the few ATOM tables from which amdgpu learns the chip's shape.
//!
//! Offsets are those of the structures in the kernel's `atomfirmware.h`.

use crate::bits::dwords;
use crate::chip::regs::BIOS_SCRATCH_0;
use crate::chip::Shape;

const SIZE: usize = 2048;
const PART_NUMBER: usize = 0x80;
const ROM_HEADER: usize = 0x100;
const COMMAND_LIST: usize = 0x140;
const DATA_LIST: usize = 0x200;
const ASIC_INIT: usize = 0x280;
const FIRMWARE_INFO: usize = 0x300;
const SMU_INFO: usize = 0x380;
const GFX_INFO: usize = 0x400;

pub struct Image([u8; SIZE]);

impl Image {
    /// The dword at byte `offset`.
    pub fn dword(&self, offset: usize) -> u32 {
        let rest = self.0.get(offset..).unwrap_or_default();
        dwords(rest).next().unwrap_or(0)
    }

    fn bytes(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn u16(&mut self, offset: usize, value: usize) {
        self.bytes(offset, &(value as u16).to_le_bytes());
    }

    fn u32(&mut self, offset: usize, value: u32) {
        self.bytes(offset, &value.to_le_bytes());
    }

    fn table(&mut self, offset: usize, size: usize, revision: [u8; 2]) {
        self.u16(offset, size);
        self.bytes(offset + 2, &revision);
    }

    fn data_table(&mut self, index: usize, offset: usize, size: usize, revision: [u8; 2]) {
        self.u16(DATA_LIST + 4 + 2 * index, offset);
        self.table(offset, size, revision);
    }
}

pub fn build(shape: Shape) -> Image {
    let mut rom = Image([0; SIZE]);
    rom.bytes(0, &[0x55, 0xaa, (SIZE / 512) as u8]);
    rom.bytes(0x2f, &[1]); // the number of strings
    rom.bytes(0x30, b" 761295520");
    rom.u16(0x48, ROM_HEADER);
    rom.u16(0x6e, PART_NUMBER);
    rom.bytes(
        PART_NUMBER,
        format!("113-VGPU-001\0\r\nvgpu {} model\0", shape.chip.name).as_bytes(),
    );

    rom.table(ROM_HEADER, 0x28, [2, 2]);
    rom.bytes(ROM_HEADER + 4, b"ATOM");
    rom.u16(ROM_HEADER + 0x1e, COMMAND_LIST);
    rom.u16(ROM_HEADER + 0x20, DATA_LIST);

    const END_OF_TABLE: u8 = 91;
    rom.table(COMMAND_LIST, 4 + 2 * 81, [2, 1]);
    rom.u16(COMMAND_LIST + 4, ASIC_INIT);
    rom.table(ASIC_INIT, 7, [2, 1]);
    rom.bytes(ASIC_INIT + 6, &[END_OF_TABLE]);

    rom.table(DATA_LIST, 4 + 2 * 35, [2, 1]);

    rom.data_table(4, FIRMWARE_INFO, 72, [3, 1]);
    rom.u32(FIRMWARE_INFO + 8, 100 * shape.chip.engine_clock_mhz); // engine clock, in 10 kHz
    rom.u32(FIRMWARE_INFO + 12, 160_000); // memory clock
    rom.u32(FIRMWARE_INFO + 24, BIOS_SCRATCH_0);

    rom.data_table(8, SMU_INFO, 28, [3, 1]);
    rom.u32(SMU_INFO + 16, 100 * shape.chip.clock_mhz);

    rom.data_table(14, GFX_INFO, 72, [2, 4]);
    // Engines, a reserved byte, CUs in an array, arrays in an engine, back ends, cache channels.
    let (engines, units) = (shape.engines() as u8, shape.units_in(0) as u8);
    rom.bytes(GFX_INFO + 6, &[engines, 0, units, 1, 1, 16]);
    rom.u16(GFX_INFO + 54, 64); // wave size
    rom.u16(GFX_INFO + 56, shape.chip.waves_per_cu as usize / 4); // waves in a SIMD
    rom.u16(GFX_INFO + 58, 64); // LDS in KiB
    rom.bytes(GFX_INFO + 63, &[32]); // scratch slots in a CU
    rom
}
