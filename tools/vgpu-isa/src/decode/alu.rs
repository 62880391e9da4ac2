// SPDX-License-Identifier: GPL-2.0

//! The scalar, vector and matrix ALU encodings.
//!
//! Each is first read into the same [`Fields`], which the row's slots then give a meaning.

use super::{has_literal, sgprs, vgprs, Decoder};
use crate::operand::{DPP, SDWA, V0};
use crate::table::Slot;
use crate::DataType::{PkF16, B32, B64, F16, F32, F64, I32};
use crate::{
    sgpr, Compare, DataType, Dpp, DppCtrl, DstUnused, Element, Encoding, Hwreg, Immediate, Isa,
    Location, Mfma, Omod, Op, Operand, Predicate, Sel, Special, VectorOp, Waitcnt,
};

const SCC: Operand = Operand::new(Location::Special(Special::Scc), B32);
const VCC: u32 = sgpr::VCC as u32;

/// The operand numbers and selectors of an instruction, whatever its encoding.
struct Fields {
    dst: u32,
    dst_sel: Sel,
    src: [u32; 3],
    src_sel: [Sel; 3],
    mask_in: u32,
    mask_out: u32,
    immediate: u16,
}

impl Fields {
    fn new(dst: u32, src: [u32; 3]) -> Self {
        Self {
            dst,
            dst_sel: Sel::Dword,
            src,
            src_sel: [Sel::Dword; 3],
            mask_in: VCC,
            mask_out: VCC,
            immediate: 0,
        }
    }
}

impl Decoder {
    pub(super) fn alu(&mut self, results: &[Slot], sources: &[Slot]) -> Option<()> {
        let fields = match self.encoding {
            Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc => self.vop_short()?,
            Encoding::Vop3 => self.vop3(results.len() == 2)?,
            Encoding::Vop3p => self.vop3p(),
            _ => self.sop(),
        };
        for &slot in results {
            self.result(slot, &fields)?;
        }
        self.sources(sources, &fields)
    }

    pub(super) fn compare(&mut self, compare: Compare) -> Option<()> {
        let second = match compare.predicate {
            Predicate::Class => B32,
            _ => compare.ty,
        };
        self.alu(&[Slot::Mask], &[compare.ty, second].map(Slot::Value))
    }

    pub(super) fn mfma(&mut self, mfma: Mfma) -> Option<()> {
        let (input, output) = match mfma.element {
            Element::I8 => (B32, I32),
            Element::Fp8 | Element::Bf8 => (B32, F32),
            Element::F16 => (PkF16, F32),
            Element::Bf16 => (DataType::PkB16, F32),
            Element::Xf32 | Element::F32 => (F32, F32),
            Element::F64 => (F64, F64),
        };
        let source = |at, ty, dwords, acc| match self.field(at, 9) {
            number @ V0.. => Some(vgprs(number - V0, ty, dwords, self.flag(acc))),
            number => self.source(number, ty),
        };
        let dst = vgprs(
            self.field(0, 8),
            output,
            mfma.output_dwords(),
            self.flag(15),
        );
        let a = source(
            32,
            input,
            mfma.input_dwords() >> u32::from(mfma.is_sparse),
            59,
        )?;
        let b = source(41, input, mfma.input_dwords(), 60)?;
        let c = match mfma.is_sparse {
            true => dst,
            false => source(50, output, mfma.output_dwords(), 15)?,
        };
        if mfma.is_sparse {
            self.operands.vaddr = Some(self.source(self.field(50, 9), B32)?);
        } else if mfma.element == Element::F64 && self.isa == Isa::Cdna3 {
            self.modifiers.neg = [61, 62, 63].map(|at| self.flag(at));
        } else {
            self.modifiers.blgp = self.field(61, 3) as u8;
        }
        (self.operands.dst, self.operands.src) = (Some(dst), [a, b, c].map(Some));
        self.modifiers.cbsz = self.field(8, 3) as u8;
        self.modifiers.abid = self.field(11, 4) as u8;
        Some(())
    }

    fn sop(&self) -> Fields {
        let immediate = match self.encoding {
            Encoding::Sopc => self.field(8, 8),
            _ => self.field(0, 16),
        };
        Fields {
            immediate: immediate as u16,
            ..Fields::new(self.field(16, 7), [self.field(0, 8), self.field(8, 8), 0])
        }
    }

    /// VOP1, VOP2 or VOPC.
    fn vop_short(&mut self) -> Option<Fields> {
        let sources = [self.field(0, 9), V0 + self.field(9, 8), 0];
        let mut fields = Fields::new(self.field(17, 8), sources);
        match sources[0] {
            SDWA | DPP if has_literal(self.op) => return None,
            SDWA => self.sdwa(&mut fields)?,
            DPP => self.dpp(&mut fields)?,
            _ => {}
        }
        Some(fields)
    }

    fn sdwa(&mut self, fields: &mut Fields) -> Option<()> {
        let sources = [(self.field(32, 8), 48), (self.field(9, 8), 56)];
        let count = if self.encoding == Encoding::Vop1 {
            1
        } else {
            2
        };
        for (index, &(number, at)) in sources[..count].iter().enumerate() {
            fields.src[index] = if self.flag(at + 7) {
                number
            } else {
                V0 + number
            };
            fields.src_sel[index] = Sel::from_sdwa(self.field(at, 3))?;
            self.modifiers.sext[index] = self.flag(at + 3);
            self.modifiers.neg[index] = self.flag(at + 4);
            self.modifiers.abs[index] = self.flag(at + 5);
        }
        if self.encoding != Encoding::Vopc {
            let unused = [DstUnused::Pad, DstUnused::Sext, DstUnused::Preserve];
            fields.dst_sel = Sel::from_sdwa(self.field(40, 3))?;
            self.modifiers.dst_unused = *unused.get(self.field(43, 2) as usize)?;
            self.output_modifiers(45, 46);
        } else if self.flag(47) {
            fields.mask_out = self.field(40, 7);
        }
        Some(())
    }

    fn dpp(&mut self, fields: &mut Fields) -> Option<()> {
        fields.src[0] = V0 + self.field(32, 8);
        self.modifiers.neg = [self.flag(52), self.flag(54), false];
        self.modifiers.abs = [self.flag(53), self.flag(55), false];
        self.modifiers.dpp = Some(Dpp {
            ctrl: DppCtrl::new(self.field(40, 9) as u16)?,
            bound_ctrl: self.flag(51),
            bank_mask: self.field(56, 4) as u8,
            row_mask: self.field(60, 4) as u8,
        });
        Some(())
    }

    fn output_modifiers(&mut self, clamp: u32, omod: u32) {
        let all = [Omod::None, Omod::Mul2, Omod::Mul4, Omod::Div2];
        self.modifiers.clamp = self.flag(clamp);
        self.modifiers.omod = all[self.field(omod, 2) as usize];
    }

    /// The fields that VOP3 and VOP3P have in the same place.
    fn vop_long(&mut self) -> Fields {
        self.modifiers.neg = [61, 62, 63].map(|at| self.flag(at));
        Fields::new(self.field(0, 8), [32, 41, 50].map(|at| self.field(at, 9)))
    }

    /// In VOP3B a second result takes the place of ABS and OPSEL.
    fn vop3(&mut self, is_vop3b: bool) -> Option<Fields> {
        if has_literal(self.op) || self.op == Op::Vector(VectorOp::v_pk_fmac_f16) {
            return None;
        }
        let mut fields = self.vop_long();
        self.output_modifiers(15, 59);
        fields.mask_in = fields.src[2];
        if is_vop3b {
            fields.mask_out = self.field(8, 7);
        } else {
            fields.mask_out = fields.dst;
            self.modifiers.abs = [8, 9, 10].map(|at| self.flag(at));
            self.modifiers.op_sel = [11, 12, 13, 14].map(|at| self.flag(at));
        }
        Some(fields)
    }

    fn vop3p(&mut self) -> Fields {
        self.modifiers.neg_hi = [8, 9, 10].map(|at| self.flag(at));
        self.modifiers.op_sel = [self.flag(11), self.flag(12), self.flag(13), false];
        self.modifiers.op_sel_hi = [59, 60, 14].map(|at| self.flag(at));
        self.modifiers.clamp = self.flag(15);
        self.vop_long()
    }

    /// Whether OPSEL selects the high half of the operand at `index`. It does so only for the
    /// operations that have no shorter encoding.
    fn selects_high(&self, index: usize, ty: DataType) -> bool {
        self.op.row().encoding == Encoding::Vop3 && ty.is_16_bit() && self.modifiers.op_sel[index]
    }

    /// The registers that the destination field names.
    fn destination(&self, fields: &Fields, ty: DataType) -> Option<Operand> {
        match self.op {
            Op::Scalar(_) => sgprs(fields.dst, ty, ty.dwords()),
            _ => Some(vgprs(fields.dst, ty, ty.dwords(), false)),
        }
    }

    fn result(&mut self, slot: Slot, fields: &Fields) -> Option<()> {
        match slot {
            Slot::Scc => self.operands.cc_out = Some(SCC),
            Slot::Mask => self.operands.cc_out = Some(sgprs(fields.mask_out, B64, 2)?),
            Slot::Sgpr => self.operands.dst = Some(sgprs(fields.dst, B32, 1)?),
            Slot::Agpr => self.operands.dst = Some(vgprs(fields.dst, B32, 1, true)),
            Slot::Byte => {
                self.modifiers.dst_unused = DstUnused::Preserve;
                self.operands.dst = Some(Operand {
                    sel: Sel::from_sdwa(self.field(13, 2))?,
                    ..self.destination(fields, B32)?
                })
            }
            Slot::Value(ty) => {
                self.operands.dst = Some(Operand {
                    sel: fields.dst_sel,
                    ..self.destination(fields, ty)?
                })
            }
            Slot::Half(ty, sel) => {
                self.modifiers.dst_unused = DstUnused::Preserve;
                self.operands.dst = Some(Operand {
                    sel: if self.selects_high(3, ty) {
                        Sel::Word1
                    } else {
                        sel
                    },
                    ..self.destination(fields, ty)?
                })
            }
            _ => return None,
        }
        Some(())
    }

    /// The slots that are values come first, so a slot's index is that of its source.
    fn sources(&mut self, slots: &[Slot], fields: &Fields) -> Option<()> {
        let mut numbers = fields.src.into_iter();
        for (index, &slot) in slots.iter().enumerate() {
            let mut operand = match slot {
                Slot::Value(ty) => Operand {
                    sel: fields.src_sel[index],
                    ..self.source(numbers.next()?, ty)?
                },
                Slot::Agpr => vgprs(numbers.next()?.checked_sub(V0)?, B32, 1, true),
                Slot::Mix => self.mixed_source(numbers.next()?, index)?,
                Slot::Tied(ty) => self.destination(fields, ty)?,
                Slot::Literal(ty) => Operand::new(Location::literal(self.words[1], ty), ty),
                Slot::Simm16(ty) => {
                    let value = match ty {
                        I32 => fields.immediate as i16 as u32,
                        _ => fields.immediate.into(),
                    };
                    Operand::new(Location::literal(value, ty), ty)
                }
                _ => {
                    self.other_source(slot, fields)?;
                    continue;
                }
            };
            if self.selects_high(index, operand.ty) {
                operand.sel = Sel::Word1;
            }
            self.operands.src[index] = Some(operand);
        }
        Some(())
    }

    /// Here OPSEL_HI says that the source is a half, and NEG_HI asks for its absolute value.
    fn mixed_source(&mut self, number: u32, index: usize) -> Option<Operand> {
        self.modifiers.abs[index] = std::mem::take(&mut self.modifiers.neg_hi[index]);
        if !self.modifiers.op_sel_hi[index] {
            return self.source(number, F32);
        }
        Some(Operand {
            sel: Sel::word(self.modifiers.op_sel[index]),
            ..self.source(number, F16)?
        })
    }

    /// A condition code or an immediate.
    fn other_source(&mut self, slot: Slot, fields: &Fields) -> Option<()> {
        let bits = |offset: u32, width: u32| self.field(offset, width) as u8;
        let immediate = match slot {
            Slot::Branch => Immediate::Branch(fields.immediate as i16),
            Slot::Waitcnt => Immediate::Waitcnt(Waitcnt {
                vmcnt: bits(0, 4) | (bits(14, 2) << 4),
                expcnt: bits(4, 3),
                lgkmcnt: bits(8, 4),
            }),
            Slot::Hwreg => Immediate::Hwreg(Hwreg {
                id: bits(0, 6),
                offset: bits(6, 5),
                size: bits(11, 5) + 1,
            }),
            Slot::Imm => Immediate::Value(fields.immediate),
            _ => {
                self.operands.cc_in = Some(match slot {
                    Slot::Scc => SCC,
                    Slot::Vcc => sgprs(VCC, B64, 2)?,
                    Slot::Mask => self.source(fields.mask_in, B64)?,
                    _ => return None,
                });
                return Some(());
            }
        };
        self.modifiers.immediate = Some(immediate);
        Some(())
    }
}
