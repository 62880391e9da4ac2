// SPDX-License-Identifier: GPL-2.0

//! The discovery table comes from the device, and so may hold anything.

use crate::hw::{discovery, xcc};

/// With one GC block for each pair of bases.
fn table(xccs: &[[u32; 2]]) -> Vec<u8> {
    let mut bytes = vec![0; 60 + 80];
    bytes[..4].copy_from_slice(&0x2821_1407u32.to_le_bytes());
    bytes[12] = 60;
    bytes[60..64].copy_from_slice(b"IPDS");
    bytes[60 + 16] = 140;
    bytes.extend([0, 0, xccs.len() as u8, 0]);
    for (instance, bases) in xccs.iter().enumerate() {
        bytes.extend([11, 0, instance as u8, 2, 9, 4, 3, 0]);
        bytes.extend(bases.map(u32::to_le_bytes).as_flattened());
    }
    seal(bytes)
}

fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    let sum: u32 = bytes[10..].iter().map(|&byte| u32::from(byte)).sum();
    bytes[8..10].copy_from_slice(&(sum as u16).to_le_bytes());
    bytes
}

fn xccs(table: &[u8]) -> Option<u32> {
    discovery::blocks(table).and_then(xcc::count)
}

const BASES: [[u32; 2]; 3] = [[0x2000, 0xa000], [0x12000, 0x1a000], [0x22000, 0x2a000]];

#[test]
fn only_xccs_that_the_driver_can_reach_are_accepted() {
    let counts = [0, 1, 2, 3].map(|count| xccs(&table(&BASES[..count])));
    assert_eq!(counts, [None, Some(1), Some(2), None]);
    assert_eq!(xccs(&table(&[BASES[0], BASES[2]])), None);
}

#[test]
fn a_damaged_table_is_refused() {
    let whole = table(&BASES[..2]);
    for at in (0..4).chain(8..whole.len()) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        assert_eq!(xccs(&flipped), None, "byte {at}");
        assert_eq!(
            xccs(&seal(whole[..at.max(10)].to_vec())),
            None,
            "{at} bytes"
        );
    }
}
