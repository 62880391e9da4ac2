// SPDX-License-Identifier: GPL-2.0

//! Floating-point exceptions, told from the classes of an operation's operands and its result.

use crate::alu::{slow, AluOp};
use crate::lane::{Type, F16};
use crate::machine::{Flow, Machine};
use crate::step::{Step, Value};
use crate::vreg::lanes_in;
use crate::wave::{mode, trapsts::*};
use vgpu_isa::Op;
use vgpu_isa::VectorOp::{self, *};

/// Classes, as bits so that those of several operands can be joined.
const ZERO: u32 = 1;
const DENORMAL: u32 = 2;
const NORMAL: u32 = 4;
const INFINITE: u32 = 8;
const QUIET: u32 = 16;
const SIGNALLING: u32 = 32;
const NAN: u32 = QUIET | SIGNALLING;

/// The bits of the exponent and of the fraction in each format. Others count as normal numbers.
const FORMATS: [Option<(u32, u32)>; 4] = [None, Some((5, 10)), Some((8, 23)), Some((11, 52))];

/// The place of a type in [`FORMATS`], as an `immediate` holds it.
pub fn format(ty: Type) -> i32 {
    match ty {
        Type::F16 | Type::RawF16 => 1,
        Type::F32 => 2,
        Type::F64 => 3,
        _ => 0,
    }
}

fn class(m: &Machine<'_>, [low, high]: Value, format: i32, lane: usize) -> u32 {
    let Some((exponent_bits, fraction_bits)) = FORMATS[format as usize % FORMATS.len()] else {
        return NORMAL;
    };
    let bits = u64::from(m.vector(low).lane(lane)) | (u64::from(m.vector(high).lane(lane)) << 32);
    let (top, fraction) = ((1 << exponent_bits) - 1, bits % (1 << fraction_bits));
    match ((bits >> fraction_bits) & top, fraction) {
        (0, 0) => ZERO,
        (0, _) => DENORMAL,
        (exponent, _) if exponent != top => NORMAL,
        (_, 0) => INFINITE,
        _ if fraction >> (fraction_bits - 1) != 0 => QUIET,
        _ => SIGNALLING,
    }
}

/// Writes a byte for each source's class. `immediate` has two bits for the format of each.
pub fn classify(m: &mut Machine<'_>, step: &Step) -> Flow {
    for lane in lanes_in(m.wave.exec()) {
        let of = |at: usize| class(m, step.src[at], step.immediate >> (2 * at), lane) << (8 * at);
        m.register(step.dst).set_lane(lane, (0..3).map(of).sum());
    }
    Flow::Next
}

/// Tells from a result rounded up and the same rounded down whether it is inexact.
pub fn differs(format: Type) -> AluOp {
    match format {
        Type::F64 => slow(|up: f64, down: f64| u32::from(up > down)),
        Type::F32 => slow(|up: f32, down: f32| u32::from(up > down)),
        _ => slow(|up: F16, down: F16| u32::from(up > down)),
    }
}

/// Whether `op` can raise any exception. A division raises its own in its last step.
pub fn can_raise(op: VectorOp) -> bool {
    let name = Op::Vector(op).mnemonic();
    !["v_div_scale", "v_div_fmas", "v_dot", "v_pk_mov"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        && !name.contains("_class_")
}

fn exceptions(op: VectorOp, [a, b, c, _]: [u32; 4], result: u32, is_inexact: bool) -> u32 {
    let (inputs, divides_by_zero) = match op {
        v_rcp_iflag_f32 => return if a == ZERO { INT_DIV0 } else { 0 },
        v_rcp_f16 | v_rcp_f32 | v_rcp_f64 | v_rsq_f16 | v_rsq_f32 | v_rsq_f64 | v_log_f16
        | v_log_f32 | v_log_legacy_f32 => (a, a == ZERO),
        v_div_fixup_f16 | v_div_fixup_legacy_f16 | v_div_fixup_f32 | v_div_fixup_f64 => {
            (b | c, b == ZERO && c & (NORMAL | DENORMAL) != 0)
        }
        _ => (a | b | c, false),
    };
    let has_no_integer = inputs & (NAN | INFINITE) != 0
        && ["v_cvt_i", "v_cvt_u"]
            .iter()
            .any(|to| Op::Vector(op).mnemonic().starts_with(to));
    let makes_nan = result & NAN != 0 && inputs & NAN == 0;
    let overflows = result == INFINITE && inputs & (NAN | INFINITE) == 0 && !divides_by_zero;
    [
        (
            INVALID,
            inputs & SIGNALLING != 0 || makes_nan || has_no_integer,
        ),
        (INPUT_DENORMAL, inputs & DENORMAL != 0),
        (FLOAT_DIV0, divides_by_zero),
        (OVERFLOW, overflows),
        (UNDERFLOW, is_inexact && result & (ZERO | DENORMAL) != 0),
        (INEXACT, is_inexact || overflows),
    ]
    .iter()
    .fold(0, |all, &(bit, holds)| all | if holds { bit } else { 0 })
}

/// Adds an operation's exceptions to TRAPSTS. The sources are what [`classify`] has written, the
/// result, and whether that is inexact. `immediate` is the operation, over the result's format.
pub fn record(m: &mut Machine<'_>, step: &Step) -> Flow {
    let op = VectorOp::ALL[step.immediate as usize >> 2];
    let raised = lanes_in(m.wave.exec()).fold(0, |all, lane| {
        let [inputs, is_inexact] = [0, 2].map(|at| m.vector(step.src[at][0]).lane(lane));
        let result = class(m, step.src[1], step.immediate, lane);
        all | exceptions(
            op,
            inputs.to_le_bytes().map(u32::from),
            result,
            is_inexact != 0,
        )
    });
    m.wave.trapsts |= raised;
    if (raised << mode::EXCP_EN_SHIFT) & m.wave.mode != 0 {
        m.wave.request_trap();
    }
    Flow::Next
}

/// `v_clrexcp`.
pub fn clear(m: &mut Machine<'_>, _: &Step) -> Flow {
    m.wave.trapsts &= !ARITHMETIC;
    Flow::Next
}
