// SPDX-License-Identifier: GPL-2.0

//! A dispatch: the program, the grid of workgroups, and how far launching has come.

use super::sh::ShRegisters;
use crate::bits::Bits;
use crate::regs::*;
use std::array;
use vgpu_shader::{LaunchError, Placement, Program};

/// COMPUTE_TMPRING_SIZE.
#[derive(Clone, Copy)]
pub struct ScratchRing(pub u32);

impl ScratchRing {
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
}

#[derive(Clone, Copy)]
pub struct Grid {
    /// The work-items of a workgroup, and of the last one along each axis.
    pub full: [u32; 3],
    pub last: [u32; 3],
    /// The ids of the workgroups are in `start..end`.
    pub start: [u32; 3],
    pub end: [u32; 3],
    pub next: [u32; 3],
}

impl Grid {
    /// Covers `items` work-items with workgroups of `group`.
    pub fn of_items(items: [u32; 3], group: [u32; 3]) -> Self {
        let side = |axis: usize| group[axis].max(1);
        Self {
            full: group,
            last: array::from_fn(|axis| items[axis].wrapping_sub(1) % side(axis) + 1),
            start: [0; 3],
            end: array::from_fn(|axis| items[axis].div_ceil(side(axis))),
            next: [0; 3],
        }
    }

    /// The next workgroup to launch.
    pub fn peek(&self) -> Option<Placement> {
        let size = |axis: usize| match self.end[axis] - self.next[axis] {
            1 => self.last[axis].clamp(1, self.full[axis].max(1)),
            _ => self.full[axis],
        };
        (0..3)
            .all(|axis| self.next[axis] < self.end[axis])
            .then(|| Placement {
                id: self.next,
                size: array::from_fn(size),
                ..Placement::default()
            })
    }

    /// Moves past the workgroup that [`Grid::peek`] gave.
    pub fn advance(&mut self) {
        for axis in 0..3 {
            self.next[axis] += 1;
            if self.next[axis] < self.end[axis] || axis == 2 {
                break;
            }
            self.next[axis] = self.start[axis];
        }
    }
}

impl Dispatch {
    /// The dispatch that DISPATCH_DIRECT starts.
    pub fn direct(sh: &ShRegisters, &[x, y, z, initiator]: &[u32; 4]) -> Result<Self, LaunchError> {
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

        let scratch = ScratchRing(sh.get(COMPUTE_TMPRING_SIZE));
        let program = Program {
            entry: sh.get_pair(COMPUTE_PGM_LO).bits(39, 0) << 8,
            rsrc1: sh.get(COMPUTE_PGM_RSRC1),
            rsrc2: sh.get(COMPUTE_PGM_RSRC2),
            rsrc3: sh.get(COMPUTE_PGM_RSRC3),
            user_data: array::from_fn(|index| sh.get(COMPUTE_USER_DATA_0 + index as u32)),
            scratch_bytes_per_wave: scratch.bytes_per_wave(),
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
        })
    }
}
