// SPDX-License-Identifier: GPL-2.0

//! A character device in a class of its own.
//!
//! `MiscDevice` would appear under `virtual/misc`, where clients do not look.

use core::{marker::PhantomData, ptr};
use kernel::{
    bindings,
    error::{from_err_ptr, from_result, to_result},
    mm::virt::VmaNew,
    prelude::*,
    sync::Arc,
    types::ForeignOwnable,
};

use super::{sysfs, this_module};

/// What an open file of the device refers to.
pub(crate) trait Operations: Send + Sync + Sized + 'static {
    /// Opens the device on behalf of the current task.
    fn open() -> Result<Arc<Self>>;

    /// Serves an ioctl, and gives the value that it returns.
    fn ioctl(&self, command: u32, argument: UserPtr) -> Result<u32>;

    /// Sets up a new mapping.
    fn mmap(&self, vma: &VmaNew) -> Result;
}

struct Vtable<T>(PhantomData<T>);

impl<T: Operations> Vtable<T> {
    const OPERATIONS: bindings::file_operations = bindings::file_operations {
        owner: this_module(),
        open: Some(Self::open),
        release: Some(Self::release),
        unlocked_ioctl: Some(Self::ioctl),
        mmap: Some(Self::mmap),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and stays open for `'a`.
    unsafe fn private<'a>(file: *mut bindings::file) -> &'a T {
        // SAFETY: `open` stored a reference to a `T`, which only `release` gives up.
        unsafe { &*ptr::from_ref::<T>(&Arc::<T>::borrow((*file).private_data)) }
    }

    /// # Safety
    ///
    /// `file` is being opened, so nothing else can reach it.
    unsafe extern "C" fn open(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        from_result(|| {
            let private = T::open()?;
            // SAFETY: Nothing else can reach the file.
            unsafe { (*file).private_data = private.into_foreign() };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and this is its last use.
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `open` stored this reference, and no borrow of it remains.
        drop(unsafe { Arc::<T>::from_foreign((*file).private_data) });
        0
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and is still open.
    unsafe extern "C" fn ioctl(file: *mut bindings::file, cmd: c_uint, arg: c_ulong) -> c_long {
        // SAFETY: The caller keeps the file open.
        let private = unsafe { Self::private(file) };
        from_result(|| {
            private
                .ioctl(cmd, UserPtr::from_addr(arg))
                .map(|value| value as c_long)
        })
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and is still open. `vma` is being set up.
    unsafe extern "C" fn mmap(
        file: *mut bindings::file,
        vma: *mut bindings::vm_area_struct,
    ) -> c_int {
        // SAFETY: The caller keeps the file open and the area in its set-up phase.
        let (private, vma) = unsafe { (Self::private(file), VmaNew::from_raw(vma)) };
        from_result(|| private.mmap(vma).map(|()| 0))
    }
}

/// A device class.
///
/// # Invariants
///
/// The pointer came from `class_create` and is owned.
struct Class(*mut bindings::class);

// SAFETY: A class can be used and destroyed from any thread.
unsafe impl Send for Class {}
// SAFETY: The driver core does its own locking.
unsafe impl Sync for Class {}

impl Class {
    /// Registers the class, or fails with `EEXIST` if another module has.
    fn new(name: &'static CStr) -> Result<Self> {
        // SAFETY: `name` is a C string that outlives the class.
        from_err_ptr(unsafe { bindings::class_create(name.as_char_ptr()) }).map(Self)
    }
}

impl Drop for Class {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::class_destroy(self.0) };
    }
}

/// A major number with one minor.
struct Major {
    number: u32,
    name: &'static CStr,
}

impl Drop for Major {
    fn drop(&mut self) {
        // SAFETY: `Registration::new` registered exactly this range.
        unsafe { bindings::__unregister_chrdev(self.number, 0, 1, self.name.as_char_ptr()) };
    }
}

/// A registered device, with its node in `/dev`.
///
/// # Invariants
///
/// `device` came from `device_create` and is owned.
pub(crate) struct Registration {
    device: *mut bindings::device,
    _major: Major,
    _class: Class,
}

// SAFETY: A device can be unregistered from any thread.
unsafe impl Send for Registration {}
// SAFETY: A shared reference gives only the device's kobject, which does its own locking.
unsafe impl Sync for Registration {}

impl Registration {
    /// Creates `/dev/<name>`, whose files are served by `T`.
    pub(crate) fn new<T: Operations>(name: &'static CStr) -> Result<Self> {
        const MINOR_BITS: u32 = 20;

        let class = Class::new(name)?;
        let operations: &'static bindings::file_operations = &Vtable::<T>::OPERATIONS;
        // SAFETY: The name and the operations live as long as the module.
        let number =
            unsafe { bindings::__register_chrdev(0, 0, 1, name.as_char_ptr(), operations) };
        to_result(number)?;
        let major = Major {
            number: number as u32,
            name,
        };

        // SAFETY: The class is registered, and the format takes the one C string that follows.
        let device = from_err_ptr(unsafe {
            bindings::device_create(
                class.0,
                ptr::null_mut(),
                major.number << MINOR_BITS,
                ptr::null_mut(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        Ok(Self {
            device,
            _major: major,
            _class: class,
        })
    }

    /// Creates a directory in the device's own in sysfs.
    pub(crate) fn directory(&self, name: &CStr) -> Result<sysfs::Directory> {
        // SAFETY: The device is registered, by the type invariant.
        unsafe { sysfs::Directory::under(&raw mut (*self.device).kobj, name) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::device_unregister(self.device) };
    }
}
