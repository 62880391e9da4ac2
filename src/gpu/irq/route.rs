// SPDX-License-Identifier: GPL-2.0

//! Delivering the ring's entries to the processes that they name.

use core::{mem::take, ops::AddAssign};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
};

use super::{Interrupts, State, BATCH};
use crate::{
    gpu::sched::Client,
    gpu::smi::SmiEvent,
    hw,
    log::ratelimited,
    logic::event::EventId,
    logic::ih::{Entry, Fault, FaultCause, Message, RawEntry, RING_ENTRIES},
    sys::trace,
};

/// The part of a process that a GPU's interrupts reach.
pub(crate) trait InterruptHandler: Send + Sync {
    /// Fires event `id` if the GPU has marked its slot; `false` calls for a [`Self::scan`]. This
    /// runs in the interrupt handler.
    fn signal(&self, gpu_id: u32, id: EventId) -> bool;

    /// Fires every event whose slot is marked, and returns how many there were.
    fn scan(&self, gpu_id: u32) -> usize;

    /// Reports the process's first page fault on the GPU. This runs in the interrupt handler.
    fn page_fault(&self, gpu_id: u32, fault: Fault);

    /// The GPU has been unbound, and will fire nothing more.
    fn gpu_removed(&self, gpu_id: u32);
}

/// One process, as entries reach it.
pub(super) struct Target {
    client: Arc<Client>,
    events: Arc<dyn InterruptHandler>,
    /// Its signal page may hold a mark that no entry will name.
    needs_scan: bool,
    pub(super) errors: ClientErrors,
}

/// What the GPU has held against a process.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClientErrors {
    /// The page fault that stopped it.
    pub(crate) fault: Option<Fault>,
    pub(crate) bad_packet: bool,
}

/// Processes by PASID.
pub(super) type Routes = RBTree<u32, Target>;

/// What reading the ring brought.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) entries: u32,
    pub(super) strays: u32,
    pub(super) overflowed: bool,
}

impl AddAssign for Batch {
    fn add_assign(&mut self, other: Self) {
        self.entries += other.entries;
        self.strays += other.strays;
        self.overflowed |= other.overflowed;
    }
}

/// Delivers a GPU's entries to one process until dropped, which takes a context that may sleep.
pub(crate) struct InterruptRegistration {
    interrupts: Arc<Interrupts>,
    pasid: u32,
}

impl Drop for InterruptRegistration {
    fn drop(&mut self) {
        let target = self.interrupts.state.lock().routes.remove(&self.pasid);
        drop(target);
    }
}

impl Interrupts {
    /// Routes the entries that carry `client`'s PASID to it and to `events`.
    pub(crate) fn register(
        self: &Arc<Self>,
        client: &Arc<Client>,
        events: Arc<dyn InterruptHandler>,
    ) -> Result<InterruptRegistration> {
        let pasid = client.pasid().into();
        let target = Target {
            client: client.clone(),
            events,
            needs_scan: false,
            errors: ClientErrors::default(),
        };
        let node = RBTreeNode::new(pasid, target, GFP_KERNEL)?;

        let mut state = self.state.lock();
        if state.removed || state.routes.get(&pasid).is_some() {
            drop(state);
            return Err(ENODEV);
        }
        state.routes.insert(node);
        Ok(InterruptRegistration {
            interrupts: self.clone(),
            pasid,
        })
    }

    /// Delivers one batch of entries, without giving them back to the device.
    pub(super) fn drain(&self, state: &mut State) -> Batch {
        let mut batch = Batch::default();
        let Some(ring) = &mut state.ring else {
            return batch;
        };
        batch.overflowed = ring.take_overflow(&self.hardware);
        for entry in ring.read(BATCH) {
            batch.entries += 1;
            batch.strays += u32::from(!self.deliver(&mut state.routes, &entry));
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
            total += batch;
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

    /// Returns `false` for a stray entry.
    fn deliver(&self, routes: &mut Routes, raw: &RawEntry) -> bool {
        let (gpu_id, Entry { pasid, message }) = (self.hardware.gpu_id, Entry::decode(raw));
        let target = routes.get_mut(&u32::from(pasid));
        let tgid = target.as_ref().map_or(0, |target| target.client.owner.pid);
        trace::ring_entry(gpu_id, tgid, raw[0], raw[4]);

        match (message, target) {
            (Message::Nothing, _) => true,
            (Message::Malformed, _) | (_, None) => false,
            (Message::Signal { id }, Some(target)) => {
                let collected = target.events.signal(gpu_id, id);
                if !collected && !core::mem::replace(&mut target.needs_scan, true) {
                    self.scanner.run_now();
                }
                collected
            }
            (Message::BadPacket { doorbell_id }, Some(target)) => {
                target.errors.bad_packet = true;
                ratelimited!(dev_warn!(
                    self.hardware.device(),
                    "bad packet on the queue with doorbell {} of {}\n",
                    doorbell_id,
                    target.client.owner
                ));
                false
            }
            (Message::BadSdmaPacket, Some(target)) => {
                target.errors.bad_packet = true;
                let (device, owner) = (self.hardware.device(), target.client.owner);
                ratelimited!(dev_warn!(
                    device,
                    "bad packet on an SDMA queue of {}\n",
                    owner
                ));
                false
            }
            // Other waves go on faulting until the queues have stopped. The first says why.
            (Message::Fault(_), Some(target)) if target.errors.fault.is_some() => false,
            (Message::Fault(fault), Some(target)) => {
                target.errors.fault = Some(fault);
                target.client.announce(SmiEvent::PageFault);
                trace::page_fault(gpu_id, tgid, fault.address);
                target.client.halt();
                self.log_fault(target, fault);
                target.events.page_fault(gpu_id, fault);
                true
            }
        }
    }

    fn log_fault(&self, target: &Target, fault: Fault) {
        let cause = match fault.cause {
            FaultCause::NotPresent => "page not present",
            FaultCause::ReadOnly => "write to a read-only page",
            FaultCause::NoExecute => "page not executable",
            FaultCause::Unknown => "access not allowed",
        };
        ratelimited!(dev_warn!(
            self.hardware.device(),
            "GPU page fault at {:#x} ({cause}): stopped the queues of {}\n",
            fault.address,
            target.client.owner
        ));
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
        self.fault_finder.run_now();
    }

    /// Has every process's signal page scanned soon.
    pub(super) fn flag_all(&self, state: &mut State) {
        for target in state.routes.values_mut() {
            target.needs_scan = true;
        }
        self.scanner.run_now();
    }

    /// The scanner's job.
    pub(super) fn scan_flagged(&self) {
        let flagged =
            |target: &mut Target| take(&mut target.needs_scan).then(|| target.events.clone());
        for events in self.select(flagged) {
            events.scan(self.hardware.gpu_id);
        }
    }

    /// Scans every process's signal page, and returns how many events fired.
    pub(super) fn scan_all(&self) -> usize {
        let all = self.select(|target| Some(target.events.clone()));
        all.map(|events| events.scan(self.hardware.gpu_id)).sum()
    }

    /// A page fault leaves no mark in the signal page. The hubs remember that there was one, but
    /// only by a VMID that may have changed hands. A stalled queue faults again when it is loaded
    /// again, so this reloads them all.
    pub(super) fn repeat_lost_faults(&self) {
        if hw::gmc::take_fault_status(&*self.hardware) {
            for client in
                self.select(|target| target.errors.fault.is_none().then(|| target.client.clone()))
            {
                drop(client.pause());
            }
        }
    }

    pub(super) fn report_removal(&self) {
        let gpu_id = self.hardware.gpu_id;
        for events in self.select(|target| Some(target.events.clone())) {
            events.scan(gpu_id);
            events.gpu_removed(gpu_id);
        }
    }

    /// What `pick` takes from each process, with the lock dropped in between.
    fn select<'a, T>(
        &'a self,
        mut pick: impl FnMut(&mut Target) -> Option<T> + 'a,
    ) -> impl Iterator<Item = T> + 'a {
        let mut next = 0;
        core::iter::from_fn(move || {
            let mut state = self.state.lock();
            let mut cursor = state.routes.cursor_lower_bound_mut(&next)?;
            loop {
                let (pasid, target) = cursor.current_mut();
                if let Some(picked) = pick(target) {
                    next = pasid + 1;
                    return Some(picked);
                }
                cursor = cursor.move_next()?;
            }
        })
    }
}
