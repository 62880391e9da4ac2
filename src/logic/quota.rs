// SPDX-License-Identifier: GPL-2.0

//! Sharing something scarce among users, so that none of them can shut out another.
//!
//! All but a reserve goes to whoever asks first. The reserve goes only to users who hold little.

/// How much there is of something.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) capacity: u64,
    /// The part that is kept for small users. Each of them may have half of it.
    pub(crate) reserve: u64,
}

impl Limit {
    /// How much more a user may take who holds `own` of the `total` that is in use.
    pub(crate) fn room(self, total: u64, own: u64) -> u64 {
        let free = self.capacity.saturating_sub(total);
        let as_small_user = (self.reserve / 2).saturating_sub(own).min(free);
        free.saturating_sub(self.reserve).max(as_small_user)
    }
}
