// SPDX-License-Identifier: GPL-2.0

//! The SDMA packets that move many bytes, and so are done in pieces.

use super::queue::Queue;
use crate::bits::{pair, split, Bits};
use crate::chip::PAGE_SIZE;
use crate::fabric::memory::{rest_of_page, Extent, HostSlice, Physical, Target, VmContext};
use crate::fabric::{Fabric, Stall};
use std::iter;
use vgpu_shader::Access;

/// Zeroing VRAM touches none of it, so it goes in large pieces, and costs less of a turn.
const DISCARD_BYTES: u64 = 2 << 20;
/// A copy bypasses the host's caches while it has this much left.
const STREAMING_BYTES: u64 = 256 << 10;
/// The pages that it then translates ahead.
const STREAMING_PIECES: usize = 32;
const _: () = assert!(STREAMING_PIECES as u64 * PAGE_SIZE <= STREAMING_BYTES);

/// One side of a rectangular copy, in elements.
pub struct Surface {
    address: u64,
    origin: [u64; 3],
    pitch: u64,
    slice_pitch: u64,
}

impl Surface {
    pub fn decode(words: &[u32]) -> Self {
        Self {
            address: pair(words, 0),
            origin: extent(&words[2..]),
            pitch: u64::from(words[3].bits(31, 13)) + 1,
            slice_pitch: u64::from(words[4].bits(27, 0)) + 1,
        }
    }

    pub fn row(&self, y: u64, z: u64, element_shift: u32) -> u64 {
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

/// A turn of a long packet. Each kind returns whether the packet is finished.
pub struct Transfer<'a> {
    fabric: &'a mut Fabric,
    queue: &'a mut Queue,
    vm: VmContext,
}

impl<'a> Transfer<'a> {
    pub fn new(fabric: &'a mut Fabric, queue: &'a mut Queue, vm: VmContext) -> Self {
        Self { fabric, queue, vm }
    }

    /// Works through `total` bytes, from where the queue had come to. `piece` is given the
    /// offset and the bytes that remain, and says how many of them it has done.
    fn in_pieces(
        &mut self,
        total: u64,
        mut piece: impl FnMut(&mut Self, u64, u64) -> Result<u64, Stall>,
    ) -> Result<bool, Stall> {
        let mut done = self.queue.progress();
        while done < total {
            done += piece(self, done, total - done)?;
            self.queue.set_progress(done);
            if done < total && self.fabric.turn.is_over() {
                return Ok(false);
            }
        }
        self.queue.set_progress(0);
        Ok(true)
    }

    /// Copies up to `limit` bytes, as far as the first page boundary.
    fn copy_piece(&mut self, from: u64, to: u64, limit: u64) -> Result<u64, Stall> {
        let len = limit.min(rest_of_page(from)).min(rest_of_page(to)) as usize;
        let source = self.fabric.locate(self.vm, from, len, Access::Read)?;
        match (source, self.fabric.locate(self.vm, to, len, Access::Write)?) {
            (Target::Memory(source), Target::Memory(target)) => target.copy_from(source),
            _ => {
                let mut bytes = vec![0; len];
                self.fabric.read(self.vm, from, &mut bytes)?;
                self.fabric.write(self.vm, to, &bytes)?;
            }
        }
        Ok(len as u64)
    }

    /// Copies several pages of a long copy, up to the first that is not plain memory.
    fn stream_pieces(&mut self, from: u64, to: u64) -> Option<u64> {
        let (mut translator, mut done) = (self.fabric.memory().translator(self.vm), 0);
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
        self.fabric.turn.charge(done);
        (done > 0)
            .then(|| self.fabric.count_write(self.vm))
            .map(|()| done)
    }

    /// A broadcast has two targets, which are served in turn.
    pub fn copy_linear(mut self, packet: &[u32]) -> Result<bool, Stall> {
        let (size, from) = (u64::from(packet[1].bits(29, 0)) + 1, pair(packet, 3));
        let targets = &packet[5..];
        let total = size * (targets.len() / 2) as u64;
        self.in_pieces(total, |this, done, _| {
            let (to, done) = (pair(targets, 2 * (done / size) as usize), done % size);
            let left = size - done;
            let (from, to) = (from.wrapping_add(done), to.wrapping_add(done));
            let streamed = (left >= STREAMING_BYTES).then(|| this.stream_pieces(from, to));
            match streamed.flatten() {
                Some(bytes) => Ok(bytes),
                None => this.copy_piece(from, to, left),
            }
        })
    }

    pub fn copy_rectangle(mut self, packet: &[u32]) -> Result<bool, Stall> {
        let shift = packet[0].bits(31, 29);
        let (from, to) = (Surface::decode(&packet[1..]), Surface::decode(&packet[6..]));
        let [width, height, depth] = extent(&packet[11..]).map(|last| last + 1);
        let row_bytes = width << shift;
        self.in_pieces(row_bytes * height * depth, |this, done, _| {
            let (row, x) = (done / row_bytes, done % row_bytes);
            let at = |side: &Surface| side.row(row % height, row / height, shift).wrapping_add(x);
            this.copy_piece(at(&from), at(&to), row_bytes - x)
        })
    }

    pub fn fill(mut self, packet: &[u32]) -> Result<bool, Stall> {
        let (start, last) = (pair(packet, 1), packet[4].bits(29, 0));
        let (start, last, pattern) = match packet[0].bits(31, 30) {
            0 => (start, last, [packet[3] as u8; 4]),
            2 => (start & !3, last | 3, packet[3].to_le_bytes()),
            _ => return Err(Stall::BadPacket),
        };
        let page = [pattern; PAGE_SIZE as usize / 4];
        self.in_pieces(u64::from(last) + 1, |this, done, left| {
            let at = start.wrapping_add(done);
            if pattern == [0; 4] && at % PAGE_SIZE == 0 {
                if let Some(bytes) = this.discard_vram(at, left.min(DISCARD_BYTES)) {
                    return Ok(bytes);
                }
            }
            let len = left.min(rest_of_page(at));
            this.fabric
                .write(this.vm, at, &page.as_flattened()[..len as usize])?;
            Ok(len)
        })
    }

    /// Zeroes the whole pages of contiguous VRAM at `address`, giving them back to the host.
    fn discard_vram(&mut self, address: u64, limit: u64) -> Option<u64> {
        let limit = limit - limit % PAGE_SIZE;
        let translate = |offset: u64| {
            let at = address.wrapping_add(offset);
            match self
                .fabric
                .memory()
                .translator(self.vm)
                .translate(at, Access::Write)
                .ok()?
            {
                Extent {
                    start: Physical::Vram(start),
                    len,
                    ..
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
        self.fabric
            .memory()
            .vram()
            .get(first, bytes as usize)?
            .discard();
        // Drivers clear memory that is mostly untouched. A process can clear what is not.
        let discount = if self.vm.is_privileged() { 512 } else { 32 };
        self.fabric.turn.charge(bytes / discount);
        self.fabric.count_write(self.vm);
        Some(bytes)
    }

    pub fn write_entries(mut self, packet: &[u32]) -> Result<bool, Stall> {
        let [table, flags, first, step] = [1, 3, 5, 7].map(|index| pair(packet, index));
        let total = (u64::from(packet[9].bits(18, 0)) + 1) * 8;
        self.in_pieces(total, |this, done, left| {
            let indices = done / 8..(done + left.min(PAGE_SIZE)) / 8;
            let entry = |index: u64| split(flags | first.wrapping_add(step.wrapping_mul(index)));
            let words: Vec<u32> = indices.flat_map(entry).collect();
            this.fabric
                .write_dwords(this.vm, table.wrapping_add(done), &words)?;
            Ok(words.len() as u64 * 4)
        })
    }
}
