// SPDX-License-Identifier: GPL-2.0

//! A spinlock that keeps interrupts off, for kernels before 7.3.

use kernel::{
    bindings::{lock_class_key, spinlock_t},
    prelude::*,
    sync::lock::{spinlock::SpinLockBackend, Backend, Lock},
};

extern "C" {
    fn rkfd_spin_lock_irqsave(lock: *mut spinlock_t) -> c_ulong;
    fn rkfd_spin_trylock_irqsave(lock: *mut spinlock_t, flags: &mut c_ulong) -> bool;
    fn rkfd_spin_unlock_irqrestore(lock: *mut spinlock_t, flags: c_ulong);
}

/// Each guard restores the interrupt flag that it found, so nested ones must go in reverse order.
pub(crate) type SpinLockIrq<T> = Lock<T, IrqSaveBackend>;

/// The backend of [`SpinLockIrq`].
pub(crate) struct IrqSaveBackend;

// SAFETY: A `spinlock_t` has one holder at a time, and `relock` takes it as `lock` does.
unsafe impl Backend for IrqSaveBackend {
    type State = spinlock_t;
    type GuardState = c_ulong;

    unsafe fn init(lock: *mut spinlock_t, name: *const c_char, key: *mut lock_class_key) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    unsafe fn lock(lock: *mut spinlock_t) -> c_ulong {
        // SAFETY: The caller has initialised the lock.
        unsafe { rkfd_spin_lock_irqsave(lock) }
    }

    unsafe fn try_lock(lock: *mut spinlock_t) -> Option<c_ulong> {
        let mut flags = 0;
        // SAFETY: The caller has initialised the lock.
        unsafe { rkfd_spin_trylock_irqsave(lock, &mut flags) }.then_some(flags)
    }

    unsafe fn unlock(lock: *mut spinlock_t, flags: &c_ulong) {
        // SAFETY: The caller holds the lock, and taking it gave `flags`.
        unsafe { rkfd_spin_unlock_irqrestore(lock, *flags) }
    }

    unsafe fn assert_is_held(lock: *mut spinlock_t) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::assert_is_held(lock) }
    }
}

/// Initialises a [`SpinLockIrq`] with a lock class of its own.
macro_rules! new_spinlock_irq {
    ($value:expr) => {
        kernel::sync::lock::Lock::new(
            $value,
            kernel::optional_name!(),
            kernel::static_lock_class!(),
        )
    };
}
pub(crate) use new_spinlock_irq;
