// SPDX-License-Identifier: GPL-2.0

//! Lets a worker follow a workgroup that has ended with more of its dispatch, without the
//! device's lock. Each inherits the wave slots and the scratch memory of the one before.

use super::dispatch::Dispatch;
use super::grid::Span;
use crate::chip::CuMask;
use parking_lot::Mutex;
use std::sync::Arc;
use vgpu_shader::{Placement, Program, Workgroup};

/// Neighbouring workgroups use neighbouring memory, so short ones do better on one host core.
const MAX_RESERVED: u32 = 32;

/// A dispatch that has begun.
pub type SharedDispatch = Arc<Mutex<Dispatch>>;

/// Lasts for one slice. A resident workgroup may wait for a reserved one, so none stays reserved.
pub struct Relaunch {
    dispatch: SharedDispatch,
    program: Program,
    cu_mask: CuMask,
    reserved: Span,
    stride: u32,
    /// The grid has room for what is left of that.
    has_room: bool,
    /// The more workgroups end in a slice, the shorter they are.
    ended: u32,
}

impl Relaunch {
    pub fn new(dispatch: SharedDispatch, cu_mask: CuMask, debug_control: u32) -> Self {
        let Dispatch { program, grid, .. } = *dispatch.lock();
        Self {
            dispatch,
            program: Program {
                debug_control,
                ..program
            },
            stride: grid.stride,
            cu_mask,
            reserved: Span::default(),
            has_room: false,
            ended: 0,
        }
    }

    /// Makes `workgroup` the next of the dispatch, if that has the same size.
    pub fn relaunch(&mut self, workgroup: &mut Workgroup) -> bool {
        let before = *workgroup.placement();
        self.ended += 1;
        if self.reserved.count == 0 {
            let grid = &mut self.dispatch.lock().grid;
            self.has_room = self.has_room || (self.ended > 1 && grid.keep_room());
            let wanted = self.ended.min(if self.has_room { MAX_RESERVED } else { 1 });
            match grid.reserve(before.size, wanted) {
                Some(span) => self.reserved = span,
                None => return false,
            }
        }
        let placement = Placement {
            id: self.reserved.take(1, self.stride).first,
            compute_unit: next_compute_unit(self.cu_mask, before.compute_unit),
            ..before
        };
        workgroup.relaunch(&self.program, &placement).is_ok()
    }
}

impl Drop for Relaunch {
    fn drop(&mut self) {
        if self.has_room {
            self.dispatch.lock().grid.give_back(self.reserved);
        }
    }
}

/// Workgroups go to the compute units of the mask in turn.
pub fn next_compute_unit(cu_mask: CuMask, previous: u8) -> u8 {
    let first = u32::from(previous) + 1;
    ((first + cu_mask.rotate_right(first).trailing_zeros()) % CuMask::BITS) as u8
}
