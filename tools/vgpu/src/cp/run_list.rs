// SPDX-License-Identifier: GPL-2.0

//! The firmware's scheduler, which gives VMIDs and slots to the queues of a run list.

use super::hqd::{Dequeue, Mapping};
use super::pm4::{opcode, opcode_of, operands, packet_dwords};
use super::Slot;
use crate::bits::{join, Bits};
use crate::chip::VMIDS;
use crate::gpu::{Activity, Gpu, Stall};
use crate::memory::{HubId, Space};
use crate::regs::*;
use crate::sdma::QueueId;
use std::time::{Duration, Instant};

/// How long each turn of an oversubscribed list lasts, unless all of its queues go idle.
const QUANTUM: Duration = Duration::from_millis(10);
/// How long a queue may take to leave before it is reported. amdkfd waits 9 s for the report.
const PREEMPTION_TIMEOUT: Duration = Duration::from_secs(4);
/// `queue_doorbell_id0` in the HIQ's MQD.
const MQD_HUNG_DOORBELL: u64 = 240 * 4;

/// The body of MAP_PROCESS, up to its share of global wave sync.
#[derive(Clone, Copy)]
struct Process([u32; 13]);

impl Process {
    fn pasid(&self) -> u16 {
        self.0[0] as u16
    }
}

#[derive(Clone, Copy)]
enum Place {
    Compute(Slot),
    Sdma(QueueId),
}

#[derive(Clone, Copy)]
struct Listed {
    process: Process,
    mapping: Mapping,
    sdma: bool,
    place: Option<Place>,
}

#[derive(Default)]
pub struct Scheduler {
    vmid_mask: u32,
    slot_mask: u64,
    max_processes: usize,
    /// The queues that have waited longest come first.
    queues: Vec<Listed>,
    /// The PASID that holds each VMID.
    owners: [Option<u16>; VMIDS],
    /// When the turn ends, if some queue is waiting for one.
    turn_ends: Option<Instant>,
    /// When the UNMAP_QUEUES in progress gives up.
    unmap_deadline: Option<Instant>,
}

impl Scheduler {
    pub fn set_resources(&mut self, &[control, low, high]: &[u32; 3]) {
        const FOR_HIQ: u32 = 1;
        if control.bits(31, 29) == FOR_HIQ {
            self.vmid_mask = control.bits(15, 1) << 1;
            self.slot_mask = join(low, high);
        }
    }
}

fn parse(mut list: &[u32]) -> Result<Vec<Listed>, Stall> {
    let mut queues = Vec::new();
    let mut process = None;
    while let Some(&header) = list.first() {
        let split = list.split_at_checked(packet_dwords(header)? as usize);
        let (packet, rest) = split.ok_or(Stall::BadPacket)?;
        let body = &packet[1..];
        match opcode_of(header) {
            opcode::MAP_PROCESS => process = Some(Process(*operands(body)?)),
            opcode::MAP_QUEUES => queues.push(Listed {
                process: process.ok_or(Stall::BadPacket)?,
                mapping: Mapping::decode(operands(body)?),
                sdma: body[0].bits(3, 2) != 0 || body[0].bits(28, 26) != 0,
                place: None,
            }),
            // A list that does not fit ends by chaining to itself.
            opcode::RUN_LIST | opcode::NOP => {}
            _ => return Err(Stall::BadPacket),
        }
        list = rest;
    }
    Ok(queues)
}

impl Gpu {
    pub(super) fn start_run_list(&mut self, hiq: Slot, body: &[u32; 3]) -> Result<(), Stall> {
        self.stop_run_list(hiq, None, Dequeue::Save)?;
        let &[low, high, control] = body;
        let size = control.bits(19, 0) as usize;
        let list = self.read_dwords(Space::KERNEL, join(low & !3, high), size)?;
        self.cp.run_list.queues = parse(&list)?;
        self.cp.run_list.max_processes = control.bits(27, 24).max(1) as usize;
        self.begin_turn();
        Ok(())
    }

    /// Takes the queues of one process, or of all, off the hardware and off the list.
    pub(super) fn stop_run_list(
        &mut self,
        hiq: Slot,
        pasid: Option<u16>,
        how: Dequeue,
    ) -> Result<(), Stall> {
        let chosen = |queue: &Listed| pasid.is_none_or(|pasid| queue.process.pasid() == pasid);
        if let Some(hung) = self.evict(chosen, how) {
            let now = Instant::now();
            if now
                < *self
                    .cp
                    .run_list
                    .unmap_deadline
                    .get_or_insert(now + PREEMPTION_TIMEOUT)
            {
                return Err(Stall::Poll);
            }
            let mqd = self.cp[hiq].address(CP_MQD_BASE_ADDR);
            self.write_u32(Space::KERNEL, mqd + MQD_HUNG_DOORBELL, hung.doorbell)?;
        }
        let list = &mut self.cp.run_list;
        list.unmap_deadline = None;
        list.queues.retain(|queue| !chosen(queue));
        if pasid.is_none() {
            list.turn_ends = None;
        }
        Ok(())
    }

    /// Rotates an oversubscribed list.
    pub fn advance_run_list(&mut self) -> Activity {
        let list = &self.cp.run_list;
        let Some(turn_ends) = list.turn_ends.filter(|_| list.unmap_deadline.is_none()) else {
            return Activity::Idle;
        };
        let mut places = list.queues.iter().filter_map(|queue| queue.place);
        let idle = places.all(|place| self.is_idle(place));
        let early = if idle {
            QUANTUM * 9 / 10
        } else {
            Duration::ZERO
        };
        if Instant::now() + early < turn_ends {
            return Activity::Polling;
        }
        self.cp.run_list.turn_ends = Some(turn_ends.min(Instant::now()));
        if self.evict(|_| true, Dequeue::Save).is_some() {
            return Activity::Polling;
        }
        self.begin_turn();
        Activity::Progress
    }

    fn is_idle(&self, place: Place) -> bool {
        match place {
            Place::Compute(slot) => self.cp[slot].is_idle(),
            Place::Sdma(queue) => self.sdma.is_empty(queue),
        }
    }

    /// Asks the chosen queues to leave, and returns one that has not left yet.
    fn evict(&mut self, chosen: impl Fn(&Listed) -> bool, how: Dequeue) -> Option<Mapping> {
        let mut staying = None;
        for index in 0..self.cp.run_list.queues.len() {
            let queue = self.cp.run_list.queues[index];
            let left = match queue.place.filter(|_| chosen(&queue)) {
                None => continue,
                Some(Place::Sdma(place)) => self.unmap_sdma_queue(place, queue.mapping.mqd),
                Some(Place::Compute(slot)) => self.dequeue(slot, how),
            };
            if left {
                self.cp.run_list.queues[index].place = None;
            } else {
                staying = Some(queue.mapping);
            }
        }
        staying
    }

    /// Maps as many queues as fit. The others go first next time.
    fn begin_turn(&mut self) {
        let mut queues = std::mem::take(&mut self.cp.run_list.queues);
        let mut vmids = [None; VMIDS];
        for queue in &mut queues {
            queue.place = self.place(queue, &mut vmids);
        }
        queues.sort_by_key(|queue| queue.place.is_some());
        let waiting = queues.first().is_some_and(|queue| queue.place.is_none());
        self.cp.run_list.turn_ends = waiting.then(|| Instant::now() + QUANTUM);
        self.cp.run_list.queues = queues;
    }

    /// `taken` holds the PASIDs that have a VMID in this turn.
    fn place(&mut self, queue: &Listed, taken: &mut [Option<u16>; VMIDS]) -> Option<Place> {
        if queue.sdma {
            let vmid = self.assign_vmid(queue.process, taken)?;
            let Mapping {
                mqd,
                doorbell,
                wptr_address,
            } = queue.mapping;
            let place = self.map_sdma_queue(mqd, doorbell, wptr_address, vmid);
            return place.ok().map(Place::Sdma);
        }
        let offered = |slot: &Slot| self.cp.run_list.slot_mask.bit(slot.0.into());
        let slot = Slot::all()
            .filter(offered)
            .find(|&slot| !self.cp[slot].active())?;
        let vmid = self.assign_vmid(queue.process, taken)?;
        self.map_queue(slot, queue.mapping, Some(vmid)).ok()?;
        Some(Place::Compute(slot))
    }

    fn assign_vmid(&mut self, process: Process, taken: &mut [Option<u16>; VMIDS]) -> Option<u8> {
        let pasid = Some(process.pasid());
        if let Some(vmid) = taken.iter().position(|&owner| owner == pasid) {
            return Some(vmid as u8);
        }
        let list = &self.cp.run_list;
        if taken.iter().flatten().count() >= list.max_processes {
            return None;
        }
        // A queue that would not leave keeps its VMID.
        let free = (0..VMIDS).filter(|&vmid| {
            let hung = self.cp.runs_in(Space::new(HubId::Gfx, vmid as u32));
            list.vmid_mask.bit(vmid as u32) && taken[vmid].is_none() && !hung
        });
        let vmid = free.min_by_key(|&vmid| list.owners[vmid] != pasid)?;
        taken[vmid] = pasid;
        self.cp.run_list.owners[vmid] = pasid;
        self.bind_vmid(vmid as u8, process);
        Some(vmid as u8)
    }

    fn bind_vmid(&mut self, vmid: u8, process: Process) {
        const ATC_VALID: u32 = 1 << 31;
        let Process([_, root_low, root_high, shader @ .., _, _, _, resources]) = process;
        let (index, pasid) = (u32::from(vmid), u32::from(process.pasid()));
        for (hub, lookup) in [(HubId::Gfx, IH_VMID_0_LUT), (HubId::Mm, IH_VMID_0_LUT_MM)] {
            let root = VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 + 2 * index;
            self.memory.hub(hub).write(root, root_low);
            self.memory.hub(hub).write(root + 1, root_high);
            self.registers.set(lookup + index, pasid);
            self.map_pasid(hub, index, ATC_VALID | pasid);
        }
        self.registers
            .set(GDS_GWS_VMID0 + index, resources.bits(6, 0) << 16);
        let registers = [SH_MEM_BASES, SH_MEM_CONFIG].into_iter();
        for (register, value) in registers.chain(SQ_SHADER_TBA_LO..).zip(shader) {
            *self.registers.of_vmid(vmid, register) = value;
        }
    }
}
