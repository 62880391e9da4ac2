// SPDX-License-Identifier: GPL-2.0

//! State for callbacks that the kernel gives no context, such as `probe` and `open`.

use core::{marker::PhantomData, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full},
        rcu, Arc, ArcBorrow,
    },
};

/// A static that holds a value while the module is loaded, and unlike `SetOnce` drops it after.
///
/// # Invariants
///
/// The pointer is null or owns a reference from [`Arc::into_raw`], which is given up only an RCU
/// grace period after it is cleared.
pub(crate) struct Global<T>(Atomic<*mut c_void>, PhantomData<Arc<T>>);

impl<T: Send + Sync> Global<T> {
    /// An empty slot.
    pub(crate) const fn new() -> Self {
        Self(Atomic::new(ptr::null_mut()), PhantomData)
    }

    /// Fills the slot until the result is dropped.
    pub(crate) fn publish(&'static self, value: Arc<T>) -> Published<T> {
        self.replace(Arc::into_raw(value));
        Published(self)
    }

    /// The value, or `ENODEV` if there is none.
    pub(crate) fn get(&self) -> Result<Arc<T>> {
        let _reader = rcu::read_lock();
        let value = self.0.load(Acquire);
        if value.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: By the type invariant, the reference lasts while the read lock is held.
        Ok(unsafe { ArcBorrow::from_raw(value.cast::<T>()) }.into())
    }

    fn replace(&self, new: *const T) {
        let old = self.0.xchg(new.cast_mut().cast(), Full);
        if !old.is_null() {
            super::compat::synchronize_rcu();
            // SAFETY: By the type invariant `old` owned a reference, and no reader still sees it.
            drop(unsafe { Arc::from_raw(old.cast::<T>()) });
        }
    }
}

/// Empties a [`Global`] when dropped.
pub(crate) struct Published<T: Send + Sync + 'static>(&'static Global<T>);

impl<T: Send + Sync> Drop for Published<T> {
    fn drop(&mut self) {
        self.0.replace(ptr::null());
    }
}
