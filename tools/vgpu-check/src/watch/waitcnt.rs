// SPDX-License-Identifier: GPL-2.0

//! Loads that have been issued and not waited for. The model's return at once; hardware's do not.

use super::{View, Watcher};
use crate::findings::{Spot, Story};
use crate::values::Register;
use vgpu_isa::{sgpr, Class, Immediate, Inst, Operand, Waitcnt};
use vgpu_report::Rule;

/// Vector memory and the LDS answer in order. Scalar memory does not.
#[derive(Clone, Copy)]
enum Unit {
    Vector,
    Lds,
    Scalar,
}

/// A wave stalls before it has more than this outstanding on each.
const DEPTHS: [u64; 3] = [63, 15, u64::MAX];

/// The load that a register awaits.
#[derive(Clone, Copy)]
struct Pending {
    unit: Unit,
    /// Its number among the unit's operations, from 1.
    number: u64,
    pc: u64,
}

pub struct Counters {
    issued: [u64; 3],
    done: [u64; 3],
    /// For the scalar registers, and then the vector ones.
    pending: Vec<Option<Pending>>,
    /// The last operation of each unit that has a register.
    last_load: [u64; 3],
}

fn slots(register: Register, operand: &Operand) -> std::ops::Range<usize> {
    let first = match register {
        Register::Scalar(index) if index < sgpr::COUNT => index,
        Register::Scalar(_) => return 0..0,
        Register::Vector(index) => sgpr::COUNT + index,
    };
    first..first + usize::from(operand.dwords)
}

impl Counters {
    pub fn new(vgprs: usize) -> Self {
        Self {
            issued: [0; 3],
            done: [0; 3],
            pending: vec![None; sgpr::COUNT + vgprs],
            last_load: [0; 3],
        }
    }

    fn allow(&mut self, unit: Unit, outstanding: u64) {
        let done = &mut self.done[unit as usize];
        *done = (*done).max(self.issued[unit as usize].saturating_sub(outstanding));
    }

    fn issue(&mut self, unit: Unit) -> u64 {
        self.issued[unit as usize] += 1;
        self.allow(unit, DEPTHS[unit as usize]);
        self.issued[unit as usize]
    }

    fn wait(&mut self, waitcnt: Waitcnt) {
        self.allow(Unit::Vector, waitcnt.vmcnt.into());
        self.allow(Unit::Lds, waitcnt.lgkmcnt.into());
        if waitcnt.lgkmcnt == 0 {
            self.allow(Unit::Scalar, 0);
        }
    }

    /// Whether all its accesses to vector memory have been performed.
    fn is_drained(&self) -> bool {
        self.issued[Unit::Vector as usize] == self.done[Unit::Vector as usize]
    }

    #[inline]
    fn awaits_any(&self) -> bool {
        self.last_load
            .iter()
            .zip(&self.done)
            .any(|(last, done)| last > done)
    }

    #[inline]
    fn awaited(&self, view: &View<'_, '_>, operand: &Operand) -> Option<Pending> {
        let pending = self
            .pending
            .get(slots(Register::of(view, operand, 0)?, operand))?;
        pending
            .iter()
            .flatten()
            .copied()
            .find(|load| load.number > self.done[load.unit as usize])
    }

    #[inline]
    fn assign(
        &mut self,
        view: &View<'_, '_>,
        operand: &Operand,
        load: Option<Pending>,
    ) -> Option<()> {
        self.pending
            .get_mut(slots(Register::of(view, operand, 0)?, operand))?
            .fill(load);
        Some(())
    }
}

impl Watcher<'_> {
    #[inline]
    pub(super) fn count(&mut self, view: &View<'_, '_>, inst: &Inst) {
        let (operands, wave) = (&inst.operands, self.wave(view));
        if let Some(Immediate::Waitcnt(waitcnt)) = inst.modifiers.immediate {
            wave.counters.wait(waitcnt);
            if wave.counters.is_drained() && std::mem::take(&mut wave.has_accessed) {
                wave.time = wave.time.saturating_add(1).min(super::sync::LAST_TIME);
            }
        } else if wave.counters.awaits_any() {
            let addresses = [
                &operands.vaddr,
                &operands.sbase,
                &operands.soffset,
                &operands.cc_in,
            ];
            let mut read = operands.src.iter().chain(addresses).flatten();
            if let Some(load) = read.find_map(|operand| wave.counters.awaited(view, operand)) {
                self.report_early_use(view, load);
            }
            operands
                .dst
                .as_ref()
                .and_then(|dst| self.wave(view).counters.assign(view, dst, None));
        }
    }

    /// Counts a memory instruction. One that is flat goes by where its first lane points.
    pub(super) fn issue(&mut self, view: &View<'_, '_>, inst: &Inst, is_in_lds: bool) {
        let counters = &mut self.wave(view).counters;
        let (unit, other) = match inst.class {
            Class::Smem => (Unit::Scalar, None),
            Class::Vmem => (Unit::Vector, None),
            Class::Flat if is_in_lds => (Unit::Lds, Some(Unit::Vector)),
            Class::Flat => (Unit::Vector, Some(Unit::Lds)),
            _ => (Unit::Lds, None),
        };
        other.map(|other| counters.issue(other));
        let (number, pc) = (counters.issue(unit), view.pc());
        if let Some(dst) = &inst.operands.dst {
            counters.assign(view, dst, Some(Pending { unit, number, pc }));
            counters.last_load[unit as usize] = number;
        }
    }

    #[cold]
    fn report_early_use(&mut self, view: &View<'_, '_>, load: Pending) {
        let (site, call) = (self.site(view), self.wave(view).call);
        let issued = self.memory.kernels[self.dispatch.kernel as usize].site(call, load.pc);
        let counter = match load.unit {
            Unit::Vector => "vmcnt",
            _ => "lgkmcnt",
        };
        self.report(Rule::MissingWaitcnt, site, Spot::default(), |narrator| {
            Story {
                message: format!(
                    "a register is used before an s_waitcnt on {counter} has waited for its load"
                ),
                sides: vec![
                    narrator.side("the use", site, Some(view.index()), None),
                    narrator.side("the load", issued, None, None),
                ],
                ..Story::default()
            }
        });
    }
}
