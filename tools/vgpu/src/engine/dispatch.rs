// SPDX-License-Identifier: GPL-2.0

//! A dispatch: the program, and the grid of workgroups that runs it.

use super::grid::Grid;
use super::sh::ShRegisters;
use crate::bits::Bits;
use crate::chip::regs::*;
use std::array;
use vgpu_isa::Isa;
use vgpu_shader::{LaunchError, Program};

/// COMPUTE_TMPRING_SIZE.
#[derive(Clone, Copy)]
pub struct TmpringSize(pub u32);

impl TmpringSize {
    pub fn waves(self) -> u32 {
        self.0.bits(11, 0)
    }

    pub fn bytes_per_wave(self) -> u32 {
        self.0.bits(24, 12) << 10
    }
}

#[derive(Clone, Copy)]
pub struct Dispatch {
    pub program: Program,
    /// How many waves the scratch memory has room for, or zero if none is used.
    pub scratch_waves: u32,
    pub grid: Grid,
    /// The number by which the checker knows it, or zero.
    pub checked: u32,
}

impl Dispatch {
    /// The dispatch that DISPATCH_DIRECT starts.
    pub fn direct(
        isa: Isa,
        sh: &ShRegisters,
        &[x, y, z, initiator]: &[u32; 4],
    ) -> Result<Self, LaunchError> {
        const PARTIAL_TG_EN: u32 = 1;
        const FORCE_START_AT_000: u32 = 2;
        const USE_THREAD_DIMENSIONS: u32 = 5;

        let axes = |first: u32| [0, 1, 2].map(|axis| sh.get(first + axis));
        let threads = axes(COMPUTE_NUM_THREAD_X);
        let mut grid = Grid::of_items([x, y, z], threads.map(|threads| threads.bits(15, 0)));
        if !initiator.bit(USE_THREAD_DIMENSIONS) {
            grid.end = [x, y, z];
            grid.last = threads.map(|threads| match threads.bits(31, 16) {
                partial @ 1.. if initiator.bit(PARTIAL_TG_EN) => partial,
                _ => threads.bits(15, 0),
            });
        }
        if !initiator.bit(FORCE_START_AT_000) {
            grid.start = axes(COMPUTE_START_X);
            grid.next = grid.start;
        }

        let scratch = TmpringSize(sh.get(COMPUTE_TMPRING_SIZE));
        let program = Program {
            isa,
            scratch_base: sh.get_pair(COMPUTE_DISPATCH_SCRATCH_BASE_LO).bits(39, 0) << 8,
            entry: sh.get_pair(COMPUTE_PGM_LO).bits(39, 0) << 8,
            rsrc1: sh.get(COMPUTE_PGM_RSRC1),
            rsrc2: sh.get(COMPUTE_PGM_RSRC2),
            rsrc3: sh.get(COMPUTE_PGM_RSRC3),
            user_data: array::from_fn(|index| sh.get(COMPUTE_USER_DATA_0 + index as u32)),
            scratch_bytes_per_wave: scratch.bytes_per_wave(),
            ..Program::default()
        };
        program.waves(grid.full)?;
        Ok(Self {
            program,
            scratch_waves: if program.rsrc2.bit(0) {
                scratch.waves()
            } else {
                0
            },
            grid,
            checked: 0,
        })
    }
}
