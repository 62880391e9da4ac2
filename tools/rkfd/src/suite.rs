// SPDX-License-Identifier: GPL-2.0

//! The suites of Debian that a root can be made of. Each has another release of ROCm.

use clap::ValueEnum;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Suite {
    /// Debian stable, whose root also builds the module and runs QEMU
    #[default]
    Trixie,
    /// Debian testing
    Forky,
    /// Debian unstable, with the ROCm of experimental
    Experimental,
}

impl Suite {
    pub const STABLE: Self = Self::Trixie;

    pub fn name(self) -> &'static str {
        match self {
            Self::Trixie => "trixie",
            Self::Forky => "forky",
            Self::Experimental => "experimental",
        }
    }

    /// The complete suite that the root starts from.
    pub fn base(self) -> &'static str {
        match self {
            Self::Experimental => "sid",
            complete => complete.name(),
        }
    }

    /// The partial suite that adds to it.
    pub fn overlay(self) -> Option<&'static str> {
        match self {
            Self::Trixie => Some("trixie-backports"),
            Self::Forky => None,
            Self::Experimental => Some("experimental"),
        }
    }

    /// The name of this suite's own copy of something.
    pub fn qualify(self, name: &str) -> String {
        match self {
            Self::STABLE => name.into(),
            other => format!("{name}-{}", other.name()),
        }
    }
}
