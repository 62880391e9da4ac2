// SPDX-License-Identifier: GPL-2.0

//! Tells the checker of SDMA packets.

use super::packets::{copy_bytes, fill_bytes, operation};
use super::packets::{ATOMIC, CONST_FILL, COPY, COPY_LINEAR, FENCE, POLL_REGMEM, WRITE};
use super::transfer::{extent, Surface};
use crate::bits::{pair, Bits};
use vgpu_check::Session;

/// A packet of the queue with `doorbell` is about to change a signal, if it is one that does. The
/// checker has to hear of that before the CPU can.
pub fn tell_before(session: &mut Session<'_>, doorbell: u32, packet: &[u32]) {
    if let (FENCE | ATOMIC, _) = operation(packet[0]) {
        session.start(doorbell, true);
        session.signal(doorbell, pair(packet, 1));
    }
}

/// A packet has been done.
pub fn tell_after(session: &mut Session<'_>, doorbell: u32, packet: &[u32]) {
    let mut fill = |length| session.copy(doorbell, [(pair(packet, 1), length, None)].into_iter());
    match operation(packet[0]) {
        (CONST_FILL, _) => fill(fill_bytes(packet)),
        (WRITE, _) => fill(size_of_val(&packet[4..]) as u64),
        (COPY, COPY_LINEAR) => {
            let targets = packet[5..].chunks(2).map(|target| pair(target, 0));
            session.copy(
                doorbell,
                targets.map(|to| (to, copy_bytes(packet), Some(pair(packet, 3)))),
            );
        }
        (COPY, _) => {
            let (from, to) = (Surface::decode(&packet[1..]), Surface::decode(&packet[6..]));
            let [width, height, depth] = extent(&packet[11..]).map(|last| last + 1);
            let shift = packet[0].bits(31, 29);
            let row = |index: u64| {
                let at = |side: &Surface| side.row(index % height, index / height, shift);
                (at(&to), width << shift, Some(at(&from)))
            };
            session.copy(doorbell, (0..height * depth).map(row));
        }
        (POLL_REGMEM, _) => session.wait(doorbell, pair(packet, 1)),
        _ => {}
    }
}
