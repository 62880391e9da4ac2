// SPDX-License-Identifier: GPL-2.0

//! Who has made an access, and whether that happens before another.
//!
//! The lanes of a wave count as one thread. Each wave has a time, which advances when all its
//! accesses have been performed, and which a barrier makes the same for its workgroup. A coherent
//! read of a word *publishes* what the workgroup that wrote it had performed before, and the reader
//! then knows all that has been published so far. That takes constant time and room for any number
//! of workgroups. The price is that two locks count as one.

use crate::order::{Clock, Work};
use crate::sites::Site;
use std::collections::VecDeque;

/// Accesses of workgroups before the last so many count as ordered.
const WINDOW: usize = 1 << 20;

/// The fields of a [`Record`], from the top. The first three make up its stamp.
const GROUP_BITS: u32 = 28;
pub const TIME_BITS: u32 = 12;
const WAVE_BITS: u32 = 4;
const SITE_BITS: u32 = 14;
const KIND_BITS: u32 = 2;
const MASK_BITS: u32 = 4;
const STAMP_SHIFT: u32 = SITE_BITS + KIND_BITS + MASK_BITS;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// An atomic operation whose old value nobody wants. It conflicts with plain accesses.
    Accumulating,
    /// It may be part of a protocol. An atomic store looks like any other, so it conflicts with none.
    Coherent,
}

/// An access to some bytes of a word. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Record(u64);

impl Record {
    /// With no bytes yet. `group` is the entry that covers `time`.
    pub fn new(group: u32, time: u32, wave: usize, site: Site, kind: Kind) -> Self {
        let site = Some(site.0)
            .filter(|site| site >> SITE_BITS == 0)
            .unwrap_or(0);
        let fields = [
            (group, GROUP_BITS),
            (time, TIME_BITS),
            (wave as u32, WAVE_BITS),
            (site, SITE_BITS),
            (kind as u32, KIND_BITS),
            (0, MASK_BITS),
        ];
        let append =
            |all: u64, (value, bits): (u32, u32)| all << bits | u64::from(value % (1 << bits));
        Self(fields.into_iter().fold(0, append))
    }

    #[inline]
    fn field(self, shift: u32, bits: u32) -> u32 {
        (self.0 >> shift) as u32 % (1 << bits)
    }

    #[inline]
    pub fn stamp(self) -> u64 {
        self.0 >> STAMP_SHIFT
    }

    fn group(self) -> u32 {
        self.field(u64::BITS - GROUP_BITS, GROUP_BITS)
    }

    pub fn wave(self) -> usize {
        self.field(STAMP_SHIFT, WAVE_BITS) as usize
    }

    pub fn site(self) -> Site {
        Site(self.field(KIND_BITS + MASK_BITS, SITE_BITS))
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.field(MASK_BITS, KIND_BITS) {
            0 => Kind::Plain,
            1 => Kind::Accumulating,
            _ => Kind::Coherent,
        }
    }

    pub fn made_coherent(self) -> Self {
        Self(self.0 | (Kind::Coherent as u64) << MASK_BITS)
    }

    /// A bit for each of its bytes.
    #[inline]
    pub fn mask(self) -> u8 {
        self.field(0, MASK_BITS) as u8
    }

    #[inline]
    pub fn with(self, mask: u8) -> Self {
        Self(self.0 | u64::from(mask))
    }

    /// With the bytes of `earlier` too, if that is of the same wave, time and kind.
    pub fn after(self, earlier: Self) -> Self {
        let is_alike = earlier.stamp() == self.stamp() && earlier.kind() == self.kind();
        self.with(earlier.mask() * u8::from(is_alike))
    }

    /// Whether the two would be a race if nothing ordered them. One of them must be a write.
    #[inline]
    pub fn conflicts_with(self, other: Self) -> bool {
        let kinds = (self.kind(), other.kind());
        self.mask() & other.mask() != 0
            && matches!(
                kinds,
                (Kind::Plain, Kind::Plain | Kind::Accumulating) | (Kind::Accumulating, Kind::Plain)
            )
    }
}

/// A copy or a workgroup. One that outlasts the times that a record can tell has several entries.
#[derive(Clone, Copy)]
pub struct Entry {
    pub work: Work,
    /// Its kernel's place in the process's list, and its own in the grid.
    pub workgroup: Option<(u32, [u32; 3])>,
    /// The number of its first entry, which alone says what has been published.
    first: u32,
    /// The time from which this one's records count.
    start: u32,
    /// Its accesses before this time have been published,
    published: u32,
    /// the first of them at this time of the history.
    published_at: u64,
}

/// One who is about to make an access.
pub struct Actor<'a> {
    pub clock: &'a Clock,
    /// The number of its first entry.
    pub group: u32,
    pub wave: usize,
    /// When it last left a barrier.
    pub barrier: u32,
    /// As in its clock, with what it has learnt itself.
    pub known: u64,
}

#[derive(Default)]
pub struct History {
    entries: VecDeque<Entry>,
    /// Those that came before. Numbers start at 1.
    dropped: u32,
    /// It advances with each publication.
    pub now: u64,
}

impl History {
    /// Whether the numbers have nearly run out, so that all records have to be forgotten.
    pub fn is_spent(&self) -> bool {
        self.dropped as usize + 2 * WINDOW >= 1 << GROUP_BITS
    }

    /// Numbers go on while they last, since workgroups in flight still have theirs.
    pub fn clear(&mut self) {
        let used = self.dropped + std::mem::take(&mut self.entries).len() as u32;
        self.dropped = if self.is_spent() { 0 } else { used };
    }

    pub fn bytes(&self) -> usize {
        self.entries.len() * size_of::<Entry>()
    }

    /// Adds an entry from time `start` on, and returns its number. `first` is that of an earlier one.
    pub fn add(
        &mut self,
        work: Work,
        workgroup: Option<(u32, [u32; 3])>,
        first: Option<u32>,
        start: u32,
    ) -> u32 {
        if self.entries.len() == WINDOW {
            self.entries.pop_front();
            self.dropped += 1;
        }
        let number = self.dropped + self.entries.len() as u32 + 1;
        self.entries.push_back(Entry {
            work,
            workgroup,
            first: first.unwrap_or(number),
            start,
            published: 0,
            published_at: 0,
        });
        number
    }

    #[inline]
    fn index(&self, number: u32) -> usize {
        number.wrapping_sub(self.dropped + 1) as usize
    }

    #[inline]
    pub fn entry(&self, record: Record) -> Option<&Entry> {
        self.entries.get(self.index(record.group()))
    }

    #[inline]
    fn time(entry: &Entry, record: Record) -> u32 {
        entry.start + record.field(STAMP_SHIFT + WAVE_BITS, TIME_BITS)
    }

    pub fn precedes(&self, record: Record, actor: &Actor<'_>) -> bool {
        let Some(entry) = self.entry(record) else {
            return true;
        };
        let time = Self::time(entry, record);
        let is_published =
            |first: &Entry| time < first.published && first.published_at <= actor.known;
        (entry.first == actor.group && (record.wave() == actor.wave || time < actor.barrier))
            || actor.clock.covers(entry.work)
            || self
                .entries
                .get(self.index(entry.first))
                .is_none_or(is_published)
    }

    /// Publishes what the workgroup of `record` did before it, or if `inclusive`, at its time too.
    pub fn publish(&mut self, record: Record, inclusive: bool) {
        let Some(entry) = self.entry(record) else {
            return;
        };
        let (until, first) = (
            Self::time(entry, record) + u32::from(inclusive),
            self.index(entry.first),
        );
        if let Some(first) = self
            .entries
            .get_mut(first)
            .filter(|first| first.published < until)
        {
            self.now += 1;
            if std::mem::replace(&mut first.published, until) == 0 {
                first.published_at = self.now;
            }
        }
    }
}
