// SPDX-License-Identifier: GPL-2.0

//! The decoder against LLVM's disassembler, over every opcode of every encoding.

use crate::support::tools;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use vgpu_shader::describe;

/// An encoding's fixed bits, its opcode field's offset and size, and operands to try. Between
/// them the operands must suit every opcode.
type Encoding = (u32, u32, u32, &'static [[u32; 2]]);

const VECTOR_SOURCES: &[[u32; 2]] = &[
    [0, 0],
    [0x102, 0],
    [0xff, 0x1234],
    [0xf9, 0x0606_0602],
    [0xf9, 0x0006_0602],
    [0xf9, 0x0606_0002],
    [0xfa, 0xff01_5102],
];
const NO_OPERANDS: &[[u32; 2]] = &[[0, 0], [0x1_0000, 0]];

#[rustfmt::skip]
const ENCODINGS: [Encoding; 16] = [
    (0x8000_0000, 23, 96, &[[0, 0], [0xff, 0x1234], [0xff00, 0x1234]]),
    (0xb000_0000, 23, 29, &[[0, 0x1234]]),
    (0xbe80_0000, 8, 256, &[[0, 0], [0xff, 0x1234]]),
    (0xbf00_0000, 16, 128, &[[0, 0], [0xff, 0x1234]]),
    (0xbf80_0000, 16, 128, &[[0, 0], [1, 0]]),
    (0xc000_0000, 18, 256, &[[0, 0], [0x2_0000, 0], [0x3_0000, 8]]),
    (0x0000_0000, 25, 62, VECTOR_SOURCES),
    (0x7e00_0000, 9, 256, VECTOR_SOURCES),
    (0x7c00_0000, 17, 256, VECTOR_SOURCES),
    (0xd000_0000, 16, 896, &[[0, 0], [0, 0x102], [0, 0x2_0902], [0, 0x0422_0902]]),
    (0xd380_0000, 16, 128, &[
        [0x4000, 0x1800_0102], [0x4000, 0x1802_0902], [0, 0x0402_0902], [0x8000, 0x1a02_0902],
    ]),
    (0xd800_0000, 17, 256, NO_OPERANDS),
    (0xdc00_0000, 18, 128, &[
        [0, 0], [0x1_0000, 0], [0x4000, 0], [0x4000, 0x7f_0000], [0x8000, 0], [0x1_8000, 0xff_0000],
    ]),
    (0xe000_0000, 18, 128, &[[0, 0], [0x7000, 0], [0x1_0000, 0]]),
    (0xe800_0000, 15, 16, &[[0, 0]]),
    (0xf000_0000, 18, 128, &[[0x1100, 0]]),
];

/// Each instruction that LLVM recognises among `candidates`: its text, and its words as LLVM would
/// encode it.
fn disassemble(candidates: &[[u32; 2]]) -> Vec<(String, Vec<u32>)> {
    let mut input = String::new();
    for words in candidates {
        let bytes = words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .map(|byte| format!("{byte:#x}"));
        writeln!(input, "[{}]", bytes.collect::<Vec<_>>().join(" ")).unwrap();
    }
    let command = [
        "llvm-mc",
        "-arch=amdgcn",
        "-mcpu=gfx90a",
        "-disassemble",
        "-show-encoding",
    ];
    // Its status only says that some candidates are no instructions.
    let output = tools::run(&command, &input, "-").1;
    assert!(output.status.code().is_some(), "llvm-mc crashed");
    let listing = String::from_utf8(output.stdout).unwrap();
    let instructions = listing.lines().filter_map(|line| {
        let (text, encoding) = line.split_once("; encoding: [")?;
        let bytes = encoding
            .trim_end_matches(']')
            .split(',')
            .map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        let words = bytes
            .collect::<Vec<_>>()
            .chunks(4)
            .map(|word| u32::from_le_bytes(word.try_into().unwrap()))
            .collect();
        Some((text.trim().to_owned(), words))
    });
    instructions.collect()
}

fn mnemonic(text: &str) -> &str {
    let word = text.split(' ').next().unwrap();
    let name = ["_e32", "_e64", "_sdwa", "_dpp"]
        .iter()
        .find_map(|suffix| word.strip_suffix(suffix))
        .unwrap_or(word);
    if name.starts_with("image_") {
        "image_*"
    } else {
        name
    }
}

#[test]
fn names_lengths_and_omissions_match_llvm_and_the_manual() {
    let candidates: Vec<[u32; 2]> = ENCODINGS
        .iter()
        .flat_map(|&(fixed, shift, opcodes, operands)| {
            (0..opcodes).flat_map(move |opcode| {
                operands
                    .iter()
                    .map(move |[low, high]| [fixed | (opcode << shift) | low, *high])
            })
        })
        .collect();

    let (mut known, mut executable, mut complaints) =
        (BTreeSet::new(), BTreeSet::new(), String::new());
    let instructions = disassemble(&candidates);
    for (text, words) in &instructions {
        let name = mnemonic(text);
        known.insert(name);
        match describe([words[0], *words.get(1).unwrap_or(&0)]) {
            Some(ours) if ours.name == name && ours.words == words.len() => {
                executable.extend(ours.executable.then_some(name));
            }
            ours => writeln!(complaints, "{text} {words:08x?} is decoded as {ours:?}").unwrap(),
        }
    }
    for ours in candidates.iter().filter_map(|&words| describe(words)) {
        if ours.executable && !known.contains(ours.name.as_str()) {
            writeln!(complaints, "LLVM does not know {}", ours.name).unwrap();
        }
    }
    assert!(complaints.is_empty(), "{complaints}");

    let manual = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../Documentation/isa.rst"
    ))
    .unwrap();
    let section = manual
        .split("Opcodes left out\n")
        .nth(1)
        .unwrap()
        .split("\nDifferences")
        .next()
        .unwrap();
    let listed = section
        .lines()
        .filter(|line| line.starts_with("``"))
        .flat_map(|line| line.split("``").skip(1).step_by(2));
    assert_eq!(
        &known - &executable,
        listed.collect(),
        "the manual lists other opcodes as left out"
    );
    println!(
        "{} of {} mnemonics are executable",
        executable.len(),
        known.len()
    );
}
