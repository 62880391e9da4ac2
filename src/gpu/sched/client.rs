// SPDX-License-Identifier: GPL-2.0

//! One process on one GPU, as the layers above see it.
//!
//! Nothing here allocates once the client exists, except for [`Client::claim_gws`], so MMU
//! notifiers may flush, pause and evict.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc, UniqueArc,
    },
};

use super::{
    process::{ClientStats, EvictionTrigger, Process},
    Guard, Scheduler, GWS,
};
use crate::{
    gpu::smi::SmiEvent,
    hw::{chip, gfx::GwsRange, gmc, nbio, Bounded, Vmid},
    log::reject,
    quota::Charge,
    sys::{
        clock,
        compat::barrier::smp_mb,
        pid::ThreadGroup,
        task::{Identity, User},
        trace,
    },
    usage,
};

/// One process on one GPU. Dropping it takes the scheduler's lock.
pub(crate) struct Client {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) process: Arc<Process>,
    pub(crate) owner: Identity,
    pub(crate) group: ThreadGroup,
    _charge: Charge,
    _counted: usage::Counted,
}

impl Client {
    /// Registers the calling process.
    pub(crate) fn new(scheduler: &Arc<Scheduler>) -> Result<Arc<Self>> {
        let (owner, user) = (Identity::current(), User::current());
        let charge = scheduler.process_quota.charge(user, 1)?;
        let process = UniqueArc::new_uninit(GFP_KERNEL)?;
        // The quota leaves a range for each charge.
        let (index, pasid) = scheduler.state.lock().processes.claim().ok_or(ENOMEM)?;
        trace::process_open(scheduler.hardware.gpu_id, owner.pid, pasid.into());
        let process = process.write(Process {
            owner,
            user,
            index,
            pasid,
            page_table: Atomic::new(0),
            vmid: Atomic::new(0),
            halted: AtomicFlag::new(false),
            keeps_waves: AtomicFlag::new(false),
        });
        let client = Self {
            scheduler: scheduler.clone(),
            process: process.into(),
            owner,
            group: ThreadGroup::current(),
            _charge: charge,
            _counted: usage::CLIENTS.count(1),
        };
        Ok(Arc::new(client, GFP_KERNEL)?)
    }

    pub(super) fn lock(&self) -> Guard<'_> {
        self.scheduler.state.lock()
    }

    /// The number that the client's interrupts carry.
    pub(crate) fn pasid(&self) -> u16 {
        self.process.pasid
    }

    /// A number below 256 that no other client of the GPU has now.
    pub(crate) fn index(&self) -> u8 {
        self.process.index
    }

    /// The byte of the doorbell BAR at which the client's range starts.
    pub(crate) fn doorbell_offset(&self) -> u64 {
        u64::from(self.process.index) * u64::from(nbio::PROCESS_DOORBELLS_SIZE)
    }

    /// Sets the directory entry of the root page table, before the first queue is made.
    pub(crate) fn set_page_table(&self, root: u64) {
        self.process.page_table.store(root, Relaxed);
    }

    /// Chooses whether its queues wait for a missing page, or fault for good.
    pub(crate) fn set_xnack(self: &Arc<Self>, xnack: bool) {
        // The choice is bound with the VMID.
        let _pause = self.pause();
        self.lock().processes[&self.process].xnack = xnack;
    }

    /// Makes the hardware see every change made so far to the client's page tables.
    pub(crate) fn flush_tlb(&self) {
        // Either this sees the VMID, or the invalidation that comes with the VMID follows the
        // caller's changes. To flush a VMID that has just changed hands does no harm.
        smp_mb(Full);
        let vmid = self.process.vmid.load(Relaxed);
        if let Some(vmid) = Vmid::new(vmid).filter(|_| vmid != 0) {
            let kiq = &self.scheduler.kiq;
            while kiq
                .run(|batch| gmc::invalidate(kiq.hardware.chip, batch, vmid))
                .is_err()
            {
                // Unless the KIQ has moved after all, this resets the device and stops the KIQ.
                self.lock().poll();
            }
        }
    }

    /// Keeps the client's queues off the hardware, with their waves saved, while the result lives.
    pub(crate) fn pause(self: &Arc<Self>) -> PauseGuard {
        self.pause_for(None)
    }

    /// As [`Self::pause`]. With a `trigger` memory moves, which user space knows as an eviction.
    pub(crate) fn pause_for(self: &Arc<Self>, trigger: Option<EvictionTrigger>) -> PauseGuard {
        let mut state = self.lock();
        let own = &mut state.processes[&self.process];
        if let Some(trigger) = trigger.filter(|&trigger| own.add_eviction(trigger, 1)) {
            self.announce(SmiEvent::Eviction(trigger as u32));
        }
        own.pauses += 1;
        if own.pauses == 1 {
            trace::evict(self.scheduler.hardware.gpu_id, self.owner.pid);
        }
        state.update(self.process.keys(), |queue| queue.holds += 1);
        drop(self.scheduler.wait_until_off(state, self.process.keys()));
        PauseGuard(self.clone(), trigger)
    }

    /// Reports an SMI event of this process. Any context may call this.
    pub(crate) fn announce(&self, event: SmiEvent) {
        (self.scheduler.hardware.smi).announce(event, &self.group, &self.owner);
    }

    /// Stops the client's queues for good, soon, with their waves saved. Any context may call this.
    pub(crate) fn halt(&self) {
        self.process.keeps_waves.store(true, Relaxed);
        if !self.process.halted.xchg(true, Full) {
            self.scheduler.halt_work.run_now();
        }
    }

    /// Stops the client's queues for good, all in one go, and waits for that.
    pub(crate) fn halt_and_wait(&self) {
        self.process.keeps_waves.store(false, Relaxed);
        self.process.halted.store(true, Relaxed);
        drop(self.scheduler.stop(self.process.keys(), |_| {}));
    }

    /// Whether any of the client's queues has packets that it would run if it were not paused.
    pub(crate) fn has_work(&self) -> bool {
        let (state, keys) = (self.lock(), self.process.keys());
        let mut own = state.queues.iter().filter(|(key, _)| keys.contains(key));
        own.any(|(_, queue)| queue.settings.enabled && !queue.is_finished() && queue.has_packets())
    }

    /// Whether the client has been stopped for good.
    pub(crate) fn is_halted(&self) -> bool {
        self.process.halted.load(Relaxed)
    }

    /// Whether a queue of the client has been reset since the last call.
    pub(crate) fn take_queue_reset(&self) -> bool {
        core::mem::take(&mut self.lock().processes[&self.process].queue_was_reset)
    }

    /// Its times, brought up to date.
    pub(crate) fn stats(&self) -> ClientStats {
        let mut state = self.lock();
        state.watch();
        let own = &mut state.processes[&self.process];
        own.count_eviction(clock::monotonic_ns());
        own.stats
    }

    /// Its times when they were last sampled. Unlike [`Self::stats`], this starts no sampling.
    pub(crate) fn last_stats(&self) -> ClientStats {
        self.lock().processes[&self.process].stats
    }

    /// Grants the client `count` global wave sync resources, which its shaders number from zero.
    /// They are its own, so they keep their state while it is preempted.
    ///
    /// Programs ask for all that there are, as amdkfd ignores the count. They get one user's most.
    pub(crate) fn claim_gws(self: &Arc<Self>, count: u32) -> Result<GwsAllocation> {
        let busy = || reject!(EBUSY, "the process already has GWS resources");
        if self.lock().processes[&self.process].gws.size.get() != 0 {
            return Err(busy());
        }
        let count = count.min(GWS.room(0, 0).try_into()?);
        let charge = (self.scheduler.gws_quota).charge(User::current(), count.into())?;

        // The resources are bound with the VMID.
        let _pause = self.pause();
        let state = &mut *self.lock();
        let own = &mut state.processes[&self.process].gws;
        if own.size.get() != 0 {
            return Err(busy());
        }
        let base = state.gws.claim_run(count, chip::GWS_RESOURCES);
        let (base, size) = (base.and_then(Bounded::new).zip(Bounded::new(count)))
            .ok_or_else(|| reject!(ENOMEM, "no {} free GWS resources lie side by side", count))?;
        *own = GwsRange { base, size };
        Ok(GwsAllocation {
            count,
            client: self.clone(),
            _charge: charge,
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.lock().processes.release(self.process.index);
    }
}

/// Keeps a client's queues off the hardware. Pauses nest.
pub(crate) struct PauseGuard(Arc<Client>, Option<EvictionTrigger>);

impl Drop for PauseGuard {
    fn drop(&mut self) {
        let Self(client, trigger) = self;
        let mut state = client.lock();
        let own = &mut state.processes[&client.process];
        if trigger.is_some_and(|trigger| own.add_eviction(trigger, -1)) {
            client.announce(SmiEvent::Restore);
        }
        own.pauses -= 1;
        if own.pauses == 0 {
            trace::restore(client.scheduler.hardware.gpu_id, client.owner.pid);
        }
        state.resume(client.process.keys(), |queue| queue.holds -= 1);
    }
}

/// A client's global wave sync resources.
pub(crate) struct GwsAllocation {
    pub(crate) count: u32,
    client: Arc<Client>,
    _charge: Charge,
}

impl Drop for GwsAllocation {
    fn drop(&mut self) {
        let _pause = self.client.pause();
        let mut state = self.client.lock();
        let GwsRange { base, size } =
            core::mem::take(&mut state.processes[&self.client.process].gws);
        (base.get()..base.get() + size.get()).for_each(|resource| state.gws.remove(resource));
    }
}
