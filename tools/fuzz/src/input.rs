// SPDX-License-Identifier: GPL-2.0

//! Turns a fuzzer's bytes into values that are likely to get past a parser's first check.

use crate::device::place;
use crate::rig::split;
use vgpu::chip::FB_BASE;
use vgpu::regs::TABLE;

/// Reads zeros once the bytes have run out.
pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        let (&first, rest) = self.0.split_first().unwrap_or((&0, &[]));
        self.0 = rest;
        first
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        u32::from(self.byte()) % limit
    }

    pub fn dword(&mut self) -> u32 {
        u32::from_le_bytes([(); 4].map(|()| self.byte()))
    }

    fn address(&mut self) -> u64 {
        let place = place(self);
        match self.below(4) {
            0 => place.kernel(),
            1 => FB_BASE + place.0,
            _ => place.user(),
        }
    }

    /// Small numbers, fields, addresses, register numbers, extremes and raw bits.
    pub fn dwords(&mut self, count: u32) -> Vec<u32> {
        let mut words = Vec::new();
        while words.len() < count as usize {
            let kind = self.byte();
            let small = u32::from(kind >> 3);
            match kind % 8 {
                0 => words.push(small),
                1 => words.push(u32::from(self.byte()) << small),
                2 | 3 => words.extend(split(self.address())),
                4 => words.extend(split(self.address() >> 8)),
                5 => words.extend(split(!u64::from(small))),
                6 => {
                    let run = &TABLE[usize::from(self.byte()) % TABLE.len()];
                    words.push(run.index + self.below(run.count));
                }
                _ => words.push(self.dword()),
            }
        }
        words.truncate(count as usize);
        words
    }
}
