// SPDX-License-Identifier: GPL-2.0

use crate::logic::aql::{PacketHead, Progress, Stage};

#[test]
fn stages_follow_the_indices_across_a_wrap() {
    // Sixteen packets. 30 and 31 lie at the end of the ring, and 32 at its start.
    let progress = Progress::new(1024, 30, 50, 64).unwrap();
    assert_eq!(progress.in_flight(), 30..33);
    assert_eq!(progress.stage(29), Stage::Finished);
    assert_eq!(progress.stage(32), Stage::InFlight);
    assert_eq!(progress.stage(33), Stage::Waiting);
    assert_eq!(progress.stage(45), Stage::Waiting);
    assert_eq!(
        progress.stage(46),
        Stage::NotSubmitted,
        "its slot is still that of 30"
    );
    assert_eq!(progress.offset(33), 64);
}

#[test]
fn corrupt_indices_are_refused_and_never_overflow() {
    assert!(
        Progress::new(1024, 30, 31, 64).is_none(),
        "started but not submitted"
    );
    assert!(Progress::new(0, 0, 0, 0).is_none());
    assert!(
        Progress::new(1 << 20, 1, u64::MAX, 0).is_none(),
        "a whole ring in flight"
    );

    let mut random = fastrand::Rng::with_seed(2);
    let number = |random: &mut fastrand::Rng| random.u64(..64).wrapping_sub(32);
    for _ in 0..10_000 {
        let size = 1024 << random.u32(..22);
        let [retired, submitted, fetched, index] = [(); 4].map(|()| number(&mut random));
        if let Some(progress) = Progress::new(size, retired, submitted, fetched) {
            assert!(progress.in_flight().count() <= 256);
            assert!(progress.stage(index) == Stage::Finished || index >= retired);
            assert!(progress.offset(index) < size.into());
        }
    }
}

#[test]
fn a_cancelled_packet_keeps_its_fences_and_depends_on_nothing() {
    let mut dispatch = PacketHead([0xaa; 56]);
    dispatch.0[..2].copy_from_slice(&[2, 0x15]);
    assert!(dispatch.is_dispatch());
    let barrier = dispatch.to_barrier();
    assert_eq!(barrier.0[..2], [3, 0x15]);
    assert_eq!(barrier.0[2..], [0; 54]);
}

#[test]
fn an_emptied_dispatch_still_asks_for_its_scratch() {
    assert!(!PacketHead([0; 56]).needs_scratch());
    let emptied = PacketHead([0xaa; 56]).with_kernel(0x80c0);
    assert!(emptied.needs_scratch());
    assert_eq!(emptied.0[..12], [0xaa; 12]);
    assert_eq!(emptied.0[12..24], [1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0]);
    assert_eq!(emptied.0[32..40], 0x80c0u64.to_le_bytes());
}
