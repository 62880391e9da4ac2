// SPDX-License-Identifier: GPL-2.0

//! Where an image's texels are: gfx9's swizzle modes.
//!
//! A tiled image is rows of blocks of 4 KiB or 64 KiB. Each bit of a texel's offset in its block is
//! one bit of one coordinate. The modes ending in `_X` also mix in higher bits, to spread
//! neighbouring blocks over the memory channels.

/// From the chip's GB_ADDR_CONFIG: the bits of an address that pick a pipe, and then a bank.
const FIRST_PIPE_BIT: usize = 8;
const PIPE_BITS: usize = 2;
const BANK_BITS: usize = 4;

/// The coordinates that the lowest bits come from, for texels of 1 to 16 bytes. A capital stands for
/// the second bit of its coordinate where that comes before the first.
const THIN_Z: [&str; 4] = ["xyxyxy", "xyxyx", "xyxy", "xyx"];
const THIN_S: [&str; 5] = ["xxxxyyyy", "xxxyyyx", "xxyyyx", "xyyxx", "yyxx"];
const THIN_D: [&str; 5] = ["xxxYyyxy", "xxxyyyx", "xxyxyy", "xyxxy", "xyxy"];
const THICK_Z: [&str; 5] = ["xyxyzzxzyx", "xyxyzzzyx", "xyxzyzyx", "xyzxzyx", "xyzzyx"];
const THICK_S: [&str; 5] = ["xxxxyyzzzy", "xxxyyzzzy", "xxyyzzyx", "xyyzzxx", "yyzzxx"];

/// The address bits that the mixing can reach.
const BITS: usize = 24;

/// For each coordinate, a mask of its bits.
type Mask = [u32; 3];

fn mix(mask: &mut Mask, other: Mask) {
    mask.iter_mut()
        .zip(other)
        .for_each(|(bits, more)| *bits ^= more);
}

/// The arrangement of one swizzle mode for one size of texel.
pub struct Tiling {
    /// For each bit of the offset in a block, the bits whose parity it is.
    equation: [Mask; BITS],
    block_bits: usize,
    /// A block's width, height and depth, as powers of two.
    extent: [u32; 3],
}

impl Tiling {
    /// Gives `None` for the rotated modes, those of partially resident images, and reserved ones.
    pub fn new(mode: u32, texel_bytes: usize, is_3d: bool) -> Option<Self> {
        let (block_bits, is_mixed) = match mode / 4 {
            1 => (12, false),
            2 => (16, false),
            5 => (12, true),
            6 => (16, true),
            _ => return None,
        };
        let (patterns, is_thick): (&[&str], _) = match (mode % 4, is_3d) {
            (0, false) => (&THIN_Z, false),
            (1, false) | (2, true) => (&THIN_S, false),
            (2, false) => (&THIN_D, false),
            (0, true) => (&THICK_Z, true),
            (1, true) => (&THICK_S, true),
            _ => return None,
        };
        let first = texel_bytes
            .is_power_of_two()
            .then(|| texel_bytes.ilog2() as usize)?;
        let pattern = patterns.get(first)?.as_bytes();
        let cycle: &[u8] = if is_thick { b"xzy" } else { b"yx" };

        let (mut equation, mut used, mut extent) = ([Mask::default(); BITS], [0u32; 3], [0; 3]);
        for (bit, mask) in equation.iter_mut().enumerate().skip(first) {
            let letter = *pattern
                .get(bit - first)
                .unwrap_or(&cycle[bit % cycle.len()]);
            let axis = usize::from(letter.to_ascii_lowercase() - b'x');
            mask[axis] = 1 << (used[axis].trailing_ones() + u32::from(letter.is_ascii_uppercase()));
            used[axis] |= mask[axis];
            extent[axis] += u32::from(bit < block_bits);
        }
        let mut tiling = Self {
            equation,
            block_bits,
            extent,
        };
        if is_mixed {
            let banks = BANK_BITS.min(block_bits - FIRST_PIPE_BIT - PIPE_BITS);
            tiling.fold(FIRST_PIPE_BIT, PIPE_BITS, is_thick);
            tiling.fold(FIRST_PIPE_BIT + PIPE_BITS, banks, is_thick);
        }
        Some(tiling)
    }

    /// Mixes the bits that follow a field into it, in reverse. Thin blocks take the slice's too.
    fn fold(&mut self, first: usize, count: usize, is_thick: bool) {
        for index in 0..count {
            let reversed = count - 1 - index;
            let sources = match is_thick {
                true => [0, 1].map(|pair| self.equation[first + count + 2 * reversed + pair]),
                false => [
                    self.equation[first + count + reversed],
                    [0, 0, 1 << (first - FIRST_PIPE_BIT + reversed)],
                ],
            };
            sources
                .into_iter()
                .for_each(|source| mix(&mut self.equation[first + index], source));
        }
    }

    /// The byte offset of a texel, in an image with rows of `pitch` texels and slices of `height` rows.
    pub fn offset(&self, texel: [u32; 3], pitch: u32, height: u32) -> u64 {
        let blocks = |length: u32, axis: usize| u64::from(length.div_ceil(1 << self.extent[axis]));
        let [x, y, z] = [0, 1, 2].map(|axis| u64::from(texel[axis] >> self.extent[axis]));
        let block = (z * blocks(height, 1) + y) * blocks(pitch, 0) + x;
        self.equation[..self.block_bits]
            .iter()
            .rev()
            .fold(block, |offset, mask| {
                let bits = (mask[0] & texel[0]) ^ (mask[1] & texel[1]) ^ (mask[2] & texel[2]);
                (offset << 1) | u64::from(bits.count_ones() % 2)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each mode, this test's checksum of the offsets that ROCr's addrlib computes.
    const ADDRLIB: [(u32, u32); 12] = [
        (4, 0x37f7_6558),
        (5, 0x24fc_b330),
        (6, 0x457a_cce0),
        (8, 0xb5d0_b558),
        (9, 0x5462_e330),
        (10, 0x2b1b_ece0),
        (20, 0x5f58_6458),
        (21, 0x282b_2230),
        (22, 0x9508_4ce0),
        (24, 0x3f5c_d458),
        (25, 0x6503_5230),
        (26, 0x888f_ace0),
    ];

    fn checksum(tiling: Tiling) -> u32 {
        (0..2000).fold(0, |sum: u32, i| {
            let offset = tiling.offset([i * 37 % 700, i * 101 % 601, i * 7 % 97], 700, 601);
            sum.wrapping_mul(31).wrapping_add(offset as u32)
        })
    }

    #[test]
    fn offsets_are_those_of_addrlib() {
        for (mode, expected) in ADDRLIB {
            let tilings = [1, 2, 4, 8, 16]
                .into_iter()
                .flat_map(|bytes| [false, true].map(|is_3d| Tiling::new(mode, bytes, is_3d)));
            let sum = tilings.flatten().map(checksum).fold(0, u32::wrapping_add);
            assert_eq!(sum, expected, "mode {mode}");
        }
    }
}
