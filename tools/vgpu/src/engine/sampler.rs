// SPDX-License-Identifier: GPL-2.0

//! Chooses where a queue's waves take the host traps that name one wave of each compute unit.
//!
//! The traps come by the host's clock, which also counts what the model spends between slices and
//! whatever else the host does. So they only set the rate, and each instruction is as likely to be
//! hit as any other.

use super::slice::SLICE;
use vgpu_shader::Sample;

/// Over how many traps the rate is taken, and for how many it holds when they cease.
const MEMORY: u32 = 32;

#[derive(Default)]
pub struct Sampler {
    id: u8,
    compute_units: u32,
    /// The samples that may yet be taken without another trap.
    credit: u32,
    /// The traps in `mean`, and one.
    traps: u32,
    /// The instructions between two traps, and since the last.
    mean: f64,
    recent: u64,
}

impl Sampler {
    pub fn tick(&mut self, id: u8, compute_units: u32) {
        let recent = std::mem::take(&mut self.recent) as f64;
        if self.traps != 0 {
            self.mean += (recent - self.mean) / f64::from(self.traps);
        }
        self.traps = MEMORY.min(self.traps + 1);
        (self.id, self.compute_units, self.credit) =
            (id, compute_units, compute_units * self.traps);
    }

    /// Comes before each slice. One that ends too early does not take the sample.
    pub fn draw(&self) -> Option<Sample> {
        let is_hit = || fastrand::f64() * self.mean < f64::from(self.compute_units * SLICE);
        (self.credit != 0 && is_hit()).then(|| Sample {
            id: self.id,
            after: fastrand::u32(..SLICE),
        })
    }

    /// Comes after each slice.
    pub fn advance(&mut self, instructions: u64, has_sampled: bool) {
        if self.credit != 0 {
            self.recent += instructions;
            self.credit -= u32::from(has_sampled);
        }
    }
}
