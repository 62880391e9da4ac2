// SPDX-License-Identifier: GPL-2.0

//! The engines' accesses to memory, and the faults that they raise.

use super::ih::{client, source, IvEntry};
use super::memory::{pages, AccessError, HubId, ProtectionFault, Target, VmContext};
use super::{Fabric, PostedWrite, Stall};
use crate::bits::{dwords, split, Bits};
use crate::report::note;
use std::sync::atomic::AtomicU64;
use vgpu_shader::Access;

/// A register or a doorbell takes as long as this many times its size in memory.
const BAR_COST: u64 = 256;

impl Fabric {
    /// Finds `len` bytes within one page, or raises a fault.
    pub fn locate(
        &mut self,
        vm: VmContext,
        address: u64,
        len: usize,
        access: Access,
    ) -> Result<Target, Stall> {
        let target = self.memory.locate(vm, address, len, access);
        let target = target.map_err(|error| self.raise_fault(vm, address, access, error))?;
        let cost = match target {
            Target::Memory(_) => 1,
            Target::Bar(..) => BAR_COST,
        };
        self.turn.charge(cost * len as u64);
        if access == Access::Write {
            self.count_write(vm);
        }
        Ok(target)
    }

    pub fn count_write(&mut self, vm: VmContext) {
        let pasid = self.ih.pasid(vm);
        self.counters().dma_writes.count(pasid);
    }

    pub fn read(&mut self, vm: VmContext, address: u64, data: &mut [u8]) -> Result<(), Stall> {
        for (at, range) in pages(address, data.len()) {
            match self.locate(vm, at, range.len(), Access::Read)? {
                Target::Memory(memory) => memory.read(&mut data[range]),
                // Doorbells and the HDP page, all that drivers map, read as zero.
                Target::Bar(..) => data[range].fill(0),
            }
        }
        Ok(())
    }

    pub fn write(&mut self, vm: VmContext, address: u64, data: &[u8]) -> Result<(), Stall> {
        for (at, range) in pages(address, data.len()) {
            match self.locate(vm, at, range.len(), Access::Write)? {
                Target::Memory(memory) => memory.write(&data[range]),
                Target::Bar(to) => self.post_write(PostedWrite {
                    to,
                    data: data[range].into(),
                }),
            }
        }
        Ok(())
    }

    /// Reads `count` dwords.
    pub fn read_dwords(&mut self, vm: VmContext, at: u64, count: usize) -> Result<Vec<u32>, Stall> {
        let mut bytes = vec![0; count * 4];
        self.read(vm, at, &mut bytes)?;
        Ok(dwords(&bytes).collect())
    }

    /// Reads `count` dwords of a ring of `size` dwords, from dword `index` on.
    pub fn read_ring(
        &mut self,
        vm: VmContext,
        (base, size): (u64, u64),
        index: u64,
        count: usize,
    ) -> Result<Vec<u32>, Stall> {
        let index = index % size;
        let before_wrap = count.min((size - index) as usize);
        let mut words = self.read_dwords(vm, base.wrapping_add(index * 4), before_wrap)?;
        words.extend(self.read_dwords(vm, base, count - before_wrap)?);
        Ok(words)
    }

    pub fn write_dwords(&mut self, vm: VmContext, at: u64, words: &[u32]) -> Result<(), Stall> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.write(vm, at, &bytes)
    }

    pub fn read_u32(&mut self, vm: VmContext, address: u64) -> Result<u32, Stall> {
        let mut bytes = [0; 4];
        self.read(vm, address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    pub fn read_u64(&mut self, vm: VmContext, address: u64) -> Result<u64, Stall> {
        let mut bytes = [0; 8];
        self.read(vm, address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write_u32(&mut self, vm: VmContext, address: u64, value: u32) -> Result<(), Stall> {
        self.write(vm, address, &value.to_le_bytes())
    }

    pub fn write_u64(&mut self, vm: VmContext, address: u64, value: u64) -> Result<(), Stall> {
        self.write(vm, address, &value.to_le_bytes())
    }

    /// The word for an atomic operation. The low address bits are ignored, as in hardware.
    pub fn atomic(&mut self, vm: VmContext, address: u64) -> Result<&'static AtomicU64, Stall> {
        match self.locate(vm, address & !7, 8, Access::Write)? {
            Target::Memory(memory) => memory.atomic_u64(),
            Target::Bar(..) => None,
        }
        .ok_or(Stall::BadPacket)
    }

    /// Tells the driver of an access that failed.
    pub fn raise_fault(
        &mut self,
        vm: VmContext,
        address: u64,
        access: Access,
        error: AccessError,
    ) -> Stall {
        let why = match error {
            AccessError::Retry(why) if self.may_retry => {
                let key = (self.ih.pasid(vm), address.bits(47, 12));
                if let Some(index) = self.retry_cam.admit(key) {
                    self.counters().retry_faults += 1;
                    self.interrupt(fault_entry(vm, address, access, why, Some(index)));
                }
                return Stall::Poll;
            }
            AccessError::Protection(why) | AccessError::Retry(why) => why,
            AccessError::MasterAbort(physical) => {
                self.counters().note_bus_fault(physical);
                if vm.is_privileged() || !self.memory.is_bus_master() {
                    return Stall::Fault;
                }
                // Inferred: a process hears of an address that nothing on the bus answers for.
                ProtectionFault::NotPresent
            }
        };
        let VmContext { hub, vmid } = vm;
        self.counters().vm_faults += 1;
        note!("VM fault ({why:?}): {access:?} at {address:#x}, VMID {vmid}, hub {hub:?}");
        if self.memory.hub(hub).latch_fault(vmid, address, access, why) {
            self.interrupt(fault_entry(vm, address, access, why, None));
        }
        Stall::Fault
    }

    /// Makes accesses that cannot be repeated, for which every fault is final.
    pub fn without_retry<T>(&mut self, accesses: impl FnOnce(&mut Self) -> T) -> T {
        self.may_retry = false;
        let result = accesses(self);
        self.may_retry = true;
        result
    }
}

/// A retry fault has an index in the CAM.
fn fault_entry(
    vm: VmContext,
    address: u64,
    access: Access,
    why: ProtectionFault,
    cam_index: Option<u32>,
) -> IvEntry {
    let ring = match (why, access) {
        (ProtectionFault::Range | ProtectionFault::NotPresent, _) => 0x08,
        (ProtectionFault::Permission, Access::Read) => 0x10,
        (ProtectionFault::Permission, Access::Write) => 0x20,
        (ProtectionFault::Permission, Access::Execute) => 0x40,
    };
    let kind: u32 = match access {
        Access::Execute => 1,
        Access::Write => 2,
        Access::Read => 4,
    };
    let [low, high] = split(address.bits(47, 12));
    let high = high.with_bits(6, 4, kind).with_bit(7, cam_index.is_some());
    IvEntry {
        client: match vm.hub {
            HubId::Gfx(_) => client::UTCL2,
            HubId::Mm => client::VMC,
        },
        source: source::VM_FAULT,
        ring,
        vm,
        context: [low, high, cam_index.unwrap_or(0)],
    }
}
