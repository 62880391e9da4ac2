// SPDX-License-Identifier: GPL-2.0

//! Memory that the CPU and a device use at the same time, a dword at a time.

use kernel::{
    alloc::Flags,
    device::{Bound, Device},
    dma::Coherent,
    prelude::*,
    sync::atomic::Atomic,
};

/// Zeroed, page-aligned coherent memory. Its owner drops it before the device is unbound.
pub(crate) struct SharedDwords(Coherent<[u32]>);

impl SharedDwords {
    /// Allocates `count` dwords.
    pub(crate) fn new(device: &Device<Bound>, count: usize, flags: Flags) -> Result<Self> {
        Coherent::zeroed_slice(device, count, flags).map(Self)
    }

    /// The bus address of the first dword.
    pub(crate) fn dma_address(&self) -> u64 {
        self.0.dma_address()
    }

    /// The dwords. Ordering them against the device takes `dma_mb` or a doorbell.
    pub(crate) fn dwords(&self) -> &[Atomic<u32>] {
        // SAFETY: The memory is initialised and lives as long as `self`. `Atomic<u32>` has the
        // layout of `u32`, and the CPU reaches the memory in no other way.
        unsafe { core::slice::from_raw_parts(self.0.as_mut_ptr().cast(), self.0.len()) }
    }
}
