// SPDX-License-Identifier: GPL-2.0

//! Steps that change the flow of a wave or its hardware registers.

use super::bits;
use crate::machine::{Event, Flow, Machine};
use crate::step::Step;
use crate::wave::{mode, sgpr, status, trapsts, Wave};
use crate::Message;
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};

/// Jumps to the first source if `condition` holds.
#[inline(always)]
pub fn branch(m: &mut Machine<'_>, step: &Step, condition: fn(&Wave) -> bool) -> Flow {
    if !condition(m.wave) {
        return Flow::Next;
    }
    m.wave.pc = m.scalar_pair(step.src[0]);
    Flow::Jump
}

pub fn jump(m: &mut Machine<'_>, step: &Step) -> Flow {
    branch(m, step, |_| true)
}

/// Jumps to the first source and saves the second, the return address.
pub fn call(m: &mut Machine<'_>, step: &Step) -> Flow {
    let flow = jump(m, step);
    m.wave.set_pair(step.scalar_dst, m.scalar_pair(step.src[1]));
    flow
}

/// Leaves the trap handler, which ends the turn.
pub fn rfe(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.wave.status &= !status::PRIV;
    m.quantum = 0;
    jump(m, step)
}

/// Combines the source with EXEC, and saves the old mask, or the new one if `WRITE_NEW`.
#[inline(always)]
pub fn saveexec<const WRITE_NEW: bool>(
    m: &mut Machine<'_>,
    step: &Step,
    combine: fn(u64, u64) -> u64,
) -> Flow {
    let old = m.wave.exec();
    let new = combine(m.scalar_pair(step.src[0]), old);
    m.wave
        .set_pair(step.scalar_dst, if WRITE_NEW { new } else { old });
    m.wave.set_exec(new);
    m.wave.scc = new != 0;
    Flow::Next
}

/// Copies `immediate` registers, with M0 added to the destination if `TO`, else to the source.
/// From the trap temporaries on, a source is s0 and a destination is dropped.
pub fn movrel<const TO: bool>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let words = step.immediate as u8;
    let relative = |base: u8| {
        let index = u8::try_from(m.wave.get(sgpr::M0)).ok()?.checked_add(base)?;
        (index <= sgpr::TTMP0 - words).then_some(index)
    };
    let (dst, value) = match TO {
        true => (relative(step.scalar_dst), m.scalar_pair(step.src[0])),
        false => (
            Some(step.scalar_dst),
            m.wave.pair(relative(step.scalar_src).unwrap_or(0)),
        ),
    };
    match dst {
        Some(dst) if words == 1 => m.wave.set(dst, value as u32),
        Some(dst) => m.wave.set_pair(dst, value),
        None => {}
    }
    Flow::Next
}

/// Makes VCCZ, EXECZ and SCC readable as operands.
pub fn expose_flags(m: &mut Machine<'_>, _: &Step) -> Flow {
    let flags = [m.wave.pair(sgpr::VCC) == 0, m.wave.exec() == 0, m.wave.scc];
    for (index, flag) in (sgpr::FLAGS..).zip(flags) {
        m.wave.set(index, flag.into());
    }
    Flow::Next
}

pub fn endpgm(m: &mut Machine<'_>, _: &Step) -> Flow {
    let traps = m.wave.mode & mode::TRAP_ON_END != 0 && m.layout.isa.has_trap_causes();
    if traps
        && m.wave.trapsts & trapsts::WAVE_END == 0
        && m.context.tba.is_some()
        && !m.wave.has(status::PRIV)
    {
        m.wave.trapsts |= trapsts::WAVE_END;
        return m.abort(Event::Trap(0));
    }
    m.wave.status &= !status::VALID;
    m.pause(Event::Yield)
}

pub fn barrier(m: &mut Machine<'_>, _: &Step) -> Flow {
    m.wave.status |= status::IN_BARRIER;
    m.wave.in_step = true;
    m.pause(Event::Yield)
}

/// Waves leave a barrier together and memory is slow, so all get as far as their first load before
/// any has its answer. RCCL, for one, overwrites LDS in that belief.
pub fn await_memory(m: &mut Machine<'_>, _: &Step) -> Flow {
    match std::mem::take(&mut m.wave.in_step) {
        true => m.pause(Event::Yield),
        false => Flow::Next,
    }
}

/// Replaces the bits of STATUS in the first source by those in `immediate`.
pub fn set_status(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.wave.status = bits::select(
        m.scalar(step.src[0][0]),
        step.immediate as u32,
        m.wave.status,
    );
    if m.wave.is_runnable() {
        Flow::Next
    } else {
        m.pause(Event::Yield)
    }
}

/// Without a handler, and inside it, a trap does nothing.
pub fn trap(m: &mut Machine<'_>, step: &Step) -> Flow {
    if m.context.tba.is_none() || m.wave.has(status::PRIV) {
        return Flow::Next;
    }
    m.abort(Event::Trap(step.immediate as u8))
}

/// Refuses the instruction whose words are the first source.
pub fn illegal(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.abort(Event::Illegal(step.src[0].map(|word| word.constant)))
}

/// Sends an interrupt, and halts if `immediate` is HALT.
pub fn send_interrupt(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.global.bus.interrupt(Message {
        data: m.wave.get(sgpr::M0) & 0xff_ffff,
        privileged: m.wave.has(status::PRIV),
        wave: m.index as u8,
    });
    m.wave.status |= step.immediate as u32;
    m.pause(Event::Interrupt)
}

pub fn get_doorbell(m: &mut Machine<'_>, _: &Step) -> Flow {
    m.wave.set(sgpr::EXEC, m.context.doorbell_id & 0xfff);
    Flow::Next
}

/// Follows a read that other agents' writes are meant to reach. A wave whose registers are the
/// same after many of these is spinning until memory changes, and gives way.
pub fn detect_spin(m: &mut Machine<'_>, step: &Step) -> Flow {
    /// A multiple of the number of such reads in most loops.
    const PERIOD: u8 = 24;

    m.wave.polls = (m.wave.polls + 1) % PERIOD;
    if m.wave.polls != 0 {
        return Flow::Next;
    }
    let mut hasher = FxHasher::default();
    (step.start, &m.wave.s[..sgpr::COUNT]).hash(&mut hasher);
    m.vgprs
        .iter()
        .for_each(|register| register.get().hash(&mut hasher));
    m.quantum -= m.vgprs.len() as i32;
    let previous = std::mem::replace(&mut m.wave.sample, hasher.finish());
    if previous == m.wave.sample {
        m.pause(Event::Sleep)
    } else {
        Flow::Next
    }
}

/// Turns register indexing on, for the operands in `immediate` and with the source as the index.
pub fn gpr_idx_on(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.wave.mode |= mode::GPR_IDX_EN;
    gpr_idx_mode(m, step);
    gpr_idx_idx(m, step)
}

pub fn gpr_idx_idx(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.wave.set(
        sgpr::M0,
        bits::select(0xff, m.scalar(step.src[0][0]), m.wave.get(sgpr::M0)),
    );
    Flow::Next
}

pub fn gpr_idx_mode(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.wave.set(
        sgpr::M0,
        bits::select(0xf000, (step.immediate as u32) << 12, m.wave.get(sgpr::M0)),
    );
    Flow::Next
}

pub fn gpr_idx_off(m: &mut Machine<'_>, _: &Step) -> Flow {
    m.wave.mode &= !mode::GPR_IDX_EN;
    Flow::Next
}

pub fn set_vskip(m: &mut Machine<'_>, step: &Step) -> Flow {
    let skip = m
        .scalar(step.src[0][0])
        .wrapping_shr(m.scalar(step.src[1][0]))
        & 1;
    m.wave.mode = bits::select(mode::VSKIP, skip.wrapping_neg(), m.wave.mode);
    Flow::Next
}

mod hwreg {
    pub const MODE: u32 = 1;
    pub const STATUS: u32 = 2;
    pub const TRAPSTS: u32 = 3;
    pub const HW_ID: u32 = 4;
    pub const GPR_ALLOC: u32 = 5;
    pub const LDS_ALLOC: u32 = 6;
    pub const IB_STS: u32 = 7;
    pub const SH_MEM_BASES: u32 = 15;
    pub const TBA_LO: u32 = 16;
    pub const TBA_HI: u32 = 17;
    pub const TMA_LO: u32 = 18;
    pub const TMA_HI: u32 = 19;
    pub const XCC_ID: u32 = 20;
}

/// The register, offset and mask of `s_getreg` and `s_setreg`: `immediate`, and the second source.
fn hwreg_field(step: &Step) -> (u32, u32, u32) {
    let mask = step.src[1][0].constant;
    (step.immediate as u32, mask.trailing_zeros(), mask)
}

pub fn getreg(m: &mut Machine<'_>, step: &Step) -> Flow {
    /// Every wave has all scalar registers: seven granules of sixteen.
    const SGPR_SIZE: u32 = 6;

    let (register, offset, mask) = hwreg_field(step);
    let [vgprs, accum_offset] = m.layout.granules().map(u32::from);
    let (tba, tma) = (m.context.tba.unwrap_or(0) >> 8, m.context.tma >> 8);
    let value = match register {
        hwreg::MODE => m.wave.mode,
        hwreg::STATUS => m.wave.read_status() | m.context.tba.map_or(0, |_| status::TRAP_EN),
        hwreg::TRAPSTS => m.wave.trapsts,
        hwreg::HW_ID => m.hw_id,
        hwreg::GPR_ALLOC if !m.layout.isa.has_agprs() => (vgprs << 8) | (SGPR_SIZE << 24),
        hwreg::GPR_ALLOC => (vgprs << 6) | (accum_offset << 12) | (SGPR_SIZE << 24),
        hwreg::LDS_ALLOC => (m.lds.0.len() as u32 / 256) << 12,
        hwreg::IB_STS => m.wave.ib_sts,
        hwreg::SH_MEM_BASES => m.context.sh_mem_bases,
        hwreg::TBA_LO => tba as u32,
        hwreg::TBA_HI => (tba >> 32) as u8 as u32,
        hwreg::TMA_LO => tma as u32,
        hwreg::TMA_HI => (tma >> 32) as u8 as u32,
        hwreg::XCC_ID => m.context.xcc.into(),
        _ => 0,
    };
    m.wave.set(step.scalar_dst, (value & mask) >> offset);
    Flow::Next
}

/// Writes to read-only registers and fields are ignored.
pub fn setreg(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (register, offset, mask) = hwreg_field(step);
    let value = m.scalar(step.src[0][0]) << offset;
    let wave = &mut *m.wave;
    match register {
        hwreg::MODE => wave.mode = bits::select(mask, value, wave.mode),
        hwreg::TRAPSTS => wave.trapsts = bits::select(mask, value, wave.trapsts),
        hwreg::STATUS if wave.has(status::PRIV) => {
            wave.status = bits::select(mask & status::WRITABLE, value, wave.status);
            wave.scc = bits::select(mask, value, wave.scc.into()) & status::SCC != 0;
        }
        hwreg::IB_STS if wave.has(status::PRIV) => {
            wave.ib_sts = bits::select(mask, value, wave.ib_sts)
        }
        _ => {}
    }
    Flow::Next
}
