// SPDX-License-Identifier: GPL-2.0

//! The pass that brings a process's stale ranges up to date, of USERPTR and of SVM.
//!
//! A process can invalidate its ranges faster than they can be faulted in, as by forking often.
//! Once its queues starve, it has to wait: for the pass, and then for a timeslice of the queues.

use kernel::{
    fmt,
    mm::{Mm, MmWithUser},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
};

use super::{
    bo::Bo,
    svm::{Session, Svm},
    tracker::Tracker,
    userptr::UserRange,
    vm::Vm,
};
use crate::{
    collections::{CountedMap, Map},
    log::ratelimited,
    sys::{
        cgroup::GFP_CHARGED, clock::monotonic_ns, mirror::Holes, task::Identity, walk::Walk,
        work::Worker,
    },
};

/// The bounds of how long a starved process waits for a pass, in nanoseconds.
const SHORTEST_DELAY: u64 = 100_000_000;
const LONGEST_DELAY: u64 = 10_000_000_000;

/// By the keys of their ranges.
type Table = CountedMap<u64, Arc<Bo>>;

/// The buffers that one process, or one file of a render node, has made of the process's memory.
#[pin_data]
pub(crate) struct UserMemory {
    pub(super) tracker: Arc<Tracker>,
    /// The process is being restored, so what lies at their addresses is not its memory yet.
    is_deferred: AtomicFlag,
    /// Those that a GPU has mapped. A pass holds this.
    #[pin]
    mapped: Mutex<Table>,
}

impl UserMemory {
    /// Keeps ranges of the calling process, that of `mm`, up to date while the worker lives. They
    /// can be mapped in up to `count` address spaces.
    pub(crate) fn start(mm: &Mm, count: usize) -> Result<(Arc<Self>, Arc<Svm>, Worker)> {
        let tracker = Tracker::new(count)?;
        let svm = Svm::new(&tracker, count)?;
        let memory = pin_init!(Self {
            tracker,
            is_deferred: AtomicFlag::new(false),
            mapped <- new_mutex!(CountedMap::new()),
        });
        let memory = Arc::pin_init(memory, GFP_CHARGED)?;
        let mut revalidator = Revalidator {
            memory: memory.clone(),
            svm: svm.clone(),
            owner: Identity::current(),
            with_holes: Map::new(),
        };
        let worker = Worker::start_for(mm, &memory.tracker.work, move |mm| revalidator.run(mm))?;
        Ok((memory, svm, worker))
    }

    /// Lets the buffers be mapped in `vm`.
    pub(crate) fn serve(&self, vm: &Vm) -> Result {
        self.tracker.add(vm)
    }

    /// Leaves new buffers without pages, until [`Self::catch_up`].
    pub(crate) fn defer(&self) {
        self.is_deferred.store(true, Relaxed);
    }

    pub(super) fn is_deferred(&self) -> bool {
        self.is_deferred.load(Relaxed)
    }

    /// Stops the queues until a pass has found the pages of each buffer that is mapped.
    pub(crate) fn catch_up(&self) {
        let mapped = self.mapped.lock();
        self.is_deferred.store(false, Relaxed);
        for watcher in mapped
            .iter()
            .filter_map(|(_, bo)| Some(user_range(bo)?.observer()))
        {
            watcher.set_in_use(true);
            self.tracker.note(watcher.key);
        }
    }

    /// Makes the pages of a buffer safe to map, for as long as the result lives.
    pub(super) fn follow(self: &Arc<Self>, bo: &Arc<Bo>) -> Result<Followed> {
        let (watcher, task) = (bo.user_range.as_ref().ok_or(EINVAL)?.observer(), current!());
        let mut mapped = self.mapped.lock();
        if mapped.hold(&watcher.key).is_none() {
            mapped.insert_node(CountedMap::node(watcher.key, bo.clone())?);
        }
        if self.is_deferred() {
            return Ok(Followed(self.clone(), watcher.key));
        }
        // From here on the notifier stops the queues.
        watcher.set_in_use(true);
        let missing = (task.mm().ok_or(ESRCH)).and_then(|mm| bo.refresh(&Walk::new(mm)));
        drop(mapped);
        let followed = Followed(self.clone(), watcher.key);
        if missing? != 0 {
            self.tracker.note(watcher.key);
        }
        Ok(followed)
    }
}

/// One use of a buffer whose pages are kept up to date.
pub(super) struct Followed(Arc<UserMemory>, u64);

impl Drop for Followed {
    fn drop(&mut self) {
        let mut mapped = self.0.mapped.lock();
        if let Some(range) = mapped.release(&self.1).as_ref().and_then(user_range) {
            range.observer().set_in_use(false);
        }
    }
}

fn user_range(bo: &Arc<Bo>) -> Option<&UserRange> {
    bo.user_range.as_ref()
}

struct Revalidator {
    memory: Arc<UserMemory>,
    svm: Arc<Svm>,
    owner: Identity,
    /// Mapped ranges with addresses that have no memory behind them.
    with_holes: Map<u64, ()>,
}

impl Revalidator {
    fn run(&mut self, mm: &MmWithUser) {
        let (memory, svm) = (self.memory.clone(), self.svm.clone());
        let (mapped, svm, tracker) = (memory.mapped.lock(), svm.lock(), &memory.tracker);
        self.look_into_holes(&mapped, &Walk::new(mm));
        if tracker.is_starved() {
            let (walk, start) = (Walk::locked(mm), monotonic_ns());
            // This round does the copying on write. Others' faults must not be delayed during that,
            // because the round would wait for them in turn.
            if self.round(&mapped, &svm, &walk) {
                let taken = monotonic_ns().saturating_sub(start);
                tracker.delay_invalidations((2 * taken).clamp(SHORTEST_DELAY, LONGEST_DELAY));
                let failed = !self.round(&mapped, &svm, &walk);
                drop((svm, mapped));
                if tracker.finish_pass(failed, !self.with_holes.is_empty()) {
                    tracker.run_timeslice();
                }
                return tracker.delay_invalidations(0);
            }
        }
        // To finish a pass that is in vain would only keep the process's ioctls waiting.
        let failed = !self.round(&mapped, &svm, &Walk::yielding(mm));
        tracker.finish_pass(failed, !self.with_holes.is_empty());
    }

    /// Marks as stale the ranges that have new memory in a hole, and forgets those not in use.
    fn look_into_holes(&mut self, table: &Table, walk: &Walk<'_>) {
        self.with_holes.retain(|&key, ()| {
            let range = table.get(&key).and_then(user_range);
            let has_grown =
                |range: &&UserRange| range.has_grown(walk, range.observer().request(Holes::Skip));
            if let Some(range) = range.filter(has_grown) {
                self.memory.tracker.note(key);
                range.expire();
            }
            range.is_some()
        });
    }

    /// Refreshes all that is stale now. Returns `false` if any of it failed, and so still is.
    fn round(&mut self, table: &Table, svm: &Session<'_>, walk: &Walk<'_>) -> bool {
        let (stale, mut succeeded) = (self.memory.tracker.take_stale(), true);
        let refresh = |(&key, bo): (_, &Arc<Bo>)| {
            if self.refresh(key, bo, walk).is_err() {
                self.memory.tracker.note(key);
                succeeded = false;
            }
        };
        let entry = |key| Some((key, table.get(key)?));
        match stale.keys() {
            Some(stale) => stale.iter().filter_map(entry).for_each(refresh),
            None => table.iter().for_each(refresh),
        }
        if let Err(error) = svm.restore(walk) {
            self.report(error, fmt!("shared virtual memory"));
            self.memory.tracker.note(svm.key());
            return false;
        }
        succeeded
    }

    fn refresh(&mut self, key: u64, bo: &Bo, walk: &Walk<'_>) -> Result {
        let Some(start) = bo.user_range.as_ref().map(|range| range.start()) else {
            return Ok(());
        };
        match bo.refresh(walk) {
            Ok(0) => drop(self.with_holes.remove(&key)),
            Ok(_) if self.with_holes.get(&key).is_some() => {}
            Ok(missing) => {
                self.with_holes.insert(key, ())?;
                ratelimited!(pr_info!(
                    "{}: USERPTR range {start:#x} has lost {missing} bytes, \
                     where the GPU will fault\n",
                    self.owner
                ));
            }
            Err(error) => {
                self.report(error, fmt!("USERPTR range {start:#x}"));
                return Err(error);
            }
        }
        Ok(())
    }

    fn report(&self, error: Error, what: fmt::Arguments<'_>) {
        // That the process's memory is busy needs no word.
        if error != EAGAIN {
            let owner = &self.owner;
            ratelimited!(pr_warn!(
                "{owner}: {what} cannot be restored ({error:?}); its queues wait\n"
            ));
        }
    }
}
