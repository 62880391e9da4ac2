// SPDX-License-Identifier: GPL-2.0

//! Putting a thread to sleep on a list of events.

use kernel::{
    sync::CondVarTimeoutResult,
    time::{msecs_to_jiffies, Jiffies, Msecs},
};

use super::{Events, CPU};
use crate::{
    abi,
    logic::event::{Entry, Outcome, Step, Wait},
    sys::trace,
};

/// The timeout that never expires.
const FOREVER: Msecs = Msecs::MAX;

/// What is left of a timeout.
struct Countdown(Jiffies);

impl Countdown {
    fn new(timeout: Msecs) -> Self {
        Self(match timeout {
            0 => 0,
            FOREVER => Jiffies::MAX,
            // The first jiffy is already under way.
            _ => msecs_to_jiffies(timeout.min(i32::MAX as Msecs)) + 1,
        })
    }

    /// Rounded down by the jiffy that [`Countdown::new`] adds, so that restarts do not add up.
    fn msecs(&self) -> Msecs {
        (self.0.saturating_sub(1).saturating_mul(1000) / msecs_to_jiffies(1000)) as Msecs
    }
}

impl Events {
    /// Waits for `all` or any of `entries`. If a Unix signal ends the wait, `timeout` becomes the
    /// time that was left.
    pub(crate) fn wait(&self, entries: &mut [Entry], all: bool, timeout: &mut Msecs) -> Outcome {
        let (first, count) = (entries.first().map_or(0, Entry::id), entries.len() as u32);
        let mut wait: Wait<'_> = Wait::new(entries, all);
        let mut left = Countdown::new(*timeout);
        let mut state = self.state.lock();
        let outcome = loop {
            match self.with_table(&mut state, CPU, |table, sleepers| {
                wait.step(table, sleepers)
            }) {
                Step::Done(outcome) => break outcome,
                Step::Pause => {
                    drop(state);
                    state = self.state.lock();
                }
                Step::Sleep(_) if state.dead => wait.stop(Outcome::Aborted),
                // A caller that only polls also depends on interrupts, so it earns one tick of
                // the watchdog.
                Step::Sleep(_) if left.0 == 0 => {
                    state.add_listener();
                    state.remove_listener();
                    wait.stop(Outcome::TimedOut);
                }
                Step::Sleep(channel) => {
                    state.waiters += 1;
                    state.add_listener();
                    trace::wait_sleep(first, count);
                    match self.channels[channel].wait_interruptible_timeout(&mut state, left.0) {
                        CondVarTimeoutResult::Woken { jiffies } => left.0 = jiffies,
                        CondVarTimeoutResult::Timeout => wait.stop(Outcome::TimedOut),
                        CondVarTimeoutResult::Signal { jiffies } => {
                            left.0 = jiffies;
                            wait.stop(Outcome::Interrupted);
                        }
                    }
                    trace::wait_wake(first, count);
                    state.remove_listener();
                    state.waiters -= 1;
                }
            }
        };
        if outcome == Outcome::Interrupted && *timeout != FOREVER {
            *timeout = left.msecs();
        }
        outcome
    }

    /// What a fired event of kind `Memory` reports.
    pub(crate) fn last_memory_exception(&self) -> abi::kfd_hsa_memory_exception_data {
        self.state.lock().memory_exception
    }

    /// What a fired event of kind `HardwareException` reports.
    pub(crate) fn last_hardware_exception(&self) -> abi::kfd_hsa_hw_exception_data {
        self.state.lock().hardware_exception
    }
}
