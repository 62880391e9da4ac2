// SPDX-License-Identifier: GPL-2.0

//! Every operation that decodes is executed, but for those that the manual lists.

use crate::assembly::Probe;
use crate::candidates::candidates;
use crate::support::target::{isa, on_each_isa};
use std::collections::BTreeSet;
use vgpu_isa::decode;

#[test]
fn the_manual_lists_what_is_left_out() {
    on_each_isa(compare_with_the_manual);
}

fn compare_with_the_manual() {
    let (mut known, mut executed, mut probe) = (BTreeSet::new(), BTreeSet::new(), Probe::new());
    for words in candidates() {
        let Ok(name) = decode(isa(), words).map(|inst| inst.op.mnemonic()) else {
            continue;
        };
        known.insert(name);
        executed.extend(probe.executes(words).then_some(name));
    }

    let manual = include_str!("../../../../Documentation/isa.rst");
    let section = manual.split_once("Opcodes left out\n").unwrap().1;
    let section = section.split_once("\nThe decoder").unwrap().0;
    let listed = section
        .lines()
        .filter(|line| line.starts_with("``"))
        .flat_map(|line| line.split("``").skip(1).step_by(2));
    assert_eq!(&known - &executed, listed.collect());
    println!(
        "{} of {} mnemonics are executed",
        executed.len(),
        known.len()
    );
}
