// SPDX-License-Identifier: GPL-2.0

//! Messages that user space or the device can cause at will, and so have to be rationed.

use kernel::sync::atomic::{Atomic, Relaxed};

use crate::sys::clock;

/// Lets a burst of messages through in each interval.
pub(crate) struct RateLimit {
    interval: Atomic<u64>,
    used: Atomic<u64>,
}

impl RateLimit {
    const INTERVAL_NS: u64 = 5_000_000_000;
    const BURST: u64 = 10;

    /// A limit with nothing used.
    pub(crate) const fn new() -> Self {
        Self {
            interval: Atomic::new(0),
            used: Atomic::new(0),
        }
    }

    /// Whether one more message may be logged now. Any context may ask.
    pub(crate) fn allows(&self) -> bool {
        let interval = clock::monotonic_ns() / Self::INTERVAL_NS;
        if self.interval.xchg(interval, Relaxed) != interval {
            self.used.store(0, Relaxed);
        }
        self.used.fetch_add(1, Relaxed) < Self::BURST
    }
}

/// Runs a logging statement within a limit of its own, so that one flood hides no other message.
macro_rules! ratelimited {
    ($statement:expr) => {{
        static LIMIT: $crate::log::RateLimit = $crate::log::RateLimit::new();
        if LIMIT.allows() {
            $statement;
        }
    }};
}
pub(crate) use ratelimited;

/// Logs what is wrong with the calling process's request, naming the field, and yields `$error`.
macro_rules! reject {
    ($error:expr, $($reason:tt)+) => {{
        let error: ::kernel::error::Error = $error;
        $crate::log::ratelimited!(::kernel::pr_info!(
            "{}: {}\n",
            $crate::sys::task::Identity::current(),
            ::kernel::prelude::fmt!($($reason)+)
        ));
        error
    }};
}
pub(crate) use reject;
