// SPDX-License-Identifier: GPL-2.0

//! SDMA packets.

use super::transfer::extent;
use super::{Indirect, QueueId};
use crate::bits::{compare, pair, Bits};
use crate::chip;
use crate::gpu::{Gpu, Stall};
use crate::ih::source;
use crate::journal::{Place, Step};
use crate::memory::{HubId, Space};
use crate::regs::{SDMA0_CNTL, SDMA0_GFX_DOORBELL_OFFSET, SDMA0_GFX_RB_RPTR};
use crate::report::report;
use std::sync::atomic::Ordering;

const NOP: u32 = 0;
const COPY: u32 = 1;
const WRITE: u32 = 2;
const INDIRECT: u32 = 4;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL_REGMEM: u32 = 8;
const ATOMIC: u32 = 10;
const CONST_FILL: u32 = 11;
const PTEPDE: u32 = 12;
const TIMESTAMP: u32 = 13;
const SRBM_WRITE: u32 = 14;

const COPY_LINEAR: u32 = 0;
const COPY_RECTANGLE: u32 = 4;
const COPY_BROADCAST: u32 = 27;

pub const INDIRECT_DWORDS: u64 = 6;

fn operation(header: u32) -> (u32, u32) {
    (header.bits(7, 0), header.bits(15, 8))
}

/// A packet, with its queue and the address space that it was fetched from.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub id: QueueId,
    pub space: Space,
    pub packet: &'a [u32],
}

/// The packet as the journal lists it, if it is a copy or a fill.
fn transfer(packet: &[u32]) -> Option<Step> {
    let count = |word: u32| u64::from(word.bits(29, 0)) + 1;
    Some(match operation(packet[0]) {
        (COPY, COPY_LINEAR) => Step::Copy {
            bytes: count(packet[1]),
        },
        (COPY, COPY_RECTANGLE) => {
            let elements: u64 = extent(&packet[11..]).iter().map(|last| last + 1).product();
            Step::Copy {
                bytes: elements << packet[0].bits(31, 29),
            }
        }
        (CONST_FILL, _) => Step::Fill {
            bytes: count(packet[4] | if packet[0].bit(31) { 3 } else { 0 }),
        },
        _ => return None,
    })
}

impl Gpu {
    fn log_transfer(&mut self, Command { id, space, .. }: Command<'_>, step: Step) {
        let queue = self.sdma.queue(id);
        let place = Place {
            space,
            doorbell: queue.get(SDMA0_GFX_DOORBELL_OFFSET).bits(27, 2),
            packet: Some(queue.get_pair(SDMA0_GFX_RB_RPTR)),
        };
        self.log_step(place, step);
    }

    /// Reads the packet at `index` of a ring, or sleeps if it is longer than `available`.
    pub(super) fn fetch_sdma_packet(
        &mut self,
        space: Space,
        ring: (u64, u64),
        index: u64,
        available: u64,
    ) -> Result<Vec<u32>, Stall> {
        let mut dword = |offset: u64| match offset < available {
            true => self.read_u32(space, ring.0.wrapping_add((index + offset) % ring.1 * 4)),
            false => Err(Stall::Sleep),
        };
        let header = dword(0)?;
        let length = match operation(header) {
            (NOP, _) => 1 + header.bits(29, 16),
            (COPY, COPY_LINEAR) if header.bit(COPY_BROADCAST) => 9,
            (COPY, COPY_LINEAR) => 7,
            (COPY, COPY_RECTANGLE) => 13,
            (WRITE, 0) => 5 + dword(3)?.bits(19, 0),
            (TRAP, _) => 2,
            (TIMESTAMP, 1 | 2) | (SRBM_WRITE, _) => 3,
            (FENCE, _) => 4,
            (CONST_FILL, 0) => 5,
            (INDIRECT | POLL_REGMEM, 0) => 6,
            (ATOMIC, _) => 8,
            (PTEPDE, 0) => 10,
            (op, sub) => {
                report!("unknown SDMA packet {op}/{sub}, header {header:#010x}");
                return Err(Stall::BadPacket);
            }
        };
        if u64::from(length) > available {
            return Err(Stall::Sleep);
        }
        self.read_ring(space, ring, index, length as usize)
    }

    /// Returns whether the packet is finished.
    pub(super) fn execute_sdma(&mut self, command: Command<'_>) -> Result<bool, Stall> {
        let Command { id, packet, .. } = command;
        if let Some(step) = transfer(packet).filter(|_| self.sdma.queue(id).progress() == 0) {
            self.log_transfer(command, step);
        }
        match self.execute_sdma_operation(command) {
            Ok(true) if transfer(packet).is_some() => {
                self.log_transfer(command, Step::End);
                Ok(true)
            }
            // The driver's ring has no owner to stop, so it loses the access and goes on.
            Err(Stall::Fault) if id.ring == 0 => {
                self.sdma.queue(id).set_progress(0);
                Ok(true)
            }
            Err(Stall::BadPacket) => {
                report!(
                    "SDMA packet {:#010x} is malformed or not allowed",
                    packet[0]
                );
                Err(Stall::BadPacket)
            }
            result => result,
        }
    }

    fn execute_sdma_operation(&mut self, command: Command<'_>) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let header = packet[0];
        match operation(header) {
            (COPY, COPY_LINEAR) => return self.copy_linear(command),
            (COPY, _) => return self.copy_rectangle(command),
            (CONST_FILL, _) => return self.fill(command),
            (PTEPDE, _) => return self.write_entries(command),
            (INDIRECT, _) if self.sdma.queue(id).indirect.is_none() => {
                let named = Space::new(HubId::Mm, header.bits(19, 16));
                self.sdma.queue(id).indirect = Some(Indirect {
                    space: if space.vmid == 0 { named } else { space },
                    address: pair(packet, 1),
                    size: packet[3].bits(19, 0).into(),
                });
                return Ok(false);
            }
            (NOP, _) => {}
            (WRITE, _) => self.write_dwords(space, pair(packet, 1) & !3, &packet[4..])?,
            (FENCE, _) => self.write_u32(space, pair(packet, 1) & !3, packet[3])?,
            (TIMESTAMP, _) => self.write_u64(space, pair(packet, 1) & !7, chip::clock())?,
            (TRAP, _) if !self.sdma.engines[id.engine].register(SDMA0_CNTL).bit(0) => {
                report!(
                    "SDMA engine {} ignores a trap: TRAP_ENABLE is off",
                    id.engine
                );
            }
            (TRAP, _) => self.sdma_interrupt(id, source::SDMA_TRAP, packet[1].bits(27, 0)),
            (POLL_REGMEM, _) => self.poll(space, packet)?,
            (ATOMIC, _) => self.atomic_operation(space, packet)?,
            (SRBM_WRITE, _) if space.vmid == 0 => {
                self.write_register(packet[1].bits(17, 0), packet[2]);
            }
            _ => return Err(Stall::BadPacket),
        }
        Ok(true)
    }

    fn poll(&mut self, space: Space, packet: &[u32]) -> Result<(), Stall> {
        const HDP_FLUSH: u32 = 26;
        const IN_MEMORY: u32 = 31;
        let (header, reference, mask) = (packet[0], packet[3], packet[4]);
        let function = header.bits(30, 28);
        let value = if header.bit(IN_MEMORY) {
            self.read_u32(space, pair(packet, 1) & !3)?
        } else if function == 0 && !header.bit(HDP_FLUSH) {
            // ROCr's way to flush the HDP, which the model does not have.
            return Ok(());
        } else if space.vmid == 0 {
            if header.bit(HDP_FLUSH) {
                self.write_register(packet[2].bits(19, 2), reference);
            }
            self.read_register(packet[1].bits(19, 2))
        } else {
            return Err(Stall::BadPacket);
        };
        let met = compare(function, value & mask, reference).ok_or(Stall::BadPacket)?;
        met.then_some(()).ok_or(Stall::Poll)
    }

    fn atomic_operation(&mut self, space: Space, packet: &[u32]) -> Result<(), Stall> {
        const ADD_64: u32 = 47;
        if packet[0].bits(31, 25) != ADD_64 {
            return Err(Stall::BadPacket);
        }
        let word = self.atomic(space, pair(packet, 1))?;
        word.fetch_add(pair(packet, 3), Ordering::SeqCst);
        Ok(())
    }
}
