// SPDX-License-Identifier: GPL-2.0

//! Runs a vector operation eight lanes at a time.
//!
//! Moving lanes in and out is written with intrinsics; the compiler vectorises the operation in
//! between. It does that well only for straight-line code on values of one width, so lanes travel
//! as 32 bits, or all as 64 if any operand or the result has 64. `benches/instructions.rs` shows
//! where it has failed.
//!
//! Every `unsafe fn` here needs the host features that [`super::Avx2`] proves and nothing else:
//! its pointers stay within their [`Vreg`], and it transmutes only between plain bits.

use super::for_avx2;
use crate::lane::{Lane, LaneFn, Output, Type};
use crate::machine::{temp, Flow, Machine};
use crate::step::{Step, Value};
use crate::vreg::{Vreg, CHUNK, CHUNKS};
use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

/// The chunks whose results wait in the host's registers, to be stored together.
const BATCH: usize = 4;

/// The registers that hold the halves of a value.
type Halves<'a> = [&'a Vreg; 2];
/// The first chunk of a batch in each of them.
type Part = [*mut __m256i; 2];
/// The low and the high words of a chunk's values.
type Words = [__m256i; 2];

for_avx2! {
    pub unsafe fn run<F: LaneFn<Args>, Args>(m: &mut Machine<'_>, step: &Step) -> Flow {
        let a = source::<F::A>(m, &step.src[0]);
        let b = source::<F::B>(m, &step.src[1]);
        let c = source::<F::C>(m, &step.src[2]);
        let bits_in = m.wave.pair(step.scalar_src);
        let exec = m.wave.exec();
        let results = [m.register(step.dst), m.register(step.dst.wrapping_add(1))];

        let mut bits_out = 0;
        for batch in 0..CHUNKS / BATCH {
            let [a, b, c, d] = [part(a, batch), part(b, batch), part(c, batch), part(results, batch)];
            let shift = batch * BATCH * CHUNK;
            let (bits_in, active) = ((bits_in >> shift) as u32, (exec >> shift) as u32);
            let zero = _mm256_setzero_si256();
            let (mut values, mut signs) = ([[zero; 2]; BATCH], [zero; BATCH]);
            let mut index = 0;
            while index < BATCH {
                let operands = [
                    load::<F::A>(a, bits_in, index),
                    load::<F::B>(b, bits_in, index),
                    load::<F::C>(c, bits_in, index),
                    load::<F::D>(d, bits_in, index),
                ];
                (values[index], signs[index]) = if const { F::SIGNATURE.is_wide() } {
                    apply_wide::<F, Args>(operands)
                } else {
                    apply_narrow::<F, Args>(operands)
                };
                index += 1;
            }
            store::<<F::Out as Output>::Value>(d, values, active);
            if F::Out::HAS_BIT {
                bits_out |= u64::from(collect_signs(signs)) << shift;
            }
        }

        if F::Out::HAS_BIT {
            m.wave.set_pair(step.scalar_dst, bits_out & exec);
        }
        Flow::Next
    }
}

#[inline(always)]
unsafe fn apply_narrow<F: LaneFn<Args>, Args>([a, b, c, d]: [Words; 4]) -> (Words, __m256i) {
    let [a, b, c, d] = transmute::<[__m256i; 4], [[u32; 8]; 4]>([a[0], b[0], c[0], d[0]]);
    let (mut values, mut signs) = ([0; 8], [0; 8]);
    macro_rules! each {
        ($($lane:literal)*) => {$(
            let (value, bit) =
                F::apply_to_bits(a[$lane] as u64, b[$lane] as u64, c[$lane] as u64, d[$lane] as u64);
            (values[$lane], signs[$lane]) = (value as u32, -(bit as i32));
        )*};
    }
    each!(0 1 2 3 4 5 6 7);
    (
        [transmute::<[u32; 8], __m256i>(values); 2],
        if F::Out::HAS_BIT {
            opaque(transmute::<[i32; 8], __m256i>(signs))
        } else {
            _mm256_setzero_si256()
        },
    )
}

#[inline(always)]
unsafe fn apply_wide<F: LaneFn<Args>, Args>([a, b, c, d]: [Words; 4]) -> (Words, __m256i) {
    let (a, b, c, d) = (interleave(a), interleave(b), interleave(c), interleave(d));
    let (mut values, mut signs) = ([0; 8], [0; 8]);
    macro_rules! each {
        ($($lane:literal)*) => {$(
            let (value, bit) = F::apply_to_bits(a[$lane], b[$lane], c[$lane], d[$lane]);
            (values[$lane], signs[$lane]) = (value, -(bit as i64) as u64);
        )*};
    }
    each!(0 1 2 3 4 5 6 7);
    (separate(values), separate(signs)[0])
}

/// Joins the words of each lane. The lanes come out in the order that is cheapest.
#[inline(always)]
unsafe fn interleave([low, high]: Words) -> [u64; 8] {
    transmute([
        opaque(_mm256_unpacklo_epi32(low, high)),
        opaque(_mm256_unpackhi_epi32(low, high)),
    ])
}

/// The reverse of [`interleave`].
#[inline(always)]
unsafe fn separate(values: [u64; 8]) -> Words {
    let [first, second] = transmute::<[u64; 8], [__m256i; 2]>(values);
    let first = _mm256_castsi256_ps(opaque(first));
    let second = _mm256_castsi256_ps(opaque(second));
    transmute([
        _mm256_shuffle_ps::<0x88>(first, second),
        _mm256_shuffle_ps::<0xdd>(first, second),
    ])
}

for_avx2! {
    /// Keeps the compiler from following single lanes through a shuffle, after which it would no
    /// longer see them as a vector.
    #[inline]
    unsafe fn opaque(mut lanes: __m256i) -> __m256i {
        asm!("/* {} */", inout(ymm_reg) lanes, options(pure, nomem, nostack, preserves_flags));
        lanes
    }
}

#[inline(always)]
fn source<'a, T: Lane>(m: &Machine<'a>, value: &Value) -> Halves<'a> {
    match const { T::TYPE.words() } {
        0 => [m.register(temp::ZERO); 2],
        1 => [m.vector(value[0]); 2],
        _ => [m.vector(value[0]), m.vector(value[1])],
    }
}

#[inline(always)]
fn part([low, high]: Halves<'_>, batch: usize) -> Part {
    [
        low.chunk_ptr(batch * BATCH).cast(),
        high.chunk_ptr(batch * BATCH).cast(),
    ]
}

#[inline(always)]
pub unsafe fn read(register: &Vreg, chunk: usize) -> __m256i {
    *register.chunk_ptr(chunk).cast()
}

#[inline(always)]
pub unsafe fn write(register: &Vreg, chunk: usize, lanes: __m256i) {
    *register.chunk_ptr(chunk).cast() = lanes;
}

#[inline(always)]
unsafe fn collect_signs([a, b, c, d]: [__m256i; BATCH]) -> u32 {
    let (first, second) = (_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
    let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    let bytes = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(first, second), order);
    _mm256_movemask_epi8(bytes) as u32
}

/// Fills each of eight words with the bit that `mask` has for its lane of `chunk`.
#[inline(always)]
fn expand(mask: u32, chunk: usize) -> __m256i {
    static EXPANDED: [__m256i; 256] = {
        let mut table = [[0; CHUNK]; 256];
        let mut index = 0;
        while index < 256 * CHUNK {
            let (byte, lane) = (index / CHUNK, index % CHUNK);
            table[byte][lane] = -((byte as i32 >> lane) & 1);
            index += 1;
        }
        // SAFETY: both types are plain bits.
        unsafe { transmute(table) }
    };
    EXPANDED[usize::from((mask >> (chunk * CHUNK)) as u8)]
}

#[inline(always)]
unsafe fn load<T: Lane>([low, high]: Part, mask: u32, chunk: usize) -> Words {
    let zero = _mm256_setzero_si256();
    if const { matches!(T::TYPE, Type::None) } {
        [zero; 2]
    } else if const { matches!(T::TYPE, Type::Bit) } {
        [expand(mask, chunk); 2]
    } else if const { matches!(T::TYPE, Type::F16) } {
        let halves = _mm256_and_si256(*low.add(chunk), _mm256_set1_epi32(0xffff));
        let packed = _mm_packus_epi32(
            _mm256_castsi256_si128(halves),
            _mm256_extracti128_si256::<1>(halves),
        );
        [opaque(_mm256_castps_si256(_mm256_cvtph_ps(packed))), zero]
    } else if const { T::TYPE.words() == 2 } {
        [*low.add(chunk), *high.add(chunk)]
    } else {
        [*low.add(chunk), zero]
    }
}

/// Writes the lanes of a batch that are in `exec`.
#[inline(always)]
unsafe fn store<T: Lane>(to: Part, mut values: [Words; BATCH], exec: u32) {
    let words = const { T::TYPE.words() };
    macro_rules! each_word {
        (|$index:ident, $word:ident| $body:expr) => {
            each_word!(@ $index, $word, $body, (0 0) (1 0) (2 0) (3 0) (0 1) (1 1) (2 1) (3 1))
        };
        (@ $index:ident, $word:ident, $body:expr, $(($i:literal $w:literal))*) => {{$(
            if const { $w < T::TYPE.words() } {
                let ($index, $word) = ($i, $w);
                $body;
            }
        )*}};
    }
    if const { matches!(T::TYPE, Type::F16) } {
        each_word!(|index, word| {
            let singles = _mm256_castsi256_ps(opaque(values[index][word]));
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles);
            values[index][word] = _mm256_cvtepu16_epi32(halves)
        });
    }
    if words > 0 && exec != u32::MAX {
        each_word!(|index, word| {
            let (old, active) = (*to[word].add(index), expand(exec, index));
            values[index][word] = _mm256_blendv_epi8(old, values[index][word], active)
        });
    }
    each_word!(|index, word| *to[word].add(index) = values[index][word]);
}
