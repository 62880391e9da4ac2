// SPDX-License-Identifier: GPL-2.0

//! MFMA against a plain matrix product, with the register layouts of `matrix.txt`.

use crate::assembly::{execute, Lanes};
use crate::support::target::{choose, isa, on_each_isa};
use vgpu_isa::Isa;

/// For each bit of an element's position, the coordinate and the bit of it that it is.
struct Layout(Vec<(u8, u8)>);

impl Layout {
    fn parse(text: &str) -> Self {
        let text = text.replace(' ', "");
        let bits = text.as_bytes().chunks(2);
        Self(bits.map(|bit| (bit[0], bit[1] - b'0')).collect())
    }

    fn extent(&self, coordinate: u8) -> usize {
        1 << self.0.iter().filter(|bit| bit.0 == coordinate).count()
    }

    fn elements(&self) -> usize {
        1 << self.0.len()
    }

    /// The element's index within its lane, times 64, plus the lane. `other` is j or k.
    fn position(&self, block: usize, row: usize, other: usize) -> usize {
        let bits = self.0.iter().enumerate().map(|(at, &(coordinate, bit))| {
            let value = match coordinate {
                b'b' => block,
                b'i' => row,
                _ => other,
            };
            ((value >> bit) & 1) << at
        });
        bits.sum()
    }
}

struct Instruction {
    name: &'static str,
    input: Layout,
    output: Layout,
    modifiers: &'static str,
}

fn instructions() -> Vec<Instruction> {
    let heading = format!("[{:?}]", isa());
    let lines = include_str!("matrix.txt").lines();
    let lines = lines.skip_while(|line| *line != heading).skip(1);
    let rows = lines.take_while(|line| !line.is_empty()).map(|line| {
        let columns: Vec<_> = line.split('|').map(str::trim).collect();
        Instruction {
            name: columns[0],
            input: Layout::parse(columns[1]),
            output: Layout::parse(columns[2]),
            modifiers: columns[3],
        }
    });
    rows.collect()
}

/// For each BLGP, the quarter of the wave that each quarter takes B from.
#[rustfmt::skip]
const QUARTERS: [[usize; 4]; 8] = [
    [0, 1, 2, 3], [0, 1, 0, 1], [2, 3, 2, 3], [1, 2, 3, 0], [0; 4], [1; 4], [2; 4], [3; 4],
];

/// The bits of a small whole number, and how many they are.
fn encode(format: &str, value: i32) -> (u64, usize) {
    let single = u64::from((value as f32).to_bits());
    let narrow = |width: usize, fraction: u32, bias: u64| {
        let magnitude = (single & 0x7fff_ffff).saturating_sub((127 - bias) << 23);
        let sign = u64::from(value < 0) << (width - 1);
        (sign | (magnitude >> (23 - fraction)), width)
    };
    match format {
        "i8" => ((value as u8).into(), 8),
        "i32" => ((value as u32).into(), 32),
        "f16" => narrow(16, 10, 15),
        "fp8" => narrow(8, 3, 8),
        "bf8" => narrow(8, 2, 16),
        "f32" | "xf32" => (single, 32),
        "f64" => (f64::from(value).to_bits(), 64),
        _ => (single >> 16, 16),
    }
}

/// The registers that hold `values`, which are in the order of their positions.
fn pack(format: &str, values: &[i32]) -> Vec<Lanes> {
    let width = encode(format, 0).1;
    let mut registers = vec![[0; 64]; values.len() / 64 * width / 32];
    for (position, &value) in values.iter().enumerate() {
        let (item, lane, bits) = (position / 64, position % 64, encode(format, value).0);
        registers[item * width / 32][lane] |= (bits << (item * width % 32)) as u32;
        if width == 64 {
            registers[2 * item + 1][lane] = (bits >> 32) as u32;
        }
    }
    registers
}

/// The formats of A, B and C.
fn formats(name: &str) -> [&str; 3] {
    let [_, _, sum, shape] = name.splitn(4, '_').collect::<Vec<_>>()[..] else {
        panic!("{name}");
    };
    let known = ["xf32", "bf16", "f16", "f32", "f64", "fp8", "bf8", "i8"];
    let mut named = (shape.split('_'))
        .filter_map(|part| known.into_iter().find(|format| part.ends_with(format)));
    let a = named.next().unwrap();
    [a, named.next().unwrap_or(a), sum]
}

/// Clears two of each four elements of `a`, and returns the others, and which they are in the
/// bits that `abid` selects.
fn compress(a: &mut [i32], abid: usize, random: &mut fastrand::Rng) -> (Vec<i32>, Lanes) {
    let (per_lane, mut kept) = (a.len() / 64, vec![0; a.len() / 2]);
    let mut indices = [0; 64];
    for (lane, quad) in (0..a.len() / 4).map(|at| (at % 64, at / 64)) {
        let first = random.usize(..3);
        let pair = [first, random.usize(first + 1..4)];
        for (nth, index) in pair.into_iter().enumerate() {
            kept[64 * (2 * quad + nth) + lane] = a[64 * (4 * quad + index) + lane];
            indices[lane] |= (index as u32) << (abid * per_lane + 4 * quad + 2 * nth);
        }
        for index in (0..4).filter(|index| !pair.contains(index)) {
            a[64 * (4 * quad + index) + lane] = 0;
        }
    }
    (kept, indices)
}

fn check(instruction: &Instruction, [cbsz, abid, blgp]: [usize; 3], first_result: usize) {
    let Instruction {
        name,
        input,
        output,
        ..
    } = instruction;
    let mut random = fastrand::Rng::with_seed(1);
    let [mut a, b, c] = [input, input, output]
        .map(|layout| Vec::from_iter((0..layout.elements()).map(|_| random.i32(-8..8))));

    let sparse = (name.starts_with("v_smfmac")).then(|| compress(&mut a, abid, &mut random));

    let (mut d, side) = (c.clone(), input.extent(b'i'));
    for block in 0..input.extent(b'b') {
        for (i, j) in (0..side * side).map(|at| (at / side, at % side)) {
            for k in 0..input.extent(b'k') {
                let from_a = input.position((block >> cbsz << cbsz) + abid % (1 << cbsz), i, k);
                let own = input.position(block, j, k);
                let from_b = own & !0x30 | (QUARTERS[blgp][own / 16 % 4] << 4);
                d[output.position(block, i, j)] += a[from_a] * b[from_b];
            }
        }
    }

    let [a_format, b_format, sum_format] = formats(name);
    let (mut v, mut operands) = (vec![[0; 64]; 60], String::new());
    let mut load = |first: usize, registers: Vec<Lanes>| {
        v[first..][..registers.len()].copy_from_slice(&registers);
        format!(", v[{first}:{}]", first + registers.len() - 1)
    };
    operands += &load(2, pack(a_format, sparse.as_ref().map_or(&a, |it| &it.0)));
    operands += &load(4, pack(b_format, &b));
    if let Some((_, indices)) = sparse {
        load(first_result, pack(sum_format, &c));
        operands += &(load(8, vec![indices]) + &format!(" abid:{abid}"));
    } else {
        operands += &load(8, pack(sum_format, &c));
    }
    if [cbsz, blgp] != [0; 2] {
        operands += &format!(" cbsz:{cbsz} abid:{abid} blgp:{blgp}");
    }
    let expected = pack(sum_format, &d);
    let last = first_result + expected.len() - 1;
    let code = format!("{name} v[{first_result}:{last}]{operands}");
    assert_eq!(
        execute(&code, &v[1..]).v[first_result..=last],
        expected,
        "{code}"
    );
}

#[test]
fn every_shape() {
    on_each_isa(|| {
        assert_eq!(instructions().len(), [0, 27, 46][isa() as usize]);
        for instruction in instructions() {
            check(&instruction, [0; 3], 40);
        }
    });
}

#[test]
fn broadcasts() {
    on_each_isa(|| {
        let all = instructions();
        let swizzling = all.iter().filter(|one| one.modifiers.contains("blgp"));
        for (index, instruction) in swizzling.enumerate() {
            let most = instruction.input.extent(b'b').ilog2() as usize;
            let cbsz = most.min(1 + index % 4);
            check(instruction, [cbsz, index % (1 << cbsz), 1 + index % 7], 40);
        }
    });
}

#[test]
fn a_register_holds_several_sets_of_sparse_indices() {
    choose(Isa::Cdna3);
    for (name, abid) in [("16x16x32_f16", 3), ("32x32x32_i8", 1)] {
        let mut all = instructions().into_iter();
        let sparse = all.find(|it| it.name.starts_with("v_smfmac") && it.name.ends_with(name));
        check(&sparse.unwrap(), [0, abid, 0], 40);
    }
}

#[test]
fn doubles_can_be_negated() {
    choose(Isa::Cdna3);
    let code = "v_cvt_f64_i32 v[2:3], 3
        v_mfma_f64_4x4x4_4b_f64 v[4:5], v[2:3], v[2:3], v[2:3] neg:[1,0,0]
        v_mfma_f64_4x4x4_4b_f64 v[6:7], v[2:3], v[2:3], v[2:3] neg:[1,1,1]
        v_cvt_i32_f64 v1, v[4:5]
        v_cvt_i32_f64 v2, v[6:7]";
    assert_eq!(execute(code, &[]).v[1..3], [[-33i32 as u32; 64], [33; 64]]);
}

#[test]
fn the_result_may_overlap_any_operand() {
    for first_result in [2, 6, 8, 10] {
        check(&instructions()[4], [0; 3], first_result);
    }
}

#[test]
fn accumulation_registers_and_a_constant_addend() {
    let code = "v_accvgpr_write_b32 a9, 2.0
        v_mov_b32 v1, 4.0
        v_mfma_f32_16x16x4f32 a[0:3], a9, v1, 1.0
        v_mfma_f32_16x16x4f32 a[0:3], v1, a9, a[0:3]
        v_accvgpr_read_b32 v1, a3";
    assert_eq!(execute(code, &[]).v[1], [65f32.to_bits(); 64]);
}
