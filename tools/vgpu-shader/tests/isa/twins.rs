// SPDX-License-Identifier: GPL-2.0

//! Runs the same code on two kinds of core, which must agree. The fuzzer uses this too.

use crate::support::memory::{Memory, Port, CONTEXT};
use crate::support::saved::{Saved, MODE};
use crate::support::target::isa;
use vgpu_shader::{Context, Core, Stop};

pub const END: u32 = 0xbf81_0000;
/// `s_sethalt 1`, which keeps the wave for a look at it.
const HALT: u32 = 0xbf8d_0001;
const DATA_WORDS: usize = 4096;

pub struct Twins {
    sides: [(Memory, Core); 2],
    /// A page for the code.
    pub entry: u64,
    /// Four pages, after which accesses fault.
    pub data: u64,
    code_epoch: u64,
}

impl Twins {
    /// Both kinds of interpreter.
    pub fn interpreters() -> Self {
        Self::new([Core::compiling_at(0), Core::portable()])
    }

    /// One that interprets, and one that compiles all that it can.
    pub fn tiers() -> Self {
        Self::new([0, 1].map(Core::compiling_at))
    }

    fn new(cores: [Core; 2]) -> Self {
        let sides = cores.map(|core| (Memory::new(1 << 16), core));
        let [[entry, data], _] = sides
            .each_ref()
            .map(|(memory, _)| [4096, 4 * DATA_WORDS].map(|bytes| memory.allocate(bytes)));
        let twins = Self {
            sides,
            entry,
            data,
            code_epoch: 0,
        };
        twins.reset_memory();
        twins
    }

    fn next_context(&mut self) -> Context {
        self.code_epoch += 1;
        Context {
            code_epoch: self.code_epoch,
            ..CONTEXT
        }
    }

    pub fn reset_memory(&self) {
        let words = (0..1024 + DATA_WORDS as u32).map(|n| n.wrapping_mul(0x9e37_79b9));
        let words: Vec<u32> = words.collect();
        self.sides
            .iter()
            .for_each(|(memory, _)| memory.write(self.entry, &words));
    }

    /// Runs the instruction in `words` from the state `saved`, and returns the state after it.
    pub fn step(&mut self, saved: &Saved, words: [u32; 2]) -> Saved {
        let is_long = vgpu_isa::length(words[0]) == 2;
        let name = vgpu_isa::decode(isa(), words).map_or("", |inst| inst.op.mnemonic());
        let context = self.next_context();
        let [fast, portable] = self.sides.each_mut().map(|(memory, core)| {
            memory.write(
                self.entry,
                &[words[0], if is_long { words[1] } else { HALT }, HALT],
            );
            let mut group = saved.restore().unwrap();
            let stop = core.run_series(&mut group, |_| false, &context, &mut Port::new(memory), 1);
            (
                stop,
                memory.read::<u32>(self.data, DATA_WORDS),
                Saved::of(&group),
            )
        });

        let case = || {
            format!(
                "{name} {words:08x?} in mode {:x}",
                saved.clone().hardware(0)[MODE]
            )
        };
        assert_eq!(fast.0, portable.0, "{}", case());
        assert!(fast.1 == portable.1, "{} stores differently", case());
        // A refused load may have filled any of its lanes.
        if fast.2 != portable.2 && !matches!(fast.0, Stop::Fault { .. } | Stop::Exception { .. }) {
            let differences: Vec<_> = (fast.2 .0.state.iter().zip(&portable.2 .0.state))
                .filter(|(&a, &b)| a != b && !(might_be_nan(a, name) && might_be_nan(b, name)))
                .collect();
            assert!(differences.is_empty(), "{}: {differences:08x?}", case());
        }
        fast.2
    }

    pub fn compiled_runs(&self) -> u64 {
        self.sides[1].1.compiled_runs()
    }

    /// Runs a whole program, and tells whether both are in the same state after each budget.
    pub fn agree(&mut self, saved: &Saved, code: &[u32], budgets: &[u32]) -> bool {
        let context = self.next_context();
        let [interpreted, compiled] = self.sides.each_mut().map(|(memory, core)| {
            memory.write(self.entry, &[code, &[HALT; 2]].concat());
            let (mut group, mut port) = (saved.restore()?, Port::new(memory));
            let before = core.instructions();
            let run = |&budget| {
                let stop = core.run_series(&mut group, |_| false, &context, &mut port, budget);
                (stop, core.instructions() - before, Saved::of(&group))
            };
            let states: Vec<_> = budgets.iter().map(run).collect();
            Some((states, memory.read::<u32>(self.data, DATA_WORDS)))
        });
        interpreted == compiled
    }
}

/// Which NaN comes out is up to the host's compiler.
fn might_be_nan(word: u32, name: &str) -> bool {
    let in_half = |shift: u32| (word >> shift) & 0x7c00 == 0x7c00;
    let is_narrow = name.contains("f16") || name.contains("f32");
    // The low word of a double, and a part of a register that SDWA selects, cannot be told.
    name.contains("f64") || is_narrow && (in_half(0) || in_half(8) || in_half(16))
}
