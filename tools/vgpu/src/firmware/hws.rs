// SPDX-License-Identifier: GPL-2.0

//! The hardware scheduler, which gives VMIDs and slots to the queues of a run list.
//!
//! One serves all XCCs, and gives a queue the same slot and VMID in each.

use super::packet::{map_queues, opcode, opcode_of, operands, packet_dwords};
use crate::bits::{join, Bits};
use crate::chip::regs::*;
use crate::chip::{Chip, VMIDS};
use crate::engine::{DequeueRequest, Engines, MapQueues, SdmaSlot, Slot, Twins};
use crate::fabric::budget::Activity;
use crate::fabric::memory::{HubId, VmContext};
use crate::fabric::{Fabric, Stall};
use std::time::{Duration, Instant};

/// How long each turn of an oversubscribed list lasts, unless all of its queues go idle.
const QUANTUM: Duration = Duration::from_millis(10);
/// How long a queue may take to leave before it is reported. amdkfd waits 9 s for the report.
const PREEMPTION_TIMEOUT: Duration = Duration::from_secs(4);
/// `queue_doorbell_id0` in the HIQ's MQD.
const MQD_HUNG_DOORBELL: u64 = 240 * 4;

/// The body of MAP_PROCESS.
#[derive(Clone, Copy)]
struct MapProcess {
    common: [u32; 13],
    /// SPI_GDBG_PER_VMID_CNTL and the watchpoints' controls, on a chip that has them for each VMID.
    debug: Option<[u32; 5]>,
}

impl MapProcess {
    fn new(chip: &Chip, body: &[u32]) -> Result<Self, Stall> {
        let common = *operands(body)?;
        let debug = (!chip.has_global_debug).then(|| operands(&body[common.len()..]).copied());
        Ok(Self {
            common,
            debug: debug.transpose()?,
        })
    }

    fn pasid(&self) -> u16 {
        self.common[0] as u16
    }

    /// The VMID that the driver has kept for it, and has set the debugger's registers up for.
    fn debug_vmid(&self) -> Option<usize> {
        const NEW_DEBUG: u32 = 22;
        let control = self.common[0];
        (self.debug.is_none() && control.bit(NEW_DEBUG)).then_some(control.bits(21, 18) as usize)
    }
}

#[derive(Clone, Copy)]
enum AnySlot {
    Compute(Slot),
    Sdma(SdmaSlot),
}

#[derive(Clone, Copy)]
struct RunListQueue {
    process: MapProcess,
    mapping: MapQueues,
    sdma: bool,
    slot: Option<AnySlot>,
}

#[derive(Default)]
pub struct Hws {
    vmid_mask: u32,
    slot_mask: u64,
    max_processes: usize,
    /// The queues that have waited longest come first.
    queues: Vec<RunListQueue>,
    /// The PASID that holds each VMID.
    owners: [Option<u16>; VMIDS],
    /// When the turn ends, if some queue is waiting for one.
    turn_ends: Option<Instant>,
    /// When the UNMAP_QUEUES in progress gives up.
    unmap_deadline: Option<Instant>,
}

fn parse(chip: &Chip, mut list: &[u32]) -> Result<Vec<RunListQueue>, Stall> {
    let mut queues = Vec::new();
    let mut process = None;
    while let Some(&header) = list.first() {
        let split = list.split_at_checked(packet_dwords(header)? as usize);
        let (packet, rest) = split.ok_or(Stall::BadPacket)?;
        let body = &packet[1..];
        match opcode_of(header) {
            opcode::MAP_PROCESS => process = Some(MapProcess::new(chip, body)?),
            opcode::MAP_QUEUES => queues.push(RunListQueue {
                process: process.ok_or(Stall::BadPacket)?,
                mapping: map_queues(operands(body)?),
                sdma: body[0].bits(3, 2) != 0 || body[0].bits(28, 26) != 0,
                slot: None,
            }),
            // A list that does not fit ends by chaining to itself.
            opcode::RUN_LIST | opcode::NOP => {}
            _ => return Err(Stall::BadPacket),
        }
        list = rest;
    }
    Ok(queues)
}

impl Hws {
    pub fn set_resources(&mut self, &[control, low, high]: &[u32; 3]) {
        const FOR_HIQ: u32 = 1;
        if control.bits(31, 29) == FOR_HIQ {
            self.vmid_mask = control.bits(15, 1) << 1;
            self.slot_mask = join(low, high);
        }
    }

    /// RUN_LIST, from the queue in `hiq`.
    pub fn start(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        hiq: Slot,
        body: &[u32; 3],
    ) -> Result<(), Stall> {
        self.stop(fabric, engines, hiq, None, DequeueRequest::SaveWaves)?;
        let &[low, high, control] = body;
        let size = control.bits(19, 0) as usize;
        let list = fabric.read_dwords(VmContext::KERNEL, join(low & !3, high), size)?;
        self.queues = parse(fabric.shape.chip, &list)?;
        self.max_processes = control.bits(27, 24).max(1) as usize;
        self.begin_turn(fabric, engines);
        Ok(())
    }

    /// Takes the queues of one process, or of all, off the hardware and off the list.
    pub fn stop(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        hiq: Slot,
        pasid: Option<u16>,
        how: DequeueRequest,
    ) -> Result<(), Stall> {
        let chosen =
            |queue: &RunListQueue| pasid.is_none_or(|pasid| queue.process.pasid() == pasid);
        if let Some(hung) = self.evict(fabric, engines, chosen, how) {
            let now = Instant::now();
            if now < *self.unmap_deadline.get_or_insert(now + PREEMPTION_TIMEOUT) {
                return Err(Stall::Poll);
            }
            let mqd = engines.cp[hiq].address(CP_MQD_BASE_ADDR);
            fabric.write_u32(VmContext::KERNEL, mqd + MQD_HUNG_DOORBELL, hung.doorbell)?;
        }
        self.unmap_deadline = None;
        self.queues.retain(|queue| !chosen(queue));
        if pasid.is_none() {
            self.turn_ends = None;
        }
        Ok(())
    }

    /// Rotates an oversubscribed list.
    pub fn advance(&mut self, fabric: &mut Fabric, engines: &mut Engines) -> Activity {
        let Some(turn_ends) = self.turn_ends.filter(|_| self.unmap_deadline.is_none()) else {
            return Activity::Idle;
        };
        let idle = self.queues.iter().all(|queue| match queue.slot {
            Some(AnySlot::Compute(slot)) => fabric
                .xccs()
                .all(|xcc| engines.cp[slot.twin(xcc)].is_idle()),
            Some(AnySlot::Sdma(slot)) => engines.sdma.is_empty(slot),
            None => true,
        });
        let early = if idle {
            QUANTUM * 9 / 10
        } else {
            Duration::ZERO
        };
        if Instant::now() + early < turn_ends {
            return Activity::Polling;
        }
        self.turn_ends = Some(turn_ends.min(Instant::now()));
        let staying = self.evict(fabric, engines, |_| true, DequeueRequest::SaveWaves);
        if staying.is_some() {
            return Activity::Polling;
        }
        self.begin_turn(fabric, engines);
        Activity::Progress
    }

    /// Asks the chosen queues to leave, and returns one that has not left yet.
    fn evict(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        chosen: impl Fn(&RunListQueue) -> bool,
        how: DequeueRequest,
    ) -> Option<MapQueues> {
        let mut staying = None;
        for queue in self.queues.iter_mut().filter(|queue| chosen(queue)) {
            let left = match queue.slot {
                None => continue,
                Some(AnySlot::Sdma(slot)) => engines.sdma.unmap(fabric, slot, queue.mapping.mqd),
                Some(AnySlot::Compute(slot)) => fabric.xccs().fold(true, |left, xcc| {
                    engines.cp[slot.twin(xcc)].request_dequeue(how) && left
                }),
            };
            if left {
                queue.slot = None;
            } else {
                staying = Some(queue.mapping);
            }
        }
        staying
    }

    /// Maps as many queues as fit. The others go first next time.
    fn begin_turn(&mut self, fabric: &mut Fabric, engines: &mut Engines) {
        let mut queues = std::mem::take(&mut self.queues);
        let mut vmids = [None; VMIDS];
        for queue in &mut queues {
            queue.slot = self.map(fabric, engines, queue, &mut vmids);
        }
        queues.sort_by_key(|queue| queue.slot.is_some());
        let waiting = queues.first().is_some_and(|queue| queue.slot.is_none());
        self.turn_ends = waiting.then(|| Instant::now() + QUANTUM);
        self.queues = queues;
    }

    /// `taken` holds the PASIDs that have a VMID in this turn.
    fn map(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        queue: &RunListQueue,
        taken: &mut [Option<u16>; VMIDS],
    ) -> Option<AnySlot> {
        if queue.sdma {
            let vmid = self.assign_vmid(fabric, engines, queue.process, taken)?;
            let slot = engines.sdma.map(fabric, queue.mapping, vmid);
            return slot.ok().map(AnySlot::Sdma);
        }
        let is_free = |slot: Slot| {
            fabric
                .xccs()
                .all(|xcc| !engines.cp[slot.twin(xcc)].active())
        };
        let slot = Slot::all(0).find(|&slot| slot.is_in(self.slot_mask) && is_free(slot))?;
        let vmid = self.assign_vmid(fabric, engines, queue.process, taken)?;
        let stride = Twins::stride(fabric, queue.mapping.mqd).ok()?;
        engines.cp[slot]
            .map(fabric, queue.mapping, Some(vmid))
            .ok()?;
        for xcc in fabric.xccs().skip(1).filter(|_| stride != 0) {
            let mqd = queue.mapping.mqd + stride * u64::from(xcc);
            // The fault has been raised, and the first twin has its slot all the same.
            let _ = engines.cp[slot.twin(xcc)].map(
                fabric,
                MapQueues {
                    mqd,
                    ..queue.mapping
                },
                Some(vmid),
            );
        }
        Some(AnySlot::Compute(slot))
    }

    fn assign_vmid(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        process: MapProcess,
        taken: &mut [Option<u16>; VMIDS],
    ) -> Option<u8> {
        let pasid = Some(process.pasid());
        if let Some(vmid) = taken.iter().position(|&owner| owner == pasid) {
            return Some(vmid as u8);
        }
        if taken.iter().flatten().count() >= self.max_processes {
            return None;
        }
        // A queue that would not leave keeps its VMID.
        let free = (0..VMIDS).filter(|&vmid| {
            let runs_in = |hub| engines.cp.runs_in(VmContext::new(hub, vmid as u32));
            let hung = || fabric.xccs().map(HubId::Gfx).any(runs_in);
            let is_offered = (process.debug_vmid())
                .map_or(self.vmid_mask.bit(vmid as u32), |kept| {
                    kept == vmid && kept != 0
                });
            is_offered && taken[vmid].is_none() && !hung()
        });
        let vmid = free.min_by_key(|&vmid| self.owners[vmid] != pasid)?;
        (taken[vmid], self.owners[vmid]) = (pasid, pasid);
        for hub in fabric.xccs().map(HubId::Gfx) {
            bind_vmid(fabric, engines, VmContext::new(hub, vmid as u32), process);
        }
        Some(vmid as u8)
    }
}

/// Writes the registers that a driver without a run list would.
fn bind_vmid(fabric: &mut Fabric, engines: &mut Engines, vm: VmContext, process: MapProcess) {
    const ATC_VALID: u32 = 31;
    let [_, root_low, root_high, shader @ .., _, _, _, resources] = process.common;
    let (index, pasid) = (u32::from(vm.vmid), u32::from(process.pasid()));
    for (hub, lookup, mapping) in [
        (vm.hub, IH_VMID_0_LUT, ATC_VMID0_PASID_MAPPING),
        (HubId::Mm, IH_VMID_0_LUT_MM, ATC_VMID16_PASID_MAPPING),
    ] {
        let root = VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 + 2 * index;
        fabric.write_hub_register(hub, root, root_low);
        fabric.write_hub_register(hub, root + 1, root_high);
        engines.write_common(fabric, 0, lookup + index, pasid);
        engines.write_common(fabric, 0, mapping + index, pasid.with_bit(ATC_VALID, true));
    }
    let sq = engines.spi.sq(vm.xcc());
    sq.gws[index as usize] = 0u32.with_bits(22, 16, resources.bits(6, 0));
    let registers = [SH_MEM_BASES, SH_MEM_CONFIG].into_iter();
    for (register, value) in registers.chain(SQ_SHADER_TBA_LO..).zip(shader) {
        sq.write(fabric, vm, register, value);
    }
    if let Some([control, watchpoints @ ..]) = process.debug {
        sq.write(fabric, vm, SPI_GDBG_PER_VMID_CNTL, control);
        sq.watch.assign(vm.vmid, watchpoints);
    }
}
