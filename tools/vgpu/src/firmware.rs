// SPDX-License-Identifier: GPL-2.0

//! What the command processor's microcode does, as inferred from what its drivers expect.

mod aql;
mod hws;
mod kiq;
mod packet;
mod pm4;
mod signal;

use crate::bits::Bits;
use crate::chip::regs::{CP_HQD_PQ_CONTROL, CP_HQD_PQ_RPTR_REPORT_ADDR};
use crate::engine::{Engines, Hqd, IndirectBuffer, Queue, Slot};
use crate::fabric::budget::{Activity, RoundRobin, Turn};
use crate::fabric::instruments::fault::Kind;
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use aql::Aql;
use hws::Hws;
use kiq::Kiq;
use packet::{dwords_skipped, packet_dwords};
use pm4::{Pm4, Reach};
use signal::Error;

/// The micro engines, which execute the packets of the compute queues.
#[derive(Default)]
pub struct Mec {
    hws: Hws,
    turns: RoundRobin,
}

impl Mec {
    /// Gives the processes' queues a new budget.
    pub fn refill(&mut self) {
        self.turns.refill();
    }

    /// Gives each active compute queue a turn.
    pub fn advance(&mut self, fabric: &mut Fabric, engines: &mut Engines) -> Activity {
        let mut activity = Activity::Idle;
        if fabric.instruments.faults.is_set(Kind::FreezeCp) {
            return activity;
        }
        for index in engines.cp.round(&self.turns) {
            let slot = Slot::nth(index);
            if !engines.cp.is_running(slot) {
                continue;
            }
            // The driver waits for these, so no process may delay them.
            let hqd = &engines.cp[slot];
            let urgent = hqd.vm().is_privileged() || hqd.dequeue_request().is_some();
            if !urgent && !self.turns.admits(index) {
                activity = Activity::Progress;
                continue;
            }
            fabric.turn = Turn::default();
            activity = activity.max(self.take_turn(fabric, engines, slot));
            if !urgent {
                self.turns.charge(&fabric.turn);
            }
        }
        activity
    }

    /// Rotates an oversubscribed run list.
    pub fn advance_run_list(&mut self, fabric: &mut Fabric, engines: &mut Engines) -> Activity {
        self.hws.advance(fabric, engines)
    }

    fn take_turn(&mut self, fabric: &mut Fabric, engines: &mut Engines, slot: Slot) -> Activity {
        let mut activity = Activity::Idle;
        if engines.cp[slot].must_start() {
            match start_queue(fabric, engines, slot) {
                Ok(()) => {}
                Err(Stall::Poll) => activity = Activity::Polling,
                Err(why) => stop_queue(fabric, &mut engines.cp[slot], why),
            }
        }
        if let Some(mut queue) = engines.cp[slot].lend_queue() {
            activity = fabric.run_turn(|fabric| {
                let result = self.step(fabric, engines, &mut queue);
                if let Err(why @ (Stall::Fault | Stall::BadPacket)) = result {
                    stop_queue(fabric, &mut engines.cp[slot], why);
                }
                engines.deliver_posted_writes(fabric);
                result
            });
            engines.cp[slot].return_queue(queue);
        }
        match engines.cp[slot].try_dequeue(fabric) {
            true => Activity::Progress,
            false => activity,
        }
    }

    /// Retires one packet, or starts one.
    fn step(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        queue: &mut Queue,
    ) -> Result<(), Stall> {
        let hqd = &mut engines.cp[queue.slot];
        if !hqd.is_faulted() && Aql::new(fabric, hqd, queue).can_retire() {
            // The packets before one that stopped the queue still retire.
            let retired = Aql::new(fabric, hqd, queue).retire();
            if retired.is_err_and(|why| why != Stall::Poll) {
                hqd.fault();
            }
            retired
        } else if !hqd.may_fetch() {
            Err(Stall::Sleep)
        } else if hqd.must_poll_wptr() {
            hqd.poll_wptr(fabric, queue)
        } else if let Some(buffer) = queue.indirect {
            self.step_indirect(fabric, engines, queue, buffer)
        } else if queue.available(hqd.wptr()) == 0 {
            Err(Stall::Sleep)
        } else if queue.aql {
            Aql::new(fabric, hqd, queue).step()
        } else {
            self.step_ring(fabric, engines, queue)
        }
    }

    /// Executes the PM4 packet at the head of the ring.
    fn step_ring(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        queue: &mut Queue,
    ) -> Result<(), Stall> {
        let (vm, (base, size)) = (queue.vm, queue.ring);
        let length = packet_dwords(fabric.read_u32(vm, base + queue.rptr % size * 4)?)?;
        let available = queue.available(engines.cp[queue.slot].wptr());
        if available < length.into() {
            return Err(Stall::Sleep);
        }
        let packet = fabric.read_ring(vm, queue.ring, queue.rptr, length as usize)?;
        let length = length + dwords_skipped(&packet, queue.slot.xcc);
        if available < length.into() {
            return Err(Stall::Sleep);
        }
        queue.indirect = self.pm4(fabric, engines, queue, vm).execute(&packet)?;
        queue.rptr = (queue.rptr + u64::from(length)) % size;
        report_rptr(fabric, &engines.cp[queue.slot], queue)
    }

    fn step_indirect(
        &mut self,
        fabric: &mut Fabric,
        engines: &mut Engines,
        queue: &mut Queue,
        buffer: IndirectBuffer,
    ) -> Result<(), Stall> {
        let Some(at) = buffer.next_packet() else {
            let hqd = &mut engines.cp[queue.slot];
            if queue.aql {
                return Aql::new(fabric, hqd, queue).finish_vendor_packet();
            }
            queue.indirect = None;
            return report_rptr(fabric, hqd, queue);
        };
        let length = packet_dwords(fabric.read_u32(buffer.vm(), at)?)?;
        let rest = buffer.after(length).ok_or(Stall::BadPacket)?;
        let packet = fabric.read_dwords(buffer.vm(), at, length as usize)?;
        let skipped = dwords_skipped(&packet, queue.slot.xcc);
        let rest = rest.after(skipped).ok_or(Stall::BadPacket)?;
        let chained = self
            .pm4(fabric, engines, queue, buffer.vm())
            .execute(&packet)?;
        queue.indirect = chained.or(Some(rest));
        Ok(())
    }

    /// What a packet fetched from `vm` may touch. Only the driver's gets the other engines.
    fn pm4<'a>(
        &'a mut self,
        fabric: &'a mut Fabric,
        engines: &'a mut Engines,
        queue: &'a mut Queue,
        vm: VmContext,
    ) -> Pm4<'a> {
        let reach = match vm.is_privileged() {
            true => Reach::Driver(Kiq::new(engines, &mut self.hws, queue.slot)),
            false => Reach::Process(&mut engines.spi.sq(queue.slot.xcc).perfmon),
        };
        Pm4::new(fabric, queue, vm, reach)
    }
}

fn start_queue(fabric: &mut Fabric, engines: &mut Engines, slot: Slot) -> Result<(), Stall> {
    let hqd = &mut engines.cp[slot];
    let has_gws = engines.spi.sq(slot.xcc).has_gws(hqd.vm().vmid);
    let (mut queue, restored) = hqd.restore_queue(fabric, has_gws)?;
    engines.spi.admit(&mut queue);
    if queue.aql {
        Aql::new(fabric, hqd, &mut queue).start(restored)?;
    }
    hqd.start_queue(queue);
    Ok(())
}

fn stop_queue(fabric: &mut Fabric, hqd: &mut Hqd, why: Stall) {
    if why == Stall::BadPacket && !hqd.is_stopped() {
        signal::refuse_packet(fabric, hqd, Error::BadPacket);
    }
    hqd.stop();
}

/// The report waits for the end of an indirect buffer: until then the queue is not idle.
fn report_rptr(fabric: &mut Fabric, hqd: &Hqd, queue: &Queue) -> Result<(), Stall> {
    const NO_UPDATE_RPTR: u32 = 27;
    let report = hqd.address(CP_HQD_PQ_RPTR_REPORT_ADDR);
    if report == 0 || queue.indirect.is_some() || hqd.get(CP_HQD_PQ_CONTROL).bit(NO_UPDATE_RPTR) {
        return Ok(());
    }
    fabric.write_u32(queue.vm, report, queue.rptr as u32)
}
