// SPDX-License-Identifier: GPL-2.0

//! Which ranges of a GPU address space are taken, and by what. User space picks every address.

use core::ops::Range;

use crate::collections::{AllocError, Map};

pub(crate) const PAGE_SIZE: u64 = 4096;

/// The addresses that user space may map. Those below are the driver's.
pub(crate) const USER_ADDRESSES: Range<u64> = 0x1_0000..1 << 48;

/// The range of `size` bytes at `start`, if it is whole pages, not empty, and inside `bounds`.
pub(crate) fn pages_within(bounds: Range<u64>, start: u64, size: u64) -> Option<Range<u64>> {
    let end = start.checked_add(size)?;
    let whole = (start | size) % PAGE_SIZE == 0 && size != 0;
    (whole && bounds.start <= start && end <= bounds.end).then_some(start..end)
}

/// Values that each cover a range of addresses, no two the same address.
pub(crate) struct Ranges<T>(Map<u64, (u64, T)>);

/// Why a range could not be taken.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    /// It overlaps the range that starts here.
    Overlaps(u64),
    OutOfMemory,
}

impl<T> Ranges<T> {
    pub(crate) fn new() -> Self {
        Self(Map::new())
    }

    pub(crate) fn insert(&mut self, range: Range<u64>, value: T) -> Result<(), Refusal> {
        if let Some((other, _)) = self.last_touching(range.clone()) {
            return Err(Refusal::Overlaps(other.start));
        }
        self.0
            .insert(range.start, (range.end, value))
            .map_err(|AllocError| Refusal::OutOfMemory)
    }

    /// Cuts the range that holds `address`, which is not its first, in two. The upper part gets
    /// `value`. A failure changes nothing.
    pub(crate) fn split(&mut self, address: u64, value: T) -> Result<(), AllocError> {
        let Some((lower, _)) = self.last_touching(address..address) else {
            return Ok(());
        };
        self.0.insert(address, (lower.end, value))?;
        if let Some((end, _)) = self.0.get_mut(&lower.start) {
            *end = address;
        }
        Ok(())
    }

    /// The range that starts at `start`.
    pub(crate) fn get_mut(&mut self, start: u64) -> Option<(Range<u64>, &mut T)> {
        let (end, value) = self.0.get_mut(&start)?;
        Some((start..*end, value))
    }

    /// Frees the range that starts at `start`.
    pub(crate) fn remove(&mut self, start: u64) -> Option<T> {
        self.0.remove(&start).map(|(_, value)| value)
    }

    /// The last range that overlaps `range`. If that is empty, the one that lies on both its sides.
    pub(crate) fn last_touching(&self, range: Range<u64>) -> Option<(Range<u64>, &T)> {
        let start = self.0.below(&range.end)?;
        let (end, value) = self.0.get(&start)?;
        (*end > range.start).then_some((start..*end, value))
    }
}
