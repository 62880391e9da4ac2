// SPDX-License-Identifier: GPL-2.0

//! A slot's hardware queue descriptor: the registers, and their image in memory, the MQD.

use super::queue::Queue;
use super::Slot;
use crate::bits::{pair, split, Bits};
use crate::fault::Kind;
use crate::gpu::{Gpu, Stall};
use crate::memory::{HubId, Space};
use crate::regs::*;

const REGISTERS: usize = (CP_HQD_PQ_WPTR_HI - CP_MQD_BASE_ADDR + 1) as usize;
/// Where the registers' image starts in an MQD, in bytes.
const MQD_REGISTERS: u64 = 128 * 4;
pub const DWORDS_PER_AQL_PACKET: u64 = 16;
const DOORBELL_EN: u32 = 30;
const QUEUE_IDLE: u32 = 30;

/// The registers that a queue changes as it runs. Last comes the one that drivers wait for.
const WRITTEN_BACK: [u32; 8] = [
    CP_HQD_PQ_RPTR,
    CP_HQD_PQ_WPTR_LO,
    CP_HQD_PQ_WPTR_HI,
    CP_HQD_HQ_STATUS0,
    CP_HQD_CNTL_STACK_OFFSET,
    CP_HQD_WG_STATE_OFFSET,
    CP_HQD_DEQUEUE_REQUEST,
    CP_HQD_ACTIVE,
];

/// What happens to the waves of a queue that leaves its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dequeue {
    Drain = 1,
    Reset = 2,
    Save = 3,
}

pub struct Hqd {
    registers: [u32; REGISTERS],
    /// Absent until the queue has started, and while it has its turn.
    pub queue: Option<Box<Queue>>,
    /// Tells each activation from the others.
    pub activation: u64,
    pub poll_wptr: bool,
    /// The next packet is bad or met a fault. It is tried again at the next activation.
    pub stopped: bool,
    /// Work in flight met a fault. Nothing runs until the queue is next activated.
    pub faulted: bool,
    /// The waves have been reset, which no queue can ignore.
    pub killed: bool,
}

impl Default for Hqd {
    fn default() -> Self {
        Self {
            registers: [0; REGISTERS],
            queue: None,
            activation: 0,
            poll_wptr: false,
            stopped: false,
            faulted: false,
            killed: false,
        }
    }
}

fn position(index: u32) -> usize {
    (index - CP_MQD_BASE_ADDR) as usize
}

impl Hqd {
    pub fn get(&self, index: u32) -> u32 {
        self.registers[position(index)]
    }

    pub fn set(&mut self, index: u32, value: u32) {
        self.registers[position(index)] = value;
    }

    pub fn get_pair(&self, index: u32) -> u64 {
        pair(&self.registers, position(index))
    }

    pub fn set_pair(&mut self, index: u32, value: u64) {
        self.registers[position(index)..][..2].copy_from_slice(&split(value));
    }

    /// The dword-aligned address in a pair of registers.
    pub fn address(&self, index: u32) -> u64 {
        self.get_pair(index).bits(47, 2) << 2
    }

    pub fn read(&self, index: u32) -> u32 {
        let value = self.get(index);
        if index != CP_HQD_HQ_STATUS0 {
            return value;
        }
        value & !(1 << QUEUE_IDLE) | u32::from(self.is_idle()) << QUEUE_IDLE
    }

    pub fn is_idle(&self) -> bool {
        match &self.queue {
            Some(queue) => queue.is_idle(self),
            None => !self.active(),
        }
    }

    pub fn active(&self) -> bool {
        self.get(CP_HQD_ACTIVE).bit(0)
    }

    pub fn space(&self) -> Space {
        Space::new(HubId::Gfx, self.get(CP_HQD_VMID))
    }

    pub fn is_aql(&self) -> bool {
        self.get(CP_HQD_AQL_CONTROL).bit(0)
    }

    /// The ring's address, and its size in dwords.
    pub fn ring(&self) -> (u64, u64) {
        let size = self.get(CP_HQD_PQ_CONTROL).bits(5, 0).clamp(4, 29);
        (self.get_pair(CP_HQD_PQ_BASE).bits(39, 0) << 8, 2 << size)
    }

    /// In dwords, also for AQL. It does not wrap.
    pub fn wptr(&self) -> u64 {
        self.get_pair(CP_HQD_PQ_WPTR_LO)
    }

    /// A dword index into BAR2.
    pub fn doorbell(&self) -> u32 {
        self.get(CP_HQD_PQ_DOORBELL_CONTROL).bits(27, 2)
    }

    /// The doorbell's slot among those of its process.
    pub fn doorbell_id(&self) -> u32 {
        self.doorbell().bits(10, 1)
    }

    pub fn listens_to(&self, doorbell: u32) -> bool {
        self.get(CP_HQD_PQ_DOORBELL_CONTROL).bit(DOORBELL_EN) && self.doorbell() == doorbell
    }

    /// An AQL doorbell names the last packet written, and producers may ring out of order.
    pub fn ring_doorbell(&mut self, value: u64) {
        let wptr = if self.is_aql() {
            let end = value.wrapping_add(1).wrapping_mul(DWORDS_PER_AQL_PACKET);
            end.max(self.wptr())
        } else {
            value
        };
        self.set_pair(CP_HQD_PQ_WPTR_LO, wptr);
    }

    pub fn dequeue_request(&self) -> Option<Dequeue> {
        match self.get(CP_HQD_DEQUEUE_REQUEST).bits(2, 0) {
            _ if self.killed => Some(Dequeue::Reset),
            0 => None,
            2 => Some(Dequeue::Reset),
            3 => Some(Dequeue::Save),
            _ => Some(Dequeue::Drain),
        }
    }

    pub fn request_dequeue(&mut self, how: Dequeue) {
        self.set(CP_HQD_DEQUEUE_REQUEST, how as u32);
    }
}

/// The operands of MAP_QUEUES.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub mqd: u64,
    pub doorbell: u32,
    pub wptr_address: u64,
}

impl Gpu {
    pub fn write_hqd_register(&mut self, slot: Slot, index: u32, value: u32) {
        let active = self.cp[slot].active();
        match index {
            CP_HQD_ACTIVE if value.bit(0) && !active => self.activate(slot),
            CP_HQD_ACTIVE if !value.bit(0) && active => self.deactivate(slot),
            CP_HQD_ACTIVE => {}
            CP_HQD_DEQUEUE_REQUEST if !active => {}
            _ => self.cp[slot].set(index, value),
        }
    }

    /// Loads a slot from an MQD and activates it, in the MQD's VMID unless one is given.
    pub(super) fn map_queue(
        &mut self,
        slot: Slot,
        mapping: Mapping,
        vmid: Option<u8>,
    ) -> Result<(), Stall> {
        let at = mapping.mqd.wrapping_add(MQD_REGISTERS);
        let image = self.read_dwords(Space::KERNEL, at, REGISTERS)?;
        let hqd = &mut self.cp[slot];
        hqd.registers.copy_from_slice(&image);
        hqd.set_pair(CP_MQD_BASE_ADDR, mapping.mqd);
        let doorbell = 1 << DOORBELL_EN | mapping.doorbell << 2;
        hqd.set(CP_HQD_PQ_DOORBELL_CONTROL, doorbell);
        if mapping.wptr_address != 0 {
            hqd.set_pair(CP_HQD_PQ_WPTR_POLL_ADDR, mapping.wptr_address);
        }
        if let Some(vmid) = vmid {
            hqd.set(CP_HQD_VMID, vmid.into());
        }
        hqd.poll_wptr = true;
        self.activate(slot);
        Ok(())
    }

    fn activate(&mut self, slot: Slot) {
        self.counters.queue_maps += 1;
        self.code_epoch += 1;
        let hqd = &mut self.cp[slot];
        hqd.set(CP_HQD_ACTIVE, 1);
        hqd.set(CP_HQD_DEQUEUE_REQUEST, 0);
        hqd.activation = self.counters.queue_maps;
        (hqd.stopped, hqd.faulted, hqd.killed) = (false, false, false);
    }

    /// Drops the queue and its waves at once.
    pub(super) fn deactivate(&mut self, slot: Slot) {
        let hqd = &mut self.cp[slot];
        hqd.set(CP_HQD_ACTIVE, 0);
        hqd.set(CP_HQD_DEQUEUE_REQUEST, 0);
        hqd.activation = 0;
        if let Some(queue) = hqd.queue.take().filter(|queue| queue.waves.running() > 0) {
            self.memory.quiesce(1 << queue.space.vmid);
        }
    }

    /// Ends a dequeue: frees the slot, and brings the MQD up to date.
    pub(super) fn unmap_queue(&mut self, slot: Slot) {
        let status = self.cp[slot].read(CP_HQD_HQ_STATUS0);
        self.cp[slot].set(CP_HQD_HQ_STATUS0, status);
        self.deactivate(slot);

        let (space, mqd) = (
            self.cp[slot].space(),
            self.cp[slot].address(CP_MQD_BASE_ADDR),
        );
        if space != Space::KERNEL {
            let pasid = self.pasid(space);
            self.counters.preemptions.count(pasid);
        }
        if mqd != 0 {
            // The fault has been raised, and the slot is free all the same.
            let _ = WRITTEN_BACK.iter().try_for_each(|&index| {
                let at = mqd + MQD_REGISTERS + 4 * position(index) as u64;
                self.write_u32(Space::KERNEL, at, self.cp[slot].get(index))
            });
        }
    }

    /// SPI_COMPUTE_QUEUE_RESET.
    pub fn reset_queue(&mut self, slot: Slot) {
        if self.cp[slot].active() && !self.faults.is_set(Kind::FailQueueReset) {
            self.counters.queue_resets += 1;
            self.cp[slot].killed = true;
        }
    }
}
