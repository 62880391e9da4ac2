// SPDX-License-Identifier: GPL-2.0

//! What an image instruction does.

use crate::Atomic;

/// What an image instruction does with the texel that each lane names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageOp {
    /// Loads it.
    Load(Texel),
    /// Stores it.
    Store(Texel),
    /// Updates it. DMASK says whether it has 32 bits or 64.
    Atomic(Atomic),
    /// Filters those around a point.
    Sample,
    /// Gives the image's size at a mip level.
    Resinfo,
}

/// How a load or a store names a texel, and has it in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Texel {
    /// A mip level follows the coordinates.
    pub mip: bool,
    /// What the registers hold.
    pub packing: Packing,
}

/// How a texel appears in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// A component in each, converted as the format says.
    Converted,
    /// The bits as they are in memory.
    Packed,
    /// Likewise, with the sign of a short texel extended.
    PackedSigned,
}

/// The fields of MIMG.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageModifiers {
    /// The components that are in registers, one after the other.
    pub dmask: u8,
    /// A sample's coordinates count texels, whatever its sampler says.
    pub unorm: bool,
    /// The coordinates include the index into an array.
    pub da: bool,
    /// Coordinates have 16 bits, and come two to a register.
    pub a16: bool,
    /// So do components.
    pub d16: bool,
    /// Warns of a level of detail that is not resident.
    pub lwe: bool,
}

impl ImageModifiers {
    /// The registers that the data take.
    pub fn dwords(self) -> usize {
        let components = self.dmask.count_ones().max(1) as usize;
        components.div_ceil(1 + usize::from(self.d16))
    }
}
