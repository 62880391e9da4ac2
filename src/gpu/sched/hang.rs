// SPDX-License-Identifier: GPL-2.0

//! What the scheduler does when asking is not enough: reset the queue, and only then the device.
//!
//! The hardware is made quiet under the lock, so that the caller can go on: a queue by its reset,
//! and the device by taking DMA away. The rest can wait, and is left to the recovery work.

use kernel::{fmt, prelude::*};

use super::{
    kiq::{Hung, Patience},
    queue::{Descriptor, Queue},
    slots,
    state::{Device, State},
};
use crate::{
    hw::Ring,
    logic::sched::{Slots, MAX_SLOTS},
    sys::{task::Identity, trace},
};

/// A queue at the moment it was given up on.
#[derive(Clone, Copy)]
pub(crate) struct HungQueue {
    process: Identity,
    queue_id: u32,
    pub(crate) ring: Ring,
    consumed: Option<u64>,
    pub(crate) submitted: Option<u64>,
}

impl HungQueue {
    fn new(queue: &Queue) -> Self {
        Self {
            process: queue.client.owner,
            queue_id: queue.id,
            ring: queue.settings.ring,
            consumed: queue.consumed().ok(),
            submitted: queue.submitted().ok(),
        }
    }
}

impl fmt::Display for HungQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_fmt(fmt!("{} queue {}", self.process, self.queue_id))?;
        self.consumed
            .map_or(Ok(()), |packet| write!(f, " packet {packet}"))
    }
}

/// One step of recovery.
#[derive(Clone, Copy)]
pub(crate) struct HangReport {
    action: &'static str,
    cause: &'static str,
    pub(crate) suspect: Option<HungQueue>,
}

impl fmt::Display for HangReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.action, self.cause)?;
        self.suspect
            .map_or(Ok(()), |suspect| f.write_fmt(fmt!(": {}", suspect)))
    }
}

impl State {
    fn report(&mut self, action: &'static str, cause: &'static str, suspect: Option<HungQueue>) {
        let incident = HangReport {
            action,
            cause,
            suspect,
        };
        dev_err!(self.hardware.device(), "{}\n", incident);
        self.incident = Some(incident);
        self.recovery.run_now();
    }

    /// Ends a queue that is off the hardware.
    fn kill(&mut self, key: u32) {
        self.planner.remove(key);
        if let Some(queue) = self.queues.get_mut(&key) {
            queue.descriptor = Descriptor::Dead;
            queue.planned = false;
        }
    }

    /// Counts and reports the reset of one queue, and has its owner told.
    fn blame(&mut self, key: u32, cause: &'static str) {
        let Some(queue) = self.queues.get(&key) else {
            return;
        };
        if !queue.is_finished() {
            queue.client.note_queue_reset();
        }
        trace::queue_reset(self.hardware.gpu_id, queue.client.owner.pid);
        self.history.queue_resets += 1;
        self.report("queue reset", cause, Some(HungQueue::new(queue)));
    }

    /// Forces out the queues in `slots`, which did not leave when asked.
    pub(super) fn reset_queues(&mut self, slots: Slots) {
        let mut keys = [None; MAX_SLOTS];
        keys.iter_mut()
            .zip(slots.iter())
            .for_each(|(key, slot)| *key = self.key_in(slot));
        let keys = keys.iter().flatten().copied();

        keys.clone()
            .for_each(|key| self.blame(key, "preemption timed out"));
        match self.stop(slots, Patience::new(2), |kiq, slot, _, _| {
            slots::reset(kiq, slot)
        }) {
            Ok(stuck) if stuck.is_empty() => keys.for_each(|key| self.kill(key)),
            Ok(stuck) => self.reset_device_for("queue reset failed", stuck),
            Err(Hung) => self.reset_device(slots),
        }
    }

    /// Ends the dispatches that have had `limit` on the hardware, of which `elapsed` is new.
    pub(super) fn limit_dispatches(&mut self, elapsed: u64, limit: u64) {
        for slot in self.planner.slots_where(|_| true).iter() {
            let overrun = (self.key_in(slot))
                .and_then(|key| Some((key, self.queues.get_mut(&key)?.overrun(elapsed, limit)?)));
            let Some((key, position)) = overrun else {
                continue;
            };
            // Only a preemption tells a dispatch from a barrier, which may wait for ever.
            self.unload([slot].into_iter().collect());
            let still_running = |queue: &Queue| {
                queue.has_waves && !queue.is_finished() && queue.consumed() == Ok(position)
            };
            if self.queues.get(&key).is_some_and(still_running) {
                self.blame(key, "dispatch ran longer than dispatch_timeout_ms");
                self.kill(key);
            }
        }
    }

    /// Resets the device because the command processor is silent, perhaps over one of `slots`.
    pub(super) fn reset_device(&mut self, slots: Slots) {
        self.reset_device_for("the command processor does not answer", slots);
    }

    /// Resets the device because another part of the driver found it hung.
    pub(super) fn reset_on_request(&mut self) {
        self.reset_device_for("an engine does not answer", Slots::EMPTY);
    }

    fn reset_device_for(&mut self, cause: &'static str, slots: Slots) {
        let kiq = match core::mem::replace(&mut self.device, Device::Gone) {
            Device::Running(kiq) => kiq,
            other => {
                self.device = other;
                return;
            }
        };
        let suspect = (slots
            .iter()
            .find_map(|slot| self.queues.get(&self.key_in(slot)?)))
        .or_else(|| {
            self.queues
                .values()
                .find(|queue| queue.planned && queue.has_work())
        })
        .map(HungQueue::new);
        trace::device_reset(
            self.hardware.gpu_id,
            suspect.map_or(0, |suspect| suspect.process.pid),
        );
        self.history.device_resets += 1;
        self.hardware.smi.announce_reset(cause);
        self.report("device reset", cause, suspect);

        // The reset itself may allocate and needs the device lock, so it is left to recovery.
        self.hardware.function.stop_dma();
        self.device = Device::Reset(kiq);
        self.kill_all();
    }

    /// Gives up on the device, and takes DMA away from it so that its memory can be freed.
    pub(super) fn abandon_device(&mut self, cause: &'static str) {
        self.hardware.function.stop_dma();
        self.device = Device::Gone;
        self.kill_all();
        self.report("device lost", cause, None);
    }

    /// Ends every queue, once the hardware has forgotten them.
    fn kill_all(&mut self) {
        self.planner
            .slots_where(|_| true)
            .iter()
            .for_each(|slot| self.park(slot));
        for queue in self.queues.values_mut() {
            self.planner.remove(queue.doorbell.0);
            queue.descriptor = Descriptor::Dead;
            queue.planned = false;
        }
    }
}
