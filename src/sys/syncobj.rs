// SPDX-License-Identifier: GPL-2.0

//! DRM's sync objects: fences, or timelines of them, that user space knows by handles.
//!
//! The DRM core serves their own ioctls.

use core::ptr::{self, NonNull};
use kernel::{bindings, error::to_result, prelude::*};

use super::{drm::Caller, fence::Fence};

type RawFence = bindings::dma_fence;
type RawFile = bindings::drm_file;

extern "C" {
    fn drm_syncobj_create(result: *mut *mut c_void, flags: u32, fence: *mut RawFence) -> c_int;
    fn drm_syncobj_find(file: *mut RawFile, handle: u32) -> *mut c_void;
    fn drm_syncobj_find_fence(
        file: *mut RawFile,
        handle: u32,
        point: u64,
        flags: u64,
        result: *mut *mut RawFence,
    ) -> c_int;
    fn drm_syncobj_get_handle(file: *mut RawFile, syncobj: *mut c_void, handle: *mut u32) -> c_int;
    fn drm_syncobj_get_fd(syncobj: *mut c_void, descriptor: *mut c_int) -> c_int;
    fn drm_syncobj_replace_fence(syncobj: *mut c_void, fence: *mut RawFence);
    fn drm_syncobj_add_point(
        syncobj: *mut c_void,
        link: *mut c_void,
        fence: *mut RawFence,
        point: u64,
    );
    fn rkfd_syncobj_put(syncobj: *mut c_void);
    fn rkfd_fence_chain_alloc() -> *mut c_void;
    fn rkfd_fence_chain_free(link: *mut c_void);
}

/// A reference to a sync object.
///
/// # Invariants
///
/// The pointer owns a reference.
pub(crate) struct Syncobj(NonNull<c_void>);

impl Syncobj {
    /// Makes one that holds `fence`.
    pub(crate) fn new(fence: &Fence) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: It takes its own reference to the fence.
        to_result(unsafe { drm_syncobj_create(&mut raw, 0, fence.as_raw()) })?;
        NonNull::new(raw).map(Self).ok_or(ENOMEM)
    }

    pub(crate) fn find(caller: &Caller<'_>, handle: u32) -> Option<Self> {
        // SAFETY: The file is open, and any number may be looked up.
        NonNull::new(unsafe { drm_syncobj_find(caller.as_raw(), handle) }).map(Self)
    }

    /// The fence of a handle at `point`, or with zero its latest. `flags` may ask for a wait until
    /// there is one, so no lock may be held.
    pub(crate) fn find_fence(
        caller: &Caller<'_>,
        handle: u32,
        point: u64,
        flags: u32,
    ) -> Result<Fence> {
        let (file, mut raw) = (caller.as_raw(), ptr::null_mut());
        // SAFETY: The file is open. Success gives a reference to a fence.
        unsafe {
            to_result(drm_syncobj_find_fence(
                file,
                handle,
                point,
                flags.into(),
                &mut raw,
            ))?;
            Ok(Fence::from_raw(raw))
        }
    }

    /// Gives the caller a handle.
    pub(crate) fn open(&self, caller: &Caller<'_>) -> Result<u32> {
        let mut handle = 0;
        // SAFETY: The file is open, and takes its own reference.
        to_result(unsafe {
            drm_syncobj_get_handle(caller.as_raw(), self.0.as_ptr(), &mut handle)
        })?;
        Ok(handle)
    }

    /// Gives the caller a descriptor.
    pub(crate) fn install(&self) -> Result<u32> {
        let mut descriptor = 0;
        // SAFETY: The new file takes its own reference.
        to_result(unsafe { drm_syncobj_get_fd(self.0.as_ptr(), &mut descriptor) })?;
        Ok(descriptor as u32)
    }

    /// Readies a `point` of the timeline for a fence, or with zero the object as a whole.
    pub(crate) fn at(self, point: u64) -> Result<SyncPoint> {
        // SAFETY: It only allocates.
        let allocate = || NonNull::new(unsafe { rkfd_fence_chain_alloc() }).ok_or(ENOMEM);
        Ok(SyncPoint {
            link: (point != 0).then(allocate).transpose()?,
            syncobj: self,
            point,
        })
    }
}

impl Drop for Syncobj {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { rkfd_syncobj_put(self.0.as_ptr()) };
    }
}

/// A place in a sync object that can be given a fence without fail.
///
/// # Invariants
///
/// `link` is an owned `dma_fence_chain` that has not been initialised.
pub(crate) struct SyncPoint {
    syncobj: Syncobj,
    point: u64,
    link: Option<NonNull<c_void>>,
}

impl SyncPoint {
    pub(crate) fn set(mut self, fence: &Fence) {
        let (syncobj, fence) = (self.syncobj.0.as_ptr(), fence.as_raw());
        // SAFETY: The object takes over the link, and its own reference to the fence.
        unsafe {
            match self.link.take() {
                Some(link) => drm_syncobj_add_point(syncobj, link.as_ptr(), fence, self.point),
                None => drm_syncobj_replace_fence(syncobj, fence),
            }
        }
    }
}

impl Drop for SyncPoint {
    fn drop(&mut self) {
        if let Some(link) = self.link {
            // SAFETY: By the type invariant.
            unsafe { rkfd_fence_chain_free(link.as_ptr()) };
        }
    }
}
