// SPDX-License-Identifier: GPL-2.0

//! The page table against a flat map, read by a walker that knows only the hardware's format.

use std::{
    cell::{RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    collections::{allocate, allow_allocations, AllocError},
    logic::pagetable::{Access, Domain, Extent, PageTable, Table},
};

const PAGE: u64 = 4096;
const LARGE: u64 = 2 << 20;
const ADDRESS: u64 = 0xffff_ffff_f000;

#[derive(Default)]
struct Memory {
    tables: BTreeMap<u64, [u64; 512]>,
    allocated: u64,
    /// The tables that the GPU could reach at some time since the last flush.
    cached: BTreeSet<u64>,
}

struct Page(u64, Rc<RefCell<Memory>>);

impl Table for Page {
    fn address(&self) -> u64 {
        self.0
    }

    fn get(&self, index: usize) -> u64 {
        self.1.borrow().tables[&self.0][index]
    }

    fn set(&self, index: usize, entry: u64) {
        self.1.borrow_mut().tables.get_mut(&self.0).unwrap()[index] = entry;
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut memory = self.1.borrow_mut();
        memory.tables.remove(&self.0);
        assert!(
            std::thread::panicking() || !memory.cached.contains(&self.0),
            "freed before the flush"
        );
    }
}

fn new_page(memory: &Rc<RefCell<Memory>>) -> Result<Page, AllocError> {
    allocate()?;
    let mut inner = memory.borrow_mut();
    inner.allocated += 1;
    let address = inner.allocated * PAGE;
    inner.tables.insert(address, [0; 512]);
    Ok(Page(address, memory.clone()))
}

/// Everything that the GPU can reach: each page's entry by its address, and the tables.
#[derive(Default, PartialEq)]
struct View {
    pages: BTreeMap<u64, u64>,
    large_pages: usize,
    tables: BTreeSet<u64>,
}

impl View {
    fn of(memory: &Memory, root: u64) -> Self {
        let mut view = Self::default();
        view.walk(memory, root, 0, 39);
        view
    }

    fn walk(&mut self, memory: &Memory, link: u64, base: u64, shift: u32) {
        assert_eq!(
            link & 7,
            7,
            "a table is valid, in system memory and snooped"
        );
        assert!(
            self.tables.insert(link & ADDRESS),
            "a table is linked twice"
        );
        for (index, &entry) in memory.tables[&(link & ADDRESS)].iter().enumerate() {
            let va = base + ((index as u64) << shift);
            let further = (entry >> 56) & 1 == 1;
            match shift {
                _ if entry == 0 => {}
                12 => drop(self.pages.insert(va, entry)),
                21 if !further => {
                    assert_eq!((entry & ADDRESS) % LARGE, 0);
                    self.large_pages += 1;
                    self.pages
                        .extend((0..512).map(|page| (va + page * PAGE, entry + page * PAGE)));
                }
                _ => {
                    assert_eq!(
                        entry >> 59,
                        if shift == 30 { 9 } else { 0 },
                        "block fragment size"
                    );
                    self.walk(memory, entry, va, shift - 9);
                }
            }
        }
    }
}

struct Rig {
    memory: Rc<RefCell<Memory>>,
    table: PageTable<Page>,
}

impl Rig {
    fn new() -> Self {
        let memory = Rc::default();
        Self {
            table: PageTable::new(new_page(&memory).unwrap()),
            memory,
        }
    }

    fn view(&self) -> View {
        View::of(&self.memory.borrow(), self.table.root_entry())
    }

    fn reserve(&mut self, extents: &[Extent]) -> Result<(), AllocError> {
        let table = RefCell::new(&mut self.table);
        let lock = || RefMut::map(table.borrow_mut(), |table| &mut **table);
        let allocate = || {
            assert!(table.try_borrow().is_ok(), "allocates under the lock");
            new_page(&self.memory)
        };
        PageTable::reserve(lock, extents, allocate).map(drop)
    }

    fn write(&self, extents: &[Extent]) {
        self.table.write(extents, Domain::Vram, Access::ALL);
        let tables = self.view().tables;
        self.memory.borrow_mut().cached.extend(tables);
    }

    fn release(&mut self, extents: &[Extent]) {
        let root = self.table.root_entry();
        self.table.release(extents, || {
            let tables = View::of(&self.memory.borrow(), root).tables;
            self.memory.borrow_mut().cached = tables;
        });
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.memory.borrow_mut().cached.clear();
    }
}

/// Pieces of `va..va + size`, some left out, and some placed so that large pages fit.
fn scatter(random: &mut fastrand::Rng, va: u64, size: u64) -> Vec<Extent> {
    let (mut extents, mut done) = (Vec::new(), 0);
    while done < size {
        let piece = [PAGE, 37 * PAGE, LARGE, size][random.usize(..4)].min(size - done);
        let skew = if random.bool() {
            (va + done) % LARGE
        } else {
            random.u64(..512) * PAGE
        };
        if random.u8(..8) != 0 {
            extents.push(Extent {
                va: va + done,
                address: random.u64(1..1 << 20) * LARGE + skew,
                size: piece,
            });
        }
        done += piece;
    }
    extents
}

#[test]
fn agrees_with_a_flat_map_through_moves_and_failures() {
    // Neighbours that share tables, and ranges that straddle a boundary of each level.
    let ranges = [
        (0x1_0000, PAGE),
        (0x1_1000, LARGE),
        (2 * LARGE, 2 * LARGE),
        (4 * LARGE, 3 * PAGE),
        ((1 << 30) - LARGE - PAGE, 2 * LARGE + 2 * PAGE),
        ((1 << 39) - PAGE, LARGE + PAGE),
        ((1 << 48) - LARGE, LARGE),
    ];
    let mut large_pages = 0;
    for seed in 0..8 {
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::new());
        let mut shown = vec![Vec::new(); ranges.len()];
        let mut reserved = vec![None::<Vec<Extent>>; ranges.len()];
        for _ in 0..200 {
            let index = random.usize(..ranges.len());
            match (reserved[index].take(), random.u8(..3)) {
                (None, 0) => {
                    rig.table.clear(&shown[index]);
                    rig.release(&std::mem::take(&mut shown[index]));
                }
                (None, _) => {
                    let extents = scatter(&mut random, ranges[index].0, ranges[index].1);
                    allow_allocations(random.bool().then(|| random.usize(..6)));
                    reserved[index] = rig.reserve(&extents).is_ok().then_some(extents);
                }
                (Some(abandoned), 0) => rig.release(&abandoned),
                (Some(extents), _) => {
                    rig.table.clear(&shown[index]);
                    rig.write(&extents);
                    rig.release(&std::mem::replace(&mut shown[index], extents));
                }
            }
            // Only reserving may allocate.
            allow_allocations(Some(0));

            let view = rig.view();
            let expected = shown.iter().flatten().flat_map(|extent| {
                (0..extent.size / PAGE)
                    .map(|page| (extent.va + page * PAGE, extent.address + page * PAGE))
            });
            assert!(
                view.pages
                    .iter()
                    .map(|(&va, entry)| (va, entry & ADDRESS))
                    .eq(expected),
                "seed {seed}"
            );
            large_pages += view.large_pages;
        }

        for extents in &shown {
            rig.table.clear(extents);
        }
        shown
            .iter()
            .chain(reserved.iter().flatten())
            .for_each(|extents| rig.release(extents));
        assert_eq!(rig.view().tables.len(), 1);
        assert!(
            rig.memory.borrow().tables.len() <= 5,
            "more than the root and the spares are left"
        );
        assert!(rig
            .memory
            .borrow()
            .tables
            .values()
            .all(|table| table == &[0; 512]));
        allow_allocations(None);
    }
    assert!(large_pages > 100);
}

#[test]
fn large_pages_need_both_addresses_aligned() {
    for (va, address, expected) in [(LARGE, LARGE, 3), (LARGE + PAGE, PAGE, 2), (LARGE, PAGE, 0)] {
        let (mut rig, extents) = (
            Rig::new(),
            [Extent {
                va,
                address,
                size: 3 * LARGE,
            }],
        );
        rig.reserve(&extents).unwrap();
        rig.write(&extents);
        assert_eq!(rig.view().large_pages, expected);
    }
}

#[test]
fn entries_carry_the_rights() {
    let nothing = Access {
        read: false,
        write: false,
        execute: false,
        uncached: false,
    };
    for (domain, access, bits) in [
        (
            Domain::Vram,
            Access {
                read: true,
                ..nothing
            },
            0x21,
        ),
        (
            Domain::Vram,
            Access {
                write: true,
                ..nothing
            },
            0x41,
        ),
        (
            Domain::Bus,
            Access {
                execute: true,
                ..nothing
            },
            0x17,
        ),
        (
            Domain::Bus,
            Access {
                uncached: true,
                ..nothing
            },
            0x0600_0000_0000_0007,
        ),
    ] {
        let (mut rig, extents) = (
            Rig::new(),
            [Extent {
                va: LARGE,
                address: 0x5000,
                size: PAGE,
            }],
        );
        rig.reserve(&extents).unwrap();
        rig.table.write(&extents, domain, access);
        assert_eq!(rig.view().pages[&LARGE], 0x5000 | bits);
    }
}

#[test]
fn mapping_and_unmapping_in_turn_allocates_tables_once() {
    let mut rig = Rig::new();
    for round in 1..10 {
        let extents = [Extent {
            va: round << 39,
            address: 0,
            size: PAGE,
        }];
        rig.reserve(&extents).unwrap();
        rig.write(&extents);
        rig.table.clear(&extents);
        rig.release(&extents);
    }
    assert_eq!(rig.memory.borrow().allocated, 4);
}
