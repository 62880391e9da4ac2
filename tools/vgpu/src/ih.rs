// SPDX-License-Identifier: GPL-2.0

//! The interrupt handler block: ring 0, which carries every interrupt's cause to the driver.

use crate::bits::{join, split, Bits};
use crate::chip;
use crate::fault::Kind;
use crate::gpu::Gpu;
use crate::memory::{HubId, Space};
use crate::regs::*;
use std::collections::VecDeque;

pub const ENTRY_BYTES: u32 = 32;
/// IH_RB_WPTR has room for no larger ring.
const MAX_RING_BYTES: u32 = 256 << 10;
/// How many entries a stalled ring holds back before it counts as overflowed.
const MAX_HELD: usize = 1 << 16;
const OVERFLOW_CLEAR: u32 = 1 << 31;

pub mod client {
    pub const SDMA: [u8; 5] = [0x08, 0x09, 0x01, 0x04, 0x05];
    pub const SE0SH: u8 = 0x0a;
    pub const VMC: u8 = 0x12;
    pub const GRBM_CP: u8 = 0x14;
    pub const UTCL2: u8 = 0x1b;
}

pub mod source {
    pub const VM_FAULT: u8 = 0;
    pub const END_OF_PIPE: u8 = 181;
    pub const BAD_OPCODE: u8 = 183;
    pub const SDMA_TRAP: u8 = 224;
    pub const SHADER_MESSAGE: u8 = 239;
    pub const SDMA_ILLEGAL_PACKET: u8 = 247;
}

/// An entry as it lies in the ring.
pub type Words = [u32; 8];

/// What a block has to tell the driver.
pub struct Entry {
    pub client: u8,
    pub source: u8,
    pub ring: u8,
    pub space: Space,
    pub context: [u32; 2],
}

impl Entry {
    pub fn end_of_pipe(space: Space, ring: u8, context: u32) -> Self {
        Self {
            client: client::GRBM_CP,
            source: source::END_OF_PIPE,
            ring,
            space,
            context: [context, 0],
        }
    }

    pub fn encode(&self, pasid: u16) -> Words {
        let origin = self.space.vmid | u8::from(self.space.hub == HubId::Mm) << 7;
        let first = u32::from_le_bytes([self.client, self.source, self.ring, origin]);
        let [low, high] = split(chip::clock().bits(47, 0));
        let [context0, context1] = self.context;
        [first, low, high, pasid.into(), context0, context1, 0, 0]
    }
}

#[derive(Default)]
pub struct Ring {
    registers: [u32; 8],
    overflow: bool,
    /// An MSI has gone out, and the driver has not written RPTR since.
    disarmed: bool,
    held: VecDeque<Words>,
    held_too_many: bool,
}

impl Ring {
    fn get(&self, index: u32) -> u32 {
        self.registers[(index - IH_RB_CNTL) as usize]
    }

    fn set(&mut self, index: u32, value: u32) {
        self.registers[(index - IH_RB_CNTL) as usize] = value;
    }

    pub fn read(&self, index: u32) -> u32 {
        self.get(index) | u32::from(index == IH_RB_WPTR && self.overflow)
    }

    fn control(&self, bit: u32) -> bool {
        self.get(IH_RB_CNTL).bit(bit)
    }

    pub fn enabled(&self) -> bool {
        self.control(0)
    }

    fn bytes(&self) -> u32 {
        (4u64 << self.get(IH_RB_CNTL).bits(5, 1)).clamp(64, MAX_RING_BYTES.into()) as u32
    }

    fn pointer(&self, index: u32) -> u32 {
        self.get(index) % self.bytes() / ENTRY_BYTES * ENTRY_BYTES
    }

    fn pointers_meet(&self) -> bool {
        self.pointer(IH_RB_RPTR) == self.pointer(IH_RB_WPTR)
    }

    pub fn wants_service(&self) -> bool {
        const ENABLE_INTR: u32 = 17;
        self.enabled() && self.control(ENABLE_INTR) && (self.overflow || !self.pointers_meet())
    }

    /// With RPTR_REARM, each write of RPTR allows one MSI.
    pub fn take_msi_credit(&mut self) -> bool {
        const RPTR_REARM: u32 = 21;
        let allowed = self.wants_service() && !(self.disarmed && self.control(RPTR_REARM));
        self.disarmed |= allowed;
        allowed
    }

    pub fn doorbell(&self) -> Option<u32> {
        let control = self.get(IH_DOORBELL_RPTR);
        control.bit(28).then_some(control.bits(25, 0))
    }
}

impl Gpu {
    pub fn write_ih_register(&mut self, index: u32, value: u32) {
        let was_waiting = self.ih.wants_service();
        match index {
            IH_RB_CNTL => {
                self.ih.set(index, value & !OVERFLOW_CLEAR);
                self.ih.disarmed &= self.ih.enabled();
                if value & OVERFLOW_CLEAR != 0 && std::mem::take(&mut self.ih.overflow) {
                    self.publish_ih_wptr();
                }
            }
            IH_RB_WPTR => self.ih.set(index, value & !3),
            IH_RB_RPTR => {
                self.ih.set(index, value);
                self.ih.disarmed = false;
            }
            _ => self.ih.set(index, value),
        }
        if index == IH_RB_RPTR || !was_waiting {
            self.signal();
        }
    }

    /// The process that the driver says is in `space`.
    pub fn pasid(&self, space: Space) -> u16 {
        let table = match space.hub {
            HubId::Gfx => IH_VMID_0_LUT,
            HubId::Mm => IH_VMID_0_LUT_MM,
        };
        self.registers.get(table + u32::from(space.vmid)) as u16
    }

    pub fn interrupt(&mut self, entry: Entry) {
        self.post([entry.encode(self.pasid(entry.space))]);
    }

    /// Writes entries to the ring, then the write pointer, then interrupts.
    pub fn post(&mut self, entries: impl IntoIterator<Item = Words>) {
        if !self.ih.enabled() {
            return;
        }
        if self.faults.is_set(Kind::StallIh) {
            self.ih.held.extend(entries);
            self.ih.held_too_many |= self.ih.held.len() > MAX_HELD;
            self.ih.held.truncate(MAX_HELD);
            return;
        }
        for words in entries {
            self.counters.ih_entries += 1;
            self.append_to_ih(words);
            if self.faults.strikes(Kind::OverflowIh) {
                self.flood_ih();
            }
        }
        self.publish_ih_wptr();
        self.signal();
    }

    /// Delivers what a stalled ring held back.
    pub fn release_held_entries(&mut self) {
        let held = std::mem::take(&mut self.ih.held);
        if held.is_empty() {
            return;
        }
        if std::mem::take(&mut self.ih.held_too_many) {
            self.flood_ih();
        }
        self.post(held);
    }

    /// Overwrites the whole ring with entries that concern nobody.
    fn flood_ih(&mut self) {
        let filler = Entry::end_of_pipe(Space::KERNEL, 0, 0).encode(0);
        for _ in 0..self.ih.bytes() / ENTRY_BYTES {
            self.append_to_ih(filler);
        }
    }

    fn append_to_ih(&mut self, words: Words) {
        const WPTR_OVERFLOW_ENABLE: u32 = 16;
        let base = join(self.ih.get(IH_RB_BASE), self.ih.get(IH_RB_BASE_HI)).bits(39, 0) << 8;
        let wptr = self.ih.pointer(IH_RB_WPTR);
        if let Some(slot) = self.bus_memory(base + u64::from(wptr), ENTRY_BYTES as usize) {
            slot.write(words.map(u32::to_le_bytes).as_flattened());
        }
        self.ih
            .set(IH_RB_WPTR, (wptr + ENTRY_BYTES) % self.ih.bytes());
        if self.ih.pointers_meet() && !self.ih.overflow {
            self.counters.ih_overflows += 1;
            self.ih.overflow = self.ih.control(WPTR_OVERFLOW_ENABLE);
        }
    }

    fn publish_ih_wptr(&mut self) {
        const WPTR_WRITEBACK_ENABLE: u32 = 8;
        if !self.ih.enabled() || !self.ih.control(WPTR_WRITEBACK_ENABLE) {
            return;
        }
        let low = self.ih.get(IH_RB_WPTR_ADDR_LO) & !3;
        let high = self.ih.get(IH_RB_WPTR_ADDR_HI).bits(15, 0);
        let value = self.garble(Kind::GarbageWptr, self.ih.read(IH_RB_WPTR));
        if let Some(word) = self.bus_memory(join(low, high), 4) {
            word.write(&value.to_le_bytes());
        }
    }
}
