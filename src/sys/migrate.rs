// SPDX-License-Identifier: GPL-2.0

//! One round of `migrate_vma` or `migrate_device`: pages are taken from their users, their contents
//! are copied, and the new pages take their place.

use core::{ops::Range, ptr};
use kernel::{
    bindings,
    error::to_result,
    mm::virt::VmaRef,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
};

use super::{
    physical::{DmaKind, DmaRuns},
    runs::{Run, Runs},
};

/// Room for a `struct migrate_vma`, as the shim checks.
type MigrateVma = [c_ulong; 12];

extern "C" {
    fn rkfd_migrate_vma_setup(
        state: *mut MigrateVma,
        vma: *mut bindings::vm_area_struct,
        start: c_ulong,
        entries: *mut c_ulong,
        count: usize,
        owner: *mut c_void,
        from_device: bool,
        fault_page: *mut bindings::page,
    ) -> c_int;
    fn rkfd_migrate_alloc(vma: *mut bindings::vm_area_struct, address: c_ulong) -> c_ulong;
    fn rkfd_migrate_alloc_adjacent(
        vma: *mut bindings::vm_area_struct,
        targets: *mut [c_ulong; PAGES_PER_PMD],
    ) -> bool;
    fn migrate_vma_pages(state: *mut MigrateVma);
    fn migrate_vma_finalize(state: *mut MigrateVma);
    fn migrate_device_pfns(sources: *mut c_ulong, count: c_ulong) -> c_int;
    fn migrate_device_pages(sources: *mut c_ulong, targets: *mut c_ulong, count: c_ulong);
    fn migrate_device_finalize(sources: *mut c_ulong, targets: *mut c_ulong, count: c_ulong);
}

/// `MIGRATE_PFN_*`, which the shim checks too.
const VALID: c_ulong = 1 << 0;
const MIGRATE: c_ulong = 1 << 1;
const SHIFT: u32 = 6;
const PAGES_PER_PMD: usize = 512;

const PAGE: u64 = PAGE_SIZE as u64;

/// Which pages of a mapping are to move.
pub(super) enum Select {
    Ram,
    /// Those of the device. The one that the CPU has faulted on, if any, is locked already.
    Device(*mut bindings::page),
}

/// The contents to copy. Both sides go by offsets from the first page of the round.
pub(crate) struct Moving {
    /// Offsets in the device's memory.
    pub(crate) device: Runs,
    ram: Runs,
    kind: DmaKind,
}

impl Moving {
    pub(crate) fn for_dma(&self) -> DmaRuns<'_> {
        let (runs, kind) = (&self.ram, self.kind);
        DmaRuns { runs, kind }
    }
}

/// Pages that are locked and unmapped. Dropping this maps them, or those that have replaced them.
///
/// # Invariants
///
/// `entries` are the source array of a round that has been set up, and then its target array.
/// Each target is zero or a locked page that the round owns.
pub(super) struct Migration<'a> {
    entries: KVec<c_ulong>,
    /// The mapping with the first address, unless the pages are taken from all their users.
    area: Option<(&'a VmaRef, u64, MigrateVma)>,
    to_ram: bool,
    /// The new pages have taken the place of the old.
    is_committed: bool,
}

impl<'a> Migration<'a> {
    /// Takes the pages in `range`, as far as it lies in `vma`, with `mmap_lock` held for `'a`.
    ///
    /// # Safety
    ///
    /// A page in `select` is a device's, and the caller holds it locked for `'a`.
    pub(super) unsafe fn of_area(
        vma: &'a VmaRef,
        range: Range<u64>,
        owner: *mut c_void,
        select: Select,
    ) -> Result<Self> {
        let count = (range.end.min(vma.end() as u64).saturating_sub(range.start) / PAGE) as usize;
        let (mut entries, mut state) = (KVec::from_elem(0, 2 * count, GFP_KERNEL)?, [0; 12]);
        let (to_ram, page) = match select {
            Select::Ram => (false, ptr::null_mut()),
            Select::Device(page) => (true, page),
        };
        let (start, first) = (range.start as c_ulong, entries.as_mut_ptr());
        // SAFETY: The mapping is locked, and there is room for both arrays, which do not move.
        to_result(unsafe {
            rkfd_migrate_vma_setup(
                &mut state,
                vma.as_ptr(),
                start,
                first,
                count,
                owner,
                to_ram,
                page,
            )
        })?;
        Ok(Self {
            entries,
            area: Some((vma, range.start, state)),
            to_ram,
            is_committed: false,
        })
    }

    /// Takes those of a device's pages that are in use, and not locked, from all who map them.
    ///
    /// # Safety
    ///
    /// Each of `frames` has a device's page for `'a`.
    pub(super) unsafe fn of_frames(mut frames: KVec<c_ulong>) -> Result<Self> {
        let count = frames.len();
        frames.resize(2 * count, 0, GFP_KERNEL)?;
        // SAFETY: By the caller's promise.
        to_result(unsafe { migrate_device_pfns(frames.as_mut_ptr(), count) })?;
        Ok(Self {
            entries: frames,
            area: None,
            to_ram: true,
            is_committed: false,
        })
    }

    fn arrays(&mut self) -> (&mut [c_ulong], &mut [c_ulong]) {
        let count = self.entries.len() / 2;
        self.entries.split_at_mut(count)
    }

    /// Makes the first of `frames` the targets, and takes them out of the list.
    ///
    /// # Safety
    ///
    /// Each has a locked page whose only reference the caller gives up. There are no targets yet.
    pub(super) unsafe fn adopt(&mut self, frames: &mut KVec<c_ulong>) {
        let (_, targets) = self.arrays();
        let count = targets.len().min(frames.len());
        (targets.iter_mut().zip(frames.iter())).for_each(|(to, pfn)| *to = pfn << SHIFT | VALID);
        frames.copy_within(count.., 0);
        frames.truncate(frames.len() - count);
    }

    /// Allocates a target in RAM for each page whose frame is `wanted`.
    pub(super) fn allocate_ram(&mut self, wanted: impl Fn(c_ulong) -> bool) -> Result {
        let area = self.area.as_ref();
        let (vma, start) = area.map_or((ptr::null_mut(), 0), |area| (area.0.as_ptr(), area.1));
        let (sources, targets) = self.arrays();
        let moves = |source: c_ulong| {
            source & (VALID | MIGRATE) == VALID | MIGRATE && wanted(source >> SHIFT)
        };
        // Adjacent pages take one command to copy, and one entry of a device's page table.
        let all = <&mut [_; PAGES_PER_PMD]>::try_from(&mut *targets).ok();
        if let Some(all) = all.filter(|_| sources.iter().copied().all(moves)) {
            // SAFETY: The mapping is null or locked, and the array has the size that the shim fills.
            if unsafe { rkfd_migrate_alloc_adjacent(vma, all) } {
                return Ok(());
            }
        }
        for (index, (&source, target)) in (0..).zip(sources.iter().zip(targets)) {
            if moves(source) {
                // SAFETY: The mapping is null, or is locked and holds the address.
                *target = unsafe { rkfd_migrate_alloc(vma, (start + index * PAGE) as c_ulong) };
                (*target != 0).then_some(()).ok_or(ENOMEM)?;
            }
        }
        Ok(())
    }

    /// Has the contents copied, and replaces the pages. Returns the bytes that have moved. The
    /// device's memory is at the physical address `base`, and must be zero where nothing is copied.
    pub(super) fn finish(mut self, base: u64, copy: impl FnOnce(&Moving) -> Result) -> Result<u64> {
        let moving = self.describe(base)?;
        if !moving.ram.is_empty() {
            copy(&moving)?;
        }
        let (sources, targets) = self.arrays();
        let (count, sources, targets) = (sources.len(), sources.as_mut_ptr(), targets.as_mut_ptr());
        // SAFETY: By the type invariant, and this happens once.
        unsafe {
            match &mut self.area {
                Some((.., state)) => migrate_vma_pages(state),
                None => migrate_device_pages(sources, targets, count),
            }
        }
        self.is_committed = true;
        let moved = self
            .arrays()
            .0
            .iter()
            .filter(|&&source| source & MIGRATE != 0);
        Ok(moved.count() as u64 * PAGE)
    }

    fn describe(&mut self, base: u64) -> Result<Moving> {
        let (mut device, mut ram, to_ram) = (Runs::new(), Runs::new(), self.to_ram);
        let (sources, targets) = self.arrays();
        for (index, (&source, &target)) in (0..).zip(sources.iter().zip(&*targets)) {
            if source & target & VALID == 0 || source & MIGRATE == 0 {
                continue;
            }
            let run = |entry: c_ulong, base: u64| Run {
                offset: index * PAGE,
                address: ((entry >> SHIFT << PAGE_SHIFT) as u64).wrapping_sub(base),
                size: PAGE,
            };
            let (there, here) = if to_ram {
                (source, target)
            } else {
                (target, source)
            };
            device.extend(run(there, base))?;
            ram.extend(run(here, 0))?;
        }
        let kind = if to_ram {
            DmaKind::Ram
        } else {
            DmaKind::ReadOnlyRam
        };
        Ok(Moving { device, ram, kind })
    }
}

impl Drop for Migration<'_> {
    fn drop(&mut self) {
        let is_committed = self.is_committed;
        let (sources, targets) = self.arrays();
        if !is_committed {
            sources.iter_mut().for_each(|source| *source &= !MIGRATE);
        }
        let (count, sources, targets) = (sources.len(), sources.as_mut_ptr(), targets.as_mut_ptr());
        // SAFETY: By the type invariant. It frees the targets that have not been used.
        unsafe {
            match &mut self.area {
                Some((.., state)) => migrate_vma_finalize(state),
                None => migrate_device_finalize(sources, targets, count),
            }
        }
    }
}
