// SPDX-License-Identifier: GPL-2.0

//! The model's log, on standard error. A guest cannot make it grow without bound.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

const MAX_LINES: usize = 2000;

/// Logs a line, unless the same line has been logged before.
macro_rules! report {
    ($($argument:tt)*) => {
        $crate::report::once(format_args!($($argument)*))
    };
}
pub(crate) use report;

/// Like `report!`, for what a working guest causes too. Logged only when asked for.
macro_rules! note {
    ($($argument:tt)*) => {
        if $crate::report::VERBOSE.load(std::sync::atomic::Ordering::Relaxed) {
            $crate::report::report!($($argument)*)
        }
    };
}
pub(crate) use note;

pub static VERBOSE: AtomicBool = AtomicBool::new(false);

/// Makes the log name VM faults, and the registers that the model gives no meaning.
pub fn log_verbosely() {
    VERBOSE.store(true, Ordering::Relaxed);
}

pub fn once(message: Arguments<'_>) {
    static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let mut seen = SEEN.lock();
    if seen.len() >= MAX_LINES || !seen.insert(message.to_string()) {
        return;
    }
    let last = if seen.len() == MAX_LINES {
        " (the log ends here)"
    } else {
        ""
    };
    // The device carries on when nobody reads its log.
    let _ = std::io::stderr().write_all(format!("vgpu: {message}{last}\n").as_bytes());
}
