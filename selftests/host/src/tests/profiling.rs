// SPDX-License-Identifier: GPL-2.0

use crate::logic::profiling::{Refusal, Sessions, SpmCursor, MAX_SESSIONS, SPM_RING_BYTES};

#[test]
fn the_shortest_interval_of_the_started_sessions_holds() {
    let mut sessions = Sessions::default();
    let [slow, fast] = [2000, 600].map(|interval| sessions.create(interval).unwrap());
    assert_eq!(sessions.interval_us(), None);
    sessions.set_started(slow, true).unwrap();
    assert_eq!(sessions.interval_us(), Some(2000));
    sessions.set_started(fast, true).unwrap();
    assert_eq!(sessions.interval_us(), Some(600));
    assert_eq!(sessions.destroy(fast), Err(Refusal::Started));
    sessions.set_started(fast, false).unwrap();
    assert_eq!(sessions.set_started(fast, false), Err(Refusal::Stopped));
    assert_eq!(sessions.interval_us(), Some(2000));
}

#[test]
fn sessions_are_limited_and_their_ids_return() {
    let mut sessions = Sessions::default();
    assert_eq!(
        std::iter::from_fn(|| sessions.create(600)).count(),
        MAX_SESSIONS
    );
    sessions.destroy(3).unwrap();
    for id in [0, 3, 17, u32::MAX] {
        assert_eq!(sessions.destroy(id), Err(Refusal::Unknown));
    }
    assert_eq!(sessions.create(600), Some(3));
}

#[test]
fn a_reader_that_keeps_up_gets_each_byte_once() {
    let (mut cursor, mut read) = (SpmCursor::default(), u32::MAX - 31 - SPM_RING_BYTES);
    cursor.skip_to(read);
    for _ in 0..10 {
        let written = read.wrapping_add(320_000);
        while let (offset, bytes @ 1..) = cursor.next(written, 100_000) {
            assert_eq!(offset, read % SPM_RING_BYTES);
            assert!(offset + bytes <= SPM_RING_BYTES);
            read = read.wrapping_add(cursor.advance(written, bytes));
        }
        assert_eq!((read, cursor.has_lost), (written, false));
    }
}

#[test]
fn bytes_that_are_written_over_during_a_copy_are_lost() {
    let mut cursor = SpmCursor::default();
    assert_eq!(cursor.next(64, 4096), (0, 64));
    assert_eq!(
        (cursor.advance(SPM_RING_BYTES, 64), cursor.has_lost),
        (0, true)
    );
    assert_eq!(cursor.next(SPM_RING_BYTES + 32, 4096), (0, 32));
}
