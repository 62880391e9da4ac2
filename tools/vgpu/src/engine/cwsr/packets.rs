// SPDX-License-Identifier: GPL-2.0

//! A queue's packets in flight, as dwords. Firmware's format for them is not public.

use crate::bits::{join, split, Bits};
use crate::engine::dispatch::Dispatch;
use crate::engine::grid::{Grid, Span, MAX_RETURNED};
use crate::engine::waves::{Completion, Waves, MAX_IN_FLIGHT};
use vgpu_isa::Isa;
use vgpu_shader::Program;

/// For each packet: its flags, its program, its grid, its returned spans and its completion.
pub const MAX_DWORDS: u32 = MAX_IN_FLIGHT as u32 * (1 + 27 + 16 + 4 * MAX_RETURNED as u32 + 4);

const HAS_DISPATCH: u32 = 0;
const HAS_COMPLETION: u32 = 1;
const RECLAIMS_SCRATCH: u32 = 2;

fn take<const N: usize>(words: &mut &[u32]) -> Option<[u32; N]> {
    let (first, rest) = words.split_first_chunk()?;
    *words = rest;
    Some(*first)
}

fn take_u64(words: &mut &[u32]) -> Option<u64> {
    take(words).map(|[low, high]| join(low, high))
}

fn put_dispatch(out: &mut Vec<u32>, dispatch: &Dispatch) {
    let Dispatch { program, grid, .. } = dispatch;
    out.extend([program.rsrc1, program.rsrc2, program.rsrc3]);
    out.extend([program.scratch_bytes_per_wave, program.packet_index]);
    out.extend([dispatch.scratch_waves, dispatch.checked]);
    out.extend(
        [program.entry, program.scratch_base]
            .map(split)
            .as_flattened(),
    );
    out.extend(program.user_data);
    out.extend([grid.full, grid.last, grid.start, grid.end, grid.next].as_flattened());
    out.push(grid.stride);
    for Span { first, count } in grid.returned {
        out.extend(first.into_iter().chain([count]));
    }
}

fn take_dispatch(isa: Isa, words: &mut &[u32]) -> Option<Dispatch> {
    let [rsrc1, rsrc2, rsrc3, scratch_bytes_per_wave, packet_index] = take(words)?;
    let [scratch_waves, checked] = take(words)?;
    let program = Program {
        isa,
        entry: take_u64(words)?,
        scratch_base: take_u64(words)?,
        user_data: take(words)?,
        rsrc1,
        rsrc2,
        rsrc3,
        scratch_bytes_per_wave,
        packet_index,
        debug_control: 0,
    };
    let mut grid = Grid {
        full: take(words)?,
        last: take(words)?,
        start: take(words)?,
        end: take(words)?,
        next: take(words)?,
        stride: take(words).filter(|&[stride]| stride != 0)?[0],
        returned: Default::default(),
        kept: 0,
    };
    for span in &mut grid.returned {
        (span.first, [span.count]) = (take(words)?, take(words)?);
    }
    program.waves(grid.full).ok()?;
    Some(Dispatch {
        program,
        scratch_waves,
        grid,
        checked,
    })
}

pub fn encode(waves: &Waves) -> Vec<u32> {
    let mut out = Vec::new();
    for packet in waves.in_flight() {
        let reclaims = packet.completion.is_some_and(|done| done.reclaims_scratch);
        let flags = 0u32
            .with_bit(HAS_DISPATCH, packet.dispatch.is_some())
            .with_bit(HAS_COMPLETION, packet.completion.is_some())
            .with_bit(RECLAIMS_SCRATCH, reclaims);
        out.push(flags);
        if let Some(dispatch) = &packet.dispatch {
            put_dispatch(&mut out, &dispatch.lock());
        }
        if let Some(done) = packet.completion {
            out.extend([split(done.signal), split(done.started)].as_flattened());
        }
    }
    out
}

/// Begins the packets in `waves`, which is new.
pub fn decode(isa: Isa, waves: &mut Waves, mut words: &[u32]) -> Option<()> {
    while let Some([flags]) = take(&mut words) {
        waves.wait_for_room().ok()?;
        let dispatch = match flags.bit(HAS_DISPATCH) {
            true => Some(take_dispatch(isa, &mut words)?),
            false => None,
        };
        let completion = match flags.bit(HAS_COMPLETION) {
            true => Some(Completion {
                signal: take_u64(&mut words)?,
                started: take_u64(&mut words)?,
                reclaims_scratch: flags.bit(RECLAIMS_SCRATCH),
            }),
            false => None,
        };
        waves.begin(dispatch, completion);
    }
    Some(())
}
