// SPDX-License-Identifier: GPL-2.0

//! A user queue as the scheduler keeps it.

use kernel::{prelude::*, sync::Arc};

use super::Client;
use crate::{
    hw::{
        compute::Waves,
        low,
        mqd::{self, ComputeAreas, Mqd},
        sdma, Doorbell, Ring,
    },
    logic::sched::Runnable,
    sys::{cgroup::GFP_CHARGED, coherent::SharedDwords},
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
    Pm4(ComputeAreas),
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
    pub(crate) engine: QueueType,
    pub(crate) settings: QueueSettings,
    pub(crate) read_pointer: KBox<dyn QueuePointer>,
    pub(crate) write_pointer: KBox<dyn QueuePointer>,
}

/// Where the hardware's part of a queue is kept while it has no slot.
pub(super) enum Descriptor {
    Compute {
        mqd: SharedDwords,
    },
    Sdma {
        engine: u32,
        context: sdma::Context,
    },
    /// It was reset or its device was, or its device is gone. It never runs again.
    Dead,
}

/// A user queue. Its key in the scheduler is its doorbell, so a client's queues are adjacent.
pub(super) struct Queue {
    pub(super) client: Arc<Client>,
    pub(super) id: u32,
    pub(super) format: QueueFormat,
    pub(super) doorbell: Doorbell,
    pub(super) descriptor: Descriptor,
    pub(super) settings: QueueSettings,
    read_pointer: KBox<dyn QueuePointer>,
    write_pointer: KBox<dyn QueuePointer>,
    /// Callers that are keeping it off the hardware to look at it or edit it.
    pub(super) holds: u32,
    /// It is being destroyed, so its waves need not be saved.
    pub(super) doomed: bool,
    /// The planner knows it.
    pub(super) planned: bool,
    /// When the planner learnt of it.
    pub(super) planned_at: u64,
    /// Waves were saved when it last left its slot.
    pub(super) has_waves: bool,
    /// The read pointer when last seen, and the time on the hardware for which it has not moved.
    stall: (Option<u64>, u64),
    _counted: usage::Counted,
}

impl Queue {
    /// Makes a queue that rings `doorbell`. For SDMA, that decides `sdma_engine`.
    pub(super) fn new(
        client: Arc<Client>,
        spec: QueueProperties,
        doorbell: Doorbell,
        sdma_engine: u32,
    ) -> Result<Self> {
        let descriptor = match &spec.engine {
            QueueType::Aql(areas) | QueueType::Pm4(areas) => {
                let aql = matches!(spec.engine, QueueType::Aql(_));
                let mqd = client
                    .scheduler
                    .hardware
                    .allocate_dwords(mqd::USER_DWORDS, GFP_CHARGED)?;
                Mqd(&mqd).init_user(aql, &spec.settings.ring, doorbell, areas);
                Mqd(&mqd).set_priority(spec.settings.priority);
                Descriptor::Compute { mqd }
            }
            QueueType::Sdma(_) => Descriptor::Sdma {
                engine: sdma_engine,
                context: sdma::Context::default(),
            },
        };
        Ok(Self {
            client,
            id: spec.id,
            format: match spec.engine {
                QueueType::Aql(_) => QueueFormat::Aql,
                QueueType::Pm4(_) => QueueFormat::Pm4,
                QueueType::Sdma(_) => QueueFormat::Sdma,
            },
            doorbell,
            descriptor,
            settings: spec.settings,
            read_pointer: spec.read_pointer,
            write_pointer: spec.write_pointer,
            holds: 0,
            doomed: false,
            planned: false,
            planned_at: 0,
            has_waves: false,
            stall: (None, 0),
            _counted: usage::QUEUES.count(1),
        })
    }

    /// The descriptor of a live compute queue.
    pub(super) fn mqd(&self) -> Option<Mqd<'_, SharedDwords>> {
        match &self.descriptor {
            Descriptor::Compute { mqd, .. } => Some(Mqd(mqd)),
            Descriptor::Sdma { .. } | Descriptor::Dead => None,
        }
    }

    /// Whether the queue will never run again.
    pub(super) fn is_finished(&self) -> bool {
        self.doomed || self.client.is_halted() || matches!(self.descriptor, Descriptor::Dead)
    }

    /// The queue as the planner sees it, if it may run now.
    pub(super) fn runnable(&self) -> Option<Runnable> {
        let stopped = self.is_finished() || self.holds > 0 || self.client.is_paused();
        (self.settings.enabled && !stopped).then(|| Runnable {
            key: self.doorbell.0,
            process: self.client.index,
            pool: match self.descriptor {
                Descriptor::Sdma { engine, .. } => 1 + engine as u8,
                Descriptor::Compute { .. } | Descriptor::Dead => 0,
            },
            priority: self.settings.priority,
        })
    }

    /// What to do with the queue's waves when it leaves its slot.
    pub(super) fn waves(&self) -> Waves {
        if self.is_finished() {
            Waves::Discard
        } else {
            Waves::Save
        }
    }

    fn is_pm4(&self) -> bool {
        self.format == QueueFormat::Pm4
    }

    /// How far the device has got: in packets for AQL, dwords of the ring for PM4, bytes for SDMA.
    pub(super) fn consumed(&self) -> Result<u64> {
        let value = self.read_pointer.read()?;
        Ok(if self.is_pm4() {
            low(value).into()
        } else {
            value
        })
    }

    /// How far user space has got, in the unit of [`Self::consumed`].
    pub(super) fn submitted(&self) -> Result<u64> {
        let value = self.write_pointer.read()?;
        let ring_dwords = u64::from(self.settings.ring.size / 4);
        Ok(if self.is_pm4() {
            value.checked_rem(ring_dwords).unwrap_or(0)
        } else {
            value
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
        let may_be_busy = self.mqd().is_some() && (self.is_pm4() || self.has_work());
        let position = self.consumed().ok().filter(|_| may_be_busy);
        let stalled = if position == self.stall.0 {
            self.stall.1.saturating_add(elapsed)
        } else {
            0
        };
        self.stall = (position, if stalled < limit { stalled } else { 0 });
        position.filter(|_| stalled >= limit)
    }
}
