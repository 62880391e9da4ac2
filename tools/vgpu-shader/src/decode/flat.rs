// SPDX-License-Identifier: GPL-2.0

//! The FLAT encoding, and the operations that it shares with buffers.

use super::operand::{constant, registers, scalars, word, Part, Rest};
use super::Decoder;
use crate::machine::temp;
use crate::memory::{flat, scalar, Atomic, Route, Transfer};
use crate::ops::control;
use crate::step::{Src, Step};

/// An access, and how its value sits in a register.
#[derive(Clone, Copy)]
pub struct MemoryOp {
    pub transfer: Transfer,
    pub signed: bool,
    pub part: Part,
}

impl MemoryOp {
    pub fn plain(transfer: Transfer) -> Self {
        Self {
            transfer,
            signed: false,
            part: Part::WHOLE,
        }
    }

    pub fn load(bytes: u8) -> Self {
        Self::plain(Transfer::Load(bytes))
    }

    pub fn store(bytes: u8) -> Self {
        Self::plain(Transfer::Store(bytes))
    }

    pub fn signed(self) -> Self {
        Self {
            signed: true,
            ..self
        }
    }

    /// Uses one half of the register. A load clears the other, as it does wherever the registers
    /// have ECC, and rocBLAS depends on that.
    pub fn half(self, high: bool) -> Self {
        Self {
            part: Part::half(high),
            ..self
        }
    }
}

/// The registers of an access.
pub struct Operands {
    pub data: u32,
    /// Where a load or a returning atomic operation writes.
    pub dst: Option<u32>,
    pub accumulation: bool,
}

/// The atomic operation at `index` from the first, with the parts of its mnemonic.
pub fn integer_atomic(index: u32) -> Option<([&'static str; 3], Transfer)> {
    let (name, operation) = match index % 32 {
        0 => ("swap", Atomic::Swap),
        1 => ("cmpswap", Atomic::CompareSwap),
        2 => ("add", Atomic::Add),
        3 => ("sub", Atomic::Sub),
        4 => ("smin", Atomic::MinSigned),
        5 => ("umin", Atomic::Min),
        6 => ("smax", Atomic::MaxSigned),
        7 => ("umax", Atomic::Max),
        8 => ("and", Atomic::And),
        9 => ("or", Atomic::Or),
        10 => ("xor", Atomic::Xor),
        11 => ("inc", Atomic::Increment),
        12 => ("dec", Atomic::Decrement),
        _ => return None,
    };
    let (suffix, bytes) = if index < 32 { ("", 4) } else { ("_x2", 8) };
    Some((
        ["atomic_", name, suffix],
        Transfer::Atomic(operation, bytes),
    ))
}

/// The operations that FLAT and MUBUF number alike, with the parts of their mnemonics.
pub fn shared_op(opcode: u32) -> Option<([&'static str; 3], MemoryOp)> {
    let (load, store) = (MemoryOp::load, MemoryOp::store);
    let atomic = |operation, bytes| MemoryOp::plain(Transfer::Atomic(operation, bytes));
    let (name, op) = match opcode {
        16 => ("load_ubyte", load(1)),
        17 => ("load_sbyte", load(1).signed()),
        18 => ("load_ushort", load(2)),
        19 => ("load_sshort", load(2).signed()),
        20 => ("load_dword", load(4)),
        21 => ("load_dwordx2", load(8)),
        22 => ("load_dwordx3", load(12)),
        23 => ("load_dwordx4", load(16)),
        24 => ("store_byte", store(1)),
        25 => ("store_byte_d16_hi", store(1).half(true)),
        26 => ("store_short", store(2)),
        27 => ("store_short_d16_hi", store(2).half(true)),
        28 => ("store_dword", store(4)),
        29 => ("store_dwordx2", store(8)),
        30 => ("store_dwordx3", store(12)),
        31 => ("store_dwordx4", store(16)),
        32 => ("load_ubyte_d16", load(1).half(false)),
        33 => ("load_ubyte_d16_hi", load(1).half(true)),
        34 => ("load_sbyte_d16", load(1).signed().half(false)),
        35 => ("load_sbyte_d16_hi", load(1).signed().half(true)),
        36 => ("load_short_d16", load(2).half(false)),
        37 => ("load_short_d16_hi", load(2).half(true)),
        77 => ("atomic_add_f32", atomic(Atomic::AddFloatFlushed, 4)),
        78 => ("atomic_pk_add_f16", atomic(Atomic::AddHalves, 4)),
        79 => ("atomic_add_f64", atomic(Atomic::AddFloat, 8)),
        80 => ("atomic_min_f64", atomic(Atomic::MinFloat, 8)),
        81 => ("atomic_max_f64", atomic(Atomic::MaxFloat, 8)),
        64.. => {
            return integer_atomic(opcode - 64)
                .map(|(name, transfer)| (name, MemoryOp::plain(transfer)))
        }
        _ => return None,
    };
    Some(([name, "", ""], op))
}

impl Decoder {
    pub(super) fn flat(&mut self) -> Option<()> {
        const NO_SCALAR_BASE: u32 = 0x7f;

        let (opcode, segment) = (self.field(18, 7), self.field(14, 2));
        let ([verb, what, wide], op) = shared_op(opcode)?;
        let (prefix, step) = match segment {
            0 if !matches!(opcode, 77 | 78) => ("flat_", Step::via(Route::Flat)),
            1 if opcode < 64 => ("scratch_", Step::of(flat::scratch)),
            2 => ("global_", Step::via(Route::Global)),
            _ => return None,
        };
        self.name = [prefix, verb, what, wide];

        let base = Some(self.field(48, 7)).filter(|&base| segment != 0 && base != NO_SCALAR_BASE);
        let (vector_words, scalar_words) = match (segment, base) {
            (1, Some(_)) => (0, 1),
            (1, None) => (1, 0),
            (_, Some(_)) => (1, 2),
            (_, None) => (2, 0),
        };
        let mut address = [Src::vector(temp::ZERO); 2];
        for (half, number) in address
            .iter_mut()
            .zip(self.field(32, 8)..)
            .take(vector_words)
        {
            *half = Src::vector(self.vgprs(number, 1, false)?);
        }
        let base = match base {
            Some(base) => scalars(self.sgprs(base, scalar_words)?, scalar_words),
            None => constant(0),
        };
        let immediate = if segment == 0 {
            self.field(0, 12) as i32
        } else {
            self.signed_field(0, 13)
        };
        let step = Step {
            immediate,
            ..step.reading(&[address, constant(0), base])
        };
        if self.flag(13) {
            return self.load_to_lds(step, op);
        }
        self.coherent_access(
            step,
            op,
            self.field(40, 8),
            self.field(56, 8),
            self.flag(16),
        )
    }

    /// An access to global memory. With `glc` an atomic operation returns, and a load is ordered
    /// after earlier stores.
    pub(super) fn coherent_access(
        &mut self,
        step: Step,
        op: MemoryOp,
        data: u32,
        dst: u32,
        glc: bool,
    ) -> Option<()> {
        let is_load = matches!(op.transfer, Transfer::Load(_));
        let is_store = matches!(op.transfer, Transfer::Store(_));
        if glc && is_load {
            self.emit_plain(scalar::order)?;
        }
        let dst = (is_load || glc && !is_store).then_some(dst);
        self.access(
            step,
            op,
            &Operands {
                data,
                dst,
                accumulation: self.flag(55),
            },
            true,
        )?;
        if glc && !is_store {
            self.emit_plain(control::notice_spinning)?;
        }
        Some(())
    }

    /// Completes and emits a memory `step` that has its address already. If it `may_fault`, it
    /// must not overwrite what it needs in order to run again.
    pub(super) fn access(
        &mut self,
        mut step: Step,
        op: MemoryOp,
        operands: &Operands,
        may_fault: bool,
    ) -> Option<()> {
        let (words, accumulation) = (op.transfer.words(), operands.accumulation);
        step.transfer = op.transfer;
        match op.transfer {
            Transfer::Load(_) => {}
            Transfer::Store(_) => {
                let data = registers(self.vgprs(operands.data, words, accumulation)?, 1);
                step.src[1] = self.extract(data, op.part, false)?;
            }
            // The LDS encoding has a field for the second operand, and has filled in both.
            Transfer::Atomic(..) if !step.src[1][0].is_scalar => {}
            Transfer::Atomic(operation, _) => {
                let second = if operation.has_second_operand() {
                    words
                } else {
                    0
                };
                let data = self.vgprs(operands.data, words + second, accumulation)?;
                step.src[1] = [Src::vector(data), Src::vector(data + second as u16)];
            }
        }
        let Some(dst) = operands.dst else {
            step.dst = self.temporaries(words);
            return self.emit(step);
        };

        let dst = self.vgprs(dst, words, accumulation)?;
        let is_address =
            |src: &Src| !src.is_scalar && (dst..dst + words as u16).contains(&src.vector);
        let is_plain = !op.signed && op.part == Part::WHOLE;
        if is_plain && !(may_fault && step.src[0].iter().any(is_address)) {
            return self.emit(Step { dst, ..step });
        }
        let staged = self.temporaries(words);
        self.emit(Step {
            dst: staged,
            ..step
        })?;
        if is_plain {
            return self.copy_registers(dst, staged, words);
        }
        let mut value = word(Src::vector(staged));
        if op.signed {
            value = self.extract(
                value,
                Part {
                    offset: 0,
                    width: 8 * op.transfer.bytes() as u32,
                },
                true,
            )?;
        }
        self.insert(dst, value, op.part, Rest::Zero)
    }
}
