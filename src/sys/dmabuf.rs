// SPDX-License-Identifier: GPL-2.0

//! dma-buf files: this module's for other processes, and other drivers' for its devices.
//!
//! Other drivers cannot attach to this module's, whose memory moves.

use core::{any::Any, ptr, ptr::NonNull};
use kernel::{
    bindings,
    device::{Bound, Device},
    dma::DataDirection,
    error::{from_err_ptr, from_result},
    fs::{
        file::{flags, FileDescriptorReservation},
        File,
    },
    mm::virt::VmaNew,
    page::PAGE_SIZE,
    prelude::*,
    scatterlist::SGTable,
    sync::aref::ARef,
};

use super::{
    compat::not_supported,
    drm::{self, Table},
    raw_device,
    resv::Resv,
    runs::{Run, Runs},
    this_module,
};

/// What a dma-buf file refers to.
pub(crate) trait Operations: Send + Sync {
    fn mmap(&self, vma: &VmaNew) -> Result;

    fn resv(&self) -> &Resv;

    fn as_any(&self) -> &dyn Any;
}

struct Private {
    operations: KBox<dyn Operations>,
    /// Owns the address space of the file.
    _device: drm::Device,
}

static OPERATIONS: Table<bindings::dma_buf_ops> = Table(bindings::dma_buf_ops {
    attach: Some(attach),
    map_dma_buf: Some(map),
    unmap_dma_buf: Some(unmap),
    release: Some(release),
    mmap: Some(mmap),
    ..pin_init::zeroed()
});

/// A reference to a dma-buf of any driver.
///
/// # Invariants
///
/// The pointer owns a reference. If the buffer has `OPERATIONS`, `priv_` is a boxed `Private`.
pub(crate) struct DmaBuf(NonNull<bindings::dma_buf>);

// SAFETY: The last reference can be dropped from any thread.
unsafe impl Send for DmaBuf {}
// SAFETY: Only fields that never change are read.
unsafe impl Sync for DmaBuf {}

/// A descriptor of the caller that has its number, and is not open yet.
pub(crate) struct PendingFd(FileDescriptorReservation, ARef<File>);

impl PendingFd {
    pub(crate) fn number(&self) -> u32 {
        self.0.reserved_fd()
    }

    pub(crate) fn install(self) {
        self.0.fd_install(self.1);
    }
}

impl DmaBuf {
    /// Creates a file of `size` bytes, whose mappings count as those of `device`.
    pub(crate) fn export(
        device: &drm::Device,
        size: u64,
        writable: bool,
        operations: impl Operations + 'static,
    ) -> Result<Self> {
        let operations: KBox<dyn Operations> = KBox::new(operations, GFP_KERNEL)?;
        let resv = operations.resv().as_raw();
        let private = KBox::new(
            Private {
                operations,
                _device: device.clone(),
            },
            GFP_KERNEL,
        )?;
        let private = KBox::into_raw(private);
        let info = bindings::dma_buf_export_info {
            exp_name: c"rkfd".as_char_ptr(),
            owner: this_module(),
            ops: &OPERATIONS.0,
            size: size as usize,
            flags: if writable {
                flags::O_RDWR
            } else {
                flags::O_RDONLY
            } as c_int,
            resv,
            priv_: private.cast(),
        };
        // SAFETY: `info` is complete. The buffer owns `private` if there is one, and through it
        // `resv`. Nothing else can reach its file yet.
        unsafe {
            let buffer = from_err_ptr(bindings::dma_buf_export(&info))
                .inspect_err(|_| drop(KBox::from_raw(private)))?;
            (*(*buffer).file).f_mapping = device.mapping();
            Ok(Self(NonNull::new_unchecked(buffer)))
        }
    }

    /// The buffer behind a descriptor of the caller.
    pub(crate) fn from_descriptor(descriptor: u32) -> Result<Self> {
        // SAFETY: Any number may be looked up.
        let buffer = from_err_ptr(unsafe { bindings::dma_buf_get(descriptor as c_int) })?;
        NonNull::new(buffer).map(Self).ok_or(EBADF)
    }

    /// Gives the caller a descriptor.
    pub(crate) fn install(&self, close_on_exec: bool) -> Result<u32> {
        let descriptor = self.reserve_fd(close_on_exec)?;
        let number = descriptor.number();
        descriptor.install();
        Ok(number)
    }

    /// As [`Self::install`], for a call that may still fail.
    pub(crate) fn reserve_fd(&self, close_on_exec: bool) -> Result<PendingFd> {
        let flags = if close_on_exec { flags::O_CLOEXEC } else { 0 };
        Ok(PendingFd(
            FileDescriptorReservation::get_unused_fd_flags(flags)?,
            self.file(),
        ))
    }

    fn file(&self) -> ARef<File> {
        // SAFETY: The buffer keeps its file, whose position nothing uses.
        unsafe { File::from_raw_file((*self.0.as_ptr()).file) }.into()
    }

    pub(crate) fn size(&self) -> u64 {
        // SAFETY: By the type invariant.
        unsafe { (*self.0.as_ptr()).size as u64 }
    }

    /// A number above 2^63 that no other buffer has while this one lives. It is not for users.
    pub(crate) fn identity(&self) -> u64 {
        self.0.as_ptr().addr() as u64
    }

    pub(crate) fn resv(&self) -> &Resv {
        // SAFETY: `Resv` is transparent, and a buffer has one for life.
        unsafe { &*(*self.0.as_ptr()).resv.cast() }
    }

    /// What was exported, if this module did so and it is a `T`.
    pub(crate) fn private<T: Any>(&self) -> Option<&T> {
        let buffer = self.0.as_ptr();
        // SAFETY: By the type invariant.
        let private = unsafe {
            ptr::eq((*buffer).ops, &OPERATIONS.0).then(|| &*(*buffer).priv_.cast::<Private>())
        };
        private?.operations.as_any().downcast_ref()
    }
}

impl Clone for DmaBuf {
    fn clone(&self) -> Self {
        // INVARIANT: A reference to a buffer is one to its file.
        core::mem::forget(self.file());
        Self(self.0)
    }
}

impl Drop for DmaBuf {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::dma_buf_put(self.0.as_ptr()) };
    }
}

/// A buffer whose exporter keeps it in place, and has mapped it for a device.
///
/// # Invariants
///
/// `raw` is an owned attachment to `buffer`, and `table` is null or its mapping.
pub(super) struct Attachment {
    buffer: DmaBuf,
    raw: *mut bindings::dma_buf_attachment,
    table: *mut bindings::sg_table,
}

// SAFETY: An attachment can be undone from any thread.
unsafe impl Send for Attachment {}

impl Attachment {
    const DIRECTION: DataDirection = DataDirection::Bidirectional;

    /// Returns the bus addresses too.
    ///
    /// # Safety
    ///
    /// The result is dropped while `device` is bound.
    pub(super) unsafe fn new(buffer: &DmaBuf, device: &Device<Bound>) -> Result<(Self, Runs)> {
        // SAFETY: Both are valid, and the result keeps the buffer.
        let raw = unsafe { bindings::dma_buf_attach(buffer.0.as_ptr(), raw_device(device)) };
        let mut this = Self {
            buffer: buffer.clone(),
            raw: from_err_ptr(raw)?,
            table: ptr::null_mut(),
        };
        // SAFETY: The attachment is valid, and the table stays as it is while it is mapped.
        let table = unsafe {
            this.table = from_err_ptr(bindings::dma_buf_map_attachment_unlocked(
                raw,
                Self::DIRECTION.into(),
            ))?;
            SGTable::from_raw(this.table)
        };
        let (mut runs, mut offset) = (Runs::new(), 0);
        for entry in table.iter() {
            let (address, size) = (entry.dma_address(), entry.dma_len());
            if (address | size) % PAGE_SIZE as u64 != 0 {
                return Err(EINVAL);
            }
            runs.extend(Run {
                offset,
                address,
                size,
            })?;
            offset += size;
        }
        Ok((this, runs))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe {
            if !self.table.is_null() {
                bindings::dma_buf_unmap_attachment_unlocked(
                    self.raw,
                    self.table,
                    Self::DIRECTION.into(),
                );
            }
            bindings::dma_buf_detach(self.buffer.0.as_ptr(), self.raw);
        }
    }
}

extern "C" fn attach(_: *mut bindings::dma_buf, _: *mut bindings::dma_buf_attachment) -> c_int {
    not_supported().to_errno()
}

// The core demands these two, although without an attachment it cannot call them.
extern "C" fn map(
    _: *mut bindings::dma_buf_attachment,
    _: bindings::dma_data_direction,
) -> *mut bindings::sg_table {
    not_supported().to_ptr()
}

extern "C" fn unmap(
    _: *mut bindings::dma_buf_attachment,
    _: *mut bindings::sg_table,
    _: bindings::dma_data_direction,
) {
}

/// # Safety
///
/// `buffer` has `OPERATIONS`, and this is its last use.
unsafe extern "C" fn release(buffer: *mut bindings::dma_buf) {
    // SAFETY: `export` stored this box.
    drop(unsafe { KBox::from_raw((*buffer).priv_.cast::<Private>()) });
}

/// # Safety
///
/// `buffer` has `OPERATIONS` and is alive. `vma` is being set up.
unsafe extern "C" fn mmap(
    buffer: *mut bindings::dma_buf,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    // SAFETY: By the caller's promise.
    let (private, vma) = unsafe { (&*(*buffer).priv_.cast::<Private>(), VmaNew::from_raw(vma)) };
    from_result(|| private.operations.mmap(vma).map(|()| 0))
}
