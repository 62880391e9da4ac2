// SPDX-License-Identifier: GPL-2.0

//! A workgroup: its waves, their LDS, and their barrier.

use crate::vreg::Vreg;
use crate::wave::{status, Layout, Wave};
use crate::{Incident, LaunchError, Placement, Program};
use fastrand::Rng;

/// A workgroup in flight. It refers to nothing else, so any thread may run it next.
pub struct Workgroup {
    pub(crate) waves: Vec<Wave>,
    /// The vector registers of each wave in turn.
    pub(crate) vgprs: Vec<Vreg>,
    pub(crate) lds: Vec<u8>,
    pub(crate) layout: Layout,
    pub(crate) placement: Placement,
    /// The wave that is first in line.
    pub(crate) next: usize,
    /// A bit for each wave that waits for a page, until this run ends.
    pub(crate) stalled: u64,
    /// Picks the waves, if they do not go in turn.
    pub(crate) random: Option<Rng>,
    pub(crate) incident: Option<Incident>,
    /// No core has had it yet.
    pub(crate) is_new: bool,
}

/// What each dword of a new workgroup's registers and LDS holds, so that a read of it shows. As a
/// float it is finite, because silicon lets a kernel get away with zero times what was there.
pub const POISON: u32 = 0x5a5a_5a5a;

/// What a wave that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaveState {
    /// It can execute.
    Running,
    /// It waits for the others of its workgroup.
    AtBarrier,
    /// It waits for the driver to map a page.
    Stalled,
    /// It has stopped for good, or for a debugger.
    Halted,
}

impl Workgroup {
    /// Launches a workgroup, with [`POISON`] in its registers and LDS.
    pub fn new(program: &Program, placement: &Placement) -> Result<Self, LaunchError> {
        let mut group = Self::blank(0, program.layout(), 0, *placement);
        group.relaunch(program, placement).map(|()| group)
    }

    /// Like [`Workgroup::new`], in the memory of this one. After an error it is unchanged.
    pub fn relaunch(&mut self, program: &Program, at: &Placement) -> Result<(), LaunchError> {
        let count = program.waves(at.size)?;
        self.clear(count, program.layout(), program.lds_bytes(), *at);
        let registers = self.vgprs.chunks(self.layout.vgprs());
        for (index, (wave, vgprs)) in self.waves.iter_mut().zip(registers).enumerate() {
            program.start_wave(wave, vgprs, at, index, count);
        }
        Ok(())
    }

    pub(crate) fn blank(waves: usize, layout: Layout, lds: usize, placement: Placement) -> Self {
        let mut group = Self {
            waves: Vec::new(),
            vgprs: Vec::new(),
            lds: Vec::new(),
            layout,
            placement,
            next: 0,
            stalled: 0,
            random: None,
            incident: None,
            is_new: true,
        };
        group.clear(waves, layout, lds, placement);
        group
    }

    fn clear(&mut self, waves: usize, layout: Layout, lds: usize, placement: Placement) {
        self.waves.resize(waves, Wave::NEW);
        self.waves.iter_mut().for_each(|wave| *wave = Wave::NEW);
        (self.vgprs).resize_with(waves * layout.vgprs(), Vreg::default);
        self.vgprs.iter().for_each(|register| register.fill(POISON));
        self.lds.resize(lds, 0);
        self.lds.fill(POISON as u8);
        (self.layout, self.placement) = (layout, placement);
        (self.next, self.is_new) = (0, true);
    }

    /// What the workgroup was launched with. After a restore the values are the guest's to choose.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The number of waves that it was launched with.
    pub fn waves(&self) -> usize {
        self.waves.len()
    }

    /// Has its waves take short turns, in an order that depends on `seed` alone.
    pub fn shuffle(&mut self, seed: u64) {
        self.random = Some(Rng::with_seed(seed));
    }

    /// Whether it has yet to execute its first instruction.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Has each wave trap before its next instruction, with this ID.
    pub fn host_trap(&mut self, id: u8) {
        self.waves.iter_mut().for_each(|wave| wave.host_trap(id));
    }

    /// The last incident, once.
    pub fn take_incident(&mut self) -> Option<Incident> {
        self.incident.take()
    }

    /// Where each wave that has not ended is. One at a barrier is at that instruction.
    pub fn positions(&self) -> impl Iterator<Item = (u64, WaveState)> + '_ {
        let alive = |(_, wave): &(usize, &Wave)| wave.has(status::VALID);
        (self.waves.iter().enumerate().filter(alive)).map(|(index, wave)| match wave {
            _ if wave.has(status::IN_BARRIER) => (wave.position(), WaveState::AtBarrier),
            _ if !wave.is_runnable() => (wave.pc, WaveState::Halted),
            _ if (self.stalled >> index) & 1 != 0 => (wave.pc, WaveState::Stalled),
            _ => (wave.pc, WaveState::Running),
        })
    }

    pub(crate) fn has_ended(&self) -> bool {
        !self.waves.iter().any(|wave| wave.has(status::VALID))
    }

    /// Picks the wave that runs next, opening the barrier if every wave still alive is at it.
    #[inline]
    pub(crate) fn choose_wave(&mut self) -> Option<usize> {
        if let Some(random) = &mut self.random {
            self.next = random.usize(..self.waves.len());
        }
        self.next_runnable().or_else(|| {
            let arrived = |wave: &Wave| wave.has(status::IN_BARRIER) || !wave.has(status::VALID);
            self.waves.iter().all(arrived).then_some(())?;
            self.waves
                .iter_mut()
                .for_each(|wave| wave.status &= !status::IN_BARRIER);
            self.next_runnable()
        })
    }

    #[inline]
    fn next_runnable(&self) -> Option<usize> {
        (self.next..self.waves.len())
            .chain(0..self.next)
            .find(|&index| self.can_run(index))
    }

    #[inline]
    pub(crate) fn can_run(&self, index: usize) -> bool {
        self.waves[index].is_runnable() && (self.stalled >> index) & 1 == 0
    }

    /// HW_ID: waves are dealt to the four SIMDs in turn.
    pub(crate) fn hw_id(&self, wave: usize, vmid: u8) -> u32 {
        const ME_1: u32 = 1 << 30;
        let (slot, simd) = (wave as u32 / 4, wave as u32 % 4);
        let unit = u32::from(self.placement.compute_unit);
        let place = (simd << 4) | ((unit & 0xf) << 8) | (((unit >> 4) & 7) << 13);
        slot | place | (u32::from(vmid & 0xf) << 20) | ME_1
    }
}
