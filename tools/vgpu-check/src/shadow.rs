// SPDX-License-Identifier: GPL-2.0

//! For each word of some memory: its last write, a read since, and the bytes that nothing has set.

use crate::history::{Kind, Record};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const PAGE_SIZE: u64 = 4096;
pub const WORDS: usize = PAGE_SIZE as usize / 4;
/// A bit for each byte of a word.
pub const WHOLE: u8 = 0xf;

/// A value for each word of a page, which takes no room while all are the same.
#[derive(Default)]
pub struct Column<T> {
    common: T,
    each: Option<Box<[T; WORDS]>>,
}

impl<T: Copy + Default + PartialEq> Column<T> {
    pub fn of(common: T) -> Self {
        Self { common, each: None }
    }

    pub fn uniform(&self) -> Option<T> {
        self.each.is_none().then_some(self.common)
    }

    #[inline]
    pub fn get(&self, word: usize) -> T {
        self.each
            .as_ref()
            .map_or(self.common, |each| each[word % WORDS])
    }

    #[inline]
    pub fn set(&mut self, word: usize, value: T) {
        match &mut self.each {
            Some(each) => each[word % WORDS] = value,
            None if value == self.common => {}
            None => self.spread()[word % WORDS] = value,
        }
    }

    /// Gives its room back if the end of the page has been reached, and nothing is left in it.
    #[inline]
    pub fn shrink(&mut self, end: u64) {
        let is_empty = |each: &[T; WORDS]| each.iter().all(|&value| value == T::default());
        if end % PAGE_SIZE == 0 && self.each.as_deref().is_some_and(is_empty) {
            *self = Self::default();
        }
    }

    #[cold]
    fn spread(&mut self) -> &mut [T; WORDS] {
        self.each.insert(Box::new([self.common; WORDS]))
    }

    fn bytes(&self) -> usize {
        self.each.as_deref().map_or(0, size_of_val)
    }
}

#[derive(Default)]
pub struct Page {
    pub writes: Column<Record>,
    /// Accumulating atomics go here too: like reads, any number can follow one write unordered.
    pub reads: Column<Record>,
    pub unset: Column<u8>,
}

/// The two sides of a race, of which the later one is a write unless this is.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub earlier: Record,
    pub is_write: bool,
}

impl Page {
    /// Whether all the words of `length` bytes at `address` are set.
    #[inline]
    pub fn is_set(&self, address: u64, length: usize) -> bool {
        let words = word_of(address)..=word_of(address + (length as u64 - 1));
        match &self.unset.each {
            None => self.unset.common == 0,
            Some(each) => each[words].iter().fold(0, |all, unset| all | unset) == 0,
        }
    }

    /// What `new` races with in `word`, given what `precedes` it.
    #[inline]
    pub fn conflict(
        &self,
        word: usize,
        (new, writes): (Record, bool),
        mut precedes: impl FnMut(Record) -> bool,
    ) -> Option<Conflict> {
        let (write, read) = (self.writes.get(word), self.reads.get(word));
        let mut races = |earlier: Record, is_write| {
            (earlier.conflicts_with(new) && !precedes(earlier))
                .then_some(Conflict { earlier, is_write })
        };
        races(write, true).or_else(|| {
            (writes || read.kind() == Kind::Accumulating).then(|| races(read, false))?
        })
    }
}

#[derive(Default)]
pub struct Shadow {
    slots: FxHashMap<u64, usize>,
    pages: Vec<Page>,
    free: Vec<usize>,
    /// The number of the page that was last used, and its slot.
    last: Option<(u64, usize)>,
}

impl Shadow {
    /// The page of `address`. One that is new starts out as `is_unset` says.
    #[inline]
    pub fn page(&mut self, address: u64, is_unset: impl FnOnce() -> bool) -> &mut Page {
        let slot = match self.last {
            Some((number, slot)) if number == address / PAGE_SIZE => slot,
            _ => self.find(address / PAGE_SIZE, is_unset),
        };
        &mut self.pages[slot]
    }

    #[inline(never)]
    fn find(&mut self, number: u64, is_unset: impl FnOnce() -> bool) -> usize {
        let slot = *self.slots.entry(number).or_insert_with(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.pages.push(Page::default());
                self.pages.len() - 1
            });
            self.pages[slot].unset = Column::of(WHOLE * u8::from(is_unset()));
            slot
        });
        self.last = Some((number, slot));
        slot
    }

    /// Forgets each page that `range` touches.
    pub fn forget(&mut self, range: Range<u64>) {
        let numbers = range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE);
        let numbers: Vec<_> = match numbers.end - numbers.start > self.slots.len() as u64 {
            true => self
                .slots
                .keys()
                .copied()
                .filter(|number| numbers.contains(number))
                .collect(),
            false => numbers.collect(),
        };
        for slot in numbers
            .iter()
            .filter_map(|number| self.slots.remove(number))
        {
            self.pages[slot] = Page::default();
            self.free.push(slot);
        }
        self.last = None;
    }

    /// The bytes that it is about, and those that it takes.
    pub fn footprint(&self) -> [usize; 2] {
        let bytes = |page: &Page| {
            size_of::<Page>() + page.writes.bytes() + page.reads.bytes() + page.unset.bytes()
        };
        [
            self.slots.len() * PAGE_SIZE as usize,
            self.pages.iter().map(bytes).sum(),
        ]
    }
}

/// The words that `length` bytes at `address` lie in: the address of the first byte in each, and
/// the mask of the bytes.
#[inline]
pub fn words(mut address: u64, mut length: usize) -> impl Iterator<Item = (u64, u8)> {
    std::iter::from_fn(move || {
        let (start, skip) = (address, address as usize % 4);
        let count = length.min(4 - skip);
        (address, length) = (address.wrapping_add(count as u64), length - count);
        (count > 0).then_some((start, ((1 << count) - 1) << skip))
    })
}

/// The place of the word with `address` in its page.
#[inline]
pub fn word_of(address: u64) -> usize {
    address as usize / 4 % WORDS
}
