// SPDX-License-Identifier: GPL-2.0

//! Delivering the ring's entries to the processes that they name.

use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

use crate::{
    gpu::{hardware::Hardware, sched::client::Client, smi::SmiEvent},
    hw,
    log::ratelimited,
    logic::{
        event::EventId,
        ih::{Entry, Fault, FaultCause, Message, QueueException, RawEntry, RetryQueue},
    },
    sys::{trace, work::Work},
};

/// The part of a process that a GPU's interrupts reach.
pub(crate) trait InterruptHandler: Send + Sync {
    /// Fires event `id` if the GPU has marked its slot; `false` calls for a [`Self::scan`]. This
    /// runs in the interrupt handler.
    fn signal(&self, gpu_id: u32, id: EventId) -> bool;

    /// Fires every event whose slot is marked, and returns how many there were.
    fn scan(&self, gpu_id: u32) -> usize;

    /// Returns whether a debugger takes the fault, so that the process is not stopped for it. This
    /// runs in the interrupt handler.
    fn offer_fault(&self, _gpu_id: u32, _fault: Fault) -> bool {
        false
    }

    /// The ring has overflowed, and may have lost any entry. This runs in the interrupt handler.
    fn entries_lost(&self, _gpu_id: u32) {}

    /// Reports the process's first page fault on the GPU. This runs in the interrupt handler.
    fn page_fault(&self, gpu_id: u32, fault: Fault);

    /// Returns whether the process takes such reports. This runs in the interrupt handler.
    fn queue_exception(&self, _gpu_id: u32, _exception: QueueException) -> bool {
        false
    }

    /// The GPU has been unbound, and will fire nothing more.
    fn gpu_removed(&self, gpu_id: u32);
}

/// One process, as entries reach it.
pub(super) struct Route {
    pub(super) client: Arc<Client>,
    pub(super) handler: Arc<dyn InterruptHandler>,
    /// Its signal page may hold a mark that no entry will name.
    pub(super) needs_scan: bool,
    pub(super) errors: ClientErrors,
    /// Its retry faults, and what serves them if anything does.
    pub(super) retries: RetryQueue,
    pub(super) retry_work: Option<Arc<Work>>,
}

impl Route {
    /// Gives a page fault to the process's debugger, or else stops the process for it.
    pub(super) fn report_fault(&mut self, hardware: &Hardware, fault: Fault) -> bool {
        self.handler.offer_fault(hardware.gpu_id, fault) || self.stop_for_fault(hardware, fault)
    }

    /// Returns `false` if an earlier fault has stopped the process.
    pub(super) fn stop_for_fault(&mut self, hardware: &Hardware, fault: Fault) -> bool {
        // Other waves go on faulting until the queues have stopped. The first says why.
        if self.errors.fault.is_some() {
            return false;
        }
        self.errors.fault = Some(fault);
        self.client.announce(SmiEvent::PageFault);
        trace::page_fault(hardware.gpu_id, self.client.owner.pid, fault.address);
        self.client.halt();
        let cause = match fault.cause {
            FaultCause::NotPresent => "page not present",
            FaultCause::ReadOnly => "write to a read-only page",
            FaultCause::NoExecute => "page not executable",
            FaultCause::Unknown => "access not allowed",
        };
        ratelimited!(dev_warn!(
            hardware.device(),
            "GPU page fault at {:#x} ({cause}): stopped the queues of {}\n",
            fault.address,
            self.client.owner
        ));
        self.handler.page_fault(hardware.gpu_id, fault);
        true
    }
}

/// What the GPU has held against a process.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClientErrors {
    /// The page fault that stopped it.
    pub(crate) fault: Option<Fault>,
    pub(crate) bad_packet: bool,
}

/// Processes by PASID.
pub(super) type Routes = RBTree<u32, Route>;

/// Delivers one entry, or leaves that to `scanner`. Returns `false` for a stray entry.
pub(super) fn deliver(
    hardware: &Hardware,
    scanner: &Work,
    routes: &mut Routes,
    raw: &RawEntry,
) -> bool {
    let (gpu_id, device) = (hardware.gpu_id, hardware.device());
    let Entry { pasid, message } = Entry::decode(raw);
    let route = routes.get_mut(&u32::from(pasid));
    let tgid = route.as_ref().map_or(0, |route| route.client.owner.pid);
    trace::ring_entry(gpu_id, tgid, raw[0], raw[4]);
    let Some(route) = route else {
        if let Message::Retry(fault) = message {
            hw::ih::free_retry_entry(hardware, fault.cam_index);
        }
        return message == Message::Nothing;
    };

    let owner = &route.client.owner;
    match message {
        Message::Nothing => true,
        Message::Malformed => false,
        Message::Trap { exception, .. } if route.handler.queue_exception(gpu_id, exception) => true,
        Message::Signal { id } | Message::Trap { id, .. } => {
            let fired = route.handler.signal(gpu_id, id);
            if !fired && !core::mem::replace(&mut route.needs_scan, true) {
                scanner.run_now();
            }
            fired
        }
        Message::BadPacket(exception) => {
            route.errors.bad_packet = true;
            ratelimited!(dev_warn!(
                device,
                "bad packet on the queue with doorbell {} of {}\n",
                exception.doorbell_id,
                owner
            ));
            route.handler.queue_exception(gpu_id, exception)
        }
        Message::BadSdmaPacket => {
            route.errors.bad_packet = true;
            ratelimited!(dev_warn!(
                device,
                "bad packet on an SDMA queue of {}\n",
                owner
            ));
            false
        }
        Message::Fault(fault) => route.report_fault(hardware, fault),
        Message::Retry(fault) => {
            let work = (route.retry_work.as_ref()).filter(|_| route.retries.push(fault));
            match work {
                Some(work) => work.run_unless_due(0),
                // If the page is still needed, it will be reported again.
                None => hw::ih::free_retry_entry(hardware, fault.cam_index),
            }
            work.is_some()
        }
    }
}
