// SPDX-License-Identifier: GPL-2.0

//! What the instructions of a kernel have done.

use crate::{Code, Place};
use serde::{Deserialize, Serialize};
use std::ops::{AddAssign, Index, IndexMut};

macro_rules! metrics {
    ($($metric:ident $name:literal $meaning:literal,)*) => {
        /// Something that is counted for each instruction.
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        pub enum Metric {
            $(#[doc = $meaning] $metric,)*
        }

        impl Metric {
            /// Each of them, with its name in files and its meaning.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$metric, $name, $meaning),)*];
        }
    };
}

metrics! {
    Instructions "instructions" "Instructions of waves",
    Valu "valu" "Vector arithmetic",
    Mfma "mfma" "Matrix multiplications",
    Vmem "vmem" "Vector memory instructions",
    Lds "lds" "LDS instructions",
    Salu "salu" "Scalar arithmetic",
    Smem "smem" "Scalar memory instructions",
    Branch "branch" "Branches, taken or not",
    Other "other" "Waits, barriers and other instructions",
    ActiveLanes "active_lanes" "Active lanes of vector instructions",
    LoadedBytes "loaded_bytes" "Bytes loaded from global memory",
    StoredBytes "stored_bytes" "Bytes stored or changed in global memory",
    HostBytes "host_bytes" "Bytes of global memory outside the GPU",
    Lines "lines" "Cache lines touched",
    LeastLines "least_lines" "Cache lines that would have done",
    ScratchBytes "scratch_bytes" "Bytes to and from scratch memory",
    LdsBytes "lds_bytes" "Bytes to and from the LDS",
    LdsCycles "lds_cycles" "Cycles of the LDS",
    BankConflicts "bank_conflicts" "Cycles of the LDS lost to bank conflicts",
}

impl Metric {
    /// The classes of instructions that have lanes.
    pub const VECTOR: [Self; 4] = [Self::Valu, Self::Mfma, Self::Vmem, Self::Lds];
}

/// A number for each metric.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Counts([u64; Metric::ALL.len()]);

impl Index<Metric> for Counts {
    type Output = u64;

    fn index(&self, metric: Metric) -> &u64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Counts {
    fn index_mut(&mut self, metric: Metric) -> &mut u64 {
        &mut self.0[metric as usize]
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        (self.0.iter_mut().zip(other.0)).for_each(|(own, other)| *own += other);
    }
}

/// What a kernel takes of a compute unit, as the hardware allocates it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Resources {
    /// Vector registers.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
    /// Scalar registers.
    pub sgprs: u32,
    /// For each workgroup.
    pub lds_bytes: u32,
    /// For each work-item: its spilled registers and its stack.
    pub scratch_bytes: u32,
}

impl Resources {
    /// Makes each the larger of the two.
    pub fn grow_to(&mut self, other: Self) {
        *self = Self {
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
            sgprs: self.sgprs.max(other.sgprs),
            lds_bytes: self.lds_bytes.max(other.lds_bytes),
            scratch_bytes: self.scratch_bytes.max(other.scratch_bytes),
        };
    }
}

/// One that has been executed. Its other fields are those of [`Code`].
#[derive(Clone, Debug, Deserialize, Serialize)]
#[allow(missing_docs)]
pub struct Instruction {
    pub address: u64,
    pub word: u32,
    pub mnemonic: String,
    pub counts: Counts,
}

/// A kernel as one process has run it on one GPU.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Kernel {
    /// The process.
    pub pasid: u16,
    /// The kernel's symbol.
    pub symbol: Option<String>,
    /// As in [`Code`].
    pub header: Vec<u8>,
    /// Its dispatches.
    pub calls: u64,
    /// Those that have started.
    pub waves: u64,
    /// The most that any dispatch took.
    pub resources: Resources,
    /// With those of the functions that it has called.
    pub instructions: Vec<Instruction>,
}

impl Kernel {
    /// The kernel itself, or one of its instructions.
    pub fn place(&self, instruction: Option<&Instruction>) -> Place {
        let code = instruction.map(|it| Code {
            header: self.header.clone(),
            address: it.address,
            word: it.word,
            mnemonic: Some(it.mnemonic.clone()),
        });
        Place {
            symbol: self.symbol.clone(),
            stack: code.into_iter().collect(),
        }
    }
}
