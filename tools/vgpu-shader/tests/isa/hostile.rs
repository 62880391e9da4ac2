// SPDX-License-Identifier: GPL-2.0

//! Random code and damaged saved state must not crash a core.

use crate::assembly::{assemble, launch, program, Probe};
use crate::support::memory::{Memory, Port};
use crate::support::saved::{Saved, EXEC, MODE};
use crate::support::target::on_each_isa;
use crate::support::CONTEXT;
use crate::twins::{Twins, END};
use fastrand::Rng;
use std::iter;
use vgpu_shader::{Context, Core, Program};

/// Values that hit edge cases, and pointers into `data`, more often than random bits do.
pub fn value(random: &mut Rng, data: u64) -> u32 {
    const EDGES: [u32; 8] = [
        0,
        u32::MAX,
        1 << 31,
        0x7fff_ffff,
        0x7f80_0000,
        0x3f80_0000,
        0x7c00_8000,
        0x1_0000,
    ];
    match random.u8(..6) {
        0 => EDGES[random.usize(..EDGES.len())],
        1 => random.u32(..70),
        2 => data as u32 + random.u32(..8192),
        3 => (data >> 32) as u32,
        _ => random.u32(..),
    }
}

fn executable_instruction(random: &mut Rng, probe: &mut Probe) -> [u32; 2] {
    let candidate = || {
        // Most bit patterns are short vector instructions, so favour the other encodings.
        let prefix = [
            0,
            0x7c00_0000,
            0x8000_0000,
            0xbe80_0000,
            0xc000_0000,
            0xd000_0000,
            0xd380_0000,
            0xd800_0000,
            0xdc00_0000,
            0xe000_0000,
        ][random.usize(..10)];
        let mut words = [
            prefix | (random.u32(..) >> random.u8(1..10)),
            random.u32(..),
        ];
        if words[0] >> 31 == 0 && random.bool() {
            words[0] = words[0] & !0x1ff | random.u32(0xf9..=0xfa);
        }
        if vgpu_isa::length(words[0]) == 1 {
            words[1] = END;
        }
        probe.executes(words).then_some(words)
    };
    iter::repeat_with(candidate).flatten().next().unwrap()
}

/// Each instruction runs on the same random state in both kinds of core, which must agree.
#[test]
fn random_instructions_on_random_state() {
    on_each_isa(random_instructions);
}

fn random_instructions() {
    let (mut random, mut probe) = (Rng::with_seed(1), Probe::new());
    let mut twins = Twins::interpreters();
    let (entry, data) = (twins.entry, twins.data);
    let mut saved = Saved::of(&launch(
        &Program {
            rsrc1: 39,
            rsrc3: 15,
            ..program(entry, &[])
        },
        64,
    ));

    for epoch in 0..1000 * crate::rounds() {
        if epoch % 50 == 0 {
            saved.fill(|| value(&mut random, data));
        }
        saved.hardware(0)[MODE] = if random.bool() {
            0x3f0
        } else {
            random.u32(..) & 0x0807_f3ff
        };
        saved.hardware(0)[EXEC..][..2].fill(if random.bool() {
            u32::MAX
        } else {
            random.u32(..)
        });
        twins.step(&saved, executable_instruction(&mut random, &mut probe));
    }
}

/// The fast paths for memory depend on how the lanes' addresses relate, which random bits miss.
#[test]
fn loads_and_stores_in_random_patterns() {
    const SIZES: [(&str, &str, &str); 6] = [
        ("byte", "8", "v8"),
        ("short", "16", "v8"),
        ("dword", "32", "v8"),
        ("dwordx2", "64", "v[8:9]"),
        ("dwordx3", "96", "v[8:10]"),
        ("dwordx4", "128", "v[8:11]"),
    ];
    let mut text = "ds_read2_b32 v[2:3], v2 offset0:3 offset1:4\n".to_owned();
    for (size, bits, v) in SIZES {
        let (sign, kind) = if size.starts_with('d') {
            ("", 'b')
        } else {
            ("u", 'u')
        };
        text += &format!(
            "global_load_{sign}{size} {v}, v2, s[0:1] offset:-8\nglobal_store_{size} v2, {v}, s[0:1]
             flat_load_{sign}{size} {v}, v[0:1]\nflat_store_{size} v[0:1], {v} offset:4
             buffer_load_{sign}{size} {v}, v2, s[0:3], 4 offen\nbuffer_store_{size} {v}, v2, s[0:3], 0 offen
             ds_read_{kind}{bits} {v}, v2 offset:12\nds_write_b{bits} v2, {v}\n"
        );
    }
    let code = assemble(&text);
    let dword = |at: usize| u32::from_le_bytes(code[at..at + 4].try_into().unwrap());

    let (mut random, mut twins) = (Rng::with_seed(4), Twins::interpreters());
    let (data, base) = (
        twins.data,
        Program {
            rsrc1: 1,
            ..program(twins.entry, &[twins.data])
        },
    );
    let mut saved = Saved::of(&launch(&base, 64));
    saved.vgprs(0).fill_with(|| random.u32(..));
    saved
        .part(0, |parts| parts.lds)
        .fill_with(|| random.u32(..));
    for _ in 0..4000 * crate::rounds() {
        let start = [0, 4096, 16384][random.usize(..3)] - 4 * random.i32(-80..280);
        let start = start + i32::from(random.u8(..8) == 0);
        let stride = [0, 1, 2, 4, 4, 4, 8, 12, 16, -4, 100][random.usize(..11)];
        let (row, pitch) = (1 << random.u32(2..9), 4 * random.i32(0..40));
        // One lane may stray, if only by the high word of its address.
        let (stray, detour) = (random.i32(0..200), [4, -4096, 1 << 32][random.usize(..3)]);
        for lane in 0..64 {
            let offset = i64::from(start + lane % row * stride + lane / row * pitch);
            let offset = offset + if lane == stray { detour } else { 0 };
            let address = data.wrapping_add_signed(offset);
            for (register, word) in [address, address >> 32, offset as u64]
                .into_iter()
                .enumerate()
            {
                saved.vgprs(0)[64 * register + lane as usize] = word as u32;
            }
        }
        saved.sgprs(0)[2] = [4096, u32::MAX][random.usize(..2)];
        saved.hardware(0)[EXEC + 1] = [!0, !0, !0, 0xffff, random.u32(..)][random.usize(..5)];
        let at = 8 * random.usize(..code.len() / 8);
        twins.step(&saved, [dword(at), dword(at + 4)]);
    }
}

#[test]
fn random_programs_keep_to_their_budget() {
    let (mut random, mut probe) = (Rng::with_seed(2), Probe::new());
    let (memory, mut core) = (Memory::new(1 << 16), Core::compiling_at(2));
    let entry = memory.allocate(8192);
    for code_epoch in 0..20 * crate::rounds() {
        let code: Vec<_> = (0..1024)
            .flat_map(|_| executable_instruction(&mut random, &mut probe))
            .map(|word| if word == END { 0xbf80_0000 } else { word })
            .collect();
        memory.write(entry, &code);
        for _ in 0..50 {
            let context = Context {
                tba: Some(entry + 256 * random.u64(..32)),
                code_epoch,
                ..CONTEXT
            };
            let program = Program {
                rsrc1: random.u32(..) | 0x3f,
                ..program(entry + 8 * random.u64(..1024), &[entry])
            };
            let mut group = launch(&program, random.u32(1..=256));
            for _ in 0..4 {
                let before = core.instructions();
                core.run_series(
                    &mut group,
                    |_| false,
                    &context,
                    &mut Port::new(&memory),
                    500,
                );
                assert!(core.instructions() - before <= 500 + 128 + Core::OVERTIME as u64);
            }
        }
    }
}

#[test]
fn damaged_saved_state_is_refused_or_runs() {
    let mut random = Rng::with_seed(3);
    let (memory, mut core) = (Memory::new(1 << 16), Core::new());
    let entry = memory.upload(&[0xbf8a_0000, END]);
    let intact = Saved::of(&launch(
        &Program {
            rsrc1: 0,
            ..program(entry, &[])
        },
        128,
    ));
    let mut short = intact.clone();
    short.0.state.remove(0);
    assert!(intact.restore().is_some() && short.restore().is_none());

    let mut accepted = 0;
    for _ in 0..1000 * crate::rounds() {
        let mut saved = intact.clone();
        for parts in intact.waves() {
            for range in [parts.gap, parts.hardware] {
                saved.0.state[random.usize(range)] = value(&mut random, entry);
            }
        }
        if random.u8(..4) == 0 {
            saved.0.stack[random.usize(..3)] ^= 1 << random.u32(..32);
        }
        if let Some(mut group) = saved.restore() {
            core.run_series(
                &mut group,
                |_| false,
                &CONTEXT,
                &mut Port::new(&memory),
                1000,
            );
            assert!(Saved::of(&group).0.state.len() <= intact.0.state.len());
            accepted += 1;
        }
    }
    assert!(accepted > 100, "the damage is too heavy to test anything");
}
