// SPDX-License-Identifier: GPL-2.0

//! The vector ALU encodings: VOP1, VOP2 and VOPC with their SDWA and DPP forms, and VOP3.
//!
//! Each is first read into the same [`Fields`]. Opcodes are numbered as in VOP3.

use super::operand::{self, constant, registers, scalars, word, Part, Rest, V0};
use super::Decoder;
use crate::kernel::{slow, Kernel};
use crate::lane::Type;
use crate::machine::temp;
use crate::ops::{bits, compare, cross_lane, scalar, vop1, vop2, vop3};
use crate::step::{Step, Value};
use crate::vreg::mask_where;
use crate::wave::sgpr;

pub const VOP2_BASE: u32 = 0x100;
pub const VOP1_BASE: u32 = 0x140;
const VOP3_BASE: u32 = 0x1c0;

const PK_FMAC_F16: u32 = VOP2_BASE + 60;
const CVT_PKACCUM: u32 = 496;
const MBCNT_LO: u32 = 652;
const MBCNT_HI: u32 = 653;

/// Which source the literal is, for the VOP2 opcodes that always have one.
pub fn literal_position(vop2_opcode: u32) -> Option<usize> {
    match vop2_opcode {
        23 | 36 => Some(1),
        24 | 37 => Some(2),
        _ => None,
    }
}

/// A source and its modifiers.
#[derive(Clone, Copy)]
struct Input {
    number: u32,
    part: Part,
    signed: bool,
    abs: bool,
    neg: bool,
}

impl Input {
    fn plain(number: u32) -> Self {
        Self {
            number,
            part: Part::WHOLE,
            signed: false,
            abs: false,
            neg: false,
        }
    }
}

/// What an instruction asks for, whatever its encoding.
struct Fields {
    inputs: [Input; 3],
    dst: u32,
    part: Part,
    rest: Rest,
    /// The scalar registers of the mask that is read, and of the one that is written.
    masks: [u32; 2],
    clamp: bool,
    omod: u32,
    dpp: bool,
}

impl Decoder {
    /// VOP1, VOP2 or VOPC.
    pub(super) fn vop_short(&mut self, opcode: u32) -> Option<()> {
        let (src0, src1, dst) = (self.field(0, 9), V0 + self.field(9, 8), self.field(17, 8));
        let mut fields = Fields {
            inputs: [src0, src1, V0 + dst].map(Input::plain),
            dst,
            part: Part::WHOLE,
            rest: Rest::Zero,
            masks: [sgpr::VCC.into(); 2],
            clamp: false,
            omod: 0,
            dpp: src0 == operand::DPP,
        };
        if let Some(position) = opcode.checked_sub(VOP2_BASE).and_then(literal_position) {
            fields.inputs[2] = fields.inputs[1];
            fields.inputs[position] = Input::plain(operand::LITERAL);
        } else if src0 == operand::SDWA {
            self.sdwa(opcode, &mut fields)?;
        } else if fields.dpp {
            fields.inputs[0].number = V0 + self.field(32, 8);
            for (input, bit) in fields.inputs.iter_mut().zip([52, 54]) {
                (input.neg, input.abs) = (self.flag(bit), self.flag(bit + 1));
            }
        }
        if self.special(opcode, &fields)? {
            return Some(());
        }
        let kernel = self.vector_kernel(opcode)?;
        if opcode == PK_FMAC_F16 {
            return self.packed_accumulate(kernel, fields.inputs.map(|input| input.number), dst);
        }
        self.vector_op(opcode, kernel, fields)
    }

    fn sdwa(&self, opcode: u32, fields: &mut Fields) -> Option<()> {
        let sources = if opcode >= VOP1_BASE { 1 } else { 2 };
        let numbers = [(self.field(32, 8), 48), (self.field(9, 8), 56)];
        for (input, (number, at)) in fields.inputs.iter_mut().zip(numbers).take(sources) {
            *input = Input {
                number: if self.flag(at + 7) {
                    number
                } else {
                    V0 + number
                },
                part: Part::selected(self.field(at, 3))?,
                signed: self.flag(at + 3),
                neg: self.flag(at + 4),
                abs: self.flag(at + 5),
            };
        }
        if opcode >= VOP2_BASE {
            fields.part = Part::selected(self.field(40, 3))?;
            fields.rest =
                *[Rest::Zero, Rest::Sign, Rest::Preserve].get(self.field(43, 2) as usize)?;
            (fields.clamp, fields.omod) = (self.flag(45), self.field(46, 2));
        } else if self.flag(47) {
            fields.masks[1] = self.field(40, 7);
        }
        Some(())
    }

    pub(super) fn vop3(&mut self) -> Option<()> {
        let (opcode, dst) = (self.field(16, 10), self.field(0, 8));
        let mut fields = Fields {
            inputs: [32, 41, 50].map(|at| Input::plain(self.field(at, 9))),
            dst,
            part: Part::WHOLE,
            rest: Rest::Zero,
            masks: [self.field(50, 9), dst],
            clamp: self.flag(15),
            omod: self.field(59, 2),
            dpp: false,
        };
        if self.special(opcode, &fields)? {
            return Some(());
        }
        let kernel = self.vector_kernel(opcode)?;
        let signature = kernel.signature;
        let vop2_opcode = opcode.checked_sub(VOP2_BASE).filter(|_| opcode < VOP1_BASE);
        if opcode == PK_FMAC_F16 || vop2_opcode.and_then(literal_position).is_some() {
            return None;
        }
        if vop2_opcode.is_some() || opcode == CVT_PKACCUM {
            fields.inputs[2].number = V0 + dst;
        }
        if signature.src[3] == Type::Bit {
            fields.masks[0] = sgpr::VCC.into();
        }
        // A second result takes the place of the absolute-value and selection bits.
        let two_results = signature.sets_bit && signature.dst != Type::None;
        if two_results {
            fields.masks[1] = self.field(8, 7);
        }
        let selects = |format: Type, at| opcode >= VOP3_BASE && format.is_16_bit() && self.flag(at);
        for ((input, format), index) in fields.inputs.iter_mut().zip(signature.src).zip(0..) {
            input.neg = self.flag(61 + index);
            input.abs = !two_results && self.flag(8 + index);
            if selects(format, 11 + index) {
                input.part = Part::half(true);
            }
        }
        if opcode >= VOP3_BASE && signature.dst.is_16_bit() && !self.name[0].contains("legacy") {
            (fields.part, fields.rest) = (Part::half(self.flag(14)), Rest::Preserve);
        }
        self.vector_op(opcode, kernel, fields)
    }

    /// Looks the opcode up and names the instruction.
    fn vector_kernel(&mut self, opcode: u32) -> Option<Kernel> {
        let (name, kernel) = match opcode {
            ..VOP2_BASE => {
                let comparison = compare::op(opcode)?;
                let stem = if comparison.writes_exec {
                    "v_cmpx_"
                } else {
                    "v_cmp_"
                };
                self.name = [stem, comparison.predicate, "_", comparison.format];
                return Some(comparison.kernel);
            }
            VOP2_BASE..VOP1_BASE => vop2::op(opcode - VOP2_BASE)?,
            VOP1_BASE..VOP3_BASE => vop1::op(opcode - VOP1_BASE)?,
            _ => vop3::op(opcode)?,
        };
        self.named(name);
        Some(kernel)
    }

    fn vector_dst(&self, number: u32, words: usize) -> Option<u16> {
        self.vgprs(number + self.index_for(3), words, false)
    }

    /// Decodes the opcodes that are no function of one lane. Says whether `opcode` is one.
    fn special(&mut self, opcode: u32, fields: &Fields) -> Option<bool> {
        let ([src0, src1, src2], dst) = (fields.inputs.map(|input| input.number), fields.dst);
        match (opcode, opcode.wrapping_sub(VOP1_BASE)) {
            (_, 0) => self.nothing("v_nop"),
            (_, 2) => {
                let value =
                    self.named("v_readfirstlane_b32")
                        .vector_source(src0, Type::Int32, 0)?;
                let step = Step::of(cross_lane::read_first_lane).reading(&[value]);
                self.emit(Step {
                    scalar_dst: self.sgprs(dst, 1)?,
                    ..step
                })
            }
            (_, 53) => self.nothing("v_clrexcp"),
            (_, 55) => self.left_out("v_screen_partition_4se_b32"),
            (_, 81) => {
                let other = self
                    .named("v_swap_b32")
                    .vgprs(src0.checked_sub(V0)?, 1, false)?;
                let (dst, saved) = (self.vector_dst(dst, 1)?, self.temporaries(1));
                [(saved, dst), (dst, other), (other, saved)]
                    .into_iter()
                    .try_for_each(|(to, from)| self.copy_registers(to, from, 1))
            }
            (_, 82) => {
                let from = self
                    .named("v_accvgpr_mov_b32")
                    .vgprs(src0.checked_sub(V0)?, 1, true)?;
                self.copy_registers(self.vgprs(dst, 1, true)?, from, 1)
            }
            (487, _) => self
                .named("v_mqsad_u32_u8")
                .quad_sad([src0, src1, src2], dst),
            (649, _) => {
                let value = self
                    .named("v_readlane_b32")
                    .vector_source(src0, Type::Int32, 0)?;
                let step = Step::of(cross_lane::read_lane)
                    .reading(&[value, self.scalar_source(src1, Type::Int32)?]);
                self.emit(Step {
                    scalar_dst: self.sgprs(dst, 1)?,
                    ..step
                })
            }
            (650, _) => {
                let value = self
                    .named("v_writelane_b32")
                    .scalar_source(src0, Type::Int32)?;
                let step = Step::of(cross_lane::write_lane)
                    .reading(&[value, self.scalar_source(src1, Type::Int32)?]);
                self.emit(Step {
                    dst: self.vector_dst(dst, 1)?,
                    ..step
                })
            }
            _ => return Some(false),
        }?;
        Some(true)
    }

    /// The one operation with four registers of result.
    fn quad_sad(&mut self, [window, reference, sums]: [u32; 3], dst: u32) -> Option<()> {
        let [low, high] = self.vector_source(window, Type::U64, 0)?;
        let reference = self.vector_source(reference, Type::Int32, 1)?;
        let sums = self.vgprs(sums.checked_sub(V0)?, 4, false)?;
        let staged = self.temporaries(4);
        for index in 0..4 {
            let shift = constant(8 * u64::from(index));
            let bytes = self.compute(slow(bits::align), &[word(high), word(low), shift])?;
            let sources = [bytes, reference, registers(sums + index, 1)];
            self.write(staged + index, slow(vop3::sad_bytes::<true, 0>), &sources)?;
        }
        self.copy_registers(self.vector_dst(dst, 4)?, staged, 4)
    }

    fn vector_op(&mut self, opcode: u32, kernel: Kernel, mut fields: Fields) -> Option<()> {
        let operation = self.operation(kernel, fields.clamp, fields.omod);
        let signature = operation.kernel.signature;
        if matches!(self.name[0], "v_mac_f16" | "v_madmk_f16" | "v_madak_f16") {
            (fields.part, fields.rest) = (Part::half(false), Rest::Preserve);
        }

        let mut sources = [constant(0); 3];
        for (position, (input, format)) in fields
            .inputs
            .into_iter()
            .zip(signature.values())
            .enumerate()
        {
            if position == 2 && matches!(opcode, MBCNT_LO | MBCNT_HI) {
                sources[2] = registers(temp::LANES_BELOW + (opcode - MBCNT_LO) as u16, 1);
                continue;
            }
            let mut value = self.vector_source(input.number, format, position)?;
            if position == 0 && fields.dpp {
                value = self.dpp(value, format)?;
            }
            value = self.extract(value, input.part, input.signed)?;
            sources[position] = self.change_sign(value, format, input.abs, input.neg)?;
        }

        let mut step = self.step(operation.kernel, &sources);
        if signature.src.contains(&Type::Bit) {
            step.scalar_src = self.sgprs(fields.masks[0], 2)?;
        }
        if signature.sets_bit {
            step.scalar_dst = self.sgprs(fields.masks[1], 2)?;
        }
        let words = signature.dst.words();
        let dst = if words == 0 {
            temp::FREE
        } else {
            self.vector_dst(fields.dst, words)?
        };
        if fields.part == Part::WHOLE {
            self.operate(operation, Step { dst, ..step })?;
        } else {
            let result = self.evaluate(operation, step)?;
            self.insert(dst, result, fields.part, fields.rest)?;
        }

        if self.name[0] == "v_cmpx_" {
            self.set_exec(step.scalar_dst)
        } else if fields.dpp {
            self.set_exec(sgpr::SAVED_EXEC)
        } else {
            Some(())
        }
    }

    fn set_exec(&mut self, from: u8) -> Option<()> {
        self.emit(Step {
            scalar_dst: sgpr::EXEC,
            ..self.step(scalar::move_pair(), &[scalars(from, 2)])
        })
    }

    /// Gathers a source from other lanes. EXEC is narrowed until the end of the instruction.
    fn dpp(&mut self, value: Value, format: Type) -> Option<Value> {
        if !cross_lane::is_dpp_control(self.field(40, 9)) {
            return None;
        }
        let enabled = mask_where(|lane| {
            self.flag(60 + lane as u32 / 16) && self.flag(56 + lane as u32 / 4 % 4)
        });
        let words = format.words();
        let step = if words == 1 {
            Step::of(cross_lane::dpp::<1>)
        } else {
            Step::of(cross_lane::dpp::<2>)
        };
        let dst = self.temporaries(words);
        self.emit(Step {
            dst,
            immediate: self.words[1] as i32,
            ..step.reading(&[value, constant(enabled)])
        })?;
        Some(registers(dst, words))
    }
}
