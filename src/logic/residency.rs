// SPDX-License-Identifier: GPL-2.0

//! Which VRAM buffers are in VRAM, and which should leave or come back.
//!
//! Room is taken from whoever holds the most, never from the one who asks. Of that owner's
//! buffers the smallest that is enough goes, or else the largest, so that few moves are needed.

use crate::collections::{AllocError, Map};

/// A buffer. The order of the fields is the order of the search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(crate) owner: u64,
    pub(crate) size: u64,
    pub(crate) id: u64,
}

impl Key {
    /// A key that is below every buffer's.
    pub(crate) const FIRST: Self = Self {
        owner: 0,
        size: 0,
        id: 0,
    };
}

/// Where a buffer's contents are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Resident,
    Evicted,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Resident => Self::Evicted,
            Self::Evicted => Self::Resident,
        }
    }
}

/// The VRAM buffers of one GPU. One that is moving is entered on both sides, so that neither
/// finishing nor abandoning the move needs memory.
pub(crate) struct Ledger<B> {
    resident: Map<Key, B>,
    evicted: Map<Key, B>,
    bytes_by_owner: Map<u64, u64>,
    resident_bytes: u64,
}

impl<B: Clone> Ledger<B> {
    pub(crate) fn new() -> Self {
        Self {
            resident: Map::new(),
            evicted: Map::new(),
            bytes_by_owner: Map::new(),
            resident_bytes: 0,
        }
    }

    pub(crate) fn resident_bytes(&self) -> u64 {
        self.resident_bytes
    }

    pub(crate) fn any_evicted(&self) -> bool {
        !self.evicted.is_empty()
    }

    /// Enters a buffer on a side that it is not on.
    pub(crate) fn enter(&mut self, side: Side, key: Key, buffer: B) -> Result<(), AllocError> {
        if side == Side::Evicted {
            return self.evicted.insert(key, buffer);
        }
        self.resident.insert(key, buffer)?;
        if let Some(bytes) = self.bytes_by_owner.get_mut(&key.owner) {
            *bytes += key.size;
        } else if let Err(error) = self.bytes_by_owner.insert(key.owner, key.size) {
            self.resident.remove(&key);
            return Err(error);
        }
        self.resident_bytes += key.size;
        Ok(())
    }

    /// Enters a buffer on the other side too. Returns `false` if it is no longer on side `from`.
    pub(crate) fn begin_move(&mut self, from: Side, key: Key) -> Result<bool, AllocError> {
        let side = if from == Side::Resident {
            &self.resident
        } else {
            &self.evicted
        };
        let Some(buffer) = side.get(&key).cloned() else {
            return Ok(false);
        };
        self.enter(from.other(), key, buffer).map(|()| true)
    }

    /// Takes a buffer off a side, if it is on it.
    pub(crate) fn leave(&mut self, side: Side, key: Key) -> Option<B> {
        if side == Side::Evicted {
            return self.evicted.remove(&key);
        }
        let buffer = self.resident.remove(&key)?;
        self.resident_bytes -= key.size;
        match self.bytes_by_owner.get_mut(&key.owner) {
            Some(bytes) if *bytes > key.size => *bytes -= key.size,
            _ => drop(self.bytes_by_owner.remove(&key.owner)),
        }
        Some(buffer)
    }

    /// The buffer to evict towards `needed` bytes of room, from an owner that is not `spared`.
    pub(crate) fn victim(&self, needed: u64, spared: &[u64]) -> Option<&B> {
        let owners = self
            .bytes_by_owner
            .iter()
            .filter(|(owner, _)| !spared.contains(owner));
        let (&owner, _) = owners.max_by_key(|(_, &bytes)| bytes)?;
        let enough = Key {
            owner,
            size: needed,
            id: 0,
        };
        let key = self
            .resident
            .ceiling(&enough)
            .filter(|key| key.owner == owner);
        self.resident
            .get(&key.or_else(|| self.resident.below(&enough))?)
    }

    /// The first evicted buffer after `previous` that fits in `room`.
    pub(crate) fn next_to_restore(&self, previous: Key, room: u64) -> Option<(Key, &B)> {
        let mut key = self.evicted.ceiling(&Key {
            id: previous.id + 1,
            ..previous
        })?;
        while key.size > room {
            key = self.evicted.ceiling(&Key {
                owner: key.owner + 1,
                ..Key::FIRST
            })?;
        }
        Some((key, self.evicted.get(&key)?))
    }
}
