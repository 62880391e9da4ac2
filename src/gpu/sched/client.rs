// SPDX-License-Identifier: GPL-2.0

//! One process on one GPU, as the scheduler knows it.

use core::ops::Range;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed, Release},
        barrier::smp_mb,
        Arc, SpinLock,
    },
};

use super::{activity::Activity, EvictionTrigger, QueueType, Scheduler};
use crate::{
    gpu::smi::SmiEvent,
    hw::{chip, nbio},
    log::reject,
    logic::ids::IdSet,
    sys::{pid::ThreadGroup, task::Identity, trace},
    usage,
};

/// The doorbell ranges. The first is the driver's.
const RANGES: u32 = nbio::DOORBELL_BAR_SIZE as u32 / nbio::PROCESS_DOORBELLS_SIZE;
static_assert!(RANGES == 256);

/// The numbers that tell clients apart.
pub(super) struct Ids {
    ranges: IdSet<4>,
    generations: [u8; RANGES as usize],
}

impl Ids {
    pub(super) fn new() -> Self {
        Self {
            ranges: IdSet::EMPTY,
            generations: [0; RANGES as usize],
        }
    }

    /// A doorbell range and a PASID. The PASID differs from those of the range's last 255 holders,
    /// so that an interrupt left by one of them finds nobody.
    fn claim(&mut self) -> Option<(u8, u16)> {
        let index = u8::try_from(self.ranges.claim(1..RANGES)?).ok()?;
        let generation = self.generations.get_mut(usize::from(index))?;
        *generation = generation.wrapping_add(1);
        Some((index, u16::from_le_bytes([index, *generation])))
    }
}

/// Gives a doorbell range back when dropped.
struct Lease(Arc<Scheduler>, u8);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.ids.lock().ranges.remove(self.1.into());
    }
}

/// One process on one GPU. It is dropped where sleeping is allowed.
#[pin_data]
pub(crate) struct Client {
    pub(super) scheduler: Arc<Scheduler>,
    pub(crate) owner: Identity,
    pub(crate) group: ThreadGroup,
    pub(super) activity: Activity,
    /// Its doorbell range, which is also its number in the planner.
    pub(super) index: u8,
    pasid: u16,
    page_table: Atomic<u64>,
    halted: AtomicFlag,
    queue_was_reset: AtomicFlag,
    // These four change only under the scheduler's lock.
    on_hardware: AtomicFlag,
    pauses: Atomic<u32>,
    gws_first: Atomic<u32>,
    gws_count: Atomic<u32>,
    #[pin]
    doorbell_slots: SpinLock<IdSet<16>>,
    _lease: Lease,
    _counted: usage::Counted,
}

impl Client {
    /// Registers the calling process.
    pub(crate) fn new(scheduler: &Arc<Scheduler>) -> Result<Arc<Self>> {
        let ids = scheduler.ids.lock().claim();
        let (index, pasid) =
            ids.ok_or_else(|| reject!(ENOMEM, "a GPU serves at most {} processes", RANGES - 1))?;
        let lease = Lease(scheduler.clone(), index);
        let client = pin_init!(Self {
            scheduler: scheduler.clone(),
            owner: Identity::current(),
            group: ThreadGroup::current(),
            activity: Activity::new(),
            index,
            pasid,
            page_table: Atomic::new(0),
            halted: AtomicFlag::new(false),
            queue_was_reset: AtomicFlag::new(false),
            on_hardware: AtomicFlag::new(false),
            pauses: Atomic::new(0),
            gws_first: Atomic::new(0),
            gws_count: Atomic::new(0),
            doorbell_slots <- new_spinlock!(IdSet::EMPTY),
            _lease: lease,
            _counted: usage::CLIENTS.count(1),
        });
        Arc::pin_init(client, GFP_KERNEL)
    }

    /// The number that the client's interrupts carry.
    pub(crate) fn pasid(&self) -> u16 {
        self.pasid
    }

    /// The byte of the doorbell BAR at which the client's range starts.
    pub(crate) fn doorbell_offset(&self) -> u64 {
        u64::from(self.index) * u64::from(nbio::PROCESS_DOORBELLS_SIZE)
    }

    /// Sets the directory entry of the root page table, before the first queue is made.
    pub(crate) fn set_page_table(&self, root: u64) {
        self.page_table.store(root, Release);
    }

    /// Makes the hardware see every change made so far to the client's page tables.
    pub(crate) fn flush_tlb(&self) {
        // Pairs with `set_on_hardware`: either this sees the VMID, or the invalidation that comes
        // with the VMID follows the caller's changes.
        smp_mb(Full);
        if self.on_hardware.load(Relaxed) {
            self.scheduler.state.lock().flush_tlb(self);
        }
    }

    /// Keeps the client's queues off the hardware, with their waves saved, while the result lives.
    /// It never allocates, so MMU notifiers may call it.
    pub(crate) fn pause(self: &Arc<Self>) -> PauseGuard {
        self.pause_for(None)
    }

    /// As [`Self::pause`], because memory moves. This is what user space knows as an eviction.
    pub(crate) fn evict(self: &Arc<Self>, cause: EvictionTrigger) -> PauseGuard {
        self.pause_for(Some(cause))
    }

    fn pause_for(self: &Arc<Self>, cause: Option<EvictionTrigger>) -> PauseGuard {
        let mut state = self.scheduler.state.lock();
        if let Some(cause) = cause.filter(|&cause| self.activity.begin_move(cause)) {
            self.announce(SmiEvent::Eviction(cause.trigger()));
        }
        if self.pauses.fetch_add(1, Relaxed) == 0 {
            trace::evict(state.hardware.gpu_id, self.owner.pid);
        }
        state.reconcile(self.keys());
        PauseGuard(self.clone(), cause)
    }

    /// Reports an SMI event of this process. Any context may call this.
    pub(crate) fn announce(&self, event: SmiEvent) {
        (self.scheduler.hardware.smi).announce(event, &self.group, &self.owner);
    }

    /// Stops the client's queues for good, soon. Any context may call this.
    pub(crate) fn halt(&self) {
        if !self.halted.xchg(true, Full) {
            self.scheduler.halt_work.run_now();
        }
    }

    /// Stops the client's queues for good, all in one go, and waits for that.
    pub(crate) fn halt_and_wait(&self) {
        self.halted.store(true, Relaxed);
        let has_queues = !self.doorbell_slots.lock().is_empty();
        if has_queues {
            self.scheduler.state.lock().reconcile(self.keys());
        }
    }

    /// Whether any of the client's queues has packets that it would run if it were not paused.
    pub(crate) fn has_work(&self) -> bool {
        let state = self.scheduler.state.lock();
        let mut own = state
            .queues
            .iter()
            .filter(|(key, _)| self.keys().contains(key));
        own.any(|(_, queue)| queue.settings.enabled && !queue.is_finished() && queue.has_packets())
    }

    /// Whether the client has been stopped for good.
    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }

    /// Whether a queue of the client has been reset since the last call.
    pub(crate) fn take_queue_reset(&self) -> bool {
        self.queue_was_reset.xchg(false, Relaxed)
    }

    /// Grants the client `count` global wave sync resources, which its shaders number from zero.
    /// They are its own, so they keep their state while it is preempted.
    pub(crate) fn claim_gws(self: &Arc<Self>, count: u32) -> Result<GwsAllocation> {
        let _rebind = self.pause();
        let mut state = self.scheduler.state.lock();
        if !self.gws().is_empty() {
            return Err(EBUSY);
        }
        let first = state
            .gws
            .claim_run(count, chip::GWS_RESOURCES)
            .ok_or(ENOMEM)?;
        self.gws_first.store(first, Relaxed);
        self.gws_count.store(count, Relaxed);
        Ok(GwsAllocation(self.clone()))
    }

    pub(super) fn gws(&self) -> Range<u32> {
        let first = self.gws_first.load(Relaxed);
        first..first + self.gws_count.load(Relaxed)
    }

    pub(super) fn page_table(&self) -> u64 {
        self.page_table.load(Acquire)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pauses.load(Relaxed) > 0
    }

    pub(super) fn note_queue_reset(&self) {
        self.queue_was_reset.store(true, Relaxed);
    }

    pub(super) fn set_on_hardware(&self, on_hardware: bool) {
        self.on_hardware.xchg(on_hardware, Full);
    }

    /// Takes a doorbell slot that reaches `engine`, and tells which SDMA engine that is, if any.
    pub(super) fn claim_doorbell(&self, engine: &QueueType) -> Option<(u32, u32)> {
        let mut slots = self.doorbell_slots.lock();
        let &QueueType::Sdma(wanted) = engine else {
            return Some((slots.claim(nbio::compute_doorbell_slots())?, 0));
        };
        (0..chip::SDMA_SLOTS)
            .flat_map(|nth| (0..chip::SDMA_ENGINES).map(move |engine| (nth, engine)))
            .filter(|&(_, engine)| wanted.is_none_or(|wanted| wanted == engine))
            .map(|(nth, engine)| (nbio::sdma_doorbell_slot(engine, nth), engine))
            .find(|&(slot, _)| slots.insert(slot))
    }

    pub(super) fn release_doorbell(&self, slot: u32) {
        self.doorbell_slots.lock().remove(slot);
    }

    /// The keys that the client's queues can have.
    fn keys(&self) -> Range<u32> {
        let range = u32::from(self.index);
        nbio::doorbell(range, 0).0..nbio::doorbell(range + 1, 0).0
    }
}

/// Keeps a client's queues off the hardware. Pauses nest.
pub(crate) struct PauseGuard(Arc<Client>, Option<EvictionTrigger>);

impl Drop for PauseGuard {
    fn drop(&mut self) {
        let mut state = self.0.scheduler.state.lock();
        if self.1.is_some_and(|cause| self.0.activity.end_move(cause)) {
            self.0.announce(SmiEvent::Restore);
        }
        if self.0.pauses.fetch_sub(1, Relaxed) == 1 {
            trace::restore(state.hardware.gpu_id, self.0.owner.pid);
        }
        state.reconcile(self.0.keys());
    }
}

/// A client's global wave sync resources.
pub(crate) struct GwsAllocation(Arc<Client>);

impl Drop for GwsAllocation {
    fn drop(&mut self) {
        let _rebind = self.0.pause();
        let mut state = self.0.scheduler.state.lock();
        self.0.gws().for_each(|resource| state.gws.remove(resource));
        self.0.gws_count.store(0, Relaxed);
    }
}
