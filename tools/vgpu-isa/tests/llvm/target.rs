// SPDX-License-Identifier: GPL-2.0

//! The generation that a test is about. The tests of the shader core use this too.

#![allow(dead_code, reason = "each user needs a part")]

use std::cell::Cell;
use vgpu_isa::Isa;

thread_local!(static ISA: Cell<Isa> = Cell::default());

/// The default one, unless this thread has chosen another.
pub fn isa() -> Isa {
    ISA.get()
}

pub fn choose(isa: Isa) {
    ISA.set(isa);
}

pub fn on_each_isa(mut test: impl FnMut()) {
    for isa in Isa::ALL {
        println!("on {isa:?}");
        choose(isa);
        test();
    }
}

/// The option that has LLVM work for it.
pub fn mcpu() -> &'static str {
    match isa() {
        Isa::Gcn5 => "-mcpu=gfx906",
        Isa::Cdna2 => "-mcpu=gfx90a",
        Isa::Cdna3 => "-mcpu=gfx942",
    }
}
