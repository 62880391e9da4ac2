// SPDX-License-Identifier: GPL-2.0

//! The command processor's 64 hardware queue slots.

use super::debug::HostTrap;
use super::hqd::Hqd;
use crate::bits::Bits;
use crate::fabric::memory::VmContext;
use std::ops::{Index, IndexMut};

pub const SLOTS: usize = 64;
/// In CP_MEC_CNTL, for ME 1 and ME 2.
const MEC_HALT: [u32; 2] = [30, 28];

/// A place for a queue: one of eight in each of four pipes of ME 1 and ME 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u8);

impl Slot {
    pub fn new(me: u32, pipe: u32, queue: u32) -> Option<Self> {
        let exists = (1..=2).contains(&me) && pipe < 4 && queue < 8;
        exists.then(|| Self(((me - 1) << 5 | pipe << 3 | queue) as u8))
    }

    /// In the order of the bits of a queue mask.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..SLOTS as u8).map(Self)
    }

    /// The slot of bit `index` of a queue mask.
    pub fn nth(index: usize) -> Self {
        assert!(index < SLOTS);
        Self(index as u8)
    }

    /// Whether a queue mask has the slot's bit set.
    pub fn is_in(self, mask: u64) -> bool {
        mask.bit(self.0.into())
    }

    fn me(self) -> u32 {
        u32::from(self.0 >> 5) + 1
    }

    /// The slot as an interrupt entry names it.
    pub fn ring_id(self) -> u8 {
        self.0 >> 3 & 3 | (self.me() as u8) << 2 | (self.0 & 7) << 4
    }
}

pub struct Cp {
    hqds: Vec<Hqd>,
    mec_control: u32,
}

impl Default for Cp {
    fn default() -> Self {
        Self {
            hqds: Slot::all().map(Hqd::new).collect(),
            mec_control: MEC_HALT.iter().map(|bit| 1 << bit).sum(),
        }
    }
}

impl Index<Slot> for Cp {
    type Output = Hqd;

    fn index(&self, slot: Slot) -> &Hqd {
        &self.hqds[usize::from(slot.0)]
    }
}

impl IndexMut<Slot> for Cp {
    fn index_mut(&mut self, slot: Slot) -> &mut Hqd {
        &mut self.hqds[usize::from(slot.0)]
    }
}

impl Cp {
    pub fn hqds(&self) -> impl Iterator<Item = &Hqd> {
        self.hqds.iter()
    }

    /// CP_MEC_CNTL.
    pub fn mec_control(&self) -> u32 {
        self.mec_control
    }

    pub fn set_mec_control(&mut self, value: u32) {
        self.mec_control = value;
    }

    /// Whether `slot` holds a queue, and its micro engine is not halted.
    pub fn is_running(&self, slot: Slot) -> bool {
        self[slot].active() && !self.mec_control.bit(MEC_HALT[slot.me() as usize - 1])
    }

    pub fn ring_doorbell(&mut self, index: u32, value: u64) {
        let listeners = self.hqds.iter_mut().filter(|hqd| hqd.listens_to(index));
        listeners.for_each(|hqd| hqd.ring_doorbell(value));
    }

    /// Makes the queues of `me` in the mask read their write pointers from memory, once.
    pub fn poll_write_pointers(&mut self, me: u32, mask: u32) {
        for slot in Slot::all().filter(|slot| slot.me() == me) {
            if mask.bit(u32::from(slot.0) % 32) {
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

    /// Has the waves that `trap` is for take it.
    pub(super) fn host_trap(&mut self, trap: HostTrap) {
        let queues = self.hqds.iter_mut().filter_map(Hqd::queue_mut);
        for queue in queues.filter(|queue| trap.is_for_vmid(queue.wave_vm().vmid)) {
            queue.waves.host_trap(trap, queue.sh.cu_mask());
        }
    }

    /// Whether a queue is active in `vm`.
    pub fn runs_in(&self, vm: VmContext) -> bool {
        self.hqds.iter().any(|hqd| hqd.active() && hqd.vm() == vm)
    }
}
