// SPDX-License-Identifier: GPL-2.0

//! What earlier retry faults of a process mean for the next one.

use core::ops::Range;

/// Pages at which a fault could not be served.
///
/// A fault can arrive after another has mapped its page, the kernel has ended and the memory has
/// been freed. But the GPU reports a page again only if it still needs it. So an access is bad if
/// its page is refused twice, and has not been mapped in between.
pub(crate) struct Suspects {
    pages: [Option<u64>; 64],
    random: u32,
}

impl Suspects {
    pub(crate) const fn new() -> Self {
        Self {
            pages: [None; 64],
            random: 1,
        }
    }

    /// Notes a refusal, and returns whether it is the second.
    pub(crate) fn convict(&mut self, page: u64) -> bool {
        let known = self.pages.contains(&Some(page));
        // With a fixed order, bad pages that come in a cycle could always push each other out.
        self.random = self
            .random
            .wrapping_mul(0x0019_660d)
            .wrapping_add(0x3c6e_f35f);
        if let Some(slot) = self.pages.get_mut((self.random >> 26) as usize) {
            *slot = Some(page);
        }
        known
    }

    /// Notes that `range` has been mapped.
    pub(crate) fn acquit(&mut self, range: &Range<u64>) {
        for slot in &mut self.pages {
            slot.take_if(|page| range.contains(page));
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Bounce {
    start: u64,
    count: u32,
    at: u64,
}

/// The memory that faults have lately moved to a GPU.
///
/// What the CPU or another GPU keeps using is taken back before the wave has run again. Such
/// memory has to stay where all reach it, or nobody would get on.
#[derive(Default)]
pub(crate) struct Bounces([Bounce; 16]);

impl Bounces {
    const MOST: u32 = 3;
    const WITHIN_NS: u64 = 100_000_000;

    /// Notes a fault for the granule at `start`, and returns whether that may move once more.
    pub(crate) fn allow(&mut self, start: u64, now: u64) -> bool {
        let entries = self.0.iter_mut();
        let Some(entry) = entries.min_by_key(|entry| (entry.start != start, entry.at)) else {
            return true;
        };
        let is_repeat = entry.start == start && now.saturating_sub(entry.at) < Self::WITHIN_NS;
        let count = if is_repeat { entry.count } else { 0 }.saturating_add(1);
        *entry = Bounce {
            start,
            count,
            at: now,
        };
        count <= Self::MOST
    }

    /// Starts the time for the granule at `start` anew, since moving it may have taken long.
    pub(crate) fn arrived(&mut self, start: u64, now: u64) {
        for entry in self.0.iter_mut().filter(|entry| entry.start == start) {
            entry.at = now;
        }
    }
}
