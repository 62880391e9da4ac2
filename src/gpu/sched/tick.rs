// SPDX-License-Identifier: GPL-2.0

//! The scheduler's periodic work. There is none while no queue is runnable.

use kernel::sync::Arc;

use super::state::{has_work, Device, State};
use crate::{
    logic::sched::Planner,
    module_parameters,
    sys::{clock, work::Work},
};

/// How often parked queues are looked at, which bounds their delay in starting.
const POLL_MS: u32 = 4;
/// How often running dispatches are timed, when there is a limit on them.
const TIMING_MS: u32 = 50;
/// How often busy queues are sampled while somebody reads the result.
const SAMPLING_MS: u32 = 12;
/// For how long after a reading that goes on.
const WATCH_MS: u32 = 3000;
/// How often a command processor that has work must show that it is alive.
const HEARTBEAT_MS: u32 = 1000;

fn nanoseconds(milliseconds: u32) -> u64 {
    u64::from(milliseconds) * 1_000_000
}

/// When the next tick is.
pub(super) struct Ticker {
    work: Arc<Work>,
    /// When the wait for the next tick began, and when it ends.
    armed: Option<(u64, u64)>,
    next_heartbeat: u64,
    pub(super) sampled_at: u64,
    watched_until: u64,
}

impl Ticker {
    pub(super) fn new(work: Arc<Work>) -> Self {
        Self {
            work,
            armed: None,
            next_heartbeat: 0,
            sampled_at: 0,
            watched_until: 0,
        }
    }

    /// Has busy queues sampled often for a while.
    pub(super) fn watch(&mut self, planner: &Planner) {
        self.watched_until = clock::monotonic_ns() + nanoseconds(WATCH_MS);
        self.arm(planner);
    }

    /// Sees to it that a tick comes as soon as `planner`'s queues need one.
    pub(super) fn arm(&mut self, planner: &Planner) {
        let now = clock::monotonic_ns();
        let delay = if planner.is_oversubscribed() {
            POLL_MS
        } else if planner.residents().next().is_none() {
            return;
        } else if now < self.watched_until {
            SAMPLING_MS
        } else if module_parameters::dispatch_timeout_ms.value() != 0 {
            TIMING_MS
        } else {
            HEARTBEAT_MS
        };
        let (since, due) = self.armed.unwrap_or((now, u64::MAX));
        if now + nanoseconds(delay) < due {
            self.armed = Some((since, now + nanoseconds(delay)));
            self.work.run_after(delay);
        }
    }
}

impl State {
    pub(super) fn tick(&mut self) {
        let now = clock::monotonic_ns();
        let elapsed = self
            .ticker
            .armed
            .take()
            .map_or(0, |(since, _)| now.saturating_sub(since));

        self.sample_activity(now);

        // A dispatch may run for ever, but the command processor must still answer.
        if now >= self.ticker.next_heartbeat {
            self.ticker.next_heartbeat = now + nanoseconds(HEARTBEAT_MS - POLL_MS);
            if self
                .planner
                .residents()
                .any(|(_, at)| has_work(&self.queues, at.queue.key))
            {
                self.run(|_| {});
                self.history.heartbeats += u64::from(matches!(self.device, Device::Running(_)));
            }
        }
        if let limit @ 1.. = module_parameters::dispatch_timeout_ms.value() {
            self.limit_dispatches(elapsed, nanoseconds(limit));
        }
        self.planner.poll(now, |key| has_work(&self.queues, key));
        self.balance();
    }
}
