// SPDX-License-Identifier: GPL-2.0

//! The memory that the program has asked its runtime for, by the sizes that it asked.

use crate::log::{kind, Event, REDZONE};
use std::collections::BTreeMap;
use std::ops::Range;
use vgpu_report::{HostCall, Rule};

/// Beyond this, further allocations go unchecked.
const MOST_ALLOCATIONS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Live,
    Freed,
    /// Anything may be at its addresses now. It serves only to explain a fault.
    Released,
}

pub struct Allocation {
    pub range: Range<u64>,
    state: State,
    /// What no kernel or copy has written is uninitialised.
    is_private: bool,
    calls: Vec<HostCall>,
}

impl Allocation {
    /// With its redzone.
    pub fn extent(&self) -> Range<u64> {
        self.range.start..self.range.end.saturating_add(REDZONE)
    }

    pub fn offence(&self) -> Rule {
        match self.state {
            State::Live => Rule::OutOfBounds,
            _ => Rule::UseAfterFree,
        }
    }

    /// Says where `address` is, and who has made and freed the allocation.
    pub fn describe(&self, address: u64) -> (String, Vec<HostCall>) {
        let Range { start, end } = self.range;
        let (offset, size) = (address.wrapping_sub(start) as i64, end - start);
        let state = match self.state {
            State::Live => "an",
            _ => "a freed",
        };
        let text = format!("offset {offset} of {state} allocation of {size} bytes at {start:#x}");
        (text, self.calls.clone())
    }
}

fn call(action: &str, event: &Event) -> Option<HostCall> {
    let module = event.module.split(|&byte| byte == 0).next()?;
    (!module.is_empty()).then(|| HostCall {
        action: action.into(),
        module: String::from_utf8_lossy(module).into(),
        offset: event.offset,
    })
}

#[derive(Default)]
pub struct Allocations(BTreeMap<u64, Allocation>);

impl Allocations {
    /// Follows an event, and returns the addresses whose contents it has made meaningless.
    pub fn apply(&mut self, event: &Event) -> Option<Range<u64>> {
        if let kind::ALLOCATED | kind::ALLOCATED_ON_GPU = event.kind {
            return self.add(Allocation {
                range: event.address..event.address.checked_add(event.size)?,
                state: State::Live,
                is_private: event.kind == kind::ALLOCATED_ON_GPU,
                calls: call("allocated", event).into_iter().collect(),
            });
        }
        let (_, allocation) = self.0.range_mut(..=event.address).next_back()?;
        allocation.extent().contains(&event.address).then_some(())?;
        let was_private = std::mem::take(&mut allocation.is_private);
        match (event.kind, allocation.state) {
            (kind::FREED, State::Live) => {
                allocation.state = State::Freed;
                allocation.calls.extend(call("freed", event));
            }
            (kind::RELEASED, _) => allocation.state = State::Released,
            _ if !was_private => return None,
            _ => {}
        }
        Some(allocation.extent())
    }

    fn add(&mut self, new: Allocation) -> Option<Range<u64>> {
        let extent = new.extent();
        while let Some((&start, old)) = self.0.range(..extent.end).next_back() {
            if old.extent().end <= extent.start {
                break;
            }
            self.0.remove(&start);
        }
        if self.0.len() < MOST_ALLOCATIONS {
            self.0.insert(extent.start, new);
        }
        Some(extent)
    }

    /// The allocation whose addresses or redzone hold `address`.
    pub fn at(&self, address: u64) -> Option<&Allocation> {
        let (_, found) = self.0.range(..=address).next_back()?;
        (address < found.extent().end && found.state != State::Released).then_some(found)
    }

    /// The allocation that an access to `address` was most likely meant for.
    pub fn near(&self, address: u64) -> Option<&Allocation> {
        let below = self.0.range(..=address).next_back().map(|(_, found)| found);
        let above = self.0.range(address..).next().map(|(_, found)| found);
        let distance = |found: &&Allocation| {
            let Range { start, end } = found.range;
            start
                .saturating_sub(address)
                .max(address.saturating_sub(end))
        };
        let nearest = below.into_iter().chain(above).min_by_key(distance);
        nearest.filter(|found| distance(found) <= REDZONE)
    }

    /// Some addresses around `address` that may all be used, or none if that may not.
    pub fn usable_around(&self, address: u64) -> Option<Range<u64>> {
        match self.at(address) {
            None => Some(address & !0xfff..(address | 0xfff).saturating_add(1)),
            Some(found) => Some(found.range.clone())
                .filter(|range| found.state == State::Live && range.contains(&address)),
        }
    }

    pub fn starts_uninitialised(&self, address: u64) -> bool {
        self.at(address).is_some_and(|found| found.is_private)
    }

    /// Takes all that exist now to be initialised.
    pub fn share_all(&mut self) {
        self.0
            .values_mut()
            .for_each(|found| found.is_private = false);
    }
}
