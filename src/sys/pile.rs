// SPDX-License-Identifier: GPL-2.0

//! Things that end in a callback which cannot dispose of them, and wait for a worker that can.

use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        LockClassKey,
    },
    time::Msecs,
};

use super::{
    global::{Global, Published},
    work::{Work, Worker},
};

/// The field by which a thing lies on a [`Pile`].
pub(super) struct Link(*mut Link);

impl Link {
    pub(super) const fn new() -> Self {
        Self(ptr::null_mut())
    }
}

/// A stack that any context may add to.
///
/// # Invariants
///
/// `top` is null or a link that the pile owns, and so is what each such link points at.
pub(super) struct Pile {
    top: Atomic<*mut c_void>,
    work: Global<Work>,
}

impl Pile {
    pub(super) const fn new() -> Self {
        Self {
            top: Atomic::new(ptr::null_mut()),
            work: Global::new(),
        }
    }

    /// Runs `dispose` after each addition, while the result lives.
    pub(super) fn start(
        &'static self,
        dispose: fn(),
        class: Pin<&'static LockClassKey>,
    ) -> Result<(Published<Work>, Worker)> {
        let work = Work::of_class(class)?;
        let worker = Worker::start(&work, dispose)?;
        Ok((self.work.publish(work), worker))
    }

    /// Adds a thing, which is disposed of within `delay`.
    ///
    /// # Safety
    ///
    /// `link` stays valid, and nothing else uses it, until [`Self::take`] has returned it.
    pub(super) unsafe fn push(&self, link: *mut Link, delay: Msecs) {
        let mut top = self.top.load(Relaxed);
        loop {
            // SAFETY: By the caller's promise.
            unsafe { (*link).0 = top.cast() };
            match self.top.cmpxchg(top, link.cast(), Release) {
                Ok(_) => break,
                Err(newer) => top = newer,
            }
        }
        if let Ok(work) = self.work.get() {
            work.run_unless_due(delay);
        }
    }

    /// Takes all that is there. Each link is returned once, and is then the caller's.
    pub(super) fn take(&self) -> impl Iterator<Item = *mut Link> {
        let mut next = self.top.xchg(ptr::null_mut(), Acquire).cast::<Link>();
        core::iter::from_fn(move || {
            let link = next;
            // SAFETY: By the type invariant, as the link has not been returned yet.
            next = unsafe { link.as_ref() }?.0;
            Some(link)
        })
    }

    /// Waits until all that has been added is disposed of.
    pub(super) fn flush(&self) {
        if let Ok(work) = self.work.get() {
            work.flush();
        }
    }
}
