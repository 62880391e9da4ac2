// SPDX-License-Identifier: GPL-2.0

//! Drives the model as a driver would, without QEMU.

mod aql;
mod budget;
mod debug;
mod garbage;
mod headers;
mod interrupts;
mod journal;
mod memory;
mod pm4;
mod queue;
mod retry;
mod rig;
mod run_list;
mod sdma;
mod sdma_preemption;
mod workgroups;
