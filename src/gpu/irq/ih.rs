// SPDX-License-Identifier: GPL-2.0

//! The interrupt handler (IH), and what it shares with everyone else.
//!
//! The handler reads the ring and wakes waiters itself. Only what is not bounded is deferred: scans
//! of signal pages, and the tail of a storm.

use core::mem::take;
use kernel::{
    irq::IrqReturn,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use zerocopy::FromZeros;

use super::{
    ring::Ring,
    route::{self, Route, Routes},
    watchdog::Watchdog,
};
use crate::{
    abi,
    gpu::hardware::Hardware,
    hw,
    logic::{
        ih::RING_ENTRIES,
        irq::{LossDetector, Mode, Reason, StormMeter, FAST_TICK_MS},
    },
    sys::{
        clock,
        compat::{new_spinlock_irq, SpinLockIrq},
        irq::Handler,
        trace,
        work::Work,
    },
};

/// The most entries that are delivered without enabling the CPU's interrupts in between.
const BATCH: u32 = 64;

pub(super) struct State {
    /// `None` while the GPU is being reset, and once it is gone.
    pub(super) ring: Option<Ring>,
    pub(super) mode: Mode,
    pub(super) reason: Reason,
    /// Interrupts are masked, and the watchdog reads the ring.
    pub(super) in_storm: bool,
    meter: StormMeter,
    pub(super) detector: LossDetector,
    pub(super) routes: Routes,
    pub(super) counts: abi::rkfd_interrupt_info,
    pub(super) removed: bool,
}

impl State {
    /// Whether the device is told not to interrupt.
    pub(super) fn is_polling(&self) -> bool {
        self.in_storm || self.mode == Mode::Polling
    }

    /// Whether the device counts any entry as unread.
    pub(super) fn owes_interrupt(&self) -> bool {
        self.ring.as_ref().is_some_and(Ring::owes_interrupt)
    }
}

/// What reading the ring brought.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) entries: u32,
    pub(super) strays: u32,
    overflowed: bool,
}

/// The handler of one GPU's interrupt.
#[pin_data]
pub(super) struct Ih {
    pub(super) hardware: Arc<Hardware>,
    pub(super) watchdog: Arc<Watchdog>,
    /// Asks for [`Self::scan_flagged`].
    pub(super) scanner: Arc<Work>,
    /// Asks for [`Self::repeat_lost_faults`], which can wait long for a queue.
    pub(super) fault_finder: Arc<Work>,
    #[pin]
    pub(super) state: SpinLockIrq<State>,
}

impl Ih {
    pub(super) fn new(hardware: &Arc<Hardware>) -> Result<Arc<Self>> {
        let ih = try_pin_init!(Self {
            hardware: hardware.clone(),
            watchdog: Watchdog::new()?,
            scanner: Work::new()?,
            fault_finder: Work::new()?,
            state <- new_spinlock_irq!(State {
                ring: None,
                mode: Mode::Polling,
                reason: Reason::Default,
                in_storm: false,
                meter: StormMeter::default(),
                detector: LossDetector::default(),
                routes: Routes::new(),
                counts: FromZeros::new_zeroed(),
                removed: false,
            }),
        });
        Arc::pin_init(ih, GFP_KERNEL)
    }

    /// Tells the device how to interrupt from now on, which it does at once if entries remain.
    pub(super) fn apply_mode(&self, state: &mut State) {
        let polling = state.is_polling();
        let mode = if polling { Mode::Polling } else { state.mode };
        if let Some(ring) = &mut state.ring {
            ring.set_mode(&self.hardware, mode);
            ring.publish(&self.hardware);
        }
        self.watchdog.polling.store(polling, Relaxed);
    }

    /// Delivers one batch of entries, without giving them back to the device.
    fn drain(&self, state: &mut State) -> Batch {
        let mut batch = Batch::default();
        let Some(ring) = &mut state.ring else {
            return batch;
        };
        batch.overflowed = ring.take_overflow(&self.hardware);
        for entry in ring.read(BATCH) {
            let wanted = route::deliver(&self.hardware, &self.scanner, &mut state.routes, &entry);
            batch.entries += 1;
            batch.strays += u32::from(!wanted);
        }
        state.counts.entries += u64::from(batch.entries);
        state.counts.strays += u64::from(batch.strays);
        if batch.overflowed {
            self.recover_from_overflow(state);
        }
        batch
    }

    /// Delivers up to a ring's worth of entries, and gives them back if `publish`.
    pub(super) fn drain_all(&self, publish: bool) -> Batch {
        let mut total = Batch::default();
        loop {
            let mut state = self.state.lock();
            let batch = self.drain(&mut state);
            let last = batch.entries < BATCH || total.entries >= RING_ENTRIES;
            total.entries += batch.entries;
            total.strays += batch.strays;
            if let Some(ring) = &mut state.ring {
                // Holding entries back must not fill the ring.
                let threshold = if publish && last { 1 } else { RING_ENTRIES / 2 };
                if ring.unpublished() >= threshold {
                    ring.publish(&self.hardware);
                }
            }
            if last {
                return total;
            }
        }
    }

    fn recover_from_overflow(&self, state: &mut State) {
        state.counts.overflows += 1;
        if state.counts.overflows.is_power_of_two() {
            dev_warn!(
                self.hardware.device(),
                "the interrupt ring overflowed ({} so far); scanning the signal pages\n",
                state.counts.overflows
            );
        }
        self.flag_all(state);
        (state.routes.values()).for_each(|route| route.handler.entries_lost(self.hardware.gpu_id));
        // A retry fault that was lost would keep its entry, and so never be reported again.
        hw::ih::empty_retry_cam(self.hardware.chip, &*self.hardware);
        self.fault_finder.run_now();
    }

    /// Has every process's signal page scanned soon.
    pub(super) fn flag_all(&self, state: &mut State) {
        for route in state.routes.values_mut() {
            route.needs_scan = true;
        }
        self.scanner.run_now();
    }

    pub(super) fn scan_flagged(&self) {
        let flagged =
            |route: &mut Route| take(&mut route.needs_scan).then(|| route.handler.clone());
        for handler in self.select(flagged) {
            handler.scan(self.hardware.gpu_id);
        }
    }

    /// Scans every process's signal page, and returns how many events fired.
    pub(super) fn scan_all(&self) -> usize {
        let all = self.select(|route| Some(route.handler.clone()));
        all.map(|handler| handler.scan(self.hardware.gpu_id)).sum()
    }

    /// A page fault leaves no mark in the signal page. The hubs remember that there was one, but
    /// only by a VMID that may have changed hands. A queue that has faulted reports it again when it
    /// is loaded again, so this reloads them all.
    pub(super) fn repeat_lost_faults(&self) {
        if hw::gmc::take_fault_status(&self.hardware.shape, &*self.hardware) {
            let unharmed =
                |route: &mut Route| route.errors.fault.is_none().then(|| route.client.clone());
            self.select(unharmed)
                .for_each(|client| drop(client.pause()));
        }
    }

    /// What `pick` takes from each process, with the lock dropped in between.
    pub(super) fn select<'a, T>(
        &'a self,
        mut pick: impl FnMut(&mut Route) -> Option<T> + 'a,
    ) -> impl Iterator<Item = T> + 'a {
        let mut next = 0;
        core::iter::from_fn(move || {
            let mut state = self.state.lock();
            let mut cursor = state.routes.cursor_lower_bound_mut(&next)?;
            loop {
                let (pasid, route) = cursor.current_mut();
                if let Some(picked) = pick(route) {
                    next = pasid + 1;
                    return Some(picked);
                }
                cursor = cursor.move_next()?;
            }
        })
    }
}

impl Handler for Ih {
    fn handle(&self) -> IrqReturn {
        trace::interrupt(self.hardware.gpu_id, 0);
        let state = &mut *self.state.lock();
        let owed = state.owes_interrupt();
        let batch = self.drain(state);
        let (entries, strays) = (batch.entries, batch.strays);
        let ours = owed || entries != 0 || batch.overflowed;
        if ours {
            state.counts.interrupts += 1;
        } else {
            state.counts.spurious += 1;
        }

        if state.meter.record(entries, strays, clock::monotonic_ns) && !state.in_storm {
            // Masked, a flood costs one pass over the ring for each tick.
            state.in_storm = true;
            state.counts.storms += 1;
            self.apply_mode(state);
            self.watchdog.work.run_after(FAST_TICK_MS);
        } else if let Some(ring) = &mut state.ring {
            // Also with nothing read: it rearms MSI, and VFIO unmasks INTx only on an access.
            ring.publish(&self.hardware);
        } else {
            self.hardware.flush();
        }

        if ours || state.mode == Mode::Msi {
            IrqReturn::Handled
        } else {
            IrqReturn::None
        }
    }
}
