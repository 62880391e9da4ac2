// SPDX-License-Identifier: GPL-2.0

//! What a process can do with a queue that it has made.
//!
//! The hardware owns a loaded queue's descriptor, so only a [`StoppedQueue`] can be read or edited.

use core::ops::Range;
use kernel::{prelude::*, rbtree::RBTreeNode, sync::Arc};

use super::{
    client::Client,
    process::ProcessState,
    queue::{Descriptor, Queue, QueueProperties, QueueSettings, QueueType},
    state::Health,
};
use crate::{
    hw::{
        chip,
        mqd::{self, Mqd, SavedWaves},
        nbio, sdma,
        shape::Shape,
        Mmio,
    },
    log::reject,
    logic::aql::Progress,
    quota::Charge,
    sys::{cgroup::GFP_CHARGED, task::User},
};

/// Takes a doorbell slot that suits `queue`, and tells which SDMA engine it reaches, if any.
fn claim_doorbell(process: &mut ProcessState, queue: &QueueProperties) -> Option<(u32, u8)> {
    let slots = &mut process.doorbell_slots;
    let suits = |slot: &u32| queue.doorbell_slot.is_none_or(|wanted| wanted == *slot);
    let QueueType::Sdma(wanted) = queue.engine else {
        return Some((
            slots.claim(nbio::compute_doorbell_slots().filter(suits))?,
            0,
        ));
    };
    (0..chip::SDMA_SLOTS)
        .flat_map(|nth| (0..chip::SDMA_ENGINES).map(move |engine| (nth, engine)))
        .filter(|&(_, engine)| wanted.is_none_or(|wanted| wanted == engine))
        .map(|(nth, engine)| (nbio::sdma_doorbell_slot(engine, nth), engine as u8))
        .find(|&(slot, _)| suits(&slot) && slots.insert(slot))
}

/// A queue in the scheduler. When dropping it returns, the hardware has let go of the queue.
pub(crate) struct QueueHandle {
    pub(crate) client: Arc<Client>,
    doorbell_slot: u32,
    _charge: Charge,
}

impl QueueHandle {
    /// Makes a queue, and loads it if there is room.
    pub(crate) fn new(client: &Arc<Client>, properties: QueueProperties) -> Result<Self> {
        let (scheduler, process) = (&client.scheduler, &client.process);
        if client.is_halted() {
            return Err(reject!(
                EIO,
                "the process was stopped by a GPU fault or reset"
            ));
        }
        // A descriptor that is refused has to be freed while the device is still bound.
        let hardware = &scheduler.hardware;
        let _bound = hardware.enter()?;
        let charge = scheduler.queue_quota.charge(User::current(), 1)?;
        let claimed = claim_doorbell(&mut client.lock().processes[process], &properties);
        let (doorbell_slot, sdma_engine) = claimed.ok_or_else(|| {
            reject!(
                ENOMEM,
                "queue_type: the process has no doorbell left for it"
            )
        })?;
        let handle = Self {
            client: client.clone(),
            doorbell_slot,
            _charge: charge,
        };

        let doorbell = nbio::doorbell(process.index, doorbell_slot).ok_or(EINVAL)?;
        let queue = Queue::new(hardware, process, properties, doorbell, sdma_engine)?;
        let node = RBTreeNode::new(doorbell.index(), queue, GFP_CHARGED)?;
        let mut state = scheduler.state.lock();
        if state.health == Health::Lost {
            return Err(ENODEV);
        }
        state.queues.insert(node);
        let pauses = state.processes[process].pauses;
        state.resume(handle.keys(), |queue| queue.holds = pauses);
        Ok(handle)
    }

    /// The range that holds this queue's key alone.
    fn keys(&self) -> Range<u32> {
        let key = self.client.process.keys().start + self.doorbell_offset() / 4;
        key..key + 1
    }

    /// The byte of its client's doorbell range at which the queue's doorbell lies.
    pub(crate) fn doorbell_offset(&self) -> u32 {
        self.doorbell_slot * 8
    }

    /// Rings the queue's doorbell, for a queue that the driver fills itself.
    pub(crate) fn ring(&self, write_pointer: u64) {
        if let Some(doorbell) = nbio::doorbell(self.client.process.index, self.doorbell_slot) {
            (self.client.scheduler.hardware).ring64(doorbell, write_pointer);
        }
    }

    /// Takes the queue off the hardware, with its waves saved, until [`Self::resume`].
    pub(crate) fn suspend(&self) {
        drop((self.client.scheduler).stop(self.keys(), |queue| queue.suspended = true));
    }

    pub(crate) fn resume(&self) {
        (self.client.lock()).resume(self.keys(), |queue| queue.suspended = false);
    }

    pub(crate) fn is_suspended(&self) -> bool {
        (self.client.lock().queues.get(&self.keys().start)).is_some_and(|queue| queue.suspended)
    }

    /// Keeps the queue off the hardware, with its waves saved, while the result lives.
    pub(crate) fn stop(&self) -> StoppedQueue<'_> {
        drop((self.client.scheduler).stop(self.keys(), |queue| queue.holds += 1));
        StoppedQueue(self)
    }
}

impl Drop for QueueHandle {
    fn drop(&mut self) {
        let (scheduler, process) = (&self.client.scheduler, &self.client.process);
        let mut state = scheduler.stop(self.keys(), |queue| queue.destroyed = true);
        let slots = &mut state.processes[process].doorbell_slots;
        slots.remove(self.doorbell_slot);
        if let Some(mut queue) = state.queues.remove(&self.keys().start) {
            // The lock keeps the device bound for this, but must not be held for the pointers.
            queue.descriptor = Descriptor::Dead;
            drop(state);
        }
    }
}

/// A queue that is off the hardware, and so can be looked at and edited.
pub(crate) struct StoppedQueue<'a>(&'a QueueHandle);

impl StoppedQueue<'_> {
    pub(crate) fn shape(&self) -> &Shape {
        &self.0.client.scheduler.hardware.shape
    }

    fn with<T>(&self, action: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        let mut state = self.0.client.lock();
        action(state.queues.get_mut(&self.0.keys().start).ok_or(EIO)?)
    }

    /// Changes the queue's settings.
    pub(crate) fn update(&self, settings: QueueSettings) -> Result {
        self.with(|queue| {
            queue.settings = settings;
            for mqd in queue.mqds(self.shape()) {
                mqd.set_ring(&settings.ring);
                mqd.set_priority(settings.priority);
            }
            Ok(())
        })
    }

    /// Keeps a compute queue to the compute units in `mask`. Other queues have none to keep to.
    pub(crate) fn set_cu_mask(&self, mask: u128) -> Result {
        self.with(|queue| {
            for mqd in queue.mqds(self.shape()) {
                mqd.set_cu_mask(self.shape(), mask);
            }
            Ok(())
        })
    }

    /// Copies out a compute queue's control stack in `xcc`, and tells which parts hold waves. A
    /// queue that has been reset has none.
    pub(crate) fn saved_waves(&self, xcc: usize, control_stack: &mut [u32]) -> Result<SavedWaves> {
        self.with(|queue| {
            let Some(mqd) = queue.mqds(self.shape()).nth(xcc) else {
                return Ok(SavedWaves::none(self.shape()));
            };
            for (to, from) in control_stack
                .iter_mut()
                .zip(mqd.control_stack(self.shape()))
            {
                *to = from;
            }
            Ok(mqd.saved_waves(self.shape()))
        })
    }

    /// The length of what [`Self::save_state`] gives.
    pub(crate) fn state_dwords(&self) -> Result<usize> {
        self.with(|queue| match queue.descriptor {
            Descriptor::Compute(_) => Ok(mqd::user_dwords(self.shape())),
            Descriptor::Sdma(..) => Ok(sdma::Context::DWORDS),
            Descriptor::Dead => Err(reject!(EIO, "queue_id {} has been reset", queue.id)),
        })
    }

    /// Copies out how far the hardware has got with the queue.
    pub(crate) fn save_state(&self, state: &mut [u32]) -> Result {
        self.with(|queue| {
            let mut fill = |words: &mut dyn Iterator<Item = u32>| {
                state
                    .iter_mut()
                    .zip(words)
                    .for_each(|(to, from)| *to = from);
            };
            match &queue.descriptor {
                Descriptor::Compute(memory) => fill(&mut mqd::save(memory, self.shape())),
                Descriptor::Sdma(_, context) => fill(&mut context.save().into_iter()),
                Descriptor::Dead => return Err(EIO),
            }
            Ok(())
        })
    }

    /// Has a new queue go on from what [`Self::save_state`] gave for another, which is not trusted.
    pub(crate) fn restore_state(&self, state: &[u8]) -> Result {
        if state.len() != 4 * self.state_dwords()? {
            return Err(reject!(
                EINVAL,
                "priv_data: a queue's state has the wrong size"
            ));
        }
        let mut words = (state.chunks_exact(4)).filter_map(|word| u32::read_from_bytes(word).ok());
        self.with(|queue| {
            match &mut queue.descriptor {
                Descriptor::Compute(memory) => {
                    for mqd in Mqd::of_user(&*memory, self.shape()) {
                        mqd.restore(self.shape(), &mut words);
                        queue.has_waves |= !mqd.saved_waves(self.shape()).control_stack.is_empty();
                    }
                }
                Descriptor::Sdma(_, context) => *context = sdma::Context::restore(words),
                Descriptor::Dead => return Err(EIO),
            }
            Ok(())
        })
    }

    /// How far an AQL queue has got, or `None` if its indices make no sense.
    pub(crate) fn progress(&self) -> Result<Option<Progress>> {
        self.with(|queue| {
            let leader = queue.mqds(self.shape()).next();
            let mqd = leader.filter(|_| !queue.is_finished()).ok_or(EIO)?;
            let (size, fetched) = (queue.settings.ring.size, mqd.fetch_offset());
            let (retired, submitted) = (queue.consumed()?, queue.submitted()?);
            Ok(Progress::new(size, retired, submitted, fetched))
        })
    }

    /// Discards the saved waves, and has the queue start afresh at byte `offset` of its ring.
    pub(crate) fn rewind(&self, offset: u64) -> Result {
        self.with(|queue| {
            queue.mqds(self.shape()).next().ok_or(EIO)?;
            for mqd in queue.mqds(self.shape()) {
                mqd.discard_waves(self.shape());
                mqd.set_fetch_offset(offset);
            }
            queue.has_waves = false;
            Ok(())
        })
    }
}

impl Drop for StoppedQueue<'_> {
    fn drop(&mut self) {
        let mut state = self.0.client.lock();
        state.resume(self.0.keys(), |queue| queue.holds -= 1);
    }
}
