// SPDX-License-Identifier: GPL-2.0

//! The BARs: which block each access goes to, and the registers that belong to no engine.

use crate::bits::{dwords, join, split, Bits};
use crate::chip::{self, COMPUTE_UNITS, VMIDS};
use crate::fault::Kind;
use crate::gpu::Gpu;
use crate::memory::{hub, HubId};
use crate::pci::Bar;
use crate::regs::{self, *};
use crate::report::{note, report};
use crate::{cp, sdma, vbios};
use std::collections::BTreeMap;

/// The page that drivers remap the HDP flush registers to. The model is always coherent.
const HDP_PAGE: std::ops::Range<u32> = 0x7f000 / 4..0x80000 / 4;
/// Bounds what a guest can make the model store through the indirect window.
const MAX_STORED: usize = 1 << 18;
const MEC_HALTED: u32 = 0x5000_0000;

/// The registers that read back what was last written.
pub struct Registers {
    values: BTreeMap<u32, u32>,
    /// SH_MEM_BASES to SQ_SHADER_TMA_HI, for each VMID.
    per_vmid: [[u32; (SQ_SHADER_TMA_HI - SH_MEM_BASES + 1) as usize]; VMIDS],
}

impl Registers {
    pub fn new(vram_size: u64) -> Self {
        const ASIC_INIT_COMPLETE: u32 = 1 << 9;
        const FIRMWARE_READY: u32 = 1 << 31;
        let values = [
            (RCC_CONFIG_MEMSIZE, (vram_size >> 20) as u32),
            (BIOS_SCRATCH_7, ASIC_INIT_COMPLETE),
            (MP0_SMN_C2PMSG_33, FIRMWARE_READY),
            (CP_MEC_CNTL, MEC_HALTED),
            (GB_ADDR_CONFIG, 0x2201_4042),
            (CC_GC_SHADER_ARRAY_CONFIG, !0 << (16 + COMPUTE_UNITS)),
        ];
        Self {
            values: values.into(),
            per_vmid: Default::default(),
        }
    }

    pub fn get(&self, index: u32) -> u32 {
        self.values.get(&index).copied().unwrap_or(0)
    }

    pub fn set(&mut self, index: u32, value: u32) {
        if self.values.len() < MAX_STORED || regs::is_known(index) {
            self.values.insert(index, value);
        }
    }

    /// One of the registers that exist once for each VMID.
    pub fn of_vmid(&mut self, vmid: u8, index: u32) -> &mut u32 {
        &mut self.per_vmid[usize::from(vmid)][(index - SH_MEM_BASES) as usize]
    }
}

/// Who answers for a register.
enum Owner {
    Hub(HubId, u32),
    Sdma(usize, u32),
    Hqd,
    Ih,
    Vmid(u8),
    Common,
}

impl Gpu {
    pub fn read_bar(&mut self, bar: Bar, offset: u64, data: &mut [u8]) {
        data.fill(0);
        match bar {
            Bar::Vram => self.read_vram(offset, data),
            Bar::Doorbells => {}
            Bar::Registers => {
                for (index, bytes) in (offset / 4..).zip(data.chunks_mut(4)) {
                    let value = self.read_register(index as u32) >> (offset % 4 * 8);
                    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
                }
            }
        }
    }

    pub fn write_bar(&mut self, bar: Bar, offset: u64, data: &[u8]) {
        if bar == Bar::Vram {
            return self.write_vram(offset, data);
        }
        if offset % 4 != 0 || data.len() % 4 != 0 {
            return report!(
                "ignored a write of {} bytes at {offset:#x} of {bar:?}",
                data.len()
            );
        }
        if bar == Bar::Registers {
            for (index, value) in (offset / 4..).zip(dwords(data)) {
                self.write_register(index as u32, value);
            }
        } else {
            for (index, bytes) in (offset / 4..).step_by(2).zip(data.chunks(8)) {
                let mut value = [0; 8];
                value[..bytes.len()].copy_from_slice(bytes);
                self.ring_doorbell(index as u32, u64::from_le_bytes(value));
            }
        }
    }

    fn read_vram(&self, offset: u64, data: &mut [u8]) {
        if let Some(vram) = self.memory.vram().get(offset, data.len()) {
            vram.read(data);
        }
    }

    fn write_vram(&self, offset: u64, data: &[u8]) {
        if let Some(vram) = self.memory.vram().get(offset, data.len()) {
            vram.write(data);
        }
    }

    /// `index` counts dwords. A doorbell that nothing listens to is lost.
    fn ring_doorbell(&mut self, index: u32, value: u64) {
        self.counters.doorbells += 1;
        if !self.registers.get(RCC_DOORBELL_APER_EN).bit(0) {
            report!("a doorbell was rung while RCC_DOORBELL_APER_EN is off");
        } else if self.ih.doorbell() == Some(index) {
            self.write_ih_register(IH_RB_RPTR, value as u32);
        } else {
            self.cp.ring_doorbell(index, value);
            self.sdma.ring_doorbell(index, value);
        }
    }

    /// Finds the owner of a register, and reports one that the model gives no meaning.
    fn owner(&mut self, index: u32) -> Owner {
        let in_mmhub = index.wrapping_sub(MMHUB_DISTANCE);
        let (owner, like) = if hub::REGISTERS.contains(&index) {
            (Owner::Hub(HubId::Gfx, index), index)
        } else if hub::REGISTERS.contains(&in_mmhub) {
            (Owner::Hub(HubId::Mm, in_mmhub), in_mmhub)
        } else if let Some((engine, like)) = sdma::decode(index) {
            (Owner::Sdma(engine, like), like)
        } else {
            let owner = match index {
                CP_MQD_BASE_ADDR..=CP_HQD_PQ_WPTR_HI => Owner::Hqd,
                IH_RB_CNTL..=IH_DOORBELL_RPTR => Owner::Ih,
                SH_MEM_BASES | SH_MEM_CONFIG | SQ_SHADER_TBA_LO..=SQ_SHADER_TMA_HI => {
                    Owner::Vmid(self.registers.get(GRBM_GFX_CNTL).bits(7, 4) as u8)
                }
                _ => Owner::Common,
            };
            (owner, index)
        };
        if !regs::is_known(like) && !HDP_PAGE.contains(&index) {
            self.counters.note_unknown_register(index);
            note!("register {index:#x} is not modelled: it only keeps its value");
        }
        owner
    }

    /// The queue that GRBM_GFX_CNTL selects.
    fn selected_queue(&self) -> Option<cp::Slot> {
        let select = self.registers.get(GRBM_GFX_CNTL);
        cp::Slot::new(select.bits(3, 2), select.bits(1, 0), select.bits(10, 8))
    }

    /// The VRAM offset that MM_DATA stands for.
    fn mm_window(&self) -> Option<u64> {
        let low = self.registers.get(MM_INDEX);
        let high = u64::from(self.registers.get(MM_INDEX_HI));
        low.bit(31).then_some(high << 31 | join(low, 0).bits(30, 0))
    }

    /// The register that PCIE_DATA2 stands for.
    fn indirect_register(&self) -> Option<u32> {
        Some(self.registers.get(PCIE_INDEX2) / 4).filter(|&index| index != PCIE_DATA2)
    }

    pub fn read_register(&mut self, index: u32) -> u32 {
        let value = match self.owner(index) {
            Owner::Hub(hub, index) => self.memory.hub(hub).read(index),
            Owner::Sdma(engine, index) => self.sdma.read(engine, index),
            Owner::Hqd => self
                .selected_queue()
                .map_or(0, |slot| self.cp[slot].read(index)),
            Owner::Ih => self.ih.read(index),
            Owner::Vmid(vmid) => *self.registers.of_vmid(vmid, index),
            Owner::Common => self.read_common(index),
        };
        self.garble(Kind::GarbageRegisters, value)
    }

    pub fn write_register(&mut self, index: u32, value: u32) {
        match self.owner(index) {
            Owner::Hub(hub, index) => {
                let invalidated = self.memory.hub(hub).write(index, value);
                self.finish_invalidation(hub, invalidated);
            }
            Owner::Sdma(engine, index) => self.write_sdma_register(engine, index, value),
            Owner::Hqd => {
                if let Some(slot) = self.selected_queue() {
                    self.write_hqd_register(slot, index, value);
                }
            }
            Owner::Ih => self.write_ih_register(index, value),
            Owner::Vmid(vmid) => *self.registers.of_vmid(vmid, index) = value,
            Owner::Common => self.write_common(index, value),
        }
    }

    fn read_common(&mut self, index: u32) -> u32 {
        match index {
            MM_DATA => {
                let mut bytes = [0; 4];
                if let Some(offset) = self.mm_window() {
                    self.read_vram(offset, &mut bytes);
                }
                u32::from_le_bytes(bytes)
            }
            PCIE_DATA2 => self
                .indirect_register()
                .map_or(0, |index| self.read_register(index)),
            ROM_DATA => {
                let offset = self.registers.get(ROM_INDEX);
                self.registers.set(ROM_INDEX, offset.wrapping_add(4));
                vbios::dword(offset as usize)
            }
            _ => self.registers.get(index),
        }
    }

    fn write_common(&mut self, index: u32, value: u32) {
        match index {
            RCC_CONFIG_MEMSIZE | CC_GC_SHADER_ARRAY_CONFIG => {}
            MM_DATA => {
                if let Some(offset) = self.mm_window() {
                    self.write_vram(offset, &value.to_le_bytes());
                }
            }
            PCIE_DATA2 => {
                if let Some(index) = self.indirect_register() {
                    self.write_register(index, value);
                }
            }
            GPU_HDP_FLUSH_REQ => self.set_bits(GPU_HDP_FLUSH_DONE, value),
            ATC_VMID_PASID_MAPPING_UPDATE_STATUS => self
                .registers
                .set(index, self.registers.get(index) & !value),
            ATC_VMID0_PASID_MAPPING..=ATC_VMID15_PASID_MAPPING => {
                self.map_pasid(HubId::Gfx, index - ATC_VMID0_PASID_MAPPING, value);
            }
            ATC_VMID16_PASID_MAPPING..=ATC_VMID31_PASID_MAPPING => {
                self.map_pasid(HubId::Mm, index - ATC_VMID16_PASID_MAPPING, value);
            }
            // The command bit clears itself.
            RLC_SAFE_MODE => self.registers.set(index, value & !1),
            RLC_CAPTURE_GPU_CLOCK_COUNT => {
                let [low, high] = split(chip::clock());
                self.registers.set(RLC_GPU_CLOCK_COUNT_LSB, low);
                self.registers.set(RLC_GPU_CLOCK_COUNT_MSB, high);
            }
            CP_PQ_WPTR_POLL_CNTL1 => {
                let me = self.registers.get(GRBM_GFX_CNTL).bits(3, 2);
                self.cp.poll_write_pointers(me, value);
            }
            SPI_COMPUTE_QUEUE_RESET => {
                if let (true, Some(slot)) = (value.bit(0), self.selected_queue()) {
                    self.reset_queue(slot);
                }
            }
            _ => self.registers.set(index, value),
        }
    }

    /// Writes an ATC_VMIDn_PASID_MAPPING. Without its run list, amdkfd counts on the invalidation.
    pub fn map_pasid(&mut self, hub: HubId, vmid: u32, mapping: u32) {
        const NO_INVALIDATION: u32 = 30;
        let (first, first_status) = match hub {
            HubId::Gfx => (ATC_VMID0_PASID_MAPPING, 0),
            HubId::Mm => (ATC_VMID16_PASID_MAPPING, 16),
        };
        self.registers.set(first + vmid, mapping);
        if !mapping.bit(NO_INVALIDATION) {
            self.invalidate(hub, 1 << vmid);
        }
        self.set_bits(
            ATC_VMID_PASID_MAPPING_UPDATE_STATUS,
            1 << (first_status + vmid),
        );
    }

    fn set_bits(&mut self, index: u32, bits: u32) {
        self.registers.set(index, self.registers.get(index) | bits);
    }

    /// Drops the translations of the VMIDs in the mask.
    pub fn invalidate(&mut self, hub: HubId, vmids: u16) {
        self.memory.hub(hub).invalidate(vmids);
        self.finish_invalidation(hub, vmids);
    }

    /// Nobody can see the acknowledgement before the running waves have let go, too.
    fn finish_invalidation(&mut self, hub: HubId, vmids: u16) {
        if vmids == 0 {
            return;
        }
        self.counters.tlb_flushes += 1;
        if hub == HubId::Gfx {
            self.code_epoch += 1;
            self.memory.quiesce(vmids);
        }
    }
}
