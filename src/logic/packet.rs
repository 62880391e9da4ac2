// SPDX-License-Identifier: GPL-2.0

//! Telling from a queue's oldest packet what the queue is doing.

/// The dwords that are looked at: a whole AQL packet.
pub(crate) const DWORDS: usize = 16;

/// The most signals that one barrier waits for.
pub(crate) const MAX_DEPENDENCIES: usize = 5;

/// Where an HSA signal keeps its value.
pub(crate) const SIGNAL_VALUE_OFFSET: u64 = 8;

/// What a packet does.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    /// Its producer has taken the slot, and has yet to write the header.
    Unpublished,
    /// It runs a kernel, whose descriptor is at this address if that is not zero.
    Dispatch(u64),
    /// It waits for the HSA signals at those of these addresses that are not zero.
    Barrier([u64; MAX_DEPENDENCIES]),
    /// It waits for the dword at this address.
    Poll(u64),
    Other,
}

fn address(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Packet {
    pub(crate) fn of_aql(dwords: &[u32; DWORDS]) -> Self {
        const VENDOR: u8 = 0;
        const INVALID: u8 = 1;
        const KERNEL_DISPATCH: u8 = 2;
        const BARRIER_AND: u8 = 3;
        const BARRIER_OR: u8 = 5;
        const VENDOR_BARRIER_VALUE: u8 = 2;

        let signal = |index: usize| address(dwords[2 + 2 * index], dwords[3 + 2 * index]);
        match dwords[0].to_le_bytes() {
            [INVALID, ..] => Self::Unpublished,
            [KERNEL_DISPATCH, ..] => Self::Dispatch(address(dwords[8], dwords[9])),
            [BARRIER_AND | BARRIER_OR, ..] => Self::Barrier(core::array::from_fn(signal)),
            [VENDOR, _, VENDOR_BARRIER_VALUE, _] => Self::Barrier([signal(0), 0, 0, 0, 0]),
            _ => Self::Other,
        }
    }

    pub(crate) fn of_pm4(dwords: &[u32; DWORDS]) -> Self {
        const TYPE_3: u32 = 3;
        const DISPATCH_DIRECT: u8 = 0x15;
        const WAIT_REG_MEM: u8 = 0x3c;
        const IN_MEMORY: u32 = 1 << 4;

        match (dwords[0] >> 30, dwords[0].to_le_bytes()[1]) {
            (TYPE_3, DISPATCH_DIRECT) => Self::Dispatch(0),
            (TYPE_3, WAIT_REG_MEM) if dwords[1] & IN_MEMORY != 0 => {
                Self::Poll(address(dwords[2] & !3, dwords[3]))
            }
            _ => Self::Other,
        }
    }

    pub(crate) fn of_sdma(dwords: &[u32; DWORDS]) -> Self {
        const POLL_REGMEM: u8 = 8;
        const IN_MEMORY: u32 = 1 << 31;

        match dwords[0].to_le_bytes() {
            [POLL_REGMEM, 0, ..] if dwords[0] & IN_MEMORY != 0 => {
                Self::Poll(address(dwords[1] & !3, dwords[2]))
            }
            _ => Self::Other,
        }
    }
}
