// SPDX-License-Identifier: GPL-2.0

//! Which of a process's ranges need another look, and when.

const CAPACITY: usize = 32;

/// A set of handles that never allocates. When it overflows, it stands for all of them.
pub(crate) struct Stale {
    handles: [u64; CAPACITY],
    count: usize,
}

impl Stale {
    pub(crate) const fn new() -> Self {
        Self {
            handles: [0; CAPACITY],
            count: 0,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn insert(&mut self, handle: u64) {
        if self
            .handles()
            .is_some_and(|handles| !handles.contains(&handle))
        {
            if let Some(slot) = self.handles.get_mut(self.count) {
                *slot = handle;
            }
            self.count += 1;
        }
    }

    /// The handles, or `None` for all there are.
    pub(crate) fn handles(&self) -> Option<&[u64]> {
        self.handles.get(..self.count)
    }
}

/// Delays that double, from a millisecond up to a second.
pub(crate) struct Backoff(u32);

impl Backoff {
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
