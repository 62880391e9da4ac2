// SPDX-License-Identifier: GPL-2.0

//! The instruction sets of gfx9, under the names that AMD's manuals use.
//!
//! [`decode`] turns machine code into an [`Inst`], which keeps every field that has a meaning,
//! whether or not a consumer has a use for it. Nothing here executes an instruction or knows the
//! state of a wave. Any words may be decoded: none of them can make this crate panic.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod access;
mod decode;
mod encoding;
mod image;
mod inst;
mod isa;
mod modifiers;
mod op;
mod operand;
mod table;

pub use access::{AddressMode, Atomic, MemoryAccess, Transfer};
pub use decode::{decode, length, DecodeError};
pub use encoding::Encoding;
pub use image::{ImageModifiers, ImageOp, Packing, Texel};
pub use inst::{Inst, Operands};
pub use isa::Isa;
pub use modifiers::{
    BufferFormat, CachePolicy, Dpp, DppCtrl, DstUnused, Hwreg, Immediate, Modifiers, Omod, Waitcnt,
};
pub use op::{Class, Compare, Element, Mfma, Op, Predicate};
pub use operand::{sgpr, DataType, Location, Operand, Sel, Special};
pub use table::{MemoryOp, ScalarOp, VectorOp};

/// The work-items in a wave.
pub const LANES: usize = 64;
