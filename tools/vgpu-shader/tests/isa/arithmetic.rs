// SPDX-License-Identifier: GPL-2.0

//! Known answers for what compiled C does not reach: modifiers, modes and rare instructions.

use crate::assembly::execute;
use crate::support::target::choose;
use std::fmt::Write;
use vgpu_isa::Isa;

#[test]
fn known_answers() {
    check(include_str!("arithmetic.txt"));
}

#[test]
fn known_answers_of_cdna3() {
    choose(Isa::Cdna3);
    check(include_str!("cdna3.txt"));
}

/// The top of `arithmetic.txt` describes the cases.
fn check(text: &str) {
    let lines = (text.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases: Vec<_> = lines
        .map(|line| line.split('|').collect::<Vec<_>>())
        .collect();

    let mut body = String::from("v_mov_b32 v9, 0\n");
    for (index, case) in cases.iter().enumerate() {
        body += "s_setreg_imm32_b32 hwreg(HW_REG_MODE), 0x3f0
            v_mov_b32 v0, 0xaaaabbbb
            v_mov_b32 v1, 0\n";
        for (operand, first) in case[1].split_whitespace().map(value).zip([2, 4, 6]) {
            for (register, word) in [(first, operand as u32), (first + 1, (operand >> 32) as u32)] {
                writeln!(
                    body,
                    "v_mov_b32 v{register}, {word:#x}\ns_mov_b32 s1{register}, {word:#x}"
                )
                .unwrap();
            }
        }
        let code = case[0]
            .replace(';', "\n")
            .replace("mode ", "s_setreg_imm32_b32 hwreg(HW_REG_MODE), ");
        let code = code.replace(
            "result",
            "v_pk_mov_b32 v[0:1], s[10:11], s[10:11] op_sel:[0,1]",
        );
        let code = code.replace("with_scc", "s_cselect_b32 s11, 1, 0");
        writeln!(
            body,
            "{code}\nglobal_store_dwordx2 v9, v[0:1], s[2:3] offset:{}",
            8 * index
        )
        .unwrap();
    }

    let data = execute(&body, &[]).data;
    let wrong = cases
        .iter()
        .zip(data.chunks(2))
        .filter_map(|(case, words)| {
            let actual = u64::from(words[0]) | (u64::from(words[1]) << 32);
            (actual != value(case[2].trim()))
                .then(|| format!("{} gave {actual:x}\n", case.join("|")))
        });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

fn value(text: &str) -> u64 {
    if !text.contains('.') {
        u64::from_str_radix(&text.replace('_', ""), 16).unwrap()
    } else if let Some(double) = text.strip_suffix('d') {
        double.parse::<f64>().unwrap().to_bits()
    } else {
        text.parse::<f32>().unwrap().to_bits().into()
    }
}
