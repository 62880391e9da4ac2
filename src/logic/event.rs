// SPDX-License-Identifier: GPL-2.0

//! One process's events: ids, signal slots, ages, and waits on any or all of them.
//!
//! Events do not list their waiters. Each wait borrows one of a few *channels* to sleep on, an
//! event remembers which channels to wake, and the woken wait compares ages to learn what fired.
//! Firing therefore takes constant time and a wait needs no memory in the table. Waits share a
//! channel only when more than [`CHANNELS`] run at once, which costs them spurious wake-ups.
//!
//! The caller holds one lock around each call, and no call does unbounded work or allocates.

mod channels;
mod pool;
mod table;
mod wait;

pub(crate) use channels::{ChannelSet, CHANNELS};
pub(crate) use pool::Spare;
pub(crate) use table::{CreateError, Table};
pub(crate) use wait::{Entry, Outcome, Step, Wait};

/// The number by which user space names an event. A signal event's id is also its slot.
pub(crate) type EventId = u32;

/// What an event is for, as far as it changes the event's behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Fired by the GPU or the CPU.
    Signal,
    /// Fired by the GPU alone.
    Debug,
    /// Fired by a GPU page fault.
    Memory,
    /// Fired by a reset.
    HardwareException,
    /// Can be created and waited for, but nothing fires it.
    #[default]
    Inert,
}

impl Kind {
    /// Whether events of this kind own a slot of the signal page.
    pub(crate) fn has_slot(self) -> bool {
        matches!(self, Self::Signal | Self::Debug)
    }
}

/// One life of an id, which is not mistaken for a later event that reuses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Handle {
    id: EventId,
    generation: u32,
}

/// All of an event that a checkpoint keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Saved {
    pub(crate) id: EventId,
    pub(crate) age: u64,
    pub(crate) kind: Kind,
    pub(crate) auto_reset: bool,
    pub(crate) signalled: bool,
}

/// An event as an observer saw it at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sighting {
    pub(crate) id: EventId,
    /// Changes when the event fires, and when its id is reused.
    pub(crate) stamp: u64,
}

/// The id names no event, or one of a kind that does not allow the operation.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BadEvent;

/// The signal page, in which the GPU marks an event's slot before it interrupts.
pub(crate) trait Slots {
    /// Makes `slot` idle, and returns whether the GPU had marked it.
    fn take(&self, slot: EventId) -> bool;
}

/// Wakes those who sleep on an event.
pub(crate) trait Waker {
    /// Event `id` has fired and reached `age`, or is gone. That matters to the waits on `channels`.
    fn wake(&self, id: EventId, age: Option<u64>, channels: ChannelSet);
}
