// SPDX-License-Identifier: GPL-2.0

//! The interrupt handler (IH) block, which writes entries to a ring and raises the interrupt.

use super::{chip::Chip, high, low, nbio, registers, Doorbell, Mmio};
use crate::logic::{ih::RING_BYTES, irq::Mode};

registers! {
    mod regs in "oss/osssys_4_2_0" at crate::hw::chip::base::OSSSYS {
        IH_RB_CNTL @ 0:0x0080 {
            RB_ENABLE = 0x1,
            RB_SIZE = 0x3e,
            WPTR_WRITEBACK_ENABLE = 0x100,
            WPTR_OVERFLOW_ENABLE = 0x10000,
            ENABLE_INTR = 0x20000,
            MC_SNOOP = 0x100000,
            RPTR_REARM = 0x200000,
            MC_SPACE = 0x70000000,
            WPTR_OVERFLOW_CLEAR = 0x80000000,
        };
        IH_RB_BASE @ 0:0x0081;
        IH_RB_BASE_HI @ 0:0x0082;
        IH_RB_RPTR @ 0:0x0083;
        IH_RB_WPTR @ 0:0x0084;
        IH_RB_WPTR_ADDR_HI @ 0:0x0085;
        IH_RB_WPTR_ADDR_LO @ 0:0x0086;
        IH_DOORBELL_RPTR @ 0:0x0087 {
            OFFSET = 0x3ffffff,
            ENABLE = 0x10000000,
        };
        IH_DOORBELL_RETRY_CAM @ 0:0x0088;
        IH_RETRY_INT_CAM_CNTL @ 0:0x00e9 {
            ENABLE = 0x10000,
        };
        IH_CHICKEN @ 0:0x018c {
            MC_SPACE_GPA_ENABLE = 0x10,
        };
    }
}

registers! {
    mod bus in "nbio/nbio_7_4" at crate::hw::chip::base::NBIO {
        BIF_IH_DOORBELL_RANGE @ 2:0x01d2 {
            OFFSET = 0xffc,
            SIZE = 0x1f0000,
        };
    }
}

const DOORBELL: Doorbell = nbio::doorbell(0, 0x178).unwrap();
const RETRY_CAM_DOORBELL: Doorbell = nbio::doorbell(0, 0x17b).unwrap();
const DOORBELL_DWORDS: u32 = 8;
const MC_SPACE_BUS_ADDRESS: u32 = 1;

/// `IH_RB_CNTL` for a running ring.
fn control(mode: Mode) -> u32 {
    use regs::IH_RB_CNTL::*;

    let interrupts = match mode {
        // One message, then none until the read pointer is written.
        Mode::Msi => ENABLE_INTR.mask() | RPTR_REARM.mask(),
        Mode::Intx => ENABLE_INTR.mask(),
        Mode::Polling => 0,
    };
    RB_ENABLE.mask()
        | RB_SIZE.of::<{ (RING_BYTES / 4).ilog2() }>()
        | WPTR_WRITEBACK_ENABLE.mask()
        | WPTR_OVERFLOW_ENABLE.mask()
        | MC_SNOOP.mask()
        | MC_SPACE.of::<MC_SPACE_BUS_ADDRESS>()
        | interrupts
}

/// Starts an empty ring that does not interrupt. Both addresses are bus addresses.
pub(crate) fn start(chip: &Chip, mmio: &impl Mmio, ring: u64, write_pointer: u64) {
    use {bus::BIF_IH_DOORBELL_RANGE as RANGE, regs::IH_DOORBELL_RPTR as RPTR};

    stop(mmio);
    let chicken = regs::IH_CHICKEN.offset(chip.ih_shift);
    mmio.write(
        chicken,
        mmio.read(chicken) | regs::IH_CHICKEN::MC_SPACE_GPA_ENABLE.mask(),
    );
    mmio.write(regs::IH_RB_BASE, low(ring >> 8));
    mmio.write(regs::IH_RB_BASE_HI, high(ring >> 8));
    mmio.write(regs::IH_RB_WPTR_ADDR_LO, low(write_pointer));
    mmio.write(regs::IH_RB_WPTR_ADDR_HI, high(write_pointer));
    mmio.write(regs::IH_RB_WPTR, 0);
    mmio.write(regs::IH_RB_RPTR, 0);
    mmio.write(RPTR, RPTR::OFFSET.with(DOORBELL.0) | RPTR::ENABLE.mask());
    let cam_doorbell = RPTR::OFFSET.with(RETRY_CAM_DOORBELL.0) | RPTR::ENABLE.mask();
    mmio.write(regs::IH_DOORBELL_RETRY_CAM, cam_doorbell);
    empty_retry_cam(chip, mmio);
    if chip.has_doorbell_ranges {
        let offset = RANGE::OFFSET.of::<{ DOORBELL.index() }>();
        mmio.write(RANGE, offset | RANGE::SIZE.of::<DOORBELL_DWORDS>());
    }
    clear_overflow(mmio, Mode::Polling);
}

/// Stops the ring. The device writes nothing to its memory after this.
pub(crate) fn stop(mmio: &impl Mmio) {
    mmio.write(regs::IH_RB_CNTL, 0);
    mmio.read(regs::IH_RB_CNTL);
}

/// Chooses how a running ring interrupts.
pub(crate) fn set_mode(mmio: &impl Mmio, mode: Mode) {
    mmio.write(regs::IH_RB_CNTL, control(mode));
}

/// Lets a running ring flag its next overflow.
pub(crate) fn clear_overflow(mmio: &impl Mmio, mode: Mode) {
    let clear = regs::IH_RB_CNTL::WPTR_OVERFLOW_CLEAR.mask();
    mmio.write(regs::IH_RB_CNTL, control(mode) | clear);
    set_mode(mmio, mode);
}

/// Frees the entries before `read_pointer`. If any remain, the device interrupts again.
pub(crate) fn set_read_pointer(mmio: &impl Mmio, read_pointer: u32) {
    mmio.ring32(DOORBELL, read_pointer);
}

/// Frees an entry of the retry CAM, so that the device can report its page again.
pub(crate) fn free_retry_entry(mmio: &impl Mmio, index: u16) {
    mmio.ring32(RETRY_CAM_DOORBELL, index.into());
}

/// Frees all its entries, and leaves it on.
pub(crate) fn empty_retry_cam(chip: &Chip, mmio: &impl Mmio) {
    let enable = regs::IH_RETRY_INT_CAM_CNTL::ENABLE.mask();
    let register = regs::IH_RETRY_INT_CAM_CNTL.offset(chip.ih_shift);
    let control = mmio.read(register);
    mmio.write(register, control & !enable);
    mmio.write(register, control | enable);
}
