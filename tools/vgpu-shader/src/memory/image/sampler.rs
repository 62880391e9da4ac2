// SPDX-License-Identifier: GPL-2.0

//! A sampler's descriptor, and filtering.

use super::resource::{field, Image};
use crate::memory::{AccessError, Space};

/// Coordinates are rounded to this many parts of a texel, which ROCm's libraries count on.
const PARTS: i64 = 256;

/// What lies beyond an image's edge.
#[derive(Clone, Copy)]
enum Clamp {
    Wrap,
    Mirror,
    LastTexel,
    Border,
}

impl Clamp {
    /// The texel that stands for `index`, or `None` for the border.
    fn apply(self, index: i64, size: u32) -> Option<u32> {
        let size = i64::from(size.max(1));
        let index = match self {
            Self::Wrap => index.rem_euclid(size),
            Self::Mirror => index
                .rem_euclid(2 * size)
                .min((-1 - index).rem_euclid(2 * size)),
            Self::LastTexel => index.clamp(0, size - 1),
            Self::Border => index,
        };
        (0..size).contains(&index).then_some(index as u32)
    }
}

pub struct Sampler {
    clamps: [Clamp; 3],
    is_linear: [bool; 3],
    is_normalised: bool,
    /// Point sampling takes the texel that a coordinate lies in, with no rounding first.
    truncates: bool,
    /// Which components of the border are one, and not zero.
    border: [bool; 4],
}

impl Sampler {
    /// Gives `None` for what ROCm's runtime never makes, and the model leaves out: filters that
    /// depend on the level of detail, minima and maxima, mirroring once, and tables of colours.
    pub fn decode(words: [u32; 4], unnormalised: bool) -> Option<Self> {
        let clamp = |axis: u32| match field(words[0], 3 * axis, 3) {
            0 => Some(Clamp::Wrap),
            1 => Some(Clamp::Mirror),
            2 => Some(Clamp::LastTexel),
            6 => Some(Clamp::Border),
            _ => None,
        };
        let is_linear = match (
            field(words[2], 20, 2),
            field(words[2], 22, 2),
            field(words[0], 29, 2),
        ) {
            (0, 0, 0) => false,
            (1, 1, 0) => true,
            _ => return None,
        };
        let is_linear_in_depth = *[is_linear, false, true].get(field(words[2], 24, 2) as usize)?;
        Some(Self {
            clamps: [clamp(0)?, clamp(1)?, clamp(2)?],
            is_linear: [is_linear, is_linear, is_linear_in_depth],
            is_normalised: !unnormalised && field(words[0], 15, 1) == 0,
            truncates: field(words[0], 27, 1) != 0,
            border: *[[false; 4], [false, false, false, true], [true; 4]]
                .get(words[3] as usize >> 30)?,
        })
    }

    /// The two texels along one axis that a coordinate lies between, each with its weight.
    fn taps(&self, image: &Image, axis: usize, coordinate: f32) -> [(Option<u32>, f64); 2] {
        let size = image.size[axis];
        if axis >= image.dimensions {
            let slice = coordinate.round_ties_even() as u32;
            return [(Some(slice.min(size.saturating_sub(1))), 1.0), (None, 0.0)];
        }
        let scale = if self.is_normalised { size.into() } else { 1.0 };
        let parts = f64::from(coordinate) * scale * PARTS as f64;
        let is_linear = self.is_linear[axis] && !image.format.is_integer();
        let parts = if self.truncates && !is_linear {
            parts.floor()
        } else {
            parts.round_ties_even()
        };
        let parts = parts as i64;
        let parts = if is_linear {
            parts.saturating_sub(PARTS / 2)
        } else {
            parts & -PARTS
        };
        let (first, weight) = (
            parts.div_euclid(PARTS),
            parts.rem_euclid(PARTS) as f64 / PARTS as f64,
        );
        [(first, 1.0 - weight), (first + 1, weight)]
            .map(|(index, weight)| (self.clamps[axis].apply(index, size), weight))
    }

    /// The values for four registers. The third coordinate is the depth, or an array's slice.
    pub(super) fn sample(
        &self,
        space: &mut impl Space,
        image: &Image,
        point: [f32; 3],
    ) -> Result<[u32; 4], AccessError> {
        let taps = [0, 1, 2].map(|axis| self.taps(image, axis, point[axis]));
        let mut sum = [0.0; 4];
        for corner in 0..8 {
            let [(x, a), (y, b), (z, c)] = [0, 1, 2].map(|axis| taps[axis][(corner >> axis) & 1]);
            let weight = a * b * c;
            if weight == 0.0 {
                continue;
            }
            let values = match (x, y, z) {
                (Some(x), Some(y), Some(z)) => image.format.values(image.read(space, [x, y, z])?),
                _ => image.format.border(self.border),
            };
            // One texel alone keeps its bits, be they an integer's or a NaN's.
            if weight == 1.0 {
                return Ok(image.format.narrow(values));
            }
            for (total, value) in sum.iter_mut().zip(values) {
                *total += weight * f64::from(f32::from_bits(value));
            }
        }
        Ok(image
            .format
            .narrow(sum.map(|total| (total as f32).to_bits())))
    }
}
