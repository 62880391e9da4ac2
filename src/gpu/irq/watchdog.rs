// SPDX-License-Identifier: GPL-2.0

//! The timer that stands in for interrupts that are lost, masked or absent.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
};

use super::{report::label, Interrupts, State};
use crate::{
    hw,
    log::ratelimited,
    logic::irq::{Action, Mode, Observation, Reason, StormMeter, FAST_TICK_MS, SLOW_TICK_MS},
    sys::work::Work,
};

/// The reason for a GPU's watchdog to run: threads that wait. It takes no lock.
pub(crate) struct Watchdog {
    waiters: Atomic<u32>,
    polling: AtomicFlag,
    work: Arc<Work>,
}

impl Watchdog {
    pub(super) fn new() -> Result<Arc<Self>> {
        let demand = Self {
            waiters: Atomic::new(0),
            polling: AtomicFlag::new(false),
            work: Work::urgent()?,
        };
        Ok(Arc::new(demand, GFP_KERNEL)?)
    }

    pub(super) fn work(&self) -> &Arc<Work> {
        &self.work
    }

    /// A thread or an open file has begun to wait. However soon it stops, one tick follows.
    pub(crate) fn add_waiter(&self) {
        if self.waiters.fetch_add(1, Full) == 0 {
            self.schedule();
        }
    }

    pub(crate) fn remove_waiter(&self) {
        self.waiters.fetch_sub(1, Relaxed);
    }

    /// Schedules a tick if anyone waits.
    pub(super) fn renew(&self) {
        if self.is_raised() {
            self.schedule();
        }
    }

    pub(super) fn set_polling(&self, polling: bool) {
        self.polling.store(polling, Relaxed);
    }

    fn is_raised(&self) -> bool {
        self.waiters.load(Relaxed) != 0
    }

    fn schedule(&self) {
        let polling = self.polling.load(Relaxed);
        self.work
            .run_unless_due(if polling { FAST_TICK_MS } else { SLOW_TICK_MS });
    }
}

impl Interrupts {
    /// The watchdog's job.
    pub(super) fn tick(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let Some(ring) = &state.ring else { return };
        let now = Observation {
            interrupts: state.counts.interrupts,
            entries: state.counts.entries,
            owed: ring.owes_interrupt(),
        };
        // An overflow can be flagged with no entry left to interrupt for.
        let overflowed = ring.has_overflowed();
        let polling = state.effective_mode() == Mode::Polling;
        state.counts.ticks += 1;
        let action = match (self.recovers, polling) {
            (false, _) => Action::None,
            (true, false) => state.watch.tick(now),
            (true, true) => state.watch.poll(now),
        };
        drop(state);

        if polling {
            self.poll();
        } else if overflowed {
            self.drain_all(false);
        }
        match action {
            Action::None => {}
            Action::Rescue => self.rescue(),
            Action::GiveUp => self.give_up(now.interrupts),
            Action::Sweep => self.sweep(now.entries),
        }
        self.schedule_tick();
    }

    fn schedule_tick(&self) {
        let state = self.state.lock();
        let needed = self.demand.is_raised() || state.watch.is_undecided();
        if state.in_storm || (needed && state.watch.is_standing_in()) {
            self.demand.work.run_after(FAST_TICK_MS);
        } else if needed {
            self.demand.schedule();
        }
    }

    fn poll(&self) {
        let batch = self.drain_all(true);
        let mut state = self.state.lock();
        if state.in_storm && StormMeter::is_calm(batch.entries, batch.strays) {
            state.in_storm = false;
            self.apply_mode(&mut state);
        }
    }

    /// Masks interrupts, so that a flood costs one pass over the ring for each tick.
    pub(super) fn begin_storm(&self, state: &mut State) {
        state.in_storm = true;
        state.counts.storms += 1;
        self.apply_mode(state);
        self.demand.work.run_after(FAST_TICK_MS);
    }

    fn rescue(&self) {
        if self.drain_all(false).entries != 0 {
            self.state.lock().counts.rescues += 1;
        }
    }

    /// Looks for signals that the ring should have announced since it had brought `entries`.
    fn sweep(&self, entries: u64) {
        if self.scan_all() == 0 {
            return;
        }
        // An entry that was on its way lands before a register read returns.
        hw::ih::flush(&*self.hardware);
        let mut state = self.state.lock();
        let silent = state
            .ring
            .as_ref()
            .is_some_and(|ring| !ring.owes_interrupt());
        if silent && state.counts.entries == entries {
            state.counts.rescues += 1;
            if state.watch.swept() {
                drop(state);
                ratelimited!(dev_warn!(
                    self.hardware.device(),
                    "the interrupt ring has stalled; scanning the signal pages until it moves\n"
                ));
            }
        }
    }

    /// Moves to the next mode, unless the count of `interrupts` has changed at the last moment.
    fn give_up(self: &Arc<Self>, interrupts: u64) {
        let mut setup = self.setup.lock();
        hw::ih::flush(&*self.hardware);
        let mut state = self.state.lock();
        let (failed, arrived) = (state.mode, state.counts.interrupts != interrupts);
        let Some(ring) = state.ring.as_mut().filter(|_| !arrived) else {
            return;
        };
        ring.set_mode(&self.hardware, Mode::Polling);
        drop(state);

        let (reason, advice) = match failed {
            Mode::Msi => (Reason::MsiSilent, "msi=0 avoids MSI from the start"),
            _ => (Reason::IntxSilent, "msi=0 would not help"),
        };
        let next = self.policy.after(failed);
        dev_warn!(
            self.hardware.device(),
            "{} went silent with entries in the ring; switching to {} ({advice})\n",
            label(failed),
            label(next)
        );
        self.connect(&mut setup, next, reason);
        self.drain_all(false);
        self.apply_mode(&mut self.state.lock());
    }
}
