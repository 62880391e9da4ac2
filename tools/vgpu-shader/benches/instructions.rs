// SPDX-License-Identifier: GPL-2.0

//! Times each vector ALU and matrix opcode, and the common ways to address memory.
//!
//! An argument selects the instructions whose text contains it. An operation that the compiler
//! has failed to vectorise stands out by taking several times as long as its neighbours.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/isa/assembly.rs"]
mod assembly;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use assembly::{assemble, launch, program, Probe};
use std::time::{Duration, Instant};
use support::memory::{Memory, Port};
use support::{settle, CONTEXT};
use vgpu_shader::{Context, Core, Stop};

const COPIES: usize = 32;
const PASSES: usize = 32;

/// Each runs with v1 as the lane number times each of `STRIDES`.
const ACCESSES: [&str; 13] = [
    "global_load_dword v64, v1, s[0:1]",
    "global_load_dwordx4 v[64:67], v1, s[0:1]",
    "global_store_dword v1, v8, s[0:1]",
    "global_store_dwordx4 v1, v[8:11], s[0:1]",
    "flat_load_dword v64, v[2:3]",
    "buffer_load_dword v64, v1, s[4:7], 0 offen",
    "buffer_load_dwordx4 v[64:67], v1, s[4:7], 0 offen",
    "ds_read_b32 v64, v1",
    "ds_read_b64 v[64:65], v1",
    "ds_read_b128 v[64:67], v1",
    "ds_write_b32 v1, v8",
    "ds_add_u32 v1, v8",
    "global_atomic_add v1, v8, s[0:1]",
];
const STRIDES: [u32; 4] = [0, 4, 16, 48];
const OTHERS: [&str; 6] = [
    "s_and_b64 s[20:21], s[20:21], exec",
    "s_load_dwordx4 s[20:23], s[0:1], 0",
    "buffer_load_dword v64, off, s[8:11], 0 offset:8",
    "v_add_u32_dpp v64, v8, v8 row_shr:1",
    "v_add_u32_sdwa v64, v8, v8 src0_sel:BYTE_1",
    "ds_bpermute_b32 v64, v1, v8",
];

/// Every opcode of VOP3 and VOP3P, from v8, v10 and v12 on to v64 on.
fn opcodes() -> impl Iterator<Item = (String, Vec<u8>)> {
    let mut probe = Probe::new();
    (0..1024).filter_map(move |opcode| {
        let sources = [
            0x108 | (0x10a << 9) | (0x10c << 18),
            0x108 | (0x10a << 9) | (20 << 18),
        ];
        sources.into_iter().find_map(|sources| {
            let words = [
                0xd000_0040 | (opcode << 16) | (u32::from(is_carrying(opcode)) * (20 << 8)),
                sources,
            ];
            let name = vgpu_isa::decode(support::target::isa(), words)
                .ok()?
                .op
                .mnemonic();
            let code = words.map(u32::to_le_bytes).concat();
            (probe.executes(words) && !name.contains("cmpx")).then(|| (name.to_owned(), code))
        })
    })
}

/// Whether the opcode has a second, scalar result.
fn is_carrying(opcode: u32) -> bool {
    matches!(opcode, 281..=286 | 480 | 481 | 488 | 489)
}

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let accesses = ACCESSES.iter().flat_map(|text| {
        let code = assemble(text);
        STRIDES.map(|stride| (format!("{text}, stride {stride}"), code.clone(), stride))
    });
    let others = OTHERS.map(|text| (text.to_owned(), assemble(text), 4));
    let cases = opcodes()
        .map(|(name, code)| (name, code, 4))
        .chain(accesses)
        .chain(others);

    let memory = Memory::new(1 << 20);
    let (entry, data) = (memory.allocate(4096), memory.allocate(1 << 16));
    let prologue = assemble(&format!(
        "v_mul_u32_u24 v1, s2, v0
         v_mov_b32 v3, s1
         v_add_co_u32 v2, vcc, s0, v1
         v_addc_co_u32 v3, vcc, 0, v3, vcc
         .irp n, 8, 9, 10, 11, 12, 13, 14, 15
         v_add_u32 v\\n, 0x3f803c00 + \\n, v0
         .endr
         s_movk_i32 s3, {PASSES} - 1"
    ));
    let epilogue = assemble(&format!(
        "s_sub_u32 s3, s3, 1\ns_cbranch_scc0 -2 - 2 * {COPIES}\ns_endpgm"
    ));
    let raw_buffer = (0x2_0000 << 32) | (1 << 16);
    let scratch = [data | (1 << 63), 0x00ea_4fac_ffff_ffff];

    let mut core = Core::new();
    for ((text, mut code, stride), code_epoch) in cases.zip(0..) {
        if wanted.as_ref().is_some_and(|wanted| !text.contains(wanted)) {
            continue;
        }
        code.extend(0xbf80_0000u32.to_le_bytes().iter().take(8 - code.len()));
        memory.write(
            entry,
            &[&prologue[..], &code.repeat(COPIES), &epilogue].concat(),
        );
        let mut program = program(
            entry,
            &[
                data,
                stride.into(),
                data,
                raw_buffer,
                scratch[0],
                scratch[1],
            ],
        );
        // All 512 registers.
        program.rsrc1 |= 63;
        let context = Context {
            code_epoch,
            ..CONTEXT
        };
        let mut best = Duration::MAX;
        for _ in 0..5 {
            let (mut group, start) = (launch(&program, 64), Instant::now());
            let stop = settle(&mut core, &mut group, &context, &mut Port::new(&memory));
            best = best.min(start.elapsed());
            assert_eq!(stop, Stop::Done, "{text}");
        }
        let nanoseconds = best.as_secs_f64() * 1e9 / (COPIES * PASSES) as f64;
        println!("{nanoseconds:7.1} ns  {text}");
    }
}
