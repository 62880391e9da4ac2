// SPDX-License-Identifier: GPL-2.0

//! Address watchpoints.

use crate::vreg::lanes_in;
use crate::wave::trapsts;
use crate::{DataAccess, Region};
use vgpu_isa::Transfer;

/// The address watchpoints of a GPU.
pub const WATCHPOINTS: usize = 4;

/// The accesses that a watchpoint is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchMode {
    /// Loads.
    Read,
    /// Stores and atomic operations.
    NonRead,
    /// Atomic operations.
    Atomic,
    /// All three.
    All,
}

/// It is hit by an access to any byte whose address equals `address` in the bits of `mask`.
#[derive(Clone, Copy, Debug)]
pub struct Watchpoint {
    /// A GPU virtual address.
    pub address: u64,
    /// Its lowest six bits are clear.
    pub mask: u64,
    /// Which accesses count.
    pub mode: WatchMode,
}

impl Watchpoint {
    fn is_hit_by(&self, access: &DataAccess) -> bool {
        let counts = matches!(
            (self.mode, access.transfer),
            (WatchMode::All, _)
                | (WatchMode::Read, Transfer::Load(_))
                | (WatchMode::NonRead, Transfer::Store(_))
                | (WatchMode::NonRead | WatchMode::Atomic, Transfer::Atomic(..))
        );
        // No access is longer than a watchpoint's least range, so its two ends tell.
        let ends = |lane: usize| {
            let start = access.addresses[lane];
            [
                start,
                start.wrapping_add(access.transfer.bytes() as u64 - 1),
            ]
        };
        let mut addresses = lanes_in(access.lanes).flat_map(ends);
        counts
            && access.region == Region::Global
            && addresses.any(|address| (address ^ self.address) & self.mask == 0)
    }
}

/// The bits of TRAPSTS for the watchpoints that `accesses` hit.
pub(crate) fn hits(
    watchpoints: &[Option<Watchpoint>; WATCHPOINTS],
    accesses: &[DataAccess],
) -> u32 {
    let is_hit = |watchpoint: Watchpoint| accesses.iter().any(|one| watchpoint.is_hit_by(one));
    (watchpoints.iter().zip(trapsts::ADDR_WATCH))
        .filter(|(watchpoint, _)| watchpoint.is_some_and(is_hit))
        .fold(0, |all, (_, bit)| all | bit)
}
