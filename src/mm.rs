// SPDX-License-Identifier: GPL-2.0

//! Memory: buffers, where their contents are, and who can reach them.
//!
//! Users hold a [`GemObject`]. Its `Bo` keeps the contents in a `Storage`, which eviction may
//! exchange for another. A GPU reaches the buffer through the ranges of a [`VmBo`] in a [`Vm`], and
//! the CPU through its window. Each holds the storage that it shows until its TLB has been flushed,
//! so memory cannot be reused while it can be reached.
//!
//! A process's own memory needs no buffer: [`Svm`] maps it in segments, and migrates its pages.

mod account;
mod bo;
mod device;
mod file;
mod gem;
mod ipc;
mod manager;
mod migrate;
mod peer;
mod placement;
mod queue_buffer;
mod revalidate;
mod segment;
mod signal_page;
mod storage;
mod svm;
mod tables;
mod tenant;
mod tracker;
mod userptr;
mod vm;
mod vm_bo;

pub(crate) use self::{
    account::SystemQuotas,
    bo::Kind,
    file::{Amount, DrmFile, Grant},
    gem::GemObject,
    ipc::{IpcHandle, IpcObject, IpcTable, Secret},
    manager::MemoryManager,
    queue_buffer::QueueBuffer,
    revalidate::UserMemory,
    signal_page::SignalPage,
    svm::Svm,
    tables::VmAttachment,
    userptr::UserRequest,
    vm::Vm,
    vm_bo::VmBo,
};
