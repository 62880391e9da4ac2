// SPDX-License-Identifier: GPL-2.0

//! Which ranges of a GPU address space are taken, and by what. User space picks every address.

use core::ops::Range;

use crate::collections::{self, AllocError, Map};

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

/// The memory for one more of some [`Ranges`].
pub(crate) type Spare<T> = collections::Spare<u64, (u64, T)>;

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

    pub(crate) fn spare() -> Result<Spare<T>, AllocError> {
        Map::spare()
    }

    /// As [`Self::spare`], where memory cannot be reclaimed.
    pub(crate) fn spare_now() -> Result<Spare<T>, AllocError> {
        Map::spare_now()
    }

    /// Adds a range that overlaps none, without allocating.
    pub(crate) fn insert_into(&mut self, spare: Spare<T>, range: Range<u64>, value: T) {
        (self.0).insert_node(spare.into_node(range.start, (range.end, value)));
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

    /// As [`Self::remove`], and keeps the memory.
    pub(crate) fn remove_to_spare(&mut self, start: u64) -> Option<Spare<T>> {
        Some(self.0.remove_node(&start)?.into_reservation())
    }

    /// Moves the range that starts at `start` to `other`, where it overlaps none.
    pub(crate) fn move_to(&mut self, start: u64, other: &mut Self) {
        if let Some(node) = self.0.remove_node(&start) {
            other.0.insert_node(node);
        }
    }

    /// The lowest range.
    pub(crate) fn first(&self) -> Option<Range<u64>> {
        self.iter().next().map(|(range, _)| range)
    }

    /// The first part of `range` that is not taken.
    pub(crate) fn first_gap(&self, mut range: Range<u64>) -> Option<Range<u64>> {
        while !range.is_empty() {
            match self.around(range.start) {
                Ok((taken, _)) => range.start = taken.end,
                Err(gap) => return Some(range.start..gap.end.min(range.end)),
            }
        }
        None
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Range<u64>, &T)> {
        (self.0.iter()).map(|(start, (end, value))| (*start..*end, value))
    }

    /// The ranges that overlap `range`, lowest first.
    pub(crate) fn touching(&self, mut range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        core::iter::from_fn(move || {
            let found = (self.around(range.start)).or_else(|gap| self.around(gap.end));
            let (found, value) = found.ok()?;
            let overlaps = found.start.max(range.start) < range.end;
            range.start = found.end;
            overlaps.then_some((found, value))
        })
    }

    /// The range that holds `address`, or else the gap that does.
    pub(crate) fn around(&self, address: u64) -> Result<(Range<u64>, &T), Range<u64>> {
        let below = self.0.below(&address.saturating_add(1));
        match below.and_then(|start| Some((start, self.0.get(&start)?))) {
            Some((start, (end, value))) if address < *end => Ok((start..*end, value)),
            below => {
                let start = below.map_or(0, |(_, (end, _))| *end);
                Err(start..self.0.ceiling(&address).unwrap_or(u64::MAX))
            }
        }
    }

    /// The last range that overlaps `range`. If that is empty, the one that lies on both its sides.
    pub(crate) fn last_touching(&self, range: Range<u64>) -> Option<(Range<u64>, &T)> {
        let start = self.0.below(&range.end)?;
        let (end, value) = self.0.get(&start)?;
        (*end > range.start).then_some((start..*end, value))
    }
}
