// SPDX-License-Identifier: GPL-2.0

//! Processes, and all that they own.
//!
//! A [`Process`] is one address space that has opened `/dev/kfd`, and is dropped when that ends. It
//! owns its events, its buffers by handle, and a [`Context`] on each GPU. Files and observers only
//! borrow it, so whatever stays open keeps nothing of a process that has gone.

mod allocation;
mod context;
mod debug;
mod event;
mod exception;
mod kfd_process;
mod pause;
mod profiling;
mod queue;
pub(crate) mod registry;
mod retry;
mod spm;

pub(crate) use self::{
    allocation::Mapping,
    context::{Context, Contexts},
    debug::{Attached, DebuggerId},
    event::{memory_exception, EventFile, Events},
    exception::{mask as exception, Exceptions, Source},
    kfd_process::{Process, MAX_QUEUES},
    pause::PendingRanges,
    queue::UserQueue,
    spm::SpmBuffer,
};
