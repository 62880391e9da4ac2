// SPDX-License-Identifier: GPL-2.0

//! The scheduler's periodic work. There is none while no queue is runnable.

use core::ops::Range;

use super::{
    queue::{Queue, QueueFormat},
    state::{State, ALL_KEYS},
};
use crate::{
    gpu::timeout::ms,
    logic::ids::IdSet,
    module_parameters,
    sys::{clock, compat::parameter},
};

/// How often parked queues are looked at, which bounds their delay in starting.
pub(super) const POLL_MS: u32 = 4;
/// How often running dispatches are timed, when there is a limit on them.
const TIMING_MS: u32 = 50;
/// How often busy queues are sampled while somebody reads the result.
const SAMPLING_MS: u32 = 12;
/// For how long after a reading that goes on.
const WATCH_MS: u32 = 3000;
/// How often a command processor that has work must show that it is alive.
const HEARTBEAT_MS: u32 = 1000;

impl State {
    /// Applies `change` to the queues in `keys`, which may let them run but must not stop them.
    pub(super) fn resume(&mut self, keys: Range<u32>, change: impl Fn(&mut Queue)) {
        self.update(keys, change);
        self.arm_timer();
    }

    /// Sees to it that a tick comes as soon as the queues need one.
    pub(super) fn arm_timer(&mut self) {
        let now = clock::monotonic_ns();
        let delay = if self.planner.is_oversubscribed() || !self.is_settled() {
            POLL_MS
        } else if self.planner.residents().next().is_none() {
            return;
        } else if now < self.timer.watched_until {
            SAMPLING_MS
        } else if parameter(&module_parameters::dispatch_timeout_ms) != 0 {
            TIMING_MS
        } else {
            HEARTBEAT_MS
        };
        let (since, due) = self.timer.armed.unwrap_or((now, u64::MAX));
        if now + ms(delay) < due {
            self.timer.armed = Some((since, now + ms(delay)));
            self.timer.work.run_after(delay);
        }
    }

    /// Brings the times on the engines up to date, and has them sampled often for a while.
    pub(super) fn watch(&mut self) {
        let now = clock::monotonic_ns();
        self.sample(now);
        self.timer.watched_until = now + ms(WATCH_MS);
        self.arm_timer();
    }

    pub(super) fn tick(&mut self) {
        let now = clock::monotonic_ns();
        let since = self.timer.armed.take().map_or(now, |(since, _)| since);
        self.sample(now);
        self.poll();

        // A dispatch may run for ever, but the command processor must still answer.
        let slots = self.slots_of(&ALL_KEYS);
        if now >= self.timer.next_heartbeat {
            self.timer.next_heartbeat = now + ms(HEARTBEAT_MS - POLL_MS);
            let is_busy = |slot| self.resident(slot).is_some_and(Queue::has_work);
            if slots.iter().any(is_busy) {
                self.send_heartbeat();
            }
        }
        if let limit @ 1.. = parameter(&module_parameters::dispatch_timeout_ms) {
            for slot in slots.iter() {
                let is_timed = |queue: &Queue| !self.processes[&queue.process].is_debugged;
                let is_timed = self.resident(slot).is_some_and(is_timed);
                let Some(queue) = self.resident_mut(slot).filter(|_| is_timed) else {
                    continue;
                };
                if let Some(position) = queue.overrun(now.saturating_sub(since), ms(limit)) {
                    queue.dequeue.overrun_at = Some(position);
                    self.planner.dequeue(slot, now);
                }
            }
        }
        let has_work = |key| self.queues.get(&key).is_some_and(Queue::has_work);
        self.planner.poll(now, has_work);
        self.balance(now);
    }

    fn sample(&mut self, now: u64) {
        let since = core::mem::replace(&mut self.timer.sampled_at, now);
        let (mut computing, mut copying) = (IdSet::<4>::EMPTY, IdSet::<4>::EMPTY);
        let residents = self.planner.residents();
        for queue in residents.filter_map(|(_, resident)| self.queues.get(&resident.queue.key)) {
            let stats = &mut self.processes[&queue.process].stats;
            let (counted, total) = match queue.format {
                QueueFormat::Aql | QueueFormat::Pm4 => (&mut computing, &mut stats.compute_ns),
                QueueFormat::Sdma => (&mut copying, &mut stats.sdma_ns),
            };
            if queue.has_packets() && counted.insert(queue.process.index.into()) {
                *total += now.saturating_sub(since.max(queue.planned_at.unwrap_or(0)));
            }
        }
    }
}
