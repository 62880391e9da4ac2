// SPDX-License-Identifier: GPL-2.0

//! Moves data between vector registers and an address for each lane.
//!
//! Eight lanes whose addresses are consecutive, or all the same, are served by one translation.

use super::{Refusal, Space, Transfer};
use crate::kernel::{for_avx2, Avx2};
use crate::machine::Machine;
use crate::step::Step;
use crate::vreg::{join, lanes_in, split, Vreg, CHUNK, CHUNKS};
use crate::Access;
use std::cell::Cell;

/// An address for each lane that takes part: `base` plus the pair of `low` and `high`.
#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    pub base: u64,
    pub low: &'a Vreg,
    pub high: &'a Vreg,
    pub lanes: u64,
}

impl Addresses<'_> {
    #[inline(always)]
    pub fn of(&self, lane: usize) -> u64 {
        let own = u64::from(self.low.lane(lane)) | u64::from(self.high.lane(lane)) << 32;
        self.base.wrapping_add(own)
    }

    /// Whether the addresses of `chunk` are `stride` bytes apart.
    #[inline(always)]
    fn are_spaced(&self, chunk: usize, stride: u32) -> bool {
        let (low, high) = (cells(self.low, chunk), cells(self.high, chunk));
        let (first_low, first_high) = (low[0].get(), high[0].get());
        let mut difference = 0;
        for lane in 0..CHUNK {
            difference |= low[lane].get().wrapping_sub(first_low) ^ (lane as u32 * stride);
            difference |= high[lane].get() ^ first_high;
        }
        difference == 0 && first_low <= u32::MAX - CHUNK as u32 * stride
    }
}

#[inline(always)]
fn cells(register: &Vreg, chunk: usize) -> &[Cell<u32>] {
    &register.lanes()[chunk % CHUNKS * CHUNK..][..CHUNK]
}

/// What to do, and with which registers.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub transfer: Transfer,
    /// What is loaded or stored, or the first operand of an atomic operation.
    pub data: &'a [Vreg],
    /// The second operand of an atomic operation, and where its result goes.
    pub atomic: [&'a [Vreg]; 2],
    pub avx2: Option<Avx2>,
}

impl<'a> Request<'a> {
    /// The halves of a memory step's second source name the first register of each operand.
    #[inline(always)]
    pub fn of(m: &Machine<'a>, step: &Step) -> Self {
        let registers = |first: u16| m.registers(first, step.transfer.words());
        let [data, second] = step.src[1].map(|operand| operand.vector);
        let (data, atomic) = match step.transfer {
            Transfer::Load(_) => (registers(step.dst), [&[][..]; 2]),
            Transfer::Store(_) => (registers(data), [&[][..]; 2]),
            Transfer::Atomic(..) => (registers(data), [registers(second), registers(step.dst)]),
        };
        Self {
            transfer: step.transfer,
            data,
            atomic,
            avx2: m.avx2,
        }
    }

    /// The request as one for each word. An atomic operation stays whole.
    pub fn word_by_word(self) -> impl Iterator<Item = Self> {
        let bytes = self.transfer.bytes().min(4) as u8;
        let (transfer, words) = match self.transfer {
            Transfer::Load(_) => (Transfer::Load(bytes), 1),
            Transfer::Store(_) => (Transfer::Store(bytes), 1),
            whole => (whole, self.data.len()),
        };
        self.data.chunks(words).map(move |data| Self {
            transfer,
            data,
            ..self
        })
    }

    /// A refusal may leave some lanes loaded or stored, but no atomic operation done.
    #[inline(always)]
    pub(super) fn perform(
        &self,
        space: &mut impl Space,
        at: &Addresses<'_>,
    ) -> Result<(), Refusal> {
        macro_rules! by_size {
            ($function:ident, $($bytes:literal)*) => {
                match self.transfer.bytes() {
                    // SAFETY: the host has the features that the function is compiled for.
                    $($bytes if self.avx2.is_some() => unsafe { $function::<$bytes>(space, at, self.data) },)*
                    _ => self.each_lane(space, at),
                }
            };
        }
        match self.transfer {
            Transfer::Load(_) => by_size!(load, 4 8 16 1 2 12),
            Transfer::Store(_) => by_size!(store, 4 8 16 1 2 12),
            Transfer::Atomic(..) => self.each_lane(space, at),
        }
    }

    #[inline(never)]
    fn each_lane(&self, space: &mut impl Space, at: &Addresses<'_>) -> Result<(), Refusal> {
        let mut lanes = lanes_in(at.lanes);
        match self.transfer {
            Transfer::Load(bytes) => lanes
                .try_for_each(|lane| load_lane(space, at.of(lane), bytes.into(), self.data, lane)),
            Transfer::Store(bytes) => lanes
                .try_for_each(|lane| store_lane(space, at.of(lane), bytes.into(), self.data, lane)),
            Transfer::Atomic(operation, bytes) => {
                let (bytes, [second, result]) = (bytes.into(), self.atomic);
                lanes_in(at.lanes).try_for_each(|lane| space.check_update(at.of(lane), bytes))?;
                lanes.try_for_each(|lane| {
                    let (data, second) = (join(self.data, lane), join(second, lane));
                    let new = |old| operation.apply(bytes, old, data, second);
                    space
                        .update(at.of(lane), bytes, new)
                        .map(|old| split(result, lane, old))
                })
            }
        }
    }
}

/// The most that a lane loads or stores.
pub type Bytes = [u8; 16];

#[inline(always)]
pub fn from_registers(registers: &[Vreg], lane: usize) -> Bytes {
    let mut bytes = Bytes::default();
    for (word, register) in bytes.chunks_exact_mut(4).zip(registers) {
        word.copy_from_slice(&register.lane(lane).to_le_bytes());
    }
    bytes
}

#[inline(always)]
pub fn to_registers(registers: &[Vreg], lane: usize, bytes: Bytes) {
    for (word, register) in bytes.chunks_exact(4).zip(registers) {
        register.set_lane(
            lane,
            u32::from_le_bytes([word[0], word[1], word[2], word[3]]),
        );
    }
}

#[cold]
fn load_lane(
    space: &mut impl Space,
    address: u64,
    length: usize,
    to: &[Vreg],
    lane: usize,
) -> Result<(), Refusal> {
    let mut bytes = Bytes::default();
    space.read(address, &mut bytes[..length])?;
    to_registers(to, lane, bytes);
    Ok(())
}

#[cold]
fn store_lane(
    space: &mut impl Space,
    address: u64,
    length: usize,
    from: &[Vreg],
    lane: usize,
) -> Result<(), Refusal> {
    space.write(address, &from_registers(from, lane)[..length])
}

/// Reads word `word` of a value of `BYTES` bytes.
///
/// # Safety
///
/// `value` must be valid for reading `BYTES` bytes, and the word must be part of them.
#[inline(always)]
unsafe fn read_word<const BYTES: usize>(value: *const u8, word: usize) -> u32 {
    match BYTES {
        1 => value.read().into(),
        2 => value.cast::<u16>().read_unaligned().into(),
        _ => value.cast::<u32>().add(word).read_unaligned(),
    }
}

for_avx2! {
    unsafe fn load<const BYTES: usize>(space: &mut impl Space, at: &Addresses<'_>, to: &[Vreg]) -> Result<(), Refusal> {
        let (at, to) = (*at, &to[..BYTES.div_ceil(4)]);
        for chunk in 0..CHUNKS {
            let lanes = at.lanes & 0xff << (chunk * CHUNK);
            if lanes.count_ones() == CHUNK as u32 {
                let first = at.of(chunk * CHUNK);
                if at.are_spaced(chunk, BYTES as u32) {
                    if let Some(from) = space.direct(first, CHUNK * BYTES, Access::Read) {
                        // SAFETY: `direct` vouches for the eight values.
                        let values = unsafe { from.cast::<[[u8; BYTES]; CHUNK]>().read_unaligned() };
                        for (word, register) in to.iter().enumerate() {
                            for (cell, value) in cells(register, chunk).iter().zip(&values) {
                                // SAFETY: `to` has one register for each word of the value.
                                cell.set(unsafe { read_word::<BYTES>(value.as_ptr(), word) });
                            }
                        }
                        continue;
                    }
                } else if at.are_spaced(chunk, 0) {
                    if let Some(from) = space.direct(first, BYTES, Access::Read) {
                        // SAFETY: `direct` vouches for the value.
                        let value = unsafe { read_whole::<BYTES>(from) };
                        for (word, register) in to.iter().enumerate() {
                            cells(register, chunk).iter().for_each(|cell| cell.set(value[word]));
                        }
                        continue;
                    }
                }
            }
            for lane in lanes_in(lanes) {
                let address = at.of(lane);
                let Some(from) = space.direct(address, BYTES, Access::Read) else {
                    load_lane(space, address, BYTES, to, lane)?;
                    continue;
                };
                // SAFETY: `direct` vouches for the value.
                let value = unsafe { read_whole::<BYTES>(from) };
                to.iter().zip(value).for_each(|(register, word)| register.set_lane(lane, word));
            }
        }
        Ok(())
    }
}

/// Reads a value. Eight aligned bytes may be an atomic load, so they are read in one piece.
///
/// # Safety
///
/// `from` must be valid for reading `BYTES` bytes.
#[inline(always)]
unsafe fn read_whole<const BYTES: usize>(from: *const u8) -> [u32; 4] {
    let mut words = [0; 4];
    if BYTES == 8 && from.cast::<u64>().is_aligned() {
        let value = from.cast::<u64>().read_volatile();
        return [value as u32, (value >> 32) as u32, 0, 0];
    }
    for (index, word) in words.iter_mut().enumerate().take(BYTES.div_ceil(4)) {
        *word = read_word::<BYTES>(from, index);
    }
    words
}

/// Writes a value. Eight aligned bytes may be an atomic store, so they are written in one piece.
///
/// # Safety
///
/// `to` must be valid for writing `BYTES` bytes.
#[inline(always)]
unsafe fn write_whole<const BYTES: usize>(to: *mut u8, from: &[Vreg], lane: usize) {
    if BYTES == 8 && to.cast::<u64>().is_aligned() {
        to.cast::<u64>().write_volatile(join(from, lane));
    } else {
        to.copy_from_nonoverlapping(from_registers(from, lane).as_ptr(), BYTES);
    }
}

for_avx2! {
    unsafe fn store<const BYTES: usize>(space: &mut impl Space, at: &Addresses<'_>, from: &[Vreg]) -> Result<(), Refusal> {
        let (at, from) = (*at, &from[..BYTES.div_ceil(4)]);
        for chunk in 0..CHUNKS {
            let (first, lanes) = (chunk * CHUNK, at.lanes & 0xff << (chunk * CHUNK));
            if lanes.count_ones() == CHUNK as u32 && at.are_spaced(chunk, BYTES as u32) {
                if let Some(to) = space.direct(at.of(first), CHUNK * BYTES, Access::Write) {
                    let mut values = [[0; BYTES]; CHUNK];
                    for (lane, value) in values.iter_mut().enumerate() {
                        value.copy_from_slice(&from_registers(from, first + lane)[..BYTES]);
                    }
                    // SAFETY: `direct` vouches for the eight values.
                    unsafe { to.cast::<[[u8; BYTES]; CHUNK]>().write_unaligned(values) };
                    continue;
                }
            }
            for lane in lanes_in(lanes) {
                let address = at.of(lane);
                match space.direct(address, BYTES, Access::Write) {
                    // SAFETY: `direct` vouches for the value.
                    Some(to) => unsafe { write_whole::<BYTES>(to, from, lane) },
                    None => store_lane(space, address, BYTES, from, lane)?,
                }
            }
        }
        Ok(())
    }
}
