// SPDX-License-Identifier: GPL-2.0

//! Loads and stores that serve eight lanes, or all, with one translation when their addresses are
//! consecutive or the same.
//!
//! Every `unsafe fn` here needs the host features that [`crate::kernel::Avx2`] proves. Pointers
//! into registers come from [`Vreg::chunk_ptr`], and those into memory from [`Space::direct`].

use super::{from_registers, load_lane, store_lane, Addresses};
use crate::kernel::avx2::{read, write};
use crate::kernel::for_avx2;
use crate::memory::{Refusal, Space, Transfer};
use crate::vreg::{join, lanes_in, Vreg, CHUNK, CHUNKS, LANES};
use crate::Access;
use std::arch::x86_64::*;

type Function<S> = unsafe fn(&mut S, &Addresses<'_>, &[Vreg]) -> Result<(), Refusal>;

#[inline(always)]
pub(super) fn function<S: Space>(transfer: Transfer) -> Option<Function<S>> {
    Some(match transfer {
        Transfer::Load(4) => load::<S, 4>,
        Transfer::Load(8) => load::<S, 8>,
        Transfer::Load(16) => load::<S, 16>,
        Transfer::Load(1) => load::<S, 1>,
        Transfer::Load(2) => load::<S, 2>,
        Transfer::Store(4) => store::<S, 4>,
        Transfer::Store(8) => store::<S, 8>,
        Transfer::Store(16) => store::<S, 16>,
        Transfer::Store(1) => store::<S, 1>,
        Transfer::Store(2) => store::<S, 2>,
        _ => return None,
    })
}

/// Whether `count` chunks from `first` on are all active, with addresses `stride` bytes apart.
#[inline(always)]
unsafe fn are_spaced<S: Space>(
    at: &Addresses<'_>,
    first: usize,
    count: usize,
    stride: usize,
) -> bool {
    let lanes = u64::MAX >> (LANES - count * CHUNK) << (first * CHUNK);
    let (low, high) = (at.low.lane(first * CHUNK), at.high.lane(first * CHUNK));
    let wraps = S::IS_WIDE && low > u32::MAX - (LANES * stride) as u32;
    if at.lanes & lanes != lanes || wraps {
        return false;
    }
    let step = stride as i32;
    let ramp = _mm256_setr_epi32(
        0,
        step,
        2 * step,
        3 * step,
        4 * step,
        5 * step,
        6 * step,
        7 * step,
    );
    let mut expected = _mm256_add_epi32(_mm256_set1_epi32(low as i32), ramp);
    let mut difference = _mm256_setzero_si256();
    for chunk in first..first + count {
        difference = _mm256_or_si256(difference, _mm256_xor_si256(read(at.low, chunk), expected));
        if S::IS_WIDE {
            let other = _mm256_xor_si256(read(at.high, chunk), _mm256_set1_epi32(high as i32));
            difference = _mm256_or_si256(difference, other);
        }
        expected = _mm256_add_epi32(expected, _mm256_set1_epi32(CHUNK as i32 * step));
    }
    _mm256_testz_si256(difference, difference) != 0
}

/// A pointer to all that `count` chunks from `first` on access, if they are spaced by `stride`.
#[inline(always)]
unsafe fn span<S: Space, const BYTES: usize>(
    space: &mut S,
    at: &Addresses<'_>,
    [first, count]: [usize; 2],
    stride: usize,
    access: Access,
) -> Option<*mut u8> {
    if !are_spaced::<S>(at, first, count, stride) {
        return None;
    }
    space.direct(
        at.of(first * CHUNK),
        (count * CHUNK - 1) * stride + BYTES,
        access,
    )
}

for_avx2! {
    unsafe fn load<S: Space, const BYTES: usize>(
        space: &mut S,
        at: &Addresses<'_>,
        to: &[Vreg],
    ) -> Result<(), Refusal> {
        let (at, to) = (&{ *at }, &to[..BYTES.div_ceil(4)]);
        if let Some(from) = span::<S, BYTES>(space, at, [0, CHUNKS], BYTES, Access::Read) {
            for chunk in 0..CHUNKS {
                load_chunk::<BYTES>(from.add(chunk * CHUNK * BYTES), to, chunk);
            }
            return Ok(());
        }
        let mut left = at.lanes;
        for chunk in 0..CHUNKS {
            if let Some(from) = span::<S, BYTES>(space, at, [chunk, 1], BYTES, Access::Read) {
                load_chunk::<BYTES>(from, to, chunk);
            } else if let Some(from) = span::<S, BYTES>(space, at, [chunk, 1], 0, Access::Read) {
                for (register, word) in to.iter().zip(read_value::<BYTES>(from)) {
                    write(register, chunk, _mm256_set1_epi32(word as i32));
                }
            } else {
                continue;
            }
            left &= !(0xff << (chunk * CHUNK));
        }
        for lane in lanes_in(left) {
            let address = at.of(lane);
            let Some(from) = space.direct(address, BYTES, Access::Read) else {
                load_lane(space, address, BYTES, to, lane)?;
                continue;
            };
            for (register, word) in to.iter().zip(read_value::<BYTES>(from)) {
                register.set_lane(lane, word);
            }
        }
        Ok(())
    }
}

for_avx2! {
    unsafe fn store<S: Space, const BYTES: usize>(
        space: &mut S,
        at: &Addresses<'_>,
        from: &[Vreg],
    ) -> Result<(), Refusal> {
        let (at, from) = (&{ *at }, &from[..BYTES.div_ceil(4)]);
        if let Some(to) = span::<S, BYTES>(space, at, [0, CHUNKS], BYTES, Access::Write) {
            for chunk in 0..CHUNKS {
                store_chunk::<BYTES>(to.add(chunk * CHUNK * BYTES), from, chunk);
            }
            return Ok(());
        }
        // Lanes go in order, so that the last of those with one address wins.
        for chunk in 0..CHUNKS {
            if let Some(to) = span::<S, BYTES>(space, at, [chunk, 1], BYTES, Access::Write) {
                store_chunk::<BYTES>(to, from, chunk);
                continue;
            }
            for lane in lanes_in(at.lanes & (0xff << (chunk * CHUNK))) {
                let address = at.of(lane);
                match space.direct(address, BYTES, Access::Write) {
                    Some(to) => write_value::<BYTES>(to, from, lane),
                    None => store_lane(space, address, BYTES, from, lane)?,
                }
            }
        }
        Ok(())
    }
}

/// Reads one value. Eight aligned bytes may be an atomic load, so they are read in one piece.
#[inline(always)]
unsafe fn read_value<const BYTES: usize>(from: *const u8) -> [u32; 4] {
    if BYTES == 8 && from.cast::<u64>().is_aligned() {
        let value = from.cast::<u64>().read_volatile();
        return [value as u32, (value >> 32) as u32, 0, 0];
    }
    let mut words = [0; 4];
    from.copy_to_nonoverlapping(words.as_mut_ptr().cast(), BYTES);
    words
}

/// Likewise writes one.
#[inline(always)]
unsafe fn write_value<const BYTES: usize>(to: *mut u8, from: &[Vreg], lane: usize) {
    if BYTES == 8 && to.cast::<u64>().is_aligned() {
        to.cast::<u64>().write_volatile(join(from, lane));
    } else {
        to.copy_from_nonoverlapping(from_registers(from, lane).as_ptr(), BYTES);
    }
}

/// Transposes the four-by-four matrix of words in each half of `rows`.
#[inline(always)]
unsafe fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    [
        _mm256_unpacklo_epi64(ab_low, cd_low),
        _mm256_unpackhi_epi64(ab_low, cd_low),
        _mm256_unpacklo_epi64(ab_high, cd_high),
        _mm256_unpackhi_epi64(ab_high, cd_high),
    ]
}

/// Loads eight consecutive values. Wide ones are read as rows that hold 16 bytes of the first four
/// lanes and 16 of the last four, so that no shuffle has to cross halves.
#[inline(always)]
unsafe fn load_chunk<const BYTES: usize>(from: *const u8, to: &[Vreg], chunk: usize) {
    let pieces = from.cast::<__m128i>();
    macro_rules! row {
        ($index:literal) => {
            _mm256_loadu2_m128i(pieces.add(BYTES / 4 + $index), pieces.add($index))
        };
    }
    match BYTES {
        1 => write(&to[0], chunk, _mm256_cvtepu8_epi32(_mm_loadl_epi64(pieces))),
        2 => write(
            &to[0],
            chunk,
            _mm256_cvtepu16_epi32(_mm_loadu_si128(pieces)),
        ),
        4 => write(&to[0], chunk, _mm256_loadu_si256(from.cast())),
        8 => {
            let (a, b) = (_mm256_castsi256_ps(row!(0)), _mm256_castsi256_ps(row!(1)));
            write(
                &to[0],
                chunk,
                _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(a, b)),
            );
            write(
                &to[1],
                chunk,
                _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(a, b)),
            );
        }
        _ => {
            for (register, lanes) in to
                .iter()
                .zip(transpose([row!(0), row!(1), row!(2), row!(3)]))
            {
                write(register, chunk, lanes);
            }
        }
    }
}

/// The reverse of [`load_chunk`].
#[inline(always)]
unsafe fn store_chunk<const BYTES: usize>(to: *mut u8, from: &[Vreg], chunk: usize) {
    let first = read(&from[0], chunk);
    let rows: &[__m256i] = match BYTES {
        4 => return _mm256_storeu_si256(to.cast(), first),
        8 => {
            let second = read(&from[1], chunk);
            &[
                _mm256_unpacklo_epi32(first, second),
                _mm256_unpackhi_epi32(first, second),
            ]
        }
        16 => &transpose([
            first,
            read(&from[1], chunk),
            read(&from[2], chunk),
            read(&from[3], chunk),
        ]),
        _ => {
            for lane in 0..CHUNK {
                write_value::<BYTES>(to.add(lane * BYTES), from, chunk * CHUNK + lane);
            }
            return;
        }
    };
    let pieces = to.cast::<__m128i>();
    for (index, &row) in rows.iter().enumerate() {
        _mm256_storeu2_m128i(pieces.add(BYTES / 4 + index), pieces.add(index), row);
    }
}
