// SPDX-License-Identifier: GPL-2.0

//! What the scheduler's lock guards, and the steps that keep the hardware in line with it.
//!
//! No step waits for the device. Taking a queue off the hardware is a request, and then queries
//! until one finds the slot empty; whoever holds the lock next reads the answers. If asking is not
//! enough, the queue is reset, and only then the device.
//!
//! Nothing here allocates or faults, because MMU notifiers wait for the lock.

use core::ops::Range;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Full, Relaxed},
        Arc,
    },
};
use zerocopy::FromZeros;

use super::{
    process::ProcessTable,
    profiling::Profiling,
    queue::{Dequeue, Descriptor, Queue, QueueFormat},
    report::{HangReport, HungQueue},
    slots::{self, Slot},
};
use crate::{
    abi,
    gpu::{
        hardware::Hardware,
        kiq::{engine_timeout, Fence, Kiq},
        timeout::ms,
    },
    hw::{
        chip::Chip,
        debug::{self, Watchpoint},
        gfx, gmc,
    },
    logic::{
        debug::Watchpoints,
        ids::IdSet,
        sched::{Planner, Slots},
    },
    module_parameters,
    sys::{clock, compat::parameter, task::User, trace, work::Work},
};

/// The most queues that one GPU holds.
pub(super) const MAX_QUEUES: usize = 4096;

/// The keys of all queues.
pub(super) const ALL_KEYS: Range<u32> = 0..u32::MAX;

/// The condition of the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Running = abi::RKFD_HEALTH_RUNNING as isize,
    /// Not yet started, or given up for a reset. Queues can be made, and wait for the restart.
    Resetting = abi::RKFD_HEALTH_RESETTING as isize,
    /// Stopping or stopped for a system sleep, with nothing lost.
    Suspended = abi::RKFD_HEALTH_SUSPENDED as isize,
    /// Unbound, or beyond repair.
    Lost = abi::RKFD_HEALTH_LOST as isize,
}

/// When the next tick is, and what is due at it.
pub(super) struct Timer {
    pub(super) work: Arc<Work>,
    /// When the wait for the next tick began, and when it ends.
    pub(super) armed: Option<(u64, u64)>,
    pub(super) next_heartbeat: u64,
    pub(super) sampled_at: u64,
    pub(super) watched_until: u64,
}

pub(super) struct State {
    hardware: Arc<Hardware>,
    kiq: Arc<Kiq>,
    pub(super) health: Health,
    pub(super) timer: Timer,
    pub(super) planner: Planner<User>,
    pub(super) processes: ProcessTable,
    pub(super) queues: RBTree<u32, Queue>,
    /// The global wave sync resources that processes hold.
    pub(super) gws: IdSet<1>,
    pub(super) watchpoints: Watchpoints<Watchpoint>,
    launcher: debug::Launcher,
    pub(super) profiling: Profiling,
    /// The batch that asks whether these slots are empty yet. There is one at a time.
    query: Option<(Fence, Slots)>,
    /// The batch that asks whether the command processor is alive.
    heartbeat: Option<Fence>,
    pub(super) history: abi::rkfd_scheduler_status,
    pub(super) hang: Option<HangReport>,
    recovery: Arc<Work>,
}

impl State {
    pub(super) fn new(kiq: &Arc<Kiq>, recovery: Arc<Work>) -> Result<Self> {
        Ok(Self {
            hardware: kiq.hardware.clone(),
            kiq: kiq.clone(),
            health: Health::Resetting,
            timer: Timer {
                work: Work::new()?,
                armed: None,
                next_heartbeat: 0,
                sampled_at: 0,
                watched_until: 0,
            },
            planner: Planner::new(slots::POOLS, 1..gmc::VMIDS, MAX_QUEUES)?,
            processes: ProcessTable::new()?,
            queues: RBTree::new(),
            gws: IdSet::EMPTY,
            watchpoints: Watchpoints::new(),
            launcher: debug::Launcher::default(),
            profiling: Profiling::default(),
            query: None,
            heartbeat: None,
            history: FromZeros::new_zeroed(),
            hang: None,
            recovery,
        })
    }

    /// The queue in `slot`.
    pub(super) fn resident(&self, slot: u32) -> Option<&Queue> {
        self.queues.get(&self.planner.resident(slot)?.queue.key)
    }

    pub(super) fn resident_mut(&mut self, slot: u32) -> Option<&mut Queue> {
        self.queues.get_mut(&self.planner.resident(slot)?.queue.key)
    }

    /// The slots that hold the queues in `keys`.
    pub(super) fn slots_of(&self, keys: &Range<u32>) -> Slots {
        self.planner
            .slots_where(|resident| keys.contains(&resident.queue.key))
    }

    /// Whether the device owes no answer.
    pub(super) fn is_settled(&self) -> bool {
        self.heartbeat.is_none() && self.planner.leaving().is_empty()
    }

    /// Applies `change` to the queues in `keys`, and starts to load or unload them to match.
    pub(super) fn update(&mut self, keys: Range<u32>, change: impl Fn(&mut Queue)) {
        let (now, mut stopped) = (clock::monotonic_ns(), false);
        let mut cursor = self.queues.cursor_lower_bound_mut(&keys.start);
        while let Some(mut at) = cursor.filter(|at| keys.contains(at.current().0)) {
            let queue = at.current_mut().1;
            change(queue);
            stopped |= !replan(&mut self.planner, queue, now);
            cursor = at.move_next();
        }
        if stopped {
            for slot in self.slots_of(&keys).iter() {
                if self.resident(slot).and_then(Queue::runnable).is_none() {
                    self.planner.dequeue(slot, now);
                }
            }
        }
        self.balance(now);
    }

    /// One round: makes room for those whose turn it is, and fills every slot that can be filled.
    pub(super) fn balance(&mut self, now: u64) {
        let has_work = |key| self.queues.get(&key).is_some_and(Queue::has_work);
        for slot in self.planner.victims(now, has_work).iter() {
            self.planner.dequeue(slot, now);
            self.history.preemptions += 1;
            if let Some(Queue { process, id, .. }) = self.resident(slot) {
                trace::queue_preempt(self.hardware.gpu_id, process.owner.pid, *id, slot);
            }
        }
        self.submit();
    }

    /// Has the command processor show that it is alive.
    pub(super) fn send_heartbeat(&mut self) {
        self.heartbeat = self.heartbeat.or_else(|| self.kiq.submit(Kiq::ping));
    }

    /// Reads what the device has answered, and takes the next step.
    pub(super) fn poll(&mut self) {
        let is_signalled = |fence: &mut Fence| self.kiq.is_signalled(*fence);
        self.history.heartbeats += u64::from(self.heartbeat.take_if(is_signalled).is_some());
        if let Some((_, slots)) = self.query.take_if(|(fence, _)| is_signalled(fence)) {
            slots.iter().for_each(|slot| self.read_reply(slot));
        } else if self.kiq.stalled_ns() >= engine_timeout() {
            let leaving = self.planner.leaving();
            self.reset_device("the command processor does not answer", leaving);
        }
        if self.query.is_none() {
            self.submit();
        }
    }

    /// Sends one batch, with the next query and with every load that the planner has room for.
    /// Nothing waits for a load, since the KIQ keeps later requests behind it.
    fn submit(&mut self) {
        let asked = match self.query {
            None => self.planner.leaving(),
            Some(_) => Slots::EMPTY,
        };
        let loads = self.health == Health::Running && self.planner.is_oversubscribed();
        if asked.is_empty() && !loads {
            return;
        }
        let (now, gpu_id) = (clock::monotonic_ns(), self.hardware.gpu_id);
        let fence = self.kiq.submit(|batch| {
            for index in asked.iter() {
                if let Some((slot, queue)) =
                    locate(self.hardware.chip, &self.planner, &mut self.queues, index)
                {
                    slot.dequeue(batch, queue);
                }
            }
            while let Some(placed) = loads.then(|| self.planner.place(now)).flatten() {
                let index = placed.slot;
                let Some((slot, queue)) =
                    locate(self.hardware.chip, &self.planner, &mut self.queues, index)
                else {
                    continue;
                };
                let (process, pasid) = (&queue.process, queue.process.pasid);
                if placed.bind {
                    // Pairs with the barrier in `Client::flush_tlb`.
                    process.vmid.xchg(slot.vmid.get(), Full);
                    let (own, root) = (
                        &mut self.processes[process],
                        process.page_table.load(Relaxed),
                    );
                    let mut launch = own.launch;
                    launch.identified |= own.is_sampled;
                    gmc::bind(self.hardware.chip, batch, slot.vmid, pasid, root, own.xnack);
                    gfx::bind(batch, slot.vmid, own.gws, own.xnack);
                    self.launcher
                        .set(&self.hardware.chip.debug, batch, slot.vmid, launch);
                    self.profiling.bind(batch, slot.vmid, process.index, own);
                    for (id, watchpoint) in self.watchpoints.bind(process.index, slot.vmid.get()) {
                        debug::set_watchpoint(
                            &self.hardware.chip.debug,
                            batch,
                            id,
                            slot.vmid,
                            watchpoint,
                        );
                    }
                }
                slot.load(
                    batch,
                    &self.hardware.shape,
                    queue,
                    self.profiling.counts_all,
                );
                self.history.loads += 1;
                let (pid, doorbell) = (process.owner.pid, queue.doorbell.index());
                trace::queue_map(gpu_id, pid, queue.id, index, pasid.into(), doorbell);
            }
        });
        if !asked.is_empty() {
            self.query = fence.map(|fence| (fence, asked));
        }
    }

    /// Acts on the answer to whether the queue in `slot` has left.
    ///
    /// Its time is counted only here, so a KIQ that is late uses up none of it.
    fn read_reply(&mut self, slot: u32) {
        let located = locate(self.hardware.chip, &self.planner, &mut self.queues, slot);
        let Some(((_, queue), reply)) = located.zip(self.kiq.reply(slot)) else {
            return;
        };
        if slots::has_left(&self.hardware.shape, queue, reply) {
            // Only a preemption tells a dispatch from a barrier, which may wait for ever.
            let dequeue = core::mem::take(&mut queue.dequeue);
            let (reset, overrun_at) = (dequeue.reset, dequeue.overrun_at);
            let overran = overrun_at.is_some_and(|position| {
                queue.has_waves && !queue.is_finished() && queue.consumed() == Ok(position)
            });
            if overran && !reset {
                self.report_queue(slot, "dispatch ran longer than dispatch_timeout_ms");
            }
            self.park(slot, reset || overran);
            if reset || overran {
                self.recovery.run_now();
            }
            return;
        }

        let waited = queue.dequeue.timeout.elapsed(&self.hardware);
        let limit = ms(parameter(&module_parameters::hang_timeout_ms));
        let hung = [slot].into_iter().collect();
        match (queue.format, queue.dequeue.reset) {
            // On this chip an SDMA queue has no reset of its own.
            (QueueFormat::Sdma, _) if waited >= engine_timeout() => {
                self.reset_device("an SDMA queue does not stop", hung);
            }
            (QueueFormat::Aql | QueueFormat::Pm4, false) if waited >= limit => {
                queue.dequeue = Dequeue::default();
                queue.dequeue.reset = true;
                self.report_queue(slot, "preemption timed out");
            }
            (_, true) if waited >= limit / 2 => self.reset_device("queue reset failed", hung),
            _ => {}
        }
    }

    /// Records that the queue in `slot` is off the hardware, for good if it is `dead`.
    fn park(&mut self, slot: u32, dead: bool) {
        let Some((_, queue)) = locate(self.hardware.chip, &self.planner, &mut self.queues, slot)
        else {
            return;
        };
        let pid = queue.process.owner.pid;
        trace::queue_unmap(self.hardware.gpu_id, pid, queue.id, slot);
        if dead {
            queue.descriptor = Descriptor::Dead;
        }
        let now = clock::monotonic_ns();
        self.planner.park(slot, queue.has_work(), now);
        replan(&mut self.planner, queue, now);
        let vmid = self.planner.vmid(queue.process.index);
        queue.process.vmid.store(vmid.unwrap_or(0), Relaxed);
    }

    fn report(&mut self, action: &'static str, cause: &'static str, suspect: Option<HungQueue>) {
        let hang = HangReport {
            action,
            cause,
            suspect,
        };
        dev_err!(self.hardware.device(), "{}\n", hang);
        self.hang = Some(hang);
    }

    /// Counts and logs the reset of the queue in `slot`, and marks its process to be told.
    fn report_queue(&mut self, slot: u32, cause: &'static str) {
        let Some((_, queue)) = locate(self.hardware.chip, &self.planner, &mut self.queues, slot)
        else {
            return;
        };
        self.processes[&queue.process].queue_was_reset |= !queue.is_finished();
        trace::queue_reset(self.hardware.gpu_id, queue.process.owner.pid);
        self.history.queue_resets += 1;
        let suspect = HungQueue::new(queue);
        self.report("queue reset", cause, Some(suspect));
    }

    /// Gives up every queue, perhaps because of one in `slots`. The reset itself may allocate and
    /// needs the device lock, so it is left to the recovery work.
    pub(super) fn reset_device(&mut self, cause: &'static str, slots: Slots) {
        if matches!(self.health, Health::Resetting | Health::Lost) {
            return;
        }
        let is_busy = |queue: &&Queue| queue.planned_at.is_some() && queue.has_work();
        let suspect = (slots.iter().find_map(|slot| self.resident(slot)))
            .or_else(|| self.queues.values().find(is_busy))
            .map(HungQueue::new);
        let pid = suspect.map_or(0, |suspect| suspect.process.pid);
        trace::device_reset(self.hardware.gpu_id, pid);
        self.history.device_resets += 1;
        let (smi, number) = (&self.hardware.smi, self.history.device_resets);
        smi.announce_reset(abi::KFD_SMI_EVENT_GPU_PRE_RESET, number, cause);
        self.report("device reset", cause, suspect);
        self.cut_off(Health::Resetting);
    }

    /// Gives up on the device for as long as it is bound.
    pub(super) fn abandon(&mut self, cause: &'static str) {
        self.report("device lost", cause, None);
        self.cut_off(Health::Lost);
    }

    /// Takes DMA from the device, which ends every wait for it and lets its memory be reused.
    fn cut_off(&mut self, health: Health) {
        self.hardware.function.stop_dma();
        self.health = health;
        self.stop_kiq();
        for slot in self.slots_of(&ALL_KEYS).iter() {
            self.park(slot, true);
        }
        self.update(ALL_KEYS, |queue| queue.descriptor = Descriptor::Dead);
        self.recovery.run_now();
    }

    pub(super) fn stop_kiq(&mut self) {
        self.kiq.stop();
        (self.query, self.heartbeat) = (None, None);
    }
}

/// The slot numbered `index`, and the queue in it.
fn locate<'a>(
    chip: &'static Chip,
    planner: &Planner<User>,
    queues: &'a mut RBTree<u32, Queue>,
    index: u32,
) -> Option<(Slot, &'a mut Queue)> {
    let resident = planner.resident(index)?;
    Slot::new(chip, index, resident.vmid).zip(queues.get_mut(&resident.queue.key))
}

/// Tells the planner whether `queue` may run. Gives `false` if it may not, but is still in a slot.
fn replan(planner: &mut Planner<User>, queue: &mut Queue, now: u64) -> bool {
    match (queue.runnable(), queue.planned_at) {
        (Some(runnable), None) => {
            planner.add(runnable, queue.has_work(), now);
            queue.planned_at = Some(now);
        }
        (None, Some(_)) if planner.remove(queue.doorbell.index()) => queue.planned_at = None,
        (None, Some(_)) => return false,
        _ => {}
    }
    true
}
