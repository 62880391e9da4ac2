// SPDX-License-Identifier: GPL-2.0

//! Lowered code. An instruction becomes one [`Step`], or a few if it has modifiers.
//!
//! Only steps that come before any change to the wave's own registers may abort, or they must
//! leave the instruction safe to run again from its first step.

use crate::machine::{temp, Flow, Machine};
use crate::memory::Segment;
use crate::wave::sgpr;
use vgpu_isa::{Op, Transfer};

/// The code that performs a step.
#[derive(Clone, Copy)]
pub struct Handler(unsafe fn(&mut Machine<'_>, &Step) -> Flow);

impl Handler {
    pub fn new(run: fn(&mut Machine<'_>, &Step) -> Flow) -> Self {
        Self(run)
    }

    /// # Safety
    ///
    /// `run` must be safe to call on this host with any arguments.
    pub unsafe fn new_unchecked(run: unsafe fn(&mut Machine<'_>, &Step) -> Flow) -> Self {
        Self(run)
    }
}

/// Thirty-two bits of an operand: a vector register, or a scalar register ORed with a constant.
/// A constant alone is ORed with [`sgpr::ZERO`], so that reading a scalar takes no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Src {
    pub constant: u32,
    /// The vector register, or for a scalar the temporary in which it is spread over the lanes.
    pub vector: u16,
    pub scalar: u8,
    pub is_scalar: bool,
}

impl Src {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(constant: u32) -> Self {
        Self {
            constant,
            vector: temp::SPLAT,
            scalar: sgpr::ZERO,
            is_scalar: true,
        }
    }

    pub const fn scalar(scalar: u8) -> Self {
        Self {
            scalar,
            ..Self::ZERO
        }
    }

    pub const fn vector(vector: u16) -> Self {
        Self {
            vector,
            is_scalar: false,
            ..Self::ZERO
        }
    }
}

/// An operand of up to 64 bits, low half first.
pub type Value = [Src; 2];

/// One unit of work for the interpreter. Each handler gives the fields their meaning.
#[derive(Clone, Copy)]
pub struct Step {
    pub handler: Handler,
    /// The plain operation that the handler performs, if there is one. Only these are compiled.
    pub op: Option<Op>,
    pub src: [Value; 3],
    pub immediate: i32,
    /// The first vector register written.
    pub dst: u16,
    /// The first scalar register written.
    pub scalar_dst: u8,
    /// The first register of a scalar operand that cannot be a constant.
    pub scalar_src: u8,
    pub transfer: Transfer,
    /// If set, lowering picks the handler for it and for `transfer`.
    pub segment: Option<Segment>,
    /// Where in its page the instruction starts, in bytes.
    pub start: u16,
    /// Its length in bytes.
    pub length: u8,
    /// The instructions of the block up to and including this one.
    pub count: u8,
}

impl Step {
    pub fn new(handler: Handler) -> Self {
        Self {
            handler,
            op: None,
            src: [[Src::ZERO; 2]; 3],
            immediate: 0,
            dst: 0,
            scalar_dst: 0,
            scalar_src: sgpr::ZERO,
            transfer: Transfer::Load(4),
            segment: None,
            start: 0,
            length: 0,
            count: 0,
        }
    }

    pub fn of(run: fn(&mut Machine<'_>, &Step) -> Flow) -> Self {
        Self::new(Handler::new(run))
    }

    pub fn access(segment: Segment) -> Self {
        Self {
            segment: Some(segment),
            ..Self::new(segment.handler(Transfer::Load(4), None))
        }
    }

    /// Sets the first sources.
    pub fn reading(mut self, sources: &[Value]) -> Self {
        self.src
            .iter_mut()
            .zip(sources)
            .for_each(|(slot, source)| *slot = *source);
        self
    }

    #[inline(always)]
    pub fn run(&self, machine: &mut Machine<'_>) -> Flow {
        // SAFETY: both constructors of `Handler` ensure that it is safe to call.
        unsafe { (self.handler.0)(machine, self) }
    }
}
