// SPDX-License-Identifier: GPL-2.0

//! Global wave sync: barriers and semaphores that the waves of all workgroups share.
//!
//! A wave that must wait sleeps before the instruction and tries it again.

use crate::machine::{Event, Flow, Machine};
use crate::step::Step;
use crate::wave::sgpr;
use std::sync::{Mutex, PoisonError};

const RESOURCES: usize = 64;

pub mod opcode {
    pub const RELEASE_ALL: u32 = 152;
    pub const INIT: u32 = 153;
    pub const SIGNAL: u32 = 154;
    pub const BULK_SIGNAL: u32 = 155;
    pub const WAIT: u32 = 156;
    pub const BARRIER: u32 = 157;
}

#[derive(Clone, Copy)]
struct Resource {
    count: u32,
    /// Changes whenever all waiters are let go. Never zero.
    round: u32,
}

/// The 64 global wave sync resources of a queue.
pub struct Gws(Mutex<[Resource; RESOURCES]>);

impl Default for Gws {
    fn default() -> Self {
        Self(Mutex::new([Resource { count: 0, round: 1 }; RESOURCES]))
    }
}

impl Gws {
    /// The length of the state, in dwords.
    pub const WORDS: usize = 2 * RESOURCES;

    /// The state, to keep while the queue is preempted.
    pub fn save(&self) -> Vec<u32> {
        let resources = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        resources.iter().flat_map(|r| [r.count, r.round]).collect()
    }

    /// Rebuilds the state from `words`, which may hold anything. Zeros give the initial state.
    pub fn restore(words: &[u32]) -> Self {
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        Self(Mutex::new(std::array::from_fn(|index| Resource {
            count: word(2 * index),
            round: word(2 * index + 1).max(1),
        })))
    }
}

impl Resource {
    fn release_all(&mut self) {
        self.round = self.round.checked_add(1).unwrap_or(1);
    }

    /// Whether the wave may go on. `joined` is the round in which it began to wait, or zero.
    fn execute(&mut self, opcode: u32, value: u32, joined: u32) -> bool {
        match opcode {
            opcode::RELEASE_ALL => self.release_all(),
            opcode::INIT => self.count = value,
            opcode::SIGNAL => self.count = self.count.saturating_add(1),
            opcode::BULK_SIGNAL => self.count = self.count.saturating_add(value),
            _ if joined != 0 && joined != self.round => {}
            opcode::WAIT if self.count == 0 => return false,
            opcode::WAIT => self.count -= 1,
            _ if joined != 0 => return false,
            _ if self.count == 0 => {
                self.count = value;
                self.release_all();
            }
            _ => {
                self.count -= 1;
                return false;
            }
        }
        true
    }
}

/// The first source is the value, and the third the instruction's words.
pub fn execute(m: &mut Machine<'_>, step: &Step) -> Flow {
    let words = step.src[2].map(|word| word.constant);
    let index = ((m.wave.get(sgpr::M0) >> 16) + (words[0] & 0xff)) as usize % RESOURCES;
    let value = m
        .vector(step.src[0][0])
        .lane(m.wave.exec().trailing_zeros() as usize);
    let Some(gws) = m.global.bus.gws() else {
        return m.abort(Event::Illegal(words));
    };
    let mut resources = gws.0.lock().unwrap_or_else(PoisonError::into_inner);
    let passed = resources[index].execute((words[0] >> 17) & 0xff, value, m.wave.gws_round);
    m.wave.gws_round = if passed { 0 } else { resources[index].round };
    drop(resources);
    if passed {
        Flow::Next
    } else {
        m.abort(Event::Sleep)
    }
}
