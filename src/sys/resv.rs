// SPDX-License-Identifier: GPL-2.0

//! `dma_resv`: the fences of the work that uses a buffer, as all drivers and processes see them.

use kernel::{bindings, error::to_result, prelude::*, types::Opaque};

use super::fence::{in_time, Deadline, Fence};

type Raw = bindings::dma_resv;
type Ticket = bindings::ww_acquire_ctx;

extern "C" {
    fn rkfd_resv_ticket_init(ticket: *mut Ticket);
    fn rkfd_resv_ticket_fini(ticket: *mut Ticket);
    fn rkfd_resv_lock(resv: *mut Raw, ticket: *mut Ticket, contended: bool) -> c_int;
    fn rkfd_resv_unlock(resv: *mut Raw);
}

/// The fences that a writer has to wait for.
const ALL_USERS: bindings::dma_resv_usage = bindings::dma_resv_usage_DMA_RESV_USAGE_READ;

/// A buffer's reservation object.
#[pin_data(PinnedDrop)]
#[repr(transparent)]
pub(crate) struct Resv {
    #[pin]
    inner: Opaque<Raw>,
}

// SAFETY: It can be dropped from any thread.
unsafe impl Send for Resv {}
// SAFETY: It is read under RCU, and written under its own lock.
unsafe impl Sync for Resv {}

impl Resv {
    pub(crate) fn new() -> impl PinInit<Self> {
        // SAFETY: `slot` is valid and pinned.
        pin_init!(Self { inner <- Opaque::ffi_init(|slot| unsafe { bindings::dma_resv_init(slot) }) })
    }

    pub(super) fn as_raw(&self) -> *mut Raw {
        self.inner.get()
    }

    /// Returns whether all readers and writers have ended by `deadline`, unless a signal comes.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<bool> {
        let left = deadline.jiffies_left() as c_ulong;
        // SAFETY: The object is initialised.
        in_time(unsafe { bindings::dma_resv_wait_timeout(self.as_raw(), ALL_USERS, true, left) })
    }

    /// Calls `visit` for each unfinished reader and writer. Unless the object is locked, it may see
    /// one twice.
    pub(crate) fn try_for_each_user(&self, mut visit: impl FnMut(Fence) -> Result) -> Result {
        let mut cursor = bindings::dma_resv_iter {
            obj: self.as_raw(),
            usage: ALL_USERS,
            ..pin_init::zeroed()
        };
        // SAFETY: The cursor is as `dma_resv_iter_begin` leaves it. It owns a reference to the
        // present fence, which it drops at the next step, and which is dropped here at the end.
        unsafe {
            let mut raw = bindings::dma_resv_iter_first_unlocked(&mut cursor);
            while !raw.is_null() {
                let present = Fence::from_raw(raw);
                visit(present.clone())?;
                core::mem::forget(present);
                raw = bindings::dma_resv_iter_next_unlocked(&mut cursor);
            }
        }
        Ok(())
    }

    /// Runs `action` with all these locked, and with room in each for one more fence.
    pub(crate) fn lock_all<T>(
        mut all: KVVec<&Self>,
        action: impl FnOnce(Locked<'_>) -> Result<T>,
    ) -> Result<T> {
        let ticket = Opaque::uninit();
        // SAFETY: The ticket stays in its place until it is finished, with all its locks dropped.
        // Fences are reserved under those locks.
        unsafe {
            rkfd_resv_ticket_init(ticket.get());
            let result = lock(&mut all, ticket.get()).and_then(|()| {
                let reserve =
                    |resv: &&Self| to_result(bindings::dma_resv_reserve_fences(resv.as_raw(), 1));
                let result = (all.iter().try_for_each(reserve)).and_then(|()| action(Locked(&all)));
                unlock(&all);
                result
            });
            rkfd_resv_ticket_fini(ticket.get());
            result
        }
    }
}

/// Locks all or none. It may change their order, and removes those that are there twice.
///
/// # Safety
///
/// `ticket` is initialised and holds no lock.
unsafe fn lock(all: &mut KVVec<&Resv>, ticket: *mut Ticket) -> Result {
    let (mut held, mut contended) = (0, false);
    while let Some(next) = all.get(held) {
        // SAFETY: By the caller's promise. After contention nothing is held.
        let result = unsafe { rkfd_resv_lock(next.as_raw(), ticket, contended) };
        contended = result == -(bindings::EDEADLK as c_int);
        if result == 0 {
            held += 1;
        } else if result == -(bindings::EALREADY as c_int) {
            let last = all.len() - 1;
            all.swap(held, last);
            all.truncate(last);
        } else {
            // SAFETY: These have been locked.
            unsafe { unlock(&all[..held]) };
            if !contended {
                return to_result(result);
            }
            // An older ticket has this one, so it has to be waited for first.
            all.swap(0, core::mem::take(&mut held));
        }
    }
    Ok(())
}

/// # Safety
///
/// The calling task has locked each.
unsafe fn unlock(all: &[&Resv]) {
    for resv in all {
        // SAFETY: By the caller's promise.
        unsafe { rkfd_resv_unlock(resv.as_raw()) };
    }
}

#[pinned_drop]
impl PinnedDrop for Resv {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `new` initialised it, and it has no other user.
        unsafe { bindings::dma_resv_fini(self.as_raw()) };
    }
}

/// Reservation objects that are locked.
///
/// # Invariants
///
/// Each has room for one more fence.
pub(crate) struct Locked<'a>(&'a [&'a Resv]);

impl Locked<'_> {
    /// Makes `fence` that of a writer of each buffer.
    pub(crate) fn add_writer(self, fence: &Fence) {
        let usage = bindings::dma_resv_usage_DMA_RESV_USAGE_WRITE;
        for resv in self.0 {
            // SAFETY: By the type invariant.
            unsafe { bindings::dma_resv_add_fence(resv.as_raw(), fence.as_raw(), usage) };
        }
    }
}
