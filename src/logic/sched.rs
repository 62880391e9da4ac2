// SPDX-License-Identifier: GPL-2.0

//! Which queues are on the hardware.
//!
//! A queue needs a slot of its pool, and its process needs a VMID. While there are enough of
//! both, every runnable queue is *resident* and none is ever preempted. Otherwise the rest are
//! *parked*, and those of them that have work take turns:
//!
//! 1. An idle resident gives way at once, and a busy one when its time slice is over.
//! 2. Waiters go in order of arrival. Priority is a head start and a longer slice, so it can delay
//!    a queue but not starve it.
//! 3. Idle queues leave the last free slot to whichever is made or given work next.
//!
//! A round is [`Planner::victims`], then [`Planner::park`] for each victim, then
//! [`Planner::place`] until nothing fits. Nothing allocates after [`Planner::new`].

use core::{cmp::Reverse, ops::Range};

use super::ids::IdSet;
use crate::collections::{AllocError, Vec, GFP_KERNEL};

/// The most slots, over all pools.
pub(crate) const MAX_SLOTS: usize = 64;
/// The most VMIDs.
const MAX_VMIDS: usize = 16;
/// The most pools.
const MAX_POOLS: usize = 8;

/// The highest priority.
pub(crate) const TOP_PRIORITY: u32 = 15;
/// What each step of priority adds to a slice. The usual priority, 7, gets 20 ms.
const SLICE_STEP_NS: u64 = 2_500_000;
/// How much earlier each step of priority counts as having arrived.
const HEAD_START_STEP_NS: u64 = 4_000_000;

/// A set of slots.
pub(crate) type Slots = IdSet<1>;

/// A queue that may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Runnable {
    /// What the caller knows the queue by.
    pub(crate) key: u32,
    /// The address space that it runs in: a number below 256.
    pub(crate) process: u8,
    /// The index of the pool whose slots can hold it.
    pub(crate) pool: u8,
    /// At most [`TOP_PRIORITY`].
    pub(crate) priority: u8,
}

/// A queue in a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resident {
    pub(crate) queue: Runnable,
    pub(crate) vmid: u32,
    slice_end: u64,
}

/// A decision to load a queue.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) key: u32,
    pub(crate) slot: u32,
    pub(crate) vmid: u32,
    /// The VMID is new to the queue's process, and has to be programmed first.
    pub(crate) bind: bool,
}

/// Why a parked queue wants a slot. The most pressing sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// Room is being made for it in this round.
    Chosen,
    Waiting {
        turn: u64,
    },
    /// It has no work yet, but is likely to get some.
    New,
    Idle,
}

impl Claim {
    fn has_work(self) -> bool {
        self < Self::New
    }
}

struct Parked {
    queue: Runnable,
    claim: Claim,
}

impl Parked {
    /// A queue that waits its turn if it has work, and otherwise has the claim `workless`.
    fn new(queue: Runnable, has_work: bool, workless: Claim, now: u64) -> Self {
        let handicap = u64::from(TOP_PRIORITY.saturating_sub(queue.priority.into()));
        let turn = now.saturating_add(handicap * HEAD_START_STEP_NS);
        let claim = if has_work {
            Claim::Waiting { turn }
        } else {
            workless
        };
        Self { queue, claim }
    }
}

/// A free slot.
#[derive(Clone, Copy)]
struct Vacancy {
    slot: u32,
    /// It is the last of its pool, and filling it would still leave a queue of that pool parked.
    is_spare: bool,
}

/// What is left of the hardware while a round's residents are being picked.
struct Room {
    slots: [usize; MAX_POOLS],
    vmids: u32,
    processes: IdSet<4>,
}

impl Room {
    fn has_slot(&self, queue: &Runnable) -> bool {
        self.slots
            .get(usize::from(queue.pool))
            .is_some_and(|&left| left > 0)
    }

    /// Takes what `queue` needs, if all of it is left.
    fn admit(&mut self, queue: &Runnable) -> bool {
        let has_vmid =
            self.processes.contains(queue.process.into()) || self.processes.len() < self.vmids;
        match self.slots.get_mut(usize::from(queue.pool)) {
            Some(left @ 1..) if has_vmid => *left -= 1,
            _ => return false,
        }
        self.processes.insert(queue.process.into());
        true
    }
}

/// The runnable queues of one GPU. Times are nanoseconds of a monotonic clock.
pub(crate) struct Planner {
    pools: &'static [Range<u32>],
    vmids: Range<u32>,
    slots: [Option<Resident>; MAX_SLOTS],
    /// The process that holds each VMID: one that has a resident.
    holders: [Option<u8>; MAX_VMIDS],
    parked: Vec<Parked>,
}

impl Planner {
    /// A planner for up to `capacity` queues, over `pools` of slot numbers and `vmids`.
    pub(crate) fn new(
        pools: &'static [Range<u32>],
        vmids: Range<u32>,
        capacity: usize,
    ) -> Result<Self, AllocError> {
        Ok(Self {
            pools,
            vmids,
            slots: [None; MAX_SLOTS],
            holders: [None; MAX_VMIDS],
            parked: Vec::with_capacity(capacity, GFP_KERNEL)?,
        })
    }

    /// The occupied slots and their queues.
    pub(crate) fn residents(&self) -> impl Iterator<Item = (u32, &Resident)> {
        (0..)
            .zip(&self.slots)
            .filter_map(|(slot, resident)| Some((slot, resident.as_ref()?)))
    }

    /// The queue in `slot`.
    pub(crate) fn resident(&self, slot: u32) -> Option<&Resident> {
        self.slots.get(slot as usize)?.as_ref()
    }

    /// The VMID of `process`, which it has while any of its queues is resident.
    pub(crate) fn vmid(&self, process: u8) -> Option<u32> {
        (0..)
            .zip(self.holders)
            .find_map(|(vmid, holder)| (holder == Some(process)).then_some(vmid))
    }

    /// Whether any queue is parked. Nobody hears its doorbell, so the caller has to [`Self::poll`].
    pub(crate) fn is_oversubscribed(&self) -> bool {
        !self.parked.is_empty()
    }

    /// Adds a queue, parked until the next round. The caller keeps to the capacity.
    pub(crate) fn add(&mut self, queue: Runnable, has_work: bool, now: u64) {
        self.push(Parked::new(queue, has_work, Claim::New, now));
    }

    /// Forgets a queue if it is parked, and tells whether it was.
    pub(crate) fn remove(&mut self, key: u32) -> bool {
        let index = self
            .parked
            .iter()
            .rposition(|parked| parked.queue.key == key);
        index.is_some_and(|index| self.parked.remove(index).is_ok())
    }

    /// Records that the queue in `slot` has left the hardware.
    pub(crate) fn park(&mut self, slot: u32, has_work: bool, now: u64) {
        let Some(left) = self.slots.get_mut(slot as usize).and_then(Option::take) else {
            return;
        };
        if self.residents().all(|(_, other)| other.vmid != left.vmid) {
            self.set_holder(left.vmid, None);
        }
        self.push(Parked::new(left.queue, has_work, Claim::Idle, now));
    }

    /// Finds the parked queues that have been given work since they were last looked at.
    pub(crate) fn poll(&mut self, now: u64, has_work: impl Fn(u32) -> bool) {
        for parked in self.parked.iter_mut() {
            if !parked.claim.has_work() {
                *parked = Parked::new(parked.queue, has_work(parked.queue.key), Claim::Idle, now);
            }
        }
    }

    /// Chooses the waiters whose turn it is, and returns the slots to empty for them.
    pub(crate) fn victims(&mut self, now: u64, has_work: impl Fn(u32) -> bool) -> Slots {
        let mut victims = Slots::EMPTY;
        if !self.parked.iter().any(|parked| parked.claim.has_work()) {
            return victims;
        }

        let mut room = Room {
            slots: [0; MAX_POOLS],
            vmids: self.vmids.len() as u32,
            processes: IdSet::EMPTY,
        };
        room.slots
            .iter_mut()
            .zip(self.pools)
            .for_each(|(left, pool)| *left = pool.len());

        let busy: Slots = self.slots_where(|resident| has_work(resident.queue.key));
        let mut negotiable = Slots::EMPTY;
        for (slot, resident) in self.residents() {
            let protected = busy.contains(slot) && now < resident.slice_end;
            if !protected || !room.admit(&resident.queue) {
                negotiable.insert(slot);
            }
        }

        // If the next in turn finds no VMID, the rest wait too, or they could keep all for ever.
        while let Some(next) = (self.parked.iter_mut())
            .filter(|parked| {
                matches!(parked.claim, Claim::Waiting { .. }) && room.has_slot(&parked.queue)
            })
            .min_by_key(|parked| parked.claim)
        {
            if !room.admit(&next.queue) {
                break;
            }
            next.claim = Claim::Chosen;
        }

        // The others stay as far as there is room: busy ones first, then the latest to have come.
        while let Some((slot, resident)) = self
            .residents()
            .filter(|(slot, _)| negotiable.contains(*slot))
            .min_by_key(|(slot, resident)| (!busy.contains(*slot), Reverse(resident.slice_end)))
        {
            negotiable.remove(slot);
            if !room.admit(&resident.queue) {
                victims.insert(slot);
            }
        }
        victims
    }

    /// Moves the most pressing parked queue that fits into a free slot.
    pub(crate) fn place(&mut self, now: u64) -> Option<Placement> {
        if self.parked.is_empty() {
            return None;
        }
        let mut vacancies = [None; MAX_POOLS];
        for (pool, vacancy) in (0..).zip(&mut vacancies) {
            *vacancy = self.vacancy(pool);
        }
        let is_free = |vmid: &u32| self.holders.get(*vmid as usize) == Some(&None);
        let free_vmid = self.vmids.clone().find(is_free);

        let (index, parked, slot, held) = (self.parked.iter().enumerate())
            .filter_map(|(index, parked)| {
                let Vacancy { slot, .. } = (*vacancies.get(usize::from(parked.queue.pool))?)
                    .filter(|vacancy| !vacancy.is_spare || parked.claim != Claim::Idle)?;
                let held = self.vmid(parked.queue.process);
                held.or(free_vmid).map(|_| (index, parked, slot, held))
            })
            .min_by_key(|(_, parked, ..)| parked.claim)?;

        // One that only fills a gap gets no slice, and so cannot hold up a waiter.
        let slice = match parked.claim {
            Claim::Chosen => (u64::from(parked.queue.priority) + 1) * SLICE_STEP_NS,
            Claim::Waiting { .. } | Claim::New | Claim::Idle => 0,
        };
        let (queue, vmid) = (parked.queue, held.or(free_vmid)?);
        *self.slots.get_mut(slot as usize)? = Some(Resident {
            queue,
            vmid,
            slice_end: now.saturating_add(slice),
        });
        self.set_holder(vmid, Some(queue.process));
        self.parked.remove(index).ok()?;
        Some(Placement {
            key: queue.key,
            slot,
            vmid,
            bind: held.is_none(),
        })
    }

    /// The slots whose residents pass `test`.
    pub(crate) fn slots_where(&self, test: impl Fn(&Resident) -> bool) -> Slots {
        self.residents()
            .filter(|(_, resident)| test(resident))
            .map(|(slot, _)| slot)
            .collect()
    }

    fn push(&mut self, parked: Parked) {
        // The capacity covers every queue, so there is no error to pass on.
        let _ = self.parked.push_within_capacity(parked);
    }

    fn vacancy(&self, pool: u8) -> Option<Vacancy> {
        let slots = self.pools.get(usize::from(pool))?.clone();
        let mut free = slots.filter(|&slot| self.resident(slot).is_none());
        let mut rivals = self
            .parked
            .iter()
            .filter(|parked| parked.queue.pool == pool);
        Some(Vacancy {
            slot: free.next()?,
            is_spare: free.next().is_none() && rivals.nth(1).is_some(),
        })
    }

    fn set_holder(&mut self, vmid: u32, process: Option<u8>) {
        if let Some(holder) = self.holders.get_mut(vmid as usize) {
            *holder = process;
        }
    }
}
