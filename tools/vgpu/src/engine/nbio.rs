// SPDX-License-Identifier: GPL-2.0

//! The bus interface, and with it every register that belongs to no engine. Most of them read back
//! what was last written.

use crate::bits::{join, split, Bits};
use crate::chip::regs::{self, *};
use crate::chip::{vbios, Chip, Shape};
use crate::fabric::memory::{HubId, Invalidation};
use crate::fabric::Fabric;
use crate::report::report;
use rustc_hash::FxHashMap;

/// Bounds what a guest can make the model store through the indirect window.
const MAX_STORED: usize = 1 << 18;

/// A block that has doorbells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Cp,
    Ih,
    Sdma(usize),
}

pub struct Nbio {
    values: FxHashMap<u32, u32>,
    rom: vbios::Image,
}

impl Nbio {
    pub fn new(vram_size: u64, shape: Shape) -> Self {
        const ASIC_INIT_COMPLETE: u32 = 1 << 9;
        const FIRMWARE_READY: u32 = 1 << 31;
        let values = [
            (RCC_CONFIG_MEMSIZE, (vram_size >> 20) as u32),
            (BIOS_SCRATCH_7, ASIC_INIT_COMPLETE),
            (MP0_SMN_C2PMSG_33, FIRMWARE_READY),
            (GB_ADDR_CONFIG, 0x2201_4042),
        ];
        Self {
            values: values
                .iter()
                .chain(shape.chip.reset_values)
                .copied()
                .collect(),
            rom: vbios::build(shape),
        }
    }

    /// What a register holds, without the effects of reading it.
    pub fn get(&self, index: u32) -> u32 {
        self.values.get(&index).copied().unwrap_or(0)
    }

    fn set(&mut self, index: u32, value: u32) {
        if self.values.len() < MAX_STORED || regs::is_known(index) {
            self.values.insert(index, value);
        }
    }

    fn set_bits(&mut self, index: u32, bits: u32) {
        self.set(index, self.get(index) | bits);
    }

    /// The VRAM offset that MM_DATA stands for.
    fn mm_window(&self) -> Option<u64> {
        let (low, high) = (self.get(MM_INDEX), u64::from(self.get(MM_INDEX_HI)));
        low.bit(31).then_some(high << 31 | join(low, 0).bits(30, 0))
    }

    /// Whether `index` is HDP_MEM_COHERENCY_FLUSH_CNTL, in its own place or where it was remapped to.
    fn flushes_hdp(&self, index: u32) -> bool {
        let remapped = self.values.get(&REMAP_HDP_MEM_FLUSH_CNTL);
        index == HDP_MEM_COHERENCY_FLUSH_CNTL || remapped.is_some_and(|byte| byte / 4 == index)
    }

    /// Whether `index` lies in the page that the HDP's flush registers were remapped to.
    pub fn is_in_hdp_page(&self, index: u32) -> bool {
        (self.values.get(&REMAP_HDP_MEM_FLUSH_CNTL)).is_some_and(|byte| byte >> 12 == index >> 10)
    }

    /// The one block that the bus sends the doorbell at dword `index` to, if `chip` has ranges.
    /// They repeat in each page, and the command processor gets what lies in none.
    pub fn route_doorbell(&self, chip: &Chip, index: u32) -> Option<Listener> {
        let holds = |&register: &u32| {
            let range = self.get(register);
            index.bits(9, 0).wrapping_sub(range.bits(11, 2)) < range.bits(20, 16)
        };
        let ranges = chip.sdma_doorbell_ranges;
        (!ranges.is_empty()).then(|| match ranges.iter().position(holds) {
            Some(engine) => Listener::Sdma(engine),
            None if holds(&BIF_IH_DOORBELL_RANGE) => Listener::Ih,
            None => Listener::Cp,
        })
    }

    /// The register that PCIE_DATA2 stands for.
    pub fn indirect_register(&self) -> Option<u32> {
        Some(self.get(PCIE_INDEX2) / 4).filter(|&index| index != PCIE_DATA2)
    }

    pub fn read(&mut self, fabric: &mut Fabric, index: u32) -> u32 {
        match index {
            MM_DATA => {
                let mut bytes = [0; 4];
                if let Some(offset) = self.mm_window() {
                    fabric.load_through_hdp(offset, &mut bytes);
                }
                u32::from_le_bytes(bytes)
            }
            ROM_DATA => {
                let offset = self.get(ROM_INDEX);
                self.set(ROM_INDEX, offset.wrapping_add(4));
                self.rom.dword(offset as usize)
            }
            CC_GC_SHADER_ARRAY_CONFIG => {
                let engine = self.get(GRBM_GFX_INDEX).bits(23, 16);
                !0 << (16 + fabric.shape.units_in(engine))
            }
            _ => self.get(index),
        }
    }

    pub fn write(&mut self, fabric: &mut Fabric, index: u32, value: u32) {
        match index {
            RCC_CONFIG_MEMSIZE | CC_GC_SHADER_ARRAY_CONFIG => {}
            MM_DATA => {
                if let Some(offset) = self.mm_window() {
                    fabric.store_through_hdp(offset, &value.to_le_bytes());
                }
            }
            GPU_HDP_FLUSH_REQ => {
                fabric.flush_hdp();
                self.set_bits(GPU_HDP_FLUSH_DONE, value);
            }
            _ if self.flushes_hdp(index) => fabric.flush_hdp(),
            ATC_VMID_PASID_MAPPING_UPDATE_STATUS => self.set(index, self.get(index) & !value),
            ATC_VMID0_PASID_MAPPING..=ATC_VMID15_PASID_MAPPING => {
                for hub in fabric.xccs().map(HubId::Gfx) {
                    self.map_pasid(fabric, hub, index - ATC_VMID0_PASID_MAPPING, value);
                }
            }
            ATC_VMID16_PASID_MAPPING..=ATC_VMID31_PASID_MAPPING => {
                self.map_pasid(fabric, HubId::Mm, index - ATC_VMID16_PASID_MAPPING, value);
            }
            CP_HYP_XCP_CTL => {
                if value.bits(6, 3) != fabric.shape.xccs {
                    report!("partitions are not modelled: all XCCs still work as one");
                }
                self.set(index, value);
            }
            // The command bit clears itself.
            RLC_SAFE_MODE => self.set(index, value & !1),
            RLC_CAPTURE_GPU_CLOCK_COUNT => {
                let [low, high] = split(fabric.clock());
                self.set(RLC_GPU_CLOCK_COUNT_LSB, low);
                self.set(RLC_GPU_CLOCK_COUNT_MSB, high);
            }
            _ => self.set(index, value),
        }
    }

    /// Writes an ATC_VMIDn_PASID_MAPPING. Without its run list, amdkfd counts on the invalidation.
    fn map_pasid(&mut self, fabric: &mut Fabric, hub: HubId, vmid: u32, mapping: u32) {
        const NO_INVALIDATION: u32 = 30;
        let (first, first_status) = match hub {
            HubId::Gfx(_) => (ATC_VMID0_PASID_MAPPING, 0),
            HubId::Mm => (ATC_VMID16_PASID_MAPPING, 16),
        };
        self.set(first + vmid, mapping);
        if !mapping.bit(NO_INVALIDATION) {
            fabric.invalidate_tlbs(hub, &Invalidation::of_all(1 << vmid, 0));
        }
        self.set_bits(
            ATC_VMID_PASID_MAPPING_UPDATE_STATUS,
            1 << (first_status + vmid),
        );
    }
}
