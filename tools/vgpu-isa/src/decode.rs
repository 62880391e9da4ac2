// SPDX-License-Identifier: GPL-2.0

//! Finds an instruction's row in the table, and reads the fields that the row calls for.

mod alu;
mod memory;

use crate::encoding::FLAT;
use crate::operand::{DPP, LITERAL, SDWA, V0};
use crate::table::{Form, Slot};
use crate::{sgpr, DataType, Encoding, Inst, Isa, Location, Modifiers, Op, Operand, Operands};

/// Why some words are no [`Inst`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The encoding or the opcode is unknown.
    Opcode,
    /// A field has a reserved value, or one that the operation cannot take.
    Field(Op),
}

/// The dwords in the instruction that starts with `word`, whether or not it is valid. All
/// generations agree on it.
pub fn length(word: u32) -> usize {
    use Encoding::*;
    let literal_at = |shift: u32| (word >> shift) & 0xff == LITERAL;
    let extended = matches!(word & 0x1ff, LITERAL | SDWA | DPP);
    let needs_literal = |encoding: Encoding| {
        Op::find(Isa::default(), encoding, encoding.opcode(word)).is_some_and(has_literal)
    };
    let long = match Encoding::of(word) {
        Some(Sop2 | Sopc) => literal_at(0) || literal_at(8),
        Some(Sop1) => literal_at(0),
        Some(Sopk) => needs_literal(Sopk),
        Some(Sopp) => false,
        Some(Vop2) => extended || needs_literal(Vop2),
        Some(Vop1 | Vopc) => extended,
        Some(_) => true,
        None => FLAT.contains(&(word >> 23)),
    };
    1 + usize::from(long)
}

/// Whether the operation always has a literal.
fn has_literal(op: Op) -> bool {
    let is_literal = |slot: &Slot| matches!(slot, Slot::Literal(_));
    matches!(op.row().form, Form::Alu(_, sources) if sources.iter().any(is_literal))
}

/// Decodes the instruction that starts with `words`. The second counts only if [`length`] says so.
pub fn decode(isa: Isa, words: [u32; 2]) -> Result<Inst, DecodeError> {
    let encoding = Encoding::of(words[0]).ok_or(DecodeError::Opcode)?;
    let op = Op::find(isa, encoding, encoding.opcode(words[0])).ok_or(DecodeError::Opcode)?;
    let mut decoder = Decoder {
        isa,
        words,
        op,
        encoding,
        operands: Operands::default(),
        modifiers: Modifiers::default(),
    };
    match op.row().form {
        Form::Alu(results, sources) => decoder.alu(results, sources),
        Form::Compare(compare) => decoder.compare(compare),
        Form::Mfma(mfma) => decoder.mfma(mfma),
        Form::Access(access) => decoder.access(access),
        Form::Image(image) => decoder.image(image),
        Form::Uses(fields) => decoder.uses(fields),
    }
    .ok_or(DecodeError::Field(op))?;
    Ok(Inst {
        op,
        class: op.row().class,
        encoding,
        dwords: length(words[0]),
        operands: decoder.operands,
        modifiers: decoder.modifiers,
    })
}

/// The work on one instruction. Methods return `None` for a field that is not valid.
struct Decoder {
    isa: Isa,
    words: [u32; 2],
    op: Op,
    encoding: Encoding,
    operands: Operands,
    modifiers: Modifiers,
}

impl Decoder {
    /// The `width` bits at `offset` of the instruction's 64.
    fn field(&self, offset: u32, width: u32) -> u32 {
        (self.words[offset as usize / 32] >> (offset % 32)) & ((1 << width) - 1)
    }

    fn signed_field(&self, offset: u32, width: u32) -> i32 {
        (self.field(offset, width) << (32 - width)) as i32 >> (32 - width)
    }

    fn flag(&self, offset: u32) -> bool {
        self.field(offset, 1) != 0
    }

    /// What the operand `number` names.
    fn source(&self, number: u32, ty: DataType) -> Option<Operand> {
        let location = match number {
            ..128 => return sgprs(number, ty, ty.dwords()),
            V0.. => return Some(vgprs(number - V0, ty, ty.dwords(), false)),
            LITERAL if self.has_room_for_literal() => Location::literal(self.words[1], ty),
            _ => Location::constant(number, ty)?,
        };
        Some(Operand::new(location, ty))
    }

    fn has_room_for_literal(&self) -> bool {
        use Encoding::*;
        match self.encoding {
            Sop2 | Sop1 | Sopc => true,
            Vop2 | Vop1 | Vopc => !matches!(self.field(0, 9), SDWA | DPP),
            _ => false,
        }
    }
}

fn sgprs(first: u32, ty: DataType, dwords: usize) -> Option<Operand> {
    (first as usize + dwords <= sgpr::COUNT).then_some(Operand {
        dwords: dwords as u8,
        ..Operand::new(Location::Sgpr(first as u8), ty)
    })
}

/// Vector registers, or accumulation registers if `acc`.
fn vgprs(first: u32, ty: DataType, dwords: usize, acc: bool) -> Operand {
    let file = if acc { Location::Agpr } else { Location::Vgpr };
    Operand {
        dwords: dwords as u8,
        ..Operand::new(file(first as u8), ty)
    }
}
