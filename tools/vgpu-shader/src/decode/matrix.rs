// SPDX-License-Identifier: GPL-2.0

//! The form of VOP3P that matrix instructions use.

use super::operand::{registers, V0};
use super::Decoder;
use crate::lane::Type;
use crate::ops::matrix::{self, Element, Shape};
use crate::step::Step;

impl Decoder {
    pub(super) fn matrix(&mut self, opcode: u32, shape: Shape) -> Option<()> {
        let is_double = shape.element == Element::F64;
        let accumulation = self.flag(15);
        let [a, b] = [(32, 59), (41, 60)].map(|(at, accumulation)| {
            self.vgprs(
                self.field(at, 9).checked_sub(V0)?,
                shape.input_words(),
                self.flag(accumulation),
            )
        });
        let c = match self.field(50, 9) {
            number @ V0.. => registers(
                self.vgprs(number - V0, shape.output_words(), accumulation)?,
                1,
            ),
            number => self.scalar_source(number, if is_double { Type::F64 } else { Type::F32 })?,
        };
        // Double precision has no broadcasts.
        let [cbsz, abid, blgp] =
            [(8, 3), (11, 4), (61, 3)]
                .map(|(at, width)| if is_double { 0 } else { self.field(at, width) });
        self.emit(Step {
            dst: self.vgprs(self.field(0, 8), shape.output_words(), accumulation)?,
            immediate: matrix::control(opcode, cbsz, abid, blgp),
            ..Step::of(matrix::multiply).reading(&[registers(a?, 1), registers(b?, 1), c])
        })
    }
}
