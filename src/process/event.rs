// SPDX-License-Identifier: GPL-2.0

//! A process's events: the lock around their table, the signal page, and those who sleep on them.

mod checkpoint;
mod file;
mod reporter;
mod wait;

pub(crate) use self::file::EventFile;

use kernel::{
    new_condvar,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        atomic::{Full, Relaxed},
        Arc, CondVar,
    },
    task::Pid,
};
use zerocopy::FromZeros;

use super::exception::Exceptions;
use crate::{
    abi,
    gpu::{InterruptHandler, Watchdog},
    log::reject,
    logic::{
        event::{
            BadEvent, ChannelSet, CreateError, EventId, Kind, Sighting, Slots, Spare, Table, Waker,
            CHANNELS,
        },
        ih::{Fault, FaultCause, QueueException},
    },
    mm::SignalPage,
    sys::{
        cgroup::GFP_CHARGED,
        compat::{new_spinlock_irq, PollCondVarBox, SpinLockIrq},
        task::{current_tgid, Identity},
        trace,
        work::Work,
    },
    usage,
};

const IDLE_SLOT: u64 = u64::MAX;

/// The source of what no GPU caused.
const CPU: u32 = 0;

/// A page fault as the ABI describes it.
pub(crate) fn memory_exception(gpu_id: u32, fault: Fault) -> abi::kfd_hsa_memory_exception_data {
    abi::kfd_hsa_memory_exception_data {
        failure: abi::kfd_memory_exception_failure {
            NotPresent: (fault.cause == FaultCause::NotPresent).into(),
            ReadOnly: (fault.cause == FaultCause::ReadOnly).into(),
            NoExecute: (fault.cause == FaultCause::NoExecute).into(),
            imprecise: 0,
        },
        va: fault.address,
        gpu_id,
        ErrorType: abi::KFD_MEM_ERR_NO_RAS,
    }
}

impl Slots for SignalPage {
    fn take(&self, slot: EventId) -> bool {
        // The load keeps a scan from dirtying the whole page.
        self.slot(slot as usize).is_some_and(|slot| {
            slot.load(Relaxed) != IDLE_SLOT && slot.xchg(IDLE_SLOT, Full) != IDLE_SLOT
        })
    }
}

/// The wait queues of open [`EventFile`]s, by event and by a number that tells them apart.
type Files = RBTree<(EventId, u64), Arc<PollCondVarBox>>;

fn files_of(files: &Files, id: EventId) -> impl Iterator<Item = &PollCondVarBox> {
    let mut next = (id, 0);
    core::iter::from_fn(move || {
        let key = *files.cursor_lower_bound(&next)?.current().0;
        next = (id, key.1 + 1);
        Some(&**files.get(&key).filter(|_| key.0 == id)?)
    })
}

/// Everyone who may be asleep on a process's events.
struct Sleepers<'a> {
    events: &'a Events,
    files: &'a Files,
    /// For tracing: the GPU that fires events, or [`CPU`].
    source: u32,
}

impl Sleepers<'_> {
    fn wake_channels(&self, channels: ChannelSet) {
        for channel in channels.iter() {
            self.events.channels[channel].notify_all();
        }
    }
}

impl Waker for Sleepers<'_> {
    fn wake(&self, id: EventId, age: Option<u64>, channels: ChannelSet) {
        if let Some(age) = age {
            trace::event_signal(self.source, self.events.tgid, id, age);
        }
        self.wake_channels(channels);
        files_of(self.files, id).for_each(|queue| queue.notify_all());
    }
}

/// A GPU that can fire the events.
struct EventSource {
    /// Its ID as the process knows it.
    name: u32,
    watchdog: Arc<Watchdog>,
}

struct State {
    table: Table,
    page: Option<SignalPage>,
    files: Files,
    files_opened: u64,
    /// By their actual IDs.
    gpus: RBTree<u32, EventSource>,
    /// Threads that are asleep in a wait.
    waiters: u32,
    /// Those threads and the open files: while there are any, the process holds each [`Watchdog`].
    listeners: u32,
    /// The process has exited or lost its last GPU, so nobody may go to sleep.
    dead: bool,
    reported_full: bool,
    /// What events of these kinds report. All events of a kind fire together, so they share it.
    memory_exception: abi::kfd_hsa_memory_exception_data,
    hardware_exception: abi::kfd_hsa_hw_exception_data,
}

impl State {
    fn name_of(&self, gpu_id: u32) -> u32 {
        self.gpus.get(&gpu_id).map_or(gpu_id, |gpu| gpu.name)
    }

    fn add_listener(&mut self) {
        self.listeners += 1;
        self.gpus.values().for_each(|gpu| gpu.watchdog.add_waiter());
    }

    fn remove_listener(&mut self) {
        self.listeners -= 1;
        self.gpus
            .values()
            .for_each(|gpu| gpu.watchdog.remove_waiter());
    }
}

/// The events of one process, on all its GPUs.
#[pin_data]
pub(crate) struct Events {
    tgid: Pid,
    exceptions: Arc<Exceptions>,
    /// Tells the runtime of those.
    report: Arc<Work>,
    #[pin]
    state: SpinLockIrq<State>,
    #[pin]
    channels: [CondVar; CHANNELS],
    _counted: usage::Counted,
}

impl Events {
    /// Makes the events of the calling process.
    pub(super) fn new(exceptions: &Arc<Exceptions>) -> Result<Arc<Self>> {
        let report = Work::new()?;
        let events = pin_init!(Self {
            tgid: current_tgid(),
            exceptions: exceptions.clone(),
            report,
            state <- new_spinlock_irq!(State {
                table: Table::default(),
                page: None,
                files: RBTree::new(),
                files_opened: 0,
                gpus: RBTree::new(),
                waiters: 0,
                listeners: 0,
                dead: false,
                reported_full: false,
                memory_exception: FromZeros::new_zeroed(),
                hardware_exception: FromZeros::new_zeroed(),
            }),
            channels <- pin_init::pin_init_array_from_fn(|_| new_condvar!("Events::channels")),
            _counted: usage::EVENT_TABLES.count(1),
        });
        Arc::pin_init(events, GFP_CHARGED)
    }

    /// Gives up the signal page and the GPUs, as the process ends. Open files report a hang-up.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        let (page, gpus) = (state.page.take(), core::mem::take(&mut state.gpus));
        (0..state.listeners)
            .for_each(|_| gpus.values().for_each(|gpu| gpu.watchdog.remove_waiter()));
        self.die(&mut state);
        drop(state);
        drop((page, gpus));
    }

    pub(crate) fn info(&self) -> abi::rkfd_event_info {
        let state = self.state.lock();
        abi::rkfd_event_info {
            signal_slots: state.table.slots() as u32,
            signal_events: state.table.signal_events() as u32,
            other_events: state.table.other_events() as u32,
            waiters: state.waiters,
        }
    }

    /// How many events a GPU has marked that have yet to fire, and the first of them.
    pub(crate) fn undelivered(&self) -> (u32, Sighting) {
        let (mut count, mut first) = (0, None);
        for batch in 0.. {
            let state = self.state.lock();
            let (Some(page), Some(events)) = (&state.page, state.table.slotted(batch)) else {
                break;
            };
            for event in events {
                let slot = page.slot(event.id as usize);
                if slot.is_some_and(|slot| slot.load(Relaxed) != IDLE_SLOT) {
                    count += 1;
                    first = first.or(Some(event));
                }
            }
        }
        (count, first.unwrap_or_default())
    }

    /// Adopts `page`, which has room for `slots`, unless the process has had a signal page.
    pub(crate) fn set_page(&self, page: SignalPage, slots: usize) -> Result {
        let mut state = self.state.lock();
        if state.table.slots() != 0 || state.dead {
            drop(state);
            return Err(reject!(EINVAL, "the process already has a signal page"));
        }
        state.table.set_slots(slots);
        let page = state.page.insert(page);
        for slot in (0..slots).filter_map(|slot| page.slot(slot)) {
            slot.store(IDLE_SLOT, Relaxed);
        }
        Ok(())
    }

    pub(crate) fn create(&self, kind: Kind, auto_reset: bool) -> Result<EventId> {
        let mut spare = Spare::none();
        loop {
            let mut state = self.state.lock();
            match state.table.create(kind, auto_reset, &mut spare) {
                Ok(id) => {
                    // The slot's last owner may have been signalled after it was destroyed.
                    if let Some(page) = state.page.as_ref().filter(|_| kind.has_slot()) {
                        page.take(id);
                    }
                    return Ok(id);
                }
                Err(CreateError::NeedsMemory(growth)) => {
                    drop(state);
                    spare = Spare::new(growth)?;
                }
                Err(CreateError::NoSignalPage) => {
                    drop(state);
                    return Err(reject!(ENOMEM, "event_page_offset was never given"));
                }
                Err(CreateError::Full) if !kind.has_slot() => {
                    drop(state);
                    return Err(reject!(ENOSPC, "event_type: too many such events"));
                }
                // ROCr carries on, polling for the signals that got no event, and asks again for
                // each new one.
                Err(CreateError::Full) => {
                    let slots = state.table.slots();
                    let reported = core::mem::replace(&mut state.reported_full, true);
                    drop(state);
                    if !reported {
                        pr_warn!(
                            "{} has used all {slots} signal slots\n",
                            Identity::current()
                        );
                    }
                    return Err(ENOSPC);
                }
            }
        }
    }

    pub(crate) fn destroy(&self, id: EventId) -> Result<(), BadEvent> {
        self.with_table(&mut self.state.lock(), CPU, |table, sleepers| {
            table.destroy(id, sleepers)
        })
    }

    pub(crate) fn set(&self, id: EventId) -> Result<(), BadEvent> {
        self.with_table(&mut self.state.lock(), CPU, |table, sleepers| {
            table.set(id, sleepers)
        })
    }

    pub(crate) fn reset(&self, id: EventId) -> Result<(), BadEvent> {
        self.state.lock().table.reset(id)
    }

    /// Reports a reset that lost the process's work. The waits that this does not complete fail
    /// with `EIO`, since they never would. Any context may call this.
    pub(super) fn hardware_exception(&self, gpu_id: u32, cause: u32) {
        let mut state = self.state.lock();
        state.hardware_exception = abi::kfd_hsa_hw_exception_data {
            reset_type: abi::KFD_HW_EXCEPTION_WHOLE_GPU_RESET,
            reset_cause: cause,
            memory_lost: 1,
            gpu_id: state.name_of(gpu_id),
        };
        self.with_table(&mut state, gpu_id, |table, sleepers| {
            table.raise(Kind::HardwareException, sleepers);
            sleepers.wake_channels(table.abort_waits());
        });
    }

    /// Makes the process's sleepers keep a GPU's watchdog running.
    pub(super) fn add_gpu(&self, gpu_id: u32, watchdog: &Arc<Watchdog>) -> Result {
        let (name, watchdog) = (gpu_id, watchdog.clone());
        let node = RBTreeNode::new(gpu_id, EventSource { name, watchdog }, GFP_KERNEL)?;
        self.state.lock().gpus.insert(node);
        Ok(())
    }

    fn die(&self, state: &mut State) {
        state.dead = true;
        self.with_table(state, CPU, |table, sleepers| {
            sleepers.wake_channels(table.abort_waits())
        });
        state.files.values().for_each(|queue| queue.notify_all());
    }

    fn with_table<R>(
        &self,
        state: &mut State,
        source: u32,
        f: impl FnOnce(&mut Table, &Sleepers<'_>) -> R,
    ) -> R {
        let sleepers = Sleepers {
            events: self,
            files: &state.files,
            source,
        };
        f(&mut state.table, &sleepers)
    }

    fn with_page<R>(
        &self,
        source: u32,
        f: impl FnOnce(&mut Table, &SignalPage, &Sleepers<'_>) -> Option<R>,
    ) -> Option<R> {
        let state = &mut *self.state.lock();
        let sleepers = Sleepers {
            events: self,
            files: &state.files,
            source,
        };
        f(&mut state.table, state.page.as_ref()?, &sleepers)
    }
}

impl InterruptHandler for Events {
    fn signal(&self, gpu_id: u32, id: EventId) -> bool {
        self.with_page(gpu_id, |table, page, sleepers| {
            Some(table.collect(id, page, sleepers))
        }) == Some(true)
    }

    fn scan(&self, gpu_id: u32) -> usize {
        (0..)
            .map_while(|batch| {
                self.with_page(gpu_id, |table, page, sleepers| {
                    table.scan(batch, page, sleepers)
                })
            })
            .sum()
    }

    fn page_fault(&self, gpu_id: u32, fault: Fault) {
        let mut state = self.state.lock();
        state.memory_exception = memory_exception(state.name_of(gpu_id), fault);
        self.with_table(&mut state, gpu_id, |table, sleepers| {
            table.raise(Kind::Memory, sleepers)
        });
    }

    fn queue_exception(&self, gpu_id: u32, exception: QueueException) -> bool {
        self.exceptions.raise_on_queue(gpu_id, exception)
    }

    fn offer_fault(&self, gpu_id: u32, fault: Fault) -> bool {
        self.exceptions.raise_fault(gpu_id, fault)
    }

    fn entries_lost(&self, gpu_id: u32) {
        self.exceptions.raise_lost_traps(gpu_id);
    }

    /// With the last GPU gone, waits fail rather than sleep.
    fn gpu_removed(&self, gpu_id: u32) {
        let mut state = self.state.lock();
        let Some(EventSource { watchdog, .. }) = state.gpus.remove(&gpu_id) else {
            return;
        };
        (0..state.listeners).for_each(|_| watchdog.remove_waiter());
        if state.gpus.is_empty() {
            self.die(&mut state);
        }
    }
}
