// SPDX-License-Identifier: GPL-2.0

//! What the shader engines of one XCC keep for each VMID.

use super::debug::TcpWatch;
use super::perfmon::Perfmon;
use crate::bits::{join, Bits};
use crate::chip::regs::*;
use crate::chip::VMIDS;
use crate::fabric::memory::VmContext;
use crate::fabric::Fabric;
use vgpu_shader::Context;

#[derive(Default)]
pub struct Sq {
    /// SH_MEM_BASES to SQ_SHADER_TMA_HI.
    per_vmid: [[u32; (SQ_SHADER_TMA_HI - SH_MEM_BASES + 1) as usize]; VMIDS],
    /// SPI_GDBG_PER_VMID_CNTL.
    debug_control: [u32; VMIDS],
    pub watch: TcpWatch,
    pub perfmon: Perfmon,
    /// GDS_GWS_VMIDn.
    pub gws: [u32; VMIDS],
}

impl Sq {
    /// One of the registers that GRBM_GFX_CNTL selects by VMID.
    pub fn read(&self, vmid: u8, index: u32) -> u32 {
        match index {
            SPI_GDBG_PER_VMID_CNTL => self.debug_control[usize::from(vmid)],
            _ => self.per_vmid[usize::from(vmid)][(index - SH_MEM_BASES) as usize],
        }
    }

    pub fn write(&mut self, fabric: &mut Fabric, vm: VmContext, index: u32, value: u32) {
        const RETRY_DISABLE: u32 = 12;
        let vmid = usize::from(vm.vmid);
        match index {
            SPI_GDBG_PER_VMID_CNTL => self.debug_control[vmid] = value,
            _ => self.per_vmid[vmid][(index - SH_MEM_BASES) as usize] = value,
        }
        if index == SH_MEM_CONFIG {
            fabric.disable_retry(vm, value.bit(RETRY_DISABLE));
        }
    }

    /// Whether `vmid` has been given global wave sync resources.
    pub fn has_gws(&self, vmid: u8) -> bool {
        self.gws[usize::from(vmid)].bits(22, 16) != 0
    }

    pub(super) fn context(&self, vm: VmContext, doorbell_id: u32, fabric: &Fabric) -> Context {
        let get = |index| self.read(vm.vmid, index);
        let address = |low| join(get(low), get(low + 1)).bits(39, 0) << 8;
        Context {
            xcc: vm.xcc(),
            vmid: vm.vmid,
            sh_mem_bases: get(SH_MEM_BASES),
            tba: Some(address(SQ_SHADER_TBA_LO)).filter(|&tba| tba != 0),
            tma: address(SQ_SHADER_TMA_LO),
            doorbell_id,
            code_epoch: fabric.code_epoch(),
            watchpoints: self.watch.of(vm.vmid, fabric.shape.chip.watch_shift),
        }
    }
}
