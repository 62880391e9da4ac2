// SPDX-License-Identifier: GPL-2.0

//! The event table, and everything that can happen to an event except being waited for.

use core::ops::Range;

use super::{
    channels::{ChannelSet, Channels},
    pool::{Growth, Pool, Spare},
    BadEvent, EventId, Handle, Kind, Saved, Sighting, Slots, Waker,
};

/// Id 0 is never used: the command processor sends it when it has no event to report.
const FIRST_SIGNAL_ID: EventId = 1;
const FIRST_OTHER_ID: EventId = 0x4000_0000;

/// Bounds the work of raising an exception, which visits all such events. ROCr makes two.
const OTHER_EVENT_LIMIT: usize = 4096;

/// How many slots one call of [`Table::scan`] looks at.
const SCAN_BATCH: usize = 512;

#[derive(Default)]
#[cfg_attr(test, derive(Hash))]
pub(crate) struct Event {
    /// Starts at 1 and grows each time the event fires.
    pub(super) age: u64,
    pub(super) generation: u32,
    /// How many wait entries name this event, and the channels on which they may sleep.
    pub(super) waiters: u32,
    pub(super) channels: ChannelSet,
    pub(super) kind: Kind,
    pub(super) auto_reset: bool,
    pub(super) signalled: bool,
}

/// Why no event was created.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CreateError {
    /// The kind needs a slot, and the process has no signal page.
    NoSignalPage,
    /// The process has as many events of this sort as it may.
    Full,
    /// Try again with a [`Spare`] made from this.
    NeedsMemory(Growth),
}

/// A process's events.
#[derive(Default)]
#[cfg_attr(test, derive(Hash))]
pub(crate) struct Table {
    signals: Pool<Event>,
    others: Pool<Event>,
    slots: usize,
    pub(super) channels: Channels,
    /// Counts the calls of [`Table::abort_waits`].
    pub(super) aborts: u32,
}

impl Table {
    /// The size of the signal page, or 0.
    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    pub(crate) fn set_slots(&mut self, slots: usize) {
        self.slots = slots;
    }

    pub(crate) fn signal_events(&self) -> usize {
        self.signals.len()
    }

    pub(crate) fn other_events(&self) -> usize {
        self.others.len()
    }

    /// Creates an event with the lowest free id. The caller makes its slot idle before unlocking.
    pub(crate) fn create(
        &mut self,
        kind: Kind,
        auto_reset: bool,
        spare: &mut Spare<Event>,
    ) -> Result<EventId, CreateError> {
        let (pool, first_id, limit) = if kind.has_slot() {
            let usable = self.slots.checked_sub(FIRST_SIGNAL_ID as usize);
            let usable = usable.ok_or(CreateError::NoSignalPage)?;
            (&mut self.signals, FIRST_SIGNAL_ID, usable)
        } else {
            (&mut self.others, FIRST_OTHER_ID, OTHER_EVENT_LIMIT)
        };
        if pool.len() >= limit {
            return Err(CreateError::Full);
        }
        let (index, event) = pool.claim(spare).map_err(CreateError::NeedsMemory)?;
        *event = Event {
            age: 1,
            generation: event.generation.wrapping_add(1),
            kind,
            auto_reset,
            ..Event::default()
        };
        Ok(first_id + index as EventId)
    }

    /// The ids that events can have now, in rising order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = EventId> {
        let ids = |first, pool: &Pool<Event>| first..first + pool.end() as EventId;
        ids(FIRST_SIGNAL_ID, &self.signals).chain(ids(FIRST_OTHER_ID, &self.others))
    }

    pub(crate) fn save(&mut self, id: EventId) -> Option<Saved> {
        self.event(id).map(|event| Saved {
            id,
            age: event.age,
            kind: event.kind,
            auto_reset: event.auto_reset,
            signalled: event.signalled,
        })
    }

    /// Creates an event as it was saved. It is `Full` if the id is taken or does not suit the kind.
    pub(crate) fn restore(
        &mut self,
        saved: Saved,
        spare: &mut Spare<Event>,
    ) -> Result<(), CreateError> {
        let ids = match saved.kind.has_slot() {
            true => FIRST_SIGNAL_ID as usize..self.slots,
            false => FIRST_OTHER_ID as usize..FIRST_OTHER_ID as usize + OTHER_EVENT_LIMIT,
        };
        if !ids.contains(&(saved.id as usize)) || self.event(saved.id).is_some() {
            return Err(CreateError::Full);
        }
        let (pool, index) = self.locate(saved.id).ok_or(CreateError::Full)?;
        let event = pool
            .claim_at(index, spare)
            .map_err(CreateError::NeedsMemory)?;
        *event = Event {
            age: saved.age,
            generation: event.generation.wrapping_add(1),
            kind: saved.kind,
            auto_reset: saved.auto_reset,
            signalled: saved.signalled,
            ..Event::default()
        };
        Ok(())
    }

    /// Destroys an event, which fails the waits on it.
    pub(crate) fn destroy(&mut self, id: EventId, waker: &impl Waker) -> Result<(), BadEvent> {
        let channels = self.event(id).ok_or(BadEvent)?.channels;
        let (pool, index) = self.locate(id).ok_or(BadEvent)?;
        pool.free(index);
        self.wake(id, None, channels, waker);
        Ok(())
    }

    /// Fires a signal event on behalf of the CPU.
    pub(crate) fn set(&mut self, id: EventId, waker: &impl Waker) -> Result<(), BadEvent> {
        self.signal_event(id)?;
        self.fire(id, waker);
        Ok(())
    }

    pub(crate) fn reset(&mut self, id: EventId) -> Result<(), BadEvent> {
        self.signal_event(id)?.signalled = false;
        Ok(())
    }

    /// Fires event `id` if the GPU has marked its slot, and returns whether it had.
    ///
    /// An interrupt may carry a truncated id, or none, so `false` calls for a [`Table::scan`].
    pub(crate) fn collect(&mut self, id: EventId, page: &impl Slots, waker: &impl Waker) -> bool {
        let marked = id < FIRST_OTHER_ID && self.event(id).is_some() && page.take(id);
        if marked {
            self.fire(id, waker);
        }
        marked
    }

    /// Collects part number `batch` of the signal page, and returns how many events fired, or
    /// `None` past the last part.
    pub(crate) fn scan(
        &mut self,
        batch: usize,
        page: &impl Slots,
        waker: &impl Waker,
    ) -> Option<usize> {
        self.batch(batch).map(|indices| {
            indices
                .filter(|&index| self.collect(FIRST_SIGNAL_ID + index as EventId, page, waker))
                .count()
        })
    }

    /// The events in part number `batch` of the signal page, or `None` past the last part.
    pub(crate) fn slotted(&self, batch: usize) -> Option<impl Iterator<Item = Sighting> + '_> {
        Some(self.batch(batch)?.filter_map(|index| {
            let event = self.signals.get(index)?;
            Some(Sighting {
                id: FIRST_SIGNAL_ID + index as EventId,
                stamp: (u64::from(event.generation) << 32) ^ event.age,
            })
        }))
    }

    fn batch(&self, batch: usize) -> Option<Range<usize>> {
        let indices = batch * SCAN_BATCH..self.signals.end().min((batch + 1) * SCAN_BATCH);
        (!indices.is_empty()).then_some(indices)
    }

    /// Fires every event of a kind that has no slot.
    pub(crate) fn raise(&mut self, kind: Kind, waker: &impl Waker) {
        for index in 0..self.others.end() {
            if self
                .others
                .get(index)
                .is_some_and(|event| event.kind == kind)
            {
                self.fire(FIRST_OTHER_ID + index as EventId, waker);
            }
        }
    }

    /// Fails every wait in progress, and returns the channels that the caller must wake.
    #[must_use]
    pub(crate) fn abort_waits(&mut self) -> ChannelSet {
        self.aborts = self.aborts.wrapping_add(1);
        self.channels.used()
    }

    /// The event that now has this id, and its age.
    pub(crate) fn find(&mut self, id: EventId) -> Option<(Handle, u64)> {
        let &mut Event {
            generation, age, ..
        } = self.event(id)?;
        Some((Handle { id, generation }, age))
    }

    /// The event's age, or `None` once it is destroyed.
    pub(crate) fn age(&mut self, handle: Handle) -> Option<u64> {
        Some(self.resolve(handle)?.age)
    }

    pub(super) fn resolve(&mut self, handle: Handle) -> Option<&mut Event> {
        self.event(handle.id)
            .filter(|event| event.generation == handle.generation)
    }

    pub(super) fn event(&mut self, id: EventId) -> Option<&mut Event> {
        let (pool, index) = self.locate(id)?;
        pool.get_mut(index)
    }

    pub(super) fn fire(&mut self, id: EventId, waker: &impl Waker) {
        let Some(event) = self.event(id) else { return };
        // Those who are waiting all see the new age, and between them use up the signal.
        event.signalled = !event.auto_reset || event.waiters == 0;
        event.age += 1;
        let (age, channels) = (event.age, event.channels);
        self.wake(id, Some(age), channels, waker);
    }

    fn wake(&mut self, id: EventId, age: Option<u64>, channels: ChannelSet, waker: &impl Waker) {
        self.channels.count_wakeup(channels);
        waker.wake(id, age, channels);
    }

    fn signal_event(&mut self, id: EventId) -> Result<&mut Event, BadEvent> {
        let event = self.event(id).filter(|event| event.kind == Kind::Signal);
        event.ok_or(BadEvent)
    }

    fn locate(&mut self, id: EventId) -> Option<(&mut Pool<Event>, usize)> {
        Some(match id.checked_sub(FIRST_OTHER_ID) {
            Some(index) => (&mut self.others, index as usize),
            None => (&mut self.signals, id.checked_sub(FIRST_SIGNAL_ID)? as usize),
        })
    }
}
