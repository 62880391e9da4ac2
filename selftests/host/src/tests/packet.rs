// SPDX-License-Identifier: GPL-2.0

use crate::logic::packet::{Packet, DWORDS};

fn packet(start: &[u32]) -> [u32; DWORDS] {
    std::array::from_fn(|index| start.get(index).copied().unwrap_or(index as u32))
}

#[test]
fn aql_packets_are_told_apart_whatever_their_fences() {
    let of = |header| Packet::of_aql(&packet(&[header]));
    let signals = [0, 1, 2, 3, 4].map(|index| ((3 + 2 * index) << 32) + 2 + 2 * index);
    assert_eq!(of(0x1501), Packet::Unpublished);
    assert_eq!(of(0x0003_1502), Packet::Dispatch((9 << 32) + 8));
    assert_eq!(of(0x1503), Packet::Barrier(signals));
    assert_eq!(of(0x0005), Packet::Barrier(signals));
    assert_eq!(of(0x0002_1500), Packet::Barrier([signals[0], 0, 0, 0, 0]));
    assert_eq!(of(0x0001_1500), Packet::Other, "a buffer of PM4");
}

#[test]
fn only_polls_of_memory_name_an_address() {
    let pm4 = |control| Packet::of_pm4(&packet(&[0xc005_3c02, control, 0x1001, 2]));
    assert_eq!(pm4(0x13), Packet::Poll(0x2_0000_1000));
    assert_eq!(pm4(0x03), Packet::Other);
    assert_eq!(Packet::of_pm4(&packet(&[0xc003_1502])), Packet::Dispatch(0));

    let sdma = |header| Packet::of_sdma(&packet(&[header, 0x1000, 2]));
    assert_eq!(sdma(0xb000_0008), Packet::Poll(0x2_0000_1000));
    assert_eq!(sdma(0x3000_0008), Packet::Other);
    assert_eq!(sdma(0x8000_0001), Packet::Other);
}
