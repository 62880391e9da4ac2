// SPDX-License-Identifier: GPL-2.0

//! The chips that rkfd drives. Each is data, in a file of its own.

mod gfx906;
mod gfx90a;
mod gfx942;

use super::chip::Chip;

pub(crate) const CHIPS: [&Chip; 3] = [&gfx90a::CHIP, &gfx942::CHIP, &gfx906::CHIP];
