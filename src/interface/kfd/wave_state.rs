// SPDX-License-Identifier: GPL-2.0

//! A compute queue's control stack, which user space needs to find the waves in its save area.

use kernel::prelude::*;

use crate::{hw::mqd::SavedWaves, process::UserQueue};

/// What a queue had saved when it was looked at.
pub(super) struct WaveState {
    saved: SavedWaves,
    stack: KVVec<u32>,
}

impl WaveState {
    pub(super) fn of(queue: &UserQueue) -> Result<Self> {
        let stopped = queue.handle.stop();
        let dwords = stopped.shape().control_stack_size() as usize / 4;
        let mut stack = KVVec::from_elem(0, dwords, GFP_KERNEL)?;
        let saved = stopped.saved_waves(&mut stack)?;
        Ok(Self { saved, stack })
    }

    /// The bytes of the control stack and of the save area that are in use.
    pub(super) fn sizes(&self) -> [u32; 2] {
        [&self.saved.control_stack, &self.saved.state].map(|range| range.end - range.start)
    }

    /// Has `store` put the header and the stack into a save area at `address`.
    pub(super) fn write(&self, address: u64, store: impl Fn(u64, &[u8]) -> Result) -> Result {
        let (top, [stack_size, state_size]) = (self.saved.control_stack.start, self.sizes());
        // The layout of `kfd_context_save_area_header::wave_state`.
        let header = [top, stack_size, self.saved.state.end, state_size];
        let used = self
            .stack
            .as_bytes()
            .get(top as usize..)
            .unwrap_or_default();
        store(address, header.as_bytes())?;
        store(address.wrapping_add(top.into()), used)
    }
}
