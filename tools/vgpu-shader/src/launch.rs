// SPDX-License-Identifier: GPL-2.0

//! The registers that launch a workgroup, and the state in which its waves start.

use crate::vreg::{Vreg, LANES};
use crate::wave::{self, mode, status, Layout, Wave};
use std::fmt;
use vgpu_isa::Isa;

/// The most waves in a workgroup.
pub(crate) const MAX_WAVES: usize = 16;
/// The LDS of a compute unit, in bytes.
pub(crate) const MAX_LDS_BYTES: usize = 64 << 10;
pub(crate) const LDS_GRANULE: usize = 512;
const SIMDS_PER_CU: usize = 4;

/// The compute registers that all workgroups of a dispatch share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Program {
    /// What its code is in.
    pub isa: Isa,
    /// The byte address of the first instruction.
    pub entry: u64,
    /// COMPUTE_PGM_RSRC1.
    pub rsrc1: u32,
    /// COMPUTE_PGM_RSRC2. For AQL the command processor fills in LDS_SIZE: see
    /// [`Program::set_lds_bytes`].
    pub rsrc2: u32,
    /// COMPUTE_PGM_RSRC3.
    pub rsrc3: u32,
    /// COMPUTE_USER_DATA_0 to 15, of which RSRC2 says how many are loaded.
    pub user_data: [u32; 16],
    /// The scratch memory of one wave in bytes, from COMPUTE_TMPRING_SIZE.
    pub scratch_bytes_per_wave: u32,
    /// COMPUTE_DISPATCH_SCRATCH_BASE as a byte address, where the hardware sets FLAT_SCRATCH.
    pub scratch_base: u64,
    /// The place of the dispatch's packet in its ring, by which a debugger finds it.
    pub packet_index: u32,
    /// SPI_GDBG_PER_VMID_CNTL, as it is when a workgroup launches.
    pub debug_control: u32,
}

/// What tells one workgroup of a dispatch from the others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// The workgroup's index in the grid.
    pub id: [u32; 3],
    /// Its work-items in each dimension, which are fewer in a partial workgroup.
    pub size: [u32; 3],
    /// The byte offset of its first wave's scratch memory. The other waves follow.
    pub scratch_offset: u32,
    /// The compute unit that HW_ID reports, and from bit 4 on its shader engine.
    pub compute_unit: u8,
}

/// Why a workgroup cannot run on a compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchError {
    /// It has no work-item, or more than 1024.
    WorkgroupSize,
    /// It needs more than 64 KiB of LDS.
    LdsSize,
    /// Its waves need more vector registers than a compute unit has.
    Registers,
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WorkgroupSize => "a workgroup must have 1 to 1024 work-items",
            Self::LdsSize => "a workgroup can have at most 64 KiB of LDS",
            Self::Registers => "the workgroup needs more registers than a compute unit has",
        })
    }
}

impl std::error::Error for LaunchError {}

mod rsrc2 {
    pub const SCRATCH_EN: u32 = 1;
    pub const TGID_X_EN: u32 = 1 << 7;
    pub const TG_SIZE_EN: u32 = 1 << 10;
    pub const LDS_SIZE_SHIFT: u32 = 15;
    pub const LDS_SIZE_MASK: u32 = 0x1ff;
}

/// The fields of SPI_GDBG_PER_VMID_CNTL.
mod debug_control {
    pub const LAUNCH_MODE: u32 = 3 << 1;
    pub const LAUNCH_HALTED: u32 = 1 << 1;
    pub const LAUNCH_STEPPING: u32 = 3 << 1;
    pub const TRAP_EN: u32 = 1 << 3;
    pub const EXCP_EN_SHIFT: u32 = 4;
    pub const EXCP_REPLACE: u32 = 1 << 13;
    pub const TRAP_ON_START: u32 = 1 << 14;
    pub const TRAP_ON_END: u32 = 1 << 15;
}

impl Program {
    /// Stores `bytes`, rounded up to the allocation granule, in RSRC2's LDS_SIZE.
    pub fn set_lds_bytes(&mut self, bytes: u32) -> Result<(), LaunchError> {
        if bytes as usize > MAX_LDS_BYTES {
            return Err(LaunchError::LdsSize);
        }
        self.rsrc2 &= !(rsrc2::LDS_SIZE_MASK << rsrc2::LDS_SIZE_SHIFT);
        self.rsrc2 |= bytes.div_ceil(LDS_GRANULE as u32) << rsrc2::LDS_SIZE_SHIFT;
        Ok(())
    }

    /// Checks that a workgroup of `size` work-items fits a compute unit, and counts its waves.
    pub fn waves(&self, size: [u32; 3]) -> Result<usize, LaunchError> {
        let items = size
            .iter()
            .fold(1usize, |n, &side| n.saturating_mul(side as usize));
        let waves = items.div_ceil(LANES);
        check_resources(waves, self.layout(), self.lds_bytes())?;
        Ok(waves)
    }

    /// The scalar registers that have a value when a wave starts.
    pub fn initial_sgprs(&self) -> usize {
        let system = self.scratch_offset_enable() | (7 * rsrc2::TGID_X_EN) | rsrc2::TG_SIZE_EN;
        self.user_sgprs() + (self.rsrc2 & system).count_ones() as usize
    }

    /// The vector registers that have one.
    pub fn initial_vgprs(&self) -> usize {
        match self.isa.packs_work_item_ids() {
            true => 1,
            false => self.dimensions() as usize,
        }
    }

    fn dimensions(&self) -> u32 {
        ((self.rsrc2 >> 11) & 3).min(2) + 1
    }

    /// The bit of RSRC2 that gives a wave the offset of its scratch memory, if one does.
    fn scratch_offset_enable(&self) -> u32 {
        rsrc2::SCRATCH_EN * u32::from(!self.isa.has_architected_flat_scratch())
    }

    fn user_sgprs(&self) -> usize {
        ((self.rsrc2 as usize >> 1) & 0x1f).min(self.user_data.len())
    }

    /// The vector, accumulation and scalar registers that are allocated to each wave.
    pub fn registers(&self) -> [u32; 3] {
        let (all, vgprs) = (self.layout().vgprs(), self.layout().accum_offset());
        let sgprs = 8 * (((self.rsrc1 >> 6) & 0xf) + 1);
        [
            vgprs.min(all) as u32,
            all.saturating_sub(vgprs) as u32,
            sgprs,
        ]
    }

    /// The LDS that is allocated to each workgroup.
    pub fn lds_bytes(&self) -> usize {
        ((self.rsrc2 >> rsrc2::LDS_SIZE_SHIFT) & rsrc2::LDS_SIZE_MASK) as usize * LDS_GRANULE
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout::from_granules(self.isa, self.rsrc1 as u8, self.rsrc3 as u8)
    }

    /// Sets up wave `index` of the `waves` in a workgroup.
    pub(crate) fn start_wave(
        &self,
        wave: &mut Wave,
        vgprs: &[Vreg],
        at: &Placement,
        index: usize,
        waves: usize,
    ) {
        if waves > 1 {
            wave.status |= status::IN_TG;
        }
        wave.pc = self.entry & wave::PC_MASK;
        wave.mode = self.initial_mode();

        let mut next = self.user_sgprs();
        wave.s[..wave::sgpr::GENERAL.into()].fill(crate::POISON);
        wave.s[..next].copy_from_slice(&self.user_data[..next]);
        let mut push_if = |enable: u32, value: u32| {
            if self.rsrc2 & enable != 0 {
                wave.s[next] = value;
                next += 1;
            }
        };
        for (axis, &id) in at.id.iter().enumerate() {
            push_if(rsrc2::TGID_X_EN << axis, id);
        }
        let index32 = index as u32;
        push_if(
            rsrc2::TG_SIZE_EN,
            (u32::from(index == 0) << 31) | (index32 << 6) | waves as u32,
        );
        let scratch =
            (index32.wrapping_mul(self.scratch_bytes_per_wave)).wrapping_add(at.scratch_offset);
        push_if(self.scratch_offset_enable(), scratch);
        if self.isa.has_architected_flat_scratch() && self.rsrc2 & rsrc2::SCRATCH_EN != 0 {
            wave.set_pair(
                wave::sgpr::FLAT_SCRATCH,
                self.scratch_base.wrapping_add(scratch.into()),
            );
        }

        self.number_lanes(wave, &vgprs[0], at.size, index32 * LANES as u32);
        if !self.isa.packs_work_item_ids() {
            let ids = vgprs[0].get();
            for (axis, register) in vgprs[..self.initial_vgprs()].iter().enumerate() {
                register.set(ids.map(|id| (id >> (10 * axis)) & 0x3ff));
            }
        }
        if self.debug_control != 0 {
            self.prepare_for_debugger(wave, at, index32);
        }
    }

    fn prepare_for_debugger(&self, wave: &mut Wave, at: &Placement, index: u32) {
        use debug_control::*;
        let control = self.debug_control;
        if control & TRAP_EN != 0 {
            let ttmps = &mut wave.s[wave::sgpr::TTMP0.into()..];
            ttmps[8..11].copy_from_slice(&at.id);
            let packet = self.packet_index % (1 << 25);
            [ttmps[6], ttmps[11]] = match self.isa {
                Isa::Cdna3 => [0, index | (packet << 6)],
                _ => [packet, index],
            };
        }
        if control & EXCP_REPLACE != 0 {
            wave.mode &= !mode::EXCP_EN;
        }
        wave.mode |= (control >> EXCP_EN_SHIFT << mode::EXCP_EN_SHIFT) & mode::EXCP_EN;
        if self.isa.has_trap_causes() && control & TRAP_ON_START != 0 {
            wave.trapsts |= wave::trapsts::WAVE_START;
            wave.request_trap();
        }
        if self.isa.has_trap_causes() && control & TRAP_ON_END != 0 {
            wave.mode |= mode::TRAP_ON_END;
        }
        match control & LAUNCH_MODE {
            LAUNCH_HALTED => wave.status |= status::HALT,
            LAUNCH_STEPPING => wave.mode |= mode::DEBUG_EN,
            _ => {}
        }
    }

    /// MODE takes its rounding, denormal, clamp, IEEE and exception fields from RSRC1 and RSRC2.
    fn initial_mode(&self) -> u32 {
        let float_mode = (self.rsrc1 >> 12) & 0xff;
        let dx10_clamp = (self.rsrc1 >> 21) & 1;
        let ieee = (self.rsrc1 >> 23) & 1;
        let fp16_overflow = (self.rsrc1 >> 26) & 1;
        let exceptions = (self.rsrc2 >> 24) & 0x7f | (((self.rsrc2 >> 13) & 3) << 7);
        float_mode | (dx10_clamp << 8) | (ieee << 9) | (exceptions << 12) | (fp16_overflow << 23)
    }

    /// Sets EXEC, and packs each lane's work-item id into v0, ten bits for each dimension.
    fn number_lanes(
        &self,
        wave: &mut Wave,
        v0: &Vreg,
        [width, height, depth]: [u32; 3],
        first: u32,
    ) {
        let lanes = (width * height * depth - first).min(LANES as u32);
        wave.set_exec(u64::MAX >> (LANES as u32 - lanes));

        if first + LANES as u32 <= width {
            return v0.set(std::array::from_fn(|lane| first + lane as u32));
        }
        let enabled = (1 << (10 * self.dimensions())) - 1;
        let mut row = first / width;
        let mut x = first % width;
        let mut ids = &v0.lanes()[..lanes as usize];
        while !ids.is_empty() {
            let (run, rest) = ids.split_at(ids.len().min((width - x) as usize));
            let start = (x | ((row % height) << 10) | ((row / height) << 20)) & enabled;
            run.iter()
                .enumerate()
                .for_each(|(n, lane)| lane.set(start + n as u32));
            (ids, row, x) = (rest, row + 1, 0);
        }
    }
}

/// Checks that a workgroup fits one compute unit.
pub(crate) fn check_resources(
    waves: usize,
    layout: Layout,
    lds_bytes: usize,
) -> Result<(), LaunchError> {
    if !(1..=MAX_WAVES).contains(&waves) {
        Err(LaunchError::WorkgroupSize)
    } else if lds_bytes > MAX_LDS_BYTES {
        Err(LaunchError::LdsSize)
    } else if waves.div_ceil(SIMDS_PER_CU) * layout.vgprs() > wave::vgprs_per_simd(layout.isa) {
        Err(LaunchError::Registers)
    } else {
        Ok(())
    }
}
