// SPDX-License-Identifier: GPL-2.0

//! A workgroup: its waves, their LDS, and their barrier.

use crate::vreg::Vreg;
use crate::wave::{status, Layout, Wave};
use crate::{Context, LaunchError, Placement, Program};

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
}

impl Workgroup {
    /// Launches a workgroup, with zeroed registers and LDS.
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
            program.start_wave(wave, &vgprs[0], at, index, count);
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
        };
        group.clear(waves, layout, lds, placement);
        group
    }

    fn clear(&mut self, waves: usize, layout: Layout, lds: usize, placement: Placement) {
        fn refill<T>(items: &mut Vec<T>, count: usize, blank: impl Fn() -> T) {
            items.clear();
            items.resize_with(count, blank);
        }
        refill(&mut self.waves, waves, || Wave::NEW);
        refill(&mut self.vgprs, waves * layout.vgprs(), Vreg::default);
        refill(&mut self.lds, lds, || 0);
        (self.layout, self.placement) = (layout, placement);
        self.next = 0;
    }

    /// What the workgroup was launched with. After a restore the values are the guest's to choose.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The number of waves that it was launched with.
    pub fn waves(&self) -> usize {
        self.waves.len()
    }

    pub(crate) fn has_ended(&self) -> bool {
        !self.waves.iter().any(|wave| wave.has(status::VALID))
    }

    /// Picks the wave that runs next, opening the barrier if every wave still alive is at it.
    #[inline]
    pub(crate) fn choose_wave(&mut self) -> Option<usize> {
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
        let can_run = |&at: &usize| self.waves[at].is_runnable() && self.stalled >> at & 1 == 0;
        (self.next..self.waves.len())
            .chain(0..self.next)
            .find(can_run)
    }

    /// HW_ID: waves are dealt to the four SIMDs in turn.
    pub(crate) fn hw_id(&self, wave: usize, context: &Context) -> u32 {
        const ME_1: u32 = 1 << 30;
        let (slot, simd) = (wave as u32 / 4, wave as u32 % 4);
        let compute_unit = u32::from(self.placement.compute_unit & 0xf);
        slot | (simd << 4) | (compute_unit << 8) | (u32::from(context.vmid & 0xf) << 20) | ME_1
    }
}
