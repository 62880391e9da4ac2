// SPDX-License-Identifier: GPL-2.0

//! Operands, and the steps that select and place parts of registers.

use super::Lowering;
use crate::ops::{self, control};
use crate::step::{Src, Value};
use crate::wave::sgpr;
use vgpu_isa::VectorOp::*;
use vgpu_isa::{DataType, DstUnused, Immediate, Location, Operand, Sel, Special};

pub fn constant(value: u64) -> Value {
    [
        Src::constant(value as u32),
        Src::constant((value >> 32) as u32),
    ]
}

pub fn word(src: Src) -> Value {
    [src, Src::ZERO]
}

/// The value in one or two vector registers.
pub fn registers(first: u16, words: usize) -> Value {
    [
        Src::vector(first),
        if words > 1 {
            Src::vector(first + 1)
        } else {
            Src::ZERO
        },
    ]
}

/// The value in one or two scalar registers.
pub fn scalars(first: u8, words: usize) -> Value {
    [
        Src::scalar(first),
        if words > 1 {
            Src::scalar(first + 1)
        } else {
            Src::ZERO
        },
    ]
}

/// The first register of an operand that must be in scalar registers.
pub fn first_sgpr(operand: Option<Operand>) -> Option<u8> {
    match operand?.location {
        Location::Sgpr(first) => Some(first),
        _ => None,
    }
}

impl Lowering<'_> {
    /// The first register of an operand that must be in vector or accumulation registers, if the
    /// wave has them all.
    pub(super) fn first_vgpr(&self, operand: Option<Operand>) -> Option<u16> {
        self.indexed_vgpr(operand?, 0)
    }

    /// Likewise for the destination, to which register indexing applies.
    pub(super) fn indexed_dst(&self) -> Option<u16> {
        self.indexed_vgpr(self.inst.operands.dst?, self.index_for(3))
    }

    fn indexed_vgpr(&self, operand: Operand, index: usize) -> Option<u16> {
        let layout = self.variant.layout;
        let first = match operand.location {
            Location::Vgpr(number) => usize::from(number) + index,
            Location::Agpr(number) => usize::from(number) + layout.accum_offset() + index,
            _ => return None,
        };
        (first + usize::from(operand.dwords) <= layout.vgprs()).then_some(first as u16)
    }

    /// What register indexing adds to the source at `position`, or at 3 to the destination.
    fn index_for(&self, position: usize) -> usize {
        let indexing = usize::from(self.variant.indexing);
        if (indexing >> (12 + position)) & 1 != 0 {
            indexing & 0xff
        } else {
            0
        }
    }

    /// The whole of the source at `position`, before any modifier.
    pub(super) fn source(&mut self, position: usize) -> Option<Value> {
        let operand = self.inst.operands.src[position]?;
        if !matches!(operand.location, Location::Vgpr(_) | Location::Agpr(_)) {
            return self.scalar_value(operand);
        }
        let first = self.indexed_vgpr(operand, self.index_for(position))?;
        Some(registers(first, operand.dwords.into()))
    }

    /// The value of an operand that must be the same for all lanes.
    pub(super) fn scalar_value(&mut self, operand: Operand) -> Option<Value> {
        let words = operand.dwords.into();
        let aperture = |index: u8| Some(scalars(sgpr::APERTURES + 2 * index, words));
        let flag = match operand.location {
            Location::Vgpr(_) | Location::Agpr(_) => return None,
            Location::Sgpr(first) => return Some(scalars(first, words)),
            Location::Inline(bits) | Location::Literal(bits) => return Some(constant(bits)),
            Location::Special(special) => match special {
                Special::SharedBase => return aperture(0),
                Special::SharedLimit => return aperture(1),
                Special::PrivateBase => return aperture(2),
                Special::PrivateLimit => return aperture(3),
                Special::PopsExitingWaveId => return Some(constant(0)),
                Special::Vccz => 0,
                Special::Execz => 1,
                Special::Scc => 2,
            },
        };
        self.emit_plain(control::expose_flags)?;
        Some(word(Src::scalar(sgpr::FLAGS + flag)))
    }

    /// The immediate field, where it is a plain number.
    pub(super) fn immediate(&self) -> Option<u32> {
        match self.inst.modifiers.immediate? {
            Immediate::Value(value) => Some(value.into()),
            _ => None,
        }
    }

    /// Moves the part `sel` of a word to the low bits, and extends it.
    pub(super) fn extract(&mut self, value: Value, sel: Sel, signed: bool) -> Option<Value> {
        self.extract_bits(value, sel.offset(), sel.width(), signed)
    }

    pub(super) fn extract_bits(
        &mut self,
        value: Value,
        offset: u32,
        width: u32,
        signed: bool,
    ) -> Option<Value> {
        let alu = match (width, signed) {
            (32, _) => return Some(value),
            (_, true) => ops::vector(v_bfe_i32)?,
            (_, false) => ops::vector(v_bfe_u32)?,
        };
        self.compute(
            alu,
            &[value, constant(offset.into()), constant(width.into())],
        )
    }

    /// Writes the low bits of `value` to the part `sel` of register `dst`.
    pub(super) fn insert(
        &mut self,
        dst: u16,
        mut value: Value,
        sel: Sel,
        unused: DstUnused,
    ) -> Option<()> {
        if sel == Sel::Dword {
            return self.copy(dst, value);
        }
        let (shift, zero) = (constant(sel.offset().into()), constant(0));
        if unused == DstUnused::Sext {
            value = self.extract_bits(value, 0, sel.width(), true)?;
            return self.write(dst, ops::vector(v_lshl_or_b32)?, &[value, shift, zero]);
        }
        if sel.offset() != 0 {
            value = self.compute(ops::vector(v_lshl_or_b32)?, &[value, shift, zero])?;
        }
        let others = match unused {
            DstUnused::Preserve => registers(dst, 1),
            _ => zero,
        };
        let mask = u32::MAX >> (32 - sel.width()) << sel.offset();
        self.write(
            dst,
            ops::vector(v_bfi_b32)?,
            &[constant(mask.into()), value, others],
        )
    }

    /// Copies a word in the active lanes.
    pub(super) fn copy(&mut self, dst: u16, value: Value) -> Option<()> {
        self.write(dst, ops::vector(v_mov_b32)?, &[value])
    }

    pub(super) fn copy_registers(&mut self, dst: u16, src: u16, words: usize) -> Option<()> {
        (0..words as u16).try_for_each(|index| self.copy(dst + index, registers(src + index, 1)))
    }

    /// Applies the absolute-value and negation modifiers.
    pub(super) fn change_sign(
        &mut self,
        mut value: Value,
        ty: DataType,
        abs: bool,
        neg: bool,
    ) -> Option<Value> {
        let sign: u32 = if ty.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let (alu, mask) = match (abs, neg) {
            (false, false) => return Some(value),
            (true, false) => (ops::vector(v_and_b32)?, !sign),
            (false, true) => (ops::vector(v_xor_b32)?, sign),
            (true, true) => (ops::vector(v_or_b32)?, sign),
        };
        let top = &mut value[ty.dwords() - 1];
        *top = self.compute(alu, &[word(*top), constant(mask.into())])?[0];
        Some(value)
    }
}
