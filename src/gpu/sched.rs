// SPDX-License-Identifier: GPL-2.0

//! The queue scheduler of one GPU.
//!
//! Queues are loaded into hardware slots one by one, so a change to one never stops another.
//! [`crate::logic::sched`] decides which; this module carries that out, and deals with hardware
//! that does not obey. Whatever the device does, a call that takes a queue or a translation away
//! returns only when the hardware can no longer use it.

mod activity;
mod client;
mod handle;
mod hang;
mod kiq;
mod queue;
mod report;
mod slots;
mod state;
mod tick;

pub(crate) use activity::EvictionTrigger;
pub(crate) use client::{Client, GwsAllocation, PauseGuard};
pub(crate) use handle::{QueueHandle, StoppedQueue};
pub(crate) use hang::HangReport;
pub(crate) use queue::{QueueFormat, QueuePointer, QueueProperties, QueueSettings, QueueType};
pub(crate) use report::QueueStatus;

use kernel::{
    fmt, new_mutex, new_spinlock,
    prelude::*,
    sync::{Arc, Mutex, SpinLock},
};

use super::{
    hardware::Hardware,
    running::{Engine, Running},
};
use crate::sys::work::Work;
use state::State;

/// The most queues that one GPU holds.
const MAX_QUEUES: usize = 4096;

/// The scheduler of one GPU.
#[pin_data]
pub(crate) struct Scheduler {
    pub(super) hardware: Arc<Hardware>,
    /// Finds the clients that have been halted.
    halt_work: Arc<Work>,
    /// Apart from `state`, so that opening `/dev/kfd` never waits for a hung device.
    #[pin]
    ids: SpinLock<client::Ids>,
    #[pin]
    state: Mutex<State>,
}

impl Scheduler {
    /// Starts the command processor. `recovery` is run after each hang, to report it and, if the
    /// device was reset, to bring it back.
    pub(crate) fn start(hardware: &Arc<Hardware>, recovery: Arc<Work>) -> Result<Running<Self>> {
        let tick = Work::new()?;
        let state = State::new(hardware.clone(), tick.clone(), recovery)?;
        let scheduler = try_pin_init!(Scheduler {
            hardware: hardware.clone(),
            halt_work: Work::new()?,
            ids <- new_spinlock!(client::Ids::new()),
            state <- new_mutex!(state),
        });
        let scheduler = Arc::pin_init(scheduler, GFP_KERNEL)?;

        let mut running = Running::new(scheduler.clone());
        running.spawn(&tick, |this| this.state.lock().tick())?;
        running.spawn(&scheduler.halt_work, |this| {
            this.state.lock().reconcile(state::ALL_KEYS)
        })?;
        running.spawn(&hardware.reset_work, |this| {
            this.state.lock().reset_on_request()
        })?;
        scheduler.restart()?;
        Ok(running)
    }

    /// Starts the command processor, at first or after a reset, and loads the queues made since.
    pub(crate) fn restart(&self) -> Result {
        self.state.lock().start()
    }

    /// Preempts every queue, and loads none until [`Self::restart`].
    pub(crate) fn suspend(&self) {
        self.state.lock().suspend();
    }

    /// Whether the device runs queues, rather than being hung, asleep or gone.
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.state.lock().device, state::Device::Running(_))
    }

    /// Whether the device has hung or slept, and not yet been restarted.
    pub(crate) fn awaits_restart(&self) -> bool {
        self.state.lock().awaits_restart()
    }

    /// Gives up on a device that could not be restarted.
    pub(crate) fn abandon(&self) {
        self.state.lock().abandon_device("it cannot be restarted");
    }

    /// The latest hang, unless it has been taken, and whether the device has stopped running.
    pub(crate) fn take_hang_report(&self) -> Option<(HangReport, bool)> {
        let mut state = self.state.lock();
        Some((
            state.incident.take()?,
            matches!(state.device, state::Device::Reset(_) | state::Device::Gone),
        ))
    }

    /// Has the device raise an interrupt that belongs to no process.
    pub(super) fn raise_test_interrupt(&self) -> Result {
        self.state.lock().raise_interrupt()
    }

    /// Writes what is in use now, as `name value` lines.
    pub(crate) fn show_usage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.lock().show_usage(f)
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
        self.state.lock().shut_down();
    }
}
