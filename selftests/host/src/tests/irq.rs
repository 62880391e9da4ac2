// SPDX-License-Identifier: GPL-2.0

//! The interrupt ring's arithmetic and entries, the watchdog's verdicts, and the storm meter.

use crate::logic::{
    ih::{
        Cursor, Entry, Fault, FaultCause, Message, QueueException, WritePointer, ENTRY_BYTES,
        RING_ENTRIES,
    },
    irq::{back_off, Action, LossDetector, Observation, StormMeter, GIVE_UP_TICKS, SLOW_TICK_MS},
};

#[test]
fn each_entry_is_read_once_across_wraps() {
    let (mut cursor, mut written, mut read) = (Cursor::default(), 0, 0);
    for burst in [1, 5000, 0, RING_ENTRIES - 1, 4000, 3] {
        written += burst;
        let pointer = written % RING_ENTRIES * ENTRY_BYTES;
        // Flags, and whatever else a bad device puts around the offset, change nothing.
        for _ in 0..cursor.unread(WritePointer(pointer | 0xfffc_001f)) {
            assert_eq!(cursor.advance(), read % RING_ENTRIES as usize);
            read += 1;
        }
        assert_eq!(read, written as usize);
        assert_eq!(cursor.unpublished(), burst);
        assert_eq!(cursor.publish(), pointer);
    }
}

fn decode(header: u32, context0: u32, context1: u32) -> Message {
    let entry = Entry::decode(&[header, !0, !0, 0xffff_8001, context0, context1, !0, !0]);
    assert_eq!(entry.pasid, 0x8001);
    entry.message
}

#[test]
fn entries_decode() {
    let fault = |cause| {
        Message::Fault(Fault {
            address: 0x7123_4567_8000,
            cause,
        })
    };
    let exception = |reasons| QueueException {
        doorbell_id: 7,
        reasons,
    };
    assert_eq!(
        decode(0x0300_b514, 0xfedc_ba98, 0),
        Message::Signal { id: 0xfedc_ba98 }
    );
    assert_eq!(decode(0x0300_b514, 0, 0), Message::Nothing);
    assert_eq!(
        decode(0x0300_e009, 0xf000_0123, 0),
        Message::Signal { id: 0x123 }
    );
    assert_eq!(
        decode(0x0300_ef0a, 0x45ff_d321, 0x65),
        Message::Signal { id: 0x65_4321 }
    );
    assert_eq!(
        decode(0x0300_b714, 20 << 10 | 7, 0),
        Message::BadPacket(exception(1 << 19))
    );
    assert_eq!(
        decode(0x0300_b714, 999 << 10 | 7, 0),
        Message::BadPacket(exception(0))
    );
    assert_eq!(
        decode(0x0300_ef0a, 0x2000_2007, 0),
        Message::Trap {
            exception: exception(1 << 3),
            id: 0x2007
        }
    );
    assert_eq!(
        decode(0x0300_ef0a, 0x2000_0007, 0),
        Message::Signal { id: 0x2007 }
    );
    assert_eq!(
        decode(0x0328_001b, 0x1234_5678, 0x27),
        fault(FaultCause::NotPresent)
    );
    assert_eq!(
        decode(0x8320_0012, 0x1234_5678, 0x27),
        fault(FaultCause::ReadOnly)
    );
    assert_eq!(
        decode(0x0300_001b, 0x1234_5678, 0x17),
        fault(FaultCause::NoExecute)
    );
}

#[test]
fn every_other_client_and_source_is_malformed() {
    let known =
        (0..=0xffff).filter(|header| decode(0xffff_0000 | header, !0, !0) != Message::Malformed);
    // End of pipe, bad packet, five kinds of shader message, two from each SDMA engine, two hubs.
    assert_eq!(known.count(), 19);
}

const OWED: Observation = Observation {
    interrupts: 0,
    entries: 0,
    owed: true,
    delay_ms: SLOW_TICK_MS,
};

#[test]
fn a_lost_interrupt_is_rescued_in_time_and_given_up_later() {
    let mut watch = LossDetector::default();
    let actions: Vec<_> = (0..=GIVE_UP_TICKS).map(|_| watch.tick(OWED)).collect();
    let rescue = actions
        .iter()
        .position(|&action| action == Action::Rescue)
        .unwrap() as u32;
    // A timer may fire a jiffy late, which is 10 ms at the most.
    assert!((rescue + 1) * (SLOW_TICK_MS + 10) < 100);
    assert_eq!(
        actions.iter().position(|&action| action == Action::GiveUp),
        Some(actions.len() - 1)
    );
}

#[test]
fn late_interrupts_are_never_given_up() {
    let mut watch = LossDetector::default();
    for interrupts in 0..10 {
        for _ in 0..GIVE_UP_TICKS {
            assert_ne!(
                watch.tick(Observation { interrupts, ..OWED }),
                Action::GiveUp
            );
        }
    }
    watch.tick(Observation {
        owed: false,
        ..OWED
    });
    assert!(!watch.is_undecided());
}

#[test]
fn ticks_stay_fast_for_a_while_after_a_rescue() {
    let mut watch = LossDetector::default();
    assert_eq!(
        [OWED; 2].map(|now| watch.tick(now)),
        [Action::None, Action::Rescue]
    );
    for _ in 0..GIVE_UP_TICKS {
        assert!(watch.is_standing_in());
        watch.tick(Observation::default());
    }
    assert!(!watch.is_standing_in());
}

#[test]
fn a_busy_ring_needs_no_help() {
    let mut watch = LossDetector::default();
    for count in 1..1000 {
        let now = Observation {
            interrupts: count,
            entries: count,
            owed: count % 3 != 0,
            ..OWED
        };
        assert_eq!(watch.tick(now), Action::None);
    }
}

#[test]
fn a_stalled_ring_is_swept_at_every_tick_until_it_moves() {
    let (mut watch, idle) = (LossDetector::default(), Observation::default());
    assert_eq!(
        [(); 3].map(|()| watch.tick(idle)),
        [Action::None, Action::None, Action::Sweep]
    );
    watch.note_stall();
    assert_eq!(watch.tick(idle), Action::Sweep);
    assert_eq!(watch.tick(Observation { entries: 1, ..idle }), Action::None);
    assert!(!watch.is_standing_in());
}

#[test]
fn an_idle_wait_comes_to_a_sweep_a_second_and_never_lags_by_much() {
    let (mut watch, mut waited, mut delay_ms) = (LossDetector::default(), 0, SLOW_TICK_MS);
    while waited < 5000 {
        assert!(delay_ms <= SLOW_TICK_MS + waited / 4);
        (waited, delay_ms) = (waited + delay_ms, back_off(delay_ms));
    }
    assert_eq!((delay_ms, back_off(delay_ms)), (1000, 1000));
    let idle = Observation {
        delay_ms,
        ..Observation::default()
    };
    assert_eq!([idle; 2].map(|now| watch.tick(now)), [Action::Sweep; 2]);
}

#[test]
fn strays_make_a_storm_at_a_rate_that_completions_do_not() {
    let storms = |strays| {
        let mut meter = StormMeter::default();
        (1..10_000).any(|nth| meter.record(1, strays, || nth * 50_000))
    };
    assert!(storms(1));
    assert!(!storms(0));
}
