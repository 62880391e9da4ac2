// SPDX-License-Identifier: GPL-2.0

//! The driver's own ring on the first SDMA engine, which clears and moves memory in VMID 0.
//!
//! One batch runs at a time, so the ring is empty whenever it is written.

use super::{high, low, nbio, registers, Doorbell, Dwords, Mmio};

registers! {
    mod regs in "sdma0/sdma0_4_2_2" at crate::hw::chip::base::SDMA0 {
        SDMA0_GFX_RB_CNTL @ 0:0x0080 {
            RB_ENABLE = 0x1,
            RB_SIZE = 0x3e,
        };
        SDMA0_GFX_RB_BASE @ 0:0x0081;
        SDMA0_GFX_RB_BASE_HI @ 0:0x0082;
        SDMA0_GFX_RB_RPTR @ 0:0x0083;
        SDMA0_GFX_RB_RPTR_HI @ 0:0x0084;
        SDMA0_GFX_RB_WPTR @ 0:0x0085;
        SDMA0_GFX_RB_WPTR_HI @ 0:0x0086;
        SDMA0_GFX_DOORBELL @ 0:0x0092 {
            ENABLE = 0x10000000,
        };
        SDMA0_GFX_DOORBELL_OFFSET @ 0:0x00ab {
            OFFSET = 0xffffffc,
        };
        SDMA0_GFX_MINOR_PTR_UPDATE @ 0:0x00b5;
    }
}
use regs::*;

const DOORBELL: Doorbell = nbio::doorbell(0, nbio::sdma_doorbell_slot(0, 0)).unwrap();

const OP_COPY: u32 = 1;
pub(super) const OP_FENCE: u32 = 5;
const OP_POLL: u32 = 8;
const OP_FILL: u32 = 11;

const RING_DWORDS: usize = 4096;
/// The fence's place, after the ring.
const FENCE: usize = RING_DWORDS;
/// The memory that a [`CopyRing`] needs.
pub(crate) const DWORDS: usize = FENCE + 1;

/// The most bytes that one packet can name.
const PACKET_BYTES: u64 = 4 << 20;
/// Packets in a batch: enough for 2 MiB of scattered pages. The longest has seven dwords. A flush
/// goes before them, and a fence after.
const BATCH_PACKETS: usize = 512;

/// Work on `size` bytes at addresses of VMID 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Command {
    pub(crate) to: u64,
    /// Where to copy from. With none, the bytes are cleared.
    pub(crate) from: Option<u64>,
    pub(crate) size: u64,
}

impl Command {
    /// The command in parts that fit one packet each.
    pub(crate) fn packets(self) -> impl Iterator<Item = Packet> {
        (0..self.size)
            .step_by(PACKET_BYTES as usize)
            .map(move |done| {
                Packet(Self {
                    to: self.to + done,
                    from: self.from.map(|from| from + done),
                    size: PACKET_BYTES.min(self.size - done),
                })
            })
    }
}

/// A command that is short enough for the engine.
pub(crate) struct Packet(Command);

fn hdp_flush() -> [u32; 6] {
    const REQUEST_AND_AWAIT: u32 = 3 << 28 | 1 << 26;
    const WITHOUT_TIMEOUT: u32 = 0xfff << 16 | 10;

    let (bit, request, done) = nbio::SDMA0_HDP_FLUSH;
    let header = OP_POLL | REQUEST_AND_AWAIT;
    [header, 4 * done.0, 4 * request.0, bit, bit, WITHOUT_TIMEOUT]
}

/// The ring and its fence.
pub(crate) struct CopyRing<D> {
    memory: D,
    /// Dwords written since the start.
    written: u64,
    /// What the fence holds once the last batch is done.
    sequence: u32,
}

impl<D: Dwords> CopyRing<D> {
    /// Takes [`DWORDS`] of zeroed memory.
    pub(crate) fn new(memory: D) -> Self {
        Self {
            memory,
            written: 0,
            sequence: 0,
        }
    }

    /// Hands the ring, emptied, to an engine that has just been reset.
    pub(crate) fn start(&mut self, mmio: &impl Mmio) {
        use SDMA0_GFX_RB_CNTL as CONTROL;

        self.written = 0;
        let base = self.memory.address(0) >> 8;
        let offset = SDMA0_GFX_DOORBELL_OFFSET::OFFSET.with(DOORBELL.0);
        let size = CONTROL::RB_SIZE.of::<{ RING_DWORDS.ilog2() }>();
        for (reg, value) in [
            (SDMA0_GFX_RB_BASE, low(base)),
            (SDMA0_GFX_RB_BASE_HI, high(base)),
            (SDMA0_GFX_RB_RPTR, 0),
            (SDMA0_GFX_RB_RPTR_HI, 0),
            (SDMA0_GFX_MINOR_PTR_UPDATE, 1),
            (SDMA0_GFX_RB_WPTR, 0),
            (SDMA0_GFX_RB_WPTR_HI, 0),
            (SDMA0_GFX_MINOR_PTR_UPDATE, 0),
            (SDMA0_GFX_DOORBELL_OFFSET, offset),
            (SDMA0_GFX_DOORBELL, SDMA0_GFX_DOORBELL::ENABLE.mask()),
            (CONTROL, size | CONTROL::RB_ENABLE.mask()),
        ] {
            mmio.write(reg, value);
        }
    }

    /// Takes the ring away from the engine.
    pub(crate) fn stop(&self, mmio: &impl Mmio) {
        mmio.write(SDMA0_GFX_RB_CNTL, 0);
    }

    /// Starts as many of `packets` as fit on an idle ring. Returns `false` if there were none.
    pub(crate) fn submit(
        &mut self,
        mmio: &impl Mmio,
        packets: &mut impl Iterator<Item = Packet>,
    ) -> bool {
        let start = self.written;
        for Packet(Command { to, from, size }) in packets.take(BATCH_PACKETS) {
            if self.written == start {
                // A store that the HDP kept would miss the copy, or outlive the clear.
                self.push(hdp_flush());
            }
            let count = low(size - 1);
            match from {
                Some(from) => {
                    self.push([OP_COPY, count, 0, low(from), high(from), low(to), high(to)])
                }
                None => self.push([OP_FILL, low(to), high(to), 0, count]),
            }
        }
        if self.written == start {
            return false;
        }
        self.sequence = self.sequence.wrapping_add(1);
        let fence = self.memory.address(FENCE);
        self.push([OP_FENCE, low(fence), high(fence), self.sequence]);
        mmio.ring64(DOORBELL, self.written * 4);
        true
    }

    /// Whether the last batch is done. This reads no register.
    pub(crate) fn is_idle(&self) -> bool {
        self.memory.get(FENCE) == self.sequence
    }

    /// A number that changes with each packet that the engine finishes.
    pub(crate) fn read_pointer(&self, mmio: &impl Mmio) -> u32 {
        mmio.read(SDMA0_GFX_RB_RPTR)
    }

    fn push<const N: usize>(&mut self, dwords: [u32; N]) {
        for dword in dwords {
            self.memory.set(self.written as usize % RING_DWORDS, dword);
            self.written += 1;
        }
    }
}
