// SPDX-License-Identifier: GPL-2.0

//! A context of the render node: a few rings, which are lost together and with nobody else's.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, SetOnce},
    time::Msecs,
};

use super::{
    queue::{KernelQueue, MAX_QUEUES},
    ring::{Job, Ring},
};
use crate::{
    device::Gpu,
    gpu::{Client, InterruptHandler, InterruptRegistration, Waiting},
    hw::submit::{Engine, IndirectBuffer},
    log::{ratelimited, reject},
    logic::{event::EventId, ih::Fault},
    mm::{Vm, VmAttachment},
    module_parameters,
    sys::{
        cgroup::GFP_CHARGED,
        compat::{cancelled, expired, parameter},
        fence::{Deadline, Fence},
        task,
        work::{Work, Worker},
    },
};

/// How often a busy context is looked at, for what no interrupt tells it.
const TICK: Msecs = 100;
/// For how long a context that its owner has given up may go on without finishing anything.
const GRACE: Msecs = 10_000;

/// One of a context's rings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RingId {
    pub(crate) engine: Engine,
    index: u32,
}

impl RingId {
    const COMPUTE: u32 = 4;
    const SDMA: u32 = 2;

    /// How many rings a context has on `engine`.
    pub(crate) const fn count(engine: Engine) -> u32 {
        match engine {
            Engine::Compute => Self::COMPUTE,
            Engine::Sdma => Self::SDMA,
        }
    }

    pub(crate) fn new(engine: Engine, ring: u32) -> Option<Self> {
        let first = if engine == Engine::Sdma {
            Self::COMPUTE
        } else {
            0
        };
        (ring < Self::count(engine)).then(|| Self {
            engine,
            index: first + ring,
        })
    }
}

const RINGS: usize = (RingId::COMPUTE + RingId::SDMA) as usize;
static_assert!(RINGS <= MAX_QUEUES);

/// Why a context takes no more submissions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// One ran for too long, or could not be preempted.
    Hang,
    /// One met a page fault or a bad packet.
    Fault,
    DeviceReset,
    Unbound,
}

impl Loss {
    /// For the fence of the submission that was running.
    fn error(self) -> Error {
        match self {
            Self::Hang => expired(),
            Self::Fault | Self::DeviceReset => cancelled(),
            Self::Unbound => ENODEV,
        }
    }
}

/// Whatever the GPU has to say, the context's worker finds out by looking.
impl InterruptHandler for Work {
    fn signal(&self, _: u32, _: EventId) -> bool {
        self.run_now();
        true
    }

    fn scan(&self, _: u32) -> usize {
        self.run_now();
        0
    }

    fn page_fault(&self, _: u32, _: Fault) {
        self.run_now();
    }

    fn gpu_removed(&self, _: u32) {
        self.run_now();
    }
}

/// Fields are dropped in order: the queues stop, the fences signal, and the PASID is free last.
#[pin_data]
struct Shared {
    _attachment: VmAttachment,
    /// Each is made for its first submission.
    rings: [SetOnce<Pin<KBox<Ring>>>; RINGS],
    _interrupts: InterruptRegistration,
    work: Arc<Work>,
    loss: SetOnce<Loss>,
    /// The device's count when the context was made.
    resets: u64,
    priority: u8,
    vm: Arc<Vm>,
    client: Arc<Client>,
    gpu: Arc<Gpu>,
    /// Held from the making of a submission until it is on its ring.
    #[pin]
    submitting: Mutex<()>,
}

impl Shared {
    fn rings(&self) -> impl Iterator<Item = &Ring> {
        self.rings.iter().filter_map(|ring| Some(&**ring.as_ref()?))
    }

    fn ring(&self, id: RingId) -> Option<&Ring> {
        Some(self.rings.get(id.index as usize)?.as_ref()?)
    }

    fn loss(&self) -> Option<Loss> {
        let loss = match (self.loss.copy(), self.gpu.scheduler.resets()) {
            (Some(known), _) => return Some(known),
            _ if self.client.take_queue_reset() => Loss::Hang,
            (_, Err(_)) => Loss::Unbound,
            (_, Ok(resets)) if resets != self.resets => Loss::DeviceReset,
            _ if self.client.is_halted() || self.gpu.interrupts.errors(&self.client).bad_packet => {
                Loss::Fault
            }
            _ => return None,
        };
        self.loss.populate(loss);
        Some(loss)
    }

    /// Moves every ring on, or tells why that cannot be.
    fn advance(&self) -> Result<(), Loss> {
        self.loss().map_or(Ok(()), Err)?;
        let limit = parameter(&module_parameters::submission_timeout_ms);
        for ring in self.rings() {
            let running_ms = ring.advance().map_err(|_| Loss::Fault)? / 1_000_000;
            if limit != 0 && running_ms > limit.into() {
                ratelimited!(dev_err!(
                    self.gpu.hardware.device(),
                    "a submission ran longer than submission_timeout_ms: stopped a context of {}\n",
                    self.client.owner
                ));
                return Err(Loss::Hang);
            }
        }
        Ok(())
    }

    /// The worker's job.
    fn tick(&self, waiting: &mut Option<Waiting>) {
        let is_busy = || self.rings().any(|ring| ring.oldest().is_some());
        if let Some(Err(loss)) = is_busy().then(|| self.advance()) {
            self.loss.populate(loss);
            self.client.halt_and_wait();
            self.rings().for_each(|ring| ring.fail(loss.error()));
        }
        if is_busy() {
            waiting.get_or_insert_with(|| Waiting::new(self.gpu.interrupts.watchdog()));
            self.work.run_unless_due(TICK);
        } else {
            *waiting = None;
        }
    }
}

/// A context. Dropping it cancels what it has not finished.
pub(crate) struct Context {
    _worker: Worker,
    shared: Arc<Shared>,
}

impl Context {
    /// Makes a context of the calling process, whose queues get `priority` from 0 to 15.
    pub(crate) fn new(gpu: &Arc<Gpu>, vm: &Arc<Vm>, priority: u8) -> Result<Arc<Self>> {
        let (resets, work) = (gpu.scheduler.resets()?, Work::new()?);
        let client = Client::new(&gpu.scheduler)?;
        let shared = try_pin_init!(Shared {
            _attachment: vm.attach(&client)?,
            rings: Default::default(),
            _interrupts: gpu.interrupts.register(&client, work.clone())?,
            work,
            loss: SetOnce::new(),
            resets,
            priority,
            vm: vm.clone(),
            client,
            gpu: gpu.clone(),
            submitting <- new_mutex!(()),
        });
        let shared = Arc::pin_init(shared, GFP_CHARGED)?;
        let (own, mut waiting) = (shared.clone(), None);
        let _worker = Worker::start(&shared.work, move || own.tick(&mut waiting))?;
        Ok(Arc::new(Self { _worker, shared }, GFP_CHARGED)?)
    }

    pub(crate) fn loss(&self) -> Option<Loss> {
        self.shared.loss()
    }

    /// Whether the device has lost its VRAM since the context was made.
    pub(crate) fn has_lost_vram(&self) -> bool {
        self.shared.gpu.scheduler.resets() != Ok(self.shared.resets)
    }

    /// The fence by which a submission has ended, or else `started`, if it has been made.
    pub(crate) fn fence(&self, ring: RingId, number: u64, started: bool) -> Option<Fence> {
        match self.shared.ring(ring) {
            Some(ring) => ring.fence(number, started),
            None => [0, u64::MAX].contains(&number).then(Fence::done),
        }
    }

    /// Waits until `ring` has room for a submission, unless a signal comes.
    pub(crate) fn wait_for_room(&self, ring: RingId) -> Result {
        let obstacle = self.shared.ring(ring).and_then(Ring::obstacle);
        obstacle.map_or(Ok(()), |fence| fence.wait(Deadline::NEVER).map(drop))
    }

    /// Submits `buffers`, and returns the submission's number, or `None` if there is no room.
    ///
    /// `publish` adds to the submission, and tells others of its fence. It does that last, once it
    /// cannot fail.
    pub(crate) fn submit(
        &self,
        id: RingId,
        buffers: &[IndirectBuffer],
        publish: impl FnOnce(&mut Job) -> Result,
    ) -> Result<Option<u64>> {
        let shared = &*self.shared;
        let _submitting = shared.submitting.lock();
        match shared.loss() {
            Some(Loss::Unbound) => return Err(ENODEV),
            Some(_) => return Err(reject!(cancelled(), "ctx_id: the context has been lost")),
            None => {}
        }
        if let (None, Some(place)) = (shared.ring(id), shared.rings.get(id.index as usize)) {
            let Shared {
                gpu,
                vm,
                client,
                priority,
                ..
            } = shared;
            let queue =
                KernelQueue::new(&gpu.memory, vm, client, (id.index, id.engine), *priority)?;
            place.populate(Ring::new(queue, &shared.work)?);
        }
        let ring = shared.ring(id).ok_or(EINVAL)?;
        let Some(mut job) = ring.prepare(buffers)? else {
            return Ok(None);
        };
        publish(&mut job)?;
        let number = job.number;
        ring.push(job);
        shared.work.run_now();
        Ok(Some(number))
    }

    /// Lets contexts that are about to be dropped finish, for as long as any submission ends.
    /// Those of a process that is killed get no time.
    pub(crate) fn drain<'a>(contexts: impl Iterator<Item = &'a Self>) {
        let mut left = if task::was_killed() { 0 } else { GRACE };
        for ring in contexts.flat_map(|context| context.shared.rings()) {
            while let Some(fence) = ring
                .oldest()
                .filter(|_| left != 0 && task::breathe().is_ok())
            {
                left = if fence.wait_briefly(TICK) {
                    GRACE
                } else {
                    left.saturating_sub(TICK)
                };
            }
        }
    }
}
