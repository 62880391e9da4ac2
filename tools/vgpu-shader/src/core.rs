// SPDX-License-Identifier: GPL-2.0

//! Runs the waves of a workgroup in turn.

use crate::alu::Avx2;
use crate::cache::{Block, CodeCache, CodePage, MAX_BLOCK_INSTRUCTIONS};
use crate::machine::{Event, Flow, Machine, Temporaries, Tiering};
use crate::memory::{AccessError, Global, Lds, Tlb};
use crate::observe::{self, Observation};
use crate::step::Step;
use crate::wave::{mode, status, trapsts, PC_MASK};
use crate::{Bus, Context, Exception, Incident, Meter, Observer, Stop, Workgroup, PAGE_SIZE};
use vgpu_isa::{DecodeError, Isa};

/// The instructions that a wave runs before the next one has its turn.
const QUANTUM: i32 = 8192;
/// A turn that ends in sleep within this many instructions did nothing but wait.
const IDLE_TURN: i32 = 1024;
/// After this many idle turns for each wave, the workgroup is waiting.
const IDLE_ROUNDS: usize = 8;
/// Clearing this much of a new workgroup's state takes as long as an instruction.
const LAUNCH_BYTES_PER_INSTRUCTION: usize = 512;

/// The trap of `abort()` and of a failed assertion, as LLVM's AMDGPU guide numbers it.
const ABORT_TRAP: u8 = 2;

/// A block is compiled at this run, by when that has cost as much as interpreting it has.
const HOT_AT: u32 = 256;
/// All blocks of a long loop get hot together, and must not hold up a preemption together.
const COMPILED_STEPS_PER_RUN: usize = 256;

#[derive(Default)]
struct Counts {
    instructions: u64,
    pieces: u64,
}

/// A trap of the host for one wave: whichever is executing after so many more instructions.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The trap's ID.
    pub id: u8,
    /// Those of trap handlers do not count.
    pub after: u32,
}

/// What one host thread needs to run workgroups: decoded code and recent translations.
pub struct Core {
    code: CodeCache,
    tlb: Box<Tlb>,
    temps: Box<Temporaries>,
    avx2: Option<Avx2>,
    /// Why the last turn ended, unless it simply yielded. It is not returned, as copying it would
    /// stall the host at every turn.
    event: Option<Event>,
    tiering: Tiering,
    counts: Counts,
    meter: Meter,
    /// It is taken during a run, or else is still here afterwards.
    pub sample: Option<Sample>,
}

impl Default for Core {
    fn default() -> Self {
        Self::new()
    }
}

impl Core {
    /// The instructions that a trap handler gets at once. Like hardware, the model thus saves no wave
    /// in the middle of one. Unlike hardware, it is not hung by one that never returns.
    pub const OVERTIME: i32 = 1024;

    /// A core that uses the host's vector instructions if it has AVX2 and FMA, and then also
    /// compiles hot code.
    pub fn new() -> Self {
        Self::compiling_at(HOT_AT)
    }

    /// Likewise, for code that is at this run. Zero is never.
    pub fn compiling_at(run: u32) -> Self {
        let mut core = Self::portable();
        (core.avx2, core.tiering.hot_at) = (Avx2::detect(), run);
        core
    }

    /// A core that handles one lane at a time, as it does on other hosts.
    pub fn portable() -> Self {
        Self {
            code: CodeCache::default(),
            tlb: Box::default(),
            temps: Box::default(),
            avx2: None,
            event: None,
            tiering: Tiering::default(),
            counts: Counts::default(),
            meter: Meter::default(),
            sample: None,
        }
    }

    /// The wave instructions that this core has executed.
    pub fn instructions(&self) -> u64 {
        self.counts.instructions
    }

    /// How often it has entered compiled code.
    pub fn compiled_runs(&self) -> u64 {
        self.counts.pieces
    }

    /// Chooses whether the runs from now on are counted, except for their trap handlers.
    pub fn set_metered(&mut self, is_on: bool) {
        if self.meter.is_full() {
            (self.code, self.meter) = Default::default();
        }
        self.meter.is_on = is_on;
    }

    /// What has been counted.
    pub fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }

    /// Runs `workgroup` for about `budget` wave instructions at most, each 5 to 50 ns of work.
    /// Slower instructions count as several. A trap handler may go past it by [`Self::OVERTIME`].
    ///
    /// A workgroup that ends with budget left is given to `relaunch`. If that makes another of it
    /// and says so, the run goes on with the same translations.
    pub fn run_series(
        &mut self,
        workgroup: &mut Workgroup,
        mut relaunch: impl FnMut(&mut Workgroup) -> bool,
        context: &Context,
        bus: &mut dyn Bus,
        budget: u32,
    ) -> Stop {
        self.tlb.flush();
        self.tiering.allowance = COMPILED_STEPS_PER_RUN;
        workgroup.stalled = 0;
        let mut budget = i32::try_from(budget).unwrap_or(i32::MAX);
        let observation = &mut Observation::new(None, context);
        loop {
            let stop = self.run_waves(workgroup, context, bus, observation, &mut budget);
            if stop != Stop::Done || budget <= 0 || !relaunch(workgroup) {
                return stop;
            }
            budget -= (workgroup.saved_bytes() / LAUNCH_BYTES_PER_INSTRUCTION) as i32;
        }
    }

    /// Like [`Self::run_series`] for one workgroup, which `observer` watches.
    pub fn run_observed(
        &mut self,
        workgroup: &mut Workgroup,
        observer: &mut dyn Observer,
        context: &Context,
        bus: &mut dyn Bus,
        budget: u32,
    ) -> Stop {
        self.tlb.flush();
        workgroup.stalled = 0;
        let mut observation = Observation::new(Some(observer), context);
        let mut budget = i32::try_from(budget).unwrap_or(i32::MAX);
        self.run_waves(workgroup, context, bus, &mut observation, &mut budget)
    }

    fn run_waves(
        &mut self,
        workgroup: &mut Workgroup,
        context: &Context,
        bus: &mut dyn Bus,
        observation: &mut Observation<'_>,
        budget: &mut i32,
    ) -> Stop {
        if std::mem::take(&mut workgroup.is_new) && self.meter.is_on {
            self.meter.count_launch(workgroup.placement.size);
        }
        let mut idle_turns = 0;
        loop {
            let Some(index) = workgroup.choose_wave() else {
                return if workgroup.has_ended() {
                    Stop::Done
                } else if workgroup.stalled != 0 {
                    Stop::Stalled
                } else {
                    Stop::Halted
                };
            };
            if idle_turns >= IDLE_ROUNDS * workgroup.waves() {
                return Stop::Waiting;
            }
            if *budget <= 0 {
                return if idle_turns >= workgroup.waves() {
                    Stop::Waiting
                } else {
                    Stop::Budget
                };
            }
            let quantum = QUANTUM.min(*budget);
            let cost = match workgroup.waves[index].pending_trap {
                Some(_) if !workgroup.waves[index].has(status::PRIV) => 0,
                _ if self.sample.is_some() && !workgroup.waves[index].has(status::PRIV) => {
                    self.approach_sample(workgroup, index, context, bus, observation, quantum)
                }
                _ => self.take_turn(workgroup, index, context, bus, observation, quantum),
            };
            *budget -= cost.max(1);
            let idle = matches!(self.event, Some(Event::Sleep)) && cost < IDLE_TURN;
            idle_turns = if idle { idle_turns + 1 } else { 0 };
            let was_in_handler = workgroup.waves[index].has(status::PRIV);
            if self.event.is_some() || workgroup.waves[index].pending_trap.is_some() {
                let mut stop = self.handle_event(workgroup, index, context);
                workgroup.waves[index].take_pending_trap(context, workgroup.layout.isa);
                if !was_in_handler && workgroup.waves[index].has(status::PRIV) {
                    let later =
                        self.run_handler(workgroup, index, context, bus, observation, budget);
                    stop = stop.or(later);
                }
                if let Some(stop) = stop {
                    return stop;
                }
            }
            // Shuffled workgroups interleave too.
            if (workgroup.random.as_mut()).is_some_and(|random| !idle && random.u8(..4) == 0) {
                *budget = 0;
            }
        }
    }

    /// Takes a turn that ends no later than the sample is due. Blocks run whole, so the last
    /// instructions go one by one, or samples would fall on the starts of blocks alone.
    #[cold]
    fn approach_sample(
        &mut self,
        workgroup: &mut Workgroup,
        index: usize,
        context: &Context,
        bus: &mut dyn Bus,
        observation: &mut Observation<'_>,
        quantum: i32,
    ) -> i32 {
        let mut cost = 0;
        while let Some(Sample { id, after }) = self.sample.take() {
            if after == 0 {
                workgroup.waves[index].host_trap(id);
                break;
            }
            let (was_on, before) = (observation.is_on, self.counts.instructions);
            let in_blocks = after.saturating_sub(MAX_BLOCK_INSTRUCTIONS.into());
            observation.is_on |= in_blocks == 0;
            let allowed = in_blocks.clamp(1, (quantum - cost) as u32) as i32;
            let was_in_step = workgroup.waves[index].in_step;
            cost += self
                .take_turn(workgroup, index, context, bus, observation, allowed)
                .max(1);
            observation.is_on = was_on;
            let after = after.saturating_sub((self.counts.instructions - before) as u32);
            self.sample = Some(Sample { id, after });
            let wave = &workgroup.waves[index];
            let gives_way = was_in_step && !wave.in_step || !workgroup.can_run(index);
            if cost >= quantum || gives_way || self.event.is_some() || wave.pending_trap.is_some() {
                break;
            }
        }
        cost
    }

    /// Runs a wave that has just trapped, until it returns or has used its overtime.
    #[cold]
    fn run_handler(
        &mut self,
        workgroup: &mut Workgroup,
        index: usize,
        context: &Context,
        bus: &mut dyn Bus,
        observation: &mut Observation<'_>,
        budget: &mut i32,
    ) -> Option<Stop> {
        let (mut left, mut stop, mut has_sent) = (Self::OVERTIME, None, false);
        while left > 0
            && stop.is_none()
            && workgroup.waves[index].has(status::PRIV)
            && workgroup.can_run(index)
        {
            left -= (self.take_turn(workgroup, index, context, bus, observation, left)).max(1);
            has_sent |= (self
                .event
                .take_if(|event| matches!(event, Event::Interrupt)))
            .is_some();
            stop = self.handle_event(workgroup, index, context);
        }
        *budget -= Self::OVERTIME - left;
        stop.or(has_sent.then_some(Stop::Budget))
    }

    /// Runs one wave, and returns what its turn cost.
    fn take_turn(
        &mut self,
        workgroup: &mut Workgroup,
        index: usize,
        context: &Context,
        bus: &mut dyn Bus,
        observation: &mut Observation<'_>,
        quantum: i32,
    ) -> i32 {
        workgroup.next = index + 1;
        // Another wave then gets in between a load and its use.
        workgroup.waves[index].in_step |= workgroup.random.is_some();
        let vgprs = workgroup.layout.vgprs();
        let mut m = Machine {
            hw_id: workgroup.hw_id(index, context.vmid),
            is_metered: self.meter.is_on && !workgroup.waves[index].has(status::PRIV),
            meter: &mut self.meter,
            wave: &mut workgroup.waves[index],
            vgprs: &workgroup.vgprs[index * vgprs..][..vgprs],
            temps: &self.temps,
            lds: Lds(&mut workgroup.lds),
            global: Global::new(bus, &mut self.tlb),
            context,
            layout: workgroup.layout,
            index,
            is_watched: observation.is_on,
            avx2: self.avx2,
            tiering: &mut self.tiering,
            quantum,
            event: Event::Yield,
        };
        m.wave.load_apertures(context);
        loop {
            let ended = self
                .code
                .page(m.wave.pc & !(PAGE_SIZE - 1), context, &mut m.global)
                .and_then(|page| run_in_page(&mut m, page, observation, &mut self.counts));
            match ended {
                Ok(false) => continue,
                Ok(true) => {}
                Err(error) => m.event = Event::AccessError(error),
            }
            break;
        }
        if let Event::Yield = m.event {
            return quantum - m.quantum;
        }
        let event = *self.event.insert(m.event);
        if let Event::Trap(ABORT_TRAP)
        | Event::Illegal(_)
        | Event::AccessError(AccessError::Fault { .. } | AccessError::Violation { .. }) = event
        {
            // What goes wrong in the handler must not hide why the wave got there.
            let earlier = workgroup.incident.filter(|_| m.wave.has(status::PRIV));
            workgroup.incident = earlier.or(Some(Incident {
                pc: m.wave.pc,
                wave: index,
                lane: observe::culprit(&mut m),
                is_abort: matches!(event, Event::Trap(_)),
            }));
        }
        quantum - m.quantum
    }

    /// Acts on the event that ended a wave's turn, and returns what the caller must hear of.
    fn handle_event(
        &mut self,
        workgroup: &mut Workgroup,
        index: usize,
        context: &Context,
    ) -> Option<Stop> {
        let wave = &mut workgroup.waves[index];
        let (cause, trapsts_bit) = match self.event.take()? {
            Event::Yield | Event::Sleep => return None,
            Event::InvalidateCode => {
                self.code.invalidate(context);
                return None;
            }
            Event::Trap(id) => {
                wave.enter_trap(context, id.into());
                return None;
            }
            Event::Interrupt => return Some(Stop::Budget),
            Event::AccessError(AccessError::Fault { address, access }) => {
                let trapped = wave.enter_trap(context, 0);
                if trapped {
                    wave.trapsts |= trapsts::XNACK_ERROR | trapsts::MEM_VIOL;
                }
                return Some(Stop::Fault {
                    address,
                    access,
                    trapped,
                });
            }
            Event::AccessError(AccessError::Retry) => {
                workgroup.stalled |= 1 << index;
                return None;
            }
            Event::AccessError(AccessError::Violation { address }) => {
                (Exception::MemoryViolation { address }, trapsts::MEM_VIOL)
            }
            Event::Illegal(words) => {
                let name = mnemonic(workgroup.layout.isa, words).map(String::from);
                (
                    Exception::IllegalInstruction { words, name },
                    trapsts::ILLEGAL_INST,
                )
            }
        };
        Some(Stop::Exception {
            pc: wave.pc,
            cause,
            trapped: wave.raise(context, trapsts_bit),
        })
    }
}

/// The name to report for an instruction that cannot be executed.
fn mnemonic(isa: Isa, words: [u32; 2]) -> Option<&'static str> {
    match vgpu_isa::decode(isa, words).map(|inst| inst.op) {
        Ok(op) | Err(DecodeError::Field(op)) => Some(op.mnemonic()),
        Err(DecodeError::Opcode) => None,
    }
}

/// Runs blocks until the wave leaves `page`, or its turn ends for `m.event`. Tells whether it has.
fn run_in_page(
    m: &mut Machine<'_>,
    page: &mut CodePage,
    observation: &mut Observation<'_>,
    counts: &mut Counts,
) -> Result<bool, AccessError> {
    let base = m.wave.pc & !(PAGE_SIZE - 1);
    loop {
        let block = page.block(m)?;
        let careful = (block.inst.as_deref().filter(|_| !m.wave.has(status::PRIV)))
            .map(|inst| (m.wave.mode, observation.show(m, inst)));
        let exec = m.wave.exec();
        let left = run_block(m, block, counts);

        let at = |offset: u16| (base + u64::from(offset)) & PC_MASK;
        let (pc, count, has_event) = match left {
            None => (at(block.end), block.instructions, false),
            Some((step, Flow::Abort)) => (at(step.start), step.count - 1, true),
            Some((step, Flow::Pause)) => {
                (at(step.start + u16::from(step.length)), step.count, true)
            }
            Some((step, _)) => (m.wave.pc & PC_MASK, step.count, false),
        };
        m.wave.pc = pc;
        m.quantum -= i32::from(count);
        counts.instructions += u64::from(count);
        if let Some(first) = block.first_site {
            (m.meter).count_run(first..first + usize::from(block.instructions), count, exec);
        }

        if let Some((mode, hits)) = careful.filter(|_| count != 0) {
            m.wave.trapsts |= hits;
            if mode & mode::DEBUG_EN != 0 && m.layout.isa.has_trap_causes() {
                m.wave.trapsts |= trapsts::TRAP_AFTER_INST;
            }
            if mode & mode::DEBUG_EN != 0 || (hits != 0 && mode & mode::ADDR_WATCH_EN != 0) {
                m.wave.request_trap();
            }
            if m.wave.pending_trap.is_some() {
                return Ok(true);
            }
        }
        if has_event || m.quantum <= 0 {
            return Ok(true);
        } else if pc & !(PAGE_SIZE - 1) != base {
            return Ok(false);
        }
    }
}

/// Runs a block's compiled pieces, and interprets the steps around them.
#[inline(always)]
fn run_block<'b>(
    m: &mut Machine<'_>,
    block: &'b Block,
    counts: &mut Counts,
) -> Option<(&'b Step, Flow)> {
    let (mut next, mut piece) = (0, 0);
    loop {
        let compiled = (block.code.as_ref()).and_then(|code| Some((code, code.start_of(piece)?)));
        let end = compiled.map_or(block.steps.len(), |(_, start)| start);
        if let left @ Some(_) = run_steps(m, &block.steps[next..end]) {
            return left;
        }
        let quantum = m.quantum;
        next = compiled?.0.run(piece, m);
        piece += 1;
        counts.instructions += (quantum - m.quantum) as u64;
        counts.pieces += 1;
    }
}

/// Runs steps until one leaves the block, and returns that one.
///
/// The host predicts an indirect call much better, and sooner, if it has few targets. So the loop
/// is unrolled until most steps of a block have a call of their own.
#[inline(always)]
fn run_steps<'s>(m: &mut Machine<'_>, steps: &'s [Step]) -> Option<(&'s Step, Flow)> {
    macro_rules! four_times {
        ($($code:tt)*) => { $($code)* $($code)* $($code)* $($code)* };
    }
    let mut steps = steps.iter();
    loop {
        four_times! { four_times! { four_times! {
            let step = steps.next()?;
            match step.run(m) {
                Flow::Next => {}
                flow => return Some((step, flow)),
            }
        }}}
    }
}
