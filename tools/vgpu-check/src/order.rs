// SPDX-License-Identifier: GPL-2.0

//! Which packets happen before which: a vector clock for each queue, each signal and the CPU.
//!
//! All threads of the CPU count as one.

use rustc_hash::FxHashMap;

const MOST_SIGNALS: usize = 1 << 20;

/// A dispatch or a copy.
#[derive(Clone, Copy)]
pub struct Work {
    pub queue: usize,
    /// It rises with each.
    pub serial: u32,
}

#[derive(Clone, Default)]
pub struct Clock {
    /// For each queue, the last work that has come before.
    serials: Vec<u32>,
    /// What workgroups have published up to this time of the [`crate::history::History`] has too.
    pub known: u64,
}

impl Clock {
    #[inline]
    pub fn covers(&self, work: Work) -> bool {
        self.serials
            .get(work.queue)
            .is_some_and(|&last| work.serial <= last)
    }

    pub fn add(&mut self, work: Work) {
        self.serials
            .resize(self.serials.len().max(work.queue + 1), 0);
        self.serials[work.queue] = self.serials[work.queue].max(work.serial);
    }

    pub fn join(&mut self, other: &Self) {
        for (queue, &serial) in other.serials.iter().enumerate() {
            self.add(Work { queue, serial });
        }
        self.known = self.known.max(other.known);
    }
}

#[derive(Default)]
struct Queue {
    doorbell: u32,
    /// What the next packet comes after.
    started: Clock,
    /// And what it does if it waits for those before it.
    retired: Clock,
}

#[derive(Default)]
struct Signal {
    clock: Clock,
    /// The CPU learns of its next change without saying so.
    is_awaited: bool,
}

#[derive(Default)]
pub struct Order {
    queues: Vec<Queue>,
    /// By the address of the value.
    signals: FxHashMap<u64, Signal>,
    pub host: Clock,
}

impl Order {
    pub fn queue(&mut self, doorbell: u32) -> usize {
        let known = self
            .queues
            .iter()
            .position(|queue| queue.doorbell == doorbell);
        known.unwrap_or_else(|| {
            self.queues.push(Queue {
                doorbell,
                ..Queue::default()
            });
            self.queues.len() - 1
        })
    }

    pub fn started(&self, queue: usize) -> &Clock {
        &self.queues[queue].started
    }

    /// A packet starts, which the CPU may have written at any time until now.
    pub fn start(&mut self, queue: usize, after_earlier_ones: bool) {
        let queue = &mut self.queues[queue];
        queue.started.join(&self.host);
        if after_earlier_ones {
            queue.started.join(&queue.retired);
        }
    }

    /// `work` has ended, with all that its `clock` has learnt meanwhile.
    pub fn finish(&mut self, work: Work, clock: &Clock) {
        let retired = &mut self.queues[work.queue].retired;
        retired.join(clock);
        retired.add(work);
    }

    pub fn wait(&mut self, queue: usize, signal: u64) {
        if let Some(signal) = self.signals.get(&signal) {
            self.queues[queue].started.join(&signal.clock);
        }
    }

    pub fn signal(&mut self, queue: usize, address: u64) {
        let mut clock = self.queues[queue].retired.clone();
        clock.join(&self.queues[queue].started);
        let signal = self.signal_at(address);
        signal.clock.join(&clock);
        if std::mem::take(&mut signal.is_awaited) {
            self.host.join(&clock);
        }
    }

    fn signal_at(&mut self, address: u64) -> &mut Signal {
        if self.signals.len() == MOST_SIGNALS {
            self.host_saw_everything();
            self.signals.clear();
        }
        self.signals.entry(address).or_default()
    }

    pub fn host_saw(&mut self, signal: u64) {
        if let Some(signal) = self.signals.get(&signal) {
            self.host.join(&signal.clock);
        }
    }

    pub fn host_awaits(&mut self, signal: u64) {
        self.host_saw(signal);
        self.signal_at(signal).is_awaited = true;
    }

    /// For when there is no telling what the CPU has waited for.
    pub fn host_saw_everything(&mut self) {
        self.queues
            .iter()
            .for_each(|queue| self.host.join(&queue.retired));
    }
}
