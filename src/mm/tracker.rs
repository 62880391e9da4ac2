// SPDX-License-Identifier: GPL-2.0

//! Keeps a process's queues from the pages that it loses, for USERPTR and SVM alike.
//!
//! Before a range that must stay mapped loses a page, its notifier takes the process's queues off
//! the hardware and notes the range. A little later one pass brings all noted ranges up to date and
//! lets the queues go on.

use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, SetOnce, SpinLock,
    },
    time::{delay::fsleep, Delta, Msecs},
};

use super::{tables::StaleMark, vm::Vm};
use crate::{
    gpu::Client,
    log::reject,
    logic::stale::{RetryDelays, Stale, Starvation},
    sys::{cgroup::GFP_CHARGED, clock::monotonic_ns, pages::total_ram, task, work::Work},
    usage,
};

/// How long a pass waits for more invalidations, which come in bursts.
const BATCH_DELAY: Msecs = 1;
/// How often those who wait for a timeslice look whether it is over.
const POLL: Delta = Delta::from_millis(2);

/// A buffer's bytes among those that a process keeps in RAM.
pub(super) struct Reserved(Arc<Tracker>, u64);

impl Drop for Reserved {
    fn drop(&mut self) {
        self.0.watched.fetch_sub(self.1, Relaxed);
    }
}

struct State {
    stale: Stale,
    starvation: Starvation,
    retry_delays: RetryDelays,
}

/// What is stale of the ranges of one process, or of one file of a render node.
#[pin_data]
pub(super) struct Tracker {
    /// A place for each GPU. All stop together, since a queue on one may wait for another.
    marks: KVec<SetOnce<StaleMark>>,
    last_key: Atomic<u64>,
    /// The process's memory is gone, and the queues have been stopped for good.
    has_ended: AtomicFlag,
    /// The bytes of all USERPTR ranges, whether or not they overlap, and of SVM that stays mapped.
    watched: Atomic<u64>,
    shared: Atomic<u64>,
    /// Until when the invalidations that the process asks for have to wait.
    delay_until: Atomic<u64>,
    /// Asks for a pass.
    pub(crate) work: Arc<Work>,
    #[pin]
    state: SpinLock<State>,
}

impl Tracker {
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
            shared: Atomic::new(0),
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

    /// A name for a range, to [`Self::note`] it by.
    pub(super) fn new_key(&self) -> u64 {
        self.last_key.fetch_add(1, Relaxed)
    }

    /// Counts `size` more bytes of USERPTR, if they fit.
    pub(super) fn reserve(self: &Arc<Self>, size: u64) -> Result<Reserved> {
        let reserved = Reserved(self.clone(), size.min(total_ram()));
        let others = self.watched.fetch_add(reserved.1, Relaxed);
        self.check_room_beside(others, size).map(|()| reserved)
    }

    /// Sets the bytes of SVM that have to stay mapped.
    pub(super) fn set_shared(&self, bytes: u64) {
        self.shared.store(bytes, Relaxed);
    }

    /// Fails unless `size` more bytes can stay in RAM.
    pub(super) fn check_room(&self, size: u64) -> Result {
        self.check_room_beside(self.watched.load(Relaxed), size)
    }

    /// The pages are faulted in, and come back whenever they are reclaimed. So a program that
    /// allocates until it is refused has to be refused while RAM is left, or it is killed.
    fn check_room_beside(&self, userptr: u64, size: u64) -> Result {
        let (ram, others) = (total_ram(), userptr + self.shared.load(Relaxed));
        if size != 0 && others.saturating_add(size) > ram - (ram / 4).min((1 << 30) + ram / 64) {
            return Err(reject!(
                ENOMEM,
                "size {size} does not fit in RAM beside {others} bytes of USERPTR and SVM"
            ));
        }
        Ok(())
    }

    /// Stops the queues for good, as the process's memory is about to go.
    pub(super) fn end(&self) {
        if !self.has_ended.xchg(true, Relaxed) {
            self.clients().for_each(|client| client.halt_and_wait());
        }
    }

    /// Whether invalidations may have to wait for queues that were starved.
    pub(super) fn has_timeslice(&self) -> bool {
        self.delay_until.load(Relaxed) != 0
    }

    /// Lets that time pass, before an invalidation that the process has `asked` for.
    pub(super) fn await_timeslice(&self, asked: bool) {
        if !asked {
            // The timeslice is spoilt, and the next pass will wait for those that it delays.
            self.delay_until.store(0, Relaxed);
        }
        while monotonic_ns() < self.delay_until.load(Relaxed) && task::breathe().is_ok() {
            fsleep(POLL);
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

    /// The ranges that a pass has to look at.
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
        let until = (duration != 0).then(|| monotonic_ns().saturating_add(duration));
        self.delay_until.store(until.unwrap_or(0), Relaxed);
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
