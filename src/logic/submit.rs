// SPDX-License-Identifier: GPL-2.0

//! How far the submissions of one ring have come. They are numbered from 1, and end in that order.

use core::ops::RangeInclusive;

/// The most submissions that may be unfinished, and so the most whose outcome is remembered.
pub(crate) const DEPTH: usize = 32;
/// The most that the hardware has at once: one that runs, and one to follow with no gap.
pub(crate) const IN_FLIGHT: usize = 2;

/// What is known of a submission's number.
#[derive(Debug, PartialEq)]
pub(crate) enum Lookup {
    /// It has not been given out.
    Future,
    /// It ended long ago.
    Forgotten,
    Recent(u64),
}

/// The numbers of the latest submissions to have reached each stage.
#[derive(Default)]
pub(crate) struct Progress {
    submitted: u64,
    started: u64,
    ended: u64,
    /// When the oldest that has not ended became the hardware's to run.
    running_since: u64,
}

/// Where a submission is kept, until the one that comes [`DEPTH`] later.
pub(crate) fn slot(number: u64) -> usize {
    number as usize % DEPTH
}

impl Progress {
    /// The number of the next submission, or else that of the one which has to end first.
    pub(crate) fn next(&self) -> Result<u64, u64> {
        match self.submitted - self.ended < DEPTH as u64 {
            true => Ok(self.submitted + 1),
            false => Err(self.ended + 1),
        }
    }

    /// Gives out the number that [`Self::next`] has offered.
    pub(crate) fn submit(&mut self) {
        self.submitted += 1;
    }

    /// The oldest submission that has not ended.
    pub(crate) fn oldest(&self) -> Option<u64> {
        (self.ended < self.submitted).then_some(self.ended + 1)
    }

    /// The submission whose turn it is, if the hardware has room.
    pub(crate) fn startable(&self) -> Option<u64> {
        let has_room = self.started - self.ended < IN_FLIGHT as u64;
        (has_room && self.started < self.submitted).then_some(self.started + 1)
    }

    /// Notes that the [`Self::startable`] submission has gone to the hardware.
    pub(crate) fn start(&mut self, now: u64) {
        if self.started == self.ended {
            self.running_since = now;
        }
        self.started += 1;
    }

    /// Ends the submissions up to the one whose low bits the hardware has `reported`, and returns
    /// them. The submitter can write that word too, so one that names none in flight is ignored.
    pub(crate) fn retire(&mut self, reported: u32, now: u64) -> RangeInclusive<u64> {
        let (first, count) = (
            self.ended + 1,
            u64::from(reported.wrapping_sub(self.ended as u32)),
        );
        if (1..=self.started - self.ended).contains(&count) {
            (self.ended, self.running_since) = (self.ended + count, now);
        }
        first..=self.ended
    }

    /// Ends all submissions, started or not, and returns them.
    pub(crate) fn cancel(&mut self) -> RangeInclusive<u64> {
        let first = self.ended + 1;
        (self.started, self.ended) = (self.submitted, self.submitted);
        first..=self.ended
    }

    /// For how long the hardware has been at one submission. Waiting for fences does not count.
    pub(crate) fn running_time(&self, now: u64) -> u64 {
        match self.started == self.ended {
            true => 0,
            false => now.saturating_sub(self.running_since),
        }
    }

    /// Looks up a number from user space, for which all ones mean the latest.
    pub(crate) fn look_up(&self, number: u64) -> Lookup {
        let number = if number == u64::MAX {
            self.submitted
        } else {
            number
        };
        match self.submitted.checked_sub(number) {
            None => Lookup::Future,
            Some(age) if number == 0 || age >= DEPTH as u64 => Lookup::Forgotten,
            Some(_) => Lookup::Recent(number),
        }
    }
}
