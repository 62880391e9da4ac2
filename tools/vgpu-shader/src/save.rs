// SPDX-License-Identifier: GPL-2.0

//! Saves a workgroup to bytes and restores it, for preemption in mid-wave.
//!
//! The format is the model's own, in little-endian words: a header, then for each wave its
//! hardware, scalar and vector registers, then the LDS.

use crate::launch::check_resources;
use crate::vreg::LANES;
use crate::wave::{sgpr, Layout, Wave, PC_MASK};
use crate::{LaunchError, Placement, Program, Workgroup};
use std::{array, fmt};

/// What user space provides in a context save area for each compute unit. Any one workgroup fits,
/// as does any set of up to 32 waves whose registers and LDS fit a compute unit.
pub const SAVE_AREA_BYTES_PER_CU: usize = 0x95000;

const MAGIC: u32 = u32::from_le_bytes(*b"wgrp");
const HEADER_WORDS: usize = 14;
const HARDWARE_WORDS: usize = 8;

/// The bytes do not describe a workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreError {
    /// They do not start with a workgroup's header.
    Header,
    /// They end too soon.
    Truncated,
    /// The workgroup would not fit a compute unit.
    Resources(LaunchError),
}

impl fmt::Display for RestoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header => f.write_str("the saved workgroup has no header"),
            Self::Truncated => f.write_str("the saved workgroup is cut short"),
            Self::Resources(error) => write!(f, "the saved workgroup is too large: {error}"),
        }
    }
}

impl std::error::Error for RestoreError {}

fn saved_bytes(waves: usize, layout: Layout, lds_bytes: usize) -> usize {
    let wave_words = HARDWARE_WORDS + sgpr::COUNT + LANES * layout.vgprs();
    4 * (HEADER_WORDS + waves * wave_words) + lds_bytes
}

impl Program {
    /// The bytes that [`Workgroup::save`] appends for a workgroup of `size` work-items.
    pub fn saved_bytes(&self, size: [u32; 3]) -> Result<usize, LaunchError> {
        Ok(saved_bytes(
            self.waves(size)?,
            self.layout(),
            self.lds_bytes(),
        ))
    }
}

impl Workgroup {
    /// The bytes that [`Workgroup::save`] appends.
    pub fn saved_bytes(&self) -> usize {
        saved_bytes(self.waves.len(), self.layout, self.lds.len())
    }

    /// Appends the whole state of the workgroup to `out`.
    pub fn save(&self, out: &mut Vec<u8>) {
        out.reserve(self.saved_bytes());
        let Placement {
            id,
            size,
            scratch_offset,
            compute_unit,
        } = self.placement;
        let [vgprs, accum_offset] = self.layout.granules().map(u32::from);
        put(
            out,
            &[
                MAGIC,
                self.waves.len() as u32,
                vgprs,
                accum_offset,
                self.lds.len() as u32,
            ],
        );
        put(
            out,
            &[self.next as u32, scratch_offset, compute_unit.into()],
        );
        put(out, &id);
        put(out, &size);
        for (wave, vgprs) in self
            .waves
            .iter()
            .zip(self.vgprs.chunks(self.layout.vgprs()))
        {
            put(
                out,
                &[
                    wave.pc as u32,
                    (wave.pc >> 32) as u32,
                    wave.scc.into(),
                    wave.mode,
                ],
            );
            put(
                out,
                &[wave.status, wave.trapsts, wave.ib_sts, wave.gws_round],
            );
            put(out, &wave.s[..sgpr::COUNT]);
            vgprs.iter().for_each(|register| put(out, &register.get()));
        }
        out.extend_from_slice(&self.lds);
    }

    /// Takes one saved workgroup off the front of `bytes`, which may hold anything.
    pub fn restore(bytes: &mut &[u8]) -> Result<Self, RestoreError> {
        let [MAGIC, waves, vgprs, accum_offset, lds_bytes] = take(bytes)? else {
            return Err(RestoreError::Header);
        };
        let (waves, lds_bytes) = (waves as usize, lds_bytes as usize);
        let layout = Layout::from_granules(vgprs as u8, accum_offset as u8);
        check_resources(waves, layout, lds_bytes).map_err(RestoreError::Resources)?;
        let [next, scratch_offset, compute_unit] = take(bytes)?;
        let (id, size) = (take(bytes)?, take(bytes)?);
        let placement = Placement {
            id,
            size,
            scratch_offset,
            compute_unit: compute_unit as u8,
        };

        let mut group = Self::blank(waves, layout, lds_bytes, placement);
        group.next = next as usize % waves;
        for (wave, vgprs) in group
            .waves
            .iter_mut()
            .zip(group.vgprs.chunks(layout.vgprs()))
        {
            let [pc_low, pc_high, scc, mode, status, trapsts, ib_sts, gws_round] = take(bytes)?;
            let pc = (u64::from(pc_low) | (u64::from(pc_high) << 32)) & PC_MASK;
            *wave = Wave {
                pc,
                scc: scc != 0,
                mode,
                status,
                trapsts,
                ib_sts,
                gws_round,
                in_step: true,
                ..Wave::NEW
            };
            wave.s[..sgpr::COUNT].copy_from_slice(&take::<{ sgpr::COUNT }>(bytes)?);
            for register in vgprs {
                register.set(take(bytes)?);
            }
        }
        group.lds.copy_from_slice(take_bytes(bytes, lds_bytes)?);
        Ok(group)
    }
}

fn put(out: &mut Vec<u8>, words: &[u32]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], RestoreError> {
    let (front, rest) = bytes
        .split_at_checked(count)
        .ok_or(RestoreError::Truncated)?;
    *bytes = rest;
    Ok(front)
}

fn take<const WORDS: usize>(bytes: &mut &[u8]) -> Result<[u32; WORDS], RestoreError> {
    let front = take_bytes(bytes, 4 * WORDS)?;
    Ok(array::from_fn(|word| {
        u32::from_le_bytes(array::from_fn(|byte| front[4 * word + byte]))
    }))
}
