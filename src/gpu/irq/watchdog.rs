// SPDX-License-Identifier: GPL-2.0

//! The timer that stands in for interrupts that are lost, masked or absent.
//!
//! It runs only while somebody waits, and ever more seldom while nothing happens.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
};

use crate::{
    logic::irq::{back_off, FAST_TICK_MS, SLOW_TICK_MS},
    sys::work::Work,
};

/// The timer of a GPU's watchdog. It takes no lock, so any context may use it.
pub(crate) struct Watchdog {
    waiters: Atomic<u32>,
    /// The time between ticks, unless they are all that reads the ring.
    delay_ms: Atomic<u32>,
    pub(super) polling: AtomicFlag,
    pub(super) work: Arc<Work>,
}

impl Watchdog {
    pub(super) fn new() -> Result<Arc<Self>> {
        let watchdog = Self {
            waiters: Atomic::new(0),
            delay_ms: Atomic::new(SLOW_TICK_MS),
            polling: AtomicFlag::new(false),
            work: Work::urgent()?,
        };
        Ok(Arc::new(watchdog, GFP_KERNEL)?)
    }

    /// A thread or an open file has begun to wait. However soon it stops, one tick follows.
    pub(crate) fn add_waiter(&self) {
        let first = self.waiters.fetch_add(1, Full) == 0;
        if self.delay_ms() != SLOW_TICK_MS {
            self.wake();
        } else if first {
            self.work.run_unless_due(self.shortest_delay_ms());
        }
    }

    pub(crate) fn remove_waiter(&self) {
        self.waiters.fetch_sub(1, Relaxed);
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.waiters.load(Relaxed) != 0
    }

    pub(super) fn delay_ms(&self) -> u32 {
        self.delay_ms.load(Relaxed)
    }

    /// Ends the backing off, and has the next tick come soon.
    pub(super) fn wake(&self) {
        self.delay_ms.store(SLOW_TICK_MS, Relaxed);
        self.work.run_after(self.shortest_delay_ms());
    }

    /// Has the next tick come later than the last. A [`Self::wake`] that races with this wins.
    pub(super) fn back_off(&self) {
        let delay = self.delay_ms();
        if self.delay_ms.cmpxchg(delay, back_off(delay), Full).is_ok() {
            self.work.run_unless_due(delay);
        }
    }

    fn shortest_delay_ms(&self) -> u32 {
        if self.polling.load(Relaxed) {
            FAST_TICK_MS
        } else {
            SLOW_TICK_MS
        }
    }
}

/// Counts as a waiter of a GPU's interrupts.
pub(crate) struct Waiting(Arc<Watchdog>);

impl Waiting {
    pub(crate) fn new(watchdog: &Arc<Watchdog>) -> Self {
        watchdog.add_waiter();
        Self(watchdog.clone())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.remove_waiter();
    }
}
