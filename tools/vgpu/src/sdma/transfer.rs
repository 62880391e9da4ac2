// SPDX-License-Identifier: GPL-2.0

//! The SDMA packets that move many bytes, and so are done in pieces.

use super::packets::Command;
use super::QueueId;
use crate::bits::{pair, split, Bits};
use crate::chip::PAGE_SIZE;
use crate::dma::rest_of_page;
use crate::gpu::{Gpu, Stall};
use crate::memory::{Extent, HostSlice, Physical, Space, Target};
use std::iter;
use vgpu_shader::Access;

/// Zeroing VRAM touches none of it, so it goes in large pieces, and costs less of a turn.
const DISCARD_BYTES: u64 = 2 << 20;
const DISCARD_DISCOUNT: u64 = 128;
/// A copy bypasses the host's caches while it has this much left.
const STREAMING_BYTES: u64 = 256 << 10;
/// The pages that it then translates ahead.
const STREAMING_PIECES: usize = 32;
const _: () = assert!(STREAMING_PIECES as u64 * PAGE_SIZE <= STREAMING_BYTES);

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

pub fn extent(words: &[u32]) -> [u64; 3] {
    [
        words[0].bits(13, 0),
        words[0].bits(29, 16),
        words[1].bits(10, 0),
    ]
    .map(u64::from)
}

impl Gpu {
    /// Works through `total` bytes, from where the queue had come to. `piece` is given the
    /// offset and the bytes that remain, and says how many of them it has done.
    fn in_pieces(
        &mut self,
        id: QueueId,
        total: u64,
        mut piece: impl FnMut(&mut Self, u64, u64) -> Result<u64, Stall>,
    ) -> Result<bool, Stall> {
        let mut done = self.sdma.queue(id).progress();
        while done < total {
            done += piece(self, done, total - done)?;
            self.sdma.queue(id).set_progress(done);
            if done < total && self.turn.is_over() {
                return Ok(false);
            }
        }
        self.sdma.queue(id).set_progress(0);
        Ok(true)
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

    /// Copies several pages of a long copy, up to the first that is not plain memory.
    fn stream_pieces(&mut self, space: Space, from: u64, to: u64) -> Option<u64> {
        let (mut translator, mut done) = (self.memory.translator(space), 0);
        let next_pair = || {
            let (from, to) = (from.wrapping_add(done), to.wrapping_add(done));
            let len = rest_of_page(from).min(rest_of_page(to));
            let mut memory = |at, access| match translator.locate(at, len as usize, access) {
                Ok(Target::Memory(memory)) => Some(memory),
                _ => None,
            };
            let pair = (memory(from, Access::Read)?, memory(to, Access::Write)?);
            done += len;
            Some(pair)
        };
        let pairs: Vec<_> = iter::from_fn(next_pair).take(STREAMING_PIECES).collect();
        drop(translator);
        HostSlice::stream(&pairs);
        self.turn.charge(done);
        (done > 0).then(|| self.count_write(space)).map(|()| done)
    }

    /// A broadcast has two targets, which are served in turn.
    pub(super) fn copy_linear(&mut self, command: Command<'_>) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let (size, from) = (u64::from(packet[1].bits(29, 0)) + 1, pair(packet, 3));
        let targets = &packet[5..];
        let total = size * (targets.len() / 2) as u64;
        self.in_pieces(id, total, |gpu, done, _| {
            let (to, done) = (pair(targets, 2 * (done / size) as usize), done % size);
            let left = size - done;
            let (from, to) = (from.wrapping_add(done), to.wrapping_add(done));
            let streamed = (left >= STREAMING_BYTES).then(|| gpu.stream_pieces(space, from, to));
            match streamed.flatten() {
                Some(bytes) => Ok(bytes),
                None => gpu.copy_piece(space, from, to, left),
            }
        })
    }

    pub(super) fn copy_rectangle(&mut self, command: Command<'_>) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let shift = packet[0].bits(31, 29);
        let (from, to) = (Surface::decode(&packet[1..]), Surface::decode(&packet[6..]));
        let [width, height, depth] = extent(&packet[11..]).map(|last| last + 1);
        let row_bytes = width << shift;
        self.in_pieces(id, row_bytes * height * depth, |gpu, done, _| {
            let (row, x) = (done / row_bytes, done % row_bytes);
            let at = |side: &Surface| side.row(row % height, row / height, shift).wrapping_add(x);
            gpu.copy_piece(space, at(&from), at(&to), row_bytes - x)
        })
    }

    pub(super) fn fill(&mut self, command: Command<'_>) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let (start, last) = (pair(packet, 1), packet[4].bits(29, 0));
        let (start, last, pattern) = match packet[0].bits(31, 30) {
            0 => (start, last, [packet[3] as u8; 4]),
            2 => (start & !3, last | 3, packet[3].to_le_bytes()),
            _ => return Err(Stall::BadPacket),
        };
        let page = [pattern; PAGE_SIZE as usize / 4];
        self.in_pieces(id, u64::from(last) + 1, |gpu, done, left| {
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
        let limit = limit - limit % PAGE_SIZE;
        let translate = |offset: u64| {
            let at = address.wrapping_add(offset);
            match self
                .memory
                .translator(space)
                .translate(at, Access::Write)
                .ok()?
            {
                Extent {
                    start: Physical::Vram(start),
                    len,
                } if offset < limit => Some((start, len.min(limit - offset))),
                _ => None,
            }
        };
        let (first, mut bytes) = translate(0)?;
        while let Some((_, len)) =
            translate(bytes).filter(|next| next.0 == first.wrapping_add(bytes))
        {
            bytes += len;
        }
        self.memory.vram().get(first, bytes as usize)?.discard();
        self.turn.charge(bytes / DISCARD_DISCOUNT);
        self.count_write(space);
        Some(bytes)
    }

    pub(super) fn write_entries(&mut self, command: Command<'_>) -> Result<bool, Stall> {
        let Command { id, space, packet } = command;
        let [table, flags, first, step] = [1, 3, 5, 7].map(|index| pair(packet, index));
        let total = (u64::from(packet[9].bits(18, 0)) + 1) * 8;
        self.in_pieces(id, total, |gpu, done, left| {
            let indices = done / 8..(done + left.min(PAGE_SIZE)) / 8;
            let entry = |index: u64| split(flags | first.wrapping_add(step.wrapping_mul(index)));
            let words: Vec<u32> = indices.flat_map(entry).collect();
            gpu.write_dwords(space, table.wrapping_add(done), &words)?;
            Ok(words.len() as u64 * 4)
        })
    }
}
