// SPDX-License-Identifier: GPL-2.0

//! What the control socket sets and reads. No register shows any of it, and resets leave it.

pub mod counters;
pub mod fault;
pub mod incidents;
pub mod inspector;
pub mod journal;
pub mod profiler;
pub mod record;
mod symbol;

use counters::Counters;
use fault::{Faults, Kind};
use incidents::Incidents;
use journal::Journal;
use parking_lot::Mutex;
use profiler::Profiler;
use std::sync::Arc;
use vgpu_check::Checker;

#[derive(Default)]
pub struct Instruments {
    pub faults: Faults,
    pub counters: Counters,
    pub journal: Journal,
    pub profiler: Profiler,
    pub incidents: Incidents,
    /// Its lock comes after the device's. A worker holds it for a whole slice.
    pub checker: Option<Arc<Mutex<Checker>>>,
    /// Shuffles the order of waves, and holds dispatches back.
    pub seed: Option<u64>,
}

impl Instruments {
    /// `value`, or if the fault `kind` strikes, something else.
    pub fn garble(&mut self, kind: Kind, value: u32) -> u32 {
        let Some(random) = self.faults.strike(kind) else {
            return value;
        };
        self.counters.garbage += 1;
        match random.u8(..4) {
            0 => 0,
            1 => u32::MAX,
            2 => value ^ 1 << random.u32(..32),
            _ => random.u32(..),
        }
    }
}
