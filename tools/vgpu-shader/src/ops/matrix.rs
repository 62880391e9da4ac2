// SPDX-License-Identifier: GPL-2.0

//! MFMA: D = A × B + C on one or several blocks of square matrices spread over the lanes.
//!
//! Every lane takes part, whatever EXEC says.

use super::float::Float;
use super::half;
use crate::alu::for_avx2;
use crate::lane::Lane;
use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::vreg::{Vreg, LANES};
use std::array;
use vgpu_isa::{Element, Mfma, Modifiers, VectorOp};

/// The bits of `Step::immediate`: the operation, then the fields that move A and B between lanes.
pub fn immediate(op: VectorOp, modifiers: &Modifiers) -> i32 {
    let [cbsz, abid, blgp] = [modifiers.cbsz, modifiers.abid, modifiers.blgp].map(i32::from);
    op as i32 | (cbsz << 16) | (abid << 20) | (blgp << 24)
}

/// The step's sources name the first register of A, B and C. C may be a scalar instead.
pub fn multiply(m: &mut Machine<'_>, step: &Step) -> Flow {
    let Some(shape) = VectorOp::ALL[step.immediate as usize & 0xffff].mfma() else {
        return Flow::Next;
    };
    m.quantum -= (shape.output_dwords() * shape.k) as i32;
    match (shape.element, shape.n) {
        (Element::F64, 4) => for_host::<f64, 4, 4>(m, step, shape),
        (Element::F64, _) => for_host::<f64, 16, 1>(m, step, shape),
        (Element::I8, _) => by_shape::<i32>(m, step, shape),
        _ => by_shape::<f32>(m, step, shape),
    }
    Flow::Next
}

/// The loops are fast only if the compiler knows their shape.
fn by_shape<T: Sum>(m: &Machine<'_>, step: &Step, shape: Mfma) {
    match (shape.n, shape.blocks) {
        (4, _) => for_host::<T, 4, 16>(m, step, shape),
        (16, 1) => for_host::<T, 16, 1>(m, step, shape),
        (16, _) => for_host::<T, 16, 4>(m, step, shape),
        (_, 1) => for_host::<T, 32, 1>(m, step, shape),
        (_, _) => for_host::<T, 32, 2>(m, step, shape),
    }
}

fn for_host<T: Sum, const SIDE: usize, const BLOCKS: usize>(
    m: &Machine<'_>,
    step: &Step,
    shape: Mfma,
) {
    for_avx2! {
        unsafe fn with_avx2<T: Sum, const SIDE: usize, const BLOCKS: usize>(
            m: &Machine<'_>,
            step: &Step,
            shape: Mfma,
        ) {
            accumulate::<T, SIDE, BLOCKS>(m, step, shape);
        }
    }
    debug_assert_eq!((SIDE, BLOCKS), (shape.n, shape.blocks));
    match m.avx2 {
        // SAFETY: the host has the features that the function is compiled for.
        Some(_) => unsafe { with_avx2::<T, SIDE, BLOCKS>(m, step, shape) },
        None => accumulate::<T, SIDE, BLOCKS>(m, step, shape),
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
fn accumulate<T: Sum, const SIDE: usize, const BLOCKS: usize>(
    m: &Machine<'_>,
    step: &Step,
    shape: Mfma,
) {
    const MAX_PER_LANE: usize = 4;

    let [cbsz, abid, blgp] = [16, 20, 24].map(|at| (step.immediate as usize >> at) & 0xf);
    let per_lane = shape.per_lane();
    let mut inputs = [[[T::from_bits(0); LANES]; MAX_PER_LANE]; 2];
    for (elements, source) in inputs.iter_mut().zip(&step.src) {
        let registers = m.registers(source[0].vector, shape.input_dwords());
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
    let shared_blocks = ((1 << cbsz) - 1) % BLOCKS;

    let (d, words) = (
        m.registers(step.dst, shape.output_dwords()),
        T::TYPE.words(),
    );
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
                part += BLOCKS;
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
