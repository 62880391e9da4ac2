// SPDX-License-Identifier: GPL-2.0

//! The steps that find an operation's exceptions, for waves that have enabled any.

use super::operand::{constant, registers};
use super::Lowering;
use crate::lane::Signature;
use crate::ops::{exception, rounding};
use crate::step::{Step, Value};
use crate::wave::mode;
use vgpu_isa::VectorOp;

impl Lowering<'_> {
    /// Looks at the operands of `step`, before its result replaces one. Returns their classes.
    pub(super) fn classify(
        &mut self,
        op: VectorOp,
        signature: Signature,
        step: &Step,
    ) -> Option<Value> {
        let has_floats = signature.dst.is_float() || signature.values().any(|ty| ty.is_float());
        let is_wanted = self.variant.mode & mode::ARITHMETIC_EXCP_EN != 0;
        (is_wanted && has_floats && exception::can_raise(op)).then_some(())?;
        let formats = (signature.values().zip([0, 2, 4]))
            .map(|(ty, shift)| exception::format(ty) << shift)
            .sum();
        let dst = self.temporaries(1);
        self.emit(Step {
            dst,
            immediate: formats,
            ..Step::of(exception::classify).reading(&step.src)
        })?;
        Some(registers(dst, 1))
    }

    /// Whether the result of `step` will be inexact. Only one that obeys rounding modes can tell.
    pub(super) fn inexactness(&mut self, op: VectorOp, step: &Step) -> Option<Value> {
        let [Some(up), Some(down)] = [1, 2].map(|way| rounding::directed(op, way)) else {
            return Some(constant(0));
        };
        let results = [self.compute(up, &step.src)?, self.compute(down, &step.src)?];
        self.compute(exception::differs(up.signature.dst), &results)
    }

    /// Follows the operation. `sources` are those of [`exception::record`].
    pub(super) fn record_exceptions(
        &mut self,
        op: VectorOp,
        signature: Signature,
        sources: [Value; 3],
    ) -> Option<()> {
        self.emit(Step {
            immediate: ((op as i32) << 2) | exception::format(signature.dst),
            ..Step::of(exception::record).reading(&sources)
        })
    }
}
