// SPDX-License-Identifier: GPL-2.0

//! What joins the engines to memory and to the host: the hubs, DMA and the interrupt ring.

pub mod budget;
mod dma;
mod hdp;
pub mod ih;
pub mod inject;
pub mod instruments;
pub mod irq;
pub mod memory;
pub mod pci;
pub mod retry_cam;

use crate::bits::Bits;
use crate::chip::{Shape, MAX_XCCS};
use crate::report::report;
use budget::{Activity, Turn, PACKETS_PER_TURN};
use ih::{Ih, IvEntry};
use instruments::counters::Counters;
use instruments::incidents::Scene;
use instruments::inspector::Inspector;
use instruments::journal::{Origin, Step};
use instruments::profiler::Profiler;
use instruments::Instruments;
use memory::{BarAddress, HubId, Invalidation, Memory, VmContext};
use retry_cam::RetryCam;
use std::sync::Arc;
use vgpu_check::Session;
use vgpu_shader::{Incident, Stop};

/// Why a queue cannot finish its packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It has to wait for more packets or for its own waves. Either will wake it.
    Sleep,
    /// It has to wait for a value in memory or in a register, or for the driver to map a page.
    Poll,
    /// An access failed, and the fault has been raised.
    Fault,
    /// The packet is unknown, malformed or not allowed.
    BadPacket,
}

/// A store by the device to a BAR, on its way there.
pub struct PostedWrite {
    pub to: BarAddress,
    pub data: Vec<u8>,
}

/// All that an engine is handed besides its own state.
pub struct Fabric {
    pub shape: Shape,
    pub ih: Ih,
    pub retry_cam: RetryCam,
    pub instruments: Instruments,
    /// For each XCC, the CP_MEn_PIPEm_INT_CNTL of both micro engines.
    pub pipe_interrupts: [[u32; 8]; MAX_XCCS],
    /// What the queue that has its turn has done so far.
    pub turn: Turn,
    memory: Arc<Memory>,
    hdp: hdp::HeldStores,
    posted: Vec<PostedWrite>,
    code_epoch: u64,
    may_retry: bool,
}

impl Fabric {
    pub fn new(memory: Arc<Memory>, instruments: Instruments) -> Self {
        Self {
            shape: memory.shape,
            ih: Ih::new(memory.clone()),
            retry_cam: RetryCam::default(),
            instruments,
            pipe_interrupts: Default::default(),
            turn: Turn::default(),
            memory,
            hdp: Default::default(),
            posted: Vec::new(),
            code_epoch: 0,
            may_retry: true,
        }
    }

    /// Loses VRAM and every register. The instruments stay.
    pub fn reset(&mut self) {
        self.memory.reset();
        self.ih.reset();
        self.retry_cam = RetryCam::default();
        self.pipe_interrupts = Default::default();
        self.hdp.clear();
        self.posted.clear();
        self.invalidate_code();
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn xccs(&self) -> std::ops::Range<u8> {
        0..self.shape.xccs as u8
    }

    /// The timestamp counter.
    pub fn clock(&self) -> u64 {
        self.shape.chip.clock()
    }

    pub fn counters(&mut self) -> &mut Counters {
        &mut self.instruments.counters
    }

    pub fn interrupt(&mut self, entry: IvEntry) {
        let words = self.ih.encode(&entry, self.ih.pasid(entry.vm));
        self.ih.post(&mut self.instruments, [words]);
    }

    /// An interrupt of the command processor, which is lost unless its pipe has it enabled.
    pub fn interrupt_from_pipe(&mut self, entry: IvEntry) {
        const OPCODE_ERROR: u32 = 24;
        const TIME_STAMP: u32 = 26;
        let enable = if entry.source == ih::source::BAD_OPCODE {
            OPCODE_ERROR
        } else {
            TIME_STAMP
        };
        // The first four pipes are those of the graphics ring.
        let pipe = usize::from(entry.ring & 0xf).checked_sub(4);
        let enables = &self.pipe_interrupts[usize::from(entry.vm.xcc())];
        if pipe.is_none_or(|pipe| enables[pipe].bit(enable)) {
            self.interrupt(entry);
        } else {
            report!("an interrupt is lost: its pipe's CPC_INT_CNTL has not enabled it");
        }
    }

    pub fn post_write(&mut self, write: PostedWrite) {
        let BarAddress { peer, bar, offset } = write.to;
        match peer {
            Some(peer) => self.memory.post_to_peer(peer, bar, offset, &write.data),
            None => self.posted.push(write),
        }
    }

    /// The writes that the register bus has yet to deliver, oldest first.
    pub fn take_posted_writes(&mut self) -> Vec<PostedWrite> {
        std::mem::take(&mut self.posted)
    }

    /// Changes whenever the instruction caches are invalidated.
    pub fn code_epoch(&self) -> u64 {
        self.code_epoch
    }

    pub fn invalidate_code(&mut self) {
        self.code_epoch += 1;
    }

    /// Takes a register by its number in GFXHUB.
    pub fn write_hub_register(&mut self, hub: HubId, index: u32, value: u32) {
        let acknowledged = self.memory.hub(hub).write(index, value);
        if let Some(asked) = acknowledged {
            self.finish_invalidation(hub, &asked);
        }
    }

    /// Follows a VMID's SH_MEM_CONFIG. Inferred: it decides for SDMA as it does for waves.
    pub fn disable_retry(&mut self, vm: VmContext, disabled: bool) {
        for hub in [vm.hub, HubId::Mm] {
            self.memory.hub(hub).disable_retry(vm.vmid, disabled);
        }
    }

    pub fn invalidate_tlbs(&mut self, hub: HubId, asked: &Invalidation) {
        self.memory.hub(hub).invalidate(asked);
        self.finish_invalidation(hub, asked);
    }

    /// If it drains, nobody sees the acknowledgement before the running waves have let go, too.
    fn finish_invalidation(&mut self, hub: HubId, asked: &Invalidation) {
        if asked.vmids == 0 {
            return;
        }
        self.counters().tlb_flushes += 1;
        if hub != HubId::Mm {
            // The instruction cache goes by physical addresses, which the cores do not keep.
            self.invalidate_code();
            self.memory
                .quiesce(if asked.drains { asked.vmids } else { 0 });
        }
    }

    /// Counts a queue that leaves the hardware, unless it is the driver's.
    pub fn count_preemption(&mut self, vm: VmContext) {
        if !vm.is_privileged() {
            let pasid = self.ih.pasid(vm);
            self.counters().preemptions.count(pasid);
        }
    }

    /// Adds an entry to the journal, if that is running.
    pub fn log_step(&mut self, origin: Origin, step: Step) {
        let journal = &mut self.instruments.journal;
        if !journal.is_running() {
            return;
        }
        if matches!(step, Step::Dispatch { .. }) {
            // The search for the kernel's name can be long.
            self.turn.end();
        }
        journal.add(&self.memory, self.ih.pasid(origin.vm), origin, step);
    }

    pub fn inspector(&self, vm: VmContext) -> Inspector<'_> {
        let memory = &self.memory;
        Inspector { memory, vm }
    }

    /// The profiler, and its way into `vm`.
    pub fn profiler(&mut self, vm: VmContext) -> (&mut Profiler, Inspector<'_>) {
        let memory = &self.memory;
        (&mut self.instruments.profiler, Inspector { memory, vm })
    }

    /// Has `tell` talk to the checker, if there is one and `vm` is a process's.
    pub fn check<T>(&self, vm: VmContext, tell: impl FnOnce(&mut Session<'_>) -> T) -> Option<T> {
        let checker = self
            .instruments
            .checker
            .as_ref()
            .filter(|_| !vm.is_privileged())?;
        Some(tell(
            &mut checker
                .lock()
                .session(self.ih.pasid(vm), &self.inspector(vm)),
        ))
    }

    /// Notes where a wave of the kernel at `entry` has failed.
    pub fn note_incident(
        &mut self,
        vm: VmContext,
        (entry, workgroup): (u64, [u32; 3]),
        incident: Incident,
        stop: &Stop,
    ) {
        self.instruments.incidents.add(&Scene {
            inspector: Inspector {
                memory: &self.memory,
                vm,
            },
            pasid: self.ih.pasid(vm),
            entry,
            workgroup,
            incident,
            stop,
        });
    }

    /// Lets a queue `step` through its packets until it stalls or its turn is over.
    pub fn run_turn(&mut self, mut step: impl FnMut(&mut Self) -> Result<(), Stall>) -> Activity {
        let mut activity = Activity::Idle;
        for _ in 0..PACKETS_PER_TURN {
            match step(self) {
                Ok(()) if self.turn.is_over() => return Activity::Progress,
                Ok(()) => activity = Activity::Progress,
                Err(Stall::Poll) => return activity.max(Activity::Polling),
                Err(_) => break,
            }
        }
        activity
    }
}
