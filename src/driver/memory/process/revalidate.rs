// SPDX-License-Identifier: GPL-2.0

//! The pass that brings a process's stale user ranges up to date.

use kernel::prelude::*;

use super::{
    allocation::{Allocation, Handles},
    ProcessMemory,
};
use crate::{
    collections::Map,
    driver::{log::ratelimited, memory::userptr::UserRange},
    sys::cgroup,
};

/// Faulting a page in can itself invalidate it, so a pass takes a second look before it ends.
const ROUNDS: usize = 2;

impl Allocation {
    /// The user's range, if a GPU has it mapped.
    fn mapped_range(&self) -> Option<&UserRange> {
        self.buffer
            .user_range()
            .filter(|_| !self.mappings.is_empty())
    }
}

impl ProcessMemory {
    pub(super) fn revalidate(&self) {
        let mut handles = self.handles.lock();
        let Handles {
            allocations,
            with_holes,
            ..
        } = &mut *handles;
        self.look_into_holes(allocations, with_holes);

        let mut failed = false;
        for _ in 0..ROUNDS {
            let mut refresh = |handle, allocation| {
                let result =
                    cgroup::on_behalf_of(&self.mm, || self.refresh(handle, allocation, with_holes));
                if result.is_err() {
                    self.tracker.note(handle);
                    failed = true;
                }
            };
            match self.tracker.take_stale().handles() {
                Some(stale) => stale
                    .iter()
                    .filter_map(|&handle| Some((handle, allocations.get(&handle)?)))
                    .for_each(|(handle, allocation)| refresh(handle, allocation)),
                None => allocations
                    .iter()
                    .for_each(|(&handle, allocation)| refresh(handle, allocation)),
            }
            if failed {
                break;
            }
        }
        self.tracker.finish_pass(failed, !with_holes.is_empty());
    }

    /// Marks as stale the ranges that have new memory in a hole, and forgets those not in use.
    fn look_into_holes(&self, allocations: &Map<u64, Allocation>, with_holes: &mut Map<u64, ()>) {
        let mut next = 0;
        while let Some(handle) = with_holes.ceiling(&next) {
            next = handle + 1;
            match allocations.get(&handle).and_then(Allocation::mapped_range) {
                Some(range) if range.has_grown() => {
                    self.tracker.note(handle);
                    range.expire();
                }
                Some(_) => {}
                None => drop(with_holes.remove(&handle)),
            }
        }
    }

    fn refresh(
        &self,
        handle: u64,
        allocation: &Allocation,
        with_holes: &mut Map<u64, ()>,
    ) -> Result {
        let Some(start) = allocation.mapped_range().map(|range| range.start()) else {
            return Ok(());
        };
        match allocation.buffer.refresh() {
            Ok(0) => drop(with_holes.remove(&handle)),
            Ok(_) if with_holes.get(&handle).is_some() => {}
            Ok(missing) => {
                with_holes.insert(handle, ())?;
                ratelimited!(pr_info!(
                    "{}: USERPTR range {:#x} has lost {} bytes, where the GPU will fault\n",
                    self.identity,
                    start,
                    missing
                ));
            }
            // The process is exiting, or its memory is busy, which needs no word.
            Err(error) if error == ESRCH || error == EAGAIN => return Err(error),
            Err(error) => {
                ratelimited!(pr_warn!(
                    "{}: USERPTR range {:#x} cannot be restored ({:?}); its queues wait\n",
                    self.identity,
                    start,
                    error
                ));
                return Err(error);
            }
        }
        Ok(())
    }
}
