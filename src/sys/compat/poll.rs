// SPDX-License-Identifier: GPL-2.0

//! A [`PollCondVar`] that can be dropped without sleeping, for kernels before 7.3.

use core::{ops::Deref, ptr::NonNull};
use kernel::{
    alloc::AllocError,
    bindings,
    prelude::*,
    sync::{poll::PollCondVar, LockClassKey},
    types::Opaque,
};

extern "C" {
    fn rkfd_free_poll_queue(queue: *mut c_void);
}

// So it is its wait queue, and nothing else.
kernel::static_assert!(size_of::<PollCondVar>() == size_of::<bindings::wait_queue_head>());

/// `struct rkfd_poll_queue`.
#[pin_data]
#[repr(C)]
struct Queue {
    #[pin]
    waiters: PollCondVar,
    rcu: Opaque<bindings::callback_head>,
}

/// # Invariants
///
/// This owns the queue, which is pinned in memory from `kmalloc`.
pub(crate) struct PollCondVarBox(NonNull<Queue>);

// SAFETY: This is a box of a `PollCondVar`, which is `Send`.
unsafe impl Send for PollCondVarBox {}
// SAFETY: It gives access only to that, which is `Sync` too.
unsafe impl Sync for PollCondVarBox {}

impl PollCondVarBox {
    pub(crate) fn new(
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> Result<Self, AllocError> {
        let queue = pin_init!(Queue {
            waiters <- PollCondVar::new(name, key),
            rcu: Opaque::uninit(),
        });
        let queue = KBox::pin_init(queue, GFP_KERNEL).map_err(|_| AllocError)?;
        // SAFETY: The queue stays where it is until it is freed.
        let queue = KBox::leak(unsafe { Pin::into_inner_unchecked(queue) });
        // INVARIANT: The box has given it up.
        Ok(Self(queue.into()))
    }
}

impl Deref for PollCondVarBox {
    type Target = PollCondVar;

    fn deref(&self) -> &PollCondVar {
        // SAFETY: By the type invariant.
        unsafe { &self.0.as_ref().waiters }
    }
}

impl Drop for PollCondVarBox {
    fn drop(&mut self) {
        // SAFETY: By the type invariant it is ours to free. The shim does what `PollCondVar`'s own
        // destructor would, but leaves the grace period to RCU.
        unsafe { rkfd_free_poll_queue(self.0.as_ptr().cast()) }
    }
}
