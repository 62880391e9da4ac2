// SPDX-License-Identifier: GPL-2.0

//! MFMA: D = A × B + C on one or several blocks of square matrices spread over the lanes.
//!
//! Every lane takes part, whatever EXEC says.

use super::float::Float;
use super::fp8::{Bf8, Fp8};
use super::half;
use crate::alu::for_avx2;
use crate::lane::Lane;
use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::vreg::{Vreg, LANES};
use std::array;
use vgpu_isa::{Element, Isa, Mfma, Modifiers, VectorOp};

/// The bits of `Step::immediate` above the operation, and the three fields that move A and B
/// between lanes. For double precision the last of those has the signs of A, B and C instead.
const KEEPS_DENORMALS: i32 = 1 << 28;

pub fn immediate(isa: Isa, op: VectorOp, modifiers: &Modifiers) -> i32 {
    let signs = (0..3)
        .map(|index| u8::from(modifiers.neg[index]) << index)
        .sum();
    let [cbsz, abid, blgp] = match op.mfma().map(|shape| shape.element) {
        Some(Element::F64) => [0, 0, signs],
        _ => [modifiers.cbsz, modifiers.abid, modifiers.blgp],
    }
    .map(i32::from);
    let denormals = i32::from(isa.has_complete_floats()) * KEEPS_DENORMALS;
    op as i32 | (cbsz << 16) | (abid << 20) | (blgp << 24) | denormals
}

/// The step's sources name the first register of A, B and C. C may be a scalar instead, and
/// for a sparse product is the indices.
pub fn multiply(m: &mut Machine<'_>, step: &Step) -> Flow {
    let Some(shape) = VectorOp::ALL[step.immediate as usize & 0xffff].mfma() else {
        return Flow::Next;
    };
    m.quantum -= (shape.output_dwords() * shape.k) as i32;
    match (shape.element, shape.n) {
        (Element::F64, 4) => for_host::<f64, 4, 4, 1>(m, step, shape),
        (Element::F64, _) => for_host::<f64, 16, 1, 1>(m, step, shape),
        (Element::I8, _) => by_shape::<i32>(m, step, shape),
        _ => by_shape::<f32>(m, step, shape),
    }
    Flow::Next
}

/// The loops are fast only if the compiler knows their shape.
fn by_shape<T: Sum>(m: &Machine<'_>, step: &Step, shape: Mfma) {
    match (shape.n, shape.blocks) {
        (16, _) if shape.per_lane() > 4 => for_host::<T, 16, 1, 16>(m, step, shape),
        _ if shape.per_lane() > 4 => for_host::<T, 32, 1, 16>(m, step, shape),
        (4, _) => for_host::<T, 4, 16, 4>(m, step, shape),
        (16, 1) => for_host::<T, 16, 1, 4>(m, step, shape),
        (16, _) => for_host::<T, 16, 4, 4>(m, step, shape),
        (_, 1) => for_host::<T, 32, 1, 4>(m, step, shape),
        (_, _) => for_host::<T, 32, 2, 4>(m, step, shape),
    }
}

fn for_host<T: Sum, const SIDE: usize, const BLOCKS: usize, const MAX_PER_LANE: usize>(
    m: &Machine<'_>,
    step: &Step,
    shape: Mfma,
) {
    for_avx2! {
        unsafe fn with_avx2<T: Sum, const SIDE: usize, const BLOCKS: usize, const MAX_PER_LANE: usize>(
            m: &Machine<'_>,
            step: &Step,
            shape: Mfma,
        ) {
            accumulate::<T, SIDE, BLOCKS, MAX_PER_LANE>(m, step, shape);
        }
    }
    debug_assert_eq!((SIDE, BLOCKS), (shape.n, shape.blocks));
    match m.avx2 {
        // SAFETY: the host has the features that the function is compiled for.
        Some(_) => unsafe { with_avx2::<T, SIDE, BLOCKS, MAX_PER_LANE>(m, step, shape) },
        None => accumulate::<T, SIDE, BLOCKS, MAX_PER_LANE>(m, step, shape),
    }
}

/// The format of C and D, to which the elements of A and B are widened.
trait Sum: Lane {
    /// Element `index` of each lane.
    fn widen(element: Element, registers: &[Vreg], index: usize, flush: bool) -> [Self; LANES];
    fn add_product(self, a: Self, b: Self) -> Self;
}

impl Sum for i32 {
    #[inline(always)]
    fn widen(_: Element, registers: &[Vreg], index: usize, _: bool) -> [Self; LANES] {
        registers[index / 4].map(|word| i32::from((word >> (8 * (index % 4))) as i8))
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a * b)
    }
}

impl Sum for f32 {
    #[inline(always)]
    fn widen(element: Element, registers: &[Vreg], index: usize, flush: bool) -> [Self; LANES] {
        const XF32_BITS: u32 = !0 << 13;
        let (halves, shift) = (&registers[index / 2 % registers.len()], 16 * (index % 2));
        let byte = |word: u32| (word >> (8 * (index % 4))) as u8;
        match element {
            Element::F16 if flush => halves.map(|word| half::unpack_flushed(word >> shift)[0]),
            Element::F16 => halves.map(|word| half::widen((word >> shift) as u16)),
            Element::Bf16 if flush => {
                halves.map(|word| f32::from_bits(word >> shift << 16).flush())
            }
            Element::Bf16 => halves.map(|word| f32::from_bits(word >> shift << 16)),
            Element::Fp8 => registers[index / 4].map(|word| Fp8::widen(byte(word))),
            Element::Bf8 => registers[index / 4].map(|word| Bf8::widen(byte(word))),
            Element::Xf32 => registers[index].map(|word| f32::from_bits(word & XF32_BITS)),
            _ => registers[0].map(f32::from_bits),
        }
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

impl Sum for f64 {
    #[inline(always)]
    fn widen(_: Element, registers: &[Vreg], _: usize, _: bool) -> [Self; LANES] {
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
fn accumulate<T: Sum, const SIDE: usize, const BLOCKS: usize, const MAX_PER_LANE: usize>(
    m: &Machine<'_>,
    step: &Step,
    shape: Mfma,
) {
    let [cbsz, abid, blgp] = [16, 20, 24].map(|at| (step.immediate as usize >> at) & 0xf);
    let is_sparse = MAX_PER_LANE > 4 && shape.is_sparse;
    let (per_lane, flush) = (shape.per_lane(), step.immediate & KEEPS_DENORMALS == 0);
    let mut inputs = [[[T::from_bits(0); LANES]; MAX_PER_LANE]; 2];
    let kinds = [
        (shape.element, usize::from(is_sparse)),
        (shape.b_element, 0),
    ];
    for ((elements, source), (element, halved)) in inputs.iter_mut().zip(&step.src).zip(kinds) {
        let registers = m.registers(source[0].vector, shape.input_dwords() >> halved);
        for (index, lanes) in elements[..per_lane >> halved].iter_mut().enumerate() {
            *lanes = T::widen(element, registers, index, flush);
        }
    }
    let is_negated = |operand: usize| T::TYPE.words() == 2 && (blgp >> operand) & 1 != 0;
    let [a, b] = &mut inputs;
    if is_negated(0) != is_negated(1) {
        a[0] = a[0].map(|value| T::from_bits(value.to_bits() ^ (1 << 63)));
    } else if blgp != 0 && T::TYPE.words() == 1 {
        for lanes in &mut b[..per_lane] {
            *lanes = array::from_fn(|lane| lanes[swizzled(blgp, lane)]);
        }
    }
    // ABID picks one of the sets of indices that the register has room for.
    let first_index = if cbsz % 4 == 0 {
        abid * per_lane % 32
    } else {
        0
    };
    let indices = is_sparse.then(|| {
        m.register(step.src[2][0].vector)
            .map(|it| it >> first_index)
    });
    let shared_blocks = ((1 << cbsz) - 1) % BLOCKS;

    let (d, words) = (
        m.registers(step.dst, shape.output_dwords()),
        T::TYPE.words(),
    );
    if !is_sparse {
        start_sums(m, step, d, words);
    }
    for pair in d.chunks_exact(2).filter(|_| is_negated(2)) {
        pair[1].set(pair[1].map(|high| high ^ (1 << 31)));
    }
    for (item, registers) in d.chunks_exact(words).enumerate() {
        for group in 0..LANES / SIDE {
            let (block, row) = locate::<T, SIDE>(item, group);
            let a_block = block & !shared_blocks | abid & shared_blocks;
            let mut sums = read::<T, SIDE>(registers, group * SIDE);
            // The lanes go through all blocks before they go deeper.
            let mut part = 0;
            while part < LANES / SIDE {
                let lane = (SIDE * (part + a_block) + row) % LANES;
                let count = per_lane.min(MAX_PER_LANE) >> usize::from(is_sparse);
                for (index, factors) in a[..count].iter().enumerate() {
                    let depth = indices.as_ref().map_or(index, |indices| {
                        index / 2 * 4 + (indices[lane] as usize >> (2 * index)) % 4
                    });
                    let factor = factors[lane];
                    let columns = &b[depth][SIDE * (part + block) % LANES..][..SIDE];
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
