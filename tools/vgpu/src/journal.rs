// SPDX-License-Identifier: GPL-2.0

//! A list of when each dispatch and copy began and ended, kept on request.
//!
//! It is for timelines: no driver sees these moments. Nothing of it shows in the registers.

mod symbol;

use crate::chip;
use crate::gpu::Gpu;
use crate::memory::Space;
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
pub struct Place {
    pub space: Space,
    /// Names the queue, whichever slot it is in.
    pub doorbell: u32,
    /// The packet's position in its ring, if that is known at both its ends.
    pub packet: Option<u64>,
}

struct Entry {
    nanoseconds: u64,
    pasid: u16,
    place: Place,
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
        let (time, pasid, doorbell) = (self.nanoseconds, self.pasid, self.place.doorbell);
        let packet = self.place.packet.map_or(String::new(), |n| n.to_string());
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

    /// Removes some of the oldest entries.
    pub fn read(&mut self) -> impl Iterator<Item = String> + '_ {
        let count = self.entries.len().min(ENTRIES_PER_REPLY);
        self.entries.drain(..count).map(|entry| entry.to_string())
    }
}

/// The timestamp counter, in nanoseconds.
pub fn now() -> u64 {
    chip::clock() * (1_000_000_000 / chip::CLOCK_HZ)
}

impl Gpu {
    /// Adds an entry to the journal, if that is running.
    pub fn log_step(&mut self, place: Place, step: Step) {
        if !self.journal.running {
            return;
        }
        if self.journal.entries.len() >= CAPACITY {
            self.journal.lost += 1;
            return;
        }
        let kernel = match step {
            Step::Dispatch { code, .. } => {
                self.turn.end();
                symbol::name_of(&self.memory, place.space, code)
            }
            _ => None,
        };
        let entry = Entry {
            nanoseconds: now(),
            pasid: self.pasid(place.space),
            place,
            step,
            kernel,
        };
        self.journal.entries.push_back(entry);
    }
}
