// SPDX-License-Identifier: GPL-2.0

//! What the scheduler tells others: of a hang, and of its state.

use kernel::{fmt, prelude::*};

use super::queue::{Queue, QueueFormat, QueueSettings};
use crate::{abi, hw::Ring, sys::task::Identity};

/// A queue at the moment it was given up on.
#[derive(Clone, Copy)]
pub(crate) struct HungQueue {
    pub(super) process: Identity,
    queue_id: u32,
    pub(crate) ring: Ring,
    consumed: Option<u64>,
    pub(crate) submitted: Option<u64>,
}

impl HungQueue {
    pub(super) fn new(queue: &Queue) -> Self {
        Self {
            process: queue.process.owner,
            queue_id: queue.id,
            ring: queue.settings.ring,
            consumed: queue.consumed().ok(),
            submitted: queue.submitted().ok(),
        }
    }
}

impl fmt::Display for HungQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_fmt(fmt!("{} queue {}", self.process, self.queue_id))?;
        self.consumed
            .map_or(Ok(()), |packet| write!(f, " packet {packet}"))
    }
}

/// One step of recovery.
#[derive(Clone, Copy)]
pub(crate) struct HangReport {
    pub(super) action: &'static str,
    pub(super) cause: &'static str,
    pub(crate) suspect: Option<HungQueue>,
}

impl fmt::Display for HangReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.action, self.cause)?;
        self.suspect
            .map_or(Ok(()), |suspect| f.write_fmt(fmt!(": {}", suspect)))
    }
}

/// A queue at one moment.
pub(crate) struct QueueStatus {
    pub(crate) pasid: u16,
    pub(crate) id: u32,
    pub(crate) format: QueueFormat,
    /// `RKFD_QUEUE_*`.
    pub(crate) state: u32,
    pub(crate) settings: QueueSettings,
    /// The read and the write pointer, if they could be read.
    pub(crate) pointers: Option<(u64, u64)>,
}

/// A scheduler at one moment.
pub(crate) struct SchedulerStatus {
    /// `RKFD_HEALTH_*`.
    pub(crate) health: u32,
    pub(crate) history: abi::rkfd_scheduler_status,
    pub(crate) queues: KVVec<QueueStatus>,
}
