// SPDX-License-Identifier: GPL-2.0

//! MFMA against a plain matrix product, with the register layouts as AMD's manual gives them.

use crate::assembly::{execute, Lanes};

/// The result format, side, depth, input format and blocks of every opcode.
#[rustfmt::skip]
const SHAPES: [(&str, usize, usize, &str, usize); 27] = [
    ("f32", 32, 1, "f32", 2), ("f32", 16, 1, "f32", 4), ("f32", 4, 1, "f32", 16),
    ("f32", 32, 2, "f32", 1), ("f32", 16, 4, "f32", 1),
    ("f32", 32, 4, "f16", 2), ("f32", 16, 4, "f16", 4), ("f32", 4, 4, "f16", 16),
    ("f32", 32, 8, "f16", 1), ("f32", 16, 16, "f16", 1),
    ("i32", 32, 4, "i8", 2), ("i32", 16, 4, "i8", 4), ("i32", 4, 4, "i8", 16),
    ("i32", 32, 8, "i8", 1), ("i32", 16, 16, "i8", 1),
    ("f32", 32, 4, "bf16_1k", 2), ("f32", 16, 4, "bf16_1k", 4), ("f32", 4, 4, "bf16_1k", 16),
    ("f32", 32, 8, "bf16_1k", 1), ("f32", 16, 16, "bf16_1k", 1),
    ("f32", 32, 2, "bf16", 2), ("f32", 16, 2, "bf16", 4), ("f32", 4, 2, "bf16", 16),
    ("f32", 32, 4, "bf16", 1), ("f32", 16, 8, "bf16", 1),
    ("f64", 16, 4, "f64", 1), ("f64", 4, 4, "f64", 4),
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

/// Stores `value` as element `item` of `lane`.
fn place(registers: &mut [Lanes], (item, lane): (usize, usize), format: &str, value: i32) {
    let (bits, width) = encode(format, value);
    registers[item * width / 32][lane] |= (bits << (item * width % 32)) as u32;
    if width == 64 {
        registers[2 * item + 1][lane] = (bits >> 32) as u32;
    }
}

fn range(first: usize, count: usize) -> String {
    format!("v[{first}:{}]", first + count - 1)
}

/// `a_block` and `b_block` say which blocks a block of the result uses under `modifiers`.
fn check(shape: usize, modifiers: &str, a_block: fn(usize) -> usize, b_block: fn(usize) -> usize) {
    let (output, side, depth, input, blocks) = SHAPES[shape];
    let mut random = fastrand::Rng::with_seed(shape as u64);
    let [a, b, c] = [(); 3].map(|()| (0..2048).map(|_| random.i32(-8..8)).collect::<Vec<_>>());
    let at =
        |block: usize, row: usize, column: usize| (block * side + row) * side.max(depth) + column;

    let per_lane = depth * side * blocks / 64;
    let input_place = |block, index, k| {
        (
            k % per_lane,
            index + side * (block + blocks * (k / per_lane)),
        )
    };
    let height = if output == "f64" { 1 } else { 4 };
    let blocks_per_item = 64usize.div_ceil(side * side / height);
    let rows_per_item = 64 / blocks_per_item / side;
    let row_groups = side / (height * rows_per_item);
    let output_place = |block: usize, i: usize, j: usize| match (output, side) {
        ("f64", 4) => (0, 16 * i + 4 * block + j),
        _ => (
            i % height
                + height * (i / (height * rows_per_item) + row_groups * (block / blocks_per_item)),
            j + side * (i / height % rows_per_item + rows_per_item * (block % blocks_per_item)),
        ),
    };

    let (mut v, mut expected) = (vec![[0; 64]; 40], vec![[0; 64]; 32]);
    for (block, i) in (0..blocks).flat_map(|block| (0..side).map(move |i| (block, i))) {
        for k in 0..depth {
            place(
                &mut v[2..],
                input_place(block, i, k),
                input,
                a[at(block, i, k)],
            );
            place(
                &mut v[4..],
                input_place(block, i, k),
                input,
                b[at(block, i, k)],
            );
        }
        for j in 0..side {
            let product: i32 = (0..depth)
                .map(|k| a[at(a_block(block), i, k)] * b[at(b_block(block), j, k)])
                .sum();
            place(
                &mut v[8..],
                output_place(block, i, j),
                output,
                c[at(block, i, j)],
            );
            place(
                &mut expected,
                output_place(block, i, j),
                output,
                product + c[at(block, i, j)],
            );
        }
    }

    let inputs = per_lane * encode(input, 0).1 / 32;
    let outputs = side * side * blocks / 64 * encode(output, 0).1 / 32;
    let operands = [
        range(40, outputs),
        range(2, inputs),
        range(4, inputs),
        range(8, outputs),
    ]
    .join(", ");
    let code = format!("v_mfma_{output}_{side}x{side}x{depth}{input} {operands} {modifiers}");
    assert_eq!(execute(&code, &v[1..]).v[40..72], expected, "{code}");
}

#[test]
fn every_shape() {
    (0..SHAPES.len()).for_each(|shape| check(shape, "", |block| block, |block| block));
}

#[test]
fn broadcasts() {
    check(1, "cbsz:1 abid:1", |block| block | 1, |block| block);
    check(1, "blgp:3", |block| block, |block| (block + 1) % 4);
    check(0, "cbsz:1 blgp:2", |_| 0, |_| 1);
    check(6, "blgp:6", |block| block, |_| 2);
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
