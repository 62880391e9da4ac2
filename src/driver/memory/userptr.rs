// SPDX-License-Identifier: GPL-2.0

//! Buffers in a process's own memory, which the kernel stays free to move, swap and unmap.
//!
//! Before a mapped range loses a page, the notifier takes the process's queues off the hardware
//! and notes the range. Its GPU mappings are stale from then on, but nothing runs that could use
//! them. A little later one pass brings all noted ranges up to date and lets the queues go on.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc, Mutex,
    },
    time::Msecs,
};

use super::{
    buffer::{Contents, Extra},
    statistics,
    storage::Storage,
};
use crate::{
    driver::log::reject,
    gpu::{Client, EvictionTrigger, PauseGuard},
    logic::stale::{Backoff, Stale},
    sys::{
        cgroup::GFP_CHARGED,
        mirror::{Holes, Mirror, Observer},
        pages::total_ram,
        work::Work,
    },
};

/// How long a pass waits for more invalidations, which come in bursts.
const BATCH_DELAY: Msecs = 1;

/// The most bytes that one process may have in all its ranges.
///
/// Their pages are faulted in, and come back whenever they are reclaimed. So a program that
/// allocates until it is refused has to be refused while RAM is left, or the OOM killer ends it.
pub(super) fn limit() -> u64 {
    let ram = total_ram();
    ram - (ram / 4).min((1 << 30) + ram / 64)
}

/// The user's range behind a buffer.
pub(super) type UserRange = Pin<KBox<Mirror<Watcher>>>;

/// Tells a process's tracker about one range.
pub(super) struct Watcher {
    tracker: Arc<Tracker>,
    handle: u64,
    /// Counted in [`Tracker::watched`].
    size: u64,
    /// A GPU may have the range mapped. While none has, its pages may go unannounced.
    in_use: AtomicFlag,
}

impl Observer for Watcher {
    fn invalidate(&self) {
        if self.in_use.load(Relaxed) {
            statistics::USERPTR_INVALIDATIONS.count();
            self.tracker.note(self.handle);
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.tracker.watched.fetch_sub(self.size, Relaxed);
    }
}

struct State {
    stale: Stale,
    /// One for each client while any range is stale. There is always room for them.
    pauses: KVec<PauseGuard>,
    backoff: Backoff,
}

/// What is stale of one process's ranges.
#[pin_data]
pub(super) struct Tracker {
    clients: KVec<Arc<Client>>,
    /// The bytes of all ranges, whether or not they overlap.
    watched: Atomic<u64>,
    /// Asks for a pass.
    pub(super) work: Arc<Work>,
    /// Notifiers take this lock, so its holder never allocates.
    #[pin]
    state: Mutex<State>,
}

impl Tracker {
    pub(super) fn new(clients: KVec<Arc<Client>>) -> Result<Arc<Self>> {
        let pauses = KVec::with_capacity(clients.len(), GFP_CHARGED)?;
        let tracker = try_pin_init!(Self {
            clients,
            watched: Atomic::new(0),
            work: Work::new()?,
            state <- new_mutex!(State { stale: Stale::new(), pauses, backoff: Backoff::new() }),
        });
        Arc::pin_init(tracker, GFP_CHARGED)
    }

    /// Starts to follow a range of the calling process, for the buffer with `handle`.
    ///
    /// `size` is within the [`limit`]. Fails with `ENOMEM` if all ranges together would not be.
    pub(super) fn watch(
        self: &Arc<Self>,
        handle: u64,
        start: u64,
        size: u64,
        writable: bool,
    ) -> Result<UserRange> {
        let others = self.watched.fetch_add(size, Relaxed);
        let watcher = Watcher {
            tracker: self.clone(),
            handle,
            size,
            in_use: AtomicFlag::new(false),
        };
        if others.saturating_add(size) > limit() {
            return Err(reject!(
                ENOMEM,
                "size {} does not fit in RAM beside {} bytes of USERPTR",
                size,
                others
            ));
        }
        Mirror::new(start, size, writable, watcher)
    }

    /// Stops the process's queues until a pass has brought the buffer with `handle` up to date.
    pub(super) fn note(&self, handle: u64) {
        let mut state = self.state.lock();
        if state.pauses.is_empty() {
            statistics::USERPTR_PAUSES.count();
            for client in &self.clients {
                // There is room for one of each.
                let _ = state
                    .pauses
                    .push_within_capacity(client.evict(EvictionTrigger::Userptr));
            }
        }
        if state.stale.is_empty() {
            self.work.run_after(BATCH_DELAY);
        }
        state.stale.insert(handle);
    }

    /// The buffers that a pass has to look at.
    pub(super) fn take_stale(&self) -> Stale {
        core::mem::replace(&mut self.state.lock().stale, Stale::new())
    }

    /// Ends a pass, and resumes the queues if nothing is stale.
    ///
    /// If the pass `failed` or left `holes`, another follows, each time a little later.
    pub(super) fn finish_pass(&self, failed: bool, holes: bool) {
        let mut state = self.state.lock();
        if state.stale.is_empty() {
            state.pauses.clear();
        } else if !failed {
            return self.work.run_after(BATCH_DELAY);
        }
        if failed || holes {
            statistics::USERPTR_RETRIES.count();
            self.work.run_after(state.backoff.next_delay_ms());
        } else {
            state.backoff = Backoff::new();
        }
    }

    /// Lets go of the clients' queues, which have been destroyed.
    pub(super) fn release(&self) {
        self.state.lock().pauses.clear();
    }
}

impl Contents {
    /// The user's range, if the buffer is one.
    pub(super) fn user_range(&self) -> Option<&UserRange> {
        match &self.extra {
            Extra::Range(range) => Some(range),
            _ => None,
        }
    }

    /// Says whether a GPU has, or is about to have, the buffer mapped.
    pub(super) fn set_in_use(&self, in_use: bool) {
        if let Some(range) = self.user_range() {
            range.observer().in_use.xchg(in_use, Full);
        }
    }

    /// Makes all mappings show the pages that the process has now. Returns the bytes it lacks.
    pub(super) fn refresh(&self) -> Result<u64> {
        let Some(range) = self.user_range() else {
            return Ok(0);
        };
        let pages = range.pages(Holes::Skip)?;
        let missing = self.size - pages.size();
        let mut layout = self.layout.lock();
        // Pages that were only write-protected, as by a fork, often come back as they were.
        if !matches!(&*layout.storage, Storage::User(shown) if shown[..] == pages[..]) {
            self.exchange(&mut layout, Storage::User(pages).shared()?, || Ok(()))?;
        }
        Ok(missing)
    }
}
