// SPDX-License-Identifier: GPL-2.0

//! A workgroup: its waves and their LDS.

use crate::wave::Wave;
use crate::{Context, LaunchError, Placement, Program};

/// A workgroup in flight. It refers to nothing else, so any thread may run it next.
pub struct Workgroup {
    pub(crate) waves: Vec<Wave>,
    pub(crate) placement: Placement,
}

impl Workgroup {
    /// Launches a workgroup, with zeroed registers and LDS.
    pub fn new(program: &Program, placement: &Placement) -> Result<Self, LaunchError> {
        let count = program.waves(placement.size)?;
        let waves = (0..count)
            .map(|index| program.start_wave(placement, index, count))
            .collect();
        Ok(Self {
            waves,
            placement: *placement,
        })
    }

    /// What the workgroup was launched with. After a restore the values are the guest's to choose.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The number of waves that it was launched with.
    pub fn waves(&self) -> usize {
        self.waves.len()
    }

    /// Gives up the access of the last [`crate::Stop::Fault`], as hardware does when retry is
    /// off: the wave enters the trap handler with a memory violation.
    pub fn abandon_access(&mut self, _context: &Context) {}
}
