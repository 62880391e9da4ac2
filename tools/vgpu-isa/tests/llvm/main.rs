// SPDX-License-Identifier: GPL-2.0

//! The decoder against LLVM's disassembler, which `scripts/env` provides.

mod candidates;
mod disassembler;
mod target;

use disassembler::{plain, varied, Sample};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use target::{isa, on_each_isa};
use vgpu_isa::{
    decode, length, sgpr, Immediate, Inst, Isa, Location, MemoryOp, Omod, Op, Operand, ScalarOp,
    VectorOp,
};

/// Fails with the first few things that `check` objects to, one for each mnemonic.
fn check_all(mut check: impl FnMut(&'static Sample, Inst) -> Option<String>) {
    on_each_isa(|| check_each(&mut check));
}

fn check_each(mut check: impl FnMut(&'static Sample, Inst) -> Option<String>) {
    let (mut complaints, mut checked) = (BTreeMap::new(), 0);
    for sample in varied().iter().filter(|sample| is_valid(sample)) {
        let complaint = match decode(isa(), sample.words) {
            Ok(inst) => check(sample, inst),
            Err(error) => Some(format!("{error:?}")),
        };
        let Sample { text, words, .. } = sample;
        complaints
            .extend(complaint.map(|it| (sample.mnemonic(), format!("{text} {words:08x?}: {it}"))));
        checked += 1;
    }
    let first: Vec<_> = complaints.values().take(20).map(String::as_str).collect();
    assert!(first.is_empty(), "{}", first.join("\n"));
    assert!(checked > 100_000, "LLVM knew only {checked} instructions");
}

/// LLVM also prints what compute on this chip lacks: LDS_DIRECT, the `null` of later chips, and what
/// its assembler refuses: a thirteenth bit of FLAT's offset, and odd sizes of image atomics.
fn is_valid(Sample { text, words, .. }: &Sample) -> bool {
    let has_long_offset = text.starts_with("flat_") && words[0] & (1 << 12) != 0;
    let sizes = if text.contains("cmpswap") {
        [0x3, 0xf]
    } else {
        [0x1, 0x3]
    };
    let has_odd_size =
        text.starts_with("image_atomic") && !sizes.contains(&((words[0] >> 8) & 0xf));
    !has_long_offset
        && !has_odd_size
        && !is_for_graphics(text)
        && !text.contains(" tfe")
        && !["lds_direct", "null"].iter().any(|it| text.contains(it))
}

/// What `isa.rst` lists as unknown to the decoder.
fn is_for_graphics(text: &str) -> bool {
    let name = text.split(' ').next().unwrap();
    let stems = [
        "exp",
        "v_interp",
        "image_gather4",
        "image_get_lod",
        "ds_ordered_count",
    ];
    isa() == Isa::Gcn5
        && (stems.iter().any(|stem| name.starts_with(stem))
            || name.starts_with("ds_") && name.contains("_src2_")
            || name.starts_with("image_sample_") && name != "image_sample_lz")
}

#[test]
fn the_table_has_the_mnemonics_and_lengths_that_llvm_has() {
    let mut known = BTreeSet::new();
    on_each_isa(|| {
        let mut here = BTreeSet::new();
        for sample in plain() {
            let Sample { text, words, .. } = sample;
            assert_eq!(length(words[0]), sample.dwords, "{text}");
            let ours = decode(isa(), *words).map(|inst| (inst.op.mnemonic(), inst.dwords));
            let theirs = (!is_for_graphics(text)).then_some((sample.mnemonic(), sample.dwords));
            assert_eq!(ours.ok(), theirs, "{text}");
            here.insert(sample.mnemonic());
        }
        // Nor does a generation take the operations of another.
        let decoded = candidates::candidates().into_iter();
        for inst in decoded.filter_map(|words| decode(isa(), words).ok()) {
            assert!(here.contains(inst.op.mnemonic()), "{:?}", inst.op);
        }
        known.append(&mut here);
    });
    let scalar = ScalarOp::ALL.iter().copied().map(Op::Scalar);
    let vector = VectorOp::ALL.iter().copied().map(Op::Vector);
    let memory = MemoryOp::ALL.iter().copied().map(Op::Memory);
    for op in scalar.chain(vector).chain(memory) {
        assert!(known.contains(op.mnemonic()), "LLVM does not know {op:?}");
    }
}

/// A bit has a meaning if it changes what LLVM prints. So this fails if any is dropped.
#[test]
fn instructions_that_differ_never_decode_alike() {
    let mut seen = HashMap::new();
    check_all(|sample, inst| {
        // SMEM has two ways to add nothing to its scalar offset.
        let text = sample.text.replace(" offset:0x0", "");
        let other = seen.entry((isa(), inst)).or_insert_with(|| text.clone());
        (*other != text).then(|| format!("decodes like {other}"))
    });
}

/// The registers that one word of LLVM's text names, each as its file's letter and its number.
fn named_registers(word: &str) -> Option<Vec<(char, usize)>> {
    let pairs = [
        ("flat_scratch", sgpr::FLAT_SCRATCH),
        ("xnack_mask", 104),
        ("vcc", sgpr::VCC),
        ("exec", sgpr::EXEC),
    ];
    let (file, first, last) =
        if let Some((name, first)) = pairs.iter().find(|it| word.starts_with(it.0)) {
            let (first, half) = (usize::from(*first), &word[name.len()..]);
            (
                's',
                first + usize::from(half == "_hi"),
                first + usize::from(half != "_lo"),
            )
        } else if word == "m0" {
            ('s', sgpr::M0.into(), sgpr::M0.into())
        } else {
            let (name, range) = word.split_at(word.find(|c: char| !c.is_ascii_lowercase())?);
            let (file, base) = match name {
                "s" | "v" | "a" => (name.chars().next()?, 0),
                "ttmp" => ('s', usize::from(sgpr::TTMP0)),
                _ => return None,
            };
            let range = range.trim_matches(['[', ']']);
            let (first, last) = range.split_once(':').unwrap_or((range, range));
            (
                file,
                base + first.parse::<usize>().ok()?,
                base + last.parse::<usize>().ok()?,
            )
        };
    Some((first..=last).map(|number| (file, number)).collect())
}

fn registers(operand: &Operand) -> Vec<(char, usize)> {
    let (file, first) = match operand.location {
        Location::Sgpr(first) => ('s', first),
        Location::Vgpr(first) => ('v', first),
        Location::Agpr(first) => ('a', first),
        _ => return Vec::new(),
    };
    let numbers = (usize::from(first)..).take(operand.dwords.into());
    numbers.map(|number| (file, number)).collect()
}

#[test]
fn operands_are_the_registers_that_llvm_names() {
    check_all(|sample, inst| {
        let words = sample.text.split([' ', ',', '|', '(', ')', '-']).skip(1);
        let named: Vec<_> = words.filter_map(named_registers).collect();
        let it = inst.operands;
        // LLVM does not print VCC where no encoding could name another register.
        let is_implicit =
            sample.text.starts_with("v_div_fmas") || sample.text.starts_with("s_cbranch_vcc");
        let cc_in = it.cc_in.filter(|_| !is_implicit);
        let others = [
            it.dst, it.cc_out, cc_in, it.vaddr, it.sbase, it.ssamp, it.soffset,
        ];
        let ours: BTreeSet<_> = it
            .src
            .iter()
            .chain(&others)
            .flatten()
            .flat_map(registers)
            .collect();
        let dst_is_first = it.dst.is_none_or(|dst| {
            named
                .first()
                .is_some_and(|first| first.starts_with(&registers(&dst)))
        });
        (!dst_is_first || ours != named.concat().into_iter().collect()).then(|| format!("{ours:?}"))
    });
}

/// The number that follows `key` in LLVM's text.
fn number_after(text: &str, key: &str) -> Option<i32> {
    let word = text.split_once(key)?.1.split([' ', ')']).next()?;
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
    let value = match digits.strip_prefix("0x") {
        Some(hex) => i32::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    Some(sign * value.ok()?)
}

/// The interpreter's tests cannot vouch for most of these, since it has no use for them.
#[test]
fn modifiers_have_the_values_that_llvm_prints() {
    check_all(|Sample { text, .. }, inst| {
        // LLVM accepts cache bits here without printing them.
        if text == "buffer_wbl2" {
            return None;
        }
        let it = inst.modifiers;
        let [glc, slc, scc] = match isa().has_cache_scopes() && !text.starts_with("s_") {
            true => ["sc0", "nt", "sc1"],
            false => ["glc", "slc", "scc"],
        };
        let flags = [
            (glc, it.cache.glc),
            (slc, it.cache.slc),
            (scc, it.cache.scc),
            ("lds", it.lds && !text.contains("_load_lds_")),
            ("gds", it.gds),
            ("idxen", it.idxen),
            ("offen", it.offen),
            ("unorm", it.image.is_some_and(|image| image.unorm)),
            ("da", it.image.is_some_and(|image| image.da)),
            ("addr16", it.image.is_some_and(|image| image.a16)),
            ("d16", it.image.is_some_and(|image| image.d16)),
            ("clamp", it.clamp),
            ("mul:2", it.omod == Omod::Mul2),
            ("mul:4", it.omod == Omod::Mul4),
            ("div:2", it.omod == Omod::Div2),
            ("bound_ctrl:1", it.dpp.is_some_and(|dpp| dpp.bound_ctrl)),
        ];
        let mut numbers = vec![
            (" offset:", it.offset),
            (" offset0:", it.offset),
            (" offset1:", it.offset1.into()),
            (" dmask:", it.image.map_or(-1, |image| image.dmask.into())),
            (" cbsz:", it.cbsz.into()),
            (" abid:", it.abid.into()),
            (" blgp:", it.blgp.into()),
            (" row_mask:", it.dpp.map_or(-1, |dpp| dpp.row_mask.into())),
            (" bank_mask:", it.dpp.map_or(-1, |dpp| dpp.bank_mask.into())),
        ];
        let (counts, value) = match it.immediate {
            Some(Immediate::Waitcnt(wait)) => {
                ([wait.vmcnt, wait.expcnt, wait.lgkmcnt].map(i32::from), -1)
            }
            Some(Immediate::Value(value)) => ([-1; 3], value.into()),
            _ => ([-1; 3], -1),
        };
        numbers.extend([" vmcnt(", " expcnt(", " lgkmcnt("].into_iter().zip(counts));
        numbers.extend(["s_nop ", "s_sleep ", "s_trap "].map(|key| (key, value)));

        let wrong_flag = flags
            .iter()
            .find(|(name, set)| text.split(' ').any(|word| word == *name) != *set);
        let wrong_number = numbers
            .iter()
            .find(|(key, ours)| number_after(text, key).is_some_and(|theirs| theirs != *ours));
        wrong_flag
            .map(|it| format!("{it:?}"))
            .or(wrong_number.map(|it| format!("{it:?}")))
    });
}

#[test]
fn any_words_are_decoded_or_refused() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..1_000_000 {
        let words = [random.u32(..), random.u32(..)];
        let isa = Isa::ALL[random.usize(..Isa::ALL.len())];
        let outcome = decode(isa, words);
        if length(words[0]) == 1 {
            assert_eq!(outcome, decode(isa, [words[0], !words[1]]), "{words:08x?}");
        }
    }
}
