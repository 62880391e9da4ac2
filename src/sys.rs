// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the C interfaces that the `kernel` crate lacks.
//!
//! All of the module's unsafe code is here, and none of it knows about GPUs. `c/` holds one-line
//! shims for what is inline, a macro, or missing from `kernel::bindings`.

pub(crate) mod anon_file;
pub(crate) mod bar;
pub(crate) mod cgroup;
pub(crate) mod chrdev;
pub(crate) mod clock;
pub(crate) mod coherent;
pub(crate) mod compat;
pub(crate) mod coredump;
pub(crate) mod crc;
pub(crate) mod devmem;
pub(crate) mod dma;
pub(crate) mod dmabuf;
pub(crate) mod drm;
pub(crate) mod exit;
pub(crate) mod fence;
pub(crate) mod global;
pub(crate) mod irq;
pub(crate) mod migrate;
pub(crate) mod mirror;
pub(crate) mod mmap;
pub(crate) mod numa;
pub(crate) mod pages;
pub(crate) mod pci;
pub(crate) mod physical;
pub(crate) mod pid;
mod pile;
pub(crate) mod power;
pub(crate) mod ptrace;
pub(crate) mod random;
pub(crate) mod resv;
pub(crate) mod runs;
pub(crate) mod syncobj;
pub(crate) mod sysfs;
pub(crate) mod task;
pub(crate) mod trace;
pub(crate) mod user;
pub(crate) mod walk;
pub(crate) mod work;

use kernel::{bindings, device::Device};

/// `Device` is a transparent `struct device`, but keeps the cast to itself.
fn raw_device(device: &Device) -> *mut bindings::device {
    core::ptr::from_ref(device).cast_mut().cast()
}

/// This module, as the owner of what it registers.
const fn this_module() -> *mut bindings::module {
    extern "C" {
        static mut __this_module: bindings::module;
    }
    &raw mut __this_module
}
