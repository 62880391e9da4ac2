// SPDX-License-Identifier: GPL-2.0

//! A GPU with all its parts, as processes and files hold it.

use kernel::{
    prelude::*,
    sync::{atomic::AtomicFlag, Arc},
};

use crate::{
    gpu::{Hardware, Interrupts, Scheduler},
    mm::{IpcTable, MemoryManager},
    sys::{task, work::Work},
};

/// The most GPUs.
pub(crate) const MAX_GPUS: usize = 16;

/// The major number of render nodes.
const DRM_MAJOR: u32 = 226;

/// A GPU. Processes keep it after it has been unbound, when whatever needs the hardware fails.
pub(crate) struct Gpu {
    /// The number that user space knows it by: not zero, and within 16 bits.
    pub(crate) id: u32,
    pub(crate) hardware: Arc<Hardware>,
    pub(crate) interrupts: Arc<Interrupts>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) memory: Arc<MemoryManager>,
    pub(crate) ipc: Arc<IpcTable>,
    /// Whether clients are told that the CPU can use VRAM. After INTx, QEMU traps each access.
    pub(crate) vram_is_public: bool,
    /// Asks for recovery from a hang, which does nothing while the GPU is `asleep`.
    pub(crate) recovery: Arc<Work>,
    pub(crate) asleep: AtomicFlag,
}

impl Gpu {
    /// The minor number of the render node.
    pub(crate) fn render_minor(&self) -> u32 {
        self.memory.device.node.render_minor()
    }

    /// Checks that the caller's device cgroup allows the GPU, as it must to see it at all.
    pub(crate) fn check_access(&self) -> Result {
        task::may_use_char_device(DRM_MAJOR, self.render_minor())
    }
}
