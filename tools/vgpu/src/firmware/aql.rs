// SPDX-License-Identifier: GPL-2.0

//! AQL packets.
//!
//! Packets retire in order. Only then is a header invalidated and the read index moved, so the
//! packets from `read_dispatch_id` up to CP_HQD_PQ_RPTR are exactly those in flight.

mod dispatch;
mod follower;

use super::packet::{opcode, opcode_of};
use super::signal::{self, AmdQueue, Error, Signal};
use crate::bits::{pair, Bits};
use crate::chip::regs::CP_HQD_PQ_RPTR_REPORT_ADDR;
use crate::engine::{Completion, Hqd, IndirectBuffer, Ledger, Queue};
use crate::engine::{DWORDS_PER_AQL_PACKET, MAX_IN_FLIGHT};
use crate::fabric::instruments::journal::Step;
use crate::fabric::{Fabric, Stall};
use crate::report::report;
use std::sync::atomic::Ordering;
use vgpu_check::{Launch, Session};

const VENDOR: u32 = 0;
const INVALID: u32 = 1;
const KERNEL_DISPATCH: u32 = 2;
const BARRIER_AND: u32 = 3;
const BARRIER_OR: u32 = 5;
const BARRIER_BIT: u32 = 8;

const VENDOR_PM4_BUFFER: u32 = 1;
const VENDOR_BARRIER_VALUE: u32 = 2;

/// Requests to the runtime, in the queue's inactive signal.
const NEED_SCRATCH: u64 = 1;
const RECLAIM_SCRATCH: u64 = 512;

const COMPLETION_SIGNAL: usize = 14;

fn packet_address(queue: &Queue, index: u64) -> u64 {
    let (base, size) = queue.ring;
    base + index.wrapping_mul(DWORDS_PER_AQL_PACKET) % size * 4
}

/// All that an AQL packet may touch.
pub struct Aql<'a> {
    fabric: &'a mut Fabric,
    hqd: &'a mut Hqd,
    queue: &'a mut Queue,
}

impl<'a> Aql<'a> {
    pub fn new(fabric: &'a mut Fabric, hqd: &'a mut Hqd, queue: &'a mut Queue) -> Self {
        Self { fabric, hqd, queue }
    }

    /// Widens the read pointer to a packet index. Packets whose work was not saved are skipped.
    pub fn start(&mut self, restored: bool) -> Result<(), Stall> {
        let address = self.hqd.address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        self.queue.read_index = match self.leader()? {
            Some(ledger) if ledger.is_open == 0 => return Err(Stall::Poll),
            Some(ledger) => ledger.done[usize::from(self.queue.slot.xcc)],
            None => self.fabric.read_u64(self.queue.vm, address)?,
        };

        let packets = self
            .queue
            .waves
            .in_flight()
            .iter()
            .filter(|packet| packet.completion.is_some());
        let in_flight = packets.count() as u64;
        if !restored && !self.queue.follows() {
            let capacity = self.queue.ring.1 / DWORDS_PER_AQL_PACKET;
            let lost = self.queue.next_index().wrapping_sub(self.queue.read_index) % capacity;
            // A longer gap is no work of ours: the read index was written by someone else.
            if lost <= MAX_IN_FLIGHT as u64 {
                (0..lost).try_for_each(|_| self.release_packet())?;
            }
        }
        let next = self.queue.read_index.wrapping_add(in_flight);
        self.queue.rptr = next.wrapping_mul(DWORDS_PER_AQL_PACKET);
        let is_afresh = !restored && self.queue.indirect.is_none();
        self.tell_followers(|ledger| {
            ledger.is_open = 1;
            if is_afresh {
                ledger.done.fill(next);
            }
        })
    }

    /// Lets the followers go as far as this queue has, if it leads any.
    fn tell_followers(&mut self, more: impl FnOnce(&mut Ledger)) -> Result<(), Stall> {
        let Some(twins) = self.queue.twins.filter(|_| !self.queue.follows()) else {
            return Ok(());
        };
        let started = self.queue.next_index() + u64::from(self.queue.indirect.is_some());
        twins.update(self.fabric, |ledger| {
            ledger.started = started;
            more(ledger);
        })
    }

    /// Starts the packet at the head of the ring.
    pub fn step(&mut self) -> Result<(), Stall> {
        let lapped = self.queue.waves.in_flight().len() as u64 + 1
            >= self.queue.ring.1 / DWORDS_PER_AQL_PACKET;
        let reclaiming = self
            .queue
            .waves
            .in_flight()
            .back()
            .and_then(|packet| packet.completion);
        if lapped || reclaiming.is_some_and(|completion| completion.reclaims_scratch) {
            return Err(Stall::Sleep);
        }
        self.queue.waves.wait_for_room()?;
        if let Some(ledger) = self.leader()? {
            return self.follow(&ledger);
        }

        let address = packet_address(self.queue, self.queue.next_index());
        let header = self.fabric.read_u32(self.queue.vm, address)?;
        if header.bits(7, 0) == INVALID {
            return Err(Stall::Poll);
        }
        if header.bit(BARRIER_BIT) {
            self.queue.wait_for_idle()?;
        }
        let packet = self.next_packet()?;
        match (header.bits(7, 0), header.bits(23, 16)) {
            (KERNEL_DISPATCH, _) => return self.start_kernel(&packet),
            (BARRIER_AND, _) => {
                self.await_signals(&packet, true)?;
                self.check(|session, _| session.announce(packet[1], pair(&packet, 12)));
            }
            (BARRIER_OR, _) => self.await_signals(&packet, false)?,
            (VENDOR, VENDOR_BARRIER_VALUE) => self.await_value(&packet)?,
            (VENDOR, VENDOR_PM4_BUFFER) if opcode_of(packet[1]) == opcode::INDIRECT_BUFFER => {
                return self.start_buffer(&packet)
            }
            (VENDOR, format) => {
                report!("unknown AQL vendor packet, format {format}");
                return Err(self.refuse(Error::BadVendorPacket));
            }
            (kind, _) => {
                report!("unknown AQL packet, type {kind}");
                return Err(Stall::BadPacket);
            }
        }
        self.pass_packet(&packet)
    }

    fn next_packet(&mut self) -> Result<Vec<u32>, Stall> {
        let address = packet_address(self.queue, self.queue.next_index());
        (self.fabric).read_dwords(self.queue.vm, address, DWORDS_PER_AQL_PACKET as usize)
    }

    fn start_buffer(&mut self, packet: &[u32]) -> Result<(), Stall> {
        self.queue.wait_for_idle()?;
        let body = [packet[2], packet[3], packet[4]];
        self.queue.indirect = Some(IndirectBuffer::new(&body, self.queue.vm));
        self.tell_followers(|_| ())
    }

    /// Moves past a packet that has no work left but to retire.
    fn pass_packet(&mut self, packet: &[u32]) -> Result<(), Stall> {
        self.check(|session, doorbell| session.start(doorbell, packet[0].bit(BARRIER_BIT)));
        let amd_queue = AmdQueue::read(self.fabric, self.hqd);
        let completion = completion(self.fabric, packet, &amd_queue);
        self.queue.waves.begin(None, Some(completion));
        self.queue.rptr = self.queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
        self.tell_followers(|_| ())
    }

    /// Moves past the packet whose PM4 buffer has ended.
    pub fn finish_vendor_packet(&mut self) -> Result<(), Stall> {
        self.queue.wait_for_idle()?;
        let packet = self.next_packet()?;
        self.queue.indirect = None;
        self.pass_packet(&packet)
    }

    /// Has `tell` talk to the checker about this queue, if there is one. It knows nothing of twins.
    fn check<T>(&self, tell: impl FnOnce(&mut Session<'_>, u32) -> T) -> Option<T> {
        (!self.queue.follows()).then_some(())?;
        (self.fabric).check(self.queue.vm, |session| {
            tell(session, self.queue.doorbell())
        })
    }

    /// The queue has found `signal` as it wanted it.
    fn saw(&self, signal: u64) {
        self.check(|session, doorbell| session.wait(doorbell, signal.wrapping_add(signal::VALUE)));
    }

    fn refuse(&mut self, error: Error) -> Stall {
        signal::refuse_packet(self.fabric, self.hqd, error)
    }

    fn await_signals(&mut self, packet: &[u32], all: bool) -> Result<(), Stall> {
        let (mut satisfied, mut pending) = (false, false);
        for signal in (1..=5)
            .map(|i| pair(packet, 2 * i))
            .filter(|&signal| signal != 0)
        {
            match signal::value(self.fabric, self.queue.vm, signal)? {
                0 => {
                    self.saw(signal);
                    satisfied = true;
                }
                _ => pending = true,
            }
        }
        (!pending || satisfied && !all)
            .then_some(())
            .ok_or(Stall::Poll)
    }

    fn await_value(&mut self, packet: &[u32]) -> Result<(), Stall> {
        let signal = pair(packet, 2);
        if signal == 0 {
            return Ok(());
        }
        let value = signal::value(self.fabric, self.queue.vm, signal)? & pair(packet, 6) as i64;
        let reference = pair(packet, 4) as i64;
        let met = match packet[8] {
            0 => value == reference,
            1 => value != reference,
            2 => value < reference,
            3 => value >= reference,
            _ => return Err(self.refuse(Error::BadVendorPacket)),
        };
        met.then(|| self.saw(signal)).ok_or(Stall::Poll)
    }

    fn start_kernel(&mut self, packet: &[u32]) -> Result<(), Stall> {
        let (private_bytes, kernel) = (packet[6], pair(packet, 8));
        if kernel == 0 {
            return Err(self.refuse(Error::Code));
        }
        if private_bytes > 0 {
            // The runtime clears its signal last, so the scratch fields are read after it.
            let signal = AmdQueue::read(self.fabric, self.hqd).inactive_signal();
            if signal != 0 && signal::value(self.fabric, self.queue.vm, signal)? != 0 {
                return Err(Stall::Poll);
            }
        }
        let amd_queue = AmdQueue::read(self.fabric, self.hqd);
        let mut dispatch = self.read_dispatch(packet, &amd_queue)?;
        if private_bytes > 0 {
            let waves = dispatch.program.waves(dispatch.grid.full).unwrap_or(0) as u32;
            if private_bytes > amd_queue.scratch_bytes_per_lane() || waves > dispatch.scratch_waves
            {
                // The runtime looks for the packet at the read index.
                self.queue.wait_for_idle()?;
                signal::tell_runtime(self.fabric, self.hqd, NEED_SCRATCH)?;
                return Err(Stall::Poll);
            }
        }
        let launch = Launch {
            program: dispatch.program,
            lds_bytes: packet[7],
            private_bytes,
            scratch: pair(&amd_queue.scratch_descriptor(), 0),
        };
        let is_barrier = packet[0].bit(BARRIER_BIT);
        let checked =
            self.check(|session, doorbell| session.dispatch(doorbell, is_barrier, launch));
        dispatch.checked = checked.unwrap_or(0);
        let mut completion = completion(self.fabric, packet, &amd_queue);
        completion.reclaims_scratch = private_bytes > 0 && amd_queue.uses_scratch_once();
        let place = self.queue.next_index() as usize % MAX_IN_FLIGHT;
        self.queue
            .begin_dispatch(self.fabric, dispatch, private_bytes, Some(completion));
        self.queue.rptr = self.queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
        self.tell_followers(|ledger| ledger.checked[place] = dispatch.checked)
    }

    /// Whether the oldest packet in flight is done, in each XCC that this queue speaks for.
    pub fn can_retire(&mut self) -> bool {
        if !self.queue.waves.oldest_is_done() {
            return false;
        }
        let is_packet = self.queue.waves.in_flight()[0].completion.is_some();
        let Some(twins) = self
            .queue
            .twins
            .filter(|_| is_packet && !self.queue.follows())
        else {
            return true;
        };
        let followers = 1..self.fabric.shape.xccs as usize;
        let has_passed = |done: &u64| done.wrapping_sub(self.queue.read_index) as i64 > 0;
        (twins.read(self.fabric)).is_ok_and(|ledger| ledger.done[followers].iter().all(has_passed))
    }

    /// Retires the oldest packet in flight, which is done.
    pub fn retire(&mut self) -> Result<(), Stall> {
        if self.queue.follows() {
            return self.finish_share();
        }
        let oldest = self.queue.waves.in_flight().front();
        let completion = oldest.and_then(|packet| packet.completion);
        let address = completion.map_or(0, |completion| completion.signal);
        let signal = Signal::open(self.fabric, self.queue.vm, address)?;
        if oldest.is_some_and(|packet| packet.dispatch.is_some()) {
            self.queue
                .log(self.fabric, self.queue.read_index, Step::End);
        }
        self.check(|session, doorbell| {
            let dispatch = oldest.and_then(|packet| packet.dispatch.as_ref());
            dispatch.inspect(|dispatch| session.retire(dispatch.lock().checked));
            if address != 0 {
                session.signal(doorbell, address.wrapping_add(signal::VALUE));
            }
        });
        let Some(completion) = completion else {
            self.queue.waves.retire();
            return Ok(());
        };
        signal::stamp(self.fabric, self.queue.vm, completion)?;
        if completion.reclaims_scratch {
            signal::tell_runtime(self.fabric, self.hqd, RECLAIM_SCRATCH)?;
        }
        self.release_packet()?;
        self.queue.waves.retire();

        let Some(signal) = signal else { return Ok(()) };
        signal.value.fetch_sub(1, Ordering::SeqCst);
        signal.wake(self.fabric, self.hqd)
    }

    /// Gives the ring slot at the read index back to the producers.
    fn release_packet(&mut self) -> Result<(), Stall> {
        let header = (INVALID as u16).to_le_bytes();
        self.fabric.write(
            self.queue.vm,
            packet_address(self.queue, self.queue.read_index),
            &header,
        )?;
        let address = self.hqd.address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        let next = self.queue.read_index.wrapping_add(1);
        self.fabric.write_u64(self.queue.vm, address, next)?;
        self.queue.read_index = next;
        Ok(())
    }
}

fn completion(fabric: &Fabric, packet: &[u32], amd_queue: &AmdQueue) -> Completion {
    Completion {
        signal: pair(packet, COMPLETION_SIGNAL),
        started: if amd_queue.is_profiled() {
            fabric.clock()
        } else {
            0
        },
        reclaims_scratch: false,
    }
}
