// SPDX-License-Identifier: GPL-2.0

//! The chips that the model can be.

use clap::{Args, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Chip {
    /// Instinct MI210
    Gfx90a,
    /// Instinct MI300X
    Gfx942,
    /// Instinct MI50 and Radeon VII
    Gfx906,
}

impl Chip {
    pub fn has_xccs(self) -> bool {
        self == Self::Gfx942
    }

    pub fn name(self) -> String {
        let value = self.to_possible_value().expect("none is skipped");
        value.get_name().into()
    }
}

#[derive(Args)]
pub struct ChipOption {
    /// The GPUs' chip, which compilers then build for; give it once for each GPU to mix them
    #[arg(
        long = "chip",
        value_name = "NAME",
        env = "RKFD_CHIP",
        value_delimiter = ','
    )]
    #[arg(default_value = "gfx90a", ignore_case = true)]
    pub chips: Vec<Chip>,
}

impl ChipOption {
    pub fn of(&self, gpu: u8) -> Chip {
        self.chips[usize::from(gpu) % self.chips.len()]
    }

    /// As `RKFD_CHIP` has them.
    pub fn list(&self) -> String {
        Vec::from_iter(self.chips.iter().map(|chip| chip.name())).join(",")
    }

    /// Each chip once, on a line of its own, as in `ROCM_TARGET_LST`.
    pub fn targets(&self) -> String {
        let chosen = Chip::value_variants()
            .iter()
            .filter(|chip| self.chips.contains(chip));
        chosen.map(|chip| chip.name() + "\n").collect()
    }
}
