// SPDX-License-Identifier: GPL-2.0

//! AQL queues: completion, errors, scratch, preemption and hangs.

use crate::queue::{Gate, Queue, RESET, SAVE, STACK_SIZE};
use crate::rig::{split, wait_until, Place, Rig, PASID, VMID};
use vgpu::regs::*;

fn barrier(kind: u32, on: &[Place], signal: Place) -> Vec<u32> {
    let mut packet = vec![kind, 0];
    packet.extend(on.iter().flat_map(|signal| split(signal.user())));
    packet.resize(14, 0);
    packet.extend(split(signal.user()));
    packet
}

/// Gives the queue an inactive signal, as ROCr does.
fn inactive_signal(rig: &Rig, queue: &Queue) -> Place {
    let signal = rig.signal(0);
    rig.set_u64(signal.at(8), 0);
    rig.set_u64(queue.shared.at(0xc0), signal.user());
    signal
}

#[test]
fn a_dispatch_runs_every_item_and_interrupts() {
    let rig = Rig::new();
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(7));
    rig.store(queue.shared.at(0xb4), &[8]); // profiling
    gate.open();
    queue.submit(&gate.dispatch(20_001, signal));
    rig.wait_for(signal);

    assert_eq!(rig.only_entry(), ([0x14, 181], PASID, 7));
    assert_eq!((gate.left(), rig.get(signal.at(64))), (20_001, 7));
    assert_eq!((queue.read_index(), rig.get(queue.ring) & 0xffff), (1, 1));
    let times = rig.load(signal.at(32), 4);
    assert!((0, 0) < (times[1], times[0]) && (times[1], times[0]) < (times[3], times[2]));
    assert_eq!(queue.read(CP_HQD_HQ_STATUS0) >> 30, 1);
}

#[test]
fn barriers_see_stores_that_ring_no_doorbell() {
    let rig = Rig::new();
    let queue = Queue::aql(&rig, 0);
    let [a, b, any, all] = [0; 4].map(|event| rig.signal(event));
    queue.submit(&[barrier(5, &[a, b], any), barrier(3, &[a, b], all)].concat());
    assert_eq!(rig.value(any), 1);
    rig.set_u64(b.at(8), 0);
    rig.wait_for(any);
    assert_eq!(
        (queue.read(CP_HQD_HQ_STATUS0) >> 30, rig.value(all)),
        (0, 1)
    );
    rig.set_u64(a.at(8), 0);
    rig.wait_for(all);
}

#[test]
fn the_ring_wraps_across_dequeues() {
    let rig = Rig::new();
    let (queue, signal) = (Queue::aql(&rig, 0), rig.signal(0));
    rig.set_u64(signal.at(8), 50);
    for _ in 0..50 {
        queue.dequeue(SAVE);
        queue.submit(&barrier(3, &[], signal));
        queue.load();
    }
    assert_eq!((rig.value(signal), queue.read_index()), (0, 50));
}

#[test]
fn dispatches_overlap_and_retire_in_order() {
    let rig = Rig::new();
    let (queue, slow, fast) = (Queue::aql(&rig, 0), Gate::new(&rig), Gate::new(&rig));
    let [first, second] = [0; 2].map(|event| rig.signal(event));
    fast.open();
    queue.submit(&[slow.dispatch(64, first), fast.dispatch(64, second)].concat());
    wait_until(|| fast.left() == 64);
    queue.dequeue(SAVE);
    assert_eq!((queue.read_index(), queue.get(CP_HQD_PQ_RPTR)), (0, 32));
    assert_eq!(rig.value(second), 1);

    queue.load();
    slow.open();
    rig.wait_for(second);
    assert_eq!((rig.value(first), fast.entered()), (0, 64));
}

#[test]
fn a_spinning_queue_does_not_block_another() {
    let rig = Rig::new();
    let [(spinning, closed), (other, open)] =
        [0, 1].map(|i| (Queue::aql(&rig, i), Gate::new(&rig)));
    let signal = rig.signal(0);
    spinning.submit(&closed.dispatch(1 << 20, rig.signal(0)));
    wait_until(|| closed.entered() == 128 * 64);
    open.open();
    other.submit(&open.dispatch(1000, signal));
    rig.wait_for(signal);
}

#[test]
fn saved_waves_resume_with_nothing_replayed() {
    let rig = Rig::new();
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    queue.submit(&gate.dispatch(10_000, signal));
    wait_until(|| gate.entered() > 0);
    for _ in 0..5 {
        queue.dequeue(SAVE);
        assert!(queue.get(CP_HQD_CNTL_STACK_OFFSET) < STACK_SIZE);
        queue.load();
    }
    queue.dequeue(SAVE);

    // Nothing is kept in the device.
    rig.reset_function();
    rig.start();
    gate.open();
    queue.load();
    rig.wait_for(signal);
    assert_eq!((gate.entered(), gate.left()), (10_000, 10_000));
    queue.dequeue(SAVE);
    assert_eq!(queue.get(CP_HQD_CNTL_STACK_OFFSET), STACK_SIZE);
    assert_eq!(rig.counter(&format!("preemptions.{PASID}")), 7);
}

#[test]
fn a_rewound_queue_starts_afresh() {
    let rig = Rig::new();
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    queue.submit(&gate.dispatch(64, signal));
    wait_until(|| gate.entered() == 64);
    queue.dequeue(SAVE);
    queue.set(CP_HQD_CNTL_STACK_OFFSET, &[STACK_SIZE]);
    queue.set(CP_HQD_PQ_RPTR, &[0]);
    gate.open();
    queue.load();
    rig.wait_for(signal);
    assert_eq!((gate.entered(), gate.left()), (128, 64));
}

#[test]
fn packets_whose_waves_were_reset_are_skipped() {
    let rig = Rig::new();
    let (queue, gate) = (Queue::aql(&rig, 0), Gate::new(&rig));
    let [lost, later] = [0; 2].map(|event| rig.signal(event));
    queue.submit(&[gate.dispatch(64, lost), barrier(1 << 8 | 3, &[], later)].concat());
    wait_until(|| gate.entered() == 64);
    queue.dequeue(RESET);
    queue.load();
    assert_eq!(
        (rig.value(lost), rig.value(later), queue.read_index()),
        (1, 0, 2)
    );
}

#[test]
fn scratch_is_asked_for_and_given_back() {
    let rig = Rig::new();
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    let inactive = inactive_signal(&rig, &queue);
    let mut packet = gate.dispatch(640, signal);
    packet[6] = 16;
    queue.submit(&packet);
    assert_eq!((rig.value(inactive), queue.read_index()), (1, 0));
    assert_eq!(rig.get(queue.ring), packet[0]);

    rig.store(queue.shared.at(0x8c), &[1 << 12 | 2]); // two waves of 1 KiB
    rig.store(queue.shared.at(0xb0), &[16, 0x10]); // used once
    rig.set_u64(inactive.at(8), 0);
    wait_until(|| gate.entered() >= 128);
    queue.dequeue(SAVE);
    assert_eq!(gate.entered(), 128);
    queue.load();
    gate.open();
    rig.wait_for(signal);
    assert_eq!((rig.value(inactive), gate.left()), (512, 640));
}

#[test]
fn a_global_barrier_keeps_its_arrivals_across_preemption() {
    #[rustfmt::skip]
    const INIT: [u32; 4] = [
        0x7e04_0281,              // v_mov_b32 v2, 1
        0xd933_0000, 0x0000_0002, // ds_gws_init v2 gds
        0xbf81_0000,              // s_endpgm
    ];
    const BARRIER: [u32; 2] = [0xd93b_0000, 0x0000_0002];

    let rig = Rig::new();
    rig.write(GDS_GWS_VMID0 + VMID, 64 << 16);
    let (queue, init, gate) = (Queue::aql(&rig, 0), Gate::new(&rig), Gate::new(&rig));
    let [initialised, first, second] = [0; 3].map(|event| rig.signal(event));
    rig.store(init.descriptor.at(Gate::CODE_OFFSET), &INIT);
    // In place of the load that looks at the gate, after which the loop falls through.
    rig.store(gate.descriptor.at(Gate::CODE_OFFSET + 16), &BARRIER);
    rig.store(gate.descriptor.at(Gate::CODE_OFFSET + 32), &[0xbf80_0000]);

    queue.submit(&init.dispatch(64, initialised));
    rig.wait_for(initialised);
    queue.dequeue(SAVE);
    queue.load();
    queue.submit(&gate.dispatch(64, first));
    wait_until(|| gate.entered() == 64);
    queue.dequeue(SAVE);
    assert_eq!(gate.left(), 0);
    queue.load();
    queue.submit(&gate.dispatch(64, second));
    rig.wait_for(second);
    assert_eq!(gate.left(), 128);
}

#[test]
fn preloaded_arguments_follow_the_other_user_registers() {
    #[rustfmt::skip]
    const STORE_S2_S3: [u32; 6] = [
        0x7e02_0280,              // v_mov_b32 v1, 0
        0x7e04_0202,              // v_mov_b32 v2, s2
        0x7e06_0203,              // v_mov_b32 v3, s3
        0xdc74_8000, 0x0000_0201, // global_store_dwordx2 v1, v[2:3], s[0:1]
        0xbf81_0000,              // s_endpgm
    ];
    let rig = Rig::new();
    let (queue, kernel, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    let (code, inactive) = (Gate::CODE_OFFSET, inactive_signal(&rig, &queue));
    // Firmware that preloads skips the first 256 bytes.
    rig.store(kernel.descriptor.at(code), &STORE_S2_S3[5..]);
    rig.store(kernel.descriptor.at(code + 256), &STORE_S2_S3);
    rig.store(kernel.arguments, &[0, 0, 0, 33, 44]);
    let preload = |length: u32| [4 << 1, 3 << 23 | length << 16 | 1 << 3];
    rig.store(kernel.descriptor.at(52), &preload(2));
    queue.submit(&kernel.dispatch(1, signal));
    rig.wait_for(signal);
    assert_eq!(rig.load(kernel.arguments, 2), [33, 44]);

    // There are 16 user registers.
    rig.store(kernel.descriptor.at(52), &preload(15));
    queue.submit(&kernel.dispatch(1, signal));
    assert_eq!(rig.value(inactive), 32);
}

#[test]
fn a_bad_packet_is_reported_with_its_code() {
    // The dword to spoil, its value, the runtime's code and the driver's.
    for (dword, value, code, exception) in [
        (0, 2, 2, 16),
        (7, 0x10001, 4, 17),
        (0, 9, 32, 20),
        (1, 1 << 16 | 1025, 64, 21),
        (0, 77 << 16, 256, 23),
    ] {
        let rig = Rig::new();
        let (queue, gate) = (Queue::aql(&rig, 0), Gate::new(&rig));
        let inactive = inactive_signal(&rig, &queue);
        let mut packet = gate.dispatch(64, rig.signal(0));
        packet[dword] = value;
        queue.submit(&packet);
        let context = exception << 10 | (queue.doorbell / 2 % 1024);
        assert_eq!(rig.only_entry(), ([0x14, 183], PASID, context));
        assert_eq!((rig.value(inactive), queue.read_index()), (code, 0));
    }
}

#[test]
fn hangs_yield_only_to_the_next_stronger_reset() {
    let rig = Rig::new();
    let (first, second, gate) = (Queue::aql(&rig, 0), Queue::aql(&rig, 1), Gate::new(&rig));
    rig.control("fault ignore-preempt");
    for queue in [&first, &second] {
        queue.submit(&gate.dispatch(64, rig.signal(0)));
        queue.write(CP_HQD_DEQUEUE_REQUEST, SAVE);
    }
    wait_until(|| gate.entered() == 128);
    assert_eq!(first.read(CP_HQD_ACTIVE), 1);
    first.write(SPI_COMPUTE_QUEUE_RESET, 1);
    wait_until(|| first.read(CP_HQD_ACTIVE) == 0);

    rig.control("fault fail-queue-reset");
    second.write(SPI_COMPUTE_QUEUE_RESET, 1);
    assert_eq!(
        (second.read(CP_HQD_ACTIVE), rig.counter("queue_resets")),
        (1, 1)
    );
    rig.control("fault drop-msi");
    rig.reset_function();
    assert_eq!(
        (second.read(CP_HQD_ACTIVE), rig.control("faults")),
        (0, "drop-msi".into())
    );
}
