// SPDX-License-Identifier: GPL-2.0

//! AQL packets.
//!
//! Packets retire in order. Only then is a header invalidated and the read index moved, so the
//! packets from `read_dispatch_id` up to CP_HQD_PQ_RPTR are exactly those in flight.

use super::packet::{opcode, opcode_of};
use super::signal::{self, AmdQueue, Error, Signal};
use crate::bits::{pair, split, Bits};
use crate::chip;
use crate::chip::regs::{CP_HQD_HQ_STATUS0, CP_HQD_PQ_RPTR_REPORT_ADDR};
use crate::engine::{Completion, Dispatch, Grid, Hqd, IndirectBuffer, Queue, TmpringSize};
use crate::engine::{DWORDS_PER_AQL_PACKET, MAX_IN_FLIGHT};
use crate::fabric::instruments::journal::Step;
use crate::fabric::{Fabric, Stall};
use crate::report::report;
use std::sync::atomic::Ordering;
use vgpu_check::{Launch, Session};
use vgpu_shader::Program;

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

/// In CP_HQD_HQ_STATUS0: waves learn their packet's index, for a debugger.
const TELLS_PACKET: u32 = 14;

const COMPLETION_SIGNAL: usize = 14;
/// A kernel that preloads arguments starts with this much code for firmware that cannot.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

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
        self.queue.read_index = self.fabric.read_u64(self.queue.vm, address)?;

        let packets = self
            .queue
            .waves
            .in_flight()
            .iter()
            .filter(|packet| packet.completion.is_some());
        let in_flight = packets.count() as u64;
        if !restored {
            let capacity = self.queue.ring.1 / DWORDS_PER_AQL_PACKET;
            let lost = self.queue.next_index().wrapping_sub(self.queue.read_index) % capacity;
            // A longer gap is no work of ours: the read index was written by someone else.
            if lost <= MAX_IN_FLIGHT as u64 {
                (0..lost).try_for_each(|_| self.release_packet())?;
            }
        }
        let next = self.queue.read_index.wrapping_add(in_flight);
        self.queue.rptr = next.wrapping_mul(DWORDS_PER_AQL_PACKET);
        Ok(())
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

        let address = packet_address(self.queue, self.queue.next_index());
        let header = self.fabric.read_u32(self.queue.vm, address)?;
        if header.bits(7, 0) == INVALID {
            return Err(Stall::Poll);
        }
        if header.bit(BARRIER_BIT) {
            self.queue.wait_for_idle()?;
        }
        let packet =
            self.fabric
                .read_dwords(self.queue.vm, address, DWORDS_PER_AQL_PACKET as usize)?;
        match (header.bits(7, 0), header.bits(23, 16)) {
            (KERNEL_DISPATCH, _) => return self.start_kernel(&packet),
            (BARRIER_AND, _) => {
                self.await_signals(&packet, true)?;
                self.check(|session, _| session.announce(packet[1], pair(&packet, 12)));
            }
            (BARRIER_OR, _) => self.await_signals(&packet, false)?,
            (VENDOR, VENDOR_BARRIER_VALUE) => self.await_value(&packet)?,
            (VENDOR, VENDOR_PM4_BUFFER) if opcode_of(packet[1]) == opcode::INDIRECT_BUFFER => {
                self.queue.wait_for_idle()?;
                let body = [packet[2], packet[3], packet[4]];
                self.queue.indirect = Some(IndirectBuffer::new(&body, self.queue.vm));
                return Ok(());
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
        self.pass_packet(&packet);
        Ok(())
    }

    /// Moves past a packet that has no work left but to retire.
    fn pass_packet(&mut self, packet: &[u32]) {
        self.check(|session, doorbell| session.start(doorbell, packet[0].bit(BARRIER_BIT)));
        let completion = completion(packet, &AmdQueue::read(self.fabric, self.hqd));
        self.queue.waves.begin(None, Some(completion));
        self.queue.rptr = self.queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
    }

    /// Moves past the packet whose PM4 buffer has ended.
    pub fn finish_vendor_packet(&mut self) -> Result<(), Stall> {
        self.queue.wait_for_idle()?;
        let address = packet_address(self.queue, self.queue.next_index());
        let packet =
            self.fabric
                .read_dwords(self.queue.vm, address, DWORDS_PER_AQL_PACKET as usize)?;
        self.pass_packet(&packet);
        self.queue.indirect = None;
        Ok(())
    }

    /// Has `tell` talk to the checker about this queue, if there is one.
    fn check<T>(&self, tell: impl FnOnce(&mut Session<'_>, u32) -> T) -> Option<T> {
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
        let descriptor = self.fabric.read_dwords(self.queue.vm, kernel, 16)?;
        // KERNARG_PRELOAD_SPEC, in dwords.
        let (length, offset) = (descriptor[14].bits(22, 16), descriptor[14].bits(31, 23));
        let arguments = pair(packet, 10).wrapping_add(4 * u64::from(offset));
        let preloaded = self
            .fabric
            .read_dwords(self.queue.vm, arguments, length as usize)?;
        let dispatch = decode_dispatch(self.queue, packet, &descriptor, &preloaded, &amd_queue);
        let mut dispatch = dispatch.map_err(|error| self.refuse(error))?;
        if self.hqd.get(CP_HQD_HQ_STATUS0).bit(TELLS_PACKET) {
            let packets = self.queue.ring.1 / DWORDS_PER_AQL_PACKET;
            dispatch.program.packet_index = (self.queue.next_index() % packets) as u32;
        }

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
        let mut completion = completion(packet, &amd_queue);
        completion.reclaims_scratch = private_bytes > 0 && amd_queue.uses_scratch_once();
        self.queue
            .begin_dispatch(self.fabric, dispatch, private_bytes, Some(completion));
        self.queue.rptr = self.queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
        Ok(())
    }

    /// Retires the oldest packet in flight, which is done.
    pub fn retire(&mut self) -> Result<(), Stall> {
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

fn completion(packet: &[u32], amd_queue: &AmdQueue) -> Completion {
    Completion {
        signal: pair(packet, COMPLETION_SIGNAL),
        started: if amd_queue.is_profiled() {
            chip::clock()
        } else {
            0
        },
        reclaims_scratch: false,
    }
}

fn decode_dispatch(
    queue: &Queue,
    packet: &[u32],
    descriptor: &[u32],
    preloaded: &[u32],
    amd_queue: &AmdQueue,
) -> Result<Dispatch, Error> {
    let group = [
        packet[1].bits(15, 0),
        packet[1].bits(31, 16),
        packet[2].bits(15, 0),
    ];
    if packet[0].bits(17, 16) == 0 || group.contains(&0) {
        return Err(Error::Dimensions);
    }
    let grid = Grid::of_items([packet[3], packet[4], packet[5]], group);
    let (private_bytes, lds_bytes, kernel) = (packet[6], packet[7], pair(packet, 8));

    // In the order of their enable bits in the kernel descriptor.
    let user_sgprs: [&[u32]; 7] = [
        &amd_queue.scratch_descriptor(),
        &split(packet_address(queue, queue.next_index())),
        &split(amd_queue.address),
        &packet[10..12],
        &split(queue.next_index()),
        &split(amd_queue.scratch_address()),
        &[private_bytes.wrapping_add(3) & !3],
    ];
    let enabled = (0..)
        .zip(user_sgprs)
        .filter(|&(bit, _)| descriptor[14].bit(bit));
    let mut values = enabled
        .flat_map(|(_, values)| values)
        .chain(preloaded)
        .copied();
    let prologue = if preloaded.is_empty() {
        0
    } else {
        PRELOAD_PROLOGUE_BYTES
    };

    let scratch = TmpringSize(amd_queue.tmpring_size());
    let mut program = Program {
        entry: kernel
            .wrapping_add(pair(descriptor, 4))
            .wrapping_add(prologue),
        rsrc1: descriptor[12],
        rsrc2: descriptor[13],
        rsrc3: descriptor[11],
        user_data: [(); 16].map(|()| values.next().unwrap_or(0)),
        scratch_bytes_per_wave: scratch.bytes_per_wave(),
        ..Program::default()
    };
    if values.next().is_some() {
        report!("a kernel preloads more arguments than its user SGPRs hold");
        return Err(Error::BadPacket);
    }
    program.set_lds_bytes(lds_bytes).map_err(Error::Launch)?;
    program.waves(group).map_err(Error::Launch)?;
    Ok(Dispatch {
        program,
        scratch_waves: if private_bytes > 0 {
            scratch.waves()
        } else {
            0
        },
        grid,
        checked: 0,
    })
}
