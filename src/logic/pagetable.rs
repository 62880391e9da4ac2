// SPDX-License-Identifier: GPL-2.0

//! A GPU page table: four levels of 512 entries, with pages of 4 KiB and 2 MiB.
//!
//! A set of extents goes through four steps, of which only the first can fail:
//!
//! 1. [`PageTable::reserve`] makes sure of the tables it needs.
//! 2. [`PageTable::write`] shows it to the GPU.
//! 3. [`PageTable::clear`] takes it away again.
//! 4. [`PageTable::release`] flushes the TLB, and only then frees the tables nobody else needs.
//!
//! A buffer that moves reserves its new extents before it gives up the old, so it cannot be left
//! with neither.

use core::{borrow::BorrowMut, ops::DerefMut};

use super::va::PAGE_SIZE;
use crate::collections::{AllocError, Map};

/// The size of a page that takes the place of a whole last-level table.
pub(crate) const LARGE_PAGE_SIZE: u64 = 2 << 20;

/// Empty tables that are kept, so that mapping and unmapping in turn allocates none.
const SPARE_TABLES: usize = 4;

/// The address bits that one entry covers, from the root down.
const ENTRY_SHIFTS: [u32; 4] = [39, 30, 21, 12];
const LEAF: usize = 3;
const ENTRIES: u64 = 512;

const VALID: u64 = 1 << 0;
const SYSTEM: u64 = 1 << 1;
const SNOOPED: u64 = 1 << 2;
const EXECUTABLE: u64 = 1 << 4;
const READABLE: u64 = 1 << 5;
const WRITABLE: u64 = 1 << 6;
const LARGE_FRAGMENT: u64 = 9 << 7;
const NO_RETRY: u64 = 1 << 51;
const UNCACHED: u64 = 3 << 57;
const DIRECTORY: u64 = VALID | SYSTEM | SNOOPED;
/// What an entry of each level adds when it points at a table: nothing, a block size of 2 MiB,
/// and "translate further", without which it would be such a block itself.
const LINK_BITS: [u64; LEAF] = [0, 9 << 59, 1 << 56];

/// The memory of one table, which starts out zero.
pub(crate) trait Table {
    /// Where the GPU finds it in system memory.
    fn address(&self) -> u64;
    fn get(&self, index: usize) -> u64;
    fn set(&self, index: usize, entry: u64);
}

/// Pages that are contiguous both for the GPU's programs and in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) va: u64,
    /// An offset in VRAM, or a bus address.
    pub(crate) address: u64,
    pub(crate) size: u64,
}

/// What the GPU may do with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) read: bool,
    pub(crate) write: bool,
    pub(crate) execute: bool,
    /// The GPU does not cache it, so that others see each access at once.
    pub(crate) uncached: bool,
}

impl Access {
    pub(crate) const ALL: Self = Self {
        read: true,
        write: true,
        execute: true,
        uncached: false,
    };
    pub(crate) const NONE: Self = Self {
        read: false,
        write: false,
        execute: false,
        uncached: false,
    };
}

/// What the addresses of extents are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Domain {
    Vram,
    #[default]
    Bus,
    /// They mean nothing, and an access that is not allowed is not tried again.
    Refused,
}

fn page_bits(domain: Domain, access: Access) -> u64 {
    [
        (domain == Domain::Bus, SYSTEM | SNOOPED),
        (domain == Domain::Refused, SYSTEM | NO_RETRY),
        (access.read, READABLE),
        (access.write, WRITABLE),
        (access.execute, EXECUTABLE),
        (access.uncached, UNCACHED),
    ]
    .into_iter()
    .fold(
        VALID,
        |bits, (wanted, bit)| if wanted { bits | bit } else { bits },
    )
}

/// A table, named by its level and the first address it covers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    level: usize,
    va: u64,
}

impl Place {
    fn of(level: usize, va: u64) -> Self {
        Self {
            level,
            va: va & !((ENTRIES << ENTRY_SHIFTS[level]) - 1),
        }
    }

    fn parent(self) -> Self {
        Self::of(self.level - 1, self.va)
    }

    fn index(self, va: u64) -> usize {
        ((va >> ENTRY_SHIFTS[self.level]) % ENTRIES) as usize
    }
}

/// Cuts extents, which rise and do not overlap, into parts that each lie in one table.
fn spans(extents: &[Extent]) -> impl Iterator<Item = (Place, Extent)> + '_ {
    extents.iter().flat_map(|&extent| {
        let mut done = 0;
        core::iter::from_fn(move || {
            let (va, address) = (extent.va + done, extent.address + done);
            let size = (extent.size - done).min(LARGE_PAGE_SIZE - va % LARGE_PAGE_SIZE);
            done += size;
            let large = size == LARGE_PAGE_SIZE && address % LARGE_PAGE_SIZE == 0;
            let place = Place::of(if large { LEAF - 1 } else { LEAF }, va);
            (size != 0).then_some((place, Extent { va, address, size }))
        })
    })
}

/// Each table below the root that extents need, once, and after its parent.
fn places(extents: &[Extent]) -> impl Iterator<Item = Place> + '_ {
    let mut last = [None; LEAF + 1];
    spans(extents)
        .flat_map(|(place, span)| (1..=place.level).map(move |level| Place::of(level, span.va)))
        .filter(move |&place| last[place.level].replace(place) != Some(place))
}

struct Node<T> {
    table: T,
    /// The reservations that need the table.
    users: usize,
}

/// The page table of one address space.
pub(crate) struct PageTable<T> {
    root: T,
    nodes: Map<Place, Node<T>>,
    spare: [Option<T>; SPARE_TABLES],
}

impl<T: Table> PageTable<T> {
    pub(crate) fn new(root: T) -> Self {
        Self {
            root,
            nodes: Map::new(),
            spare: [const { None }; SPARE_TABLES],
        }
    }

    /// The value for a hub's page-table base register.
    pub(crate) fn root_entry(&self) -> u64 {
        self.root.address() | DIRECTORY
    }

    /// Makes sure of the tables that `extents` need. The GPU sees no change, nor does a failure
    /// leave any. It allocates only while it has let go of the `lock`, so reclaim may take that.
    pub(crate) fn reserve<G: DerefMut<Target: BorrowMut<Self>>, E: From<AllocError>>(
        lock: impl Fn() -> G,
        extents: &[Extent],
        mut allocate: impl FnMut() -> Result<T, E>,
    ) -> Result<G, E> {
        let mut guard = lock();
        for (held, place) in places(extents).enumerate() {
            let this: &mut Self = (*guard).borrow_mut();
            if this.hold(place) {
                continue;
            }
            let spare = this.spare.iter_mut().find_map(Option::take);
            drop(guard);
            let node = (spare.map_or_else(&mut allocate, Ok))
                .and_then(|table| Ok(Map::node(place, Node { table, users: 1 })?));
            guard = lock();
            let this: &mut Self = (*guard).borrow_mut();
            let node = node.inspect_err(|_| this.let_go(|| places(extents).take(held), || {}))?;
            if !this.hold(place) {
                this.nodes.insert_node(node);
            }
        }
        Ok(guard)
    }

    /// Maps reserved extents, where nothing is mapped. The TLB needs no flush for it.
    pub(crate) fn write(&self, extents: &[Extent], domain: Domain, access: Access) {
        let bits = page_bits(domain, access);
        self.fill(extents, |address, large| {
            address | bits | if large { LARGE_FRAGMENT } else { 0 }
        });
        for (parent, index, link) in places(extents).filter_map(|place| self.link(place)) {
            parent.set(index, link);
        }
    }

    /// Unmaps written extents. The TLB holds them until they are released.
    pub(crate) fn clear(&self, extents: &[Extent]) {
        self.fill(extents, |_, _| 0);
    }

    /// Ends the reservation of extents that are cleared or were never written.
    ///
    /// `flush` empties the TLB. After it the GPU can reach neither the extents nor a freed table.
    pub(crate) fn release(&mut self, extents: &[Extent], flush: impl FnOnce()) {
        self.let_go(|| places(extents), flush);
    }

    /// As [`Self::release`] for many sets of extents, with one flush.
    pub(crate) fn release_all<'a, I: Iterator<Item = &'a [Extent]>>(
        &mut self,
        sets: impl Fn() -> I,
        flush: impl FnOnce(),
    ) {
        for extents in sets() {
            self.unhold(places(extents));
        }
        flush();
        for extents in sets() {
            self.free_unused(places(extents));
        }
    }

    fn table(&self, place: Place) -> Option<&T> {
        match place.level {
            0 => Some(&self.root),
            _ => self.nodes.get(&place).map(|node| &node.table),
        }
    }

    /// The entry that points at a table, and where it belongs.
    fn link(&self, place: Place) -> Option<(&T, usize, u64)> {
        let parent = place.parent();
        let link = self.table(place)?.address() | DIRECTORY | LINK_BITS[parent.level];
        Some((self.table(parent)?, parent.index(place.va), link))
    }

    fn fill(&self, extents: &[Extent], entry: impl Fn(u64, bool) -> u64) {
        let mut current = (None, None);
        for (place, span) in spans(extents) {
            if current.0 != Some(place) {
                current = (Some(place), self.table(place));
            }
            let Some(table) = current.1 else { continue };
            let large = place.level != LEAF;
            let step = if large { LARGE_PAGE_SIZE } else { PAGE_SIZE };
            for offset in (0..span.size).step_by(step as usize) {
                table.set(
                    place.index(span.va + offset),
                    entry(span.address + offset, large),
                );
            }
        }
    }

    /// Adds a user to a table, if it exists.
    fn hold(&mut self, place: Place) -> bool {
        let node = self.nodes.get_mut(&place);
        node.map(|node| node.users += 1).is_some()
    }

    fn let_go<I: Iterator<Item = Place>>(&mut self, places: impl Fn() -> I, flush: impl FnOnce()) {
        let any_unused = self.unhold(places());
        flush();
        if any_unused {
            self.free_unused(places());
        }
    }

    /// Takes a user from each table, and unlinks those that have none left. Returns whether any has.
    fn unhold(&mut self, places: impl Iterator<Item = Place>) -> bool {
        let mut any_unused = false;
        for place in places {
            let Some(node) = self.nodes.get_mut(&place) else {
                continue;
            };
            node.users -= 1;
            if node.users != 0 {
                continue;
            }
            any_unused = true;
            // A large page may have taken the table's place already.
            match self.link(place) {
                Some((parent, index, link)) if parent.get(index) == link => parent.set(index, 0),
                _ => {}
            }
        }
        any_unused
    }

    fn free_unused(&mut self, places: impl Iterator<Item = Place>) {
        for place in places {
            if self.nodes.get(&place).is_some_and(|node| node.users == 0) {
                let table = self.nodes.remove(&place).map(|node| node.table);
                if let Some(slot) = self.spare.iter_mut().find(|slot| slot.is_none()) {
                    *slot = table;
                }
            }
        }
    }
}
