// SPDX-License-Identifier: GPL-2.0

//! An AQL queue in any XCC but the first, which does its share of what the leader has started.

use super::{Aql, KERNEL_DISPATCH, VENDOR, VENDOR_PM4_BUFFER};
use crate::bits::Bits;
use crate::engine::{Completion, Ledger, DWORDS_PER_AQL_PACKET, MAX_IN_FLIGHT};
use crate::fabric::Stall;
use crate::firmware::signal::AmdQueue;

impl Aql<'_> {
    /// What the leader has said, if this queue follows one.
    pub(super) fn leader(&mut self) -> Result<Option<Ledger>, Stall> {
        let twins = self.queue.twins.filter(|_| self.queue.follows());
        twins.map(|twins| twins.read(self.fabric)).transpose()
    }

    /// Starts the packet at the head of the ring, once the leader has.
    pub(super) fn follow(&mut self, ledger: &Ledger) -> Result<(), Stall> {
        let index = self.queue.next_index();
        if index >= ledger.started {
            return Err(Stall::Sleep);
        }
        let packet = self.next_packet()?;
        match (packet[0].bits(7, 0), packet[0].bits(23, 16)) {
            (KERNEL_DISPATCH, _) => {
                let amd_queue = AmdQueue::read(self.fabric, self.hqd);
                let mut dispatch = self.read_dispatch(&packet, &amd_queue)?;
                dispatch.checked = ledger.checked[index as usize % MAX_IN_FLIGHT];
                (self.queue.waves).begin(Some(dispatch), Some(Completion::default()));
                self.queue.rptr = self.queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
                Ok(())
            }
            (VENDOR, VENDOR_PM4_BUFFER) => self.start_buffer(&packet),
            _ => self.pass_packet(&packet),
        }
    }

    /// Leaves the oldest packet in flight to the leader.
    pub(super) fn finish_share(&mut self) -> Result<(), Stall> {
        let is_packet = self.queue.waves.in_flight()[0].completion.is_some();
        if let Some(twins) = self.queue.twins.filter(|_| is_packet) {
            let (xcc, done) = (self.queue.slot.xcc, self.queue.read_index.wrapping_add(1));
            twins.update(self.fabric, |ledger| ledger.done[usize::from(xcc)] = done)?;
            self.queue.read_index = done;
        }
        self.queue.waves.retire();
        Ok(())
    }
}
