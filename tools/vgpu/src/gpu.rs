// SPDX-License-Identifier: GPL-2.0

//! The state of the device, and the loop that advances its engines.

use crate::budget::Turn;
use crate::counters::Counters;
use crate::cp::CommandProcessor;
use crate::fault::{Faults, Kind};
use crate::irq::Lines;
use crate::journal::Journal;
use crate::memory::Memory;
use crate::mmio::Registers;
use crate::pci::ConfigSpace;
use crate::{ih, sdma};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Rounds over all queues before the lock is offered to others.
const ROUNDS: usize = 8;
/// The packets that one queue executes in a round.
pub const PACKETS_PER_ROUND: usize = 64;
/// No doorbell announces the store that a queue waits for, so it polls: often at first, and then
/// at an eighth of the time that it has waited.
const MIN_POLL: Duration = Duration::from_micros(20);
const MAX_POLL: Duration = Duration::from_millis(1);

/// Why a queue cannot finish its packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It has to wait for more packets or for its own waves. Either will wake it.
    Sleep,
    /// It has to wait for a value in memory or in a register.
    Poll,
    /// An access failed, and the fault has been raised.
    Fault,
    /// The packet is unknown, malformed or not allowed.
    BadPacket,
}

/// What came of giving an engine a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    Polling,
    Progress,
}

pub struct Gpu {
    pub memory: Arc<Memory>,
    pub config: ConfigSpace,
    pub lines: Lines,
    pub faults: Faults,
    pub counters: Counters,
    pub journal: Journal,
    pub registers: Registers,
    pub ih: ih::Ring,
    pub cp: CommandProcessor,
    pub sdma: sdma::Engines,
    pub turn: Turn,
    /// Changes whenever the instruction caches are invalidated.
    pub code_epoch: u64,
    /// When [`Gpu::advance`] has to be called next, if nothing else happens.
    pub deadline: Option<Instant>,
    last_progress: Instant,
}

impl Gpu {
    pub fn new(memory: Arc<Memory>, faults: Faults) -> Self {
        Self {
            config: ConfigSpace::new(memory.vram_size(), !faults.is_set(Kind::NoMsi)),
            registers: Registers::new(memory.vram_size()),
            memory,
            lines: Lines::default(),
            faults,
            counters: Counters::default(),
            journal: Journal::default(),
            ih: ih::Ring::default(),
            cp: CommandProcessor::default(),
            sdma: sdma::Engines::default(),
            turn: Turn::default(),
            code_epoch: 0,
            deadline: None,
            last_progress: Instant::now(),
        }
    }

    /// Loses everything, as a function level reset does.
    pub fn reset(&mut self) {
        self.config.reset();
        self.memory.set_decode(self.config.decode());
        self.memory.reset();
        self.registers = Registers::new(self.memory.vram_size());
        self.ih = ih::Ring::default();
        self.cp = CommandProcessor::default();
        self.sdma = sdma::Engines::default();
        self.code_epoch += 1;
    }

    pub fn write_config(&mut self, offset: usize, data: &[u8]) {
        let before = self.config.decode();
        if self.config.write(offset, data) {
            self.counters.device_resets += 1;
            self.reset();
            self.clear_faults(|kind| {
                matches!(
                    kind,
                    Kind::IgnorePreempt | Kind::FailQueueReset | Kind::FreezeCp
                )
            });
        } else if self.config.decode() != before {
            self.memory.set_decode(self.config.decode());
        }
        self.update_intx();
    }

    pub fn clear_faults(&mut self, which: impl Fn(Kind) -> bool) {
        self.faults.clear(which);
        if !self.faults.is_set(Kind::StallIh) {
            self.release_held_entries();
        }
    }

    /// Gives every queue a few turns, and sets [`Gpu::deadline`].
    pub fn advance(&mut self) {
        let mut activity = Activity::Idle;
        let mut progressed = false;
        self.cp.turns.refill();
        self.sdma.turns.refill();
        for _ in 0..ROUNDS {
            activity = self.advance_compute().max(self.advance_sdma());
            activity = activity.max(self.advance_run_list());
            if activity != Activity::Progress {
                break;
            }
            progressed = true;
        }

        let now = Instant::now();
        if progressed {
            self.last_progress = now;
        }
        let poll = ((now - self.last_progress) / 8).clamp(MIN_POLL, MAX_POLL);
        let engines = match activity {
            Activity::Idle => None,
            Activity::Polling => Some(now + poll),
            Activity::Progress => Some(now),
        };
        self.deadline = earliest(engines, self.inject(now));
    }
}

/// The earlier of two deadlines, where `None` is never.
pub fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}
