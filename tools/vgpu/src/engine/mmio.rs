// SPDX-License-Identifier: GPL-2.0

//! The register bus: which block each access to a BAR goes to.

use super::cp::Slot;
use super::debug::{self, HostTrap, TcpWatch};
use super::nbio::Listener;
use super::{graphics, sdma, Engines, Perfmon};
use crate::bits::{dwords, Bits};
use crate::chip::regs::{self, *};
use crate::chip::{Chip, UNMODELLED, VMIDS};
use crate::fabric::ih::Ih;
use crate::fabric::instruments::fault::Kind;
use crate::fabric::memory::{hub, HubId, VmContext};
use crate::fabric::pci::Bar;
use crate::fabric::retry_cam::RetryCam;
use crate::fabric::Fabric;
use crate::report::{note, report};
use std::ops::Range;

/// In CP_PQ_STATUS.
const DOORBELL_ENABLE: u32 = 1;
const GWS_REGISTERS: Range<u32> = GDS_GWS_VMID0..GDS_GWS_VMID0 + VMIDS as u32;

/// Who answers for a register.
enum Block {
    Hub(HubId, u32),
    Sdma(usize, u32),
    /// The slot that GRBM_GFX_CNTL selects, if that exists.
    Hqd(Option<Slot>),
    /// The VMID that GRBM_GFX_CNTL selects.
    Sq(VmContext),
    Gws(usize),
    /// The interrupt enables of a pipe, if GRBM_GFX_CNTL selects one.
    Pipe(Option<usize>),
    TcpWatch,
    Ih,
    RetryCam,
    Other,
}

/// The number in [`regs`] of the register that `chip` has at dword `index` of its BAR.
pub fn known_as(chip: &Chip, index: u32) -> u32 {
    let index = chip.register(index);
    let in_sdma = |(engine, like): (usize, u32)| SDMA_ENGINES[engine] + (like - SDMA_ENGINES[0]);
    sdma::decode(&chip.sdma, index).map_or(index, in_sdma)
}

impl Engines {
    pub fn read_bar(&mut self, fabric: &mut Fabric, bar: Bar, offset: u64, data: &mut [u8]) {
        data.fill(0);
        match bar {
            Bar::Vram => fabric.load_through_hdp(offset, data),
            Bar::Doorbells => {}
            Bar::Registers => {
                for (index, bytes) in (offset / 4..).zip(data.chunks_mut(4)) {
                    let value = self.read_register(fabric, 0, index as u32) >> (offset % 4 * 8);
                    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
                }
            }
        }
    }

    pub fn write_bar(&mut self, fabric: &mut Fabric, bar: Bar, offset: u64, data: &[u8]) {
        if bar == Bar::Vram {
            return fabric.store_through_hdp(offset, data);
        }
        if offset % 4 != 0 || data.len() % 4 != 0 {
            return report!(
                "ignored a write of {} bytes at {offset:#x} of {bar:?}",
                data.len()
            );
        }
        if bar == Bar::Registers {
            for (index, value) in (offset / 4..).zip(dwords(data)) {
                self.write_register(fabric, 0, index as u32, value);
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
        let route = self.nbio[0].route_doorbell(fabric.shape.chip, index);
        let reaches = |listener| route.is_none_or(|route| route == listener);
        if !self.nbio[0].get(RCC_DOORBELL_APER_EN).bit(0) {
            report!("a doorbell was rung while RCC_DOORBELL_APER_EN is off");
        } else if reaches(Listener::Ih) && fabric.ih.doorbell() == Some(index) {
            fabric
                .ih
                .write(&mut fabric.instruments, IH_RB_RPTR, value as u32);
        } else if reaches(Listener::Ih) && fabric.retry_cam.doorbell() == Some(index) {
            fabric.retry_cam.release(value as u32);
            self.cp.wake_waves();
        } else {
            let hears = |xcc| {
                self.nbio[usize::from(xcc)]
                    .get(CP_PQ_STATUS)
                    .bit(DOORBELL_ENABLE)
            };
            if reaches(Listener::Cp) {
                self.cp.ring_doorbell(index, value, hears);
            }
            (self.sdma).ring_doorbell(index, value, |engine| reaches(Listener::Sdma(engine)));
        }
    }

    /// Finds the block of a register, and reports one that the model gives no meaning.
    fn decode(&self, fabric: &mut Fabric, xcc: u8, index: u32) -> Block {
        let chip = fabric.shape.chip;
        let in_mmhub = index.wrapping_sub(MMHUB_DISTANCE);
        let (block, like) = if hub::REGISTERS.contains(&index) {
            (Block::Hub(HubId::Gfx(xcc), index), index)
        } else if hub::REGISTERS.contains(&in_mmhub) {
            (Block::Hub(HubId::Mm, in_mmhub), in_mmhub)
        } else if let Some((engine, like)) = sdma::decode(&chip.sdma, index) {
            (Block::Sdma(engine, like), like)
        } else {
            let block = match index {
                CP_MQD_BASE_ADDR..=CP_HQD_PQ_WPTR_HI => Block::Hqd(self.selected_slot(xcc)),
                CP_ME1_PIPE0_INT_CNTL..=CP_ME2_PIPE3_INT_CNTL => {
                    Block::Pipe(Some((index - CP_ME1_PIPE0_INT_CNTL) as usize))
                }
                CPC_INT_CNTL => Block::Pipe(self.selected_slot(xcc).map(Slot::pipe)),
                SPI_GDBG_TRAP_MASK if chip.has_global_debug => Block::Other,
                SH_MEM_BASES
                | SH_MEM_CONFIG
                | SQ_SHADER_TBA_LO..=SQ_SHADER_TMA_HI
                | SPI_GDBG_PER_VMID_CNTL => Block::Sq(self.selected_vm(xcc)),
                _ if GWS_REGISTERS.contains(&index) => Block::Gws((index - GDS_GWS_VMID0) as usize),
                _ if TcpWatch::REGISTERS.contains(&index) => Block::TcpWatch,
                _ if Ih::has_register(index) => Block::Ih,
                _ if RetryCam::has_register(index) => Block::RetryCam,
                _ => Block::Other,
            };
            (block, index)
        };
        if !regs::is_known(like) && !self.nbio[0].is_in_hdp_page(index) {
            let index = index & !UNMODELLED;
            fabric.counters().note_unknown_register(index);
            note!("register {index:#x} is not modelled: it only keeps its value");
        }
        block
    }

    fn selected_slot(&self, xcc: u8) -> Option<Slot> {
        let select = self.nbio[usize::from(xcc)].get(GRBM_GFX_CNTL);
        Slot::new(
            xcc,
            select.bits(3, 2),
            select.bits(1, 0),
            select.bits(10, 8),
        )
    }

    fn selected_vm(&self, xcc: u8) -> VmContext {
        let select = self.nbio[usize::from(xcc)].get(GRBM_GFX_CNTL);
        VmContext::new(HubId::Gfx(xcc), select.bits(7, 4))
    }

    /// To the XCC `own`, the first one's registers are its own.
    pub fn read_register(&mut self, fabric: &mut Fabric, own: u8, index: u32) -> u32 {
        let (xcc, index) = fabric.shape.locate(own, index);
        let index = fabric.shape.chip.register(index);
        let block = self.decode(fabric, xcc, index);
        let (sq, nbio) = (self.spi.sq(xcc), &mut self.nbio[usize::from(xcc)]);
        let value = match block {
            Block::Hub(hub, index) => fabric.memory().hub(hub).read_register(index),
            Block::Sdma(engine, index) => self.sdma.read(engine, index),
            Block::Hqd(slot) => slot.map_or(0, |slot| self.cp[slot].read(index)),
            Block::Sq(vm) => sq.read(vm.vmid, index),
            Block::Gws(vmid) => sq.gws[vmid],
            Block::Pipe(pipe) => {
                pipe.map_or(0, |pipe| fabric.pipe_interrupts[usize::from(xcc)][pipe])
            }
            Block::TcpWatch => *sq.watch.register(index),
            Block::Ih => fabric.ih.read(index),
            Block::RetryCam => fabric.retry_cam.read(index),
            Block::Other => match index {
                CP_MEC_CNTL => self.cp.mec_control[usize::from(xcc)],
                PCIE_DATA2 => (nbio.indirect_register())
                    .map_or(0, |index| self.read_register(fabric, 0, index)),
                _ => nbio.read(fabric, index),
            },
        };
        fabric.instruments.garble(Kind::GarbageRegisters, value)
    }

    pub fn write_register(&mut self, fabric: &mut Fabric, own: u8, index: u32, value: u32) {
        let (xcc, index) = fabric.shape.locate(own, index);
        self.write_common(fabric, xcc, fabric.shape.chip.register(index), value);
    }

    /// Takes a register by its number in [`regs`], wherever this chip has it.
    pub fn write_common(&mut self, fabric: &mut Fabric, xcc: u8, index: u32, value: u32) {
        let block = self.decode(fabric, xcc, index);
        let sq = self.spi.sq(xcc);
        match block {
            Block::Hub(hub, index) => fabric.write_hub_register(hub, index, value),
            Block::Sdma(engine, index) => self.sdma.write(fabric, engine, index, value),
            Block::Hqd(Some(slot)) => self.cp[slot].write(fabric, index, value),
            Block::Pipe(Some(pipe)) => fabric.pipe_interrupts[usize::from(xcc)][pipe] = value,
            Block::Hqd(None) | Block::Pipe(None) => {}
            Block::Sq(vm) => sq.write(fabric, vm, index, value),
            Block::Gws(vmid) => sq.gws[vmid] = value,
            Block::TcpWatch => *sq.watch.register(index) = value,
            Block::Ih => fabric.ih.write(&mut fabric.instruments, index, value),
            Block::RetryCam => fabric.retry_cam.write(index, value),
            Block::Other => self.write_other(fabric, xcc, index, value),
        }
    }

    fn write_other(&mut self, fabric: &mut Fabric, xcc: u8, index: u32, value: u32) {
        let (vm, slot) = (self.selected_vm(xcc), self.selected_slot(xcc));
        let (sq, nbio) = (self.spi.sq(xcc), &mut self.nbio[usize::from(xcc)]);
        match index {
            CP_MEC_CNTL => self.cp.mec_control[usize::from(xcc)] = value,
            CP_ME_CNTL if fabric.shape.chip.has_graphics_ring => {
                nbio.write(fabric, index, value);
                graphics::follow_registers(fabric, nbio, &mut self.cp[Slot::GRAPHICS]);
            }
            SPI_GDBG_TRAP_CONFIG..=SPI_GDBG_WAVE_CNTL2 if fabric.shape.chip.has_global_debug => {
                nbio.write(fabric, index, value);
                let global = [0, 1, 2].map(|nth| nbio.get(SPI_GDBG_TRAP_CONFIG + nth));
                for vm in (0..VMIDS as u32).map(|vmid| VmContext::new(vm.hub, vmid)) {
                    let control = debug::control_of(vm.vmid, global);
                    sq.write(fabric, vm, SPI_GDBG_PER_VMID_CNTL, control);
                }
            }
            CP_PQ_WPTR_POLL_CNTL1 => {
                let me = nbio.get(GRBM_GFX_CNTL).bits(3, 2);
                self.cp.poll_write_pointers(xcc, me, value);
            }
            SQ_CMD => match HostTrap::new(value) {
                Some(trap) => self.cp.host_trap(xcc, trap),
                None => report!("SQ_CMD {value:#x} is not modelled"),
            },
            SPI_COMPUTE_QUEUE_RESET => {
                if let (true, Some(slot)) = (value.bit(0), slot) {
                    self.cp[slot].reset_waves(fabric);
                }
            }
            _ if Perfmon::is_drivers(index) => sq.perfmon.configure(fabric, vm, index, value),
            PCIE_DATA2 => {
                if let Some(index) = nbio.indirect_register() {
                    self.write_register(fabric, 0, index, value);
                }
            }
            _ => nbio.write(fabric, index, value),
        }
    }
}
