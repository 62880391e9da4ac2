// SPDX-License-Identifier: GPL-2.0

//! Images: MIMG.

use super::Lowering;
use crate::memory::image::{self, MAX_COORDINATES};
use crate::step::{Src, Step};

impl Lowering<'_> {
    pub(super) fn image(&mut self) -> Option<()> {
        let operands = &self.inst.operands;
        let coordinates = self.first_vgpr(operands.vaddr)?;
        let data = self.first_vgpr(operands.src[0].or(operands.dst))?;
        let available = self.variant.layout.vgprs() - usize::from(coordinates);
        // The results may take the place of the coordinates, which a second try needs.
        let staged = self.temporaries(self.inst.modifiers.image?.dwords());
        self.emit(Step {
            dst: staged,
            immediate: available.min(MAX_COORDINATES) as i32,
            ..Step::of(image::access).reading(&[self.report, [coordinates, data].map(Src::vector)])
        })?;
        self.copy_registers(
            data,
            staged,
            operands.dst.map_or(0, |dst| dst.dwords.into()),
        )
    }
}
