// SPDX-License-Identifier: GPL-2.0

//! The hardware's slots under one numbering: the command processor's, then each SDMA engine's.

use core::ops::Range;
use kernel::prelude::*;

use super::queue::{Descriptor, Queue};
use crate::{
    gpu::kiq::KiqRing,
    hw::{
        chip::{Chip, COMPUTE_SLOTS, SDMA_ENGINES, SDMA_SLOTS},
        compute::{Hqd, Waves},
        mqd::Mqd,
        sdma,
        shape::Shape,
        Vmid,
    },
    logic::sched::MAX_SLOTS,
};

const fn sdma_pool(engine: u32) -> Range<u32> {
    COMPUTE_SLOTS + engine * SDMA_SLOTS..COMPUTE_SLOTS + (engine + 1) * SDMA_SLOTS
}

/// The slots that can stand in for each other.
pub(super) const POOLS: &[Range<u32>; 1 + SDMA_ENGINES as usize] =
    &[0..COMPUTE_SLOTS, sdma_pool(0), sdma_pool(1)];

static_assert!(sdma_pool(SDMA_ENGINES).start as usize <= MAX_SLOTS);

/// The registers of a slot.
enum Unit {
    Compute(Hqd),
    Sdma(sdma::Slot),
}

/// A slot, and the VMID that its queue runs in.
pub(super) struct Slot {
    index: u32,
    unit: Unit,
    pub(super) vmid: Vmid,
}

impl Slot {
    pub(super) fn new(chip: &'static Chip, index: u32, vmid: u32) -> Option<Self> {
        let unit = match index.checked_sub(COMPUTE_SLOTS) {
            None => Unit::Compute(Hqd::user(index)?),
            Some(index) => Unit::Sdma(sdma::Slot::user(&chip.sdma, index)),
        };
        let vmid = Vmid::new(vmid)?;
        Some(Self { index, unit, vmid })
    }

    /// Loads `queue` into the empty slot. If it `is_counted`, a profiler of another process sees it.
    pub(super) fn load(&self, batch: &mut KiqRing, shape: &Shape, queue: &Queue, is_counted: bool) {
        let ring = &queue.settings.ring;
        match (&self.unit, &queue.descriptor) {
            (Unit::Compute(hqd), Descriptor::Compute(_)) => {
                for mqd in queue.mqds(shape) {
                    mqd.set_vmid(self.vmid);
                    mqd.set_perfcount(is_counted);
                    hqd.load(batch, &mqd, ring, queue.doorbell);
                }
            }
            (Unit::Sdma(unit), Descriptor::Sdma(_, context)) => {
                unit.load(batch, ring, queue.doorbell, self.vmid, context);
            }
            // The planner keeps each queue to its pool, and knows no dead one.
            _ => {}
        }
    }

    /// Has `queue` leave, unless it has been told already, and the slot's state copied to its reply.
    pub(super) fn dequeue(&self, batch: &mut KiqRing, queue: &mut Queue) {
        match self.unit {
            _ if core::mem::replace(&mut queue.dequeue.sent, true) => {}
            Unit::Compute(hqd) if queue.dequeue.reset => hqd.reset(batch),
            Unit::Compute(hqd) if !queue.keeps_waves() => hqd.request_stop(batch, Waves::Discard),
            Unit::Compute(hqd) => hqd.request_stop(batch, Waves::Save),
            Unit::Sdma(unit) => unit.request_stop(batch, &queue.settings.ring, self.vmid),
        }
        let reply = batch.reply_address(self.index);
        match self.unit {
            Unit::Compute(hqd) => hqd.query(batch, reply),
            Unit::Sdma(unit) => unit.query(batch, reply),
        }
    }
}

/// Whether `reply` shows that `queue` has left its slot. If so, records where it stopped.
pub(super) fn has_left(shape: &Shape, queue: &mut Queue, reply: [u32; sdma::REPLY_DWORDS]) -> bool {
    let mut statuses = reply.into_iter().take(shape.xccs() as usize);
    match &mut queue.descriptor {
        Descriptor::Compute(_) if !statuses.all(Hqd::has_stopped) => return false,
        Descriptor::Compute(memory) => {
            let mut mqds = Mqd::of_user(&*memory, shape);
            queue.has_waves = mqds.any(|mqd| !mqd.saved_waves(shape).control_stack.is_empty());
        }
        Descriptor::Sdma(_, context) => match sdma::Slot::stopped(reply) {
            Some(saved) => *context = saved,
            None => return false,
        },
        Descriptor::Dead => {}
    }
    true
}
