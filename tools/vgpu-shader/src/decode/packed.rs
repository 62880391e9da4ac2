// SPDX-License-Identifier: GPL-2.0

//! The packed encoding, VOP3P. A packed operation is its plain one, done once for each half.

use super::operand::{constant, registers, word, Part, Rest, V0};
use super::Decoder;
use crate::kernel::{fast, Kernel};
use crate::lane::{Type, F16};
use crate::ops::{matrix, packed, vop2, vop3};
use crate::step::{Src, Step, Value};

const MIX_F32: u32 = 32;
const MIX_HIGH: u32 = 34;
const DOT_F16: u32 = 35;
const PK_MOV: u32 = 51;

/// A source, and for each half of the result, which half of it is used and whether negated.
#[derive(Clone, Copy)]
struct Input {
    number: u32,
    high: [bool; 2],
    neg: [bool; 2],
}

impl Decoder {
    pub(super) fn vop3p(&mut self) -> Option<()> {
        let (opcode, dst, clamp) = (self.field(16, 7), self.field(0, 8), self.flag(15));
        let inputs = [(0, 59), (1, 60), (2, 14)].map(|(index, select_high)| Input {
            number: self.field(32 + 9 * index, 9),
            high: [self.flag(11 + index), self.flag(select_high)],
            neg: [self.flag(61 + index), self.flag(8 + index)],
        });
        if let Some(shape) = matrix::shape(opcode) {
            return self.named(shape.name).matrix(opcode, shape);
        }
        if opcode == 88 {
            let from = self.named("v_accvgpr_read_b32").vgprs(
                inputs[0].number.checked_sub(V0)?,
                1,
                true,
            )?;
            return self.copy_registers(self.vgprs(dst, 1, false)?, from, 1);
        }
        if opcode == 89 {
            let value = self.named("v_accvgpr_write_b32").vector_source(
                inputs[0].number,
                Type::Int32,
                0,
            )?;
            return self.copy(self.vgprs(dst, 1, true)?, value);
        }

        let (name, kernel) = packed::op(opcode)?;
        self.named(name);
        match opcode {
            ..MIX_F32 => self.packed_16(kernel, inputs, dst, clamp),
            MIX_F32..=MIX_HIGH => self.mixed(opcode, kernel, inputs, dst, clamp),
            DOT_F16..48 => self.dot(opcode, kernel, inputs, dst, clamp),
            PK_MOV => {
                let low = self.half_of_pair(inputs[0], inputs[0].high[0], 0)?;
                let high = self.half_of_pair(inputs[1], inputs[1].high[0], 1)?;
                self.both_halves(kernel, [[low; 3], [high; 3]], dst, false)
            }
            _ => self.packed_32(kernel, inputs, dst, clamp),
        }
    }

    /// `v_pk_fmac_f16`, which has no modifiers.
    pub(super) fn packed_accumulate(
        &mut self,
        kernel: Kernel,
        numbers: [u32; 3],
        dst: u32,
    ) -> Option<()> {
        let inputs = numbers.map(|number| Input {
            number,
            high: [false, true],
            neg: [false; 2],
        });
        self.packed_16(kernel, inputs, dst, false)
    }

    fn packed_16(
        &mut self,
        kernel: Kernel,
        inputs: [Input; 3],
        dst: u32,
        clamp: bool,
    ) -> Option<()> {
        let operation = self.operation(kernel, clamp, 0);
        let results = self.temporaries(2);
        for half in 0..2 {
            let mut step = Step {
                dst: results + half as u16,
                ..self.step(operation.kernel, &[])
            };
            for (position, (input, format)) in
                inputs.iter().zip(kernel.signature.values()).enumerate()
            {
                let mut value = self.vector_source(input.number, format, position)?;
                if input.high[half] {
                    value = self.extract(value, Part::half(true), false)?;
                }
                step.src[position] = self.change_sign(value, format, false, input.neg[half])?;
            }
            self.operate(operation, step)?;
        }
        let halves = [
            registers(results + 1, 1),
            constant(16),
            registers(results, 1),
        ];
        self.write(
            self.vgprs(dst, 1, false)?,
            fast(vop3::shift_left_or),
            &halves,
        )
    }

    /// One word of a source that is a pair of registers. A constant fills the low word only.
    fn half_of_pair(&mut self, input: Input, high: bool, position: usize) -> Option<Value> {
        let format = if (240..=248).contains(&input.number) {
            Type::F32
        } else {
            Type::U64
        };
        Some(word(
            self.vector_source(input.number, format, position)?[usize::from(high)],
        ))
    }

    fn packed_32(
        &mut self,
        kernel: Kernel,
        inputs: [Input; 3],
        dst: u32,
        clamp: bool,
    ) -> Option<()> {
        let mut sources = [[constant(0); 3]; 2];
        for (half, sources) in sources.iter_mut().enumerate() {
            for (position, &input) in inputs
                .iter()
                .enumerate()
                .take(kernel.signature.values().count())
            {
                let value = self.half_of_pair(input, input.high[half], position)?;
                sources[position] = self.change_sign(value, Type::F32, false, input.neg[half])?;
            }
        }
        self.both_halves(kernel, sources, dst, clamp)
    }

    /// Writes a pair of registers such that neither result replaces a source of the other.
    fn both_halves(
        &mut self,
        kernel: Kernel,
        sources: [[Value; 3]; 2],
        dst: u32,
        clamp: bool,
    ) -> Option<()> {
        let operation = self.operation(kernel, clamp, 0);
        let dst = self.vgprs(dst, 2, false)?;
        let [low, high] = [0, 1].map(|half| Step {
            dst: dst + half as u16,
            ..self.step(operation.kernel, &sources[half])
        });
        let reads =
            |step: &Step, register| step.src.as_flattened().contains(&Src::vector(register));
        if !reads(&high, low.dst) {
            self.operate(operation, low)?;
            self.operate(operation, high)
        } else if !reads(&low, high.dst) {
            self.operate(operation, high)?;
            self.operate(operation, low)
        } else {
            let staged = self.evaluate(operation, low)?;
            self.operate(operation, high)?;
            self.copy(dst, staged)
        }
    }

    /// Here the selection for the high half says that a source is a half, and the negation for it
    /// asks for the absolute value.
    fn mixed(
        &mut self,
        opcode: u32,
        kernel: Kernel,
        inputs: [Input; 3],
        dst: u32,
        clamp: bool,
    ) -> Option<()> {
        let operation = self.operation(kernel, clamp, 0);
        let mut step = self.step(operation.kernel, &[]);
        for (
            position,
            Input {
                number,
                high: [high, is_half],
                neg: [neg, abs],
            },
        ) in inputs.into_iter().enumerate()
        {
            let mut value = self.vector_source(
                number,
                if is_half { Type::F16 } else { Type::F32 },
                position,
            )?;
            if is_half {
                if high {
                    value = self.extract(value, Part::half(true), false)?;
                }
                value = self.flush_input(value, Type::F16)?;
                value = self.compute(fast(|half: F16| half.0), &[value])?;
            }
            step.src[position] = self.change_sign(value, Type::F32, abs, neg)?;
        }
        let dst = self.vgprs(dst, 1, false)?;
        if opcode == MIX_F32 {
            return self.operate(operation, Step { dst, ..step });
        }
        let result = self.evaluate(operation, step)?;
        let narrowed = self.compute(fast(F16), &[result])?;
        self.insert(
            dst,
            narrowed,
            Part::half(opcode == MIX_HIGH),
            Rest::Preserve,
        )
    }

    fn dot(
        &mut self,
        opcode: u32,
        kernel: Kernel,
        inputs: [Input; 3],
        dst: u32,
        clamp: bool,
    ) -> Option<()> {
        let operation = self.operation(kernel, clamp, 0);
        let mut step = Step {
            dst: self.vgprs(dst, 1, false)?,
            ..self.step(operation.kernel, &[])
        };
        let has_halves = self.name[0].starts_with("v_dot2");
        for (position, Input { number, high, neg }) in inputs.into_iter().enumerate().take(2) {
            let mut value = self.vector_source(
                number,
                if has_halves { Type::F16 } else { Type::Int32 },
                position,
            )?;
            if has_halves && high != [false, true] {
                let low = self.extract(value, Part::half(high[0]), false)?;
                let high = self.extract(value, Part::half(high[1]), false)?;
                value = self.compute(fast(vop3::shift_left_or), &[high, constant(16), low])?;
            }
            if opcode == DOT_F16 && neg != [false; 2] {
                let signs = (u64::from(neg[0]) << 15) | (u64::from(neg[1]) << 31);
                value = self.compute(fast(vop2::xor), &[value, constant(signs)])?;
            }
            step.src[position] = value;
        }
        let sum = self.vector_source(inputs[2].number, Type::F32, 2)?;
        step.src[2] =
            self.change_sign(sum, Type::F32, false, opcode == DOT_F16 && inputs[2].neg[0])?;
        self.operate(operation, step)
    }
}
