// SPDX-License-Identifier: GPL-2.0

//! What the arithmetic and control instructions compute, in tables by opcode.

pub mod bits;
pub mod branch_stack;
pub mod compare;
pub mod control;
pub mod cross_lane;
pub mod division;
mod elementary;
pub mod float;
pub mod half;
pub mod matrix;
pub mod modifier;
pub mod packed;
pub mod rounding;
pub mod scalar;
pub mod vop1;
pub mod vop2;
pub mod vop3;

use crate::kernel::Kernel;

/// A table entry: the mnemonic and what it computes.
pub type Op = (&'static str, Kernel);
