// SPDX-License-Identifier: GPL-2.0

//! A DRM render node. `kernel::drm` exists only when DRM is built in, which Debian's is not.

use core::{any::Any, ptr, ptr::NonNull};
use kernel::{
    bindings, device,
    error::{from_err_ptr, from_result, to_result},
    fs::{File, LocalFile},
    mm::virt::VmaNew,
    prelude::*,
    seq_file::SeqFile,
    str::as_char_ptr_in_const_context,
    sync::{
        aref::ARef,
        atomic::{cmpxchg, Full},
        Arc,
    },
    types::{NotThreadSafe, Opaque},
};

use super::{raw_device, this_module};

/// What is behind a node.
pub(crate) trait Driver: Send + Sync {
    fn open(&self) -> Result<Arc<dyn Operations>>;
}

/// What an open file of a node refers to.
pub(crate) trait Operations: Send + Sync {
    /// Serves an ioctl, or returns `None` to leave it to the DRM core.
    fn ioctl(&self, caller: Caller<'_>, command: u32, argument: UserPtr) -> Option<Result>;

    fn mmap(&self, vma: &VmaNew) -> Result;

    /// Adds to the lines that the DRM core writes in `/proc/PID/fdinfo`.
    fn show_fdinfo(&self, out: &SeqFile);

    fn as_any(&self) -> &dyn Any;
}

/// The DRM core's part of the file that an ioctl is made on.
pub(crate) struct Caller<'a>(&'a Opaque<bindings::drm_file>);

impl Caller<'_> {
    pub(super) fn as_raw(&self) -> *mut bindings::drm_file {
        self.0.get()
    }
}

/// A table of callbacks that has one address, by which its users are recognised.
pub(super) struct Table<T>(pub(super) T);

// SAFETY: A table is never written, and what it points at is static.
unsafe impl<T> Sync for Table<T> {}

static FILE_OPERATIONS: Table<bindings::file_operations> = Table(bindings::file_operations {
    owner: this_module(),
    // `FOP_UNSIGNED_OFFSET`, whose cast hides it from bindgen.
    fop_flags: 1 << 5,
    open: Some(bindings::drm_open),
    release: Some(bindings::drm_release),
    unlocked_ioctl: Some(ioctl),
    mmap: Some(mmap),
    show_fdinfo: Some(show_fdinfo),
    ..pin_init::zeroed()
});

/// A kind of device, with what `DRM_IOCTL_VERSION` reports of it.
pub(crate) struct Description(Table<bindings::drm_driver>);

impl Description {
    pub(crate) const fn new(name: &'static CStr, text: &'static CStr, version: (i32, i32)) -> Self {
        Self(Table(bindings::drm_driver {
            open: Some(open),
            postclose: Some(close),
            major: version.0,
            minor: version.1,
            name: as_char_ptr_in_const_context(name).cast_mut(),
            desc: as_char_ptr_in_const_context(text).cast_mut(),
            driver_features: bindings::drm_driver_feature_DRIVER_RENDER
                | bindings::drm_driver_feature_DRIVER_SYNCOBJ
                | bindings::drm_driver_feature_DRIVER_SYNCOBJ_TIMELINE,
            fops: &FILE_OPERATIONS.0,
            ..pin_init::zeroed()
        }))
    }
}

/// A reference to a DRM device, registered or not.
///
/// # Invariants
///
/// The pointer owns a reference to a device with a render minor. `dev_private` points at a boxed
/// `dyn Driver` from registration until unplugging has finished.
pub(crate) struct Device(NonNull<bindings::drm_device>);

// SAFETY: The last reference can be dropped from any thread.
unsafe impl Send for Device {}
// SAFETY: Only fields that never change are read, and the DRM core does its own locking.
unsafe impl Sync for Device {}

impl Device {
    /// Allocates a device and its minor numbers.
    pub(crate) fn new(parent: &device::Device, description: &'static Description) -> Result<Self> {
        // SAFETY: `parent` is valid, and the description lives as long as the module.
        let device = unsafe { bindings::drm_dev_alloc(&description.0 .0, raw_device(parent)) };
        NonNull::new(from_err_ptr(device)?).map(Self).ok_or(ENOMEM)
    }

    /// The minor number of the render node.
    pub(crate) fn render_minor(&self) -> u32 {
        // SAFETY: By the type invariant.
        unsafe { (*(*self.0.as_ptr()).render).index as u32 }
    }

    /// The address space that all files of the device share.
    pub(super) fn mapping(&self) -> *mut bindings::address_space {
        // SAFETY: A device has its inode for life.
        unsafe { (*(*self.0.as_ptr()).anon_inode).i_mapping }
    }

    /// Holds unplugging off while the result lives, unless it has begun.
    pub(super) fn enter(&self) -> Option<Plugged> {
        // SAFETY: By the type invariant.
        unsafe { Plugged::enter(self.0.as_ptr()) }
    }
}

impl Clone for Device {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant.
        unsafe { bindings::drm_dev_get(self.0.as_ptr()) };
        Self(self.0)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::drm_dev_put(self.0.as_ptr()) };
    }
}

/// Proof that a device is not yet unplugged.
pub(super) struct Plugged(c_int, NotThreadSafe);

impl Plugged {
    /// # Safety
    ///
    /// `device` is valid.
    unsafe fn enter(device: *mut bindings::drm_device) -> Option<Self> {
        let mut index = 0;
        // SAFETY: By the caller's promise.
        unsafe { bindings::drm_dev_enter(device, &mut index) }.then(|| Self(index, NotThreadSafe))
    }
}

impl Drop for Plugged {
    fn drop(&mut self) {
        // SAFETY: This thread got the index from `drm_dev_enter`.
        unsafe { bindings::drm_dev_exit(self.0) };
    }
}

/// A device's nodes in `/dev/dri`. Dropping this unplugs it and empties all its user mappings.
pub(crate) struct Registration {
    device: Device,
    _driver: KBox<KBox<dyn Driver>>,
}

impl Registration {
    /// Publishes `device`, or fails with `EBUSY` if that has been tried before.
    pub(crate) fn new(device: &Device, driver: impl Driver + 'static) -> Result<Self> {
        let driver: KBox<dyn Driver> = KBox::new(driver, GFP_KERNEL)?;
        let driver = KBox::new(driver, GFP_KERNEL)?;
        let raw = device.0.as_ptr();
        // SAFETY: The device is valid, and only the first caller gets to register it. A failed
        // registration leaves no node through which the driver could be reached.
        unsafe {
            let private = ptr::from_ref(&*driver).cast_mut().cast::<c_void>();
            cmpxchg(&raw mut (*raw).dev_private, ptr::null_mut(), private, Full)
                .map_err(|_| EBUSY)?;
            to_result(bindings::drm_dev_register(raw, 0))?;
        }
        Ok(Self {
            device: device.clone(),
            _driver: driver,
        })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: The device is registered. This waits for all who could still reach the driver.
        unsafe { bindings::drm_dev_unplug(self.device.0.as_ptr()) };
    }
}

/// An open file of one of this module's nodes.
///
/// # Invariants
///
/// The file has `FILE_OPERATIONS`.
#[derive(Clone)]
pub(crate) struct OpenFile(ARef<File>);

impl OpenFile {
    /// The file behind a descriptor of the caller, if it is such a one.
    pub(crate) fn from_descriptor(descriptor: u32) -> Option<Self> {
        let file = LocalFile::fget(descriptor).ok()?;
        // SAFETY: The file is valid. One of ours has no position for `fdget_pos` to guard.
        unsafe {
            let ours = ptr::eq((*file.as_ptr()).f_op, &FILE_OPERATIONS.0);
            ours.then(|| Self(LocalFile::assume_no_fdget_pos(file)))
        }
    }

    pub(crate) fn file(&self) -> &File {
        &self.0
    }

    /// What [`Driver::open`] returned for the file, if that is a `T`.
    pub(crate) fn private<T: Any>(&self) -> Option<&T> {
        // SAFETY: By the type invariant, and `self` keeps the file open.
        unsafe { operations(self.0.as_ptr()) }
            .as_any()
            .downcast_ref()
    }
}

type Private = Arc<dyn Operations>;

/// # Safety
///
/// `file` has `FILE_OPERATIONS` and stays open for `'a`.
unsafe fn operations<'a>(file: *mut bindings::file) -> &'a dyn Operations {
    // SAFETY: `drm_open` stored a `drm_file`, in which `open` stored a `Private`.
    unsafe {
        &**(*(*file).private_data.cast::<bindings::drm_file>())
            .driver_priv
            .cast::<Private>()
    }
}

/// # Safety
///
/// `device` is that of a [`Registration`], and `file` is being opened.
unsafe extern "C" fn open(
    device: *mut bindings::drm_device,
    file: *mut bindings::drm_file,
) -> c_int {
    from_result(|| {
        // The DRM core adds a `card` node, which the render node's permissions do not cover.
        // SAFETY: A file has its minor before the driver is asked.
        if unsafe { (*(*file).minor).type_ } != bindings::drm_minor_type_DRM_MINOR_RENDER as c_int {
            return Err(EACCES);
        }
        // SAFETY: The driver stays until unplugging has finished, which the guard holds off.
        let (_plugged, driver) = unsafe {
            let plugged = Plugged::enter(device).ok_or(ENODEV)?;
            (plugged, &*(*device).dev_private.cast::<KBox<dyn Driver>>())
        };
        let private: KBox<Private> = KBox::new(driver.open()?, GFP_KERNEL)?;
        // SAFETY: Nothing else can reach the file.
        unsafe { (*file).driver_priv = KBox::into_raw(private).cast() };
        Ok(0)
    })
}

/// # Safety
///
/// `file` went through [`open`], and this is its last use.
unsafe extern "C" fn close(_: *mut bindings::drm_device, file: *mut bindings::drm_file) {
    // SAFETY: `open` stored this box.
    drop(unsafe { KBox::from_raw((*file).driver_priv.cast::<Private>()) });
}

/// # Safety
///
/// `file` has `FILE_OPERATIONS` and is open.
unsafe extern "C" fn ioctl(
    file: *mut bindings::file,
    command: c_uint,
    argument: c_ulong,
) -> c_long {
    // SAFETY: By the caller's promise. The file stays open during the call.
    let (operations, caller) = unsafe { (operations(file), Caller(&*(*file).private_data.cast())) };
    match operations.ioctl(caller, command, UserPtr::from_addr(argument)) {
        Some(result) => from_result(|| result.map(|()| 0)),
        // SAFETY: The file is a DRM file.
        None => unsafe { bindings::drm_ioctl(file, command, argument) },
    }
}

/// # Safety
///
/// `file` has `FILE_OPERATIONS` and is open. `vma` is being set up.
unsafe extern "C" fn mmap(file: *mut bindings::file, vma: *mut bindings::vm_area_struct) -> c_int {
    // SAFETY: By the caller's promise.
    let (operations, vma) = unsafe { (operations(file), VmaNew::from_raw(vma)) };
    from_result(|| operations.mmap(vma).map(|()| 0))
}

/// # Safety
///
/// `file` has `FILE_OPERATIONS` and is open. `out` is being filled by this thread.
unsafe extern "C" fn show_fdinfo(out: *mut bindings::seq_file, file: *mut bindings::file) {
    // SAFETY: By the caller's promise. An open file keeps its minor and its device.
    unsafe {
        let minor = (*(*file).private_data.cast::<bindings::drm_file>()).minor;
        if let Some(_plugged) = Plugged::enter((*minor).dev) {
            bindings::drm_show_fdinfo(out, file);
            operations(file).show_fdinfo(SeqFile::from_raw(out));
        }
    }
}
