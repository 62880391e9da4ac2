// SPDX-License-Identifier: GPL-2.0

//! Directories of read-only text files in sysfs.

use core::{ptr::NonNull, slice};
use kernel::{
    bindings, container_of,
    error::{from_result, to_result},
    fmt,
    page::PAGE_SIZE,
    prelude::*,
    str::{CString, Formatter},
    types::Opaque,
};

extern "C" {
    fn rkfd_sysfs_attr_init(
        attribute: *mut bindings::kobj_attribute,
        show: unsafe extern "C" fn(
            *mut bindings::kobject,
            *mut bindings::kobj_attribute,
            *mut c_char,
        ) -> isize,
    );
    fn rkfd_module_kobject() -> *mut bindings::kobject;
}

type Show = dyn Fn(&mut dyn fmt::Write) -> Result + Send + Sync;

/// A file, whose text `show` writes at each read.
#[repr(C)]
struct File {
    attribute: Opaque<bindings::kobj_attribute>,
    show: KBox<Show>,
    _name: CString,
}

impl File {
    /// # Safety
    ///
    /// `attribute` is that of a live `File`, and `page` is a writable page.
    unsafe extern "C" fn show(
        _: *mut bindings::kobject,
        attribute: *mut bindings::kobj_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: By the function's contract.
        let file = unsafe { &*container_of!(Opaque::cast_from(attribute), File, attribute) };
        // SAFETY: sysfs hands over a zeroed page, and wants its last byte left alone.
        let mut text = Formatter::new(unsafe { slice::from_raw_parts_mut(page, PAGE_SIZE - 1) });
        from_result(|| {
            (file.show)(&mut text)?;
            Ok(isize::try_from(text.bytes_written())?)
        })
    }
}

/// A directory and all that is in it. Dropping it waits for readers.
///
/// # Invariants
///
/// `kobject` came from `kobject_create_and_add` and is owned. Each of `files` is registered in it.
pub(crate) struct Directory {
    kobject: NonNull<bindings::kobject>,
    files: KVec<KBox<File>>,
    children: KVec<Directory>,
}

// SAFETY: A kobject can be used from any thread, and the files' functions are `Send`.
unsafe impl Send for Directory {}
// SAFETY: A shared reference can only create children, which sysfs locks for.
unsafe impl Sync for Directory {}

impl Directory {
    /// # Safety
    ///
    /// `parent` is a kobject that is in sysfs.
    pub(super) unsafe fn under(parent: *mut bindings::kobject, name: &CStr) -> Result<Self> {
        // SAFETY: The parent is valid. The child copies the name and takes a reference to it.
        let kobject = unsafe { bindings::kobject_create_and_add(name.as_char_ptr(), parent) };
        Ok(Self {
            kobject: NonNull::new(kobject).ok_or(ENOMEM)?,
            files: KVec::new(),
            children: KVec::new(),
        })
    }

    /// Creates a directory in this module's own, under `/sys/module`.
    pub(crate) fn of_module(name: &CStr) -> Result<Self> {
        // SAFETY: A module is in sysfs from before its `init` until after its `exit`.
        unsafe { Self::under(rkfd_module_kobject(), name) }
    }

    /// Creates a directory inside this one, which the caller owns.
    pub(crate) fn detached_child(&self, name: &CStr) -> Result<Self> {
        // SAFETY: By the type invariant.
        unsafe { Self::under(self.kobject.as_ptr(), name) }
    }

    /// Creates a directory inside this one, which lasts as long.
    pub(crate) fn child(&mut self, name: &CStr) -> Result<&mut Self> {
        let child = self.detached_child(name)?;
        self.children.push(child, GFP_KERNEL)?;
        self.children.last_mut().ok_or(ENOMEM)
    }

    /// Creates a file that anyone may read.
    pub(crate) fn file(
        &mut self,
        name: &CStr,
        show: impl Fn(&mut dyn fmt::Write) -> Result + Send + Sync + 'static,
    ) -> Result {
        let name = CString::try_from(name)?;
        let mut attribute: bindings::kobj_attribute = pin_init::zeroed();
        attribute.attr.name = name.as_char_ptr();
        attribute.attr.mode = 0o444;
        // SAFETY: The attribute is valid, and only pointers to statics are stored in it.
        unsafe { rkfd_sysfs_attr_init(&raw mut attribute, File::show) };

        let show: KBox<Show> = KBox::new(show, GFP_KERNEL)?;
        let file = KBox::new(
            File {
                attribute: Opaque::new(attribute),
                show,
                _name: name,
            },
            GFP_KERNEL,
        )?;
        // The attribute comes first in both structures.
        let attribute = file.attribute.get().cast::<bindings::attribute>();
        self.files.push(file, GFP_KERNEL)?;

        // SAFETY: The attribute stays in its box until `drop` has removed the directory.
        to_result(unsafe {
            bindings::sysfs_create_file_ns(self.kobject.as_ptr(), attribute, core::ptr::null())
        })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.children.clear();
        // SAFETY: The kobject is owned. Deleting it waits for the readers of `files`.
        unsafe {
            bindings::kobject_del(self.kobject.as_ptr());
            bindings::kobject_put(self.kobject.as_ptr());
        }
    }
}

/// A second name for this module in `/sys/module`.
pub(crate) struct ModuleAlias(&'static CStr);

impl ModuleAlias {
    /// The kobject of `/sys/module`.
    fn directory() -> *mut bindings::kobject {
        // SAFETY: A module is in sysfs from before its `init` until after its `exit`.
        unsafe { (*rkfd_module_kobject()).parent }
    }

    /// Whether `/sys/module` has an entry called `name`.
    pub(crate) fn is_taken(name: &CStr) -> bool {
        // SAFETY: The directory is in sysfs, and the reference that a hit takes is put at once.
        unsafe {
            let parent = (*Self::directory()).sd;
            let node =
                bindings::kernfs_find_and_get_ns(parent, name.as_char_ptr(), core::ptr::null());
            bindings::kernfs_put(node);
            !node.is_null()
        }
    }

    /// Creates the link.
    pub(crate) fn new(name: &'static CStr) -> Result<Self> {
        // SAFETY: Both kobjects are in sysfs, and the name is copied.
        to_result(unsafe {
            bindings::sysfs_create_link(
                Self::directory(),
                rkfd_module_kobject(),
                name.as_char_ptr(),
            )
        })?;
        Ok(Self(name))
    }
}

impl Drop for ModuleAlias {
    fn drop(&mut self) {
        // SAFETY: The directory is in sysfs, and holds the link that `new` made.
        unsafe { bindings::sysfs_remove_link(Self::directory(), self.0.as_char_ptr()) };
    }
}
