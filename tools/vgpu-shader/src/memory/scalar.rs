// SPDX-License-Identifier: GPL-2.0

//! Scalar memory accesses.
//!
//! A step has the base address or descriptor in `scalar_src`, its data from `scalar_dst` on, and
//! offsets in the first source and in `immediate`.

use super::buffer::Descriptor;
use super::{AccessError, Space, Transfer};
use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::Access;
use std::sync::atomic::{fence, Ordering};

const MAX_BYTES: usize = 64;

/// The scalar offset counts units of `SCALE` bytes. `RETURNS` asks for an atomic's old value.
pub fn direct<const SCALE: u64, const RETURNS: bool>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let offset =
        (u64::from(m.scalar(step.src[0][0])) * SCALE).wrapping_add_signed(step.immediate.into());
    let address = m.wave.pair(step.scalar_src).wrapping_add(offset);
    let outcome = access(m, step, address & !3, step.transfer.bytes(), RETURNS);
    m.proceed(outcome)
}

pub fn buffer<const RETURNS: bool>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let Descriptor {
        base,
        stride,
        records,
        ..
    } = Descriptor::read(m.wave, step.scalar_src);
    let offset = u64::from(m.scalar(step.src[0][0]).wrapping_add_signed(step.immediate) & !3);
    let left = (u64::from(records) * u64::from(stride.max(1))).saturating_sub(offset) & !3;
    let in_range = left.min(step.transfer.bytes() as u64) as usize;
    let outcome = access(m, step, base.wrapping_add(offset) & !3, in_range, RETURNS);
    m.proceed(outcome)
}

/// Only the first `in_range` bytes are accessed; the rest read as zero.
#[inline(always)]
fn access(
    m: &mut Machine<'_>,
    step: &Step,
    address: u64,
    in_range: usize,
    returns: bool,
) -> Result<(), AccessError> {
    let length = step.transfer.bytes();
    let registers = &mut m.wave.s[usize::from(step.scalar_dst)..];
    let mut bytes = [0; MAX_BYTES];
    match step.transfer {
        Transfer::Load(_) => match m.global.direct(address, length, Access::Read) {
            Some(from) if in_range == length => {
                let to = &mut registers[..length / 4];
                // SAFETY: `direct` vouches for `length` bytes, which is the size of `to`.
                unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr().cast(), size_of_val(to)) };
                return Ok(());
            }
            _ => m.global.read(address, &mut bytes[..in_range])?,
        },
        Transfer::Store(_) => {
            for (to, from) in bytes[..length].chunks_exact_mut(4).zip(registers) {
                to.copy_from_slice(&from.to_le_bytes());
            }
            return m.global.write(address, &bytes[..in_range]);
        }
        Transfer::Atomic(operation, _) => {
            let join = |words: &[u32]| {
                words
                    .iter()
                    .rev()
                    .fold(0, |all, &word| (all << 32) | u64::from(word))
            };
            let (data, second) = registers[..length / 2].split_at(length / 4);
            let new = |old| super::atomic::apply(operation, length, old, join(data), join(second));
            if in_range == length {
                let cell = m.global.cell(address, length)?;
                bytes[..8].copy_from_slice(&m.global.update(cell, new).to_le_bytes());
            }
            if !returns {
                return Ok(());
            }
        }
    }
    for (to, from) in registers.iter_mut().zip(bytes[..length].chunks_exact(4)) {
        *to = u32::from_le_bytes([from[0], from[1], from[2], from[3]]);
    }
    Ok(())
}

/// Reads the constant-rate clock, or if `immediate` is set the shaders' own.
pub fn memtime(m: &mut Machine<'_>, step: &Step) -> Flow {
    let time = match step.immediate {
        0 => m.global.bus.clock(),
        _ => m.global.bus.shader_clock(),
    };
    m.wave.set_pair(step.scalar_dst, time);
    Flow::Next
}

/// The model has no data cache, so cache operations only order the accesses around them.
pub fn order(_: &mut Machine<'_>, _: &Step) -> Flow {
    fence(Ordering::SeqCst);
    Flow::Next
}
