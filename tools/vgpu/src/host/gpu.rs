// SPDX-License-Identifier: GPL-2.0

//! Puts the layers together as a PCI function, and advances them.

use crate::engine::{Engines, Outcome, TimeSlice};
use crate::fabric::budget::Activity;
use crate::fabric::instruments::fault::{Kind, Spec};
use crate::fabric::instruments::Instruments;
use crate::fabric::irq::Line;
use crate::fabric::memory::Memory;
use crate::fabric::pci::{Bar, ConfigSpace};
use crate::fabric::{inject, Fabric};
use crate::firmware::Mec;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Rounds over all queues before the lock is offered to others.
const ROUNDS: usize = 8;
/// No doorbell announces the store that a queue waits for, so it polls: often at first, and then
/// at an eighth of the time that it has waited.
const MIN_POLL: Duration = Duration::from_micros(20);
const MAX_POLL: Duration = Duration::from_millis(1);

/// Everything under the device's lock.
pub struct Gpu {
    config: ConfigSpace,
    fabric: Fabric,
    engines: Engines,
    mec: Mec,
    /// When [`Gpu::advance`] has to be called next, if nothing else happens.
    deadline: Option<Instant>,
    last_progress: Instant,
}

impl Gpu {
    pub fn new(memory: Arc<Memory>, instruments: Instruments) -> Self {
        let config = ConfigSpace::new(
            memory.shape.chip,
            memory.vram_size(),
            !instruments.faults.is_set(Kind::NoMsi),
        );
        let fabric = Fabric::new(memory, instruments);
        Self {
            config,
            engines: Engines::new(&fabric),
            fabric,
            mec: Mec::default(),
            deadline: None,
            last_progress: Instant::now(),
        }
    }

    /// Loses everything, as a function level reset does.
    pub fn reset(&mut self) {
        self.config.reset();
        self.fabric.memory().set_decode(self.config.decode());
        self.fabric.reset();
        self.engines = Engines::new(&self.fabric);
        self.mec = Mec::default();
        self.route_intx();
    }

    pub fn instruments(&mut self) -> &mut Instruments {
        &mut self.fabric.instruments
    }

    pub fn waves(&self, pasid: u16) -> Vec<vgpu_report::Waves> {
        (self.engines.spi).survey(&self.engines.cp, &self.fabric, pasid)
    }

    pub fn has_fault(&self, kind: Kind) -> bool {
        self.fabric.instruments.faults.is_set(kind)
    }

    pub fn set_fault(&mut self, spec: Spec) {
        if spec.kind == Kind::Unplug {
            self.fabric.memory().beacon.set_gone(true);
            self.reset();
        }
        self.instruments().faults.set(spec);
    }

    pub fn clear_faults(&mut self, which: impl Fn(Kind) -> bool) {
        self.instruments().faults.clear(which);
        self.fabric
            .memory()
            .beacon
            .set_gone(self.has_fault(Kind::Unplug));
        if !self.has_fault(Kind::StallIh) {
            self.fabric
                .ih
                .release_held_entries(&mut self.fabric.instruments);
        }
    }

    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        self.config
            .read(offset, data, self.fabric.ih.intx_pending());
    }

    pub fn write_config(&mut self, offset: usize, data: &[u8]) {
        let before = self.config.decode();
        if self.config.write(offset, data) {
            self.fabric.counters().device_resets += 1;
            self.reset();
            self.clear_faults(|kind| {
                matches!(
                    kind,
                    Kind::IgnorePreempt | Kind::FailQueueReset | Kind::FreezeCp
                )
            });
        } else if self.config.decode() != before {
            self.fabric.memory().set_decode(self.config.decode());
        }
        self.route_intx();
    }

    fn route_intx(&mut self) {
        let disabled = self.config.intx_disabled();
        self.fabric
            .ih
            .disable_intx(&mut self.fabric.instruments, disabled);
    }

    pub fn connect(&mut self, line: Line, event: Option<File>) {
        self.fabric
            .ih
            .connect(&mut self.fabric.instruments, line, event);
    }

    pub fn mask_intx(&mut self, masked: bool) {
        self.fabric
            .ih
            .mask_intx(&mut self.fabric.instruments, masked);
    }

    /// A read by the guest's CPU.
    pub fn read_bar(&mut self, bar: Bar, offset: u64, data: &mut [u8]) {
        let counters = self.fabric.counters();
        counters.vram_messages += u64::from(bar == Bar::Vram);
        counters.register_reads += u64::from(bar == Bar::Registers);
        self.engines.read_bar(&mut self.fabric, bar, offset, data);
    }

    /// A write by the guest's CPU.
    pub fn write_bar(&mut self, bar: Bar, offset: u64, data: &[u8]) {
        let counters = self.fabric.counters();
        counters.vram_messages += u64::from(bar == Bar::Vram);
        counters.register_writes += u64::from(bar == Bar::Registers);
        self.engines.write_bar(&mut self.fabric, bar, offset, data);
    }

    /// Gives every queue a few turns, as far as the budget goes.
    pub fn advance(&mut self) {
        let Self {
            fabric,
            engines,
            mec,
            ..
        } = self;
        let mut activity = Activity::Idle;
        let mut progressed = false;
        mec.refill();
        engines.refill();
        for _ in 0..ROUNDS {
            activity = mec
                .advance(fabric, engines)
                .max(engines.advance_sdma(fabric));
            activity = activity.max(mec.advance_run_list(fabric, engines));
            engines.deliver_posted_writes(fabric);
            if activity != Activity::Progress {
                break;
            }
            progressed = true;
        }

        let now = Instant::now();
        if progressed {
            self.last_progress = now;
        }
        let poll = ((now - self.last_progress) / 8).clamp(MIN_POLL, MAX_POLL);
        let next_turn = match activity {
            Activity::Idle => None,
            Activity::Polling => Some(now + poll),
            Activity::Progress => Some(now),
        };
        let has_queue = |vm| engines.cp.runs_in(vm);
        let next_fault = inject::strike(&mut fabric.ih, &mut fabric.instruments, now, has_queue);
        self.deadline = earliest(next_turn, next_fault);
    }

    /// Advances, if a queue or a fault has asked for that by `now`.
    pub fn advance_if_due(&mut self, now: Instant) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.advance();
        }
    }

    /// When a worker is next needed, if nothing else happens.
    pub fn next_alarm(&self) -> Option<Instant> {
        earliest(self.deadline, self.engines.spi.next_wake(&self.engines.cp))
    }

    pub fn has_slice(&self, now: Instant) -> bool {
        self.engines.spi.has_slice(&self.engines.cp, now)
    }

    pub fn take_slice(&mut self, worker: u16, now: Instant) -> Option<TimeSlice> {
        let Engines { spi, cp, .. } = &mut self.engines;
        let slice = spi.take_slice(cp, &mut self.fabric, now)?;
        self.fabric.counters().slices.count(worker);
        Some(slice)
    }

    pub fn finish_slice(&mut self, outcome: Outcome) {
        let Engines { spi, cp, .. } = &mut self.engines;
        if spi.finish_slice(cp, &mut self.fabric, outcome) {
            self.engines.deliver_posted_writes(&mut self.fabric);
            self.advance();
        }
    }
}

/// The earlier of two deadlines, where `None` is never.
pub fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}
