// SPDX-License-Identifier: GPL-2.0

//! Vector registers. They are cells, since an instruction may write a register that it reads.

use std::cell::Cell;

pub use vgpu_isa::LANES;

/// The lanes that the host handles in one vector instruction.
pub const CHUNK: usize = 8;
/// The chunks in a register.
pub const CHUNKS: usize = LANES / CHUNK;

/// One 32-bit value for each lane.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Vreg(Cell<[u32; LANES]>);

impl Default for Vreg {
    fn default() -> Self {
        Self(Cell::new([0; LANES]))
    }
}

impl Vreg {
    #[inline(always)]
    pub fn get(&self) -> [u32; LANES] {
        self.0.get()
    }

    #[inline(always)]
    pub fn set(&self, lanes: [u32; LANES]) {
        self.0.set(lanes);
    }

    #[inline(always)]
    pub fn lanes(&self) -> &[Cell<u32>] {
        let lanes: &Cell<[u32]> = &self.0;
        lanes.as_slice_of_cells()
    }

    /// Reads a lane. As in hardware, only the low six bits of a lane number count.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u32 {
        self.lanes()[lane % LANES].get()
    }

    #[inline(always)]
    pub fn set_lane(&self, lane: usize, value: u32) {
        self.lanes()[lane % LANES].set(value);
    }

    #[inline(always)]
    pub fn fill(&self, value: u32) {
        self.lanes().iter().for_each(|lane| lane.set(value));
    }

    /// Unlike `array::map`, this is sure to be compiled for the caller's host features.
    #[inline(always)]
    pub fn map<T: Copy + Default>(&self, function: impl Fn(u32) -> T) -> [T; LANES] {
        let mut results = [T::default(); LANES];
        for (result, lane) in results.iter_mut().zip(self.lanes()) {
            *result = function(lane.get());
        }
        results
    }

    /// A pointer to chunk `index`, aligned to its size and valid for reads and writes.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn chunk_ptr(&self, index: usize) -> *mut [u32; CHUNK] {
        self.0
            .as_ptr()
            .cast::<[u32; CHUNK]>()
            .wrapping_add(index % CHUNKS)
    }
}

/// The numbers of the lanes in `mask`, lowest first.
#[inline(always)]
pub fn lanes_in(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The mask of the lanes for which `test` holds.
#[inline(always)]
pub fn mask_where(mut test: impl FnMut(usize) -> bool) -> u64 {
    (0..LANES).fold(0, |mask, lane| mask | (u64::from(test(lane)) << lane))
}

/// The value that a lane holds in one register, or in a pair with the low half first.
#[inline(always)]
pub fn join(registers: &[Vreg], lane: usize) -> u64 {
    registers
        .iter()
        .rev()
        .fold(0, |value, half| (value << 32) | u64::from(half.lane(lane)))
}

/// The reverse of [`join`].
#[inline(always)]
pub fn split(registers: &[Vreg], lane: usize, value: u64) {
    for (half, shift) in registers.iter().zip([0, 32]) {
        half.set_lane(lane, (value >> shift) as u32);
    }
}
