// SPDX-License-Identifier: GPL-2.0

//! Lets a tool see each instruction before a wave executes it.

mod access;

pub use access::{DataAccess, Region};

use crate::machine::Machine;
use crate::memory::AccessError;
use crate::vreg::lanes_in;
use crate::wave::{mode, sgpr, trapsts};
use crate::{watchpoint, Context, PAGE_SIZE};
use vgpu_isa::{Inst, Location, Op, Operand};

/// Watches the waves of one workgroup, except while they are in the trap handler.
pub trait Observer {
    /// The wave is about to execute `inst`, and memory will allow all its `accesses`.
    fn execute(&mut self, wave: &mut WaveView<'_, '_>, inst: &Inst, accesses: &[DataAccess]);

    /// Instead, the access of `lane` is about to fault.
    fn fault(&mut self, wave: &WaveView<'_, '_>, access: &DataAccess, lane: usize);
}

/// A wave between two instructions.
pub struct WaveView<'m, 'a>(&'m mut Machine<'a>);

impl WaveView<'_, '_> {
    /// Its place in its workgroup.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// The address of the next instruction.
    pub fn pc(&self) -> u64 {
        self.0.wave.pc
    }

    /// Its instruction set.
    pub fn isa(&self) -> vgpu_isa::Isa {
        self.0.layout.isa
    }

    /// The active lanes.
    pub fn exec(&self) -> u64 {
        self.0.wave.exec()
    }

    /// The scalar condition code.
    pub fn scc(&self) -> bool {
        self.0.wave.scc
    }

    /// A scalar register.
    pub fn scalar(&self, index: u8) -> u32 {
        self.0.wave.get(index)
    }

    /// The number of its vector registers, accumulation registers included.
    pub fn vgprs(&self) -> usize {
        self.0.vgprs.len()
    }

    /// One lane of a vector register, or zero if the wave has no such register.
    pub fn vector(&self, index: usize, lane: usize) -> u32 {
        self.0.vgprs.get(index).map_or(0, |vgpr| vgpr.lane(lane))
    }

    /// The first of the vector registers that `operand` names, if it names any.
    #[inline]
    pub fn first_vgpr(&self, operand: &Operand) -> Option<usize> {
        match operand.location {
            Location::Vgpr(number) => Some(number.into()),
            Location::Agpr(number) => Some(usize::from(number) + self.0.layout.accum_offset()),
            _ => None,
        }
    }

    /// What register indexing adds to the source at `position`, or at 3 to the destination.
    #[inline]
    pub fn indexing(&self, position: usize) -> usize {
        let m0 = self.scalar(sgpr::M0) as usize;
        let is_on = self.0.wave.mode & mode::GPR_IDX_EN != 0 && (m0 >> (12 + position)) & 1 != 0;
        usize::from(is_on) * (m0 & 0xff)
    }

    /// The low 64 bits of `operand` in `lane`. State such as an aperture reads as zero.
    pub fn value(&self, operand: &Operand, lane: usize) -> u64 {
        let word = |index: u8| match (operand.location, self.first_vgpr(operand)) {
            _ if index >= operand.dwords => 0,
            (_, Some(first)) => self.vector(first + usize::from(index), lane),
            (Location::Sgpr(first), _) => self.scalar(first + index),
            (Location::Inline(bits) | Location::Literal(bits), _) => (bits >> (32 * index)) as u32,
            _ => 0,
        };
        u64::from(word(0)) | (u64::from(word(1)) << 32)
    }

    /// What is at the address of `lane`, before `access` changes it.
    pub fn peek(&mut self, access: &DataAccess, lane: usize, data: &mut [u8]) {
        let is_lds = access.region == Region::Lds;
        crate::memory::peek(self.0, is_lds, access.addresses[lane], data);
    }
}

/// Replaces `accesses` by those that `inst` is about to make.
pub(crate) fn list_accesses(m: &mut Machine<'_>, inst: &Inst, accesses: &mut Vec<DataAccess>) {
    accesses.clear();
    if let Op::Memory(op) = inst.op {
        access::list(&WaveView(m), op, inst, accesses);
    }
}

/// The first lane of `access` that global memory refuses, and why.
fn refusal(m: &mut Machine<'_>, access: &DataAccess) -> Option<(usize, AccessError)> {
    let (mut allowed, last) = (u64::MAX, access.transfer.bytes() as u64 - 1);
    let lanes = match access.region {
        Region::Global => access.lanes,
        _ => 0,
    };
    for lane in lanes_in(lanes) {
        let start = access.addresses[lane];
        if start / PAGE_SIZE == allowed && start % PAGE_SIZE + last < PAGE_SIZE {
            continue;
        }
        for address in [start, start.wrapping_add(last)] {
            if std::mem::replace(&mut allowed, address / PAGE_SIZE) != address / PAGE_SIZE {
                if let Err(error) = m.global.probe(address, access.permission()) {
                    return Some((lane, error));
                }
            }
        }
    }
    None
}

/// Looks at the instructions of careful blocks, for an observer and for watchpoints.
pub(crate) struct Observation<'o> {
    observer: Option<&'o mut dyn Observer>,
    /// There is an observer or a watchpoint.
    pub is_on: bool,
    /// Room for those of one instruction.
    accesses: Vec<DataAccess>,
}

impl<'o> Observation<'o> {
    pub fn new(observer: Option<&'o mut dyn Observer>, context: &Context) -> Self {
        Self {
            is_on: observer.is_some() || context.watchpoints.iter().any(Option::is_some),
            observer,
            accesses: Vec::new(),
        }
    }

    /// Comes before `inst` runs. Returns the bits of TRAPSTS for the watchpoints that it hits.
    #[inline(never)]
    pub fn show(&mut self, m: &mut Machine<'_>, inst: &Inst) -> u32 {
        list_accesses(m, inst, &mut self.accesses);
        if let Some(observer) = &mut self.observer {
            let refused = |access| Some((access, refusal(m, access)?));
            match self.accesses.iter().find_map(refused) {
                None => observer.execute(&mut WaveView(m), inst, &self.accesses),
                Some((_, (_, AccessError::Retry))) => {}
                // Its trap handler has had it try again.
                Some(_) if m.wave.trapsts & trapsts::XNACK_ERROR != 0 => {}
                Some((access, (lane, _))) => observer.fault(&WaveView(m), access, lane),
            }
        }
        watchpoint::hits(&m.context.watchpoints, &self.accesses)
    }
}

/// The lane to blame for the instruction at which the wave has stopped.
#[cold]
pub(crate) fn culprit(m: &mut Machine<'_>) -> usize {
    let (mut words, mut accesses) = ([0; 2], Vec::new());
    for (word, offset) in words.chunks_mut(1).zip([0, 4]) {
        // Words that cannot be fetched stay zero, which accesses nothing.
        let _ = m.global.fetch(m.wave.pc + offset, word);
    }
    if let Ok(inst) = vgpu_isa::decode(m.layout.isa, words) {
        list_accesses(m, &inst, &mut accesses);
    }
    let first = m.wave.exec().trailing_zeros() as usize % vgpu_isa::LANES;
    let refused = accesses.iter().find_map(|access| refusal(m, access));
    refused.map_or(first, |(lane, _)| lane)
}
