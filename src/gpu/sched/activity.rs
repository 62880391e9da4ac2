// SPDX-License-Identifier: GPL-2.0

//! Where a client's time has gone.
//!
//! User space rings doorbells behind the driver's back, so time on the engines can only be sampled:
//! a queue that has work at a tick counts as having had it since the last.

use kernel::sync::atomic::{Atomic, Relaxed};

use super::{state::State, Client, QueueFormat};
use crate::{abi, logic::ids::IdSet, sys::clock};

/// What kind of memory a client's queues wait for.
#[derive(Clone, Copy)]
pub(crate) enum EvictionTrigger {
    Userptr,
    Vram,
}

impl EvictionTrigger {
    /// The number by which SMI events name it.
    pub(super) fn trigger(self) -> u32 {
        match self {
            Self::Userptr => abi::KFD_QUEUE_EVICTION_TRIGGER_USERPTR,
            Self::Vram => abi::KFD_QUEUE_EVICTION_TRIGGER_TTM,
        }
    }
}

/// A client's times. They change only under the scheduler's lock, and are read without.
pub(super) struct Activity {
    compute_ns: Atomic<u64>,
    sdma_ns: Atomic<u64>,
    /// The moves of each kind that are under way.
    moves: [Atomic<u32>; 2],
    /// The sum of the evictions that have ended, less the start of one that has not. In one word,
    /// it is never seen half changed.
    evicted_ns: Atomic<i64>,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self {
            compute_ns: Atomic::new(0),
            sdma_ns: Atomic::new(0),
            moves: [Atomic::new(0), Atomic::new(0)],
            evicted_ns: Atomic::new(0),
        }
    }

    /// For how long any compute queue was loaded and had work.
    pub(super) fn compute_ns(&self) -> u64 {
        self.compute_ns.load(Relaxed)
    }

    /// For how long any SDMA queue was loaded and had work.
    pub(super) fn sdma_ns(&self) -> u64 {
        self.sdma_ns.load(Relaxed)
    }

    /// For how long the queues have waited for memory to move.
    pub(super) fn evicted_ns(&self) -> u64 {
        let balance = self.evicted_ns.load(Relaxed);
        u64::try_from(balance)
            .unwrap_or_else(|_| clock::monotonic_ns().saturating_add_signed(balance))
    }

    pub(super) fn is_moving(&self, kind: EvictionTrigger) -> bool {
        self.moves[kind as usize].load(Relaxed) != 0
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.is_moving(EvictionTrigger::Userptr) || self.is_moving(EvictionTrigger::Vram)
    }

    /// Returns whether an eviction begins with this.
    pub(super) fn begin_move(&self, kind: EvictionTrigger) -> bool {
        let first = !self.is_evicted();
        self.moves[kind as usize].add(1, Relaxed);
        if first {
            self.evicted_ns
                .add(-(clock::monotonic_ns() as i64), Relaxed);
        }
        first
    }

    /// Returns whether the eviction ends with this.
    pub(super) fn end_move(&self, kind: EvictionTrigger) -> bool {
        self.moves[kind as usize].fetch_sub(1, Relaxed);
        let last = !self.is_evicted();
        if last {
            self.evicted_ns.add(clock::monotonic_ns() as i64, Relaxed);
        }
        last
    }
}

/// Where a client's time has gone, and what it waits for now.
pub(crate) struct ClientStats {
    pub(crate) compute_ns: u64,
    pub(crate) sdma_ns: u64,
    pub(crate) evicted_ns: u64,
    pub(crate) moving_userptr: bool,
    pub(crate) moving_vram: bool,
}

impl Client {
    /// Its times, brought up to date.
    pub(crate) fn stats(&self) -> ClientStats {
        drop(self.scheduler.observe());
        ClientStats {
            compute_ns: self.activity.compute_ns(),
            sdma_ns: self.activity.sdma_ns(),
            evicted_ns: self.activity.evicted_ns(),
            moving_userptr: self.activity.is_moving(EvictionTrigger::Userptr),
            moving_vram: self.activity.is_moving(EvictionTrigger::Vram),
        }
    }
}

impl State {
    pub(super) fn sample_activity(&mut self, now: u64) {
        let since = core::mem::replace(&mut self.ticker.sampled_at, now);
        let (mut computing, mut copying) = (IdSet::<4>::EMPTY, IdSet::<4>::EMPTY);
        let residents = self.planner.residents();
        for queue in residents.filter_map(|(_, resident)| self.queues.get(&resident.queue.key)) {
            let Client {
                activity, index, ..
            } = &*queue.client;
            let (counted, total) = match queue.format {
                QueueFormat::Aql | QueueFormat::Pm4 => (&mut computing, &activity.compute_ns),
                QueueFormat::Sdma => (&mut copying, &activity.sdma_ns),
            };
            if queue.has_packets() && counted.insert(u32::from(*index)) {
                total.add(now.saturating_sub(since.max(queue.planned_at)), Relaxed);
            }
        }
    }
}
