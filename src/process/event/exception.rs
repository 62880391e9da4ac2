// SPDX-License-Identifier: GPL-2.0

//! The exceptions of a process's queues, from their interrupts until the runtime has been told.

use core::mem::take;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

use crate::{logic::ih::QueueException, sys::work::Work};

/// A GPU's ID, and a doorbell on it.
pub(super) type Key = (u32, u32);

pub(super) struct Queue {
    pub(super) save_address: u64,
    /// Those that have not been reported yet.
    pub(super) reasons: u64,
    pub(super) ever_raised: bool,
}

/// The queues that can be reported on.
pub(super) struct Exceptions {
    pub(super) enabled: bool,
    pub(super) queues: RBTree<Key, Queue>,
    pub(super) work: Arc<Work>,
}

impl Exceptions {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            enabled: false,
            queues: RBTree::new(),
            work: Work::new()?,
        })
    }

    /// Returns whether the runtime is going to hear of it.
    pub(super) fn raise(&mut self, gpu_id: u32, exception: QueueException) -> bool {
        let queue = self.queues.get_mut(&(gpu_id, exception.doorbell_id));
        let Some(queue) = queue.filter(|_| self.enabled) else {
            return false;
        };
        queue.reasons |= exception.reasons;
        queue.ever_raised = true;
        self.work.run_now();
        true
    }

    /// Takes the reasons of the first queue from `next` on that has any, and moves `next` past it.
    pub(super) fn take_next(&mut self, next: &mut Key) -> Option<(u64, u64)> {
        loop {
            let key = *self.queues.cursor_lower_bound(next)?.current().0;
            *next = (key.0, key.1 + 1);
            let queue = self.queues.get_mut(&key)?;
            if queue.reasons != 0 {
                return Some((queue.save_address, take(&mut queue.reasons)));
            }
        }
    }
}
