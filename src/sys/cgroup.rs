// SPDX-License-Identifier: GPL-2.0

//! Charging system memory and device memory to control groups.
//!
//! On a kernel without the controller in question, every charge succeeds.

use core::ptr;
use kernel::{
    alloc::Flags,
    bindings,
    device::Device,
    error::{from_err_ptr, to_result},
    mm::Mm,
    prelude::*,
};

use super::raw_device;

extern "C" {
    fn rkfd_memcg_of(mm: *mut bindings::mm_struct) -> *mut c_void;
    fn rkfd_memcg_put(memcg: *mut c_void);
    fn rkfd_set_active_memcg(memcg: *mut c_void) -> *mut c_void;
    fn rkfd_dmem_register(device: *mut bindings::device, size: u64) -> *mut c_void;
    fn rkfd_dmem_unregister(region: *mut c_void);
    fn rkfd_dmem_charge(region: *mut c_void, size: u64, pool: *mut *mut c_void) -> c_int;
    fn rkfd_dmem_uncharge(pool: *mut c_void, size: u64);
}

/// Charges an allocation to a memory cgroup, and fails rather than kill a process in it.
// SAFETY: `Flags` has the size of its one field, which is a mask like this. It has no constructor.
pub(crate) const GFP_CHARGED: Flags = unsafe {
    core::mem::transmute::<bindings::gfp_t, Flags>(
        bindings::GFP_KERNEL_ACCOUNT
            | bindings::__GFP_NOWARN
            | (1 << bindings::___GFP_RETRY_MAYFAIL_BIT),
    )
};

/// A memory cgroup. It can be charged after its last process has gone.
///
/// # Invariants
///
/// The pointer owns a reference, or is null without the controller.
pub(crate) struct Memcg(*mut c_void);

// SAFETY: The reference can be dropped from any thread.
unsafe impl Send for Memcg {}
// SAFETY: The controller does its own locking.
unsafe impl Sync for Memcg {}

impl Memcg {
    /// The group that the owner of `mm` is in now.
    pub(crate) fn of(mm: &Mm) -> Self {
        // SAFETY: `mm` is valid. The reference that is returned becomes ours.
        Self(unsafe { rkfd_memcg_of(mm.as_raw()) })
    }

    /// Runs `allocate` with what it allocates charged to this group, not the caller's.
    pub(crate) fn scope<T>(&self, allocate: impl FnOnce() -> T) -> T {
        // SAFETY: `self` keeps the group alive while it is the active one.
        let previous = unsafe { rkfd_set_active_memcg(self.0) };
        let result = allocate();
        // SAFETY: Whoever set `previous` still holds it.
        unsafe { rkfd_set_active_memcg(previous) };
        result
    }
}

impl Drop for Memcg {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { rkfd_memcg_put(self.0) };
    }
}

/// A device's memory, as the dmem controller lists it.
///
/// # Invariants
///
/// The pointer is an owned registration, or null without the controller.
pub(crate) struct Region(*mut c_void);

// SAFETY: A region can be unregistered from any thread.
unsafe impl Send for Region {}
// SAFETY: The controller does its own locking.
unsafe impl Sync for Region {}

impl Region {
    /// Registers `size` bytes as `drm/<device>/vram`.
    pub(crate) fn new(device: &Device, size: u64) -> Result<Self> {
        // SAFETY: The device is valid, and its name is copied.
        from_err_ptr(unsafe { rkfd_dmem_register(raw_device(device), size) }).map(Self)
    }

    /// Charges the calling task's group, or fails with `EAGAIN` at its limit.
    pub(crate) fn charge(&self, size: u64) -> Result<Charge> {
        let mut pool = ptr::null_mut();
        // SAFETY: The region is registered.
        to_result(unsafe { rkfd_dmem_charge(self.0, size, &mut pool) })?;
        Ok(Charge { pool, size })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { rkfd_dmem_unregister(self.0) };
    }
}

/// Device memory that counts against a group. It has a reference to its pool, and so may outlive
/// the region.
///
/// # Invariants
///
/// `pool` was charged with `size`, or is null without the controller.
pub(crate) struct Charge {
    pool: *mut c_void,
    size: u64,
}

// SAFETY: A charge can be given back from any thread.
unsafe impl Send for Charge {}
// SAFETY: A shared reference allows nothing.
unsafe impl Sync for Charge {}

impl Drop for Charge {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { rkfd_dmem_uncharge(self.pool, self.size) };
    }
}
