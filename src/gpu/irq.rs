// SPDX-License-Identifier: GPL-2.0

//! A GPU's interrupts: choosing how they arrive, and doing without them when they fail.
//!
//! The handler ([`ih`]) reads the [`ring`] and passes each entry to its process ([`route`]). While
//! anybody waits, a [`watchdog`] ticks. It delivers what no interrupt has announced, and in the end
//! moves on from MSI to INTx, and from INTx to polling. [`crate::logic::irq`] says when.

mod ih;
mod report;
mod retry;
mod ring;
pub(super) mod route;
pub(super) mod watchdog;

use kernel::{
    new_mutex,
    pci::IrqType,
    prelude::*,
    rbtree::RBTreeNode,
    sync::{Arc, Mutex},
};

use super::{
    kiq::Kiq,
    running::{Engine, Running},
    sched::{client::Client, Scheduler},
    timeout::{self, ms},
};
use crate::{
    hw,
    log::ratelimited,
    logic::{
        ih::Fault,
        irq::{
            Action, LossDetector, Mode, MsiPolicy, Observation, Reason, StormMeter, FAST_TICK_MS,
        },
    },
    module_parameters,
    sys::{compat::parameter, irq::Line, work::Work},
};
use ih::Ih;
use retry::RetryFaults;
use ring::Ring;
use route::{ClientErrors, InterruptHandler, Route};
use watchdog::{Waiting, Watchdog};

/// How long the test interrupt's entry may take to reach the ring at probe.
const PROBE_TIMEOUT: u64 = ms(5000);
/// How long the watchdog waits for the KIQ to send a test entry.
const TEST_TIMEOUT: u64 = ms(100);

/// What is changed only by sleeping.
struct Setup {
    line: Line<Ih>,
    /// The ring while the handler does not have it.
    stopped_ring: Option<Ring>,
}

/// One GPU's interrupts.
#[pin_data]
pub(crate) struct Interrupts {
    ih: Arc<Ih>,
    kiq: Arc<Kiq>,
    policy: MsiPolicy,
    #[pin]
    setup: Mutex<Setup>,
}

/// Delivers a GPU's entries to one process until dropped, which takes a context that may sleep.
pub(crate) struct InterruptRegistration {
    ih: Arc<Ih>,
    pasid: u32,
}

impl InterruptRegistration {
    /// Has `work` run for each retry fault of the process, which it then finds in the result.
    pub(crate) fn retry_faults(&self, work: &Arc<Work>) -> RetryFaults {
        RetryFaults::new(&self.ih, self.pasid, work)
    }

    /// Stops the process for a page fault that its debugger has passed on.
    pub(crate) fn stop_for_fault(&self, fault: Fault) {
        if let Some(route) = self.ih.state.lock().routes.get_mut(&self.pasid) {
            route.stop_for_fault(&self.ih.hardware, fault);
        }
    }
}

impl Drop for InterruptRegistration {
    fn drop(&mut self) {
        let mut state = self.ih.state.lock();
        let mut route = state.routes.remove(&self.pasid);
        let unserved = core::iter::from_fn(|| route.as_mut()?.retries.pop());
        for fault in unserved.take_while(|_| state.ring.is_some()) {
            hw::ih::free_retry_entry(&*self.ih.hardware, fault.cam_index);
        }
        drop(state);
    }
}

impl Interrupts {
    /// Starts the ring, with the best kind of interrupt that is allowed and works.
    pub(crate) fn start(scheduler: &Scheduler) -> Result<Running<Self>> {
        let (hardware, device) = (&scheduler.hardware, scheduler.hardware.device());
        let Some(policy) = MsiPolicy::from_parameter(parameter(&module_parameters::msi)) else {
            dev_err!(device, "the msi parameter must be -1, 0 or 1\n");
            return Err(EINVAL);
        };
        let this = try_pin_init!(Self {
            ih: Ih::new(hardware)?,
            kiq: scheduler.kiq.clone(),
            policy,
            setup <- new_mutex!(Setup {
                line: Line::new(&hardware.function)?,
                stopped_ring: Some(Ring::new(hardware)?),
            }),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        let mut running = Running::new(this.clone());
        running.spawn(&this.ih.watchdog.work, |this| this.tick())?;
        running.spawn(&this.ih.scanner, |this| this.ih.scan_flagged())?;
        running.spawn(&this.ih.fault_finder, |this| this.ih.repeat_lost_faults())?;

        this.connect(&mut this.setup.lock(), policy.first());
        this.restart();
        if parameter(&module_parameters::irq_recovery) != 0 {
            // To the watchdog this is one more waiter.
            let _waiting = Waiting::new(&this.ih.watchdog);
            while this.mode() != Mode::Polling && !this.test_mode()? {}
        }
        if policy == MsiPolicy::Require && this.mode() != Mode::Msi {
            dev_err!(device, "msi=1 demands MSI, which does not work here\n");
            return Err(ENODEV);
        }
        Ok(running)
    }

    /// Raises an interrupt, and returns `false` if the watchdog then gives up on the present mode.
    fn test_mode(&self) -> Result<bool> {
        let (device, before) = (self.ih.hardware.device(), self.info());
        self.kiq.run(Kiq::interrupt)?;
        let has_verdict =
            || self.info().mode != before.mode || self.info().interrupts != before.interrupts;
        while !timeout::poll(&self.ih.hardware, PROBE_TIMEOUT, has_verdict) {
            // A watchdog that has seen the entry is sure to come to a verdict.
            if !self.ih.state.lock().detector.is_undecided() {
                dev_warn!(device, "the test interrupt never reached the ring\n");
                break;
            }
        }
        Ok(self.info().mode == before.mode)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.ih.state.lock().mode
    }

    /// What a process tells when its threads wait for this GPU.
    pub(crate) fn watchdog(&self) -> &Arc<Watchdog> {
        &self.ih.watchdog
    }

    /// Passes the entries that carry `client`'s PASID to `handler`.
    pub(crate) fn register(
        &self,
        client: &Arc<Client>,
        handler: Arc<dyn InterruptHandler>,
    ) -> Result<InterruptRegistration> {
        let (ih, pasid) = (self.ih.clone(), client.pasid().into());
        let route = Route {
            client: client.clone(),
            handler,
            needs_scan: false,
            errors: ClientErrors::default(),
            retries: Default::default(),
            retry_work: None,
        };
        let node = RBTreeNode::new(pasid, route, GFP_KERNEL)?;
        let mut state = self.ih.state.lock();
        if state.removed || state.routes.get(&pasid).is_some() {
            return Err(ENODEV);
        }
        state.routes.insert(node);
        Ok(InterruptRegistration { ih, pasid })
    }

    /// Leaves the device alone until [`Interrupts::restart`], for a reset or a suspend.
    pub(crate) fn stop(&self) {
        let mut setup = self.setup.lock();
        self.ih.drain_all(true);
        let ring = self.ih.state.lock().ring.take();
        if ring.is_some() {
            hw::ih::stop(&*self.ih.hardware);
            setup.stopped_ring = ring;
        }
    }

    /// Starts the ring afresh, on a device that may have lost its registers.
    pub(crate) fn restart(&self) {
        let mut setup = self.setup.lock();
        let Some(mut ring) = setup.stopped_ring.take() else {
            return;
        };
        ring.start(&self.ih.hardware);

        let mut state = self.ih.state.lock();
        state.ring = Some(ring);
        state.in_storm = false;
        state.detector = LossDetector::default();
        self.ih.apply_mode(&mut state);
        // The GPU may have marked slots while there was no ring to say so.
        self.ih.flag_all(&mut state);
        self.ih.watchdog.wake();
    }

    /// Sets up `mode`, or else the next that is available. The device's interrupts are masked.
    fn connect(&self, setup: &mut Setup, (mut mode, mut reason): (Mode, Reason)) {
        setup.line.free();
        loop {
            let (kind, unavailable) = match mode {
                Mode::Msi => (IrqType::Msi, Reason::MsiUnavailable),
                Mode::Intx => (IrqType::Intx, Reason::IntxUnavailable),
                Mode::Polling => break,
            };
            let Err(error) = setup.line.request(kind, c"rkfd", self.ih.clone()) else {
                break;
            };
            let failed = mode.name();
            (mode, reason) = (self.policy.after(mode), unavailable);
            dev_info!(
                self.ih.hardware.device(),
                "{failed} is not available ({error:?}); trying {}\n",
                mode.name()
            );
        }
        let mut state = self.ih.state.lock();
        (state.mode, state.reason) = (mode, reason);
    }

    /// The watchdog's job.
    fn tick(&self) {
        let (ih, watchdog) = (&self.ih, &self.ih.watchdog);
        let mut state = ih.state.lock();
        let Some(ring) = &state.ring else { return };
        let now = Observation {
            interrupts: state.counts.interrupts,
            entries: state.counts.entries,
            owed: ring.owes_interrupt(),
            delay_ms: watchdog.delay_ms(),
        };
        // An overflow can be flagged with no entry left to interrupt for.
        let (overflowed, polling) = (ring.has_overflowed(), state.is_polling());
        state.counts.ticks += 1;
        let action = match polling {
            _ if parameter(&module_parameters::irq_recovery) == 0 => Action::None,
            false => state.detector.tick(now),
            true => state.detector.poll(now),
        };
        drop(state);

        if polling || overflowed {
            let batch = ih.drain_all(polling);
            let mut state = ih.state.lock();
            if polling && state.in_storm && StormMeter::is_calm(batch.entries, batch.strays) {
                state.in_storm = false;
                ih.apply_mode(&mut state);
            }
        }
        match action {
            Action::Rescue if ih.drain_all(false).entries != 0 => {
                ih.state.lock().counts.rescues += 1
            }
            Action::GiveUp => self.give_up(now.interrupts),
            Action::Sweep if ih.scan_all() != 0 => self.check_for_stall(now.entries),
            _ => {}
        }

        let state = ih.state.lock();
        let needed = watchdog.has_waiters() || state.detector.is_undecided();
        if state.in_storm || (needed && state.detector.is_standing_in()) {
            watchdog.work.run_after(FAST_TICK_MS);
        } else if needed && (state.is_polling() || state.detector.is_active()) {
            watchdog.wake();
        } else if needed {
            watchdog.back_off();
        }
    }

    /// Decides what it means that a sweep found signals, when the ring has brought `entries`.
    ///
    /// A process has one signal page for all its GPUs, so they may be another's, or their entries
    /// may be on their way. Only a test entry that does not arrive shows that this ring has stalled.
    fn check_for_stall(&self, entries: u64) {
        let known = self.ih.state.lock().detector.is_stalled();
        if !known {
            let fence = self.kiq.submit(Kiq::interrupt);
            let is_sent = || fence.is_some_and(|fence| self.kiq.is_signalled(fence));
            if !timeout::poll(&self.ih.hardware, TEST_TIMEOUT, is_sent) {
                return;
            }
            self.ih.hardware.flush();
        }
        let mut state = self.ih.state.lock();
        if state.ring.is_none() || state.owes_interrupt() || state.counts.entries != entries {
            return;
        }
        state.counts.rescues += 1;
        state.detector.note_stall();
        drop(state);
        if !known {
            ratelimited!(dev_warn!(
                self.ih.hardware.device(),
                "the interrupt ring has stalled; scanning the signal pages until it moves\n"
            ));
        }
    }

    /// Moves to the next mode, unless the count of `interrupts` has changed at the last moment.
    fn give_up(&self, interrupts: u64) {
        let (hardware, mut setup) = (&self.ih.hardware, self.setup.lock());
        hardware.flush();
        let mut state = self.ih.state.lock();
        let (failed, arrived) = (state.mode, state.counts.interrupts != interrupts);
        let Some(ring) = state.ring.as_mut().filter(|_| !arrived) else {
            return;
        };
        ring.set_mode(hardware, Mode::Polling);
        drop(state);

        let (reason, advice) = match failed {
            Mode::Msi => (Reason::MsiSilent, "msi=0 avoids MSI from the start"),
            _ => (Reason::IntxSilent, "msi=0 would not help"),
        };
        let next = self.policy.after(failed);
        dev_warn!(
            hardware.device(),
            "{} went silent with entries in the ring; switching to {} ({advice})\n",
            failed.name(),
            next.name()
        );
        self.connect(&mut setup, (next, reason));
        self.ih.drain_all(false);
        self.ih.apply_mode(&mut self.ih.state.lock());
    }
}

impl Engine for Interrupts {
    fn shut_down(&self) {
        self.stop();
        let mut setup = self.setup.lock();
        setup.line.free();
        setup.stopped_ring = None;
        drop(setup);
        self.ih.state.lock().removed = true;
        self.ih.scan_all();
        for handler in self.ih.select(|route| Some(route.handler.clone())) {
            handler.gpu_removed(self.ih.hardware.gpu_id);
        }
    }
}
