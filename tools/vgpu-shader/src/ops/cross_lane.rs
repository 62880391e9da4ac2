// SPDX-License-Identifier: GPL-2.0

//! Steps that move values between lanes.

use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::vreg::{lanes_in, mask_where, Vreg, LANES};
use crate::wave::sgpr;
use std::array;
use std::sync::LazyLock;

const ROW: usize = 16;
/// What a step that looks at each lane by itself costs, in instructions.
const COST: i32 = 4;

pub fn read_first_lane(m: &mut Machine<'_>, step: &Step) -> Flow {
    let lane = m.wave.exec().trailing_zeros() as usize;
    m.wave
        .set(step.scalar_dst, m.vector(step.src[0][0]).lane(lane));
    Flow::Next
}

pub fn read_lane(m: &mut Machine<'_>, step: &Step) -> Flow {
    let lane = m.scalar(step.src[1][0]) as usize;
    m.wave
        .set(step.scalar_dst, m.vector(step.src[0][0]).lane(lane));
    Flow::Next
}

pub fn write_lane(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.register(step.dst)
        .set_lane(m.scalar(step.src[1][0]) as usize, m.scalar(step.src[0][0]));
    Flow::Next
}

/// The lane that `lane` reads under a DPP control, if any. An unknown control gives `None`.
fn dpp_source(control: usize, lane: usize) -> Option<Option<usize>> {
    let (row, column, amount) = (lane / ROW * ROW, lane % ROW, control % ROW);
    Some(match control {
        0x000..=0x0ff => Some(lane & !3 | (control >> (lane % 4 * 2)) & 3),
        0x101..=0x10f => (column + amount < ROW).then_some(lane + amount),
        0x111..=0x11f => (column >= amount).then(|| lane - amount),
        0x121..=0x12f => Some(row + (column + ROW - amount) % ROW),
        0x130 => (lane + 1 < LANES).then_some(lane + 1),
        0x134 => Some((lane + 1) % LANES),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + LANES - 1) % LANES),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..=0x15f => Some(row + amount),
        _ => return None,
    })
}

pub fn is_dpp_control(control: u32) -> bool {
    dpp_source(control as usize, 0).is_some()
}

/// For each control, the lane that each lane reads and the mask of the lanes that have one.
static DPP_PATTERNS: LazyLock<Vec<([u8; LANES], u64)>> = LazyLock::new(|| {
    let pattern = |control| {
        let source = |lane| dpp_source(control, lane).flatten();
        (
            array::from_fn(|lane| source(lane).unwrap_or(0) as u8),
            mask_where(|lane| source(lane).is_some()),
        )
    };
    (0..0x200).map(pattern).collect()
});

/// Gathers the first source into temporaries under the DPP word in `immediate`, and narrows EXEC
/// to the lanes that are to be written. The second source is their row and bank mask.
pub fn dpp<const WORDS: usize>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (sources, in_range) = &DPP_PATTERNS[(step.immediate as usize >> 8) & 0x1ff];
    let zero_if_invalid = (step.immediate >> 19) & 1 != 0;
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

pub fn backward_permute(m: &mut Machine<'_>, step: &Step) -> Flow {
    let (address, data) = (m.vector(step.src[0][0]), m.vector(step.src[1][0]));
    pull(m, step, data, |lane| {
        address.lane(lane).wrapping_add_signed(step.immediate) as usize / 4
    })
}

pub fn forward_permute(m: &mut Machine<'_>, step: &Step) -> Flow {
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
