// SPDX-License-Identifier: GPL-2.0

//! A queue's global wave sync resources, which wait in its MQD while it is off the hardware.

use super::queue::Queue;
use super::Slot;
use crate::bits::Bits;
use crate::gpu::{Gpu, Stall};
use crate::memory::Space;
use crate::regs::{CP_MQD_BASE_ADDR, GDS_GWS_VMID0};
use std::sync::Arc;
use vgpu_shader::Gws;

/// The last of the MQD's reserved dwords.
const MQD_GWS: u64 = 4 * (512 - Gws::WORDS as u64);

impl Gpu {
    /// The resources of the queue in `slot`, if its VMID has been given any.
    pub(super) fn load_gws(&mut self, slot: Slot) -> Result<Option<Arc<Gws>>, Stall> {
        let hqd = &self.cp[slot];
        let share = self
            .registers
            .get(GDS_GWS_VMID0 + u32::from(hqd.space().vmid));
        let mqd = hqd.address(CP_MQD_BASE_ADDR);
        if share.bits(22, 16) == 0 || mqd == 0 {
            return Ok(None);
        }
        let words = self.read_dwords(Space::KERNEL, mqd + MQD_GWS, Gws::WORDS)?;
        Ok(Some(Arc::new(Gws::restore(&words))))
    }

    pub(super) fn store_gws(&mut self, queue: &Queue) -> Result<(), Stall> {
        let Some(gws) = &queue.gws else { return Ok(()) };
        let mqd = self.cp[queue.slot].address(CP_MQD_BASE_ADDR);
        self.write_dwords(Space::KERNEL, mqd + MQD_GWS, &gws.save())
    }
}
