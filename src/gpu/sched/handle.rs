// SPDX-License-Identifier: GPL-2.0

//! What a process can do with a queue that it has made.

use kernel::{prelude::*, rbtree::RBTreeNode, sync::Arc};

use super::{queue::Queue, Client, QueueProperties, QueueSettings, MAX_QUEUES};
use crate::{
    hw::{mqd::SavedWaves, nbio},
    log::reject,
    logic::aql::Progress,
    sys::cgroup::GFP_CHARGED,
};

/// A queue in the scheduler. When dropping it returns, the hardware has let go of the queue.
pub(crate) struct QueueHandle {
    pub(crate) client: Arc<Client>,
    doorbell_slot: u32,
}

impl QueueHandle {
    /// Makes a queue, and loads it if there is room.
    pub(crate) fn new(client: &Arc<Client>, spec: QueueProperties) -> Result<Self> {
        if client.is_halted() {
            return Err(reject!(
                EIO,
                "the process was stopped by a GPU fault or reset"
            ));
        }
        // A descriptor that is refused has to be freed while the device is still bound.
        let _bound = client.scheduler.hardware.enter()?;
        let (doorbell_slot, sdma_engine) =
            (client.claim_doorbell(&spec.engine)).ok_or_else(|| {
                reject!(
                    ENOMEM,
                    "queue_type: the process has no doorbell left for it"
                )
            })?;
        let handle = Self {
            client: client.clone(),
            doorbell_slot,
        };

        let doorbell = nbio::doorbell(client.index.into(), doorbell_slot);
        let queue = Queue::new(client.clone(), spec, doorbell, sdma_engine)?;
        let mut node = Some(RBTreeNode::new(doorbell.0, queue, GFP_CHARGED)?);
        let inserted = client.scheduler.state.lock().insert(doorbell.0, &mut node);
        match inserted {
            Err(error) if error == ENOMEM => {
                Err(reject!(error, "a GPU holds at most {} queues", MAX_QUEUES))
            }
            result => result.map(|()| handle),
        }
    }

    fn key(&self) -> u32 {
        nbio::doorbell(self.client.index.into(), self.doorbell_slot).0
    }

    /// The byte of its client's doorbell range at which the queue's doorbell lies.
    pub(crate) fn doorbell_offset(&self) -> u32 {
        self.doorbell_slot * 8
    }

    /// Keeps the queue off the hardware, with its waves saved, while the result lives.
    pub(crate) fn stop(&self) -> StoppedQueue<'_> {
        self.change_holds(1);
        StoppedQueue(self)
    }

    fn change_holds(&self, change: i32) {
        let (key, mut state) = (self.key(), self.client.scheduler.state.lock());
        if let Some(queue) = state.queues.get_mut(&key) {
            queue.holds = queue.holds.saturating_add_signed(change);
        }
        state.reconcile(key..key + 1);
    }
}

impl Drop for QueueHandle {
    fn drop(&mut self) {
        let queue = self.client.scheduler.state.lock().remove(self.key());
        drop(queue);
        self.client.release_doorbell(self.doorbell_slot);
    }
}

/// A queue that is off the hardware, and so can be looked at and edited.
pub(crate) struct StoppedQueue<'a>(&'a QueueHandle);

impl StoppedQueue<'_> {
    fn with<T>(&self, action: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        let mut state = self.0.client.scheduler.state.lock();
        action(state.queues.get_mut(&self.0.key()).ok_or(EIO)?)
    }

    /// Changes the queue's settings.
    pub(crate) fn update(&self, settings: QueueSettings) -> Result {
        self.with(|queue| {
            queue.settings = settings;
            if let Some(mqd) = queue.mqd() {
                mqd.set_ring(&settings.ring);
                mqd.set_priority(settings.priority);
            }
            Ok(())
        })
    }

    /// Keeps a compute queue to the compute units in `mask`. Other queues have none to keep to.
    pub(crate) fn set_cu_mask(&self, mask: u32) -> Result {
        self.with(|queue| {
            if let Some(mqd) = queue.mqd() {
                mqd.set_cu_mask(mask);
            }
            Ok(())
        })
    }

    /// Copies out a compute queue's control stack, and tells which parts hold waves.
    pub(crate) fn saved_waves(&self, control_stack: &mut [u32]) -> Result<SavedWaves> {
        self.with(|queue| {
            let mqd = queue.mqd().ok_or(EIO)?;
            control_stack
                .iter_mut()
                .zip(mqd.control_stack())
                .for_each(|(to, from)| *to = from);
            Ok(mqd.saved_waves())
        })
    }

    /// How far an AQL queue has got, or `None` if its indices make no sense.
    pub(crate) fn progress(&self) -> Result<Option<Progress>> {
        self.with(|queue| {
            let fetch_offset = queue
                .mqd()
                .filter(|_| !queue.is_finished())
                .ok_or(EIO)?
                .fetch_offset();
            let (retired, submitted) = (queue.consumed()?, queue.submitted()?);
            Ok(Progress::new(
                queue.settings.ring.size,
                retired,
                submitted,
                fetch_offset,
            ))
        })
    }

    /// Discards the saved waves, and has the queue start afresh at byte `offset` of its ring.
    pub(crate) fn rewind(&self, offset: u64) -> Result {
        self.with(|queue| {
            let mqd = queue.mqd().ok_or(EIO)?;
            mqd.discard_waves();
            mqd.set_fetch_offset(offset);
            queue.has_waves = false;
            Ok(())
        })
    }
}

impl Drop for StoppedQueue<'_> {
    fn drop(&mut self) {
        self.0.change_holds(-1);
    }
}
