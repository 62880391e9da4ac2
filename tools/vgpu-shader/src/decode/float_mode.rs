// SPDX-License-Identifier: GPL-2.0

//! How MODE and the output modifiers shape a vector operation.

use super::operand::{constant, registers};
use super::Decoder;
use crate::kernel::Kernel;
use crate::lane::Type;
use crate::ops::{modifier, rounding};
use crate::step::{Step, Value};
use crate::wave::mode;

/// The bits of a denormal field.
const KEEP_INPUT_DENORMALS: u32 = 1;
const KEEP_OUTPUT_DENORMALS: u32 = 2;

/// An operation as MODE and the clamp bit shape it.
#[derive(Clone, Copy)]
pub struct Operation {
    name: &'static str,
    pub kernel: Kernel,
    clamp: bool,
    omod: u32,
}

impl Decoder {
    /// The rounding and the denormal field of MODE that apply to `format`.
    fn float_mode(&self, format: Type) -> (u32, u32) {
        let fields = self.variant.mode >> if format == Type::F32 { 0 } else { 2 };
        (fields & 3, (fields >> 4) & 3)
    }

    /// Shapes the kernel of the instruction that has just been named.
    pub(super) fn operation(&self, mut kernel: Kernel, clamp: bool, omod: u32) -> Operation {
        let (name, result) = (self.name[0], kernel.signature.dst);
        if !result.is_float() {
            kernel = modifier::saturating(name)
                .filter(|_| clamp)
                .unwrap_or(kernel);
            return Operation {
                name,
                kernel,
                clamp: false,
                omod: 0,
            };
        }
        let (direction, denormals) = self.float_mode(result);
        if direction != 0 {
            kernel = rounding::directed(name, direction).unwrap_or(kernel);
        }
        let scales = self.variant.mode & mode::IEEE == 0 && denormals & KEEP_OUTPUT_DENORMALS == 0;
        Operation {
            name,
            kernel,
            clamp,
            omod: if scales { omod } else { 0 },
        }
    }

    /// Emits the `step` of an operation, between those that treat its operands and its result.
    pub(super) fn operate(&mut self, operation: Operation, mut step: Step) -> Option<()> {
        let Operation {
            name,
            kernel,
            clamp,
            omod,
        } = operation;
        let sees_denormals = name.starts_with("v_div_fmas") || self.name[1] == "class";
        let ignores_signals = self.variant.mode & mode::IEEE == 0
            && ["min", "max", "med3"]
                .iter()
                .any(|stem| name.contains(stem));
        for (source, format) in step.src.iter_mut().zip(kernel.signature.values()) {
            if format.is_float() && !sees_denormals {
                *source = self.flush_input(*source, format)?;
            }
            if format.is_float() && ignores_signals {
                *source = self.compute(modifier::quiet(format), &[*source])?;
            }
        }
        self.emit(step)?;

        let format = kernel.signature.dst;
        let result = registers(step.dst, format.words());
        if omod != 0 {
            let factor = [1f32, 2.0, 4.0, 0.5][omod as usize].to_bits();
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

    /// Like [`Decoder::operate`], but returns the result, in temporaries.
    pub(super) fn evaluate(&mut self, operation: Operation, step: Step) -> Option<Value> {
        let words = operation.kernel.signature.dst.words();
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
