// SPDX-License-Identifier: GPL-2.0

//! Global wave sync: barriers and semaphores that the waves of all workgroups share.
//!
//! A wave that must wait sleeps before the instruction and tries it again.

use crate::machine::{Event, Flow, Machine};
use crate::step::Step;
use crate::wave::sgpr;
use std::sync::{Mutex, PoisonError};
use vgpu_isa::MemoryOp::{self, *};

const RESOURCES: usize = 64;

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
    fn execute(&mut self, op: MemoryOp, value: u32, joined: u32) -> bool {
        match op {
            ds_gws_sema_release_all => self.release_all(),
            ds_gws_init => self.count = value,
            ds_gws_sema_v => self.count = self.count.saturating_add(1),
            ds_gws_sema_br => self.count = self.count.saturating_add(value),
            _ if joined != 0 && joined != self.round => {}
            ds_gws_sema_p if self.count == 0 => return false,
            ds_gws_sema_p => self.count -= 1,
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

/// `immediate` is the operation. The sources are the value, the offset of the resource, and the
/// words to report if the queue has none.
pub fn execute(m: &mut Machine<'_>, step: &Step) -> Flow {
    let op = MemoryOp::ALL[step.immediate as usize];
    let index = ((m.wave.get(sgpr::M0) >> 16) + m.scalar(step.src[1][0])) as usize % RESOURCES;
    let value = m
        .vector(step.src[0][0])
        .lane(m.wave.exec().trailing_zeros() as usize);
    let Some(gws) = m.global.bus.gws() else {
        return m.abort(Event::Illegal(step.src[2].map(|word| word.constant)));
    };
    let mut resources = gws.0.lock().unwrap_or_else(PoisonError::into_inner);
    let passed = resources[index].execute(op, value, m.wave.gws_round);
    m.wave.gws_round = if passed { 0 } else { resources[index].round };
    drop(resources);
    if passed {
        Flow::Next
    } else {
        m.abort(Event::Sleep)
    }
}
