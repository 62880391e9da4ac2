// SPDX-License-Identifier: GPL-2.0

//! The interrupt handler (IH) ring: where to read next, and what an entry means.
//!
//! Everything here comes from the device, so any bit pattern must decode to something harmless.

/// An entry as the device wrote it.
pub(crate) type RawEntry = [u32; 8];

pub(crate) const ENTRY_BYTES: u32 = size_of::<RawEntry>() as u32;
pub(crate) const RING_BYTES: u32 = 256 * 1024;
pub(crate) const RING_ENTRIES: u32 = RING_BYTES / ENTRY_BYTES;

/// The write pointer as the device stores it in memory.
#[derive(Clone, Copy)]
pub(crate) struct WritePointer(pub(crate) u32);

impl WritePointer {
    const OVERFLOW: u32 = 1;

    /// Whether the device has lost entries since the flag was last cleared.
    pub(crate) fn overflowed(self) -> bool {
        self.0 & Self::OVERFLOW != 0
    }

    pub(crate) fn without_overflow(self) -> Self {
        Self(self.0 & !Self::OVERFLOW)
    }

    fn index(self) -> u32 {
        self.0 / ENTRY_BYTES % RING_ENTRIES
    }
}

/// The driver's place in the ring.
#[derive(Default)]
pub(crate) struct Cursor {
    next: u32,
    /// The place that the device last heard of.
    published: u32,
}

impl Cursor {
    /// How many entries lie between here and `write`.
    pub(crate) fn unread(&self, write: WritePointer) -> u32 {
        write.index().wrapping_sub(self.next) % RING_ENTRIES
    }

    /// How many entries have been read although the device still counts them as unread.
    pub(crate) fn unpublished(&self) -> u32 {
        self.next.wrapping_sub(self.published) % RING_ENTRIES
    }

    /// Moves past one entry and returns its index, which is below [`RING_ENTRIES`].
    pub(crate) fn advance(&mut self) -> usize {
        let index = self.next;
        self.next = (index + 1) % RING_ENTRIES;
        index as usize
    }

    /// Returns the read pointer to give to the device.
    pub(crate) fn publish(&mut self) -> u32 {
        self.published = self.next;
        self.next * ENTRY_BYTES
    }
}

/// A GPU page fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fault {
    /// The start of the page.
    pub(crate) address: u64,
    pub(crate) cause: FaultCause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FaultCause {
    NotPresent,
    ReadOnly,
    NoExecute,
    /// The device did not say.
    #[default]
    Unknown,
}

/// A page fault whose access the GPU repeats until the page is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RetryFault {
    /// The start of the page.
    pub(crate) address: u64,
    pub(crate) write: bool,
    pub(crate) execute: bool,
    /// Its entry in the retry CAM, which holds back further reports of the page until it is freed.
    pub(crate) cam_index: u16,
}

/// The retry faults of one process that wait to be served, oldest first.
#[derive(Default)]
pub(crate) struct RetryQueue {
    faults: [RetryFault; 32],
    first: usize,
    count: usize,
}

impl RetryQueue {
    /// Returns whether there was room.
    pub(crate) fn push(&mut self, fault: RetryFault) -> bool {
        let has_room = self.count < self.faults.len();
        if has_room {
            self.faults[(self.first + self.count) % self.faults.len()] = fault;
            self.count += 1;
        }
        has_room
    }

    pub(crate) fn pop(&mut self) -> Option<RetryFault> {
        self.count = self.count.checked_sub(1)?;
        let fault = self.faults[self.first % self.faults.len()];
        self.first = (self.first + 1) % self.faults.len();
        Some(fault)
    }
}

/// What has gone wrong on a compute queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueException {
    pub(crate) doorbell_id: u32,
    /// Bit `n - 1` stands for the ABI's exception code `n`.
    pub(crate) reasons: u64,
}

/// What an entry asks of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Message {
    /// The GPU has marked a signal slot. The id may be truncated, or meaningless.
    Signal {
        id: u32,
    },
    /// From a trap handler: an exception if the runtime has asked for those, and else a signal.
    Trap {
        exception: QueueException,
        id: u32,
    },
    Fault(Fault),
    Retry(RetryFault),
    /// A queue met a packet that it cannot run.
    BadPacket(QueueException),
    /// So did one of the process's SDMA queues.
    BadSdmaPacket,
    /// A known entry that needs no action.
    Nothing,
    Malformed,
}

/// A decoded entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// The process that caused it, or 0 for the driver.
    pub(crate) pasid: u16,
    pub(crate) message: Message,
}

mod client {
    pub(super) const SDMA: [u32; 5] = [0x08, 0x09, 0x01, 0x04, 0x05];
    pub(super) const SHADER_ENGINES: [u32; 4] = [0x0a, 0x0b, 0x0c, 0x0d];
    pub(super) const MMHUB: u32 = 0x12;
    pub(super) const CP: u32 = 0x14;
    pub(super) const GFXHUB: u32 = 0x1b;
}

mod source {
    pub(super) const VM_FAULT: u32 = 0;
    pub(super) const END_OF_PIPE: u32 = 181;
    pub(super) const BAD_OPCODE: u32 = 183;
    pub(super) const SDMA_TRAP: u32 = 224;
    pub(super) const SHADER_MESSAGE: u32 = 239;
    pub(super) const SDMA_ILLEGAL_PACKET: u32 = 247;
}

/// The `len` bits of `word` that start at bit `low`.
fn bits(word: u32, low: u32, len: u32) -> u32 {
    (word >> low) & ((1 << len) - 1)
}

impl Entry {
    pub(crate) fn decode(raw: &RawEntry) -> Self {
        let [header, _, _, owner, context0, context1, context2, _] = *raw;
        let (client, source, ring) = (bits(header, 0, 8), bits(header, 8, 8), bits(header, 16, 8));
        let message = match (client, source) {
            (client::CP, source::END_OF_PIPE) if context0 == 0 => Message::Nothing,
            (client::CP, source::END_OF_PIPE) => Message::Signal { id: context0 },
            (client::CP, source::BAD_OPCODE) => Message::bad_packet(context0),
            (_, source::SHADER_MESSAGE)
                if client == client::CP || client::SHADER_ENGINES.contains(&client) =>
            {
                Message::of_wave(context0, context1)
            }
            (_, source::SDMA_TRAP) if client::SDMA.contains(&client) => Message::Signal {
                id: bits(context0, 0, 28),
            },
            (_, source::SDMA_ILLEGAL_PACKET) if client::SDMA.contains(&client) => {
                Message::BadSdmaPacket
            }
            (client::GFXHUB | client::MMHUB, source::VM_FAULT) => {
                Message::of_fault(Fault::decode(ring, context0, context1), context1, context2)
            }
            _ => Message::Malformed,
        };
        Self {
            pasid: bits(owner, 0, 16) as u16,
            message,
        }
    }
}

impl Message {
    fn bad_packet(context: u32) -> Self {
        let reasons = match bits(context, 10, 16) {
            code @ 16..=23 => 1 << (code - 1),
            _ => 0,
        };
        Self::BadPacket(QueueException {
            doorbell_id: bits(context, 0, 10),
            reasons,
        })
    }

    fn of_fault(fault: Fault, context1: u32, context2: u32) -> Self {
        if bits(context1, 7, 1) == 0 {
            return Self::Fault(fault);
        }
        Self::Retry(RetryFault {
            address: fault.address,
            write: bits(context1, 5, 1) != 0,
            execute: bits(context1, 4, 1) != 0,
            cam_index: bits(context2, 0, 10) as u16,
        })
    }

    /// The wave's `m0` comes in three pieces.
    fn of_wave(context0: u32, context1: u32) -> Self {
        let id = bits(context0, 0, 12) | bits(context0, 28, 4) << 12 | bits(context1, 0, 8) << 16;
        let exception = QueueException {
            doorbell_id: bits(id, 0, 10),
            reasons: bits(id, 10, 6).into(),
        };
        let in_trap_handler = bits(context0, 13, 1) != 0;
        match in_trap_handler && exception.reasons != 0 {
            true => Self::Trap { exception, id },
            false => Self::Signal { id },
        }
    }
}

impl Fault {
    /// The ring id holds the protections that were violated.
    fn decode(ring: u32, context0: u32, context1: u32) -> Self {
        let cause = if bits(ring, 3, 1) != 0 {
            FaultCause::NotPresent
        } else if bits(ring, 5, 1) != 0 {
            FaultCause::ReadOnly
        } else if bits(context1, 4, 1) != 0 {
            FaultCause::NoExecute
        } else {
            FaultCause::Unknown
        };
        Self {
            address: u64::from(context0) << 12 | u64::from(bits(context1, 0, 4)) << 44,
            cause,
        }
    }
}
