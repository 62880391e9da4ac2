// SPDX-License-Identifier: GPL-2.0

//! Storage that hands out its lowest free index and grows without allocating.
//!
//! The pool lives under a lock that interrupts take. When it is full it says what it needs
//! ([`Growth`]); its owner unlocks, allocates a [`Spare`], and tries again with that.

use crate::collections::{AllocError, Vec, GFP_CHARGED};

const CHUNK_LEN: usize = u64::BITS as usize;

/// The memory that a pool needs in order to grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Growth {
    /// The size of a new directory, or 0 if the present one has room.
    directory_len: usize,
}

/// Memory for a pool to grow into. Afterwards it holds what the pool outgrew, so drop it unlocked.
pub(crate) struct Spare<T> {
    items: Vec<T>,
    directory: Vec<Chunk<T>>,
}

impl<T: Default> Spare<T> {
    pub(crate) fn none() -> Self {
        Self {
            items: Vec::new(),
            directory: Vec::new(),
        }
    }

    pub(crate) fn new(growth: Growth) -> Result<Self, AllocError> {
        Ok(Self {
            items: defaults(CHUNK_LEN)?,
            directory: defaults(growth.directory_len)?,
        })
    }
}

fn defaults<T: Default>(len: usize) -> Result<Vec<T>, AllocError> {
    let mut items = Vec::with_capacity(len, GFP_CHARGED)?;
    for _ in 0..len {
        items.push(T::default(), GFP_CHARGED)?;
    }
    Ok(items)
}

#[derive(Default)]
#[cfg_attr(test, derive(Hash))]
struct Chunk<T> {
    /// One bit for each item in use.
    used: u64,
    /// Empty until the pool has grown this far.
    items: Vec<T>,
}

/// Items by index. A freed item keeps its contents for the next user of that index.
#[derive(Default)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Pool<T> {
    directory: Vec<Chunk<T>>,
    /// Every chunk before this one is full.
    first_open: usize,
    /// How many chunks have items.
    grown: usize,
    len: usize,
}

impl<T: Default> Pool<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// A bound on the indices in use.
    pub(super) fn end(&self) -> usize {
        self.grown * CHUNK_LEN
    }

    pub(super) fn get(&self, index: usize) -> Option<&T> {
        let (chunk, bit) = (self.directory.get(index / CHUNK_LEN)?, index % CHUNK_LEN);
        chunk.items.get(bit).filter(|_| chunk.used >> bit & 1 != 0)
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let (chunk, bit) = (
            self.directory.get_mut(index / CHUNK_LEN)?,
            index % CHUNK_LEN,
        );
        chunk
            .items
            .get_mut(bit)
            .filter(|_| chunk.used >> bit & 1 != 0)
    }

    /// Takes the lowest free index.
    pub(super) fn claim(&mut self, spare: &mut Spare<T>) -> Result<(usize, &mut T), Growth> {
        while (self.directory.get(self.first_open)).is_some_and(|chunk| chunk.used == u64::MAX) {
            self.first_open += 1;
        }
        if self.first_open == self.grown {
            self.grow(spare)?;
        }
        let chunk = &mut self.directory[self.first_open];
        let bit = chunk.used.trailing_ones() as usize;
        chunk.used |= 1 << bit;
        self.len += 1;
        Ok((self.first_open * CHUNK_LEN + bit, &mut chunk.items[bit]))
    }

    /// Takes `index`, which the caller has bounded and found free.
    pub(super) fn claim_at(
        &mut self,
        index: usize,
        spare: &mut Spare<T>,
    ) -> Result<&mut T, Growth> {
        while self.end() <= index {
            self.grow(spare)?;
        }
        let chunk = &mut self.directory[index / CHUNK_LEN];
        chunk.used |= 1 << (index % CHUNK_LEN);
        self.len += 1;
        Ok(&mut chunk.items[index % CHUNK_LEN])
    }

    pub(super) fn free(&mut self, index: usize) {
        if self.get(index).is_some() {
            self.directory[index / CHUNK_LEN].used &= !(1 << (index % CHUNK_LEN));
            self.first_open = self.first_open.min(index / CHUNK_LEN);
            self.len -= 1;
        }
    }

    fn grow(&mut self, spare: &mut Spare<T>) -> Result<(), Growth> {
        let directory_len = if self.grown == self.directory.len() {
            (2 * self.grown).max(1)
        } else {
            0
        };
        // Another thread may have grown the pool since the spare was sized.
        if spare.items.is_empty() || spare.directory.len() < directory_len {
            return Err(Growth { directory_len });
        }
        if directory_len != 0 {
            spare.directory[..self.grown].swap_with_slice(&mut self.directory);
            core::mem::swap(&mut self.directory, &mut spare.directory);
        }
        core::mem::swap(&mut self.directory[self.grown].items, &mut spare.items);
        self.grown += 1;
        Ok(())
    }
}
