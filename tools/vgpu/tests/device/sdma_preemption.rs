// SPDX-License-Identifier: GPL-2.0

//! SDMA queues that are stopped within a packet or an indirect buffer.

use crate::queue::{pm4, Queue};
use crate::rig::{split, wait_until, Place, Rig, PASID, VALID_SYSTEM, VMID};
use crate::sdma::Sdma;
use vgpu::regs::*;

const ALLOW_PREEMPT: u32 = 1 << 8;
/// Far more than the device moves within the access that starts it.
const BYTES: u32 = 4 << 20;
const DWORDS: usize = BYTES as usize / 4;
/// What a driver carries from one slot to the next.
const CONTEXT: [u32; 6] = [
    SDMA0_GFX_RB_RPTR,
    SDMA0_GFX_RB_WPTR,
    SDMA0_GFX_IB_OFFSET,
    SDMA0_GFX_MIDCMD_DATA0,
    SDMA0_GFX_MIDCMD_DATA1,
    SDMA0_GFX_MIDCMD_CNTL,
];

/// A packet of each long kind, that writes sevens all over `to`.
fn long_packets(from: Place, to: Place) -> [Vec<u32>; 3] {
    let (from, to) = (split(from.user()), split(to.user()));
    let rows = [0, 1023 << 13, 0];
    [
        [&[1, BYTES - 1, 0][..], &from, &to].concat(),
        [&[2 << 30 | 11][..], &to, &[7, BYTES - 1]].concat(),
        [
            &[2 << 29 | 4 << 8 | 1][..],
            &from,
            &rows,
            &to,
            &rows,
            &[1023 << 16 | 1023, 0],
        ]
        .concat(),
    ]
}

fn sevens_and_zeros(rig: &Rig) -> [Place; 2] {
    let places = [(); 2].map(|()| rig.allocate(BYTES.into()));
    rig.store(places[0], &vec![7; DWORDS]);
    places
}

fn sevens(rig: &Rig, place: Place) -> usize {
    let words = rig.load(place, DWORDS);
    words.into_iter().filter(|&word| word == 7).count()
}

/// Has the kernel ring write the queue's RB_CNTL once the queue has written `first`, which leaves
/// nothing to the host's timing.
fn stop_once_written(rig: &Rig, first: Place, control: u32) {
    Sdma::new(rig, 0).submit(&[
        &[1 << 31 | 3 << 28 | 8],
        &split(first.kernel()),
        &[7, !0, 0],
        &[14, SDMA0_RLC0_RB_CNTL, control],
    ]);
}

/// Moves a stopped queue's context out of its slot and back, and enables the queue.
fn reload(sdma: &Sdma, control: u32) {
    let context = CONTEXT.map(|register| sdma.read(register));
    CONTEXT.iter().for_each(|&register| sdma.write(register, 0));
    for (register, value) in CONTEXT.into_iter().zip(context) {
        sdma.write(register, value);
    }
    sdma.write(SDMA0_GFX_RB_CNTL, control);
}

#[test]
fn a_long_packet_stops_midway_and_resumes_there() {
    for kind in 0..3 {
        let rig = Rig::new();
        let (sdma, [from, to]) = (Sdma::new(&rig, VMID), sevens_and_zeros(&rig));
        let control = sdma.read(SDMA0_GFX_RB_CNTL);
        sdma.write(SDMA0_GFX_MIDCMD_CNTL, ALLOW_PREEMPT);
        stop_once_written(&rig, to, control & !1);
        sdma.run(&[&long_packets(from, to)[kind]]);
        let before = sevens(&rig, to);
        assert!((1..DWORDS).contains(&before), "{kind}: {before}");

        rig.store(to, &vec![0; DWORDS]);
        reload(&sdma, control);
        wait_until(|| sdma.is_idle());
        assert_eq!((sevens(&rig, to), rig.get(to)), (DWORDS - before, 0));
        assert_eq!(rig.counter("vm_faults"), 0);
    }
}

#[test]
fn a_disabled_queue_ends_its_packet_in_its_own_address_space() {
    let rig = Rig::new();
    let (sdma, [from, to]) = (Sdma::new(&rig, VMID), sevens_and_zeros(&rig));
    stop_once_written(&rig, to, 0);
    sdma.copy(from.user(), to.user(), BYTES);
    assert_eq!((sevens(&rig, to), rig.counter("vm_faults")), (DWORDS, 0));
}

#[test]
fn the_next_queue_in_a_slot_inherits_no_progress() {
    let rig = Rig::new();
    let (sdma, [from, to]) = (Sdma::new(&rig, VMID), sevens_and_zeros(&rig));
    sdma.write(SDMA0_GFX_MIDCMD_CNTL, ALLOW_PREEMPT);
    stop_once_written(&rig, to, 0);
    sdma.copy(from.user(), to.user(), BYTES);
    rig.store(to, &vec![0; DWORDS]);
    Sdma::new(&rig, VMID).copy(from.user(), to.user(), BYTES);
    assert_eq!(sevens(&rig, to), DWORDS);
}

/// An indirect buffer that adds one to the word at `data`, and then waits for the next to be 1.
fn add_and_wait(rig: &Rig, data: Place) -> Vec<u32> {
    let words = [
        &[47 << 25 | 10][..],
        &split(data.user()),
        &[1, 0, 0, 0, 0],
        &[1 << 31 | 3 << 28 | 8],
        &split(data.at(8).user()),
        &[1, !0, 0],
    ]
    .concat();
    let buffer = rig.allocate(4096);
    rig.store(buffer, &words);
    [&[4][..], &split(buffer.user()), &[words.len() as u32, 0, 0]].concat()
}

#[test]
fn an_indirect_buffer_resumes_after_its_finished_packets() {
    let rig = Rig::new();
    let (sdma, data) = (Sdma::new(&rig, VMID), rig.allocate(16));
    let (control, call) = (sdma.read(SDMA0_GFX_RB_CNTL), add_and_wait(&rig, data));
    sdma.submit(&[&call, &call]);
    sdma.write(SDMA0_GFX_RB_CNTL, control & !1);
    reload(&sdma, control);
    assert_eq!(rig.get(data), 1);
    rig.store(data.at(8), &[1]);
    wait_until(|| sdma.is_idle());
    assert_eq!(rig.get(data), 2);
}

#[test]
fn a_run_list_keeps_the_progress_in_the_mqd() {
    let rig = Rig::new();
    let [from, to] = sevens_and_zeros(&rig);
    let [mqd, ring, wptr, list, data] = [(); 5].map(|()| rig.allocate(4096));
    let packets = [add_and_wait(&rig, data), long_packets(from, to)[0].clone()].concat();
    rig.store(ring, &packets);
    rig.set_u64(wptr, 4 * packets.len() as u64);
    rig.store(mqd, &[&[10 << 1][..], &split(ring.user() >> 8)].concat());

    let root = split(rig.root.kernel() | VALID_SYSTEM);
    let addresses = [mqd.kernel(), wptr.user()].map(split);
    let entries = [
        pm4(0xa1, &[&[PASID], &root, &[0; 17]]),
        pm4(0xa2, &[&[2 << 26, 0x300 << 2], addresses.as_flattened()]),
    ]
    .concat();
    rig.store(list, &entries);
    let run = pm4(0xa5, &[&split(list.kernel()), &[entries.len() as u32]]);
    let unmap = pm4(0xa3, &[&[2 << 4, 0, 0, 0, 0]]);
    let await_copy = pm4(0x3c, &[&[1 << 4 | 3], &split(to.kernel()), &[7, !0, 0]]);

    let hiq = Queue::kernel(&rig);
    hiq.submit(&pm4(0xa0, &[&[1 << 29 | 1 << VMID, 0, 0]]));
    hiq.submit(&run);
    hiq.submit(&unmap);
    rig.store(data.at(8), &[1]);
    hiq.submit(&[&run[..], &await_copy, &unmap].concat());
    wait_until(|| hiq.read(CP_HQD_HQ_STATUS0) >> 30 == 1);
    let before = sevens(&rig, to);
    assert_eq!((rig.get(data), before < DWORDS), (1, true));

    // Nothing is kept in the device.
    rig.reset_function();
    rig.start();
    rig.store(to, &vec![0; DWORDS]);
    let hiq = Queue::kernel(&rig);
    hiq.submit(&[pm4(0xa0, &[&[1 << 29 | 1 << VMID, 0, 0]]), run].concat());
    wait_until(|| rig.read(SDMA0_STATUS_REG) == 1);
    assert_eq!(sevens(&rig, to), DWORDS - before);
}
