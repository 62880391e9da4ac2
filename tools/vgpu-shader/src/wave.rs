// SPDX-License-Identifier: GPL-2.0

//! The scalar state of one wave, and how it enters the trap handler.

use crate::Context;
use vgpu_isa::Isa;

/// The most vector registers that a wave has.
pub const MAX_VGPRS: usize = 512;
/// The program counter has 48 bits and points at whole words.
pub const PC_MASK: u64 = (1 << 48) - 4;

/// Indices into [`Wave::s`]. Up to `COUNT` they are the hardware's operand numbers; the rest hold
/// nothing from one instruction to the next that cannot be computed again.
pub mod sgpr {
    pub use vgpu_isa::sgpr::*;

    pub const GENERAL: u8 = 102;

    /// Always zero.
    pub const ZERO: u8 = 128;
    /// Four pairs: the base and the limit of the LDS aperture, then of the scratch aperture.
    pub const APERTURES: u8 = 130;
    /// VCCZ, EXECZ and SCC, for the rare instruction that has one as an operand.
    pub const FLAGS: u8 = 138;
    /// EXEC, while DPP narrows it.
    pub const SAVED_EXEC: u8 = 142;
}

/// Fields of the MODE register.
pub mod mode {
    pub const DX10_CLAMP: u32 = 1 << 8;
    pub const IEEE: u32 = 1 << 9;
    pub const DEBUG_EN: u32 = 1 << 11;
    /// From here on, a bit for each exception of TRAPSTS's first nine says whether it traps.
    pub const EXCP_EN_SHIFT: u32 = 12;
    pub const EXCP_EN: u32 = 0x1ff << EXCP_EN_SHIFT;
    pub const ARITHMETIC_EXCP_EN: u32 = super::trapsts::ARITHMETIC << EXCP_EN_SHIFT;
    pub const ADDR_WATCH_EN: u32 = super::trapsts::ADDR_WATCH[0] << EXCP_EN_SHIFT;
    pub const TRAP_ON_END: u32 = 1 << 21;
    pub const FP16_OVFL: u32 = 1 << 23;
    pub const GPR_IDX_EN: u32 = 1 << 27;
    pub const VSKIP: u32 = 1 << 28;
    /// Where the three bits of the branch stack's pointer start.
    pub const CSP_SHIFT: u32 = 29;
    /// The fields that change how instructions are lowered.
    pub const LOWERED: u32 =
        0xff | DX10_CLAMP | IEEE | DEBUG_EN | ARITHMETIC_EXCP_EN | FP16_OVFL | GPR_IDX_EN | VSKIP;
}

/// Fields of the STATUS register.
pub mod status {
    pub const SCC: u32 = 1;
    pub const USER_PRIO_SHIFT: u32 = 3;
    pub const PRIV: u32 = 1 << 5;
    pub const TRAP_EN: u32 = 1 << 6;
    pub const EXECZ: u32 = 1 << 9;
    pub const VCCZ: u32 = 1 << 10;
    pub const IN_TG: u32 = 1 << 11;
    pub const IN_BARRIER: u32 = 1 << 12;
    pub const HALT: u32 = 1 << 13;
    pub const VALID: u32 = 1 << 16;
    pub const FATAL_HALT: u32 = 1 << 23;
    /// What the trap handler may write: both priorities, HALT, ECC_ERR, SKIP_EXPORT, the two
    /// conditional-debug bits and ALLOW_REPLAY.
    pub const WRITABLE: u32 = 0x1e | HALT | (0x76 << 16);
}

/// Fields of the TRAPSTS register.
pub mod trapsts {
    pub const INVALID: u32 = 1;
    pub const INPUT_DENORMAL: u32 = 1 << 1;
    pub const FLOAT_DIV0: u32 = 1 << 2;
    pub const OVERFLOW: u32 = 1 << 3;
    pub const UNDERFLOW: u32 = 1 << 4;
    pub const INEXACT: u32 = 1 << 5;
    pub const INT_DIV0: u32 = 1 << 6;
    pub const ARITHMETIC: u32 = 0x7f;
    pub const ADDR_WATCH: [u32; 4] = [1 << 7, 1 << 12, 1 << 13, 1 << 14];
    pub const MEM_VIOL: u32 = 1 << 8;
    pub const ILLEGAL_INST: u32 = 1 << 11;
    pub const HOST_TRAP: u32 = 1 << 22;
    pub const WAVE_START: u32 = 1 << 23;
    pub const WAVE_END: u32 = 1 << 24;
    pub const TRAP_AFTER_INST: u32 = 1 << 25;
    pub const XNACK_ERROR: u32 = 1 << 28;
}

/// Marks a trap's cause as the host's. The low byte of a cause is the trap's ID.
const HOST_TRAP: u16 = 1 << 8;

/// How a wave's vector registers are allocated, in the granules of RSRC1 and RSRC3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    granules: [u8; 2],
    pub isa: Isa,
}

impl Layout {
    pub fn from_granules(isa: Isa, vgprs: u8, accum_offset: u8) -> Self {
        let accum_offset = if isa.has_agprs() { accum_offset } else { 0 };
        Self {
            granules: [vgprs & 0x3f, accum_offset & 0x3f],
            isa,
        }
    }

    pub fn granules(self) -> [u8; 2] {
        self.granules
    }

    /// The number of registers, accumulation registers included.
    pub const fn vgprs(self) -> usize {
        (self.granules[0] as usize + 1) * (vgprs_per_simd(self.isa) / 64)
    }

    /// The register that is accumulation register 0.
    pub fn accum_offset(self) -> usize {
        match self.isa.has_agprs() {
            true => (usize::from(self.granules[1]) + 1) * 4,
            false => self.vgprs(),
        }
    }
}

/// The vector registers that the waves on one SIMD share.
pub const fn vgprs_per_simd(isa: Isa) -> usize {
    MAX_VGPRS >> !isa.has_agprs() as u32
}

/// Everything about a wave but its vector registers.
#[derive(Clone)]
pub struct Wave {
    /// Scalar registers, indexed as in [`sgpr`]. A pair may start at any `u8`.
    pub s: [u32; 257],
    pub scc: bool,
    pub pc: u64,
    pub mode: u32,
    /// The fields of STATUS that are stored. VALID is clear once the wave has ended.
    pub status: u32,
    pub trapsts: u32,
    pub ib_sts: u32,
    /// The round of the global barrier that the wave has joined, or zero.
    pub gws_round: u32,
    /// The cause of a trap that it takes before its next instruction.
    pub pending_trap: Option<u16>,
    /// It has not waited for memory since its last barrier.
    pub in_step: bool,
    /// Reads of shared memory since the state was last sampled.
    pub polls: u8,
    /// A hash of that sample.
    pub sample: u64,
}

impl Wave {
    pub const NEW: Self = Self {
        s: [0; 257],
        scc: false,
        pc: 0,
        mode: 0,
        status: status::VALID,
        trapsts: 0,
        ib_sts: 0,
        gws_round: 0,
        pending_trap: None,
        in_step: false,
        polls: 0,
        sample: 0,
    };

    #[inline(always)]
    pub fn get(&self, index: u8) -> u32 {
        self.s[usize::from(index)]
    }

    #[inline(always)]
    pub fn set(&mut self, index: u8, value: u32) {
        self.s[usize::from(index)] = value;
    }

    #[inline(always)]
    pub fn pair(&self, index: u8) -> u64 {
        let index = usize::from(index);
        u64::from(self.s[index]) | (u64::from(self.s[index + 1]) << 32)
    }

    #[inline(always)]
    pub fn set_pair(&mut self, index: u8, value: u64) {
        // In one store, from which the host can serve a later load of the pair.
        self.s[usize::from(index)..][..2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(sgpr::EXEC)
    }

    #[inline(always)]
    pub fn set_exec(&mut self, exec: u64) {
        self.set_pair(sgpr::EXEC, exec);
    }

    pub fn has(&self, status_bit: u32) -> bool {
        self.status & status_bit != 0
    }

    /// STATUS, with the fields that follow from other registers.
    pub fn read_status(&self) -> u32 {
        let derived = [
            (status::SCC, self.scc),
            (status::EXECZ, self.exec() == 0),
            (status::VCCZ, self.pair(sgpr::VCC) == 0),
        ];
        let set = derived.iter().filter(|(_, is_set)| *is_set);
        set.fold(self.status, |all, (bit, _)| all | bit)
    }

    /// The instruction that it is at. For a wave at a barrier, that is the barrier.
    pub fn position(&self) -> u64 {
        match self.has(status::IN_BARRIER) {
            true => self.pc.wrapping_sub(4) & PC_MASK,
            false => self.pc,
        }
    }

    /// Whether the wave can execute. HALT takes effect only outside the trap handler.
    pub fn is_runnable(&self) -> bool {
        let halted = self.has(status::HALT) && !self.has(status::PRIV);
        self.has(status::VALID) && !halted && !self.has(status::IN_BARRIER | status::FATAL_HALT)
    }

    /// Makes the apertures of `context` readable as operands.
    pub fn load_apertures(&mut self, context: &Context) {
        let bases = [context.sh_mem_bases >> 16, context.sh_mem_bases & 0xffff];
        for (base, index) in bases
            .into_iter()
            .zip([sgpr::APERTURES, sgpr::APERTURES + 4])
        {
            self.set_pair(index, u64::from(base) << 48);
            self.set_pair(index + 2, (u64::from(base) << 48) | u64::from(u32::MAX));
        }
    }

    /// Enters the trap handler with the current PC and `cause` in ttmp0-1, if there is a handler
    /// and the wave is not in it already.
    pub fn enter_trap(&mut self, context: &Context, cause: u16) -> bool {
        let Some(tba) = context.tba.filter(|_| !self.has(status::PRIV)) else {
            return false;
        };
        self.set_pair(sgpr::TTMP0, self.pc | (u64::from(cause) << 48));
        self.status |= status::PRIV;
        self.pc = tba & PC_MASK;
        true
    }

    /// Has the wave trap once its instruction is complete, unless that is the handler's.
    pub fn request_trap(&mut self) {
        if !self.has(status::PRIV) {
            self.pending_trap = Some(0);
        }
    }

    /// Has the wave trap for the host before its next instruction.
    pub fn host_trap(&mut self, id: u8) {
        self.pending_trap.get_or_insert(HOST_TRAP | u16::from(id));
    }

    /// Enters the handler for the pending trap, if the wave can do that now.
    #[inline]
    pub fn take_pending_trap(&mut self, context: &Context, isa: Isa) {
        let is_free = |wave: &Self| wave.is_runnable() && !wave.has(status::PRIV);
        if let Some(cause) = self.pending_trap.filter(|_| is_free(self)) {
            self.pending_trap = None;
            if cause & HOST_TRAP != 0 && isa.has_trap_causes() {
                self.trapsts |= trapsts::HOST_TRAP;
            }
            self.enter_trap(context, cause);
        }
    }

    /// Records an exception and enters the trap handler. Returns false, with the wave halted for
    /// good, if it cannot.
    pub fn raise(&mut self, context: &Context, trapsts_bits: u32) -> bool {
        self.trapsts |= trapsts_bits;
        let trapped = self.enter_trap(context, 0);
        if !trapped {
            self.status |= status::FATAL_HALT;
        }
        trapped
    }
}
