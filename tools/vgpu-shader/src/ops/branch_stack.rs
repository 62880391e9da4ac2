// SPDX-License-Identifier: GPL-2.0

//! Divergent control flow on the hardware's branch stack.
//!
//! Entry `n` is the four scalar registers from `4 * n` on: a mask of lanes, and where they resume.
//! MODE has the stack pointer.

use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::wave::{mode, Wave};

fn depth(wave: &Wave) -> u8 {
    (wave.mode >> mode::CSP_SHIFT) as u8
}

/// Sends the lanes in the first source to the second, and the others on to the third. The smaller
/// part goes first, which keeps the stack shallow.
pub fn fork(m: &mut Machine<'_>, step: &Step) -> Flow {
    let [mask, target, next] = step.src.map(|source| m.scalar_pair(source));
    let exec = m.wave.exec();
    let (taken, others) = ((exec & mask, target), (exec & !mask, next));
    let (first, second) = match (taken.0.count_ones(), others.0.count_ones()) {
        (_, 0) => (taken, None),
        (0, _) => (others, None),
        (passed, failed) if failed < passed => (others, Some(taken)),
        _ => (taken, Some(others)),
    };
    if let Some((lanes, pc)) = second {
        let entry = 4 * depth(m.wave);
        m.wave.set_pair(entry, lanes);
        m.wave.set_pair(entry + 2, pc);
        m.wave.mode = m.wave.mode.wrapping_add(1 << mode::CSP_SHIFT);
    }
    m.wave.set_exec(first.0);
    m.wave.pc = first.1;
    Flow::Jump
}

/// Resumes the lanes on top of the stack, unless it is back at the depth in the first source.
pub fn join(m: &mut Machine<'_>, step: &Step) -> Flow {
    if m.scalar(step.src[0][0]) == depth(m.wave).into() {
        return Flow::Next;
    }
    m.wave.mode = m.wave.mode.wrapping_sub(1 << mode::CSP_SHIFT);
    let entry = 4 * depth(m.wave);
    m.wave.set_exec(m.wave.pair(entry));
    m.wave.pc = m.wave.pair(entry + 2);
    Flow::Jump
}
