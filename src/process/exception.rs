// SPDX-License-Identifier: GPL-2.0

//! A process's exceptions, from their cause until a debugger or the runtime has taken them.
//!
//! A set of them is a mask, in which bit `n - 1` stands for the ABI's code `n`. Those that a
//! debugger has subscribed to go to it alone, and it may pass them on.

use core::mem::take;
use kernel::{prelude::*, rbtree::RBTree, rbtree::RBTreeNode, sync::Arc};

use crate::{
    abi::*,
    device::MAX_GPUS,
    logic::ih::{Fault, QueueException},
    sys::{
        cgroup::GFP_CHARGED,
        compat::{new_spinlock_irq, SpinLockIrq},
        work::Work,
    },
};

/// The mask of one exception `code`, which is 1 to 64.
pub(crate) const fn mask(code: u32) -> u64 {
    1 << (code.wrapping_sub(1) % u64::BITS)
}

/// A GPU's ID, and a doorbell on it.
pub(super) type QueueKey = (u32, u32);

/// What an exception has happened to.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Queue(QueueKey),
    /// By its ID.
    Device(u32),
    Process,
}

/// What a debugger finds as its next event.
pub(crate) struct Event {
    pub(crate) exceptions: u64,
    pub(crate) gpu_id: u32,
    pub(crate) queue_id: u32,
}

struct Queue {
    id: u32,
    /// An SDMA queue has none, and so no way to tell the runtime.
    save_address: Option<u64>,
    /// Runs when there is something for the runtime.
    report: Arc<Work>,
    for_runtime: u64,
    ever_reported: bool,
    for_debugger: u64,
}

#[derive(Clone, Copy, Default)]
struct Device {
    /// Zero while the entry is free.
    gpu_id: u32,
    exceptions: u64,
    /// The first since the debugger last cleared its memory violation.
    fault: Option<Fault>,
}

/// What there is only while a debugger is attached.
struct Subscription {
    wanted: u64,
    /// Wakes the debugger, once for each of the `wake_ups` that it is owed.
    work: Arc<Work>,
    wake_ups: usize,
    process: u64,
    devices: [Device; MAX_GPUS],
}

impl Subscription {
    fn device(&mut self, gpu_id: u32) -> Option<&mut Device> {
        let device = (self.devices.iter_mut()).find(|it| it.gpu_id == gpu_id || it.gpu_id == 0)?;
        device.gpu_id = gpu_id;
        Some(device)
    }

    /// Wakes the debugger if it wants any of `exceptions`, and tells whether it does.
    fn notify(&mut self, exceptions: u64) -> bool {
        let is_wanted = self.wanted & exceptions != 0;
        if is_wanted {
            self.wake_ups = self.wake_ups.saturating_add(1);
            self.work.run_now();
        }
        is_wanted
    }
}

struct State {
    runtime_listens: bool,
    debugger: Option<KBox<Subscription>>,
    queues: RBTree<QueueKey, Queue>,
}

impl State {
    /// Where the debugger's exceptions of `source` are kept.
    fn status(&mut self, source: Source) -> Option<&mut u64> {
        let debugger = self.debugger.as_mut()?;
        Some(match source {
            Source::Queue(key) => &mut self.queues.get_mut(&key)?.for_debugger,
            Source::Device(gpu_id) => &mut debugger.device(gpu_id)?.exceptions,
            Source::Process => &mut debugger.process,
        })
    }

    fn raise(&mut self, source: Source, exceptions: u64) -> bool {
        let noted = self.status(source).map(|status| *status |= exceptions);
        (noted.and(self.debugger.as_mut())).is_some_and(|debugger| debugger.notify(exceptions))
    }

    /// The exceptions of each source: the queues first, and the process last.
    fn statuses(&mut self) -> impl Iterator<Item = (u32, u32, &mut u64)> {
        let queues = (self.queues.iter_mut())
            .map(|(&(gpu_id, _), queue)| (gpu_id, queue.id, &mut queue.for_debugger));
        let others = self.debugger.iter_mut().flat_map(|debugger| {
            let Subscription {
                devices, process, ..
            } = &mut **debugger;
            let devices = (devices.iter_mut()).map(|it| (it.gpu_id, 0, &mut it.exceptions));
            Iterator::chain(devices, [(0, 0, process)])
        });
        Iterator::chain(queues, others)
    }
}

/// The exceptions of one address space. Any context may raise one.
#[pin_data]
pub(crate) struct Exceptions {
    #[pin]
    state: SpinLockIrq<State>,
}

impl Exceptions {
    pub(super) fn new() -> Result<Arc<Self>> {
        let exceptions = pin_init!(Self {
            state <- new_spinlock_irq!(State {
                runtime_listens: false,
                debugger: None,
                queues: RBTree::new(),
            }),
        });
        Arc::pin_init(exceptions, GFP_CHARGED)
    }

    /// Adds the queue that has a GPU's `doorbell_id`, while the result lives.
    pub(super) fn add_queue(
        self: &Arc<Self>,
        key: QueueKey,
        id: u32,
        save_address: Option<u64>,
        report: &Arc<Work>,
    ) -> Result<ExceptionRoute> {
        let queue = Queue {
            id,
            save_address,
            report: report.clone(),
            for_runtime: 0,
            ever_reported: false,
            for_debugger: 0,
        };
        let node = RBTreeNode::new(key, queue, GFP_CHARGED)?;
        self.state.lock().queues.insert(node);
        Ok(ExceptionRoute(self.clone(), key))
    }

    /// Records exceptions for the debugger, if there is one. Returns whether it wants any of them.
    pub(crate) fn raise(&self, source: Source, exceptions: u64) -> bool {
        self.state.lock().raise(source, exceptions)
    }

    /// Returns whether the debugger or the runtime is going to hear of it.
    pub(super) fn raise_on_queue(&self, gpu_id: u32, exception: QueueException) -> bool {
        let source = Source::Queue((gpu_id, exception.doorbell_id));
        self.raise(source, exception.reasons) || self.send_to_runtime(source, exception.reasons)
    }

    /// Returns whether the debugger takes the page fault.
    pub(super) fn raise_fault(&self, gpu_id: u32, fault: Fault) -> bool {
        let (mut state, violation) = (self.state.lock(), mask(EC_DEVICE_MEMORY_VIOLATION));
        let device = state.debugger.as_mut().and_then(|it| it.device(gpu_id));
        if let Some(device) = device.filter(|device| device.exceptions & violation == 0) {
            device.fault = Some(fault);
        }
        state.raise(Source::Device(gpu_id), violation)
    }

    /// Has the debugger look at all queues of a GPU that has lost interrupts, for waves that stopped.
    pub(super) fn raise_lost_traps(&self, gpu_id: u32) {
        let State {
            debugger, queues, ..
        } = &mut *self.state.lock();
        let Some(debugger) = debugger else { return };
        for (_, queue) in (queues.iter_mut())
            .filter(|(key, queue)| key.0 == gpu_id && queue.save_address.is_some())
        {
            queue.for_debugger |= mask(EC_QUEUE_WAVE_TRAP);
            debugger.notify(mask(EC_QUEUE_WAVE_TRAP));
        }
    }

    pub(super) fn set_runtime_listens(&self, listens: bool) {
        self.state.lock().runtime_listens = listens;
    }

    /// Returns whether the runtime is going to hear of it, as it does only of a compute queue's.
    pub(super) fn send_to_runtime(&self, source: Source, reasons: u64) -> bool {
        let state = &mut *self.state.lock();
        let queue = match source {
            Source::Queue(key) if state.runtime_listens => state.queues.get_mut(&key),
            _ => None,
        };
        let Some(queue) = queue.filter(|queue| queue.save_address.is_some()) else {
            return false;
        };
        queue.for_runtime |= reasons;
        queue.ever_reported = true;
        queue.report.run_now();
        true
    }

    /// Takes the save area and the reasons of the first queue from `next` on that has any for the
    /// runtime, and moves `next` past it.
    pub(super) fn take_report(&self, next: &mut QueueKey) -> Option<(u64, u64)> {
        let queues = &mut self.state.lock().queues;
        loop {
            let key = *queues.cursor_lower_bound(next)?.current().0;
            *next = (key.0, key.1 + 1);
            let queue = queues.get_mut(&key)?;
            if queue.for_runtime != 0 {
                return Some((queue.save_address?, take(&mut queue.for_runtime)));
            }
        }
    }

    /// Starts to keep exceptions for a debugger. `work` runs whenever that is owed a wake-up.
    pub(super) fn subscribe(&self, wanted: u64, work: &Arc<Work>) -> Result {
        let subscription = Subscription {
            wanted,
            work: work.clone(),
            wake_ups: 0,
            process: 0,
            devices: Default::default(),
        };
        let subscription = KBox::new(subscription, GFP_CHARGED)?;
        self.state.lock().debugger = Some(subscription);
        Ok(())
    }

    /// Forgets all that was kept for the debugger.
    pub(super) fn unsubscribe(&self) {
        let mut state = self.state.lock();
        state.statuses().for_each(|(.., status)| *status = 0);
        let subscription = state.debugger.take();
        drop(state);
        drop(subscription);
    }

    /// Changes what the debugger wants, and wakes it if some of that has happened already.
    pub(crate) fn set_wanted(&self, wanted: u64) {
        let mut state = self.state.lock();
        let pending = state.statuses().fold(0, |all, (.., status)| all | *status);
        if let Some(debugger) = &mut state.debugger {
            debugger.wanted = wanted;
            debugger.notify(pending);
        }
    }

    /// Whether a debugger takes the page faults.
    pub(super) fn debugger_wants_faults(&self) -> bool {
        let state = self.state.lock();
        (state.debugger.as_ref())
            .is_some_and(|it| it.wanted & mask(EC_DEVICE_MEMORY_VIOLATION) != 0)
    }

    pub(super) fn take_wake_ups(&self) -> usize {
        (self.state.lock().debugger.as_mut()).map_or(0, |debugger| take(&mut debugger.wake_ups))
    }

    /// The debugger's exceptions of `source`, of which it then has none that are in `clear`.
    pub(crate) fn take(&self, source: Source, clear: u64) -> u64 {
        let mut state = self.state.lock();
        (state.status(source)).map_or(0, |status| core::mem::replace(status, *status & !clear))
    }

    /// As [`Self::take`], for the first source that has any that the debugger wants.
    pub(crate) fn take_next(&self, clear: u64) -> Option<Event> {
        let mut state = self.state.lock();
        let wanted = state.debugger.as_ref()?.wanted;
        let (gpu_id, queue_id, status) = state.statuses().find(|(.., it)| **it & wanted != 0)?;
        Some(Event {
            exceptions: core::mem::replace(status, *status & !clear),
            gpu_id,
            queue_id,
        })
    }

    /// The page fault behind a GPU's last memory violation.
    pub(crate) fn fault(&self, gpu_id: u32) -> Option<Fault> {
        self.state.lock().debugger.as_mut()?.device(gpu_id)?.fault
    }
}

/// Keeps a queue's exceptions coming. None reaches the runtime after it is dropped.
pub(crate) struct ExceptionRoute(Arc<Exceptions>, QueueKey);

impl ExceptionRoute {
    pub(crate) fn source(&self) -> Source {
        Source::Queue(self.1)
    }
}

impl Drop for ExceptionRoute {
    fn drop(&mut self) {
        let Self(exceptions, key) = self;
        let queue = exceptions.state.lock().queues.remove(key);
        exceptions.raise(Source::Device(key.0), mask(EC_DEVICE_QUEUE_DELETE));
        if let Some(queue) = queue.filter(|queue| queue.ever_reported) {
            queue.report.flush();
        }
    }
}
