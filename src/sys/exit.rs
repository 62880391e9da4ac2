// SPDX-License-Identifier: GPL-2.0

//! Notice that an address space is going away, by exit, exec or kill.

use kernel::{
    bindings, container_of,
    error::to_result,
    mm::MmWithUser,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        rcu,
    },
    types::Opaque,
};

use super::this_module;

/// Subscriptions that the kernel has yet to hand back.
static OUTSTANDING: Atomic<usize> = Atomic::new(0);

struct Subscription<F> {
    notifier: Opaque<bindings::mmu_notifier>,
    /// Taken by `release`, because `free` may not sleep and so may not drop it.
    action: Option<F>,
}

impl<F: FnOnce() + Send + 'static> Subscription<F> {
    const OPERATIONS: bindings::mmu_notifier_ops = bindings::mmu_notifier_ops {
        release: Some(Self::release),
        free_notifier: Some(Self::free),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `notifier` was registered by [`on_exit`], and this is the only call for it.
    unsafe extern "C" fn release(
        notifier: *mut bindings::mmu_notifier,
        _: *mut bindings::mm_struct,
    ) {
        // SAFETY: The subscription lives until `free`, and nothing else uses `action`.
        let action = unsafe {
            (*container_of!(
                notifier.cast::<Opaque<bindings::mmu_notifier>>(),
                Self,
                notifier
            ))
            .action
            .take()
        };
        if let Some(action) = action {
            action();
        }
        // SAFETY: These undo `on_exit`. `Drain` keeps the code in place until this has returned.
        unsafe {
            bindings::mmu_notifier_put(notifier);
            bindings::module_put(this_module().as_ptr());
        }
    }

    /// # Safety
    ///
    /// `notifier` was put by [`Self::release`], and is no longer in use.
    unsafe extern "C" fn free(notifier: *mut bindings::mmu_notifier) {
        // SAFETY: `on_exit` leaked this box.
        drop(unsafe {
            KBox::from_raw(container_of!(
                notifier.cast::<Opaque<bindings::mmu_notifier>>(),
                Self,
                notifier
            ))
        });
        OUTSTANDING.fetch_sub(1, Release);
    }
}

/// Runs `action` when the last user of `mm` leaves, before its pages are freed. It may sleep.
///
/// The module cannot be unloaded until then.
pub(crate) fn on_exit<F: FnOnce() + Send + 'static>(mm: &MmWithUser, action: F) -> Result {
    let operations: &'static bindings::mmu_notifier_ops = &Subscription::<F>::OPERATIONS;
    let notifier = Opaque::new(bindings::mmu_notifier {
        ops: operations,
        ..pin_init::zeroed()
    });
    let subscription = KBox::new(
        Subscription {
            notifier,
            action: Some(action),
        },
        GFP_KERNEL,
    )?;

    // SAFETY: `mm` has a user, which also holds `release` off. The box is leaked on success.
    to_result(unsafe {
        bindings::mmu_notifier_register(subscription.notifier.get(), mm.as_raw())
    })?;
    KBox::into_raw(subscription);
    OUTSTANDING.add(1, Relaxed);
    // SAFETY: The module is running this code for a caller that holds it.
    unsafe { bindings::__module_get(this_module().as_ptr()) };
    Ok(())
}

/// Held by the module, so that unloading waits for the last callbacks to return.
pub(crate) struct Drain;

impl Drop for Drain {
    fn drop(&mut self) {
        while OUTSTANDING.load(Acquire) != 0 {
            // SAFETY: It can be called from any context that may sleep.
            unsafe { bindings::mmu_notifier_synchronize() };
        }
        // `free` runs with softirqs off, which makes it an RCU reader.
        rcu::synchronize_rcu();
    }
}
