// SPDX-License-Identifier: GPL-2.0

//! Finds registers in saved waves as a debugger does, from the control stack alone.

use super::target::isa;
use std::ops::Range;
use vgpu_shader::{SavedWaves, Seat, Workgroup};

/// Among a wave's hardware words.
pub const M0: usize = 0;
pub const PC: usize = 1;
pub const EXEC: usize = 3;
pub const STATUS: usize = 5;
pub const TRAPSTS: usize = 6;
pub const MODE: usize = 9;

/// Where a wave's parts are in the state, in words.
pub struct Parts {
    pub vgprs: Range<usize>,
    pub sgprs: Range<usize>,
    pub hardware: Range<usize>,
    pub ttmps: Range<usize>,
    pub lds: Range<usize>,
    pub gap: Range<usize>,
}

#[derive(Clone, PartialEq)]
pub struct Saved(pub SavedWaves);

impl Saved {
    pub fn of(group: &Workgroup) -> Self {
        Self(SavedWaves::new(&[(Seat::default(), group)]))
    }

    pub fn restore(&self) -> Option<Workgroup> {
        Some(self.0.restore(isa()).ok()?.pop()?.1)
    }

    pub fn waves(&self) -> Vec<Parts> {
        let (mut top, mut state, mut waves) = (self.0.state.len(), 0, Vec::new());
        let granule = if isa().has_agprs() { 8 } else { 4 };
        for &word in &self.0.stack {
            if word >> 31 != 0 {
                state = word as usize;
                continue;
            }
            let mut take = |words: usize| {
                top -= words;
                top..top + words
            };
            waves.push(Parts {
                gap: take(16),
                lds: take(((word as usize >> 17) & 1) * ((state >> 9) & 0xff) * 128),
                ttmps: take(16),
                hardware: take(16),
                sgprs: take(((state >> 6) & 7) * 16),
                vgprs: take(((state & 0x3f) + 1) * granule * 64),
            });
        }
        assert_eq!(top, 0, "the sizes do not add up");
        waves
    }

    pub fn part(&mut self, wave: usize, which: fn(Parts) -> Range<usize>) -> &mut [u32] {
        let range = which(self.waves().swap_remove(wave));
        &mut self.0.state[range]
    }

    pub fn vgprs(&mut self, wave: usize) -> &mut [u32] {
        self.part(wave, |parts| parts.vgprs)
    }

    pub fn sgprs(&mut self, wave: usize) -> &mut [u32] {
        self.part(wave, |parts| parts.sgprs)
    }

    pub fn hardware(&mut self, wave: usize) -> &mut [u32] {
        self.part(wave, |parts| parts.hardware)
    }

    pub fn ttmps(&mut self, wave: usize) -> &mut [u32] {
        self.part(wave, |parts| parts.ttmps)
    }

    /// The program counter or EXEC.
    pub fn pair(&mut self, wave: usize, first: usize) -> u64 {
        let words = self.hardware(wave);
        u64::from(words[first]) | (u64::from(words[first + 1]) << 32)
    }

    pub fn set_pair(&mut self, wave: usize, first: usize, value: u64) {
        self.hardware(wave)[first..][..2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    /// Fills every register that holds data, and the LDS.
    pub fn fill(&mut self, mut value: impl FnMut() -> u32) {
        for parts in self.waves() {
            let m0 = parts.hardware.start + M0;
            for range in [parts.vgprs, parts.sgprs, parts.ttmps, parts.lds, m0..m0 + 1] {
                self.0.state[range].fill_with(&mut value);
            }
        }
    }
}
