// SPDX-License-Identifier: GPL-2.0

//! What the scheduler keeps for each process.
//!
//! Its queues share a [`Process`], which needs no lock. The rest is a [`ProcessState`], which
//! lives inside the scheduler's.

use core::ops::{Index, IndexMut, Range};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag},
        Arc,
    },
};

use crate::{
    abi,
    hw::{gfx::GwsRange, nbio},
    logic::{debug::Launch, ids::IdSet},
    sys::{
        clock,
        task::{Identity, User},
    },
};

/// The doorbell ranges. The first is the driver's, and each other is that of one process.
pub(super) const RANGES: usize = nbio::DOORBELL_BAR_SIZE / nbio::PROCESS_DOORBELLS_SIZE as usize;
static_assert!(RANGES == 1 << u8::BITS);

/// A process as its queues see it.
pub(super) struct Process {
    pub(super) owner: Identity,
    pub(super) user: User,
    /// Its doorbell range, which is also its number in the planner.
    pub(super) index: u8,
    pub(super) pasid: u16,
    pub(super) page_table: Atomic<u64>,
    /// Its VMID, or zero while none of its queues is loaded. A TLB flush reads it with no lock.
    pub(super) vmid: Atomic<u32>,
    /// It has been stopped for good, perhaps by the interrupt handler.
    pub(super) halted: AtomicFlag,
    /// Its waves are saved all the same, for a core dump.
    pub(super) keeps_waves: AtomicFlag,
}

impl Process {
    /// The keys that its queues can have, which are their doorbells.
    pub(super) fn keys(&self) -> Range<u32> {
        const DWORDS: u32 = nbio::PROCESS_DOORBELLS_SIZE / 4;
        let first = u32::from(self.index) * DWORDS;
        first..first + DWORDS
    }
}

/// What kind of memory a process's queues wait for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EvictionTrigger {
    Svm = abi::KFD_QUEUE_EVICTION_TRIGGER_SVM as isize,
    Userptr = abi::KFD_QUEUE_EVICTION_TRIGGER_USERPTR as isize,
    Vram = abi::KFD_QUEUE_EVICTION_TRIGGER_TTM as isize,
}

/// Where a process's time has gone, and what it waits for now.
///
/// User space rings doorbells behind the driver's back, so time on the engines can only be sampled:
/// a queue that has work at a tick counts as having had it since the last.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClientStats {
    /// For how long any queue of each kind was loaded and had work.
    pub(crate) compute_ns: u64,
    pub(crate) sdma_ns: u64,
    /// For how long the queues have waited for memory to move.
    pub(crate) evicted_ns: u64,
    pub(crate) moving_userptr: bool,
    pub(crate) moving_vram: bool,
}

/// What changes about a process under the scheduler's lock.
#[derive(Default)]
pub(super) struct ProcessState {
    pub(super) pauses: u32,
    pub(super) gws: GwsRange,
    pub(super) xnack: bool,
    pub(super) launch: Launch,
    pub(super) is_debugged: bool,
    pub(super) is_sampled: bool,
    pub(super) has_been_bound: bool,
    pub(super) doorbell_slots: IdSet<16>,
    pub(super) queue_was_reset: bool,
    pub(super) stats: ClientStats,
    /// The evictions of each kind that are under way, and when their time was last counted.
    evictions: [u32; 2],
    counted_at: u64,
}

impl ProcessState {
    pub(super) fn is_evicted(&self) -> bool {
        self.evictions != [0; 2]
    }

    /// Brings the time spent evicted up to `now`.
    pub(super) fn count_eviction(&mut self, now: u64) {
        let since = core::mem::replace(&mut self.counted_at, now);
        if self.is_evicted() {
            self.stats.evicted_ns += now.saturating_sub(since);
        }
    }

    /// Counts one eviction more or less, and tells whether it is the first or was the last.
    pub(super) fn add_eviction(&mut self, trigger: EvictionTrigger, change: i32) -> bool {
        self.count_eviction(clock::monotonic_ns());
        let was_evicted = self.is_evicted();
        let count = &mut self.evictions[usize::from(matches!(trigger, EvictionTrigger::Vram))];
        *count = count.saturating_add_signed(change);
        [self.stats.moving_userptr, self.stats.moving_vram] = self.evictions.map(|n| n != 0);
        self.is_evicted() != was_evicted
    }
}

/// The state of every process, by its doorbell range.
pub(super) struct ProcessTable {
    states: KVBox<[ProcessState; RANGES]>,
    in_use: IdSet<4>,
    generations: KVec<u8>,
}

impl ProcessTable {
    pub(super) fn new() -> Result<Self> {
        let states = pin_init::init_array_from_fn(|_| ProcessState::default());
        Ok(Self {
            states: KVBox::init::<core::convert::Infallible>(states, GFP_KERNEL)?,
            in_use: IdSet::EMPTY,
            generations: KVec::from_elem(0, RANGES, GFP_KERNEL)?,
        })
    }

    /// A doorbell range and a PASID. The PASID differs from those of the range's last 255 holders,
    /// so that an interrupt left by one of them finds nobody.
    pub(super) fn claim(&mut self) -> Option<(u8, u16)> {
        let index = u8::try_from(self.in_use.claim(1..RANGES as u32)?).ok()?;
        *self.states.get_mut(usize::from(index))? = ProcessState::default();
        let generation = self.generations.get_mut(usize::from(index))?;
        *generation = generation.wrapping_add(1);
        Some((index, u16::from_le_bytes([index, *generation])))
    }

    pub(super) fn release(&mut self, index: u8) {
        self.in_use.remove(index.into());
    }
}

// Every `u8` is in range.
impl Index<&Arc<Process>> for ProcessTable {
    type Output = ProcessState;

    fn index(&self, process: &Arc<Process>) -> &ProcessState {
        &self.states[usize::from(process.index)]
    }
}

impl IndexMut<&Arc<Process>> for ProcessTable {
    fn index_mut(&mut self, process: &Arc<Process>) -> &mut ProcessState {
        &mut self.states[usize::from(process.index)]
    }
}
