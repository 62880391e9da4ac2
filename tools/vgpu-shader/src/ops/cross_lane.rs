// SPDX-License-Identifier: GPL-2.0

//! Steps that move values between lanes.

use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::vreg::{lanes_in, mask_where, Vreg, LANES};
use crate::wave::sgpr;
use std::array;
use std::sync::LazyLock;
use vgpu_isa::DppCtrl;

/// What a step that looks at each lane by itself costs, in instructions.
const COST: i32 = 4;

pub fn readfirstlane(m: &mut Machine<'_>, step: &Step) -> Flow {
    let lane = m.wave.exec().trailing_zeros() as usize;
    m.wave
        .set(step.scalar_dst, m.vector(step.src[0][0]).lane(lane));
    Flow::Next
}

pub fn readlane(m: &mut Machine<'_>, step: &Step) -> Flow {
    let lane = m.scalar(step.src[1][0]) as usize;
    m.wave
        .set(step.scalar_dst, m.vector(step.src[0][0]).lane(lane));
    Flow::Next
}

pub fn writelane(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.register(step.dst)
        .set_lane(m.scalar(step.src[1][0]) as usize, m.scalar(step.src[0][0]));
    Flow::Next
}

/// For each control, the lane that each lane reads and the mask of the lanes that have one.
static DPP_PATTERNS: LazyLock<Vec<([u8; LANES], u64)>> = LazyLock::new(|| {
    let pattern = |bits| {
        let control = DppCtrl::new(bits);
        let source = |lane| control?.source(lane);
        (
            array::from_fn(|lane| source(lane).unwrap_or(0) as u8),
            mask_where(|lane| source(lane).is_some()),
        )
    };
    (0..DppCtrl::VALUES).map(pattern).collect()
});

/// Gathers the first source into temporaries under the DPP_CTRL in `immediate`, and narrows EXEC
/// to the lanes that are to be written. The second source is their row and bank mask, and the
/// third is BOUND_CTRL.
pub fn dpp<const WORDS: usize>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (sources, in_range) = &DPP_PATTERNS[step.immediate as usize];
    let zero_if_invalid = step.src[2][0].constant != 0;
    let exec = m.wave.exec();
    let valid = match exec {
        u64::MAX => *in_range,
        _ => in_range & mask_where(|lane| (exec >> sources[lane]) & 1 != 0),
    };
    for (to, from) in m.registers(step.dst, WORDS).iter().zip(step.src[0]) {
        let from = m.vector(from);
        to.lanes()
            .iter()
            .zip(sources)
            .for_each(|(to, &source)| to.set(from.lane(source.into())));
        lanes_in(!valid).for_each(|lane| to.set_lane(lane, 0));
    }
    let enabled = m.scalar_pair(step.src[1]) & if zero_if_invalid { u64::MAX } else { valid };
    m.wave.set_pair(sgpr::SAVED_EXEC, exec);
    m.wave.set_exec(exec & enabled);
    m.quantum -= COST;
    Flow::Next
}

/// Each active lane reads lane `source(lane)` of `data`, or zero if that lane is inactive.
#[inline(always)]
fn pull(m: &mut Machine<'_>, step: &Step, data: &Vreg, source: impl Fn(usize) -> usize) -> Flow {
    let (exec, dst) = (m.wave.exec(), m.register(step.dst));
    let mut values = data.get();
    lanes_in(!exec).for_each(|lane| values[lane] = 0);
    let copy = |lane| dst.set_lane(lane, values[source(lane) % LANES]);
    match exec {
        u64::MAX => (0..LANES).for_each(copy),
        _ => lanes_in(exec).for_each(copy),
    }
    m.quantum -= COST;
    Flow::Next
}

pub fn bpermute(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (address, data) = (m.vector(step.src[0][0]), m.vector(step.src[1][0]));
    #[cfg(target_arch = "x86_64")]
    if m.avx2.is_some() && m.wave.exec() == u64::MAX {
        // SAFETY: the host has the features that the function is compiled for.
        if unsafe { by_chunks(m.register(step.dst), address, step.immediate, data) } {
            m.quantum -= COST;
            return Flow::Next;
        }
    }
    pull(m, step, data, |lane| {
        address.lane(lane).wrapping_add_signed(step.immediate) as usize / 4
    })
}

#[cfg(target_arch = "x86_64")]
crate::alu::for_avx2! {
    /// Serves [`bpermute`] if each chunk reads only one, as in the shuffles of a reduction.
    unsafe fn by_chunks(to: &Vreg, address: &Vreg, offset: i32, data: &Vreg) -> bool {
        use crate::alu::avx2::{read, write};
        use crate::vreg::CHUNKS;
        use std::arch::x86_64::*;

        let (mut chunks, mut strays) = ([_mm256_setzero_si256(); CHUNKS], _mm256_setzero_si256());
        for (chunk, result) in chunks.iter_mut().enumerate() {
            let bytes = _mm256_add_epi32(read(address, chunk), _mm256_set1_epi32(offset));
            let first = address.lane(chunk * LANES / CHUNKS).wrapping_add_signed(offset);
            strays = _mm256_or_si256(strays, _mm256_xor_si256(bytes, _mm256_set1_epi32(first as i32)));
            let source = read(data, first as usize / size_of::<__m256i>());
            *result = _mm256_permutevar8x32_epi32(source, _mm256_srli_epi32::<2>(bytes));
        }
        let is_served = _mm256_testz_si256(strays, _mm256_set1_epi32(0xe0)) != 0;
        for (chunk, &result) in chunks.iter().enumerate().filter(|_| is_served) {
            write(to, chunk, result);
        }
        is_served
    }
}

pub fn permute(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (address, data) = (m.vector(step.src[0][0]), m.vector(step.src[1][0]));
    let received = Vreg::default();
    for lane in lanes_in(m.wave.exec()) {
        let target = address.lane(lane).wrapping_add_signed(step.immediate) as usize / 4;
        received.set_lane(target, data.lane(lane));
    }
    pull(m, step, &received, |lane| lane)
}

/// `ds_swizzle_b32`, which works within each half of the wave.
pub fn swizzle(m: &mut Machine<'_>, step: &Step) -> Flow {
    let pattern = step.immediate as usize;
    let [low, middle, high] = [0, 5, 10].map(|shift| (pattern >> shift) & 31);
    let source = |lane: usize| match pattern {
        0xe000.. => {
            let reversed = usize::from((lane as u8).reverse_bits() >> 3);
            (reversed >> low.count_ones()) | lane & low
        }
        0xc000.. => {
            let rotation = if high & 1 != 0 {
                middle.wrapping_neg()
            } else {
                middle
            };
            lane & low | lane.wrapping_add(rotation) & !low
        }
        0x8000.. => lane & !3 | (pattern >> (lane % 4 * 2)) & 3,
        _ => (lane & low | middle) ^ high,
    };
    pull(m, step, m.vector(step.src[0][0]), |lane| {
        lane & 32 | source(lane % 32) & 31
    })
}
