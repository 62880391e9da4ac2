// SPDX-License-Identifier: GPL-2.0

//! A process's memory as observers see it. Looking changes nothing for the process.

use kernel::prelude::*;

use super::ProcessMemory;
use crate::{driver::memory::footprint::Footprint, sys::runs::Transfer};

impl ProcessMemory {
    /// The buffers that the process has on a GPU.
    pub(crate) fn footprint(&self, gpu_id: u32) -> Result<Footprint> {
        let acquired = self.gpu(gpu_id)?.acquired.lock();
        let portal = (*acquired).as_ref().map(|acquired| acquired.portal.clone());
        drop(acquired);
        Ok(portal.map(|portal| portal.footprint()).unwrap_or_default())
    }

    /// The bytes of a GPU's VRAM that the process has allocated, evicted or not.
    pub(crate) fn allocated_vram(&self, gpu_id: u32) -> Result<u64> {
        Ok(self.gpu(gpu_id)?.space.account.used())
    }

    /// Reads what the GPU has at `address`. Unlike a hold, this does not keep it mapped.
    pub(crate) fn peek(&self, gpu_id: u32, address: u64, bytes: &mut [u8]) -> Result {
        let end = address.checked_add(bytes.len() as u64).ok_or(EINVAL)?;
        let mapping = self.gpu(gpu_id)?.space.find(address..end)?;
        let offset = mapping.offset + (address - mapping.range.start);
        mapping.buffer.transfer(offset, Transfer::Read(bytes))
    }
}
