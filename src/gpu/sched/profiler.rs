// SPDX-License-Identifier: GPL-2.0

//! What a client can hold in order to profile. Dropping each undoes it.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
};

use super::{
    client::Client,
    state::{Health, ALL_KEYS},
};
use crate::{
    gpu::kiq::Fence,
    hw::{perfmon, Dwords, Vmid},
    log::reject,
    logic::profiling::{SpmCursor, SPM_RING_BYTES},
    sys::{
        cgroup::GFP_CHARGED,
        clock,
        compat::not_supported,
        work::{Work, Worker},
    },
};

/// Lets a client's counters count the waves of every process.
pub(crate) struct ProfilerLock(Arc<Client>);

impl ProfilerLock {
    /// Unless it `counts_all`, other processes' queues stay out all the same.
    pub(crate) fn new(client: &Arc<Client>, counts_all: bool) -> Result<Self> {
        let mut state = client.lock();
        if state.profiling.holder.is_some() {
            return Err(reject!(
                EBUSY,
                "another process has locked the GPU for profiling"
            ));
        }
        (state.profiling.holder, state.profiling.counts_all) = (Some(client.index()), counts_all);
        drop(state);
        let this = Self(client.clone());
        this.reload_queues();
        Ok(this)
    }

    /// A queue learns whether it is counted as it is loaded.
    fn reload_queues(&self) {
        let _pause = self.0.pause();
        let mut state = self.0.lock();
        for slot in state.slots_of(&ALL_KEYS).iter() {
            state.planner.dequeue(slot, clock::monotonic_ns());
        }
        state.update(ALL_KEYS, |_| {});
        drop((self.0.scheduler).wait(state, |state, _| state.planner.leaving().is_empty()));
    }
}

impl Drop for ProfilerLock {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        (state.profiling.holder, state.profiling.counts_all) = (None, false);
        drop(state);
        self.reload_queues();
    }
}

/// Has a client's waves trap at intervals, so that its runtime can note where they are.
pub(crate) struct Sampler {
    worker: Option<Worker>,
    client: Arc<Client>,
}

impl Sampler {
    /// A timer of the work queue is too coarse for less than this.
    const LONGEST_SLEEP_US: u32 = 20_000;

    pub(crate) fn start(client: &Arc<Client>, interval_us: u32) -> Result<Self> {
        let (work, mut last) = (Work::new()?, None);
        let (again, target) = (work.clone(), client.clone());
        let worker = Worker::start(&work, move || {
            last = Self::trap(&target, last);
            if interval_us > Self::LONGEST_SLEEP_US {
                return again.run_after(interval_us / 1000);
            }
            fsleep(Delta::from_micros(interval_us.into()));
            again.run_now();
        })?;
        work.run_now();
        Ok(Self {
            worker: Some(worker),
            client: client.clone(),
        })
    }

    /// Sends a trap, unless the `last` has yet to arrive.
    fn trap(client: &Client, last: Option<Fence>) -> Option<Fence> {
        // Under the lock the VMID stays the client's.
        let (kiq, state) = (&client.scheduler.kiq, client.lock());
        let vmid = state.planner.vmid(client.index()).and_then(Vmid::new)?;
        // The runtime's handler would destroy what a debugger keeps in a wave.
        if state.health != Health::Running || state.processes[&client.process].is_debugged {
            return None;
        }
        (last.filter(|&fence| !kiq.is_signalled(fence)))
            .or_else(|| kiq.submit(|batch| perfmon::host_trap(batch, vmid)))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.worker = None;
        // The runtime frees its buffers next, so no trap may still be on its way.
        drop(self.client.pause());
    }
}

/// The right to stream counters, which one client of a GPU has at a time.
pub(crate) struct SpmClaim(Arc<Client>);

impl SpmClaim {
    pub(crate) fn new(client: &Arc<Client>) -> Result<Self> {
        let (scheduler, dwords) = (&client.scheduler, SPM_RING_BYTES as usize / 4);
        if scheduler.hardware.shape.xccs() > 1 {
            return Err(reject!(
                not_supported(),
                "counters cannot be streamed from several XCCs"
            ));
        }
        // A ring that is refused has to be freed while the device is still bound.
        let _bound = scheduler.hardware.enter()?;
        let ring = (scheduler.hardware)
            .allocate_dwords(perfmon::SPM_HEADER_DWORDS + dwords, GFP_CHARGED)?;
        let (address, _pause) = (ring.address(0), client.pause());
        let mut state = client.lock();
        if state.health == Health::Lost {
            return Err(ENODEV);
        } else if state.profiling.streamer.is_some() {
            return Err(reject!(
                EBUSY,
                "the GPU's counters are being streamed already"
            ));
        }
        (state.profiling.streamer, state.profiling.ring) = (Some(client.index()), Some(ring));
        drop(state);
        let this = Self(client.clone());
        (scheduler.kiq).run(|batch| perfmon::set_spm_ring(batch, address, SPM_RING_BYTES))?;
        Ok(this)
    }
}

impl Drop for SpmClaim {
    fn drop(&mut self) {
        while (self
            .0
            .scheduler
            .kiq
            .run(|batch| perfmon::set_spm_ring(batch, 0, 0)))
        .is_err()
        {
            // Unless the KIQ has moved after all, this resets the device and stops the KIQ.
            self.0.lock().poll();
        }
        let mut state = self.0.lock();
        (state.profiling.streamer, state.profiling.ring) = (None, None);
    }
}

impl Client {
    /// Has its waves know their workgroup and their packet from now on, which samples tell.
    pub(crate) fn prepare_for_sampling(self: &Arc<Self>) -> Result {
        let _pause = self.pause();
        let own = &mut self.lock().processes[&self.process];
        if own.is_debugged {
            return Err(reject!(
                EBUSY,
                "a process that is being debugged cannot be sampled"
            ));
        }
        own.is_sampled = true;
        Ok(())
    }

    /// Copies the samples that come next at `cursor` into `to`, and returns the part that they fill.
    /// With no room at all they are skipped.
    pub(crate) fn read_spm<'a>(
        &self,
        cursor: &mut SpmCursor,
        to: &'a mut [u32],
    ) -> Result<&'a [u32]> {
        let state = self.lock();
        (state.profiling.streamer == Some(self.index()))
            .then_some(())
            .ok_or(EINVAL)?;
        let dwords = state.profiling.ring.as_ref().ok_or(ENODEV)?.dwords();
        let (header, samples) = dwords
            .split_at_checked(perfmon::SPM_HEADER_DWORDS)
            .ok_or(EIO)?;
        let written = || header.first().map_or(0, |count| count.load(Acquire));
        if to.is_empty() {
            cursor.skip_to(written());
        }
        let (offset, bytes) = cursor.next(written(), size_of_val(to).try_into()?);
        let from = samples
            .iter()
            .skip(offset as usize / 4)
            .take(bytes as usize / 4);
        to.iter_mut()
            .zip(from)
            .for_each(|(to, from)| *to = from.load(Relaxed));
        to.get(..cursor.advance(written(), bytes) as usize / 4)
            .ok_or(EIO)
    }
}
