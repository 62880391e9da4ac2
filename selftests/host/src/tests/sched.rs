// SPDX-License-Identifier: GPL-2.0

//! The planner, driven as the scheduler drives it, against hardware that checks each step.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    collections::allow_allocations,
    logic::sched::{Planner, Resident, Runnable},
};

const TICK: u64 = 4_000_000;

struct Queue {
    busy: bool,
    ticks_run: u64,
    waiting_since: u64,
}

struct Machine {
    planner: Planner<u8>,
    pools: &'static [Range<u32>],
    queues: BTreeMap<u32, Queue>,
    /// The key and VMID in each occupied slot.
    slots: BTreeMap<u32, (u32, u32)>,
    /// The process that each VMID was last programmed for.
    vmids: BTreeMap<u32, u8>,
    /// When the queue in each of these slots will have left, and how long the next takes to.
    leaving: BTreeMap<u32, u64>,
    leave_time: u64,
    now: u64,
    preemptions: u64,
    longest_wait: u64,
}

impl Machine {
    fn new(pools: &'static [Range<u32>], vmids: u32) -> Self {
        allow_allocations(None);
        let planner = Planner::new(pools, 1..vmids + 1, 4096).unwrap();
        allow_allocations(Some(0));
        let (queues, slots, vmids) = Default::default();
        Self {
            planner,
            pools,
            queues,
            slots,
            vmids,
            leaving: BTreeMap::new(),
            leave_time: 0,
            now: 0,
            preemptions: 0,
            longest_wait: 0,
        }
    }

    fn real() -> Self {
        Self::new(&[0..32, 32..40, 40..48], 15)
    }

    /// Each hundred of the processes belongs to one user.
    fn add(&mut self, key: u32, process: u8, pool: u8, priority: u8, busy: bool) {
        let runnable = Runnable {
            key,
            process,
            user: process / 100,
            pool,
            priority,
        };
        self.queues.insert(
            key,
            Queue {
                busy,
                ticks_run: 0,
                waiting_since: self.now,
            },
        );
        self.planner.add(runnable, busy, self.now);
        self.balance();
    }

    fn slot_of(&self, key: u32) -> Option<u32> {
        self.slots
            .iter()
            .find(|(_, held)| held.0 == key)
            .map(|(slot, _)| *slot)
    }

    fn unload(&mut self, slot: u32) {
        let (key, _) = self
            .slots
            .remove(&slot)
            .expect("an empty slot was unloaded");
        self.leaving.remove(&slot);
        self.planner.park(slot, self.queues[&key].busy, self.now);
    }

    fn remove(&mut self, key: u32) {
        if let Some(slot) = self.slot_of(key) {
            self.unload(slot);
        }
        assert!(self.planner.remove(key));
        self.queues.remove(&key);
        self.balance();
    }

    fn balance(&mut self) {
        for slot in self
            .planner
            .victims(self.now, |key| self.queues[&key].busy)
            .iter()
        {
            self.planner.dequeue(slot, self.now);
            assert_eq!(self.leaving.insert(slot, self.now + self.leave_time), None);
            self.preemptions += 1;
        }
        for (slot, time) in self.leaving.clone() {
            assert!(self.planner.leaving().contains(slot));
            if time <= self.now {
                self.unload(slot);
            }
        }
        while let Some(placed) = self.planner.place(self.now) {
            let &Resident { queue, vmid, .. } = self.planner.resident(placed.slot).unwrap();
            if placed.bind {
                assert!(
                    self.slots.values().all(|held| held.1 != vmid),
                    "a VMID in use was rebound"
                );
                self.vmids.insert(vmid, queue.process);
            }
            assert_eq!(self.vmids[&vmid], queue.process);
            assert_eq!(self.planner.vmid(queue.process), Some(vmid));
            assert!(self.pools[usize::from(queue.pool)].contains(&placed.slot));
            assert_eq!(self.slot_of(queue.key), None, "a queue is in two slots");
            assert_eq!(self.slots.insert(placed.slot, (queue.key, vmid)), None);
        }
        assert_eq!(
            self.planner.is_oversubscribed(),
            self.slots.len() < self.queues.len()
        );
    }

    fn run(&mut self, ticks: u64) {
        for _ in 0..ticks {
            self.now += TICK;
            for (key, queue) in &mut self.queues {
                let resident = self.slots.values().any(|held| held.0 == *key);
                queue.ticks_run += u64::from(resident);
                if resident || !queue.busy {
                    queue.waiting_since = self.now;
                }
                self.longest_wait = self.longest_wait.max(self.now - queue.waiting_since);
            }
            self.planner.poll(self.now, |key| self.queues[&key].busy);
            self.balance();
        }
    }

    /// The greatest share of time on the hardware over the least.
    fn spread(&self) -> f64 {
        let shares = || self.queues.values().map(|queue| queue.ticks_run);
        shares().max().unwrap() as f64 / shares().min().unwrap() as f64
    }
}

#[test]
fn nothing_is_preempted_while_there_is_room() {
    let mut machine = Machine::real();
    (0..30).for_each(|key| machine.add(key, key as u8 / 2, 0, 7, true));
    for _ in 0..20 {
        machine.add(99, 3, 0, 15, true);
        machine.run(10);
        machine.remove(99);
    }
    assert_eq!((machine.preemptions, machine.longest_wait), (0, 0));
}

#[test]
fn idle_queues_cost_a_busy_one_nothing_and_start_within_a_tick() {
    let mut machine = Machine::real();
    machine.add(0, 0, 0, 7, true);
    (1..=64).for_each(|key| machine.add(key, key as u8, 0, 7, false));
    machine.run(100);
    assert_eq!(machine.preemptions, 0);

    machine.queues.get_mut(&64).unwrap().busy = true;
    machine.run(1);
    assert!(machine.slot_of(64).is_some() && machine.slot_of(0).is_some());
    assert_eq!(machine.preemptions, 1);
}

#[test]
fn idle_queues_leave_a_slot_for_the_next_new_one() {
    let mut machine = Machine::real();
    (0..40).for_each(|key| machine.add(key, 0, 0, 7, false));
    machine.run(1);
    machine.remove(0);
    for _ in 0..3 {
        machine.run(10);
        machine.add(99, 1, 0, 7, false);
        assert!(machine.slot_of(99).is_some());
        machine.remove(99);
    }
    assert_eq!(machine.preemptions, 0);

    // Once all fit, none is left to be polled.
    (1..8).for_each(|key| machine.remove(key));
    assert!(!machine.planner.is_oversubscribed());
}

#[test]
fn equal_queues_share_equally_when_short_of_vmids_or_of_slots() {
    for (queues, processes) in [(60, 60), (128, 4), (128, 64)] {
        let mut machine = Machine::real();
        (0..queues).for_each(|key| machine.add(key, (key % processes) as u8, 0, 7, true));
        machine.run(1000);
        assert!(
            machine.spread() < 1.1,
            "{queues} queues of {processes}: {}",
            machine.spread()
        );
    }
}

#[test]
fn priority_gets_more_and_starves_nobody() {
    let mut machine = Machine::new(&[0..1, 1..2], 2);
    machine.add(0, 0, 0, 0, true);
    machine.add(1, 1, 0, 15, true);
    machine.add(2, 1, 0, 15, true);
    machine.run(1000);
    let [low, high] = [0, 1].map(|key| machine.queues[&key].ticks_run);
    assert!(low > 0 && high > 4 * low, "{low} against {high}");
}

#[test]
fn a_user_with_one_queue_waits_for_one_slice_of_a_greedy_one() {
    for processes in [1, 99] {
        let mut machine = Machine::real();
        (1..600).for_each(|key| machine.add(key, (key % processes) as u8, 0, 15, true));
        machine.add(0, 100, 0, 0, true);
        for _ in 0..200 {
            machine.run(1);
            assert!(machine.now - machine.queues[&0].waiting_since <= 44_000_000);
        }
    }
}

#[test]
fn nobody_waits_long_for_the_slot_of_a_hung_queue() {
    let mut machine = Machine::new(&[0..1, 1..3], 4);
    (0..2).for_each(|key| machine.add(key, 0, 1, 7, false));
    machine.leave_time = u64::MAX / 2;
    machine.add(2, 1, 1, 7, true);
    machine.leave_time = 0;
    machine.run(26);
    assert!(machine.slot_of(2).is_some());
}

#[test]
fn every_busy_queue_gets_a_turn_whatever_happens() {
    for seed in 0..600 {
        // Half of the runs have queues that take up to two ticks to leave, and three users.
        let (leave_ticks, spread) = if seed % 2 == 0 { (0, 1) } else { (2, 50) };
        let mut random = fastrand::Rng::with_seed(seed);
        let mut machine = Machine::new(&[0..3, 3..5], random.u32(1..4));
        for _ in 0..300 {
            let key = random.u32(..12);
            machine.leave_time = random.u64(..=leave_ticks) * TICK;
            match machine.queues.get_mut(&key) {
                None => machine.add(
                    key,
                    random.u8(..5) * spread,
                    random.u8(..2),
                    random.u8(..16),
                    random.bool(),
                ),
                Some(_) if random.u8(..8) == 0 => machine.remove(key),
                Some(queue) => queue.busy = random.u8(..8) != 0,
            }
            machine.run(random.u64(..4));
        }
        // Eleven others with the longest slice each, one after another, and the greatest handicap.
        assert!(
            machine.longest_wait <= 11 * (44_000_000 + leave_ticks * TICK) + 64_000_000,
            "seed {seed}: {}",
            machine.longest_wait
        );
    }
}
