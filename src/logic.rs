// SPDX-License-Identifier: GPL-2.0

//! Decisions, free of I/O, locks and clocks, so that the host can replay any order of events.

pub(crate) mod aql;
pub(crate) mod checkpoint;
pub(crate) mod debug;
pub(crate) mod event;
pub(crate) mod ids;
pub(crate) mod ih;
pub(crate) mod irq;
pub(crate) mod packet;
pub(crate) mod pagetable;
pub(crate) mod profiling;
pub(crate) mod quota;
pub(crate) mod residency;
pub(crate) mod sched;
pub(crate) mod stale;
pub(crate) mod submit;
pub(crate) mod svm;
pub(crate) mod va;
