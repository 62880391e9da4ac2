// SPDX-License-Identifier: GPL-2.0

//! Turns an instruction into steps.
//!
//! Whatever can be settled here is: register ranges are checked, and modifiers and MODE become
//! steps of their own around a plain operation, passing values in temporaries.

mod buffer;
mod data_share;
mod flat;
mod float_mode;
mod matrix;
mod operand;
mod packed;
mod program;
mod scalar;
mod scalar_memory;
mod vector;

use crate::kernel::{Avx2, Kernel};
use crate::machine::{temp, Flow, Machine};
use crate::ops::control;
use crate::step::{Src, Step, Value};
use crate::wave::{mode, sgpr, Layout, Wave};

/// The state of a wave that its code is decoded for, besides the code itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variant {
    mode: u32,
    /// The index and the operands that it applies to, from M0, while indexing is on.
    indexing: u16,
    layout: Layout,
}

impl Variant {
    #[inline(always)]
    pub fn of(wave: &Wave, layout: Layout) -> Self {
        let indexing = if wave.mode & mode::GPR_IDX_EN != 0 {
            wave.get(sgpr::M0) & 0xf0ff
        } else {
            0
        };
        Self {
            mode: wave.mode & mode::DECODED,
            indexing: indexing as u16,
            layout,
        }
    }

    /// Whether each instruction must be a block of its own.
    pub fn is_stepwise(self) -> bool {
        self.mode & (mode::GPR_IDX_EN | mode::DEBUG_EN) != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Smem,
    Vop2,
    Vop1,
    Vopc,
    Vop3,
    Vop3p,
    Ds,
    Flat,
    Mubuf,
    Mtbuf,
    Mimg,
    Unknown,
}

impl Encoding {
    fn of(word: u32) -> Self {
        match word >> 23 {
            0x000..=0x0f7 => Self::Vop2,
            0x0f8..=0x0fb => Self::Vopc,
            0x0fc..=0x0ff => Self::Vop1,
            0x100..=0x15f => Self::Sop2,
            0x160..=0x17c => Self::Sopk,
            0x17d => Self::Sop1,
            0x17e => Self::Sopc,
            0x17f => Self::Sopp,
            0x180..=0x187 => Self::Smem,
            0x1a0..=0x1a6 => Self::Vop3,
            0x1a7 => Self::Vop3p,
            0x1b0..=0x1b7 => Self::Ds,
            0x1b8..=0x1bf => Self::Flat,
            0x1c0..=0x1c7 => Self::Mubuf,
            0x1d0..=0x1d7 => Self::Mtbuf,
            0x1e0..=0x1e7 => Self::Mimg,
            _ => Self::Unknown,
        }
    }

    fn is_scalar(self) -> bool {
        matches!(
            self,
            Self::Sop2 | Self::Sopk | Self::Sop1 | Self::Sopc | Self::Sopp | Self::Smem
        )
    }
}

/// The words in the instruction that starts with `word`.
pub fn length(word: u32) -> usize {
    let literal_at = |shift: u32| (word >> shift) & 0xff == operand::LITERAL;
    let extended = matches!(
        word & 0x1ff,
        operand::LITERAL | operand::SDWA | operand::DPP
    );
    let long = match Encoding::of(word) {
        Encoding::Sop2 | Encoding::Sopc => literal_at(0) || literal_at(8),
        Encoding::Sop1 => literal_at(0),
        Encoding::Sopk => (word >> 23) & 0x1f == scalar::SETREG_IMM32,
        Encoding::Sopp | Encoding::Unknown => false,
        Encoding::Vop2 => extended || vector::literal_position(word >> 25).is_some(),
        Encoding::Vop1 | Encoding::Vopc => extended,
        _ => true,
    };
    1 + usize::from(long)
}

/// An instruction as steps.
pub struct Decoded {
    pub steps: Vec<Step>,
    /// What follows is never reached from here, or must be decoded for another [`Variant`].
    pub ends_block: bool,
}

/// Decodes the instruction at `pc`. One that cannot be executed becomes a step that says so.
pub fn instruction(words: [u32; 2], pc: u64, variant: Variant, avx2: Option<Avx2>) -> Decoded {
    let mut decoder = Decoder::new(words, pc, variant, avx2);
    if variant.mode & mode::VSKIP != 0 && !Encoding::of(words[0]).is_scalar() {
        return decoder.out;
    }
    if decoder.decode().is_none() {
        let step = Step::of(control::illegal).reading(&[words.map(Src::constant)]);
        return Decoded {
            steps: vec![step],
            ends_block: true,
        };
    }
    decoder.out
}

/// What the model makes of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The mnemonic, without a suffix for the encoding.
    pub name: String,
    /// The length in 32-bit words.
    pub words: usize,
    /// Whether a wave that has all 512 vector registers can execute it.
    pub executable: bool,
}

/// Describes the instruction that starts with `words`, if its opcode is known.
pub fn describe(words: [u32; 2]) -> Option<Description> {
    let layout = Layout::from_granules(u8::MAX, u8::MAX);
    let mut decoder = Decoder::new(words, 0, Variant::of(&Wave::NEW, layout), None);
    let executable = decoder.decode().is_some();
    let name = decoder.name.concat();
    (!name.is_empty()).then_some(Description {
        name,
        words: length(words[0]),
        executable,
    })
}

/// The work on one instruction. Methods return `None` if it cannot be executed.
struct Decoder {
    words: [u32; 2],
    pc: u64,
    variant: Variant,
    avx2: Option<Avx2>,
    /// The parts of the mnemonic.
    name: [&'static str; 4],
    next_temporary: u16,
    out: Decoded,
}

impl Decoder {
    fn new(words: [u32; 2], pc: u64, variant: Variant, avx2: Option<Avx2>) -> Self {
        let out = Decoded {
            steps: Vec::new(),
            ends_block: false,
        };
        Self {
            words,
            pc,
            variant,
            avx2,
            name: [""; 4],
            next_temporary: temp::FREE,
            out,
        }
    }

    fn decode(&mut self) -> Option<()> {
        match Encoding::of(self.words[0]) {
            Encoding::Sop2 => self.sop2(),
            Encoding::Sopk => self.sopk(),
            Encoding::Sop1 => self.sop1(),
            Encoding::Sopc => self.sopc(),
            Encoding::Sopp => self.sopp(),
            Encoding::Smem => self.smem(),
            Encoding::Vop2 => self.vop_short(vector::VOP2_BASE + self.field(25, 6)),
            Encoding::Vop1 if self.field(9, 8) < 128 => {
                self.vop_short(vector::VOP1_BASE + self.field(9, 8))
            }
            Encoding::Vopc => self.vop_short(self.field(17, 8)),
            Encoding::Vop3 => self.vop3(),
            Encoding::Vop3p => self.vop3p(),
            Encoding::Ds => self.data_share(),
            Encoding::Flat => self.flat(),
            Encoding::Mubuf => self.mubuf(),
            Encoding::Mtbuf => self.mtbuf(),
            Encoding::Mimg => self.left_out("image_*"),
            Encoding::Vop1 | Encoding::Unknown => None,
        }
    }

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

    fn named(&mut self, name: &'static str) -> &mut Self {
        self.name = [name, "", "", ""];
        self
    }

    fn left_out(&mut self, name: &'static str) -> Option<()> {
        self.named(name);
        None
    }

    /// An instruction that has no effect on the model.
    fn nothing(&mut self, name: &'static str) -> Option<()> {
        self.named(name);
        Some(())
    }

    fn ending_block(&mut self) -> &mut Self {
        self.out.ends_block = true;
        self
    }

    /// Appends a step, choosing where each of its scalars is spread over the lanes.
    fn emit(&mut self, mut step: Step) -> Option<()> {
        for (position, src) in (0..)
            .zip(step.src.as_flattened_mut())
            .filter(|(_, src)| src.is_scalar)
        {
            let hash =
                (src.constant.wrapping_mul(0x9e37_79b9) >> 24) as u16 + u16::from(src.scalar);
            src.vector = temp::SPREAD + position * temp::SPREAD_WAYS + hash % temp::SPREAD_WAYS;
        }
        if let Some(route) = step.route {
            step.handler = route.handler(step.transfer, self.avx2);
        }
        self.out.steps.push(step);
        Some(())
    }

    fn emit_plain(&mut self, run: fn(&mut Machine<'_>, &Step) -> Flow) -> Option<()> {
        self.emit(Step::of(run))
    }

    fn step(&self, kernel: Kernel, sources: &[Value]) -> Step {
        Step::new(kernel.handler(self.avx2)).reading(sources)
    }

    /// Applies a vector kernel and writes its result from register `dst` on.
    fn write(&mut self, dst: u16, kernel: Kernel, sources: &[Value]) -> Option<()> {
        self.emit(Step {
            dst,
            ..self.step(kernel, sources)
        })
    }

    /// Applies a vector kernel and returns its result, in temporaries.
    fn compute(&mut self, kernel: Kernel, sources: &[Value]) -> Option<Value> {
        let dst = self.temporaries(kernel.signature.dst.words());
        self.write(dst, kernel, sources)?;
        Some(operand::registers(dst, kernel.signature.dst.words()))
    }

    fn temporaries(&mut self, count: usize) -> u16 {
        let first = self.next_temporary;
        self.next_temporary += count as u16;
        assert!(usize::from(self.next_temporary - temp::FIRST) <= temp::COUNT);
        first
    }
}
