// SPDX-License-Identifier: GPL-2.0

//! Clocks as plain nanoseconds, which `Instant` does not reveal.

use kernel::time::{BootTime, ClockSource, Monotonic};

/// `CLOCK_MONOTONIC`.
pub(crate) fn monotonic_ns() -> u64 {
    Monotonic::ktime_get() as u64
}

/// `CLOCK_MONOTONIC_RAW`.
pub(crate) fn raw_ns() -> u64 {
    // SAFETY: It can be called from any context but NMI.
    unsafe { kernel::bindings::ktime_get_raw() as u64 }
}

/// `CLOCK_BOOTTIME`.
pub(crate) fn boottime_ns() -> u64 {
    BootTime::ktime_get() as u64
}
