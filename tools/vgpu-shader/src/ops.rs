// SPDX-License-Identifier: GPL-2.0

//! What the arithmetic and control instructions compute.

pub mod bits;
pub mod branch_stack;
mod compare;
pub mod control;
pub mod cross_lane;
pub mod division;
mod elementary;
pub mod exception;
pub mod float;
pub mod fp8;
pub mod half;
pub mod matrix;
pub mod modifier;
mod packed;
pub mod rounding;
pub mod scalar;
mod vop1;
pub mod vop2;
pub mod vop3;

use crate::alu::AluOp;
use vgpu_isa::{Op, VectorOp};

/// What `op` computes, if that is a function of one lane.
pub fn vector(op: VectorOp) -> Option<AluOp> {
    let tables = [
        vop2::alu_op,
        vop1::alu_op,
        vop3::alu_op,
        packed::alu_op,
        fp8::alu_op,
    ];
    let alu = match op.compare() {
        Some(comparison) => compare::alu_op(comparison),
        None => tables.iter().find_map(|table| table(op)),
    };
    Some(alu?.named(Op::Vector(op)))
}
