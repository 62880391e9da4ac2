// SPDX-License-Identifier: GPL-2.0

//! `dma_fence`: the end of a piece of work, which any driver and any process can wait for.

use core::ptr::{self, NonNull};
use kernel::{
    bindings, container_of,
    fs::{
        file::{flags, FileDescriptorReservation},
        File,
    },
    prelude::*,
    sync::{aref::ARef, Arc},
    time::{msecs_to_jiffies, Msecs},
    types::Opaque,
};

use super::{cgroup::GFP_CHARGED, clock::monotonic_ns, compat::cancelled, drm::Table, work::Work};

type Raw = bindings::dma_fence;

extern "C" {
    fn rkfd_fence_get(fence: *mut Raw);
    fn rkfd_fence_put(fence: *mut Raw);
    fn rkfd_fence_set_error(fence: *mut Raw, error: c_int);
    fn rkfd_sync_file_create(fence: *mut Raw) -> *mut bindings::file;
}

/// Without `wait` and `release`, a fence that has signalled no longer refers to the module.
static OPERATIONS: Table<bindings::dma_fence_ops> = Table(bindings::dma_fence_ops {
    get_driver_name: Some(name),
    get_timeline_name: Some(name),
    ..pin_init::zeroed()
});

extern "C" fn name(_: *mut Raw) -> *const c_char {
    c"rkfd".as_char_ptr()
}

/// When a wait gives up, in nanoseconds of the monotonic clock. From 2^63 on it never does.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(pub(crate) u64);

impl Deadline {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(super) fn jiffies_left(self) -> c_long {
        let left = self.0.saturating_sub(monotonic_ns()).div_ceil(1_000_000);
        Msecs::try_from(left).map_or(c_long::MAX, |left| msecs_to_jiffies(left) as c_long)
    }
}

/// Whether a wait that returned `result` ended in time.
pub(super) fn in_time(result: c_long) -> Result<bool> {
    match result {
        ..0 => Err(Error::from_errno(result as c_int)),
        left => Ok(left != 0),
    }
}

/// A reference to a fence of any driver.
///
/// # Invariants
///
/// The pointer owns a reference.
#[derive(PartialEq)]
#[repr(transparent)]
pub(crate) struct Fence(NonNull<Raw>);

// SAFETY: The last reference can be dropped from any thread.
unsafe impl Send for Fence {}
// SAFETY: A fence does its own locking.
unsafe impl Sync for Fence {}

impl Fence {
    /// # Safety
    ///
    /// `raw` is a fence, of which the caller gives up a reference.
    pub(super) unsafe fn from_raw(raw: *mut Raw) -> Self {
        // SAFETY: By the caller's promise.
        Self(unsafe { NonNull::new_unchecked(raw) })
    }

    pub(super) fn as_raw(&self) -> *mut Raw {
        self.0.as_ptr()
    }

    /// A fence that has signalled.
    pub(crate) fn done() -> Self {
        // SAFETY: It returns a new reference to a static fence.
        unsafe { Self::from_raw(bindings::dma_fence_get_stub()) }
    }

    pub(crate) fn timeline(&self) -> Timeline {
        // SAFETY: By the type invariant, and the field never changes.
        Timeline(unsafe { (*self.as_raw()).context })
    }

    /// How the work has ended, if it has.
    pub(crate) fn outcome(&self) -> Option<Result> {
        // SAFETY: By the type invariant.
        match unsafe { bindings::dma_fence_get_status(self.as_raw()) } {
            0 => None,
            1.. => Some(Ok(())),
            error => Some(Err(Error::from_errno(error))),
        }
    }

    pub(crate) fn is_signalled(&self) -> bool {
        self.outcome().is_some()
    }

    /// Returns whether it has signalled by `deadline`. A signal ends the wait with `ERESTARTSYS`.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<bool> {
        let left = deadline.jiffies_left();
        // SAFETY: By the type invariant.
        in_time(unsafe { bindings::dma_fence_wait_timeout(self.as_raw(), true, left) })
    }

    /// As [`Self::wait`], for a time so short that signals can wait too.
    pub(crate) fn wait_briefly(&self, time: Msecs) -> bool {
        let time = msecs_to_jiffies(time) as c_long;
        // SAFETY: By the type invariant.
        unsafe { bindings::dma_fence_wait_timeout(self.as_raw(), false, time) > 0 }
    }

    /// As [`Self::wait`], for the first of `fences`. Returns its index.
    pub(crate) fn wait_for_any(fences: &[Self], deadline: Deadline) -> Result<Option<usize>> {
        let count = u32::try_from(fences.len()).ok().filter(|&count| count != 0);
        let (count, left, mut first) = (count.ok_or(EINVAL)?, deadline.jiffies_left(), 0);
        let array = fences.as_ptr().cast_mut().cast();
        // SAFETY: `Fence` is a transparent pointer, and the array is only read.
        let result =
            unsafe { bindings::dma_fence_wait_any_timeout(array, count, true, left, &mut first) };
        Ok(in_time(result)?.then_some(first as usize))
    }

    /// Gives the caller the descriptor of a new `sync_file`.
    pub(crate) fn install(&self) -> Result<u32> {
        let reservation = FileDescriptorReservation::get_unused_fd_flags(flags::O_CLOEXEC)?;
        let descriptor = reservation.reserved_fd();
        // SAFETY: The file takes its own reference to the fence.
        let file = NonNull::new(unsafe { rkfd_sync_file_create(self.as_raw()) }).ok_or(ENOMEM)?;
        // SAFETY: `File` is transparent, and this is the only reference to the new file.
        reservation.fd_install(unsafe { ARef::from_raw(file.cast::<File>()) });
        Ok(descriptor)
    }
}

impl Clone for Fence {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant.
        unsafe { rkfd_fence_get(self.as_raw()) };
        Self(self.0)
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { rkfd_fence_put(self.as_raw()) };
    }
}

/// What C calls a fence's context. Its fences signal in the order of their numbers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Timeline(u64);

impl Timeline {
    pub(crate) fn new() -> Self {
        // SAFETY: It only counts.
        Self(unsafe { bindings::dma_fence_context_alloc(1) })
    }
}

/// The right and the duty to signal a fence. Dropping it does so, with `ECANCELED`.
///
/// # Invariants
///
/// Nothing else signals the fence.
pub(crate) struct Signaller(Fence);

impl Signaller {
    pub(crate) fn new(timeline: Timeline, number: u64) -> Result<Self> {
        let raw = KBox::into_raw(KBox::<Raw>::new_uninit(GFP_CHARGED | __GFP_ZERO)?).cast();
        // SAFETY: The fence is at the start of memory from `kmalloc`, as `dma_fence_free` needs.
        // With no lock given it uses its own, and it starts with one reference.
        Ok(Self(unsafe {
            bindings::dma_fence_init64(raw, &OPERATIONS.0, ptr::null_mut(), timeline.0, number);
            Fence::from_raw(raw)
        }))
    }

    pub(crate) fn fence(&self) -> &Fence {
        &self.0
    }

    /// Signals the fence, unless that has been done. This neither sleeps nor allocates.
    pub(crate) fn signal(&mut self, outcome: Result) {
        if self.0.is_signalled() {
            return;
        }
        // SAFETY: By the type invariant, the fence cannot signal before its error is set.
        unsafe {
            if let Err(error) = outcome {
                rkfd_fence_set_error(self.0.as_raw(), error.to_errno());
            }
            bindings::dma_fence_signal(self.0.as_raw());
        }
    }
}

impl Drop for Signaller {
    fn drop(&mut self) {
        self.signal(Err(cancelled()));
    }
}

struct Callback {
    inner: Opaque<bindings::dma_fence_cb>,
    work: Arc<Work>,
}

/// Has a [`Work`] run when a fence signals.
///
/// # Invariants
///
/// `callback` is on no list but that of `fence`.
pub(crate) struct FenceWatch {
    callback: Pin<KBox<Callback>>,
    fence: Option<Fence>,
}

// SAFETY: A callback can be added and removed from any thread.
unsafe impl Send for FenceWatch {}

impl FenceWatch {
    pub(crate) fn new(work: &Arc<Work>) -> Result<Self> {
        let (inner, work) = (Opaque::uninit(), work.clone());
        let callback = KBox::pin(Callback { inner, work }, GFP_CHARGED)?;
        Ok(Self {
            callback,
            fence: None,
        })
    }

    /// Watches `fence` in place of any other. Returns `false` if it has signalled already.
    pub(crate) fn watch(&mut self, fence: &Fence) -> bool {
        self.stop();
        let callback = self.callback.inner.get();
        // SAFETY: The callback is pinned and on no list, and is removed before it is freed.
        if unsafe { bindings::dma_fence_add_callback(fence.as_raw(), callback, Some(Self::run)) }
            == 0
        {
            self.fence = Some(fence.clone());
        }
        self.fence.is_some()
    }

    fn stop(&mut self) {
        if let Some(fence) = self.fence.take() {
            // SAFETY: The callback was added to this fence, whose lock it runs under.
            unsafe {
                bindings::dma_fence_remove_callback(fence.as_raw(), self.callback.inner.get())
            };
        }
    }

    /// # Safety
    ///
    /// `callback` is that of a live [`Callback`].
    unsafe extern "C" fn run(_: *mut Raw, callback: *mut bindings::dma_fence_cb) {
        // SAFETY: By the caller's promise.
        unsafe { &*container_of!(Opaque::cast_from(callback), Callback, inner) }
            .work
            .run_now();
    }
}

impl Drop for FenceWatch {
    fn drop(&mut self) {
        self.stop();
    }
}
