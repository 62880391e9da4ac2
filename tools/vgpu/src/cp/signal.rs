// SPDX-License-Identifier: GPL-2.0

//! HSA signals and `amd_queue_t`: how an AQL queue talks to its runtime.

use super::Slot;
use crate::bits::{dwords, pair, Bits};
use crate::chip;
use crate::gpu::{Gpu, Stall};
use crate::ih::{client, source, Entry};
use crate::memory::{Space, Target};
use crate::regs::CP_HQD_PQ_RPTR_REPORT_ADDR;
use std::sync::atomic::{AtomicU64, Ordering};
use vgpu_shader::{Access, LaunchError};

/// Offsets in `amd_signal_t`.
const VALUE: u64 = 0x08;
const MAILBOX: u64 = 0x10;
const TIMESTAMPS: u64 = 0x20;

/// The offset of `read_dispatch_id` in `amd_queue_t`.
const READ_INDEX: u64 = 0x80;

/// What remains to be done when an AQL packet retires.
#[derive(Clone, Copy)]
pub struct Completion {
    pub signal: u64,
    /// The clock when the packet started, if the queue is being profiled, else zero.
    pub started: u64,
    /// The runtime wants its scratch memory back afterwards.
    pub reclaims_scratch: bool,
}

/// Why a packet is refused.
#[derive(Clone, Copy, Debug)]
pub enum Error {
    Dimensions,
    Code,
    BadPacket,
    BadVendorPacket,
    Launch(LaunchError),
}

impl Error {
    /// The value for the queue's inactive signal, and amdkfd's exception code.
    fn codes(self) -> (u64, u32) {
        match self {
            Self::Dimensions => (2, 16),
            Self::Launch(LaunchError::LdsSize) => (4, 17),
            Self::Code => (8, 18),
            Self::BadPacket => (32, 20),
            Self::Launch(LaunchError::WorkgroupSize) => (64, 21),
            Self::Launch(LaunchError::Registers) => (128, 22),
            Self::BadVendorPacket => (256, 23),
        }
    }
}

/// A copy of `amd_queue_t` from `read_dispatch_id` to `queue_inactive_signal`.
pub struct AmdQueue {
    pub address: u64,
    words: [u32; 18],
}

impl AmdQueue {
    fn word(&self, offset: u64) -> u32 {
        self.words[(offset - READ_INDEX) as usize / 4]
    }

    fn pair(&self, offset: u64) -> u64 {
        pair(&self.words, (offset - READ_INDEX) as usize / 4)
    }

    pub fn tmpring_size(&self) -> u32 {
        self.word(0x8c)
    }

    pub fn scratch_descriptor(&self) -> [u32; 4] {
        [0x90, 0x94, 0x98, 0x9c].map(|offset| self.word(offset))
    }

    pub fn scratch_address(&self) -> u64 {
        self.pair(0xa0)
    }

    pub fn scratch_bytes_per_lane(&self) -> u32 {
        self.word(0xb0)
    }

    pub fn is_profiled(&self) -> bool {
        self.word(0xb4).bit(3)
    }

    pub fn uses_scratch_once(&self) -> bool {
        self.word(0xb4).bit(4)
    }

    pub fn inactive_signal(&self) -> u64 {
        self.pair(0xc0)
    }
}

/// A signal that is known to be writable.
pub struct Signal {
    pub value: &'static AtomicU64,
    mailbox: u64,
    event: u32,
}

impl Gpu {
    /// A queue whose read index is not inside an `amd_queue_t` gets one that is all zeros.
    pub(super) fn amd_queue(&self, slot: Slot) -> AmdQueue {
        let hqd = &self.cp[slot];
        let read_index = hqd.address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        let mut bytes = [0; 72];
        if crate::dma::rest_of_page(read_index) >= bytes.len() as u64 {
            let target = self
                .memory
                .locate(hqd.space(), read_index, bytes.len(), Access::Read);
            if let Ok(Target::Memory(memory)) = target {
                memory.read(&mut bytes);
            }
        }
        let mut queue = AmdQueue {
            address: read_index.wrapping_sub(READ_INDEX),
            words: [0; 18],
        };
        queue
            .words
            .iter_mut()
            .zip(dwords(&bytes))
            .for_each(|(word, value)| *word = value);
        if u64::from(queue.word(0x88)) != READ_INDEX {
            queue.words.fill(0);
        }
        queue
    }

    pub(super) fn signal_value(&mut self, space: Space, signal: u64) -> Result<i64, Stall> {
        Ok(self.read_u64(space, signal.wrapping_add(VALUE))? as i64)
    }

    /// Reads the mailbox before the value changes, since the owner may then free the signal.
    pub(super) fn open_signal(&mut self, space: Space, at: u64) -> Result<Option<Signal>, Stall> {
        if at == 0 {
            return Ok(None);
        }
        let words = self.read_dwords(space, at.wrapping_add(MAILBOX), 3)?;
        Ok(Some(Signal {
            value: self.atomic(space, at.wrapping_add(VALUE))?,
            mailbox: pair(&words, 0),
            event: words[2],
        }))
    }

    pub(super) fn stamp_signal(&mut self, space: Space, done: Completion) -> Result<(), Stall> {
        if done.signal == 0 || done.started == 0 {
            return Ok(());
        }
        let at = done.signal.wrapping_add(TIMESTAMPS);
        self.write_u64(space, at, done.started)?;
        self.write_u64(space, at.wrapping_add(8), chip::clock())
    }

    /// Wakes whoever sleeps on a signal that has changed.
    pub(super) fn wake_signal(&mut self, slot: Slot, signal: &Signal) -> Result<(), Stall> {
        if signal.mailbox != 0 {
            let space = self.cp[slot].space();
            self.write_u64(space, signal.mailbox, signal.event.into())?;
            self.interrupt(Entry::end_of_pipe(space, slot.ring_id(), signal.event));
        }
        Ok(())
    }

    /// Stores `code` in the queue's inactive signal, unless the runtime has yet to see another.
    pub(super) fn tell_runtime(&mut self, slot: Slot, code: u64) -> Result<(), Stall> {
        let address = self.amd_queue(slot).inactive_signal();
        let Some(signal) = self.open_signal(self.cp[slot].space(), address)? else {
            return Ok(());
        };
        match signal
            .value
            .compare_exchange(0, code, Ordering::SeqCst, Ordering::SeqCst)
        {
            Ok(_) => self.wake_signal(slot, &signal),
            Err(_) => Ok(()),
        }
    }

    /// Stops the queue at its packet, and tells the runtime and the driver why.
    pub(super) fn refuse_packet(&mut self, slot: Slot, error: Error) -> Stall {
        let (value, exception) = error.codes();
        self.counters.unknown_packets += 1;
        self.cp[slot].stopped = true;
        if self.cp[slot].is_aql() {
            // The queue is stopped already, so a fault changes nothing.
            let _ = self.tell_runtime(slot, value);
        }
        self.interrupt(Entry {
            client: client::GRBM_CP,
            source: source::BAD_OPCODE,
            ring: slot.ring_id(),
            space: self.cp[slot].space(),
            context: [self.cp[slot].doorbell_id() | exception << 10, 0],
        });
        Stall::BadPacket
    }
}
