// SPDX-License-Identifier: GPL-2.0

//! A GPU's interrupts: choosing how they arrive, and their life from probe to unbind.
//!
//! The handler reads the ring and wakes waiters itself ([`ring`], [`route`]). Only what is not
//! bounded is deferred: scans of signal pages, and the tail of a storm. A [`watchdog`] stands in
//! when interrupts fail.

mod report;
mod ring;
mod route;
mod watchdog;

pub(crate) use route::{InterruptHandler, InterruptRegistration};
pub(crate) use watchdog::Watchdog;

use kernel::{
    irq::{Handler, IrqReturn},
    new_mutex, new_spinlock_irq,
    pci::IrqType,
    prelude::*,
    sync::{Arc, Mutex, SpinLockIrq},
    time::{delay::fsleep, Delta, Instant, Monotonic},
};
use zerocopy::FromZeros;

use super::{
    hardware::Hardware,
    running::{Engine, Running},
    sched::Scheduler,
};
use crate::{
    abi, hw,
    logic::irq::{Mode, MsiPolicy, Reason, StormMeter, Watch},
    module_parameters,
    sys::{clock, irq::Line, trace, work::Work},
};
use ring::Ring;
use route::Routes;

/// The most entries that are delivered without enabling the CPU's interrupts in between.
const BATCH: u32 = 64;

/// How long the test interrupt's entry may take to reach the ring.
const PROOF_TIMEOUT: Delta = Delta::from_secs(5);

/// What the handler shares with everyone else.
struct State {
    /// `None` while the GPU is being reset, and once it is gone.
    ring: Option<Ring>,
    mode: Mode,
    reason: Reason,
    /// Interrupts are masked, and the watchdog reads the ring.
    in_storm: bool,
    meter: StormMeter,
    watch: Watch,
    routes: Routes,
    counts: abi::rkfd_interrupt_info,
    removed: bool,
}

impl State {
    /// How the device is told to interrupt.
    fn effective_mode(&self) -> Mode {
        if self.in_storm {
            Mode::Polling
        } else {
            self.mode
        }
    }
}

/// What is changed only by sleeping.
struct Setup {
    line: Option<Line<Interrupts>>,
    /// The ring while it is not in [`State`].
    stopped_ring: Option<Ring>,
}

/// One GPU's interrupts.
#[pin_data]
pub(crate) struct Interrupts {
    hardware: Arc<Hardware>,
    policy: MsiPolicy,
    /// The `irq_recovery` parameter.
    recovers: bool,
    demand: Arc<Watchdog>,
    /// Scans the signal pages that need it.
    scanner: Arc<Work>,
    /// Looks for faults that an overflow hid. It can wait long for the scheduler, so it is apart.
    fault_finder: Arc<Work>,
    #[pin]
    setup: Mutex<Setup>,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Interrupts {
    /// Starts the ring, with the best kind of interrupt that is allowed and available.
    pub(crate) fn start(scheduler: &Scheduler) -> Result<Running<Self>> {
        let hardware = &scheduler.hardware;
        let Some(policy) = MsiPolicy::from_parameter(module_parameters::msi.value()) else {
            dev_err!(hardware.device(), "the msi parameter must be -1, 0 or 1\n");
            return Err(EINVAL);
        };
        let (mode, reason) = policy.first();
        let this = try_pin_init!(Self {
            hardware: hardware.clone(),
            policy,
            recovers: module_parameters::irq_recovery.value(),
            demand: Watchdog::new()?,
            scanner: Work::new()?,
            fault_finder: Work::new()?,
            setup <- new_mutex!(Setup {
                line: None,
                stopped_ring: Some(Ring::new(hardware)?),
            }),
            state <- new_spinlock_irq!(State {
                ring: None,
                mode,
                reason,
                in_storm: false,
                meter: StormMeter::default(),
                watch: Watch::default(),
                routes: Routes::new(),
                counts: FromZeros::new_zeroed(),
                removed: false,
            }),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        let mut running = Running::new(this.clone());
        running.spawn(this.demand.work(), Self::tick)?;
        running.spawn(&this.scanner, |this| this.scan_flagged())?;
        running.spawn(&this.fault_finder, |this| this.repeat_lost_faults())?;
        this.connect(&mut this.setup.lock(), mode, reason);
        this.check_policy()?;
        this.restart();
        this.prove(|| scheduler.raise_test_interrupt())?;
        Ok(running)
    }

    /// What a process tells when its threads wait for this GPU.
    pub(crate) fn watchdog(&self) -> &Arc<Watchdog> {
        &self.demand
    }

    /// Checks that an interrupt really arrives after `raise`, and moves on to the next mode for as
    /// long as none does.
    fn prove(&self, raise: impl Fn() -> Result) -> Result {
        if !self.recovers {
            return Ok(());
        }
        // To the watchdog this is one more waiter.
        self.demand.add_waiter();
        let result = (|| {
            while self.mode() != Mode::Polling && !self.prove_mode(&raise)? {}
            self.check_policy()
        })();
        self.demand.remove_waiter();
        result
    }

    /// Returns `false` if the watchdog gave up on the present mode.
    fn prove_mode(&self, raise: &impl Fn() -> Result) -> Result<bool> {
        let before = self.info();
        raise()?;
        let start = Instant::<Monotonic>::now();
        loop {
            let now = self.info();
            if now.mode != before.mode || now.interrupts != before.interrupts {
                return Ok(now.mode == before.mode);
            }
            // The watchdog's patience is limited, so an undecided one is not waited for in vain.
            if start.elapsed() > PROOF_TIMEOUT && !self.state.lock().watch.is_undecided() {
                dev_warn!(
                    self.hardware.device(),
                    "the test interrupt never reached the ring\n"
                );
                return Ok(true);
            }
            fsleep(Delta::from_micros(200));
        }
    }

    fn check_policy(&self) -> Result {
        if self.policy == MsiPolicy::Require && self.mode() != Mode::Msi {
            dev_err!(
                self.hardware.device(),
                "msi=1 demands MSI, which does not work here\n"
            );
            return Err(ENODEV);
        }
        Ok(())
    }

    pub(crate) fn mode(&self) -> Mode {
        self.state.lock().mode
    }

    /// Leaves the device alone until [`Interrupts::restart`], for a reset or a suspend.
    pub(crate) fn stop(&self) {
        let mut setup = self.setup.lock();
        self.drain_all(true);
        let ring = self.state.lock().ring.take();
        if ring.is_some() {
            hw::ih::stop(&*self.hardware);
            setup.stopped_ring = ring;
        }
    }

    /// Starts the ring afresh, on a device that may have lost its registers.
    pub(crate) fn restart(&self) {
        let mut setup = self.setup.lock();
        let Some(mut ring) = setup.stopped_ring.take() else {
            return;
        };
        ring.start(&self.hardware);

        let mut state = self.state.lock();
        state.ring = Some(ring);
        state.in_storm = false;
        state.watch = Watch::default();
        self.apply_mode(&mut state);
        // The GPU may have marked slots while there was no ring to say so.
        self.flag_all(&mut state);
        self.demand.renew();
    }

    /// Sets up `mode`, or else the next that is available. The device's interrupts are masked.
    fn connect(self: &Arc<Self>, setup: &mut Setup, mut mode: Mode, mut reason: Reason) {
        setup.line = None;
        while setup.line.is_none() {
            let (kind, unavailable) = match mode {
                Mode::Msi => (IrqType::Msi, Reason::MsiUnavailable),
                Mode::Intx => (IrqType::Intx, Reason::IntxUnavailable),
                Mode::Polling => break,
            };
            match Line::new(&self.hardware.function, kind, c"rkfd", self.clone()) {
                Ok(line) => setup.line = Some(line),
                Err(error) => {
                    let failed = mode;
                    (mode, reason) = (self.policy.after(failed), unavailable);
                    dev_info!(
                        self.hardware.device(),
                        "{} is not available ({error:?}); trying {}\n",
                        report::label(failed),
                        report::label(mode)
                    );
                }
            }
        }
        let mut state = self.state.lock();
        (state.mode, state.reason) = (mode, reason);
    }

    /// Tells the device how to interrupt from now on, which it does at once if entries remain.
    fn apply_mode(&self, state: &mut State) {
        let mode = state.effective_mode();
        if let Some(ring) = &mut state.ring {
            ring.set_mode(&self.hardware, mode);
            ring.publish(&self.hardware);
        }
        self.demand.set_polling(mode == Mode::Polling);
    }
}

impl Engine for Interrupts {
    fn shut_down(&self) {
        self.stop();
        let mut setup = self.setup.lock();
        setup.line = None;
        setup.stopped_ring = None;
        drop(setup);
        self.state.lock().removed = true;
        self.report_removal();
    }
}

impl Handler for Interrupts {
    fn handle(&self) -> IrqReturn {
        trace::interrupt(self.hardware.gpu_id, 0);
        let state = &mut *self.state.lock();
        let owed = state.ring.as_ref().is_some_and(Ring::owes_interrupt);
        let batch = self.drain(state);
        let ours = owed || batch.entries != 0 || batch.overflowed;
        if ours {
            state.counts.interrupts += 1;
        } else {
            state.counts.spurious += 1;
        }

        if state
            .meter
            .record(batch.entries, batch.strays, clock::monotonic_ns)
            && !state.in_storm
        {
            self.begin_storm(state);
        } else if let Some(ring) = &mut state.ring {
            // Also with nothing read: it rearms MSI, and VFIO unmasks INTx only on an access.
            ring.publish(&self.hardware);
        } else {
            hw::ih::flush(&*self.hardware);
        }

        if ours || state.mode == Mode::Msi {
            IrqReturn::Handled
        } else {
            IrqReturn::None
        }
    }
}
