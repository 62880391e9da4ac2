// SPDX-License-Identifier: GPL-2.0

//! Busy processes delay the driver by a bounded amount of work, and all make progress.

use crate::queue::{pm4, write_data, Queue};
use crate::rig::{split, wait_until, Place, Rig};
use vgpu::regs::*;

const QUEUES: u32 = 5;
const DWORDS: usize = 16_000;

/// A buffer that never ends. Each lap writes one word [`DWORDS`] times, and then ones to `mark`.
fn endless_buffer(rig: &Rig, mark: Place) -> Vec<u32> {
    let buffer = rig.allocate(1 << 16);
    let same_address = [&[1 << 16 | 5 << 8][..], &split(mark.at(4).user())].concat();
    let body = [
        pm4(0x37, &[&same_address, &[0; DWORDS]]),
        write_data(mark.user(), 1),
    ]
    .concat();
    let call = pm4(0x3f, &[&split(buffer.user()), &[body.len() as u32 + 4]]);
    rig.store(buffer, &[body, call.clone()].concat());
    call
}

#[test]
fn the_kernel_queue_does_not_wait_for_busy_queues() {
    let rig = Rig::new();
    let (kiq, fence) = (Queue::kernel(&rig), rig.allocate(4));
    let marks = [(); QUEUES as usize].map(|()| rig.allocate(8));
    let queues: Vec<_> = (0..QUEUES).map(|i| Queue::user(&rig, i, false)).collect();
    rig.control("fault freeze-cp");
    for (queue, mark) in queues.iter().zip(marks) {
        queue.load();
        queue.submit(&endless_buffer(&rig, mark));
    }
    // Four rounds of packets, of which the last halts the processes' micro engine.
    let halt = pm4(0x37, &[&[0, CP_MEC_CNTL, 0, 1 << 30]]);
    kiq.submit(&[vec![2 << 30; 200], halt, write_data(fence.kernel(), 1)].concat());
    rig.control("clear");
    assert_eq!(rig.get(fence), 1);
    let writes = rig.counter("dma_writes");
    assert!(writes < 2 * DWORDS as u64, "{writes}");

    rig.write(CP_MEC_CNTL, 0);
    wait_until(|| marks.iter().all(|&mark| rig.get(mark) == 1));
}
