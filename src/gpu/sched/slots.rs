// SPDX-License-Identifier: GPL-2.0

//! The hardware's slots under one numbering: the command processor's, then each SDMA engine's.

use core::ops::Range;
use kernel::prelude::*;

use super::{
    kiq::{Kiq, REPLY_DWORDS},
    queue::{Descriptor, Queue},
};
use crate::{
    hw::{
        chip::{COMPUTE_SLOTS, SDMA_ENGINES, SDMA_SLOTS},
        compute::Hqd,
        mqd::Mqd,
        sdma,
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

fn unit(slot: u32) -> Unit {
    match slot.checked_sub(COMPUTE_SLOTS) {
        None => Unit::Compute(Hqd::user(slot)),
        Some(index) => Unit::Sdma(sdma::Slot::user(index)),
    }
}

/// Loads `queue` into the empty `slot`.
pub(super) fn load(kiq: &mut Kiq, slot: u32, queue: &Queue, vmid: u32) {
    let ring = &queue.settings.ring;
    match (unit(slot), &queue.descriptor) {
        (Unit::Compute(hqd), Descriptor::Compute { mqd, .. }) => {
            Mqd(mqd).set_vmid(vmid);
            hqd.load(kiq, mqd, ring, queue.doorbell);
        }
        (Unit::Sdma(unit), Descriptor::Sdma { context, .. }) => {
            unit.load(kiq, ring, queue.doorbell, vmid, context);
        }
        // The planner keeps each queue to its pool, and knows no dead one.
        _ => {}
    }
}

/// Asks `queue` to leave `slot`.
pub(super) fn request_stop(kiq: &mut Kiq, slot: u32, queue: &Queue, vmid: u32) {
    match unit(slot) {
        Unit::Compute(hqd) => hqd.request_stop(kiq, queue.waves()),
        Unit::Sdma(unit) => unit.request_stop(kiq, &queue.settings.ring, vmid),
    }
}

/// Forces the queue out of `slot`. On this chip an SDMA queue has no reset of its own.
pub(super) fn reset(kiq: &mut Kiq, slot: u32) {
    if let Unit::Compute(hqd) = unit(slot) {
        hqd.reset(kiq);
    }
}

/// Has the state of `slot` copied to its reply.
pub(super) fn query(kiq: &mut Kiq, slot: u32) {
    let reply = kiq.reply_address(slot);
    match unit(slot) {
        Unit::Compute(hqd) => hqd.query(kiq, reply),
        Unit::Sdma(unit) => unit.query(kiq, reply),
    }
}

/// Whether `reply` shows that `queue` has left `slot`. If so, records where it stopped.
pub(super) fn collect(slot: u32, reply: [u32; REPLY_DWORDS], queue: &mut Queue) -> bool {
    let ([status, ..], saved) = (reply, sdma::Slot::stopped(reply));
    let stopped = match unit(slot) {
        Unit::Compute(_) => Hqd::has_stopped(status),
        Unit::Sdma(_) => saved.is_some(),
    };
    match &mut queue.descriptor {
        _ if !stopped => {}
        Descriptor::Compute { mqd, .. } => {
            queue.has_waves = !Mqd(&*mqd).saved_waves().control_stack.is_empty();
        }
        Descriptor::Sdma { context, .. } => *context = saved.unwrap_or(*context),
        Descriptor::Dead => {}
    }
    stopped
}
