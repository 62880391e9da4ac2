// SPDX-License-Identifier: GPL-2.0

//! A queue with all that it holds.

use core::ops::Range;

use super::exception::ExceptionRoute;
use crate::{
    abi::kfd_ioctl_create_queue_args,
    gpu::{GwsAllocation, QueueFormat, QueueHandle, QueueSettings, Waiting},
    mm::QueueBuffer,
};

/// A queue. Fields are dropped in order: the route goes while its doorbell is still the queue's,
/// and the hardware lets go before the buffers are released.
pub(crate) struct UserQueue {
    pub(crate) exceptions: ExceptionRoute,
    pub(crate) handle: QueueHandle,
    pub(crate) format: QueueFormat,
    /// What made it, for a checkpoint. Where `settings` differ, they count.
    pub(crate) asked: kfd_ioctl_create_queue_args,
    pub(crate) settings: QueueSettings,
    pub(crate) ring: QueueBuffer,
    /// An SDMA queue has none.
    pub(crate) save_area: Option<Range<u64>>,
    /// A compute queue's end-of-pipe buffer and context save area.
    pub(crate) _areas: [Option<QueueBuffer>; 2],
    /// With XNACK on it needs its faults to be read, even if interrupts fail and no thread waits.
    pub(crate) _waiting: Option<Waiting>,
    pub(crate) gws: Option<GwsAllocation>,
}
