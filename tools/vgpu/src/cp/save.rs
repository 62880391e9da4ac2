// SPDX-License-Identifier: GPL-2.0

//! Saves a queue's work in flight to the guest's memory, and restores it.
//!
//! The places are those of real hardware: the control stack ends CP_HQD_CNTL_STACK_SIZE bytes
//! into the page after the MQD, and the state goes into the context save area above the same
//! offset. The format is the model's own. A process can rewrite it, so nothing in it is trusted.

use super::dispatch::Dispatch;
use super::grid::{Grid, Span};
use super::hqd::Hqd;
use super::queue::Queue;
use super::signal::Completion;
use super::waves::{slot_mask, Lease, Waves, MAX_IN_FLIGHT, WAVE_SLOTS};
use crate::bits::{join, split, Bits};
use crate::chip::{COMPUTE_UNITS, PAGE_SIZE};
use crate::gpu::{Gpu, Stall};
use crate::memory::Space;
use crate::regs::*;
use crate::report::report;
use vgpu_shader::{Program, Workgroup, SAVE_AREA_BYTES_PER_CU};

const MAGIC: u32 = u32::from_le_bytes(*b"vgpu");
/// The magic number, and the counts of packets, workgroups and bytes.
const RECORD_BYTES: u32 = 16;
/// Room for the packets in flight, and for a lease in front of each workgroup.
const OVERHEAD: usize = MAX_IN_FLIGHT * 256 + WAVE_SLOTS as usize * 8;
const MAX_BYTES: usize = COMPUTE_UNITS as usize * SAVE_AREA_BYTES_PER_CU + OVERHEAD;

const HAS_DISPATCH: u32 = 0;
const HAS_COMPLETION: u32 = 1;
const RECLAIMS_SCRATCH: u32 = 2;

pub struct SaveArea {
    stack_size: u32,
    /// Where the control stack's one record goes, in the driver's address space.
    record: u64,
    /// Where the state goes, in the queue's address space.
    state: u64,
    capacity: usize,
}

impl SaveArea {
    pub fn of(hqd: &Hqd) -> Self {
        let stack_size = hqd.get(CP_HQD_CNTL_STACK_SIZE);
        let mqd = hqd.address(CP_MQD_BASE_ADDR);
        let base = hqd.address(CP_HQD_CTX_SAVE_BASE_ADDR_LO);
        let capacity = hqd.get(CP_HQD_CTX_SAVE_SIZE).saturating_sub(stack_size) as usize;
        let exists = mqd != 0 && base != 0 && stack_size >= RECORD_BYTES;
        Self {
            stack_size,
            record: mqd + PAGE_SIZE + u64::from(stack_size.saturating_sub(RECORD_BYTES)),
            state: base + u64::from(stack_size),
            capacity: if exists { capacity.min(MAX_BYTES) } else { 0 },
        }
    }

    pub fn room_for_workgroups(&self) -> usize {
        self.capacity.saturating_sub(OVERHEAD)
    }
}

fn put(out: &mut Vec<u8>, words: &[u32]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u32; N]> {
    let mut words = [0; N];
    for word in &mut words {
        let (first, rest) = bytes.split_first_chunk()?;
        (*word, *bytes) = (u32::from_le_bytes(*first), rest);
    }
    Some(words)
}

fn take_u64(bytes: &mut &[u8]) -> Option<u64> {
    take(bytes).map(|[low, high]| join(low, high))
}

fn put_dispatch(
    out: &mut Vec<u8>,
    Dispatch {
        program: p,
        scratch_waves,
        grid,
    }: &Dispatch,
) {
    put(
        out,
        &[
            p.rsrc1,
            p.rsrc2,
            p.rsrc3,
            p.scratch_bytes_per_wave,
            *scratch_waves,
        ],
    );
    put(out, &split(p.entry));
    put(out, &p.user_data);
    put(
        out,
        [grid.full, grid.last, grid.start, grid.end, grid.next].as_flattened(),
    );
    for Span { first, count } in grid.returned {
        put(out, &first);
        put(out, &[count]);
    }
}

fn take_dispatch(bytes: &mut &[u8]) -> Option<Dispatch> {
    let [rsrc1, rsrc2, rsrc3, scratch_bytes_per_wave, scratch_waves] = take(bytes)?;
    let program = Program {
        entry: take_u64(bytes)?,
        user_data: take(bytes)?,
        rsrc1,
        rsrc2,
        rsrc3,
        scratch_bytes_per_wave,
    };
    let mut grid = Grid {
        full: take(bytes)?,
        last: take(bytes)?,
        start: take(bytes)?,
        end: take(bytes)?,
        next: take(bytes)?,
        returned: Default::default(),
    };
    for span in &mut grid.returned {
        (span.first, [span.count]) = (take(bytes)?, take(bytes)?);
    }
    program.waves(grid.full).ok()?;
    Some(Dispatch {
        program,
        scratch_waves,
        grid,
    })
}

fn encode(waves: &Waves) -> Vec<u8> {
    let mut out = Vec::new();
    for packet in &waves.in_flight {
        let reclaims = packet.completion.is_some_and(|done| done.reclaims_scratch);
        let flags = u32::from(packet.dispatch.is_some()) << HAS_DISPATCH
            | u32::from(packet.completion.is_some()) << HAS_COMPLETION
            | u32::from(reclaims) << RECLAIMS_SCRATCH;
        put(&mut out, &[flags]);
        if let Some(dispatch) = &packet.dispatch {
            put_dispatch(&mut out, &dispatch.lock());
        }
        if let Some(done) = packet.completion {
            put(
                &mut out,
                [split(done.signal), split(done.started)].as_flattened(),
            );
        }
    }
    for (lease, workgroup) in waves.ready.iter().chain(&waves.halted) {
        let packet = (lease.packet - waves.retired) as u32;
        put(&mut out, &[packet, lease.slots.trailing_zeros()]);
        workgroup.save(&mut out);
    }
    out
}

/// Fills `waves`, which is new.
fn decode(waves: &mut Waves, packets: u32, workgroups: u32, bytes: &mut &[u8]) -> Option<()> {
    for _ in 0..packets {
        waves.wait_for_room().ok()?;
        let [flags] = take(bytes)?;
        let dispatch = match flags.bit(HAS_DISPATCH) {
            true => Some(take_dispatch(bytes)?),
            false => None,
        };
        let completion = match flags.bit(HAS_COMPLETION) {
            true => Some(Completion {
                signal: take_u64(bytes)?,
                started: take_u64(bytes)?,
                reclaims_scratch: flags.bit(RECLAIMS_SCRATCH),
            }),
            false => None,
        };
        waves.begin(dispatch, completion);
    }
    for _ in 0..workgroups {
        let [packet, first_slot] = take(bytes)?;
        let before = bytes.len();
        let workgroup = Workgroup::restore(bytes).ok()?;
        let lease = Lease {
            packet: packet.into(),
            slots: slot_mask(first_slot, workgroup.waves() as u32)?,
            save_bytes: before - bytes.len(),
        };
        waves.admit(lease)?;
        waves.ready.push_back((lease, workgroup));
    }
    Some(())
}

impl Gpu {
    /// Marks the save area empty, and then, if told to `keep` the work in flight, fills it.
    pub(super) fn save_waves(&mut self, queue: &Queue, keep: bool) -> Result<(), Stall> {
        let (hqd, waves) = (&mut self.cp[queue.slot], &queue.waves);
        let area = SaveArea::of(hqd);
        hqd.set(CP_HQD_CNTL_STACK_OFFSET, area.stack_size);
        hqd.set(CP_HQD_WG_STATE_OFFSET, area.stack_size);
        if !keep || waves.in_flight.is_empty() || !waves.can_be_saved() {
            return Ok(());
        }

        let state = encode(waves);
        if state.len() > area.capacity {
            report!("{} bytes of waves do not fit their save area", state.len());
            return Err(Stall::Fault);
        }
        let workgroups = waves.ready.len() + waves.halted.len();
        let size = state.len() as u32;
        let record = [MAGIC, waves.in_flight.len() as u32, workgroups as u32, size];
        self.write(queue.space, area.state, &state)?;
        self.write_dwords(Space::KERNEL, area.record, &record)?;

        self.counters.wave_saves += 1;
        let hqd = &mut self.cp[queue.slot];
        hqd.set(CP_HQD_CNTL_STACK_OFFSET, area.stack_size - RECORD_BYTES);
        hqd.set(CP_HQD_WG_STATE_OFFSET, area.stack_size + size);
        Ok(())
    }

    /// Returns whether there was saved work.
    pub(super) fn restore_waves(&mut self, queue: &mut Queue) -> Result<bool, Stall> {
        let hqd = &self.cp[queue.slot];
        let area = SaveArea::of(hqd);
        if area.capacity == 0 || hqd.get(CP_HQD_CNTL_STACK_OFFSET) >= area.stack_size {
            return Ok(false);
        }
        let record = self.read_dwords(Space::KERNEL, area.record, 4)?;
        if record[0] == MAGIC && record[3] as usize <= area.capacity {
            let mut state = vec![0; record[3] as usize];
            self.read(queue.space, area.state, &mut state)?;
            if decode(&mut queue.waves, record[1], record[2], &mut &state[..]).is_some() {
                return Ok(true);
            }
        }
        report!("the saved waves at {:#x} are corrupt", area.state);
        Err(Stall::BadPacket)
    }
}
