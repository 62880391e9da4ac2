// SPDX-License-Identifier: GPL-2.0

//! Which queues are on the hardware.
//!
//! A queue needs a slot of its pool, and its process needs a VMID. While there are enough of
//! both, every runnable queue is *resident* and none is ever preempted. Otherwise the rest are
//! *parked*, and those of them that have work take turns:
//!
//! 1. An idle resident gives way at once, and a busy one when its time slice is over.
//! 2. The next waiter is one of the user who has the fewest of the pool's slots.
//! 3. Such waiters go in order of arrival. Priority is a head start and a longer slice, so it can
//!    delay a queue but not starve it.
//! 4. Idle queues leave the last free slot to whichever is made or given work next.
//!
//! A round is [`Planner::victims`], then [`Planner::dequeue`] for each victim. Leaving takes time,
//! and other rounds may come in between. Each queue that has left is reported to
//! [`Planner::park`], and [`Planner::place`] then fills what is free. Nothing allocates after
//! [`Planner::new`].

use core::{cmp::Reverse, ops::Range};

use super::ids::IdSet;
use crate::collections::{AllocError, Vec, GFP_KERNEL};

/// The most slots, over all pools.
pub(crate) const MAX_SLOTS: usize = 64;

/// The most pools.
const MAX_POOLS: usize = 8;

/// The highest priority.
const TOP_PRIORITY: u32 = 15;
/// What each step of priority adds to a slice. The usual priority, 7, gets 20 ms.
const SLICE_STEP_NS: u64 = 2_500_000;
/// How much earlier each step of priority counts as having arrived.
const HEAD_START_STEP_NS: u64 = 4_000_000;
/// After this long, no waiter counts on the slot of a queue that is leaving.
const STUCK_NS: u64 = 100_000_000;

/// A set of slots.
pub(crate) type Slots = IdSet<1>;

/// A queue that may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Runnable<U> {
    /// What the caller knows the queue by.
    pub(crate) key: u32,
    /// The address space that it runs in: a number below 256.
    pub(crate) process: u8,
    /// Whose it is.
    pub(crate) user: U,
    /// The index of the pool whose slots can hold it.
    pub(crate) pool: u8,
    /// At most [`TOP_PRIORITY`].
    pub(crate) priority: u8,
}

/// A queue in a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resident<U> {
    pub(crate) queue: Runnable<U>,
    pub(crate) vmid: u32,
    slice_end: u64,
    leaving_since: Option<u64>,
}

/// A decision to load a queue.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) slot: u32,
    /// The VMID is new to the queue's process, and has to be programmed first.
    pub(crate) bind: bool,
}

/// Why a parked queue wants a slot. The most pressing sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// Room is being made for it.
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

struct Parked<U> {
    queue: Runnable<U>,
    claim: Claim,
}

impl<U> Parked<U> {
    /// A queue that waits its turn if it has work, and otherwise has the claim `workless`.
    fn new(queue: Runnable<U>, has_work: bool, workless: Claim, now: u64) -> Self {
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

/// What is left of the hardware while a round's residents are being picked.
struct Room<U> {
    slots: [usize; MAX_POOLS],
    vmids: u32,
    processes: IdSet<4>,
    /// The slots that have gone to each user in each pool. Unused entries come last.
    shares: [Option<(U, u8, u8)>; MAX_SLOTS],
}

impl<U: Copy + Eq> Room<U> {
    /// Where in `shares` the user and pool of `queue` belong, and how many slots they have.
    fn share(&self, queue: &Runnable<U>) -> (usize, u8) {
        let mut shares = self.shares.iter().enumerate();
        let found = shares.find_map(|(index, share)| match *share {
            Some((user, pool, _)) if (user, pool) != (queue.user, queue.pool) => None,
            share => Some((index, share.map_or(0, |(.., slots)| slots))),
        });
        found.unwrap_or((MAX_SLOTS, 0))
    }

    fn has_slot(&self, queue: &Runnable<U>) -> bool {
        matches!(self.slots.get(usize::from(queue.pool)), Some(1..))
    }

    /// Takes what `queue` needs, if all of it is left.
    fn admit(&mut self, queue: &Runnable<U>) -> bool {
        let has_vmid =
            self.processes.contains(queue.process.into()) || self.processes.len() < self.vmids;
        match self.slots.get_mut(usize::from(queue.pool)) {
            Some(left @ 1..) if has_vmid => *left -= 1,
            _ => return false,
        }
        self.processes.insert(queue.process.into());
        let (index, slots) = self.share(queue);
        if let Some(share) = self.shares.get_mut(index) {
            *share = Some((queue.user, queue.pool, slots + 1));
        }
        true
    }
}

/// The runnable queues of one GPU, of users `U`. Times are nanoseconds of a monotonic clock.
pub(crate) struct Planner<U> {
    pools: &'static [Range<u32>],
    vmids: Range<u32>,
    /// [`MAX_SLOTS`] of them, which are too many for the stack that a planner is made on.
    slots: Vec<Option<Resident<U>>>,
    /// The slots that have a resident, so that a look at them all need not visit the rest.
    occupied: Slots,
    parked: Vec<Parked<U>>,
}

impl<U: Copy + Eq> Planner<U> {
    /// A planner for up to `capacity` queues, over `pools` of slot numbers and `vmids`.
    pub(crate) fn new(
        pools: &'static [Range<u32>],
        vmids: Range<u32>,
        capacity: usize,
    ) -> Result<Self, AllocError> {
        Ok(Self {
            pools,
            vmids,
            slots: Vec::from_elem(None, MAX_SLOTS, GFP_KERNEL)?,
            occupied: Slots::EMPTY,
            parked: Vec::with_capacity(capacity, GFP_KERNEL)?,
        })
    }

    /// The occupied slots and their queues.
    pub(crate) fn residents(&self) -> impl Iterator<Item = (u32, &Resident<U>)> {
        (self.occupied.iter()).filter_map(|slot| Some((slot, self.resident(slot)?)))
    }

    /// The queue in `slot`.
    pub(crate) fn resident(&self, slot: u32) -> Option<&Resident<U>> {
        self.slots.get(slot as usize)?.as_ref()
    }

    /// The VMID of `process`, which it has while any of its queues is resident.
    pub(crate) fn vmid(&self, process: u8) -> Option<u32> {
        (self.residents()).find_map(|(_, at)| (at.queue.process == process).then_some(at.vmid))
    }

    /// Whether any queue is parked. Nobody hears its doorbell, so the caller has to [`Self::poll`].
    pub(crate) fn is_oversubscribed(&self) -> bool {
        !self.parked.is_empty()
    }

    /// Adds a queue, parked until the next round. The caller keeps to the capacity.
    pub(crate) fn add(&mut self, queue: Runnable<U>, has_work: bool, now: u64) {
        self.push(Parked::new(queue, has_work, Claim::New, now));
    }

    /// Forgets a queue if it is parked, and tells whether it was.
    pub(crate) fn remove(&mut self, key: u32) -> bool {
        let index = self.parked.iter().rposition(|other| other.queue.key == key);
        index.is_some_and(|index| self.parked.remove(index).is_ok())
    }

    /// Records that the queue in `slot` is to leave.
    pub(crate) fn dequeue(&mut self, slot: u32, now: u64) {
        if let Some(Some(resident)) = self.slots.get_mut(slot as usize) {
            resident.leaving_since.get_or_insert(now);
        }
    }

    /// The slots whose queues are leaving.
    pub(crate) fn leaving(&self) -> Slots {
        self.slots_where(|resident| resident.leaving_since.is_some())
    }

    /// Records that the queue in `slot` has left the hardware.
    pub(crate) fn park(&mut self, slot: u32, has_work: bool, now: u64) {
        if let Some(left) = self.slots.get_mut(slot as usize).and_then(Option::take) {
            self.occupied.remove(slot);
            self.push(Parked::new(left.queue, has_work, Claim::Idle, now));
        }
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
            slots: core::array::from_fn(|pool| self.pools.get(pool).map_or(0, Range::len)),
            vmids: self.vmids.len() as u32,
            processes: IdSet::EMPTY,
            shares: [None; MAX_SLOTS],
        };
        let busy: Slots = self.slots_where(|resident| has_work(resident.queue.key));
        let mut negotiable = Slots::EMPTY;
        for (slot, resident) in self.residents() {
            match resident.leaving_since {
                Some(since) if now.saturating_sub(since) < STUCK_NS => false,
                None if !busy.contains(slot) || now >= resident.slice_end => {
                    negotiable.insert(slot)
                }
                _ => room.admit(&resident.queue),
            };
        }
        for parked in self.parked.iter_mut() {
            if parked.claim == Claim::Chosen && !room.admit(&parked.queue) {
                parked.claim = Claim::Waiting { turn: 0 };
            }
        }

        // If the next in turn finds no VMID, the rest wait too, or they could keep all for ever.
        while let Some(next) = (self.parked.iter_mut())
            .filter(|parked| {
                matches!(parked.claim, Claim::Waiting { .. }) && room.has_slot(&parked.queue)
            })
            .min_by_key(|parked| (room.share(&parked.queue).1, parked.claim))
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
        let vacancies: [_; MAX_POOLS] = core::array::from_fn(|pool| self.vacancy(pool));
        let residents = || self.residents().map(|(_, resident)| resident);
        let holders: IdSet<4> = residents().map(|at| at.queue.process.into()).collect();
        let mut vmids: IdSet<1> = residents().map(|at| at.vmid).collect();
        let free_vmid = vmids.claim(self.vmids.clone());

        // A chosen queue may have half of what it needs. Others must not take that meanwhile.
        let reserved = self.parked.iter().any(|other| other.claim == Claim::Chosen);
        let (index, parked, slot) = (self.parked.iter().enumerate())
            .filter(|(_, parked)| !reserved || parked.claim == Claim::Chosen)
            .filter_map(|(index, parked)| {
                let (slot, is_spare) = (*vacancies.get(usize::from(parked.queue.pool))?)?;
                let has_vmid = free_vmid.is_some() || holders.contains(parked.queue.process.into());
                let may_take = !is_spare || parked.claim != Claim::Idle;
                (has_vmid && may_take).then_some((index, parked, slot))
            })
            .min_by_key(|(_, parked, _)| parked.claim)?;

        // One that only fills a gap gets no slice, and so cannot hold up a waiter.
        let slice = match parked.claim {
            Claim::Chosen => (u64::from(parked.queue.priority) + 1) * SLICE_STEP_NS,
            Claim::Waiting { .. } | Claim::New | Claim::Idle => 0,
        };
        let held = self.vmid(parked.queue.process);
        *self.slots.get_mut(slot as usize)? = Some(Resident {
            queue: parked.queue,
            vmid: held.or(free_vmid)?,
            slice_end: now.saturating_add(slice),
            leaving_since: None,
        });
        self.occupied.insert(slot);
        self.parked.remove(index).ok()?;
        let bind = held.is_none();
        Some(Placement { slot, bind })
    }

    /// The slots whose residents pass `test`.
    pub(crate) fn slots_where(&self, test: impl Fn(&Resident<U>) -> bool) -> Slots {
        self.residents()
            .filter(|(_, resident)| test(resident))
            .map(|(slot, _)| slot)
            .collect()
    }

    fn push(&mut self, parked: Parked<U>) {
        // The capacity covers every queue, so there is no error to pass on.
        let _ = self.parked.push_within_capacity(parked);
    }

    /// A free slot of `pool`, and whether it is the last while several queues are parked for it.
    fn vacancy(&self, pool: usize) -> Option<(u32, bool)> {
        let slots = self.pools.get(pool)?.clone();
        let mut free = slots.filter(|&slot| self.resident(slot).is_none());
        let is_rival = |parked: &&Parked<U>| usize::from(parked.queue.pool) == pool;
        let has_rivals = || self.parked.iter().filter(is_rival).nth(1).is_some();
        Some((free.next()?, free.next().is_none() && has_rivals()))
    }
}
