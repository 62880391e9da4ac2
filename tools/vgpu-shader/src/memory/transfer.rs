// SPDX-License-Identifier: GPL-2.0

//! Moves data between vector registers and an address for each lane.

#[cfg(target_arch = "x86_64")]
pub mod avx2;

use super::{AccessError, Space, Transfer};
use crate::alu::{for_avx2, Avx2};
use crate::machine::Machine;
use crate::step::Step;
use crate::vreg::{join, lanes_in, split, Vreg, LANES};
use vgpu_isa::Atomic;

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
        let own = u64::from(self.low.lane(lane)) | (u64::from(self.high.lane(lane)) << 32);
        self.base.wrapping_add(own)
    }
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
        let registers = |first: u16| m.registers(first, step.transfer.dwords());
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
    ) -> Result<(), AccessError> {
        #[cfg(target_arch = "x86_64")]
        if let (Some(_), Transfer::Load(4) | Transfer::Store(4)) = (self.avx2, self.transfer) {
            // SAFETY: the host has the features that the function is compiled for.
            return unsafe { self.move_words(space, at) };
        }
        self.each_lane(space, at)
    }

    for_avx2! {
        /// Scratch memory and the edges of buffers are accessed a word at a time.
        #[cfg(target_arch = "x86_64")]
        unsafe fn move_words<S: Space>(&self, space: &mut S, at: &Addresses<'_>) -> Result<(), AccessError> {
            match self.transfer {
                Transfer::Load(_) => avx2::load::<S, 4>(space, at, self.data, |_, _| {}),
                _ => avx2::store::<S, 4>(space, at, self.data, |_, _| {}),
            }
        }
    }

    #[inline(never)]
    fn each_lane(&self, space: &mut impl Space, at: &Addresses<'_>) -> Result<(), AccessError> {
        let mut lanes = lanes_in(at.lanes);
        match self.transfer {
            Transfer::Load(bytes) => lanes
                .try_for_each(|lane| load_lane(space, at.of(lane), bytes.into(), self.data, lane)),
            Transfer::Store(bytes) => lanes
                .try_for_each(|lane| store_lane(space, at.of(lane), bytes.into(), self.data, lane)),
            // These two get code of their own.
            Transfer::Atomic(Atomic::Add, 4) => self.update(space, at, Atomic::Add, 4),
            Transfer::Atomic(Atomic::AddFloat, 4) => self.update(space, at, Atomic::AddFloat, 4),
            Transfer::Atomic(operation, bytes) => self.update(space, at, operation, bytes.into()),
        }
    }

    #[inline(always)]
    fn update<S: Space>(
        &self,
        space: &mut S,
        at: &Addresses<'_>,
        operation: Atomic,
        bytes: usize,
    ) -> Result<(), AccessError> {
        let (data, second) = (&self.data[..bytes / 4], &self.atomic[0][..bytes / 4]);
        // A copy of the addresses stays in the host's registers, whatever is stored.
        let (result, at) = (&self.atomic[1][..bytes / 4], *at);
        let mut cells = [Default::default(); LANES];
        for lane in lanes_in(if S::MAY_REFUSE { at.lanes } else { 0 }) {
            cells[lane] = space.cell(at.of(lane), bytes)?;
        }
        for lane in lanes_in(at.lanes) {
            let cell = match S::MAY_REFUSE {
                true => cells[lane],
                false => space.cell(at.of(lane), bytes)?,
            };
            let (data, second) = (join(data, lane), join(second, lane));
            let old = space.update(
                cell,
                #[inline(always)]
                |old| super::atomic::apply(operation, bytes, old, data, second),
            );
            split(result, lane, old);
        }
        Ok(())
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

#[inline(never)]
fn load_lane(
    space: &mut impl Space,
    address: u64,
    length: usize,
    to: &[Vreg],
    lane: usize,
) -> Result<(), AccessError> {
    let mut bytes = Bytes::default();
    space.read(address, &mut bytes[..length])?;
    to_registers(to, lane, bytes);
    Ok(())
}

#[inline(never)]
fn store_lane(
    space: &mut impl Space,
    address: u64,
    length: usize,
    from: &[Vreg],
    lane: usize,
) -> Result<(), AccessError> {
    space.write(address, &from_registers(from, lane)[..length])
}
