// SPDX-License-Identifier: GPL-2.0

//! One device for all inputs, and what must hold of it after each.

use crate::queue::{write_data, Queue};
use crate::rig::{Place, Rig};
use crate::Input;
use vgpu::regs::SCRATCH_REG0;

/// The driver's pages. A process has no mapping of them.
const KERNEL_PAGES: usize = 16;
/// One that the device has no reason to write.
const CANARY: Place = Place(0x6000);

/// A place among the driver's pages and the first that [`Rig::allocate`] gives out.
pub fn place(input: &mut Input<'_>) -> Place {
    let page = Place(u64::from(input.below(32)) * 4096);
    match input.byte() {
        offset @ ..0xe0 => page.at(u64::from(offset) * 4),
        near_the_end => page.at(0xf00 + u64::from(near_the_end)),
    }
}

/// Lets `attempt` loose on a fresh device. Its input says whether it has the driver's rights.
///
/// Without them it must reach neither the driver's memory nor its registers. Either way, the
/// device must work after a reset.
pub fn as_kernel_or_user(bytes: &[u8], attempt: impl Fn(&Rig, &mut Input<'_>, bool)) {
    thread_local!(static RIG: Rig = Rig::new());

    RIG.with(|rig| {
        let mut input = Input(bytes);
        let mode = input.byte();
        let privileged = mode & 1 != 0;
        rig.store(rig.entries, &[0; 2 * KERNEL_PAGES]);
        attempt(rig, &mut input, privileged);
        if !privileged {
            assert!(
                rig.load(CANARY, 1024) == [0; 1024],
                "a process wrote the driver's memory"
            );
            assert_eq!(rig.read(SCRATCH_REG0), 0, "a process wrote a register");
        }

        rig.power_cycle();
        // This takes as long as all the rest, so one input in eight has it.
        if mode & 0xe == 0 {
            let (kiq, out) = (Queue::kernel(rig), rig.allocate(4));
            kiq.submit(&write_data(out.kernel(), 0x600d));
            assert_eq!(rig.get(out), 0x600d, "a reset did not help");
            rig.power_cycle();
        }
    });
}
