// SPDX-License-Identifier: GPL-2.0

//! Where a client's time has gone.
//!
//! User space rings doorbells behind the driver's back, so time on the engines can only be sampled:
//! a queue that has work at a tick counts as having had it since the last.

use kernel::sync::atomic::{Atomic, Relaxed};

use super::{state::State, Client};
use crate::{abi, driver::queue::Format, logic::ids::IdSet, sys::clock};

/// What kind of memory a client's queues wait for.
#[derive(Clone, Copy)]
pub(crate) enum Move {
    Userptr,
    Vram,
}

impl Move {
    /// The number by which SMI events name it.
    pub(super) fn trigger(self) -> u32 {
        match self {
            Self::Userptr => abi::KFD_QUEUE_EVICTION_TRIGGER_USERPTR,
            Self::Vram => abi::KFD_QUEUE_EVICTION_TRIGGER_TTM,
        }
    }
}

/// A client's times. They change only under the scheduler's lock, and are read without.
pub(crate) struct Activity {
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
    pub(crate) fn compute_ns(&self) -> u64 {
        self.compute_ns.load(Relaxed)
    }

    /// For how long any SDMA queue was loaded and had work.
    pub(crate) fn sdma_ns(&self) -> u64 {
        self.sdma_ns.load(Relaxed)
    }

    /// For how long the queues have waited for memory to move.
    pub(crate) fn evicted_ns(&self) -> u64 {
        let balance = self.evicted_ns.load(Relaxed);
        u64::try_from(balance)
            .unwrap_or_else(|_| clock::monotonic_ns().saturating_add_signed(balance))
    }

    pub(crate) fn is_moving(&self, kind: Move) -> bool {
        self.moves[kind as usize].load(Relaxed) != 0
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.is_moving(Move::Userptr) || self.is_moving(Move::Vram)
    }

    /// Returns whether an eviction begins with this.
    pub(super) fn begin_move(&self, kind: Move) -> bool {
        let first = !self.is_evicted();
        self.moves[kind as usize].add(1, Relaxed);
        if first {
            self.evicted_ns
                .add(-(clock::monotonic_ns() as i64), Relaxed);
        }
        first
    }

    /// Returns whether the eviction ends with this.
    pub(super) fn end_move(&self, kind: Move) -> bool {
        self.moves[kind as usize].fetch_sub(1, Relaxed);
        let last = !self.is_evicted();
        if last {
            self.evicted_ns.add(clock::monotonic_ns() as i64, Relaxed);
        }
        last
    }
}

impl Client {
    /// Its times, brought up to date unless the device does not answer.
    pub(crate) fn sampled_activity(&self) -> &Activity {
        drop(self.scheduler.observe());
        &self.activity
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
                Format::Aql | Format::Pm4 => (&mut computing, &activity.compute_ns),
                Format::Sdma => (&mut copying, &activity.sdma_ns),
            };
            if queue.has_packets() && counted.insert(u32::from(*index)) {
                total.add(now.saturating_sub(since.max(queue.planned_at)), Relaxed);
            }
        }
    }
}
