// SPDX-License-Identifier: GPL-2.0

//! HSA signals and `amd_queue_t`: how an AQL queue talks to its runtime.

use crate::bits::{dwords, pair, Bits};
use crate::chip::regs::CP_HQD_PQ_RPTR_REPORT_ADDR;
use crate::engine::{Completion, Hqd};
use crate::fabric::ih::{client, source, IvEntry};
use crate::fabric::memory::{rest_of_page, Target, VmContext};
use crate::fabric::{Fabric, Stall};
use std::sync::atomic::{AtomicU64, Ordering};
use vgpu_shader::{Access, LaunchError};

/// Offsets in `amd_signal_t`.
pub const VALUE: u64 = 0x08;
const MAILBOX: u64 = 0x10;
const TIMESTAMPS: u64 = 0x20;

/// The offset of `read_dispatch_id` in `amd_queue_t`.
const READ_INDEX: u64 = 0x80;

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
    /// A queue whose read index is not inside an `amd_queue_t` gets one that is all zeros.
    pub fn read(fabric: &Fabric, hqd: &Hqd) -> Self {
        let read_index = hqd.address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        let mut bytes = [0; 72];
        if rest_of_page(read_index) >= bytes.len() as u64 {
            let target = fabric
                .memory()
                .locate(hqd.vm(), read_index, bytes.len(), Access::Read);
            if let Ok(Target::Memory(memory)) = target {
                memory.read(&mut bytes);
            }
        }
        let mut queue = Self {
            address: read_index.wrapping_sub(READ_INDEX),
            words: [0; 18],
        };
        for (word, value) in queue.words.iter_mut().zip(dwords(&bytes)) {
            *word = value;
        }
        if u64::from(queue.word(0x88)) != READ_INDEX {
            queue.words.fill(0);
        }
        queue
    }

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

impl Signal {
    /// Reads the mailbox before the value changes, since the owner may then free the signal.
    pub fn open(fabric: &mut Fabric, vm: VmContext, at: u64) -> Result<Option<Self>, Stall> {
        if at == 0 {
            return Ok(None);
        }
        let words = fabric.read_dwords(vm, at.wrapping_add(MAILBOX), 3)?;
        let mailbox = pair(&words, 0);
        if mailbox != 0 {
            // A retry after the value has changed would lose the wake-up.
            fabric.locate(vm, mailbox & !7, 8, Access::Write)?;
        }
        Ok(Some(Self {
            value: fabric.atomic(vm, at.wrapping_add(VALUE))?,
            mailbox,
            event: words[2],
        }))
    }

    /// Wakes whoever sleeps on the signal, which the queue of `hqd` has changed.
    pub fn wake(&self, fabric: &mut Fabric, hqd: &Hqd) -> Result<(), Stall> {
        if self.mailbox != 0 {
            fabric.write_u64(hqd.vm(), self.mailbox, self.event.into())?;
            fabric.interrupt_from_pipe(IvEntry::end_of_pipe(
                hqd.vm(),
                hqd.slot().ring_id(),
                self.event,
            ));
        }
        Ok(())
    }
}

pub fn value(fabric: &mut Fabric, vm: VmContext, signal: u64) -> Result<i64, Stall> {
    Ok(fabric.read_u64(vm, signal.wrapping_add(VALUE))? as i64)
}

/// Writes a profiled packet's times to its signal.
pub fn stamp(fabric: &mut Fabric, vm: VmContext, done: Completion) -> Result<(), Stall> {
    if done.signal == 0 || done.started == 0 {
        return Ok(());
    }
    let at = done.signal.wrapping_add(TIMESTAMPS);
    fabric.write_u64(vm, at, done.started)?;
    fabric.write_u64(vm, at.wrapping_add(8), fabric.clock())
}

/// Stores `code` in the queue's inactive signal, unless the runtime has yet to see another.
pub fn tell_runtime(fabric: &mut Fabric, hqd: &Hqd, code: u64) -> Result<(), Stall> {
    let address = AmdQueue::read(fabric, hqd).inactive_signal();
    let Some(signal) = Signal::open(fabric, hqd.vm(), address)? else {
        return Ok(());
    };
    match (signal.value).compare_exchange(0, code, Ordering::SeqCst, Ordering::SeqCst) {
        Ok(_) => signal.wake(fabric, hqd),
        Err(_) => Ok(()),
    }
}

/// Stops the queue at its packet, and tells the runtime and the driver why.
pub fn refuse_packet(fabric: &mut Fabric, hqd: &mut Hqd, error: Error) -> Stall {
    let (value, exception) = error.codes();
    fabric.counters().unknown_packets += 1;
    hqd.stop();
    if hqd.is_aql() {
        // The queue is stopped already, so a fault changes nothing.
        let _ = tell_runtime(fabric, hqd, value);
    }
    fabric.interrupt_from_pipe(IvEntry {
        client: client::GRBM_CP,
        source: source::BAD_OPCODE,
        ring: hqd.slot().ring_id(),
        vm: hqd.vm(),
        context: [hqd.doorbell_id().with_bits(15, 10, exception), 0, 0],
    });
    Stall::BadPacket
}
