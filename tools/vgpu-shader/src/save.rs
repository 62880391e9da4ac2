// SPDX-License-Identifier: GPL-2.0

//! Saves waves in AMD's layout, which debuggers read and edit, and restores them.
//!
//! The control stack has a word for each wave, and one for their size whenever that changes. The
//! waves lie downwards from the end of the state, in the order of the stack. From the top, each has
//! a gap, its workgroup's LDS if it is the first, then its trap temporaries, hardware registers,
//! scalar registers and vector registers. Only what is in the gap is the model's own.

use crate::launch::{check_resources, LDS_GRANULE, MAX_LDS_BYTES};
use crate::vreg::{Vreg, LANES};
use crate::wave::{mode, sgpr, status, vgprs_per_simd, Layout, Wave, PC_MASK};
use crate::{LaunchError, Placement, Program, Workgroup};
use std::fmt;
use vgpu_isa::Isa;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// What user space provides in a context save area for each compute unit. Any one workgroup fits,
/// as does any set of up to 32 waves whose registers and LDS fit a compute unit.
pub const fn save_area_bytes_per_cu(isa: Isa) -> usize {
    4 * vgprs_per_simd(isa) * size_of::<Vreg>() + MAX_LDS_BYTES + 0x5000
}

/// Every wave has all scalar registers. VCC and its like are among them, at their operand numbers.
const SGPRS: usize = 112;
const TTMPS: usize = 16;

/// The fields of the control stack's words, which are those of COMPUTE_RELAUNCH.
mod relaunch {
    pub const IS_STATE: u32 = 1 << 31;
    pub const SGPRS_SHIFT: u32 = 6;
    pub const LDS_SHIFT: u32 = 9;
    pub const ACCUM_OFFSET_SHIFT: u32 = 24;

    /// The scratch slot within the shader engine, whose number follows.
    pub const SLOT_BITS: u32 = 9;
    pub const SLOT_AND_ENGINE: u32 = 0xfff;
    pub const HAS_SCRATCH: u32 = 1 << 15;
    pub const LAST_WAVE: u32 = 1 << 16;
    pub const FIRST_WAVE: u32 = 1 << 17;
}

/// What lies between a wave's vector registers and the LDS.
#[derive(FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
struct Registers {
    sgprs: [u32; SGPRS],
    m0: u32,
    pc: [u32; 2],
    exec: [u32; 2],
    status: u32,
    trapsts: u32,
    xnack_mask: [u32; 2],
    mode: u32,
    unused: [u32; 6],
    ttmps: [u32; TTMPS],
}

/// What hardware keeps elsewhere, or has no need of.
#[derive(FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
struct Gap {
    /// The wave's place among those that its workgroup was launched with, and their number.
    index: u32,
    waves: u32,
    /// The bits of STATUS that no handler can restore.
    status: u32,
    is_step_pending: u32,
    ib_sts: u32,
    gws_round: u32,
    packet: u32,
    next_wave: u16,
    is_new: u16,
    id: [u32; 3],
    size: [u32; 3],
    scratch_offset: u32,
    first_slot: u16,
    compute_unit: u16,
}

const fn words<T>() -> usize {
    size_of::<T>() / 4
}

const fn wave_words(layout: Layout) -> usize {
    LANES * layout.vgprs() + words::<Registers>() + words::<Gap>()
}

/// What the command processor knows a workgroup by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seat {
    /// Which of the packets in flight it belongs to.
    pub packet: u32,
    /// The scratch slot of its wave 0. The others follow.
    pub first_slot: u32,
    /// How many of those each shader engine has, or zero if its waves use none.
    pub scratch_slots_per_engine: u32,
}

impl Seat {
    /// The fields of the control stack by which a debugger finds a wave's scratch memory.
    fn scratch_fields(self, wave: usize) -> u32 {
        use relaunch::*;
        let slot = self.first_slot + wave as u32;
        match self.scratch_slots_per_engine {
            0 => slot & SLOT_AND_ENGINE,
            count => {
                ((slot % count) | ((slot / count) << SLOT_BITS)) & SLOT_AND_ENGINE | HAS_SCRATCH
            }
        }
    }
}

/// The words do not describe workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreError {
    /// The waves do not add up to the state.
    Size,
    /// The waves do not form workgroups.
    Order,
    /// A workgroup would not fit a compute unit.
    Resources(LaunchError),
}

impl fmt::Display for RestoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Size => f.write_str("their size is not what the control stack says"),
            Self::Order => f.write_str("they do not form workgroups"),
            Self::Resources(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for RestoreError {}

impl Program {
    /// The most bytes of state that a workgroup of `size` work-items takes.
    pub fn saved_bytes(&self, size: [u32; 3]) -> Result<usize, LaunchError> {
        Ok(4 * self.waves(size)? * wave_words(self.layout()) + self.lds_bytes())
    }
}

impl Workgroup {
    /// The bytes of state that it takes while none of its waves has ended.
    pub fn saved_bytes(&self) -> usize {
        4 * self.waves.len() * wave_words(self.layout) + self.lds.len()
    }

    fn alive(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        (0..self.waves.len()).filter(|&index| self.waves[index].has(status::VALID))
    }

    fn vgprs_of(&self, index: usize) -> &[Vreg] {
        &self.vgprs[index * self.layout.vgprs()..][..self.layout.vgprs()]
    }

    fn state_word(&self) -> u32 {
        use relaunch::*;
        let [vgprs, accum_offset] = self.layout.granules().map(u32::from);
        IS_STATE
            | vgprs
            | ((SGPRS as u32 / 16) << SGPRS_SHIFT)
            | (((self.lds.len() / LDS_GRANULE) as u32) << LDS_SHIFT)
            | (accum_offset << ACCUM_OFFSET_SHIFT)
    }

    fn gap(&self, index: usize, seat: Seat) -> Gap {
        let (wave, at) = (&self.waves[index], &self.placement);
        Gap {
            index: index as u32,
            waves: self.waves.len() as u32,
            status: wave.status & (status::PRIV | status::FATAL_HALT),
            is_step_pending: (wave.pending_trap == Some(0) && !wave.has(status::IN_BARRIER)).into(),
            ib_sts: wave.ib_sts,
            gws_round: wave.gws_round,
            packet: seat.packet,
            next_wave: self.next as u16,
            is_new: self.is_new.into(),
            id: at.id,
            size: at.size,
            scratch_offset: at.scratch_offset,
            first_slot: seat.first_slot as u16,
            compute_unit: at.compute_unit.into(),
        }
    }
}

impl Registers {
    /// As the trap handler sees them. A wave at a barrier will come to it again.
    fn of(wave: &Wave) -> Self {
        let pair = |index: u8| [wave.get(index), wave.get(index + 1)];
        let pc = wave.position();
        let mut registers = Self {
            m0: wave.get(sgpr::M0),
            pc: [pc as u32, (pc >> 32) as u32],
            exec: pair(sgpr::EXEC),
            status: (wave.read_status() | status::PRIV | status::TRAP_EN) & !status::IN_BARRIER,
            trapsts: wave.trapsts,
            xnack_mask: pair(sgpr::XNACK_MASK),
            mode: wave.mode,
            ..Self::new_zeroed()
        };
        let (named, ttmps) = wave.s.split_at(sgpr::TTMP0.into());
        registers.sgprs[..named.len()].copy_from_slice(named);
        registers.ttmps.copy_from_slice(&ttmps[..TTMPS]);
        registers
    }

    fn wave(&self, gap: &Gap) -> Wave {
        let join = |[low, high]: [u32; 2]| u64::from(low) | (u64::from(high) << 32);
        let is_stepping = gap.is_step_pending != 0 && self.mode & mode::DEBUG_EN != 0;
        let mut wave = Wave {
            pc: join(self.pc) & PC_MASK,
            scc: self.status & status::SCC != 0,
            mode: self.mode,
            status: status::VALID
                | (self.status & status::WRITABLE)
                | (gap.status & (status::PRIV | status::FATAL_HALT))
                | if gap.waves > 1 { status::IN_TG } else { 0 },
            trapsts: self.trapsts,
            ib_sts: gap.ib_sts,
            gws_round: gap.gws_round,
            pending_trap: is_stepping.then_some(0),
            in_step: true,
            ..Wave::NEW
        };
        let (named, ttmps) = wave.s.split_at_mut(sgpr::TTMP0.into());
        named.copy_from_slice(&self.sgprs[..named.len()]);
        ttmps[..TTMPS].copy_from_slice(&self.ttmps);
        wave.set(sgpr::M0, self.m0);
        wave.set_exec(join(self.exec));
        wave.set_pair(sgpr::XNACK_MASK, join(self.xnack_mask));
        wave
    }
}

/// Workgroups off the hardware. Both parts may hold anything.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct SavedWaves {
    /// The control stack, upwards, without the two words that it starts with.
    pub stack: Vec<u32>,
    /// The part of the save area that is in use.
    pub state: Vec<u32>,
}

impl SavedWaves {
    /// Saves the waves that have not ended.
    pub fn new(groups: &[(Seat, &Workgroup)]) -> Self {
        let (mut stack, mut state_word) = (Vec::new(), 0);
        for (seat, group) in groups {
            let (first, last) = (group.alive().next(), group.alive().next_back());
            if std::mem::replace(&mut state_word, group.state_word()) != state_word {
                stack.push(state_word);
            }
            stack.extend(group.alive().map(|index| {
                let flag = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
                seat.scratch_fields(index)
                    | flag(Some(index) == first, relaunch::FIRST_WAVE)
                    | flag(Some(index) == last, relaunch::LAST_WAVE)
            }));
        }

        let bytes: usize = groups.iter().map(|(_, group)| group.saved_bytes()).sum();
        let mut state = Vec::with_capacity(bytes / 4);
        for &(seat, group) in groups.iter().rev() {
            for index in group.alive().rev() {
                for register in group.vgprs_of(index) {
                    state.extend_from_slice(&register.get());
                }
                append(&mut state, Registers::of(&group.waves[index]).as_bytes());
                if group.alive().next() == Some(index) {
                    append(&mut state, &group.lds);
                }
                append(&mut state, group.gap(index, seat).as_bytes());
            }
        }
        Self { stack, state }
    }

    /// The workgroups, with whatever has been changed in their waves. Their dispatches know of their
    /// scratch memory, so their seats do not.
    pub fn restore(&self, isa: Isa) -> Result<Vec<(Seat, Workgroup)>, RestoreError> {
        use relaunch::*;
        let (mut groups, mut open) = (Vec::new(), None);
        let (mut state, mut state_word) = (self.state.as_slice(), 0);
        for &word in &self.stack {
            if word & IS_STATE != 0 {
                state_word = word;
                continue;
            }
            let gap: &Gap = take_struct(&mut state)?;
            let (seat, mut group) = match (open.take(), word & FIRST_WAVE != 0) {
                (None, true) => begin_workgroup(isa, state_word, gap, &mut state)?,
                (Some(begun), false) => begun,
                _ => return Err(RestoreError::Order),
            };
            let index = gap.index as usize;
            let wave = (group.waves.get_mut(index)).filter(|wave| !wave.has(status::VALID));
            *wave.ok_or(RestoreError::Order)? = take_struct::<Registers>(&mut state)?.wave(gap);
            for register in group.vgprs_of(index).iter().rev() {
                register.set(*take_struct(&mut state)?);
            }
            match word & LAST_WAVE {
                0 => open = Some((seat, group)),
                _ => groups.push((seat, group)),
            }
        }
        match (open, state) {
            (None, []) => Ok(groups),
            (Some(_), _) => Err(RestoreError::Order),
            _ => Err(RestoreError::Size),
        }
    }
}

/// Makes a workgroup that has its LDS and no wave yet, from the words of its first wave.
fn begin_workgroup(
    isa: Isa,
    state_word: u32,
    gap: &Gap,
    state: &mut &[u32],
) -> Result<(Seat, Workgroup), RestoreError> {
    use relaunch::*;
    let layout = Layout::from_granules(
        isa,
        state_word as u8,
        (state_word >> ACCUM_OFFSET_SHIFT) as u8,
    );
    let lds_bytes = usize::from((state_word >> LDS_SHIFT) as u8) * LDS_GRANULE;
    check_resources(gap.waves as usize, layout, lds_bytes).map_err(RestoreError::Resources)?;
    let placement = Placement {
        id: gap.id,
        size: gap.size,
        scratch_offset: gap.scratch_offset,
        compute_unit: gap.compute_unit as u8,
    };
    let mut group = Workgroup::blank(gap.waves as usize, layout, 0, placement);
    group.waves.iter_mut().for_each(|wave| wave.status = 0);
    group.lds = take(state, lds_bytes / 4)?.as_bytes().into();
    group.next = usize::from(gap.next_wave) % gap.waves as usize;
    group.is_new = gap.is_new != 0;
    let seat = Seat {
        packet: gap.packet,
        first_slot: gap.first_slot.into(),
        scratch_slots_per_engine: 0,
    };
    Ok((seat, group))
}

fn append(state: &mut Vec<u32>, bytes: &[u8]) {
    let start = state.len();
    state.resize(start + bytes.len() / 4, 0);
    state[start..].as_mut_bytes().copy_from_slice(bytes);
}

/// Takes `count` words off the top.
fn take<'a>(state: &mut &'a [u32], count: usize) -> Result<&'a [u32], RestoreError> {
    let (rest, top) = state.split_at(state.len().checked_sub(count).ok_or(RestoreError::Size)?);
    *state = rest;
    Ok(top)
}

fn take_struct<'a, T>(state: &mut &'a [u32]) -> Result<&'a T, RestoreError>
where
    T: FromBytes + Immutable + KnownLayout,
{
    T::ref_from_bytes(take(state, words::<T>())?.as_bytes()).or(Err(RestoreError::Size))
}
