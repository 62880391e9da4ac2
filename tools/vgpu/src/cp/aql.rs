// SPDX-License-Identifier: GPL-2.0

//! AQL packets.
//!
//! Packets retire in order. Only then is a header invalidated and the read index moved, so the
//! packets from `read_dispatch_id` up to CP_HQD_PQ_RPTR are exactly those in flight.

use super::dispatch::{Dispatch, ScratchRing};
use super::grid::Grid;
use super::hqd::DWORDS_PER_AQL_PACKET;
use super::indirect::Indirect;
use super::pm4::{opcode, opcode_of};
use super::queue::Queue;
use super::signal::{AmdQueue, Completion, Error};
use super::waves::MAX_IN_FLIGHT;
use crate::bits::{pair, split, Bits};
use crate::chip;
use crate::gpu::{Gpu, Stall};
use crate::journal::Step;
use crate::regs::CP_HQD_PQ_RPTR_REPORT_ADDR;
use crate::report::report;
use std::sync::atomic::Ordering;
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

const COMPLETION_SIGNAL: usize = 14;
/// A kernel that preloads arguments starts with this much code for firmware that cannot.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

impl Queue {
    pub(super) fn next_index(&self) -> u64 {
        self.rptr / DWORDS_PER_AQL_PACKET
    }

    fn packet_address(&self, index: u64) -> u64 {
        let (base, size) = self.ring;
        base + index.wrapping_mul(DWORDS_PER_AQL_PACKET) % size * 4
    }
}

impl Gpu {
    /// Widens the read pointer to a packet index. Packets whose work was not saved are skipped.
    pub(super) fn start_aql(&mut self, queue: &mut Queue, restored: bool) -> Result<(), Stall> {
        let address = self.cp[queue.slot].address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        queue.read_index = self.read_u64(queue.space, address)?;

        let packets = queue
            .waves
            .in_flight
            .iter()
            .filter(|packet| packet.completion.is_some());
        let in_flight = packets.count() as u64;
        if !restored {
            let capacity = queue.ring.1 / DWORDS_PER_AQL_PACKET;
            let lost = queue.next_index().wrapping_sub(queue.read_index) % capacity;
            // A longer gap is no work of ours: the read index was written by someone else.
            if lost <= MAX_IN_FLIGHT as u64 {
                (0..lost).try_for_each(|_| self.release_packet(queue))?;
            }
        }
        let next = queue.read_index.wrapping_add(in_flight);
        queue.rptr = next.wrapping_mul(DWORDS_PER_AQL_PACKET);
        Ok(())
    }

    /// Starts the packet at the head of the ring.
    pub(super) fn step_aql(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        let lapped = queue.waves.in_flight.len() as u64 + 1 >= queue.ring.1 / DWORDS_PER_AQL_PACKET;
        let reclaiming = queue
            .waves
            .in_flight
            .back()
            .and_then(|packet| packet.completion);
        if lapped || reclaiming.is_some_and(|completion| completion.reclaims_scratch) {
            return Err(Stall::Sleep);
        }
        queue.waves.wait_for_room()?;

        let address = queue.packet_address(queue.next_index());
        let header = self.read_u32(queue.space, address)?;
        if header.bits(7, 0) == INVALID {
            return Err(Stall::Poll);
        }
        if header.bit(BARRIER_BIT) {
            queue.wait_for_idle()?;
        }
        let packet = self.read_dwords(queue.space, address, DWORDS_PER_AQL_PACKET as usize)?;
        match (header.bits(7, 0), header.bits(23, 16)) {
            (KERNEL_DISPATCH, _) => return self.start_kernel(queue, &packet),
            (BARRIER_AND, _) => self.await_signals(queue, &packet, true)?,
            (BARRIER_OR, _) => self.await_signals(queue, &packet, false)?,
            (VENDOR, VENDOR_BARRIER_VALUE) => self.await_value(queue, &packet)?,
            (VENDOR, VENDOR_PM4_BUFFER) if opcode_of(packet[1]) == opcode::INDIRECT_BUFFER => {
                queue.wait_for_idle()?;
                let body = [packet[2], packet[3], packet[4]];
                queue.indirect = Some(Indirect::new(&body, queue.space));
                return Ok(());
            }
            (VENDOR, format) => {
                report!("unknown AQL vendor packet, format {format}");
                return Err(self.refuse_packet(queue.slot, Error::BadVendorPacket));
            }
            (kind, _) => {
                report!("unknown AQL packet, type {kind}");
                return Err(Stall::BadPacket);
            }
        }
        self.pass_packet(queue, &packet);
        Ok(())
    }

    /// Moves past a packet that has no work left but to retire.
    fn pass_packet(&mut self, queue: &mut Queue, packet: &[u32]) {
        let completion = completion(packet, &self.amd_queue(queue.slot));
        queue.waves.begin(None, Some(completion));
        queue.rptr = queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
    }

    /// Moves past the packet whose PM4 buffer has ended.
    pub(super) fn finish_vendor_packet(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        queue.wait_for_idle()?;
        let address = queue.packet_address(queue.next_index());
        let packet = self.read_dwords(queue.space, address, DWORDS_PER_AQL_PACKET as usize)?;
        self.pass_packet(queue, &packet);
        Ok(())
    }

    fn await_signals(&mut self, queue: &Queue, packet: &[u32], all: bool) -> Result<(), Stall> {
        let (mut satisfied, mut pending) = (false, false);
        for signal in (1..=5)
            .map(|i| pair(packet, 2 * i))
            .filter(|&signal| signal != 0)
        {
            match self.signal_value(queue.space, signal)? {
                0 => satisfied = true,
                _ => pending = true,
            }
        }
        (!pending || satisfied && !all)
            .then_some(())
            .ok_or(Stall::Poll)
    }

    fn await_value(&mut self, queue: &Queue, packet: &[u32]) -> Result<(), Stall> {
        let signal = pair(packet, 2);
        if signal == 0 {
            return Ok(());
        }
        let value = self.signal_value(queue.space, signal)? & pair(packet, 6) as i64;
        let reference = pair(packet, 4) as i64;
        let met = match packet[8] {
            0 => value == reference,
            1 => value != reference,
            2 => value < reference,
            3 => value >= reference,
            _ => return Err(self.refuse_packet(queue.slot, Error::BadVendorPacket)),
        };
        met.then_some(()).ok_or(Stall::Poll)
    }

    fn start_kernel(&mut self, queue: &mut Queue, packet: &[u32]) -> Result<(), Stall> {
        let (private_bytes, kernel) = (packet[6], pair(packet, 8));
        if kernel == 0 {
            return Err(self.refuse_packet(queue.slot, Error::Code));
        }
        if private_bytes > 0 {
            // The runtime clears its signal last, so the scratch fields are read after it.
            let signal = self.amd_queue(queue.slot).inactive_signal();
            if signal != 0 && self.signal_value(queue.space, signal)? != 0 {
                return Err(Stall::Poll);
            }
        }
        let amd_queue = self.amd_queue(queue.slot);
        let descriptor = self.read_dwords(queue.space, kernel, 16)?;
        // KERNARG_PRELOAD_SPEC, in dwords.
        let (length, offset) = (descriptor[14].bits(22, 16), descriptor[14].bits(31, 23));
        let arguments = pair(packet, 10).wrapping_add(4 * u64::from(offset));
        let preloaded = self.read_dwords(queue.space, arguments, length as usize)?;
        let dispatch = decode_dispatch(queue, packet, &descriptor, &preloaded, &amd_queue);
        let dispatch = dispatch.map_err(|error| self.refuse_packet(queue.slot, error))?;

        if private_bytes > 0 {
            let waves = dispatch.program.waves(dispatch.grid.full).unwrap_or(0) as u32;
            if private_bytes > amd_queue.scratch_bytes_per_lane() || waves > dispatch.scratch_waves
            {
                // The runtime looks for the packet at the read index.
                queue.wait_for_idle()?;
                self.tell_runtime(queue.slot, NEED_SCRATCH)?;
                return Err(Stall::Poll);
            }
        }
        let mut completion = completion(packet, &amd_queue);
        completion.reclaims_scratch = private_bytes > 0 && amd_queue.uses_scratch_once();
        self.begin_dispatch(queue, dispatch, Some(completion));
        queue.rptr = queue.rptr.wrapping_add(DWORDS_PER_AQL_PACKET);
        Ok(())
    }

    /// Retires the oldest packet in flight, which is done.
    pub(super) fn retire(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        let oldest = queue.waves.in_flight.front();
        if oldest.is_some_and(|packet| packet.dispatch.is_some()) {
            self.log_packet(queue, queue.read_index, Step::End);
        }
        let Some(completion) = oldest.and_then(|packet| packet.completion) else {
            queue.waves.retire();
            return Ok(());
        };
        let signal = self.open_signal(queue.space, completion.signal)?;
        self.stamp_signal(queue.space, completion)?;
        if completion.reclaims_scratch {
            self.tell_runtime(queue.slot, RECLAIM_SCRATCH)?;
        }
        self.release_packet(queue)?;
        queue.waves.retire();

        let Some(signal) = signal else { return Ok(()) };
        signal.value.fetch_sub(1, Ordering::SeqCst);
        self.wake_signal(queue.slot, &signal)
    }

    /// Gives the ring slot at the read index back to the producers.
    fn release_packet(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        let header = (INVALID as u16).to_le_bytes();
        self.write(queue.space, queue.packet_address(queue.read_index), &header)?;
        let address = self.cp[queue.slot].address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        let next = queue.read_index.wrapping_add(1);
        self.write_u64(queue.space, address, next)?;
        queue.read_index = next;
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
        &split(queue.packet_address(queue.next_index())),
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

    let scratch = ScratchRing(amd_queue.tmpring_size());
    let mut program = Program {
        entry: kernel
            .wrapping_add(pair(descriptor, 4))
            .wrapping_add(prologue),
        rsrc1: descriptor[12],
        rsrc2: descriptor[13],
        rsrc3: descriptor[11],
        user_data: [(); 16].map(|()| values.next().unwrap_or(0)),
        scratch_bytes_per_wave: scratch.bytes_per_wave(),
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
    })
}
