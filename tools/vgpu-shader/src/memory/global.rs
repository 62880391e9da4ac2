// SPDX-License-Identifier: GPL-2.0

//! GPU virtual memory, through a cache of the bus's translations.
//!
//! Other threads and the guest use this memory at the same time, as they would on hardware. It is
//! only ever copied from and to through raw pointers, and any bits that a race yields are valid.

use super::{AccessError, Space, Window};
use crate::{Access, Bus, HostPage, Page, PAGE_SIZE};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

const ADDRESS_BITS: u32 = 48;
const INDEX_BITS: u32 = 8;
const EXTENT_INDEX_BITS: u32 = 5;
/// The usual size of an extent, by which they are looked up.
const LARGE_PAGE_SIZE: u64 = 2 << 20;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The page's address, with the generation in the low bits.
    tag: u64,
    host: usize,
}

/// Pages that are adjacent on the host too.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: u64,
    bytes: u64,
    host: usize,
}

/// The translations made since the last flush, for reading and for writing.
pub struct Tlb {
    entries: [[Entry; 1 << INDEX_BITS]; 2],
    extents: [[Extent; 1 << EXTENT_INDEX_BITS]; 2],
    generation: u64,
    #[cfg(target_arch = "x86_64")]
    prefetcher: super::prefetch::Prefetcher,
}

impl Default for Tlb {
    fn default() -> Self {
        Self {
            entries: [[Entry::default(); 1 << INDEX_BITS]; 2],
            extents: Default::default(),
            generation: 1,
            #[cfg(target_arch = "x86_64")]
            prefetcher: Default::default(),
        }
    }
}

impl Tlb {
    pub fn flush(&mut self) {
        self.extents = Default::default();
        self.generation += 1;
        if self.generation == PAGE_SIZE {
            self.entries.as_flattened_mut().fill(Entry::default());
            self.generation = 1;
        }
    }

    /// The entry for `address`, and the tag that it has if it is current.
    #[inline(always)]
    fn slot(&mut self, address: u64, access: Access) -> (&mut Entry, u64) {
        let entries = &mut self.entries[usize::from(access == Access::Write)];
        let tag = address & !(PAGE_SIZE - 1) | self.generation;
        (&mut entries[hash(address / PAGE_SIZE, INDEX_BITS)], tag)
    }

    #[inline(always)]
    fn extent(&mut self, address: u64, access: Access) -> &mut Extent {
        let extents = &mut self.extents[usize::from(access == Access::Write)];
        &mut extents[hash(address / LARGE_PAGE_SIZE, EXTENT_INDEX_BITS)]
    }

    #[inline(always)]
    fn find(&mut self, address: u64, access: Access) -> Option<Window> {
        let mut extent = *self.extent(address, access);
        if address.wrapping_sub(extent.start) >= extent.bytes {
            let (entry, tag) = self.slot(address, access);
            extent = (entry.tag == tag).then_some(Extent {
                start: address & !(PAGE_SIZE - 1),
                bytes: PAGE_SIZE,
                host: entry.host,
            })?;
        }
        let before = address.wrapping_sub(extent.start);
        Some(Window {
            host: ptr::with_exposed_provenance_mut(extent.host + before as usize),
            before: before as u32,
            after: (extent.bytes - before) as u32,
        })
    }

    fn insert(&mut self, address: u64, access: Access, page: HostPage) {
        let host = page.as_ptr().expose_provenance();
        let (entry, tag) = self.slot(address, access);
        *entry = Entry { tag, host };
        let bytes = u64::from(page.before + page.after);
        if bytes > PAGE_SIZE {
            *self.extent(address, access) = Extent {
                start: (address & !(PAGE_SIZE - 1)).wrapping_sub(page.before.into()),
                bytes,
                host: host - page.before as usize,
            };
        }
    }
}

/// Buffers are often a power of two apart, so the low bits alone would collide.
#[inline(always)]
fn hash(number: u64, bits: u32) -> usize {
    ((number as u32).wrapping_mul(0x9e37_79b9) >> (32 - bits)) as usize
}

/// The address space of the running workgroup.
pub struct Global<'a> {
    pub bus: &'a mut dyn Bus,
    /// Holds only what `bus` has offered during this run.
    tlb: &'a mut Tlb,
}

/// Where an address leads.
#[derive(Clone, Copy)]
enum Translation {
    Memory(*mut u8),
    Device(u64),
}

/// An aligned value that may be written, and its size.
#[derive(Clone, Copy)]
pub struct Cell(Translation, usize);

impl Default for Cell {
    fn default() -> Self {
        Self(Translation::Device(0), 0)
    }
}

impl<'a> Global<'a> {
    /// `tlb` must have been flushed during the core's current run.
    pub fn new(bus: &'a mut dyn Bus, tlb: &'a mut Tlb) -> Self {
        Self { bus, tlb }
    }

    /// Reads code that lies within one page.
    pub fn fetch(&mut self, address: u64, words: &mut [u32]) -> Result<(), AccessError> {
        assert!(address % PAGE_SIZE + size_of_val(words) as u64 <= PAGE_SIZE);
        match self.translate(address, Access::Execute)? {
            // SAFETY: the page is mapped, and the range lies within it.
            Translation::Memory(from) => unsafe {
                ptr::copy_nonoverlapping(from, words.as_mut_ptr().cast(), size_of_val(words));
            },
            Translation::Device(address) => {
                for (word, offset) in words.iter_mut().zip((0..).step_by(4)) {
                    let mut bytes = [0; 4];
                    self.bus.read_device(address + offset, &mut bytes);
                    *word = u32::from_le_bytes(bytes);
                }
            }
        }
        Ok(())
    }

    /// Fails as an access to `address` would.
    pub fn probe(&mut self, address: u64, access: Access) -> Result<(), AccessError> {
        self.locate(address, access).map(drop)
    }

    /// Whether `address` leads to the host's memory, or another GPU's.
    #[inline(always)]
    pub fn is_remote(&mut self, address: u64, access: Access) -> bool {
        (self.window(address, access)).is_some_and(|window| !self.bus.is_vram(window.host))
    }

    fn translate(&mut self, address: u64, access: Access) -> Result<Translation, AccessError> {
        let (offset, short) = (address % PAGE_SIZE, address % (1 << ADDRESS_BITS));
        match self.bus.translate(short - offset, access) {
            Page::Memory(page) => {
                if access != Access::Execute {
                    self.tlb.insert(address, access, page);
                }
                let host = page.as_ptr().wrapping_add(offset as usize);
                Ok(Translation::Memory(host))
            }
            Page::Device => Ok(Translation::Device(short)),
            Page::Fault => Err(AccessError::Fault {
                address: short,
                access,
            }),
            Page::Retry => Err(AccessError::Retry),
        }
    }

    #[inline(always)]
    fn locate(&mut self, address: u64, access: Access) -> Result<Translation, AccessError> {
        match self.tlb.find(address, access) {
            Some(window) => Ok(Translation::Memory(window.host)),
            None => self.refill(address, access),
        }
    }

    #[cold]
    fn refill(&mut self, address: u64, access: Access) -> Result<Translation, AccessError> {
        if !matches!(address as i64 >> (ADDRESS_BITS - 1), 0 | -1) {
            return Err(AccessError::Violation { address });
        }
        self.translate(address, access)
    }
}

/// Splits up to a page of bytes at `address` into the parts that lie within one page.
fn parts(address: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    assert!(length as u64 <= PAGE_SIZE);
    let first = length.min((PAGE_SIZE - address % PAGE_SIZE) as usize);
    [
        (address, 0..first),
        (address.wrapping_add(first as u64), first..length),
    ]
    .into_iter()
    .filter(|(_, range)| !range.is_empty())
}

impl Space for Global<'_> {
    const IS_WIDE: bool = true;
    const MAY_REFUSE: bool = true;

    type Cell = Cell;

    #[inline(always)]
    fn window(&mut self, address: u64, access: Access) -> Option<Window> {
        if let found @ Some(_) = self.tlb.find(address, access) {
            return found;
        }
        self.refill(address, access).ok()?;
        self.tlb.find(address, access)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn prefetch(&mut self, step: &crate::step::Step, host: *const u8, bytes: usize) {
        self.tlb.prefetcher.note(step.start, host, bytes);
    }

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), AccessError> {
        for (address, range) in parts(address, data.len()) {
            let part = &mut data[range];
            match self.locate(address, Access::Read)? {
                // SAFETY: the page is mapped, and the part lies within it.
                Translation::Memory(from) => unsafe {
                    ptr::copy_nonoverlapping(from, part.as_mut_ptr(), part.len())
                },
                Translation::Device(address) => self.bus.read_device(address, part),
            }
        }
        Ok(())
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), AccessError> {
        for (address, range) in parts(address, data.len()) {
            let part = &data[range];
            match self.locate(address, Access::Write)? {
                // SAFETY: the page is mapped for writing, and the part lies within it.
                Translation::Memory(to) => unsafe {
                    ptr::copy_nonoverlapping(part.as_ptr(), to, part.len())
                },
                Translation::Device(address) => self.bus.write_device(address, part),
            }
        }
        Ok(())
    }

    fn cell(&mut self, address: u64, bytes: usize) -> Result<Cell, AccessError> {
        assert!(bytes == 4 || bytes == 8);
        if address % bytes as u64 != 0 {
            return Err(AccessError::Violation { address });
        }
        Ok(Cell(self.locate(address, Access::Write)?, bytes))
    }

    fn update(&mut self, Cell(place, bytes): Cell, new: impl Fn(u64) -> u64) -> u64 {
        let (Ok(old) | Err(old)) = match place {
            Translation::Memory(host) if bytes == 4 => {
                // SAFETY: the page is mapped for writing during this run, and the value is
                // aligned, so within it.
                let value = unsafe { AtomicU32::from_ptr(host.cast()) };
                let new = |old: u32| Some(new(old.into()) as u32);
                let outcome = value.fetch_update(SeqCst, SeqCst, new);
                outcome.map(u64::from).map_err(u64::from)
            }
            Translation::Memory(host) => {
                // SAFETY: as above.
                let value = unsafe { AtomicU64::from_ptr(host.cast()) };
                value.fetch_update(SeqCst, SeqCst, |old| Some(new(old)))
            }
            Translation::Device(address) => {
                let mut old = [0; 8];
                self.bus.read_device(address, &mut old[..bytes]);
                let old = u64::from_le_bytes(old);
                (self.bus).write_device(address, &new(old).to_le_bytes()[..bytes]);
                Ok(old)
            }
        };
        old
    }
}
