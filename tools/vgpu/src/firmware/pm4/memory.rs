// SPDX-License-Identifier: GPL-2.0

//! The PM4 packets that change memory in place or in bulk.

use super::{address, Pm4};
use crate::bits::{join, Bits};
use crate::fabric::memory::rest_of_page;
use crate::fabric::Stall;
use std::sync::atomic::Ordering::SeqCst;

impl Pm4<'_> {
    /// Swaps, compares and swaps, or adds. COPY_DATA can then store the old value.
    pub(super) fn atomic_mem(&mut self, body: &[u32; 7]) -> Result<(), Stall> {
        const LOOP_UNTIL_EQUAL: u32 = 1;
        let &[control, low, high, data_low, data_high, wanted_low, wanted_high] = body;
        let (at, is_wide) = (address(low, high), control.bit(5));
        let (mask, shift) = if is_wide {
            (u64::MAX, 0)
        } else {
            (u32::MAX.into(), at % 8 * 8)
        };
        let (data, wanted) = (
            join(data_low, data_high),
            join(wanted_low, wanted_high) & mask,
        );
        let operation: fn(u64, u64, u64) -> u64 = match control.bits(4, 0) {
            _ if control.bits(11, 8) > LOOP_UNTIL_EQUAL => return Err(Stall::BadPacket),
            7 => |_, data, _| data,
            8 => |old, data, wanted| if old == wanted { data } else { old },
            15 => |old, data, _| old.wrapping_add(data),
            _ => return Err(Stall::BadPacket),
        };
        let update = |both: u64| {
            let new = operation(both >> shift & mask, data, wanted) & mask;
            Some(both & !(mask << shift) | new << shift)
        };
        let cell = self.fabric.atomic(self.vm, at - shift / 8)?;
        let (Ok(both) | Err(both)) = cell.fetch_update(SeqCst, SeqCst, update);
        let old = both >> shift & mask;
        self.queue.progress.atomic_result = old;
        let is_done = control.bits(11, 8) != LOOP_UNTIL_EQUAL || old == wanted;
        is_done.then_some(()).ok_or(Stall::Poll)
    }

    /// Copies or fills memory. A long packet takes several turns.
    pub(super) fn dma_data(&mut self, body: &[u32; 6]) -> Result<(), Stall> {
        const FILL: u32 = 2;
        let &[control, from_low, from_high, to_low, to_high, command] = body;
        let (source, is_plain) = (control.bits(30, 29), command.bits(29, 26) == 0);
        if !matches!((source, control.bits(21, 20)), (0 | FILL | 3, 0 | 3)) || !is_plain {
            return Err(Stall::BadPacket);
        }
        loop {
            let done = self.queue.progress.bytes_copied;
            let Some(left @ 1..) = command.bits(25, 0).checked_sub(done) else {
                self.queue.progress.bytes_copied = 0;
                return Ok(());
            };
            if self.fabric.turn.is_over() {
                return Err(Stall::Poll);
            }
            let [from, to] = [join(from_low, from_high), join(to_low, to_high)]
                .map(|at| at.wrapping_add(done.into()));
            let pattern = from_low
                .to_le_bytes()
                .into_iter()
                .cycle()
                .skip(done as usize % 4);
            let mut data: Vec<_> = pattern
                .take(rest_of_page(to).min(left.into()) as usize)
                .collect();
            if source != FILL {
                self.fabric.read(self.vm, from, &mut data)?;
            }
            self.fabric.write(self.vm, to, &data)?;
            self.queue.progress.bytes_copied += data.len() as u32;
        }
    }
}
