// SPDX-License-Identifier: GPL-2.0

//! User mappings of memory that can move or vanish.
//!
//! A [`Window`] is filled in by page faults and can be emptied in every process at once. All
//! windows of a device lie in the address space of its DRM file, which unplugging empties too.

use core::ptr;
use kernel::{
    bindings,
    fs::File,
    mm::virt::{flags, VmaNew},
    new_mutex,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
    types::ForeignOwnable,
};

use super::{
    cgroup::GFP_CHARGED,
    drm,
    pages::Page,
    physical::{Caching, Frames},
    runs::Transfer,
};

extern "C" {
    fn rkfd_vma_may_share(vma: *mut bindings::vm_area_struct) -> bool;
    fn rkfd_vma_set_pfnmap(vma: *mut bindings::vm_area_struct);
    fn rkfd_pgprot_writecombine(prot: bindings::pgprot_t) -> bindings::pgprot_t;
    fn rkfd_pgprot_noncached(prot: bindings::pgprot_t) -> bindings::pgprot_t;
}

/// The most pages that one fault fills in.
const FAULT_AROUND: u64 = 64;

/// Windows start below this page, so that their byte offsets fit in an `loff_t`.
const WINDOW_PAGES: u64 = 1 << 48;

const NO_PAGE: bindings::vm_fault_t = bindings::vm_fault_reason_VM_FAULT_NOPAGE;
const BUS_ERROR: bindings::vm_fault_t = bindings::vm_fault_reason_VM_FAULT_SIGBUS;
const NO_MEMORY: bindings::vm_fault_t = bindings::vm_fault_reason_VM_FAULT_OOM;

/// What a window shows. Its memory stays the same for as long as it lives.
pub(crate) trait Backing: Send + Unpin + 'static {
    /// The contiguous memory from `offset` on, or `None` to raise `SIGBUS`.
    fn frames(&self, offset: u64) -> Option<Frames<'_>>;

    /// Reads or writes for a debugger.
    fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result;
}

struct Shown<B> {
    backing: B,
    /// Takes the place of the device's memory once the device is gone.
    stand_in: Option<Page>,
}

/// All user mappings of one object.
///
/// # Invariants
///
/// Each mapping is in the address space of `device` from `first_page` on, and holds only frames
/// of what is `shown`. Windows may overlap there, which costs needless faults and nothing more.
#[pin_data]
pub(crate) struct Window<B> {
    device: drm::Device,
    first_page: u64,
    size: u64,
    #[pin]
    shown: Mutex<Shown<B>>,
}

impl<B: Backing> Window<B> {
    /// Creates a window of `size` bytes. `position` is a page number that no other window has.
    pub(crate) fn new(
        device: drm::Device,
        position: u64,
        size: u64,
        backing: B,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            device,
            first_page: position % WINDOW_PAGES,
            size,
            shown <- new_mutex!(Shown { backing, stand_in: None }),
        })
    }

    /// An `mmap` offset that no nearby window has.
    pub(crate) fn offset(&self) -> u64 {
        self.first_page << PAGE_SHIFT
    }

    /// Empties all mappings, and holds faults back while the result lives.
    pub(crate) fn close(&self) -> Closed<'_, B> {
        let shown = self.shown.lock();
        let (start, size) = (self.offset() as i64, self.size as i64);
        // SAFETY: The address space lives as long as the device.
        unsafe { bindings::unmap_mapping_range(self.device.mapping(), start, size, 1) };
        Closed(shown)
    }

    /// # Safety
    ///
    /// `vma` is a mapping of this window that is locked for a fault at `address`, which lies in it.
    unsafe fn fill(
        &self,
        vma: *mut bindings::vm_area_struct,
        address: usize,
    ) -> bindings::vm_fault_t {
        // SAFETY: The area is locked.
        let (offset, end, prot) = unsafe {
            let end = (*vma).__bindgen_anon_1.__bindgen_anon_1.vm_end;
            (self.offset_of(vma, address), end, (*vma).vm_page_prot)
        };
        let mut shown = self.shown.lock();
        let Shown { backing, stand_in } = &mut *shown;
        let Some(mut frames) = backing.frames(offset) else {
            return BUS_ERROR;
        };
        let plugged = self.device.enter();
        if plugged.is_none() && frames.caching != Caching::Cached {
            if stand_in.is_none() {
                *stand_in = Page::new().ok();
            }
            let Some(page) = stand_in else {
                return NO_MEMORY;
            };
            frames = page.frames();
        }

        let count = (frames.size.min((end - address) as u64) >> PAGE_SHIFT).min(FAULT_AROUND);
        // SAFETY: The area is a shared mapping of page frames that holds these addresses. The
        // frames stay until `close` or unplugging, which the guards hold off, has removed them.
        let mut results = (0..count as usize).map(|page| unsafe {
            let prot = match frames.caching {
                Caching::Cached => prot,
                Caching::WriteCombining => rkfd_pgprot_writecombine(prot),
                Caching::Uncached => rkfd_pgprot_noncached(prot),
            };
            let pfn = (frames.address >> PAGE_SHIFT) as usize + page;
            bindings::vmf_insert_pfn_prot(vma, address + page * PAGE_SIZE, pfn, prot)
        });
        let needed = results.next().unwrap_or(BUS_ERROR);
        results
            .take_while(|&result| result == NO_PAGE)
            .for_each(drop);
        needed
    }

    /// # Safety
    ///
    /// `vma` is a locked mapping of this window that holds `address`.
    unsafe fn offset_of(&self, vma: *mut bindings::vm_area_struct, address: usize) -> u64 {
        // SAFETY: The area is locked.
        let (start, page) = unsafe {
            (
                (*vma).__bindgen_anon_1.__bindgen_anon_1.vm_start,
                (*vma).vm_pgoff as u64,
            )
        };
        ((page - self.first_page) << PAGE_SHIFT) + (address - start) as u64
    }
}

/// A window that no process can see through.
pub(crate) struct Closed<'a, B>(MutexGuard<'a, Shown<B>>);

impl<B: Unpin> Closed<'_, B> {
    /// Changes what the window shows.
    pub(crate) fn show(&mut self, backing: B) {
        self.0.backing = backing;
    }
}

/// The offset that the caller of `mmap` gave.
pub(crate) fn offset(vma: &VmaNew) -> u64 {
    // SAFETY: The area is valid.
    (unsafe { (*vma.as_ptr()).vm_pgoff } as u64) << PAGE_SHIFT
}

/// The length of a new mapping.
pub(crate) fn size(vma: &VmaNew) -> u64 {
    (vma.end() - vma.start()) as u64
}

/// Makes a new mapping of a file one of `file` instead.
pub(crate) fn redirect(vma: &VmaNew, file: &File) {
    // SAFETY: The area is being set up, and `vma_set_file` takes its own reference.
    unsafe { bindings::vma_set_file(vma.as_ptr(), file.as_ptr()) };
}

/// What a mapping and its copies refer to.
///
/// # Invariants
///
/// `window` was borrowed from `_owner`, which is never borrowed mutably while it is shared.
struct Area<T, B> {
    window: *const Window<B>,
    _owner: Arc<T>,
}

/// Makes a new mapping show a window of `owner` from byte `offset` on, and keep `owner` alive.
///
/// Fails with `EINVAL` unless the mapping is shared, fits, and is of a file of the right device.
pub(crate) fn attach<T: Send + Sync + 'static, B: Backing>(
    vma: &VmaNew,
    owner: &Arc<T>,
    window: fn(&T) -> &Window<B>,
    offset: u64,
) -> Result {
    let window = window(owner);
    let raw = vma.as_ptr();
    // SAFETY: The area is valid, and holds a reference to its file if it has one.
    let mapping = unsafe { (*raw).vm_file.as_ref() }.map(|file| file.f_mapping);
    // SAFETY: The area is valid.
    if !unsafe { rkfd_vma_may_share(raw) }
        || mapping != Some(window.device.mapping())
        || offset.saturating_add(size(vma)) > window.size
    {
        return Err(EINVAL);
    }
    let area = Area {
        window,
        _owner: owner.clone(),
    };
    let area = Arc::new(area, GFP_CHARGED)?;
    vma.set_io();
    vma.set_dontexpand();
    vma.set_dontdump();
    // SAFETY: The area is being set up. Its file keeps the module, and so the operations, loaded.
    unsafe {
        rkfd_vma_set_pfnmap(raw);
        (*raw).vm_pgoff = (window.first_page + (offset >> PAGE_SHIFT)) as c_ulong;
        (*raw).vm_ops = const { &Area::<T, B>::OPERATIONS };
        (*raw).vm_private_data = area.into_foreign();
    }
    Ok(())
}

impl<T: 'static, B: Backing> Area<T, B> {
    const OPERATIONS: bindings::vm_operations_struct = bindings::vm_operations_struct {
        open: Some(Self::open),
        close: Some(Self::close),
        fault: Some(Self::fault),
        access: Some(Self::access),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `vma` was set up by `attach::<T, B>`, or copied from such an area, and lives for `'a`.
    unsafe fn window<'a>(vma: *mut bindings::vm_area_struct) -> &'a Window<B> {
        // SAFETY: The area holds its reference until it is closed, and by the type invariant that
        // keeps the window.
        unsafe { &*Arc::<Self>::borrow((*vma).vm_private_data).window }
    }

    /// # Safety
    ///
    /// `vma` is a new copy of a live area of this type.
    unsafe extern "C" fn open(vma: *mut bindings::vm_area_struct) {
        // SAFETY: The original keeps the object alive until the copy has its own reference.
        Arc::from(unsafe { Arc::<Self>::borrow((*vma).vm_private_data) }).into_foreign();
    }

    /// # Safety
    ///
    /// `vma` is an area of this type whose pages are unmapped, and this is its last use.
    unsafe extern "C" fn close(vma: *mut bindings::vm_area_struct) {
        // SAFETY: The area owns this reference.
        drop(unsafe { Arc::<Self>::from_foreign((*vma).vm_private_data) });
    }

    /// # Safety
    ///
    /// `fault` describes a fault in a locked area of this type.
    unsafe extern "C" fn fault(fault: *mut bindings::vm_fault) -> bindings::vm_fault_t {
        // SAFETY: By the caller's promise.
        unsafe {
            let place = &(*fault).__bindgen_anon_1;
            Self::window(place.vma).fill(place.vma, place.address)
        }
    }

    /// # Safety
    ///
    /// `vma` is a locked area of this type that holds `address`, and `bytes` has `count` bytes.
    unsafe extern "C" fn access(
        vma: *mut bindings::vm_area_struct,
        address: c_ulong,
        bytes: *mut c_void,
        count: c_int,
        write: c_int,
    ) -> c_int {
        // SAFETY: By the caller's promise. Bytes to be read into are initialised first.
        let (window, offset, transfer) = unsafe {
            if write != 0 && (*vma).__bindgen_anon_2.vm_flags & flags::MAYWRITE == 0 {
                return EACCES.to_errno();
            }
            let count =
                (count as usize).min((*vma).__bindgen_anon_1.__bindgen_anon_1.vm_end - address);
            let bytes = ptr::slice_from_raw_parts_mut(bytes.cast::<u8>(), count);
            let transfer = if write != 0 {
                Transfer::Write(&*bytes)
            } else {
                bytes.cast::<u8>().write_bytes(0, count);
                Transfer::Read(&mut *bytes)
            };
            let window = Self::window(vma);
            (window, window.offset_of(vma, address), transfer)
        };
        let count = transfer.len() as c_int;
        let result = window.shown.lock().backing.transfer(offset, transfer);
        result.map_or_else(Error::to_errno, |()| count)
    }
}
