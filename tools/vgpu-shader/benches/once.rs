// SPDX-License-Identifier: GPL-2.0

//! Times a kernel of 100 instructions that runs once, to show what the compiler costs cold code.

#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};
use support::memory::{Memory, Port};
use support::{module, settle, tools, Dispatch, CONTEXT};
use vgpu_shader::{Core, Stop};

const ROUNDS: usize = 2000;
const SOURCE: &str = "kernel void once(global unsigned *out) {
    unsigned id = __builtin_amdgcn_workitem_id_x(), value = out[id];
    _Pragma(\"unroll\") for (unsigned i = 1; i <= 30; i++) value = (value ^ value >> 7) * (2 * i + 99);
    out[id] = value;
}";

fn main() {
    let memory = Memory::new(1 << 20);
    let kernels = module::load(&memory, &tools::for_gpu(SOURCE, &["-O2"]));
    let dispatch = Dispatch::new(&memory, &kernels["once"], 1, 64, &[memory.allocate(256)]);
    let (mut best, mut instructions) = ([Duration::MAX; 2], 0);
    for _ in 0..ROUNDS {
        for (best, mut core) in best.iter_mut().zip([Core::new(), Core::compiling_at(0)]) {
            let (start, mut group) = (Instant::now(), dispatch.workgroup(0));
            let stop = settle(&mut core, &mut group, &CONTEXT, &mut Port::new(&memory));
            *best = start.elapsed().min(*best);
            assert_eq!(stop, Stop::Done);
            instructions = core.instructions();
        }
    }
    let ([with, without], ratio) = (best, best[0].div_duration_f64(best[1]));
    println!("{instructions} instructions, once: {with:.1?}, and {without:.1?} with no compiler: {ratio:.2}");
}
