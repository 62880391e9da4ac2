// SPDX-License-Identifier: GPL-2.0

//! The memory of a queue, as the driver holds and reads it.

use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

use super::vm::{Holds, Object, Vm};
use crate::{
    gpu::QueuePointer,
    logic::va::USER_ADDRESSES,
    sys::{cgroup::GFP_CHARGED, runs::Transfer},
};

/// Bytes that a queue needs at a GPU address. While this lives, unmapping them gives `EBUSY`.
///
/// Reads and writes may sleep, but neither allocate nor fault, so the scheduler may make them
/// under its lock. They fail with `EAGAIN` while the memory is on the move, and with `EFAULT` if
/// it is gone. Drop this outside that lock.
pub(crate) struct QueueBuffer {
    /// The GPU addresses of the whole mapping that the bytes lie in.
    pub(crate) mapping: Range<u64>,
    object: Arc<dyn Object>,
    /// The bytes, as offsets in the object.
    bytes: Range<u64>,
    holds: Holds,
}

impl QueueBuffer {
    /// Holds `size` bytes at `address`, or fails with `EINVAL` unless one mapping has them all.
    pub(crate) fn new(vm: &Vm, address: u64, size: u64) -> Result<Self> {
        if !USER_ADDRESSES.contains(&address) {
            return Err(EINVAL);
        }
        vm.find(address, size, |object, offset, mapping, holds| {
            let holds = match holds {
                Some(holds) => holds,
                None => holds.insert(Arc::new(Atomic::new(0), GFP_CHARGED)?),
            };
            holds.add(1, Relaxed);
            Ok(Self {
                mapping,
                object: object.clone(),
                bytes: offset..offset + size,
                holds: holds.clone(),
            })
        })
    }

    /// Reads from `offset` on, counted from the first byte held.
    pub(crate) fn read(&self, offset: u64, bytes: &mut [u8]) -> Result {
        self.transfer(offset, Transfer::Read(bytes))
    }

    /// Writes from `offset` on, counted from the first byte held.
    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) -> Result {
        self.transfer(offset, Transfer::Write(bytes))
    }

    fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        let start = self.bytes.start.saturating_add(offset);
        if start.saturating_add(transfer.len() as u64) > self.bytes.end {
            return Err(EFAULT);
        }
        self.object.transfer(start, transfer)
    }
}

impl QueuePointer for QueueBuffer {
    fn read(&self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(0, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }
}

impl Drop for QueueBuffer {
    fn drop(&mut self) {
        self.holds.fetch_sub(1, Relaxed);
    }
}
