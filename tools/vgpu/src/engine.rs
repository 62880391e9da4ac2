// SPDX-License-Identifier: GPL-2.0

//! The blocks that do the work: the command processor's slots, wave launch and SDMA.
//!
//! Each keeps its state to itself and is handed the fabric. One reaches another only through the
//! register bus, which is [`Engines`].

mod cp;
mod cwsr;
mod debug;
mod dispatch;
mod graphics;
mod grid;
mod hqd;
mod indirect;
mod mmio;
mod nbio;
mod perfmon;
mod queue;
mod relaunch;
mod sampler;
mod sdma;
mod sh;
mod slice;
mod slots;
mod spi;
mod sq;
mod twins;
mod waves;

pub use cp::{Cp, Slot};
pub use dispatch::{Dispatch, TmpringSize};
pub use grid::Grid;
pub use hqd::{DequeueRequest, Hqd, MapQueues};
pub use indirect::IndirectBuffer;
pub use mmio::known_as;
pub use perfmon::Perfmon;
pub use queue::{Queue, DWORDS_PER_AQL_PACKET};
pub use sdma::SdmaSlot;
pub use slice::{Outcome, TimeSlice};
pub use twins::{Ledger, Twins};
pub use waves::{Completion, MAX_IN_FLIGHT};

use crate::chip::MAX_XCCS;
use crate::fabric::budget::{Activity, RoundRobin, Turn};
use crate::fabric::{Fabric, Stall};
use nbio::Nbio;
use sdma::Sdma;
use spi::Spi;

pub struct Engines {
    pub cp: Cp,
    pub spi: Spi,
    pub sdma: Sdma,
    /// Each XCC has one for its own registers, and the first has all others too.
    nbio: [Nbio; MAX_XCCS],
    sdma_turns: RoundRobin,
}

impl Engines {
    pub fn new(fabric: &Fabric) -> Self {
        Self {
            cp: Cp::new(fabric.shape.xccs),
            spi: Spi::default(),
            sdma: Sdma::new(fabric.shape.chip.sdma.engines),
            nbio: std::array::from_fn(|_| Nbio::new(fabric.memory().vram_size(), fabric.shape)),
            sdma_turns: RoundRobin::default(),
        }
    }

    /// Gives the processes' SDMA queues a new budget.
    pub fn refill(&mut self) {
        self.sdma_turns.refill();
    }

    /// Gives each SDMA queue that has work a turn.
    pub fn advance_sdma(&mut self, fabric: &mut Fabric) -> Activity {
        let mut activity = Activity::Idle;
        for index in self.sdma_turns.order(self.sdma.runnable()) {
            let slot = SdmaSlot::nth(index);
            if !self.sdma.can_run(slot) {
                continue;
            }
            if !slot.is_kernel_ring() && !self.sdma_turns.admits(index) {
                activity = Activity::Progress;
                continue;
            }
            fabric.turn = Turn::default();
            activity = activity.max(fabric.run_turn(|fabric| self.step_sdma(fabric, slot)));
            if !slot.is_kernel_ring() {
                self.sdma_turns.charge(&fabric.turn);
            }
        }
        activity
    }

    /// Steps a queue, and carries its register accesses over the bus.
    fn step_sdma(&mut self, fabric: &mut Fabric, slot: SdmaSlot) -> Result<(), Stall> {
        let mut register = None;
        loop {
            let wanted = self.sdma.step(fabric, slot, register);
            self.deliver_posted_writes(fabric);
            match wanted? {
                Some(index) => register = Some(self.read_register(fabric, 0, index)),
                None => return Ok(()),
            }
        }
    }
}
