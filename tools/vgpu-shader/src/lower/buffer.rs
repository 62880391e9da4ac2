// SPDX-License-Identifier: GPL-2.0

//! Buffers: MUBUF and MTBUF.

use super::operand::{constant, first_sgpr, registers};
use super::Lowering;
use crate::memory::buffer::{self, formatted};
use crate::memory::{scalar, Segment};
use crate::step::{Src, Step};
use vgpu_isa::MemoryOp::{self, *};
use vgpu_isa::{AddressMode, BufferFormat, DstUnused, MemoryAccess, Sel, Transfer};

impl Lowering<'_> {
    pub(super) fn buffer(&mut self, op: MemoryOp) -> Option<()> {
        if matches!(
            op,
            buffer_wbl2 | buffer_inv | buffer_invl2 | buffer_wbinvl1 | buffer_wbinvl1_vol
        ) {
            return self.emit_plain(scalar::order);
        }
        let access = op.access()?;
        let is_formatted = access.mode == AddressMode::Format;
        let step = self.buffer_step(match is_formatted {
            true => Step::of(buffer::convert),
            false => Step::access(Segment::Buffer),
        })?;
        if op == buffer_store_lds_dword {
            self.store_from_lds(step)
        } else if is_formatted && !self.inst.modifiers.lds {
            self.convert(step, access)
        } else {
            self.coherent_access(step, access)
        }
    }

    /// A step with everything that makes up the address.
    fn buffer_step(&mut self, step: Step) -> Option<Step> {
        let (operands, modifiers) = (&self.inst.operands, &self.inst.modifiers);
        let mut address = [Src::ZERO; 2];
        if modifiers.idxen {
            address[0] = Src::vector(self.first_vgpr(operands.vaddr)?);
        }
        if modifiers.offen {
            address[1] = Src::vector(self.first_vgpr(operands.vaddr)? + u16::from(modifiers.idxen));
        }
        let scalar_offset = self.scalar_value(operands.soffset?)?;
        Some(Step {
            immediate: modifiers.offset,
            scalar_src: first_sgpr(operands.sbase)?,
            ..step.reading(&[address, constant(0), scalar_offset])
        })
    }

    /// Completes a formatted access, whose step has a register for each component.
    fn convert(&mut self, mut step: Step, access: MemoryAccess) -> Option<()> {
        let operands = &self.inst.operands;
        let data = self.first_vgpr(operands.dst.or(operands.src[0]))?;
        let components = access.transfer.dwords() as u16;
        let staged = self.temporaries(components.into());
        let place = |index: u16| match access.sel {
            Sel::Word0 => (data + index / 2, Sel::word(index % 2 != 0)),
            sel => (data + index, sel),
        };

        step.transfer = access.transfer;
        if access.sel != Sel::Dword {
            step.immediate |= formatted::D16;
        }
        if let Some(BufferFormat { dfmt, nfmt }) = self.inst.modifiers.format {
            let format = i32::from(dfmt | (nfmt << 4)) << formatted::FORMAT_SHIFT;
            step.immediate |= format | formatted::TYPED;
        }
        if let Transfer::Store(_) = access.transfer {
            for index in 0..components {
                let (register, sel) = place(index);
                let value = self.extract(registers(register, 1), sel, false)?;
                self.copy(staged + index, value)?;
            }
            step.src[1] = registers(staged, 1);
            return self.emit(step);
        }
        self.emit(Step {
            dst: staged,
            ..step
        })?;
        (0..components).try_for_each(|index| {
            // Like any load, it leaves nothing of what the register held.
            let unused = match index % 2 {
                0 => DstUnused::Pad,
                _ => DstUnused::Preserve,
            };
            let (register, sel) = place(index);
            self.insert(register, registers(staged + index, 1), sel, unused)
        })
    }
}
