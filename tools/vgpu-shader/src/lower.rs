// SPDX-License-Identifier: GPL-2.0

//! Lowers an [`Inst`] to steps.
//!
//! Whatever can be settled here is: register ranges are checked, and modifiers and MODE become
//! steps of their own around a plain operation, passing values in temporaries.

mod buffer;
mod ds;
mod exception;
mod float_mode;
mod image;
mod memory;
mod operand;
mod packed;
mod scalar;
mod smem;
mod sopp;
mod vector;

use crate::alu::{AluOp, Avx2};
use crate::machine::{temp, Flow, Machine};
use crate::ops::control;
use crate::step::{Src, Step, Value};
use crate::wave::{mode, sgpr, Layout};
use vgpu_isa::{Encoding, Inst, Op};

/// Bits of MODE that no lowering depends on, which stand for [`Machine::is_watched`] and [`Machine::is_metered`].
const WATCHED: u32 = 1 << 21;
const METERED: u32 = 1 << 22;

/// The state of a wave that its code is lowered for, besides the code itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variant {
    mode: u32,
    /// The index and the operands that it applies to, from M0, while indexing is on.
    indexing: u16,
    layout: Layout,
}

impl Variant {
    #[inline(always)]
    pub fn of(m: &Machine<'_>) -> Self {
        let wave = &*m.wave;
        let indexing = if wave.mode & mode::GPR_IDX_EN != 0 {
            wave.get(sgpr::M0) & 0xf0ff
        } else {
            0
        };
        Self {
            mode: (wave.mode & mode::LOWERED)
                | (u32::from(m.is_watched) * WATCHED)
                | (u32::from(m.is_metered) * METERED),
            indexing: indexing as u16,
            layout: m.layout,
        }
    }

    /// Whether the core has to look at each instruction, before and after it runs.
    pub fn is_careful(self) -> bool {
        self.mode & (WATCHED | mode::DEBUG_EN | mode::ARITHMETIC_EXCP_EN) != 0
    }

    /// Whether each instruction must be a block of its own.
    pub fn is_stepwise(self) -> bool {
        self.is_careful() || self.mode & mode::GPR_IDX_EN != 0
    }
}

/// An instruction as steps.
#[derive(Default)]
pub struct Lowered {
    pub steps: Vec<Step>,
    /// What follows is never reached from here, or must be lowered for another [`Variant`].
    pub ends_block: bool,
}

/// Decodes and lowers the instruction at `pc`. One that cannot be executed becomes a step that
/// says so.
pub fn instruction(words: [u32; 2], pc: u64, variant: Variant, avx2: Option<Avx2>) -> Lowered {
    if variant.mode & mode::VSKIP != 0 && !Encoding::of(words[0]).is_some_and(Encoding::is_scalar) {
        return Lowered::default();
    }
    let report = words.map(Src::constant);
    let lower = |inst: &Inst| {
        let mut lowering = Lowering {
            inst,
            report,
            pc,
            variant,
            avx2,
            next_temporary: temp::FREE,
            out: Lowered::default(),
        };
        match inst.op {
            Op::Scalar(op) => lowering.scalar(op),
            Op::Vector(op) => lowering.vector(op),
            Op::Memory(op) => lowering.memory(op),
        }?;
        Some(lowering.out)
    };
    let lowered = vgpu_isa::decode(variant.layout.isa, words)
        .as_ref()
        .ok()
        .and_then(lower);
    lowered.unwrap_or_else(|| Lowered {
        steps: vec![Step::of(control::illegal).reading(&[report])],
        ends_block: true,
    })
}

/// A handler that any host can run.
type Run = fn(&mut Machine<'_>, &Step) -> Flow;

/// The work on one instruction. Methods return `None` if it cannot be executed.
struct Lowering<'a> {
    inst: &'a Inst,
    /// Its words, for the report of a step that finds it illegal.
    report: Value,
    pc: u64,
    variant: Variant,
    avx2: Option<Avx2>,
    next_temporary: u16,
    out: Lowered,
}

impl Lowering<'_> {
    /// Appends a step, choosing where each of its scalars is spread over the lanes.
    fn emit(&mut self, mut step: Step) -> Option<()> {
        for (position, src) in (0..)
            .zip(step.src.as_flattened_mut())
            .filter(|(_, src)| src.is_scalar)
        {
            let hash =
                (src.constant.wrapping_mul(0x9e37_79b9) >> 24) as u16 + u16::from(src.scalar);
            src.vector = temp::SPLAT + position * temp::SPLAT_WAYS + hash % temp::SPLAT_WAYS;
        }
        if let Some(segment) = step.segment {
            step.handler = segment.handler(step.transfer, self.avx2);
        }
        self.out.steps.push(step);
        Some(())
    }

    fn emit_plain(&mut self, run: Run) -> Option<()> {
        self.emit(Step::of(run))
    }

    fn step(&self, alu: AluOp, sources: &[Value]) -> Step {
        Step {
            op: alu.op,
            ..Step::new(alu.handler(self.avx2)).reading(sources)
        }
    }

    /// Applies a vector operation and writes its result from register `dst` on.
    fn write(&mut self, dst: u16, alu: AluOp, sources: &[Value]) -> Option<()> {
        self.emit(Step {
            dst,
            ..self.step(alu, sources)
        })
    }

    /// Applies a vector operation and returns its result, in temporaries.
    fn compute(&mut self, alu: AluOp, sources: &[Value]) -> Option<Value> {
        let dst = self.temporaries(alu.signature.dst.words());
        self.write(dst, alu, sources)?;
        Some(operand::registers(dst, alu.signature.dst.words()))
    }

    fn temporaries(&mut self, count: usize) -> u16 {
        let first = self.next_temporary;
        self.next_temporary += count as u16;
        assert!(usize::from(self.next_temporary - temp::FIRST) <= temp::COUNT);
        first
    }
}
