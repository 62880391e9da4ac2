// SPDX-License-Identifier: GPL-2.0

//! The channels on which waits sleep.

/// How many waits of one process can sleep without sharing a channel.
pub(crate) const CHANNELS: usize = u32::BITS as usize;

/// A set of channel numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ChannelSet(u32);

impl ChannelSet {
    pub(super) fn insert(&mut self, channel: usize) {
        self.0 |= 1 << channel;
    }

    pub(super) fn remove(&mut self, channel: usize) {
        self.0 &= !(1 << channel);
    }

    /// The members, each below [`CHANNELS`].
    pub(crate) fn iter(mut self) -> impl Iterator<Item = usize> {
        core::iter::from_fn(move || {
            let lowest = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
            self.remove(lowest);
            Some(lowest)
        })
    }
}

/// Who uses each channel, and how often it was woken.
#[derive(Default, Hash)]
pub(super) struct Channels {
    used: ChannelSet,
    users: [u32; CHANNELS],
    wakeups: [u32; CHANNELS],
}

impl Channels {
    /// Lends a free channel, or else the least crowded one.
    pub(super) fn join(&mut self) -> usize {
        let channel = match self.used.0.trailing_ones() as usize {
            CHANNELS => (0..CHANNELS).min_by_key(|&c| self.users[c]).unwrap_or(0),
            free => free,
        };
        self.used.insert(channel);
        self.users[channel] += 1;
        channel
    }

    pub(super) fn leave(&mut self, channel: usize) {
        self.users[channel] -= 1;
        if self.users[channel] == 0 {
            self.used.remove(channel);
        }
    }

    pub(super) fn used(&self) -> ChannelSet {
        self.used
    }

    pub(super) fn is_shared(&self, channel: usize) -> bool {
        self.users[channel] > 1
    }

    /// A number that changes whenever `channel` is woken.
    pub(super) fn wakeups(&self, channel: usize) -> u32 {
        self.wakeups[channel]
    }

    pub(super) fn count_wakeup(&mut self, channels: ChannelSet) {
        for channel in channels.iter() {
            self.wakeups[channel] = self.wakeups[channel].wrapping_add(1);
        }
    }
}
