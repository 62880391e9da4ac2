// SPDX-License-Identifier: GPL-2.0

//! One SDMA queue: its registers, and how far it has come.

use crate::bits::{join, pair, split, Bits};
use crate::chip::regs::*;
use crate::engine::hqd::MapQueues;
use crate::fabric::ih::{client, source, IvEntry};
use crate::fabric::instruments::journal::{Origin, Step};
use crate::fabric::memory::{HubId, VmContext};
use crate::fabric::{Fabric, Stall};

pub const USER_QUEUES: usize = 8;
pub const USER_QUEUE_STRIDE: u32 = SDMA0_RLC1_RB_CNTL - SDMA0_RLC0_RB_CNTL;
pub const MQD_DWORDS: usize = 128;

const RB_ENABLE: u32 = 0;
const DOORBELL_ENABLE: u32 = 28;
const MIDCMD_DATA_VALID: u32 = 0;
const MIDCMD_ALLOW_PREEMPT: u32 = 8;
/// An MQD starts with the registers from RB_CNTL to RB_RPTR_ADDR_LO.
const MQD_REGISTERS: usize = (SDMA0_GFX_RB_RPTR_ADDR_LO - SDMA0_GFX_RB_CNTL + 1) as usize;
/// The registers that a queue changes as it runs, and their dwords in `struct v9_sdma_mqd`.
const CONTEXT: [(u32, usize); 8] = [
    (SDMA0_GFX_RB_RPTR, 3),
    (SDMA0_GFX_RB_RPTR_HI, 4),
    (SDMA0_GFX_RB_WPTR, 5),
    (SDMA0_GFX_RB_WPTR + 1, 6),
    (SDMA0_GFX_IB_OFFSET, 12),
    (SDMA0_GFX_MIDCMD_DATA0, 32),
    (SDMA0_GFX_MIDCMD_DATA1, 33),
    (SDMA0_GFX_MIDCMD_CNTL, 41),
];

/// A place for a queue. Ring 0 of each engine is the kernel's.
#[derive(Clone, Copy)]
pub struct SdmaSlot {
    pub(super) engine: usize,
    pub(super) ring: usize,
}

impl SdmaSlot {
    pub(super) const RINGS: usize = 1 + USER_QUEUES;

    pub fn nth(index: usize) -> Self {
        Self {
            engine: index / Self::RINGS,
            ring: index % Self::RINGS,
        }
    }

    pub fn is_kernel_ring(self) -> bool {
        self.ring == 0
    }
}

/// The indirect buffer that a queue is executing. IB_OFFSET says how far it has come.
#[derive(Clone, Copy)]
pub struct IndirectBuffer {
    pub vm: VmContext,
    pub address: u64,
    pub dwords: u64,
}

/// Where a packet is to be fetched: at dword `index` of a ring or an indirect buffer.
pub struct Source {
    pub vm: VmContext,
    /// The address, and the size in dwords.
    pub ring: (u64, u64),
    pub index: u64,
    /// The dwords from there on that have been submitted.
    pub available: u64,
}

pub struct Queue {
    slot: SdmaSlot,
    registers: [u32; USER_QUEUE_STRIDE as usize],
    /// RB_CNTL as it was when the queue was enabled. A packet that outlasts the enable bit must
    /// not end in another address space.
    control: u32,
    indirect: Option<IndirectBuffer>,
    poll_wptr: bool,
    /// The queue met a fault or a bad packet. It tries again when it is next enabled.
    stopped: bool,
    /// The packet has been tried, and waits for a page.
    pub stalled: bool,
}

fn position(index: u32) -> usize {
    (index - SDMA0_GFX_RB_CNTL) as usize
}

impl Queue {
    pub fn new(slot: SdmaSlot) -> Self {
        Self {
            slot,
            registers: [0; USER_QUEUE_STRIDE as usize],
            control: 0,
            indirect: None,
            poll_wptr: false,
            stopped: false,
            stalled: false,
        }
    }

    pub fn slot(&self) -> SdmaSlot {
        self.slot
    }

    fn get(&self, index: u32) -> u32 {
        self.registers[position(index)]
    }

    fn set(&mut self, index: u32, value: u32) {
        self.registers[position(index)] = value;
    }

    fn set_bit(&mut self, index: u32, bit: u32, value: bool) {
        self.set(index, self.get(index).with_bit(bit, value));
    }

    fn get_pair(&self, index: u32) -> u64 {
        pair(&self.registers, position(index))
    }

    fn set_pair(&mut self, index: u32, value: u64) {
        self.registers[position(index)..][..2].copy_from_slice(&split(value));
    }

    pub fn read(&self, index: u32) -> u32 {
        const IDLE: u32 = 2;
        match index {
            SDMA0_GFX_CONTEXT_STATUS => 0u32.with_bit(IDLE, !self.has_work()),
            _ => self.get(index),
        }
    }

    pub fn write(&mut self, fabric: &mut Fabric, index: u32, value: u32) {
        let was_enabled = self.enabled();
        self.set(index, value);
        if index == SDMA0_GFX_RB_RPTR {
            self.leave_packet();
        } else if self.enabled() && !was_enabled {
            (self.control, self.indirect, self.stopped) = (value, None, false);
            self.poll_wptr = self.get(SDMA0_GFX_RB_WPTR_POLL_CNTL).bit(0);
            fabric.counters().queue_maps += 1;
        } else if was_enabled && !self.enabled() {
            fabric.count_preemption(self.vm());
        }
    }

    pub fn doorbell(&self) -> u32 {
        self.get(SDMA0_GFX_DOORBELL_OFFSET).bits(27, 2)
    }

    pub fn ring_doorbell(&mut self, index: u32, value: u64) {
        if self.get(SDMA0_GFX_DOORBELL).bit(DOORBELL_ENABLE) && self.doorbell() == index {
            self.set_pair(SDMA0_GFX_RB_WPTR, value);
        }
    }

    /// Loads the queue from the `image` of an MQD, and enables it.
    pub fn map(&mut self, fabric: &mut Fabric, image: &[u32], mapping: MapQueues, vmid: u8) {
        let [poll_low, poll_high] = split(mapping.wptr_address);
        self.registers[..MQD_REGISTERS].copy_from_slice(&image[..MQD_REGISTERS]);
        for (register, dword) in CONTEXT {
            self.set(register, image[dword]);
        }
        self.set_bit(SDMA0_GFX_MIDCMD_CNTL, MIDCMD_ALLOW_PREEMPT, true);
        self.set(SDMA0_GFX_RB_CNTL, 0);
        self.set(SDMA0_GFX_DOORBELL, 1 << DOORBELL_ENABLE);
        self.set(
            SDMA0_GFX_DOORBELL_OFFSET,
            0u32.with_bits(27, 2, mapping.doorbell),
        );
        self.set(SDMA0_GFX_RB_WPTR_POLL_CNTL, 1);
        self.set(SDMA0_GFX_RB_WPTR_POLL_ADDR_LO, poll_low);
        self.set(SDMA0_GFX_RB_WPTR_POLL_ADDR_HI, poll_high);
        let control = image[0].with_bits(27, 24, vmid).with_bit(RB_ENABLE, true);
        self.write(fabric, SDMA0_GFX_RB_CNTL, control);
    }

    /// Disables the queue. Once it has stopped, brings its MQD up to date and returns true.
    pub fn unmap(&mut self, fabric: &mut Fabric, mqd: u64) -> bool {
        let control = self.get(SDMA0_GFX_RB_CNTL).with_bit(RB_ENABLE, false);
        self.write(fabric, SDMA0_GFX_RB_CNTL, control);
        if self.has_work() {
            return false;
        }
        self.set(SDMA0_GFX_DOORBELL, 0);
        // The fault has been raised, and the queue is off all the same.
        let _ = CONTEXT.iter().try_for_each(|&(register, dword)| {
            fabric.write_u32(
                VmContext::KERNEL,
                mqd + 4 * dword as u64,
                self.get(register),
            )
        });
        true
    }

    fn enabled(&self) -> bool {
        self.get(SDMA0_GFX_RB_CNTL).bit(RB_ENABLE)
    }

    fn vm(&self) -> VmContext {
        VmContext::new(HubId::Mm, self.control.bits(27, 24))
    }

    /// The dwords that have been submitted and not executed.
    pub fn available(&self) -> u64 {
        let wptr = self.get_pair(SDMA0_GFX_RB_WPTR);
        wptr.saturating_sub(self.get_pair(SDMA0_GFX_RB_RPTR)) / 4
    }

    /// A disabled queue finishes the copy that it has begun, unless its driver can resume one.
    pub fn has_work(&self) -> bool {
        let finishes = !self.get(SDMA0_GFX_MIDCMD_CNTL).bit(MIDCMD_ALLOW_PREEMPT);
        !self.stopped
            && match self.enabled() {
                true => self.poll_wptr || self.available() > 0,
                false => finishes && self.progress() > 0,
            }
    }

    /// Reads the write pointer from memory, if that is due, and returns whether it was.
    pub fn poll_wptr(&mut self, fabric: &mut Fabric) -> Result<bool, Stall> {
        if self.poll_wptr {
            let low = self.get(SDMA0_GFX_RB_WPTR_POLL_ADDR_LO);
            let address = join(low, self.get(SDMA0_GFX_RB_WPTR_POLL_ADDR_HI));
            self.set_pair(SDMA0_GFX_RB_WPTR, fabric.read_u64(self.vm(), address)?);
        }
        Ok(std::mem::take(&mut self.poll_wptr))
    }

    /// Where the next packet is, and whether that is in an indirect buffer.
    pub fn next_packet(&self) -> (Source, bool) {
        let source = match self.indirect {
            Some(buffer) => {
                let index = self.get(SDMA0_GFX_IB_OFFSET).bits(21, 2).into();
                Source {
                    vm: buffer.vm,
                    ring: (buffer.address, buffer.dwords),
                    index,
                    available: buffer.dwords.saturating_sub(index),
                }
            }
            None => {
                let base = self.get_pair(SDMA0_GFX_RB_BASE).bits(39, 0) << 8;
                Source {
                    vm: self.vm(),
                    ring: (base, 1 << self.control.bits(5, 1)),
                    index: self.get_pair(SDMA0_GFX_RB_RPTR) / 4,
                    available: self.available(),
                }
            }
        };
        (source, self.indirect.is_some())
    }

    /// Goes on in `buffer`, at IB_OFFSET. Buffers do not nest.
    pub fn call(&mut self, buffer: IndirectBuffer) -> Result<(), Stall> {
        if self.indirect.is_some() {
            return Err(Stall::BadPacket);
        }
        self.indirect = Some(buffer);
        Ok(())
    }

    /// The bytes of the current copy or fill that are done.
    pub fn progress(&self) -> u64 {
        match self.get(SDMA0_GFX_MIDCMD_CNTL).bit(MIDCMD_DATA_VALID) {
            true => self.get_pair(SDMA0_GFX_MIDCMD_DATA0),
            false => 0,
        }
    }

    pub fn set_progress(&mut self, bytes: u64) {
        self.set_bit(SDMA0_GFX_MIDCMD_CNTL, MIDCMD_DATA_VALID, bytes > 0);
        self.set_pair(SDMA0_GFX_MIDCMD_DATA0, bytes);
    }

    /// Forgets how far the packet at the read pointer had come.
    fn leave_packet(&mut self) {
        self.indirect = None;
        self.set(SDMA0_GFX_IB_OFFSET, 0);
        self.set_progress(0);
    }

    /// Moves past a packet that lies within the indirect buffer.
    pub fn consume_in_buffer(&mut self, dwords: u32) {
        let done = self.get(SDMA0_GFX_IB_OFFSET).bits(21, 2) + dwords;
        self.set(SDMA0_GFX_IB_OFFSET, 0u32.with_bits(21, 2, done));
    }

    /// Moves past a packet of the ring.
    pub fn consume(&mut self, fabric: &mut Fabric, dwords: u64) -> Result<(), Stall> {
        const RPTR_WRITEBACK_ENABLE: u32 = 12;
        let rptr = self.get_pair(SDMA0_GFX_RB_RPTR).wrapping_add(4 * dwords);
        self.set_pair(SDMA0_GFX_RB_RPTR, rptr);
        self.leave_packet();
        if !self.control.bit(RPTR_WRITEBACK_ENABLE) {
            return Ok(());
        }
        let low = self.get(SDMA0_GFX_RB_RPTR_ADDR_LO) & !3;
        let address = join(low, self.get(SDMA0_GFX_RB_RPTR_ADDR_HI));
        fabric.write_u64(self.vm(), address, rptr)
    }

    pub fn stop(&mut self, fabric: &mut Fabric, why: Stall) {
        self.stopped = true;
        if why == Stall::BadPacket {
            fabric.counters().unknown_packets += 1;
            self.interrupt(fabric, source::SDMA_ILLEGAL_PACKET, 0);
        }
    }

    pub fn interrupt(&self, fabric: &mut Fabric, source: u8, context: u32) {
        const USER_RING_ID: u8 = 2;
        fabric.interrupt(IvEntry {
            client: client::SDMA[self.slot.engine],
            source,
            ring: if self.slot.is_kernel_ring() {
                0
            } else {
                USER_RING_ID
            },
            vm: self.vm(),
            context: [context, 0, 0],
        });
    }

    /// Tells the journal of a packet that was fetched from `vm`.
    pub fn log(&self, fabric: &mut Fabric, vm: VmContext, step: Step) {
        let origin = Origin {
            vm,
            doorbell: self.doorbell(),
            packet: Some(self.get_pair(SDMA0_GFX_RB_RPTR)),
        };
        fabric.log_step(origin, step);
    }
}
