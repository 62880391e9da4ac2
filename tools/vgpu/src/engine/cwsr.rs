// SPDX-License-Identifier: GPL-2.0

//! Saves a queue's work in flight to the guest's memory, and restores it.
//!
//! The places are those of real hardware: the control stack ends CP_HQD_CNTL_STACK_SIZE bytes
//! into the page after the MQD, and the state goes into the context save area above the same
//! offset. The format is the model's own. A process can rewrite it, so nothing in it is trusted.

use super::dispatch::Dispatch;
use super::grid::{Grid, Span};
use super::waves::{slot_mask, Allocation, Completion, Waves, MAX_IN_FLIGHT, WAVE_SLOTS};
use crate::bits::{join, split, Bits};
use crate::chip::{COMPUTE_UNITS, PAGE_SIZE};
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use crate::report::report;
use vgpu_shader::{Program, Workgroup, SAVE_AREA_BYTES_PER_CU};

const MAGIC: u32 = u32::from_le_bytes(*b"vgpu");
/// The magic number, and the counts of packets, workgroups and bytes.
const RECORD_BYTES: u32 = 16;
/// Room for the packets in flight, and for an allocation in front of each workgroup.
const OVERHEAD: usize = MAX_IN_FLIGHT * 256 + WAVE_SLOTS as usize * 8;
const MAX_BYTES: usize = COMPUTE_UNITS as usize * SAVE_AREA_BYTES_PER_CU + OVERHEAD;

const HAS_DISPATCH: u32 = 0;
const HAS_COMPLETION: u32 = 1;
const RECLAIMS_SCRATCH: u32 = 2;

pub struct CwsrArea {
    stack_size: u32,
    /// Where the control stack's one record goes, in the driver's address space.
    record: u64,
    /// Where the state goes, in the queue's address space.
    state: u64,
    capacity: usize,
}

impl CwsrArea {
    /// Takes CP_MQD_BASE_ADDR, CP_HQD_CTX_SAVE_BASE_ADDR, its size and CP_HQD_CNTL_STACK_SIZE.
    pub fn new(mqd: u64, base: u64, size: u32, stack_size: u32) -> Self {
        let capacity = size.saturating_sub(stack_size) as usize;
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

    /// CP_HQD_CNTL_STACK_OFFSET and CP_HQD_WG_STATE_OFFSET while nothing is saved.
    pub fn empty(&self) -> [u32; 2] {
        [self.stack_size; 2]
    }

    /// Saves the work in flight, if there is any and that succeeds. Returns the two offsets.
    pub fn save(&self, fabric: &mut Fabric, vm: VmContext, waves: &Waves) -> Option<[u32; 2]> {
        if waves.in_flight().is_empty() || !waves.can_be_saved() {
            return None;
        }
        let state = encode(waves);
        if state.len() > self.capacity {
            report!("{} bytes of waves do not fit their save area", state.len());
            return None;
        }
        let (packets, workgroups) = (waves.in_flight().len(), waves.resident().count());
        let size = state.len() as u32;
        let record = [MAGIC, packets as u32, workgroups as u32, size];
        fabric.write(vm, self.state, &state).ok()?;
        fabric
            .write_dwords(VmContext::KERNEL, self.record, &record)
            .ok()?;
        fabric.counters().wave_saves += 1;
        Some([self.stack_size - RECORD_BYTES, self.stack_size + size])
    }

    /// Fills `waves`, which is new. Returns whether `stack_offset` said that there was saved work.
    pub fn restore(
        &self,
        fabric: &mut Fabric,
        vm: VmContext,
        stack_offset: u32,
        waves: &mut Waves,
    ) -> Result<bool, Stall> {
        if self.capacity == 0 || stack_offset >= self.stack_size {
            return Ok(false);
        }
        let record = fabric.read_dwords(VmContext::KERNEL, self.record, 4)?;
        if record[0] == MAGIC && record[3] as usize <= self.capacity {
            let mut state = vec![0; record[3] as usize];
            fabric.read(vm, self.state, &mut state)?;
            if decode(waves, record[1], record[2], &mut &state[..]).is_some() {
                return Ok(true);
            }
        }
        report!("the saved waves at {:#x} are corrupt", self.state);
        Err(Stall::BadPacket)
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
        checked,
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
            *checked,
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
    let [rsrc1, rsrc2, rsrc3, scratch_bytes_per_wave, scratch_waves, checked] = take(bytes)?;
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
        checked,
    })
}

fn encode(waves: &Waves) -> Vec<u8> {
    let mut out = Vec::new();
    for packet in waves.in_flight() {
        let reclaims = packet.completion.is_some_and(|done| done.reclaims_scratch);
        let flags = 0u32
            .with_bit(HAS_DISPATCH, packet.dispatch.is_some())
            .with_bit(HAS_COMPLETION, packet.completion.is_some())
            .with_bit(RECLAIMS_SCRATCH, reclaims);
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
    for (allocation, workgroup) in waves.resident() {
        let packet = allocation.packet as u32;
        put(&mut out, &[packet, allocation.slots.trailing_zeros()]);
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
        let allocation = Allocation {
            packet: packet.into(),
            slots: slot_mask(first_slot, workgroup.waves() as u32)?,
            save_bytes: before - bytes.len(),
        };
        waves.restore(allocation, workgroup)?;
    }
    Some(())
}
