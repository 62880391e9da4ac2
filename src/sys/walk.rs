// SPDX-License-Identifier: GPL-2.0

//! The layout of a process's address space.

use core::ops::Range;
use kernel::{
    bindings,
    mm::{
        virt::{flags, vm_flags_t, VmaRef},
        MmWithUser, MmapReadGuard,
    },
};

extern "C" {
    fn rkfd_vma_is_heap_or_stack(vma: *mut bindings::vm_area_struct) -> bool;
}

/// A part of a mapping, as it was when it was looked at.
pub(crate) struct Area {
    pub(crate) range: Range<u64>,
    flags: vm_flags_t,
    pub(crate) is_of_a_file: bool,
    /// The heap that `brk` grows, or the first thread's stack.
    pub(crate) is_heap_or_stack: bool,
}

impl Area {
    /// Whether a device may read its pages, and if it wants to `write` also do that.
    pub(crate) fn allows(&self, write: bool) -> bool {
        let needed = flags::READ | if write { flags::WRITE } else { 0 };
        self.flags & (needed | flags::IO | flags::PFNMAP) == needed
    }

    /// Whether it shows memory that a driver has put there.
    pub(crate) fn is_of_a_device(&self) -> bool {
        self.flags & (flags::IO | flags::PFNMAP | flags::MIXEDMAP) != 0
    }
}

/// An address space whose pages are looked up, perhaps with its layout held still.
pub(crate) struct Walk<'a> {
    pub(crate) mm: &'a MmWithUser,
    pub(super) lock: Option<MmapReadGuard<'a>>,
    pub(super) yields: bool,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(mm: &'a MmWithUser) -> Self {
        let (lock, yields) = (None, false);
        Self { mm, lock, yields }
    }

    /// Ends with `EAGAIN` as soon as the process has spoilt the result, as by a `fork`.
    pub(crate) fn yielding(mm: &'a MmWithUser) -> Self {
        let (lock, yields) = (None, true);
        Self { mm, lock, yields }
    }

    /// Keeps `fork`, `mprotect` and their like waiting while the result lives. A page that only
    /// `userfaultfd` can supply then gives `EAGAIN`.
    pub(crate) fn locked(mm: &'a MmWithUser) -> Self {
        let (lock, yields) = (Some(mm.mmap_read_lock()), false);
        Self { mm, lock, yields }
    }

    /// The mappings that overlap `range`, cut to fit it.
    pub(crate) fn areas(&self, mut range: Range<u64>) -> impl Iterator<Item = Area> + '_ {
        core::iter::from_fn(move || {
            if range.is_empty() {
                return None;
            }
            let _locked = self.lock.is_none().then(|| self.mm.mmap_read_lock());
            // SAFETY: The address space is locked, which keeps the mapping too.
            let (vma, is_of_a_file, is_heap_or_stack) = unsafe {
                let vma = bindings::find_vma(self.mm.as_raw(), range.start as usize);
                let is_of_a_file = !vma.as_ref()?.vm_file.is_null();
                (
                    VmaRef::from_raw(vma),
                    is_of_a_file,
                    rkfd_vma_is_heap_or_stack(vma),
                )
            };
            let part = range.start.max(vma.start() as u64)..range.end.min(vma.end() as u64);
            range.start = vma.end() as u64;
            (!part.is_empty()).then(|| Area {
                range: part,
                flags: vma.flags(),
                is_of_a_file,
                is_heap_or_stack,
            })
        })
    }

    /// The mapping that holds `address`, cut to fit `bounds`.
    pub(crate) fn area_at(&self, address: u64, bounds: Range<u64>) -> Option<Area> {
        let found = self.areas(bounds).find(|area| address < area.range.end);
        found.filter(|area| area.range.start <= address)
    }
}
