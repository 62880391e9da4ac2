// SPDX-License-Identifier: GPL-2.0

//! The packets with which the driver wraps a submission, on a queue of the submitter's.

use super::{copy, high, kiq::Batch, low};

const INDIRECT_BUFFER: u32 = 0x3f;
const ACQUIRE_MEM: u32 = 0x58;

const SDMA_NOP: u32 = 0;
const SDMA_INDIRECT: u32 = 4;
const SDMA_TRAP: u32 = 6;

/// What the interrupts carry. Zero would mean nothing.
const SIGNAL_ID: u32 = 1;

/// The most dwords in an indirect buffer.
pub(crate) const LONGEST_BUFFER: u32 = 0xf_ffff;
/// The most dwords that [`Engine::wrap`] writes.
pub(crate) const LONGEST_WRAPPER: usize = 520;

/// Packets of the submitter's, at an address of its own.
#[derive(Clone, Copy)]
pub(crate) struct IndirectBuffer {
    pub(crate) address: u64,
    /// At most [`LONGEST_BUFFER`].
    pub(crate) dwords: u32,
}

/// What runs a submission.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    Compute,
    Sdma,
}

impl Engine {
    /// The most indirect buffers in one submission.
    pub(crate) const fn most_buffers(self) -> usize {
        match self {
            Self::Compute => 125,
            Self::Sdma => 49,
        }
    }

    /// In bytes. The engine ignores the address bits below it.
    pub(crate) const fn buffer_alignment(self) -> u64 {
        match self {
            Self::Compute => 4,
            Self::Sdma => 32,
        }
    }

    /// A queue's write pointer, after `dwords` in all.
    pub(crate) const fn write_pointer(self, dwords: u64) -> u64 {
        match self {
            Self::Compute => dwords,
            Self::Sdma => 4 * dwords,
        }
    }

    /// Runs `buffers`, waits for what they have started, stores `value` at `fence`, and interrupts.
    pub(crate) fn wrap(
        self,
        out: &mut impl Batch,
        buffers: &[IndirectBuffer],
        fence: u64,
        value: u32,
    ) {
        match self {
            Self::Compute => wrap_pm4(out, buffers, fence, value),
            Self::Sdma => wrap_sdma(out, buffers, fence, value),
        }
    }
}

fn wrap_pm4(out: &mut impl Batch, buffers: &[IndirectBuffer], fence: u64, value: u32) {
    /// Invalidates the caches of instructions, scalars and vectors, and writes the L2 back.
    const ALL_CACHES: u32 = 0x28c4_0000;
    const POLL_INTERVAL: u32 = 10;
    const VALID: u32 = 1 << 23;

    out.packet(
        ACQUIRE_MEM,
        &[ALL_CACHES, u32::MAX, 0xff_ffff, 0, 0, POLL_INTERVAL],
    );
    for &IndirectBuffer { address, dwords } in buffers {
        out.packet(
            INDIRECT_BUFFER,
            &[low(address), high(address), VALID | dwords],
        );
    }
    out.release(fence, value, SIGNAL_ID);
}

/// A call has to end on a multiple of eight dwords, so everything is padded to that.
fn wrap_sdma(out: &mut impl Batch, buffers: &[IndirectBuffer], fence: u64, value: u32) {
    let calls = buffers.iter().map(|&IndirectBuffer { address, dwords }| {
        [
            SDMA_NOP,
            SDMA_NOP,
            SDMA_INDIRECT,
            low(address),
            high(address),
            dwords,
            0,
            0,
        ]
    });
    let end = [
        copy::OP_FENCE,
        low(fence),
        high(fence),
        value,
        SDMA_TRAP,
        SIGNAL_ID,
        SDMA_NOP,
        SDMA_NOP,
    ];
    calls
        .chain([end])
        .flatten()
        .for_each(|dword| out.push(dword));
}
