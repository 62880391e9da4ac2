// SPDX-License-Identifier: GPL-2.0

//! The microcode formats.

/// A microcode format. SDWA and DPP count as the format that they extend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Encoding {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Smem,
    Vop2,
    Vop1,
    Vopc,
    Vop3,
    Vop3p,
    Ds,
    Flat,
    Scratch,
    Global,
    Mubuf,
    Mtbuf,
    Mimg,
}

/// The bits above bit 22 that FLAT, SCRATCH and GLOBAL share.
pub(crate) const FLAT: std::ops::RangeInclusive<u32> = 0x1b8..=0x1bf;

impl Encoding {
    /// The format of the instruction that starts with `word`.
    pub fn of(word: u32) -> Option<Self> {
        Some(match word >> 23 {
            0x000..=0x0f7 => Self::Vop2,
            0x0f8..=0x0fb => Self::Vopc,
            0x0fc..=0x0ff => Self::Vop1,
            0x100..=0x15f => Self::Sop2,
            0x160..=0x17c => Self::Sopk,
            0x17d => Self::Sop1,
            0x17e => Self::Sopc,
            0x17f => Self::Sopp,
            0x180..=0x187 => Self::Smem,
            0x1a0..=0x1a6 => Self::Vop3,
            0x1a7 => Self::Vop3p,
            0x1b0..=0x1b7 => Self::Ds,
            bits if FLAT.contains(&bits) => {
                *[Self::Flat, Self::Scratch, Self::Global].get((word as usize >> 14) & 3)?
            }
            0x1c0..=0x1c7 => Self::Mubuf,
            0x1d0..=0x1d7 => Self::Mtbuf,
            0x1e0..=0x1e7 => Self::Mimg,
            _ => return None,
        })
    }

    /// Whether its instructions go to the scalar unit, and so run even under MODE.VSKIP.
    pub fn is_scalar(self) -> bool {
        matches!(
            self,
            Self::Sop2 | Self::Sopk | Self::Sop1 | Self::Sopc | Self::Sopp | Self::Smem
        )
    }

    /// The OP field of `word`.
    pub(crate) fn opcode(self, word: u32) -> u32 {
        let (offset, width) = match self {
            Self::Sop2 => (23, 7),
            Self::Sopk => (23, 5),
            Self::Sop1 => (8, 8),
            Self::Sopc | Self::Sopp | Self::Vop3p => (16, 7),
            Self::Smem => (18, 8),
            Self::Vop2 => (25, 6),
            Self::Vop1 => (9, 8),
            Self::Vopc | Self::Ds => (17, 8),
            Self::Vop3 => (16, 10),
            Self::Flat | Self::Scratch | Self::Global | Self::Mubuf | Self::Mimg => (18, 7),
            Self::Mtbuf => (15, 4),
        };
        (word >> offset) & ((1 << width) - 1)
    }
}
