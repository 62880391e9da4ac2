// SPDX-License-Identifier: GPL-2.0

//! Follows the waves of one workgroup, instruction by instruction.

mod alu;
mod memory;
mod races;
mod runs;
mod sync;
mod waitcnt;

use crate::findings::{Reporter, Spot, Story};
use crate::history::{History, TIME_BITS};
use crate::order::Order;
use crate::process::{Dispatch, Memory};
use crate::shadow::Shadow;
use crate::sites::{Kernel, Site};
use crate::values::{Origin, Source, Values};
use crate::Guest;
use sync::{Barrier, Knowledge};
use vgpu_isa::{Class, Inst, Op, ScalarOp, LANES};
use vgpu_report::{Rule, Side};
use vgpu_shader::{DataAccess, Observer, Placement, WaveView};
use waitcnt::Counters;

type View<'m, 'a> = WaveView<'m, 'a>;

struct Wave {
    values: Values,
    counters: Counters,
    scratch: Shadow,
    /// The call that it is under.
    call: Site,
    time: u32,
    /// It has made an access at that time.
    has_accessed: bool,
    knowledge: Knowledge,
    barrier: Barrier,
}

pub struct Group {
    placement: Placement,
    /// Each is made when it first runs.
    waves: Vec<Wave>,
    lds: Shadow,
    /// Its entries in the history, in the order of their times.
    entries: Vec<u32>,
    /// When its last barrier opened.
    barrier: u32,
}

impl Group {
    pub fn new(dispatch: &Dispatch, placement: &Placement, history: &mut History) -> Self {
        let workgroup = Some((dispatch.kernel, placement.id));
        Self {
            placement: *placement,
            waves: Vec::new(),
            lds: Shadow::default(),
            entries: vec![history.add(dispatch.work, workgroup, None, 0)],
            barrier: 0,
        }
    }

    pub fn known(&self) -> u64 {
        self.waves
            .iter()
            .map(|wave| wave.knowledge.coherent)
            .max()
            .unwrap_or(0)
    }

    /// The lanes with which wave `index` has started.
    fn lanes_of(&self, index: usize) -> u64 {
        let items = self
            .placement
            .size
            .iter()
            .fold(1usize, |all, &side| all.saturating_mul(side as usize));
        let lanes = items.saturating_sub(index * LANES).min(LANES);
        u64::MAX.checked_shr((LANES - lanes) as u32).unwrap_or(0)
    }
}

pub struct Watcher<'a> {
    pub memory: &'a mut Memory,
    pub order: &'a mut Order,
    pub dispatch: &'a mut Dispatch,
    pub group: &'a mut Group,
    pub reporter: &'a mut Reporter,
    pub guest: &'a dyn Guest,
    /// Room for those of one access.
    pub runs: Vec<runs::Run>,
}

impl Observer for Watcher<'_> {
    fn execute(&mut self, view: &mut View<'_, '_>, inst: &Inst, accesses: &[DataAccess]) {
        if view.index() >= self.group.waves.len() {
            self.launch(view);
        }
        self.pass_barriers(view, inst);
        self.count(view, inst);
        match inst.op {
            Op::Vector(op) => self.vector(view, op, inst),
            Op::Memory(op) => self.access(view, op, inst, accesses),
            Op::Scalar(op) => {
                self.scalar(view, op, inst);
                if inst.class != Class::Salu {
                    self.control(view, op, inst);
                }
            }
        }
    }

    fn fault(&mut self, view: &View<'_, '_>, access: &DataAccess, lane: usize) {
        self.launch(view);
        self.trespass(view, access, lane);
    }
}

impl Watcher<'_> {
    /// Makes all waves, since a barrier has to know of those that have yet to run.
    fn launch(&mut self, view: &View<'_, '_>) {
        let (program, group) = (&self.dispatch.launch.program, &mut *self.group);
        let count = program
            .waves(group.placement.size)
            .unwrap_or(0)
            .max(view.index() + 1);
        group
            .waves
            .resize_with(count.max(group.waves.len()), || Wave {
                values: Values::new(
                    program.initial_sgprs(),
                    program.initial_vgprs(),
                    view.vgprs(),
                ),
                counters: Counters::new(view.vgprs()),
                scratch: Shadow::default(),
                call: Site::default(),
                time: 0,
                has_accessed: false,
                knowledge: Knowledge::new(self.dispatch.clock.known),
                barrier: Barrier::Away,
            });
    }

    fn control(&mut self, view: &View<'_, '_>, op: ScalarOp, inst: &Inst) {
        match op {
            ScalarOp::s_barrier => self.arrive(view),
            ScalarOp::s_swappc_b64 | ScalarOp::s_call_b64 => self.wave(view).call = self.site(view),
            ScalarOp::s_setpc_b64 => {
                let target = inst.operands.src[0].map(|target| view.value(&target, 0));
                let call = self.group.waves[view.index()].call;
                let parts = self.kernel().parts(call);
                if let Some((outer, _)) = parts.filter(|&(_, pc)| Some(pc + 4) == target) {
                    self.wave(view).call = outer;
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn wave(&mut self, view: &View<'_, '_>) -> &mut Wave {
        &mut self.group.waves[view.index()]
    }

    fn kernel(&self) -> &Kernel {
        &self.memory.kernels[self.dispatch.kernel as usize]
    }

    fn site(&mut self, view: &View<'_, '_>) -> Site {
        let call = self.wave(view).call;
        self.memory.kernels[self.dispatch.kernel as usize].site(call, view.pc())
    }

    /// The workgroup's entry in the history that covers `time`.
    fn entry_at(&mut self, time: u32) -> u32 {
        let (entries, index) = (&mut self.group.entries, (time >> TIME_BITS) as usize);
        while entries.len() <= index {
            let workgroup = Some((self.dispatch.kernel, self.group.placement.id));
            let start = (entries.len() as u32) << TIME_BITS;
            entries.push(self.memory.history.add(
                self.dispatch.work,
                workgroup,
                Some(entries[0]),
                start,
            ));
        }
        entries[index]
    }

    /// Reports a finding at `site`. `other` is the spot of its second side, if that counts.
    #[cold]
    fn report(
        &mut self,
        rule: Rule,
        site: Site,
        other: Spot,
        story: impl FnOnce(&Narrator<'_>) -> Story,
    ) {
        let narrator = Narrator {
            memory: self.memory,
            kernel: &self.memory.kernels[self.dispatch.kernel as usize],
            workgroup: self.group.placement.id,
            guest: self.guest,
        };
        self.reporter
            .report(rule, [narrator.kernel.spot(site), other], || {
                story(&narrator)
            });
    }

    /// Reports that unset bits in `lane` have had some `effect`.
    #[cold]
    fn report_unset(
        &mut self,
        view: &View<'_, '_>,
        lane: Option<usize>,
        effect: &str,
        origin: Origin,
    ) {
        let site = self.site(view);
        self.report(Rule::Uninitialised, site, Spot::default(), |narrator| {
            let (source, calls) = match origin.source {
                Source::Register => ("a register".into(), Vec::new()),
                Source::Lds => ("the LDS".into(), Vec::new()),
                Source::Scratch => ("scratch memory".into(), Vec::new()),
                Source::Memory(address) => narrator.memory.describe(address),
            };
            let mut sides = vec![narrator.side("the use", site, Some(view.index()), lane)];
            if origin.source != Source::Register && origin.site != site {
                sides.push(narrator.side("the load", origin.site, None, None));
            }
            let message = format!("an uninitialised value from {source} {effect}");
            Story {
                message,
                sides,
                calls,
            }
        });
    }
}

/// What it takes to tell of a finding.
struct Narrator<'a> {
    memory: &'a Memory,
    kernel: &'a Kernel,
    workgroup: [u32; 3],
    guest: &'a dyn Guest,
}

impl Narrator<'_> {
    fn side(&self, action: &str, site: Site, wave: Option<usize>, lane: Option<usize>) -> Side {
        Side {
            action: action.into(),
            place: Some(self.kernel.place(self.guest, site)),
            workgroup: wave.map(|_| self.workgroup),
            wave,
            lane,
        }
    }
}

/// The lowest of some lanes.
fn first_lane(lanes: u64) -> Option<usize> {
    vgpu_shader::lanes_in(lanes).next()
}
