// SPDX-License-Identifier: GPL-2.0

//! The firmware's scheduler.

use crate::queue::{pm4, write_data, Gate, Queue};
use crate::rig::{split, wait_until, Rig, VALID_SYSTEM};

#[test]
fn an_oversubscribed_list_gives_every_queue_turns() {
    let rig = Rig::new();
    let (hiq, gate, fence) = (Queue::kernel(&rig), Gate::new(&rig), rig.allocate(4));
    let queues = [0; 3].map(|index| (Queue::user(&rig, index, true), rig.signal(index + 1)));
    let root = split(rig.root.kernel() | VALID_SYSTEM);
    let mut list = Vec::new();
    for (pasid, (queue, signal)) in (100..).zip(&queues) {
        list.extend(pm4(0xa1, &[&[pasid], &root, &[0; 17]]));
        list.extend(queue.map_packet());
        queue.submit(&gate.dispatch(64, *signal));
    }
    let place = rig.allocate(4096);
    rig.store(place, &list);

    // Two VMIDs and one slot.
    hiq.submit(&pm4(0xa0, &[&[1 << 29 | 0x300, 0x4, 0, 0, 0, 0, 0]]));
    let run = pm4(
        0xa5,
        &[&split(place.kernel()), &[2 << 24 | list.len() as u32]],
    );
    hiq.submit(&run);
    wait_until(|| gate.entered() == 3 * 64);
    hiq.submit(
        &[
            pm4(0xa3, &[&[2 << 4, 0, 0, 0, 0]]),
            write_data(fence.kernel(), 1),
        ]
        .concat(),
    );
    wait_until(|| rig.get(fence) == 1);
    assert_eq!(rig.counter("queue_maps") - 1, rig.counter("preemptions"));

    gate.open();
    hiq.submit(&run);
    queues.iter().for_each(|(_, signal)| rig.wait_for(*signal));
    let mut pasids: Vec<u32> = rig.drain().iter().map(|entry| entry[3]).collect();
    pasids.sort();
    assert_eq!(
        (pasids, gate.entered(), gate.left()),
        (vec![100, 101, 102], 192, 192)
    );
}
