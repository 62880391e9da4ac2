// SPDX-License-Identifier: GPL-2.0

//! Indirect buffers of PM4 packets. A compute queue has one level of them.

use super::pm4::{operands, packet_dwords};
use super::queue::Queue;
use super::Slot;
use crate::bits::{pair, split, Bits};
use crate::gpu::{Gpu, Stall};
use crate::memory::{HubId, Space};
use crate::regs::*;

const SIZE_MASK: u32 = 0xf_ffff;
const VMID_SHIFT: u32 = 24;
const VALID: u32 = 1 << 23;
/// Four of the MQD's reserved dwords. The image of CP_HQD_IB_CONTROL will not do, as amdkfd
/// overwrites it whenever a queue is updated.
const MQD_INDIRECT: u64 = 4 * 256;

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
}

impl Gpu {
    /// The buffer that a dequeue interrupted.
    pub(super) fn load_indirect(&mut self, slot: Slot) -> Result<Option<Indirect>, Stall> {
        let (mqd, space) = (
            self.cp[slot].address(CP_MQD_BASE_ADDR),
            self.cp[slot].space(),
        );
        if mqd == 0 {
            return Ok(None);
        }
        let words = self.read_dwords(Space::KERNEL, mqd + MQD_INDIRECT, 4)?;
        let &[low, high, control, done] = operands(&words)?;
        let buffer = Indirect::new(&[low, high, control], space);
        Ok((control & VALID != 0).then_some(Indirect { done, ..buffer }))
    }

    pub(super) fn store_indirect(&mut self, queue: &Queue) -> Result<(), Stall> {
        let mqd = self.cp[queue.slot].address(CP_MQD_BASE_ADDR);
        if mqd == 0 {
            return Ok(());
        }
        let words = queue.indirect.map_or([0; 4], |buffer| {
            let [low, high] = split(buffer.address);
            let vmid = u32::from(buffer.space.vmid) << VMID_SHIFT;
            [low, high, VALID | vmid | buffer.size, buffer.done]
        });
        self.write_dwords(Space::KERNEL, mqd + MQD_INDIRECT, &words)
    }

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
