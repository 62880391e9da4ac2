// SPDX-License-Identifier: GPL-2.0

//! FLAT, GLOBAL and SCRATCH, and what all vector accesses share.

use super::operand::{constant, registers};
use super::Lowering;
use crate::machine::temp;
use crate::memory::{flat, scalar, Segment};
use crate::ops::control;
use crate::step::{Src, Step, Value};
use vgpu_isa::{
    AddressMode, Atomic, Class, DstUnused, Encoding, MemoryAccess, MemoryOp, Sel, Transfer,
};

impl Lowering<'_> {
    pub(super) fn memory(&mut self, op: MemoryOp) -> Option<()> {
        match self.inst.encoding {
            Encoding::Smem => self.smem(op),
            Encoding::Ds => self.ds(op),
            Encoding::Mubuf | Encoding::Mtbuf => self.buffer(op),
            Encoding::Mimg => self.image(),
            _ => self.flat(op.access()?),
        }
    }

    fn flat(&mut self, access: MemoryAccess) -> Option<()> {
        let operands = &self.inst.operands;
        let step = match access.mode {
            AddressMode::Flat => Step::access(Segment::Flat),
            AddressMode::Scratch => Step::of(flat::scratch),
            _ => Step::access(Segment::Global),
        };
        let mut address = [Src::vector(temp::ZERO); 2];
        if let Some(vaddr) = operands.vaddr {
            let halves = address.iter_mut().take(vaddr.dwords.into());
            for (half, register) in halves.zip(self.first_vgpr(Some(vaddr))?..) {
                *half = Src::vector(register);
            }
        }
        let base = match operands.sbase {
            Some(operand) => self.scalar_value(operand)?,
            None => constant(0),
        };
        let step = Step {
            immediate: self.inst.modifiers.offset,
            ..step.reading(&[address, constant(0), base])
        };
        self.coherent_access(step, access)
    }

    /// An access to global memory. A coherent load is ordered after earlier stores.
    pub(super) fn coherent_access(&mut self, step: Step, access: MemoryAccess) -> Option<()> {
        if self.inst.modifiers.lds {
            return self.load_to_lds(step, access);
        }
        let is_coherent = self.inst.modifiers.cache.is_coherent();
        if is_coherent && matches!(access.transfer, Transfer::Load(_)) {
            self.emit_plain(scalar::order)?;
        }
        self.access(step, access)?;
        if is_coherent && !matches!(access.transfer, Transfer::Store(_)) {
            self.emit_plain(control::detect_spin)?;
        }
        Some(())
    }

    /// Completes and emits a memory `step` that has its address already. If it may fault, it must
    /// not overwrite what it needs in order to run again.
    pub(super) fn access(&mut self, mut step: Step, access: MemoryAccess) -> Option<()> {
        let (operands, words) = (&self.inst.operands, access.dwords());
        step.transfer = match access.transfer {
            Transfer::Atomic(Atomic::AddFloatFlushed, bytes)
                if self.variant.layout.isa.has_complete_floats() =>
            {
                Transfer::Atomic(Atomic::AddFloat, bytes)
            }
            transfer => transfer,
        };
        match access.transfer {
            Transfer::Load(_) => {}
            Transfer::Store(_) => {
                let data = registers(self.first_vgpr(operands.src[0])?, 1);
                step.src[1] = self.extract(data, access.sel, false)?;
            }
            Transfer::Atomic(..) => step.src[1] = self.atomic_operands(access)?,
        }
        if operands.dst.is_none() {
            step.dst = self.temporaries(words);
            return self.emit(step);
        }

        let dst = self.first_vgpr(operands.dst)?;
        let is_address =
            |src: &Src| !src.is_scalar && (dst..dst + words as u16).contains(&src.vector);
        let may_fault = self.inst.class != Class::Lds;
        let is_plain = !access.signed && access.sel == Sel::Dword;
        if is_plain && !(may_fault && step.src[0].iter().any(is_address)) {
            return self.emit(Step { dst, ..step });
        }
        let staged = self.temporaries(words);
        self.emit(Step {
            dst: staged,
            ..step
        })?;
        if is_plain {
            return self.copy_registers(dst, staged, words);
        }
        // A load of half a register clears the other half, as it does wherever the registers have
        // ECC, and rocBLAS depends on that.
        let value = self.extend(staged, access)?;
        self.insert(dst, value, access.sel, DstUnused::Pad)
    }

    /// The first register of each operand, with the value that a compare-and-swap stores first.
    fn atomic_operands(&self, access: MemoryAccess) -> Option<Value> {
        use Atomic::{Cmpswap, CmpswapFloat};

        let [data0, data1, _] = self.inst.operands.src;
        let first = self.first_vgpr(data0)?;
        let registers = match (data1, access.transfer) {
            (None, _) => [
                first,
                first + u16::from(data0?.dwords) - access.dwords() as u16,
            ],
            (_, Transfer::Atomic(Cmpswap | CmpswapFloat, _)) => [self.first_vgpr(data1)?, first],
            _ => [first, self.first_vgpr(data1)?],
        };
        Some(registers.map(Src::vector))
    }

    /// What a load has left in `register`, with its sign extended if the load asks for that.
    pub(super) fn extend(&mut self, register: u16, access: MemoryAccess) -> Option<Value> {
        let value = registers(register, 1);
        if !access.signed {
            return Some(value);
        }
        self.extract_bits(value, 0, 8 * access.transfer.bytes() as u32, true)
    }
}
