// SPDX-License-Identifier: GPL-2.0

//! The local data share and global wave sync: DS.

use super::operand::{constant, registers, scalars};
use super::{Lowering, Run};
use crate::alu::fast;
use crate::machine::temp;
use crate::memory::{gws, lds, Segment};
use crate::ops::cross_lane;
use crate::step::{Src, Step, Value};
use crate::wave::sgpr;
use vgpu_isa::MemoryOp::{self, *};
use vgpu_isa::{AddressMode, Class, MemoryAccess, Sel, Transfer};

impl Lowering<'_> {
    pub(super) fn ds(&mut self, op: MemoryOp) -> Option<()> {
        match op {
            _ if self.inst.class == Class::Gws => self.gws(op),
            // There is no global data share on this chip.
            _ if self.inst.modifiers.gds => None,
            ds_nop => Some(()),
            ds_swizzle_b32 => self.exchange(cross_lane::swizzle),
            ds_permute_b32 => self.exchange(cross_lane::permute),
            ds_bpermute_b32 => self.exchange(cross_lane::bpermute),
            ds_consume => self.exchange(lds::append::<-1>),
            ds_append => self.exchange(lds::append::<1>),
            _ => self.lds_access(op.access()?),
        }
    }

    fn lds_access(&mut self, access: MemoryAccess) -> Option<()> {
        let address = match access.mode {
            AddressMode::LdsAddTid => self.lane_address()?,
            _ => registers(self.first_vgpr(self.inst.operands.vaddr)?, 1),
        };
        let step = self.lds_step(access.transfer, address);
        match access.mode {
            AddressMode::Lds2 { stride } => self.two_offsets(step, stride),
            _ => self.access(step, access),
        }
    }

    /// A word for each lane, starting at M0.
    fn lane_address(&mut self) -> Option<Value> {
        let alu = fast(|base: u32, lane: u32| (base & 0xffff).wrapping_add(lane << 2));
        self.compute(alu, &[scalars(sgpr::M0, 1), registers(temp::LANE_ID, 1)])
    }

    fn lds_step(&self, transfer: Transfer, address: Value) -> Step {
        Step {
            transfer,
            immediate: self.inst.modifiers.offset,
            ..Step::access(Segment::Lds).reading(&[address])
        }
    }

    fn two_offsets(&mut self, step: Step, stride: u8) -> Option<()> {
        let (operands, modifiers) = (&self.inst.operands, &self.inst.modifiers);
        let (transfer, words) = (step.transfer, step.transfer.dwords());
        let offsets = [modifiers.offset, modifiers.offset1.into()];
        let unit = i32::from(stride) * transfer.bytes() as i32;
        let dst = match transfer {
            Transfer::Store(_) => None,
            _ => Some(self.first_vgpr(operands.dst)?),
        };
        if let (Transfer::Load(bytes), Some(dst), 1) = (transfer, dst, stride) {
            if offsets[1] == offsets[0] + 1 {
                return self.emit(Step {
                    transfer: Transfer::Load(2 * bytes),
                    immediate: offsets[0] * unit,
                    dst,
                    ..step
                });
            }
        }
        // The first result must not replace an operand of the second access.
        let clobbers = |&dst: &u16| {
            matches!(transfer, Transfer::Atomic(..))
                || (dst..dst + words as u16).contains(&step.src[0][0].vector)
        };
        let staged = dst
            .filter(clobbers)
            .map(|dst| (dst, self.temporaries(words)));
        for (index, offset) in offsets.into_iter().enumerate() {
            let mut step = Step {
                immediate: offset * unit,
                ..step
            };
            if !matches!(transfer, Transfer::Load(_)) {
                step.src[1] = [Src::vector(self.first_vgpr(operands.src[index])?); 2];
            }
            step.dst = match staged {
                Some((_, staged)) if index == 0 => staged,
                _ => dst.unwrap_or(0) + (index * words) as u16,
            };
            self.emit(step)?;
        }
        staged.map_or(Some(()), |(dst, staged)| {
            self.copy_registers(dst, staged, words)
        })
    }

    /// A step with the instruction's offset and one register of result. Its sources are the
    /// address and the data, as far as there are any.
    fn exchange(&mut self, run: Run) -> Option<()> {
        let operands = &self.inst.operands;
        let mut step = Step {
            dst: self.first_vgpr(operands.dst)?,
            immediate: self.inst.modifiers.offset,
            ..Step::of(run)
        };
        let sources = operands.vaddr.into_iter().chain(operands.src[0]);
        for (value, operand) in step.src.iter_mut().zip(sources) {
            *value = registers(self.first_vgpr(Some(operand))?, 1);
        }
        self.emit(step)
    }

    fn gws(&mut self, op: MemoryOp) -> Option<()> {
        let value = match self.inst.operands.src[0] {
            None => constant(0),
            data => registers(self.first_vgpr(data)?, 1),
        };
        let offset = constant(self.inst.modifiers.offset as u64);
        self.emit(Step {
            immediate: op as i32,
            ..Step::of(gws::execute).reading(&[value, offset, self.report])
        })
    }

    /// Finishes a store to memory whose data come from the LDS, a word for each lane.
    pub(super) fn store_from_lds(&mut self, mut store: Step) -> Option<()> {
        let (address, staged) = (self.lane_address()?, self.temporaries(1));
        self.emit(Step {
            dst: staged,
            ..self.lds_step(Transfer::Load(4), address)
        })?;
        (store.transfer, store.src[1]) = (Transfer::Store(4), registers(staged, 1));
        self.emit(store)
    }

    /// Finishes a load from memory whose results go to the LDS, a word for each lane.
    pub(super) fn load_to_lds(&mut self, load: Step, access: MemoryAccess) -> Option<()> {
        let (Transfer::Load(..=4), Sel::Dword) = (access.transfer, access.sel) else {
            return None;
        };
        let staged = self.temporaries(1);
        self.emit(Step {
            transfer: access.transfer,
            dst: staged,
            ..load
        })?;
        let (value, address) = (self.extend(staged, access)?, self.lane_address()?);
        let mut store = self.lds_step(Transfer::Store(4), address);
        store.src[1] = value;
        self.emit(store)
    }
}
