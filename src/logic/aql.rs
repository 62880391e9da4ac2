// SPDX-License-Identifier: GPL-2.0

//! AQL rings, as far as cancelling a dispatch needs them.

use core::ops::Range;

/// The bytes in a packet.
pub(crate) const PACKET_SIZE: u64 = 64;

/// More packets than any command processor has under way for one queue.
const MAX_IN_FLIGHT: u64 = 256;

const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;

// The bytes of a dispatch packet's fields.
const GRID_SIZE: Range<usize> = 12..24;
const PRIVATE_SEGMENT_SIZE: Range<usize> = 24..28;
const KERNEL_OBJECT: Range<usize> = 32..40;

/// A packet up to its completion signal, which cancelling leaves alone.
pub(crate) struct PacketHead(pub(crate) [u8; 56]);

impl PacketHead {
    /// Whether this is a kernel dispatch that its producer has published.
    pub(crate) fn is_dispatch(&self) -> bool {
        self.0[0] == KERNEL_DISPATCH
    }

    /// Whether this dispatch needs scratch memory.
    pub(crate) fn needs_scratch(&self) -> bool {
        self.0[PRIVATE_SEGMENT_SIZE] != [0; 4]
    }

    /// This dispatch, for one work-item of the kernel at `kernel_object`.
    pub(crate) fn with_kernel(mut self, kernel_object: u64) -> Self {
        self.0[GRID_SIZE].copy_from_slice([1u32.to_le_bytes(); 3].as_flattened());
        self.0[KERNEL_OBJECT].copy_from_slice(&kernel_object.to_le_bytes());
        self
    }

    /// A barrier that waits for nothing, with this packet's ordering and fences.
    pub(crate) fn to_barrier(&self) -> Self {
        let mut barrier = [0; 56];
        barrier[0] = BARRIER_AND;
        barrier[1] = self.0[1];
        Self(barrier)
    }
}

/// Where a packet stands.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Finished,
    InFlight,
    Waiting,
    NotSubmitted,
}

/// How far a stopped queue has got, in packet indices, which never wrap.
#[derive(Debug)]
pub(crate) struct Progress {
    packets: u64,
    in_flight: Range<u64>,
    submitted: u64,
}

impl Progress {
    /// Combines user space's two indices with the command processor's `fetch_offset`, in bytes
    /// into a ring of `ring_size`. Gives `None` if they contradict each other.
    pub(crate) fn new(
        ring_size: u32,
        retired: u64,
        submitted: u64,
        fetch_offset: u64,
    ) -> Option<Self> {
        let packets = u64::from(ring_size) / PACKET_SIZE;
        let fetched = (fetch_offset / PACKET_SIZE).checked_rem(packets)?;
        let count = (fetched + packets - retired % packets) % packets;
        let started = retired.checked_add(count)?;
        (count <= MAX_IN_FLIGHT && started <= submitted).then_some(Self {
            packets,
            in_flight: retired..started,
            submitted,
        })
    }

    /// The packets that have started and not yet retired.
    pub(crate) fn in_flight(&self) -> Range<u64> {
        self.in_flight.clone()
    }

    /// Where packet `index` stands.
    pub(crate) fn stage(&self, index: u64) -> Stage {
        if index < self.in_flight.start {
            Stage::Finished
        } else if index < self.in_flight.end {
            Stage::InFlight
        // A producer reserves its index before there is room, when the slot is still another's.
        } else if index < self.submitted && index - self.in_flight.start < self.packets {
            Stage::Waiting
        } else {
            Stage::NotSubmitted
        }
    }

    /// The byte of the ring at which packet `index` lies.
    pub(crate) fn offset(&self, index: u64) -> u64 {
        index.checked_rem(self.packets).unwrap_or(0) * PACKET_SIZE
    }
}
