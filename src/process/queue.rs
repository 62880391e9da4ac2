// SPDX-License-Identifier: GPL-2.0

//! A queue with all that it holds.

use super::event::ExceptionRoute;
use crate::{
    gpu::{GwsAllocation, QueueFormat, QueueHandle, QueueSettings},
    mm::QueueBuffer,
};

/// A queue. Fields are dropped in order: the route goes while its doorbell is still the queue's,
/// and the hardware lets go before the buffers are released.
pub(crate) struct UserQueue {
    pub(crate) _exceptions: Option<ExceptionRoute>,
    pub(crate) handle: QueueHandle,
    pub(crate) format: QueueFormat,
    pub(crate) settings: QueueSettings,
    pub(crate) ring: QueueBuffer,
    /// A compute queue's end-of-pipe buffer and context save area.
    pub(crate) _areas: [Option<QueueBuffer>; 2],
    pub(crate) gws: Option<GwsAllocation>,
}
