// SPDX-License-Identifier: GPL-2.0

//! Instructions as LLVM's disassembler sees them.

use crate::candidates::candidates;
use crate::target::{isa, mcpu};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// An instruction that LLVM knows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    pub text: String,
    /// As LLVM encodes it again, and so without the bits that mean nothing.
    pub words: [u32; 2],
    pub dwords: usize,
}

type Samples = BTreeSet<Sample>;

impl Sample {
    /// The mnemonic, with the suffix for the encoding.
    fn head(&self) -> &str {
        self.text.split(' ').next().unwrap()
    }

    pub fn mnemonic(&self) -> &str {
        let suffixes = ["_e32", "_e64", "_sdwa", "_dpp"];
        let stem = suffixes.iter().find_map(|it| self.head().strip_suffix(it));
        stem.unwrap_or(self.head())
    }

    /// Parses a line of the listing. LLVM marks a field that is not valid with a comment.
    fn parse(line: &str) -> Option<Self> {
        let (text, bytes) = line.split_once("; encoding: [")?;
        let bytes: Vec<_> = bytes.trim_end_matches(']').split(',').collect();
        let mut words = [0; 2];
        for (index, byte) in bytes.iter().enumerate() {
            *words.get_mut(index / 4)? |=
                u32::from_str_radix(&byte[2..], 16).unwrap() << (index % 4 * 8);
        }
        (!text.contains("/*")).then(|| Self {
            text: text.trim().to_owned(),
            words,
            dwords: bytes.len() / 4,
        })
    }
}

/// LLVM 19 crashes when it prints one of these.
fn has_reserved_sdwa_field(bits: u64) -> bool {
    let all_set = |(offset, mask): (u32, u64)| (bits >> offset) & mask == mask;
    let is_vopc = (bits as u32) >> 25 == 0x3e;
    let fields = [(48, 7), (56, 7), (40, 7), (43, 3)];
    bits & 0x8000_01ff == 0xf9
        && fields
            .into_iter()
            .take(if is_vopc { 2 } else { 4 })
            .any(all_set)
}

/// The instructions that LLVM recognises among `inputs`.
fn disassemble(inputs: impl Iterator<Item = u64>) -> Samples {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = BufWriter::new(&file);
    for bits in inputs.filter(|&bits| !has_reserved_sdwa_field(bits)) {
        writeln!(writer, "{:?}", bits.to_le_bytes()).unwrap();
    }
    writer.flush().unwrap();
    let output = Command::new("llvm-mc")
        .args(["-arch=amdgcn", mcpu(), "-disassemble", "-show-encoding"])
        .arg(file.path())
        .stderr(Stdio::null())
        .output()
        .expect("llvm-mc is missing: run this through scripts/env");
    // Its status only says that some inputs are no instructions.
    assert!(output.status.code().is_some(), "llvm-mc crashed");
    let listing = String::from_utf8(output.stdout).unwrap();
    let samples = listing.lines().filter_map(Sample::parse);
    samples.map(rename_a16).collect()
}

/// An image's modifier `a16` is spelled like a register, but comes after the last operand.
fn rename_a16(mut sample: Sample) -> Sample {
    let end = sample
        .text
        .rfind(']')
        .filter(|_| sample.text.starts_with("image_"));
    let modifiers = sample.text.split_off(end.unwrap_or(sample.text.len()));
    sample.text += &modifiers.replace("a16", "addr16");
    sample
}

fn join([low, high]: [u32; 2]) -> u64 {
    u64::from(low) | (u64::from(high) << 32)
}

/// Every operation in every encoding that it has, with plain operands.
pub fn plain() -> &'static Samples {
    static PLAIN: [OnceLock<Samples>; 3] = [const { OnceLock::new() }; 3];
    PLAIN[isa() as usize].get_or_init(|| disassemble(candidates().into_iter().map(join)))
}

/// One of [`plain`] for each operation and encoding, and each instruction that is one bit from it.
/// Then the same again from one of those, picked at random, so that modifiers meet each other.
pub fn varied() -> &'static Samples {
    static VARIED: [OnceLock<Samples>; 3] = [const { OnceLock::new() }; 3];
    let mut random = Rng::with_seed(1);
    let mut neighbours = |samples: &Samples| {
        let mut by_head = BTreeMap::<_, Vec<_>>::new();
        for sample in samples {
            by_head.entry(sample.head()).or_default().push(sample);
        }
        disassemble(by_head.values().flat_map(|samples| {
            let sample = *random.choice(samples).unwrap();
            let bits = join(sample.words);
            (0..32 * sample.dwords)
                .map(move |bit| bits ^ (1 << bit))
                .chain([bits])
        }))
    };
    VARIED[isa() as usize].get_or_init(|| {
        let mut all = neighbours(plain());
        all.extend(neighbours(&all));
        all
    })
}
