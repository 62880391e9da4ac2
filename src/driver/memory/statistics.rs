// SPDX-License-Identifier: GPL-2.0

//! Counts of what has happened to memory since the module was loaded, shown as `rkfd/memory`.

use kernel::{
    fmt,
    sync::atomic::{Atomic, Relaxed},
};

/// How often something has happened.
pub(super) struct Counter(Atomic<u64>);

impl Counter {
    pub(super) fn count(&self) {
        self.0.add(1, Relaxed);
    }
}

pub(super) static EVICTIONS: Counter = Counter(Atomic::new(0));
pub(super) static RESTORES: Counter = Counter(Atomic::new(0));
pub(super) static USERPTR_INVALIDATIONS: Counter = Counter(Atomic::new(0));
pub(super) static USERPTR_PAUSES: Counter = Counter(Atomic::new(0));
pub(super) static USERPTR_RETRIES: Counter = Counter(Atomic::new(0));

/// Writes a `name value` line for each counter.
pub(crate) fn show(f: &mut fmt::Formatter<'_>) -> fmt::Result {
    [
        ("evictions", &EVICTIONS),
        ("restores", &RESTORES),
        ("userptr_invalidations", &USERPTR_INVALIDATIONS),
        ("userptr_pauses", &USERPTR_PAUSES),
        ("userptr_retries", &USERPTR_RETRIES),
    ]
    .into_iter()
    .try_for_each(|(name, counter)| writeln!(f, "{} {}", name, counter.0.load(Relaxed)))
}
