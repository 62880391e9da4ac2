// SPDX-License-Identifier: GPL-2.0

//! Ranges of a process's own memory, which the kernel stays free to move, swap and unmap.
//!
//! Before a mapped range loses a page, the notifier takes the process's queues off the hardware
//! and notes the range. Its GPU mappings are stale from then on, but nothing runs that could use
//! them. A little later one pass brings all noted ranges up to date and lets the queues go on.

use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc, SetOnce, SpinLock,
    },
    time::{delay::fsleep, Delta, Msecs},
};

use super::{tables::StaleMark, vm::Vm};
use crate::{
    gpu::Client,
    log::reject,
    logic::{
        stale::{RetryDelays, Stale, Starvation},
        va::PAGE_SIZE,
    },
    sys::{
        cgroup::GFP_CHARGED,
        clock::monotonic_ns,
        mirror::{Holes, Mirror, Observer},
        pages::total_ram,
        task,
        work::Work,
    },
    usage,
};

/// How long a pass waits for more invalidations, which come in bursts.
const BATCH_DELAY: Msecs = 1;
/// How often those who wait for a timeslice look whether it is over.
const POLL: Delta = Delta::from_millis(2);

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

/// Tells a process's tracker about one range.
pub(crate) struct Watcher {
    tracker: Arc<UserptrTracker>,
    /// What the tracker knows it by.
    pub(super) key: u64,
    /// Counted in [`UserptrTracker::watched`].
    size: u64,
    /// A GPU may have the range mapped. While none has, its pages may go unannounced.
    in_use: AtomicFlag,
}

impl Watcher {
    /// Says whether a GPU has, or is about to have, the range mapped.
    pub(super) fn set_in_use(&self, in_use: bool) {
        self.in_use.xchg(in_use, Full);
    }
}

impl Observer for Watcher {
    fn prepare(&self, asked: bool) {
        let until = &self.tracker.delay_until;
        if !self.in_use.load(Relaxed) {
            return;
        } else if !asked {
            // The timeslice is spoilt, and the next pass will wait for those that it delays.
            until.store(0, Relaxed);
        }
        while monotonic_ns() < until.load(Relaxed) && task::breathe().is_ok() {
            fsleep(POLL);
        }
    }

    fn invalidate(&self) {
        if self.in_use.load(Relaxed) {
            usage::USERPTR_INVALIDATIONS.increment();
            self.tracker.note(self.key);
        }
    }

    fn release(&self) {
        if self.in_use.load(Relaxed) && !self.tracker.has_ended.xchg(true, Relaxed) {
            (self.tracker.clients()).for_each(|client| client.halt_and_wait());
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
    starvation: Starvation,
    retry_delays: RetryDelays,
}

/// What is stale of the ranges of one process, or of one file of a render node.
#[pin_data]
pub(super) struct UserptrTracker {
    /// A place for each GPU. All stop together, since a queue on one may wait for another.
    marks: KVec<SetOnce<StaleMark>>,
    last_key: Atomic<u64>,
    /// The process's memory is gone, and the queues have been stopped for good.
    has_ended: AtomicFlag,
    /// The bytes of all ranges, whether or not they overlap.
    watched: Atomic<u64>,
    /// Until when the invalidations that the process asks for have to wait.
    delay_until: Atomic<u64>,
    /// Asks for a pass.
    pub(crate) work: Arc<Work>,
    #[pin]
    state: SpinLock<State>,
}

impl UserptrTracker {
    /// Makes a tracker with room for `count` address spaces.
    pub(crate) fn new(count: usize) -> Result<Arc<Self>> {
        let mut marks = KVec::with_capacity(count, GFP_CHARGED)?;
        (0..count).try_for_each(|_| marks.push_within_capacity(SetOnce::new()))?;
        let (stale, starvation, retry_delays) =
            (Stale::new(), Starvation::default(), RetryDelays::new());
        let tracker = try_pin_init!(Self {
            marks,
            last_key: Atomic::new(0),
            has_ended: AtomicFlag::new(false),
            watched: Atomic::new(0),
            delay_until: Atomic::new(0),
            work: Work::new()?,
            state <- new_spinlock!(State { stale, starvation, retry_delays }),
        });
        Arc::pin_init(tracker, GFP_CHARGED)
    }

    /// Has the queues of `vm` stop when a range is stale. None may be mapped there before.
    pub(crate) fn add(&self, vm: &Vm) -> Result {
        let added = (self.marks.iter()).any(|place| place.populate(StaleMark::new(&vm.tables)));
        added.then_some(()).ok_or(ENOSPC)
    }

    fn marks(&self) -> impl Iterator<Item = &StaleMark> {
        self.marks.iter().filter_map(SetOnce::as_ref)
    }

    fn clients(&self) -> impl Iterator<Item = Arc<Client>> + '_ {
        self.marks().flat_map(|mark| mark.tables.clients())
    }

    /// Starts to follow a range of the calling process.
    pub(crate) fn watch(self: &Arc<Self>, request: &UserRequest) -> Result<UserRange> {
        let &UserRequest {
            field,
            start,
            size,
            writable,
            ..
        } = request;
        // The pages are faulted in, and come back whenever they are reclaimed. So a program that
        // allocates until it is refused has to be refused while RAM is left, or it is killed.
        let ram = total_ram();
        let limit = ram - (ram / 4).min((1 << 30) + ram / 64);
        let counted = size.min(ram);
        let others = self.watched.fetch_add(counted, Relaxed);
        let watcher = Watcher {
            tracker: self.clone(),
            key: self.last_key.fetch_add(1, Relaxed),
            size: counted,
            in_use: AtomicFlag::new(false),
        };
        if others.saturating_add(size) > limit {
            Err(reject!(
                ENOMEM,
                "size {size} does not fit in RAM beside {others} bytes of USERPTR"
            ))
        } else if start == 0 || start % PAGE_SIZE != 0 {
            Err(reject!(EINVAL, "{field} {start:#x} is not a page"))
        } else if !task::is_user_range(start, size as usize) {
            Err(reject!(EFAULT, "{field} {start:#x} is no user address"))
        } else {
            Mirror::new(start, size, writable, watcher)
        }
    }

    /// Stops the process's queues until a pass has brought the range with `key` up to date.
    pub(crate) fn note(&self, key: u64) {
        let mut state = self.state.lock();
        let first = state.stale.is_empty();
        state.stale.insert(key);
        if state.starvation.pause(monotonic_ns()) {
            usage::USERPTR_PAUSES.increment();
        }
        drop(state);
        self.marks().for_each(StaleMark::set);
        if first {
            self.work.run_after(BATCH_DELAY);
        } else {
            self.work.run_unless_due(BATCH_DELAY);
        }
    }

    /// The buffers that a pass has to look at.
    pub(crate) fn take_stale(&self) -> Stale {
        core::mem::replace(&mut self.state.lock().stale, Stale::new())
    }

    /// Ends a pass, and resumes the queues if nothing is stale. Returns whether it did.
    ///
    /// If the pass `failed` or left `holes`, another follows, each time a little later.
    pub(crate) fn finish_pass(&self, failed: bool, holes: bool) -> bool {
        for mark in self.marks() {
            mark.clear_if(|| self.state.lock().stale.is_empty());
        }
        let mut state = self.state.lock();
        let resumed = state.stale.is_empty();
        if resumed {
            state.starvation.resume(monotonic_ns());
        }
        if failed || (holes && resumed) {
            usage::USERPTR_RETRIES.increment();
            self.work.run_after(state.retry_delays.next_delay_ms());
        } else if resumed {
            state.retry_delays = RetryDelays::new();
        }
        resumed
    }

    /// Whether the queues have work that invalidations have kept them from for too long.
    pub(crate) fn is_starved(&self) -> bool {
        let starved = self.state.lock().starvation.is_starved(monotonic_ns());
        starved && self.has_work()
    }

    /// Makes the invalidations that the process asks for wait, for `duration` nanoseconds.
    pub(crate) fn delay_invalidations(&self, duration: u64) {
        self.delay_until
            .store(monotonic_ns().saturating_add(duration), Relaxed);
    }

    /// Lets queues that were starved run for a time, or until their work is done.
    pub(crate) fn run_timeslice(&self) {
        self.delay_invalidations(self.state.lock().starvation.grant_timeslice());
        while monotonic_ns() < self.delay_until.load(Relaxed) && self.has_work() {
            fsleep(POLL);
        }
    }

    fn has_work(&self) -> bool {
        self.clients().any(|client| client.has_work())
    }
}
