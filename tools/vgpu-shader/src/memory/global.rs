// SPDX-License-Identifier: GPL-2.0

//! GPU virtual memory, through a cache of the bus's translations.
//!
//! Other threads and the guest use this memory at the same time, as they would on hardware. It is
//! only ever copied from and to through raw pointers, and any bits that a race yields are valid.

use super::{AccessError, Space, Window};
use crate::{Access, Bus, Page, PAGE_SIZE};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

const ADDRESS_BITS: u32 = 48;
const INDEX_BITS: u32 = 8;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The page's address, with the generation in the low bits.
    tag: u64,
    host: usize,
}

/// The translations made since the last flush, for reading and for writing.
pub struct Tlb {
    entries: [[Entry; 1 << INDEX_BITS]; 2],
    generation: u64,
    #[cfg(target_arch = "x86_64")]
    prefetcher: super::prefetch::Prefetcher,
}

impl Default for Tlb {
    fn default() -> Self {
        Self {
            entries: [[Entry::default(); 1 << INDEX_BITS]; 2],
            generation: 1,
            #[cfg(target_arch = "x86_64")]
            prefetcher: Default::default(),
        }
    }
}

impl Tlb {
    pub fn flush(&mut self) {
        self.generation += 1;
        if self.generation == PAGE_SIZE {
            self.entries.as_flattened_mut().fill(Entry::default());
            self.generation = 1;
        }
    }

    /// The entry for `address`, and the tag that it has if it is current.
    #[inline(always)]
    fn slot(&mut self, address: u64, access: Access) -> (&mut Entry, u64) {
        // Buffers are often a power of two apart, so the low bits alone would collide.
        let index = ((address / PAGE_SIZE) as u32).wrapping_mul(0x9e37_79b9) >> (32 - INDEX_BITS);
        let tag = address & !(PAGE_SIZE - 1) | self.generation;
        (
            &mut self.entries[usize::from(access == Access::Write)][index as usize],
            tag,
        )
    }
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

    fn translate(&mut self, address: u64, access: Access) -> Result<Translation, AccessError> {
        let address = address % (1 << ADDRESS_BITS);
        let offset = address % PAGE_SIZE;
        match self.bus.translate(address - offset, access) {
            Page::Memory(page) => Ok(Translation::Memory(
                page.as_ptr().wrapping_add(offset as usize),
            )),
            Page::Device => Ok(Translation::Device(address)),
            Page::Fault => Err(AccessError::Fault { address, access }),
            Page::Retry => Err(AccessError::Retry),
        }
    }

    #[inline(always)]
    fn locate(&mut self, address: u64, access: Access) -> Result<Translation, AccessError> {
        match self.tlb.slot(address, access) {
            (entry, tag) if entry.tag == tag => {
                let host = entry.host + (address % PAGE_SIZE) as usize;
                Ok(Translation::Memory(ptr::with_exposed_provenance_mut(host)))
            }
            _ => self.refill(address, access),
        }
    }

    #[cold]
    fn refill(&mut self, address: u64, access: Access) -> Result<Translation, AccessError> {
        if !matches!(address as i64 >> (ADDRESS_BITS - 1), 0 | -1) {
            return Err(AccessError::Violation { address });
        }
        let place = self.translate(address, access)?;
        if let Translation::Memory(host) = place {
            let (entry, tag) = self.tlb.slot(address, access);
            *entry = Entry {
                tag,
                host: host.expose_provenance() - (address % PAGE_SIZE) as usize,
            };
        }
        Ok(place)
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

    type Cell = Cell;

    #[inline(always)]
    fn window(&mut self, address: u64, access: Access) -> Option<Window> {
        let Ok(Translation::Memory(host)) = self.locate(address, access) else {
            return None;
        };
        let before = (address % PAGE_SIZE) as u32;
        let after = PAGE_SIZE as u32 - before;
        Some(Window {
            host,
            before,
            after,
        })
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
