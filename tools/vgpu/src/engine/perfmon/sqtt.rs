// SPDX-License-Identifier: GPL-2.0

//! Thread trace: for each shader engine a buffer of tokens, laid out as `gc_9_0_sh_mask.h` says.
//!
//! All waves' starts and ends are traced, and each instruction of those on one compute unit. The
//! order is true. Time is not modelled: it moves on by one for each instruction in the trace.

mod issue;

pub use issue::{Issue, Tracer};

use super::GfxIndex;
use crate::bits::{join, Bits};
use crate::chip::regs::*;
use crate::chip::MAX_ENGINES;
use crate::fabric::instruments::inspector::Inspector;
use crate::fabric::instruments::record::Record;
use crate::fabric::memory::VmContext;
use crate::fabric::Fabric;
use std::collections::BTreeMap;
use std::ops::Range;

pub const REGISTERS: Range<u32> = SQ_THREAD_TRACE_BASE..SQ_THREAD_TRACE_USERDATA_3 + 1;

/// Tokens go to memory in pieces of this size, which the write pointer counts.
const PIECE: usize = 32;
const SIMDS: u8 = 4;
const WAVES_PER_SIMD: u8 = 10;
const UTC_ERROR: u32 = 1 << 28;
const FULL: u32 = 1 << 31;

/// A token's type, and its bytes.
type Kind = (u64, usize);
const MISC: Kind = (0, 2);
const TIMESTAMP: Kind = (1, 8);
const REG: Kind = (2, 8);
const WAVE_START: Kind = (3, 4);
const WAVE_END: Kind = (6, 2);
const INST: Kind = (10, 2);
const INST_PC: Kind = (11, 8);
const INST_USERDATA: Kind = (12, 6);
const ISSUE: Kind = (13, 4);
const REG_CS: Kind = (15, 6);

/// A workgroup, and what it has done in a slice.
pub struct Activity<'a> {
    /// Its queue's doorbell and its first wave slot, which no other has.
    pub name: (u32, u32),
    /// Its queue's pipe, and above that its micro engine.
    pub pipe: u8,
    pub entry: u64,
    pub waves: usize,
    pub is_new: bool,
    pub has_ended: bool,
    pub issues: &'a [(u8, Issue)],
}

/// Where the trace says that a wave runs. A workgroup's number in the model is not unique enough.
#[derive(Clone, Copy, PartialEq)]
struct Seat {
    unit: u8,
    simd: u8,
    wave: u8,
}

impl Seat {
    /// The fields of the tokens that are about a wave anywhere, and on the traced compute unit.
    fn in_engine(self) -> u64 {
        u64::from(self.unit) << 6 | u64::from(self.wave) << 10 | u64::from(self.simd) << 14
    }

    fn in_unit(self) -> u64 {
        u64::from(self.wave) << 5 | u64::from(self.simd) << 9
    }
}

#[derive(Default)]
struct Buffer {
    registers: [u32; (SQ_THREAD_TRACE_CNTR - SQ_THREAD_TRACE_BASE + 1) as usize],
    pending: Vec<u8>,
    /// Those of each workgroup's waves that have started in the trace, and not ended.
    seats: BTreeMap<(u32, u32), Vec<Option<Seat>>>,
    /// The kernel that each pipe was last said to run.
    entries: BTreeMap<u8, u64>,
}

impl Buffer {
    fn get(&self, index: u32) -> u32 {
        let register = self.registers.get((index - SQ_THREAD_TRACE_BASE) as usize);
        register.copied().unwrap_or(0)
    }

    fn register(&mut self, index: u32) -> &mut u32 {
        &mut self.registers[(index - SQ_THREAD_TRACE_BASE) as usize]
    }

    fn is_on(&self) -> bool {
        self.get(SQ_THREAD_TRACE_MODE).bits(22, 21) == 1
    }

    fn is_detailed(&self, unit: u32) -> bool {
        let wants = self.get(SQ_THREAD_TRACE_TOKEN_MASK) & (1 << INST.0 | 1 << ISSUE.0) != 0;
        let has_room = self.get(SQ_THREAD_TRACE_STATUS) & (FULL | UTC_ERROR) == 0;
        self.is_on() && wants && has_room && self.get(SQ_THREAD_TRACE_MASK).bits(4, 0) == unit
    }

    fn put(&mut self, (kind, bytes): Kind, fields: u64) {
        if self.get(SQ_THREAD_TRACE_TOKEN_MASK).bit(kind as u32) {
            self.pending.extend(&(kind | fields).to_le_bytes()[..bytes]);
        }
    }

    /// Writes the whole pieces that are pending, as far as there is room.
    fn flush(&mut self, memory: Inspector<'_>) {
        let base = join(
            self.get(SQ_THREAD_TRACE_BASE),
            self.get(SQ_THREAD_TRACE_BASE2).bits(3, 0),
        ) << 12;
        let size = u64::from(self.get(SQ_THREAD_TRACE_SIZE).bits(21, 0)) << 12;
        let written = u64::from(self.get(SQ_THREAD_TRACE_WPTR)) * PIECE as u64;
        let pieces: Vec<_> = (self.pending.drain(..self.pending.len() / PIECE * PIECE)).collect();
        let fits = &pieces[..size.saturating_sub(written).min(pieces.len() as u64) as usize];
        if self.get(SQ_THREAD_TRACE_STATUS) & (FULL | UTC_ERROR) != 0 {
        } else if memory.store(base + written, fits).is_none() {
            *self.register(SQ_THREAD_TRACE_STATUS) |= UTC_ERROR;
        } else {
            *self.register(SQ_THREAD_TRACE_WPTR) += (fits.len() / PIECE) as u32;
            *self.register(SQ_THREAD_TRACE_STATUS) |= FULL * u32::from(fits.len() < pieces.len());
        }
    }

    fn write(&mut self, memory: Inspector<'_>, index: u32, value: u32) {
        const USERDATA_WRITE: u64 = 3 << 10 | 1 << 15;
        let was_on = self.is_on();
        match index {
            SQ_THREAD_TRACE_CTRL if value.bit(31) => {
                (self.pending, self.seats, self.entries) = Default::default();
                *self.register(SQ_THREAD_TRACE_WPTR) = 0;
                *self.register(SQ_THREAD_TRACE_STATUS) = 0;
            }
            SQ_THREAD_TRACE_USERDATA_0.. if was_on => {
                self.put(
                    REG,
                    USERDATA_WRITE | u64::from(index) << 16 | u64::from(value) << 32,
                );
            }
            SQ_THREAD_TRACE_WPTR | SQ_THREAD_TRACE_CNTR.. => {}
            _ => *self.register(index) = value,
        }
        match (was_on, self.is_on()) {
            (false, true) => self.put(TIMESTAMP, 0),
            // Zeros are tokens that say that no time has passed.
            (true, false) => self
                .pending
                .resize(self.pending.len().next_multiple_of(PIECE), 0),
            _ => {}
        }
        self.flush(memory);
    }

    fn start(&mut self, unit: u8, group: &Activity<'_>) {
        const PACKET_LOST: u64 = 2 << 13;
        self.seats.remove(&group.name);
        if self.entries.insert(group.pipe, group.entry) != Some(group.entry) {
            for (register, value) in (COMPUTE_PGM_LO..).zip([group.entry >> 8, group.entry >> 40]) {
                let register = u64::from(register - COMPUTE_DISPATCH_INITIATOR);
                self.put(
                    REG_CS,
                    u64::from(group.pipe) << 5 | register << 9 | value << 16,
                );
            }
        }
        let taken: Vec<Seat> = self
            .seats
            .values()
            .flatten()
            .flatten()
            .copied()
            .filter(|seat| seat.unit == unit)
            .collect();
        let all = (0..WAVES_PER_SIMD)
            .flat_map(|wave| (0..SIMDS).map(move |simd| Seat { unit, simd, wave }));
        let mut free = all.filter(|seat| !taken.contains(seat));
        let seats: Vec<_> = (0..group.waves).map(|_| free.next()).collect();
        for seat in &seats {
            match seat {
                Some(seat) => self.put(WAVE_START, seat.in_engine() | u64::from(group.pipe) << 16),
                None => self.put(MISC, PACKET_LOST),
            }
        }
        self.seats.insert(group.name, seats);
    }

    fn issue(&mut self, seat: Seat, issue: Issue) {
        const LATER: u64 = 1 << 4;
        let state = if matches!(issue, Issue::Internal | Issue::UserData(_)) {
            3
        } else {
            2
        };
        self.put(
            ISSUE,
            LATER | u64::from(seat.simd) << 5 | state << (8 + 2 * seat.wave),
        );
        match issue {
            Issue::Internal | Issue::End => {}
            Issue::UserData(data) => {
                self.put(INST_USERDATA, seat.in_engine() | u64::from(data) << 16)
            }
            Issue::Typed(kind) => self.put(INST, seat.in_unit() | u64::from(kind) << 11),
            Issue::SetPc(target) => {
                self.put(INST, seat.in_unit() | u64::from(issue::PC) << 11);
                self.put(INST_PC, seat.in_unit() | target >> 2 << 16);
            }
        }
    }

    fn follow(&mut self, group: &Activity<'_>) {
        let mut seats = self.seats.remove(&group.name).unwrap_or_default();
        let simds = self.get(SQ_THREAD_TRACE_MASK).bits(11, 8);
        for &(wave, issue) in group.issues {
            match (seats.get_mut(usize::from(wave)), issue) {
                (Some(seat), Issue::End) => seat
                    .take()
                    .into_iter()
                    .for_each(|seat| self.put(WAVE_END, seat.in_engine())),
                (Some(&mut Some(seat)), _) if simds.bit(seat.simd.into()) => {
                    self.issue(seat, issue)
                }
                _ => {}
            }
        }
        if group.has_ended {
            (seats.into_iter().flatten()).for_each(|seat| self.put(WAVE_END, seat.in_engine()));
        } else if !seats.is_empty() {
            self.seats.insert(group.name, seats);
        }
    }
}

/// The thread trace of one process, which has that process's waves alone.
#[derive(Default)]
pub struct ThreadTrace([Buffer; MAX_ENGINES as usize]);

impl ThreadTrace {
    pub fn is_on(&self) -> bool {
        self.0.iter().any(Buffer::is_on)
    }

    /// Whether it wants the instructions of this compute unit.
    pub fn is_detailed(&self, record: &Record) -> bool {
        let (engine, unit) = record.engine_and_unit();
        self.0[engine as usize].is_detailed(unit)
    }

    pub(super) fn read(&self, at: GfxIndex, index: u32) -> u32 {
        (self.0.get(at.engine() as usize)).map_or(0, |buffer| buffer.get(index))
    }

    pub(super) fn write(
        &mut self,
        fabric: &Fabric,
        vm: VmContext,
        at: GfxIndex,
        index: u32,
        value: u32,
    ) {
        for engine in at.engines(fabric.shape) {
            self.0[engine as usize].write(fabric.inspector(vm), index, value);
        }
    }

    pub fn add(&mut self, memory: Inspector<'_>, record: &Record, group: &Activity<'_>) {
        let (engine, unit) = record.engine_and_unit();
        let buffer = &mut self.0[engine as usize];
        if buffer.is_on() {
            if group.is_new {
                buffer.start(unit as u8, group);
            }
            buffer.follow(group);
            buffer.flush(memory);
        }
    }
}
