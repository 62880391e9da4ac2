// SPDX-License-Identifier: GPL-2.0

//! How MODE and the output modifiers shape a vector operation.

use super::operand::{constant, registers};
use super::Lowering;
use crate::alu::AluOp;
use crate::lane::Type;
use crate::ops::{self, fp8, modifier, rounding};
use crate::step::{Step, Value};
use crate::wave::mode;
use vgpu_isa::VectorOp::{self, *};
use vgpu_isa::{Omod, Predicate};

/// The bits of a denormal field.
const KEEP_INPUT_DENORMALS: u32 = 1;
const KEEP_OUTPUT_DENORMALS: u32 = 2;

/// An operation as MODE and the clamp bit shape it.
#[derive(Clone, Copy)]
pub struct Operation {
    op: VectorOp,
    pub alu: AluOp,
    clamp: bool,
    omod: Omod,
}

fn is_min_or_max(op: VectorOp) -> bool {
    matches!(
        op,
        v_min_f32
            | v_max_f32
            | v_max_f16
            | v_min_f16
            | v_min3_f32
            | v_max3_f32
            | v_med3_f32
            | v_min3_f16
            | v_max3_f16
            | v_med3_f16
            | v_min_f64
            | v_max_f64
            | v_pk_min_f16
            | v_pk_max_f16
    )
}

impl Lowering<'_> {
    /// The rounding and the denormal field of MODE that apply to `format`.
    fn float_mode(&self, format: Type) -> (u32, u32) {
        let fields = self.variant.mode >> if format == Type::F32 { 0 } else { 2 };
        (fields & 3, (fields >> 4) & 3)
    }

    /// Picks the code for `op` that MODE and the modifiers call for.
    pub(super) fn operation(&self, op: VectorOp) -> Option<Operation> {
        let mut alu = ops::vector(op)?;
        let (clamp, omod) = (self.inst.modifiers.clamp, self.inst.modifiers.omod);
        let result = alu.signature.dst;
        if !result.is_float() {
            if self.variant.mode & mode::FP16_OVFL != 0 {
                alu = fp8::narrowing::<true>(op).unwrap_or(alu);
            }
            alu = modifier::saturating(op).filter(|_| clamp).unwrap_or(alu);
            return Some(Operation {
                op,
                alu,
                clamp: false,
                omod: Omod::None,
            });
        }
        let (direction, denormals) = self.float_mode(result);
        if direction != 0 {
            alu = rounding::directed(op, direction).unwrap_or(alu);
        }
        let scales = self.variant.mode & mode::IEEE == 0 && denormals & KEEP_OUTPUT_DENORMALS == 0;
        Some(Operation {
            op,
            alu,
            clamp,
            omod: if scales { omod } else { Omod::None },
        })
    }

    /// Emits the `step` of an operation, between those that treat its operands and its result.
    pub(super) fn operate(&mut self, operation: Operation, mut step: Step) -> Option<()> {
        let Operation {
            op,
            alu,
            clamp,
            omod,
        } = operation;
        let sees_denormals = matches!(op, v_div_fmas_f32 | v_div_fmas_f64)
            || op
                .compare()
                .is_some_and(|it| it.predicate == Predicate::Class);
        let classes = self.classify(op, alu.signature, &step);
        let ignores_signals = self.variant.mode & mode::IEEE == 0 && is_min_or_max(op);
        for (source, format) in step.src.iter_mut().zip(alu.signature.values()) {
            if format.is_float() && !sees_denormals {
                *source = self.flush_input(*source, format)?;
            }
            if format.is_float() && ignores_signals {
                *source = self.compute(modifier::quiet(format), &[*source])?;
            }
        }
        let format = alu.signature.dst;
        let result = registers(step.dst, format.words());
        if let Some(classes) = classes {
            let is_inexact = self.inexactness(op, &step)?;
            self.emit(step)?;
            self.record_exceptions(op, alu.signature, [classes, result, is_inexact])?;
        } else {
            self.emit(step)?;
        }

        let factor = match omod {
            Omod::None => None,
            Omod::Mul2 => Some(2f32),
            Omod::Mul4 => Some(4.0),
            Omod::Div2 => Some(0.5),
        };
        if let Some(factor) = factor.map(f32::to_bits) {
            self.write(
                step.dst,
                modifier::scale(format),
                &[result, constant(factor.into())],
            )?;
        }
        if format.is_float() && self.float_mode(format).1 & KEEP_OUTPUT_DENORMALS == 0 {
            self.write(step.dst, modifier::flush(format), &[result])?;
        }
        if clamp {
            let dx10 = constant((self.variant.mode & mode::DX10_CLAMP).into());
            self.write(step.dst, modifier::clamp(format), &[result, dx10])?;
        }
        Some(())
    }

    /// Like [`Lowering::operate`], but returns the result, in temporaries.
    pub(super) fn evaluate(&mut self, operation: Operation, step: Step) -> Option<Value> {
        let words = operation.alu.signature.dst.words();
        let dst = self.temporaries(words);
        self.operate(operation, Step { dst, ..step })?;
        Some(registers(dst, words))
    }

    /// Flushes a denormal operand if MODE says so.
    pub(super) fn flush_input(&mut self, value: Value, format: Type) -> Option<Value> {
        if self.float_mode(format).1 & KEEP_INPUT_DENORMALS != 0 {
            return Some(value);
        }
        self.compute(modifier::flush(format), &[value])
    }
}
