// SPDX-License-Identifier: GPL-2.0

//! The queues of one process, by the numbers that it knows them by.

use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};

use super::{log::reject, memory::QueueBuffer, proc_tree};
use crate::{
    gpu::{GwsAllocation, QueueFormat, QueueHandle, QueueSettings},
    logic::ids::IdSet,
    module_parameters,
    sys::cgroup::GFP_CHARGED,
};

/// The most queues that a process can have, whatever `max_queues_per_process` says.
const MAX_QUEUES: u32 = 1024;

/// A queue. The handle comes first, so that the hardware lets go before the buffers are released.
pub(crate) struct UserQueue {
    pub(crate) handle: QueueHandle,
    pub(crate) gpu_id: u32,
    pub(crate) format: QueueFormat,
    pub(crate) settings: QueueSettings,
    pub(crate) ring: QueueBuffer,
    /// A compute queue's end-of-pipe buffer and context save area.
    pub(crate) _areas: [Option<QueueBuffer>; 2],
    pub(crate) gws: Option<GwsAllocation>,
}

/// The queues of a process.
pub(crate) struct Queues {
    ids: IdSet<{ MAX_QUEUES as usize / 64 }>,
    by_id: RBTree<u32, UserQueue>,
}

impl Queues {
    pub(crate) fn new() -> Self {
        Self {
            ids: IdSet::EMPTY,
            by_id: RBTree::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The queues, by rising number.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&u32, &UserQueue)> {
        self.by_id.iter()
    }

    /// Adds the queue that `make` builds for the lowest free number.
    pub(crate) fn insert(&mut self, make: impl FnOnce(u32) -> Result<UserQueue>) -> Result {
        let limit = module_parameters::max_queues_per_process
            .value()
            .min(MAX_QUEUES);
        let id = (0..limit).find(|&id| !self.ids.contains(id));
        let id = id.ok_or_else(|| reject!(ENOMEM, "max_queues_per_process is {}", limit))?;
        let node = RBTreeNodeReservation::new(GFP_CHARGED)?;
        self.by_id.insert(node.into_node(id, make(id)?));
        self.ids.insert(id);
        proc_tree::expire();
        Ok(())
    }

    /// Destroys a queue.
    pub(crate) fn remove(&mut self, id: u32) -> Result {
        self.by_id.remove(&id).ok_or_else(|| unknown(id, EINVAL))?;
        self.ids.remove(id);
        proc_tree::expire();
        Ok(())
    }

    /// The queue that an ioctl names. amdkfd's `error` for there being none differs among them.
    pub(crate) fn get(&mut self, id: u32, error: Error) -> Result<&mut UserQueue> {
        self.by_id.get_mut(&id).ok_or_else(|| unknown(id, error))
    }

    /// The queue whose ring is at `address`.
    pub(crate) fn with_ring(&mut self, address: u64) -> Result<&mut UserQueue> {
        (self
            .by_id
            .values_mut()
            .find(|queue| queue.settings.ring.address == address))
        .ok_or_else(|| {
            reject!(
                EINVAL,
                "ring_base_address {:#x} is that of no queue",
                address
            )
        })
    }
}

fn unknown(id: u32, error: Error) -> Error {
    reject!(error, "queue_id {} names no queue", id)
}
