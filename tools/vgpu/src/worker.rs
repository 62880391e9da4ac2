// SPDX-License-Identifier: GPL-2.0

//! One time slice of a workgroup, which a worker thread runs without the device's lock.

use crate::chip::{self, PAGE_SIZE};
use crate::cp::Ticket;
use crate::memory::{Memory, Miss, Space, Target};
use crate::pci::Bar;
use std::sync::Arc;
use std::time::{Duration, Instant};
use vgpu_shader::{Access, Bus, Context, Core, Gws, Page, Stop, Workgroup};

/// Wave instructions in a slice. Preemption and TLB flushes wait for this long at most.
const SLICE: u32 = 20_000;

pub struct Job {
    pub ticket: Ticket,
    pub space: Space,
    pub context: Context,
    pub workgroup: Workgroup,
    pub gws: Option<Arc<Gws>>,
}

pub struct Outcome {
    pub job: Job,
    pub stop: Stop,
    pub effects: Effects,
    pub instructions: u64,
    pub elapsed: Duration,
}

/// What a slice did that the device has to hear of.
#[derive(Default)]
pub struct Effects {
    pub wrote: bool,
    /// Why the last refused translation failed.
    pub miss: Option<Miss>,
    /// Stores to the device's own BARs, which are posted when the slice ends.
    pub bar_writes: Vec<(Bar, u64, Vec<u8>)>,
}

impl Job {
    pub fn run(mut self, core: &mut Core, memory: &Memory) -> Outcome {
        let mut bus = SliceBus {
            memory,
            space: self.space,
            gws: self.gws.as_deref(),
            effects: Effects::default(),
        };
        let (started, before) = (Instant::now(), core.instructions());
        let stop = core.run(&mut self.workgroup, &self.context, &mut bus, SLICE);
        Outcome {
            effects: bus.effects,
            job: self,
            stop,
            instructions: core.instructions() - before,
            elapsed: started.elapsed(),
        }
    }
}

struct SliceBus<'a> {
    memory: &'a Memory,
    space: Space,
    gws: Option<&'a Gws>,
    effects: Effects,
}

impl Bus for SliceBus<'_> {
    fn translate(&mut self, page: u64, access: Access) -> Page {
        match self
            .memory
            .locate(self.space, page, PAGE_SIZE as usize, access)
        {
            Ok(Target::Memory(memory)) => {
                self.effects.wrote |= access == Access::Write;
                memory.page().map_or(Page::Fault, Page::Memory)
            }
            Ok(Target::Bar(..)) => Page::Device,
            Err(miss) => {
                self.effects.miss = Some(miss);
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
            .locate(self.space, address, data.len(), Access::Write);
        if let Ok(Target::Bar(bar, offset)) = target {
            self.effects.bar_writes.push((bar, offset, data.into()));
        }
    }

    fn clock(&mut self) -> u64 {
        chip::clock()
    }

    fn gws(&mut self) -> Option<&Gws> {
        self.gws
    }
}
