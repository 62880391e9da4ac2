// SPDX-License-Identifier: GPL-2.0

//! The registers that a profiler programs from its own queue: counters, thread trace and SPM.
//!
//! Silicon has one set. The model has one for each process, so that profilers neither disturb nor
//! see each other. The driver decides the exceptions, by a VMID's SQ_PERFCOUNTER_CTRL and by a
//! queue's COMPUTE_PERFCOUNT_ENABLE.

mod counters;
mod events;
mod spm;
pub mod sqtt;

use crate::bits::Bits;
use crate::chip::regs::*;
use crate::chip::{Shape, VMIDS};
use crate::fabric::instruments::record::Record;
use crate::fabric::memory::VmContext;
use crate::fabric::Fabric;
use counters::Counters;
use spm::{Ring, Spm};
use sqtt::ThreadTrace;
use std::collections::BTreeMap;
use std::ops::Range;

/// No driver says that a process has ended, so beyond these the set that was used least recently goes.
const MAX_SETS: usize = 1024;
/// Each block's counters, and then what selects their events.
const VALUES: Range<u32> = CPG_PERFCOUNTER1_LO..CPG_PERFCOUNTER1_SELECT;
const SELECTS: Range<u32> = CPG_PERFCOUNTER1_SELECT..MC_VM_L2_PERFCOUNTER0_CFG + 0x10;
const RING: Range<u32> = RLC_SPM_PERFMON_RING_BASE_LO..RLC_SPM_PERFMON_RING_SIZE + 1;

/// GRBM_GFX_INDEX: which of a block's instances an access is for.
#[derive(Clone, Copy)]
struct GfxIndex(u32);

impl GfxIndex {
    const BROADCAST: Self = Self(7 << 29);

    fn engine(self) -> u32 {
        self.0.bits(23, 16)
    }

    fn instance(self) -> u32 {
        self.0.bits(7, 0)
    }

    /// Those that a write reaches.
    fn engines(self, shape: Shape) -> impl Iterator<Item = u32> {
        (0..shape.engines()).filter(move |&engine| self.0.bit(31) || engine == self.engine())
    }

    fn instances(self, count: u32) -> impl Iterator<Item = u32> {
        (0..count).filter(move |&instance| self.0.bit(30) || instance == self.instance())
    }
}

/// The registers of one process.
struct Set {
    index: GfxIndex,
    counters: Counters,
    trace: ThreadTrace,
    spm: Spm,
    last_used: u64,
}

/// Who has let a queue's waves be counted.
#[derive(Clone, Copy, Default)]
pub struct PerfcountEnable {
    /// Its own packets, for their process.
    pub by_queue: bool,
    /// Its MQD, for each process whose VMID may see others.
    pub by_driver: bool,
}

#[derive(Default)]
pub struct Perfmon {
    /// By PASID.
    sets: BTreeMap<u16, Set>,
    /// A bit for each VMID that sees itself alone.
    confined: u16,
    ring: Ring,
    accesses: u64,
}

impl Perfmon {
    /// Whether the driver's writes to `index` come here.
    pub fn is_drivers(index: u32) -> bool {
        RING.contains(&index)
            || matches!(
                index,
                SQ_PERFCOUNTER_CTRL | CP_PERFMON_CNTL | RLC_SPM_MC_CNTL
            )
    }

    /// A write of the driver's, while GRBM_GFX_CNTL selects `vm`.
    pub fn configure(&mut self, fabric: &Fabric, vm: VmContext, index: u32, value: u32) {
        match index {
            SQ_PERFCOUNTER_CTRL => {
                let sees_all = value.bits(31, 16).count_ones() == VMIDS as u32;
                self.confined = u32::from(self.confined).with_bit(vm.vmid.into(), !sees_all) as u16;
            }
            CP_PERFMON_CNTL => drop(self.sets.remove(&fabric.ih.pasid(vm))),
            _ => self.ring.write(index, value),
        }
    }

    fn set(&mut self, pasid: u16) -> &mut Set {
        if self.sets.len() == MAX_SETS && !self.sets.contains_key(&pasid) {
            let oldest = self.sets.values().map(|set| set.last_used).min();
            self.sets.retain(|_, set| Some(set.last_used) != oldest);
        }
        let set = self.sets.entry(pasid).or_insert_with(|| Set {
            index: GfxIndex::BROADCAST,
            counters: Counters::default(),
            trace: ThreadTrace::default(),
            spm: Spm::default(),
            last_used: 0,
        });
        self.accesses += 1;
        set.last_used = self.accesses;
        set
    }

    /// A read by a process's packet, if it is allowed.
    pub fn read(&mut self, fabric: &Fabric, vm: VmContext, index: u32) -> Option<u32> {
        let sees_others = !u32::from(self.confined).bit(vm.vmid.into());
        let set = self.set(fabric.ih.pasid(vm));
        match index {
            _ if VALUES.contains(&index) => Some(set.counters.read(set.index, index, sees_others)),
            _ if sqtt::REGISTERS.contains(&index) => Some(set.trace.read(set.index, index)),
            _ => None,
        }
    }

    /// Likewise a write.
    pub fn write(&mut self, fabric: &Fabric, vm: VmContext, index: u32, value: u32) -> Option<()> {
        let set = self.set(fabric.ih.pasid(vm));
        match index {
            GRBM_GFX_INDEX => set.index = GfxIndex(value),
            CP_PERFMON_CNTL => {
                set.spm.set_state(fabric.shape, value.bits(7, 4))?;
                set.counters.set_state(value.bits(3, 0));
            }
            _ if RING.contains(&index) => return None,
            _ if spm::REGISTERS.contains(&index) => set.spm.write(index, value),
            _ if SELECTS.contains(&index) => {
                set.counters.select(fabric.shape, set.index, index, value)
            }
            // Some blocks are cleared this way, and the model has none of those.
            _ if VALUES.contains(&index) => {}
            _ if sqtt::REGISTERS.contains(&index) => {
                set.trace.write(fabric, vm, set.index, index, value)
            }
            _ => return None,
        }
        Some(())
    }

    /// Whether any counter would count a wave of this queue.
    pub fn counts(&self, pasid: u16, enable: PerfcountEnable) -> bool {
        let is_running = |set: &Set| set.counters.is_running || set.spm.is_running;
        (enable.by_queue && self.sets.get(&pasid).is_some_and(is_running))
            || (enable.by_driver && self.sets.values().any(is_running))
    }

    /// The thread trace of a process, if that is on.
    pub fn trace(&mut self, pasid: u16) -> Option<&mut ThreadTrace> {
        Some(&mut self.sets.get_mut(&pasid)?.trace).filter(|trace| trace.is_on())
    }

    /// Counts what the waves of a queue in `vm` have done.
    pub fn count(
        &mut self,
        fabric: &Fabric,
        vm: VmContext,
        enable: PerfcountEnable,
        record: &Record,
    ) {
        for (&pasid, set) in &mut self.sets {
            let is_own = pasid == record.pasid;
            if enable.by_driver || (enable.by_queue && is_own) {
                set.counters.count(vm.vmid, record, is_own);
                if is_own && set.spm.is_running && self.ring.serves(vm) {
                    let sample = set
                        .spm
                        .sample(&set.counters, vm.vmid, record, fabric.clock());
                    self.ring.append(fabric, &sample);
                }
            }
        }
    }
}
