// SPDX-License-Identifier: GPL-2.0

//! USERPTR: ranges of a process's own memory that are buffers. The kernel stays free to move, swap
//! and unmap their pages, while the [`Tracker`] keeps the queues from them.

use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Full, Relaxed},
        Arc,
    },
};

use super::tracker::{Reserved, Tracker};
use crate::{
    log::reject,
    logic::va::PAGE_SIZE,
    sys::{
        mirror::{Cause, Holes, Mirror, Need, Observer, Request},
        task,
    },
    usage,
};

/// The user's range behind a buffer.
pub(super) type UserRange = Pin<KBox<Mirror<Watcher>>>;

/// A range of the calling process that is to become a buffer.
pub(crate) struct UserRequest {
    /// The argument that gave `start`, for messages.
    pub(crate) field: &'static str,
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) writable: bool,
    pub(crate) holes: Holes,
}

impl UserRequest {
    /// Starts to follow the range.
    pub(super) fn watch(&self, tracker: &Arc<Tracker>) -> Result<UserRange> {
        let (field, start, size) = (self.field, self.start, self.size);
        let watcher = Watcher {
            _reserved: tracker.reserve(size)?,
            tracker: tracker.clone(),
            key: tracker.new_key(),
            writable: self.writable,
            in_use: AtomicFlag::new(false),
        };
        if start == 0 || start % PAGE_SIZE != 0 {
            Err(reject!(EINVAL, "{field} {start:#x} is not a page"))
        } else if !task::is_user_range(start, size as usize) {
            Err(reject!(EFAULT, "{field} {start:#x} is no user address"))
        } else {
            Mirror::new(start..start.saturating_add(size), watcher)
        }
    }
}

/// Tells a process's tracker about one range.
pub(crate) struct Watcher {
    tracker: Arc<Tracker>,
    /// What the tracker knows it by.
    pub(super) key: u64,
    pub(super) writable: bool,
    /// A GPU may have the range mapped. While none has, its pages may go unannounced.
    in_use: AtomicFlag,
    _reserved: Reserved,
}

impl Watcher {
    /// Says whether a GPU has, or is about to have, the range mapped.
    pub(super) fn set_in_use(&self, in_use: bool) {
        self.in_use.xchg(in_use, Full);
    }

    /// How the range's pages are looked up. A buffer's are always in RAM.
    pub(super) fn request(&self, holes: Holes) -> Request {
        Request {
            need: Need::to_access(self.writable),
            holes,
            device: None,
        }
    }
}

impl Observer for Watcher {
    fn prepare(&self, _: Range<u64>, asked: bool) {
        if self.in_use.load(Relaxed) {
            self.tracker.await_timeslice(asked);
        }
    }

    fn invalidate(&self, _: Range<u64>, cause: Cause) {
        match cause {
            _ if !self.in_use.load(Relaxed) => {}
            Cause::Release => self.tracker.end(),
            _ => {
                usage::USERPTR_INVALIDATIONS.increment();
                self.tracker.note(self.key);
            }
        }
    }
}
