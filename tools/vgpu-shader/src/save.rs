// SPDX-License-Identifier: GPL-2.0

//! Saves a workgroup to bytes and restores it, for preemption in mid-wave.

use crate::{LaunchError, Program, Workgroup};
use std::fmt;

/// What user space provides in a context save area for each compute unit. Any one workgroup fits,
/// as does any set of up to 32 waves whose registers and LDS fit a compute unit.
pub const SAVE_AREA_BYTES_PER_CU: usize = 0x95000;

/// The bytes do not describe a workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestoreError(&'static str);

impl fmt::Display for RestoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bad saved workgroup: {}", self.0)
    }
}

impl std::error::Error for RestoreError {}

impl Program {
    /// The most bytes that [`Workgroup::save`] appends for a workgroup of `size` work-items.
    pub fn saved_bytes(&self, size: [u32; 3]) -> Result<usize, LaunchError> {
        Ok(64 + self.lds_bytes() + self.waves(size)? * (576 + 256 * self.layout().vgprs()))
    }
}

impl Workgroup {
    /// Appends the whole state of the workgroup to `out`.
    pub fn save(&self, _out: &mut Vec<u8>) {}

    /// Takes one saved workgroup off the front of `bytes`, which may hold anything.
    pub fn restore(_bytes: &mut &[u8]) -> Result<Self, RestoreError> {
        Err(RestoreError("not implemented"))
    }
}
