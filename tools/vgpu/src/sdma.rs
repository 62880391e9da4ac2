// SPDX-License-Identifier: GPL-2.0

//! The SDMA engines: their registers, and the life of their queues.
//!
//! Registers go by the numbers of engine 0, and a queue's by those of its kernel ring.

mod packets;
mod transfer;

use crate::bits::{join, pair, split, Bits};
use crate::budget::{RoundRobin, Turn};
use crate::gpu::{Activity, Gpu, Stall, PACKETS_PER_ROUND};
use crate::ih::{client, source, Entry};
use crate::memory::{HubId, Space};
use crate::regs::*;
use packets::Command;

const ENGINE_REGISTERS: u32 = 0x400;
const USER_QUEUES: usize = 8;
const USER_QUEUE_STRIDE: u32 = SDMA0_RLC1_RB_CNTL - SDMA0_RLC0_RB_CNTL;
const RINGS: usize = 1 + USER_QUEUES;

const RB_ENABLE: u32 = 1;
const DOORBELL_ENABLE: u32 = 1 << 28;
const MIDCMD_DATA_VALID: u32 = 1;
const MIDCMD_ALLOW_PREEMPT: u32 = 1 << 8;
/// An MQD starts with the registers from RB_CNTL to RB_RPTR_ADDR_LO, and ends with the engine
/// and the queue that it is for.
const MQD_REGISTERS: usize = (SDMA0_GFX_RB_RPTR_ADDR_LO - SDMA0_GFX_RB_CNTL + 1) as usize;
const MQD_DWORDS: usize = 128;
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

/// The engine that register `index` belongs to, and the number of its twin in engine 0.
pub fn decode(index: u32) -> Option<(usize, u32)> {
    SDMA_ENGINES
        .iter()
        .enumerate()
        .find_map(|(engine, &first)| {
            let offset = index.wrapping_sub(first);
            (offset < ENGINE_REGISTERS).then(|| (engine, SDMA_ENGINES[0] + offset))
        })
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

/// A queue. Ring 0 of each engine is the kernel's.
#[derive(Clone, Copy)]
pub struct QueueId {
    engine: usize,
    ring: usize,
}

/// The indirect buffer that a queue is executing. IB_OFFSET says how far it has come.
#[derive(Clone, Copy)]
struct Indirect {
    space: Space,
    address: u64,
    /// In dwords.
    size: u64,
}

#[derive(Clone)]
struct Queue {
    registers: [u32; USER_QUEUE_STRIDE as usize],
    indirect: Option<Indirect>,
    /// RB_CNTL as it was when the queue was enabled. A packet that outlasts the enable bit must
    /// not end in another address space.
    control: u32,
    poll_wptr: bool,
    /// The queue met a fault or a bad packet. It tries again when it is next enabled.
    stopped: bool,
}

fn position(index: u32) -> usize {
    (index - SDMA0_GFX_RB_CNTL) as usize
}

impl Queue {
    fn get(&self, index: u32) -> u32 {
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

    fn enabled(&self) -> bool {
        self.get(SDMA0_GFX_RB_CNTL) & RB_ENABLE != 0
    }

    fn space(&self) -> Space {
        Space::new(HubId::Mm, self.control.bits(27, 24))
    }

    /// The ring's address, and its size in dwords.
    fn ring(&self) -> (u64, u64) {
        let size = self.control.bits(5, 1);
        (self.get_pair(SDMA0_GFX_RB_BASE).bits(39, 0) << 8, 1 << size)
    }

    /// The dwords that have been submitted and not executed.
    fn available(&self) -> u64 {
        let wptr = self.get_pair(SDMA0_GFX_RB_WPTR);
        wptr.saturating_sub(self.get_pair(SDMA0_GFX_RB_RPTR)) / 4
    }

    /// The bytes of the current copy or fill that are done.
    fn progress(&self) -> u64 {
        match self.get(SDMA0_GFX_MIDCMD_CNTL) & MIDCMD_DATA_VALID {
            0 => 0,
            _ => self.get_pair(SDMA0_GFX_MIDCMD_DATA0),
        }
    }

    fn set_progress(&mut self, bytes: u64) {
        let control = self.get(SDMA0_GFX_MIDCMD_CNTL) & !MIDCMD_DATA_VALID;
        self.set(SDMA0_GFX_MIDCMD_CNTL, control | u32::from(bytes > 0));
        self.set_pair(SDMA0_GFX_MIDCMD_DATA0, bytes);
    }

    /// Forgets how far the packet at the read pointer had come.
    fn leave_packet(&mut self) {
        self.indirect = None;
        self.set(SDMA0_GFX_IB_OFFSET, 0);
        self.set_progress(0);
    }

    /// A disabled queue finishes the copy that it has begun, unless its driver can resume one.
    fn has_work(&self) -> bool {
        let finishes = self.get(SDMA0_GFX_MIDCMD_CNTL) & MIDCMD_ALLOW_PREEMPT == 0;
        !self.stopped
            && match self.enabled() {
                true => self.poll_wptr || self.available() > 0,
                false => finishes && self.progress() > 0,
            }
    }
}

#[derive(Clone)]
struct Engine {
    registers: Vec<u32>,
    queues: Vec<Queue>,
}

impl Engine {
    fn register(&mut self, index: u32) -> &mut u32 {
        &mut self.registers[(index - SDMA_ENGINES[0]) as usize]
    }
}

pub struct Engines {
    engines: Vec<Engine>,
    pub turns: RoundRobin,
}

impl Default for Engines {
    fn default() -> Self {
        const HALT: u32 = 1;
        let queue = Queue {
            registers: [0; USER_QUEUE_STRIDE as usize],
            indirect: None,
            control: 0,
            poll_wptr: false,
            stopped: false,
        };
        let mut engine = Engine {
            registers: vec![0; ENGINE_REGISTERS as usize],
            queues: vec![queue; RINGS],
        };
        *engine.register(SDMA0_F32_CNTL) = HALT;
        Self {
            engines: vec![engine; SDMA_ENGINES.len()],
            turns: RoundRobin::default(),
        }
    }
}

impl Engines {
    fn queue(&mut self, id: QueueId) -> &mut Queue {
        &mut self.engines[id.engine].queues[id.ring]
    }

    pub fn is_empty(&self, id: QueueId) -> bool {
        self.engines[id.engine].queues[id.ring].available() == 0
    }

    pub fn read(&mut self, engine: usize, index: u32) -> u32 {
        const CONTEXT_IDLE: u32 = 2;
        let engine = &mut self.engines[engine];
        match decode_ring(index) {
            Some((ring, SDMA0_GFX_CONTEXT_STATUS)) => {
                u32::from(!engine.queues[ring].has_work()) << CONTEXT_IDLE
            }
            Some((ring, index)) => engine.queues[ring].get(index),
            None if index == SDMA0_STATUS_REG => {
                (!engine.queues.iter().any(Queue::has_work)).into()
            }
            None => *engine.register(index),
        }
    }

    pub fn ring_doorbell(&mut self, index: u32, value: u64) {
        for queue in self
            .engines
            .iter_mut()
            .flat_map(|engine| &mut engine.queues)
        {
            let listens = queue.get(SDMA0_GFX_DOORBELL) & DOORBELL_ENABLE != 0;
            if listens && queue.get(SDMA0_GFX_DOORBELL_OFFSET).bits(27, 2) == index {
                queue.set_pair(SDMA0_GFX_RB_WPTR, value);
            }
        }
    }
}

impl Gpu {
    pub fn write_sdma_register(&mut self, engine: usize, index: u32, value: u32) {
        match decode_ring(index) {
            Some((ring, SDMA0_GFX_RB_CNTL)) => self.control_ring(QueueId { engine, ring }, value),
            Some((ring, index)) => {
                let queue = self.sdma.queue(QueueId { engine, ring });
                queue.set(index, value);
                if index == SDMA0_GFX_RB_RPTR {
                    queue.leave_packet();
                }
            }
            None => *self.sdma.engines[engine].register(index) = value,
        }
    }

    fn control_ring(&mut self, id: QueueId, control: u32) {
        let queue = self.sdma.queue(id);
        let (was_enabled, space) = (queue.enabled(), queue.space());
        queue.set(SDMA0_GFX_RB_CNTL, control);
        if queue.enabled() && !was_enabled {
            (queue.control, queue.indirect, queue.stopped) = (control, None, false);
            queue.poll_wptr = queue.get(SDMA0_GFX_RB_WPTR_POLL_CNTL).bit(0);
            self.counters.queue_maps += 1;
        } else if was_enabled && !queue.enabled() && space.vmid != 0 {
            let pasid = self.pasid(space);
            self.counters.preemptions.count(pasid);
        }
    }

    /// Loads and enables the user queue that an MQD describes, as the run list's scheduler does.
    pub fn map_sdma_queue(
        &mut self,
        mqd: u64,
        doorbell: u32,
        wptr_address: u64,
        vmid: u8,
    ) -> Result<QueueId, Stall> {
        let image = self.read_dwords(Space::KERNEL, mqd, MQD_DWORDS)?;
        let [engine, queue] = [2, 1].map(|back| image[MQD_DWORDS - back] as usize);
        if engine >= SDMA_ENGINES.len() || queue >= USER_QUEUES {
            return Err(Stall::BadPacket);
        }
        let id = QueueId {
            engine,
            ring: queue + 1,
        };
        let queue = self.sdma.queue(id);
        let [poll_low, poll_high] = split(wptr_address);
        queue.registers[..MQD_REGISTERS].copy_from_slice(&image[..MQD_REGISTERS]);
        for (register, dword) in CONTEXT {
            queue.set(register, image[dword]);
        }
        let midcmd = queue.get(SDMA0_GFX_MIDCMD_CNTL);
        queue.set(SDMA0_GFX_MIDCMD_CNTL, midcmd | MIDCMD_ALLOW_PREEMPT);
        queue.set(SDMA0_GFX_RB_CNTL, 0);
        queue.set(SDMA0_GFX_DOORBELL, DOORBELL_ENABLE);
        queue.set(SDMA0_GFX_DOORBELL_OFFSET, doorbell << 2);
        queue.set(SDMA0_GFX_RB_WPTR_POLL_CNTL, 1);
        queue.set(SDMA0_GFX_RB_WPTR_POLL_ADDR_LO, poll_low);
        queue.set(SDMA0_GFX_RB_WPTR_POLL_ADDR_HI, poll_high);
        self.control_ring(
            id,
            image[0] & !(0xf << 24) | u32::from(vmid) << 24 | RB_ENABLE,
        );
        Ok(id)
    }

    /// Disables a queue. Once it has stopped, brings its MQD up to date and returns true.
    pub fn unmap_sdma_queue(&mut self, id: QueueId, mqd: u64) -> bool {
        let control = self.sdma.queue(id).get(SDMA0_GFX_RB_CNTL);
        self.control_ring(id, control & !RB_ENABLE);
        let queue = self.sdma.queue(id);
        if queue.has_work() {
            return false;
        }
        queue.set(SDMA0_GFX_DOORBELL, 0);
        let context = CONTEXT.map(|(register, dword)| (dword as u64, queue.get(register)));
        // The fault has been raised, and the queue is off all the same.
        let _ = (context.into_iter())
            .try_for_each(|(dword, value)| self.write_u32(Space::KERNEL, mqd + 4 * dword, value));
        true
    }

    /// Gives each SDMA queue that has work a turn.
    pub fn advance_sdma(&mut self) -> Activity {
        let mut activity = Activity::Idle;
        for index in self.sdma.turns.round(SDMA_ENGINES.len() * RINGS) {
            let (engine, ring) = (index / RINGS, index % RINGS);
            let id = QueueId { engine, ring };
            let halted = self.sdma.engines[engine].register(SDMA0_F32_CNTL).bit(0);
            if halted || !self.sdma.queue(id).has_work() {
                continue;
            }
            self.turn = Turn::default();
            if ring == 0 {
                activity = activity.max(self.take_sdma_turn(id));
            } else if self.sdma.turns.admits(index) {
                activity = activity.max(self.take_sdma_turn(id));
                self.sdma.turns.charge(&self.turn);
            } else {
                activity = Activity::Progress;
            }
        }
        activity
    }

    fn take_sdma_turn(&mut self, id: QueueId) -> Activity {
        let mut activity = Activity::Idle;
        for _ in 0..PACKETS_PER_ROUND {
            if self.turn.is_over() || !self.sdma.queue(id).has_work() {
                break;
            }
            match self.step_sdma(id) {
                Ok(()) => activity = Activity::Progress,
                Err(Stall::Sleep) => break,
                Err(Stall::Poll) => return activity.max(Activity::Polling),
                Err(stall) => self.stop_sdma_queue(id, stall),
            }
        }
        activity
    }

    fn stop_sdma_queue(&mut self, id: QueueId, why: Stall) {
        self.sdma.queue(id).stopped = true;
        if why == Stall::BadPacket {
            self.counters.unknown_packets += 1;
            self.sdma_interrupt(id, source::SDMA_ILLEGAL_PACKET, 0);
        }
    }

    fn sdma_interrupt(&mut self, id: QueueId, source: u8, context: u32) {
        const USER_RING_ID: u8 = 2;
        let space = self.sdma.queue(id).space();
        self.interrupt(Entry {
            client: client::SDMA[id.engine],
            source,
            ring: if id.ring == 0 { 0 } else { USER_RING_ID },
            space,
            context: [context, 0],
        });
    }

    /// Executes the next packet, or as much of it as the turn allows.
    fn step_sdma(&mut self, id: QueueId) -> Result<(), Stall> {
        let queue = self.sdma.queue(id);
        let (space, ring, available) = (queue.space(), queue.ring(), queue.available());
        if queue.poll_wptr {
            let low = queue.get(SDMA0_GFX_RB_WPTR_POLL_ADDR_LO);
            let address = join(low, queue.get(SDMA0_GFX_RB_WPTR_POLL_ADDR_HI));
            let wptr = self.read_u64(space, address)?;
            let queue = self.sdma.queue(id);
            queue.set_pair(SDMA0_GFX_RB_WPTR, wptr);
            queue.poll_wptr = false;
            return Ok(());
        }

        // The read pointer stays on an INDIRECT packet until its buffer has ended.
        let done = u64::from(queue.get(SDMA0_GFX_IB_OFFSET).bits(21, 2));
        let length = match queue.indirect {
            Some(buffer) if done < buffer.size => {
                let (words, left) = ((buffer.address, buffer.size), buffer.size - done);
                let packet = match self.fetch_sdma_packet(buffer.space, words, done, left) {
                    Err(Stall::Sleep) => Err(Stall::BadPacket),
                    fetched => fetched,
                }?;
                let (space, packet) = (buffer.space, &packet);
                if self.execute_sdma(Command { id, space, packet })? {
                    let offset = 4 * (done as u32 + packet.len() as u32);
                    self.sdma.queue(id).set(SDMA0_GFX_IB_OFFSET, offset);
                }
                return Ok(());
            }
            Some(_) => packets::INDIRECT_DWORDS,
            None => {
                let index = queue.get_pair(SDMA0_GFX_RB_RPTR) / 4;
                let packet = &self.fetch_sdma_packet(space, ring, index, available)?;
                if !self.execute_sdma(Command { id, space, packet })? {
                    return Ok(());
                }
                packet.len() as u64
            }
        };
        self.consume(id, length)
    }

    fn consume(&mut self, id: QueueId, dwords: u64) -> Result<(), Stall> {
        const RPTR_WRITEBACK_ENABLE: u32 = 12;
        let queue = self.sdma.queue(id);
        let rptr = queue.get_pair(SDMA0_GFX_RB_RPTR).wrapping_add(4 * dwords);
        queue.set_pair(SDMA0_GFX_RB_RPTR, rptr);
        queue.leave_packet();
        if !queue.control.bit(RPTR_WRITEBACK_ENABLE) {
            return Ok(());
        }
        let low = queue.get(SDMA0_GFX_RB_RPTR_ADDR_LO) & !3;
        let (space, address) = (
            queue.space(),
            join(low, queue.get(SDMA0_GFX_RB_RPTR_ADDR_HI)),
        );
        self.write_u64(space, address, rptr)
    }
}
