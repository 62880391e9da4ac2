// SPDX-License-Identifier: GPL-2.0

//! Retry faults: accesses that wait for the driver to map their page.

use crate::queue::{write_data, Gate, Queue, SAVE};
use crate::rig::*;
use crate::sdma::Sdma;
use vgpu::regs::*;

const CAM_DOORBELL: u32 = 0x2f6;
const RETRY: u32 = 0x80;

/// Lane `n` of the dispatch's work-items adds one to the first word of page `n / 16`.
#[rustfmt::skip]
const ADD_TO_PAGES: [u32; 6] = [
    0x2002_0084,              // v_lshrrev_b32 v1, 4, v0
    0x2402_028c,              // v_lshlrev_b32 v1, 12, v1
    0x7e04_0281,              // v_mov_b32 v2, 1
    0xdd08_8000, 0x0000_0201, // global_atomic_add v1, v2, s[0:1]
    0xbf81_0000,              // s_endpgm
];

fn rig_with_xnack() -> Rig {
    let rig = Rig::new();
    rig.write(IH_DOORBELL_RETRY_CAM, 1 << 28 | CAM_DOORBELL);
    rig.write(IH_RETRY_INT_CAM_CNTL + 1, 1 << 16);
    rig.set_retry(true);
    rig
}

fn map(rig: &Rig, page: Place) {
    rig.set_entry(page, page.kernel() | VALID_SYSTEM | READ_WRITE_EXECUTE);
}

/// Waits for the one entry of a retry fault at `page`, and gives its index in the CAM.
#[track_caller]
fn retry_fault(rig: &Rig, page: Place) -> u64 {
    wait_until(|| rig.read(IH_RB_RPTR) != rig.ih_wptr());
    let entries = rig.drain();
    assert_eq!(entries.len(), 1, "{entries:x?}");
    let [.., pasid, address, kind, index, _] = entries[0][..] else {
        unreachable!()
    };
    assert_eq!((pasid, address), (PASID, (page.user() >> 12) as u32));
    assert_eq!(kind & RETRY, RETRY);
    index.into()
}

/// Starts one workgroup of `items` on `pages`, and returns its signal.
fn add_to_pages(rig: &Rig, queue: &Queue, pages: Place, items: u32) -> Place {
    let (kernel, signal) = (Gate::new(rig), rig.signal(0));
    kernel.replace_code(&ADD_TO_PAGES);
    let mut packet = kernel.dispatch(items, signal);
    packet[1] = 1 << 16 | items;
    packet[10..12].copy_from_slice(&split(pages.user()));
    queue.submit(&packet);
    signal
}

#[test]
fn only_the_wave_stalls_and_its_atomics_apply_once() {
    let rig = rig_with_xnack();
    let (queue, pages) = (Queue::aql(&rig, 0), rig.allocate(8 * 4096));
    let counts = || {
        (0..8)
            .map(|n| rig.get(pages.at(n << 12)))
            .collect::<Vec<_>>()
    };
    let missing = pages.at(3 << 12);
    rig.set_entry(missing, 0);
    let signal = add_to_pages(&rig, &queue, pages, 128);

    let index = retry_fault(&rig, missing);
    assert_eq!(counts(), [0, 0, 0, 0, 16, 16, 16, 16]);
    for _ in 0..3 {
        queue.dequeue(SAVE);
        queue.load();
    }
    assert_eq!(rig.counter("retry_faults"), 1);

    // An answer that leaves the page missing brings the fault again.
    rig.ring(CAM_DOORBELL, index);
    retry_fault(&rig, missing);
    map(&rig, missing);
    rig.wait_for(signal);
    assert_eq!(counts(), [16; 8]);
    assert_eq!(rig.counter("vm_faults"), 0);
}

#[test]
fn an_entry_ends_the_retries() {
    const NO_RETRY: u64 = 1 << 51 | VALID_SYSTEM;
    let rig = rig_with_xnack();
    let (queue, page) = (Queue::aql(&rig, 0), rig.allocate(4096));
    rig.set_entry(page, 0);
    let signal = add_to_pages(&rig, &queue, page, 16);
    let index = retry_fault(&rig, page);
    rig.set_entry(page, NO_RETRY);
    wait_until(|| rig.counter("vm_faults") == 1);
    assert_eq!(rig.drain()[0][5] & RETRY, 0);
    rig.ring(CAM_DOORBELL, index);
    assert_eq!(rig.value(signal), 1);
}

#[test]
fn a_copy_and_a_packet_wait_for_their_pages() {
    let rig = rig_with_xnack();
    let [from, to] = [(); 2].map(|()| rig.allocate(2 * 4096));
    rig.store(from, &[7; 2048]);
    rig.set_entry(to.at(4096), 0);
    let sdma = Sdma::new(&rig, VMID);
    sdma.submit(&[&[1, 8191, 0], &split(from.user()), &split(to.user())]);
    let index = retry_fault(&rig, to.at(4096));
    assert_eq!(rig.load(to.at(4092), 2), [7, 0]);
    map(&rig, to.at(4096));
    rig.ring(CAM_DOORBELL, index);
    wait_until(|| sdma.is_idle());
    assert_eq!(rig.load(to, 2048), [7; 2048]);

    let (queue, word) = (Queue::user(&rig, 0, false), rig.allocate(4096));
    queue.load();
    rig.set_entry(word, 0);
    queue.submit(&write_data(word.user(), 9));
    retry_fault(&rig, word);
    map(&rig, word);
    wait_until(|| rig.get(word) == 9);
}

#[test]
fn one_process_cannot_fill_the_cam() {
    let rig = rig_with_xnack();
    let queues = [0, 1].map(|index| Queue::aql(&rig, index));
    for queue in &queues {
        let pages = rig.allocate(64 * 4096);
        (0..64).for_each(|n| rig.set_entry(pages.at(n << 12), 0));
        add_to_pages(&rig, queue, pages, 1024);
    }
    wait_until(|| rig.counter("wave_instructions") >= 32 * 3);
    queues.iter().for_each(|queue| queue.dequeue(SAVE));
    assert_eq!(rig.drain().len(), 16);
}
