// SPDX-License-Identifier: GPL-2.0

//! This module's buffers as dma-buf files, for other processes. Other drivers cannot attach.

use core::{any::Any, ptr, ptr::NonNull};
use kernel::{
    bindings,
    error::{from_err_ptr, from_result},
    fs::{
        file::{flags, FileDescriptorReservation},
        File,
    },
    mm::virt::VmaNew,
    prelude::*,
    sync::aref::ARef,
};

use super::{
    compat::not_supported,
    drm::{self, Table},
    this_module,
};

/// What a dma-buf file refers to.
pub(crate) trait Operations: Send + Sync {
    fn mmap(&self, vma: &VmaNew) -> Result;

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

impl DmaBuf {
    /// Creates a file of `size` bytes, whose mappings count as those of `device`.
    pub(crate) fn export(
        device: &drm::Device,
        size: u64,
        writable: bool,
        operations: impl Operations + 'static,
    ) -> Result<Self> {
        let operations: KBox<dyn Operations> = KBox::new(operations, GFP_KERNEL)?;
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
            priv_: private.cast(),
            ..pin_init::zeroed()
        };
        // SAFETY: `info` is complete. The buffer owns `private` if there is one, and nothing else
        // can reach its file yet.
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
    pub(crate) fn install(self, close_on_exec: bool) -> Result<u32> {
        let flags = if close_on_exec { flags::O_CLOEXEC } else { 0 };
        let reservation = FileDescriptorReservation::get_unused_fd_flags(flags)?;
        let descriptor = reservation.reserved_fd();
        // SAFETY: The buffer keeps its file, whose position nothing uses.
        reservation.fd_install(ARef::from(unsafe {
            File::from_raw_file((*self.0.as_ptr()).file)
        }));
        Ok(descriptor)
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

impl Drop for DmaBuf {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::dma_buf_put(self.0.as_ptr()) };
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
