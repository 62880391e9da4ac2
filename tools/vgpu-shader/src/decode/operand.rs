// SPDX-License-Identifier: GPL-2.0

//! Operand fields, and the steps that select and place parts of registers.

use super::{Decoder, Encoding};
use crate::kernel::fast;
use crate::lane::Type;
use crate::ops::{bits, control, half, vop2, vop3};
use crate::step::{Src, Value};
use crate::wave::sgpr;
use std::convert::identity;

pub const SDWA: u32 = 249;
pub const DPP: u32 = 250;
pub const LITERAL: u32 = 255;
/// The operand number of v0.
pub const V0: u32 = 256;

/// Inline constants 240 to 248. The last is 1/(2π) as the hardware rounds it.
const FLOATS: [f64; 9] = [
    0.5,
    -0.5,
    1.0,
    -1.0,
    2.0,
    -2.0,
    4.0,
    -4.0,
    0.159_154_943_091_895_32,
];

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

/// Some bits of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub offset: u32,
    pub width: u32,
}

impl Part {
    pub const WHOLE: Self = Self {
        offset: 0,
        width: 32,
    };

    pub fn half(high: bool) -> Self {
        Self {
            offset: 16 * u32::from(high),
            width: 16,
        }
    }

    /// An SDWA selector.
    pub fn selected(selector: u32) -> Option<Self> {
        match selector {
            0..=3 => Some(Self {
                offset: 8 * selector,
                width: 8,
            }),
            4 | 5 => Some(Self::half(selector == 5)),
            6 => Some(Self::WHOLE),
            _ => None,
        }
    }

    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.offset
    }
}

/// What becomes of the other bits of a register when a [`Part`] of it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    Zero,
    /// Zero below, and the sign above.
    Sign,
    Preserve,
}

impl Decoder {
    /// The first of `words` scalar registers.
    pub(super) fn sgprs(&self, number: u32, words: usize) -> Option<u8> {
        (number as usize + words <= sgpr::COUNT).then_some(number as u8)
    }

    /// The first of `words` vector or accumulation registers, if the wave has them.
    pub(super) fn vgprs(&self, number: u32, words: usize, accumulation: bool) -> Option<u16> {
        let layout = self.variant.layout;
        let first = number as usize
            + if accumulation {
                layout.accum_offset()
            } else {
                0
            };
        (first + words <= layout.vgprs()).then_some(first as u16)
    }

    /// What register indexing adds to the source at `position`, or at 3 to the destination.
    pub(super) fn index_for(&self, position: usize) -> u32 {
        let indexing = u32::from(self.variant.indexing);
        if (indexing >> (12 + position)) & 1 != 0 {
            indexing & 0xff
        } else {
            0
        }
    }

    /// The source at `position` of a vector operation.
    pub(super) fn vector_source(
        &mut self,
        number: u32,
        format: Type,
        position: usize,
    ) -> Option<Value> {
        let Some(register) = number.checked_sub(V0) else {
            return self.scalar_source(number, format);
        };
        let first = self.vgprs(register + self.index_for(position), format.words(), false)?;
        Some(registers(first, format.words()))
    }

    pub(super) fn scalar_source(&mut self, number: u32, format: Type) -> Option<Value> {
        let words = format.words();
        let integer = |value: i64| {
            constant(if words > 1 {
                value as u64
            } else {
                (value as u32).into()
            })
        };
        Some(match number {
            0..=127 => scalars(self.sgprs(number, words)?, words),
            128..=192 => integer(i64::from(number) - 128),
            193..=208 => integer(192 - i64::from(number)),
            235..=238 => scalars(sgpr::APERTURES + 2 * (number - 235) as u8, words),
            239 => constant(0),
            240..=248 => {
                let value = FLOATS[number as usize - 240];
                constant(match format {
                    _ if words > 1 => value.to_bits(),
                    _ if format.is_16_bit() => half::narrow(value as f32).into(),
                    _ => (value as f32).to_bits().into(),
                })
            }
            251..=253 => {
                self.emit_plain(control::expose_flags)?;
                word(Src::scalar(sgpr::FLAGS + (number - 251) as u8))
            }
            LITERAL if self.has_literal() => constant(match format {
                Type::F64 => u64::from(self.words[1]) << 32,
                Type::I64 => self.words[1] as i32 as u64,
                _ => self.words[1].into(),
            }),
            _ => return None,
        })
    }

    fn has_literal(&self) -> bool {
        match Encoding::of(self.words[0]) {
            Encoding::Sop2 | Encoding::Sop1 | Encoding::Sopc => true,
            Encoding::Vop2 | Encoding::Vop1 | Encoding::Vopc => {
                !matches!(self.field(0, 9), SDWA | DPP)
            }
            _ => false,
        }
    }

    /// Moves `part` of a word to the low bits, and extends it.
    pub(super) fn extract(&mut self, value: Value, part: Part, signed: bool) -> Option<Value> {
        if part == Part::WHOLE {
            return Some(value);
        }
        let kernel = if signed {
            fast(bits::extract_signed)
        } else {
            fast(bits::extract_unsigned)
        };
        self.compute(
            kernel,
            &[
                value,
                constant(part.offset.into()),
                constant(part.width.into()),
            ],
        )
    }

    /// Writes the low bits of `value` to `part` of register `dst`.
    pub(super) fn insert(
        &mut self,
        dst: u16,
        mut value: Value,
        part: Part,
        rest: Rest,
    ) -> Option<()> {
        if part == Part::WHOLE {
            return self.copy(dst, value);
        }
        let (shift, zero) = (constant(part.offset.into()), constant(0));
        if rest == Rest::Sign {
            value = self.extract(value, Part { offset: 0, ..part }, true)?;
            return self.write(dst, fast(vop3::shift_left_or), &[value, shift, zero]);
        }
        if part.offset != 0 {
            value = self.compute(fast(vop3::shift_left_or), &[value, shift, zero])?;
        }
        let others = if rest == Rest::Preserve {
            registers(dst, 1)
        } else {
            zero
        };
        self.write(
            dst,
            fast(bits::select),
            &[constant(part.mask().into()), value, others],
        )
    }

    /// Copies a word in the active lanes.
    pub(super) fn copy(&mut self, dst: u16, value: Value) -> Option<()> {
        self.write(dst, fast(identity::<u32>), &[value])
    }

    pub(super) fn copy_registers(&mut self, dst: u16, src: u16, words: usize) -> Option<()> {
        (0..words as u16).try_for_each(|index| self.copy(dst + index, registers(src + index, 1)))
    }

    /// Applies the absolute-value and negation modifiers.
    pub(super) fn change_sign(
        &mut self,
        mut value: Value,
        format: Type,
        abs: bool,
        neg: bool,
    ) -> Option<Value> {
        let sign: u32 = if format.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let (kernel, mask) = match (abs, neg) {
            (false, false) => return Some(value),
            (true, false) => (fast(vop2::and), !sign),
            (false, true) => (fast(vop2::xor), sign),
            (true, true) => (fast(vop2::or), sign),
        };
        let top = &mut value[format.words() - 1];
        *top = self.compute(kernel, &[word(*top), constant(mask.into())])?[0];
        Some(value)
    }
}
