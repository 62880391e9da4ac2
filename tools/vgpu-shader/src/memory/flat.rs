// SPDX-License-Identifier: GPL-2.0

//! Flat, global and scratch accesses. The address is the first source plus the scalar third one
//! plus `immediate`.

use super::segment::Addressing;
use super::transfer::{from_registers, to_registers, Addresses, Bytes, Request};
use super::{AccessError, Global, Space, Transfer};
use crate::machine::{temp, Flow, Machine};
use crate::step::Step;
use crate::vreg::{lanes_in, mask_where, LANES};
use crate::wave::sgpr;
use std::array;

#[inline(always)]
fn addresses<'a>(m: &Machine<'a>, step: &Step) -> Addresses<'a> {
    Addresses {
        base: m
            .scalar_pair(step.src[2])
            .wrapping_add_signed(step.immediate.into()),
        low: m.register(step.src[0][0].vector),
        high: m.register(step.src[0][1].vector),
        lanes: m.wave.exec(),
    }
}

pub(super) struct GlobalAddress;

impl Addressing for GlobalAddress {
    type Space<'a> = Global<'a>;

    #[inline(always)]
    fn space<'m, 'a>(m: &'m mut Machine<'a>) -> &'m mut Global<'a> {
        &mut m.global
    }

    #[inline(always)]
    fn plain<'a>(m: &Machine<'a>, step: &Step, _: usize) -> Option<Addresses<'a>> {
        Some(addresses(m, step))
    }
}

/// The address before the offset is added decides between LDS, scratch and global memory.
pub(super) struct FlatAddress;

impl Addressing for FlatAddress {
    type Space<'a> = Global<'a>;

    #[inline(always)]
    fn space<'m, 'a>(m: &'m mut Machine<'a>) -> &'m mut Global<'a> {
        &mut m.global
    }

    #[inline(always)]
    fn plain<'a>(m: &Machine<'a>, step: &Step, _: usize) -> Option<Addresses<'a>> {
        let (at, [shared, private]) = (addresses(m, step), apertures(m));
        let mut elsewhere = 0;
        for high in at.high.lanes() {
            elsewhere |= u32::from(high.get() == shared) | u32::from(high.get() == private);
        }
        (elsewhere == 0).then_some(at)
    }

    fn general(m: &mut Machine<'_>, step: &Step) -> Flow {
        by_aperture(m, step)
    }
}

/// The high words of the addresses of the LDS and of scratch memory.
#[inline(always)]
fn apertures(m: &Machine<'_>) -> [u32; 2] {
    [
        m.wave.get(sgpr::APERTURES + 1),
        m.wave.get(sgpr::APERTURES + 5),
    ]
}

pub fn scratch(m: &mut Machine<'_>, step: &Step) -> Flow {
    let outcome = private(m, Request::of(m, step), addresses(m, step));
    m.proceed(outcome)
}

#[inline(never)]
fn by_aperture(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (request, at) = (Request::of(m, step), addresses(m, step));
    let [shared, private_base] = apertures(m);
    let high = at.high.get();
    let in_aperture = |base: u32| {
        // An aperture at zero has not been set up.
        let any = base != 0 && high.iter().fold(false, |any, &high| any | (high == base));
        if any {
            at.lanes & mask_where(|lane| high[lane] == base)
        } else {
            0
        }
    };
    let in_lds = in_aperture(shared);
    let in_scratch = in_aperture(private_base) & !in_lds;
    let only = |lanes| Addresses { lanes, ..at };

    // Global memory may ask for a retry, so no other lane's atomic operation comes before it.
    let mut outcome = request.perform(&mut m.global, &only(at.lanes & !in_lds & !in_scratch));
    if in_scratch != 0 {
        outcome = outcome.and_then(|()| private(m, request, only(in_scratch)));
    }
    if in_lds != 0 {
        outcome = outcome.and_then(|()| request.perform(&mut m.lds, &only(in_lds)));
    }
    m.proceed(outcome)
}

/// Where a lane's private byte is within its wave's scratch memory, which interleaves the lanes
/// word by word.
#[inline(always)]
pub(super) fn interleave(offset: u32, lane: usize) -> u32 {
    (offset & !3).wrapping_mul(LANES as u32) + 4 * lane as u32 + offset % 4
}

fn private(
    m: &mut Machine<'_>,
    request: Request<'_>,
    at: Addresses<'_>,
) -> Result<(), AccessError> {
    let base = m.wave.pair(sgpr::FLAT_SCRATCH);
    let offsets = at.low.get().map(|low| low.wrapping_add(at.base as u32));
    let bytes = request.transfer.bytes();
    let misaligned =
        offsets.iter().fold(0, |all, offset| all | offset) as usize % bytes.min(4) != 0;
    if misaligned || matches!(request.transfer, Transfer::Atomic(..)) {
        return lanes_in(at.lanes).try_for_each(|lane| {
            let address = |byte: usize| {
                base.wrapping_add(interleave(offsets[lane].wrapping_add(byte as u32), lane).into())
            };
            byte_by_byte(&mut m.global, &request, lane, address)
        });
    }

    let (low, high) = (m.register(temp::ADDRESS), m.register(temp::ZERO));
    low.set(array::from_fn(|lane| interleave(offsets[lane], lane)));
    request
        .word_by_word()
        .zip(0..)
        .try_for_each(|(word, index)| {
            let base = base.wrapping_add(interleave(4 * index, 0).into());
            word.perform(
                &mut m.global,
                &Addresses {
                    base,
                    low,
                    high,
                    lanes: at.lanes,
                },
            )
        })
}

/// Serves one lane whose bytes are not adjacent. Nothing else can see them, so an atomic
/// operation needs no care.
pub(super) fn byte_by_byte(
    space: &mut impl Space,
    request: &Request<'_>,
    lane: usize,
    address: impl Fn(usize) -> u64,
) -> Result<(), AccessError> {
    let length = request.transfer.bytes();
    let (mut old, mut new) = (Bytes::default(), from_registers(request.data, lane));
    if !matches!(request.transfer, Transfer::Store(_)) {
        (0..length).try_for_each(|byte| space.read(address(byte), &mut old[byte..=byte]))?;
    }
    let [second, result] = request.atomic;
    match request.transfer {
        Transfer::Load(_) => {
            to_registers(request.data, lane, old);
            return Ok(());
        }
        Transfer::Store(_) => {}
        Transfer::Atomic(operation, _) => {
            let value = |bytes| u128::from_le_bytes(bytes) as u64;
            let second = value(from_registers(second, lane));
            new = u128::from(super::atomic::apply(
                operation,
                length,
                value(old),
                value(new),
                second,
            ))
            .to_le_bytes();
        }
    }
    (0..length).try_for_each(|byte| space.write(address(byte), &new[byte..=byte]))?;
    to_registers(result, lane, old);
    Ok(())
}
