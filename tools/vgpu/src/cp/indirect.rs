// SPDX-License-Identifier: GPL-2.0

//! Indirect buffers of PM4 packets. A compute queue has one level of them.

use super::hqd::Hqd;
use super::pm4::packet_dwords;
use super::queue::Queue;
use crate::bits::{pair, Bits};
use crate::gpu::{Gpu, Stall};
use crate::memory::{HubId, Space};
use crate::regs::*;

const SIZE_MASK: u32 = 0xf_ffff;
const VMID_SHIFT: u32 = 24;
const PROCESSING_IB: u32 = 1 << 31;

/// The buffer that a queue is executing.
#[derive(Clone, Copy)]
pub struct Indirect {
    space: Space,
    address: u64,
    /// In dwords, as is `done`.
    size: u32,
    done: u32,
}

impl Indirect {
    /// Decodes the body of INDIRECT_BUFFER. Only the driver's packets can name another VMID.
    pub fn new(body: &[u32; 3], from: Space) -> Self {
        let named = Space::new(HubId::Gfx, body[2] >> VMID_SHIFT);
        Self {
            space: if from == Space::KERNEL { named } else { from },
            address: pair(body, 0).bits(47, 2) << 2,
            size: body[2] & SIZE_MASK,
            done: 0,
        }
    }

    /// The buffer that a dequeue interrupted.
    pub fn resume(hqd: &Hqd) -> Option<Self> {
        let body = [
            CP_HQD_IB_BASE_ADDR,
            CP_HQD_IB_BASE_ADDR + 1,
            CP_HQD_IB_CONTROL,
        ];
        let buffer = Self::new(&body.map(|index| hqd.get(index)), hqd.space());
        let done = hqd.get(CP_HQD_IB_RPTR);
        (hqd.get(CP_HQD_IB_CONTROL) & PROCESSING_IB != 0).then_some(Self { done, ..buffer })
    }

    pub fn suspend(buffer: Option<Self>, hqd: &mut Hqd) {
        let mut control =
            hqd.get(CP_HQD_IB_CONTROL) & !(PROCESSING_IB | SIZE_MASK | 0xf << VMID_SHIFT);
        if let Some(buffer) = buffer {
            control |= PROCESSING_IB | buffer.size | u32::from(buffer.space.vmid) << VMID_SHIFT;
            hqd.set_pair(CP_HQD_IB_BASE_ADDR, buffer.address);
            hqd.set(CP_HQD_IB_RPTR, buffer.done);
        }
        hqd.set(CP_HQD_IB_CONTROL, control);
    }
}

impl Gpu {
    pub(super) fn step_indirect(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        let Some(buffer) = queue.indirect.filter(|buffer| buffer.done < buffer.size) else {
            if queue.aql {
                self.finish_vendor_packet(queue)?;
            }
            queue.indirect = None;
            return if queue.aql {
                Ok(())
            } else {
                self.report_rptr(queue)
            };
        };

        let at = buffer.address + 4 * u64::from(buffer.done);
        let header = self.read_u32(buffer.space, at)?;
        let done = buffer.done + packet_dwords(header)?;
        if done > buffer.size {
            return Err(Stall::BadPacket);
        }
        let packet = self.read_dwords(buffer.space, at, (done - buffer.done) as usize)?;
        let chained = self.execute_pm4(queue, buffer.space, &packet)?;
        queue.indirect = chained.or(Some(Indirect { done, ..buffer }));
        Ok(())
    }
}
