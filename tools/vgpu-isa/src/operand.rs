// SPDX-License-Identifier: GPL-2.0

//! Operands: registers and constants.

/// The numbers of the scalar registers that have names.
#[allow(missing_docs, reason = "the names are the manual's")]
pub mod sgpr {
    pub const FLAT_SCRATCH: u8 = 102;
    /// The lanes whose access is to be repeated.
    pub const XNACK_MASK: u8 = 104;
    pub const VCC: u8 = 106;
    pub const TTMP0: u8 = 108;
    pub const M0: u8 = 124;
    pub const EXEC: u8 = 126;
    /// The operand numbers that are scalar registers.
    pub const COUNT: usize = 128;
}

/// The operand numbers that announce a second dword.
pub(crate) const SDWA: u32 = 249;
pub(crate) const DPP: u32 = 250;
pub(crate) const LITERAL: u32 = 255;
/// The operand number of v0.
pub(crate) const V0: u32 = 256;

/// Inline constants 240 to 248, in half and in double precision. The last is 1/(2π) as the
/// hardware rounds it.
const FLOATS: [(u16, f64); 9] = [
    (0x3800, 0.5),
    (0xb800, -0.5),
    (0x3c00, 1.0),
    (0xbc00, -1.0),
    (0x4000, 2.0),
    (0xc000, -2.0),
    (0x4400, 4.0),
    (0xc400, -4.0),
    (0x3118, 0.159_154_943_091_895_32),
];

/// How an operation reads an operand. `B` is for any bits, `I` for an integer whose sign matters,
/// and `Pk` for two values side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum DataType {
    B16,
    I16,
    F16,
    PkB16,
    PkF16,
    B32,
    I32,
    F32,
    B64,
    I64,
    F64,
    PkF32,
    B128,
}

impl DataType {
    /// The registers that one value takes.
    pub const fn dwords(self) -> usize {
        match self {
            Self::B128 => 4,
            Self::B64 | Self::I64 | Self::F64 | Self::PkF32 => 2,
            _ => 1,
        }
    }

    /// Whether a value, or each of a packed pair, has 16 bits.
    pub const fn is_16_bit(self) -> bool {
        matches!(
            self,
            Self::B16 | Self::I16 | Self::F16 | Self::PkB16 | Self::PkF16
        )
    }
}

/// A part of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Sel {
    Byte0,
    Byte1,
    Byte2,
    Byte3,
    Word0,
    Word1,
    Dword,
}

impl Sel {
    pub(crate) fn from_sdwa(field: u32) -> Option<Self> {
        use Sel::*;
        let all = [Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword];
        all.get(field as usize).copied()
    }

    /// The high or the low 16 bits.
    pub const fn word(high: bool) -> Self {
        if high {
            Self::Word1
        } else {
            Self::Word0
        }
    }

    /// Its lowest bit.
    pub const fn offset(self) -> u32 {
        match self {
            Self::Byte0 | Self::Word0 | Self::Dword => 0,
            Self::Byte1 => 8,
            Self::Byte2 | Self::Word1 => 16,
            Self::Byte3 => 24,
        }
    }

    /// The number of its bits.
    pub const fn width(self) -> u32 {
        match self {
            Self::Dword => 32,
            Self::Word0 | Self::Word1 => 16,
            _ => 8,
        }
    }
}

/// State of the wave that is not in a register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    Vccz,
    Execz,
    Scc,
}

/// Where an operand is. Of several registers it names the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// Scalar registers, those of [`sgpr`] included. All are below [`sgpr::COUNT`].
    Sgpr(u8),
    /// Vector registers. Whether the wave has them is not known here.
    Vgpr(u8),
    /// Accumulation registers, likewise.
    Agpr(u8),
    /// Other state of the wave.
    Special(Special),
    /// An inline constant, as the bits that the operation sees.
    Inline(u64),
    /// A constant from the second dword or from SIMM16, likewise.
    Literal(u64),
}

impl Location {
    /// What a source field below [`V0`] names, other than a register or the literal.
    pub(crate) fn constant(number: u32, ty: DataType) -> Option<Self> {
        use Special::*;
        let integer = |value: i64| match ty.dwords() {
            1 => Self::Inline((value as u32).into()),
            _ => Self::Inline(value as u64),
        };
        Some(match number {
            128..=192 => integer(i64::from(number) - 128),
            193..=208 => integer(192 - i64::from(number)),
            235 => Self::Special(SharedBase),
            236 => Self::Special(SharedLimit),
            237 => Self::Special(PrivateBase),
            238 => Self::Special(PrivateLimit),
            239 => Self::Special(PopsExitingWaveId),
            240..=248 => {
                let (half, double) = FLOATS[number as usize - 240];
                Self::Inline(match ty {
                    DataType::B64 | DataType::I64 | DataType::F64 => double.to_bits(),
                    _ if ty.is_16_bit() => half.into(),
                    _ => (double as f32).to_bits().into(),
                })
            }
            251 => Self::Special(Vccz),
            252 => Self::Special(Execz),
            253 => Self::Special(Scc),
            _ => return None,
        })
    }

    pub(crate) fn literal(dword: u32, ty: DataType) -> Self {
        Self::Literal(match ty {
            DataType::F64 => u64::from(dword) << 32,
            DataType::I64 => dword as i32 as u64,
            _ => dword.into(),
        })
    }
}

/// A value that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Where it is.
    pub location: Location,
    /// Its type, or that of its elements if it has several.
    pub ty: DataType,
    /// The registers that it takes.
    pub dwords: u8,
    /// The part of the register that SDWA, VOP3's OPSEL or the operation itself selects.
    pub sel: Sel,
}

impl Operand {
    pub(crate) const fn new(location: Location, ty: DataType) -> Self {
        Self {
            location,
            ty,
            dwords: ty.dwords() as u8,
            sel: Sel::Dword,
        }
    }
}
