// SPDX-License-Identifier: GPL-2.0

//! Packed and mixed precision. A packed operation is its plain one, done once for each half.

use super::float_mode::Operation;
use super::operand::{constant, registers, word};
use super::Lowering;
use crate::lane::Type;
use crate::ops;
use crate::step::{Src, Step, Value};
use vgpu_isa::VectorOp::{self, *};
use vgpu_isa::{DataType, Sel};

/// For each half of the result, which half of a source is used and whether it is negated.
#[derive(Clone, Copy)]
struct Swizzle {
    high: [bool; 2],
    neg: [bool; 2],
}

impl Swizzle {
    const NONE: Self = Self {
        high: [false, true],
        neg: [false; 2],
    };
}

impl Lowering<'_> {
    pub(super) fn packed(&mut self, op: VectorOp) -> Option<()> {
        let (operands, modifiers) = (&self.inst.operands, &self.inst.modifiers);
        let swizzles = [0, 1, 2].map(|index| Swizzle {
            high: [modifiers.op_sel[index], modifiers.op_sel_hi[index]],
            neg: [modifiers.neg[index], modifiers.neg_hi[index]],
        });
        let swizzles = &swizzles[..operands.src.iter().flatten().count()];
        let (operation, dst) = (self.operation(op)?, self.first_vgpr(operands.dst)?);
        match (op, operands.dst?.ty) {
            (v_fma_mix_f32 | v_fma_mixlo_f16 | v_fma_mixhi_f16, _) => self.mixed(operation, dst),
            (v_pk_fmac_f16, _) => self.packed_16(operation, &[Swizzle::NONE; 3], dst),
            (v_pk_mov_b32, _) => {
                let low = self.half_of_pair(0, modifiers.op_sel[0])?;
                let high = self.half_of_pair(1, modifiers.op_sel[1])?;
                self.both_halves(operation, [[low; 3], [high; 3]], dst)
            }
            (_, DataType::PkB16 | DataType::PkF16) => self.packed_16(operation, swizzles, dst),
            (_, DataType::PkF32) => self.packed_32(operation, swizzles, dst),
            _ => self.dot(operation, swizzles, dst),
        }
    }

    fn packed_16(&mut self, operation: Operation, swizzles: &[Swizzle], dst: u16) -> Option<()> {
        let results = self.temporaries(2);
        for half in 0..2 {
            let mut step = Step {
                dst: results + half as u16,
                ..self.step(operation.alu, &[])
            };
            for (position, Swizzle { high, neg }) in swizzles.iter().enumerate() {
                let mut value = self.source(position)?;
                if high[half] {
                    value = self.extract(value, Sel::Word1, false)?;
                }
                step.src[position] = self.change_sign(value, DataType::F16, false, neg[half])?;
            }
            self.operate(operation, step)?;
        }
        let halves = [
            registers(results + 1, 1),
            constant(16),
            registers(results, 1),
        ];
        self.write(dst, ops::vector(v_lshl_or_b32)?, &halves)
    }

    /// One word of a source that is a pair of registers.
    fn half_of_pair(&mut self, position: usize, high: bool) -> Option<Value> {
        Some(word(self.source(position)?[usize::from(high)]))
    }

    fn packed_32(&mut self, operation: Operation, swizzles: &[Swizzle], dst: u16) -> Option<()> {
        let mut sources = [[constant(0); 3]; 2];
        for (half, sources) in sources.iter_mut().enumerate() {
            for (position, Swizzle { high, neg }) in swizzles.iter().enumerate() {
                let value = self.half_of_pair(position, high[half])?;
                sources[position] = self.change_sign(value, DataType::F32, false, neg[half])?;
            }
        }
        self.both_halves(operation, sources, dst)
    }

    /// Writes a pair of registers such that neither result replaces a source of the other.
    fn both_halves(
        &mut self,
        operation: Operation,
        sources: [[Value; 3]; 2],
        dst: u16,
    ) -> Option<()> {
        let [low, high] = [0, 1].map(|half| Step {
            dst: dst + half as u16,
            ..self.step(operation.alu, &sources[half])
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

    fn mixed(&mut self, operation: Operation, dst: u16) -> Option<()> {
        let (operands, modifiers) = (&self.inst.operands, &self.inst.modifiers);
        let mut step = self.step(operation.alu, &[]);
        for (position, operand) in operands.src.iter().flatten().enumerate() {
            let mut value = self.source(position)?;
            if operand.sel == Sel::Word1 {
                value = self.extract(value, Sel::Word1, false)?;
            }
            if operand.ty == DataType::F16 {
                value = self.flush_input(value, Type::F16)?;
                value = self.compute(ops::vector(v_cvt_f32_f16)?, &[value])?;
            }
            let (abs, neg) = (modifiers.abs[position], modifiers.neg[position]);
            step.src[position] = self.change_sign(value, DataType::F32, abs, neg)?;
        }
        let sel = operands.dst?.sel;
        if sel == Sel::Dword {
            return self.operate(operation, Step { dst, ..step });
        }
        let result = self.evaluate(operation, step)?;
        let narrowed = self.compute(ops::vector(v_cvt_f16_f32)?, &[result])?;
        self.insert(dst, narrowed, sel, modifiers.dst_unused)
    }

    fn dot(&mut self, operation: Operation, swizzles: &[Swizzle], dst: u16) -> Option<()> {
        let mut step = Step {
            dst,
            ..self.step(operation.alu, &[])
        };
        let ty = self.inst.operands.src[0]?.ty;
        let is_float = ty == DataType::PkF16;
        for (position, &Swizzle { high, neg }) in swizzles.iter().enumerate().take(2) {
            let mut value = self.source(position)?;
            if ty.is_16_bit() && high != Swizzle::NONE.high {
                let low = self.extract(value, Sel::word(high[0]), false)?;
                let high = self.extract(value, Sel::word(high[1]), false)?;
                value = self.compute(ops::vector(v_lshl_or_b32)?, &[high, constant(16), low])?;
            }
            if is_float && neg != Swizzle::NONE.neg {
                let signs = (u64::from(neg[0]) << 15) | (u64::from(neg[1]) << 31);
                value = self.compute(ops::vector(v_xor_b32)?, &[value, constant(signs)])?;
            }
            step.src[position] = value;
        }
        let (sum, neg) = (self.source(2)?, is_float && self.inst.modifiers.neg[2]);
        step.src[2] = self.change_sign(sum, DataType::F32, false, neg)?;
        self.operate(operation, step)
    }
}
