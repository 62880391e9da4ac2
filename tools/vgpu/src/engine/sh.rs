// SPDX-License-Identifier: GPL-2.0

//! The COMPUTE_* registers of a queue, which SET_SH_REG writes and the MQD keeps.

use super::perfmon::PerfcountEnable;
use crate::bits::{pair, Bits};
use crate::chip::regs::*;
use crate::chip::{CuMask, Shape, MAX_ENGINES};

const MQD_USER_DATA: u32 = 65;
/// A reserved dword, which keeps what packets write to COMPUTE_PERFCOUNT_ENABLE from the driver's.
const MQD_OWN_PERFCOUNT: u32 = 63;
const MQD_PERFCOUNT: usize = 12;
const FIRST: u32 = COMPUTE_DISPATCH_INITIATOR;

pub struct ShRegisters {
    image: Vec<u32>,
    changed: bool,
    shape: Shape,
    /// The compute units that the image allows.
    cu_mask: CuMask,
}

fn position(index: u32) -> Option<usize> {
    let position = match index {
        COMPUTE_PERFCOUNT_ENABLE => MQD_OWN_PERFCOUNT,
        // The MQD has a dword before these that is no register.
        COMPUTE_STATIC_THREAD_MGMT_SE4..=COMPUTE_STATIC_THREAD_MGMT_SE7 => index - FIRST + 2,
        FIRST..COMPUTE_USER_DATA_0 => index - FIRST + 1,
        _ => index
            .checked_sub(COMPUTE_USER_DATA_0)?
            .checked_add(MQD_USER_DATA)?,
    };
    Some(position as usize).filter(|&position| position < ShRegisters::MQD_DWORDS)
}

impl ShRegisters {
    /// The MQD's header and its images of the registers.
    pub(super) const MQD_DWORDS: usize = 81;

    pub(super) fn new(image: Vec<u32>, shape: Shape) -> Self {
        let mut this = Self {
            image,
            changed: false,
            shape,
            cu_mask: 0,
        };
        this.gather_cu_mask();
        this
    }

    fn gather_cu_mask(&mut self) {
        let of_engine = |engine: u32| {
            let index = match engine {
                ..2 => COMPUTE_STATIC_THREAD_MGMT_SE0 + engine,
                2..4 => COMPUTE_STATIC_THREAD_MGMT_SE2 + engine - 2,
                4.. => COMPUTE_STATIC_THREAD_MGMT_SE4 + engine - 4,
            };
            CuMask::from(self.get(index) as u16) << (16 * engine)
        };
        let present = self.shape.present();
        self.cu_mask = match present & (0..MAX_ENGINES).map(of_engine).sum::<CuMask>() {
            // Inferred: an XCC has to do its share, even if a mask has only others' units.
            0 if self.shape.xccs > 1 => present,
            mask => mask,
        };
    }

    /// The start of the MQD, if that is out of date.
    pub(super) fn changed_image(&self) -> Option<&[u32]> {
        self.changed.then_some(&self.image)
    }

    pub fn get(&self, index: u32) -> u32 {
        position(index).map_or(0, |position| self.image[position])
    }

    pub fn get_pair(&self, index: u32) -> u64 {
        position(index).map_or(0, |position| pair(&self.image, position))
    }

    /// Returns whether the register exists.
    pub fn set(&mut self, index: u32, value: u32) -> bool {
        let Some(position) = position(index) else {
            return false;
        };
        (self.image[position], self.changed) = (value, true);
        self.gather_cu_mask();
        true
    }

    pub fn perfcount_enable(&self) -> PerfcountEnable {
        PerfcountEnable {
            by_queue: self.get(COMPUTE_PERFCOUNT_ENABLE).bit(0),
            by_driver: self.image[MQD_PERFCOUNT].bit(0),
        }
    }

    /// The compute units that the queue may use.
    pub fn cu_mask(&self) -> CuMask {
        self.cu_mask
    }
}
