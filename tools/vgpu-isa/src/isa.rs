// SPDX-License-Identifier: GPL-2.0

//! The generations of the instruction set, and what sets them apart besides their opcodes.

/// A generation of gfx9, under the name of AMD's manual for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// "Vega" 7nm.
    Gcn5,
    /// Instinct MI200.
    #[default]
    Cdna2,
    /// Instinct MI300.
    Cdna3,
}

impl Isa {
    /// From the oldest on.
    pub const ALL: [Self; 3] = [Self::Gcn5, Self::Cdna2, Self::Cdna3];

    /// Accumulation registers follow the vector registers, in a file of twice the size.
    pub const fn has_agprs(self) -> bool {
        !matches!(self, Self::Gcn5)
    }

    /// The three parts of a work-item's ID arrive in v0, and not in v0 to v2.
    pub fn packs_work_item_ids(self) -> bool {
        self >= Self::Cdna2
    }

    /// The hardware sets FLAT_SCRATCH, and gives a wave no offset to do that with.
    pub fn has_architected_flat_scratch(self) -> bool {
        self >= Self::Cdna3
    }

    /// GLC and SCC together name the scope of an access or a fence, and are called SC0 and SC1.
    pub fn has_cache_scopes(self) -> bool {
        self >= Self::Cdna3
    }

    /// MFMA and floating-point atomics keep denormals, and the latter work on any memory.
    pub fn has_complete_floats(self) -> bool {
        self >= Self::Cdna3
    }

    /// TRAPSTS also tells of host traps, single steps, and a wave's start and end.
    pub fn has_trap_causes(self) -> bool {
        self >= Self::Cdna3
    }
}
