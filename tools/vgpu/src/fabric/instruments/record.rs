// SPDX-License-Identifier: GPL-2.0

//! What a core has counted in one time slice, for performance counters and for profiles.

use crate::chip::MAX_ENGINES;
use vgpu_isa::{Inst, Op, Transfer};
use vgpu_shader::{Meter, Tally};

/// An instruction, and what it has done. It may have several of these in one record.
pub struct Executed {
    pub pc: u64,
    pub word: u32,
    pub inst: Inst,
    pub tally: Tally,
}

impl Executed {
    pub fn transfer(&self) -> Option<Transfer> {
        match self.inst.op {
            Op::Memory(op) => Some(op.access()?.transfer),
            _ => None,
        }
    }

    /// Whether it is a store or an atomic operation, if it accesses memory.
    pub fn writes(&self) -> bool {
        let has_data = self.inst.operands.src[0].is_some();
        (self.transfer()).map_or(has_data, |transfer| !matches!(transfer, Transfer::Load(_)))
    }
}

#[derive(Default)]
pub struct Record {
    pub pasid: u16,
    /// As a `Placement` has it.
    pub compute_unit: u8,
    /// The work-items of each workgroup that has begun.
    pub launches: Vec<u32>,
    pub executed: Vec<Executed>,
}

impl Record {
    pub fn fill(&mut self, meter: &mut Meter) {
        self.launches = meter.take_launches();
        meter.drain(|site, &inst, &tally| {
            let (pc, word) = (site.pc, site.word);
            self.executed.push(Executed {
                pc,
                word,
                inst,
                tally,
            });
        });
    }

    pub fn engine_and_unit(&self) -> (u32, u32) {
        let both = u32::from(self.compute_unit);
        (both / 16 % MAX_ENGINES, both % 16)
    }
}
