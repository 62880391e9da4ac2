// SPDX-License-Identifier: GPL-2.0

//! Compares the model's saving and restoring of a workgroup with that by amdgpu's trap handler.

#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};
use support::amdgpu_handler::Handler;
use support::memory::Memory;
use support::saved::{Saved, STATUS};
use vgpu_shader::{Placement, Program, Stop, Workgroup};

const ROUNDS: usize = 200;
const HALT: u32 = 1 << 13;

fn main() {
    println!("Save and restore 4 waves with 8 KiB of LDS: model, handler, ratio");
    for vgprs in [16, 64, 256] {
        let mut program = Program {
            rsrc1: vgprs / 8 - 1,
            rsrc3: vgprs / 4 - 1,
            ..Program::default()
        };
        program.set_lds_bytes(8192).unwrap();
        let placement = Placement {
            size: [256, 1, 1],
            ..Placement::default()
        };
        let blank = Saved::of(&Workgroup::new(&program, &placement).unwrap());
        let mut saved = blank.clone();
        (0..4).for_each(|wave| saved.hardware(wave)[STATUS] |= HALT);
        let (group, memory) = (saved.restore().unwrap(), Memory::new(1 << 20));
        let mut handler = Handler::new(&memory, 4 * saved.0.state.len());

        let (mut own, mut theirs) = (Duration::MAX, Duration::MAX);
        for _ in 0..ROUNDS {
            let start = Instant::now();
            let mut copy = Saved::of(&group);
            memory.write(handler.area, &copy.0.state);
            copy.0.state = memory.read(handler.area, copy.0.state.len());
            copy.restore().unwrap();
            own = own.min(start.elapsed());

            let mut leaving = handler.ready_to_save(saved.clone());
            let mut coming = handler.ready_to_restore(blank.clone());
            let start = Instant::now();
            assert_eq!(handler.run(&mut leaving), Stop::Done);
            assert_eq!(handler.run(&mut coming), Stop::Halted);
            theirs = theirs.min(start.elapsed());
        }
        let ratio = theirs.div_duration_f64(own);
        println!("{vgprs:3} vector registers {own:>10.1?} {theirs:>10.1?} {ratio:6.1}");
    }
}
