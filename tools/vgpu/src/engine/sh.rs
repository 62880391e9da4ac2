// SPDX-License-Identifier: GPL-2.0

//! The COMPUTE_* registers of a queue, which SET_SH_REG writes and the MQD keeps.

use crate::bits::pair;
use crate::chip::regs::*;
use crate::chip::COMPUTE_UNITS;

const MQD_USER_DATA: u32 = 65;
const FIRST: u32 = COMPUTE_DISPATCH_INITIATOR;

pub struct ShRegisters {
    image: Vec<u32>,
    changed: bool,
}

fn position(index: u32) -> Option<usize> {
    let position = match index {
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

    pub(super) fn new(image: Vec<u32>) -> Self {
        Self {
            image,
            changed: false,
        }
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
        self.changed = true;
        position(index)
            .map(|position| self.image[position] = value)
            .is_some()
    }

    /// The compute units that the queue may use.
    pub fn cu_mask(&self) -> u32 {
        self.get(COMPUTE_STATIC_THREAD_MGMT_SE0) % (1 << COMPUTE_UNITS)
    }
}
