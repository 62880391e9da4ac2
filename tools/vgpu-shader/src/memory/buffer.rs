// SPDX-License-Identifier: GPL-2.0

//! Accesses through a buffer descriptor. Out of range, loads give zero and stores are dropped.
//!
//! A step has the descriptor in `scalar_src`, the index and the offset as the halves of its first
//! source, the scalar offset as its third source, and the instruction's offset in `immediate`.

use super::flat::{byte_by_byte, interleave};
use super::format::Format;
use super::segment::Addressing;
use super::transfer::{to_registers, Addresses, Bytes, Request};
use super::{AccessError, Global, Space, Transfer};
use crate::machine::{temp, Flow, Machine};
use crate::step::Step;
use crate::vreg::{lanes_in, mask_where, LANES};
use crate::wave::Wave;
use std::array;

/// The fields of a formatted step's `immediate`, beside the offset.
pub mod formatted {
    pub const OFFSET_MASK: i32 = 0xfff;
    /// Where a typed instruction's DFMT is, with NFMT four bits higher.
    pub const FORMAT_SHIFT: u32 = 19;
    pub const TYPED: i32 = 1 << 12;
    /// The registers hold 16-bit values, one each.
    pub const D16: i32 = 1 << 13;
}

/// A buffer descriptor.
pub struct Descriptor {
    pub base: u64,
    pub stride: u32,
    pub records: u32,
    swizzled: bool,
    flags: u32,
}

impl Descriptor {
    #[inline(always)]
    pub fn read(wave: &Wave, first: u8) -> Self {
        let word = |index: u8| wave.get(first.wrapping_add(index));
        let (high, records, flags) = (word(1), word(2), word(3));
        let base = wave.pair(first) << 16;
        Self {
            base: (base as i64 >> 16) as u64,
            stride: (high >> 16) & 0x3fff,
            records,
            swizzled: high >> 31 != 0,
            flags,
        }
    }

    /// Whether it gives each lane memory of its own.
    pub fn is_scratch(&self) -> bool {
        self.swizzled && self.adds_lane()
    }

    /// With the lane added to the index, the data format extends the stride.
    fn untyped_stride(&self) -> u32 {
        self.stride | (u32::from(self.adds_lane()) * (self.data_format() << 14))
    }

    fn adds_lane(&self) -> bool {
        self.flags & (1 << 23) != 0
    }

    /// Swizzling interleaves the words of two to the power of this many records in a row.
    fn group_bits(&self) -> u32 {
        3 + ((self.flags >> 21) & 3)
    }

    fn data_format(&self) -> u32 {
        (self.flags >> 15) & 0xf
    }
}

/// Where the lanes of one step point.
pub struct Target {
    pub buffer: Descriptor,
    pub index: Option<[u32; 64]>,
    pub offset: [u32; 64],
    pub scalar_offset: u32,
}

impl Target {
    fn of(m: &Machine<'_>, step: &Step) -> Self {
        let [index, offset] = step.src[0];
        let fixed = (step.immediate & formatted::OFFSET_MASK) as u32;
        Self {
            buffer: Descriptor::read(m.wave, step.scalar_src),
            index: (!index.is_scalar).then(|| m.vector(index).get()),
            offset: m
                .vector(offset)
                .get()
                .map(|offset| offset.wrapping_add(fixed)),
            scalar_offset: m.scalar(step.src[2][0]),
        }
    }

    /// The lanes for which the bytes up to `end` past their offset are in range.
    pub fn in_range(&self, end: u32) -> u64 {
        let Descriptor {
            records, stride, ..
        } = self.buffer;
        match &self.index {
            None if self.buffer.adds_lane() => u64::MAX,
            Some(index) if stride != 0 => mask_where(|lane| index[lane] < records),
            _ => match records
                .checked_sub(self.scalar_offset)
                .and_then(|left| left.checked_sub(end))
            {
                None => 0,
                Some(last) if self.offset.iter().fold(true, |all, &at| all & (at <= last)) => {
                    u64::MAX
                }
                Some(last) => mask_where(|lane| self.offset[lane] <= last),
            },
        }
    }

    /// Whether a load or store of some lane straddles two words, which swizzling tears apart.
    fn splits_words(&self, transfer: Transfer, lanes: u64) -> bool {
        let straddles = |lane: usize| self.offset[lane] as usize % 4 + transfer.bytes().min(4) > 4;
        self.buffer.swizzled
            && !matches!(transfer, Transfer::Atomic(..))
            && lanes_in(lanes).any(straddles)
    }

    /// As [`Self::addresses`], for an untyped access.
    pub fn lane_addresses(&self, m: &Machine<'_>, skip: u32) -> [u64; LANES] {
        let at = self.addresses(m, self.buffer.untyped_stride(), skip, u64::MAX);
        array::from_fn(|lane| at.of(lane))
    }

    /// The addresses of the bytes that are `skip` past each lane's offset.
    fn addresses<'a>(&self, m: &Machine<'a>, stride: u32, skip: u32, lanes: u64) -> Addresses<'a> {
        let adds_lane = u32::from(self.buffer.adds_lane()).wrapping_neg();
        let indices = self.index.unwrap_or([0; 64]);
        let index = |lane: usize| indices[lane].wrapping_add(lane as u32 & adds_lane);
        let low = m.register(temp::ADDRESS);
        if self.buffer.swizzled {
            let group_bits = self.buffer.group_bits();
            low.set(array::from_fn(|lane| {
                let (index, offset) = (index(lane), self.offset[lane].wrapping_add(skip));
                let outer = (index >> group_bits)
                    .wrapping_mul(stride)
                    .wrapping_add(offset & !3);
                (outer << group_bits) | ((index & ((1 << group_bits) - 1)) << 2) | offset & 3
            }));
        } else {
            let offset = |lane: usize| self.offset[lane].wrapping_add(skip);
            low.set(array::from_fn(|lane| {
                index(lane).wrapping_mul(stride).wrapping_add(offset(lane))
            }));
        }
        let base = self.buffer.base.wrapping_add(self.scalar_offset.into());
        Addresses {
            base,
            low,
            high: m.register(temp::ZERO),
            lanes,
        }
    }
}

pub(super) struct BufferAddress;

impl Addressing for BufferAddress {
    type Space<'a> = Global<'a>;

    #[inline(always)]
    fn space<'m, 'a>(m: &'m mut Machine<'a>) -> &'m mut Global<'a> {
        &mut m.global
    }

    /// Knows the two forms that compilers use, neither of which has an index: a raw buffer with
    /// all lanes in range, and up to an aligned word of scratch memory.
    #[inline(always)]
    fn plain<'a>(m: &Machine<'a>, step: &Step, bytes: usize) -> Option<Addresses<'a>> {
        let ([index, offset], low) = (step.src[0], m.temporary(temp::ADDRESS));
        let buffer = Descriptor::read(m.wave, step.scalar_src);
        let fixed = (step.immediate & formatted::OFFSET_MASK) as u32;
        let (offsets, scalar_offset) = (m.vector(offset), m.scalar(step.src[2][0]));
        let offsets = offsets.map(|offset| offset.wrapping_add(fixed));
        match (index.is_scalar, buffer.swizzled, buffer.adds_lane()) {
            (true, false, false) => {
                let last = buffer
                    .records
                    .checked_sub(scalar_offset)?
                    .checked_sub(bytes as u32)?;
                let mut furthest = 0;
                for offset in offsets {
                    furthest = offset.max(furthest);
                }
                (furthest <= last).then(|| low.set(offsets))?;
            }
            (true, true, true) if bytes <= 4 && buffer.group_bits() == LANES.ilog2() => {
                let mut all = 0;
                for (lane, &offset) in offsets.iter().enumerate() {
                    low.set_lane(lane, interleave(offset, lane));
                    all |= offset;
                }
                (all as usize % bytes == 0).then_some(())?;
            }
            _ => return None,
        }
        Some(Addresses {
            base: buffer.base.wrapping_add(scalar_offset.into()),
            low,
            high: m.temporary(temp::ZERO),
            lanes: m.wave.exec(),
        })
    }

    fn general(m: &mut Machine<'_>, step: &Step) -> Flow {
        untyped(m, step)
    }
}

#[inline(never)]
fn untyped(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (request, target, exec) = (Request::of(m, step), Target::of(m, step), m.wave.exec());
    let stride = target.buffer.untyped_stride();

    let outcome = if target.splits_words(step.transfer, exec) {
        let addresses: [_; size_of::<Bytes>()] =
            array::from_fn(|byte| target.lane_addresses(m, byte as u32));
        let inside = target.in_range(step.transfer.bytes() as u32);
        if let Transfer::Load(_) = step.transfer {
            lanes_in(exec & !inside)
                .for_each(|lane| to_registers(request.data, lane, Bytes::default()));
        }
        lanes_in(exec & inside).try_for_each(|lane| {
            byte_by_byte(&mut m.global, &request, lane, |byte| addresses[byte][lane])
        })
    } else if !target.buffer.swizzled && exec & !target.in_range(step.transfer.bytes() as u32) == 0
    {
        let at = target.addresses(m, stride, 0, exec);
        request.perform(&mut m.global, &at)
    } else {
        request
            .word_by_word()
            .zip((0..).step_by(4))
            .try_for_each(|(word, skip)| {
                let lanes = exec & target.in_range(skip + word.transfer.bytes() as u32);
                let at = target.addresses(m, stride, skip, lanes);
                word.perform(&mut m.global, &at)?;
                let results = if let Transfer::Load(_) = word.transfer {
                    word.data
                } else {
                    word.atomic[1]
                };
                for register in results {
                    lanes_in(exec & !lanes).for_each(|lane| register.set_lane(lane, 0));
                }
                Ok(())
            })
    };
    m.proceed(outcome)
}

/// Converts between an element in memory and one register for each component.
pub fn convert(m: &mut Machine<'_>, step: &Step) -> Flow {
    const COST: i32 = 64;

    m.quantum -= COST;
    let outcome = convert_lanes(m, step);
    m.proceed(outcome)
}

fn convert_lanes(m: &mut Machine<'_>, step: &Step) -> Result<(), AccessError> {
    let (request, target, exec) = (Request::of(m, step), Target::of(m, step), m.wave.exec());
    let (flags, d16) = (target.buffer.flags, step.immediate & formatted::D16 != 0);
    let format = if step.immediate & formatted::TYPED != 0 {
        let fields = step.immediate as u32 >> formatted::FORMAT_SHIFT;
        Format::new(fields & 0xf, (fields >> 4) & 7, None, d16)
    } else {
        Format::new(
            target.buffer.data_format(),
            (flags >> 12) & 7,
            Some(flags),
            d16,
        )
    };
    let length = format.bytes();
    let at = target.addresses(
        m,
        target.buffer.stride,
        0,
        exec & target.in_range(length as u32),
    );

    for lane in lanes_in(exec) {
        let in_range = (at.lanes >> lane) & 1 != 0;
        if let Transfer::Load(_) = step.transfer {
            let mut element = Bytes::default();
            if in_range {
                m.global.read(at.of(lane), &mut element[..length])?;
            }
            let components = format.unpack(u128::from_le_bytes(element));
            request
                .data
                .iter()
                .zip(components)
                .for_each(|(to, value)| to.set_lane(lane, value));
        } else if in_range {
            let components =
                array::from_fn(|index| request.data.get(index).map_or(0, |from| from.lane(lane)));
            m.global.write(
                at.of(lane),
                &format.pack(components).to_le_bytes()[..length],
            )?;
        }
    }
    Ok(())
}
