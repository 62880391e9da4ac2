// SPDX-License-Identifier: GPL-2.0

//! The engines' accesses to memory, and the faults that they raise.

use crate::bits::{dwords, split, Bits};
use crate::chip::PAGE_SIZE;
use crate::gpu::{Gpu, Stall};
use crate::ih::{client, source, Entry};
use crate::memory::{HostSlice, HubId, Miss, Physical, Refusal, Space, Target};
use crate::report::{note, report};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use vgpu_shader::Access;

/// The bytes from `address` to the end of its page.
pub fn rest_of_page(address: u64) -> u64 {
    PAGE_SIZE - address % PAGE_SIZE
}

/// Cuts `len` bytes at `address` into pages: the address of each, and its range in the bytes.
fn pages(address: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (at, start) = (address.wrapping_add(done as u64), done);
        done = len.min(done + rest_of_page(at) as usize);
        (start < len).then_some((at, start..done))
    })
}

impl Gpu {
    /// Finds `len` bytes within one page, or raises a fault.
    pub fn locate(
        &mut self,
        space: Space,
        address: u64,
        len: usize,
        access: Access,
    ) -> Result<Target, Stall> {
        let target = self.memory.locate(space, address, len, access);
        let target = target.map_err(|miss| self.raise_fault(space, address, access, miss))?;
        // A register or a doorbell costs as much as a run of memory.
        const BAR_COST: u64 = 256;
        let cost = match target {
            Target::Memory(_) => 1,
            Target::Bar(..) => BAR_COST,
        };
        self.turn.charge(cost * len as u64);
        if access == Access::Write {
            self.count_write(space);
        }
        Ok(target)
    }

    pub fn count_write(&mut self, space: Space) {
        let pasid = self.pasid(space);
        self.counters.dma_writes.count(pasid);
    }

    pub fn read(&mut self, space: Space, address: u64, data: &mut [u8]) -> Result<(), Stall> {
        for (at, range) in pages(address, data.len()) {
            match self.locate(space, at, range.len(), Access::Read)? {
                Target::Memory(memory) => memory.read(&mut data[range]),
                Target::Bar(bar, offset) => self.read_bar(bar, offset, &mut data[range]),
            }
        }
        Ok(())
    }

    pub fn write(&mut self, space: Space, address: u64, data: &[u8]) -> Result<(), Stall> {
        for (at, range) in pages(address, data.len()) {
            match self.locate(space, at, range.len(), Access::Write)? {
                Target::Memory(memory) => memory.write(&data[range]),
                Target::Bar(bar, offset) => self.write_bar(bar, offset, &data[range]),
            }
        }
        Ok(())
    }

    /// Reads `count` dwords.
    pub fn read_dwords(&mut self, space: Space, at: u64, count: usize) -> Result<Vec<u32>, Stall> {
        let mut bytes = vec![0; count * 4];
        self.read(space, at, &mut bytes)?;
        Ok(dwords(&bytes).collect())
    }

    /// Reads `count` dwords of a ring of `size` dwords, from dword `index` on.
    pub fn read_ring(
        &mut self,
        space: Space,
        (base, size): (u64, u64),
        index: u64,
        count: usize,
    ) -> Result<Vec<u32>, Stall> {
        let index = index % size;
        let before_wrap = count.min((size - index) as usize);
        let mut words = self.read_dwords(space, base.wrapping_add(index * 4), before_wrap)?;
        words.extend(self.read_dwords(space, base, count - before_wrap)?);
        Ok(words)
    }

    pub fn write_dwords(&mut self, space: Space, at: u64, words: &[u32]) -> Result<(), Stall> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.write(space, at, &bytes)
    }

    pub fn read_u32(&mut self, space: Space, address: u64) -> Result<u32, Stall> {
        let mut bytes = [0; 4];
        self.read(space, address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    pub fn read_u64(&mut self, space: Space, address: u64) -> Result<u64, Stall> {
        let mut bytes = [0; 8];
        self.read(space, address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write_u32(&mut self, space: Space, address: u64, value: u32) -> Result<(), Stall> {
        self.write(space, address, &value.to_le_bytes())
    }

    pub fn write_u64(&mut self, space: Space, address: u64, value: u64) -> Result<(), Stall> {
        self.write(space, address, &value.to_le_bytes())
    }

    /// The word for an atomic operation. The low address bits are ignored, as in hardware.
    pub fn atomic(&mut self, space: Space, address: u64) -> Result<&'static AtomicU64, Stall> {
        match self.locate(space, address & !7, 8, Access::Write)? {
            Target::Memory(memory) => memory.atomic_u64(),
            Target::Bar(..) => None,
        }
        .ok_or(Stall::BadPacket)
    }

    /// Finds `len` bytes to write at a bus address, for the interrupt ring.
    pub fn bus_memory(&mut self, address: u64, len: usize) -> Option<HostSlice> {
        let at = Physical::Bus(address);
        let target = self.memory.resolver().resolve(at, len, Access::Write);
        match target {
            Ok(Target::Memory(memory)) => Some(memory),
            _ => {
                self.report_bus_fault(at);
                None
            }
        }
    }

    fn report_bus_fault(&mut self, physical: Physical) {
        self.counters.bus_faults += 1;
        match physical {
            Physical::Vram(offset) => report!("access beyond VRAM, at offset {offset:#x}"),
            Physical::Bus(address) => {
                report!("DMA to bus address {address:#x}: not mapped, or bus mastering is off");
            }
        }
    }

    /// Tells the driver of an access that failed.
    pub fn raise_fault(&mut self, space: Space, address: u64, access: Access, miss: Miss) -> Stall {
        let why = match miss {
            Miss::Refused(why) => why,
            Miss::Nothing(physical) => {
                self.report_bus_fault(physical);
                return Stall::Fault;
            }
        };
        let Space { hub, vmid } = space;
        self.counters.vm_faults += 1;
        note!("VM fault ({why:?}): {access:?} at {address:#x}, VMID {vmid}, hub {hub:?}");
        if !self.memory.hub(hub).latch_fault(vmid, address, access, why) {
            return Stall::Fault;
        }

        let ring = match (why, access) {
            (Refusal::Range | Refusal::NotPresent, _) => 0x08,
            (Refusal::Permission, Access::Read) => 0x10,
            (Refusal::Permission, Access::Write) => 0x20,
            (Refusal::Permission, Access::Execute) => 0x40,
        };
        let kind = match access {
            Access::Execute => 0x10,
            Access::Write => 0x20,
            Access::Read => 0x40,
        };
        let [low, high] = split(address.bits(47, 12));
        self.interrupt(Entry {
            client: match hub {
                HubId::Gfx => client::UTCL2,
                HubId::Mm => client::VMC,
            },
            source: source::VM_FAULT,
            ring,
            space,
            context: [low, high | kind],
        });
        Stall::Fault
    }
}
