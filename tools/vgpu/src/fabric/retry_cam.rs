// SPDX-License-Identifier: GPL-2.0

//! The retry CAM, which holds back the repeats of a retry fault until the driver has answered it.

use crate::bits::Bits;
use crate::chip::regs::*;

/// Inferred. All that are outstanding fit the ring in which amdgpu defers them.
const ENTRIES: usize = 256;
/// Inferred. It leaves entries for others while one process faults without end.
const ENTRIES_PER_PASID: usize = 16;

/// A process, and a page of its addresses.
type Key = (u16, u64);

#[derive(Default)]
pub struct RetryCam {
    control: u32,
    doorbell: u32,
    /// By the index that their interrupts carry.
    entries: Vec<Option<Key>>,
}

impl RetryCam {
    /// Whether `index` is a register for [`Self::read`] and [`Self::write`].
    pub fn has_register(index: u32) -> bool {
        matches!(index, IH_DOORBELL_RETRY_CAM | IH_RETRY_INT_CAM_CNTL)
    }

    pub fn read(&self, index: u32) -> u32 {
        match index {
            IH_DOORBELL_RETRY_CAM => self.doorbell,
            _ => self.control,
        }
    }

    pub fn write(&mut self, index: u32, value: u32) {
        const ENABLE: u32 = 16;
        if index == IH_DOORBELL_RETRY_CAM {
            self.doorbell = value;
        } else {
            self.control = value;
            let entries = if value.bit(ENABLE) { ENTRIES } else { 0 };
            self.entries.resize(entries, None);
        }
    }

    /// The doorbell to which the driver writes the index of a fault that it is done with.
    pub fn doorbell(&self) -> Option<u32> {
        self.doorbell.bit(28).then_some(self.doorbell.bits(25, 0))
    }

    /// The index under which a fault is to be reported, unless it has to wait.
    pub fn admit(&mut self, key: Key) -> Option<u32> {
        if self.entries.is_empty() {
            return Some(0);
        }
        let own = || (self.entries.iter().flatten()).filter(|(pasid, _)| *pasid == key.0);
        if own().any(|&known| known == key) || own().count() >= ENTRIES_PER_PASID {
            return None;
        }
        let index = self.entries.iter().position(Option::is_none)?;
        self.entries[index] = Some(key);
        Some(index as u32)
    }

    pub fn release(&mut self, index: u32) {
        if let Some(entry) = self.entries.get_mut(index.bits(9, 0) as usize) {
            *entry = None;
        }
    }
}
