// SPDX-License-Identifier: GPL-2.0

//! What a process's GPUs have mapped of its address space, and what an invalidation does to that.

use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
};

use crate::{
    abi::*,
    gpu::{EvictionTrigger, SmiEvent},
    logic::svm::GpuRef,
    mm::{
        manager::MemoryManager,
        segment::Segment,
        tables::Fate,
        tenant::{SharedAttributes, Tenant},
        tracker::Tracker,
        vm::Vm,
    },
    sys::{
        cgroup::GFP_CHARGED,
        mirror::{Cause, Observer},
    },
};

/// One of the process's GPUs, once it has been acquired.
pub(super) struct SvmGpu {
    pub(super) name: GpuRef,
    pub(super) vm: Arc<Vm>,
    pub(super) manager: Arc<MemoryManager>,
    pub(super) tenant: Arc<Tenant>,
}

/// The part of a process's shared virtual memory that its notifier reaches.
pub(super) struct Space {
    pub(super) tracker: Arc<Tracker>,
    /// What the tracker knows all of it by.
    pub(super) key: u64,
    pub(super) attributes: Arc<SharedAttributes>,
    pub(super) gpus: KVec<SetOnce<SvmGpu>>,
}

impl Space {
    pub(super) fn new(tracker: &Arc<Tracker>, count: usize) -> Result<Arc<Self>> {
        let mut gpus = KVec::with_capacity(count, GFP_CHARGED)?;
        (0..count).try_for_each(|_| gpus.push_within_capacity(SetOnce::new()))?;
        let space = Self {
            tracker: tracker.clone(),
            key: tracker.new_key(),
            attributes: SharedAttributes::new()?,
            gpus,
        };
        Ok(Arc::new(space, GFP_CHARGED)?)
    }

    pub(super) fn gpu(&self, index: usize) -> Option<&SvmGpu> {
        self.gpus.get(index)?.as_ref()
    }

    fn all_gpus(&self) -> impl Iterator<Item = &SvmGpu> {
        self.gpus.iter().filter_map(SetOnce::as_ref)
    }

    /// Those that are still bound.
    pub(super) fn gpus(&self) -> impl Iterator<Item = &SvmGpu> {
        (self.all_gpus()).filter(|gpu| gpu.vm.device.check_bound().is_ok())
    }

    /// Tells the tracker how much memory has to stay in RAM, after the attributes have changed.
    pub(super) fn recount(&self) {
        let map = self.attributes.lock();
        (self.tracker).set_shared(if map.xnack { 0 } else { map.reachable() });
    }

    /// Takes the segments in `range` from `gpu`, as far as their `fate` says so. If one is to come
    /// back, the queues stop first, and wait until it has. Returns what has gone without that.
    pub(super) fn withdraw(
        &self,
        gpu: &SvmGpu,
        range: &Range<u64>,
        fate: impl Fn(&Range<u64>, &Segment) -> Fate,
    ) -> Option<Range<u64>> {
        let mut commit = gpu.vm.lock();
        let comes_back =
            |(at, segment): (Range<u64>, &Segment)| fate(&at, segment) == Fate::Restored;
        if !commit.segments().touching(range.clone()).any(comes_back) {
            return commit.remove_segments(range, &fate);
        }
        drop(commit);
        // This pause lasts until the tracker's has begun, so no pass can come in between.
        let _pause = gpu.vm.pause(Some(EvictionTrigger::Svm));
        gpu.vm.lock().remove_segments(range, &fate);
        self.tracker.note(self.key);
        None
    }
}

/// What becomes of a segment whose pages or attributes change.
pub(super) fn replaced(segment: &Segment) -> Fate {
    match segment.mode.always_mapped {
        true => Fate::Restored,
        false => Fate::Removed,
    }
}

impl Observer for Arc<Space> {
    fn prepare(&self, range: Range<u64>, asked: bool) {
        let stops_queues = |gpu: &SvmGpu| {
            let commit = gpu.vm.lock();
            let mut segments = commit.segments().touching(range.clone());
            segments.any(|(_, segment)| segment.mode.always_mapped)
        };
        if self.tracker.has_timeslice() && self.all_gpus().any(stops_queues) {
            self.tracker.await_timeslice(asked);
        }
    }

    fn invalidate(&self, range: Range<u64>, cause: Cause) {
        let trigger = match cause {
            Cause::Unmap => {
                self.attributes.lock().forget(range.clone());
                self.recount();
                KFD_SVM_UNMAP_TRIGGER_UNMAP_FROM_CPU
            }
            Cause::Release => {
                self.tracker.end();
                KFD_SVM_UNMAP_TRIGGER_UNMAP_FROM_CPU
            }
            Cause::Migrate => KFD_SVM_UNMAP_TRIGGER_MMU_NOTIFY_MIGRATE,
            Cause::Other => KFD_SVM_UNMAP_TRIGGER_MMU_NOTIFY,
        };
        let fate = |at: &Range<u64>, segment: &Segment| match cause {
            Cause::Unmap | Cause::Release if range.start <= at.start && at.end <= range.end => {
                Fate::Removed
            }
            _ => replaced(segment),
        };
        for gpu in self.all_gpus() {
            let gone = self.withdraw(gpu, &range, fate);
            if let Some(gone) = gone.filter(|_| cause != Cause::Release) {
                let size = gone.end - gone.start;
                (gpu.tenant).announce(SmiEvent::Unmap(gone.start, size, trigger));
            }
        }
    }
}
