// SPDX-License-Identifier: GPL-2.0

//! Loads and stores that serve eight lanes, or all, with one translation when their addresses are
//! near each other.
//!
//! Every `unsafe fn` here needs the host features that [`crate::alu::Avx2`] proves. Pointers
//! into registers come from [`Vreg::chunk_ptr`], and those into memory from [`Space::window`].

use super::{from_registers, load_lane, store_lane, Addresses};
use crate::alu::avx2::{read, write};
use crate::alu::for_avx2;
use crate::memory::{AccessError, Space};
use crate::vreg::{join, lanes_in, Vreg, CHUNK, CHUNKS, LANES};
use crate::Access;
use std::arch::x86_64::*;
use std::ops::Range;

/// Whether the addresses in `chunks` are `stride` apart, as far as the words in `low` tell.
#[inline(always)]
unsafe fn are_spaced(low: &Vreg, chunks: Range<usize>, stride: usize) -> bool {
    let ramp = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let mut expected = _mm256_add_epi32(
        _mm256_set1_epi32(low.lane(chunks.start * CHUNK) as i32),
        _mm256_mullo_epi32(ramp, _mm256_set1_epi32(stride as i32)),
    );
    let mut same = _mm256_set1_epi32(-1);
    for chunk in chunks {
        same = _mm256_and_si256(same, _mm256_cmpeq_epi32(read(low, chunk), expected));
        expected = _mm256_add_epi32(expected, _mm256_set1_epi32((CHUNK * stride) as i32));
    }
    _mm256_movemask_epi8(same) == -1
}

/// Host memory that has all that some lanes access, each at the low word of its address.
#[derive(Clone, Copy)]
struct Near<'a> {
    origin: *mut u8,
    low: &'a Vreg,
}

impl<'a> Near<'a> {
    /// Succeeds if all lanes of `chunks` take part and stay within one window.
    #[inline(always)]
    unsafe fn find<S: Space, const BYTES: usize>(
        space: &mut S,
        at: &Addresses<'a>,
        chunks: Range<usize>,
        access: Access,
    ) -> Option<Self> {
        let first = chunks.start * CHUNK;
        let lanes = u64::MAX >> (LANES - chunks.len() * CHUNK) << first;
        if at.lanes & lanes != lanes {
            return None;
        }
        let window = space.window(at.of(first), access)?;
        let low = at.low.lane(first);
        let least = low.saturating_sub(window.before);
        let most = low.saturating_add(window.after.checked_sub(BYTES as u32)?);

        let high = _mm256_set1_epi32(at.high.lane(first) as i32);
        let reach = _mm256_set1_epi32((most - least) as i32);
        let (mut furthest, mut other_high) = (reach, _mm256_setzero_si256());
        for chunk in chunks {
            let distance = _mm256_sub_epi32(read(at.low, chunk), _mm256_set1_epi32(least as i32));
            furthest = _mm256_max_epu32(furthest, distance);
            if S::IS_WIDE {
                other_high =
                    _mm256_or_si256(other_high, _mm256_xor_si256(read(at.high, chunk), high));
            }
        }
        let outside = _mm256_or_si256(_mm256_xor_si256(furthest, reach), other_high);
        (_mm256_testz_si256(outside, outside) != 0).then_some(Self {
            origin: window.host.wrapping_sub(low as usize),
            low: at.low,
        })
    }

    #[inline(always)]
    fn of(self, lane: usize) -> *mut u8 {
        self.origin.wrapping_add(self.low.lane(lane) as usize)
    }
}

/// A pointer to the values of the whole wave, if they follow each other.
#[inline(always)]
unsafe fn adjacent<S: Space, const BYTES: usize>(
    space: &mut S,
    at: &Addresses<'_>,
    access: Access,
) -> Option<*mut u8> {
    let span = at.low.lane(LANES - 1).checked_sub(at.low.lane(0))? as usize;
    let adjacent = BYTES != 12
        && span == BYTES * (LANES - 1)
        && at.lanes == u64::MAX
        && are_spaced(at.low, 0..CHUNKS, BYTES)
        && (!S::IS_WIDE || are_spaced(at.high, 0..CHUNKS, 0));
    if !adjacent {
        return None;
    }
    space.direct(at.of(0), BYTES * LANES, access)
}

/// Loads the lanes in `at`. `to` may be the registers of the addresses. `used` is told of the
/// memory if it is all in one piece.
#[inline(always)]
pub unsafe fn load<S: Space, const BYTES: usize>(
    space: &mut S,
    at: &Addresses<'_>,
    to: &[Vreg],
    used: impl FnOnce(&mut S, *const u8),
) -> Result<(), AccessError> {
    let to = &to[..BYTES.div_ceil(4)];
    let Some(from) = adjacent::<S, BYTES>(space, at, Access::Read) else {
        return load_scattered::<S, BYTES>(space, *at, to);
    };
    for chunk in 0..CHUNKS {
        load_adjacent::<BYTES>(from.add(chunk * CHUNK * BYTES), to, chunk);
    }
    used(space, from);
    Ok(())
}

for_avx2! {
    #[inline(never)]
    unsafe fn load_scattered<S: Space, const BYTES: usize>(
        space: &mut S,
        at: Addresses<'_>,
        to: &[Vreg],
    ) -> Result<(), AccessError> {
        let (to, mut left) = (&to[..BYTES.div_ceil(4)], at.lanes);
        if let Some(near) = Near::find::<S, BYTES>(space, &at, 0..CHUNKS, Access::Read) {
            for chunk in 0..CHUNKS {
                load_chunk::<BYTES>(near, to, chunk);
            }
            return Ok(());
        }
        for chunk in 0..CHUNKS {
            if let Some(near) = Near::find::<S, BYTES>(space, &at, chunk..chunk + 1, Access::Read) {
                load_chunk::<BYTES>(near, to, chunk);
                left &= !(0xff << (chunk * CHUNK));
            }
        }
        for lane in lanes_in(left) {
            let address = at.of(lane);
            let Some(from) = space.direct(address, BYTES, Access::Read) else {
                load_lane(space, address, BYTES, to, lane)?;
                continue;
            };
            load_value::<BYTES>(from, to, lane);
        }
        Ok(())
    }
}

/// Stores the lanes in `at` in order, so that the last of those with one address wins.
#[inline(always)]
pub unsafe fn store<S: Space, const BYTES: usize>(
    space: &mut S,
    at: &Addresses<'_>,
    from: &[Vreg],
    used: impl FnOnce(&mut S, *const u8),
) -> Result<(), AccessError> {
    let from = &from[..BYTES.div_ceil(4)];
    let Some(to) = adjacent::<S, BYTES>(space, at, Access::Write) else {
        return store_scattered::<S, BYTES>(space, *at, from);
    };
    for chunk in 0..CHUNKS {
        store_adjacent::<BYTES>(to.add(chunk * CHUNK * BYTES), from, chunk);
    }
    used(space, to);
    Ok(())
}

for_avx2! {
    #[inline(never)]
    unsafe fn store_scattered<S: Space, const BYTES: usize>(
        space: &mut S,
        at: Addresses<'_>,
        from: &[Vreg],
    ) -> Result<(), AccessError> {
        let from = &from[..BYTES.div_ceil(4)];
        if let Some(near) = Near::find::<S, BYTES>(space, &at, 0..CHUNKS, Access::Write) {
            for chunk in 0..CHUNKS {
                store_chunk::<BYTES>(near, from, chunk);
            }
            return Ok(());
        }
        for chunk in 0..CHUNKS {
            if let Some(near) = Near::find::<S, BYTES>(space, &at, chunk..chunk + 1, Access::Write) {
                store_chunk::<BYTES>(near, from, chunk);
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

#[inline(always)]
unsafe fn load_value<const BYTES: usize>(from: *const u8, to: &[Vreg], lane: usize) {
    let words = read_value::<BYTES>(from);
    for word in 0..BYTES.div_ceil(4) {
        to[word].set_lane(lane, words[word]);
    }
}

/// Writes one value, likewise.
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

/// Loads eight values of 16 bytes. They are read as rows that hold one of the first four lanes
/// and one of the last four, so that no shuffle has to cross halves.
#[inline(always)]
unsafe fn load_quads(lane: impl Fn(usize) -> *mut u8, to: &[Vreg], chunk: usize) {
    macro_rules! row {
        ($lane:literal) => {
            _mm256_loadu2_m128i(lane($lane + 4).cast(), lane($lane).cast())
        };
    }
    let columns = transpose([row!(0), row!(1), row!(2), row!(3)]);
    for word in 0..4 {
        write(&to[word], chunk, columns[word]);
    }
}

/// Loads eight values that follow each other, of any size but 12 bytes.
#[inline(always)]
unsafe fn load_adjacent<const BYTES: usize>(from: *mut u8, to: &[Vreg], chunk: usize) {
    let words = match BYTES {
        1 => _mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast())),
        2 => _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())),
        4 => _mm256_loadu_si256(from.cast()),
        8 => {
            let from = from.cast::<f32>();
            let a = _mm256_loadu2_m128(from.add(8), from);
            let b = _mm256_loadu2_m128(from.add(12), from.add(4));
            let high = _mm256_shuffle_ps::<0xdd>(a, b);
            write(&to[1], chunk, _mm256_castps_si256(high));
            _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(a, b))
        }
        _ => return load_quads(|lane| from.wrapping_add(lane * BYTES), to, chunk),
    };
    write(&to[0], chunk, words);
}

/// Loads eight values, wherever they are.
#[inline(always)]
unsafe fn load_chunk<const BYTES: usize>(near: Near<'_>, to: &[Vreg], chunk: usize) {
    let first = chunk % CHUNKS * CHUNK;
    if BYTES < 12 && are_spaced(near.low, chunk..chunk + 1, BYTES) {
        load_adjacent::<BYTES>(near.of(first), to, chunk);
    } else if are_spaced(near.low, chunk..chunk + 1, 0) {
        let words = read_value::<BYTES>(near.of(first));
        for word in 0..BYTES.div_ceil(4) {
            write(&to[word], chunk, _mm256_set1_epi32(words[word] as i32));
        }
    } else if BYTES == 16 {
        load_quads(|lane| near.of(first + lane), to, chunk);
    } else {
        for lane in 0..CHUNK {
            load_value::<BYTES>(near.of(first + lane), to, first + lane);
        }
    }
}

/// The reverse of [`load_quads`].
#[inline(always)]
unsafe fn store_quads(lane: impl Fn(usize) -> *mut u8, from: &[Vreg], chunk: usize) {
    let (a, b) = (read(&from[0], chunk), read(&from[1], chunk));
    let rows = transpose([a, b, read(&from[2], chunk), read(&from[3], chunk)]);
    for (index, &row) in rows.iter().enumerate() {
        _mm_storeu_si128(lane(index).cast(), _mm256_castsi256_si128(row));
    }
    for (index, &row) in (4..).zip(&rows) {
        _mm_storeu_si128(lane(index).cast(), _mm256_extracti128_si256::<1>(row));
    }
}

/// The reverse of [`load_adjacent`].
#[inline(always)]
unsafe fn store_adjacent<const BYTES: usize>(to: *mut u8, from: &[Vreg], chunk: usize) {
    match BYTES {
        4 => _mm256_storeu_si256(to.cast(), read(&from[0], chunk)),
        8 => {
            let (to, low, high) = (
                to.cast::<__m128i>(),
                read(&from[0], chunk),
                read(&from[1], chunk),
            );
            _mm256_storeu2_m128i(to.add(2), to, _mm256_unpacklo_epi32(low, high));
            _mm256_storeu2_m128i(to.add(3), to.add(1), _mm256_unpackhi_epi32(low, high));
        }
        16 => store_quads(|lane| to.wrapping_add(lane * BYTES), from, chunk),
        _ => {
            for lane in 0..CHUNK {
                write_value::<BYTES>(to.add(lane * BYTES), from, chunk * CHUNK + lane);
            }
        }
    }
}

/// The reverse of [`load_chunk`].
#[inline(always)]
unsafe fn store_chunk<const BYTES: usize>(near: Near<'_>, from: &[Vreg], chunk: usize) {
    let first = chunk * CHUNK;
    if BYTES == 16 {
        store_quads(|lane| near.of(first + lane), from, chunk);
    } else if (BYTES == 4 || BYTES == 8) && are_spaced(near.low, chunk..chunk + 1, BYTES) {
        store_adjacent::<BYTES>(near.of(first), from, chunk);
    } else {
        for lane in 0..CHUNK {
            write_value::<BYTES>(near.of(first + lane), from, first + lane);
        }
    }
}
