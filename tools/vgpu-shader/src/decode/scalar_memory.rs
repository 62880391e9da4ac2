// SPDX-License-Identifier: GPL-2.0

//! The scalar memory encoding, SMEM.

use super::flat::integer_atomic;
use super::operand::constant;
use super::Decoder;
use crate::lane::Type;
use crate::memory::{scalar, Transfer};
use crate::ops::control;
use crate::step::Step;

/// How much faster than the constant-rate clock the shader clock of `s_memtime` runs.
const SHADER_CLOCK_RATIO: i32 = 68;
const SIZES: [&str; 5] = ["dword", "dwordx2", "dwordx4", "dwordx8", "dwordx16"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Pointer,
    Scratch,
    Buffer,
}

impl Decoder {
    pub(super) fn smem(&mut self) -> Option<()> {
        let opcode = self.field(18, 8);
        let sized = |verb, size: u32, transfer: fn(u8) -> Transfer| {
            ([verb, SIZES[size as usize], ""], transfer(4 << size))
        };
        let (base, ([verb, what, wide], transfer)) = match opcode {
            0..=4 => (Base::Pointer, sized("load_", opcode, Transfer::Load)),
            5..=7 => (Base::Scratch, sized("load_", opcode - 5, Transfer::Load)),
            8..=12 => (Base::Buffer, sized("load_", opcode - 8, Transfer::Load)),
            16..=18 => (Base::Pointer, sized("store_", opcode - 16, Transfer::Store)),
            21..=23 => (Base::Scratch, sized("store_", opcode - 21, Transfer::Store)),
            24..=26 => (Base::Buffer, sized("store_", opcode - 24, Transfer::Store)),
            32 => return self.named("s_dcache_inv").emit_plain(scalar::order),
            33 => return self.named("s_dcache_wb").emit_plain(scalar::order),
            34 => return self.named("s_dcache_inv_vol").emit_plain(scalar::order),
            35 => return self.named("s_dcache_wb_vol").emit_plain(scalar::order),
            36 => return self.named("s_memtime").read_clock(SHADER_CLOCK_RATIO),
            37 => return self.named("s_memrealtime").read_clock(1),
            38 => return self.nothing("s_atc_probe"),
            39 => return self.nothing("s_atc_probe_buffer"),
            40 => return self.nothing("s_dcache_discard"),
            41 => return self.nothing("s_dcache_discard_x2"),
            64..=127 => (Base::Buffer, integer_atomic(opcode - 64)?),
            128..=191 => (Base::Pointer, integer_atomic(opcode - 128)?),
            _ => return None,
        };
        let glc = self.flag(16);
        let (prefix, step) = match (base, glc) {
            (Base::Pointer, false) => ("s_", Step::of(scalar::direct::<1, false>)),
            (Base::Pointer, true) => ("s_", Step::of(scalar::direct::<1, true>)),
            (Base::Scratch, _) => ("s_scratch_", Step::of(scalar::direct::<64, false>)),
            (Base::Buffer, false) => ("s_buffer_", Step::of(scalar::buffer::<false>)),
            (Base::Buffer, true) => ("s_buffer_", Step::of(scalar::buffer::<true>)),
        };
        self.name = [prefix, verb, what, wide];

        let (has_immediate, has_register) = (self.flag(17), self.flag(14));
        let offset = match (has_register, has_immediate) {
            (true, _) => self.scalar_source(self.field(57, 7), Type::Int32)?,
            (false, false) => self.scalar_source(self.field(32, 7), Type::Int32)?,
            (false, true) => constant(0),
        };
        self.emit(Step {
            transfer,
            immediate: if has_immediate {
                self.signed_field(32, 21)
            } else {
                0
            },
            scalar_src: self.sgprs(
                2 * self.field(0, 6),
                if base == Base::Buffer { 4 } else { 2 },
            )?,
            scalar_dst: self.sgprs(self.field(6, 7), transfer.words())?,
            ..step.reading(&[offset])
        })?;
        if glc && !matches!(transfer, Transfer::Store(_)) {
            self.emit_plain(control::notice_spinning)?;
        }
        Some(())
    }

    fn read_clock(&mut self, ratio: i32) -> Option<()> {
        let scalar_dst = self.sgprs(self.field(6, 7), 2)?;
        self.emit(Step {
            scalar_dst,
            immediate: ratio,
            ..Step::of(scalar::read_clock)
        })
    }
}
