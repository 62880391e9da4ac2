// SPDX-License-Identifier: GPL-2.0

//! PM4 queues, the driver's and a process's.

use crate::queue::{pm4, release_mem, write_data, Gate, Queue, SAVE};
use crate::rig::{split, wait_until, Rig, ALL_ENTRIES, PASID, VMID};
use vgpu::regs::*;

#[test]
fn the_kiq_reaches_registers_and_maps_queues() {
    let rig = Rig::new();
    let (kiq, user, out) = (
        Queue::kernel(&rig),
        Queue::user(&rig, 2, false),
        rig.allocate(16),
    );
    user.submit(&write_data(out.user(), 5));
    assert_eq!(rig.get(out), 0);

    kiq.submit(&user.map_packet());
    kiq.submit(&pm4(0x37, &[&[0, SCRATCH_REG0, 0, 11, 12]]));
    kiq.submit(&pm4(
        0x40,
        &[
            &[1 << 16 | 5 << 8, SCRATCH_REG0, 0],
            &split(out.at(4).kernel()),
        ],
    ));
    // A write and a wait in one, with the whole request as the reference.
    let invalidate = [
        VM_INVALIDATE_ENG0_REQ,
        VM_INVALIDATE_ENG0_ACK,
        ALL_ENTRIES | 1 << VMID,
    ];
    kiq.submit(&pm4(0x3c, &[&[1 << 6 | 3], &invalidate, &[1 << VMID, 0]]));
    kiq.submit(&write_data(out.at(12).kernel(), 13));
    assert_eq!(rig.load(out, 4), [5, 11, 12, 13]);
    assert_eq!(
        (rig.counter("tlb_flushes"), rig.counter("unknown_registers")),
        (1, 0)
    );
}

#[test]
fn a_process_cannot_touch_registers() {
    let rig = Rig::new();
    let queue = Queue::user(&rig, 0, false);
    queue.load();
    queue.submit(&pm4(0x37, &[&[0, SCRATCH_REG0, 0, 11]]));
    assert_eq!(
        (rig.only_entry().0, rig.read(SCRATCH_REG0)),
        ([0x14, 183], 0)
    );
}

#[test]
fn an_indirect_buffer_resumes_where_it_was_preempted() {
    let rig = Rig::new();
    let (queue, buffer, data) = (
        Queue::user(&rig, 0, false),
        rig.allocate(256),
        rig.allocate(16),
    );
    let wait = pm4(
        0x3c,
        &[&[1 << 4 | 3], &split(data.at(4).user()), &[1, !0, 0]],
    );
    let words = [
        write_data(data.user(), 1),
        wait,
        write_data(data.at(8).user(), 3),
    ]
    .concat();
    rig.store(buffer, &words);
    queue.load();
    queue.submit(&pm4(0x3f, &[&split(buffer.user()), &[words.len() as u32]]));
    queue.dequeue(SAVE);
    assert_eq!(rig.load(data, 3), [1, 0, 0]);
    // Or a driver would take the queue for idle, and never load it again.
    assert_eq!(queue.read_index(), 0);
    rig.store(data, &[9, 1]);
    queue.load();
    assert_eq!(rig.load(data, 3), [9, 1, 3]);
    assert_eq!(queue.read_index(), 4);
}

#[test]
fn a_direct_dispatch_finishes_before_its_fence() {
    let rig = Rig::new();
    let (queue, gate, fence) = (
        Queue::user(&rig, 0, false),
        Gate::new(&rig),
        rig.allocate(4),
    );
    let set = |register: u32, values: &[u32]| pm4(0x76, &[&[register - 0x2c00], values]);
    queue.load();
    queue.submit(&set(COMPUTE_NUM_THREAD_X, &[32, 2, 1]));
    queue.submit(&set(
        COMPUTE_PGM_LO,
        &split(gate.descriptor.at(Gate::CODE_OFFSET).user() >> 8),
    ));
    queue.submit(&set(COMPUTE_PGM_RSRC2, &[Gate::RSRC2]));
    queue.submit(&set(COMPUTE_USER_DATA_0, &split(gate.arguments.user())));
    queue.dequeue(SAVE);
    queue.load();
    queue.submit(&[pm4(0x15, &[&[3, 2, 2, 1]]), release_mem(fence.user(), 9)].concat());
    wait_until(|| gate.entered() == 12 * 64);
    assert_eq!(rig.get(fence), 0);
    gate.open();
    wait_until(|| rig.get(fence) == 9);
    assert_eq!(
        (gate.left(), rig.only_entry()),
        (12 * 64, ([0x14, 181], PASID, 9))
    );
}

#[test]
fn a_frozen_processor_executes_nothing() {
    let rig = Rig::new();
    let (kiq, out) = (Queue::kernel(&rig), rig.allocate(4));
    rig.control("fault freeze-cp");
    kiq.submit(&write_data(out.kernel(), 1));
    assert_eq!(rig.get(out), 0);
    rig.control("clear freeze-cp");
    assert_eq!(rig.get(out), 1);
}

#[test]
fn atomics_change_their_own_word_and_leave_its_old_value() {
    const ADD: u32 = 15;
    const COMPARE_AND_SWAP: u32 = 8;
    const WIDE_SWAP: u32 = 32 | 7;
    let rig = Rig::new();
    let (queue, data) = (Queue::user(&rig, 0, false), rig.allocate(32));
    let at = |offset| split(data.at(offset).user());
    rig.store(data, &[1, u32::MAX, 5, 6]);
    queue.load();
    queue.submit(&pm4(0x1e, &[&[ADD], &at(4), &[3, 9, 0, 0, 0]]));
    queue.submit(&pm4(0x1e, &[&[COMPARE_AND_SWAP], &at(0), &[7, 0, 2, 0, 0]]));
    queue.submit(&pm4(0x1e, &[&[WIDE_SWAP], &at(8), &[8, 9, 0, 0, 0]]));
    queue.submit(&pm4(0x40, &[&[1 << 16 | 5 << 8 | 6, 0, 0], &at(16)]));
    assert_eq!(rig.load(data, 6), [1, 2, 8, 9, 5, 6]);
}

#[test]
fn dma_data_fills_and_copies_across_pages() {
    let rig = Rig::new();
    let (queue, data) = (Queue::user(&rig, 0, false), rig.allocate(4 * 4096));
    let at = |offset| split(data.at(offset).user());
    queue.load();
    queue.submit(&pm4(0x50, &[&[2 << 29, 0x0102_0304, 0], &at(4090), &[14]]));
    queue.submit(&pm4(0x50, &[&[0], &at(4088), &at(12280), &[20]]));
    wait_until(|| rig.get(data.at(12292)) != 0);
    assert_eq!(
        rig.load(data.at(12280), 5),
        [0x0304_0000, 0x0304_0102, 0x0304_0102, 0x0304_0102, 0]
    );
}
