// SPDX-License-Identifier: GPL-2.0

//! An image's descriptor.

use super::tiling::Tiling;
use crate::memory::format::Format;
use crate::memory::transfer::Bytes;
use crate::memory::{AccessError, Space};

/// The values of TYPE.
mod kind {
    pub const LINE: u32 = 8;
    pub const PLANE: u32 = 9;
    pub const VOLUME: u32 = 10;
    pub const LINES: u32 = 12;
    pub const PLANES: u32 = 13;
}

/// The `width` bits at `offset` of a descriptor's word.
pub fn field(word: u32, offset: u32, width: u32) -> u32 {
    (word >> offset) & ((1 << width) - 1)
}

/// An image with one mip level.
pub struct Image {
    base: u64,
    pub format: Format,
    /// The coordinates that name a place in one slice of an array.
    pub dimensions: usize,
    pub is_array: bool,
    /// The width, the height, and the depth or the number of slices. All zero if there is no image.
    pub size: [u32; 3],
    first_slice: u32,
    pitch: u32,
    tiling: Option<Tiling>,
}

impl Image {
    /// Gives `None` for what ROCm's runtime never makes, and the model leaves out: mipmaps, cubes,
    /// several samples, compression, and the formats and tilings of graphics.
    pub fn decode(words: [u32; 8], d16: bool) -> Option<Self> {
        let (kind, mode) = (words[3] >> 28, field(words[3], 20, 5));
        let (data, number) = (field(words[1], 20, 6), field(words[1], 26, 4));
        let format = Format::new(data, number, Some(words[3]), d16);
        let (dimensions, is_array) = match kind {
            // An unset descriptor reads as zero.
            ..kind::LINE => return Some(Self::absent(d16)),
            kind::LINE | kind::LINES => (1, kind == kind::LINES),
            kind::PLANE | kind::PLANES => (2, kind == kind::PLANES),
            kind::VOLUME => (3, false),
            _ => return None,
        };
        let levels = field(words[3], 12, 8) | (words[5] >> 28);
        if levels != 0 || field(words[6], 21, 1) != 0 || !format.is_known() {
            return None;
        }
        let first_slice = if dimensions == 3 {
            0
        } else {
            field(words[5], 0, 13)
        };
        let size = [
            field(words[2], 0, 14) + 1,
            if dimensions == 1 {
                1
            } else {
                field(words[2], 14, 14) + 1
            },
            match is_array || dimensions == 3 {
                true => (field(words[4], 0, 13) + 1).saturating_sub(first_slice),
                false => 1,
            },
        ];
        let tiling = match mode {
            0 => None,
            _ => Some(Tiling::new(mode, format.bytes(), dimensions == 3)?),
        };
        let base = (u64::from(words[1]) << 32) | u64::from(words[0]);
        Some(Self {
            base: ((base << 24) as i64 >> 16) as u64,
            format,
            dimensions,
            is_array,
            size,
            first_slice,
            pitch: field(words[4], 13, 16) + 1,
            tiling,
        })
    }

    fn absent(d16: bool) -> Self {
        Self {
            base: 0,
            format: Format::new(0, 0, Some(0), d16),
            dimensions: 0,
            is_array: false,
            size: [0; 3],
            first_slice: 0,
            pitch: 0,
            tiling: None,
        }
    }

    /// Where a texel is, if the image has it.
    pub fn address(&self, texel: [u32; 3]) -> Option<u64> {
        texel
            .iter()
            .zip(self.size)
            .all(|(&at, size)| at < size)
            .then_some(())?;
        let texel = [texel[0], texel[1], texel[2] + self.first_slice];
        let offset = match &self.tiling {
            Some(tiling) => tiling.offset(texel, self.pitch, self.size[1]),
            None => {
                let [x, y, z] = texel.map(u64::from);
                let row = z * u64::from(self.size[1]) + y;
                (row * u64::from(self.pitch) + x) * self.format.bytes() as u64
            }
        };
        Some(self.base.wrapping_add(offset))
    }

    /// The bits of a texel. Those outside the image are zero.
    pub(super) fn read(
        &self,
        space: &mut impl Space,
        texel: [u32; 3],
    ) -> Result<u128, AccessError> {
        let mut bytes = Bytes::default();
        if let Some(address) = self.address(texel) {
            space.read(address, &mut bytes[..self.format.bytes()])?;
        }
        Ok(u128::from_le_bytes(bytes))
    }
}
