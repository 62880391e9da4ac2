// SPDX-License-Identifier: GPL-2.0

//! Bringing a process's pages to where a GPU wants them, and mapping them there.

use core::ops::Range;
use kernel::{prelude::*, sync::Arc};

use super::space::{Space, SvmGpu};
use crate::{
    abi::KFD_MIGRATE_TRIGGER_PREFETCH,
    gpu::Direction,
    logic::{
        pagetable::LARGE_PAGE_SIZE,
        svm::{pieces, Attributes, Mode},
    },
    mm::{segment::Segment, tenant::Span},
    sys::{
        mirror::{Holes, Mirror, Need, Request, UserPages},
        task::breathe,
        walk::Walk,
    },
};

/// Faulting pages in invalidates them, as does bringing them home. So it takes a few looks.
const LOOKS: usize = 4;

/// A page that is busy for a moment, as with khugepaged, gets a second chance to move.
const MOVES: usize = 2;

/// A call that has more to move or to map lets faults and passes in after so many bytes.
const STEP: u64 = 16 * LARGE_PAGE_SIZE;

/// Repeats `map` while other threads spoil it, until the caller is killed.
pub(super) fn persist<T>(map: impl Fn() -> Result<T>) -> Result<T> {
    loop {
        match map() {
            Err(EAGAIN) => breathe()?,
            result => return result,
        }
    }
}

/// One call's wish for pages to move.
pub(super) struct Prefetch<'a> {
    /// `None` stands for system memory.
    gpu: Option<&'a SvmGpu>,
    /// Chunks with a lower ID are older than the call, and make room for it.
    evictable: u64,
}

impl<'a> Prefetch<'a> {
    pub(super) fn to(space: &'a Space, location: u32) -> Self {
        let gpu = space.gpus().find(|gpu| gpu.name.id == location);
        let evictable = gpu.map_or(0, |gpu| gpu.manager.pool.next_id());
        Self { gpu, evictable }
    }
}

/// Works on one process's address space. There is one at a time, as a mirror has one look.
pub(super) struct Mapper<'a> {
    pub(super) space: &'a Space,
    pub(super) mirror: &'a Mirror<Arc<Space>>,
    pub(super) walk: &'a Walk<'a>,
    pub(super) xnack: bool,
}

impl Mapper<'_> {
    /// Moves and maps the start of a range whose attributes have just been set. Returns where it has
    /// stopped, and the bytes that [`Self::map`] has missed.
    pub(super) fn settle(
        &self,
        (mut range, attributes): (Range<u64>, Attributes),
        prefetch: Option<&Prefetch<'_>>,
    ) -> Result<(u64, u64)> {
        const TRIGGER: u32 = KFD_MIGRATE_TRIGGER_PREFETCH;
        let target = prefetch.and_then(|prefetch| prefetch.gpu);
        let target = target.filter(|gpu| self.may_move_to(gpu, &attributes));
        let holders = || {
            (self.space.gpus())
                .filter(|gpu| prefetch.is_some() && gpu.tenant.counts.vram.get() != 0)
        };
        let users = || {
            self.space.gpus().filter_map(|gpu| {
                let is_target = target.is_some_and(|target| target.name.index == gpu.name.index);
                let mode = attributes.mode(gpu.name, self.xnack)?;
                (mode.always_mapped || is_target).then_some((gpu, mode))
            })
        };
        if target.is_some() || holders().next().is_some() || users().next().is_some() {
            range.end = range
                .end
                .min(range.start - range.start % LARGE_PAGE_SIZE + STEP);
        }
        // Pages that cannot move work where they are.
        let _ = match target.zip(prefetch) {
            Some((gpu, prefetch)) => self
                .fetch(gpu, range.clone(), TRIGGER, prefetch.evictable)
                .map(drop),
            None => holders().try_for_each(|gpu| self.send_home(gpu, range.clone(), TRIGGER)),
        };
        let missing = users().map(|(gpu, mode)| persist(|| self.map(gpu, range.clone(), mode)));
        Ok((range.end, missing.sum::<Result<u64>>()?))
    }

    /// Maps what `gpu` lacks of `range`, and returns the bytes of readable mappings that had no page.
    /// Fails with `EAGAIN` if the process keeps invalidating them.
    pub(super) fn map(&self, gpu: &SvmGpu, range: Range<u64>, mode: Mode) -> Result<u64> {
        let mut missing = 0;
        for mut piece in pieces(range) {
            while let Some(gap) = gpu.vm.first_gap(piece.clone()) {
                let mut tries = (0..LOOKS).map(|_| self.map_start_of(gpu, gap.clone(), mode));
                let (end, lacking) = tries.find(|tried| *tried != Err(EAGAIN)).ok_or(EAGAIN)??;
                (piece.start, missing) = (end, missing + lacking);
            }
            breathe()?;
        }
        Ok(missing)
    }

    /// Makes a segment of the first mapping in `gap`. Returns its end, and the bytes that it lacks.
    fn map_start_of(&self, gpu: &SvmGpu, gap: Range<u64>, mode: Mode) -> Result<(u64, u64)> {
        // The look comes first, so that it is spoilt if the mapping's rights change.
        let mut look = self.mirror.look(gap.clone());
        let area = match self.walk.areas(gap.clone()).next() {
            Some(area) if area.range.start == gap.start => area,
            other => return Ok((other.map_or(gap.end, |area| area.range.start), 0)),
        };
        look.truncate(area.range.end);
        let (range, pool) = (area.range.clone(), &gpu.manager.pool);
        // Even an empty segment is worth having: its invalidation tells when there is more to map.
        let (mut segment, mut missing) = (Segment::empty(mode), 0);
        if area.allows(false) && !area.is_of_a_device() {
            let request = |device| Request {
                need: Need::to_access(mode.access.write && area.allows(true)),
                holes: Holes::Skip,
                device,
            };
            let mut pages = look.collect(self.walk, request(Some(pool.range)))?;
            if pool.has_lost(pages.device_runs()) {
                // The others come home, and those are left as holes.
                pages = look.collect(self.walk, request(None))?;
            }
            look.is_current().then_some(()).ok_or(EAGAIN)?;
            segment = Segment::new((&gpu.vm.device, &gpu.vm.account), &range, pages, mode)?;
            missing = range.end - range.start - segment.size();
        }
        gpu.vm
            .add_segment(range.clone(), segment, || look.is_current())?;
        Ok((range.end, missing))
    }

    /// Maps the parts of `range` that `gpu` must always have.
    pub(super) fn restore(&self, gpu: &SvmGpu, range: Range<u64>) -> Result {
        for (part, attributes) in self.space.attributes.within(range) {
            let mode = attributes.mode(gpu.name, self.xnack);
            if let Some(mode) = mode.filter(|mode| mode.always_mapped) {
                self.map(gpu, part, mode)?;
            }
        }
        Ok(())
    }

    /// Whether pages with `attributes` may be in the VRAM of `gpu`.
    pub(super) fn may_move_to(&self, gpu: &SvmGpu, attributes: &Attributes) -> bool {
        attributes.may_move_to(gpu.name, self.space.gpus().map(|gpu| gpu.name), self.xnack)
    }

    /// The pieces of `range` that are private anonymous memory. No other can leave RAM.
    fn movable_pieces(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        (self.walk.areas(range))
            .filter(|area| !area.is_of_a_file && area.allows(false) && !area.is_of_a_device())
            .flat_map(|area| pieces(area.range))
    }

    /// What `piece` has in the VRAM of `gpu`, a moment ago.
    fn survey(&self, gpu: &SvmGpu, piece: &Range<u64>) -> Result<UserPages> {
        let request = Request {
            need: Need::Nothing,
            holes: Holes::Skip,
            device: Some(gpu.manager.pool.range),
        };
        self.mirror.look(piece.clone()).collect(self.walk, request)
    }

    /// Moves what the process has in the VRAM of `gpu` within `range` to system memory.
    fn send_home(&self, gpu: &SvmGpu, range: Range<u64>, trigger: u32) -> Result {
        let mut span = gpu.tenant.span(&range, Direction::ToSystem, trigger);
        let has_any = |_: &Range<u64>| gpu.tenant.counts.vram.get() != 0;
        for piece in self.movable_pieces(range).take_while(has_any) {
            let pages = self.survey(gpu, &piece)?;
            let runs = pages.device_runs();
            if let Some((first, last)) = runs.first().zip(runs.last()) {
                let hull = piece.start + first.offset..piece.start + last.offset + last.size;
                gpu.manager.pool.send_home(self.walk.mm, hull, &mut span)?;
            }
            breathe()?;
        }
        Ok(())
    }

    /// Moves the pages of `range` to the VRAM of `gpu`, for as long as there is room. To make that,
    /// it evicts only chunks with an ID below `evictable`. Returns the bytes that have moved.
    pub(super) fn fetch(
        &self,
        gpu: &SvmGpu,
        range: Range<u64>,
        trigger: u32,
        evictable: u64,
    ) -> Result<u64> {
        for other in self
            .space
            .gpus()
            .filter(|other| other.name.index != gpu.name.index)
        {
            self.send_home(other, range.clone(), trigger)?;
        }
        let mut span = gpu.tenant.span(&range, Direction::ToVram, trigger);
        for piece in self.movable_pieces(range) {
            if !self.fetch_piece(gpu, piece, evictable, &mut span)? {
                break;
            }
            breathe()?;
        }
        Ok(span.moved)
    }

    /// Returns whether there was room.
    fn fetch_piece(
        &self,
        gpu: &SvmGpu,
        piece: Range<u64>,
        evictable: u64,
        span: &mut Span<'_>,
    ) -> Result<bool> {
        for _ in 0..MOVES {
            let (pages, mut goal) = (self.survey(gpu, &piece)?, span.moved);
            for absent in pages.device_runs().holes(piece.end - piece.start) {
                let range = piece.start + absent.start..piece.start + absent.end;
                let Some(chunk) = gpu.manager.find_chunk(&gpu.tenant, range, evictable)? else {
                    return Ok(false);
                };
                goal += absent.end - absent.start;
                span.step(|| chunk.fill(self.walk.mm))?;
            }
            if span.moved == goal {
                break;
            }
        }
        Ok(true)
    }
}
