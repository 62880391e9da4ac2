// SPDX-License-Identifier: GPL-2.0

//! One wait on a list of events, as a machine that its thread steps under the table's lock.
//!
//! A wait makes passes over its list: one to enter the events, one after each wake-up to check
//! them, and one to leave them. The lock is dropped after each batch of entries, so the wait
//! sleeps only if its channel was not woken since the pass began. The outcome is settled by the
//! last pass, so an event that fires between a timeout and the leaving is reported, not lost.

use super::{EventId, Handle, Kind, Table, Waker};

/// What became of one event of the list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Mark {
    #[default]
    Waiting,
    /// It had fired since the age that the caller gave.
    Aged,
    /// It was signalled or has fired, and an auto-reset event's signal went to this wait.
    Fired,
}

/// One event of a wait's list.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Entry {
    handle: Handle,
    age: u64,
    kind: Kind,
    mark: Mark,
    tracks_age: bool,
    /// Whether the event counts this entry among its waiters.
    linked: bool,
}

impl Entry {
    /// Waits for event `id` to be signalled, or for its age to differ from a non-zero `last_age`.
    pub(crate) fn new(id: EventId, last_age: u64) -> Self {
        Self {
            handle: Handle { id, generation: 0 },
            age: last_age,
            ..Self::default()
        }
    }

    pub(crate) fn id(&self) -> EventId {
        self.handle.id
    }

    /// After a wait: the event's kind, if it fired.
    pub(crate) fn fired(&self) -> Option<Kind> {
        (self.mark != Mark::Waiting).then_some(self.kind)
    }

    /// After a wait: the event's age, if the caller asked for it.
    pub(crate) fn age(&self) -> Option<u64> {
        self.tracks_age.then_some(self.age)
    }
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    Complete,
    TimedOut,
    /// By a Unix signal.
    Interrupted,
    /// This id of the list named no event.
    Unknown(EventId),
    /// An event of the list was destroyed meanwhile.
    Destroyed,
    /// A GPU was reset or removed meanwhile.
    Aborted,
}

/// What the thread does next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Drop the lock for a moment, and step again.
    Pause,
    /// Sleep on this channel, dropping the lock only in doing so. Then, or instead, the thread
    /// may call [`Wait::stop`]; either way it steps again.
    Sleep(usize),
    Done(Outcome),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Phase {
    Start,
    Enter,
    Asleep,
    Check,
    Leave(Outcome),
    /// Hands back the auto-reset signals that a failed wait took.
    Undo(Outcome),
}

/// A wait in progress. Once stepped, it must be stepped until it is [`Step::Done`].
///
/// `BATCH` is the number of entries that one step visits in a pass.
#[derive(Hash)]
pub(crate) struct Wait<'a, const BATCH: usize = 256> {
    entries: &'a mut [Entry],
    /// How many entries must fire, and how many have.
    needed: usize,
    fired: usize,
    destroyed: bool,
    phase: Phase,
    /// The next entry of the present pass.
    cursor: usize,
    channel: usize,
    /// The channel's wake-ups when the pass began, and the table's aborts when the wait did.
    wakeups: u32,
    aborts: u32,
}

impl<'a, const BATCH: usize> Wait<'a, BATCH> {
    pub(crate) fn new(entries: &'a mut [Entry], all: bool) -> Self {
        Self {
            needed: if all {
                entries.len()
            } else {
                entries.len().min(1)
            },
            entries,
            fired: 0,
            destroyed: false,
            phase: Phase::Start,
            cursor: 0,
            channel: 0,
            wakeups: 0,
            aborts: 0,
        }
    }

    #[cfg(test)]
    pub(crate) fn entries(&self) -> &[Entry] {
        self.entries
    }

    /// After [`Step::Sleep`]: ends the wait with `outcome`, unless it turns out to be complete.
    pub(crate) fn stop(&mut self, outcome: Outcome) {
        self.begin(Phase::Leave(outcome));
    }

    pub(crate) fn step(&mut self, table: &mut Table, waker: &impl Waker) -> Step {
        match self.phase {
            Phase::Start => {
                self.channel = table.channels.join();
                self.aborts = table.aborts;
                self.begin_looking(Phase::Enter, table);
            }
            Phase::Asleep => self.begin_looking(Phase::Check, table),
            _ => {}
        }
        loop {
            let end = self.entries.len().min(self.cursor + BATCH);
            if let Err(outcome) = (self.cursor..end).try_for_each(|i| self.visit(i, table, waker)) {
                self.stop(outcome);
                continue;
            }
            self.cursor = end;
            if end < self.entries.len() {
                return Step::Pause;
            }
            if let Some(step) = self.end_pass(table) {
                return step;
            }
        }
    }

    fn begin(&mut self, phase: Phase) {
        self.phase = phase;
        self.cursor = 0;
    }

    fn begin_looking(&mut self, phase: Phase, table: &Table) {
        self.wakeups = table.channels.wakeups(self.channel);
        self.begin(phase);
    }

    fn is_complete(&self) -> bool {
        self.fired >= self.needed
    }

    /// Does the present pass's work on one entry. An error cuts the pass short.
    fn visit(
        &mut self,
        index: usize,
        table: &mut Table,
        waker: &impl Waker,
    ) -> Result<(), Outcome> {
        match self.phase {
            Phase::Start | Phase::Asleep => {}
            Phase::Enter => self.enter(index, table)?,
            Phase::Check => {
                self.check(index, table);
                if self.destroyed {
                    return Err(Outcome::Destroyed);
                } else if self.is_complete() {
                    return Err(Outcome::Complete);
                }
            }
            Phase::Leave(_) => {
                self.check(index, table);
                self.leave(index, table);
            }
            Phase::Undo(_) => {
                let Entry { handle, mark, .. } = self.entries[index];
                if mark == Mark::Fired && table.resolve(handle).is_some_and(|e| e.auto_reset) {
                    table.fire(handle.id, waker);
                }
            }
        }
        Ok(())
    }

    fn end_pass(&mut self, table: &mut Table) -> Option<Step> {
        match self.phase {
            Phase::Leave(reason) => {
                table.channels.leave(self.channel);
                let outcome = match reason {
                    Outcome::Unknown(_) => reason,
                    _ if self.destroyed => Outcome::Destroyed,
                    _ if self.is_complete() => Outcome::Complete,
                    _ => reason,
                };
                // As in amdkfd, a wait for all that times out keeps what it took.
                if matches!(outcome, Outcome::Complete | Outcome::TimedOut) {
                    return Some(Step::Done(outcome));
                }
                self.begin(Phase::Undo(outcome));
            }
            Phase::Undo(outcome) => return Some(Step::Done(outcome)),
            _ if self.is_complete() => self.stop(Outcome::Complete),
            _ if self.aborts != table.aborts => self.stop(Outcome::Aborted),
            _ if self.wakeups != table.channels.wakeups(self.channel) => {
                self.begin_looking(Phase::Check, table);
                return Some(Step::Pause);
            }
            _ => {
                self.phase = Phase::Asleep;
                return Some(Step::Sleep(self.channel));
            }
        }
        None
    }

    fn enter(&mut self, index: usize, table: &mut Table) -> Result<(), Outcome> {
        let may_sleep = !self.is_complete();
        let entry = &mut self.entries[index];
        let id = entry.handle.id;
        let event = table.event(id).ok_or(Outcome::Unknown(id))?;

        entry.handle.generation = event.generation;
        entry.kind = event.kind;
        entry.tracks_age = event.kind == Kind::Signal && entry.age != 0;
        if event.signalled {
            event.signalled = !event.auto_reset;
            entry.mark = Mark::Fired;
        } else if entry.tracks_age && entry.age != event.age {
            entry.mark = Mark::Aged;
        } else if may_sleep {
            event.waiters += 1;
            event.channels.insert(self.channel);
            entry.linked = true;
        }
        entry.age = event.age;
        self.fired += usize::from(entry.mark != Mark::Waiting);
        Ok(())
    }

    fn check(&mut self, index: usize, table: &mut Table) {
        let entry = &mut self.entries[index];
        if !entry.linked {
            return;
        }
        match table.age(entry.handle) {
            None => self.destroyed = true,
            Some(age) if age != entry.age => {
                self.fired += usize::from(entry.mark == Mark::Waiting);
                entry.mark = Mark::Fired;
                entry.age = age;
            }
            Some(_) => {}
        }
    }

    fn leave(&mut self, index: usize, table: &mut Table) {
        let entry = &self.entries[index];
        let shared = table.channels.is_shared(self.channel);
        let Some(event) = table.resolve(entry.handle).filter(|_| entry.linked) else {
            return;
        };
        event.waiters = event.waiters.saturating_sub(1);
        if event.waiters == 0 {
            event.channels = Default::default();
        } else if !shared {
            event.channels.remove(self.channel);
        }
    }
}
