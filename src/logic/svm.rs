// SPDX-License-Identifier: GPL-2.0

//! Shared virtual memory (SVM): the attributes of a range, and what follows from them.

pub(crate) mod history;
pub(crate) mod ranges;

use core::ops::Range;

use super::{
    pagetable::{Access, LARGE_PAGE_SIZE},
    va::PAGE_SIZE,
};

/// The locations that are no GPU's ID.
pub(crate) const SYSTEM: u32 = 0;
pub(crate) const UNDEFINED: u32 = u32::MAX;

/// The `KFD_IOCTL_SVM_FLAG_*` that have an effect or a default. The others are only kept.
mod flag {
    pub(super) const HOST_ACCESS: u32 = 0x01;
    pub(super) const COHERENT: u32 = 0x02;
    pub(super) const GPU_RO: u32 = 0x08;
    pub(super) const GPU_EXEC: u32 = 0x10;
    pub(super) const GPU_ALWAYS_MAPPED: u32 = 0x40;
    pub(super) const EXT_COHERENT: u32 = 0x80;
}

const MAX_GRANULARITY: u32 = 63;
/// One fault deals with 1 GiB at most, whatever the granularity says.
const LARGEST_GRANULE: u32 = 18;

/// One of a process's GPUs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GpuRef {
    pub(crate) id: u32,
    /// Its place among them, which is below 32.
    pub(crate) index: usize,
}

impl GpuRef {
    /// Its bit in a set of the process's GPUs.
    pub(crate) fn bit(self) -> u32 {
        1 << (self.index % 32)
    }
}

/// Whether a GPU may use a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Its faults bring the pages to its VRAM.
    Migrating,
    InPlace,
    Never,
}

/// How a range is mapped on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode {
    pub(crate) access: Access,
    /// The GPU must never find a page missing, so its queues stop while one is.
    pub(crate) always_mapped: bool,
}

/// What a process has said about a range of its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub(crate) preferred: u32,
    pub(crate) prefetch: u32,
    pub(crate) flags: u32,
    /// A fault moves two to the power of this many pages.
    pub(crate) granularity: u32,
    /// A bit for each GPU, in at most one of the two.
    migrating: u32,
    in_place: u32,
}

impl Attributes {
    /// Those of memory about which nothing has been said.
    pub(crate) fn new(xnack: bool) -> Self {
        Self {
            preferred: UNDEFINED,
            prefetch: UNDEFINED,
            flags: flag::HOST_ACCESS | flag::COHERENT,
            granularity: (LARGE_PAGE_SIZE / PAGE_SIZE).ilog2(),
            migrating: if xnack { u32::MAX } else { 0 },
            in_place: 0,
        }
    }

    pub(crate) fn reach(&self, gpu: GpuRef) -> Reach {
        match (self.migrating & gpu.bit(), self.in_place & gpu.bit()) {
            (0, 0) => Reach::Never,
            (0, _) => Reach::InPlace,
            _ => Reach::Migrating,
        }
    }

    /// Whether any GPU may use the range.
    pub(crate) fn is_reachable(&self) -> bool {
        self.migrating | self.in_place != 0
    }

    /// Whether the range is to stay mapped even with XNACK on.
    pub(crate) fn is_always_mapped(&self) -> bool {
        self.flags & flag::GPU_ALWAYS_MAPPED != 0
    }

    /// How `gpu` has the range mapped, if it may use it.
    pub(crate) fn mode(&self, gpu: GpuRef, xnack: bool) -> Option<Mode> {
        (self.reach(gpu) != Reach::Never).then_some(Mode {
            access: Access {
                read: true,
                write: self.flags & flag::GPU_RO == 0,
                execute: self.flags & flag::GPU_EXEC != 0,
                uncached: self.flags & (flag::COHERENT | flag::EXT_COHERENT) != 0,
            },
            always_mapped: !xnack || self.is_always_mapped(),
        })
    }

    /// Whether the pages may be in the VRAM of `gpu`, where none of the `others` finds them.
    ///
    /// ROCm prefetches each queue's save area, which it also prefers in system memory. To move
    /// such memory would stop the queues, now and again when the VRAM is needed.
    pub(crate) fn may_move_to(
        &self,
        gpu: GpuRef,
        others: impl IntoIterator<Item = GpuRef>,
        xnack: bool,
    ) -> bool {
        let needs_it_home = |other: GpuRef| match self.reach(other) {
            _ if other.index == gpu.index => false,
            Reach::Migrating => !xnack || self.is_always_mapped(),
            Reach::InPlace => true,
            Reach::Never => false,
        };
        let stays = self.is_always_mapped() && self.preferred == SYSTEM;
        !stays && !others.into_iter().any(needs_it_home)
    }

    /// Whether a fault of `gpu` asks for the pages in its VRAM.
    pub(crate) fn follows_faults_of(&self, gpu: GpuRef) -> bool {
        self.preferred == gpu.id
            || (self.preferred != SYSTEM && self.reach(gpu) == Reach::Migrating)
    }

    /// The part of `bounds` that a fault at `address` deals with.
    pub(crate) fn granule(&self, address: u64, bounds: Range<u64>) -> Range<u64> {
        let size = PAGE_SIZE << self.granularity.min(LARGEST_GRANULE);
        let start = address - address % size;
        start.max(bounds.start)..start.saturating_add(size).min(bounds.end)
    }
}

/// What one call sets. Of two settings for the same thing, the later one counts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Edit {
    pub(crate) preferred: Option<u32>,
    pub(crate) prefetch: Option<u32>,
    pub(crate) granularity: Option<u32>,
    set_flags: u32,
    cleared_flags: u32,
    /// The GPUs whose reach is set, and their new bits.
    gpus: u32,
    migrating: u32,
    in_place: u32,
}

impl Edit {
    pub(crate) fn set_flags(&mut self, flags: u32) {
        self.set_flags |= flags;
    }

    pub(crate) fn clear_flags(&mut self, flags: u32) {
        self.set_flags &= !flags;
        self.cleared_flags |= flags;
    }

    pub(crate) fn set_reach(&mut self, gpu: GpuRef, reach: Reach) {
        let bit_if = |wanted| if reach == wanted { gpu.bit() } else { 0 };
        self.gpus |= gpu.bit();
        self.migrating = self.migrating & !gpu.bit() | bit_if(Reach::Migrating);
        self.in_place = self.in_place & !gpu.bit() | bit_if(Reach::InPlace);
    }

    /// Whether it lets some GPU use the range.
    pub(crate) fn grants_access(&self) -> bool {
        self.migrating | self.in_place != 0
    }

    pub(crate) fn apply(&self, old: Attributes) -> Attributes {
        Attributes {
            preferred: self.preferred.unwrap_or(old.preferred),
            prefetch: self.prefetch.unwrap_or(old.prefetch),
            flags: old.flags & !self.cleared_flags | self.set_flags,
            granularity: (self.granularity.unwrap_or(old.granularity)).min(MAX_GRANULARITY),
            migrating: old.migrating & !self.gpus | self.migrating,
            in_place: old.in_place & !self.gpus | self.in_place,
        }
    }
}

/// What several ranges have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    /// Locations that differ are undefined, and the granularity is the least.
    pub(crate) common: Attributes,
    /// The flags that any of them has.
    pub(crate) any_flags: u32,
}

impl Summary {
    pub(crate) fn of(common: Attributes) -> Self {
        let any_flags = common.flags;
        Self { common, any_flags }
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        let (a, b) = (self.common, other.common);
        let agreed = |a: u32, b: u32| if a == b { a } else { UNDEFINED };
        Self {
            common: Attributes {
                preferred: agreed(a.preferred, b.preferred),
                prefetch: agreed(a.prefetch, b.prefetch),
                flags: a.flags & b.flags,
                granularity: a.granularity.min(b.granularity),
                migrating: a.migrating & b.migrating,
                in_place: a.in_place & b.in_place,
            },
            any_flags: self.any_flags | other.any_flags,
        }
    }
}

/// Cuts a range at each boundary of a large page. Memory is mapped and moved in such pieces.
pub(crate) fn pieces(mut range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    core::iter::from_fn(move || {
        let start = range.start;
        let end = (start | (LARGE_PAGE_SIZE - 1)).checked_add(1)?;
        range.start = end.min(range.end);
        (start < range.end).then_some(start..range.start)
    })
}
