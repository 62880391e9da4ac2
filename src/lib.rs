// SPDX-License-Identifier: GPL-2.0

//! `/dev/kfd`, with amdkfd's ABI, for the `vgpu` model of AMD GPUs.
//!
//! Each layer uses only those listed after it, and no two files import each other in a circle.
//!
//! - [`driver`] loads, probes, recovers and suspends.
//! - [`interface`] serves `/dev/kfd`, the render node, sysfs and debugfs.
//! - [`process`] owns all that a process has.
//! - [`submit`] runs what is submitted to a render node.
//! - [`mm`] has address spaces and buffers.
//! - [`gpu`] runs the engines. It calls upwards only through traits.
//! - [`hw`] knows registers and packets.
//! - [`logic`] makes the decisions, with no I/O, lock or clock.
//! - [`abi`] is what user space sees.
//! - [`sys`] wraps the C interfaces that the `kernel` crate lacks, and is the only unsafe code.
//!
//! `hw` and `logic` use nothing of the kernel, and are tested on the host.
//!
//! # Lock order
//!
//! A lock may be taken while holding those of earlier levels. Two of one level never nest.
//!
//! 1. The PCI device's lock, `Debug::state`
//! 2. `Secondaries::visits`
//! 3. `Context::queues`, `Allocations::handles`, `File::handles`, `Interrupts::setup`, `TOPOLOGY`,
//!    `Context::profiling`, `Phases::state`
//! 4. `UserMemory::mapped`, `Shared::submitting`, `SpmReader::destination`
//! 5. `Svm::serial`
//! 6. `mmap_lock`, and so any access to user memory
//! 7. `Registry::processes`, `Registry::gpus`, `MemoryManager::pressure`, `MemoryManager::dmem`,
//!    `DrmFile::granted`, `IpcTable::names`, `Accounts::open`, `Secondaries::by_key`
//! 8. `Bo::reservation`, `DeviceMemory::sections`
//! 9. `Vm::mappings`, `Window::shown`, `MemoryManager::ledger`, `Vram::unused`, `PeerLinks::shared`,
//!    `Pool::state`
//! 10. A `dma_resv`, or several under one ticket
//!
//! An allocation can enter an MMU notifier, which takes the rest. So their holders never allocate.
//!
//! 11. `Tables::commit`, `Ring::jobs`, `SharedAttributes::map`
//! 12. `Scheduler::state`
//! 13. `Kiq::ring`, `Copier::ring`, `Hardware::clock_latch`, `Ih::state`, `Bo::settled`,
//!     `Mirror::snapshot`, `GemObject::metadata`
//! 14. `Events::state`, `Exceptions::state`, `SmiListeners::listeners`, `Tracker::state`,
//!     `Process::queue_ids`, `Quota::usage`, `Vram::freed`, `Domain::mapped`

#![deny(unsafe_code)]

use kernel::prelude::*;

mod abi;
mod collections;
mod device;
mod driver;
mod gpu;
mod hw;
mod interface;
mod log;
mod logic;
mod mm;
mod process;
mod quota;
mod submit;
// Some of the kernel's structures are empty in some configurations, which is fine behind a pointer.
#[allow(unsafe_code, improper_ctypes)]
mod sys;
mod usage;

use driver::Driver;

module! {
    type: Driver,
    name: "rkfd",
    description: "KFD compute driver for the vgpu model of AMD GPUs",
    license: "GPL",
    imports_ns: ["DMA_BUF"],
    params: {
        msi: i32 {
            default: -1,
            description: "Interrupts: -1 tries MSI and then INTx (default), 0 uses INTx, 1 demands MSI",
        },
        irq_recovery: u8 {
            default: 1,
            description: "Notice lost interrupts, and do without them (default 1)",
        },
        hang_timeout_ms: u32 {
            default: 700,
            description: "Time the GPU gets to give up a queue before it counts as hung (default 700)",
        },
        dispatch_timeout_ms: u32 {
            default: 0,
            description: "Reset a queue whose dispatch has run for this long (default 0: never)",
        },
        submission_timeout_ms: u32 {
            default: 600000,
            description: "Stop a render node's context whose submission has run for this long (default 600000, 0: never)",
        },
        vram_limit_mb: u32 {
            default: 0,
            description: "Most MiB of each GPU's VRAM that one process may have (default 0: all)",
        },
        max_queues_per_process: u32 {
            default: 1024,
            description: "Most queues that one process may have (default 1024)",
        },
    },
}
