// SPDX-License-Identifier: GPL-2.0

//! Zeroed system memory, charged to a memory cgroup, that user space or a device may share.

use core::ptr::NonNull;
use kernel::{
    bindings,
    mm::Mm,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
    },
};

use super::{
    physical::{Caching, DmaKind, DmaRuns, Frames},
    runs::{Run, Runs, Transfer},
    task::breathe,
};

extern "C" {
    fn rkfd_alloc_pages(order: c_uint, zero: bool) -> *mut c_void;
    fn rkfd_all_pages_come_zeroed() -> bool;
    fn rkfd_virt_to_phys(address: *mut c_void) -> u64;
    fn rkfd_phys_to_virt(address: u64) -> *mut c_void;
    fn rkfd_totalram_pages() -> c_ulong;
    fn rkfd_mm_add_page_table(mm: *mut bindings::mm_struct, add: bool);
}

/// The order of the largest blocks that are asked for: 2 MiB.
const LARGEST_ORDER: u32 = 9;

/// The bytes of RAM in the machine.
pub(crate) fn total_ram() -> u64 {
    // SAFETY: It only reads a counter.
    (unsafe { rkfd_totalram_pages() } as u64) << PAGE_SHIFT
}

/// Where the kernel sees a physical address of RAM.
pub(super) fn linear(address: u64) -> *mut u8 {
    // SAFETY: It only adds an offset.
    unsafe { rkfd_phys_to_virt(address) }.cast()
}

/// Allocates a block and returns its physical address.
fn allocate(order: u32, zero: bool) -> Option<u64> {
    // SAFETY: Any order may be asked for, and what comes back is in the linear map.
    unsafe {
        NonNull::new(rkfd_alloc_pages(order, zero)).map(|block| rkfd_virt_to_phys(block.as_ptr()))
    }
}

/// # Safety
///
/// `address` came from `allocate` with `order`, and is not used again.
unsafe fn free(address: u64, order: u32) {
    // SAFETY: By the caller's promise.
    unsafe { bindings::free_pages(linear(address) as c_ulong, order) };
}

/// One page of 64-bit words.
///
/// # Invariants
///
/// The run's address came from `allocate` with order 0, and is owned.
pub(crate) struct Page([Run; 1]);

impl Page {
    pub(crate) fn new() -> Result<Self> {
        let address = allocate(0, true).ok_or(ENOMEM)?;
        Ok(Self([Run {
            offset: 0,
            address,
            size: PAGE_SIZE as u64,
        }]))
    }

    pub(crate) fn words(&self) -> &[Atomic<u64>; PAGE_SIZE / 8] {
        // SAFETY: The page is initialised and aligned, and `Atomic<u64>` has the layout of `u64`.
        unsafe { &*linear(self.0[0].address).cast() }
    }

    pub(crate) fn frames(&self) -> Frames<'_> {
        // SAFETY: The page lives as long as `self`, and holds nothing that Rust relies on.
        unsafe { Frames::new(self.0[0].address, PAGE_SIZE as u64, Caching::Cached) }
    }

    pub(crate) fn for_dma(&self) -> DmaRuns<'_> {
        DmaRuns {
            runs: &self.0,
            kind: DmaKind::Ram,
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { free(self.0[0].address, 0) };
    }
}

/// Counts one more page table of an address space, in `VmPTE` and for the OOM killer.
pub(crate) struct PageTableCharge(ARef<Mm>);

impl PageTableCharge {
    pub(crate) fn new(mm: &Mm) -> Self {
        // SAFETY: `mm` is valid, and only a counter changes.
        unsafe { rkfd_mm_add_page_table(mm.as_raw(), true) };
        Self(mm.into())
    }
}

impl Drop for PageTableCharge {
    fn drop(&mut self) {
        // SAFETY: As in `new`.
        unsafe { rkfd_mm_add_page_table(self.0.as_raw(), false) };
    }
}

/// Any number of pages, in the largest blocks that could be had without effort.
///
/// # Invariants
///
/// Each run is an owned block from `allocate`.
pub(crate) struct Pages(Runs);

impl Pages {
    /// Allocates `size` bytes, rounded up to pages. Running out never kills a process.
    pub(crate) fn new(size: u64) -> Result<Self> {
        Self::allocate(size, true)
    }

    /// As [`Self::new`], but has a device do the zeroing, unless the kernel does so anyway.
    ///
    /// `clear` returns only when the device has let go. If it fails, or the device has evidently
    /// not done the work, the CPU does.
    pub(crate) fn cleared_by(size: u64, clear: impl FnOnce(&Self) -> Result) -> Result<Self> {
        // SAFETY: It only tests static keys.
        if unsafe { rkfd_all_pages_come_zeroed() } {
            return Self::new(size);
        }
        let pages = Self::allocate(size, false)?;
        let last_words = || {
            let ends = pages.0.iter().map(|run| (run.offset + run.size) as usize);
            ends.filter_map(|end| pages.word(end / 8 - 1))
        };
        last_words().for_each(|word| word.store(u64::MAX, Relaxed));
        if clear(&pages).is_ok() && last_words().all(|word| word.load(Relaxed) == 0) {
            return Ok(pages);
        }
        drop(pages);
        Self::new(size)
    }

    fn allocate(size: u64, zero: bool) -> Result<Self> {
        let count = size.div_ceil(PAGE_SIZE as u64);
        let mut pages = Self(Runs::new());
        let mut order = LARGEST_ORDER;
        let mut done = 0;
        while done < count {
            order = order.min((count - done).checked_ilog2().unwrap_or(0));
            let Some(address) = allocate(order, zero) else {
                order = order.checked_sub(1).ok_or(ENOMEM)?;
                continue;
            };
            let run = Run {
                offset: done << PAGE_SHIFT,
                address,
                size: (PAGE_SIZE as u64) << order,
            };
            pages.0.push(run).inspect_err(|_| {
                // SAFETY: A block that could not be recorded has no other owner.
                unsafe { free(address, order) }
            })?;
            done += 1 << order;
            if done < count {
                breathe()?;
            }
        }
        Ok(pages)
    }

    pub(crate) fn for_dma(&self) -> DmaRuns<'_> {
        DmaRuns {
            runs: &self.0,
            kind: DmaKind::Ram,
        }
    }

    /// The `index`th 64-bit word. Any context may call this.
    pub(crate) fn word(&self, index: usize) -> Option<&Atomic<u64>> {
        let run = self.0.at((index as u64).checked_mul(8)?)?;
        // SAFETY: The word is aligned, initialised and lives as long as `self`.
        Some(unsafe { Atomic::from_ptr(linear(run.address).cast()) })
    }

    pub(crate) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        // SAFETY: By the type invariant the runs are RAM that `self` owns.
        unsafe { transfer.run(&self.0, offset, |run| Ok(linear(run.address))) }
    }

    /// The contiguous pages from `offset` on.
    pub(crate) fn frames(&self, offset: u64) -> Option<Frames<'_>> {
        let run = self.0.at(offset)?;
        // SAFETY: The pages live as long as `self`, and hold nothing that Rust relies on.
        Some(unsafe { Frames::new(run.address, run.size, Caching::Cached) })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for run in self.0.iter() {
            // SAFETY: By the type invariant.
            unsafe { free(run.address, (run.size >> PAGE_SHIFT).trailing_zeros()) };
        }
    }
}
