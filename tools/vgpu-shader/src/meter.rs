// SPDX-License-Identifier: GPL-2.0

//! Counts what waves execute, instruction by instruction, without slowing them much.
//!
//! A metered block has one EXEC for all its vector instructions, so it is enough to count where it
//! is left. Each vector access to memory gets a step of its own that measures it.

mod pattern;
mod traffic;

pub use traffic::{Traffic, LINE_BYTES};

use crate::alu::{for_avx2, Avx2};
use crate::bus::Access;
use crate::machine::{Flow, Machine};
use crate::observe::{self, DataAccess};
use crate::step::{Handler, Step};
use crate::wave::sgpr;
use pattern::Pattern;
use std::ops::Range;
use vgpu_isa::{Class, Inst, Isa, Location, Op, Operand};

/// With more than these, the core starts afresh.
const MAX_SITES: usize = 1 << 18;

/// What one instruction has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How often a wave has executed it.
    pub executions: u64,
    /// The sum of the lanes that were active. It means nothing for a scalar instruction.
    pub lanes: u64,
    /// Its accesses, if it is a vector instruction.
    pub traffic: Traffic,
}

/// An instruction as part of one block.
pub struct Site {
    /// Its address.
    pub pc: u64,
    /// Its first dword.
    pub word: u32,
    /// `None` if it is illegal, and so never executed.
    pub inst: Option<Inst>,
    /// The executions and lanes are those of the runs of the block that ended after it.
    tally: Tally,
    /// How it translates addresses. Asking in another way would raise another fault.
    access: Access,
    /// For the first of a block: it is among [`Meter::used`].
    is_used: bool,
    pattern: Option<Box<Pattern>>,
}

/// The counts of one core.
#[derive(Default)]
pub struct Meter {
    pub(crate) is_on: bool,
    sites: Vec<Site>,
    /// The blocks that have run since the last [`Self::drain`].
    used: Vec<Range<usize>>,
    /// The size of each workgroup that has begun since then, in work-items.
    launches: Vec<u32>,
    /// The last measurement, which does not count if its instruction aborts.
    last: Option<(usize, Traffic)>,
    accesses: Vec<DataAccess>,
    seen: traffic::Seen,
}

impl Meter {
    /// Tells `count` of each instruction that has run since the last call, perhaps in several parts.
    pub fn drain(&mut self, mut count: impl FnMut(&Site, &Inst, &Tally)) {
        for block in self.used.drain(..) {
            let (mut executions, mut lanes) = (0, 0);
            for site in self.sites[block].iter_mut().rev() {
                let mut tally = std::mem::take(&mut site.tally);
                (executions, lanes) = (executions + tally.executions, lanes + tally.lanes);
                (tally.executions, tally.lanes, site.is_used) = (executions, lanes, false);
                if let (Some(inst), 1..) = (&site.inst, executions) {
                    count(site, inst, &tally);
                }
            }
        }
    }

    /// The work-items of each workgroup that has begun since the last call.
    pub fn take_launches(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.launches)
    }

    pub(crate) fn count_launch(&mut self, size: [u32; 3]) {
        let items = size.into_iter().fold(1, u32::saturating_mul);
        self.launches.push(items);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.sites.len() > MAX_SITES && self.used.is_empty()
    }

    /// The number of the site that is added next.
    pub(crate) fn next_site(&self) -> usize {
        self.sites.len()
    }

    /// Adds an instruction to the block that is being decoded. Returns the step that measures it.
    pub(crate) fn add(
        &mut self,
        isa: Isa,
        pc: u64,
        words: [u32; 2],
        avx2: Option<Avx2>,
    ) -> Option<Step> {
        let (inst, index) = (vgpu_isa::decode(isa, words).ok(), self.sites.len());
        self.sites.push(Site {
            pc,
            word: words[0],
            inst,
            tally: Tally::default(),
            access: match inst.and_then(|inst| inst.operands.src[0]) {
                Some(_) => Access::Write,
                None => Access::Read,
            },
            is_used: false,
            pattern: None,
        });
        matches!(inst?.class, Class::Vmem | Class::Flat | Class::Lds).then_some(())?;
        let handler = match avx2 {
            // SAFETY: the function needs only the host features that `avx2` proves.
            Some(_) => unsafe { Handler::new_unchecked(measure_with_avx2) },
            None => Handler::new(measure),
        };
        Some(Step {
            immediate: index as i32,
            ..Step::new(handler)
        })
    }

    /// Whether the instruction that was added last may change EXEC.
    pub(crate) fn last_writes_exec(&self) -> bool {
        let Some(inst) = self.sites.last().and_then(|site| site.inst.as_ref()) else {
            return false;
        };
        let is_exec = |it: &Operand| match it.location {
            Location::Sgpr(first) => first <= sgpr::EXEC + 1 && first + it.dwords > sgpr::EXEC,
            _ => false,
        };
        let is_implied = match inst.op {
            Op::Vector(op) => op.compare().is_some_and(|compare| compare.writes_exec),
            op => ["exec_b64", "_fork", "_join"]
                .iter()
                .any(|end| op.mnemonic().ends_with(end)),
        };
        is_implied || (inst.operands.dst.iter().chain(&inst.operands.cc_out)).any(is_exec)
    }

    /// Counts one run of the first `count` instructions of the block that has these `sites`.
    #[inline]
    pub(crate) fn count_run(&mut self, sites: Range<usize>, count: u8, exec: u64) {
        let end = sites.start + usize::from(count);
        if let Some((site, traffic)) = self.last.take().filter(|&(site, _)| site == end) {
            self.sites[site].tally.traffic.subtract(&traffic);
        }
        if count != 0 {
            let tally = &mut self.sites[end - 1].tally;
            tally.executions += 1;
            tally.lanes += u64::from(exec.count_ones());
            if !std::mem::replace(&mut self.sites[sites.start].is_used, true) {
                self.used.push(sites);
            }
        }
    }
}

for_avx2! {
    unsafe fn measure_with_avx2(m: &mut Machine<'_>, step: &Step) -> Flow {
        measure(m, step)
    }
}

/// Most instructions spread their addresses as they did the last time, which is quick to see.
#[inline(always)]
fn measure(m: &mut Machine<'_>, step: &Step) -> Flow {
    let index = step.immediate as usize;
    let known = m.meter.sites[index].pattern.as_deref();
    let (mut traffic, global) = match known.and_then(|pattern| pattern.recognise(m)) {
        Some(recognised) => recognised,
        None => measure_anew(m, index),
    };
    if global.is_some_and(|address| m.global.is_remote(address, m.meter.sites[index].access)) {
        traffic.remote_bytes = traffic.global_bytes;
    }
    m.meter.sites[index].tally.traffic.add(&traffic);
    m.meter.last = Some((index, traffic));
    Flow::Next
}

/// Also returns the first address in global memory.
#[inline(never)]
fn measure_anew(m: &mut Machine<'_>, index: usize) -> (Traffic, Option<u64>) {
    let inst = m.meter.sites[index].inst.expect("it has a step");
    let mut accesses = std::mem::take(&mut m.meter.accesses);
    observe::list_accesses(m, &inst, &mut accesses);
    let (traffic, global) = Traffic::of(&accesses, &mut m.meter.seen);
    m.meter.accesses = accesses;
    let pattern = m.meter.sites[index].pattern.take();
    m.meter.sites[index].pattern = Pattern::learn(pattern, m, &inst, traffic, global);
    (traffic, global)
}
