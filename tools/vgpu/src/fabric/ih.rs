// SPDX-License-Identifier: GPL-2.0

//! The interrupt handler block: ring 0, which carries every interrupt's cause to the driver.

use super::instruments::fault::Kind;
use super::instruments::Instruments;
use super::irq::{Line, Lines};
use super::memory::{HubId, Memory, Physical, Target, VmContext};
use crate::bits::{join, split, Bits};
use crate::chip::regs::*;
use crate::chip::{Chip, VMIDS};
use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use vgpu_shader::Access;

const ENTRY_BYTES: u32 = 32;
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
pub struct IvEntry {
    pub client: u8,
    pub source: u8,
    pub ring: u8,
    pub vm: VmContext,
    pub context: [u32; 3],
}

impl IvEntry {
    pub fn end_of_pipe(vm: VmContext, ring: u8, context: u32) -> Self {
        Self {
            client: client::GRBM_CP,
            source: source::END_OF_PIPE,
            ring,
            vm,
            context: [context, 0, 0],
        }
    }

    fn encode(&self, chip: &Chip, pasid: u16) -> Words {
        let first = u32::from_le_bytes([self.client, self.source, self.ring, 0])
            .with_bits(27, 24, self.vm.vmid)
            .with_bit(31, self.vm.hub == HubId::Mm);
        let [low, high] = split(chip.clock().bits(47, 0));
        let [id0, id1, id2] = self.context;
        // Node 0 is the die with the memory hub and SDMA, and the XCCs on it follow.
        let node = match self.vm.hub {
            HubId::Gfx(xcc) if chip.xccs > 1 => 1 + xcc,
            _ => 0,
        };
        [
            first,
            low,
            high,
            u32::from(pasid).with_bits(23, 16, node),
            id0,
            id1,
            id2,
            0,
        ]
    }
}

#[derive(Default)]
struct Ring {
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

    fn read(&self, index: u32) -> u32 {
        self.get(index) | u32::from(index == IH_RB_WPTR && self.overflow)
    }

    fn control(&self, bit: u32) -> bool {
        self.get(IH_RB_CNTL).bit(bit)
    }

    fn enabled(&self) -> bool {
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

    fn wants_service(&self) -> bool {
        const ENABLE_INTR: u32 = 17;
        self.enabled() && self.control(ENABLE_INTR) && (self.overflow || !self.pointers_meet())
    }

    /// With RPTR_REARM, each write of RPTR allows one MSI.
    fn take_msi_credit(&mut self) -> bool {
        const RPTR_REARM: u32 = 21;
        let allowed = self.wants_service() && !(self.disarmed && self.control(RPTR_REARM));
        self.disarmed |= allowed;
        allowed
    }
}

/// The ring, and the lines that announce its entries.
pub struct Ih {
    memory: Arc<Memory>,
    ring: Ring,
    /// IH_VMID_n_LUT, and then IH_VMID_n_LUT_MM.
    pasids: [u32; 2 * VMIDS],
    lines: Lines,
}

impl Ih {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self {
            memory,
            ring: Ring::default(),
            pasids: Default::default(),
            lines: Lines::default(),
        }
    }

    /// The lines stay connected.
    pub fn reset(&mut self) {
        (self.ring, self.pasids) = Default::default();
    }

    /// Whether `index` is a register for [`Self::read`] and [`Self::write`].
    pub fn has_register(index: u32) -> bool {
        (IH_RB_CNTL..=IH_DOORBELL_RPTR).contains(&index)
            || index.wrapping_sub(IH_VMID_0_LUT) < 2 * VMIDS as u32
    }

    pub fn read(&self, index: u32) -> u32 {
        match index {
            ..IH_RB_CNTL => self.pasids[(index - IH_VMID_0_LUT) as usize],
            _ => self.ring.read(index),
        }
    }

    pub fn write(&mut self, instruments: &mut Instruments, index: u32, value: u32) {
        let ring = &mut self.ring;
        let was_waiting = ring.wants_service();
        match index {
            ..IH_RB_CNTL => return self.pasids[(index - IH_VMID_0_LUT) as usize] = value,
            IH_RB_CNTL => {
                ring.set(index, value & !OVERFLOW_CLEAR);
                ring.disarmed &= ring.enabled();
                if value & OVERFLOW_CLEAR != 0 && std::mem::take(&mut ring.overflow) {
                    self.publish_wptr(instruments);
                }
            }
            IH_RB_WPTR => ring.set(index, value & !3),
            IH_RB_RPTR => {
                ring.set(index, value);
                ring.disarmed = false;
            }
            _ => ring.set(index, value),
        }
        if index == IH_RB_RPTR || !was_waiting {
            self.signal(instruments);
        }
    }

    /// The entry as it is now, for the process with `pasid`.
    pub fn encode(&self, entry: &IvEntry, pasid: u16) -> Words {
        entry.encode(self.memory.shape.chip, pasid)
    }

    pub fn enabled(&self) -> bool {
        self.ring.enabled()
    }

    /// The doorbell that stands for IH_RB_RPTR.
    pub fn doorbell(&self) -> Option<u32> {
        let control = self.ring.get(IH_DOORBELL_RPTR);
        control.bit(28).then_some(control.bits(25, 0))
    }

    /// The process that the driver says is in `vm`.
    pub fn pasid(&self, vm: VmContext) -> u16 {
        let table = match vm.hub {
            HubId::Gfx(_) => IH_VMID_0_LUT,
            HubId::Mm => IH_VMID_0_LUT_MM,
        };
        self.read(table + u32::from(vm.vmid)) as u16
    }

    /// Writes entries to the ring, then the write pointer, then interrupts.
    pub fn post(
        &mut self,
        instruments: &mut Instruments,
        entries: impl IntoIterator<Item = Words>,
    ) {
        let ring = &mut self.ring;
        if !ring.enabled() {
            return;
        }
        if instruments.faults.is_set(Kind::StallIh) {
            ring.held.extend(entries);
            ring.held_too_many |= ring.held.len() > MAX_HELD;
            ring.held.truncate(MAX_HELD);
            return;
        }
        for words in entries {
            instruments.counters.ih_entries += 1;
            self.append(instruments, words);
            if instruments.faults.strikes(Kind::OverflowIh) {
                self.flood(instruments);
            }
        }
        self.publish_wptr(instruments);
        self.signal(instruments);
    }

    /// Delivers what a stalled ring held back.
    pub fn release_held_entries(&mut self, instruments: &mut Instruments) {
        let held = std::mem::take(&mut self.ring.held);
        if held.is_empty() {
            return;
        }
        if std::mem::take(&mut self.ring.held_too_many) {
            self.flood(instruments);
        }
        self.post(instruments, held);
    }

    /// Overwrites the whole ring with entries that concern nobody.
    fn flood(&mut self, instruments: &mut Instruments) {
        let filler =
            IvEntry::end_of_pipe(VmContext::KERNEL, 0, 0).encode(self.memory.shape.chip, 0);
        for _ in 0..self.ring.bytes() / ENTRY_BYTES {
            self.append(instruments, filler);
        }
    }

    fn append(&mut self, instruments: &mut Instruments, words: Words) {
        const WPTR_OVERFLOW_ENABLE: u32 = 16;
        let base = join(self.ring.get(IH_RB_BASE), self.ring.get(IH_RB_BASE_HI)).bits(39, 0) << 8;
        let wptr = self.ring.pointer(IH_RB_WPTR);
        let bytes = words.map(u32::to_le_bytes);
        self.store(instruments, base + u64::from(wptr), bytes.as_flattened());

        let ring = &mut self.ring;
        ring.set(IH_RB_WPTR, (wptr + ENTRY_BYTES) % ring.bytes());
        if ring.pointers_meet() && !ring.overflow {
            instruments.counters.ih_overflows += 1;
            ring.overflow = ring.control(WPTR_OVERFLOW_ENABLE);
        }
    }

    fn publish_wptr(&self, instruments: &mut Instruments) {
        const WPTR_WRITEBACK_ENABLE: u32 = 8;
        let ring = &self.ring;
        if !ring.enabled() || !ring.control(WPTR_WRITEBACK_ENABLE) {
            return;
        }
        let low = ring.get(IH_RB_WPTR_ADDR_LO) & !3;
        let high = ring.get(IH_RB_WPTR_ADDR_HI).bits(15, 0);
        let value = instruments.garble(Kind::GarbageWptr, ring.read(IH_RB_WPTR));
        self.store(instruments, join(low, high), &value.to_le_bytes());
    }

    /// The ring is at a bus address, which no hub translates.
    fn store(&self, instruments: &mut Instruments, address: u64, data: &[u8]) {
        let at = Physical::Bus(address);
        match self
            .memory
            .resolver()
            .resolve(at, data.len(), Access::Write)
        {
            Ok(Target::Memory(memory)) => memory.write(data),
            _ => instruments.counters.note_bus_fault(at),
        }
    }

    /// Tells the guest that the ring holds entries it has not been told of.
    fn signal(&mut self, instruments: &mut Instruments) {
        if !self.lines.uses_msi() {
            self.lines.renew_intx();
            self.update_intx(instruments);
        } else if self.ring.take_msi_credit() {
            self.lines.send_msi(instruments);
        }
    }

    /// Starts or stops delivery on `line`.
    pub fn connect(&mut self, instruments: &mut Instruments, line: Line, event: Option<File>) {
        self.lines.connect(line, event);
        self.update_intx(instruments);
    }

    pub fn mask_intx(&mut self, instruments: &mut Instruments, masked: bool) {
        self.lines.mask_intx(masked);
        self.update_intx(instruments);
    }

    /// Follows the bit of that name in configuration space.
    pub fn disable_intx(&mut self, instruments: &mut Instruments, disabled: bool) {
        self.lines.disable_intx(disabled);
        self.update_intx(instruments);
    }

    /// Raises INTx, whatever the ring holds.
    pub fn raise_intx(&mut self, instruments: &mut Instruments) {
        self.lines.raise_intx(instruments);
    }

    pub fn intx_pending(&self) -> bool {
        !self.lines.uses_msi() && self.ring.wants_service()
    }

    fn update_intx(&mut self, instruments: &mut Instruments) {
        if self.intx_pending() {
            self.lines.assert_intx(instruments);
        }
    }
}
