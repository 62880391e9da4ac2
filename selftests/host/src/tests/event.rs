// SPDX-License-Identifier: GPL-2.0

//! The event table: ids, growth, and the signal page.

use std::{cell::RefCell, collections::BTreeSet};

use crate::logic::event::{ChannelSet, CreateError, EventId, Kind, Slots, Spare, Table, Waker};

/// Creates an event the way the driver does, allocating when asked to.
pub(super) fn create(
    table: &mut Table,
    kind: Kind,
    auto_reset: bool,
) -> Result<EventId, CreateError> {
    let mut spare = Spare::none();
    loop {
        match table.create(kind, auto_reset, &mut spare) {
            Err(CreateError::NeedsMemory(growth)) => spare = Spare::new(growth).unwrap(),
            result => return result,
        }
    }
}

/// Marked slots, or events that fired.
#[derive(Default)]
struct Ids(RefCell<BTreeSet<EventId>>);

impl Slots for Ids {
    fn take(&self, slot: EventId) -> bool {
        self.0.borrow_mut().remove(&slot)
    }
}

impl Waker for Ids {
    fn wake(&self, id: EventId, _: Option<u64>, _: ChannelSet) {
        self.0.borrow_mut().insert(id);
    }
}

fn full_table(slots: EventId) -> Table {
    let mut table = Table::default();
    table.set_slots(slots as usize);
    for id in 1..slots {
        assert_eq!(create(&mut table, Kind::Signal, true), Ok(id));
    }
    table
}

#[test]
fn ids_are_reused_lowest_first() {
    let mut table = full_table(65536);
    let freed = [1, 64, 65, 4096, 65535];
    for id in freed.into_iter().rev() {
        table.destroy(id, &Ids::default()).unwrap();
    }
    assert_eq!(
        freed.map(|_| create(&mut table, Kind::Debug, true).unwrap()),
        freed
    );
    assert_eq!(
        create(&mut table, Kind::Signal, true),
        Err(CreateError::Full)
    );
}

#[test]
fn a_spare_that_was_overtaken_is_asked_for_again() {
    let mut table = Table::default();
    let Err(CreateError::NeedsMemory(growth)) = table.create(Kind::Inert, true, &mut Spare::none())
    else {
        panic!("an empty table needs memory");
    };
    let mut stale = Spare::new(growth).unwrap();
    for _ in 0..128 {
        create(&mut table, Kind::Inert, true).unwrap();
    }
    assert!(matches!(
        table.create(Kind::Inert, true, &mut stale),
        Err(CreateError::NeedsMemory(_))
    ));
    assert_eq!(table.other_events(), 128);
}

#[test]
fn only_marked_slots_fire_and_a_scan_finds_them_all() {
    let mut table = full_table(5000);
    let marked = BTreeSet::from([1, 512, 513, 4096, 4999]);
    let (page, fired) = (Ids(marked.clone().into()), Ids::default());

    for id in [0, 2, 5000, 0x4000_0000, EventId::MAX] {
        assert!(!table.collect(id, &page, &fired));
    }
    assert!(table.collect(512, &page, &fired));
    let found: usize = (0..)
        .map_while(|batch| table.scan(batch, &page, &fired))
        .sum();
    assert_eq!(found, marked.len() - 1);
    assert_eq!(fired.0.take(), marked);
}

#[test]
fn a_stamp_lasts_until_its_event_fires_or_is_replaced() {
    let (mut table, waker) = (full_table(3), Ids::default());
    let stamp = |table: &Table| table.slotted(0).unwrap().next().unwrap().stamp;

    let new = stamp(&table);
    table.set(2, &waker).unwrap();
    assert_eq!(stamp(&table), new);

    table.destroy(1, &waker).unwrap();
    assert_eq!(create(&mut table, Kind::Signal, true), Ok(1));
    let replaced = stamp(&table);
    table.set(1, &waker).unwrap();
    assert_eq!(BTreeSet::from([new, replaced, stamp(&table)]).len(), 3);
}
