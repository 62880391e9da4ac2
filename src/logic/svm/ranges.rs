// SPDX-License-Identifier: GPL-2.0

//! The ranges that a process has given attributes. Neighbours with equal ones are one range.
//!
//! `munmap` edits them from an MMU notifier, so nothing waits for memory under their lock.

use core::ops::{DerefMut, Range};

use super::{Attributes, Edit, Summary};
use crate::logic::va::{Ranges, Spare};

/// The most ranges that one process may have: twice the mappings that Linux allows it by default.
pub(crate) const MAX_RANGES: usize = 1 << 17;

/// Why attributes could not be set.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    TooManyRanges,
    OutOfMemory,
}

/// One process's attributes.
pub(crate) struct AttributeMap {
    ranges: Ranges<Attributes>,
    count: usize,
    reachable: u64,
    /// The process has XNACK on, which decides the defaults.
    pub(crate) xnack: bool,
}

impl AttributeMap {
    pub(crate) fn new() -> Self {
        Self {
            ranges: Ranges::new(),
            count: 0,
            reachable: 0,
            xnack: false,
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The bytes in the ranges that some GPU may use.
    pub(crate) fn reachable(&self) -> u64 {
        self.reachable
    }

    /// The ranges that overlap `range`, cut to fit it.
    pub(crate) fn within(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, Attributes)> + '_ {
        (self.ranges.touching(range.clone())).map(move |(found, attributes)| {
            let part = found.start.max(range.start)..found.end.min(range.end);
            (part, *attributes)
        })
    }

    /// The range that holds `address` with its attributes, or else the gap that does.
    pub(crate) fn at(&self, address: u64) -> (Range<u64>, Option<Attributes>) {
        match self.ranges.around(address) {
            Ok((range, attributes)) => (range, Some(*attributes)),
            Err(gap) => (gap, None),
        }
    }

    /// What the ranges that overlap `range` have in common. As in amdkfd, gaps do not count.
    pub(crate) fn summary(&self, range: Range<u64>) -> Summary {
        let each = self.within(range).map(|(_, found)| Summary::of(found));
        (each.reduce(Summary::merge)).unwrap_or(Summary::of(Attributes::new(self.xnack)))
    }

    /// Applies `edit` to `range`, and allocates only while it has let go of the `lock`. A refusal
    /// leaves the edit applied up to some address.
    pub(crate) fn edit<G: DerefMut<Target = Self>>(
        lock: impl Fn() -> G,
        mut range: Range<u64>,
        edit: &Edit,
    ) -> Result<(), Refusal> {
        let mut spares = [None, None];
        while !range.is_empty() {
            for spare in spares.iter_mut().filter(|spare| spare.is_none()) {
                *spare = Some(Ranges::spare().map_err(|_| Refusal::OutOfMemory)?);
            }
            let mut this = lock();
            let (found, old) = this.at(range.start);
            let part = range.start..found.end.min(range.end);
            let new = edit.apply(old.unwrap_or(Attributes::new(this.xnack)));
            if old != Some(new) {
                let cuts =
                    usize::from(found.start < part.start) + usize::from(part.end < found.end);
                if this.count + old.map_or(1, |_| cuts) > MAX_RANGES {
                    return Err(Refusal::TooManyRanges);
                }
                let [upper, own] = &mut spares;
                this.carve(part.clone(), || upper.take());
                this.join(part.clone(), new, own);
            }
            range.start = part.end;
        }
        Ok(())
    }

    /// Forgets what was said of `range`. At the limit, or with no memory at hand, a hole in the
    /// middle of a range keeps its attributes.
    pub(crate) fn forget(&mut self, range: Range<u64>) {
        let has_room = self.count < MAX_RANGES;
        self.carve(range, || Ranges::spare_now().ok().filter(|_| has_room));
    }

    /// Leaves `hole` without attributes. Only a range that reaches past both its ends needs `spare`.
    fn carve(&mut self, hole: Range<u64>, mut spare: impl FnMut() -> Option<Spare<Attributes>>) {
        while let Some((found, &attributes)) = self.ranges.last_touching(hole.clone()) {
            let rests = [found.start..hole.start, hole.end..found.end];
            let second = match rests.iter().any(Range::is_empty) {
                true => None,
                false => match spare() {
                    None => return,
                    second => second,
                },
            };
            let nodes = self.remove(found.start).into_iter().chain(second);
            for (rest, node) in rests.into_iter().filter(|rest| !rest.is_empty()).zip(nodes) {
                self.insert(rest, attributes, node);
            }
        }
    }

    /// Adds a range in a gap, as part of those neighbours that are like it.
    fn join(
        &mut self,
        mut range: Range<u64>,
        new: Attributes,
        spare: &mut Option<Spare<Attributes>>,
    ) {
        let mut node = None;
        for address in [range.start.wrapping_sub(1), range.end] {
            let (neighbour, attributes) = self.at(address);
            if attributes == Some(new) {
                range = range.start.min(neighbour.start)..range.end.max(neighbour.end);
                node = self.remove(neighbour.start);
            }
        }
        if let Some(node) = node.or_else(|| spare.take()) {
            self.insert(range, new, node);
        }
    }

    fn insert(&mut self, range: Range<u64>, attributes: Attributes, node: Spare<Attributes>) {
        self.count += 1;
        self.reachable += reachable_bytes(&range, &attributes);
        self.ranges.insert_into(node, range, attributes);
    }

    fn remove(&mut self, start: u64) -> Option<Spare<Attributes>> {
        let (range, attributes) = self.ranges.get_mut(start)?;
        self.count -= 1;
        self.reachable -= reachable_bytes(&range, attributes);
        self.ranges.remove_to_spare(start)
    }
}

/// The size of a range, if some GPU may use it.
pub(crate) fn reachable_bytes(range: &Range<u64>, attributes: &Attributes) -> u64 {
    u64::from(attributes.is_reachable()) * (range.end - range.start)
}
