// SPDX-License-Identifier: GPL-2.0

//! Which of a process's ranges need another look, and when.

const CAPACITY: usize = 32;

/// A set of keys that never allocates. When it overflows, it stands for all of them.
pub(crate) struct Stale {
    keys: [u64; CAPACITY],
    count: usize,
}

impl Stale {
    pub(crate) const fn new() -> Self {
        Self {
            keys: [0; CAPACITY],
            count: 0,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn insert(&mut self, key: u64) {
        if self.keys().is_some_and(|keys| !keys.contains(&key)) {
            if let Some(slot) = self.keys.get_mut(self.count) {
                *slot = key;
            }
            self.count += 1;
        }
    }

    /// The keys, or `None` for all there are.
    pub(crate) fn keys(&self) -> Option<&[u64]> {
        self.keys.get(..self.count)
    }
}

/// Tells when invalidations come so often that a process's queues hardly run. Times are in ns.
#[derive(Default)]
pub(crate) struct Starvation {
    /// When the queues were paused, unless they run.
    paused_at: Option<u64>,
    resumed_at: u64,
    last_pause: u64,
    /// The sum of the pauses since the queues last ran for longer than the pause before.
    owed: u64,
}

impl Starvation {
    const MOST_OWED: u64 = 100_000_000;
    const LONGEST_TIMESLICE: u64 = 2_000_000_000;

    /// Returns whether the queues were running.
    pub(crate) fn pause(&mut self, now: u64) -> bool {
        let running = self.paused_at.is_none();
        if running && now.saturating_sub(self.resumed_at) > self.last_pause {
            self.owed = 0;
        }
        self.paused_at.get_or_insert(now);
        running
    }

    pub(crate) fn resume(&mut self, now: u64) {
        if let Some(paused_at) = self.paused_at.take() {
            (self.resumed_at, self.last_pause) = (now, now.saturating_sub(paused_at));
            self.owed += self.last_pause;
        }
    }

    pub(crate) fn is_starved(&self, now: u64) -> bool {
        (self.paused_at)
            .is_some_and(|since| self.owed + now.saturating_sub(since) > Self::MOST_OWED)
    }

    /// Grants the queues, which have just resumed, a time in which nothing stops them.
    pub(crate) fn grant_timeslice(&mut self) -> u64 {
        let timeslice =
            core::mem::replace(&mut self.owed, self.last_pause).min(Self::LONGEST_TIMESLICE);
        self.resumed_at += timeslice;
        timeslice
    }
}

/// Delays that double, from a millisecond up to a second.
pub(crate) struct RetryDelays(u32);

impl RetryDelays {
    const LONGEST_MS: u32 = 1000;

    pub(crate) const fn new() -> Self {
        Self(1)
    }

    pub(crate) fn next_delay_ms(&mut self) -> u32 {
        let delay = self.0;
        self.0 = Self::LONGEST_MS.min(2 * delay);
        delay
    }
}
