// SPDX-License-Identifier: GPL-2.0

//! MFMA: D = A × B + C on one or several blocks of square matrices spread over the lanes.
//!
//! Every lane takes part, whatever EXEC says.

use super::half;
use crate::kernel::for_avx2;
use crate::lane::Lane;
use crate::machine::{Flow, Machine};
use crate::step::{Src, Step};
use crate::vreg::{join, split, Vreg, LANES};
use std::array;

/// The format of the elements of A and B.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    I8,
    F16,
    Bf16,
    F32,
    F64,
}

/// What one MFMA opcode multiplies.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub element: Element,
    /// The rows and columns of a block of D.
    side: usize,
    /// The columns of A and rows of B.
    depth: usize,
    blocks: usize,
}

pub fn shape(opcode: u32) -> Option<Shape> {
    use Element::*;
    let (name, element, side, depth, blocks) = match opcode {
        64 => ("v_mfma_f32_32x32x1f32", F32, 32, 1, 2),
        65 => ("v_mfma_f32_16x16x1f32", F32, 16, 1, 4),
        66 => ("v_mfma_f32_4x4x1f32", F32, 4, 1, 16),
        68 => ("v_mfma_f32_32x32x2f32", F32, 32, 2, 1),
        69 => ("v_mfma_f32_16x16x4f32", F32, 16, 4, 1),
        72 => ("v_mfma_f32_32x32x4f16", F16, 32, 4, 2),
        73 => ("v_mfma_f32_16x16x4f16", F16, 16, 4, 4),
        74 => ("v_mfma_f32_4x4x4f16", F16, 4, 4, 16),
        76 => ("v_mfma_f32_32x32x8f16", F16, 32, 8, 1),
        77 => ("v_mfma_f32_16x16x16f16", F16, 16, 16, 1),
        80 => ("v_mfma_i32_32x32x4i8", I8, 32, 4, 2),
        81 => ("v_mfma_i32_16x16x4i8", I8, 16, 4, 4),
        82 => ("v_mfma_i32_4x4x4i8", I8, 4, 4, 16),
        84 => ("v_mfma_i32_32x32x8i8", I8, 32, 8, 1),
        85 => ("v_mfma_i32_16x16x16i8", I8, 16, 16, 1),
        99 => ("v_mfma_f32_32x32x4bf16_1k", Bf16, 32, 4, 2),
        100 => ("v_mfma_f32_16x16x4bf16_1k", Bf16, 16, 4, 4),
        101 => ("v_mfma_f32_4x4x4bf16_1k", Bf16, 4, 4, 16),
        102 => ("v_mfma_f32_32x32x8bf16_1k", Bf16, 32, 8, 1),
        103 => ("v_mfma_f32_16x16x16bf16_1k", Bf16, 16, 16, 1),
        104 => ("v_mfma_f32_32x32x2bf16", Bf16, 32, 2, 2),
        105 => ("v_mfma_f32_16x16x2bf16", Bf16, 16, 2, 4),
        107 => ("v_mfma_f32_4x4x2bf16", Bf16, 4, 2, 16),
        108 => ("v_mfma_f32_32x32x4bf16", Bf16, 32, 4, 1),
        109 => ("v_mfma_f32_16x16x8bf16", Bf16, 16, 8, 1),
        110 => ("v_mfma_f64_16x16x4f64", F64, 16, 4, 1),
        111 => ("v_mfma_f64_4x4x4f64", F64, 4, 4, 4),
        _ => return None,
    };
    Some(Shape {
        name,
        element,
        side,
        depth,
        blocks,
    })
}

impl Shape {
    /// The consecutive elements along the depth that one lane holds of A or B.
    fn per_lane(&self) -> usize {
        self.side * self.depth * self.blocks / LANES
    }

    /// The registers of A, and of B.
    pub fn input_words(&self) -> usize {
        let bytes = match self.element {
            Element::I8 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::F32 => 4,
            Element::F64 => 8,
        };
        self.per_lane() * bytes / 4
    }

    /// The registers of C, and of D.
    pub fn output_words(&self) -> usize {
        let words = if self.element == Element::F64 { 2 } else { 1 };
        self.side * self.side * self.blocks / LANES * words
    }

    /// The block and row of D that element `item` of the lanes in `group` belongs to. A group is
    /// `side` lanes, one for each column.
    #[inline(always)]
    fn locate(&self, item: usize, group: usize) -> (usize, usize) {
        let groups = LANES / self.side;
        match (self.element, self.side) {
            (Element::F64, 4) => (group % 4, group / 4),
            (Element::F64, _) => (0, item * groups + group),
            // Otherwise four consecutive registers hold four consecutive rows.
            _ => {
                let row = (item / 4 * groups + group) * 4 + item % 4;
                (row / self.side, row % self.side)
            }
        }
    }
}

/// The bits of `Step::immediate`: the opcode, then the fields that move A and B between lanes.
pub fn control(opcode: u32, cbsz: u32, abid: u32, blgp: u32) -> i32 {
    i32::from_le_bytes([opcode, cbsz, abid, blgp].map(|field| field as u8))
}

/// The step's sources name the first register of A, B and C. C may be a scalar instead.
pub fn multiply(m: &mut Machine<'_>, step: &Step) -> Flow {
    for_avx2! {
        unsafe fn with_avx2(m: &mut Machine<'_>, step: &Step) {
            by_element(m, step);
        }
    }
    match m.avx2 {
        // SAFETY: the host has the features that the function is compiled for.
        Some(_) => unsafe { with_avx2(m, step) },
        None => by_element(m, step),
    }
    Flow::Next
}

#[inline(always)]
fn by_element(m: &mut Machine<'_>, step: &Step) {
    let Some(shape) = shape(step.immediate as u32 & 0xff) else {
        return;
    };
    m.quantum -= (shape.output_words() * shape.depth) as i32;
    let float = |bits: u64, index: usize| {
        let half_word = (bits >> (16 * index)) as u32;
        match shape.element {
            Element::F16 => half::unpack_flushed(half_word)[0],
            Element::Bf16 => super::float::Float::flush(f32::from_bits(half_word << 16)),
            _ => f32::from_bits(bits as u32),
        }
    };
    let byte = |bits: u64, index: usize| i32::from((bits >> (8 * index)) as i8);
    match shape.element {
        Element::I8 => accumulate(m, step, shape, byte, |a, b, c| (a * b).wrapping_add(c)),
        Element::F64 => accumulate(m, step, shape, |bits, _| f64::from_bits(bits), f64::mul_add),
        _ => accumulate(m, step, shape, float, f32::mul_add),
    }
}

#[inline(always)]
fn accumulate<T: Lane>(
    m: &Machine<'_>,
    step: &Step,
    shape: Shape,
    element: impl Fn(u64, usize) -> T,
    mul_add: impl Fn(T, T, T) -> T,
) {
    const MAX_PER_LANE: usize = 4;
    const MAX_ITEMS: usize = 32;

    let Shape {
        side,
        depth,
        blocks,
        ..
    } = shape;
    let [_, cbsz, abid, blgp] = step.immediate.to_le_bytes().map(usize::from);
    let (per_lane, words) = (shape.per_lane(), T::TYPE.words());
    let zero = T::from_bits(0);
    let unpack = |first: Src, source_lane: &dyn Fn(usize) -> usize| {
        let registers = m.registers(first.vector, shape.input_words());
        let bits: [u64; LANES] = array::from_fn(|lane| join(registers, source_lane(lane)));
        let mut elements = [[zero; LANES]; MAX_PER_LANE];
        for (index, row) in elements.iter_mut().enumerate().take(per_lane) {
            row.iter_mut()
                .zip(bits)
                .for_each(|(slot, bits)| *slot = element(bits, index));
        }
        elements
    };
    let shared_blocks = ((1 << cbsz) - 1) % blocks * side;
    let a = unpack(step.src[0][0], &|lane| {
        lane & !shared_blocks | (abid * side) & shared_blocks
    });
    let b = unpack(step.src[1][0], &|lane| match blgp {
        0 => lane,
        1 | 2 => lane % 32 + 32 * (blgp - 1),
        3 => lane + 16,
        _ => lane % 16 + 16 * (blgp - 4),
    });

    // C is read whole before D is written, since they may overlap.
    let c = step.src[2];
    let mut sums = [[T::from_bits(m.scalar_pair(c)); LANES]; MAX_ITEMS];
    let sums = &mut sums[..shape.output_words() / words];
    if !c[0].is_scalar {
        for (sum, c) in sums.iter_mut().zip(items::<T>(m, c[0].vector, shape)) {
            *sum = array::from_fn(|lane| T::from_bits(join(&c[..words], lane)));
        }
    }

    for (item, (sum, d)) in sums
        .iter_mut()
        .zip(items::<T>(m, step.dst, shape))
        .enumerate()
    {
        for (group, columns) in sum.chunks_exact_mut(side).enumerate() {
            let (block, row) = shape.locate(item, group);
            for part in 0..depth / per_lane {
                let first = side * (block + blocks * part);
                for (a, b) in a.iter().zip(&b).take(per_lane) {
                    let a = a[first + row];
                    for (sum, &b) in columns.iter_mut().zip(&b[first..first + side]) {
                        *sum = mul_add(a, b, *sum);
                    }
                }
            }
        }
        sum.iter()
            .enumerate()
            .for_each(|(lane, sum)| split(&d[..words], lane, sum.to_bits()));
    }
}

/// The registers of each element that a lane holds of C or D.
#[inline(always)]
fn items<'a, T: Lane>(
    m: &Machine<'a>,
    first: u16,
    shape: Shape,
) -> impl Iterator<Item = &'a [Vreg]> {
    m.registers(first, shape.output_words())
        .chunks_exact(T::TYPE.words())
}
