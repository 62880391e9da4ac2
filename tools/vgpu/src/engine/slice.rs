// SPDX-License-Identifier: GPL-2.0

//! One time slice of a workgroup and its successors, which a worker thread runs without the
//! device's lock.

use super::cp::Slot;
use super::perfmon::sqtt::{Issue, Tracer};
use super::perfmon::PerfcountEnable;
use super::relaunch::Relaunch;
use super::waves::Allocation;
use crate::fabric::instruments::inspector::Inspector;
use crate::fabric::instruments::record::Record;
use crate::fabric::memory::{AccessError, HostSlice, Memory, Target, VmContext, LARGE_SHIFT};
use crate::fabric::PostedWrite;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use vgpu_check::Checker;
use vgpu_shader::{
    Access, Bus, Context, Core, Gws, HostPage, Message, Observer, Page, Program, Sample, Stop,
    Workgroup,
};

/// Wave instructions in a slice. Preemption and TLB flushes wait for this long at most.
pub const SLICE: u32 = 20_000;
const OBSERVED_SLICE: u32 = SLICE / 4;
const EXTENTS: usize = 16;

pub struct TimeSlice {
    /// These three say where the workgroup belongs.
    pub(super) slot: Slot,
    pub(super) activation: u64,
    pub(super) allocation: Allocation,
    pub(super) vm: VmContext,
    pub(super) context: Context,
    pub(super) workgroup: Workgroup,
    pub(super) relaunch: Option<Relaunch>,
    pub(super) gws: Option<Arc<Gws>>,
    pub(super) program: Program,
    /// The checker, and the number by which that knows the dispatch.
    pub(super) check: Option<(Arc<Mutex<Checker>>, u32)>,
    pub(super) probes: Probes,
}

/// What profilers want of a slice, and afterwards what it has given them.
#[derive(Default)]
pub struct Probes {
    pub is_metered: bool,
    /// Set if performance counters are among them.
    pub perfcount: Option<PerfcountEnable>,
    pub record: Record,
    /// Set if thread trace follows the workgroup: whether that was new.
    pub traced: Option<bool>,
    /// Set if it follows each instruction.
    pub issues: Option<Vec<(u8, Issue)>>,
    pub sample: Option<Sample>,
    pub has_sampled: bool,
}

pub struct Outcome {
    pub(super) slice: TimeSlice,
    pub(super) stop: Stop,
    pub(super) effects: Effects,
    pub(super) instructions: u64,
    pub(super) elapsed: Duration,
}

/// What a slice did that the device has to hear of.
#[derive(Default)]
pub struct Effects {
    pub(super) wrote: bool,
    /// Why each refused page was. A trap handler may meet another after its wave has.
    pub(super) errors: BTreeMap<u64, AccessError>,
    /// The pages that waves have stalled on.
    pub(super) retries: Vec<(u64, Access)>,
    pub(super) messages: Vec<Message>,
    /// Stores to BARs, which are posted when the slice ends.
    pub(super) bar_writes: Vec<PostedWrite>,
}

impl TimeSlice {
    pub fn vmid(&self) -> u8 {
        self.vm.vmid
    }

    pub fn run(mut self, core: &mut Core, memory: &Memory) -> Outcome {
        let mut bus = SliceBus {
            memory,
            vm: self.vm,
            gws: self.gws.as_deref(),
            effects: Effects::default(),
            extents: Default::default(),
        };
        let mut successors = self.relaunch.take();
        let relaunch = |ended: &mut _| successors.as_mut().is_some_and(|next| next.relaunch(ended));
        let (started, before) = (Instant::now(), core.instructions());
        let (workgroup, context, probes) = (&mut self.workgroup, &self.context, &mut self.probes);
        let (placement, pasid) = (*workgroup.placement(), probes.record.pasid);
        core.set_metered(probes.is_metered);
        core.sample = probes.sample;
        let is_traced = probes.issues.is_some();
        let mut observed = |next: Option<&mut dyn Observer>| match (&mut probes.issues, next) {
            (None, Some(checker)) => {
                core.run_observed(workgroup, checker, context, &mut bus, OBSERVED_SLICE)
            }
            (issues, next) => {
                let (issues, next) = (issues.get_or_insert_default(), next.map(|next| next as _));
                core.run_observed(
                    workgroup,
                    &mut Tracer { issues, next },
                    context,
                    &mut bus,
                    OBSERVED_SLICE,
                )
            }
        };
        let checked = self.check.take().and_then(|(checker, dispatch)| {
            let (inspector, mut checker) = (
                Inspector {
                    memory,
                    vm: self.vm,
                },
                checker.lock(),
            );
            (checker.session(pasid, &inspector))
                .watch(dispatch, &placement, |checker| observed(Some(checker)))
        });
        let stop = (checked.or_else(|| is_traced.then(|| observed(None))))
            .unwrap_or_else(|| core.run_series(workgroup, relaunch, context, &mut bus, SLICE));
        probes.has_sampled = core.sample.take().is_none() && probes.sample.is_some();
        probes.record.fill(core.meter());
        Outcome {
            effects: bus.effects,
            slice: self,
            stop,
            instructions: core.instructions() - before,
            elapsed: started.elapsed(),
        }
    }
}

struct SliceBus<'a> {
    memory: &'a Memory,
    vm: VmContext,
    gws: Option<&'a Gws>,
    effects: Effects,
    /// For each kind of access, recent extents and their addresses. They spare the hub's lock.
    extents: [[Option<(u64, HostSlice)>; EXTENTS]; 3],
}

impl SliceBus<'_> {
    fn locate_page(&mut self, page: u64, access: Access) -> Result<Option<HostPage>, AccessError> {
        // Buffers are often a power of two apart, so the low bits alone would collide.
        let hash = ((page >> LARGE_SHIFT) as u32).wrapping_mul(0x9e37_79b9);
        let slot = &mut self.extents[access as usize][(hash as usize * EXTENTS) >> u32::BITS];
        let within = |(start, extent): (u64, HostSlice)| extent.page(page.checked_sub(start)?);
        if slot.and_then(within).is_none() {
            let mut translator = self.memory.translator(self.vm);
            *slot = match translator.locate_extent(page, access)? {
                Target::Memory(extent) => Some((page, extent)),
                Target::Bar(..) => None,
            };
        }
        Ok(slot.and_then(within))
    }
}

impl Bus for SliceBus<'_> {
    fn translate(&mut self, page: u64, access: Access) -> Page {
        match self.locate_page(page, access) {
            Ok(Some(memory)) => {
                self.effects.wrote |= access == Access::Write;
                Page::Memory(memory)
            }
            Ok(None) => Page::Device,
            Err(AccessError::Retry(_)) => {
                let retries = &mut self.effects.retries;
                if retries.iter().all(|&(known, _)| known != page) {
                    retries.push((page, access));
                }
                Page::Retry
            }
            Err(error) => {
                self.effects.errors.insert(page, error);
                Page::Fault
            }
        }
    }

    /// Doorbells and the HDP page, all that drivers map, read as zero.
    fn read_device(&mut self, _address: u64, data: &mut [u8]) {
        data.fill(0);
    }

    fn write_device(&mut self, address: u64, data: &[u8]) {
        let target = self
            .memory
            .locate(self.vm, address, data.len(), Access::Write);
        if let Ok(Target::Bar(to)) = target {
            self.effects.bar_writes.push(PostedWrite {
                to,
                data: data.into(),
            });
        }
    }

    fn interrupt(&mut self, message: Message) {
        self.effects.messages.push(message);
    }

    fn clock(&mut self) -> u64 {
        self.memory.shape.chip.clock()
    }

    fn shader_clock(&mut self) -> u64 {
        let chip = self.memory.shape.chip;
        chip.clock() * u64::from(chip.engine_clock_mhz / chip.clock_mhz)
    }

    fn is_vram(&self, host: *const u8) -> bool {
        self.memory.vram().contains(host)
    }

    fn gws(&mut self) -> Option<&Gws> {
        self.gws
    }
}
