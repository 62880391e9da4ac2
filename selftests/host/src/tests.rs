// SPDX-License-Identifier: GPL-2.0

mod aql;
mod checkpoint;
mod debug;
mod discovery;
mod event;
mod event_orderings;
mod hardware;
mod ids;
mod irq;
mod memory;
mod packet;
mod pagetable;
mod profiling;
mod sched;
mod submit;
mod svm;
