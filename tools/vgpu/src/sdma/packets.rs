// SPDX-License-Identifier: GPL-2.0

//! SDMA packets.

use super::{Indirect, QueueId};
use crate::bits::{compare, pair, split, Bits};
use crate::chip::{self, PAGE_SIZE};
use crate::dma::rest_of_page;
use crate::gpu::{Gpu, Stall};
use crate::ih::source;
use crate::memory::{HubId, Physical, Space, Target};
use crate::regs::SDMA0_CNTL;
use crate::report::report;
use std::sync::atomic::Ordering;
use vgpu_shader::Access;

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
/// Zeroing VRAM touches none of it, so this much of it costs one page of the budget.
const DISCARD_BYTES: u64 = 2 << 20;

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

/// One side of a rectangular copy, in elements.
struct Surface {
    address: u64,
    origin: [u64; 3],
    pitch: u64,
    slice_pitch: u64,
}

impl Surface {
    fn decode(words: &[u32]) -> Self {
        Self {
            address: pair(words, 0),
            origin: extent(&words[2..]),
            pitch: u64::from(words[3].bits(31, 13)) + 1,
            slice_pitch: u64::from(words[4].bits(27, 0)) + 1,
        }
    }

    fn row(&self, y: u64, z: u64, element_shift: u32) -> u64 {
        let [x0, y0, z0] = self.origin;
        let element = x0 + (y0 + y) * self.pitch + (z0 + z) * self.slice_pitch;
        self.address.wrapping_add(element << element_shift)
    }
}

fn extent(words: &[u32]) -> [u64; 3] {
    [
        words[0].bits(13, 0),
        words[0].bits(29, 16),
        words[1].bits(10, 0),
    ]
    .map(u64::from)
}

impl Gpu {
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
            (COPY, COPY_LINEAR) if !header.bit(COPY_BROADCAST) => 7,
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
    pub(super) fn execute_sdma(
        &mut self,
        command: Command<'_>,
        budget: &mut u64,
    ) -> Result<bool, Stall> {
        let Command { id, packet, .. } = command;
        *budget = budget.saturating_sub(packet.len() as u64 * 4).max(1);
        match self.execute_sdma_operation(command, budget) {
            // The driver's ring has no owner to stop, so it loses the access and goes on.
            Err(Stall::Fault) if id.ring == 0 => {
                self.sdma.queue(id).progress = 0;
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

    fn execute_sdma_operation(
        &mut self,
        command: Command<'_>,
        budget: &mut u64,
    ) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let header = packet[0];
        match operation(header) {
            (COPY, COPY_LINEAR) => return self.copy_linear(command, budget),
            (COPY, _) => return self.copy_rectangle(command, budget),
            (CONST_FILL, _) => return self.fill(command, budget),
            (PTEPDE, _) => return self.write_entries(command, budget),
            (INDIRECT, _) if self.sdma.queue(id).indirect.is_none() => {
                let named = Space::new(HubId::Mm, header.bits(19, 16));
                self.sdma.queue(id).indirect = Some(Indirect {
                    space: if space.vmid == 0 { named } else { space },
                    address: pair(packet, 1),
                    size: packet[3].bits(19, 0).into(),
                    done: 0,
                });
                return Ok(false);
            }
            (NOP, _) => {}
            (WRITE, _) => self.write_dwords(space, pair(packet, 1) & !3, &packet[4..])?,
            (FENCE, _) => self.write_u32(space, pair(packet, 1) & !3, packet[3])?,
            (TIMESTAMP, _) => self.write_u64(space, pair(packet, 1) & !7, chip::clock())?,
            (TRAP, _) if !self.sdma.0[id.engine].register(SDMA0_CNTL).bit(0) => {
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

    /// Works through `total` bytes, from where the queue had come to. `piece` is given the
    /// offset and the bytes that remain, and says how many of them it has done.
    fn in_pieces(
        &mut self,
        id: QueueId,
        total: u64,
        budget: &mut u64,
        mut piece: impl FnMut(&mut Self, u64, u64) -> Result<u64, Stall>,
    ) -> Result<bool, Stall> {
        let mut done = self.sdma.queue(id).progress;
        while done < total && *budget > 0 {
            let bytes = piece(self, done, total - done)?;
            done += bytes;
            *budget = budget.saturating_sub(bytes.clamp(256, PAGE_SIZE));
        }
        self.sdma.queue(id).progress = if done < total { done } else { 0 };
        Ok(done >= total)
    }

    /// Copies up to `limit` bytes, as far as the first page boundary.
    fn copy_piece(&mut self, space: Space, from: u64, to: u64, limit: u64) -> Result<u64, Stall> {
        let len = limit.min(rest_of_page(from)).min(rest_of_page(to)) as usize;
        let source = self.locate(space, from, len, Access::Read)?;
        match (source, self.locate(space, to, len, Access::Write)?) {
            (Target::Memory(source), Target::Memory(target)) => target.copy_from(source),
            _ => {
                let mut bytes = vec![0; len];
                self.read(space, from, &mut bytes)?;
                self.write(space, to, &bytes)?;
            }
        }
        Ok(len as u64)
    }

    fn copy_linear(&mut self, command: Command<'_>, budget: &mut u64) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let (total, from, to) = (packet[1].bits(29, 0) + 1, pair(packet, 3), pair(packet, 5));
        self.in_pieces(id, total.into(), budget, |gpu, done, left| {
            gpu.copy_piece(space, from.wrapping_add(done), to.wrapping_add(done), left)
        })
    }

    fn copy_rectangle(&mut self, command: Command<'_>, budget: &mut u64) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let shift = packet[0].bits(31, 29);
        let (from, to) = (Surface::decode(&packet[1..]), Surface::decode(&packet[6..]));
        let [width, height, depth] = extent(&packet[11..]).map(|last| last + 1);
        let row_bytes = width << shift;
        self.in_pieces(id, row_bytes * height * depth, budget, |gpu, done, _| {
            let (row, x) = (done / row_bytes, done % row_bytes);
            let at = |side: &Surface| side.row(row % height, row / height, shift).wrapping_add(x);
            gpu.copy_piece(space, at(&from), at(&to), row_bytes - x)
        })
    }

    fn fill(&mut self, command: Command<'_>, budget: &mut u64) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let (start, last) = (pair(packet, 1), packet[4].bits(29, 0));
        let (start, last, pattern) = match packet[0].bits(31, 30) {
            0 => (start, last, [packet[3] as u8; 4]),
            2 => (start & !3, last | 3, packet[3].to_le_bytes()),
            _ => return Err(Stall::BadPacket),
        };
        let page = [pattern; PAGE_SIZE as usize / 4];
        self.in_pieces(id, u64::from(last) + 1, budget, |gpu, done, left| {
            let at = start.wrapping_add(done);
            if pattern == [0; 4] && at % PAGE_SIZE == 0 {
                if let Some(bytes) = gpu.discard_vram(space, at, left.min(DISCARD_BYTES)) {
                    return Ok(bytes);
                }
            }
            let len = left.min(rest_of_page(at));
            gpu.write(space, at, &page.as_flattened()[..len as usize])?;
            Ok(len)
        })
    }

    /// Zeroes the whole pages of contiguous VRAM at `address`, giving them back to the host.
    fn discard_vram(&mut self, space: Space, address: u64, limit: u64) -> Option<u64> {
        let translate = |offset: u64| match self.memory.translate(
            space,
            address.wrapping_add(offset),
            Access::Write,
        ) {
            Ok(Physical::Vram(at)) => Some(at),
            _ => None,
        };
        let first = translate(0)?;
        let offsets = (0..limit / PAGE_SIZE).map(|page| page * PAGE_SIZE);
        let contiguous = offsets.take_while(|&at| translate(at) == Some(first.wrapping_add(at)));
        let bytes = contiguous.last()? + PAGE_SIZE;
        self.memory.vram().get(first, bytes as usize)?.discard();
        self.count_write(space);
        Some(bytes)
    }

    fn write_entries(&mut self, command: Command<'_>, budget: &mut u64) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let [table, flags, first, step] = [1, 3, 5, 7].map(|index| pair(packet, index));
        let total = (u64::from(packet[9].bits(18, 0)) + 1) * 8;
        self.in_pieces(id, total, budget, |gpu, done, left| {
            let indices = done / 8..(done + left.min(PAGE_SIZE)) / 8;
            let entry = |index: u64| split(flags | first.wrapping_add(step.wrapping_mul(index)));
            let words: Vec<u32> = indices.flat_map(entry).collect();
            gpu.write_dwords(space, table.wrapping_add(done), &words)?;
            Ok(words.len() as u64 * 4)
        })
    }
}
