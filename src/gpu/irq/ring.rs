// SPDX-License-Identifier: GPL-2.0

//! The memory of the IH ring, and the driver's place in it.

use kernel::{
    prelude::*,
    sync::atomic::{Full, Relaxed},
};

use crate::{
    gpu::hardware::Hardware,
    hw,
    logic::{
        ih::{Cursor, RawEntry, WritePointer, RING_ENTRIES},
        irq::Mode,
    },
    sys::{
        coherent::SharedDwords,
        compat::barrier::{self, dma_mb},
    },
};

const ENTRY_DWORDS: usize = size_of::<RawEntry>() / size_of::<u32>();

/// The ring. Reading it touches memory alone, never a register.
pub(super) struct Ring {
    entries: SharedDwords,
    write_pointer: SharedDwords,
    cursor: Cursor,
    /// How the device was last told to interrupt.
    mode: Mode,
}

impl Ring {
    pub(super) fn new(hardware: &Hardware) -> Result<Self> {
        Ok(Self {
            entries: hardware.allocate_dwords(RING_ENTRIES as usize * ENTRY_DWORDS, GFP_KERNEL)?,
            write_pointer: hardware.allocate_dwords(1, GFP_KERNEL)?,
            cursor: Cursor::default(),
            mode: Mode::Polling,
        })
    }

    /// Hands the ring to the device, empty and with interrupts masked.
    pub(super) fn start(&mut self, hardware: &Hardware) {
        self.write_pointer.dwords()[0].store(0, Relaxed);
        self.cursor = Cursor::default();
        self.mode = Mode::Polling;
        let write_pointer = self.write_pointer.dma_address();
        hw::ih::start(
            hardware.chip,
            hardware,
            self.entries.dma_address(),
            write_pointer,
        );
    }

    pub(super) fn set_mode(&mut self, hardware: &Hardware, mode: Mode) {
        self.mode = mode;
        hw::ih::set_mode(hardware, mode);
    }

    /// Whether the device counts any entry as unread.
    pub(super) fn owes_interrupt(&self) -> bool {
        self.cursor.unpublished() != 0 || self.cursor.unread(self.written()) != 0
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.written().overflowed()
    }

    /// Whether entries were lost since the last call. What is lost later is flagged anew.
    pub(super) fn take_overflow(&self, hardware: &Hardware) -> bool {
        let written = self.written();
        if written.overflowed() {
            // The device corrects its copy only with the next entry. If that wins the race, the
            // worst that comes of it is a second scan.
            let cleared = written.without_overflow();
            let _ = self.write_pointer.dwords()[0].cmpxchg(written.0, cleared.0, Full);
            hw::ih::clear_overflow(hardware, self.mode);
        }
        written.overflowed()
    }

    /// Reads up to `limit` entries.
    pub(super) fn read(&mut self, limit: u32) -> impl Iterator<Item = RawEntry> + '_ {
        let count = self.cursor.unread(self.written()).min(limit);
        dma_mb(barrier::Read);
        (0..count).map(|_| {
            let dwords = &self.entries.dwords()[self.cursor.advance() * ENTRY_DWORDS..];
            core::array::from_fn(|i| dwords[i].load(Relaxed))
        })
    }

    /// Gives the entries that were read back to the device.
    pub(super) fn publish(&mut self, hardware: &Hardware) {
        hw::ih::set_read_pointer(hardware, self.cursor.publish());
    }

    /// How many entries were read and not given back.
    pub(super) fn unpublished(&self) -> u32 {
        self.cursor.unpublished()
    }

    fn written(&self) -> WritePointer {
        WritePointer(self.write_pointer.dwords()[0].load(Relaxed))
    }
}
