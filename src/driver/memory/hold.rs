// SPDX-License-Identifier: GPL-2.0

//! The rest of the driver's views of a process's memory.

use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};

use super::{mapping::Mapping, storage::Storage, Mapped};
use crate::gpu::QueuePointer;
use crate::sys::runs::Transfer;

/// Bytes that a queue needs at a GPU address. While this lives, unmapping them gives `EBUSY`.
///
/// Reads and writes may sleep, but neither allocate nor fault, so the scheduler may make them
/// under its lock. They fail with `EAGAIN` while the memory is on the move, and with `EFAULT` if
/// it is gone. Drop this outside that lock.
pub(crate) struct QueueBuffer {
    mapping: Arc<Mapping>,
    /// The bytes, as offsets in the buffer.
    bytes: Range<u64>,
    /// Set if the mapping exists for this hold alone.
    _owned: Option<Mapped>,
}

impl QueueBuffer {
    /// Holds `range`, which lies in `mapping`.
    pub(super) fn new(mapping: Arc<Mapping>, range: Range<u64>, owned: Option<Mapped>) -> Self {
        mapping.holds.add(1, Relaxed);
        let offset = |va| mapping.offset + (va - mapping.range.start);
        Self {
            bytes: offset(range.start)..offset(range.end),
            mapping,
            _owned: owned,
        }
    }

    /// The GPU addresses of the whole mapping that the bytes lie in.
    pub(crate) fn mapping(&self) -> Range<u64> {
        self.mapping.range.clone()
    }

    /// Reads from `offset` on, counted from the first byte held.
    pub(crate) fn read(&self, offset: u64, bytes: &mut [u8]) -> Result {
        self.transfer(offset, Transfer::Read(bytes))
    }

    /// Reads a word, in one piece if it is aligned.
    pub(crate) fn read_u64(&self, offset: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(offset, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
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
        self.mapping.buffer.transfer(start, transfer)
    }
}

impl QueuePointer for QueueBuffer {
    fn read(&self) -> Result<u64> {
        self.read_u64(0)
    }
}

impl Drop for QueueBuffer {
    fn drop(&mut self) {
        self.mapping.holds.fetch_sub(1, Relaxed);
    }
}

/// A GTT buffer as 64-bit slots. While this lives, freeing the buffer gives `EPERM`.
pub(crate) struct SignalPage {
    pub(super) storage: Arc<Storage>,
    pub(super) in_use: Arc<AtomicFlag>,
}

impl SignalPage {
    /// A slot. Any context may call this.
    pub(crate) fn slot(&self, index: usize) -> Option<&Atomic<u64>> {
        match &*self.storage {
            Storage::System { pages, .. } => pages.word(index),
            _ => None,
        }
    }
}

impl Drop for SignalPage {
    fn drop(&mut self) {
        self.in_use.store(false, Relaxed);
    }
}
