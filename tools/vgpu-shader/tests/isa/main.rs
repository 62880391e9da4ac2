// SPDX-License-Identifier: GPL-2.0

//! Tests of the shader core, on the host. They need the compilers of `scripts/env`.

#[path = "../support/mod.rs"]
mod support;

#[path = "../../../vgpu-isa/tests/llvm/candidates.rs"]
mod candidates;

mod arithmetic;
mod assembly;
mod compiled;
mod debugging;
mod hostile;
mod images;
mod jit;
mod lanes;
mod matrix;
mod memory;
mod meter;
mod opcodes;
mod twins;
mod waves;

/// How many times over the seeded tests run: `VGPU_SHADER_ROUNDS`, or once.
fn rounds() -> u64 {
    std::env::var("VGPU_SHADER_ROUNDS").map_or(1, |rounds| {
        rounds.parse().expect("VGPU_SHADER_ROUNDS is a number")
    })
}
