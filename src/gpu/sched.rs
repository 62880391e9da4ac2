// SPDX-License-Identifier: GPL-2.0

//! The queue scheduler of one GPU.
//!
//! Queues are loaded into hardware slots one by one, so a change to one never stops another.
//! [`crate::logic::sched`] decides which; [`state`] carries that out, and deals with hardware that
//! does not obey.
//!
//! Whatever the device does, a call that takes a queue or a translation away returns only when the
//! hardware can no longer use it. Such a call holds no lock while it waits, so it holds up nobody
//! else. It also polls the device itself, and so needs no worker while memory is being reclaimed.

pub(super) mod client;
pub(super) mod debug;
pub(super) mod handle;
pub(super) mod process;
pub(super) mod profiler;
mod profiling;
pub(super) mod queue;
pub(super) mod report;
mod slots;
mod state;
mod tick;

use core::ops::Range;
use kernel::{
    fmt, new_mutex,
    prelude::*,
    sync::{atomic::Relaxed, Arc, Mutex, MutexGuard},
};

use super::{
    hardware::Hardware,
    kiq::Kiq,
    running::{Engine, Running},
    timeout::{ms, Backoff},
};
use crate::{
    abi::*,
    hw::chip,
    logic::{ids::IdSet, quota::Limit, sched::Slots},
    quota::Quota,
    sys::{cgroup::GFP_CHARGED, clock, work::Work},
};
use queue::{Descriptor, Queue};
use report::{HangReport, QueueStatus, SchedulerStatus};
use state::{Health, State, ALL_KEYS, MAX_QUEUES};

const PROCESSES: Limit = Limit {
    capacity: process::RANGES as u64 - 1,
    reserve: 16,
};
const QUEUES: Limit = Limit {
    capacity: MAX_QUEUES as u64,
    reserve: 128,
};
const GWS: Limit = Limit {
    capacity: chip::GWS_RESOURCES as u64,
    reserve: 4,
};

/// After this long without an answer, observers are told that the device gives none.
const UNRESPONSIVE: u64 = ms(400);

type Guard<'a> = MutexGuard<'a, State>;

/// The scheduler of one GPU.
#[pin_data]
pub(crate) struct Scheduler {
    pub(super) hardware: Arc<Hardware>,
    pub(super) kiq: Arc<Kiq>,
    /// Finds the clients that have been halted.
    halt_work: Arc<Work>,
    process_quota: Arc<Quota>,
    queue_quota: Arc<Quota>,
    gws_quota: Arc<Quota>,
    #[pin]
    state: Mutex<State>,
}

impl Scheduler {
    /// Starts the command processor. `recovery` is run after each hang, to report it and, if the
    /// device was reset, to bring it back.
    pub(crate) fn start(hardware: &Arc<Hardware>, recovery: Arc<Work>) -> Result<Running<Self>> {
        let kiq = Kiq::new(hardware)?;
        let state = State::new(&kiq, recovery)?;
        let tick = state.timer.work.clone();
        let this = try_pin_init!(Self {
            hardware: hardware.clone(),
            kiq,
            halt_work: Work::new()?,
            process_quota: Quota::new("processes on the GPU", PROCESSES)?,
            queue_quota: Quota::new("queues on the GPU", QUEUES)?,
            gws_quota: Quota::new("GWS resources", GWS)?,
            state <- new_mutex!(state),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;

        let mut running = Running::new(this.clone());
        running.spawn(&tick, |this| this.settle(State::tick))?;
        running.spawn(&this.halt_work, |this| {
            this.settle(|state| state.update(ALL_KEYS, |_| {}))
        })?;
        running.spawn(&hardware.reset_work, |this| {
            let mut state = this.state.lock();
            if state.health == Health::Running {
                state.reset_device("an engine does not answer", Slots::EMPTY);
            }
        })?;
        this.restart()?;
        Ok(running)
    }

    /// Takes `step`, waits for the answers that come at once, and leaves the rest to the next tick.
    fn settle(&self, step: fn(&mut State)) {
        let mut state = self.state.lock();
        step(&mut state);
        let done = |state: &State, waited| state.is_settled() || waited >= ms(tick::POLL_MS);
        drop(self.wait(state, done));
    }

    /// Polls the device, with the lock dropped in between, until `done` accepts the state and the
    /// time waited. If the device never does its part, a reset ends the wait.
    fn wait<'a>(&'a self, mut state: Guard<'a>, done: impl Fn(&State, u64) -> bool) -> Guard<'a> {
        let backoff = Backoff::new();
        while !done(&state, backoff.elapsed()) {
            drop(state);
            backoff.spin_or_sleep();
            state = self.state.lock();
            state.poll();
        }
        state.arm_timer();
        state
    }

    /// Applies `change`, which stops them, to the queues in `keys`, and waits until they are off
    /// the hardware.
    fn stop(&self, keys: Range<u32>, change: impl Fn(&mut Queue)) -> Guard<'_> {
        let mut state = self.state.lock();
        state.update(keys.clone(), change);
        self.wait_until_off(state, keys)
    }

    fn wait_until_off<'a>(&'a self, state: Guard<'a>, keys: Range<u32>) -> Guard<'a> {
        self.wait(state, |state, _| state.slots_of(&keys).is_empty())
    }

    /// Starts the command processor, at first or after a reset, and loads the queues made since.
    pub(crate) fn restart(&self) -> Result {
        let was_reset = match &mut self.state.lock().health {
            Health::Running | Health::Lost => return Err(ENODEV),
            health => core::mem::replace(health, Health::Resetting) == Health::Resetting,
        };
        let started = self.kiq.start();
        let mut state = self.state.lock();
        started.inspect_err(|_| state.abandon("the command processor does not start"))?;
        state.health = Health::Running;
        if let (true, number @ 1..) = (was_reset, state.history.device_resets) {
            (self.hardware.smi).announce_reset(KFD_SMI_EVENT_GPU_POST_RESET, number, "");
        }
        state.resume(ALL_KEYS, |_| {});
        Ok(())
    }

    /// Preempts every queue, and loads none until [`Self::restart`].
    pub(crate) fn suspend(&self) {
        self.unload_all(|_| {}).stop_kiq();
    }

    fn unload_all(&self, change: impl Fn(&mut Queue)) -> Guard<'_> {
        let mut state = self.state.lock();
        if state.health == Health::Running {
            state.health = Health::Suspended;
        }
        for slot in state.slots_of(&ALL_KEYS).iter() {
            state.planner.dequeue(slot, clock::monotonic_ns());
        }
        state.update(ALL_KEYS, change);
        self.wait_until_off(state, ALL_KEYS)
    }

    /// Whether the device runs queues, rather than being hung, asleep or gone.
    pub(crate) fn is_running(&self) -> bool {
        self.state.lock().health == Health::Running
    }

    /// Whether the device has hung or slept, and not yet been restarted.
    pub(crate) fn awaits_restart(&self) -> bool {
        let health = self.state.lock().health;
        matches!(health, Health::Resetting | Health::Suspended)
    }

    /// How often the device has lost its queues and its VRAM, or `ENODEV` if that was for good.
    pub(crate) fn resets(&self) -> Result<u64> {
        let state = self.state.lock();
        (state.health != Health::Lost)
            .then_some(state.history.device_resets)
            .ok_or(ENODEV)
    }

    /// Gives up on a device that could not be restarted.
    pub(crate) fn abandon(&self) {
        self.state.lock().abandon("it cannot be restarted");
    }

    /// The latest hang, unless it has been taken, and whether the device has stopped running.
    pub(crate) fn take_hang_report(&self) -> Option<(HangReport, bool)> {
        let mut state = self.state.lock();
        let stopped = matches!(state.health, Health::Resetting | Health::Lost);
        Some((state.hang.take()?, stopped))
    }

    /// Describes the device and, unless it is unresponsive, all its queues.
    pub(crate) fn status(&self) -> Result<SchedulerStatus> {
        let mut queues = KVVec::new();
        loop {
            let mut state = self.state.lock();
            state.watch();
            let (mut health, count) = (state.health as u32, state.queues.keys().count());
            if self.kiq.stalled_ns() >= UNRESPONSIVE {
                health = RKFD_HEALTH_UNRESPONSIVE;
            } else if count > queues.capacity() {
                // The lock's holder never allocates.
                drop(state);
                queues = KVVec::with_capacity(2 * count, GFP_CHARGED)?;
                continue;
            } else {
                for queue in state.queues.values() {
                    let pushed = queues.push_within_capacity(describe(&state, queue));
                    pushed.map_err(|_| ENOMEM)?;
                }
            }
            return Ok(SchedulerStatus {
                health,
                history: state.history,
                queues,
            });
        }
    }

    /// Writes what is in use now, as `name value` lines.
    pub(crate) fn show_usage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.lock();
        let vmids: IdSet<1> = state.planner.residents().map(|(_, at)| at.vmid).collect();
        writeln!(f, "queues {}", state.queues.keys().count())?;
        writeln!(f, "slots {}", state.planner.residents().count())?;
        writeln!(f, "vmids {}", vmids.len())?;
        writeln!(f, "gws {}", state.gws.len())
    }

    /// Writes what has happened so far, as `name value` lines.
    pub(crate) fn show_history(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let history = self.state.lock().history;
        writeln!(f, "loads {}", history.loads)?;
        writeln!(f, "preemptions {}", history.preemptions)?;
        writeln!(f, "queue_resets {}", history.queue_resets)?;
        writeln!(f, "device_resets {}", history.device_resets)
    }
}

impl Engine for Scheduler {
    fn shut_down(&self) {
        drop(self.unload_all(|queue| queue.destroyed = true));
        self.kiq.shut_down();
        let mut state = self.state.lock();
        state.health = Health::Lost;
        state.update(ALL_KEYS, |queue| queue.descriptor = Descriptor::Dead);
        state.profiling.ring = None;
    }
}

fn describe(state: &State, queue: &Queue) -> QueueStatus {
    let key = queue.doorbell.index();
    let dead = matches!(queue.descriptor, Descriptor::Dead);
    QueueStatus {
        pasid: queue.process.pasid,
        id: queue.id,
        format: queue.format,
        state: if queue.process.halted.load(Relaxed) || (dead && state.health != Health::Running) {
            RKFD_QUEUE_STOPPED
        } else if dead {
            RKFD_QUEUE_RESET
        } else if !queue.settings.enabled || queue.suspended {
            RKFD_QUEUE_PAUSED
        } else if state.processes[&queue.process].is_evicted() {
            RKFD_QUEUE_EVICTED
        } else if state.slots_of(&(key..key + 1)).is_empty() {
            RKFD_QUEUE_PARKED
        } else {
            RKFD_QUEUE_LOADED
        },
        settings: queue.settings,
        pointers: queue.consumed().ok().zip(queue.submitted().ok()),
    }
}
