// SPDX-License-Identifier: GPL-2.0

use crate::{
    hw::{
        kiq::Batch,
        submit::{Engine, IndirectBuffer, LONGEST_WRAPPER},
    },
    logic::submit::{Lookup, Progress, DEPTH, IN_FLIGHT},
};

fn submitted(count: usize) -> Progress {
    let mut progress = Progress::default();
    (0..count).for_each(|_| progress.submit());
    progress
}

#[test]
fn a_full_ring_names_what_has_to_end_first() {
    let mut progress = submitted(DEPTH);
    assert_eq!(progress.next(), Err(1));
    progress.start(0);
    assert_eq!(progress.retire(1, 0), 1..=1);
    assert_eq!(progress.next(), Ok(DEPTH as u64 + 1));
}

#[test]
fn a_report_of_what_is_not_in_flight_ends_nothing() {
    let mut progress = submitted(5);
    while progress.startable().is_some() {
        progress.start(0);
    }
    for reported in [0, IN_FLIGHT as u32 + 1, 5, u32::MAX] {
        assert!(progress.retire(reported, 0).is_empty(), "{reported}");
    }
    assert_eq!(progress.retire(2, 0), 1..=2);
    assert!(progress.retire(1, 0).is_empty());
    assert_eq!(progress.cancel(), 3..=5);
    assert_eq!(progress.oldest(), None);
}

#[test]
fn a_submission_is_timed_only_while_it_runs() {
    let mut progress = submitted(2);
    assert_eq!(progress.running_time(100), 0);
    progress.start(100);
    progress.start(120);
    assert_eq!(progress.running_time(150), 50);
    let _ = progress.retire(1, 160);
    assert_eq!(progress.running_time(170), 10);
}

#[test]
fn numbers_are_forgotten_with_their_slots() {
    let progress = submitted(DEPTH + 2);
    let latest = DEPTH as u64 + 2;
    assert_eq!(progress.look_up(2), Lookup::Forgotten);
    assert_eq!(progress.look_up(3), Lookup::Recent(3));
    assert_eq!(progress.look_up(u64::MAX), Lookup::Recent(latest));
    assert_eq!(progress.look_up(latest + 1), Lookup::Future);
    assert_eq!(submitted(0).look_up(u64::MAX), Lookup::Forgotten);
}

#[test]
fn the_largest_submission_fits_its_share_of_the_ring() {
    struct Count(usize);
    impl Batch for Count {
        fn push(&mut self, _: u32) {
            self.0 += 1;
        }
    }
    let (address, dwords) = (0, 0);
    for engine in [Engine::Compute, Engine::Sdma] {
        let buffers = vec![IndirectBuffer { address, dwords }; engine.most_buffers()];
        let mut count = Count(0);
        engine.wrap(&mut count, &buffers, 0, 0);
        assert!(count.0 <= LONGEST_WRAPPER, "{engine:?}: {}", count.0);
    }
}
