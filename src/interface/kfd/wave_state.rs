// SPDX-License-Identifier: GPL-2.0

//! A compute queue's control stack, which user space needs to find the waves in its save area.

use kernel::prelude::*;

use crate::{hw::mqd::SavedWaves, process::UserQueue};

/// What a queue had saved in each XCC when it was looked at.
pub(super) struct WaveState {
    xccs: KVec<(SavedWaves, KVVec<u32>)>,
    /// The bytes from one's save area to the next one's.
    stride: u64,
}

fn sizes(saved: &SavedWaves) -> [u32; 2] {
    [&saved.control_stack, &saved.state].map(|range| range.end - range.start)
}

impl WaveState {
    pub(super) fn of(queue: &UserQueue) -> Result<Self> {
        let (stopped, mut xccs) = (queue.handle.stop(), KVec::new());
        let dwords = stopped.shape().control_stack_size() as usize / 4;
        for xcc in 0..stopped.shape().xccs() as usize {
            let mut stack = KVVec::from_elem(0, dwords, GFP_KERNEL)?;
            xccs.push((stopped.saved_waves(xcc, &mut stack)?, stack), GFP_KERNEL)?;
        }
        let stride = (queue.save_area.as_ref()).map_or(0, |area| area.end - area.start);
        Ok(Self { xccs, stride })
    }

    /// The bytes of the first XCC's control stack and save area that are in use.
    pub(super) fn sizes(&self) -> [u32; 2] {
        self.xccs.first().map_or([0; 2], |(saved, _)| sizes(saved))
    }

    /// Has `store` put each header and stack into the save areas from `address` on.
    pub(super) fn write(&self, mut address: u64, store: impl Fn(u64, &[u8]) -> Result) -> Result {
        for (saved, stack) in &self.xccs {
            let (top, [stack_size, state_size]) = (saved.control_stack.start, sizes(saved));
            // The layout of `kfd_context_save_area_header::wave_state`.
            let header = [top, stack_size, saved.state.end, state_size];
            let used = stack.as_bytes().get(top as usize..).unwrap_or_default();
            store(address, header.as_bytes())?;
            store(address.wrapping_add(top.into()), used)?;
            address = address.wrapping_add(self.stride);
        }
        Ok(())
    }
}
