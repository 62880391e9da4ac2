// SPDX-License-Identifier: GPL-2.0

//! Memory that the CPU and a device use at the same time, a dword at a time.

use core::mem::ManuallyDrop;
use kernel::{
    alloc::Flags,
    dma::Coherent,
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

use super::pci::Function;

/// Zeroed, page-aligned coherent memory.
///
/// Only a bound device can free it, so what is dropped after the unbinding leaks.
pub(crate) struct SharedDwords {
    memory: ManuallyDrop<Coherent<[u32]>>,
    function: Arc<Function>,
}

impl SharedDwords {
    /// Allocates `count` dwords, or fails with `ENODEV` if `function` has been unbound.
    pub(crate) fn new(function: &Arc<Function>, count: usize, flags: Flags) -> Result<Self> {
        let memory = Coherent::zeroed_slice(function.enter()?.as_ref(), count, flags)?;
        Ok(Self {
            memory: ManuallyDrop::new(memory),
            function: function.clone(),
        })
    }

    /// The bus address of the first dword.
    pub(crate) fn dma_address(&self) -> u64 {
        super::compat::dma_address(&self.memory)
    }

    /// The dwords. Ordering them against the device takes `dma_mb` or a doorbell.
    pub(crate) fn dwords(&self) -> &[Atomic<u32>] {
        // SAFETY: The memory is initialised and lives as long as `self`. `Atomic<u32>` has the
        // layout of `u32`, and the CPU reaches the memory in no other way.
        unsafe { core::slice::from_raw_parts(self.memory.as_mut_ptr().cast(), self.memory.len()) }
    }
}

impl Drop for SharedDwords {
    fn drop(&mut self) {
        let bound = self.function.enter();
        if !kernel::warn_on!(bound.is_err()) {
            // SAFETY: This is the last use of `memory`.
            unsafe { ManuallyDrop::drop(&mut self.memory) };
        }
    }
}
