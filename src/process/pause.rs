// SPDX-License-Identifier: GPL-2.0

//! Keeps a process's queues off the GPUs while it is dumped or restored.
//!
//! criu unpauses before it has read the process's memory, and queues that ran meanwhile would make
//! that newer than the rest of the dump. So a tracer's dump ends only when the tracer lets go. That
//! also frees a process whose criu has died.

use core::ops::Range;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::Msecs,
};

use super::context::Contexts;
use crate::{
    gpu::PauseGuard,
    log::reject,
    logic::svm::Edit,
    sys::{
        cgroup::GFP_CHARGED,
        pid::ThreadGroup,
        work::{Work, Worker},
    },
};

/// How often a dump looks for its tracer, as nothing tells of one that detaches.
const TRACER_POLL: Msecs = 10;

/// The attributes that wait for a restored process's memory.
pub(crate) type PendingRanges = KVVec<(Range<u64>, Edit)>;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Paused,
    Captured,
    /// Only the tracer is waited for.
    Unpaused,
}

enum Phase {
    Running,
    Dumping { step: Step, by_tracer: bool },
    Restoring,
    Restored(PendingRanges),
}

struct State {
    phase: Phase,
    guards: KVec<PauseGuard>,
}

impl State {
    fn enter(&mut self, phase: Phase, contexts: &Contexts) -> Result {
        if self.guards.is_empty() {
            self.guards.reserve(contexts.len(), GFP_CHARGED)?;
            for context in contexts {
                self.guards.push_within_capacity(context.client.pause())?;
            }
        }
        self.phase = phase;
        Ok(())
    }

    fn run(&mut self) {
        self.phase = Phase::Running;
        self.guards.clear();
    }

    fn step(&mut self) -> Result<(&mut Step, bool)> {
        match &mut self.phase {
            Phase::Dumping { step, by_tracer } if *step != Step::Unpaused => Ok((step, *by_tracer)),
            _ => Err(reject!(EINVAL, "op needs PROCESS_INFO first")),
        }
    }
}

#[pin_data]
struct Phases {
    watch: Arc<Work>,
    #[pin]
    state: Mutex<State>,
}

/// How far a process is in a dump or a restore.
pub(crate) struct Pause {
    _watcher: Worker,
    phases: Arc<Phases>,
}

impl Pause {
    pub(super) fn new(group: ThreadGroup) -> Result<Self> {
        let phases = try_pin_init!(Phases {
            watch: Work::new()?,
            state <- new_mutex!(State { phase: Phase::Running, guards: KVec::new() }),
        });
        let phases = Arc::pin_init(phases, GFP_CHARGED)?;
        let watched = phases.clone();
        let _watcher = Worker::start(&phases.watch, move || {
            let mut state = watched.state.lock();
            match state.phase {
                Phase::Dumping { by_tracer, .. } if by_tracer && group.is_traced() => {
                    watched.watch.run_after(TRACER_POLL);
                }
                Phase::Dumping { by_tracer, .. } if by_tracer => state.run(),
                _ => {}
            }
        })?;
        Ok(Self { _watcher, phases })
    }

    /// Pauses for a dump, by the process itself or `by_tracer`.
    pub(crate) fn start_dump(&self, contexts: &Contexts, by_tracer: bool) -> Result {
        let mut state = self.phases.state.lock();
        if matches!(state.phase, Phase::Restoring | Phase::Restored(_)) {
            return Err(reject!(EBUSY, "op: the process waits for RESUME"));
        }
        let step = Step::Paused;
        state.enter(Phase::Dumping { step, by_tracer }, contexts)?;
        self.phases.watch.run_after(TRACER_POLL);
        Ok(())
    }

    /// Notes that the dump takes its checkpoint, or fails if there is no dump.
    pub(crate) fn start_capture(&self) -> Result {
        *self.phases.state.lock().step()?.0 = Step::Captured;
        Ok(())
    }

    pub(crate) fn end_dump(&self) -> Result {
        let mut state = self.phases.state.lock();
        match state.step()? {
            (step @ Step::Captured, true) => *step = Step::Unpaused,
            _ => state.run(),
        }
        Ok(())
    }

    /// Runs `rebuild` paused, and if it succeeds stays so until [`Self::resume`].
    pub(crate) fn restore(
        &self,
        contexts: &Contexts,
        rebuild: impl FnOnce() -> Result<PendingRanges>,
    ) -> Result {
        let mut state = self.phases.state.lock();
        if !matches!(state.phase, Phase::Running) {
            return Err(reject!(EINVAL, "op: the process is paused already"));
        }
        state.enter(Phase::Restoring, contexts)?;
        drop(state);
        let ranges = rebuild().inspect_err(|_| self.phases.state.lock().run())?;
        self.phases.state.lock().phase = Phase::Restored(ranges);
        Ok(())
    }

    /// Lets a restored process run if `finish` succeeds. If not, this can be tried again.
    pub(crate) fn resume(&self, finish: impl FnOnce(&PendingRanges) -> Result) -> Result {
        let mut state = self.phases.state.lock();
        let Phase::Restored(ranges) = &mut state.phase else {
            return Err(reject!(EINVAL, "pid has not been restored"));
        };
        let ranges = core::mem::take(ranges);
        state.phase = Phase::Restoring;
        drop(state);
        let result = finish(&ranges);
        let mut state = self.phases.state.lock();
        match result {
            Ok(()) => state.run(),
            Err(_) => state.phase = Phase::Restored(ranges),
        }
        result
    }
}
