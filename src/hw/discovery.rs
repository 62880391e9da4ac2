// SPDX-License-Identifier: GPL-2.0

//! The IP discovery table, in which a chip's firmware lists its blocks. None of it is trusted.

use super::{high, low, registers, Reg};

registers! {
    mod regs in "nbio/nbio_7_4" at crate::hw::chip::base::NBIO {
        MM_INDEX @ 0:0x0000 {
            MM_APER = 0x80000000,
        };
        MM_DATA @ 0:0x0001;
        MM_INDEX_HI @ 0:0x0006;
    }
}
use regs::*;

/// What the driver leaves alone at the top of VRAM, for the table's sake: one large page.
pub(crate) const RESERVED_BYTES: u64 = 2 << 20;
const OFFSET_FROM_TOP: u64 = 64 << 10;
/// The most that a table takes.
pub(crate) const MAX_BYTES: usize = 10 << 10;

/// The ID of the graphics and compute block, of which each instance is an XCC.
pub(crate) const GC: u16 = 11;

const SIGNATURE: [u8; 4] = 0x2821_1407u32.to_le_bytes();
const IP_SIGNATURE: &[u8] = b"IPDS";

/// Copies the table to `room`, through the registers' window on VRAM, and returns its size.
pub(crate) fn read<E>(
    write: impl Fn(Reg, u32) -> Result<(), E>,
    read: impl Fn(Reg) -> Result<u32, E>,
    vram_size: u64,
    room: &mut [u8],
) -> Option<usize> {
    const SIZE_AT: usize = 10;
    let start = vram_size.checked_sub(OFFSET_FROM_TOP)?;
    let copy = |to: &mut [u8]| {
        for (offset, bytes) in (start..).step_by(4).zip(to.chunks_exact_mut(4)) {
            write(MM_INDEX, low(offset) | MM_INDEX::MM_APER.mask()).ok()?;
            write(MM_INDEX_HI, high(offset << 1)).ok()?;
            bytes.copy_from_slice(&read(MM_DATA).ok()?.to_le_bytes());
        }
        Some(())
    };
    copy(room.get_mut(..SIZE_AT + 2)?)?;
    let size = half(room, SIZE_AT)?;
    copy(room.get_mut(..size.next_multiple_of(4))?).map(|()| size)
}

fn half(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

/// One instance of a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct IpBlock<'a> {
    pub(crate) hw_id: u16,
    pub(crate) instance: u8,
    /// Major, minor and revision.
    pub(crate) version: [u8; 3],
    bases: &'a [u8],
}

impl<'a> IpBlock<'a> {
    /// Where each segment of its registers starts, in dwords.
    pub(crate) fn bases(self) -> impl ExactSizeIterator<Item = u32> + 'a {
        let dwords = self.bases.chunks_exact(4);
        dwords.map(|bytes| bytes.try_into().map_or(0, u32::from_le_bytes))
    }

    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let (&[id_low, id_high, instance, segments, major, minor, revision, _], body) =
            rest.split_first_chunk()?;
        let bases;
        (bases, *rest) = body.split_at_checked(4 * usize::from(segments))?;
        Some(Self {
            hw_id: u16::from_le_bytes([id_low, id_high]),
            instance,
            version: [major, minor, revision],
            bases,
        })
    }
}

/// The blocks of the first die, if `table` is whole and has its bases in 32 bits.
pub(crate) fn blocks(table: &[u8]) -> Option<impl Iterator<Item = IpBlock<'_>> + Clone> {
    const CHECKSUM_AT: usize = 8;
    const IP_TABLE_AT: usize = 12;
    const FIRST_DIE_AT: usize = 16;
    const WIDE_BASES_AT: usize = 78;

    let checked = table.get(CHECKSUM_AT + 2..)?.iter();
    let sum = checked.fold(0u16, |sum, &byte| sum.wrapping_add(byte.into()));
    let header = table.get(half(table, IP_TABLE_AT)?..)?;
    let is_valid = table.starts_with(&SIGNATURE)
        && half(table, CHECKSUM_AT)? == usize::from(sum)
        && header.starts_with(IP_SIGNATURE)
        && header.get(WIDE_BASES_AT)? & 1 == 0;
    let die = table
        .get(half(header, FIRST_DIE_AT)?..)
        .filter(|_| is_valid)?;
    let (count, mut rest) = (half(die, 2)?, die.get(4..)?);
    let blocks = (0..count).map_while(move |_| IpBlock::take(&mut rest));
    (blocks.clone().count() == count).then_some(blocks)
}
