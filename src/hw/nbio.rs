// SPDX-License-Identifier: GPL-2.0

//! The bus interface: BARs, the doorbell map and the HDP's flushes.

use super::{
    chip::{self, Chip},
    registers, Bounded, Doorbell, Mmio, Reg,
};

registers! {
    mod regs in "nbio/nbio_7_4" at crate::hw::chip::base::NBIO {
        RCC_CONFIG_MEMSIZE @ 2:0x00c3;
        RCC_DOORBELL_APER_EN @ 2:0x00c0 {
            BIF_DOORBELL_APER_EN = 0x1,
        };
        BIF_SDMA0_DOORBELL_RANGE @ 2:0x01d0 {
            OFFSET = 0xffc,
            SIZE = 0x1f0000,
        };
        HDP_MEM_COHERENCY_FLUSH_CNTL @ 2:0x00f7;
        GPU_HDP_FLUSH_REQ @ 2:0x0106 {
            SDMA0 = 0x400,
        };
        GPU_HDP_FLUSH_DONE @ 2:0x0107;
        REMAP_HDP_MEM_FLUSH_CNTL @ 2:0x012d;
        REMAP_HDP_REG_FLUSH_CNTL @ 2:0x012e;
    }
}

pub(crate) const VRAM_BAR: u32 = 0;
pub(crate) const DOORBELL_BAR: u32 = 2;
pub(crate) const REGISTER_BAR: u32 = 5;
pub(crate) const DOORBELL_BAR_SIZE: usize = 2 << 20;
pub(crate) const REGISTER_BAR_SIZE: usize = 512 << 10;

/// The register that holds the size of VRAM in MiB.
pub(crate) const VRAM_MIB: Reg = regs::RCC_CONFIG_MEMSIZE;

/// How the first SDMA engine flushes the HDP: it sets a bit in the first register, and waits for
/// that bit in the second.
pub(super) const SDMA0_HDP_FLUSH: (u32, Reg, Reg) = (
    regs::GPU_HDP_FLUSH_REQ::SDMA0.mask(),
    regs::GPU_HDP_FLUSH_REQ,
    regs::GPU_HDP_FLUSH_DONE,
);

/// The bytes of the doorbell BAR that each process gets. The first such range is the driver's.
pub(crate) const PROCESS_DOORBELLS_SIZE: u32 = 8192;

/// Doorbell slots that the bus sends to each SDMA engine, in every page of the BAR.
const SDMA_DOORBELL_SLOTS: u32 = 10;

/// The KIQ's doorbell.
pub(crate) const KIQ_DOORBELL: Doorbell = doorbell(0, 0).unwrap();

/// The doorbell in 8-byte `slot` of the process that holds doorbell range `range`, if there is one.
pub(crate) const fn doorbell(range: u8, slot: u32) -> Option<Doorbell> {
    const DWORDS: u32 = PROCESS_DOORBELLS_SIZE / 4;
    match Bounded::new(range as u32 * DWORDS + slot % DWORDS * 2) {
        Some(index) if slot < DWORDS / 2 => Some(Doorbell(index)),
        _ => None,
    }
}

/// The slot of a process's `nth` queue on an SDMA engine. Clients expect this very spread.
pub(crate) const fn sdma_doorbell_slot(engine: u32, nth: u32) -> u32 {
    0x100 + SDMA_DOORBELL_SLOTS * engine + 512 * (nth % 2) + nth / 2
}

/// The slots of a process that reach the command processor rather than another engine.
pub(crate) fn compute_doorbell_slots() -> impl Iterator<Item = u32> {
    (0..PROCESS_DOORBELLS_SIZE / 8).filter(|slot| !(0x100..0x190).contains(&(slot % 512)))
}

/// Opens the doorbell BAR and places the HDP flush page.
pub(crate) fn init(chip: &Chip, mmio: &impl Mmio) {
    use regs::{BIF_SDMA0_DOORBELL_RANGE as RANGE, RCC_DOORBELL_APER_EN as APERTURE};

    mmio.write(APERTURE, APERTURE::BIF_DOORBELL_APER_EN.mask());
    let offsets: [_; chip::SDMA_ENGINES as usize] = [
        RANGE::OFFSET.of::<{ 2 * sdma_doorbell_slot(0, 0) }>(),
        RANGE::OFFSET.of::<{ 2 * sdma_doorbell_slot(1, 0) }>(),
    ];
    for (engine, offset) in (0..).zip(offsets).filter(|_| chip.has_doorbell_ranges) {
        let size = RANGE::SIZE.of::<{ 2 * SDMA_DOORBELL_SLOTS }>();
        mmio.write(RANGE.offset(engine), offset | size);
    }
    mmio.write(regs::REMAP_HDP_MEM_FLUSH_CNTL, chip.hdp_flush_page);
    mmio.write(regs::REMAP_HDP_REG_FLUSH_CNTL, chip.hdp_flush_page + 4);
}

/// Starts to move the stores that have arrived on the VRAM BAR from the HDP into VRAM.
pub(crate) fn flush_hdp(mmio: &impl Mmio) {
    mmio.write(regs::HDP_MEM_COHERENCY_FLUSH_CNTL, 0);
}
