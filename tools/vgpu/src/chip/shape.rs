// SPDX-License-Identifier: GPL-2.0

//! How many XCCs and compute units the chip has, and in which shader engines those are.

use super::Chip;

pub const MAX_XCCS: usize = 2;
/// How far each XCC's registers lie above those of the one before.
pub const XCC_DISTANCE: u32 = 0x1_0000;

/// Whether each XCC has a register of its own for this one of the first.
fn is_per_xcc(index: u32) -> bool {
    matches!(index, 0x2000..0x3400 | 0xa000..XCC_DISTANCE)
}

/// No chip has more shader engines. Each has one array of compute units.
pub const MAX_ENGINES: u32 = 8;

/// Sixteen bits for each shader engine in turn, and in them one for each compute unit.
pub type CuMask = u128;

/// A chip with some of its XCCs, which are all alike. Their compute units are dealt in turn to as
/// few shader engines as hold them.
#[derive(Clone, Copy)]
pub struct Shape {
    pub(crate) chip: &'static Chip,
    pub(crate) xccs: u32,
    /// In one XCC, like all else here.
    pub(crate) units: u32,
}

impl Shape {
    /// `units` is for all XCCs together. Fails if the chip has not got so many.
    pub fn new(chip: &'static Chip, xccs: u32, units: u32) -> Result<Self, String> {
        let (name, most) = (chip.name, xccs.saturating_mul(chip.compute_units));
        if !(1..=chip.xccs).contains(&xccs) {
            return Err(format!("a {name} cannot have {xccs} XCCs"));
        } else if !(xccs..=most).contains(&units) {
            return Err(format!(
                "this {name} has {xccs} to {most} compute units, not {units}"
            ));
        } else if units % xccs != 0 {
            return Err(format!(
                "{xccs} XCCs cannot share {units} compute units evenly"
            ));
        }
        let units = units / xccs;
        Ok(Self { chip, xccs, units })
    }

    /// The XCC that register `index` is in, and its twin in the first. `own` is the XCC that asks.
    pub(crate) fn locate(self, own: u8, index: u32) -> (u8, u32) {
        match (index / XCC_DISTANCE, index % XCC_DISTANCE) {
            (0, local) if is_per_xcc(local) => (own, local),
            (xcc, local) if xcc < self.xccs && is_per_xcc(local) => (xcc as u8, local),
            _ => (0, index),
        }
    }

    pub(crate) fn engines(self) -> u32 {
        self.units.div_ceil(self.chip.units_per_engine)
    }

    pub(crate) fn wave_slots(self) -> u32 {
        self.units * self.chip.waves_per_cu
    }

    /// The compute units of `engine`. No engine has more than the first.
    pub(crate) fn units_in(self, engine: u32) -> u32 {
        match engine < self.engines() {
            true => (self.units - engine).div_ceil(self.engines()),
            false => 0,
        }
    }

    pub(crate) fn present(self) -> CuMask {
        let engine = |engine| ((1 << self.units_in(engine)) - 1) << (16 * engine);
        (0..self.engines()).map::<CuMask, _>(engine).sum()
    }
}
