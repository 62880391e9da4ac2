// SPDX-License-Identifier: GPL-2.0

//! Which XCCs and compute units a GPU has, and what follows from that for a queue.

use super::{
    chip::{self, Chip},
    gfx::regs::GRBM_GFX_INDEX,
    registers, Bounded, Reg,
};

registers! {
    mod regs in "gc/gc_9_0" at crate::hw::chip::base::GC {
        CC_GC_SHADER_ARRAY_CONFIG @ 0:0x026f {
            INACTIVE_CUS = 0xffff0000,
        };
    }
}

/// The most shader engines. Each has one array of up to 16 compute units.
pub(super) const MAX_ENGINES: usize = 8;

const PAGE: u32 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(super) chip: &'static Chip,
    /// They are all alike.
    xccs: u32,
    /// For each shader engine of one, a bit for each compute unit. There is at least one.
    units: [u16; MAX_ENGINES],
}

impl Shape {
    pub(crate) fn new(chip: &'static Chip, xccs: u32, units: [u16; MAX_ENGINES]) -> Option<Self> {
        (units != [0; MAX_ENGINES]).then_some(Self { chip, xccs, units })
    }

    /// Asks each shader engine, before there is an [`Mmio`](super::Mmio) or another user of it.
    pub(crate) fn read<E>(
        chip: &'static Chip,
        xccs: u32,
        write: impl Fn(Reg, u32) -> Result<(), E>,
        read: impl Fn(Reg) -> Result<u32, E>,
    ) -> Result<Option<Self>, E> {
        use {regs::CC_GC_SHADER_ARRAY_CONFIG as CONFIG, GRBM_GFX_INDEX::*};

        let within = SH_BROADCAST_WRITES.mask() | INSTANCE_BROADCAST_WRITES.mask();
        let mut engines = [0; MAX_ENGINES];
        for (engine, units) in (0..)
            .map_while(Bounded::<3>::new)
            .zip(&mut engines)
            .take(chip.shader_engines)
        {
            write(GRBM_GFX_INDEX, SE_INDEX.with(engine) | within)?;
            *units = !CONFIG::INACTIVE_CUS.get(read(CONFIG)?) as u16;
        }
        write(GRBM_GFX_INDEX, SE_BROADCAST_WRITES.mask() | within)?;
        Ok(Self::new(chip, xccs, engines))
    }

    /// The number of compute units of each engine that has any.
    fn counts(&self) -> impl Iterator<Item = u32> + '_ {
        let present = self.units.iter().filter(|&&units| units != 0);
        present.map(|units| units.count_ones())
    }

    pub(crate) fn xccs(&self) -> u32 {
        self.xccs
    }

    /// In one XCC.
    pub(crate) fn engines(&self) -> u32 {
        self.counts().count() as u32
    }

    /// In all XCCs.
    pub(crate) fn compute_units(&self) -> u32 {
        self.xccs * self.units_per_xcc()
    }

    pub(crate) fn units_per_xcc(&self) -> u32 {
        self.counts().sum()
    }

    /// The most compute units in one engine.
    pub(crate) fn units_per_engine(&self) -> u32 {
        self.counts().max().unwrap_or(0)
    }

    /// Spreads the bits of a user's mask over the XCCs and their engines in turn, so that any run
    /// of them does, and gives the part of `xcc`.
    pub(super) fn engine_masks(&self, mask: u128, xcc: u32) -> [u32; MAX_ENGINES] {
        let (mut masks, mut mask) = ([0; MAX_ENGINES], mask >> xcc);
        for nth in 0..self.units_per_engine() {
            for (chosen, units) in masks.iter_mut().zip(self.units) {
                if nth < units.count_ones() {
                    *chosen |= (mask as u32 & 1) << nth;
                    mask >>= self.xccs;
                }
            }
        }
        masks
    }

    /// The waves that user space sizes a save area for, whatever the chip holds.
    fn saved_waves(&self) -> u32 {
        (40 * self.units_per_xcc()).min(512 * self.engines())
    }

    /// The size of a compute queue's control stack, which lists its saved waves.
    pub(crate) fn control_stack_size(&self) -> u32 {
        (48 + 8 * self.saved_waves()).next_multiple_of(PAGE)
    }

    /// The least size of an XCC's context save area: the control stack, then all registers and LDS.
    pub(crate) fn save_area_size(&self) -> u32 {
        const SCALAR_KIB: u32 = 20;
        let kib = self.chip.vgpr_kib + SCALAR_KIB + chip::LDS_KIB;
        self.control_stack_size() + 1024 * kib * self.units_per_xcc()
    }

    /// What user space adds for each XCC after the save areas, for a debugger.
    pub(crate) fn debug_area_size(&self) -> u32 {
        32 * self.saved_waves()
    }
}
