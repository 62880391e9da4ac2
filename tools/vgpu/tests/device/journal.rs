// SPDX-License-Identifier: GPL-2.0

//! The journal of dispatches and copies.

use crate::queue::{Gate, Queue, SAVE};
use crate::rig::{wait_until, Rig, PASID, VMID};
use crate::sdma::Sdma;

fn clock(rig: &Rig) -> u64 {
    rig.control("clock").parse().unwrap()
}

/// Each entry's time, and its fields from the packet on.
fn read(rig: &Rig) -> (Vec<u64>, Vec<String>) {
    let reply = rig.control("journal read");
    let entry = |text: &str| {
        let fields: Vec<_> = text.splitn(4, ',').collect();
        assert_eq!(fields[1], PASID.to_string());
        (fields[0].parse::<u64>().unwrap(), fields[3].to_string())
    };
    reply.split_whitespace().map(entry).unzip()
}

#[test]
fn a_preempted_dispatch_begins_and_ends_once() {
    let rig = Rig::new();
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    rig.control("journal start");
    let before = clock(&rig);
    queue.submit(&gate.dispatch(64, signal));
    wait_until(|| gate.entered() > 0);
    queue.dequeue(SAVE);
    queue.load();
    let during = clock(&rig);
    gate.open();
    rig.wait_for(signal);

    let (times, entries) = read(&rig);
    assert_eq!(entries, ["0,dispatch,1,", "0,end,0,"]);
    assert!([before, times[0], during, times[1], clock(&rig)].is_sorted());
    // The search for a name ran into memory that is not mapped.
    assert_eq!(rig.counter("vm_faults"), 0);
}

#[test]
fn a_kernel_is_named_by_its_dynamic_symbol() {
    let rig = Rig::new();
    let (queue, image) = (Queue::aql(&rig, 0), rig.allocate(4096));
    let (gate, signal) = (Gate::new(&rig), rig.signal(0));
    let code = 4096 + Gate::CODE_OFFSET as u32;
    let text = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
    rig.store(image, &[text(b"\x7fELF"), 0x01_0102]);
    rig.store(image.at(32), &[64, 0, 0, 0, 0, 56 << 16 | 64, 1]);
    // PT_DYNAMIC, whose place in the file is not its address.
    rig.store(image.at(64), &[2, 0, 0x800, 0, 0x100, 0, 0, 0, 48]);
    rig.store(
        image.at(0x100),
        &[4, 0, 0x200, 0, 6, 0, 0x300, 0, 5, 0, 0x400],
    );
    rig.store(image.at(0x200), &[1, 2]);
    rig.store(image.at(0x300 + 24), &[4, 0, code]);
    rig.store(image.at(0x404), &[text(b"a,b\0")]);

    gate.open();
    rig.control("journal start");
    queue.submit(&gate.dispatch(64, signal));
    rig.wait_for(signal);
    assert_eq!(read(&rig).1[0], "0,dispatch,1,a?b");

    // No count in the image makes the search long, or fault.
    rig.store(image.at(0x200), &[1, !0]);
    queue.submit(&gate.dispatch(64, signal));
    assert_eq!(rig.counter("vm_faults"), 0);
}

#[test]
fn only_a_running_journal_lists_a_copy() {
    let rig = Rig::new();
    let sdma = Sdma::new(&rig, VMID);
    let [from, to] = [(); 2].map(|()| rig.allocate(1 << 20).user());
    sdma.copy(from, to, 4);
    assert_eq!(rig.control("journal read"), "");
    rig.control("journal start");
    sdma.copy(from, to, 1 << 20);
    assert_eq!(rig.control("journal stop"), "0");
    sdma.copy(from, to, 4);
    assert_eq!(read(&rig).1, ["28,copy,1048576,", "28,end,0,"]);
    assert_eq!(rig.control("journal read"), "");
}
