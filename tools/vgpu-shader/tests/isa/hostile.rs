// SPDX-License-Identifier: GPL-2.0

//! Random code and damaged saved state must not crash a core.

use crate::assembly::{launch, program};
use crate::support::memory::{Memory, Port};
use crate::support::CONTEXT;
use fastrand::Rng;
use std::iter;
use vgpu_shader::{describe, Context, Core, Program, Stop, Workgroup};

const END: u32 = 0xbf81_0000;
/// Where the first wave's MODE and registers start in a saved workgroup, in words.
const SAVED_MODE: usize = 17;
const SAVED_REGISTERS: usize = 22;

/// Values that hit edge cases, and pointers into `data`, more often than random bits do.
fn value(random: &mut Rng, data: u64) -> u32 {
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

fn executable_instruction(random: &mut Rng) -> ([u32; 2], String) {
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
        ][random.usize(..7)];
        let mut words = [
            prefix | (random.u32(..) >> random.u8(1..10)),
            random.u32(..),
        ];
        if words[0] >> 31 == 0 && random.bool() {
            words[0] = words[0] & !0x1ff | random.u32(0xf9..=0xfa);
        }
        let description = describe(words).filter(|description| description.executable)?;
        words[1] = if description.words == 1 {
            END
        } else {
            words[1]
        };
        Some((words, description.name))
    };
    iter::repeat_with(candidate).flatten().next().unwrap()
}

fn words_of(group: &Workgroup) -> Vec<u32> {
    let mut bytes = Vec::new();
    group.save(&mut bytes);
    bytes
        .chunks(4)
        .map(|word| u32::from_le_bytes(word.try_into().unwrap()))
        .collect()
}

fn restore(words: &[u32]) -> Option<Workgroup> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    Workgroup::restore(&mut bytes.as_slice()).ok()
}

/// Each instruction runs on the same random state in both kinds of core, which must agree.
#[test]
fn random_instructions_on_random_state() {
    let mut random = Rng::with_seed(1);
    let mut sides = [Core::new(), Core::portable()].map(|core| {
        let memory = Memory::new(1 << 16);
        (memory.allocate(4096), memory.allocate(16384), memory, core)
    });
    let (entry, data) = (sides[0].0, sides[0].1);
    let mut saved = words_of(&launch(
        &Program {
            rsrc1: 39,
            rsrc3: 15,
            ..program(entry, &[])
        },
        64,
    ));

    for epoch in 0..1500 * crate::rounds() {
        if epoch % 50 == 0 {
            saved[SAVED_REGISTERS..].fill_with(|| value(&mut random, data));
        }
        saved[SAVED_MODE] = if random.bool() {
            0x3f0
        } else {
            random.u32(..) & 0x0800_03ff
        };
        saved[SAVED_REGISTERS + 126..][..2].fill(if random.bool() {
            u32::MAX
        } else {
            random.u32(..)
        });
        let (words, name) = executable_instruction(&mut random);
        let [fast, portable] = sides.each_mut().map(|(_, _, memory, core)| {
            memory.write(entry, &[words[0], words[1], END]);
            let mut group = restore(&saved).unwrap();
            let stop = core.run(
                &mut group,
                &Context {
                    code_epoch: epoch,
                    ..CONTEXT
                },
                &mut Port::new(memory),
                1,
            );
            (stop, words_of(&group))
        });
        assert_eq!(fast.0, portable.0, "{name} {words:08x?}");
        // Which NaN comes out is up to the host's compiler.
        let is_float = ["f16", "f32", "f64"]
            .iter()
            .any(|format| name.contains(format));
        let differences = fast.1.iter().zip(&portable.1).filter(|(a, b)| a != b);
        let differences: Vec<_> = differences
            .filter(|(&a, &b)| !(is_float && might_be_nan(a, &name) && might_be_nan(b, &name)))
            .collect();
        assert!(
            differences.is_empty(),
            "{name} {words:08x?} in mode {:x}: {differences:08x?}",
            saved[SAVED_MODE]
        );
    }
}

fn might_be_nan(word: u32, name: &str) -> bool {
    let in_half = |shift: u32| (word >> shift) & 0x7c00 == 0x7c00;
    // The low word of a double, and a part of a register that SDWA selects, cannot be told.
    name.contains("f64") || in_half(0) || in_half(8) || in_half(16)
}

#[test]
fn random_programs_keep_to_their_budget() {
    let mut random = Rng::with_seed(2);
    let (memory, mut core) = (Memory::new(1 << 16), Core::new());
    let entry = memory.allocate(8192);
    for code_epoch in 0..20 * crate::rounds() {
        let code: Vec<_> = (0..1024)
            .flat_map(|_| executable_instruction(&mut random).0)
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
                if let Stop::Fault { .. } =
                    core.run(&mut group, &context, &mut Port::new(&memory), 500)
                {
                    group.abandon_access(&context);
                }
                assert!(core.instructions() - before <= 500 + 128);
            }
        }
    }
}

#[test]
fn damaged_saved_state_is_refused_or_runs() {
    let mut random = Rng::with_seed(3);
    let (memory, mut core) = (Memory::new(1 << 16), Core::new());
    let entry = memory.upload(&[0xbf8a_0000, END]);
    let intact = words_of(&launch(
        &Program {
            rsrc1: 0,
            ..program(entry, &[])
        },
        128,
    ));
    assert!(restore(&intact).is_some() && restore(&intact[..intact.len() - 1]).is_none());

    let mut accepted = 0;
    for _ in 0..1000 * crate::rounds() {
        let mut words = intact.clone();
        (0..3).for_each(|_| words[random.usize(..SAVED_REGISTERS)] = value(&mut random, entry));
        if let Some(mut group) = restore(&words) {
            core.run(&mut group, &CONTEXT, &mut Port::new(&memory), 1000);
            assert!(group.saved_bytes() <= 4 * words.len());
            accepted += 1;
        }
    }
    assert!(accepted > 100, "the damage is too heavy to test anything");
}
