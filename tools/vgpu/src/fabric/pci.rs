// SPDX-License-Identifier: GPL-2.0

//! PCI configuration space.

use crate::bits::{join, Bits};
use crate::chip::Chip;
use std::ops::Range;

pub const CONFIG_SIZE: usize = 4096;

const AMD: u32 = 0x1002;
const COMMAND: usize = 0x04;
const STATUS: usize = 0x06;
const STATUS_INTERRUPT: u8 = 1 << 3;
const POWER: usize = 0x50;
const EXPRESS: usize = 0x64;
const DEVICE_CONTROL: usize = EXPRESS + 0x08;
const MSI: usize = 0xa0;

/// A base address register, numbered as in configuration space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bar {
    /// All of VRAM.
    Vram = 0,
    /// The doorbells.
    Doorbells = 2,
    /// The registers.
    Registers = 5,
}

impl Bar {
    pub(crate) const ALL: [Self; 3] = [Self::Vram, Self::Doorbells, Self::Registers];

    pub(crate) fn size(self, vram_size: u64) -> u64 {
        match self {
            Self::Vram => vram_size.next_power_of_two(),
            Self::Doorbells => 2 << 20,
            Self::Registers => 512 << 10,
        }
    }

    fn offset(self) -> usize {
        0x10 + 4 * self as usize
    }
}

/// The part of configuration space that routes the device's own accesses.
#[derive(Default, PartialEq, Eq)]
pub struct BarDecode {
    pub bus_master: bool,
    pub bars: Vec<(Bar, Range<u64>)>,
}

pub struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
    vram_size: u64,
}

impl ConfigSpace {
    pub fn new(chip: &Chip, vram_size: u64, msi: bool) -> Self {
        let mut config = Self {
            bytes: vec![0; CONFIG_SIZE],
            writable: vec![0; CONFIG_SIZE],
            vram_size,
        };
        config.define(0x00, u32::from(chip.device_id) << 16 | AMD, 0);
        config.define(COMMAND, 0x0010_0000, 0x0546); // has capabilities
        config.define(0x08, chip.class, 0);
        config.define(0x0c, 0, 0xff);
        config.define(0x2c, 0x1100_1af4, 0); // a subsystem that no real board has
        config.define(0x34, POWER as u32, 0);
        config.define(0x3c, 0x0100, 0xff); // INTA

        for bar in Bar::ALL {
            let mask = !(bar.size(vram_size) - 1);
            if bar == Bar::Registers {
                config.define(bar.offset(), 0, mask as u32);
            } else {
                config.define(bar.offset(), 0xc, mask as u32); // 64 bits, prefetchable
                config.define(bar.offset() + 4, 0, (mask >> 32) as u32);
            }
        }

        config.define(POWER, 0x0003_0001 | (EXPRESS as u32) << 8, 0);
        config.define(POWER + 4, 0x8, 0x3); // no reset on leaving D3

        let next = if msi { MSI as u32 } else { 0 };
        config.define(EXPRESS, 0x0002_0010 | next << 8, 0); // endpoint, version 2
        config.define(EXPRESS + 0x04, 0x1000_8020, 0); // function level reset
        config.define(DEVICE_CONTROL, 0x2810, 0x7fff);
        config.define(EXPRESS + 0x0c, 0x0104, 0); // 16 GT/s, x16
        config.define(EXPRESS + 0x10, 0x0104_0000, 0xcb);
        config.define(EXPRESS + 0x28, 0x40, 0x5f); // atomic requests are enabled
        config.define(EXPRESS + 0x2c, 0x1e, 0);

        if msi {
            config.define(MSI, 0x0080_0005, 0x0071_0000); // one vector, 64-bit address
            config.define(MSI + 4, 0, !3);
            config.define(MSI + 8, 0, !0);
            config.define(MSI + 12, 0, 0xffff);
        }
        config
    }

    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
        self.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
    }

    fn dword(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|i| self.bytes[offset + i]))
    }

    pub fn read(&self, offset: usize, data: &mut [u8], intx_pending: bool) {
        for (i, byte) in data.iter_mut().enumerate() {
            let at = offset.saturating_add(i);
            *byte = self.bytes.get(at).copied().unwrap_or(0xff);
            if at == STATUS && intx_pending {
                *byte |= STATUS_INTERRUPT;
            }
        }
    }

    /// Returns whether the write asks for a function level reset.
    pub fn write(&mut self, offset: usize, data: &[u8]) -> bool {
        let mut reset = false;
        for (at, &byte) in (offset.min(CONFIG_SIZE)..CONFIG_SIZE).zip(data) {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | byte & self.writable[at];
            reset |= at == DEVICE_CONTROL + 1 && byte & 0x80 != 0;
        }
        reset
    }

    /// The BARs keep their values: QEMU answers reads of them itself, so the guest would not
    /// notice that they need restoring.
    pub fn reset(&mut self) {
        self.bytes[COMMAND..STATUS].fill(0);
    }

    pub fn intx_disabled(&self) -> bool {
        self.dword(COMMAND).bit(10)
    }

    pub fn decode(&self) -> BarDecode {
        let command = self.dword(COMMAND);
        let placed = |bar: Bar| {
            let wide = bar != Bar::Registers;
            let high = if wide {
                self.dword(bar.offset() + 4)
            } else {
                0
            };
            let start = join(self.dword(bar.offset()) & !0xf, high);
            let end = start.saturating_add(bar.size(self.vram_size));
            (command.bit(1) && start != 0).then_some((bar, start..end))
        };
        BarDecode {
            bus_master: command.bit(2),
            bars: Bar::ALL.into_iter().filter_map(placed).collect(),
        }
    }
}
