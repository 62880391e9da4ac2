// SPDX-License-Identifier: GPL-2.0

//! The scheduler as observers see it. They are most curious when the device has hung, which is
//! when its lock is held longest.

use kernel::{
    prelude::*,
    sync::MutexGuard,
    time::{delay::fsleep, Delta},
};

use super::{
    queue::{Descriptor, Queue},
    state::{Device, State},
    QueueFormat, QueueSettings, Scheduler,
};
use crate::{
    abi::*,
    sys::{cgroup::GFP_CHARGED, clock},
};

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
    pub(crate) history: rkfd_scheduler_status,
    pub(crate) queues: KVVec<QueueStatus>,
}

impl Scheduler {
    /// The state, with all times up to date, unless its holder waits for a device that is overdue.
    pub(super) fn observe(&self) -> Option<MutexGuard<'_, State>> {
        const RETRY: Delta = Delta::from_millis(4);
        /// A lock that is taken for this long, with the device not overdue, is merely in demand.
        const TRIES: u32 = 250;

        let mut tries = 0..TRIES;
        let mut state = loop {
            if let Some(state) = self.state.try_lock() {
                break state;
            } else if self.hardware.is_overdue() {
                return None;
            } else if tries.next().is_none() {
                break self.state.lock();
            }
            fsleep(RETRY);
        };
        state.sample_activity(clock::monotonic_ns());
        let State {
            ticker, planner, ..
        } = &mut *state;
        ticker.watch(planner);
        Some(state)
    }

    /// Describes the device and all its queues.
    pub(crate) fn status(&self) -> Result<SchedulerStatus> {
        let mut queues = KVVec::new();
        while let Some(state) = self.observe() {
            let count = state.queue_count;
            if count <= queues.capacity() {
                return state.describe(queues);
            }
            // The lock's holder never allocates.
            drop(state);
            queues = KVVec::with_capacity(2 * count, GFP_CHARGED)?;
        }
        Ok(SchedulerStatus {
            health: RKFD_HEALTH_UNRESPONSIVE,
            history: zerocopy::FromZeros::new_zeroed(),
            queues,
        })
    }
}

impl State {
    fn describe(&self, mut queues: KVVec<QueueStatus>) -> Result<SchedulerStatus> {
        for queue in self.queues.values() {
            let report = QueueStatus {
                pasid: queue.client.pasid(),
                id: queue.id,
                format: queue.format,
                state: self.state_of(queue),
                settings: queue.settings,
                pointers: queue.consumed().ok().zip(queue.submitted().ok()),
            };
            queues.push_within_capacity(report).map_err(|_| ENOMEM)?;
        }
        Ok(SchedulerStatus {
            health: match self.device {
                Device::Running(_) => RKFD_HEALTH_RUNNING,
                Device::Reset(_) => RKFD_HEALTH_RESETTING,
                Device::Suspended(_) => RKFD_HEALTH_SUSPENDED,
                Device::Gone => RKFD_HEALTH_LOST,
            },
            history: rkfd_scheduler_status {
                loads: self.history.loads,
                preemptions: self.history.preemptions,
                queue_resets: self.history.queue_resets,
                device_resets: self.history.device_resets,
                heartbeats: self.history.heartbeats,
            },
            queues,
        })
    }

    fn state_of(&self, queue: &Queue) -> u32 {
        let dead = matches!(queue.descriptor, Descriptor::Dead);
        let mut residents = self.planner.residents();
        if queue.client.is_halted() || (dead && !matches!(self.device, Device::Running(_))) {
            RKFD_QUEUE_STOPPED
        } else if dead {
            RKFD_QUEUE_RESET
        } else if !queue.settings.enabled {
            RKFD_QUEUE_PAUSED
        } else if queue.client.activity.is_evicted() {
            RKFD_QUEUE_EVICTED
        } else if residents.any(|(_, resident)| resident.queue.key == queue.doorbell.0) {
            RKFD_QUEUE_LOADED
        } else {
            RKFD_QUEUE_PARKED
        }
    }
}
