// SPDX-License-Identifier: GPL-2.0

//! What the scheduler's lock guards, and the rounds that keep the hardware in step with it.
//!
//! Nothing here allocates or touches user memory, because MMU notifiers wait for the lock.

use core::ops::Range;
use kernel::{
    fmt,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
};

use super::{
    hang::HangReport,
    kiq::{Hung, Kiq, Patience},
    queue::{Descriptor, Queue},
    slots,
    tick::Ticker,
    Client, MAX_QUEUES,
};
use crate::{
    gpu::hardware::Hardware,
    hw::{gfx, gmc, kiq::Batch},
    logic::{
        ids::IdSet,
        sched::{Planner, Slots},
    },
    sys::{clock, trace, work::Work},
};

/// The keys of all queues.
pub(super) const ALL_KEYS: Range<u32> = 0..u32::MAX;

/// The condition of the device.
pub(super) enum Device {
    Running(Kiq),
    /// Not yet started, or given up for a reset. Queues can be made, and wait for the restart.
    Reset(Kiq),
    /// StoppedQueue for a system sleep, with nothing lost.
    Suspended(Kiq),
    /// Unbound, or beyond repair.
    Gone,
}

/// What has happened so far.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    pub(super) loads: u64,
    /// Queues unloaded to make room for another.
    pub(super) preemptions: u64,
    pub(super) queue_resets: u64,
    pub(super) device_resets: u64,
    /// Checks of a busy command processor that it has answered.
    pub(super) heartbeats: u64,
}

pub(super) struct State {
    pub(super) hardware: Arc<Hardware>,
    pub(super) device: Device,
    pub(super) planner: Planner,
    pub(super) queues: RBTree<u32, Queue>,
    pub(super) queue_count: usize,
    /// The global wave sync resources that clients hold.
    pub(super) gws: IdSet<1>,
    pub(super) history: History,
    pub(super) incident: Option<HangReport>,
    pub(super) recovery: Arc<Work>,
    pub(super) ticker: Ticker,
}

impl State {
    pub(super) fn new(
        hardware: Arc<Hardware>,
        tick: Arc<Work>,
        recovery: Arc<Work>,
    ) -> Result<Self> {
        Ok(Self {
            device: Device::Reset(Kiq::new(hardware.clone())?),
            hardware,
            planner: Planner::new(slots::POOLS, 1..gmc::VMIDS, MAX_QUEUES)?,
            queues: RBTree::new(),
            queue_count: 0,
            gws: IdSet::EMPTY,
            history: History::default(),
            incident: None,
            recovery,
            ticker: Ticker::new(tick),
        })
    }

    pub(super) fn awaits_restart(&self) -> bool {
        matches!(self.device, Device::Reset(_) | Device::Suspended(_))
    }

    /// Starts a device that is fresh from reset.
    pub(super) fn start(&mut self) -> Result {
        match core::mem::replace(&mut self.device, Device::Gone) {
            Device::Reset(mut kiq) | Device::Suspended(mut kiq) => {
                if let Err(Hung) = kiq.start() {
                    self.abandon_device("the command processor does not start");
                    return Err(EIO);
                }
                self.device = Device::Running(kiq);
                self.hardware.smi.announce_restart();
                self.balance();
                Ok(())
            }
            other => {
                self.device = other;
                Err(ENODEV)
            }
        }
    }

    /// Takes all queues off the hardware, with their waves saved, until [`Self::start`].
    pub(super) fn suspend(&mut self) {
        self.unload(self.planner.slots_where(|_| true));
        self.device = match core::mem::replace(&mut self.device, Device::Gone) {
            Device::Running(kiq) => Device::Suspended(kiq),
            other => other,
        };
    }

    /// Stops everything, and frees the memory that needs the device to be bound.
    pub(super) fn shut_down(&mut self) {
        self.queues
            .values_mut()
            .for_each(|queue| queue.doomed = true);
        self.reconcile(ALL_KEYS);
        if let Device::Running(kiq) = &mut self.device {
            if let Err(Hung) = kiq.stop() {
                self.hardware.function.stop_dma();
            }
        }
        self.device = Device::Gone;
        self.queues
            .values_mut()
            .for_each(|queue| queue.descriptor = Descriptor::Dead);
    }

    /// Takes the queue out of `node`, or leaves it there to be dropped outside the lock.
    pub(super) fn insert(&mut self, key: u32, node: &mut Option<RBTreeNode<u32, Queue>>) -> Result {
        if matches!(self.device, Device::Gone) {
            return Err(ENODEV);
        } else if self.queue_count == MAX_QUEUES {
            return Err(ENOMEM);
        }
        self.queues.insert(node.take().ok_or(EINVAL)?);
        self.queue_count += 1;
        self.reconcile(key..key + 1);
        Ok(())
    }

    /// Stops a queue and hands it back, to be dropped outside the lock.
    pub(super) fn remove(&mut self, key: u32) -> Option<Queue> {
        self.queues.get_mut(&key)?.doomed = true;
        self.reconcile(key..key + 1);
        self.queue_count -= 1;
        self.queues.remove(&key)
    }

    /// Brings the hardware into line after a change in whether the queues in `keys` may run.
    pub(super) fn reconcile(&mut self, keys: Range<u32>) {
        // A client can be halted at any moment. A queue that this misses stays planned, and the
        // round that `Client::halt` asks for finds it.
        let leaving = self.planner.slots_where(|resident| {
            let key = resident.queue.key;
            keys.contains(&key) && self.queues.get(&key).and_then(Queue::runnable).is_none()
        });
        self.unload(leaving);

        let now = clock::monotonic_ns();
        let mut cursor = self.queues.cursor_lower_bound_mut(&keys.start);
        while let Some(mut at) = cursor.filter(|at| keys.contains(at.current().0)) {
            let (&key, queue) = at.current_mut();
            match queue.runnable() {
                Some(runnable) if !queue.planned => {
                    self.planner.add(runnable, queue.has_work(), now);
                    queue.planned = true;
                    queue.planned_at = now;
                }
                None if queue.planned => queue.planned = !self.planner.remove(key),
                _ => {}
            }
            cursor = at.move_next();
        }
        self.balance();
    }

    /// One round: makes room for those whose turn it is, and fills every slot that can be filled.
    pub(super) fn balance(&mut self) {
        let now = clock::monotonic_ns();
        let victims = self.planner.victims(now, |key| has_work(&self.queues, key));
        self.history.preemptions += u64::from(victims.len());
        for slot in victims.iter() {
            if let Some(queue) = self.key_in(slot).and_then(|key| self.queues.get(&key)) {
                trace::queue_preempt(self.hardware.gpu_id, queue.client.owner.pid, queue.id, slot);
            }
        }
        self.unload(victims);
        if let Err(Hung) = self.load() {
            self.reset_device(Slots::EMPTY);
        }
        self.ticker.arm(&self.planner);
    }

    /// Posts what the planner places. Nothing waits for it: the KIQ keeps later requests in order.
    fn load(&mut self) -> Result<(), Hung> {
        let Device::Running(kiq) = &mut self.device else {
            return Ok(());
        };
        let now = clock::monotonic_ns();
        let mut placements = core::iter::from_fn(|| self.planner.place(now)).peekable();
        if placements.peek().is_none() {
            return Ok(());
        }
        kiq.post(|kiq| {
            for placement in placements {
                let Some(queue) = self.queues.get(&placement.key) else {
                    continue;
                };
                if placement.bind {
                    let client = &queue.client;
                    client.set_on_hardware(true);
                    gmc::bind(kiq, placement.vmid, client.pasid(), client.page_table());
                    gfx::bind(kiq, placement.vmid, client.gws());
                }
                slots::load(kiq, placement.slot, queue, placement.vmid);
                trace::queue_map(
                    self.hardware.gpu_id,
                    queue.client.owner.pid,
                    queue.id,
                    placement.slot,
                    queue.client.pasid().into(),
                    queue.doorbell.0,
                );
                self.history.loads += 1;
            }
        })
    }

    /// Empties `slots`, by force if their queues do not leave when asked.
    pub(super) fn unload(&mut self, slots: Slots) {
        if slots.is_empty() {
            return;
        }
        match self.stop(slots, Patience::new(1), slots::request_stop) {
            Ok(stuck) if stuck.is_empty() => {}
            Ok(stuck) => self.reset_queues(stuck),
            Err(Hung) => self.reset_device(slots),
        }
    }

    /// Sends `request` for each of `slots`, parks the queues that then leave, and returns the rest.
    pub(super) fn stop(
        &mut self,
        mut slots: Slots,
        mut patience: Patience,
        request: fn(&mut Kiq, u32, &Queue, u32),
    ) -> Result<Slots, Hung> {
        let mut unasked = slots;
        while let Device::Running(kiq) = &mut self.device {
            let key_in = |slot| Some(self.planner.resident(slot)?.queue.key);
            kiq.run(|kiq| {
                for slot in core::mem::replace(&mut unasked, Slots::EMPTY).iter() {
                    let Some(resident) = self.planner.resident(slot) else {
                        continue;
                    };
                    if let Some(queue) = self.queues.get(&resident.queue.key) {
                        request(kiq, slot, queue, resident.vmid);
                    }
                }
                slots.iter().for_each(|slot| slots::query(kiq, slot));
            })?;

            let stopped: Slots = (slots.iter())
                .filter(|&slot| {
                    let queue = key_in(slot).and_then(|key| self.queues.get_mut(&key));
                    queue.is_none_or(|queue| slots::collect(slot, kiq.reply(slot), queue))
                })
                .collect();
            for slot in stopped.iter() {
                slots.remove(slot);
                self.park(slot);
            }
            if slots.is_empty() || patience.wait(&self.hardware).is_err() {
                break;
            }
        }
        Ok(slots)
    }

    /// Records that the queue in `slot` is off the hardware.
    pub(super) fn park(&mut self, slot: u32) {
        let Some(queue) = self.key_in(slot).and_then(|key| self.queues.get(&key)) else {
            return;
        };
        trace::queue_unmap(self.hardware.gpu_id, queue.client.owner.pid, queue.id, slot);
        self.planner
            .park(slot, queue.has_work(), clock::monotonic_ns());
        queue
            .client
            .set_on_hardware(self.planner.vmid(queue.client.index).is_some());
    }

    /// The key of the queue in `slot`.
    pub(super) fn key_in(&self, slot: u32) -> Option<u32> {
        Some(self.planner.resident(slot)?.queue.key)
    }

    /// Drops the translations that the hardware has cached for `client`.
    pub(super) fn flush_tlb(&mut self, client: &Client) {
        if let Some(vmid) = self.planner.vmid(client.index) {
            self.run(|kiq| gmc::invalidate(kiq, vmid));
        }
    }

    pub(super) fn raise_interrupt(&mut self) -> Result {
        let Device::Running(kiq) = &mut self.device else {
            return Err(ENODEV);
        };
        Ok(kiq.run(|kiq| kiq.interrupt(kiq.scratch_address()))?)
    }

    /// Runs a batch, and resets a device that does not.
    pub(super) fn run(&mut self, fill: impl FnOnce(&mut Kiq)) {
        if let Device::Running(kiq) = &mut self.device {
            if let Err(Hung) = kiq.run(fill) {
                self.reset_device(Slots::EMPTY);
            }
        }
    }

    pub(super) fn show_usage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let vmids: IdSet<1> = self
            .planner
            .residents()
            .map(|(_, resident)| resident.vmid)
            .collect();
        writeln!(f, "queues {}", self.queue_count)?;
        writeln!(f, "slots {}", self.planner.residents().count())?;
        writeln!(f, "vmids {}", vmids.len())?;
        writeln!(f, "gws {}", self.gws.len())
    }
}

pub(super) fn has_work(queues: &RBTree<u32, Queue>, key: u32) -> bool {
    queues.get(&key).is_some_and(Queue::has_work)
}
