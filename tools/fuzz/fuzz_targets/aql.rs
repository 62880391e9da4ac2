// SPDX-License-Identifier: GPL-2.0

//! AQL packets and all else of a queue that its process can write, with preemption in between.

#![no_main]

use vgpu::regs::{CP_HQD_ACTIVE, CP_HQD_DEQUEUE_REQUEST};
use vgpu_fuzz::queue::{pm4, Gate, Queue, RESET, SAVE, STACK_SIZE};
use vgpu_fuzz::rig::{split, Rig};
use vgpu_fuzz::{as_kernel_or_user, Input};

/// Replaces a few runs of dwords.
fn damage(packet: &mut [u32], input: &mut Input<'_>) {
    for _ in 0..input.below(4) {
        let (first, count) = (input.below(16) as usize, 1 + input.below(2));
        (packet[first..].iter_mut().zip(input.dwords(count))).for_each(|(old, new)| *old = new);
    }
}

/// AQL has no privileged form.
fn attempt(rig: &Rig, input: &mut Input<'_>, _: bool) {
    let (kernel, signal, buffer) = (Gate::new(rig), rig.signal(1), rig.allocate(4096));
    let queue = Queue::aql(rig, 0);
    let writable = [
        kernel.descriptor,
        kernel.arguments,
        signal,
        buffer,
        queue.shared,
        queue.save_area.at(STACK_SIZE.into()),
    ];
    while !input.is_empty() {
        let mut packet = kernel.dispatch(128, signal);
        match input.below(8) {
            0 | 1 => {
                let place = writable[input.below(6) as usize];
                rig.store(place.at(4 * u64::from(input.byte())), &input.dwords(2));
                continue;
            }
            2 => {
                queue.write(
                    CP_HQD_DEQUEUE_REQUEST,
                    [RESET, SAVE][input.below(2) as usize],
                );
                continue;
            }
            3 => {
                queue.write(CP_HQD_ACTIVE, 0);
                queue.load();
                continue;
            }
            // The vendor's packet that runs a buffer of PM4.
            4 => {
                packet[0] = 1 << 16;
                packet[1..5].copy_from_slice(&pm4(0x3f, &[&split(buffer.user()), &[8]]));
            }
            5 => {
                packet[0] = input.dword();
                packet[1..14].fill(0);
            }
            _ => {}
        }
        damage(&mut packet, input);
        queue.submit(&packet);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| as_kernel_or_user(bytes, attempt));
