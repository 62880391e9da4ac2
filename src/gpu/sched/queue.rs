// SPDX-License-Identifier: GPL-2.0

//! A user queue as the scheduler keeps it.
//!
//! The ring and its pointers are user memory, so they serve only as hints of whether there is work.

use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

use super::process::Process;
use crate::{
    gpu::{hardware::Hardware, timeout::Timeout},
    hw::{
        low,
        mqd::{self, ComputeAreas, Mqd},
        sdma,
        shape::Shape,
        Doorbell, Ring,
    },
    logic::sched::Runnable,
    sys::{cgroup::GFP_CHARGED, coherent::SharedDwords, task::User},
    usage,
};

/// What a queue's ring holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueFormat {
    Aql,
    Pm4,
    Sdma,
}

/// A queue's read or write pointer, in user memory. It is dropped with no lock of this layer held.
pub(crate) trait QueuePointer: Send + Sync {
    /// The present value. This may sleep, but never allocates.
    fn read(&self) -> Result<u64>;
}

/// What runs a queue's packets.
pub(crate) enum QueueType {
    Aql(ComputeAreas),
    /// In the given XCC.
    Pm4(ComputeAreas, u8),
    /// The given SDMA engine, or any.
    Sdma(Option<u32>),
}

/// What `UPDATE_QUEUE` can change.
#[derive(Clone, Copy)]
pub(crate) struct QueueSettings {
    pub(crate) ring: Ring,
    pub(crate) priority: u8,
    /// Cleared, the queue keeps its state and consumes nothing.
    pub(crate) enabled: bool,
}

/// A queue to be made.
pub(crate) struct QueueProperties {
    /// The number that its process knows it by.
    pub(crate) id: u32,
    /// The doorbell that it had before a restore.
    pub(crate) doorbell_slot: Option<u32>,
    pub(crate) engine: QueueType,
    pub(crate) settings: QueueSettings,
    pub(crate) read_pointer: KBox<dyn QueuePointer>,
    pub(crate) write_pointer: KBox<dyn QueuePointer>,
}

/// Where the hardware's part of a queue is kept while it has no slot.
pub(super) enum Descriptor {
    /// An MQD for each XCC.
    Compute(SharedDwords),
    /// An engine's number, and where the queue resumes on it.
    Sdma(u8, sdma::Context),
    /// It was reset or its device was, or its device is gone. It never runs again.
    Dead,
}

/// A user queue. Its key in the scheduler is its doorbell, so a process's queues are adjacent.
pub(super) struct Queue {
    pub(super) process: Arc<Process>,
    pub(super) id: u32,
    pub(super) format: QueueFormat,
    pub(super) doorbell: Doorbell,
    pub(super) descriptor: Descriptor,
    pub(super) settings: QueueSettings,
    read_pointer: KBox<dyn QueuePointer>,
    write_pointer: KBox<dyn QueuePointer>,
    /// Callers that are keeping it off the hardware, those that pause its process included.
    pub(super) holds: u32,
    /// A debugger keeps it off the hardware.
    pub(super) suspended: bool,
    /// It is being destroyed, so its waves need not be saved.
    pub(super) destroyed: bool,
    /// When the planner learnt of it, if the planner knows it.
    pub(super) planned_at: Option<u64>,
    /// Waves were saved when it last left its slot.
    pub(super) has_waves: bool,
    /// How its leaving goes, while it is leaving its slot.
    pub(super) dequeue: Dequeue,
    /// The read pointer when last seen, and the time on the hardware for which it has not moved.
    stall: (Option<u64>, u64),
    _counted: usage::Counted,
}

/// A queue's way out of its slot.
#[derive(Default)]
pub(super) struct Dequeue {
    /// It did not leave when asked, and is being forced out.
    pub(super) reset: bool,
    /// The request has gone to the KIQ.
    pub(super) sent: bool,
    pub(super) timeout: Timeout,
    /// The read pointer at which it passed `dispatch_timeout_ms`, if that is why it leaves.
    pub(super) overrun_at: Option<u64>,
}

impl Queue {
    /// Makes a queue that rings `doorbell`. For SDMA, that decides `sdma_engine`.
    pub(super) fn new(
        hardware: &Hardware,
        process: &Arc<Process>,
        properties: QueueProperties,
        doorbell: Doorbell,
        sdma_engine: u8,
    ) -> Result<Self> {
        let settings = properties.settings;
        let (format, areas) = match &properties.engine {
            QueueType::Aql(areas) => (QueueFormat::Aql, Some((areas, None))),
            QueueType::Pm4(areas, xcc) => (QueueFormat::Pm4, Some((areas, Some(*xcc)))),
            QueueType::Sdma(_) => (QueueFormat::Sdma, None),
        };
        let descriptor = if let Some((areas, pm4_xcc)) = areas {
            let shape = &hardware.shape;
            let memory = hardware.allocate_dwords(mqd::user_dwords(shape), GFP_CHARGED)?;
            for mqd in Mqd::of_user(&memory, shape) {
                mqd.init_user(shape, pm4_xcc, &settings.ring, doorbell, areas);
                mqd.set_priority(settings.priority);
            }
            Descriptor::Compute(memory)
        } else {
            Descriptor::Sdma(sdma_engine, sdma::Context::default())
        };
        Ok(Self {
            process: process.clone(),
            id: properties.id,
            format,
            doorbell,
            descriptor,
            settings,
            read_pointer: properties.read_pointer,
            write_pointer: properties.write_pointer,
            holds: 0,
            suspended: false,
            destroyed: false,
            planned_at: None,
            has_waves: false,
            dequeue: Dequeue::default(),
            stall: (None, 0),
            _counted: usage::QUEUES.count(1),
        })
    }

    /// The descriptors of a live compute queue, by XCC. Other queues have none.
    pub(super) fn mqds<'a>(
        &'a self,
        shape: &'a Shape,
    ) -> impl Iterator<Item = Mqd<'a, SharedDwords>> {
        let memory = match &self.descriptor {
            Descriptor::Compute(memory) => Some(memory),
            Descriptor::Sdma(..) | Descriptor::Dead => None,
        };
        (memory.into_iter()).flat_map(|memory| Mqd::of_user(memory, shape))
    }

    /// Whether the queue will never run again.
    pub(super) fn is_finished(&self) -> bool {
        self.destroyed
            || self.process.halted.load(Relaxed)
            || matches!(self.descriptor, Descriptor::Dead)
    }

    /// Whether anybody can have a use for its waves once it has left its slot.
    pub(super) fn keeps_waves(&self) -> bool {
        !self.is_finished() || (!self.destroyed && self.process.keeps_waves.load(Relaxed))
    }

    /// The queue as the planner sees it, if it may run now.
    pub(super) fn runnable(&self) -> Option<Runnable<User>> {
        let stopped = self.is_finished() || self.holds > 0 || self.suspended;
        (self.settings.enabled && !stopped).then(|| Runnable {
            key: self.doorbell.index(),
            process: self.process.index,
            user: self.process.user,
            pool: match self.descriptor {
                Descriptor::Sdma(engine, _) => 1 + engine,
                Descriptor::Compute(_) | Descriptor::Dead => 0,
            },
            priority: self.settings.priority,
        })
    }

    /// How far the device has got: in packets for AQL, dwords of the ring for PM4, bytes for SDMA.
    pub(super) fn consumed(&self) -> Result<u64> {
        self.read_pointer.read().map(|value| match self.format {
            QueueFormat::Pm4 => low(value).into(),
            QueueFormat::Aql | QueueFormat::Sdma => value,
        })
    }

    /// How far user space has got, in the unit of [`Self::consumed`].
    pub(super) fn submitted(&self) -> Result<u64> {
        let ring_dwords = u64::from(self.settings.ring.size / 4);
        self.write_pointer.read().map(|value| match self.format {
            QueueFormat::Pm4 => value.checked_rem(ring_dwords).unwrap_or(0),
            QueueFormat::Aql | QueueFormat::Sdma => value,
        })
    }

    /// Whether the queue would use a slot. A process that lies about it fools only itself.
    pub(super) fn has_work(&self) -> bool {
        self.has_waves || self.has_packets()
    }

    /// Whether any packet may be unfinished. `has_waves` stays set while a queue is loaded, so it
    /// says nothing of the present.
    pub(super) fn has_packets(&self) -> bool {
        !matches!((self.consumed(), self.submitted()), (Ok(a), Ok(b)) if a == b)
    }

    /// Adds `elapsed` to the time that a compute queue has spent on one packet. Each time that
    /// reaches `limit`, gives the read pointer and starts again.
    pub(super) fn overrun(&mut self, elapsed: u64, limit: u64) -> Option<u64> {
        // A PM4 queue's pointers do not show a running dispatch.
        let may_be_busy = self.format == QueueFormat::Pm4 || self.has_work();
        let is_compute = matches!(self.descriptor, Descriptor::Compute(_));
        let position = self.consumed().ok().filter(|_| is_compute && may_be_busy);
        let stalled = self.stall.1.saturating_add(elapsed);
        let stalled = if position == self.stall.0 { stalled } else { 0 };
        self.stall = (position, if stalled < limit { stalled } else { 0 });
        position.filter(|_| stalled >= limit)
    }
}
