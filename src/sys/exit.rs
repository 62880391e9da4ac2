// SPDX-License-Identifier: GPL-2.0

//! Values that last as long as an address space, which ends by exit, exec or kill.
//!
//! The exit then waits for an SRCU grace period, which is expedited only if no other is under way.
//! Putting a notifier starts one, so that is done later, for many notifiers at once.

use core::{cell::UnsafeCell, ops::Deref, ptr};
use kernel::{
    bindings, container_of,
    mm::{Mm, MmWithUser, MmWithUserAsync},
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc,
    },
    time::Msecs,
    types::Opaque,
};

use super::{
    global::Published,
    pile::{Link, Pile},
    task::despite_signals,
    this_module,
    work::{Work, Worker},
};

/// How long a subscription that has ended waits for others to be put with.
const PUT_DELAY: Msecs = 200;

/// Subscriptions that the kernel has yet to hand back.
static OUTSTANDING: Atomic<usize> = Atomic::new(0);
/// Subscriptions that have been released and not yet put.
static ENDED: Pile = Pile::new();

struct Subscription {
    notifier: Opaque<bindings::mmu_notifier>,
    /// Taken by `release`, because `free` may not sleep and so may not drop it.
    action: Option<KBox<dyn Fn() + Send>>,
    link: Link,
}

impl Subscription {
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
        // SAFETY: By the caller's promise, the notifier is that of a live subscription.
        let this = unsafe { container_of!(Opaque::cast_from(notifier), Self, notifier) }.cast_mut();
        // SAFETY: The subscription lives until it is put, and nothing else uses `action`.
        if let Some(action) = unsafe { (*this).action.take() } {
            action();
        }

        // SAFETY: The subscription lives until it is put, which is after it has left the pile.
        unsafe { ENDED.push(&raw mut (*this).link, PUT_DELAY) };
        // SAFETY: This undoes `on_exit`. `Reaper` keeps the code in place until this has returned.
        unsafe { bindings::module_put(this_module()) };
    }

    /// # Safety
    ///
    /// `notifier` was put by [`put_ended`], and is no longer in use.
    unsafe extern "C" fn free(notifier: *mut bindings::mmu_notifier) {
        // SAFETY: `on_exit` leaked this box.
        drop(unsafe {
            KBox::from_raw(container_of!(Opaque::cast_from(notifier), Self, notifier).cast_mut())
        });
        OUTSTANDING.fetch_sub(1, Release);
    }
}

fn put_ended() {
    for link in ENDED.take() {
        // SAFETY: `release` added the link of a subscription, which is now ours to put.
        unsafe {
            bindings::mmu_notifier_put((*container_of!(link, Subscription, link)).notifier.get());
        }
    }
}

/// Runs `action` once, when the last user of `mm` leaves, before its pages are freed. It may sleep.
///
/// The module cannot be unloaded until then.
fn on_exit(mm: &MmWithUser, action: impl Fn() + Send + 'static) -> Result {
    let operations: &'static bindings::mmu_notifier_ops = &Subscription::OPERATIONS;
    let subscription = Subscription {
        notifier: Opaque::new(bindings::mmu_notifier {
            ops: operations,
            ..pin_init::zeroed()
        }),
        action: Some(KBox::new(action, GFP_KERNEL)?),
        link: Link::new(),
    };
    let subscription = KBox::new(subscription, GFP_KERNEL)?;

    // SAFETY: `mm` has a user, which also holds `release` off. The box is leaked on success.
    despite_signals(|| unsafe {
        bindings::mmu_notifier_register(subscription.notifier.get(), mm.as_raw())
    })?;
    KBox::into_raw(subscription);
    OUTSTANDING.add(1, Relaxed);
    // SAFETY: The module is running this code for a caller that holds it.
    unsafe { bindings::__module_get(this_module()) };
    Ok(())
}

/// A value that is dropped when the last user of an address space leaves, however many references
/// to this remain. Its drop may sleep, and runs before the pages are freed.
///
/// # Invariants
///
/// After `new`, `value` is written only once `mm` has no user, which it then never has again.
pub(crate) struct MmLocal<T> {
    mm: ARef<Mm>,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: The value is shared among users of the address space, and dropped by the last of them.
unsafe impl<T: Send + Sync> Sync for MmLocal<T> {}

impl<T: Send + Sync + 'static> MmLocal<T> {
    /// `make` runs only once nothing can fail, so the value is dropped at the exit and no sooner.
    pub(crate) fn new(mm: &MmWithUser, make: impl FnOnce() -> T) -> Result<Arc<Self>> {
        let local = Self {
            mm: ARef::from(&**mm),
            value: UnsafeCell::new(None),
        };
        let local = Arc::new(local, GFP_KERNEL)?;
        let ending = local.clone();
        // SAFETY: Each borrow of the value ends before a user of `mm` does, and none is left.
        on_exit(mm, move || drop(unsafe { (*ending.value.get()).take() }))?;
        // SAFETY: Only the exit has another reference, and `mm` holds that off.
        unsafe { *local.value.get() = Some(make()) };
        Ok(local)
    }

    /// The value, if `mm` is its address space. This takes no lock and no reference.
    pub(crate) fn get<'a>(&'a self, mm: &'a MmWithUser) -> Option<&'a T> {
        if !ptr::eq::<Mm>(&**mm, &*self.mm) {
            return None;
        }
        // SAFETY: The address space has a user for `'a`, so by the type invariant nothing writes.
        unsafe { &*self.value.get() }.as_ref()
    }

    /// Keeps the address space from ending, unless it has, for a short look from outside.
    pub(crate) fn visit(&self) -> Option<impl Deref<Target = T>> {
        let mm = MmWithUser::into_mmput_async(self.mm.mmget_not_zero()?);
        Some(Visit {
            value: self.get(&mm)?,
            _mm: mm,
        })
    }
}

/// # Invariants
///
/// `value` is that of an [`MmLocal`] of `_mm`, which its subscription keeps until `_mm` ends.
struct Visit<T> {
    value: *const T,
    _mm: ARef<MmWithUserAsync>,
}

impl<T> Deref for Visit<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariant.
        unsafe { &*self.value }
    }
}

/// Disposes of subscriptions that have ended. Dropping it waits for the last callbacks to return.
pub(crate) struct Reaper(#[allow(dead_code)] (Published<Work>, Worker));

impl Reaper {
    pub(crate) fn new() -> Result<Self> {
        ENDED
            .start(put_ended, kernel::static_lock_class!())
            .map(Self)
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        put_ended();
        while OUTSTANDING.load(Acquire) != 0 {
            // SAFETY: It can be called from any context that may sleep.
            unsafe { bindings::mmu_notifier_synchronize() };
        }
        // `free` runs with softirqs off, which makes it an RCU reader.
        super::compat::synchronize_rcu();
    }
}
