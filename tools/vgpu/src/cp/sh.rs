// SPDX-License-Identifier: GPL-2.0

//! The COMPUTE_* registers of a queue, which SET_SH_REG writes and the MQD keeps.

use super::queue::Queue;
use super::Slot;
use crate::bits::pair;
use crate::chip::COMPUTE_UNITS;
use crate::gpu::{Gpu, Stall};
use crate::memory::Space;
use crate::regs::*;

/// The MQD's header and its images of the registers.
const MQD_DWORDS: usize = 81;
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
    Some(position as usize).filter(|&position| position < MQD_DWORDS)
}

impl ShRegisters {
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

impl Gpu {
    pub(super) fn load_sh_registers(&mut self, slot: Slot) -> Result<ShRegisters, Stall> {
        let image = match self.cp[slot].address(CP_MQD_BASE_ADDR) {
            0 => vec![0; MQD_DWORDS],
            mqd => self.read_dwords(Space::KERNEL, mqd, MQD_DWORDS)?,
        };
        Ok(ShRegisters {
            image,
            changed: false,
        })
    }

    pub(super) fn store_sh_registers(&mut self, queue: &Queue) -> Result<(), Stall> {
        let mqd = self.cp[queue.slot].address(CP_MQD_BASE_ADDR);
        if mqd == 0 || !queue.sh.changed {
            return Ok(());
        }
        self.write_dwords(Space::KERNEL, mqd, &queue.sh.image)
    }
}
