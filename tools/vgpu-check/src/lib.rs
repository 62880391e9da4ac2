// SPDX-License-Identifier: GPL-2.0

//! Finds the bugs in kernels that a real GPU hides.
//!
//! The model tells the [`Checker`] of each packet through a [`Session`], and has it watch each
//! workgroup. All its state is its own, so preemption and eviction change nothing. Where it cannot
//! know, it assumes that the program is right.
//!
//! - `watch` follows one workgroup, with `values` for what its registers hold.
//! - `shadow` has the state of each byte of memory, and `allocations` its owner.
//! - `history` and `order` decide what happens before what, within and between packets.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod log;

mod allocations;
mod copy;
mod findings;
mod history;
mod order;
mod process;
mod shadow;
mod sites;
mod values;
mod watch;

pub use process::{Launch, Session};

use findings::Reporter;
use process::Process;
use vgpu_report::{Findings, Place};

/// The model hears of no process's end. So only this many keep the state of their memory, and
/// only the larger number are known at all, the most recently active first.
const SHADOWED_PROCESSES: usize = 8;
const KNOWN_PROCESSES: usize = 256;

/// One process's memory, as its GPU sees it. No access raises a fault.
pub trait Guest {
    /// Fills `data`, if it can.
    fn read(&self, address: u64, data: &mut [u8]) -> Option<()>;

    /// Stores an aligned value, if it can.
    fn write(&self, address: u64, value: u64);

    /// Whether `address` is in system memory that the GPU may not cache.
    fn is_fine_grained(&self, address: u64) -> bool;

    /// Describes the instructions of `stack`, in the kernel that starts at `entry`.
    fn place(&self, entry: u64, stack: &[u64]) -> Place;
}

/// The checker of one GPU.
#[derive(Default)]
pub struct Checker {
    /// By PASID, the most recently active first.
    processes: Vec<(u16, Box<Process>)>,
    reporter: Reporter,
    /// The last number given to a process, a dispatch or a copy.
    serial: u32,
}

impl Checker {
    /// For all that concerns one process.
    pub fn session<'a>(&'a mut self, pasid: u16, guest: &'a dyn Guest) -> Session<'a> {
        let processes = &mut self.processes;
        match processes.iter().position(|(known, _)| *known == pasid) {
            Some(index) => processes[..=index].rotate_right(1),
            None => processes.insert(0, (pasid, Box::default())),
        }
        processes.truncate(KNOWN_PROCESSES);
        if let Some((_, idle)) = processes.get_mut(SHADOWED_PROCESSES) {
            idle.memory.forget();
        }
        Session {
            process: &mut processes[0].1,
            reporter: &mut self.reporter,
            serial: &mut self.serial,
            guest,
        }
    }

    /// All that has been found.
    pub fn findings(&self) -> &Findings {
        &self.reporter.findings
    }

    /// The bytes of memory whose state is kept, and the bytes that this takes.
    pub fn footprint(&self) -> [usize; 2] {
        let each = self
            .processes
            .iter()
            .map(|(_, process)| process.memory.footprint());
        each.fold([0; 2], |sum, one| [sum[0] + one[0], sum[1] + one[1]])
    }
}
