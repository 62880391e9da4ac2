// SPDX-License-Identifier: GPL-2.0

//! Indirect buffers of PM4 packets. A compute queue has one level of them.

use crate::bits::{pair, split, Bits};
use crate::fabric::memory::VmContext;

const VALID: u32 = 23;

/// The buffer that a queue is executing.
#[derive(Clone, Copy)]
pub struct IndirectBuffer {
    vm: VmContext,
    address: u64,
    /// In dwords, as is `done`.
    size: u32,
    done: u32,
}

impl IndirectBuffer {
    /// Decodes the body of INDIRECT_BUFFER. Only the driver's packets can name another VMID.
    pub fn new(body: &[u32; 3], from: VmContext) -> Self {
        let named = VmContext::new(from.hub, body[2].bits(27, 24));
        Self {
            vm: if from.is_privileged() { named } else { from },
            address: pair(body, 0).bits(47, 2) << 2,
            size: body[2].bits(19, 0),
            done: 0,
        }
    }

    /// Where its packets are fetched from.
    pub fn vm(self) -> VmContext {
        self.vm
    }

    /// The address of the next packet, unless the buffer has ended.
    pub fn next_packet(self) -> Option<u64> {
        (self.done < self.size).then(|| self.address + 4 * u64::from(self.done))
    }

    /// The buffer after a packet of `dwords`, if that lies within it.
    pub fn after(self, dwords: u32) -> Option<Self> {
        let done = self.done + dwords;
        (done <= self.size).then_some(Self { done, ..self })
    }

    /// The body of INDIRECT_BUFFER, and the dwords done.
    pub(super) fn save(self) -> [u32; 4] {
        let [low, high] = split(self.address);
        let control = self
            .size
            .with_bit(VALID, true)
            .with_bits(27, 24, self.vm.vmid);
        [low, high, control, self.done]
    }

    pub(super) fn restore(words: &[u32], from: VmContext) -> Option<Self> {
        let &[low, high, control, done] = words.first_chunk()?;
        let buffer = Self::new(&[low, high, control], from);
        control.bit(VALID).then_some(Self { done, ..buffer })
    }
}
