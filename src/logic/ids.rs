// SPDX-License-Identifier: GPL-2.0

//! Small sets of numbers that are handed out and given back.

/// A set of the numbers below `64 * WORDS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IdSet<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> IdSet<WORDS> {
    /// The empty set.
    pub(crate) const EMPTY: Self = Self([0; WORDS]);

    /// Whether the set holds nothing.
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// How many numbers the set holds.
    pub(crate) fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// Whether the set holds `id`.
    pub(crate) fn contains(&self, id: u32) -> bool {
        self.0
            .get(id as usize / 64)
            .is_some_and(|word| word >> (id % 64) & 1 != 0)
    }

    /// Adds `id`, and tells whether it was both in range and absent.
    pub(crate) fn insert(&mut self, id: u32) -> bool {
        let absent = !self.contains(id);
        self.0.get_mut(id as usize / 64).is_some_and(|word| {
            *word |= 1 << (id % 64);
            absent
        })
    }

    /// Takes `id` out.
    pub(crate) fn remove(&mut self, id: u32) {
        if let Some(word) = self.0.get_mut(id as usize / 64) {
            *word &= !(1 << (id % 64));
        }
    }

    /// Adds and returns the first of `candidates` that is absent.
    pub(crate) fn claim(&mut self, candidates: impl IntoIterator<Item = u32>) -> Option<u32> {
        candidates.into_iter().find(|&id| self.insert(id))
    }

    /// Adds the first `count` absent numbers in a row that end by `limit`, and returns the first.
    pub(crate) fn claim_run(&mut self, count: u32, limit: u32) -> Option<u32> {
        let first = (0..=limit.checked_sub(count)?)
            .find(|&first| (first..first + count).all(|id| !self.contains(id)))?;
        (first..first + count)
            .all(|id| self.insert(id))
            .then_some(first)
    }

    /// The numbers, in order.
    pub(crate) fn iter(mut self) -> impl Iterator<Item = u32> {
        core::iter::from_fn(move || {
            let (index, word) = (0..).zip(self.0).find(|&(_, word)| word != 0)?;
            let id = 64 * index + word.trailing_zeros();
            self.remove(id);
            Some(id)
        })
    }
}

impl<const WORDS: usize> Default for IdSet<WORDS> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const WORDS: usize> FromIterator<u32> for IdSet<WORDS> {
    fn from_iter<I: IntoIterator<Item = u32>>(ids: I) -> Self {
        let mut set = Self::EMPTY;
        for id in ids {
            set.insert(id);
        }
        set
    }
}
