// SPDX-License-Identifier: GPL-2.0

//! A GPU address space: which objects it holds, and at which ranges.
//!
//! It knows no process, and may outlive the one that it was made for. Whoever changes the ranges
//! or the storage of an object holds the object's reservation, as with `drm_gpuvm`.

use core::{
    mem,
    ops::{Deref, Range},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex, MutexGuard,
    },
};

use super::{
    placement::{Pages, Placement},
    segment::Segment,
    storage::Storage,
    tables::{Commit, Fate, Tables},
};
use crate::{
    collections::{Map, SmallVec},
    log::reject,
    logic::{
        pagetable::Access,
        va::{Ranges, Refusal},
    },
    quota::Charge,
    sys::{
        cgroup::{Memcg, GFP_CHARGED},
        runs::Transfer,
        task::breathe,
    },
    usage::{self, Counted},
};

/// About what the record of one range takes.
const RANGE_RECORD_SIZE: u64 = 256;

/// What can be mapped.
pub(super) trait Object: Send + Sync {
    /// Reads or writes without allocating or faulting. Fails with `EAGAIN` during a move.
    fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result;

    /// Runs `change` with the object's reservation held.
    fn reserved(&self, change: &dyn Fn() -> Result) -> Result;
}

/// An object in the address space.
struct Link {
    object: Arc<dyn Object>,
    placement: Placement,
    /// Where each of its ranges starts.
    starts: SmallVec<u64>,
}

/// How many queue buffers lie in a mapping.
pub(super) type Holds = Arc<Atomic<u32>>;

/// A part of an object at a range of addresses.
struct Mapping {
    key: u64,
    /// Where in the object the range starts.
    offset: u64,
    access: Access,
    pages: Pages,
    /// Made for the first queue buffer.
    holds: Option<Holds>,
    _charges: (Charge, Counted),
}

impl Mapping {
    fn check_not_held(&self, start: u64) -> Result {
        match self.holds.as_ref().map(|holds| holds.load(Relaxed)) {
            Some(1..) => Err(reject!(EBUSY, "a queue uses the mapping at {start:#x}")),
            _ => Ok(()),
        }
    }
}

struct Mappings {
    links: Map<u64, Link>,
    last_key: u64,
    ranges: Ranges<Mapping>,
}

/// An address space of one GPU.
#[pin_data]
pub(crate) struct Vm {
    pub(super) tables: Arc<Tables>,
    #[pin]
    mappings: Mutex<Mappings>,
}

impl Deref for Vm {
    type Target = Arc<Tables>;

    fn deref(&self) -> &Arc<Tables> {
        &self.tables
    }
}

impl Vm {
    pub(super) fn new(tables: Arc<Tables>) -> Result<Arc<Self>> {
        let (links, ranges) = (Map::new(), Ranges::new());
        let vm = pin_init!(Self {
            tables,
            mappings <- new_mutex!(Mappings { links, last_key: 0, ranges }),
        });
        Arc::pin_init(vm, GFP_CHARGED)
    }

    /// Adds an object that is in `storage`, with no range yet. Returns its key.
    pub(super) fn link(
        &self,
        object: Arc<dyn Object>,
        storage: &Arc<Storage>,
        is_peer: bool,
    ) -> Result<u64> {
        self.device.check_bound()?;
        let link = Link {
            object,
            placement: Placement::new(&self.device, storage, is_peer)?,
            starts: SmallVec::default(),
        };
        let mut mappings = self.mappings.lock();
        let key = mappings.last_key + 1;
        mappings.links.insert(key, link)?;
        mappings.last_key = key;
        Ok(key)
    }

    /// Removes an object and all its ranges, whoever holds them.
    pub(super) fn unlink(&self, key: u64) {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let link = links.remove(&key);
        let starts = link.iter().flat_map(|link| link.starts.iter());
        for mapping in starts.filter_map(|&start| ranges.remove(start)) {
            self.lock().unmap(&mapping.pages.extents);
        }
    }

    /// Takes an object's memory from the GPU for good. Its ranges stay, and fault.
    pub(super) fn revoke(&self, key: u64) {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let Some(link) = links.get_mut(&key) else {
            return;
        };
        for &start in link.starts.iter() {
            if let Some((_, mapping)) = ranges.get_mut(start) {
                self.lock().unmap(&mem::take(&mut mapping.pages).extents);
            }
        }
        link.placement = Placement::Nowhere;
    }

    /// Calls `visit` with each range of an object, its offset in the object, and its rights.
    pub(super) fn try_for_each_range(
        &self,
        key: u64,
        mut visit: impl FnMut(Range<u64>, u64, Access) -> Result,
    ) -> Result {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        (links.get(&key).ok_or(EINVAL)?.starts.iter()).try_for_each(|&start| {
            let (range, mapping) = ranges.get_mut(start).ok_or(EINVAL)?;
            visit(range, mapping.offset, mapping.access)
        })
    }

    /// Maps an object from `offset` on, which the caller has checked, at `range`.
    pub(super) fn map(&self, key: u64, range: Range<u64>, offset: u64, access: Access) -> Result {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let (link, start) = (links.get_mut(&key).ok_or(EINVAL)?, range.start);
        let mapping = self.new_mapping(key, link, &range, offset, access)?;
        (ranges.insert(range.clone(), mapping)).map_err(|refusal| match refusal {
            Refusal::Overlaps(at) => reject!(EINVAL, "va_addr {start:#x} overlaps {at:#x}"),
            Refusal::OutOfMemory => ENOMEM,
        })?;
        let Pages { domain, extents } = &ranges.get_mut(start).ok_or(EINVAL)?.1.pages;
        let write = |mut commit: MutexGuard<'_, Commit>| {
            // A fault maps all around its page, which may since have become a buffer's place.
            commit.remove_segments(&range, &|_, _| Fate::Removed);
            commit.write(&[], extents, *domain, access);
        };
        (self.reserve(extents).map(write)).inspect_err(|_| drop(ranges.remove(start)))?;
        link.starts.push_within_capacity(start)
    }

    fn new_mapping(
        &self,
        key: u64,
        link: &mut Link,
        range: &Range<u64>,
        offset: u64,
        access: Access,
    ) -> Result<Mapping> {
        let charge = self.account.charge_metadata(RANGE_RECORD_SIZE)?;
        link.starts.reserve(1)?;
        Ok(Mapping {
            key,
            offset,
            access,
            pages: link.placement.pages(range, offset)?,
            holds: None,
            _charges: (charge, usage::GPU_MAPPINGS.count(1)),
        })
    }

    /// Unmaps the range of an object that starts at `start`. Returns whether it has any left.
    pub(super) fn unmap(&self, key: u64, start: u64) -> Result<bool> {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let link = links.get_mut(&key).ok_or(EINVAL)?;
        let found = ranges.get_mut(start).filter(|(_, found)| found.key == key);
        let (_, mapping) = found.ok_or(ENOENT)?;
        mapping.check_not_held(start)?;
        self.lock().unmap(&mapping.pages.extents);
        ranges.remove(start);
        link.starts.retain(|other| *other != start);
        Ok(!link.starts.is_empty())
    }

    /// Fails with `EBUSY` if a queue depends on any range of an object.
    pub(super) fn check_not_held(&self, key: u64) -> Result {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        (links.get(&key).ok_or(EINVAL)?.starts.iter())
            .try_for_each(|&start| ranges.get_mut(start).ok_or(EINVAL)?.1.check_not_held(start))
    }

    /// Whether any buffer is mapped in `range`.
    pub(crate) fn has_any(&self, range: Range<u64>) -> bool {
        self.mappings.lock().ranges.last_touching(range).is_some()
    }

    /// The rights of the buffer at `address`, or else the addresses around it that have none.
    pub(super) fn buffer_at(&self, address: u64) -> Result<Access, Range<u64>> {
        (self.mappings.lock().ranges.around(address)).map(|(_, mapping)| mapping.access)
    }

    /// The first part of `range` that has neither a buffer nor a segment.
    pub(super) fn first_gap(&self, mut range: Range<u64>) -> Option<Range<u64>> {
        let mappings = self.mappings.lock();
        loop {
            let free = mappings.ranges.first_gap(range.clone())?;
            range.start = free.end;
            if let Some(gap) = self.lock().segments().first_gap(free) {
                return Some(gap);
            }
        }
    }

    /// Maps a segment in a gap. Fails with `EAGAIN` unless it `is_current` at the last moment.
    pub(super) fn add_segment(
        &self,
        range: Range<u64>,
        segment: Segment,
        is_current: impl FnOnce() -> bool,
    ) -> Result {
        let (spare, mappings) = (Ranges::spare()?, self.mappings.lock());
        if mappings.ranges.last_touching(range.clone()).is_some() {
            return Err(EAGAIN);
        }
        let [ram, vram] = &segment.pages;
        drop(self.reserve(&ram.extents)?);
        let mut commit =
            (self.reserve(&vram.extents)).inspect_err(|_| self.lock().release(&ram.extents))?;
        if !is_current() {
            segment
                .extents()
                .for_each(|extents| commit.release(extents));
            return Err(EAGAIN);
        }
        commit.add_segment(spare, range, segment);
        Ok(())
    }

    /// Unmaps all that lies in `range`, and keeps the rest of a mapping that reaches outside it.
    pub(crate) fn clear(&self, range: Range<u64>) -> Result {
        loop {
            let mappings = self.mappings.lock();
            let Some((found, &Mapping { key, .. })) = mappings.ranges.last_touching(range.clone())
            else {
                return Ok(());
            };
            let object = mappings.links.get(&key).ok_or(EINVAL)?.object.clone();
            drop(mappings);
            let result = object.reserved(&|| match found {
                Range { end, .. } if end > range.end => self.split(key, range.end),
                Range { start, .. } if start < range.start => self.split(key, range.start),
                Range { start, .. } => self.unmap(key, start).map(drop),
            });
            // Another thread may have changed the range while no lock was held.
            result.or_else(|error| (error == ENOENT).then_some(()).ok_or(error))?;
            breathe()?;
        }
    }

    /// Cuts the range of an object in two at `address`. Every address keeps its page.
    fn split(&self, key: u64, address: u64) -> Result {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let found = ranges.last_touching(address..address);
        let (range, whole) = found.filter(|(_, found)| found.key == key).ok_or(ENOENT)?;
        whole.check_not_held(range.start)?;
        let (link, access) = (links.get_mut(&key).ok_or(EINVAL)?, whole.access);
        let offset = whole.offset + (address - range.start);
        let mut upper = self.new_mapping(key, link, &(address..range.end), offset, access)?;
        let lower = (link.placement).pages(&(range.start..address), whole.offset)?;
        // A large page becomes small ones, and for a moment neither is there.
        let _pause = self.pause(None);
        let halves = [
            (range.start, Reserved::new(self, lower)?),
            (address, Reserved::new(self, mem::take(&mut upper.pages))?),
        ];
        ranges.split(address, upper)?;
        for (start, mut pages) in halves {
            pages.replace(&mut ranges.get_mut(start).ok_or(EINVAL)?.1.pages, access);
        }
        link.starts.push_within_capacity(address)
    }

    /// Gives `access` the object, its offset and the whole range of the one mapping that holds
    /// `size` bytes at `address`, and the count of its holds. Fails with `EINVAL` if there is none.
    pub(super) fn find<T>(
        &self,
        address: u64,
        size: u64,
        access: impl FnOnce(&Arc<dyn Object>, u64, Range<u64>, &mut Option<Holds>) -> Result<T>,
    ) -> Result<T> {
        let end = address.checked_add(size.max(1)).ok_or(EINVAL)?;
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let (range, _) = (ranges.last_touching(address..end))
            .filter(|(range, _)| range.start <= address && end <= range.end)
            .ok_or(EINVAL)?;
        let (_, mapping) = ranges.get_mut(range.start).ok_or(EINVAL)?;
        let object = &links.get(&mapping.key).ok_or(EINVAL)?.object;
        let offset = mapping.offset + (address - range.start);
        access(object, offset, range, &mut mapping.holds)
    }

    /// Reads what the GPU has at `address`. This changes nothing for the owner.
    pub(crate) fn peek(&self, address: u64, bytes: &mut [u8]) -> Result {
        self.find(address, bytes.len() as u64, |object, offset, _, _| {
            object.transfer(offset, Transfer::Read(bytes))
        })
    }

    /// Readies all that an object's ranges need to show `storage`.
    pub(super) fn prepare_move(
        &self,
        key: u64,
        storage: &Arc<Storage>,
        is_peer: bool,
    ) -> Result<Move<'_>> {
        let Mappings { links, ranges, .. } = &mut *self.mappings.lock();
        let starts = &links.get(&key).ok_or(EINVAL)?.starts;
        Memcg::of(&self.account.mm).scope(|| {
            let placement = Placement::new(&self.device, storage, is_peer)?;
            let mut pages = KVVec::with_capacity(starts.len(), GFP_CHARGED)?;
            for &start in starts.iter() {
                let (range, mapping) = ranges.get_mut(start).ok_or(EINVAL)?;
                let reserved = Reserved::new(self, placement.pages(&range, mapping.offset)?)?;
                pages.push_within_capacity(reserved)?;
            }
            Ok(Move {
                vm: self,
                key,
                pages,
                placement,
            })
        })
    }
}

/// Pages that have their tables but are not in them: first the new ones, and then the old.
struct Reserved<'a> {
    tables: &'a Tables,
    pages: Pages,
}

impl<'a> Reserved<'a> {
    fn new(tables: &'a Tables, pages: Pages) -> Result<Self> {
        drop(tables.reserve(&pages.extents)?);
        Ok(Self { tables, pages })
    }

    /// Takes the place of the pages that are `shown`. The queues are paused.
    fn replace(&mut self, shown: &mut Pages, access: Access) {
        mem::swap(shown, &mut self.pages);
        let commit = self.tables.lock();
        commit.write(&self.pages.extents, &shown.extents, shown.domain, access);
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.tables.lock().release(&self.pages.extents);
    }
}

/// A move of an object that cannot fail. The TLB is flushed before the placement is dropped.
pub(super) struct Move<'a> {
    vm: &'a Vm,
    key: u64,
    /// For each of the object's ranges.
    pages: KVVec<Reserved<'a>>,
    placement: Placement,
}

impl Move<'_> {
    /// Switches the ranges over. The queues are paused.
    pub(super) fn commit(mut self) {
        let Mappings { links, ranges, .. } = &mut *self.vm.mappings.lock();
        let Some(link) = links.get_mut(&self.key) else {
            return;
        };
        mem::swap(&mut link.placement, &mut self.placement);
        for (&start, pages) in link.starts.iter().zip(self.pages.iter_mut()) {
            if let Some((_, mapping)) = ranges.get_mut(start) {
                pages.replace(&mut mapping.pages, mapping.access);
            }
        }
    }
}
