// SPDX-License-Identifier: GPL-2.0

//! The pass that brings a process's stale user ranges up to date.
//!
//! A process can invalidate its ranges faster than they can be faulted in, as by forking often.
//! Once its queues starve, it has to wait: for the pass, and then for a timeslice of the queues.

use kernel::{
    mm::{Mm, MmWithUser},
    prelude::*,
    sync::{aref::ARef, Arc},
};

use super::allocation::{Allocation, Allocations};
use crate::{
    collections::Map,
    log::ratelimited,
    mm::UserRange,
    sys::{cgroup::Memcg, clock::monotonic_ns, mirror::Walk, task::Identity, work::Worker},
};

/// The bounds of how long a starved process waits for a pass, in nanoseconds.
const SHORTEST_DELAY: u64 = 100_000_000;
const LONGEST_DELAY: u64 = 10_000_000_000;

type Table = Map<u64, Allocation>;

/// The user's range, if a GPU has it mapped.
fn mapped_range(allocation: &Allocation) -> Option<&UserRange> {
    (allocation.object.user_range.as_ref()).filter(|_| !allocation.mapped.is_empty())
}

/// Keeps the ranges of the calling process up to date while the result lives.
pub(super) fn start(mm: &Mm, allocations: &Arc<Allocations>) -> Result<Worker> {
    let (mm, owner) = (ARef::from(mm), Identity::current());
    let mut revalidator = Revalidator {
        allocations: allocations.clone(),
        owner,
        with_holes: Map::new(),
    };
    Worker::start(&allocations.tracker.work, move || {
        // Should this be the last user, the exit must not run here, where it would wait for itself.
        if let Some(mm) = mm.mmget_not_zero().map(MmWithUser::into_mmput_async) {
            Memcg::of(&mm).scope(|| revalidator.run(&mm));
        }
    })
}

struct Revalidator {
    allocations: Arc<Allocations>,
    owner: Identity,
    /// Mapped ranges with addresses that have no memory behind them.
    with_holes: Map<u64, ()>,
}

impl Revalidator {
    fn run(&mut self, mm: &MmWithUser) {
        let allocations = self.allocations.clone();
        let (handles, tracker) = (allocations.handles.lock(), &allocations.tracker);
        self.look_into_holes(&handles.table, &Walk::new(mm));
        if tracker.is_starved() {
            let (walk, start) = (Walk::locked(mm), monotonic_ns());
            // This round does the copying on write. Others' faults must not be delayed during that,
            // because the round would wait for them in turn.
            if self.round(&handles.table, &walk) {
                let taken = monotonic_ns().saturating_sub(start);
                tracker.delay_invalidations((2 * taken).clamp(SHORTEST_DELAY, LONGEST_DELAY));
                let failed = !self.round(&handles.table, &walk);
                drop(handles);
                if tracker.finish_pass(failed, !self.with_holes.is_empty()) {
                    tracker.run_timeslice();
                }
                return tracker.delay_invalidations(0);
            }
        }
        // To finish a pass that is in vain would only keep the process's ioctls waiting.
        let failed = !self.round(&handles.table, &Walk::yielding(mm));
        tracker.finish_pass(failed, !self.with_holes.is_empty());
    }

    /// Marks as stale the ranges that have new memory in a hole, and forgets those not in use.
    fn look_into_holes(&mut self, table: &Table, walk: &Walk<'_>) {
        self.with_holes.retain(|&handle, ()| {
            let range = table.get(&handle).and_then(mapped_range);
            if let Some(range) = range.filter(|range| range.has_grown(walk)) {
                self.allocations.tracker.note(handle);
                range.expire();
            }
            range.is_some()
        });
    }

    /// Refreshes all that is stale now. Returns `false` if any of it failed, and so still is.
    fn round(&mut self, table: &Table, walk: &Walk<'_>) -> bool {
        let (stale, mut succeeded) = (self.allocations.tracker.take_stale(), true);
        let refresh = |(&handle, allocation)| {
            if self.refresh(handle, allocation, walk).is_err() {
                self.allocations.tracker.note(handle);
                succeeded = false;
            }
        };
        let entry = |handle| Some((handle, table.get(handle)?));
        match stale.handles() {
            Some(stale) => stale.iter().filter_map(entry).for_each(refresh),
            None => table.iter().for_each(refresh),
        }
        succeeded
    }

    fn refresh(&mut self, handle: u64, allocation: &Allocation, walk: &Walk<'_>) -> Result {
        let Some(start) = mapped_range(allocation).map(|range| range.start()) else {
            return Ok(());
        };
        match allocation.object.refresh(walk) {
            Ok(0) => drop(self.with_holes.remove(&handle)),
            Ok(_) if self.with_holes.get(&handle).is_some() => {}
            Ok(missing) => {
                self.with_holes.insert(handle, ())?;
                ratelimited!(pr_info!(
                    "{}: USERPTR range {start:#x} has lost {missing} bytes, \
                     where the GPU will fault\n",
                    self.owner
                ));
            }
            // The process's memory is busy, which needs no word.
            Err(EAGAIN) => return Err(EAGAIN),
            Err(error) => {
                ratelimited!(pr_warn!(
                    "{}: USERPTR range {start:#x} cannot be restored ({error:?}); \
                     its queues wait\n",
                    self.owner
                ));
                return Err(error);
            }
        }
        Ok(())
    }
}
