// SPDX-License-Identifier: GPL-2.0

//! What a runtime has announced, and the debugger that is attached to it.
//!
//! This belongs to the address space, since a debugger attaches before its target opens `/dev/kfd`.
//! The GPUs are in debug mode only while there is both a runtime and a debugger.

use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{Arc, CondVar, Mutex, MutexGuard},
};
use zerocopy::FromZeros;

use super::{
    context::{Context, Contexts},
    exception::{mask, Exceptions, Source},
    queue::UserQueue,
};
use crate::{
    abi::*,
    gpu::WatchGuard,
    hw::{chip::DebugFeatures, debug::Watchpoint},
    log::reject,
    logic::debug::Launch,
    sys::{
        cgroup::GFP_CHARGED,
        compat::already,
        ptrace::Pipe,
        work::{Work, Worker},
    },
};

/// A debugger, as the registry knows its address space.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct DebuggerId(pub(super) usize);

/// What a debugger has set. It lasts until the debugger or the runtime goes.
#[derive(Default)]
struct Settings {
    launch: Launch,
    flags: u32,
    watchpoints: KVec<WatchGuard>,
}

struct Session {
    debugger: DebuggerId,
    settings: Settings,
    /// The runtime has come or gone, and waits until the debugger has seen that.
    owes_answer: bool,
    _waker: Worker,
}

struct State {
    runtime: kfd_runtime_info,
    /// A signal has cut that wait short, so the same call will come again.
    is_interrupted: bool,
    session: Option<Session>,
}

impl State {
    fn has_runtime(&self) -> bool {
        self.runtime.runtime_state == DEBUG_RUNTIME_STATE_ENABLED
    }

    /// Brings the GPUs in line.
    fn apply(&self, contexts: &Contexts) -> Result {
        let session = self.session.as_ref().filter(|_| self.has_runtime());
        let mut launch = session.map_or(Launch::default(), |it| it.settings.launch);
        launch.identified = session.is_some() || self.runtime.ttmp_setup != 0;
        let results = (contexts.iter()).map(|it| it.set_debug_mode(launch, session.is_some()));
        results.fold(Ok(()), Result::and)
    }
}

/// The debugging of one address space.
#[pin_data]
pub(crate) struct Debug {
    pub(crate) exceptions: Arc<Exceptions>,
    #[pin]
    state: Mutex<State>,
    /// The debugger has answered, resumed queues or gone.
    #[pin]
    changed: CondVar,
}

impl Debug {
    pub(super) fn new() -> Result<Arc<Self>> {
        let debug = try_pin_init!(Self {
            exceptions: Exceptions::new()?,
            state <- new_mutex!(State {
                runtime: FromZeros::new_zeroed(),
                is_interrupted: false,
                session: None,
            }),
            changed <- new_condvar!(),
        });
        Arc::pin_init(debug, GFP_CHARGED)
    }

    /// Serves `RUNTIME_ENABLE`, which takes the runtime away if there is no `runtime`.
    pub(super) fn set_runtime(
        &self,
        contexts: &Contexts,
        runtime: Option<kfd_runtime_info>,
        has_queues: bool,
    ) -> Result {
        let mut state = self.state.lock();
        let is_repeat = state.is_interrupted && state.has_runtime() == runtime.is_some();
        if !is_repeat {
            if runtime.is_some() && state.has_runtime() {
                return Err(reject!(EBUSY, "mode_mask: the runtime is enabled already"));
            } else if runtime.is_some() && has_queues {
                return Err(reject!(EEXIST, "mode_mask: there are queues already"));
            }
            state.runtime = runtime.unwrap_or(FromZeros::new_zeroed());
            self.exceptions.set_runtime_listens(runtime.is_some());
            if let Some(session) = &mut state.session {
                session.owes_answer = true;
            }
            let applied = self.start_afresh(&mut state, contexts);
            (self.exceptions).raise(Source::Process, mask(EC_PROCESS_RUNTIME));
            applied?;
        }
        while state.session.as_ref().is_some_and(|it| it.owes_answer) {
            if self.changed.wait_interruptible(&mut state) {
                state.is_interrupted = true;
                return Err(EINTR);
            }
        }
        state.is_interrupted = false;
        Ok(())
    }

    /// Undoes all that a debugger has set, and lets its queues run.
    fn start_afresh(&self, state: &mut State, contexts: &Contexts) -> Result {
        if let Some(session) = &mut state.session {
            session.settings = Settings::default();
        }
        let applied = state.apply(contexts);
        for context in contexts {
            (context.queues.lock().iter()).for_each(|(_, queue)| queue.handle.resume());
        }
        self.changed.notify_all();
        applied
    }

    /// Runs `remove` once no debugger has a queue suspended, and so may be looking at its memory.
    pub(super) fn when_resumed<T>(
        &self,
        is_suspended: impl Fn() -> bool,
        remove: impl FnOnce() -> T,
    ) -> Result<T> {
        let mut state = self.state.lock();
        while state.session.is_some() && is_suspended() {
            if self.changed.wait_interruptible(&mut state) {
                return Err(ERESTARTSYS);
            }
        }
        Ok(remove())
    }

    /// What the runtime has announced, if there is no debugger.
    pub(crate) fn runtime_unless_attached(&self) -> Option<kfd_runtime_info> {
        let state = self.state.lock();
        state.session.is_none().then_some(state.runtime)
    }

    pub(crate) fn is_attached_by(&self, debugger: DebuggerId) -> bool {
        (self.state.lock().session.as_ref()).is_some_and(|it| it.debugger == debugger)
    }

    /// Attaches `debugger`, and returns what the runtime has announced. `pipe` gets a byte for each
    /// exception that is `wanted`.
    pub(crate) fn attach<'a>(
        &self,
        contexts: impl FnOnce() -> &'a Contexts,
        debugger: DebuggerId,
        (wanted, pipe): (u64, Option<Pipe>),
    ) -> Result<kfd_runtime_info> {
        /// More bytes would tell the debugger nothing more.
        const WAKE_UPS: [u8; 64] = [b'.'; 64];

        let (work, exceptions) = (Work::new()?, self.exceptions.clone());
        let _waker = Worker::start(&work, move || {
            let bytes = WAKE_UPS.get(..exceptions.take_wake_ups());
            (pipe.iter()).for_each(|pipe| pipe.offer(bytes.unwrap_or(&WAKE_UPS)));
        })?;
        let mut state = self.state.lock();
        if state.session.is_some() {
            return Err(reject!(already(), "pid has a debugger already"));
        }
        self.exceptions.subscribe(wanted, &work)?;
        state.session = Some(Session {
            debugger,
            settings: Settings::default(),
            owes_answer: false,
            _waker,
        });
        let mut attached = Attached {
            debug: self,
            contexts: contexts(),
            state,
        };
        let applied = attached.state.apply(attached.contexts);
        applied.inspect_err(|_| attached.detach())?;
        Ok(attached.runtime())
    }

    /// The session, if there is one. `contexts` is called once no runtime can come or go.
    pub(crate) fn attached<'a>(
        &'a self,
        contexts: impl FnOnce() -> &'a Contexts,
    ) -> Option<Attached<'a>> {
        let state = self.state.lock();
        state.session.is_some().then(|| Attached {
            debug: self,
            contexts: contexts(),
            state,
        })
    }
}

/// A process that has a debugger. It holds the lock, so no user memory may be touched meanwhile.
pub(crate) struct Attached<'a> {
    debug: &'a Debug,
    /// None before the process has opened `/dev/kfd`.
    pub(crate) contexts: &'a Contexts,
    state: MutexGuard<'a, State>,
}

impl<'a> Attached<'a> {
    pub(crate) fn runtime(&self) -> kfd_runtime_info {
        self.state.runtime
    }

    pub(crate) fn exceptions(&self) -> &'a Exceptions {
        &self.debug.exceptions
    }

    pub(super) fn debugger(&self) -> Option<DebuggerId> {
        Some(self.state.session.as_ref()?.debugger)
    }

    /// Ends the session. Waves that it has stopped stay so, until the process is killed.
    pub(crate) fn detach(&mut self) {
        for context in self.contexts {
            let (source, violation) = (Source::Device(context.gpu.id), EC_DEVICE_MEMORY_VIOLATION);
            if self.exceptions().take(source, 0) & mask(violation) != 0 {
                self.pass_fault_on(context);
            }
        }
        self.exceptions().unsubscribe();
        self.state.session = None;
        // At worst the trap handler keeps its flag, and so stops a wave at `llvm.debugtrap`.
        let _ = self.debug.start_afresh(&mut self.state, self.contexts);
    }

    /// For the operations that reach the GPUs, which need a runtime.
    fn settings(&mut self) -> Result<&mut Settings> {
        let has_runtime = self.state.has_runtime();
        let session = self.state.session.as_mut().filter(|_| has_runtime);
        let session = session.ok_or_else(|| reject!(EPERM, "op needs RUNTIME_ENABLE"))?;
        Ok(&mut session.settings)
    }

    pub(crate) fn check_runtime(&mut self) -> Result {
        self.settings().map(drop)
    }

    /// What each of its GPUs offers.
    pub(crate) fn features(&self) -> impl Iterator<Item = &'static DebugFeatures> + 'a {
        self.contexts
            .iter()
            .map(|context| &context.gpu.hardware.chip.debug)
    }

    /// Has `change` edit how waves launch.
    pub(crate) fn set_launch(&mut self, change: impl FnOnce(&mut Launch) -> Result) -> Result {
        change(&mut self.settings()?.launch)?;
        self.state.apply(self.contexts)
    }

    /// They ask for precise reports, which the model gives anyway.
    pub(crate) fn flags(&mut self) -> Result<&mut u32> {
        Ok(&mut self.settings()?.flags)
    }

    pub(crate) fn context(&self, gpu_id: u32) -> Result<&'a Context> {
        let found = self.contexts.iter().find(|it| it.gpu.id == gpu_id);
        Ok(found.ok_or_else(|| reject!(ENODEV, "gpu_id {gpu_id:#x} names no GPU"))?)
    }

    /// Returns the watchpoint's number on that GPU.
    pub(crate) fn watch(&mut self, gpu_id: u32, watchpoint: Watchpoint) -> Result<u32> {
        self.check_runtime()?;
        let guard = self.context(gpu_id)?.client.watch(watchpoint)?;
        let id = guard.id;
        self.settings()?.watchpoints.push(guard, GFP_CHARGED)?;
        Ok(id)
    }

    pub(crate) fn unwatch(&mut self, gpu_id: u32, id: u32) -> Result {
        self.check_runtime()?;
        let client = &self.context(gpu_id)?.client;
        let own = &mut self.settings()?.watchpoints;
        let index = (own.iter()).position(|it| it.id == id && Arc::ptr_eq(&it.client, client));
        let index = index.ok_or_else(|| reject!(EINVAL, "id {id} names no watchpoint"))?;
        Ok(own.remove(index).map(drop)?)
    }

    /// Runs `action` on the queue that the process knows as `id`, if there is one.
    pub(crate) fn with_queue<T>(&self, id: u32, action: impl Fn(&UserQueue) -> T) -> Option<T> {
        (self.contexts.iter()).find_map(|context| context.queues.lock().get(&id).map(&action))
    }

    /// Lets a queue run, and returns whether there is one.
    pub(crate) fn resume(&self, id: u32) -> bool {
        self.debug.changed.notify_all();
        self.with_queue(id, |queue| queue.handle.resume()).is_some()
    }

    fn pass_fault_on(&self, context: &Context) {
        let fault = self.exceptions().fault(context.gpu.id);
        context.interrupts.stop_for_fault(fault.unwrap_or_default());
    }

    /// Treats `exceptions` as if there were no debugger, or answers a runtime that waits.
    pub(crate) fn pass_on(&mut self, gpu_id: u32, queue_id: u32, exceptions: u64) -> Result {
        let (violation, runtime) = (mask(EC_DEVICE_MEMORY_VIOLATION), mask(EC_PROCESS_RUNTIME));
        if exceptions & violation != 0 {
            self.pass_fault_on(self.context(gpu_id)?);
        }
        if let Some(session) = (self.state.session.as_mut()).filter(|_| exceptions & runtime != 0) {
            session.owes_answer = false;
            self.debug.changed.notify_all();
        }
        if let others @ 1.. = exceptions & !(violation | runtime) {
            let send = |queue: &UserQueue| {
                (self.exceptions()).send_to_runtime(queue.exceptions.source(), others)
            };
            // As under amdkfd, a queue may have gone meanwhile.
            self.with_queue(queue_id, send);
        }
        Ok(())
    }
}
