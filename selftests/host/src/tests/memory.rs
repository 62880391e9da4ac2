// SPDX-License-Identifier: GPL-2.0

//! Address ranges, the choice of what to evict, stale sets, and quotas.

use crate::{
    collections::allow_allocations,
    logic::{
        quota::Limit,
        residency::{Key, Ledger, Side},
        stale::{RetryDelays, Stale, Starvation},
        va::{pages_within, Ranges, Refusal, USER_ADDRESSES},
    },
};

#[test]
fn user_ranges_are_whole_pages_in_bounds() {
    let check = |start, size| pages_within(USER_ADDRESSES, start, size).is_some();
    assert!(check(0x1_0000, 0x1000) && check((1 << 48) - 0x1000, 0x1000));
    for (start, size) in [
        (0, 0x1000),
        (0xf000, 0x2000),
        (0x1_0001, 0x1000),
        (0x1_0000, 0x800),
        (0x1_0000, 0),
        ((1 << 48) - 0x1000, 0x2000),
        (0x2_0000, u64::MAX - 0xfff),
    ] {
        assert!(!check(start, size), "{start:#x} + {size:#x}");
    }
}

#[test]
fn ranges_agree_with_an_array() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut ranges, mut owners) = (Ranges::new(), [None; 72]);
    for _ in 0..20_000 {
        let start = random.u64(..64);
        let range = start..start + random.u64(1..8);
        let cells = range.start as usize..range.end as usize;
        let last = owners[cells.clone()].iter().flatten().last().copied();
        let found = ranges.last_touching(range.clone());
        assert_eq!(found.clone().map(|(_, &owner)| owner), last);
        if let Some((found, &owner)) = found {
            assert!(found.eq((0..72).filter(|&cell| owners[cell as usize] == Some(owner))));
        }

        if random.u8(..4) == 0 {
            let allowed = random.usize(..2);
            allow_allocations(Some(allowed));
            let result = ranges.split(start, start);
            allow_allocations(None);
            let lower = owners[cells.start].filter(|&owner| owner != start);
            assert_eq!(result.is_err(), lower.is_some() && allowed == 0);
            if lower.is_some() && result.is_ok() {
                let upper = owners[cells.start..].iter_mut();
                upper
                    .filter(|cell| **cell == lower)
                    .for_each(|cell| *cell = Some(start));
            }
        } else if random.bool() {
            assert_eq!(
                ranges.remove(start).is_some(),
                owners[cells.start] == Some(start)
            );
            owners
                .iter_mut()
                .for_each(|cell| _ = cell.take_if(|owner| *owner == start));
        } else if let Some(other) = last {
            assert_eq!(ranges.insert(range, start), Err(Refusal::Overlaps(other)));
        } else {
            assert_eq!(ranges.insert(range, start), Ok(()));
            owners[cells].fill(Some(start));
        }
    }
}

/// A ledger whose buffers are their own owner and size.
fn ledger(side: Side, buffers: &[(u64, u64)]) -> Ledger<(u64, u64)> {
    let mut ledger = Ledger::new();
    for (id, &(owner, size)) in (1..).zip(buffers) {
        ledger
            .enter(side, Key { owner, size, id }, (owner, size))
            .unwrap();
    }
    ledger
}

#[test]
fn the_largest_holder_gives_its_best_fit() {
    let ledger = ledger(
        Side::Resident,
        &[(1, 50), (2, 10), (2, 20), (2, 40), (3, 60)],
    );
    assert_eq!(ledger.victim(15, &[]), Some(&(2, 20)));
    assert_eq!(ledger.victim(20, &[]), Some(&(2, 20)));
    assert_eq!(ledger.victim(55, &[]), Some(&(2, 40)));
    assert_eq!(ledger.victim(1, &[2]), Some(&(3, 60)));
    assert_eq!(ledger.victim(99, &[2, 3]), Some(&(1, 50)));
    assert_eq!(ledger.victim(1, &[1, 2, 3]), None);
}

#[test]
fn restoring_visits_each_buffer_that_fits_once() {
    let ledger = ledger(
        Side::Evicted,
        &[(1, 50), (1, 10), (1, 10), (2, 90), (3, 30)],
    );
    let next = |previous| ledger.next_to_restore(previous, 30).map(|(key, _)| key);
    let visited = std::iter::successors(next(Key::FIRST), |&key| next(key));
    assert_eq!(visited.map(|key| key.id).collect::<Vec<_>>(), [2, 3, 5]);
}

#[test]
fn a_move_that_cannot_begin_changes_nothing() {
    let key = Key {
        owner: 1,
        size: 10,
        id: 1,
    };
    for allowed in 0..2 {
        let mut ledger = ledger(Side::Evicted, &[(1, 10)]);
        allow_allocations(Some(allowed));
        assert!(ledger.begin_move(Side::Evicted, key).is_err());
        allow_allocations(None);
        assert_eq!((ledger.resident_bytes(), ledger.victim(1, &[])), (0, None));

        assert_eq!(ledger.begin_move(Side::Evicted, key), Ok(true));
        assert!(ledger.leave(Side::Evicted, key).is_some() && !ledger.any_evicted());
        assert_eq!(ledger.resident_bytes(), 10);
        assert!(ledger.leave(Side::Resident, key).is_some());
        assert_eq!(ledger.begin_move(Side::Resident, key), Ok(false));
        assert_eq!((ledger.resident_bytes(), ledger.victim(1, &[])), (0, None));
    }
}

#[test]
fn a_stale_set_forgets_nothing() {
    let mut stale = Stale::new();
    assert!(stale.is_empty());
    for handle in 0..100 {
        stale.insert(handle);
        stale.insert(handle / 2);
        let expected = (handle < 32).then(|| (0..=handle).collect::<Vec<_>>());
        assert_eq!(stale.keys(), expected.as_deref());
        assert!(!stale.is_empty());
    }
}

#[test]
fn delays_doubles_up_to_a_second() {
    let mut delays = RetryDelays::new();
    let delays: Vec<_> = (0..12).map(|_| delays.next_delay_ms()).collect();
    assert_eq!(delays, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000]);
}

const MS: u64 = 1_000_000;

/// The number of the first pause in which queues starve that are paused and run in turns.
fn starves_in(paused: u64, running: u64) -> Option<u64> {
    let mut starvation = Starvation::default();
    (0..1000).find(|turn| {
        let start = turn * (paused + running) * MS;
        assert!(starvation.pause(start) && !starvation.pause(start + 1));
        let starved = starvation.is_starved(start + paused * MS);
        starvation.resume(start + paused * MS);
        assert!(!starvation.is_starved(start + paused * MS));
        starved
    })
}

#[test]
fn queues_starve_if_they_are_paused_more_than_they_run() {
    assert_eq!(starves_in(101, 1000), Some(0));
    assert_eq!(starves_in(30, 1), Some(3));
    assert_eq!(starves_in(30, 31), None);
}

#[test]
fn a_timeslice_repays_the_pauses_up_to_two_seconds() {
    for (paused, timeslice) in [(300 * MS, 300 * MS), (9000 * MS, 2000 * MS)] {
        let mut starvation = Starvation::default();
        starvation.pause(MS);
        starvation.resume(MS + paused);
        assert_eq!(starvation.grant_timeslice(), timeslice);
        // Whoever has waited for the timeslice pauses the queues as soon as it ends.
        let end = MS + paused + timeslice;
        assert!(starvation.pause(end) && starvation.is_starved(end));
    }
}

#[test]
fn no_user_can_take_another_s_part_of_the_reserve() {
    let limit = Limit {
        capacity: 100,
        reserve: 10,
    };
    assert_eq!(limit.room(0, 0), 90);
    let mut random = fastrand::Rng::with_seed(2);
    let (mut greedy, mut modest) = (0, 0);
    for _ in 0..10_000 {
        let total = greedy + modest;
        assert!(total <= limit.capacity && modest + limit.room(total, modest) >= 5);
        match random.u8(..4) {
            0 => greedy += limit.room(total, greedy),
            1 => greedy -= random.u64(..=greedy),
            2 => modest += random.u64(..=limit.room(total, modest)),
            _ => modest -= random.u64(..=modest),
        }
    }
}
