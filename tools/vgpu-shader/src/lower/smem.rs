// SPDX-License-Identifier: GPL-2.0

//! Scalar memory: SMEM.

use super::operand::{constant, first_sgpr};
use super::{Lowering, Run};
use crate::memory::scalar;
use crate::ops::control;
use crate::step::Step;
use vgpu_isa::MemoryOp::{self, *};
use vgpu_isa::{AddressMode, MemoryAccess, Transfer};

impl Lowering<'_> {
    pub(super) fn smem(&mut self, op: MemoryOp) -> Option<()> {
        match op {
            s_dcache_inv | s_dcache_wb | s_dcache_inv_vol | s_dcache_wb_vol => {
                self.emit_plain(scalar::order)
            }
            s_atc_probe | s_atc_probe_buffer | s_dcache_discard | s_dcache_discard_x2 => Some(()),
            s_memtime => self.memtime(true),
            s_memrealtime => self.memtime(false),
            _ => self.scalar_access(op.access()?),
        }
    }

    fn scalar_access(&mut self, access: MemoryAccess) -> Option<()> {
        let (operands, modifiers) = (&self.inst.operands, &self.inst.modifiers);
        let run: Run = match (access.mode, modifiers.cache.glc) {
            (AddressMode::Scratch, _) => scalar::direct::<64, false>,
            (AddressMode::Buffer, false) => scalar::buffer::<false>,
            (AddressMode::Buffer, true) => scalar::buffer::<true>,
            (_, false) => scalar::direct::<1, false>,
            (_, true) => scalar::direct::<1, true>,
        };
        let offset = match operands.soffset {
            Some(operand) => self.scalar_value(operand)?,
            None => constant(0),
        };
        self.emit(Step {
            transfer: access.transfer,
            immediate: modifiers.offset,
            scalar_src: first_sgpr(operands.sbase)?,
            scalar_dst: first_sgpr(operands.dst.or(operands.src[0]))?,
            ..Step::of(run).reading(&[offset])
        })?;
        if modifiers.cache.glc && !matches!(access.transfer, Transfer::Store(_)) {
            self.emit_plain(control::detect_spin)?;
        }
        Some(())
    }

    fn memtime(&mut self, is_shader_clock: bool) -> Option<()> {
        self.emit(Step {
            scalar_dst: first_sgpr(self.inst.operands.dst)?,
            immediate: is_shader_clock.into(),
            ..Step::of(scalar::memtime)
        })
    }
}
