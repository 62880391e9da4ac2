// SPDX-License-Identifier: GPL-2.0

//! Command submission, for clients of the render node.
//!
//! There is no ring that all share. A [`Context`] is a client of the scheduler like any process, and
//! each of its rings is a user queue that the driver fills. So a submission is preempted, evicted
//! and reset by the same means as all other work, and memory never waits for its fence.

mod context;
mod fences;
mod queue;
mod ring;

pub(crate) use self::{
    context::{Context, Loss, RingId},
    fences::FenceSet,
    ring::{Job, UserFence},
};
