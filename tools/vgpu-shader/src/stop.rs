// SPDX-License-Identifier: GPL-2.0

//! Why a workgroup stopped running.

use crate::Access;
use std::fmt;

/// Why [`crate::Core::run_series`] returned. After any of these the workgroup may be run again,
/// saved or dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Every wave has ended.
    Done,
    /// The budget is used up, or a wave has sent a [`Message`].
    Budget,
    /// Every wave that can run is in `s_sleep` or polls memory, so other work should go first.
    Waiting,
    /// Every wave that can run has met a [`crate::Page::Retry`], and tries again in the next run.
    Stalled,
    /// No wave can ever run again by itself: each is halted, or at a barrier with a halted one.
    Halted,
    /// The bus refused a page.
    Fault {
        /// The GPU virtual address.
        address: u64,
        /// The permission that was refused.
        access: Access,
        /// Whether the wave entered the trap handler. If not, running again retries the access.
        trapped: bool,
    },
    /// A wave raised an exception. This is a report: the wave has already been through the trap
    /// handler, or has halted if it could not.
    Exception {
        /// The address of the instruction.
        pc: u64,
        /// What was wrong.
        cause: Exception,
        /// Whether the wave entered the trap handler.
        trapped: bool,
    },
}

/// What a wave sends with INTERRUPT of `s_sendmsg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// The low 24 bits of M0.
    pub data: u32,
    /// Whether the wave was in the trap handler.
    pub privileged: bool,
    /// The wave's index in its workgroup.
    pub wave: u8,
}

/// Who has caused a [`Stop::Fault`], a [`Stop::Exception`] or a trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incident {
    /// The address of the instruction.
    pub pc: u64,
    /// The wave's index in its workgroup.
    pub wave: usize,
    /// The first lane whose access was refused, or else the first that is active.
    pub lane: usize,
    /// It is the trap with which a kernel aborts. That leaves the rest to the trap handler.
    pub is_abort: bool,
}

/// An error in shader code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exception {
    /// The words are no instruction of this chip, or one that the model leaves out.
    IllegalInstruction {
        /// The first two words at the program counter.
        words: [u32; 2],
        /// The mnemonic, if the opcode has one.
        name: Option<String>,
    },
    /// The address is outside every aperture, or misaligned for an atomic operation.
    MemoryViolation {
        /// The offending address.
        address: u64,
    },
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IllegalInstruction {
                words: [low, high],
                name: Some(name),
            } => {
                write!(f, "cannot execute {name} ({low:#010x} {high:#010x})")
            }
            Self::IllegalInstruction {
                words: [low, high],
                name: None,
            } => {
                write!(f, "illegal instruction {low:#010x} {high:#010x}")
            }
            Self::MemoryViolation { address } => write!(f, "memory violation at {address:#x}"),
        }
    }
}
