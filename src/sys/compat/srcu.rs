// SPDX-License-Identifier: GPL-2.0

//! Sleepable RCU, for kernels before 7.3.

use kernel::{
    bindings::{self, srcu_struct},
    error::to_result,
    prelude::*,
    types::{NotThreadSafe, Opaque},
};

extern "C" {
    fn rkfd_init_srcu(srcu: *mut srcu_struct) -> c_int;
    fn rkfd_srcu_read_lock(srcu: *mut srcu_struct) -> c_int;
    fn rkfd_srcu_read_unlock(srcu: *mut srcu_struct, index: c_int);
}

/// # Invariants
///
/// `raw` is initialised.
#[pin_data(PinnedDrop)]
pub(crate) struct Srcu {
    #[pin]
    raw: Opaque<srcu_struct>,
}

// SAFETY: An `srcu_struct` belongs to no thread.
unsafe impl Send for Srcu {}
// SAFETY: It synchronises its users itself.
unsafe impl Sync for Srcu {}

impl Srcu {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            // SAFETY: The slot is valid for writing, and pinned.
            raw <- Opaque::try_ffi_init(|slot| to_result(unsafe { rkfd_init_srcu(slot) })),
        })
    }

    pub(crate) fn read_lock(&self) -> Guard<'_> {
        // SAFETY: By the type invariant.
        let index = unsafe { rkfd_srcu_read_lock(self.raw.get()) };
        Guard {
            srcu: self,
            index,
            _same_task: NotThreadSafe,
        }
    }

    pub(crate) fn synchronize_expedited(&self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::synchronize_srcu_expedited(self.raw.get()) }
    }
}

#[pinned_drop]
impl PinnedDrop for Srcu {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type invariant. Guards borrow this, and there are no callbacks.
        unsafe { bindings::cleanup_srcu_struct(self.raw.get()) }
    }
}

/// A read-side critical section.
pub(crate) struct Guard<'a> {
    srcu: &'a Srcu,
    index: c_int,
    _same_task: NotThreadSafe,
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        // SAFETY: `read_lock` gave this index to this task.
        unsafe { rkfd_srcu_read_unlock(self.srcu.raw.get(), self.index) }
    }
}

macro_rules! new_srcu {
    () => {
        srcu::Srcu::new()
    };
}
pub(crate) use new_srcu;
