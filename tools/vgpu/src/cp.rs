// SPDX-License-Identifier: GPL-2.0

//! The command processor: 64 hardware queue slots, and the packets and waves of their queues.

mod aql;
mod dispatch;
mod grid;
mod gws;
mod hqd;
mod indirect;
mod kiq;
mod pm4;
mod queue;
mod run_list;
mod save;
mod schedule;
mod sh;
mod signal;
mod successors;
mod waves;

pub use schedule::Ticket;
pub use successors::Successors;

use crate::bits::Bits;
use crate::budget::RoundRobin;
use crate::memory::Space;
use hqd::Hqd;
use std::ops::{Index, IndexMut};

const SLOTS: usize = 64;

/// A place for a queue: one of eight in each of four pipes of ME 1 and ME 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u8);

impl Slot {
    pub fn new(me: u32, pipe: u32, queue: u32) -> Option<Self> {
        let exists = (1..=2).contains(&me) && pipe < 4 && queue < 8;
        exists.then(|| Self(((me - 1) << 5 | pipe << 3 | queue) as u8))
    }

    /// In the order of the bits of a queue mask.
    fn all() -> impl Iterator<Item = Self> {
        (0..SLOTS as u8).map(Self)
    }

    fn me(self) -> u32 {
        u32::from(self.0 >> 5) + 1
    }

    /// The slot as an interrupt entry names it.
    fn ring_id(self) -> u8 {
        self.0 >> 3 & 3 | (self.me() as u8) << 2 | (self.0 & 7) << 4
    }
}

pub struct CommandProcessor {
    hqds: Vec<Hqd>,
    pub turns: RoundRobin,
    run_list: run_list::Scheduler,
    /// The service that the queue which ran last had received.
    virtual_time: u64,
}

impl Default for CommandProcessor {
    fn default() -> Self {
        Self {
            hqds: Slot::all().map(|_| Hqd::default()).collect(),
            turns: RoundRobin::default(),
            run_list: run_list::Scheduler::default(),
            virtual_time: 0,
        }
    }
}

impl Index<Slot> for CommandProcessor {
    type Output = Hqd;

    fn index(&self, slot: Slot) -> &Hqd {
        &self.hqds[usize::from(slot.0)]
    }
}

impl IndexMut<Slot> for CommandProcessor {
    fn index_mut(&mut self, slot: Slot) -> &mut Hqd {
        &mut self.hqds[usize::from(slot.0)]
    }
}

impl CommandProcessor {
    pub fn ring_doorbell(&mut self, index: u32, value: u64) {
        let listeners = self.hqds.iter_mut().filter(|hqd| hqd.listens_to(index));
        listeners.for_each(|hqd| hqd.ring_doorbell(value));
    }

    /// Makes the queues of `me` in the mask read their write pointers from memory, once.
    pub fn poll_write_pointers(&mut self, me: u32, mask: u32) {
        for slot in Slot::all().filter(|slot| slot.me() == me) {
            self[slot].poll_wptr |= mask.bit(u32::from(slot.0) % 32);
        }
    }

    /// Whether a queue is active in `space`.
    pub fn runs_in(&self, space: Space) -> bool {
        self.hqds
            .iter()
            .any(|hqd| hqd.active() && hqd.space() == space)
    }
}
