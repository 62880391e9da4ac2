// SPDX-License-Identifier: GPL-2.0

//! The IP discovery table, from which a driver learns a chip's blocks and where their registers are.
//!
//! The layout is that of the kernel's `discovery.h`.

use super::{Shape, XCC_DISTANCE};

/// How far below the top of VRAM it lies.
pub(crate) const OFFSET_FROM_TOP: u64 = 64 << 10;

pub(super) mod hw_id {
    pub const MP1: u16 = 1;
    pub const SMUIO: u16 = 4;
    pub const GC: u16 = 11;
    pub const MMHUB: u16 = 34;
    pub const ATHUB: u16 = 35;
    pub const OSSSYS: u16 = 40;
    pub const HDP: u16 = 41;
    pub const SDMA0: u16 = 42;
    pub const NBIF: u16 = 108;
    pub const MP0: u16 = 255;
}

/// A block's ID, its version, and where each segment of its registers starts.
pub struct IpBlock(pub u16, pub [u8; 3], pub &'static [u32]);

const HEADER_BYTES: usize = 60;
const IP_HEADER_BYTES: usize = 80;

fn halves(values: &[usize]) -> Vec<u8> {
    (values
        .iter()
        .flat_map(|&value| (value as u16).to_le_bytes()))
    .collect()
}

fn dwords(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn checksum(bytes: &[u8]) -> usize {
    bytes.iter().map(|&byte| usize::from(byte)).sum()
}

fn ip_table(shape: Shape) -> Vec<u8> {
    const VERSION: usize = 3;
    let copies = |block: &IpBlock| if block.0 == hw_id::GC { shape.xccs } else { 1 };
    let blocks: Vec<_> = (shape.chip.ip_blocks.iter())
        .flat_map(|block| (0..copies(block)).map(move |xcc| (block, xcc)))
        .collect();
    let mut die = halves(&[0, blocks.len()]);
    for (index, &(&IpBlock(id, [major, minor, revision], bases), xcc)) in blocks.iter().enumerate()
    {
        let instance = blocks[..index].iter().filter(|(it, _)| it.0 == id).count();
        die.extend(id.to_le_bytes());
        die.extend([instance as u8, bases.len() as u8, major, minor, revision, 0]);
        die.extend(
            bases
                .iter()
                .flat_map(|base| (base + xcc * XCC_DISTANCE).to_le_bytes()),
        );
    }
    // One die, whose number is zero.
    let (size, start) = (IP_HEADER_BYTES + die.len(), HEADER_BYTES + IP_HEADER_BYTES);
    let mut table = [
        b"IPDS".to_vec(),
        halves(&[VERSION, size, 0, 0, 1, 0, start]),
    ]
    .concat();
    table.resize(IP_HEADER_BYTES, 0);
    [table, die].concat()
}

/// `struct gc_info_v2_1`.
fn gc_table(shape: Shape) -> Vec<u8> {
    let (engines, units, waves) = (shape.engines(), shape.units_in(0), shape.chip.waves_per_cu);
    let fields = [
        // Engines, units in an array, arrays in an engine, back ends and cache channels.
        &[engines, units, 1, 1, 16][..],
        // Registers, and then five that are for graphics.
        &[512, 0, 0, 0, 0, 0],
        // The wave's size, waves in a SIMD, scratch slots, KiB of LDS and two for graphics.
        &[64, waves / 4, 32, 64, 1, 1],
        // Vector caches and their KiB, ports, units that share a scalar cache, and the KiB of the
        // instruction cache, the scalar one and the second level.
        &[units, 32, 16, 2, 64, 16, 4096],
    ]
    .concat();
    let size = 4 * (3 + fields.len() as u32);
    [
        b"GC\0\0".to_vec(),
        halves(&[2, 1]),
        dwords(&[size]),
        dwords(&fields),
    ]
    .concat()
}

/// Nothing for a chip that has no such table.
pub(crate) fn build(shape: Shape) -> Vec<u8> {
    const SIGNATURE: u32 = 0x2821_1407;
    const CHECKED_FROM: usize = 10;
    if shape.chip.ip_blocks.is_empty() {
        return Vec::new();
    }
    let nothing_harvested = [&b"HARV"[..], &[0; 132]].concat();
    let (mut list, mut tables) = (Vec::new(), Vec::new());
    for table in [ip_table(shape), gc_table(shape), nothing_harvested] {
        list.extend(halves(&[
            HEADER_BYTES + tables.len(),
            checksum(&table),
            table.len(),
            0,
        ]));
        tables.extend(table);
    }
    let mut checked = [halves(&[HEADER_BYTES + tables.len()]), list].concat();
    checked.resize(HEADER_BYTES - CHECKED_FROM, 0);
    checked.extend(tables);
    [
        dwords(&[SIGNATURE]),
        halves(&[1, 0, checksum(&checked)]),
        checked,
    ]
    .concat()
}
