// SPDX-License-Identifier: GPL-2.0

//! The register bus: which block each access to a BAR goes to.

use super::cp::Slot;
use super::debug::{HostTrap, TcpWatch};
use super::{sdma, Engines, Perfmon};
use crate::bits::{dwords, Bits};
use crate::chip::regs::{self, *};
use crate::chip::VMIDS;
use crate::fabric::ih::Ih;
use crate::fabric::instruments::fault::Kind;
use crate::fabric::memory::{hub, HubId, VmContext};
use crate::fabric::pci::Bar;
use crate::fabric::retry_cam::RetryCam;
use crate::fabric::Fabric;
use crate::report::{note, report};
use std::ops::Range;

/// The page that drivers remap the HDP flush registers to. The model is always coherent.
const HDP_PAGE: Range<u32> = 0x7f000 / 4..0x80000 / 4;
const GWS_REGISTERS: Range<u32> = GDS_GWS_VMID0..GDS_GWS_VMID0 + VMIDS as u32;

/// Who answers for a register.
enum Block {
    Hub(HubId, u32),
    Sdma(usize, u32),
    /// The slot that GRBM_GFX_CNTL selects, if that exists.
    Hqd(Option<Slot>),
    /// The VMID that GRBM_GFX_CNTL selects.
    Spi(u8),
    Gws(u8),
    TcpWatch,
    Ih,
    RetryCam,
    Other,
}

impl Engines {
    pub fn read_bar(&mut self, fabric: &mut Fabric, bar: Bar, offset: u64, data: &mut [u8]) {
        data.fill(0);
        match bar {
            Bar::Vram => fabric.memory().read_vram(offset, data),
            Bar::Doorbells => {}
            Bar::Registers => {
                for (index, bytes) in (offset / 4..).zip(data.chunks_mut(4)) {
                    let value = self.read_register(fabric, index as u32) >> (offset % 4 * 8);
                    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
                }
            }
        }
    }

    pub fn write_bar(&mut self, fabric: &mut Fabric, bar: Bar, offset: u64, data: &[u8]) {
        if bar == Bar::Vram {
            return fabric.memory().write_vram(offset, data);
        }
        if offset % 4 != 0 || data.len() % 4 != 0 {
            return report!(
                "ignored a write of {} bytes at {offset:#x} of {bar:?}",
                data.len()
            );
        }
        if bar == Bar::Registers {
            for (index, value) in (offset / 4..).zip(dwords(data)) {
                self.write_register(fabric, index as u32, value);
            }
        } else {
            for (index, bytes) in (offset / 4..).step_by(2).zip(data.chunks(8)) {
                let mut value = [0; 8];
                value[..bytes.len()].copy_from_slice(bytes);
                self.ring_doorbell(fabric, index as u32, u64::from_le_bytes(value));
            }
        }
    }

    /// Completes the device's stores to its own BARs.
    pub fn deliver_posted_writes(&mut self, fabric: &mut Fabric) {
        for write in fabric.take_posted_writes() {
            self.write_bar(fabric, write.to.bar, write.to.offset, &write.data);
        }
    }

    /// `index` counts dwords. A doorbell that nothing listens to is lost.
    fn ring_doorbell(&mut self, fabric: &mut Fabric, index: u32, value: u64) {
        fabric.counters().doorbells += 1;
        if !self.nbio.get(RCC_DOORBELL_APER_EN).bit(0) {
            report!("a doorbell was rung while RCC_DOORBELL_APER_EN is off");
        } else if fabric.ih.doorbell() == Some(index) {
            fabric
                .ih
                .write(&mut fabric.instruments, IH_RB_RPTR, value as u32);
        } else if fabric.retry_cam.doorbell() == Some(index) {
            fabric.retry_cam.release(value as u32);
            self.cp.wake_waves();
        } else {
            self.cp.ring_doorbell(index, value);
            self.sdma.ring_doorbell(index, value);
        }
    }

    /// Finds the block of a register, and reports one that the model gives no meaning.
    fn decode(&self, fabric: &mut Fabric, index: u32) -> Block {
        let in_mmhub = index.wrapping_sub(MMHUB_DISTANCE);
        let (block, like) = if hub::REGISTERS.contains(&index) {
            (Block::Hub(HubId::Gfx, index), index)
        } else if hub::REGISTERS.contains(&in_mmhub) {
            (Block::Hub(HubId::Mm, in_mmhub), in_mmhub)
        } else if let Some((engine, like)) = sdma::decode(index) {
            (Block::Sdma(engine, like), like)
        } else {
            let block = match index {
                CP_MQD_BASE_ADDR..=CP_HQD_PQ_WPTR_HI => Block::Hqd(self.selected_slot()),
                SH_MEM_BASES
                | SH_MEM_CONFIG
                | SQ_SHADER_TBA_LO..=SQ_SHADER_TMA_HI
                | SPI_GDBG_PER_VMID_CNTL => {
                    Block::Spi(self.nbio.get(GRBM_GFX_CNTL).bits(7, 4) as u8)
                }
                _ if GWS_REGISTERS.contains(&index) => Block::Gws((index - GDS_GWS_VMID0) as u8),
                _ if TcpWatch::REGISTERS.contains(&index) => Block::TcpWatch,
                _ if Ih::has_register(index) => Block::Ih,
                _ if RetryCam::has_register(index) => Block::RetryCam,
                _ => Block::Other,
            };
            (block, index)
        };
        if !regs::is_known(like) && !HDP_PAGE.contains(&index) {
            fabric.counters().note_unknown_register(index);
            note!("register {index:#x} is not modelled: it only keeps its value");
        }
        block
    }

    fn selected_slot(&self) -> Option<Slot> {
        let select = self.nbio.get(GRBM_GFX_CNTL);
        Slot::new(select.bits(3, 2), select.bits(1, 0), select.bits(10, 8))
    }

    pub fn read_register(&mut self, fabric: &mut Fabric, index: u32) -> u32 {
        let value = match self.decode(fabric, index) {
            Block::Hub(hub, index) => fabric.memory().hub(hub).read(index),
            Block::Sdma(engine, index) => self.sdma.read(engine, index),
            Block::Hqd(slot) => slot.map_or(0, |slot| self.cp[slot].read(index)),
            Block::Spi(vmid) => self.spi.read(vmid, index),
            Block::Gws(vmid) => *self.spi.gws_register(vmid),
            Block::TcpWatch => *self.spi.watch.register(index),
            Block::Ih => fabric.ih.read(index),
            Block::RetryCam => fabric.retry_cam.read(index),
            Block::Other => match index {
                CP_MEC_CNTL => self.cp.mec_control(),
                PCIE_DATA2 => (self.nbio.indirect_register())
                    .map_or(0, |index| self.read_register(fabric, index)),
                _ => self.nbio.read(fabric, index),
            },
        };
        fabric.instruments.garble(Kind::GarbageRegisters, value)
    }

    pub fn write_register(&mut self, fabric: &mut Fabric, index: u32, value: u32) {
        match self.decode(fabric, index) {
            Block::Hub(hub, index) => fabric.write_hub_register(hub, index, value),
            Block::Sdma(engine, index) => self.sdma.write(fabric, engine, index, value),
            Block::Hqd(Some(slot)) => self.cp[slot].write(fabric, index, value),
            Block::Hqd(None) => {}
            Block::Spi(vmid) => self.spi.write(fabric, vmid, index, value),
            Block::Gws(vmid) => *self.spi.gws_register(vmid) = value,
            Block::TcpWatch => *self.spi.watch.register(index) = value,
            Block::Ih => fabric.ih.write(&mut fabric.instruments, index, value),
            Block::RetryCam => fabric.retry_cam.write(index, value),
            Block::Other => self.write_other(fabric, index, value),
        }
    }

    fn write_other(&mut self, fabric: &mut Fabric, index: u32, value: u32) {
        match index {
            CP_MEC_CNTL => self.cp.set_mec_control(value),
            CP_PQ_WPTR_POLL_CNTL1 => {
                let me = self.nbio.get(GRBM_GFX_CNTL).bits(3, 2);
                self.cp.poll_write_pointers(me, value);
            }
            SQ_CMD => match HostTrap::new(value) {
                Some(trap) => self.cp.host_trap(trap),
                None => report!("SQ_CMD {value:#x} is not modelled"),
            },
            SPI_COMPUTE_QUEUE_RESET => {
                if let (true, Some(slot)) = (value.bit(0), self.selected_slot()) {
                    self.cp[slot].reset_waves(fabric);
                }
            }
            _ if Perfmon::is_drivers(index) => {
                let vm = VmContext::new(HubId::Gfx, self.nbio.get(GRBM_GFX_CNTL).bits(7, 4));
                self.spi.perfmon.configure(fabric, vm, index, value);
            }
            PCIE_DATA2 => {
                if let Some(index) = self.nbio.indirect_register() {
                    self.write_register(fabric, index, value);
                }
            }
            _ => self.nbio.write(fabric, index, value),
        }
    }
}
