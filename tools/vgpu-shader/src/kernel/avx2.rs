// SPDX-License-Identifier: GPL-2.0

//! Runs a vector operation eight lanes at a time.
//!
//! Moving lanes in and out is written with intrinsics; the compiler vectorises the operation in
//! between. Every `unsafe fn` here needs the host features that [`super::Avx2`] proves and nothing
//! else: its pointers come from [`Vreg::chunk_ptr`], and it transmutes only between plain bits.

use super::for_avx2;
use crate::lane::{Lane, LaneFn, Output, Type};
use crate::machine::{temp, Flow, Machine};
use crate::step::{Step, Value};
use crate::vreg::{Vreg, CHUNK, CHUNKS};
use std::arch::x86_64::*;
use std::mem::transmute;

/// The registers that hold the halves of a value.
type Halves<'a> = [&'a Vreg; 2];

for_avx2! {
    pub unsafe fn run<F: LaneFn<Args>, Args>(m: &mut Machine<'_>, step: &Step) -> Flow {
        let a = source::<F::A>(m, &step.src[0]);
        let b = source::<F::B>(m, &step.src[1]);
        let c = source::<F::C>(m, &step.src[2]);
        let bits_in = m.wave.pair(step.scalar_src);
        let exec = m.wave.exec();
        let words = const { F::SIGNATURE.dst.words() };
        // Nothing reads the inactive lanes of a temporary.
        let masked = exec != u64::MAX && step.dst < temp::FIRST;
        let first = if masked { temp::UNMASKED } else { step.dst };
        let results = [m.register(first), m.register(first.wrapping_add(1))];

        let mut bits_out = 0;
        let mut chunk = 0;
        while chunk < CHUNKS {
            let a = load::<F::A>(a, bits_in, chunk);
            let b = load::<F::B>(b, bits_in, chunk);
            let c = load::<F::C>(c, bits_in, chunk);
            let d = load::<F::D>(results, bits_in, chunk);
            macro_rules! each {
                ($($lane:literal)*) => { [$(F::apply(a[$lane], b[$lane], c[$lane], d[$lane])),*] };
            }
            bits_out |= store(results, chunk, each!(0 1 2 3 4 5 6 7));
            chunk += 1;
        }

        if F::Out::HAS_BIT {
            m.wave.set_pair(step.scalar_dst, bits_out & exec);
        }
        if masked && words > 0 {
            merge(m.register(step.dst), results[0], exec);
            if words > 1 {
                merge(m.register(step.dst + 1), results[1], exec);
            }
        }
        Flow::Next
    }
}

/// Applies `$body` to each element of an array of eight. The compiler vectorises straight-line
/// code more reliably, and compiles it sooner, than a loop.
macro_rules! map8 {
    ($array:expr, |$x:ident| $body:expr) => {{
        let [x0, x1, x2, x3, x4, x5, x6, x7] = $array;
        map8!(@each $x, $body, x0 x1 x2 x3 x4 x5 x6 x7)
    }};
    (@each $x:ident, $body:expr, $($element:ident)*) => {
        [$({ let $x = $element; $body }),*]
    };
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
pub unsafe fn read(register: &Vreg, chunk: usize) -> __m256i {
    *register.chunk_ptr(chunk).cast()
}

#[inline(always)]
pub unsafe fn write(register: &Vreg, chunk: usize, lanes: __m256i) {
    *register.chunk_ptr(chunk).cast() = lanes;
}

/// Moves the bits that `mask` has for `chunk` into the signs of eight words.
#[inline(always)]
unsafe fn to_signs(mask: u64, chunk: usize) -> __m256i {
    let word = _mm256_set1_epi32((mask >> (chunk / 4 * 32)) as i32);
    let shifts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    _mm256_sllv_epi32(
        word,
        _mm256_sub_epi32(shifts, _mm256_set1_epi32((chunk % 4 * CHUNK) as i32)),
    )
}

#[inline(always)]
unsafe fn load<T: Lane>([low, high]: Halves<'_>, mask: u64, chunk: usize) -> [T; CHUNK] {
    if const { matches!(T::TYPE, Type::None) } {
        return [T::from_bits(0); CHUNK];
    }
    if const { T::TYPE.words() == 2 } {
        let (low, high) = (read(low, chunk), read(high, chunk));
        let (even, odd) = (
            _mm256_unpacklo_epi32(low, high),
            _mm256_unpackhi_epi32(low, high),
        );
        let lanes = [
            _mm256_permute2x128_si256::<0x20>(even, odd),
            _mm256_permute2x128_si256::<0x31>(even, odd),
        ];
        return map8!(transmute::<[__m256i; 2], [u64; CHUNK]>(lanes), |bits| {
            T::from_bits(bits)
        });
    }
    let words = if const { matches!(T::TYPE, Type::Bit) } {
        to_signs(mask, chunk)
    } else if const { matches!(T::TYPE, Type::F16) } {
        let halves = _mm256_and_si256(read(low, chunk), _mm256_set1_epi32(0xffff));
        let (first, second) = (
            _mm256_castsi256_si128(halves),
            _mm256_extracti128_si256::<1>(halves),
        );
        _mm256_castps_si256(_mm256_cvtph_ps(_mm_packus_epi32(first, second)))
    } else {
        read(low, chunk)
    };
    map8!(transmute::<__m256i, [u32; CHUNK]>(words), |bits| {
        T::from_bits(bits as u64)
    })
}

/// Writes the values of `results`, and returns their bits in place for a mask.
#[inline(always)]
unsafe fn store<T: Output>([low, high]: Halves<'_>, chunk: usize, results: [T; CHUNK]) -> u64 {
    if const { T::Value::TYPE.words() == 2 } {
        let values = map8!(results, |result| result.parts().0.to_bits());
        let [first, second] = transmute::<[u64; CHUNK], [__m256; 2]>(values);
        let even = _mm256_permute2f128_ps::<0x20>(first, second);
        let odd = _mm256_permute2f128_ps::<0x31>(first, second);
        write(
            low,
            chunk,
            _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(even, odd)),
        );
        write(
            high,
            chunk,
            _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(even, odd)),
        );
    } else if const { T::Value::TYPE.words() == 1 } {
        let values = map8!(results, |result| result.parts().0.to_bits() as u32);
        let mut words = transmute::<[u32; CHUNK], __m256i>(values);
        if const { matches!(T::Value::TYPE, Type::F16) } {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(words));
            words = _mm256_cvtepu16_epi32(halves);
        }
        write(low, chunk, words);
    }
    if !T::HAS_BIT {
        return 0;
    }
    let signs = map8!(results, |result| result.parts().1.to_bits() as u32);
    (_mm256_movemask_ps(transmute::<[u32; CHUNK], __m256>(signs)) as u64) << (chunk * CHUNK)
}

for_avx2! {
    /// Copies the lanes in `mask`.
    #[inline(never)]
    unsafe fn merge(to: &Vreg, from: &Vreg, mask: u64) {
        for chunk in 0..CHUNKS {
            let old = _mm256_castsi256_ps(read(to, chunk));
            let new = _mm256_castsi256_ps(read(from, chunk));
            let chosen = _mm256_blendv_ps(old, new, _mm256_castsi256_ps(to_signs(mask, chunk)));
            write(to, chunk, _mm256_castps_si256(chosen));
        }
    }
}
