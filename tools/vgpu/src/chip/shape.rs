// SPDX-License-Identifier: GPL-2.0

//! How many compute units the chip has, and in which shader engines.

use super::WAVES_PER_CU;
use std::str::FromStr;

/// An MI210 has this many shader engines, each with one array of this many compute units.
pub const MAX_ENGINES: u32 = 8;
const MAX_PER_ENGINE: u32 = 13;

/// Sixteen bits for each shader engine in turn, and in them one for each compute unit.
pub type CuMask = u128;

/// The compute units, dealt in turn to as few shader engines as hold them.
#[derive(Clone, Copy, Debug)]
pub struct Shape(u32);

impl FromStr for Shape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fits = |count: &u32| (1..=MAX_ENGINES * MAX_PER_ENGINE).contains(count);
        let count = text.parse().ok().filter(fits);
        count.map(Self).ok_or("expected a number from 1 to 104")
    }
}

impl Shape {
    /// In all engines.
    pub fn compute_units(self) -> u32 {
        self.0
    }

    pub(crate) fn engines(self) -> u32 {
        self.0.div_ceil(MAX_PER_ENGINE)
    }

    pub(crate) fn wave_slots(self) -> u32 {
        self.0 * WAVES_PER_CU
    }

    /// The compute units of `engine`. No engine has more than the first.
    pub(crate) fn units_in(self, engine: u32) -> u32 {
        match engine < self.engines() {
            true => (self.0 - engine).div_ceil(self.engines()),
            false => 0,
        }
    }

    pub(crate) fn present(self) -> CuMask {
        let engine = |engine| ((1 << self.units_in(engine)) - 1) << (16 * engine);
        (0..self.engines()).map::<CuMask, _>(engine).sum()
    }
}
