// SPDX-License-Identifier: GPL-2.0

//! A device's memory as `MEMORY_DEVICE_PRIVATE` pages, which stand in for a process's own.
//!
//! The CPU cannot reach such a page, and faults until its contents are back in RAM. A page lasts
//! for as long as any process maps it, and keeps its memory and this module meanwhile.

use core::{mem, ops::Range, ptr};
use kernel::{
    bindings, container_of,
    error::{from_err_ptr, to_result},
    mm::{virt::VmaRef, Mm, MmWithUser},
    new_mutex,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{
        atomic::{Atomic, Full},
        Arc, Mutex,
    },
    types::Opaque,
};

use super::{
    global::Published,
    migrate::{Migration, Moving, Select},
    pile::{Link, Pile},
    runs::Runs,
    this_module,
    work::{Work, Worker},
};

extern "C" {
    fn rkfd_devmem_request(size: u64) -> *mut bindings::resource;
    fn rkfd_devmem_release(start: u64, size: u64);
    fn rkfd_devmem_map(
        pgmap: *mut bindings::dev_pagemap,
        start: u64,
        size: u64,
        operations: *const bindings::dev_pagemap_ops,
        owner: *mut c_void,
    ) -> c_int;
    fn rkfd_devmem_page_get(
        pfn: c_ulong,
        pgmap: *mut bindings::dev_pagemap,
        data: *mut c_void,
    ) -> bool;
    fn rkfd_devmem_page_put(pfn: c_ulong);
    fn rkfd_devmem_page_data(page: *mut bindings::page) -> *mut c_void;
    fn rkfd_devmem_pfn_data(pfn: c_ulong) -> *mut c_void;
    fn rkfd_devmem_take_data(folio: *mut bindings::folio) -> *mut c_void;
    fn rkfd_fault_vma(fault: *mut bindings::vm_fault) -> *mut bindings::vm_area_struct;
    fn rkfd_fault_address(fault: *mut bindings::vm_fault) -> c_ulong;
}

const PAGE: u64 = PAGE_SIZE as u64;
/// Memory gets its `struct page`s, a 64th of its size, in parts of this size as they are needed.
const SECTION_SIZE: u64 = 128 << 20;

/// Allocations whose last page has been freed.
static FREED: Pile = Pile::new();

/// The physical addresses that stand for a device's memory. Nothing is behind them.
#[derive(Clone, Copy)]
pub(crate) struct PrivateRange {
    start: u64,
    size: u64,
}

impl PrivateRange {
    /// What the kernel tells this device's pages from others by.
    pub(super) fn owner(self) -> *mut c_void {
        ptr::without_provenance_mut(self.start as usize)
    }

    pub(super) fn offset_of(self, physical: u64) -> Option<u64> {
        (physical.checked_sub(self.start)).filter(|&offset| offset < self.size)
    }

    /// The frames of the pages at `runs` of the memory, in their order.
    fn frames(self, runs: &Runs) -> Result<KVec<c_ulong>> {
        let mut frames = KVec::with_capacity((runs.size() / PAGE) as usize, GFP_KERNEL)?;
        for run in runs.iter() {
            let end = run.address.checked_add(run.size);
            let end = end.filter(|&end| end <= self.size).ok_or(EINVAL)?;
            for offset in (run.address..end).step_by(PAGE_SIZE) {
                frames.push_within_capacity(((self.start + offset) >> PAGE_SHIFT) as c_ulong)?;
            }
        }
        Ok(frames)
    }

    /// Moves the pages that `mm` has here in `range`, which lies in one mapping, to RAM. Returns
    /// the bytes that have moved.
    pub(crate) fn move_to_ram(
        self,
        mm: &MmWithUser,
        range: Range<u64>,
        copy: impl FnOnce(&Moving) -> Result,
    ) -> Result<u64> {
        let locked = mm.mmap_read_lock();
        let Some(vma) = locked.vma_lookup(range.start as usize) else {
            return Ok(0);
        };
        let select = Select::Device(ptr::null_mut());
        // SAFETY: There is no faulting page.
        let migration = unsafe { Migration::of_area(vma, range, self.owner(), select) }?;
        self.finish_in_ram(migration, copy)
    }

    /// Gives each page of this memory in `migration`, unless it is lost, a new one in RAM.
    fn finish_in_ram(
        self,
        mut migration: Migration<'_>,
        copy: impl FnOnce(&Moving) -> Result,
    ) -> Result<u64> {
        migration.allocate_ram(|pfn| {
            // SAFETY: The migration holds the page. It is one of ours, and so keeps its allocation.
            let allocation = unsafe { &*rkfd_devmem_pfn_data(pfn).cast::<Allocation>() };
            !allocation.resident.is_lost()
        })?;
        migration.finish(self.start, copy)
    }
}

/// Pages that the kernel knows of.
///
/// # Invariants
///
/// The page map is registered.
struct Section(Pin<KBox<Opaque<bindings::dev_pagemap>>>);

// SAFETY: A page map can be unregistered from any thread.
unsafe impl Send for Section {}

impl Section {
    const OPERATIONS: bindings::dev_pagemap_ops = bindings::dev_pagemap_ops {
        folio_free: Some(Allocation::free_page),
        migrate_to_ram: Some(Allocation::fault),
        ..pin_init::zeroed()
    };

    fn new(range: PrivateRange, index: usize) -> Result<Self> {
        let pgmap = KBox::pin(Opaque::zeroed(), GFP_KERNEL)?;
        let start = range.start + index as u64 * SECTION_SIZE;
        let operations = const { &Self::OPERATIONS };
        // SAFETY: The page map is zeroed and pinned, and the addresses are reserved for it.
        to_result(unsafe {
            rkfd_devmem_map(pgmap.get(), start, SECTION_SIZE, operations, range.owner())
        })?;
        Ok(Self(pgmap))
    }
}

impl Drop for Section {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. No page is in use, or it would have kept the section.
        unsafe { bindings::memunmap_pages(self.0.get()) };
    }
}

/// One device's memory. Using or dropping it may take the hotplug locks, which precede `mmap_lock`.
///
/// # Invariants
///
/// `range` is reserved, and `sections` has a place for each part of it.
#[pin_data(PinnedDrop)]
pub(crate) struct DeviceMemory {
    pub(crate) range: PrivateRange,
    #[pin]
    sections: Mutex<KVec<Option<Section>>>,
}

impl DeviceMemory {
    pub(crate) fn new(size: u64) -> Result<Arc<Self>> {
        let (count, mut sections) = (size.div_ceil(SECTION_SIZE), KVec::new());
        (0..count).try_for_each(|_| sections.push(None, GFP_KERNEL))?;
        let size = count * SECTION_SIZE;
        let memory = try_pin_init!(Self {
            sections <- new_mutex!(sections),
            // SAFETY: What the call returns is an error or a resource, which is ours.
            range: PrivateRange { start: unsafe { (*from_err_ptr(rkfd_devmem_request(size))?).start }, size },
        });
        Arc::pin_init(memory, GFP_KERNEL)
    }

    /// Moves what it can of the anonymous memory of `mm` from `start` on to `runs`, which are free.
    /// Returns the bytes that have moved. Whatever happens, `resident` is released in the end.
    pub(crate) fn move_from_ram(
        self: &Arc<Self>,
        mm: &MmWithUser,
        (start, runs): (u64, &Runs),
        resident: Arc<dyn Resident>,
        copy: impl FnOnce(&Moving) -> Result,
    ) -> Result<u64> {
        let mut pages = NewPages::new(self, resident)?;
        pages.take(self, runs)?;
        let locked = mm.mmap_read_lock();
        let Some(vma) = locked.vma_lookup(start as usize) else {
            return Ok(0);
        };
        let (range, owner) = (start..start.saturating_add(runs.size()), self.range.owner());
        // SAFETY: There is no faulting page.
        let mut migration = unsafe { Migration::of_area(vma, range, owner, Select::Ram) }?;
        // SAFETY: The pages are new and locked, and their references are given up.
        unsafe { migration.adopt(&mut pages.frames) };
        migration.finish(self.range.start, copy)
    }

    /// Moves the pages at `runs` to RAM, whoever maps them, except for those that are busy.
    pub(crate) fn evict(&self, runs: &Runs, copy: impl FnOnce(&Moving) -> Result) -> Result<u64> {
        let frames = self.range.frames(runs)?;
        let sections = self.sections.lock();
        let exists = |&pfn: &c_ulong| matches!(sections.get(self.section_of(pfn)), Some(Some(_)));
        if !frames.iter().all(exists) {
            return Ok(0);
        }
        // SAFETY: The frames have pages for as long as `self` lives. The lock keeps new ones from
        // being seen before they are locked.
        let migration = unsafe { Migration::of_frames(frames) }?;
        drop(sections);
        self.range.finish_in_ram(migration, copy)
    }

    fn section_of(&self, pfn: c_ulong) -> usize {
        ((((pfn as u64) << PAGE_SHIFT) - self.range.start) / SECTION_SIZE) as usize
    }
}

#[pinned_drop]
impl PinnedDrop for DeviceMemory {
    fn drop(self: Pin<&mut Self>) {
        drop(mem::take(&mut *self.sections.lock()));
        // SAFETY: By the type invariant.
        unsafe { rkfd_devmem_release(self.range.start, self.range.size) };
    }
}

/// The owner of the memory behind some pages.
pub(crate) trait Resident: Send + Sync + 'static {
    /// The CPU has touched one of them. Unless this fails, it tries again.
    fn fault(&self, fault: &CpuFault<'_>) -> Result;

    /// Whether their contents are gone, so that they must never come back.
    fn is_lost(&self) -> bool;

    /// The last of them has been freed.
    fn release(&self);
}

/// What each of some pages points at.
///
/// # Invariants
///
/// It is leaked while `users` is not zero, and holds a reference to the module.
struct Allocation {
    /// The pages that are in use, and one more while they are being taken.
    users: Atomic<usize>,
    resident: Arc<dyn Resident>,
    memory: Arc<DeviceMemory>,
    link: Link,
}

impl Allocation {
    /// # Safety
    ///
    /// The caller gives up one of the `users` of `this`.
    unsafe fn put(this: *mut Self) {
        // SAFETY: That user keeps it, and the last one hands it to the pile.
        unsafe {
            if (*this).users.fetch_sub(1, Full) == 1 {
                FREED.push(&raw mut (*this).link, 0);
            }
        }
    }

    fn dispose_of_freed() {
        for link in FREED.take() {
            // SAFETY: `put` added the link of a leaked allocation that has no user.
            let this = unsafe { KBox::from_raw(container_of!(link, Self, link)) };
            this.resident.release();
            drop(this);
            // SAFETY: By the type invariant. `Reaper` keeps the code until this has returned.
            unsafe { bindings::module_put(this_module()) };
        }
    }

    /// # Safety
    ///
    /// `folio` is one page of a [`Section`], and has lost its last reference.
    unsafe extern "C" fn free_page(folio: *mut bindings::folio) {
        // SAFETY: Each such page was a user of the allocation that it points at.
        unsafe { Self::put(rkfd_devmem_take_data(folio).cast()) };
    }

    /// # Safety
    ///
    /// `fault` is for a page of a [`Section`] that the caller holds locked, with `mmap_lock`.
    unsafe extern "C" fn fault(fault: *mut bindings::vm_fault) -> bindings::vm_fault_t {
        // SAFETY: By the caller's promise. The page keeps its allocation.
        let (this, page, vma, address) = unsafe {
            let page = (*fault).page;
            let this = &*rkfd_devmem_page_data(page).cast::<Self>();
            (
                this,
                page,
                VmaRef::from_raw(rkfd_fault_vma(fault)),
                rkfd_fault_address(fault),
            )
        };
        let fault = CpuFault {
            address: address as u64,
            vma,
            page,
            memory: this.memory.range,
        };
        match this.resident.is_lost() {
            true => Err(EIO),
            false => this.resident.fault(&fault),
        }
        .map_or_else(
            |error| match error {
                ENOMEM => bindings::vm_fault_reason_VM_FAULT_OOM,
                _ => bindings::vm_fault_reason_VM_FAULT_SIGBUS,
            },
            |()| 0,
        )
    }
}

/// Pages that nothing maps yet. Dropping this frees those that are left in it.
///
/// # Invariants
///
/// It is a user of `allocation`, and each of `frames` has a locked page that only it holds.
struct NewPages {
    allocation: *mut Allocation,
    frames: KVec<c_ulong>,
}

impl NewPages {
    fn new(memory: &Arc<DeviceMemory>, resident: Arc<dyn Resident>) -> Result<Self> {
        let place = KBox::new_uninit(GFP_KERNEL).inspect_err(|_| resident.release())?;
        let allocation = Allocation {
            users: Atomic::new(1),
            resident,
            memory: memory.clone(),
            link: Link::new(),
        };
        // SAFETY: The module is running this code for a process that holds it.
        unsafe { bindings::__module_get(this_module()) };
        Ok(Self {
            allocation: KBox::into_raw(KBox::write(place, allocation)),
            frames: KVec::new(),
        })
    }

    /// Takes the pages at `runs`, or fails with `EBUSY` if one is in use.
    fn take(&mut self, memory: &DeviceMemory, runs: &Runs) -> Result {
        let frames = memory.range.frames(runs)?;
        self.frames.reserve(frames.len(), GFP_KERNEL)?;
        let mut sections = memory.sections.lock();
        for &pfn in &frames {
            let index = memory.section_of(pfn);
            let section = match sections.get_mut(index).ok_or(EINVAL)? {
                Some(section) => section,
                place => place.insert(Section::new(memory.range, index)?),
            };
            // SAFETY: The frame is of that section, and the lock lets only one caller find it free.
            if !unsafe { rkfd_devmem_page_get(pfn, section.0.get(), self.allocation.cast()) } {
                return Err(EBUSY);
            }
            // SAFETY: By the type invariant.
            unsafe { &(*self.allocation).users }.fetch_add(1, Full);
            self.frames.push_within_capacity(pfn)?;
        }
        Ok(())
    }
}

impl Drop for NewPages {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe {
            self.frames
                .iter()
                .for_each(|&pfn| rkfd_devmem_page_put(pfn));
            Allocation::put(self.allocation);
        }
    }
}

/// A touch of a device's page by the CPU.
///
/// # Invariants
///
/// For `'a`, the caller holds `page` locked, and it is one of `memory`.
pub(crate) struct CpuFault<'a> {
    pub(crate) address: u64,
    vma: &'a VmaRef,
    page: *mut bindings::page,
    memory: PrivateRange,
}

impl CpuFault<'_> {
    /// Whether it happened in `mm`, and not in a child that has inherited the page.
    pub(crate) fn is_in(&self, mm: &Mm) -> bool {
        ptr::eq::<Mm>(&**self.vma.mm(), mm)
    }

    /// The mapping that it happened in.
    pub(crate) fn area(&self) -> Range<u64> {
        self.vma.start() as u64..self.vma.end() as u64
    }

    /// As [`PrivateRange::move_to_ram`], for a part of that mapping.
    pub(crate) fn move_to_ram(
        &self,
        range: Range<u64>,
        copy: impl FnOnce(&Moving) -> Result,
    ) -> Result<u64> {
        let page = match range.contains(&self.address) {
            true => self.page,
            false => ptr::null_mut(),
        };
        let (owner, select) = (self.memory.owner(), Select::Device(page));
        // SAFETY: By the type invariant.
        let migration = unsafe { Migration::of_area(self.vma, range, owner, select) }?;
        self.memory.finish_in_ram(migration, copy)
    }
}

/// Waits until the owners of all pages that have been freed are released.
pub(crate) fn flush_freed() {
    FREED.flush();
}

/// Releases the owners of freed pages, for as long as the module is loaded.
pub(crate) struct Reaper(#[allow(dead_code)] (Published<Work>, Worker));

impl Reaper {
    pub(crate) fn new() -> Result<Self> {
        FREED
            .start(Allocation::dispose_of_freed, kernel::static_lock_class!())
            .map(Self)
    }
}
