// SPDX-License-Identifier: GPL-2.0

//! Waiting for the device without mistaking a slow host for a hang.
//!
//! Under a hypervisor either side can stand still for any length of time. A [`Timeout`] therefore
//! counts only time in which this side was looking and the device was answering on the bus.

use kernel::{
    processor::cpu_relax,
    time::{delay::fsleep, Delta},
};

use super::hardware::Hardware;
use crate::sys::clock;

/// Milliseconds in nanoseconds.
pub(super) const fn ms(milliseconds: u32) -> u64 {
    milliseconds as u64 * 1_000_000
}

/// The time that the device has had for something.
#[derive(Default)]
pub(super) struct Timeout {
    counted: u64,
    last_look: Option<u64>,
}

impl Timeout {
    /// Any more between two looks means that this CPU stood still.
    const LONGEST_GAP: u64 = ms(20);

    /// Counts the time since the last call, and returns the sum in nanoseconds.
    pub(super) fn elapsed(&mut self, hardware: &Hardware) -> u64 {
        let (now, before) = (clock::monotonic_ns(), self.counted);
        let gap = now.saturating_sub(self.last_look.replace(now).unwrap_or(now));
        self.counted += gap.min(Self::LONGEST_GAP);
        if self.counted / Self::LONGEST_GAP != before / Self::LONGEST_GAP {
            // If the device stands still, this makes the CPU do so too.
            hardware.flush();
        }
        self.counted
    }
}

/// The pace of a loop that polls the device: the longer it has gone on, the longer it sleeps.
pub(super) struct Backoff(u64);

impl Backoff {
    /// The command processor usually answers within this time, too soon for a sleep to pay.
    const SPIN_NS: u64 = 300_000;

    pub(super) fn new() -> Self {
        Self(clock::monotonic_ns())
    }

    /// The nanoseconds since the loop began.
    pub(super) fn elapsed(&self) -> u64 {
        clock::monotonic_ns().saturating_sub(self.0)
    }

    /// Whether it is still too early to sleep, or to suspect a hang.
    pub(super) fn spins(&self) -> bool {
        self.elapsed() < Self::SPIN_NS
    }

    pub(super) fn spin_or_sleep(&self) {
        if self.spins() {
            cpu_relax();
        } else {
            self.sleep();
        }
    }

    fn sleep(&self) {
        let pause = (self.elapsed() / 8).clamp(30_000, ms(2));
        fsleep(Delta::from_nanos(pause as i64));
    }
}

/// Sleeps until `done`, or gives `false` once the device has had `limit` nanoseconds for it.
pub(super) fn poll(hardware: &Hardware, limit: u64, done: impl Fn() -> bool) -> bool {
    let (backoff, mut timeout) = (Backoff::new(), Timeout::default());
    while !done() {
        if timeout.elapsed(hardware) > limit {
            return false;
        }
        backoff.sleep();
    }
    true
}
