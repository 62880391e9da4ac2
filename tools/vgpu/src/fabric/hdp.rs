// SPDX-License-Identifier: GPL-2.0

//! The host data path (HDP), through which the CPU reaches VRAM.
//!
//! Silicon's keeps stores for a while, out of the engines' sight. With the fault `lazy-hdp`, this
//! one keeps them for as long as it may.

use super::instruments::fault::Kind;
use super::Fabric;
use std::collections::VecDeque;

/// Beyond this many stores, the oldest gives way.
const CAPACITY: usize = 1 << 16;

/// The stores that have not reached VRAM, oldest first, with their offsets.
pub(super) type HeldStores = VecDeque<(u64, Vec<u8>)>;

impl Fabric {
    pub fn store_through_hdp(&mut self, offset: u64, data: &[u8]) {
        if self.instruments.faults.is_set(Kind::LazyHdp) {
            self.hdp.push_back((offset, data.into()));
            self.drain_hdp(CAPACITY);
        } else {
            self.flush_hdp();
            self.memory.write_vram(offset, data);
        }
    }

    /// A load pushes all stores ahead of it, which ROCm uses in place of a flush.
    pub fn load_through_hdp(&mut self, offset: u64, data: &mut [u8]) {
        self.flush_hdp();
        self.memory.read_vram(offset, data);
    }

    pub fn flush_hdp(&mut self) {
        self.drain_hdp(0);
    }

    fn drain_hdp(&mut self, keep: usize) {
        for (offset, data) in self.hdp.drain(..self.hdp.len().saturating_sub(keep)) {
            self.memory.write_vram(offset, &data);
        }
    }
}
