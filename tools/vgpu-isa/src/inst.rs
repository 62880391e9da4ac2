// SPDX-License-Identifier: GPL-2.0

//! A decoded instruction.

use crate::{Class, Encoding, Modifiers, Op, Operand};

/// A decoded instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    /// The operation.
    pub op: Op,
    /// The unit that it goes to.
    pub class: Class,
    /// The format that it came in.
    pub encoding: Encoding,
    /// Its length: one dword or two.
    pub dwords: usize,
    /// What it reads and writes.
    pub operands: Operands,
    /// Its other fields.
    pub modifiers: Modifiers,
}

/// The operands of an instruction, by role. `dst` and `cc_out` are written and the others read,
/// except that `v_swap_b32` also writes its first source.
///
/// EXEC, M0, MODE and FLAT_SCRATCH appear only where a field names them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operands {
    /// The result, or where memory returns data.
    pub dst: Option<Operand>,
    /// The condition code that is written: SCC, or a carry or a comparison's mask of lanes.
    pub cc_out: Option<Operand>,
    /// The sources, or the data that go to memory. An operation that accumulates has its
    /// destination among them.
    pub src: [Option<Operand>; 3],
    /// The condition code that is read: SCC, or a mask of lanes.
    pub cc_in: Option<Operand>,
    /// Each lane's address. For a buffer it is the index, the offset, or both in that order. For
    /// an image it is the first coordinate: only the descriptor tells how many follow. For a
    /// sparse product it is the indices.
    pub vaddr: Option<Operand>,
    /// The scalar base address or descriptor: SBASE, SADDR or SRSRC.
    pub sbase: Option<Operand>,
    /// The sampler's descriptor.
    pub ssamp: Option<Operand>,
    /// The scalar offset.
    pub soffset: Option<Operand>,
}
