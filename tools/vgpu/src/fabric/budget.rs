// SPDX-License-Identifier: GPL-2.0

//! Bounds the work that queues do under the device's lock.
//!
//! Work is counted in bytes of memory moved, not in time, so a slow host changes no outcome.

pub const PACKETS_PER_TURN: usize = 64;
/// What one queue may do in its turn. It ends the packet, or piece of a copy, that it has begun.
const TURN: u64 = 128 << 10;
/// What the processes' queues of one kind may do together before the lock is offered to others.
const SHARE: u64 = 1 << 20;
/// What an access costs, however few bytes it moves.
const LEAST_COST: u64 = 256;

/// What came of giving a queue a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    Polling,
    Progress,
}

/// Measures the turn of one queue.
#[derive(Default)]
pub struct Turn {
    spent: u64,
}

impl Turn {
    pub fn charge(&mut self, bytes: u64) {
        self.spent += bytes.max(LEAST_COST);
    }

    /// Ends the turn, after work that has no measure in bytes.
    pub fn end(&mut self) {
        self.charge(TURN);
    }

    pub fn is_over(&self) -> bool {
        self.spent >= TURN
    }
}

/// Deals turns to the processes' queues of one kind, in a circle.
#[derive(Default)]
pub struct RoundRobin {
    spent: u64,
    /// The queue that a round starts with.
    first: usize,
    /// Some queue has been refused since the last refill.
    refused: bool,
}

impl RoundRobin {
    pub fn refill(&mut self) {
        (self.spent, self.refused) = (0, false);
    }

    /// Puts ascending `queues` in the order of one round.
    pub fn order(&self, mut queues: Vec<usize>) -> Vec<usize> {
        let before = queues.partition_point(|&queue| queue < self.first);
        queues.rotate_left(before);
        queues
    }

    /// Whether `queue` may have a turn. The first that may not goes first after the next refill.
    pub fn admits(&mut self, queue: usize) -> bool {
        if self.spent >= SHARE && !self.refused {
            (self.first, self.refused) = (queue, true);
        }
        !self.refused
    }

    pub fn charge(&mut self, turn: &Turn) {
        self.spent += turn.spent;
    }
}
