// SPDX-License-Identifier: GPL-2.0

//! A slot's hardware queue descriptor: the registers, and their image in memory, the MQD.

use super::cp::Slot;
use super::cwsr::CwsrArea;
use super::queue::{Queue, Setup, DWORDS_PER_AQL_PACKET};
use crate::bits::{pair, split, Bits};
use crate::chip::regs::*;
use crate::fabric::instruments::fault::Kind;
use crate::fabric::memory::{HubId, VmContext};
use crate::fabric::{Fabric, Stall};

const REGISTERS: usize = (CP_HQD_PQ_WPTR_HI - CP_MQD_BASE_ADDR + 1) as usize;
/// Where the registers' image starts in an MQD, in bytes.
const MQD_REGISTERS: u64 = 128 * 4;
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
pub enum DequeueRequest {
    DrainPipe = 1,
    ResetWaves = 2,
    SaveWaves = 3,
}

/// The operands of MAP_QUEUES.
#[derive(Clone, Copy)]
pub struct MapQueues {
    pub mqd: u64,
    pub doorbell: u32,
    pub wptr_address: u64,
}

pub struct Hqd {
    slot: Slot,
    registers: [u32; REGISTERS],
    /// Absent until the queue has started, and while the firmware has it.
    queue: Option<Box<Queue>>,
    /// Tells each activation from the others.
    activation: u64,
    poll_wptr: bool,
    /// The next packet is bad or met a fault. It is tried again at the next activation.
    stopped: bool,
    /// Work in flight met a fault that no trap handler took. Nothing runs until the queue is next activated.
    faulted: bool,
    /// The waves have been reset, which no queue can ignore.
    killed: bool,
}

fn position(index: u32) -> usize {
    (index - CP_MQD_BASE_ADDR) as usize
}

impl Hqd {
    pub(super) fn new(slot: Slot) -> Self {
        Self {
            slot,
            registers: [0; REGISTERS],
            queue: None,
            activation: 0,
            poll_wptr: false,
            stopped: false,
            faulted: false,
            killed: false,
        }
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    pub fn get(&self, index: u32) -> u32 {
        self.registers[position(index)]
    }

    fn set(&mut self, index: u32, value: u32) {
        self.registers[position(index)] = value;
    }

    fn get_pair(&self, index: u32) -> u64 {
        pair(&self.registers, position(index))
    }

    fn set_pair(&mut self, index: u32, value: u64) {
        self.registers[position(index)..][..2].copy_from_slice(&split(value));
    }

    /// The dword-aligned address in a pair of registers.
    pub fn address(&self, index: u32) -> u64 {
        self.get_pair(index).bits(47, 2) << 2
    }

    pub(super) fn read(&self, index: u32) -> u32 {
        let value = self.get(index);
        if index != CP_HQD_HQ_STATUS0 {
            return value;
        }
        value.with_bit(QUEUE_IDLE, self.is_idle())
    }

    pub(super) fn write(&mut self, fabric: &mut Fabric, index: u32, value: u32) {
        let active = self.active();
        match index {
            CP_HQD_ACTIVE if value.bit(0) && !active => self.activate(fabric),
            CP_HQD_ACTIVE if !value.bit(0) && active => self.deactivate(fabric),
            CP_HQD_ACTIVE => {}
            CP_HQD_DEQUEUE_REQUEST if !active => {}
            _ => self.set(index, value),
        }
    }

    pub fn is_idle(&self) -> bool {
        match &self.queue {
            Some(queue) => queue.is_idle(self.wptr()),
            None => !self.active(),
        }
    }

    pub fn active(&self) -> bool {
        self.get(CP_HQD_ACTIVE).bit(0)
    }

    pub fn vm(&self) -> VmContext {
        VmContext::new(HubId::Gfx(self.slot.xcc), self.get(CP_HQD_VMID).bits(3, 0))
    }

    pub fn is_aql(&self) -> bool {
        self.get(CP_HQD_AQL_CONTROL).bit(0)
    }

    /// The ring's address, and its size in dwords.
    fn ring(&self) -> (u64, u64) {
        let size = self.get(CP_HQD_PQ_CONTROL).bits(5, 0).clamp(4, 29);
        (self.get_pair(CP_HQD_PQ_BASE).bits(39, 0) << 8, 2 << size)
    }

    /// In dwords, also for AQL. It does not wrap.
    pub fn wptr(&self) -> u64 {
        self.get_pair(CP_HQD_PQ_WPTR_LO)
    }

    /// A dword index into BAR2.
    fn doorbell(&self) -> u32 {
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
    pub(super) fn ring_doorbell(&mut self, value: u64) {
        let wptr = if self.is_aql() {
            let end = value.wrapping_add(1).wrapping_mul(DWORDS_PER_AQL_PACKET);
            end.max(self.wptr())
        } else {
            value
        };
        self.set_pair(CP_HQD_PQ_WPTR_LO, wptr);
    }

    pub fn dequeue_request(&self) -> Option<DequeueRequest> {
        match self.get(CP_HQD_DEQUEUE_REQUEST).bits(2, 0) {
            _ if self.killed => Some(DequeueRequest::ResetWaves),
            0 => None,
            2 => Some(DequeueRequest::ResetWaves),
            3 => Some(DequeueRequest::SaveWaves),
            _ => Some(DequeueRequest::DrainPipe),
        }
    }

    /// Asks for a dequeue, and returns whether the slot is free already.
    pub fn request_dequeue(&mut self, how: DequeueRequest) -> bool {
        if self.active() {
            self.set(CP_HQD_DEQUEUE_REQUEST, how as u32);
        }
        !self.active()
    }

    /// SPI_COMPUTE_QUEUE_RESET.
    pub(super) fn reset_waves(&mut self, fabric: &mut Fabric) {
        if self.active() && !fabric.instruments.faults.is_set(Kind::FailQueueReset) {
            fabric.counters().queue_resets += 1;
            self.killed = true;
        }
    }

    /// Whether the queue may start another packet.
    pub fn may_fetch(&self) -> bool {
        self.active() && !self.stopped && !self.faulted && self.dequeue_request().is_none()
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Keeps the queue at its next packet.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    pub fn is_faulted(&self) -> bool {
        self.faulted
    }

    /// Freezes the queue's work in flight.
    pub fn fault(&mut self) {
        self.faulted = true;
    }

    pub(super) fn request_wptr_poll(&mut self) {
        self.poll_wptr = true;
    }

    pub fn must_poll_wptr(&self) -> bool {
        self.poll_wptr
    }

    /// Reads the write pointer from memory.
    pub fn poll_wptr(&mut self, fabric: &mut Fabric, queue: &Queue) -> Result<(), Stall> {
        let address = self.address(CP_HQD_PQ_WPTR_POLL_ADDR);
        if address != 0 {
            let unit = if queue.aql { DWORDS_PER_AQL_PACKET } else { 1 };
            let wptr = fabric.read_u64(queue.vm, address)?.wrapping_mul(unit);
            self.set_pair(CP_HQD_PQ_WPTR_LO, wptr);
        }
        self.poll_wptr = false;
        Ok(())
    }

    pub(super) fn queue(&self) -> Option<&Queue> {
        self.queue.as_deref()
    }

    pub(super) fn queue_mut(&mut self) -> Option<&mut Queue> {
        self.queue.as_deref_mut()
    }

    /// Whether the queue is active and has yet to be [restored](Self::restore_queue).
    pub fn must_start(&self) -> bool {
        self.queue.is_none() && !self.stopped
    }

    /// The queue as its last dequeue left it, and whether that saved work in flight.
    pub fn restore_queue(
        &self,
        fabric: &mut Fabric,
        has_gws: bool,
    ) -> Result<(Box<Queue>, bool), Stall> {
        let setup = Setup {
            slot: self.slot,
            activation: self.activation,
            vm: self.vm(),
            aql: self.is_aql(),
            ring: self.ring(),
            rptr: self.get(CP_HQD_PQ_RPTR).into(),
            doorbell: self.doorbell(),
            mqd: self.address(CP_MQD_BASE_ADDR),
            has_gws,
        };
        let area = self.cwsr_area(fabric);
        let mut queue = Queue::load(fabric, &setup, area.room_for_workgroups())?;
        let offsets = [CP_HQD_CNTL_STACK_OFFSET, CP_HQD_WG_STATE_OFFSET].map(|at| self.get(at));
        let restored = area.restore(fabric, queue.vm, offsets, &mut queue.waves)?;
        Ok((Box::new(queue), restored))
    }

    /// Takes a queue that has been restored, whose save area is then empty.
    pub fn start_queue(&mut self, queue: Box<Queue>) {
        self.set(CP_HQD_CNTL_STACK_OFFSET, self.get(CP_HQD_CNTL_STACK_SIZE));
        self.queue = Some(queue);
    }

    /// Lends the queue to the firmware for a turn, if it has anything to do.
    pub fn lend_queue(&mut self) -> Option<Box<Queue>> {
        let (poll_wptr, wptr) = (self.poll_wptr, self.wptr());
        self.queue
            .take_if(|queue| poll_wptr || !queue.is_idle(wptr))
    }

    /// Takes the queue back, unless a privileged packet of its own has deactivated it.
    pub fn return_queue(&mut self, queue: Box<Queue>) {
        if queue.activation() == self.activation {
            self.set(CP_HQD_PQ_RPTR, (queue.rptr % queue.ring.1) as u32);
            self.queue = Some(queue);
        }
    }

    fn cwsr_area(&self, fabric: &Fabric) -> CwsrArea {
        CwsrArea::new(
            fabric.shape,
            self.address(CP_MQD_BASE_ADDR),
            self.address(CP_HQD_CTX_SAVE_BASE_ADDR_LO),
            self.get(CP_HQD_CTX_SAVE_SIZE),
            self.get(CP_HQD_CNTL_STACK_SIZE),
        )
    }

    /// Loads the slot from an MQD and activates it, in the MQD's VMID unless one is given.
    pub fn map(
        &mut self,
        fabric: &mut Fabric,
        mapping: MapQueues,
        vmid: Option<u8>,
    ) -> Result<(), Stall> {
        let at = mapping.mqd.wrapping_add(MQD_REGISTERS);
        let image = fabric.read_dwords(VmContext::KERNEL, at, REGISTERS)?;
        self.registers.copy_from_slice(&image);
        self.set_pair(CP_MQD_BASE_ADDR, mapping.mqd);
        let doorbell = (1u32 << DOORBELL_EN).with_bits(27, 2, mapping.doorbell);
        self.set(CP_HQD_PQ_DOORBELL_CONTROL, doorbell);
        if mapping.wptr_address != 0 {
            self.set_pair(CP_HQD_PQ_WPTR_POLL_ADDR, mapping.wptr_address);
        }
        if let Some(vmid) = vmid {
            self.set(CP_HQD_VMID, 0u32.with_bits(3, 0, vmid));
        }
        self.poll_wptr = true;
        self.activate(fabric);
        Ok(())
    }

    fn activate(&mut self, fabric: &mut Fabric) {
        fabric.counters().queue_maps += 1;
        fabric.invalidate_code();
        self.set(CP_HQD_ACTIVE, 1);
        self.set(CP_HQD_DEQUEUE_REQUEST, 0);
        self.activation = fabric.counters().queue_maps;
        (self.stopped, self.faulted, self.killed) = (false, false, false);
    }

    /// Drops the queue and its waves at once.
    pub fn deactivate(&mut self, fabric: &Fabric) {
        self.set(CP_HQD_ACTIVE, 0);
        self.set(CP_HQD_DEQUEUE_REQUEST, 0);
        self.activation = 0;
        if let Some(queue) = self.queue.take().filter(|queue| queue.waves.running() > 0) {
            fabric.memory().quiesce(1 << queue.vm.vmid);
        }
    }

    /// Takes the queue off the slot, if that has been asked for and its waves are ready.
    pub fn try_dequeue(&mut self, fabric: &mut Fabric) -> bool {
        let Some(how) = self.dequeue_request() else {
            return false;
        };
        let pasid = fabric.ih.pasid(self.vm());
        let fault = fabric.instruments.faults.get(Kind::IgnorePreempt);
        let ignores = fault.is_some_and(|fault| fault.pasid().is_none_or(|only| only == pasid));

        if let Some(Queue { waves, twins, .. }) = self.queue.as_deref_mut() {
            // One twin could not drain without the others, which may have left already.
            let how = match how {
                DequeueRequest::DrainPipe if twins.is_some() => DequeueRequest::SaveWaves,
                _ => how,
            };
            let stuck = ignores && !self.killed && waves.has_work();
            let drains = match how {
                DequeueRequest::DrainPipe => true,
                DequeueRequest::SaveWaves => !waves.can_be_saved(),
                DequeueRequest::ResetWaves => false,
            };
            let draining = drains && !self.faulted && waves.has_work();
            if !waves.pause(!stuck && !draining) {
                return false;
            }
            self.save_queue(fabric, how == DequeueRequest::SaveWaves);
        } else if how == DequeueRequest::ResetWaves {
            self.set(CP_HQD_CNTL_STACK_OFFSET, self.get(CP_HQD_CNTL_STACK_SIZE));
        }
        self.unmap(fabric);
        true
    }

    /// Moves the queue's state to where its next start will find it. A fault here has been
    /// raised: the work is lost, and the dequeue goes on.
    fn save_queue(&mut self, fabric: &mut Fabric, keep_waves: bool) {
        let (Some(queue), area) = (&self.queue, self.cwsr_area(fabric)) else {
            return;
        };
        let _ = queue.store(fabric, self.address(CP_MQD_BASE_ADDR));
        // Waiting for a page could keep the queue from leaving for ever.
        let save = |fabric: &mut _| area.save(fabric, queue.vm, &queue.waves);
        let saved = keep_waves.then(|| fabric.without_retry(save));
        let [stack_offset, state_offset] = saved.flatten().unwrap_or(area.empty());
        self.set(CP_HQD_CNTL_STACK_OFFSET, stack_offset);
        self.set(CP_HQD_WG_STATE_OFFSET, state_offset);
    }

    /// Ends a dequeue: frees the slot, and brings the MQD up to date.
    fn unmap(&mut self, fabric: &mut Fabric) {
        self.set(CP_HQD_HQ_STATUS0, self.read(CP_HQD_HQ_STATUS0));
        self.deactivate(fabric);
        fabric.count_preemption(self.vm());

        let mqd = self.address(CP_MQD_BASE_ADDR);
        if mqd != 0 {
            // The fault has been raised, and the slot is free all the same.
            let _ = WRITTEN_BACK.iter().try_for_each(|&index| {
                let at = mqd + MQD_REGISTERS + 4 * position(index) as u64;
                fabric.write_u32(VmContext::KERNEL, at, self.get(index))
            });
        }
    }
}
