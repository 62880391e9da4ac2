// SPDX-License-Identifier: GPL-2.0

//! PM4 packets in a queue of the driver or of a process, in indirect buffers and in run lists.

#![no_main]

use vgpu_fuzz::queue::{pm4, Gate, Queue};
use vgpu_fuzz::rig::Rig;
use vgpu_fuzz::{as_kernel_or_user, Input};

fn packet(input: &mut Input<'_>) -> Vec<u32> {
    let (opcode, length) = (input.byte(), 1 + input.below(24));
    pm4(opcode.into(), &[&input.dwords(length)])
}

fn attempt(rig: &Rig, input: &mut Input<'_>, privileged: bool) {
    // Something to dispatch, to call and to map.
    let (_kernel, buffer) = (Gate::new(rig), rig.allocate(8192));
    let driver = privileged.then(|| Queue::kernel(rig));
    let user = Queue::user(rig, 0, false);
    let queue = driver.as_ref().unwrap_or(&user);
    queue.load();
    while !input.is_empty() {
        match input.below(8) {
            0 => rig.store(buffer.at(4 * u64::from(input.byte())), &packet(input)),
            1 => queue.restart(),
            2 => queue.submit(&[input.dword()]),
            3 => queue.submit(&user.map_packet()),
            _ => queue.submit(&packet(input)),
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| as_kernel_or_user(bytes, attempt));
