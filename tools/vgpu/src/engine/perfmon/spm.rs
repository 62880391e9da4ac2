// SPDX-License-Identifier: GPL-2.0

//! Streaming performance monitors: samples of the SQ's counters, in a ring of the driver's.
//!
//! The model has no cycles to count an interval in. It takes a sample after each time slice, with
//! the counts of that slice and the time of the GPU's clock.

use super::counters::Counters;
use crate::bits::{join, Bits};
use crate::chip::regs::*;
use crate::chip::Shape;
use crate::fabric::instruments::record::Record;
use crate::fabric::memory::VmContext;
use crate::fabric::Fabric;
use crate::report::report;
use std::ops::Range;
use zerocopy::IntoBytes;

pub const REGISTERS: Range<u32> = RLC_SPM_PERFMON_CNTL..RLC_SPM_GLOBAL_MUXSEL_DATA + 1;

/// The 16-bit values in a line of a sample.
const LINE: usize = 16;
/// RLC_SPM_PERFMON_SEGMENT_SIZE describes no more.
const ENGINES: u32 = 4;
/// What stands for a counter that the model does not have.
const NO_DATA: u16 = u16::MAX;

/// Says which counter each value of some lines is.
#[derive(Default)]
struct Muxsel {
    entries: Vec<u16>,
    address: usize,
}

impl Muxsel {
    fn append(&mut self, pair: u32) {
        const CAPACITY: usize = 32 * LINE;
        self.entries.resize(CAPACITY, NO_DATA);
        if let Some(entries) = self.entries.get_mut(2 * self.address..2 * self.address + 2) {
            entries.copy_from_slice(&[pair as u16, (pair >> 16) as u16]);
            self.address += 1;
        }
    }

    fn lines(&self, count: u32) -> impl Iterator<Item = u16> + '_ {
        let unset = std::iter::repeat(NO_DATA);
        (self.entries.iter().copied().chain(unset)).take(count as usize * LINE)
    }
}

/// The part that a process programs.
#[derive(Default)]
pub struct Spm {
    pub is_running: bool,
    segment_size: u32,
    global: Muxsel,
    per_engine: Muxsel,
}

impl Spm {
    /// Takes SPM_PERFMON_STATE, unless the samples would leave engines out.
    pub fn set_state(&mut self, shape: Shape, state: u32) -> Option<()> {
        const START: u32 = 1;
        if state == START && shape.engines() > ENGINES {
            report!("SPM is modelled for up to {ENGINES} shader engines");
            return None;
        }
        self.is_running = state == START;
        Some(())
    }

    pub fn write(&mut self, index: u32, value: u32) {
        match index {
            RLC_SPM_PERFMON_SEGMENT_SIZE => self.segment_size = value,
            RLC_SPM_GLOBAL_MUXSEL_ADDR => self.global.address = value.bits(15, 0) as usize,
            RLC_SPM_GLOBAL_MUXSEL_DATA => self.global.append(value),
            RLC_SPM_SE_MUXSEL_ADDR => self.per_engine.address = value.bits(15, 0) as usize,
            RLC_SPM_SE_MUXSEL_DATA => self.per_engine.append(value),
            // The interval, and the delays of the blocks' wires.
            _ => {}
        }
    }

    pub fn sample(
        &self,
        counters: &Counters,
        vmid: u8,
        record: &Record,
        mut clock: u64,
    ) -> Vec<u16> {
        const TIMESTAMP: u16 = 0xf0f0;
        const SQ: u16 = 9;

        let size = self.segment_size;
        let global = self
            .global
            .lines(size.bits(15, 11))
            .map(|entry| match entry {
                TIMESTAMP => {
                    clock = clock.rotate_right(16);
                    (clock >> 48) as u16
                }
                _ => NO_DATA,
            });
        let mut sample: Vec<_> = global.collect();
        // The last engine has the lines that are left.
        for (engine, lines) in (0..).zip([
            size.bits(20, 16),
            size.bits(25, 21),
            size.bits(30, 26),
            0xff,
        ]) {
            sample.extend(self.per_engine.lines(lines).map(|entry| {
                let (half, block) = (u32::from(entry % 64), (entry >> 6) % 32);
                let count = counters
                    .of_sq(engine, half / 2, vmid, record)
                    .filter(|_| block == SQ);
                count.map_or(NO_DATA, |count| (count >> (16 * (half % 2))) as u16)
            }));
        }
        sample.truncate(size.bits(7, 0) as usize * LINE);
        sample
    }
}

/// The part that the driver does. The ring's first dword counts the bytes written so far, and the
/// samples start 32 bytes in.
#[derive(Default)]
pub struct Ring {
    base: [u32; 2],
    size: u32,
    vmid: u8,
    written: u32,
}

impl Ring {
    pub fn write(&mut self, index: u32, value: u32) {
        match index {
            RLC_SPM_PERFMON_RING_BASE_LO => self.base[0] = value,
            RLC_SPM_PERFMON_RING_BASE_HI => self.base[1] = value.bits(15, 0),
            RLC_SPM_PERFMON_RING_SIZE => (self.size, self.written) = (value, 0),
            _ => self.vmid = value.bits(3, 0) as u8,
        }
    }

    pub fn serves(&self, vm: VmContext) -> bool {
        self.size != 0 && self.vmid == vm.vmid
    }

    pub fn append(&mut self, fabric: &Fabric, sample: &[u16]) {
        const HEADER_BYTES: u64 = 32;
        let (memory, base) = (
            fabric.inspector(VmContext::KERNEL),
            join(self.base[0], self.base[1]),
        );
        for line in sample.chunks(LINE) {
            let offset = HEADER_BYTES + u64::from(self.written % self.size);
            memory.store(base + offset, line.as_bytes());
            self.written = self.written.wrapping_add(size_of_val(line) as u32);
        }
        memory.store(base, self.written.as_bytes());
    }
}
