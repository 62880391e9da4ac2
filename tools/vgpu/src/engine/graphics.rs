// SPDX-License-Identifier: GPL-2.0

//! The graphics ring, which draws nothing. It is one more queue of the driver's, in other registers.

use super::hqd::Hqd;
use super::nbio::Nbio;
use crate::bits::Bits;
use crate::chip::regs::*;
use crate::fabric::Fabric;

/// Starts the ring from its beginning or stops it, after a write of CP_ME_CNTL.
pub fn follow_registers(fabric: &mut Fabric, registers: &Nbio, hqd: &mut Hqd) {
    const ME_HALT: u32 = 28;
    let runs = !registers.get(CP_ME_CNTL).bit(ME_HALT);
    if runs && !hqd.active() {
        for (to, value) in [
            (CP_HQD_PQ_BASE, registers.get(CP_RB0_BASE)),
            (CP_HQD_PQ_BASE + 1, registers.get(CP_RB0_BASE_HI)),
            (CP_HQD_PQ_CONTROL, registers.get(CP_RB0_CNTL).bits(5, 0)),
            (CP_HQD_PQ_RPTR_REPORT_ADDR, registers.get(CP_RB0_RPTR_ADDR)),
            (
                CP_HQD_PQ_RPTR_REPORT_ADDR + 1,
                registers.get(CP_RB0_RPTR_ADDR + 1),
            ),
            (
                CP_HQD_PQ_DOORBELL_CONTROL,
                registers.get(CP_RB_DOORBELL_CONTROL),
            ),
            (CP_HQD_PQ_RPTR, 0),
            (CP_HQD_PQ_WPTR_LO, 0),
            (CP_HQD_PQ_WPTR_HI, 0),
        ] {
            hqd.write(fabric, to, value);
        }
    }
    hqd.write(fabric, CP_HQD_ACTIVE, runs.into());
}
