// SPDX-License-Identifier: GPL-2.0

//! Barriers and fences.

use super::{first_lane, View, Watcher};
use crate::findings::{Spot, Story};
use crate::history::{Kind, Record};
use crate::sites::Site;
use vgpu_isa::{Class, Inst, Isa, MemoryOp};
use vgpu_report::Rule;

/// A wave's time stops here, after days.
pub const LAST_TIME: u32 = u32::MAX - 1;

/// The times of the history up to which a wave knows what has been published.
#[derive(Clone, Copy)]
pub struct Knowledge {
    /// For accesses that go past the first cache,
    pub coherent: u64,
    /// and for those that may hit in it. Only a fence makes them catch up.
    pub cached: u64,
    /// It has read a word coherently,
    pub has_read: bool,
    /// and there has been a fence since.
    pub has_acquired: bool,
    /// The barriers since its last fence.
    barriers: u8,
}

impl Knowledge {
    pub fn new(known: u64) -> Self {
        Self {
            coherent: known,
            cached: known,
            has_read: false,
            has_acquired: false,
            barriers: u8::MAX,
        }
    }

    pub fn read(&mut self, now: u64) {
        (self.coherent, self.has_read) = (now, true);
    }

    pub fn fence(&mut self) {
        (self.cached, self.has_acquired) = (self.coherent, self.has_read);
        self.barriers = 0;
    }

    /// Without global wave sync, ROCm's grid barrier is a fence, a barrier, atomics in one wave and
    /// another barrier. It counts on the cache still being empty at that.
    fn pass_barrier(mut self, isa: Isa) -> Self {
        if self.barriers == 1 && isa.has_cache_scopes() {
            (self.cached, self.has_acquired) = (self.coherent, self.has_read);
        }
        self.barriers = self.barriers.saturating_add(1);
        self
    }

    fn join(self, other: Self) -> Self {
        Self {
            coherent: self.coherent.max(other.coherent),
            cached: self.cached.max(other.cached),
            has_read: self.has_read | other.has_read,
            has_acquired: self.has_acquired | other.has_acquired,
            barriers: self.barriers.max(other.barriers),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Barrier {
    Away,
    /// It waits for its workgroup,
    At(Site),
    /// or for others, through global wave sync.
    Global,
}

impl Watcher<'_> {
    pub(super) fn arrive(&mut self, view: &View<'_, '_>) {
        let (site, absent) = (
            self.site(view),
            self.group.lanes_of(view.index()) & !view.exec(),
        );
        self.wave(view).barrier = Barrier::At(site);
        if absent != 0 {
            self.report_divergence(site, view.index(), first_lane(absent), None);
        }
    }

    /// A wave that goes on shows that the barrier at which it was has opened.
    #[inline]
    pub(super) fn pass_barriers(&mut self, view: &View<'_, '_>, inst: &Inst) {
        let barrier = self.wave(view).barrier;
        match barrier {
            Barrier::Away => {}
            // It was saved while it waited there, and has come again.
            Barrier::At(site) if site == self.site(view) => {}
            Barrier::At(site) => self.open(view.isa(), site),
            Barrier::Global if inst.class == Class::Gws => {}
            Barrier::Global => {
                let (now, wave) = (self.memory.history.now, self.wave(view));
                // ROCm's grid barrier has its fence before, with no load in between.
                wave.knowledge.read(now);
                wave.knowledge.fence();
                wave.barrier = Barrier::Away;
            }
        }
    }

    fn open(&mut self, isa: Isa, site: Site) {
        let waves = &mut self.group.waves;
        let stray = waves
            .iter()
            .position(|wave| wave.barrier != Barrier::At(site));
        let stray = stray.map(|index| (index, waves[index].barrier));
        let time = waves.iter().map(|wave| wave.time).max().unwrap_or(0);
        self.group.barrier = (time + 1).min(LAST_TIME);
        let knowledge = waves
            .iter()
            .map(|wave| wave.knowledge)
            .reduce(Knowledge::join);
        for wave in waves {
            (wave.time, wave.barrier) = (self.group.barrier, Barrier::Away);
            wave.knowledge = knowledge.unwrap_or(wave.knowledge).pass_barrier(isa);
        }
        match stray {
            Some((index, Barrier::At(other))) => {
                self.report_divergence(site, index, None, Some(other))
            }
            Some((index, _)) => self.report_divergence(site, index, None, None),
            None => {}
        }
    }

    #[cold]
    fn report_divergence(
        &mut self,
        site: Site,
        wave: usize,
        lane: Option<usize>,
        other: Option<Site>,
    ) {
        let message = match (lane, other) {
            (Some(_), _) => "a wave comes to a barrier without some of its lanes",
            (_, Some(_)) => "the waves of a workgroup wait at different barriers",
            _ => "a wave has ended without coming to a barrier at which others wait",
        };
        let spot = other.map_or(Spot::default(), |other| self.kernel().spot(other));
        self.report(Rule::DivergentBarrier, site, spot, |narrator| {
            let mut sides = vec![narrator.side("skipped", site, Some(wave), lane)];
            sides.extend(
                other.map(|other| narrator.side("the other barrier", other, Some(wave), None)),
            );
            Story {
                message: message.into(),
                sides,
                ..Story::default()
            }
        });
    }

    /// Publishes all that the wave has done, for a reader whom the checker cannot see.
    fn release(&mut self, view: &View<'_, '_>) {
        let wave = self.wave(view);
        let time = wave.time;
        wave.time = (time + 1).min(LAST_TIME);
        let record = Record::new(self.entry_at(time), time, 0, Site::default(), Kind::Plain);
        self.memory.history.publish(record, true);
    }

    /// A memory instruction that has no address.
    pub(super) fn fence(&mut self, view: &View<'_, '_>, op: MemoryOp, inst: &Inst) {
        use MemoryOp::*;
        let cache = inst.modifiers.cache;
        let is_for_system = !view.isa().has_cache_scopes() || cache.glc && cache.scc;
        match op {
            // A release to the whole system. The CPU may poll any word for it.
            buffer_wbl2 if is_for_system => {
                self.release(view);
                self.order.host.join(&self.dispatch.clock);
                self.order.host.known = self.memory.history.now;
            }
            buffer_invl2 | buffer_inv if is_for_system => {
                self.dispatch.clock.join(&self.order.host);
                let (now, wave) = (self.memory.history.now, self.wave(view));
                wave.knowledge.read(now);
                wave.knowledge.fence();
            }
            buffer_inv | buffer_wbinvl1 | buffer_wbinvl1_vol | s_dcache_inv | s_dcache_inv_vol => {
                self.wave(view).knowledge.fence()
            }
            _ if inst.class == Class::Gws && self.wave(view).barrier != Barrier::Global => {
                self.release(view);
                self.wave(view).barrier = Barrier::Global;
            }
            _ => {}
        }
    }
}
