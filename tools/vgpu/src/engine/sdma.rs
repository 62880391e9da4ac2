// SPDX-License-Identifier: GPL-2.0

//! The SDMA engines: their registers, and the life of their queues.
//!
//! Registers go by the numbers of engine 0, and a queue's by those of its kernel ring.

mod check;
mod packets;
mod queue;
mod transfer;

use super::hqd::MapQueues;
use crate::bits::Bits;
use crate::chip::regs::*;
use crate::chip::{translate, SdmaLayout};
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use packets::{Packet, Status, INDIRECT_DWORDS};
pub use queue::SdmaSlot;
use queue::{Queue, MQD_DWORDS, USER_QUEUES, USER_QUEUE_STRIDE};

const ENGINE_REGISTERS: u32 = 0x400;

/// The engine that register `index` belongs to, and the number by which the model knows its twin in
/// engine 0.
pub fn decode(layout: &SdmaLayout, index: u32) -> Option<(usize, u32)> {
    const FIRST: u32 = SDMA_ENGINES[0];
    const KERNEL_RING: u32 = SDMA0_GFX_RB_CNTL - FIRST;
    const MIDCMD_CNTL: u32 = SDMA0_GFX_MIDCMD_CNTL - SDMA0_GFX_RB_CNTL;

    let offsets = SDMA_ENGINES[..layout.engines]
        .iter()
        .map(|first| index.wrapping_sub(*first));
    let end =
        ENGINE_REGISTERS.max(layout.first_user_queue + USER_QUEUES as u32 * layout.queue_stride);
    let (engine, offset) = offsets.enumerate().find(|&(_, offset)| offset < end)?;
    let in_queues = offset.wrapping_sub(layout.first_user_queue);
    let (ring, within) = match (
        offset.wrapping_sub(KERNEL_RING),
        in_queues / layout.queue_stride,
    ) {
        (within @ ..USER_QUEUE_STRIDE, _) => (SDMA0_GFX_RB_CNTL, within),
        (_, queue) if queue < USER_QUEUES as u32 => (
            SDMA0_RLC0_RB_CNTL + queue * USER_QUEUE_STRIDE,
            in_queues % layout.queue_stride,
        ),
        _ => {
            let like = translate(layout.moved, offset);
            return (like < KERNEL_RING).then(|| (engine, FIRST + like));
        }
    };
    match within.checked_sub(MIDCMD_CNTL) {
        None => Some((engine, ring + within)),
        Some(shift) => (shift == layout.midcmd_shift).then_some((engine, ring + MIDCMD_CNTL)),
    }
}

/// The ring that register `index` belongs to, and the number of its twin in the kernel ring.
fn decode_ring(index: u32) -> Option<(usize, u32)> {
    if index.wrapping_sub(SDMA0_GFX_RB_CNTL) < USER_QUEUE_STRIDE {
        return Some((0, index));
    }
    let offset = index.checked_sub(SDMA0_RLC0_RB_CNTL)?;
    let queue = (offset / USER_QUEUE_STRIDE) as usize;
    (queue < USER_QUEUES).then_some((queue + 1, SDMA0_GFX_RB_CNTL + offset % USER_QUEUE_STRIDE))
}

struct Engine {
    registers: Vec<u32>,
    queues: Vec<Queue>,
}

impl Engine {
    fn get(&self, index: u32) -> u32 {
        self.registers[(index - SDMA_ENGINES[0]) as usize]
    }

    fn set(&mut self, index: u32, value: u32) {
        self.registers[(index - SDMA_ENGINES[0]) as usize] = value;
    }

    /// Whether it is not halted, and can translate addresses.
    fn is_on(&self) -> bool {
        const UTC_L1_ENABLE: u32 = 1;
        !self.get(SDMA0_F32_CNTL).bit(0) && self.get(SDMA0_CNTL).bit(UTC_L1_ENABLE)
    }
}

pub struct Sdma(Vec<Engine>);

impl Sdma {
    pub fn new(engines: usize) -> Self {
        const HALT: u32 = 1;
        let halted = |engine| {
            let slots = (0..=USER_QUEUES).map(|ring| SdmaSlot { engine, ring });
            let mut engine = Engine {
                registers: vec![0; ENGINE_REGISTERS as usize],
                queues: slots.map(Queue::new).collect(),
            };
            engine.set(SDMA0_F32_CNTL, HALT);
            engine
        };
        Self((0..engines).map(halted).collect())
    }

    /// The numbers of the slots that [can run](Self::can_run).
    pub(super) fn runnable(&self) -> Vec<usize> {
        let engines = (0..self.0.len()).filter(|&engine| self.0[engine].is_on());
        let numbers = engines.flat_map(|nth| nth * SdmaSlot::RINGS..(nth + 1) * SdmaSlot::RINGS);
        (numbers.filter(|&number| self.can_run(SdmaSlot::nth(number)))).collect()
    }

    fn queue(&mut self, slot: SdmaSlot) -> &mut Queue {
        &mut self.0[slot.engine].queues[slot.ring]
    }

    pub fn is_empty(&self, slot: SdmaSlot) -> bool {
        self.0[slot.engine].queues[slot.ring].available() == 0
    }

    /// Whether the queue has work, and its engine is on.
    pub(super) fn can_run(&self, slot: SdmaSlot) -> bool {
        let engine = &self.0[slot.engine];
        engine.is_on() && engine.queues[slot.ring].has_work()
    }

    pub(super) fn read(&self, engine: usize, index: u32) -> u32 {
        let engine = &self.0[engine];
        match decode_ring(index) {
            Some((ring, index)) => engine.queues[ring].read(index),
            None if index == SDMA0_STATUS_REG => {
                (!engine.queues.iter().any(Queue::has_work)).into()
            }
            None => engine.get(index),
        }
    }

    pub(super) fn write(&mut self, fabric: &mut Fabric, engine: usize, index: u32, value: u32) {
        let engine = &mut self.0[engine];
        match decode_ring(index) {
            Some((ring, index)) => engine.queues[ring].write(fabric, index, value),
            None => engine.set(index, value),
        }
    }

    /// `hears` tells whether the bus sends the doorbell to an engine.
    pub(super) fn ring_doorbell(&mut self, index: u32, value: u64, hears: impl Fn(usize) -> bool) {
        let engines = self.0.iter_mut().enumerate().filter(|&(nth, _)| hears(nth));
        for queue in engines.flat_map(|(_, engine)| &mut engine.queues) {
            queue.ring_doorbell(index, value);
        }
    }

    /// Loads and enables the user queue that an MQD describes, as the run list's scheduler does.
    pub fn map(
        &mut self,
        fabric: &mut Fabric,
        mapping: MapQueues,
        vmid: u8,
    ) -> Result<SdmaSlot, Stall> {
        let image = fabric.read_dwords(VmContext::KERNEL, mapping.mqd, MQD_DWORDS)?;
        // An MQD ends with the engine and the queue that it is for.
        let [engine, queue] = [2, 1].map(|back| image[MQD_DWORDS - back] as usize);
        if engine >= self.0.len() || queue >= USER_QUEUES {
            return Err(Stall::BadPacket);
        }
        let slot = SdmaSlot {
            engine,
            ring: queue + 1,
        };
        self.queue(slot).map(fabric, &image, mapping, vmid);
        Ok(slot)
    }

    /// Disables a queue. Once it has stopped, brings its MQD up to date and returns true.
    pub fn unmap(&mut self, fabric: &mut Fabric, slot: SdmaSlot, mqd: u64) -> bool {
        self.queue(slot).unmap(fabric, mqd)
    }

    /// Executes a queue's next packet, or as much of it as the turn allows.
    ///
    /// A packet that polls a register returns its index, and wants the value in the next call.
    pub(super) fn step(
        &mut self,
        fabric: &mut Fabric,
        slot: SdmaSlot,
        register: Option<u32>,
    ) -> Result<Option<u32>, Stall> {
        let traps = self.0[slot.engine].get(SDMA0_CNTL).bit(0);
        let queue = self.queue(slot);
        let result = step(queue, fabric, traps, register);
        if let Err(why @ (Stall::Fault | Stall::BadPacket)) = result {
            queue.stop(fabric, why);
        }
        result
    }
}

fn step(
    queue: &mut Queue,
    fabric: &mut Fabric,
    traps: bool,
    register: Option<u32>,
) -> Result<Option<u32>, Stall> {
    if !queue.has_work() {
        return Err(Stall::Sleep);
    }
    if queue.poll_wptr(fabric)? {
        return Ok(None);
    }
    let (source, in_buffer) = queue.next_packet();
    let words = match packets::fetch(fabric, &source) {
        // The read pointer stays on an INDIRECT packet until its buffer has ended.
        Err(Stall::Sleep) if in_buffer && source.available == 0 => {
            return queue.consume(fabric, INDIRECT_DWORDS).map(|()| None);
        }
        Err(Stall::Sleep) if in_buffer => Err(Stall::BadPacket),
        fetched => fetched,
    }?;
    let mut packet = Packet {
        fabric,
        queue,
        vm: source.vm,
        words: &words,
        traps,
        register,
    };
    match packet.execute()? {
        Status::NeedsRegister(index) => return Ok(Some(index)),
        Status::Unfinished => {}
        Status::Done if in_buffer => queue.consume_in_buffer(words.len() as u32),
        Status::Done => queue.consume(fabric, words.len() as u64)?,
    }
    Ok(None)
}
