// SPDX-License-Identifier: GPL-2.0

//! The wave slots of a queue's compute units. A slot's number also places its wave's scratch memory.

use std::ops::Range;

/// The slots of one workgroup, which lie side by side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlotRun {
    pub first: u32,
    pub count: u32,
}

impl SlotRun {
    fn indices(self) -> Range<usize> {
        self.first as usize..self.first as usize + self.count as usize
    }
}

/// Which slots are in use.
#[derive(Clone)]
pub struct WaveSlots(Vec<bool>);

impl WaveSlots {
    pub fn new(count: u32) -> Self {
        Self(vec![false; count as usize])
    }

    /// Whether the slots exist, and none is in use.
    pub fn are_free(&self, run: SlotRun) -> bool {
        (self.0.get(run.indices())).is_some_and(|slots| !slots.contains(&true))
    }

    /// The first `count` free slots below `limit` that start at a multiple of their number.
    pub fn find(&self, count: u32, limit: u32) -> Option<SlotRun> {
        let firsts = (0..=limit.checked_sub(count)?).step_by(count as usize);
        (firsts.map(|first| SlotRun { first, count })).find(|&run| self.are_free(run))
    }

    pub fn set_in_use(&mut self, run: SlotRun, in_use: bool) {
        self.0[run.indices()].fill(in_use);
    }
}
