// SPDX-License-Identifier: GPL-2.0

//! The attributes of shared virtual memory, and what is made of retry faults.

use std::{cell::RefCell, ops::Range};

use crate::{
    collections::allow_allocations,
    logic::{
        ih::{Entry, Message, RetryFault, RetryQueue},
        svm::{
            history::{Bounces, Suspects},
            pieces,
            ranges::{AttributeMap, Refusal, MAX_RANGES},
            Attributes, Edit, GpuRef, Reach, SYSTEM, UNDEFINED,
        },
    },
};

const GPUS: [GpuRef; 2] = [GpuRef { id: 71, index: 0 }, GpuRef { id: 72, index: 1 }];
const ALWAYS_MAPPED: u32 = 0x40;
const MIB: u64 = 1 << 20;

fn edit(change: impl FnOnce(&mut Edit)) -> Edit {
    let mut edit = Edit::default();
    change(&mut edit);
    edit
}

fn set(map: &RefCell<AttributeMap>, range: Range<u64>, edit: &Edit) -> Result<(), Refusal> {
    AttributeMap::edit(|| map.borrow_mut(), range, edit)
}

#[test]
fn attributes_agree_with_an_array() {
    let mut random = fastrand::Rng::with_seed(1);
    let (map, mut cells) = (RefCell::new(AttributeMap::new()), [None; 80]);
    for _ in 0..20_000 {
        let start = random.usize(..64);
        let end = start + random.usize(1..16);
        let range = start as u64..end as u64;
        if random.u8(..4) == 0 {
            map.borrow_mut().forget(range);
            cells[start..end].fill(None);
        } else {
            let edit = edit(|edit| match random.u8(..4) {
                0 => edit.granularity = Some(random.u32(8..10)),
                1 => edit.set_reach(GPUS[0], Reach::Migrating),
                2 => edit.set_reach(GPUS[0], Reach::Never),
                _ => {}
            });
            set(&map, range, &edit).unwrap();
            for cell in &mut cells[start..end] {
                *cell = Some(edit.apply(cell.unwrap_or(Attributes::new(false))));
            }
        }

        let map = map.borrow();
        let mut at = 0;
        for run in cells.chunk_by(|a, b| a == b) {
            let (found, attributes) = map.at(at);
            let end = at + run.len() as u64;
            assert_eq!((found.start, found.end.min(80)), (at, end));
            assert_eq!(attributes, run[0]);
            at = end;
        }
        let runs = cells.chunk_by(|a, b| a == b);
        assert_eq!(map.count(), runs.filter(|run| run[0].is_some()).count());
        let reachable = cells.iter().flatten().filter(|cell| cell.is_reachable());
        assert_eq!(map.reachable(), reachable.count() as u64);
    }
}

#[test]
fn ranges_are_limited() {
    let (map, nothing) = (RefCell::new(AttributeMap::new()), Edit::default());
    for index in 0..MAX_RANGES as u64 {
        set(&map, 4 * index..4 * index + 3, &nothing).unwrap();
    }
    let other = edit(|edit| edit.granularity = Some(0));
    assert_eq!(set(&map, 3..4, &other), Err(Refusal::TooManyRanges));
    assert_eq!(set(&map, 1..2, &other), Err(Refusal::TooManyRanges));
    assert_eq!(set(&map, 0..3, &other), Ok(()));
    map.borrow_mut().forget(1..2);
    assert_eq!(map.borrow().count(), MAX_RANGES);
    map.borrow_mut().forget(0..3);
    assert_eq!(set(&map, 1..2, &other), Ok(()));
}

#[test]
fn no_attribute_is_lost_for_lack_of_memory() {
    let map = RefCell::new(AttributeMap::new());
    set(&map, 0..9, &Edit::default()).unwrap();
    allow_allocations(Some(0));
    let result = set(&map, 3..4, &edit(|edit| edit.granularity = Some(0)));
    map.borrow_mut().forget(3..4);
    // What needs no second range still works.
    map.borrow_mut().forget(8..12);
    allow_allocations(None);
    assert_eq!(result, Err(Refusal::OutOfMemory));
    assert_eq!(map.borrow().at(3), (0..8, Some(Attributes::new(false))));
}

#[test]
fn the_later_of_two_settings_counts() {
    let edit = edit(|edit| {
        edit.set_flags(0x18);
        edit.clear_flags(0x29);
        edit.set_flags(0x20);
        edit.set_reach(GPUS[0], Reach::Never);
        edit.set_reach(GPUS[0], Reach::InPlace);
    });
    let attributes = edit.apply(Attributes::new(true));
    assert_eq!(attributes.flags, 0x32);
    let reaches = GPUS.map(|gpu| attributes.reach(gpu));
    assert_eq!(reaches, [Reach::InPlace, Reach::Migrating]);
}

#[test]
fn a_summary_keeps_what_all_have() {
    let map = RefCell::new(AttributeMap::new());
    let both = edit(|edit| {
        (edit.preferred, edit.prefetch) = (Some(71), Some(71));
        edit.set_reach(GPUS[0], Reach::Migrating);
    });
    let second = edit(|edit| {
        (edit.prefetch, edit.granularity) = (Some(SYSTEM), Some(2));
        edit.set_flags(0x08);
    });
    set(&map, 2..6, &both).unwrap();
    set(&map, 4..6, &second).unwrap();
    let summary = map.borrow().summary(0..9);
    let common = summary.common;
    assert_eq!((common.preferred, common.prefetch), (71, UNDEFINED));
    assert_eq!((common.flags, summary.any_flags), (0x03, 0x0b));
    assert_eq!(common.granularity, 2);
    assert_eq!(common.reach(GPUS[0]), Reach::Migrating);
}

#[test]
fn pages_stay_where_every_gpu_finds_them() {
    for (xnack, other, flags, preferred, moves) in [
        (false, Reach::Never, 0, UNDEFINED, true),
        (false, Reach::Migrating, 0, UNDEFINED, false),
        (true, Reach::Migrating, 0, UNDEFINED, true),
        (true, Reach::Migrating, ALWAYS_MAPPED, UNDEFINED, false),
        (true, Reach::InPlace, 0, UNDEFINED, false),
        (true, Reach::Never, 0, SYSTEM, true),
        (true, Reach::Never, ALWAYS_MAPPED, SYSTEM, false),
    ] {
        let edit = edit(|edit| {
            edit.preferred = Some(preferred);
            edit.set_flags(flags);
            edit.set_reach(GPUS[1], other);
        });
        let attributes = edit.apply(Attributes::new(xnack));
        let found = attributes.may_move_to(GPUS[0], GPUS, xnack);
        assert_eq!(found, moves, "{attributes:?} with XNACK {xnack}");
    }
}

#[test]
fn granules_and_pieces_stay_in_bounds() {
    let granule = |granularity, bounds| {
        let edit = edit(|edit| edit.granularity = Some(granularity));
        (edit.apply(Attributes::new(true))).granule(3 * MIB + 1, bounds)
    };
    assert_eq!(granule(0, 0..u64::MAX), 3 * MIB..3 * MIB + 4096);
    assert_eq!(granule(9, 0..u64::MAX), 2 * MIB..4 * MIB);
    assert_eq!(granule(u32::MAX, MIB..u64::MAX), MIB..1024 * MIB);
    let expected = [MIB..2 * MIB, 2 * MIB..4 * MIB, 4 * MIB..5 * MIB];
    assert!(pieces(MIB..5 * MIB).eq(expected));
    assert_eq!(pieces(MIB..MIB).count(), 0);
}

#[test]
fn a_page_is_bad_when_refused_twice() {
    let mut suspects = Suspects::new();
    assert!(!suspects.convict(7));
    suspects.acquit(&(0..8));
    assert!(!suspects.convict(7));
    assert!(suspects.convict(7));

    // More bad pages than are remembered, in a cycle.
    let mut suspects = Suspects::new();
    assert!((0..100_000).any(|turn| suspects.convict(turn % 256)));
}

#[test]
fn a_granule_that_bounces_stays_until_it_has_rested() {
    const MS: u64 = 1_000_000;
    let mut bounces = Bounces::default();
    let allowed = [1, 2, 3, 4, 5, 200].map(|ms| bounces.allow(MIB, ms * MS));
    assert_eq!(allowed, [true, true, true, false, false, true]);
    assert!((2..100).all(|granule| bounces.allow(granule * MIB, 201 * MS)));

    // The time that a move takes is no rest.
    let allowed = [1, 2, 3, 4].map(|second| {
        let allowed = bounces.allow(0, second * 1000 * MS);
        bounces.arrived(0, (second * 1000 + 999) * MS);
        allowed
    });
    assert_eq!(allowed, [true, true, true, false]);
}

#[test]
fn retry_faults_are_decoded_and_wait_in_order() {
    let entry = Entry::decode(&[0x1b, 0, 0, 0x8001, 0x1234, 0xa1, 0x7ff, 0]);
    let fault = RetryFault {
        address: 0x1000_0123_4000,
        write: true,
        execute: false,
        cam_index: 0x3ff,
    };
    assert_eq!(entry.message, Message::Retry(fault));

    let mut queue = RetryQueue::default();
    for _ in 0..3 {
        let numbered = |cam_index| RetryFault { cam_index, ..fault };
        assert_eq!((0..40).filter(|&i| queue.push(numbered(i))).count(), 32);
        assert!(std::iter::from_fn(|| queue.pop()).eq((0..32).map(numbered)));
        assert!(queue.push(fault) && queue.pop().is_some());
    }
}
