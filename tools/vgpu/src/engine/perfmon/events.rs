// SPDX-License-Identifier: GPL-2.0

//! The events that the model can count. None of them needs a model of time.

use crate::chip::{Chip, Moved};
use crate::fabric::instruments::record::{Executed, Record};
use vgpu_isa::{Class, Element, Encoding, Op, Transfer, LANES};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    Sq,
    Spi,
    Ta,
    Tcp,
}

#[derive(Clone, Copy)]
pub enum Event {
    Workgroups,
    /// What each wave that starts is worth, by its number of lanes.
    Waves(fn(u32) -> u32),
    /// The instructions that pass a test.
    Instructions(fn(&Executed) -> bool),
    /// Vector instructions whose name has one of these stems, and this type.
    Arithmetic(&'static [&'static str], &'static str),
    /// Matrix instructions, and their operations in units of 512.
    Mfma(Element),
    MfmaOperations(Element),
    Sum(fn(&Executed) -> u64),
}

const ADD: &[&str] = &["add", "sub", "subrev"];
const MUL: &[&str] = &["mul"];
const FMA: &[&str] = &["fma", "fmac", "mad", "mac", "madak", "madmk"];
const TRANS: &[&str] = &["exp", "log", "rcp", "rsq", "sqrt", "sin", "cos"];
const ELEMENTS: [Element; 5] = [
    Element::I8,
    Element::F16,
    Element::Bf16,
    Element::F32,
    Element::F64,
];

fn is_valu(it: &Executed) -> bool {
    matches!(it.inst.class, Class::Valu | Class::Mfma)
}

fn is_vmem(it: &Executed) -> bool {
    matches!(it.inst.class, Class::Vmem | Class::Flat)
}

fn is_flat(it: &Executed) -> bool {
    matches!(
        it.inst.encoding,
        Encoding::Flat | Encoding::Global | Encoding::Scratch
    )
}

fn is_buffer(it: &Executed) -> bool {
    matches!(it.inst.encoding, Encoding::Mubuf | Encoding::Mtbuf)
}

fn is_atomic(it: &Executed) -> bool {
    matches!(it.transfer(), Some(Transfer::Atomic(..)))
}

fn is_store(it: &Executed) -> bool {
    it.writes() && !is_atomic(it)
}

fn is_load(it: &Executed) -> bool {
    is_vmem(it) && !it.writes() && it.inst.operands.sbase.or(it.inst.operands.vaddr).is_some()
}

fn flat_to_lds(it: &Executed) -> u64 {
    u64::from(it.inst.class == Class::Flat) * it.tally.traffic.lds_only
}

/// The names are those of ROCm's profilers.
pub fn find(chip: &Chip, block: Block, number: u32) -> Option<Event> {
    use {Block::*, Event::*};
    let number = Moved::find(chip.events[block as usize], number)?;
    Some(match (block, number) {
        (Sq, 4) | (Spi, 52) => Waves(|_| 1),    // WAVES, CSN_WAVE
        (Spi, 49) => Workgroups,                // CSN_NUM_THREADGROUPS
        (Sq, 6) => Waves(|n| (n == 64).into()), // WAVES_EQ_64
        (Sq, 7) => Waves(|n| (n < 64).into()),  // WAVES_LT_64
        (Sq, 8) => Waves(|n| (n < 48).into()),  // WAVES_LT_48
        (Sq, 9) => Waves(|n| (n < 32).into()),  // WAVES_LT_32
        (Sq, 10) => Waves(|n| (n < 16).into()), // WAVES_LT_16
        (Sq, 14) => Waves(|n| n),               // ITEMS
        (Sq, 25) => Instructions(|_| true),     // INSTS
        (Sq, 26 | 99) => Instructions(is_valu), // INSTS_VALU, ACTIVE_INST_VALU
        // INSTS_VALU_ADD_F16 to INSTS_VALU_TRANS_F64
        (Sq, 27..=38) => {
            let index = number as usize - 27;
            Arithmetic(
                [ADD, MUL, FMA, TRANS][index % 4],
                ["_f16", "_f32", "_f64"][index / 4],
            )
        }
        (Sq, 41) => Arithmetic(&["cvt"], ""), // INSTS_VALU_CVT
        (Sq, 42..=46) => Mfma(ELEMENTS[number as usize - 42]), // INSTS_VALU_MFMA_I8 to _F64
        (Sq, 47..=51) => MfmaOperations(ELEMENTS[number as usize - 47]), // INSTS_VALU_MFMA_MOPS_*
        (Sq, 52) => Instructions(|it| it.inst.class == Class::Mfma), // INSTS_MFMA
        (Sq, 53) => Instructions(|it| is_vmem(it) && it.writes()), // INSTS_VMEM_WR
        (Sq, 54) => Instructions(is_load),    // INSTS_VMEM_RD
        (Sq, 55) | (Ta, 32) => Instructions(is_vmem), // INSTS_VMEM, TOTAL_WAVEFRONTS
        (Sq, 56) => Instructions(|it| it.inst.class == Class::Salu), // INSTS_SALU
        (Sq, 57) => Instructions(|it| it.inst.class == Class::Smem), // INSTS_SMEM
        (Sq, 58) | (Ta, 100) => Instructions(is_flat), // INSTS_FLAT, FLAT_WAVEFRONTS
        (Sq, 59) => Sum(flat_to_lds),         // INSTS_FLAT_LDS_ONLY
        // INSTS_LDS
        (Sq, 60) => {
            Sum(|it| u64::from(it.inst.class == Class::Lds) * it.tally.executions + flat_to_lds(it))
        }
        (Sq, 61) => Instructions(|it| it.inst.class == Class::Gws), // INSTS_GDS
        (Sq, 64) => Instructions(|it| it.inst.class == Class::Branch), // INSTS_BRANCH
        (Sq, 65) => Instructions(|it| it.inst.class == Class::Message), // INSTS_SENDMSG
        (Sq, 113) => Sum(|it| u64::from(is_valu(it)) * it.tally.lanes), // THREAD_CYCLES_VALU
        (Sq, 121) => Sum(|it| it.tally.traffic.lds_conflicts),      // LDS_BANK_CONFLICT
        (Sq, 126) => Sum(|it| it.tally.traffic.lds_cycles),         // LDS_IDX_ACTIVE
        (Ta, 44) => Instructions(is_buffer),                        // BUFFER_WAVEFRONTS
        (Ta, 45) => Instructions(|it| is_buffer(it) && is_load(it)), // BUFFER_READ_WAVEFRONTS
        (Ta, 46) => Instructions(|it| is_buffer(it) && is_store(it)), // BUFFER_WRITE_WAVEFRONTS
        (Ta, 47) => Instructions(|it| is_buffer(it) && is_atomic(it)), // BUFFER_ATOMIC_WAVEFRONTS
        (Ta, 101) => Instructions(|it| is_flat(it) && is_load(it)), // FLAT_READ_WAVEFRONTS
        (Ta, 102) => Instructions(|it| is_flat(it) && is_store(it)), // FLAT_WRITE_WAVEFRONTS
        (Ta, 103) => Instructions(|it| is_flat(it) && is_atomic(it)), // FLAT_ATOMIC_WAVEFRONTS
        (Tcp, 60) => Sum(|it| it.tally.traffic.lines),              // TOTAL_CACHE_ACCESSES
        _ => return None,
    })
}

impl Event {
    pub fn count(self, record: &Record) -> u64 {
        let lanes = |&items: &u32| {
            (0..items)
                .step_by(LANES)
                .map(move |first| (items - first).min(LANES as u32))
        };
        match self {
            Self::Workgroups => record.launches.len() as u64,
            Self::Waves(worth) => (record.launches.iter().flat_map(lanes))
                .map(|n| u64::from(worth(n)))
                .sum(),
            _ => record.executed.iter().map(|it| self.count_one(it)).sum(),
        }
    }

    fn count_one(self, it: &Executed) -> u64 {
        let mfma = |element| match it.inst.op {
            Op::Vector(op) => op.mfma().filter(|mfma| mfma.element == element),
            _ => None,
        };
        let each = match self {
            Self::Sum(sum) => return sum(it),
            Self::Instructions(test) => test(it).into(),
            Self::Arithmetic(stems, suffix) => {
                let name = it.inst.op.mnemonic();
                let mut words = name.split('_').skip(1).skip_while(|&word| word == "pk");
                (is_valu(it)
                    && name.ends_with(suffix)
                    && words.next().is_some_and(|stem| stems.contains(&stem)))
                .into()
            }
            Self::Mfma(element) => mfma(element).is_some().into(),
            Self::MfmaOperations(element) => {
                mfma(element).map_or(0, |it| 2 * it.blocks * it.n * it.n * it.k / 512)
            }
            Self::Workgroups | Self::Waves(_) => 0,
        };
        each as u64 * it.tally.executions
    }
}
