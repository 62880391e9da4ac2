// SPDX-License-Identifier: GPL-2.0

//! A process: one address space that has opened `/dev/kfd`.
//!
//! It lasts as long as the address space, whatever is opened and closed meanwhile. A forked child
//! or a program after `exec` has another address space, and so another process.

use kernel::{
    mm::{Mm, MmWithUser},
    new_spinlock,
    prelude::*,
    sync::{Arc, SetOnce, SpinLock},
    task::Pid,
    types::ScopeGuard,
};

use super::{
    allocation::Allocations, context::Context, debug::Debug, event::Events, exception::mask,
    pause::Pause, queue::UserQueue, retry,
};
use crate::{
    abi::{kfd_runtime_info, EC_QUEUE_NEW},
    collections::Map,
    device::Gpu,
    hw::chip::Chip,
    log::reject,
    logic::ids::IdSet,
    mm::{DrmFile, GemObject, Kind, Svm, UserMemory},
    module_parameters,
    sys::{
        cgroup::GFP_CHARGED,
        compat::{not_supported, parameter},
        drm,
        pid::ThreadGroup,
        task::current_tgid,
        work::Worker,
    },
    usage,
};

/// The most queues that a process can have, whatever `max_queues_per_process` says.
pub(crate) const MAX_QUEUES: u32 = 1024;

/// A process. Fields are dropped in order, so its queues are gone before its memory is.
#[pin_data]
pub(crate) struct Process {
    /// In the initial PID namespace.
    pub(crate) pid: Pid,
    pub(crate) group: ThreadGroup,
    /// `CREATE_PROCESS` has made it, beside the one that its address space has had from the start.
    is_secondary: bool,
    _revalidator: Worker,
    _reporter: Worker,
    _retry_faults: Worker,
    /// One for each GPU that the process could use when it first opened the device.
    pub(crate) contexts: KVec<Pin<KBox<Context>>>,
    /// Made by the first dump or restore. It outlasts the queues, so that they never run again.
    pause: SetOnce<Pause>,
    pub(crate) allocations: Arc<Allocations>,
    pub(crate) svm: Arc<Svm>,
    pub(crate) events: ScopeGuard<Arc<Events>, fn(Arc<Events>)>,
    pub(crate) debug: Arc<Debug>,
    #[pin]
    queue_ids: SpinLock<IdSet<{ MAX_QUEUES as usize / 64 }>>,
    _counted: usage::Counted,
}

impl Process {
    /// Makes a process of `mm`, the caller's. The `primary` one is what a debugger attaches to.
    pub(super) fn new(
        mm: &Mm,
        gpus: &[Arc<Gpu>],
        primary: Option<&Arc<Debug>>,
    ) -> Result<Pin<KBox<Self>>> {
        let debug = primary.cloned().map_or_else(Debug::new, Ok)?;
        let (events, mut contexts) = (Events::new(&debug.exceptions)?, KVec::new());
        let (user_memory, svm, _revalidator) = UserMemory::start(mm, gpus.len())?;
        for (index, gpu) in gpus.iter().enumerate() {
            contexts.push(Context::new(gpu, index, &events, &svm)?, GFP_CHARGED)?;
        }
        let process = try_pin_init!(Self {
            pid: current_tgid(),
            group: ThreadGroup::current(),
            is_secondary: primary.is_none(),
            pause: SetOnce::new(),
            _revalidator,
            _reporter: events.start_reporter(mm)?,
            _retry_faults: retry::start(mm, &svm, &debug.exceptions, &contexts)?,
            contexts,
            svm,
            allocations: Allocations::new(user_memory)?,
            events: ScopeGuard::new_with_data(events, |events| events.close()),
            debug: debug.clone(),
            queue_ids <- new_spinlock!(IdSet::EMPTY),
            _counted: usage::PROCESSES.count(1),
        });
        KBox::pin_init(process, GFP_CHARGED)
    }

    /// The process's part on the GPU that user space calls `gpu_id`, if it has one.
    pub(crate) fn find_context(&self, gpu_id: u32) -> Option<&Context> {
        (self.contexts.iter().map(|context| &**context)).find(|it| it.name().id == gpu_id)
    }

    /// As [`Self::find_context`], by the ID that the topology shows.
    pub(crate) fn context_by_actual_id(&self, gpu_id: u32) -> Option<&Context> {
        self.context_where(|gpu| gpu.id == gpu_id)
    }

    /// Fails unless the process may use `feature`, which an address space has only once.
    pub(crate) fn check_primary(&self, feature: &str) -> Result {
        match self.is_secondary {
            true => Err(reject!(
                not_supported(),
                "{feature} is not for a secondary context"
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn pause(&self) -> Result<&Pause> {
        if self.pause.as_ref().is_none() {
            self.pause.populate(Pause::new(self.group.clone())?);
        }
        self.pause.as_ref().ok_or(EAGAIN)
    }

    /// Whether it has nothing yet that a restore could clash with.
    pub(crate) fn is_untouched(&self) -> bool {
        self.events.info().other_events == 0 && self.contexts.iter().all(|it| it.vm().is_none())
    }

    /// Frees what a restore has made before it failed. The GPUs stay acquired.
    pub(crate) fn undo_restore(&self) {
        for context in &self.contexts {
            let queues = core::mem::replace(&mut *context.queues.lock(), Map::new());
            queues
                .iter()
                .for_each(|(&id, _)| self.queue_ids.lock().remove(id));
        }
        self.events.clear();
        self.allocations.clear();
        self.allocations.user_memory.catch_up();
    }

    /// Gives a restored process the memory that is now in `mm`, its own, and lets its queues run.
    pub(crate) fn resume(&self, mm: &MmWithUser) -> Result {
        self.pause()?.resume(|ranges| {
            for (range, edit) in ranges {
                match self.svm.set_attributes(mm, range.clone(), edit) {
                    // Pages that cannot be had were missing before the dump too.
                    Ok(()) | Err(EFAULT) => {}
                    Err(error) => return Err(error),
                }
            }
            self.allocations.user_memory.catch_up();
            Ok(())
        })
    }

    /// As [`Self::find_context`], for the GPU that an ioctl names.
    pub(crate) fn context(&self, gpu_id: u32) -> Result<&Context> {
        (self.find_context(gpu_id))
            .ok_or_else(|| reject!(EINVAL, "gpu_id {gpu_id:#x} names no GPU"))
    }

    /// As [`Self::context`], for an ioctl that fails with `too_early` before `ACQUIRE_VM`.
    pub(crate) fn acquired_context(&self, gpu_id: u32, too_early: Error) -> Result<&Context> {
        let context = self.context(gpu_id)?;
        context.acquired(too_early).map(|_| context)
    }

    /// Serves `ACQUIRE_VM`, for which `file` is `None` if it is no render node of this driver.
    pub(crate) fn acquire(
        &self,
        gpu_id: u32,
        file: Option<(drm::OpenFile, Arc<DrmFile>)>,
    ) -> Result {
        self.context(gpu_id)?
            .acquire(file, &self.allocations.user_memory)
    }

    /// Its part on `gpu`, and not on an earlier GPU that had the same ID.
    pub(crate) fn context_on(&self, gpu: &Gpu) -> Option<&Context> {
        self.context_where(|other| core::ptr::eq(other, gpu))
    }

    fn context_where(&self, is_it: impl Fn(&Gpu) -> bool) -> Option<&Context> {
        (self.contexts.iter().map(|context| &**context)).find(|context| is_it(&context.gpu))
    }

    /// Has the process told if the VRAM of a buffer that it is given is lost, on whichever GPU.
    pub(crate) fn depend_on(&self, object: &GemObject) -> Result {
        let home = self.context_where(|gpu| Arc::ptr_eq(&gpu.memory.device, &object.device));
        home.filter(|_| matches!(object.kind, Kind::Vram { .. }))
            .map_or(Ok(()), Context::activate)
    }

    pub(crate) fn has_queues(&self) -> bool {
        !self.queue_ids.lock().is_empty()
    }

    /// Announces a runtime, or its end, and waits until any debugger has seen that.
    pub(crate) fn set_runtime(&self, runtime: Option<kfd_runtime_info>) -> Result {
        (self.debug).set_runtime(&self.contexts, runtime, self.has_queues())
    }

    /// Chooses whether the queues of the calling process, which has none yet, wait for missing pages.
    pub(crate) fn set_xnack(&self, mm: &MmWithUser, xnack: bool) -> Result {
        let result = self.svm.set_xnack(mm, xnack);
        for context in &self.contexts {
            context.client.set_xnack(self.svm.xnack());
        }
        result
    }

    /// The chip of each of its GPUs.
    pub(crate) fn chips(&self) -> impl Iterator<Item = &'static Chip> + '_ {
        self.contexts
            .iter()
            .map(|context| context.gpu.hardware.chip)
    }

    /// Adds to `context` the queue that `make` builds for the lowest free number, or the one
    /// that is `wanted`.
    pub(crate) fn add_queue(
        &self,
        context: &Context,
        wanted: Option<u32>,
        make: impl FnOnce(u32) -> Result<UserQueue>,
    ) -> Result {
        let limit = parameter(&module_parameters::max_queues_per_process).min(MAX_QUEUES);
        let id = self
            .queue_ids
            .lock()
            .claim(wanted.map_or(0..limit, |id| id..limit.min(id.saturating_add(1))));
        let id = id.ok_or_else(|| match wanted {
            Some(id) if id < limit => reject!(EINVAL, "queue_id {id} is taken"),
            _ => reject!(ENOMEM, "max_queues_per_process is {limit}"),
        })?;
        let added = make(id).and_then(|queue| {
            let source = queue.exceptions.source();
            let node = Map::node(id, queue)?;
            // Under one lock, so that no debugger finds the queue and takes it for an old one.
            let mut queues = context.queues.lock();
            queues.insert_node(node);
            self.debug.exceptions.raise(source, mask(EC_QUEUE_NEW));
            Ok(())
        });
        added.inspect_err(|_| self.queue_ids.lock().remove(id))
    }

    /// Destroys a queue, once no debugger has it suspended.
    pub(crate) fn remove_queue(&self, id: u32) -> Result {
        let is_suspended = || {
            self.contexts.iter().any(|context| {
                (context.queues.lock().get(&id)).is_some_and(|queue| queue.handle.is_suspended())
            })
        };
        let remove = || self.find_queue(id, EINVAL, |_, queues| queues.remove(&id));
        drop(self.debug.when_resumed(is_suspended, remove)??);
        self.queue_ids.lock().remove(id);
        Ok(())
    }

    /// Runs `action` on the queue that an ioctl names. amdkfd's `error` for there being none
    /// differs among them.
    pub(crate) fn with_queue<T>(
        &self,
        id: u32,
        error: Error,
        mut action: impl FnMut(&Context, &mut UserQueue) -> Result<T>,
    ) -> Result<T> {
        self.find_queue(id, error, |context, queues| {
            Some(action(context, queues.get_mut(&id)?))
        })?
    }

    /// The number of the queue whose ring is at `address`.
    pub(crate) fn queue_with_ring(&self, address: u64) -> Result<u32> {
        let found = self.contexts.iter().find_map(|context| {
            let queues = context.queues.lock();
            let found = queues
                .iter()
                .find(|(_, queue)| queue.settings.ring.address == address);
            found.map(|(&id, _)| id)
        });
        found.ok_or_else(|| reject!(EINVAL, "ring_base_address {address:#x} is that of no queue"))
    }

    fn find_queue<T>(
        &self,
        id: u32,
        error: Error,
        mut find: impl FnMut(&Context, &mut Map<u32, UserQueue>) -> Option<T>,
    ) -> Result<T> {
        let found =
            (self.contexts.iter()).find_map(|context| find(context, &mut context.queues.lock()));
        found.ok_or_else(|| reject!(error, "queue_id {id} names no queue"))
    }
}
