// SPDX-License-Identifier: GPL-2.0

//! An active compute queue, from its first turn to its dequeue.

use super::cp::Slot;
use super::dispatch::Dispatch;
use super::indirect::IndirectBuffer;
use super::sh::ShRegisters;
use super::twins::Twins;
use super::waves::{Completion, Waves};
use crate::bits::{pair, split};
use crate::fabric::instruments::journal::{Origin, Step};
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use crate::report::report;
use std::sync::Arc;
use vgpu_shader::Gws;

pub const DWORDS_PER_AQL_PACKET: u64 = 16;

/// Four of the MQD's reserved dwords. The image of CP_HQD_IB_CONTROL will not do, as amdkfd
/// overwrites it whenever a queue is updated.
const MQD_INDIRECT: u64 = 4 * 256;
/// Three more, after those.
const MQD_PROGRESS: u64 = MQD_INDIRECT + 16;
/// The last of the MQD's reserved dwords.
const MQD_GWS: u64 = 4 * (512 - Gws::WORDS as u64);

/// What a queue takes from its slot's registers as it starts.
pub(super) struct Setup {
    pub slot: Slot,
    pub activation: u64,
    pub vm: VmContext,
    pub aql: bool,
    pub ring: (u64, u64),
    pub rptr: u64,
    pub doorbell: u32,
    /// Zero for a queue that was loaded by registers alone.
    pub mqd: u64,
    pub has_gws: bool,
}

/// What PM4 packets leave for a later turn.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// What the last ATOMIC_MEM found.
    pub atomic_result: u64,
    /// By the DMA_DATA that has yet to end.
    pub bytes_copied: u32,
}

/// Its slot lends it to the firmware for each turn, which works on the public fields.
pub struct Queue {
    pub slot: Slot,
    pub vm: VmContext,
    pub aql: bool,
    /// The ring's address, and its size in dwords.
    pub ring: (u64, u64),
    /// The first packet not yet started, in dwords. For PM4 only its place in the ring matters.
    pub rptr: u64,
    /// The index of the first AQL packet not yet retired.
    pub read_index: u64,
    pub indirect: Option<IndirectBuffer>,
    pub progress: Progress,
    pub sh: ShRegisters,
    pub waves: Waves,
    /// Set for an AQL queue that runs in several XCCs.
    pub twins: Option<Twins>,
    /// It is a PM4 queue that another XCC runs.
    stands_by: bool,
    /// Where they run. On a ring of the driver's, that is in the VMID of the buffer that began them.
    wave_vm: VmContext,
    gws: Option<Arc<Gws>>,
    activation: u64,
    doorbell: u32,
}

impl Queue {
    /// Reads what [`Self::store`] left in the MQD. `cwsr_bytes` is the room for saved workgroups.
    pub(super) fn load(
        fabric: &mut Fabric,
        setup: &Setup,
        cwsr_bytes: usize,
    ) -> Result<Self, Stall> {
        let (seed, shape) = (fabric.instruments.seed, fabric.shape);
        let twins = Twins::load(fabric, setup.slot.xcc, setup.mqd, setup.aql)?;
        if twins.is_some() && setup.aql && cwsr_bytes == 0 {
            report!("a queue cannot run in several XCCs without a context save area");
            return Err(Stall::BadPacket);
        }
        let mut read = |offset, dwords| match setup.mqd {
            0 => Ok(vec![0; dwords]),
            mqd => fabric.read_dwords(VmContext::KERNEL, mqd + offset, dwords),
        };
        let progress = read(MQD_PROGRESS, 3)?;
        Ok(Self {
            progress: Progress {
                atomic_result: pair(&progress, 0),
                bytes_copied: progress[2],
            },
            slot: setup.slot,
            vm: setup.vm,
            aql: setup.aql,
            ring: setup.ring,
            rptr: setup.rptr,
            read_index: 0,
            sh: ShRegisters::new(read(0, ShRegisters::MQD_DWORDS)?, shape),
            indirect: IndirectBuffer::restore(&read(MQD_INDIRECT, 4)?, setup.vm),
            gws: match setup.has_gws && setup.mqd != 0 {
                true => Some(Arc::new(Gws::restore(&read(MQD_GWS, Gws::WORDS)?))),
                false => None,
            },
            waves: Waves::new(shape, cwsr_bytes, seed),
            twins: twins.filter(|_| setup.aql),
            stands_by: twins.is_some_and(|it| !setup.aql && it.target != u32::from(setup.slot.xcc)),
            wave_vm: setup.vm,
            activation: setup.activation,
            doorbell: setup.doorbell,
        })
    }

    /// Puts all but the waves into the MQD.
    pub(super) fn store(&self, fabric: &mut Fabric, mqd: u64) -> Result<(), Stall> {
        if let Some(twins) = self.twins.filter(|_| !self.follows()) {
            twins.update(fabric, |ledger| ledger.is_open = 0)?;
        }
        let mut write = |offset, words: &[u32]| match mqd {
            0 => Ok(()),
            _ => fabric.write_dwords(VmContext::KERNEL, mqd + offset, words),
        };
        if let Some(image) = self.sh.changed_image() {
            write(0, image)?;
        }
        if let Some(gws) = &self.gws {
            write(MQD_GWS, &gws.save())?;
        }
        let [low, high] = split(self.progress.atomic_result);
        write(MQD_PROGRESS, &[low, high, self.progress.bytes_copied])?;
        write(
            MQD_INDIRECT,
            &self.indirect.map_or([0; 4], IndirectBuffer::save),
        )
    }

    /// Whether it only does a share of what its twin in the first XCC starts.
    pub fn follows(&self) -> bool {
        self.twins.is_some() && self.slot.xcc != 0
    }

    /// Names it, whichever slot it is in.
    pub fn doorbell(&self) -> u32 {
        self.doorbell
    }

    pub(super) fn activation(&self) -> u64 {
        self.activation
    }

    /// Its global wave sync resources, if its VMID has been given any.
    pub(super) fn gws(&self) -> Option<Arc<Gws>> {
        self.gws.clone()
    }

    /// The dwords that have been submitted and not started.
    pub fn available(&self, wptr: u64) -> u64 {
        if self.aql {
            wptr.saturating_sub(self.rptr)
        } else if self.stands_by {
            0
        } else {
            wptr.wrapping_sub(self.rptr) % self.ring.1
        }
    }

    pub(super) fn is_idle(&self, wptr: u64) -> bool {
        self.available(wptr) == 0 && self.indirect.is_none() && self.waves.in_flight().is_empty()
    }

    /// Fails until everything that the queue has started has retired.
    pub fn wait_for_idle(&self) -> Result<(), Stall> {
        let idle = self.waves.in_flight().is_empty();
        idle.then_some(()).ok_or(Stall::Sleep)
    }

    pub(super) fn wave_vm(&self) -> VmContext {
        self.wave_vm
    }

    /// Has later dispatches run in `vm`, once the earlier ones have ended.
    pub fn set_wave_vm(&mut self, vm: VmContext) -> Result<(), Stall> {
        if vm != self.wave_vm {
            self.wait_for_idle()?;
            // Saved waves come back in the queue's own address space.
            (!self.waves.can_be_saved())
                .then_some(())
                .ok_or(Stall::BadPacket)?;
            self.wave_vm = vm;
        }
        Ok(())
    }

    /// The index of the first AQL packet not yet started.
    pub fn next_index(&self) -> u64 {
        self.rptr / DWORDS_PER_AQL_PACKET
    }

    pub fn begin_dispatch(
        &mut self,
        fabric: &mut Fabric,
        dispatch: Dispatch,
        private_bytes: u32,
        completion: Option<Completion>,
    ) {
        if self.sh.cu_mask() == 0 {
            report!("a dispatch cannot start: the CU mask of its queue is empty");
        }
        fabric.counters().dispatches += 1;
        let pasid = fabric.ih.pasid(self.wave_vm);
        let (profiler, guest) = fabric.profiler(self.wave_vm);
        profiler.count_dispatch(guest, pasid, &dispatch.program, private_bytes);
        let step = Step::Dispatch {
            code: dispatch.program.entry,
            workgroups: dispatch.grid.workgroups(),
        };
        self.log(fabric, self.next_index(), step);
        self.waves.begin(Some(dispatch), completion);
    }

    /// Tells the journal. `index` counts for an AQL queue alone.
    pub fn log(&self, fabric: &mut Fabric, index: u64, step: Step) {
        let origin = Origin {
            vm: self.wave_vm,
            doorbell: self.doorbell,
            packet: self.aql.then_some(index),
        };
        fabric.log_step(origin, step);
    }
}
