// SPDX-License-Identifier: GPL-2.0

//! The memory encodings: SMEM, DS, FLAT with SCRATCH and GLOBAL, MUBUF, MTBUF and MIMG.

use super::{sgprs, vgprs, Decoder};
use crate::table::Field;
use crate::DataType::{B128, B32, B64};
use crate::{
    AddressMode, BufferFormat, CachePolicy, Encoding, ImageModifiers, ImageOp, Immediate, Isa,
    MemoryAccess, MemoryOp, Op, Operand, Transfer,
};

/// Where the register fields of DS are.
mod ds {
    pub const ACC: u32 = 25;
    pub const ADDR: u32 = 32;
    pub const DATA0: u32 = 40;
    pub const DATA1: u32 = 48;
    pub const VDST: u32 = 56;
}

/// The bit of the other vector encodings that puts the data in accumulation registers.
const ACC: u32 = 55;

impl Decoder {
    pub(super) fn access(&mut self, access: MemoryAccess) -> Option<()> {
        self.memory_modifiers();
        match self.encoding {
            Encoding::Smem => self.smem(access)?,
            Encoding::Ds => self.ds(access),
            Encoding::Mubuf | Encoding::Mtbuf => self.buffer(access)?,
            _ => self.flat(access)?,
        }
        // Several 16-bit components fill whole registers.
        if access.transfer.dwords() == 1 {
            let operands = &mut self.operands;
            for data in operands.dst.iter_mut().chain(&mut operands.src[0]) {
                data.sel = access.sel;
            }
        }
        Some(())
    }

    pub(super) fn uses(&mut self, fields: &[Field]) -> Option<()> {
        self.memory_modifiers();
        for &field in fields {
            match field {
                Field::Dst(dwords) if self.encoding == Encoding::Smem => {
                    self.operands.dst = Some(sgprs(self.field(6, 7), B32, dwords.into())?)
                }
                Field::Dst(dwords) => {
                    self.operands.dst = Some(self.data(ds::VDST, dwords.into(), ds::ACC))
                }
                Field::Sbase(dwords) => self.smem_address(dwords.into())?,
                Field::ImmInSdata => {
                    self.modifiers.immediate = Some(Immediate::Value(self.field(6, 7) as u16))
                }
                Field::Addr => self.operands.vaddr = self.vaddr(1),
                Field::VgprInAddr => self.operands.src[0] = self.vaddr(1),
                Field::Data0 => self.operands.src[0] = Some(self.data(ds::DATA0, 1, ds::ACC)),
                Field::DataInAddr => self.operands.src[0] = Some(self.data(ds::ADDR, 1, ds::ACC)),
            }
        }
        Some(())
    }

    pub(super) fn image(&mut self, op: ImageOp) -> Option<()> {
        const ACC: u32 = 16;

        self.refuse_tfe(ACC)?;
        let fields = ImageModifiers {
            dmask: self.field(8, 4) as u8,
            unorm: self.flag(12),
            da: self.flag(14),
            a16: self.flag(15),
            lwe: self.flag(17),
            d16: self.flag(63),
        };
        let (scc, glc, slc) = (self.flag(7), self.flag(13), self.flag(25));
        self.modifiers.cache = CachePolicy {
            scc: scc && self.isa != Isa::Gcn5,
            glc,
            slc,
            nv: false,
        };
        self.modifiers.image = Some(fields);
        let data = |dwords| Some(self.data(40, dwords, ACC));
        let all = data(fields.dwords());
        (self.operands.src[0], self.operands.dst) = match op {
            ImageOp::Store(_) => (all, None),
            ImageOp::Atomic(operation) => {
                let values = 1 + usize::from(operation.has_second_operand());
                let fits = matches!((fields.dmask, values), (0x1, 1) | (0x3, _) | (0xf, 2));
                (fits && !fields.d16)
                    .then_some((all, data(fields.dwords() / values).filter(|_| glc)))?
            }
            _ => (None, all),
        };
        self.operands.vaddr = self.vaddr(1);
        self.operands.sbase = Some(sgprs(4 * self.field(48, 5), B32, 8)?);
        if op == ImageOp::Sample {
            self.operands.ssamp = Some(sgprs(4 * self.field(53, 5), B128, 4)?);
        }
        Some(())
    }

    fn memory_modifiers(&mut self) {
        let mut all = self.modifiers;
        let cache = &mut all.cache;
        match self.encoding {
            Encoding::Smem => (cache.glc, cache.nv) = (self.flag(16), self.flag(15)),
            Encoding::Ds => (all.offset, all.gds) = (self.field(0, 16) as i32, self.flag(16)),
            Encoding::Mubuf | Encoding::Mtbuf => {
                all.offset = self.field(0, 12) as i32;
                (all.offen, all.idxen, cache.glc) = (self.flag(12), self.flag(13), self.flag(14));
                if self.encoding == Encoding::Mubuf {
                    (cache.scc, cache.slc) = (self.flag(15), self.flag(17));
                    all.lds =
                        self.flag(16) || self.op == Op::Memory(MemoryOp::buffer_store_lds_dword);
                } else {
                    (cache.scc, cache.slc) = (self.flag(53), self.flag(54));
                    all.format = Some(BufferFormat {
                        dfmt: self.field(19, 4) as u8,
                        nfmt: self.field(23, 3) as u8,
                    });
                }
            }
            _ => {
                all.offset = match self.encoding {
                    Encoding::Flat => self.field(0, 12) as i32,
                    _ => self.signed_field(0, 13),
                };
                all.lds = match self.isa {
                    Isa::Cdna3 => self.op.mnemonic().contains("_load_lds_"),
                    _ => self.flag(13),
                };
                (cache.glc, cache.slc, cache.scc) = (self.flag(16), self.flag(17), self.flag(25));
            }
        }
        all.cache.scc &= self.isa != Isa::Gcn5;
        self.modifiers = all;
    }

    /// Before there were accumulation registers, their bit asked for the status of a partially
    /// resident texture.
    fn refuse_tfe(&self, acc: u32) -> Option<()> {
        (self.isa.has_agprs() || !self.flag(acc)).then_some(())
    }

    /// The data registers in the field at `at`, in the file that the bit at `acc` picks.
    fn data(&self, at: u32, dwords: usize, acc: u32) -> Operand {
        let is_acc = self.isa.has_agprs() && self.flag(acc);
        vgprs(self.field(at, 8), B32, dwords, is_acc)
    }

    fn vaddr(&self, dwords: usize) -> Option<Operand> {
        (dwords > 0).then(|| vgprs(self.field(32, 8), B32, dwords, false))
    }

    /// The dwords that an access outside DS sends from registers, and returns to them. The second
    /// operand of an atomic operation follows the first.
    fn data_dwords(&self, access: MemoryAccess) -> [Option<usize>; 2] {
        let dwords = access.dwords();
        match access.transfer {
            _ if self.modifiers.lds => [None, None],
            Transfer::Load(_) => [None, Some(dwords)],
            Transfer::Store(_) => [Some(dwords), None],
            Transfer::Atomic(operation, _) => [
                Some(dwords << usize::from(operation.has_second_operand())),
                self.modifiers.cache.glc.then_some(dwords),
            ],
        }
    }

    fn vector_data(&mut self, access: MemoryAccess, data_at: u32, dst_at: u32) {
        let [sent, returned] = self.data_dwords(access);
        self.operands.src[0] = sent.map(|dwords| self.data(data_at, dwords, ACC));
        self.operands.dst = returned.map(|dwords| self.data(dst_at, dwords, ACC));
    }

    fn smem(&mut self, access: MemoryAccess) -> Option<()> {
        let [sent, returned] = self.data_dwords(access);
        if let Some(dwords) = sent {
            self.operands.src[0] = Some(sgprs(self.field(6, 7), B32, dwords)?);
        }
        if let Some(dwords) = returned {
            self.operands.dst = Some(sgprs(self.field(6, 7), B32, dwords)?);
        }
        self.smem_address(if access.mode == AddressMode::Buffer {
            4
        } else {
            2
        })
    }

    fn smem_address(&mut self, base_dwords: usize) -> Option<()> {
        let ty = if base_dwords == 4 { B128 } else { B64 };
        self.operands.sbase = Some(sgprs(2 * self.field(0, 6), ty, base_dwords)?);
        let (imm, soe) = (self.flag(17), self.flag(14));
        if imm {
            self.modifiers.offset = self.signed_field(32, 21);
        }
        if soe || !imm {
            let at = if soe { 57 } else { 32 };
            self.operands.soffset = Some(sgprs(self.field(at, 7), B32, 1)?);
        }
        Some(())
    }

    fn ds(&mut self, access: MemoryAccess) {
        let addresses = match access.mode {
            AddressMode::Lds2 { .. } => {
                self.modifiers.offset = self.field(0, 8) as i32;
                self.modifiers.offset1 = self.field(8, 8) as u8;
                2
            }
            _ => 1,
        };
        let (sources, returns) = match access.transfer {
            Transfer::Load(_) => (0, true),
            Transfer::Atomic(operation, _) if operation.has_second_operand() => (2, access.rtn),
            _ => (addresses, access.rtn),
        };
        let dwords = access.dwords();
        for (index, at) in [ds::DATA0, ds::DATA1].into_iter().enumerate().take(sources) {
            self.operands.src[index] = Some(self.data(at, dwords, ds::ACC));
        }
        self.operands.dst = returns.then(|| self.data(ds::VDST, addresses * dwords, ds::ACC));
        self.operands.vaddr = self.vaddr((access.mode != AddressMode::LdsAddTid).into());
    }

    fn flat(&mut self, access: MemoryAccess) -> Option<()> {
        const OFF: u32 = 0x7f;
        const SVE: u32 = 13;

        let saddr = self.field(48, 7);
        let (vector_dwords, base) = match (access.mode, saddr) {
            (AddressMode::Scratch, _) if self.isa == Isa::Cdna3 => {
                (self.flag(SVE).into(), Some(B32).filter(|_| saddr != OFF))
            }
            (AddressMode::Scratch, OFF) => (1, None),
            (AddressMode::Scratch, _) => (0, Some(B32)),
            (AddressMode::Global, ..OFF) => (1, Some(B64)),
            _ => (2, None),
        };
        self.operands.vaddr = self.vaddr(vector_dwords);
        if let Some(ty) = base {
            self.operands.sbase = Some(sgprs(saddr, ty, ty.dwords())?);
        }
        self.vector_data(access, 40, 56);
        Some(())
    }

    fn buffer(&mut self, access: MemoryAccess) -> Option<()> {
        self.refuse_tfe(ACC)?;
        let parts = usize::from(self.modifiers.idxen) + usize::from(self.modifiers.offen);
        self.operands.vaddr = self.vaddr(parts);
        self.operands.sbase = Some(sgprs(4 * self.field(48, 5), B128, 4)?);
        self.operands.soffset = Some(self.source(self.field(56, 8), B32)?);
        self.vector_data(access, 40, 40);
        Some(())
    }
}
