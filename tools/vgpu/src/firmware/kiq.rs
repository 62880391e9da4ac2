// SPDX-License-Identifier: GPL-2.0

//! What only a driver's packets can do, through its KIQ or its HIQ: reach registers, and manage
//! other queues.

use super::hws::Hws;
use super::packet::{map_queues, opcode, operands};
use crate::bits::{join, Bits};
use crate::chip::VMIDS;
use crate::engine::{DequeueRequest, Engines, Slot};
use crate::fabric::memory::{HubId, Invalidation, VmContext};
use crate::fabric::{Fabric, Stall};
use crate::report::report;

pub struct Kiq<'a> {
    engines: &'a mut Engines,
    hws: &'a mut Hws,
    /// Where the packet came from.
    slot: Slot,
}

impl<'a> Kiq<'a> {
    pub fn new(engines: &'a mut Engines, hws: &'a mut Hws, slot: Slot) -> Self {
        Self { engines, hws, slot }
    }

    pub fn read_register(&mut self, fabric: &mut Fabric, index: u32) -> u32 {
        self.engines.read_register(fabric, self.slot.xcc, index)
    }

    pub fn write_register(&mut self, fabric: &mut Fabric, index: u32, value: u32) {
        self.engines
            .write_register(fabric, self.slot.xcc, index, value);
    }

    pub fn execute(&mut self, fabric: &mut Fabric, opcode: u32, body: &[u32]) -> Result<(), Stall> {
        match opcode {
            opcode::INVALIDATE_TLBS => invalidate_pasid(fabric, HubId::Gfx(self.slot.xcc), body[0]),
            opcode::SET_RESOURCES => self.hws.set_resources(operands(body)?),
            opcode::RUN_LIST => self
                .hws
                .start(fabric, self.engines, self.slot, operands(body)?)?,
            opcode::MAP_QUEUES => self.map_queues(fabric, operands(body)?)?,
            opcode::UNMAP_QUEUES => self.unmap_queues(fabric, operands(body)?)?,
            opcode::QUERY_STATUS => {
                let &[_, _, low, high, data_low, data_high] = operands(body)?;
                fabric.write_u64(
                    VmContext::KERNEL,
                    join(low, high),
                    join(data_low, data_high),
                )?;
            }
            _ => return Err(Stall::BadPacket),
        }
        Ok(())
    }

    fn map_queues(&mut self, fabric: &mut Fabric, body: &[u32; 6]) -> Result<(), Stall> {
        let control = body[0];
        let compute_or_hiq = control.bits(28, 26) <= 1 && control.bits(5, 2) == 0;
        let slot = Slot::new(
            self.slot.xcc,
            control.bits(20, 18) + 1,
            control.bits(17, 16),
            control.bits(15, 13),
        );
        let slot = slot.filter(|_| compute_or_hiq).ok_or(Stall::BadPacket)?;
        let hqd = &mut self.engines.cp[slot];
        if hqd.active() {
            report!("MAP_QUEUES replaces the active queue in {slot:?}");
            hqd.deactivate(fabric);
        }
        hqd.map(fabric, map_queues(body), None)
    }

    fn unmap_queues(
        &mut self,
        fabric: &mut Fabric,
        &[control, which]: &[u32; 2],
    ) -> Result<(), Stall> {
        let how = match control.bits(1, 0) {
            0 => DequeueRequest::SaveWaves,
            1 => DequeueRequest::ResetWaves,
            _ => return Err(Stall::BadPacket),
        };
        let pasid = match control.bits(5, 4) {
            0 => return self.unmap_by_doorbell(which.bits(27, 2), how),
            1 => Some(which as u16),
            _ => None,
        };
        self.hws.stop(fabric, self.engines, self.slot, pasid, how)
    }

    fn unmap_by_doorbell(&mut self, doorbell: u32, how: DequeueRequest) -> Result<(), Stall> {
        let cp = &mut self.engines.cp;
        match Slot::all(self.slot.xcc)
            .find(|&slot| cp[slot].active() && cp[slot].listens_to(doorbell))
        {
            Some(slot) if !cp[slot].request_dequeue(how) => Err(Stall::Poll),
            _ => Ok(()),
        }
    }
}

fn invalidate_pasid(fabric: &mut Fabric, hub: HubId, control: u32) {
    let pasid = control.bits(20, 5) as u16;
    let owned = |&vmid: &u32| fabric.ih.pasid(VmContext::new(hub, vmid)) == pasid;
    let vmids = (1..VMIDS as u32).filter(owned).map(|vmid| 1 << vmid).sum();
    let asked = Invalidation::of_all(vmids, control.bits(30, 29));
    fabric.invalidate_tlbs(hub, &asked);
    if control.bit(4) {
        fabric.invalidate_tlbs(HubId::Mm, &asked);
    }
}
