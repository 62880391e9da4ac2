// SPDX-License-Identifier: GPL-2.0

//! The packets with which a driver manages other queues, through its KIQ or its HIQ.

use super::hqd::{Dequeue, Mapping};
use super::pm4::{opcode, operands, require_privilege};
use super::Slot;
use crate::bits::{join, Bits};
use crate::chip::VMIDS;
use crate::gpu::{Gpu, Stall};
use crate::memory::{HubId, Space};
use crate::report::report;

impl Mapping {
    /// Decodes the body of MAP_QUEUES.
    pub(super) fn decode(body: &[u32; 6]) -> Self {
        Self {
            doorbell: body[1].bits(27, 2),
            mqd: join(body[2], body[3]).bits(47, 0),
            wptr_address: join(body[4], body[5]),
        }
    }
}

impl Gpu {
    /// Executes a packet of the queue in `from`.
    pub(super) fn execute_management(
        &mut self,
        from: Slot,
        space: Space,
        opcode: u32,
        body: &[u32],
    ) -> Result<(), Stall> {
        require_privilege(space)?;
        match opcode {
            opcode::INVALIDATE_TLBS => self.invalidate_pasid(body[0]),
            opcode::SET_RESOURCES => self.cp.run_list.set_resources(operands(body)?),
            opcode::RUN_LIST => self.start_run_list(from, operands(body)?)?,
            opcode::MAP_QUEUES => self.map_to_slot(operands(body)?)?,
            opcode::UNMAP_QUEUES => self.unmap_queues(from, operands(body)?)?,
            opcode::QUERY_STATUS => {
                let &[_, _, low, high, data_low, data_high] = operands(body)?;
                self.write_u64(space, join(low, high), join(data_low, data_high))?;
            }
            _ => return Err(Stall::BadPacket),
        }
        Ok(())
    }

    fn invalidate_pasid(&mut self, control: u32) {
        let pasid = control.bits(20, 5) as u16;
        let owned = |&vmid: &u32| self.pasid(Space::new(HubId::Gfx, vmid)) == pasid;
        let vmids = (1..VMIDS as u32).filter(owned).map(|vmid| 1 << vmid).sum();
        self.invalidate(HubId::Gfx, vmids);
        if control.bit(4) {
            self.invalidate(HubId::Mm, vmids);
        }
    }

    fn map_to_slot(&mut self, body: &[u32; 6]) -> Result<(), Stall> {
        let control = body[0];
        let compute_or_hiq = control.bits(28, 26) <= 1 && control.bits(5, 2) == 0;
        let slot = Slot::new(
            control.bits(20, 18) + 1,
            control.bits(17, 16),
            control.bits(15, 13),
        );
        let slot = slot.filter(|_| compute_or_hiq).ok_or(Stall::BadPacket)?;
        if self.cp[slot].active() {
            report!("MAP_QUEUES replaces the active queue in {slot:?}");
            self.deactivate(slot);
        }
        self.map_queue(slot, Mapping::decode(body), None)
    }

    fn unmap_queues(&mut self, from: Slot, &[control, which]: &[u32; 2]) -> Result<(), Stall> {
        let how = match control.bits(1, 0) {
            0 => Dequeue::Save,
            1 => Dequeue::Reset,
            _ => return Err(Stall::BadPacket),
        };
        match control.bits(5, 4) {
            0 => {
                let doorbell = which.bits(27, 2);
                let named = |&slot: &Slot| self.cp[slot].listens_to(doorbell);
                let mut slots = Slot::all().filter(named);
                let Some(slot) = slots.find(|&slot| self.cp[slot].active()) else {
                    return Ok(());
                };
                self.dequeue(slot, how).then_some(()).ok_or(Stall::Poll)
            }
            1 => self.stop_run_list(from, Some(which as u16), how),
            _ => self.stop_run_list(from, None, how),
        }
    }
}
