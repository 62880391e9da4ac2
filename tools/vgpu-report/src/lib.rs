// SPDX-License-Identifier: GPL-2.0

//! What the model says about the kernels that it runs, as its control socket sends it.
//!
//! The model sees only loaded code, which has no line tables. So it describes each place, and
//! [`Sources`] finds the line wherever the program's files are.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod profile;
mod sources;

pub use sources::{Line, Sources};

use serde::{Deserialize, Serialize};
use std::fmt;

/// The kind of a finding.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[allow(missing_docs, reason = "`describe` says it")]
pub enum Rule {
    OutOfBounds,
    UseAfterFree,
    Uninitialised,
    Race,
    DivergentBarrier,
    MissingWaitcnt,
    LostAtomic,
    Fault,
    Trap,
    IllegalInstruction,
}

impl Rule {
    /// Each of them.
    pub const ALL: [Self; 10] = [
        Self::OutOfBounds,
        Self::UseAfterFree,
        Self::Uninitialised,
        Self::Race,
        Self::DivergentBarrier,
        Self::MissingWaitcnt,
        Self::LostAtomic,
        Self::Fault,
        Self::Trap,
        Self::IllegalInstruction,
    ];

    /// Its name in reports, and its meaning.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::OutOfBounds => (
                "out-of-bounds",
                "An access outside an allocation, the LDS or scratch memory",
            ),
            Self::UseAfterFree => ("use-after-free", "An access to memory that has been freed"),
            Self::Uninitialised => (
                "uninitialised",
                "A value that nothing has set has an effect",
            ),
            Self::Race => ("race", "Two accesses conflict, and nothing orders them"),
            Self::DivergentBarrier => ("divergent-barrier", "Part of a workgroup skips a barrier"),
            Self::MissingWaitcnt => (
                "missing-waitcnt",
                "A register is used before its load has returned",
            ),
            Self::LostAtomic => (
                "lost-atomic",
                "A float atomic on fine-grained memory, which hardware drops",
            ),
            Self::Fault => ("fault", "An access that memory has refused"),
            Self::Trap => ("trap", "A kernel has aborted"),
            Self::IllegalInstruction => (
                "illegal-instruction",
                "An instruction that cannot be executed",
            ),
        }
    }
}

/// One instruction.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Code {
    /// The ELF header of its code object, or nothing if it has none.
    pub header: Vec<u8>,
    /// Its address within that object, or else in its process.
    pub address: u64,
    /// Its first dword, which tells objects with equal headers apart.
    pub word: u32,
    /// Its name, if it has one.
    pub mnemonic: Option<String>,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = if self.header.is_empty() { "" } else { "code+" };
        let mnemonic = self.mnemonic.as_deref().unwrap_or("no instruction");
        write!(f, "{base}{:#x} ({mnemonic})", self.address)
    }
}

/// Where a wave is.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Place {
    /// The kernel's symbol.
    pub symbol: Option<String>,
    /// The instruction, and then the calls that have led to it, as far as they are known.
    pub stack: Vec<Code>,
}

impl Place {
    /// The kernel's name, as in its source.
    pub fn kernel(&self) -> String {
        let Some(symbol) = &self.symbol else {
            return "a kernel with no name".into();
        };
        // A plain name such as "f" would be taken for a type.
        let parsed = cpp_demangle::Symbol::new(symbol)
            .ok()
            .filter(|_| symbol.starts_with("_Z"));
        let demangled = parsed.and_then(|parsed| parsed.demangle(&Default::default()).ok());
        demangled.unwrap_or_else(|| symbol.clone())
    }
}

/// One who has a part in a finding.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Side {
    /// What it did, such as "the store".
    pub action: String,
    /// Nothing for the copy engine.
    pub place: Option<Place>,
    /// Its index in the grid.
    pub workgroup: Option<[u32; 3]>,
    /// Its index in the workgroup.
    pub wave: Option<usize>,
    /// Its index in the wave.
    pub lane: Option<usize>,
}

/// A call into ROCm.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct HostCall {
    /// What it did, such as "freed".
    pub action: String,
    /// The program or library that made it.
    pub module: String,
    /// Where in that, from the address at which it is loaded.
    pub offset: u64,
}

/// One kind of bug at one place, or between two.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Finding {
    /// Its kind.
    pub rule: Rule,
    /// What happened the first time.
    pub message: String,
    /// The one that it happened to comes first.
    pub sides: Vec<Side>,
    /// The history of the allocation, if there is one.
    pub calls: Vec<HostCall>,
    /// How many instructions or copies have done it.
    pub count: u64,
}

/// The reply to `findings`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Findings {
    /// In the order of their first occurrence.
    pub list: Vec<Finding>,
    /// Further occurrences that found no room.
    pub lost: u64,
}

/// Some waves of a process that are at one place. The reply to `waves` is a list of these.
#[derive(Debug, Deserialize, Serialize)]
pub struct Waves {
    /// Where they are.
    pub place: Place,
    /// What they do there, such as "running".
    pub state: String,
    /// How many they are.
    pub count: usize,
}
