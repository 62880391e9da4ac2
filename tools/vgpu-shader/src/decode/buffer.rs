// SPDX-License-Identifier: GPL-2.0

//! The buffer encodings, MUBUF and MTBUF.

use super::flat::{shared_op, MemoryOp};
use super::operand::{constant, registers, Part, Rest};
use super::Decoder;
use crate::lane::Type;
use crate::memory::buffer::{self, formatted};
use crate::memory::{scalar, Route, Transfer};
use crate::step::{Src, Step};

const COMPONENTS: [&str; 4] = ["x", "xy", "xyz", "xyzw"];

impl Decoder {
    pub(super) fn mubuf(&mut self) -> Option<()> {
        let opcode = self.field(18, 7);
        match opcode {
            0..=15 => return self.formatted("buffer_", opcode, 0),
            38 => {
                return self.named("buffer_load_format_d16_hi_x").convert(
                    false,
                    &[Part::half(true)],
                    0,
                )
            }
            39 => {
                return self.named("buffer_store_format_d16_hi_x").convert(
                    true,
                    &[Part::half(true)],
                    0,
                )
            }
            40 => return self.named("buffer_wbl2").emit_plain(scalar::order),
            41 => return self.named("buffer_invl2").emit_plain(scalar::order),
            61 => {
                let store = self
                    .named("buffer_store_lds_dword")
                    .buffer_step(Step::via(Route::Buffer))?;
                return self.store_from_lds(store);
            }
            62 => return self.named("buffer_wbinvl1").emit_plain(scalar::order),
            63 => return self.named("buffer_wbinvl1_vol").emit_plain(scalar::order),
            _ => {}
        }
        let ([verb, what, wide], op) = shared_op(opcode)?;
        self.name = ["buffer_", verb, what, wide];
        let step = self.buffer_step(Step::via(Route::Buffer))?;
        if self.flag(16) {
            return self.load_to_lds(step, op);
        }
        self.coherent_access(
            step,
            op,
            self.field(40, 8),
            self.field(40, 8),
            self.flag(14),
        )
    }

    pub(super) fn mtbuf(&mut self) -> Option<()> {
        let format = self.field(19, 7) << formatted::FORMAT_SHIFT;
        self.formatted(
            "tbuffer_",
            self.field(15, 4),
            format as i32 | formatted::TYPED,
        )
    }

    /// A step with everything that makes up the address.
    fn buffer_step(&mut self, step: Step) -> Option<Step> {
        let mut address = [Src::ZERO; 2];
        let mut next = self.field(32, 8);
        for (part, enable) in address.iter_mut().zip([13, 12]) {
            if self.flag(enable) {
                *part = Src::vector(self.vgprs(next, 1, false)?);
                next += 1;
            }
        }
        let scalar_offset = self.scalar_source(self.field(56, 8), Type::Int32)?;
        Some(Step {
            immediate: self.field(0, 12) as i32,
            scalar_src: self.sgprs(4 * self.field(48, 5), 4)?,
            ..step.reading(&[address, constant(0), scalar_offset])
        })
    }

    fn formatted(&mut self, prefix: &'static str, opcode: u32, format: i32) -> Option<()> {
        let (components, store, d16) = (opcode as usize % 4 + 1, opcode & 4 != 0, opcode & 8 != 0);
        let verb = if store {
            "store_format_"
        } else {
            "load_format_"
        };
        self.name = [
            prefix,
            verb,
            if d16 { "d16_" } else { "" },
            COMPONENTS[components - 1],
        ];
        if format == 0 && self.flag(16) {
            let step = self
                .buffer_step(Step::of(buffer::convert))
                .filter(|_| opcode == 0)?;
            return self.load_to_lds(step, MemoryOp::load(4));
        }
        let parts =
            [false, true, false, true].map(|high| if d16 { Part::half(high) } else { Part::WHOLE });
        self.convert(store, &parts[..components], format)
    }

    /// A formatted access whose components are in `parts` of consecutive registers.
    fn convert(&mut self, store: bool, parts: &[Part], format: i32) -> Option<()> {
        let per_register = 32 / parts[0].width as u16;
        let words = parts.len().div_ceil(per_register.into());
        let data = self.vgprs(self.field(40, 8), words, self.flag(55))?;
        let staged = self.temporaries(parts.len());
        let bytes = 4 * parts.len() as u8;

        let mut step = self.buffer_step(Step::of(buffer::convert))?;
        step.immediate |= format | if per_register > 1 { formatted::D16 } else { 0 };
        if store {
            for (index, &part) in (0..).zip(parts) {
                let value = self.extract(registers(data + index / per_register, 1), part, false)?;
                self.copy(staged + index, value)?;
            }
            step.src[1] = registers(staged, 1);
            return self.emit(Step {
                transfer: Transfer::Store(bytes),
                ..step
            });
        }
        self.emit(Step {
            transfer: Transfer::Load(bytes),
            dst: staged,
            ..step
        })?;
        (0..).zip(parts).try_for_each(|(index, &part)| {
            // Like any load, it leaves nothing of what the register held.
            let rest = match index % per_register {
                0 => Rest::Zero,
                _ => Rest::Preserve,
            };
            let value = registers(staged + index, 1);
            self.insert(data + index / per_register, value, part, rest)
        })
    }
}
