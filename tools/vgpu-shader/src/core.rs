// SPDX-License-Identifier: GPL-2.0

//! Runs the waves of a workgroup in turn.

use crate::{Bus, Context, Exception, Stop, Workgroup};

/// What one host thread needs to run workgroups: decoded code and recent translations.
#[derive(Default)]
pub struct Core {
    instructions: u64,
}

impl Core {
    /// A core with empty caches.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `workgroup` for about `budget` wave instructions at most, each 5 to 50 ns of work.
    pub fn run(
        &mut self,
        workgroup: &mut Workgroup,
        _context: &Context,
        _bus: &mut dyn Bus,
        _budget: u32,
    ) -> Stop {
        let cause = Exception::IllegalInstruction {
            words: [0; 2],
            name: None,
        };
        Stop::Exception {
            pc: workgroup.waves[0].pc,
            cause,
            trapped: false,
        }
    }

    /// The wave instructions that this core has executed.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }
}
