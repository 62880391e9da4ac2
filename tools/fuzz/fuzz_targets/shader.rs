// SPDX-License-Identifier: GPL-2.0

//! Machine code: instruction by instruction on both kinds of interpreter, or as a program that is
//! both compiled and interpreted, which must agree. Or as a program from damaged saved state, which
//! must keep to its budget.

#![no_main]

use std::cell::RefCell;
use vgpu_fuzz::support::memory::{Memory, Port, CONTEXT};
use vgpu_fuzz::support::saved::{Saved, EXEC, MODE, PC, STATUS};
use vgpu_fuzz::support::target::{choose, isa};
use vgpu_fuzz::twins::Twins;
use vgpu_fuzz::Input;
use vgpu_isa::Isa;
use vgpu_shader::{Context, Core, Placement, Program, Workgroup};

const VGPRS: usize = 48;

/// The saved state of new waves with LDS. The last 16 of their registers accumulate, if any can.
fn launch(entry: u64, waves: u32) -> Saved {
    let mut program = Program {
        isa: isa(),
        entry,
        rsrc1: VGPRS as u32 / if isa().has_agprs() { 8 } else { 4 } - 1,
        rsrc3: 7,
        ..Program::default()
    };
    program.set_lds_bytes(1024).unwrap();
    let placement = Placement {
        size: [64 * waves, 1, 1],
        ..Placement::default()
    };
    Saved::of(&Workgroup::new(&program, &placement).unwrap())
}

/// Makes the low register pairs point into `data`, and fills the others with any bits.
fn fill_registers(saved: &mut Saved, data: u64, input: &mut Input<'_>) {
    let mut random = fastrand::Rng::with_seed(input.byte().into());
    saved.fill(|| random.u32(..) >> (8 * random.u32(..6).saturating_sub(2)));
    let (offset, stride) = (input.dword() % 0x4100, input.below(80));
    for pair in saved.sgprs(0)[..4].chunks_mut(2) {
        pair.copy_from_slice(&[data as u32, (data >> 32) as u32]);
    }
    for (lane, step) in (0..64).zip((0..).map(|lane| lane * stride)) {
        let values = [
            data as u32 + offset + step,
            (data >> 32) as u32,
            offset + step,
            step,
        ];
        for (register, value) in values.into_iter().enumerate() {
            saved.vgprs(0)[64 * register + lane] = value;
        }
    }
    saved.hardware(0)[MODE] = 0x3f0 ^ input.dword();
    saved.hardware(0)[EXEC..][..2].fill_with(|| !input.dword());
}

fn in_steps(twins: &mut Twins, input: &mut Input<'_>) {
    const MOST_INSTRUCTIONS: usize = 4;

    twins.reset_memory();
    let mut saved = launch(twins.entry, 1);
    fill_registers(&mut saved, twins.data, input);
    for _ in 0..MOST_INSTRUCTIONS.min(input.0.len() / 8) {
        saved = twins.step(&saved, [input.dword(), input.dword()]);
        if saved.0.state.is_empty() {
            return;
        }
        saved.set_pair(0, PC, twins.entry);
        saved.hardware(0)[STATUS] &= 1;
    }
}

fn compiled(tiers: &mut Twins, input: &mut Input<'_>) {
    const MOST_WORDS: usize = 256;

    tiers.reset_memory();
    let mut saved = launch(tiers.entry, 1);
    fill_registers(&mut saved, tiers.data, input);
    let code: Vec<u32> = (0..MOST_WORDS.min(input.0.len() / 4))
        .map(|_| input.dword())
        .collect();
    assert!(tiers.agree(&saved, &code, &[100, 300]));
}

fn as_program(input: &mut Input<'_>) {
    const BUDGET: u32 = 300;
    /// Neither a block nor a trap handler is interrupted.
    const OVERRUN: u32 = 128 + Core::OVERTIME as u32;

    let (memory, mut core) = (Memory::new(1 << 15), Core::compiling_at(2));
    let (code, data) = (memory.allocate(8192), memory.allocate(16384));
    // The code crosses into its second page.
    let entry = code + 4096 - 32;
    let mut saved = launch(entry, 2);
    fill_registers(&mut saved, data, input);
    if input.byte() & 1 != 0 {
        saved.part(0, |parts| parts.gap)[input.below(16) as usize] ^= input.dword();
        saved.hardware(0)[input.below(16) as usize] ^= input.dword();
    }
    let context = Context {
        tba: Some(code + 4096),
        ..CONTEXT
    };
    memory.write(entry, &input.0[..input.0.len().min(4096)]);

    let Some(mut group) = saved.restore() else {
        return;
    };
    for _ in 0..3 {
        let before = core.instructions();
        core.run_series(
            &mut group,
            |_| false,
            &context,
            &mut Port::new(&memory),
            BUDGET,
        );
        assert!(core.instructions() - before <= (BUDGET + OVERRUN).into());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    thread_local!(static TWINS: RefCell<Twins> = RefCell::new(Twins::interpreters()));
    thread_local!(static TIERS: RefCell<Twins> = RefCell::new(Twins::tiers()));

    let mut input = Input(bytes);
    choose(Isa::ALL[input.below(Isa::ALL.len() as u32) as usize]);
    match input.below(4) {
        0 => as_program(&mut input),
        1 | 2 => TIERS.with_borrow_mut(|tiers| compiled(tiers, &mut input)),
        _ => TWINS.with_borrow_mut(|twins| in_steps(twins, &mut input)),
    }
});
