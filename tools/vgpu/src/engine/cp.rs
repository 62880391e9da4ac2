// SPDX-License-Identifier: GPL-2.0

//! The command processors. Each XCC has 64 slots for compute queues, and one for a graphics ring.

use super::debug::HostTrap;
use super::hqd::Hqd;
use crate::bits::Bits;
use crate::chip::MAX_XCCS;
use crate::fabric::budget::RoundRobin;
use crate::fabric::memory::VmContext;
use std::ops::{Index, IndexMut};

const SLOTS: u8 = 65;
/// In CP_MEC_CNTL, for ME 1 and ME 2.
const MEC_HALT: [u32; 2] = [30, 28];

/// A place for a queue: one of eight in each of four pipes of ME 1 and ME 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub xcc: u8,
    index: u8,
}

impl Slot {
    /// That of ME 0.
    pub const GRAPHICS: Self = Self::nth(SLOTS as usize - 1);

    pub fn new(xcc: u8, me: u32, pipe: u32, queue: u32) -> Option<Self> {
        let exists = (1..=2).contains(&me) && pipe < 4 && queue < 8;
        let index = || ((me - 1) << 5 | pipe << 3 | queue) as u8;
        exists.then(index).map(|index| Self { xcc, index })
    }

    /// Those of `xcc` for compute, in the order of the bits of a queue mask.
    pub fn all(xcc: u8) -> impl Iterator<Item = Self> {
        (0..Self::GRAPHICS.index).map(move |index| Self { xcc, index })
    }

    /// Counts through one XCC after the other.
    pub const fn nth(number: usize) -> Self {
        Self {
            xcc: (number / SLOTS as usize) as u8,
            index: (number % SLOTS as usize) as u8,
        }
    }

    fn number(self) -> usize {
        usize::from(self.xcc) * usize::from(SLOTS) + usize::from(self.index)
    }

    /// The same slot of another XCC.
    pub fn twin(self, xcc: u8) -> Self {
        Self { xcc, ..self }
    }

    /// Whether a queue mask has the slot's bit set.
    pub fn is_in(self, mask: u64) -> bool {
        mask.bit(self.index.into())
    }

    /// Its pipe, counting through both micro engines.
    pub fn pipe(self) -> usize {
        usize::from(self.index >> 3)
    }

    fn me(self) -> u32 {
        (u32::from(self.index >> 5) + 1) % 3
    }

    /// The slot as an interrupt entry names it.
    pub fn ring_id(self) -> u8 {
        self.index >> 3 & 3 | (self.me() as u8) << 2 | (self.index & 7) << 4
    }
}

pub struct Cp {
    hqds: Vec<Hqd>,
    /// In order, the slots that are active or have changed since the last [`Self::round`]. Each
    /// access to the device looks for work, and most slots are empty.
    in_use: Vec<usize>,
    /// Each XCC's CP_MEC_CNTL.
    pub(super) mec_control: [u32; MAX_XCCS],
}

impl Index<Slot> for Cp {
    type Output = Hqd;

    fn index(&self, slot: Slot) -> &Hqd {
        &self.hqds[slot.number()]
    }
}

impl IndexMut<Slot> for Cp {
    fn index_mut(&mut self, slot: Slot) -> &mut Hqd {
        if let Err(at) = self.in_use.binary_search(&slot.number()) {
            self.in_use.insert(at, slot.number());
        }
        &mut self.hqds[slot.number()]
    }
}

impl Cp {
    pub(super) fn new(xccs: u32) -> Self {
        let slots = (0..xccs as usize * usize::from(SLOTS)).map(Slot::nth);
        Self {
            hqds: slots.map(Hqd::new).collect(),
            in_use: Vec::new(),
            mec_control: [MEC_HALT.iter().map(|bit| 1 << bit).sum(); MAX_XCCS],
        }
    }

    /// Includes all that are active.
    pub fn hqds(&self) -> impl Iterator<Item = &Hqd> {
        self.in_use.iter().map(|&number| &self.hqds[number])
    }

    /// The numbers of the active slots, in the order of their turns.
    pub fn round(&mut self, turns: &RoundRobin) -> Vec<usize> {
        self.in_use.retain(|&number| self.hqds[number].active());
        turns.order(self.in_use.clone())
    }

    /// Whether `slot` holds a queue, and its micro engine is not halted.
    pub fn is_running(&self, slot: Slot) -> bool {
        let halt = MEC_HALT.get(usize::from(slot.index >> 5));
        let control = self.mec_control[usize::from(slot.xcc)];
        self[slot].active() && halt.is_none_or(|&bit| !control.bit(bit))
    }

    /// `hears` tells whether an XCC has its compute queues' doorbells enabled.
    pub fn ring_doorbell(&mut self, index: u32, value: u64, hears: impl Fn(u8) -> bool) {
        let is_on = |slot: Slot| slot == Slot::GRAPHICS || hears(slot.xcc);
        let listeners =
            (self.hqds.iter_mut()).filter(|hqd| hqd.listens_to(index) && is_on(hqd.slot()));
        listeners.for_each(|hqd| hqd.ring_doorbell(value));
    }

    /// Makes the queues of `me` in the mask read their write pointers from memory, once.
    pub fn poll_write_pointers(&mut self, xcc: u8, me: u32, mask: u32) {
        for slot in Slot::all(xcc).filter(|slot| slot.me() == me) {
            if mask.bit(u32::from(slot.index) % 32) {
                self[slot].request_wptr_poll();
            }
        }
    }

    /// Has the waves that wait for a page try again at once.
    pub fn wake_waves(&mut self) {
        for queue in self.hqds.iter_mut().filter_map(Hqd::queue_mut) {
            queue.waves.wake();
        }
    }

    /// Has the waves of `xcc` that `trap` is for take it.
    pub(super) fn host_trap(&mut self, xcc: u8, trap: HostTrap) {
        let queues = self.hqds.iter_mut().filter_map(Hqd::queue_mut);
        let queues = queues.filter(|queue| queue.slot.xcc == xcc);
        for queue in queues.filter(|queue| trap.is_for_vmid(queue.wave_vm().vmid)) {
            queue.waves.host_trap(trap, queue.sh.cu_mask());
        }
    }

    /// Whether a queue is active in `vm`.
    pub fn runs_in(&self, vm: VmContext) -> bool {
        self.hqds().any(|hqd| hqd.active() && hqd.vm() == vm)
    }
}
