// SPDX-License-Identifier: GPL-2.0

//! What remains of a series of submissions.

use kernel::prelude::*;

use crate::sys::{
    cgroup::GFP_CHARGED,
    fence::{Deadline, Fence},
};

/// The latest fence of each timeline.
#[derive(Default)]
pub(crate) struct FenceSet(KVec<Fence>);

impl FenceSet {
    /// Makes sure that the next [`Self::add`] has room.
    pub(crate) fn reserve(&mut self) -> Result {
        self.0.retain(|fence| !fence.is_signalled());
        Ok(self.0.reserve(1, GFP_CHARGED)?)
    }

    /// Adds a fence that is later than all others of its timeline.
    pub(crate) fn add(&mut self, fence: &Fence) {
        self.0.retain(|other| other.timeline() != fence.timeline());
        // Room was reserved.
        let _ = self.0.push_within_capacity(fence.clone());
    }

    /// Whether `fence` is of one of the timelines.
    pub(crate) fn covers(&self, fence: &Fence) -> bool {
        self.0.iter().any(|own| own.timeline() == fence.timeline())
    }

    /// The fences that have yet to signal, so that they can be waited for with no lock held.
    pub(crate) fn pending(&self) -> Result<Self> {
        let mut pending = KVec::new();
        for fence in self.0.iter().filter(|fence| !fence.is_signalled()) {
            pending.push(fence.clone(), GFP_CHARGED)?;
        }
        Ok(Self(pending))
    }

    /// Waits for them all, unless a signal comes.
    pub(crate) fn wait(&self) -> Result {
        (self.0.iter()).try_for_each(|fence| fence.wait(Deadline::NEVER).map(drop))
    }
}
