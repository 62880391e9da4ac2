// SPDX-License-Identifier: GPL-2.0

//! Assembles pieces: their entry and exits, and the loops over the lanes.
//!
//! Throughout a piece, `rdi` points to the wave, `rsi` to its vector registers, `rdx` to the
//! temporaries, `r8` to the constants and `r9` to the [`Frame`]. A loop has its first group of
//! lanes in `rcx`, and moves `rsi` and `rdx` along with it.

/// Appends instructions, each a form and its operands.
macro_rules! emit {
    (@ $code:expr) => { Some(Instruction::with($code)) };
    (@ $code:expr, $a:expr) => { Instruction::with1($code, $a) };
    (@ $code:expr, $a:expr, $b:expr) => { Instruction::with2($code, $a, $b) };
    (@ $code:expr, $a:expr, $b:expr, $c:expr) => { Instruction::with3($code, $a, $b, $c) };
    (@ $code:expr, $($operand:expr),*) => { Instruction::with4($code, $($operand),*) };
    ($x86:expr; $($($part:expr),+);+) => {{
        $($x86.code.push(emit!(@ $($part),+).expect("the operands suit the form"));)+
    }};
}

pub mod scalar;
mod vector;

use super::allocate::{Body, SPILLS};
use crate::machine::Temporaries;
use crate::step::Step;
use crate::vreg::{Vreg, CHUNKS};
use crate::wave::{sgpr, Wave};
use iced_x86::Code::{self, *};
use iced_x86::Register::{self, EAX, ECX, R10, R11, R9, RAX, RBP, RBX, RCX, RDI, RDX, RSI, YMM0};
use iced_x86::{BlockEncoder, BlockEncoderOptions, Instruction, InstructionBlock, MemoryOperand};
use std::mem::{offset_of, MaybeUninit};
use vgpu_isa::{Op, ScalarOp};

/// What fills a vector register of the host.
#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(32))]
pub struct Ymm([u64; 4]);

const YMM: i32 = size_of::<Ymm>() as i32;
/// The scalars and masks that a batch can read.
pub const INPUT_SLOTS: usize = 40;
/// Where the masks that a loop makes are gathered.
const ACCUMULATORS: [Register; MASK_OUTPUTS] = [R10, R11, RBX, RBP];
pub const MASK_OUTPUTS: usize = 4;

/// What a piece keeps on the stack.
#[repr(C)]
pub struct Frame {
    /// The inputs, then two for each spill.
    pub slots: MaybeUninit<[Ymm; INPUT_SLOTS + 2 * SPILLS]>,
    pub quantum: i32,
}

pub type Entry =
    unsafe extern "C" fn(*mut Wave, *const Vreg, *const Temporaries, *mut Frame, *const Ymm) -> u32;

fn memory(base: Register, offset: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, offset.into())
}

/// A scalar register. The wave has room for a pair at any of them.
fn at(sgpr: u8) -> MemoryOperand {
    memory(RDI, offset_of!(Wave, s) as i32 + 4 * i32::from(sgpr))
}

fn exec() -> MemoryOperand {
    at(sgpr::EXEC)
}

fn scc() -> MemoryOperand {
    memory(RDI, offset_of!(Wave, scc) as i32)
}

fn input(slot: u8) -> MemoryOperand {
    assert!(usize::from(slot) < INPUT_SLOTS);
    memory(R9, i32::from(slot) * YMM)
}

/// Why a piece may be left.
#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Always,
    Scc(bool),
    /// Whether the mask in these registers has any bit is as the flag says.
    Mask(u8, bool),
    /// It has the bit of an active lane.
    AnyActive(u8),
    /// The wave has to give way at its next wait for memory.
    InStep,
}

impl Condition {
    /// That of a branch.
    pub fn of(step: &Step) -> Option<Self> {
        let Some(Op::Scalar(op)) = step.op else {
            return None;
        };
        Some(match op {
            ScalarOp::s_branch => Self::Always,
            ScalarOp::s_cbranch_scc0 => Self::Scc(false),
            ScalarOp::s_cbranch_scc1 => Self::Scc(true),
            ScalarOp::s_cbranch_vccz => Self::Mask(sgpr::VCC, false),
            ScalarOp::s_cbranch_vccnz => Self::Mask(sgpr::VCC, true),
            ScalarOp::s_cbranch_execz => Self::Mask(sgpr::EXEC, false),
            ScalarOp::s_cbranch_execnz => Self::Mask(sgpr::EXEC, true),
            _ => return None,
        })
    }
}

/// Stands for the instruction that comes next when it is placed.
#[derive(Clone, Copy)]
struct Label(usize);

/// The start of a piece's body.
const TOP: Label = Label(0);

/// The piece that is being assembled, and the constants of its block.
#[derive(Default)]
pub struct Assembler {
    pub constants: Vec<Ymm>,
    code: Vec<Instruction>,
    /// For each label, the number of its instruction.
    labels: Vec<usize>,
    jumps: Vec<(usize, Label)>,
    /// With the step that each returns.
    exits: Vec<(Label, usize)>,
}

impl Assembler {
    fn label(&mut self) -> Label {
        self.labels.push(self.code.len());
        Label(self.labels.len() - 1)
    }

    fn place(&mut self, label: Label) {
        self.labels[label.0] = self.code.len();
    }

    fn jump(&mut self, code: Code, to: Label) {
        self.jumps.push((self.code.len(), to));
        (self.code).push(Instruction::with_branch(code, 0).expect("it is a jump"));
    }

    /// Starts a piece, which is an [`Entry`].
    pub fn enter(&mut self) {
        emit!(self; Push_r64, RBX; Push_r64, RBP; Mov_r64_rm64, R9, RCX);
        self.labels = vec![self.code.len()];
    }

    /// Ends a piece, after which the interpreter goes on at `step`. Returns its code.
    pub fn leave(&mut self, step: usize) -> Vec<u8> {
        emit!(self; Mov_r32_imm32, EAX, step as u32);
        let end = self.label();
        emit!(self; VEX_Vzeroupper; Pop_r64, RBP; Pop_r64, RBX; Retnq);
        for (exit, step) in std::mem::take(&mut self.exits) {
            self.place(exit);
            emit!(self; Mov_r32_imm32, EAX, step as u32);
            self.jump(Jmp_rel32_64, end);
        }

        // The encoder finds a jump's target by the address that it claims to have.
        let mut code = std::mem::take(&mut self.code);
        for (jump, Label(label)) in self.jumps.drain(..) {
            let (target, name) = (self.labels[label], self.labels[label] as u64 + 1);
            code[target].set_ip(name);
            code[jump].set_near_branch64(name);
        }
        let block = InstructionBlock::new(&code, 0);
        let encoded = BlockEncoder::encode(64, block, BlockEncoderOptions::NONE);
        encoded.expect("the code is valid").code_buffer
    }

    pub fn leave_if(&mut self, condition: Condition, step: usize) {
        let exit = self.exit_at(step);
        self.jump_if(condition, true, exit);
    }

    /// A branch to the start of the piece, `count` instructions back. The interpreter takes that of
    /// the last turn which the quantum allows.
    pub fn repeat_if(&mut self, condition: Condition, count: u8, step: usize) {
        let (exit, onward) = (self.exit_at(step), self.label());
        let quantum = memory(R9, offset_of!(Frame, quantum) as i32);
        self.jump_if(condition, false, onward);
        emit!(self; Cmp_rm32_imm32, quantum, u32::from(count));
        self.jump(Jle_rel32_64, exit);
        emit!(self; Sub_rm32_imm32, quantum, u32::from(count));
        self.jump(Jmp_rel32_64, TOP);
        self.place(onward);
    }

    fn exit_at(&mut self, step: usize) -> Label {
        let exit = self.label();
        self.exits.push((exit, step));
        exit
    }

    /// Jumps if whether `condition` holds is `wanted`.
    fn jump_if(&mut self, condition: Condition, wanted: bool, to: Label) {
        match condition {
            Condition::Always => emit!(self; Test_rm64_r64, RDI, RDI),
            Condition::Scc(_) => emit!(self; Cmp_rm8_imm8, scc(), 0),
            Condition::Mask(sgpr, _) => emit!(self; Cmp_rm64_imm8, at(sgpr), 0),
            Condition::AnyActive(sgpr) => {
                emit!(self; Mov_r64_rm64, RAX, at(sgpr); And_r64_rm64, RAX, exec())
            }
            Condition::InStep => {
                emit!(self; Cmp_rm8_imm8, memory(RDI, offset_of!(Wave, in_step) as i32), 0)
            }
        }
        let holds_if_zero = matches!(condition, Condition::Scc(false) | Condition::Mask(_, false));
        match holds_if_zero == wanted {
            true => self.jump(Je_rel32_64, to),
            false => self.jump(Jne_rel32_64, to),
        }
    }

    pub fn copy_splat(&mut self, sgpr: u8, slot: u8) {
        emit!(self;
            VEX_Vpbroadcastd_ymm_xmmm32, YMM0, at(sgpr);
            VEX_Vmovdqa_ymmm256_ymm, input(slot), YMM0
        );
    }

    pub fn copy_mask(&mut self, sgpr: u8, slot: u8) {
        emit!(self; Mov_r64_rm64, RAX, at(sgpr); Mov_rm64_r64, input(slot), RAX);
    }

    /// Runs one of two bodies, as EXEC says, and stores the masks that it makes in these registers.
    pub fn loops(&mut self, all_lanes: &Body, some_lanes: &Body, masks: &[u8]) {
        let accumulators = &ACCUMULATORS[..masks.len()];
        for &register in accumulators.iter().chain(&[RCX]) {
            emit!(self; Xor_r64_rm64, register, register);
        }
        let (partial, done) = (self.label(), self.label());
        emit!(self; Cmp_rm64_imm8, exec(), -1);
        self.jump(Jne_rel32_64, partial);
        self.each_group(all_lanes);
        self.jump(Jmp_rel32_64, done);

        self.place(partial);
        self.copy_mask(sgpr::EXEC, 0);
        self.each_group(some_lanes);
        for &register in accumulators {
            emit!(self; And_r64_rm64, register, exec());
        }

        self.place(done);
        let whole = size_of::<Vreg>() as i32;
        emit!(self; Sub_rm64_imm32, RSI, whole; Sub_rm64_imm32, RDX, whole);
        for (&register, &sgpr) in accumulators.iter().zip(masks) {
            emit!(self; Mov_rm64_r64, at(sgpr), register);
        }
    }

    fn each_group(&mut self, body: &Body) {
        let (again, ways) = (self.label(), i32::from(body.ways));
        for &inst in &body.insts {
            (0..body.ways).for_each(|way| self.vector(inst, way, way * body.registers));
        }
        emit!(self;
            Add_rm64_imm8, RSI, ways * YMM;
            Add_rm64_imm8, RDX, ways * YMM;
            Add_rm32_imm8, ECX, ways;
            Cmp_rm32_imm8, ECX, CHUNKS as i32
        );
        self.jump(Jne_rel32_64, again);
    }
}
