// SPDX-License-Identifier: GPL-2.0

//! A list of when each dispatch and copy began and ended, kept on request.
//!
//! It is for timelines: no driver sees these moments. Nothing of it shows in the registers.

use super::symbol;
use crate::chip;
use crate::fabric::memory::{Memory, VmContext};
use std::collections::VecDeque;
use std::fmt;

/// The most entries that wait to be read. Later ones are counted as lost.
const CAPACITY: usize = 1 << 20;
const ENTRIES_PER_REPLY: usize = 256;

/// What a queue does.
pub enum Step {
    /// It starts the kernel at `code`.
    Dispatch {
        code: u64,
        workgroups: u64,
    },
    Copy {
        bytes: u64,
    },
    Fill {
        bytes: u64,
    },
    /// It has finished one of the others.
    End,
}

/// A packet of a queue.
pub struct Origin {
    pub vm: VmContext,
    /// Names the queue, whichever slot it is in.
    pub doorbell: u32,
    /// The packet's position in its ring, if that is known at both its ends.
    pub packet: Option<u64>,
}

struct Entry {
    nanoseconds: u64,
    pasid: u16,
    origin: Origin,
    step: Step,
    kernel: Option<String>,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, size) = match self.step {
            Step::Dispatch { workgroups, .. } => ("dispatch", workgroups),
            Step::Copy { bytes } => ("copy", bytes),
            Step::Fill { bytes } => ("fill", bytes),
            Step::End => ("end", 0),
        };
        let (time, pasid, doorbell) = (self.nanoseconds, self.pasid, self.origin.doorbell);
        let packet = self.origin.packet.map_or(String::new(), |n| n.to_string());
        let kernel = self.kernel.as_deref().unwrap_or_default();
        write!(
            f,
            "{time},{pasid},{doorbell},{packet},{what},{size},{kernel}"
        )
    }
}

/// It survives resets.
#[derive(Default)]
pub struct Journal {
    running: bool,
    entries: VecDeque<Entry>,
    lost: u64,
}

impl Journal {
    /// Forgets the old entries, and takes new ones.
    pub fn start(&mut self) {
        *self = Self {
            running: true,
            ..Self::default()
        };
    }

    /// Takes no more entries, and says how many found no room.
    pub fn stop(&mut self) -> u64 {
        self.running = false;
        self.lost
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// The name of a kernel is looked up in `memory`.
    pub fn add(&mut self, memory: &Memory, pasid: u16, origin: Origin, step: Step) {
        if self.entries.len() >= CAPACITY {
            self.lost += 1;
            return;
        }
        let kernel = match step {
            Step::Dispatch { code, .. } => symbol::name_of(memory, origin.vm, code),
            _ => None,
        };
        self.entries.push_back(Entry {
            nanoseconds: now(),
            pasid,
            origin,
            step,
            kernel,
        });
    }

    /// Removes some of the oldest entries.
    pub fn read(&mut self) -> impl Iterator<Item = String> + '_ {
        let count = self.entries.len().min(ENTRIES_PER_REPLY);
        self.entries.drain(..count).map(|entry| entry.to_string())
    }
}

/// The timestamp counter, in nanoseconds.
pub fn now() -> u64 {
    chip::nanoseconds()
}
