// SPDX-License-Identifier: GPL-2.0

//! SDMA packets.

use super::check;
use super::queue::{IndirectBuffer, Queue, Source};
use super::transfer::{extent, Transfer};
use crate::bits::{compare, pair, Bits};
use crate::fabric::ih::source;
use crate::fabric::instruments::journal::Step;
use crate::fabric::memory::{BarAddress, HubId, VmContext};
use crate::fabric::pci::Bar;
use crate::fabric::{Fabric, PostedWrite, Stall};
use crate::report::report;
use std::sync::atomic::Ordering;

const NOP: u32 = 0;
pub const COPY: u32 = 1;
pub const WRITE: u32 = 2;
const INDIRECT: u32 = 4;
pub const FENCE: u32 = 5;
const TRAP: u32 = 6;
pub const POLL_REGMEM: u32 = 8;
pub const ATOMIC: u32 = 10;
pub const CONST_FILL: u32 = 11;
const PTEPDE: u32 = 12;
const TIMESTAMP: u32 = 13;
const SRBM_WRITE: u32 = 14;

pub const COPY_LINEAR: u32 = 0;
const COPY_RECTANGLE: u32 = 4;
const COPY_BROADCAST: u32 = 27;

pub const INDIRECT_DWORDS: u64 = 6;

pub fn operation(header: u32) -> (u32, u32) {
    (header.bits(7, 0), header.bits(15, 8))
}

/// The bytes that a linear copy writes to each of its targets.
pub fn copy_bytes(packet: &[u32]) -> u64 {
    u64::from(packet[1].bits(29, 0)) + 1
}

/// The bytes that a fill writes. One of dwords ends with a whole one.
pub fn fill_bytes(packet: &[u32]) -> u64 {
    let rounding = if packet[0].bit(31) { 3 } else { 0 };
    u64::from(packet[4].bits(29, 0) | rounding) + 1
}

/// The packet as the journal lists it, if it is a copy or a fill.
fn journal_entry(packet: &[u32]) -> Option<Step> {
    Some(match operation(packet[0]) {
        (COPY, COPY_LINEAR) => Step::Copy {
            bytes: copy_bytes(packet),
        },
        (COPY, COPY_RECTANGLE) => {
            let elements: u64 = extent(&packet[11..]).iter().map(|last| last + 1).product();
            Step::Copy {
                bytes: elements << packet[0].bits(31, 29),
            }
        }
        (CONST_FILL, _) => Step::Fill {
            bytes: fill_bytes(packet),
        },
        _ => return None,
    })
}

/// Reads the next packet, or sleeps if not all of it has been submitted.
pub fn fetch(fabric: &mut Fabric, source: &Source) -> Result<Vec<u32>, Stall> {
    let &Source {
        vm,
        ring,
        index,
        available,
    } = source;
    let mut dword = |offset: u64| match offset < available {
        true => fabric.read_u32(vm, ring.0.wrapping_add((index + offset) % ring.1 * 4)),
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
    fabric.read_ring(vm, ring, index, length as usize)
}

/// How far a packet has come.
pub enum Status {
    Done,
    Unfinished,
    /// It has to be executed again, with the value of this register.
    NeedsRegister(u32),
}

/// A packet, with all that it may touch.
pub struct Packet<'a> {
    pub fabric: &'a mut Fabric,
    pub queue: &'a mut Queue,
    /// Where it was fetched from, which is where its addresses are.
    pub vm: VmContext,
    pub words: &'a [u32],
    /// The engine's TRAP_ENABLE.
    pub traps: bool,
    /// The answer to [`Status::NeedsRegister`].
    pub register: Option<u32>,
}

impl Packet<'_> {
    pub fn execute(&mut self) -> Result<Status, Stall> {
        let step = journal_entry(self.words);
        let is_logged = step.is_some();
        if let Some(step) = step.filter(|_| self.queue.progress() == 0 && !self.queue.stalled) {
            self.queue.log(self.fabric, self.vm, step);
        }
        let (vm, doorbell, words) = (self.vm, self.queue.doorbell(), self.words);
        (self.fabric).check(vm, |session| check::tell_before(session, doorbell, words));
        let result = self.operate();
        if let Ok(Status::Done) = result {
            (self.fabric).check(vm, |session| check::tell_after(session, doorbell, words));
        }
        self.queue.stalled = is_logged && matches!(result, Err(Stall::Poll));
        match result {
            Ok(Status::Done) if is_logged => self.queue.log(self.fabric, self.vm, Step::End),
            // The driver's ring has no owner to stop, so it loses the access and goes on.
            Err(Stall::Fault) if self.queue.slot().is_kernel_ring() => {
                self.queue.set_progress(0);
                return Ok(Status::Done);
            }
            Err(Stall::BadPacket) => {
                report!(
                    "SDMA packet {:#010x} is malformed or not allowed",
                    self.words[0]
                );
            }
            _ => {}
        }
        result
    }

    fn operate(&mut self) -> Result<Status, Stall> {
        let (vm, words) = (self.vm, self.words);
        match operation(words[0]) {
            (COPY, COPY_LINEAR) => return self.transfer(Transfer::copy_linear),
            (COPY, _) => return self.transfer(Transfer::copy_rectangle),
            (CONST_FILL, _) => return self.transfer(Transfer::fill),
            (PTEPDE, _) => return self.transfer(Transfer::write_entries),
            (POLL_REGMEM, _) => return self.poll(),
            (INDIRECT, _) => {
                let named = VmContext::new(HubId::Mm, words[0].bits(19, 16));
                self.queue.call(IndirectBuffer {
                    vm: if vm.is_privileged() { named } else { vm },
                    address: pair(words, 1),
                    dwords: words[3].bits(19, 0).into(),
                })?;
                return Ok(Status::Unfinished);
            }
            (NOP, _) => {}
            (WRITE, _) => self
                .fabric
                .write_dwords(vm, pair(words, 1) & !3, &words[4..])?,
            (FENCE, _) => self.fabric.write_u32(vm, pair(words, 1) & !3, words[3])?,
            (TIMESTAMP, _) => {
                self.fabric
                    .write_u64(vm, pair(words, 1) & !7, self.fabric.clock())?
            }
            (TRAP, _) if !self.traps => {
                let engine = self.queue.slot().engine;
                report!("SDMA engine {engine} ignores a trap: TRAP_ENABLE is off");
            }
            (TRAP, _) => self
                .queue
                .interrupt(self.fabric, source::SDMA_TRAP, words[1].bits(27, 0)),
            (ATOMIC, _) => self.atomic()?,
            (SRBM_WRITE, _) if vm.is_privileged() => {
                self.write_register(words[1].bits(17, 0), words[2])
            }
            _ => return Err(Stall::BadPacket),
        }
        Ok(Status::Done)
    }

    fn transfer<'a>(
        &'a mut self,
        how: fn(Transfer<'a>, &[u32]) -> Result<bool, Stall>,
    ) -> Result<Status, Stall> {
        let finished = how(Transfer::new(self.fabric, self.queue, self.vm), self.words)?;
        Ok(if finished {
            Status::Done
        } else {
            Status::Unfinished
        })
    }

    fn write_register(&mut self, index: u32, value: u32) {
        self.fabric.post_write(PostedWrite {
            to: BarAddress {
                peer: None,
                bar: Bar::Registers,
                offset: 4 * u64::from(index),
            },
            data: value.to_le_bytes().into(),
        });
    }

    fn poll(&mut self) -> Result<Status, Stall> {
        const HDP_FLUSH: u32 = 26;
        const IN_MEMORY: u32 = 31;
        let words = self.words;
        let (header, reference, mask) = (words[0], words[3], words[4]);
        let function = header.bits(30, 28);
        let value = if header.bit(IN_MEMORY) {
            self.fabric.read_u32(self.vm, pair(words, 1) & !3)?
        } else if function == 0 && !header.bit(HDP_FLUSH) {
            // ROCr's way to flush the HDP.
            self.fabric.flush_hdp();
            return Ok(Status::Done);
        } else if !self.vm.is_privileged() {
            return Err(Stall::BadPacket);
        } else if let Some(value) = self.register {
            value
        } else {
            if header.bit(HDP_FLUSH) {
                self.write_register(words[2].bits(19, 2), reference);
            }
            return Ok(Status::NeedsRegister(words[1].bits(19, 2)));
        };
        let met = compare(function, value & mask, reference).ok_or(Stall::BadPacket)?;
        met.then_some(Status::Done).ok_or(Stall::Poll)
    }

    fn atomic(&mut self) -> Result<(), Stall> {
        const ADD_64: u32 = 47;
        if self.words[0].bits(31, 25) != ADD_64 {
            return Err(Stall::BadPacket);
        }
        let word = self.fabric.atomic(self.vm, pair(self.words, 1))?;
        word.fetch_add(pair(self.words, 3), Ordering::SeqCst);
        Ok(())
    }
}
