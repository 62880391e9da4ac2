// SPDX-License-Identifier: GPL-2.0

//! Explores every ordering of two waits with sets, resets, destroys, timeouts and Unix signals.
//!
//! The threads step the driver's own [`Wait`] one entry at a time, so the others get in wherever
//! the driver could drop its lock. A state is reached by replaying the moves that lead to it.

use std::{
    cell::Cell,
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use super::event::create;
use crate::logic::event::{ChannelSet, Entry, EventId, Kind, Outcome, Step, Table, Wait, Waker};

const IDS: [EventId; 2] = [1, 2];

#[derive(Clone, Copy, Debug)]
struct Request {
    ids: &'static [EventId],
    all: bool,
    last_age: u64,
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Step(usize),
    /// The thread's sleep ends by a timeout or a Unix signal.
    Stop(usize, Outcome),
    Set(EventId),
    Reset(EventId),
    /// Destroys the event, and creates another that takes its id.
    Replace(EventId),
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Status {
    Running,
    Asleep(usize),
    /// Runnable, and yet to learn whether its sleep also timed out.
    Woken,
    Done(Outcome),
}

#[derive(Hash)]
struct Thread<'a> {
    wait: Wait<'a, 1>,
    status: Status,
    /// Whether it lost an event while it was waiting for any.
    doomed: bool,
}

#[derive(Default)]
struct Wakeups(Cell<u32>);

impl Waker for Wakeups {
    fn wake(&self, _: EventId, _: Option<u64>, channels: ChannelSet) {
        self.0
            .set(channels.iter().fold(self.0.get(), |set, c| set | 1 << c));
    }
}

/// What the history says of one id.
#[derive(Clone, Copy, Default, Hash)]
struct Ledger {
    ever_set: bool,
    /// It was set, and since then neither reset, replaced, nor reported by a wait.
    owed: bool,
}

#[derive(Hash)]
struct World<'a> {
    table: Table,
    threads: Vec<Thread<'a>>,
    ledgers: [Ledger; IDS.len() + 1],
    disturbances_left: u8,
}

#[derive(Debug)]
struct Scenario {
    auto_reset: bool,
    requests: [Request; 2],
    /// How many operations on events, timeouts and signals one history may hold.
    disturbances: u8,
}

impl<'a> World<'a> {
    fn new(scenario: &Scenario, lists: &'a mut [Vec<Entry>; 2]) -> Self {
        let mut table = Table::default();
        table.set_slots(4096);
        for id in IDS {
            assert_eq!(
                create(&mut table, Kind::Signal, scenario.auto_reset),
                Ok(id)
            );
        }
        let threads = lists
            .iter_mut()
            .zip(scenario.requests)
            .map(|(list, request)| Thread {
                wait: Wait::new(list, request.all),
                status: Status::Running,
                doomed: false,
            });
        Self {
            table,
            threads: threads.collect(),
            ledgers: Default::default(),
            disturbances_left: scenario.disturbances,
        }
    }

    fn moves(&self) -> Vec<Move> {
        let may_disturb = self.disturbances_left > 0;
        let mut moves = Vec::new();
        for (index, thread) in self.threads.iter().enumerate() {
            if matches!(thread.status, Status::Running | Status::Woken) {
                moves.push(Move::Step(index));
            }
            if may_disturb && matches!(thread.status, Status::Asleep(_) | Status::Woken) {
                moves.extend(
                    [Outcome::TimedOut, Outcome::Interrupted].map(|o| Move::Stop(index, o)),
                );
            }
        }
        if may_disturb {
            moves.extend(
                IDS.iter()
                    .flat_map(|&id| [Move::Set(id), Move::Reset(id), Move::Replace(id)]),
            );
            moves.push(Move::Abort);
        }
        moves
    }

    fn play(&mut self, scenario: &Scenario, next: Move) -> Result<(), &'static str> {
        let wakeups = Wakeups::default();
        self.disturbances_left -= u8::from(!matches!(next, Move::Step(_)));
        match next {
            Move::Step(index) => self.step(scenario.requests[index], index, &wakeups)?,
            Move::Stop(index, outcome) => {
                self.threads[index].wait.stop(outcome);
                self.threads[index].status = Status::Running;
            }
            Move::Set(id) => {
                self.table.set(id, &wakeups).unwrap();
                self.ledgers[id as usize] = Ledger {
                    ever_set: true,
                    owed: true,
                };
            }
            Move::Reset(id) => {
                self.table.reset(id).unwrap();
                self.ledgers[id as usize].owed = false;
            }
            Move::Replace(id) => {
                self.table.destroy(id, &wakeups).unwrap();
                assert_eq!(
                    create(&mut self.table, Kind::Signal, scenario.auto_reset),
                    Ok(id)
                );
                self.ledgers[id as usize].owed = false;
                for (thread, request) in self.threads.iter_mut().zip(scenario.requests) {
                    let asleep = matches!(thread.status, Status::Asleep(_));
                    thread.doomed |= asleep && !request.all && request.ids.contains(&id);
                }
            }
            Move::Abort => wakeups.wake(0, None, self.table.abort_waits()),
        }
        for thread in &mut self.threads {
            if matches!(thread.status, Status::Asleep(c) if wakeups.0.get() >> c & 1 != 0) {
                thread.status = Status::Woken;
            }
        }
        Ok(())
    }

    fn step(
        &mut self,
        request: Request,
        index: usize,
        wakeups: &Wakeups,
    ) -> Result<(), &'static str> {
        let thread = &mut self.threads[index];
        thread.status = match thread.wait.step(&mut self.table, wakeups) {
            Step::Pause => Status::Running,
            Step::Sleep(channel) => Status::Asleep(channel),
            Step::Done(outcome) => Status::Done(outcome),
        };
        let Status::Done(outcome) = thread.status else {
            return Ok(());
        };
        let fired = request
            .ids
            .iter()
            .zip(thread.wait.entries())
            .filter(|(_, e)| e.fired().is_some());
        let fired: Vec<_> = fired.map(|(&id, _)| id as usize).collect();
        let needed = if request.all { request.ids.len() } else { 1 };

        if thread.doomed && outcome != Outcome::Destroyed {
            return Err("a wait outlived its event");
        }
        if fired.iter().any(|&id| !self.ledgers[id].ever_set) {
            return Err("an event fired that nobody set");
        }
        if outcome != Outcome::Destroyed
            && (outcome == Outcome::Complete) != (fired.len() >= needed)
        {
            return Err("the outcome disagrees with what fired");
        }
        if matches!(outcome, Outcome::Complete | Outcome::TimedOut) {
            fired.iter().for_each(|&id| self.ledgers[id].owed = false);
        }
        Ok(())
    }

    /// Once no thread can run: nobody sleeps who should not, and no set has vanished.
    fn audit(&mut self, scenario: &Scenario) -> Result<(), &'static str> {
        let wakeups = Wakeups::default();
        let mut held = Vec::new();
        for (thread, request) in self.threads.iter_mut().zip(scenario.requests) {
            if let Status::Asleep(_) = thread.status {
                if settle(&mut thread.wait, &mut self.table, &wakeups).is_some() {
                    return Err("a wake-up was lost: the wait ends when it is woken by chance");
                }
                let entries = request.ids.iter().zip(thread.wait.entries());
                held.extend(
                    entries
                        .filter(|(_, e)| e.fired().is_some())
                        .map(|(&id, _)| id),
                );
            }
        }
        for id in IDS {
            let mut probe = [Entry::new(id, 0)];
            let signalled = settle(&mut Wait::new(&mut probe, true), &mut self.table, &wakeups);
            if self.ledgers[id as usize].owed && signalled.is_none() && !held.contains(&id) {
                return Err("a set reached no wait, and left the event unsignalled");
            }
        }
        Ok(())
    }
}

/// Steps a wait until it ends or sleeps.
fn settle(wait: &mut Wait<'_, 1>, table: &mut Table, wakeups: &Wakeups) -> Option<Outcome> {
    loop {
        match wait.step(table, wakeups) {
            Step::Pause => {}
            Step::Sleep(_) => return None,
            Step::Done(outcome) => return Some(outcome),
        }
    }
}

/// Visits every state of `scenario`. Returns their number, and adds to the outcomes seen.
fn explore(scenario: &Scenario, outcomes: &mut HashSet<Outcome>) -> usize {
    let mut seen = HashSet::new();
    let mut histories = vec![Vec::new()];
    while let Some(history) = histories.pop() {
        let fail = |why| panic!("{why}\n{scenario:?}\n{history:?}");
        let mut lists = (scenario.requests).map(|request| {
            request
                .ids
                .iter()
                .map(|&id| Entry::new(id, request.last_age))
                .collect()
        });
        let mut world = World::new(scenario, &mut lists);
        history
            .iter()
            .try_for_each(|&next| world.play(scenario, next))
            .unwrap_or_else(fail);

        let mut hasher = DefaultHasher::new();
        world.hash(&mut hasher);
        if !seen.insert(hasher.finish()) {
            continue;
        }
        let moves = world.moves();
        histories.extend(moves.iter().map(|&next| [&history[..], &[next]].concat()));
        if !moves.iter().any(|next| matches!(next, Move::Step(_))) {
            world.audit(scenario).unwrap_or_else(fail);
        }
        outcomes.extend(
            world
                .threads
                .iter()
                .filter_map(|thread| match thread.status {
                    Status::Done(outcome) => Some(outcome),
                    _ => None,
                }),
        );
    }
    seen.len()
}

#[test]
fn no_ordering_loses_or_invents_a_wake_up() {
    let requests = [
        Request {
            ids: &[1],
            all: false,
            last_age: 1,
        },
        Request {
            ids: &[1, 1],
            all: true,
            last_age: 0,
        },
        Request {
            ids: &[1, 2],
            all: false,
            last_age: 0,
        },
        Request {
            ids: &[2, 1],
            all: true,
            last_age: 0,
        },
    ];
    let long = std::env::var_os("RKFD_TEST_LONG").is_some_and(|value| value == "1");
    let (firsts, disturbances) = if long { (requests.len(), 3) } else { (1, 2) };
    let (mut states, mut outcomes) = (0, HashSet::new());
    for auto_reset in [true, false] {
        for (index, &first) in requests[..firsts].iter().enumerate() {
            for &second in &requests[index..] {
                states += explore(
                    &Scenario {
                        auto_reset,
                        requests: [first, second],
                        disturbances,
                    },
                    &mut outcomes,
                );
            }
        }
    }
    println!("{states} states");
    // All but `Unknown`, since both ids always name an event.
    assert_eq!(outcomes.len(), 5, "{outcomes:?}");
}
