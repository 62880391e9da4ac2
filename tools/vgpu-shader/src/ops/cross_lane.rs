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
    pull(m, step, data, |lane| {
        address.lane(lane).wrapping_add_signed(step.immediate) as usize / 4
    })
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
