// SPDX-License-Identifier: GPL-2.0

//! The interrupt ring, its two ways of delivery, and the faults that spoil them.

use crate::rig::{wait_until, Rig, IH_ENTRIES, PASID};
use crate::sdma::Sdma;
use vgpu::regs::*;
use vgpu::{control, Line};

fn trap(sdma: &Sdma, context: u32) {
    sdma.run(&[&[6, context]]);
}

fn contexts(rig: &Rig) -> Vec<u32> {
    rig.drain().iter().map(|entry| entry[4]).collect()
}

#[test]
fn msi_is_rearmed_by_the_read_pointer() {
    let rig = Rig::new();
    let (sdma, msi) = (Sdma::new(&rig, 0), rig.connect(Line::Msi));
    trap(&sdma, 1);
    trap(&sdma, 2);
    assert_eq!(msi.take(), 1);
    rig.write(IH_RB_RPTR, 32);
    assert_eq!(msi.take(), 1);
    assert_eq!((contexts(&rig), msi.take()), (vec![2], 0));
}

#[test]
fn intx_is_a_level() {
    let rig = Rig::new();
    let (sdma, intx) = (Sdma::new(&rig, 0), rig.connect(Line::Intx));
    trap(&sdma, 1);
    trap(&sdma, 2);
    assert_eq!(intx.take(), 1);
    rig.device.mask_intx(false);
    assert_eq!(intx.take(), 1);
    rig.drain();
    rig.device.mask_intx(false);
    assert_eq!(intx.take(), 0);

    rig.control("fault spurious-intx:count=1");
    wait_until(|| intx.take() == 1);
}

#[test]
fn a_full_ring_overflows_until_that_is_cleared() {
    let rig = Rig::new();
    let sdma = Sdma::new(&rig, 0);
    (1..IH_ENTRIES).for_each(|context| trap(&sdma, context));
    assert_eq!(rig.ih_wptr() & 1, 0);
    (0..2).for_each(|context| trap(&sdma, context));
    assert_eq!((rig.ih_wptr(), rig.read(IH_RB_WPTR)), (33, 33));
    rig.write(IH_RB_CNTL, rig.read(IH_RB_CNTL) | 1 << 31);
    assert_eq!((rig.ih_wptr(), rig.counter("ih_overflows")), (32, 1));
}

#[test]
fn msi_goes_silent_and_intx_takes_over() {
    let rig = Rig::new();
    let (sdma, msi) = (Sdma::new(&rig, 0), rig.connect(Line::Msi));
    rig.control("fault drop-msi:after=2");
    for context in 0..5 {
        rig.drain();
        trap(&sdma, context);
    }
    assert_eq!((msi.take(), rig.counter("interrupts_dropped")), (2, 3));

    rig.device.connect(Line::Msi, None);
    let intx = rig.connect(Line::Intx);
    assert_eq!(intx.take(), 1);
    rig.control("fault drop-irq");
    rig.device.mask_intx(false);
    assert_eq!(intx.take(), 0);
}

#[test]
fn random_drops_follow_their_seed() {
    let pattern = |seed: u32| {
        let rig = Rig::new();
        let (sdma, msi) = (Sdma::new(&rig, 0), rig.connect(Line::Msi));
        rig.control(&format!("fault drop-irq:percent=50,seed={seed}"));
        [(); 32].map(|()| {
            trap(&sdma, 0);
            rig.drain();
            msi.take()
        })
    };
    assert_eq!(pattern(1), pattern(1));
    assert_ne!(pattern(1), pattern(2));
}

#[test]
fn a_stalled_ring_loses_nothing() {
    let rig = Rig::new();
    let sdma = Sdma::new(&rig, 0);
    rig.control("fault stall-ih");
    (1..4).for_each(|context| trap(&sdma, context));
    assert_eq!(rig.ih_wptr(), 0);
    rig.control("clear");
    assert_eq!(contexts(&rig), [1, 2, 3]);
}

#[test]
fn an_injected_overflow_overwrites_the_entry() {
    let rig = Rig::new();
    let sdma = Sdma::new(&rig, 0);
    rig.control("fault overflow-ih");
    trap(&sdma, 9);
    assert_eq!((rig.ih_wptr(), contexts(&rig)), (33, vec![0]));
    assert_eq!(rig.control("faults"), "");
}

#[test]
fn a_storm_and_garbage_end_after_their_count() {
    let rig = Rig::new();
    rig.control(&format!("fault storm:pasid={PASID},count=20"));
    wait_until(|| rig.control("faults").is_empty());
    assert_eq!(
        rig.drain().iter().map(|entry| entry[3]).collect::<Vec<_>>(),
        [PASID; 20]
    );
    rig.control("fault garbage-ih:count=30");
    assert_eq!(rig.drain().len(), 30);
}

#[test]
fn a_mistyped_request_lists_the_choices() {
    let rig = Rig::new();
    for (request, expected) in [
        ("fault drop-mis", "drop-msi"),
        ("fault drop-msi:afetr=1", "after"),
        ("fault drop-msi:percent=101", "0 to 100"),
        ("fault no-msi", "when the model starts"),
        ("fault lazy-hdp", "when the model starts"),
        ("counter doorbell", "doorbells"),
        ("", "counters"),
    ] {
        let reply = control::answer(&rig.device, request);
        assert!(
            reply.starts_with("error ") && reply.contains(expected),
            "{reply}"
        );
    }
}

#[test]
fn an_unknown_register_is_listed_by_number() {
    let rig = Rig::new();
    rig.write(0x1_2345, 6);
    assert_eq!(
        (rig.read(0x1_2345), rig.control("unknown-registers")),
        (6, "0x12345".into())
    );
}
