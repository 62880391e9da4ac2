// SPDX-License-Identifier: GPL-2.0

//! Compiles the arithmetic of a hot block to x86-64 with AVX2.
//!
//! A run of steps that the compiler knows becomes a *piece*. Its code works on the wave's registers
//! and returns the step at which the interpreter goes on, with every register as the interpreter
//! would have left it. So memory, faults, traps and all rare cases remain the interpreter's, and
//! compiled code has no address that comes from the guest.
//!
//! `batch` gathers steps that can share a loop over the lanes, and `integer` and `float` say what
//! they compute, as a `graph`. `allocate` gives that the host's registers, and `x86` assembles it.

mod allocate;
mod batch;
mod float;
mod graph;
mod integer;
mod x86;

use crate::alu::Avx2;
use crate::machine::Machine;
use crate::step::Step;
use crate::wave::Layout;
use batch::Batch;
use memmap2::{Mmap, MmapMut};
use std::mem::{transmute, MaybeUninit};
use x86::{Assembler, Condition, Entry, Frame, Ymm};

/// One step alone is as quickly interpreted.
const MIN_STEPS: usize = 2;

/// The compiled parts of a block.
pub struct Code {
    buffer: Mmap,
    constants: Box<[Ymm]>,
    /// The first step of each, and where its code is.
    pieces: Box<[(usize, usize)]>,
    vgprs: usize,
    _host: Avx2,
}

impl Code {
    /// Compiles a block, which loops by itself if it is told its address `pc`. Gives `None` if there
    /// is nothing to gain, or if the host has no room for it.
    pub fn new(steps: &[Step], pc: Option<u64>, layout: Layout, host: Avx2) -> Option<Self> {
        let is_known = |step: &Step| Condition::of(step).is_some() || Batch::knows(step);
        let known: Vec<bool> = steps.iter().map(is_known).collect();
        let (mut x86, mut pieces, mut first) = (Assembler::default(), Vec::new(), 0);
        let mut bytes = Vec::new();
        for run in known.chunk_by(bool::eq) {
            let end = first + run.len();
            if run[0] && run.len() >= MIN_STEPS {
                pieces.push((first, bytes.len()));
                bytes.extend(piece(&mut x86, steps, first..end, pc, layout)?);
            }
            first = end;
        }
        let mut buffer = (!bytes.is_empty()).then(|| MmapMut::map_anon(bytes.len()).ok())??;
        buffer.copy_from_slice(&bytes);
        Some(Self {
            buffer: buffer.make_exec().ok()?,
            constants: x86.constants.into(),
            pieces: pieces.into(),
            vgprs: layout.vgprs(),
            _host: host,
        })
    }

    /// The host memory that it takes.
    pub fn bytes(&self) -> usize {
        self.buffer.len().next_multiple_of(4096) + size_of_val(&*self.constants)
    }

    /// The step at which the piece of this number starts.
    #[inline(always)]
    pub fn start_of(&self, piece: usize) -> Option<usize> {
        Some(self.pieces.get(piece)?.0)
    }

    /// Runs a piece, and returns the next step. Any whole turns that it has made of a block that
    /// loops are taken from the wave's quantum.
    #[inline(always)]
    pub fn run(&self, piece: usize, m: &mut Machine<'_>) -> usize {
        assert!(m.vgprs.len() >= self.vgprs);
        let mut frame = Frame {
            slots: MaybeUninit::uninit(),
            quantum: m.quantum,
        };
        // SAFETY: `Assembler::enter` starts a function of this type, and `_host` can run it. It
        // reaches `frame`, the constants, the wave, the temporaries and `self.vgprs` registers, at
        // offsets that were fixed when it was compiled. The registers are cells.
        let next = unsafe {
            let entry = transmute::<*const u8, Entry>(&self.buffer[self.pieces[piece].1]);
            entry(
                m.wave,
                m.vgprs.as_ptr(),
                m.temps,
                &mut frame,
                self.constants.as_ptr(),
            )
        };
        m.quantum = frame.quantum;
        next as usize
    }
}

/// Assembles the steps in `range` of the block at `pc`.
fn piece(
    x86: &mut Assembler,
    steps: &[Step],
    range: std::ops::Range<usize>,
    pc: Option<u64>,
    layout: Layout,
) -> Option<Vec<u8>> {
    x86.enter();
    let mut batch = Batch::new(range.start, layout);
    for (index, step) in range.clone().zip(&steps[range.clone()]) {
        if let Some(condition) = Condition::of(step) {
            batch.assemble(x86, Some(step))?;
            batch = Batch::new(index + 1, layout);
            let [low, high] = step.src[0].map(|half| u64::from(half.constant));
            if range.start == 0 && Some(low | (high << 32)) == pc {
                x86.repeat_if(condition, step.count, index);
            } else {
                x86.leave_if(condition, index);
            }
            continue;
        }
        if !batch.admits(step) {
            batch.assemble(x86, Some(step))?;
            batch = Batch::new(index, layout);
        }
        batch.add(step)?;
    }
    batch.assemble(x86, steps.get(range.end))?;
    Some(x86.leave(range.end))
}
