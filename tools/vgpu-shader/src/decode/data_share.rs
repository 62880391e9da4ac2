// SPDX-License-Identifier: GPL-2.0

//! The data share encoding, DS.

use super::flat::{MemoryOp, Operands};
use super::operand::{registers, scalars, word, Part};
use super::Decoder;
use crate::kernel::fast;
use crate::machine::temp;
use crate::memory::gws::{self, opcode::*};
use crate::memory::{lds, Atomic, Route, Transfer};
use crate::ops::cross_lane;
use crate::step::{Src, Step, Value};
use crate::wave::sgpr;

/// The atomic operations come in four runs of 32 opcodes: without and with a result, for 32 and
/// then for 64 bits. Gives the stem of the mnemonic and the letter of its type.
fn atomic(opcode: u32) -> Option<(&'static str, &'static str, Atomic)> {
    Some(match (opcode, opcode % 32) {
        (128.., _) => return None,
        (52, _) => ("ds_wrap", "_b", Atomic::Wrap),
        (21 | 53 | 92 | 124, _) => ("ds_add", "_f", Atomic::AddFloat),
        (45 | 109, _) => ("ds_wrxchg", "_b", Atomic::Swap),
        (126, _) => ("ds_condxchg32", "_b", Atomic::ConditionalSwap),
        (_, 0) => ("ds_add", "_u", Atomic::Add),
        (_, 1) => ("ds_sub", "_u", Atomic::Sub),
        (_, 2) => ("ds_rsub", "_u", Atomic::ReverseSub),
        (_, 3) => ("ds_inc", "_u", Atomic::Increment),
        (_, 4) => ("ds_dec", "_u", Atomic::Decrement),
        (_, 5) => ("ds_min", "_i", Atomic::MinSigned),
        (_, 6) => ("ds_max", "_i", Atomic::MaxSigned),
        (_, 7) => ("ds_min", "_u", Atomic::Min),
        (_, 8) => ("ds_max", "_u", Atomic::Max),
        (_, 9) => ("ds_and", "_b", Atomic::And),
        (_, 10) => ("ds_or", "_b", Atomic::Or),
        (_, 11) => ("ds_xor", "_b", Atomic::Xor),
        (_, 12) => ("ds_mskor", "_b", Atomic::MaskOr),
        (_, 16) => ("ds_cmpst", "_b", Atomic::CompareSwap),
        (_, 17) => ("ds_cmpst", "_f", Atomic::CompareSwapFloat),
        (_, 18) => ("ds_min", "_f", Atomic::MinFloat),
        (_, 19) => ("ds_max", "_f", Atomic::MaxFloat),
        _ => return None,
    })
}

fn single(opcode: u32) -> Option<(&'static str, MemoryOp)> {
    let (load, store) = (MemoryOp::load, MemoryOp::store);
    Some(match opcode {
        13 => ("ds_write_b32", store(4)),
        30 => ("ds_write_b8", store(1)),
        31 => ("ds_write_b16", store(2)),
        54 => ("ds_read_b32", load(4)),
        57 => ("ds_read_i8", load(1).signed()),
        58 => ("ds_read_u8", load(1)),
        59 => ("ds_read_i16", load(2).signed()),
        60 => ("ds_read_u16", load(2)),
        77 => ("ds_write_b64", store(8)),
        84 => ("ds_write_b8_d16_hi", store(1).half(true)),
        85 => ("ds_write_b16_d16_hi", store(2).half(true)),
        86 => ("ds_read_u8_d16", load(1).half(false)),
        87 => ("ds_read_u8_d16_hi", load(1).half(true)),
        88 => ("ds_read_i8_d16", load(1).signed().half(false)),
        89 => ("ds_read_i8_d16_hi", load(1).signed().half(true)),
        90 => ("ds_read_u16_d16", load(2).half(false)),
        91 => ("ds_read_u16_d16_hi", load(2).half(true)),
        118 => ("ds_read_b64", load(8)),
        222 => ("ds_write_b96", store(12)),
        223 => ("ds_write_b128", store(16)),
        254 => ("ds_read_b96", load(12)),
        255 => ("ds_read_b128", load(16)),
        _ => return None,
    })
}

/// The operations at two offsets, which count this many values each.
fn double(opcode: u32) -> Option<(&'static str, Transfer, u32)> {
    Some(match opcode {
        14 => ("ds_write2_b32", Transfer::Store(4), 1),
        15 => ("ds_write2st64_b32", Transfer::Store(4), 64),
        46 => ("ds_wrxchg2_rtn_b32", Transfer::Atomic(Atomic::Swap, 4), 1),
        47 => (
            "ds_wrxchg2st64_rtn_b32",
            Transfer::Atomic(Atomic::Swap, 4),
            64,
        ),
        55 => ("ds_read2_b32", Transfer::Load(4), 1),
        56 => ("ds_read2st64_b32", Transfer::Load(4), 64),
        78 => ("ds_write2_b64", Transfer::Store(8), 1),
        79 => ("ds_write2st64_b64", Transfer::Store(8), 64),
        110 => ("ds_wrxchg2_rtn_b64", Transfer::Atomic(Atomic::Swap, 8), 1),
        111 => (
            "ds_wrxchg2st64_rtn_b64",
            Transfer::Atomic(Atomic::Swap, 8),
            64,
        ),
        119 => ("ds_read2_b64", Transfer::Load(8), 1),
        120 => ("ds_read2st64_b64", Transfer::Load(8), 64),
        _ => return None,
    })
}

/// Where the register fields are.
const ADDRESS: u32 = 32;
const DATA: [u32; 2] = [40, 48];
const RESULT: u32 = 56;

impl Decoder {
    pub(super) fn data_share(&mut self) -> Option<()> {
        let opcode = self.field(17, 8);
        match opcode {
            RELEASE_ALL => self.named("ds_gws_sema_release_all").gws(false),
            INIT => self.named("ds_gws_init").gws(true),
            SIGNAL => self.named("ds_gws_sema_v").gws(false),
            BULK_SIGNAL => self.named("ds_gws_sema_br").gws(true),
            WAIT => self.named("ds_gws_sema_p").gws(false),
            BARRIER => self.named("ds_gws_barrier").gws(true),
            // There is no global data share on this chip.
            _ => self.local(opcode).filter(|()| !self.flag(16)),
        }
    }

    fn local(&mut self, opcode: u32) -> Option<()> {
        if let Some((name, op)) = single(opcode) {
            let address = self.named(name).lds_address()?;
            return self.lds_access(address, op);
        }
        if let Some((name, transfer, stride)) = double(opcode) {
            return self.named(name).two_offsets(transfer, stride);
        }
        if let Some((stem, letter, operation)) = atomic(opcode) {
            let (returns, wide) = (opcode & 32 != 0, opcode & 64 != 0);
            self.name = [
                stem,
                if returns { "_rtn" } else { "" },
                letter,
                if wide { "64" } else { "32" },
            ];
            return self.lds_atomic(operation, if wide { 8 } else { 4 }, returns);
        }
        match opcode {
            20 => self.nothing("ds_nop"),
            29 => {
                let address = self.named("ds_write_addtid_b32").lane_address()?;
                self.lds_access(address, MemoryOp::store(4))
            }
            182 => {
                let address = self.named("ds_read_addtid_b32").lane_address()?;
                self.lds_access(address, MemoryOp::load(4))
            }
            61 => {
                let data = self.named("ds_swizzle_b32").data_registers(ADDRESS, 1)?;
                self.exchange(Step::of(cross_lane::swizzle), &[registers(data, 1)])
            }
            62 => self
                .named("ds_permute_b32")
                .permute(Step::of(cross_lane::forward_permute)),
            63 => self
                .named("ds_bpermute_b32")
                .permute(Step::of(cross_lane::backward_permute)),
            189 => self
                .named("ds_consume")
                .exchange(Step::of(lds::count_lanes::<-1>), &[]),
            190 => self
                .named("ds_append")
                .exchange(Step::of(lds::count_lanes::<1>), &[]),
            _ => None,
        }
    }

    fn data_registers(&self, field: u32, words: usize) -> Option<u16> {
        self.vgprs(self.field(field, 8), words, self.flag(25))
    }

    fn lds_address(&self) -> Option<Value> {
        Some(registers(self.vgprs(self.field(ADDRESS, 8), 1, false)?, 1))
    }

    /// A word for each lane, starting at M0.
    fn lane_address(&mut self) -> Option<Value> {
        let kernel = fast(|base: u32, lane: u32| (base & 0xffff).wrapping_add(lane << 2));
        self.compute(kernel, &[scalars(sgpr::M0, 1), registers(temp::LANE_ID, 1)])
    }

    fn lds_step(&self, address: Value) -> Step {
        Step {
            immediate: self.field(0, 16) as i32,
            ..Step::via(Route::Lds).reading(&[address])
        }
    }

    fn lds_operands(&self, returns: bool) -> Operands {
        let dst = returns.then_some(self.field(RESULT, 8));
        Operands {
            data: self.field(DATA[0], 8),
            dst,
            accumulation: self.flag(25),
        }
    }

    fn lds_access(&mut self, address: Value, op: MemoryOp) -> Option<()> {
        let operands = self.lds_operands(matches!(op.transfer, Transfer::Load(_)));
        self.access(self.lds_step(address), op, &operands, false)
    }

    fn lds_atomic(&mut self, operation: Atomic, bytes: u8, returns: bool) -> Option<()> {
        let transfer = Transfer::Atomic(operation, bytes);
        let [first, second] = match operation {
            Atomic::CompareSwap | Atomic::CompareSwapFloat => [DATA[1], DATA[0]],
            _ if operation.has_second_operand() => DATA,
            _ => [DATA[0]; 2],
        }
        .map(|field| {
            self.data_registers(field, transfer.words())
                .map(Src::vector)
        });
        let mut step = self.lds_step(self.lds_address()?);
        step.src[1] = [first?, second?];
        self.access(
            step,
            MemoryOp::plain(transfer),
            &self.lds_operands(returns),
            false,
        )
    }

    fn two_offsets(&mut self, transfer: Transfer, stride: u32) -> Option<()> {
        let (address, words) = (self.lds_address()?, transfer.words());
        let dst = match transfer {
            Transfer::Store(_) => None,
            _ => Some(self.data_registers(RESULT, 2 * words)?),
        };
        if let (Transfer::Load(bytes), Some(dst), 1) = (transfer, dst, stride) {
            if self.field(8, 8) == self.field(0, 8) + 1 {
                return self.emit(Step {
                    transfer: Transfer::Load(2 * bytes),
                    immediate: (self.field(0, 8) * u32::from(bytes)) as i32,
                    dst,
                    ..self.lds_step(address)
                });
            }
        }
        // The first result must not replace an operand of the second access.
        let clobbers = |&dst: &u16| {
            matches!(transfer, Transfer::Atomic(..))
                || (dst..dst + words as u16).contains(&address[0].vector)
        };
        let staged = dst
            .filter(clobbers)
            .map(|dst| (dst, self.temporaries(words)));
        for (index, data) in DATA.into_iter().enumerate() {
            let mut step = Step {
                transfer,
                ..self.lds_step(address)
            };
            step.immediate =
                (self.field(8 * index as u32, 8) * stride * transfer.bytes() as u32) as i32;
            if !matches!(transfer, Transfer::Load(_)) {
                step.src[1] = [Src::vector(self.data_registers(data, words)?); 2];
            }
            step.dst = match staged {
                Some((_, staged)) if index == 0 => staged,
                _ => dst.unwrap_or(0) + (index * words) as u16,
            };
            self.emit(step)?;
        }
        staged.map_or(Some(()), |(dst, staged)| {
            self.copy_registers(dst, staged, words)
        })
    }

    fn permute(&mut self, step: Step) -> Option<()> {
        self.exchange(
            step,
            &[
                self.lds_address()?,
                registers(self.data_registers(DATA[0], 1)?, 1),
            ],
        )
    }

    /// A step with the instruction's offset and one register of result.
    fn exchange(&mut self, step: Step, sources: &[Value]) -> Option<()> {
        let (dst, immediate) = (self.data_registers(RESULT, 1)?, self.field(0, 16) as i32);
        self.emit(Step {
            dst,
            immediate,
            ..step.reading(sources)
        })
    }

    fn gws(&mut self, has_value: bool) -> Option<()> {
        let value = if has_value {
            Src::vector(self.data_registers(ADDRESS, 1)?)
        } else {
            Src::ZERO
        };
        self.emit(Step::of(gws::execute).reading(&[
            word(value),
            word(Src::ZERO),
            self.words.map(Src::constant),
        ]))
    }

    /// Finishes a store to memory whose data come from the LDS, a word for each lane.
    pub(super) fn store_from_lds(&mut self, mut store: Step) -> Option<()> {
        let (address, staged) = (self.lane_address()?, self.temporaries(1));
        self.emit(Step {
            transfer: Transfer::Load(4),
            dst: staged,
            immediate: store.immediate,
            ..Step::via(Route::Lds).reading(&[address])
        })?;
        (store.transfer, store.src[1]) = (Transfer::Store(4), registers(staged, 1));
        self.emit(store)
    }

    /// Finishes a load from memory whose results go to the LDS, a word for each lane.
    pub(super) fn load_to_lds(&mut self, load: Step, op: MemoryOp) -> Option<()> {
        let Transfer::Load(bytes @ ..=4) = op.transfer else {
            return None;
        };
        let staged = (op.part == Part::WHOLE).then(|| self.temporaries(1))?;
        self.emit(Step {
            transfer: op.transfer,
            dst: staged,
            ..load
        })?;
        let mut value = registers(staged, 1);
        if op.signed {
            value = self.extract(
                value,
                Part {
                    offset: 0,
                    width: 8 * u32::from(bytes),
                },
                true,
            )?;
        }
        let store = Step::via(Route::Lds).reading(&[self.lane_address()?, value]);
        self.emit(Step {
            transfer: Transfer::Store(4),
            immediate: load.immediate,
            ..store
        })
    }
}
