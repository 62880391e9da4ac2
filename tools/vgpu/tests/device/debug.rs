// SPDX-License-Identifier: GPL-2.0

//! The registers of debuggers and profilers.

use crate::queue::{Gate, Queue, SAVE};
use crate::rig::{split, wait_until, Rig, VMID};
use vgpu::regs::*;

/// Sends the cause of the trap and the waves' packet, and ends.
#[rustfmt::skip]
const HANDLER: [u32; 5] = [
    0x8f7c_906d, // s_lshr_b32 m0, ttmp1, 16
    0x8e6e_8972, // s_lshl_b32 ttmp2, ttmp6, 9
    0x877c_6e7c, // s_or_b32 m0, m0, ttmp2
    0xbf90_0001, // s_sendmsg sendmsg(MSG_INTERRUPT)
    0xbf81_0000, // s_endpgm
];
const PRIVILEGED_INSTRUCTION: u32 = 1 << 26 | 1 << 13;

fn rig_with_handler(debug_control: u32) -> Rig {
    let rig = Rig::new();
    let handler = rig.allocate(4096);
    rig.store(handler, &HANDLER);
    rig.write(GRBM_GFX_CNTL, VMID << 4);
    rig.write_pair(SQ_SHADER_TBA_LO, handler.user() >> 8);
    rig.write(SPI_GDBG_PER_VMID_CNTL, debug_control);
    rig
}

#[test]
fn a_host_trap_reaches_its_vmid_alone_and_waves_know_their_packet() {
    const BROADCAST_TRAP: u32 = 5 | 1 << 4 | 1 << 7 | 4 << 8;
    let rig = rig_with_handler(1 << 3);
    let (queue, gate, signal) = (Queue::user(&rig, 0, true), Gate::new(&rig), rig.signal(0));
    queue.set(CP_HQD_HQ_STATUS0, &[1 << 14]);
    queue.load();
    queue.submit(&gate.dispatch(0, rig.signal(0)));
    queue.submit(&gate.dispatch(64, signal));
    wait_until(|| gate.entered() == 64);

    rig.write(SQ_CMD, BROADCAST_TRAP | (VMID + 1) << 28);
    let before = rig.counter("wave_instructions");
    wait_until(|| rig.counter("wave_instructions") > before + 10_000);
    assert!(rig.drain().is_empty());

    rig.write(SQ_CMD, BROADCAST_TRAP | VMID << 28);
    rig.wait_for(signal);
    assert_eq!(
        rig.only_entry().2,
        PRIVILEGED_INSTRUCTION | 1 << 9 | 1 << 8 | 4
    );
}

#[test]
fn a_watchpoint_serves_the_vmid_that_it_names() {
    for (vmid, left) in [(VMID, 0), (VMID + 1, 64)] {
        let rig = rig_with_handler(0x80 << 4);
        let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
        let [low, high] = split(gate.arguments.user());
        for (index, value) in (6..).zip([high, low, 1 << 31 | 2 << 29 | vmid << 24 | 0xff_ffff]) {
            rig.write(TCP_WATCH0_ADDR_H + index, value);
        }
        gate.open();
        queue.submit(&gate.dispatch(64, signal));
        rig.wait_for(signal);
        assert_eq!((gate.entered(), gate.left()), (64, left));
    }
}

#[test]
fn waves_that_launch_halted_run_once_their_saved_status_is_edited() {
    const STATUS_FROM_THE_TOP: u64 = 4 * (16 + 16 + 16 - 5);
    let rig = rig_with_handler(1 << 1);
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    gate.open();
    queue.submit(&gate.dispatch(64, signal));
    wait_until(|| {
        queue.dequeue(SAVE);
        let is_saved = queue.get(CP_HQD_WG_STATE_OFFSET) > queue.get(CP_HQD_CNTL_STACK_SIZE);
        is_saved || (queue.load(), false).1
    });
    let end = u64::from(queue.get(CP_HQD_WG_STATE_OFFSET));
    let status = queue.save_area.at(end - STATUS_FROM_THE_TOP);
    assert_eq!((rig.get(status) >> 13 & 1, gate.entered()), (1, 0));
    rig.store(status, &[0]);
    queue.load();
    rig.wait_for(signal);
    assert_eq!(gate.left(), 64);
}
