// SPDX-License-Identifier: GPL-2.0

//! One ring of a context: its submissions, from their wait for other fences to their own.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{atomic::Release, Arc, Mutex},
};

use super::queue::KernelQueue;
use crate::{
    hw::{
        kiq::Batch,
        submit::{IndirectBuffer, LONGEST_WRAPPER},
    },
    logic::submit::{slot, Lookup, Progress, DEPTH},
    mm::SignalPage,
    sys::{
        cgroup::GFP_CHARGED,
        clock::monotonic_ns,
        compat::cancelled,
        fence::{Fence, FenceWatch, Signaller, Timeline},
        work::Work,
    },
};

/// A slot that gets a submission's number when that has ended well.
pub(crate) struct UserFence(pub(crate) SignalPage, pub(crate) usize);

struct Packets(KVec<u32>);

impl Batch for Packets {
    fn push(&mut self, dword: u32) {
        // There is room for the longest.
        let _ = self.0.push_within_capacity(dword);
    }
}

/// A submission.
pub(crate) struct Job {
    pub(crate) number: u64,
    /// What has to signal before it starts.
    pub(crate) dependencies: KVVec<Fence>,
    pub(crate) user_fence: Option<UserFence>,
    packets: KVec<u32>,
    started: Signaller,
    ended: Signaller,
}

impl Job {
    /// Signals when the submission has ended.
    pub(crate) fn fence(&self) -> &Fence {
        self.ended.fence()
    }

    /// Keeps only the fences.
    fn end(&mut self, outcome: Result) {
        let user_fence = self.user_fence.take().filter(|_| outcome.is_ok());
        if let Some(slot) = user_fence
            .as_ref()
            .and_then(|UserFence(page, index)| page.slot(*index))
        {
            slot.store(self.number, Release);
        }
        (self.dependencies, self.packets) = (KVVec::new(), KVec::new());
        self.started.signal(outcome);
        self.ended.signal(outcome);
    }
}

struct Jobs {
    progress: Progress,
    recent: [Option<Job>; DEPTH],
    /// The dwords that have gone to the queue.
    written: u64,
    watch: FenceWatch,
}

impl Jobs {
    fn get(&mut self, number: u64) -> Option<&mut Job> {
        self.recent.get_mut(slot(number))?.as_mut()
    }

    fn end(&mut self, numbers: impl Iterator<Item = u64>, outcome: Result) {
        for number in numbers {
            self.get(number)
                .into_iter()
                .for_each(|job| job.end(outcome));
        }
    }
}

impl Drop for Jobs {
    /// The fences of a timeline have to signal in order.
    fn drop(&mut self) {
        let all = self.progress.cancel();
        self.end(all, Err(cancelled()));
    }
}

/// The queue comes first, so that no fence signals while the hardware is still at its work.
#[pin_data]
pub(super) struct Ring {
    queue: KernelQueue,
    /// Of the fences for starting and for ending.
    timelines: [Timeline; 2],
    /// Others may wait for the fences in reclaim, so its holder never allocates.
    #[pin]
    jobs: Mutex<Jobs>,
}

impl Ring {
    /// `work` is asked to [`Self::advance`] the ring when a dependency has signalled.
    pub(super) fn new(queue: KernelQueue, work: &Arc<Work>) -> Result<Pin<KBox<Self>>> {
        let watch = FenceWatch::new(work)?;
        let ring = pin_init!(Self {
            queue,
            timelines: [Timeline::new(), Timeline::new()],
            jobs <- new_mutex!(Jobs {
                progress: Progress::default(),
                recent: Default::default(),
                written: 0,
                watch,
            }),
        });
        KBox::pin_init(ring, GFP_CHARGED)
    }

    /// What has to signal before there is room for another submission.
    pub(super) fn obstacle(&self) -> Option<Fence> {
        let mut jobs = self.jobs.lock();
        let oldest = jobs.progress.next().err()?;
        Some(jobs.get(oldest)?.fence().clone())
    }

    /// Makes the next submission, unless there is no room. The caller lets no other be made until
    /// it has pushed or dropped this one.
    pub(super) fn prepare(&self, buffers: &[IndirectBuffer]) -> Result<Option<Job>> {
        let Ok(number) = self.jobs.lock().progress.next() else {
            return Ok(None);
        };
        let mut packets = Packets(KVec::with_capacity(LONGEST_WRAPPER, GFP_CHARGED)?);
        (self.queue.engine).wrap(
            &mut packets,
            buffers,
            self.queue.fence_address(),
            number as u32,
        );
        let [starts, ends] = self.timelines;
        Ok(Some(Job {
            number,
            dependencies: KVVec::new(),
            user_fence: None,
            packets: packets.0,
            started: Signaller::new(starts, number)?,
            ended: Signaller::new(ends, number)?,
        }))
    }

    pub(super) fn push(&self, job: Job) {
        let jobs = &mut *self.jobs.lock();
        if let Some(place) = jobs.recent.get_mut(slot(job.number)) {
            *place = Some(job);
            jobs.progress.submit();
        }
    }

    /// The fence by which a submission has ended, or else `started`.
    pub(super) fn fence(&self, number: u64, started: bool) -> Option<Fence> {
        let mut jobs = self.jobs.lock();
        let job = match jobs.progress.look_up(number) {
            Lookup::Future => return None,
            Lookup::Forgotten => return Some(Fence::done()),
            Lookup::Recent(number) => jobs.get(number)?,
        };
        Some(
            if started { &job.started } else { &job.ended }
                .fence()
                .clone(),
        )
    }

    /// The fence of the oldest submission that has not ended.
    pub(super) fn oldest(&self) -> Option<Fence> {
        let mut jobs = self.jobs.lock();
        let oldest = jobs.progress.oldest()?;
        Some(jobs.get(oldest)?.fence().clone())
    }

    /// Ends what the hardware has finished, and starts what may start. Returns the nanoseconds for
    /// which it has been at its present submission.
    pub(super) fn advance(&self) -> Result<u64> {
        let (jobs, now) = (&mut *self.jobs.lock(), monotonic_ns());
        let finished = jobs.progress.retire(self.queue.fence()?, now);
        jobs.end(finished, Ok(()));
        while let Some(number) = jobs.progress.startable() {
            let job = jobs
                .recent
                .get_mut(slot(number))
                .and_then(Option::as_mut)
                .ok_or(EINVAL)?;
            while (job.dependencies.last()).is_some_and(|fence| !jobs.watch.watch(fence)) {
                job.dependencies.pop();
            }
            if !job.dependencies.is_empty() {
                break;
            }
            self.queue.run(&mut jobs.written, &job.packets)?;
            job.started.signal(Ok(()));
            jobs.progress.start(now);
        }
        Ok(jobs.progress.running_time(now))
    }

    /// Ends all submissions, once the queue has been stopped for good. The oldest that is not
    /// finished gets `error`, and the others `ECANCELED`.
    pub(super) fn fail(&self, error: Error) {
        let jobs = &mut *self.jobs.lock();
        if let Ok(reported) = self.queue.fence() {
            let finished = jobs.progress.retire(reported, monotonic_ns());
            jobs.end(finished, Ok(()));
        }
        let mut rest = jobs.progress.cancel();
        jobs.end(rest.next().into_iter(), Err(error));
        jobs.end(rest, Err(cancelled()));
    }
}
