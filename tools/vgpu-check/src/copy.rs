// SPDX-License-Identifier: GPL-2.0

//! What the copy engine does to memory.

use crate::findings::{Spot, Story};
use crate::history::{Actor, Kind, Record};
use crate::process::{Memory, Session};
use crate::shadow::{word_of, words, Column, Conflict, PAGE_SIZE, WHOLE};
use crate::sites::Site;
use vgpu_report::{Rule, Side};

/// One side of a copy, within one page.
#[derive(Clone, Copy)]
struct Piece {
    address: u64,
    length: usize,
    writes: bool,
}

impl Memory {
    /// Notes the access, and returns the first race that it has, with the address.
    fn pass_over(
        &mut self,
        piece: Piece,
        record: Record,
        actor: &Actor<'_>,
    ) -> Option<(u64, Conflict)> {
        let Piece {
            address,
            length,
            writes,
        } = piece;
        let page = self
            .shadow
            .page(address, || self.allocations.starts_uninitialised(address));
        let is_whole = length as u64 == PAGE_SIZE;
        let is_uniform = page.writes.uniform().and(page.reads.uniform()).is_some();
        let mut ordered = record.stamp();
        let race = words(address, if is_whole && is_uniform { 4 } else { length }).find_map(
            |(at, mask)| {
                let precedes = |earlier: Record| {
                    let is_ordered =
                        earlier.stamp() == ordered || self.history.precedes(earlier, actor);
                    is_ordered.then(|| ordered = earlier.stamp()).is_some()
                };
                Some((
                    at,
                    page.conflict(word_of(at), (record.with(mask), writes), precedes)?,
                ))
            },
        );
        let column = if writes {
            &mut page.writes
        } else {
            &mut page.reads
        };
        match is_whole {
            true => *column = Column::of(record.with(WHOLE)),
            false => words(address, length)
                .for_each(|(at, mask)| column.set(word_of(at), record.with(mask))),
        }
        if writes && is_whole {
            page.reads = Column::default();
        }
        race
    }

    /// Gives the bytes of `to` the state of those at `from`, or else sets them.
    fn carry(&mut self, to: Piece, from: Option<u64>) {
        let mut source = |at: u64| {
            let unset = &self
                .shadow
                .page(at, || self.allocations.starts_uninitialised(at))
                .unset;
            let is_unset = |at: u64| unset.get(word_of(at)) >> (at % 4) & 1;
            let each = || (at..).take(to.length).map(is_unset).collect::<Vec<_>>();
            unset
                .uniform()
                .filter(|&all| all == 0 || all == WHOLE)
                .ok_or_else(each)
        };
        let state = from.map_or(Ok(0), &mut source);
        // Others write unseen to memory that does not start out uninitialised.
        let state = if self.allocations.starts_uninitialised(to.address) {
            state
        } else {
            Ok(0)
        };
        let unset = &mut self.shadow.page(to.address, || false).unset;
        if let (Ok(all), PAGE_SIZE) = (&state, to.length as u64) {
            return *unset = Column::of(*all);
        }
        for (index, at) in (to.address..).take(to.length).enumerate() {
            let is_unset = state
                .as_ref()
                .map_or_else(|each| each[index], |all| all & 1);
            let others = unset.get(word_of(at)) & !(1 << (at % 4));
            unset.set(word_of(at), others | is_unset << (at % 4));
        }
    }
}

fn side(writes: bool) -> Side {
    let action = ["the read", "the write"][usize::from(writes)].into();
    Side {
        action,
        ..Side::default()
    }
}

impl Session<'_> {
    /// The copy engine has written some rows, each at an address and of a length, and from another
    /// address unless it was a fill.
    pub fn copy(&mut self, doorbell: u32, rows: impl Iterator<Item = (u64, u64, Option<u64>)>) {
        let (work, clock) = self.start_work(doorbell, true);
        let group = self.process.memory.history.add(work, None, None, 0);
        let record = Record::new(group, 0, 0, Site::default(), Kind::Plain);
        let actor = Actor {
            clock: &clock,
            group,
            wave: 0,
            barrier: 0,
            known: clock.known,
        };
        let mut race = None;
        for (to, length, from) in rows {
            from.into_iter()
                .for_each(|from| self.check_row(from, length, false));
            self.check_row(to, length, true);
            let (memory, mut done) = (&mut self.process.memory, 0);
            while done < length {
                let (to, from) = (
                    to.wrapping_add(done),
                    from.map(|from| from.wrapping_add(done)),
                );
                let rest = |at: u64| PAGE_SIZE - at % PAGE_SIZE;
                let length = (length - done)
                    .min(rest(to))
                    .min(from.map_or(PAGE_SIZE, rest)) as usize;
                let piece = |address, writes| Piece {
                    address,
                    length,
                    writes,
                };
                for piece in from
                    .map(|from| piece(from, false))
                    .into_iter()
                    .chain([piece(to, true)])
                {
                    let found = memory.pass_over(piece, record, &actor);
                    race = race.or(found.map(|found| (found, piece.writes)));
                }
                memory.carry(piece(to, true), from);
                done += length as u64;
            }
        }
        if let Some(((address, conflict), writes)) = race {
            let memory = &self.process.memory;
            self.reporter.report(
                Rule::Race,
                [Spot::default(), memory.spot_of(conflict)],
                || {
                    let (target, calls) = memory.describe(address);
                    Story {
                        message: format!(
                            "nothing orders a copy after other work that uses {target}"
                        ),
                        sides: vec![side(writes), memory.side_of(conflict, self.guest)],
                        calls,
                    }
                },
            );
        }
        self.process.order.finish(work, &clock);
    }

    fn check_row(&mut self, address: u64, length: u64, writes: bool) {
        let allocations = &self.process.memory.allocations;
        let fits = |usable: std::ops::Range<u64>| length <= usable.end - address;
        let found = allocations.at(address);
        if let Some(found) = found.filter(|_| !allocations.usable_around(address).is_some_and(fits))
        {
            self.reporter
                .report(found.offence(), [Spot::default(); 2], || {
                    let (target, calls) = found.describe(address);
                    let message = format!("a copy of {length} bytes at {target}");
                    Story {
                        message,
                        sides: vec![side(writes)],
                        calls,
                    }
                });
        }
    }
}
