// SPDX-License-Identifier: GPL-2.0

//! An active compute queue, from its first turn to its dequeue.

use super::hqd::{Dequeue, Hqd, DWORDS_PER_AQL_PACKET};
use super::indirect::Indirect;
use super::sh::ShRegisters;
use super::waves::Waves;
use super::{Slot, SLOTS};
use crate::bits::Bits;
use crate::budget::Turn;
use crate::fault::Kind;
use crate::gpu::{Activity, Gpu, Stall, PACKETS_PER_ROUND};
use crate::memory::Space;
use crate::regs::*;
use std::sync::Arc;
use vgpu_shader::Gws;

pub struct Queue {
    pub slot: Slot,
    pub space: Space,
    pub aql: bool,
    /// The ring's address, and its size in dwords.
    pub ring: (u64, u64),
    /// The first packet not yet started, in dwords. For PM4 only its place in the ring matters.
    pub rptr: u64,
    /// The index of the first AQL packet not yet retired.
    pub read_index: u64,
    pub indirect: Option<Indirect>,
    pub sh: ShRegisters,
    pub waves: Waves,
    pub gws: Option<Arc<Gws>>,
}

impl Queue {
    /// The dwords that have been submitted and not started.
    pub fn available(&self, hqd: &Hqd) -> u64 {
        if self.aql {
            hqd.wptr().saturating_sub(self.rptr)
        } else {
            hqd.wptr().wrapping_sub(self.rptr) % self.ring.1
        }
    }

    pub fn is_idle(&self, hqd: &Hqd) -> bool {
        self.available(hqd) == 0 && self.indirect.is_none() && self.waves.in_flight.is_empty()
    }

    /// Fails until everything that the queue has started has retired.
    pub fn wait_for_idle(&self) -> Result<(), Stall> {
        let idle = self.waves.in_flight.is_empty();
        idle.then_some(()).ok_or(Stall::Sleep)
    }
}

impl Gpu {
    /// Gives each active compute queue a turn.
    pub fn advance_compute(&mut self) -> Activity {
        const HALT: [u32; 2] = [30, 28];
        let mut activity = Activity::Idle;
        if self.faults.is_set(Kind::FreezeCp) {
            return activity;
        }
        let control = self.registers.get(CP_MEC_CNTL);
        for index in self.cp.turns.round(SLOTS) {
            let slot = Slot(index as u8);
            let hqd = &self.cp[slot];
            if !hqd.active() || control.bit(HALT[slot.me() as usize - 1]) {
                continue;
            }
            // The driver waits for these, so no process may delay them.
            let urgent = hqd.space() == Space::KERNEL || hqd.dequeue_request().is_some();
            self.turn = Turn::default();
            if urgent {
                activity = activity.max(self.advance_queue(slot));
            } else if self.cp.turns.admits(index) {
                activity = activity.max(self.advance_queue(slot));
                self.cp.turns.charge(&self.turn);
            } else {
                activity = Activity::Progress;
            }
        }
        activity
    }

    fn advance_queue(&mut self, slot: Slot) -> Activity {
        let hqd = &mut self.cp[slot];
        if hqd.queue.is_none() && !hqd.stopped {
            match self.start_queue(slot) {
                Ok(queue) => self.cp[slot].queue = Some(Box::new(queue)),
                Err(stall) => self.stop_queue(slot, stall),
            }
        }

        let mut activity = Activity::Idle;
        let hqd = &mut self.cp[slot];
        let has_work = |queue: &Queue| hqd.poll_wptr || !queue.is_idle(hqd);
        if hqd.queue.as_deref().is_some_and(has_work) {
            let activation = hqd.activation;
            if let Some(mut queue) = hqd.queue.take() {
                activity = self.take_turn(&mut queue);
                // A privileged packet can deactivate its own queue.
                if self.cp[slot].activation == activation {
                    let rptr = queue.rptr % queue.ring.1;
                    self.cp[slot].set(CP_HQD_PQ_RPTR, rptr as u32);
                    self.cp[slot].queue = Some(queue);
                }
            }
        }

        match self.cp[slot].dequeue_request() {
            Some(how) if self.try_dequeue(slot, how) => Activity::Progress,
            _ => activity,
        }
    }

    fn start_queue(&mut self, slot: Slot) -> Result<Queue, Stall> {
        let sh = self.load_sh_registers(slot)?;
        let gws = self.load_gws(slot)?;
        let indirect = self.load_indirect(slot)?;
        let hqd = &self.cp[slot];
        let mut queue = Queue {
            slot,
            space: hqd.space(),
            aql: hqd.is_aql(),
            ring: hqd.ring(),
            rptr: hqd.get(CP_HQD_PQ_RPTR).into(),
            read_index: 0,
            indirect,
            waves: Waves::new(hqd, self.cp.virtual_time),
            sh,
            gws,
        };
        let restored = self.restore_waves(&mut queue)?;
        if queue.aql {
            self.start_aql(&mut queue, restored)?;
        }
        let stack_size = self.cp[slot].get(CP_HQD_CNTL_STACK_SIZE);
        self.cp[slot].set(CP_HQD_CNTL_STACK_OFFSET, stack_size);
        Ok(queue)
    }

    fn take_turn(&mut self, queue: &mut Queue) -> Activity {
        let mut activity = Activity::Idle;
        for _ in 0..PACKETS_PER_ROUND {
            match self.step(queue) {
                Ok(()) if self.turn.is_over() => return Activity::Progress,
                Ok(()) => activity = Activity::Progress,
                Err(Stall::Sleep) => break,
                Err(Stall::Poll) => return activity.max(Activity::Polling),
                Err(stall) => {
                    self.stop_queue(queue.slot, stall);
                    break;
                }
            }
        }
        activity
    }

    /// Retires one packet, or starts one.
    fn step(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        let hqd = &self.cp[queue.slot];
        if queue.waves.oldest_is_done() && !hqd.faulted {
            // The packets before one that stopped the queue still retire.
            let retired = self.retire(queue);
            self.cp[queue.slot].faulted = retired.is_err();
            retired
        } else if !hqd.active() || hqd.stopped || hqd.faulted || hqd.dequeue_request().is_some() {
            Err(Stall::Sleep)
        } else if hqd.poll_wptr {
            self.poll_wptr(queue)
        } else if queue.indirect.is_some() {
            self.step_indirect(queue)
        } else if queue.available(hqd) == 0 {
            Err(Stall::Sleep)
        } else if queue.aql {
            self.step_aql(queue)
        } else {
            self.step_pm4(queue)
        }
    }

    fn poll_wptr(&mut self, queue: &Queue) -> Result<(), Stall> {
        let address = self.cp[queue.slot].address(CP_HQD_PQ_WPTR_POLL_ADDR);
        if address != 0 {
            let unit = if queue.aql { DWORDS_PER_AQL_PACKET } else { 1 };
            let wptr = self.read_u64(queue.space, address)?.wrapping_mul(unit);
            self.cp[queue.slot].set_pair(CP_HQD_PQ_WPTR_LO, wptr);
        }
        self.cp[queue.slot].poll_wptr = false;
        Ok(())
    }

    fn stop_queue(&mut self, slot: Slot, why: Stall) {
        if why == Stall::BadPacket && !self.cp[slot].stopped {
            self.refuse_packet(slot, super::signal::Error::BadPacket);
        }
        self.cp[slot].stopped = true;
    }

    /// Asks for a dequeue, and returns whether the slot is free already.
    pub(super) fn dequeue(&mut self, slot: Slot, how: Dequeue) -> bool {
        if self.cp[slot].active() {
            self.cp[slot].request_dequeue(how);
        }
        !self.cp[slot].active()
    }

    /// Takes the queue off its slot, unless its waves are not ready for that.
    fn try_dequeue(&mut self, slot: Slot, how: Dequeue) -> bool {
        let pasid = self.pasid(self.cp[slot].space());
        let fault = self.faults.get(Kind::IgnorePreempt);
        let ignores = fault.is_some_and(|fault| fault.pasid().is_none_or(|only| only == pasid));

        let hqd = &mut self.cp[slot];
        if let Some(mut queue) = hqd.queue.take() {
            let waves = &mut queue.waves;
            let stuck = ignores && !hqd.killed && waves.has_work();
            let drains = how == Dequeue::Drain || how == Dequeue::Save && !waves.can_be_saved();
            let draining = drains && !hqd.faulted && waves.has_work();
            waves.paused = !stuck && !draining;
            let ready = waves.paused && waves.running() == 0;
            if ready {
                self.suspend(&queue, how);
            }
            self.cp[slot].queue = Some(queue);
            if !ready {
                return false;
            }
        } else if how == Dequeue::Reset {
            hqd.set(CP_HQD_CNTL_STACK_OFFSET, hqd.get(CP_HQD_CNTL_STACK_SIZE));
        }
        self.unmap_queue(slot);
        true
    }

    /// Moves the queue's state to where its next start will find it.
    fn suspend(&mut self, queue: &Queue, how: Dequeue) {
        // A fault here has been raised. The work is lost, and the dequeue goes on.
        let _ = self.store_sh_registers(queue);
        let _ = self.store_indirect(queue);
        let _ = self.store_gws(queue);
        let _ = self.save_waves(queue, how == Dequeue::Save);
    }
}
