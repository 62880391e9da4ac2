// SPDX-License-Identifier: GPL-2.0

//! MFMA: D = A × B + C on one or several blocks of square matrices spread over the lanes.
//!
//! Every lane takes part, whatever EXEC says.

use super::float::Float;
use super::half;
use crate::kernel::for_avx2;
use crate::lane::Lane;
use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::vreg::{Vreg, LANES};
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
    match (shape.element, shape.side) {
        (Element::I8, 4) => accumulate::<i32, 4>(m, step, shape),
        (Element::I8, 16) => accumulate::<i32, 16>(m, step, shape),
        (Element::I8, _) => accumulate::<i32, 32>(m, step, shape),
        (Element::F64, 4) => accumulate::<f64, 4>(m, step, shape),
        (Element::F64, _) => accumulate::<f64, 16>(m, step, shape),
        (_, 4) => accumulate::<f32, 4>(m, step, shape),
        (_, 16) => accumulate::<f32, 16>(m, step, shape),
        (_, _) => accumulate::<f32, 32>(m, step, shape),
    }
}

/// The format of C and D, to which the elements of A and B are widened.
trait Sum: Lane {
    /// Element `index` of each lane.
    fn widen(element: Element, registers: &[Vreg], index: usize) -> [Self; LANES];
    fn add_product(self, a: Self, b: Self) -> Self;
}

impl Sum for i32 {
    #[inline(always)]
    fn widen(_: Element, registers: &[Vreg], index: usize) -> [Self; LANES] {
        registers[0].map(|word| i32::from((word >> (8 * index)) as i8))
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a * b)
    }
}

impl Sum for f32 {
    #[inline(always)]
    fn widen(element: Element, registers: &[Vreg], index: usize) -> [Self; LANES] {
        let (register, shift) = (&registers[index / 2], 16 * (index % 2));
        match element {
            Element::F16 => register.map(|word| half::unpack_flushed(word >> shift)[0]),
            Element::Bf16 => register.map(|word| f32::from_bits(word >> shift << 16).flush()),
            _ => register.map(f32::from_bits),
        }
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

impl Sum for f64 {
    #[inline(always)]
    fn widen(_: Element, registers: &[Vreg], _: usize) -> [Self; LANES] {
        read(registers, 0)
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

/// The values of `COUNT` lanes from `first` on, in one register or a pair.
#[inline(always)]
fn read<T: Lane, const COUNT: usize>(registers: &[Vreg], first: usize) -> [T; COUNT] {
    let low = &registers[0].lanes()[first..][..COUNT];
    let high = &registers[T::TYPE.words() - 1].lanes()[first..][..COUNT];
    let mut values = [T::from_bits(0); COUNT];
    for lane in 0..COUNT {
        values[lane] =
            T::from_bits(u64::from(low[lane].get()) | (u64::from(high[lane].get()) << 32));
    }
    values
}

/// The reverse of [`read`].
#[inline(always)]
fn write<T: Lane, const COUNT: usize>(registers: &[Vreg], first: usize, values: [T; COUNT]) {
    for (word, register) in registers[..T::TYPE.words()].iter().enumerate() {
        let lanes = &register.lanes()[first..][..COUNT];
        for lane in 0..COUNT {
            lanes[lane].set((values[lane].to_bits() >> (32 * word)) as u32);
        }
    }
}

/// The block and row of D that element `item` of the lanes in `group` belongs to. A group is
/// `SIDE` lanes, one for each column.
#[inline(always)]
fn locate<T: Lane, const SIDE: usize>(item: usize, group: usize) -> (usize, usize) {
    let groups = LANES / SIDE;
    match (T::TYPE.words(), SIDE) {
        (2, 4) => (group % 4, group / 4),
        (2, _) => (0, item * groups + group),
        // Otherwise four consecutive registers hold four consecutive rows.
        _ => {
            let row = (item / 4 * groups + group) * 4 + item % 4;
            (row / SIDE, row % SIDE)
        }
    }
}

/// Copies C to D, which it may overlap.
#[inline(always)]
fn start_sums(m: &Machine<'_>, step: &Step, d: &[Vreg], words: usize) {
    let c = step.src[2];
    if c[0].is_scalar {
        for (index, register) in d.iter().enumerate() {
            register.fill(m.scalar(c[index % words]));
        }
    } else if c[0].vector != step.dst {
        let from = m.registers(c[0].vector, d.len());
        for count in 0..d.len() {
            let index = if c[0].vector > step.dst {
                count
            } else {
                d.len() - 1 - count
            };
            d[index].set(from[index].get());
        }
    }
}

#[inline(always)]
fn accumulate<T: Sum, const SIDE: usize>(m: &Machine<'_>, step: &Step, shape: Shape) {
    const MAX_PER_LANE: usize = 4;

    let [_, cbsz, abid, blgp] = step.immediate.to_le_bytes().map(usize::from);
    let per_lane = shape.per_lane();
    let mut inputs = [[[T::from_bits(0); LANES]; MAX_PER_LANE]; 2];
    for (elements, source) in inputs.iter_mut().zip(&step.src) {
        let registers = m.registers(source[0].vector, shape.input_words());
        for (index, lanes) in elements[..per_lane].iter_mut().enumerate() {
            *lanes = T::widen(shape.element, registers, index);
        }
    }
    let [a, b] = &mut inputs;
    if blgp != 0 {
        for lanes in &mut b[..per_lane] {
            *lanes = array::from_fn(|lane| lanes[swizzled(blgp, lane)]);
        }
    }
    let shared_blocks = ((1 << cbsz) - 1) % shape.blocks;

    let (d, words) = (m.registers(step.dst, shape.output_words()), T::TYPE.words());
    start_sums(m, step, d, words);
    for (item, registers) in d.chunks_exact(words).enumerate() {
        for group in 0..LANES / SIDE {
            let (block, row) = locate::<T, SIDE>(item, group);
            let a_block = block & !shared_blocks | abid & shared_blocks;
            let mut sums = read::<T, SIDE>(registers, group * SIDE);
            // The lanes go through all blocks before they go deeper.
            let mut part = 0;
            while part < LANES / SIDE {
                for index in 0..per_lane.min(MAX_PER_LANE) {
                    let factor = a[index][(SIDE * (part + a_block) + row) % LANES];
                    let columns = &b[index][SIDE * (part + block) % LANES..][..SIDE];
                    for column in 0..SIDE {
                        sums[column] = sums[column].add_product(factor, columns[column]);
                    }
                }
                part += shape.blocks;
            }
            write(registers, group * SIDE, sums);
        }
    }
}

/// The lane whose elements of B stand in for those of `lane`.
fn swizzled(blgp: usize, lane: usize) -> usize {
    match blgp {
        1 | 2 => lane % 32 + 32 * (blgp - 1),
        3 => (lane + 16) % LANES,
        _ => lane % 16 + 16 * (blgp % 4),
    }
}
