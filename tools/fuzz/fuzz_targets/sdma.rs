// SPDX-License-Identifier: GPL-2.0

//! SDMA packets in a queue of the driver or of a process, and in indirect buffers.

#![no_main]

use vgpu_fuzz::rig::{Rig, VMID};
use vgpu_fuzz::sdma::Sdma;
use vgpu_fuzz::{as_kernel_or_user, Input};

fn packet(input: &mut Input<'_>) -> Vec<u32> {
    let (header, length) = (input.dword(), input.below(16));
    [vec![header], input.dwords(length)].concat()
}

fn attempt(rig: &Rig, input: &mut Input<'_>, privileged: bool) {
    let (buffer, vmid) = (rig.allocate(8192), if privileged { 0 } else { VMID });
    let mut queue = Sdma::new(rig, vmid);
    while !input.is_empty() {
        match input.below(8) {
            0 => rig.store(buffer.at(4 * u64::from(input.byte())), &packet(input)),
            1 => queue = Sdma::new(rig, vmid),
            _ => queue.submit(&[&packet(input)]),
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| as_kernel_or_user(bytes, attempt));
