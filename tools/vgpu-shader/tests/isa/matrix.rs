// SPDX-License-Identifier: GPL-2.0

//! MFMA against a plain matrix product, with the register layouts of `matrix.txt`.

use crate::assembly::{execute, Lanes};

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
    let lines = include_str!("matrix.txt").lines();
    let rows = lines.filter(|line| line.starts_with("v_")).map(|line| {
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
    match format {
        "i8" => ((value as u8).into(), 8),
        "i32" => ((value as u32).into(), 32),
        "f16" if value == 0 => (0, 16),
        "f16" => (
            (single >> 16) & 0x8000 | (((single & 0x7fff_ffff) >> 13) - (112 << 10)),
            16,
        ),
        "f32" => (single, 32),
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

fn check(instruction: &Instruction, [cbsz, abid, blgp]: [usize; 3], first_result: usize) {
    let Instruction {
        name,
        input,
        output,
        ..
    } = instruction;
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b, c] = [input, input, output]
        .map(|layout| Vec::from_iter((0..layout.elements()).map(|_| random.i32(-8..8))));

    let (mut d, side) = (c.clone(), input.extent(b'i'));
    for block in 0..input.extent(b'b') {
        for (i, j) in (0..side * side).map(|at| (at / side, at % side)) {
            for k in 0..input.extent(b'k') {
                let from_a = input.position((block >> cbsz << cbsz) + abid, i, k);
                let own = input.position(block, j, k);
                let from_b = own & !0x30 | (QUARTERS[blgp][own / 16 % 4] << 4);
                d[output.position(block, i, j)] += a[from_a] * b[from_b];
            }
        }
    }

    let (sum_format, shape) = name["v_mfma_".len()..].split_once('_').unwrap();
    let format = shape.trim_start_matches(|letter: char| letter == 'x' || letter.is_numeric());
    let (mut v, mut operands) = (vec![[0; 64]; 40], String::new());
    for (first, registers) in [
        (2, pack(format, &a)),
        (4, pack(format, &b)),
        (8, pack(sum_format, &c)),
    ] {
        v[first..][..registers.len()].copy_from_slice(&registers);
        operands += &format!(", v[{first}:{}]", first + registers.len() - 1);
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
    assert_eq!(instructions().len(), 27);
    instructions()
        .iter()
        .for_each(|instruction| check(instruction, [0; 3], 40));
}

#[test]
fn broadcasts() {
    let all = instructions();
    let swizzling = all.iter().filter(|one| one.modifiers.contains("blgp"));
    for (index, instruction) in swizzling.enumerate() {
        let most = instruction.input.extent(b'b').ilog2() as usize;
        let cbsz = most.min(1 + index % 4);
        check(instruction, [cbsz, index % (1 << cbsz), 1 + index % 7], 40);
    }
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
