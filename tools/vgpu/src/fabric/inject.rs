// SPDX-License-Identifier: GPL-2.0

//! The injected faults that make something up, rather than lose or delay it.

use super::ih::{client, source, Ih, IvEntry, Words};
use super::instruments::fault::Kind;
use super::instruments::Instruments;
use super::memory::{HubId, VmContext};
use crate::chip::VMIDS;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(1);
const MAX_ENTRIES_PER_TICK: u64 = 16384;
/// No driver hands out this event id.
const STORM_EVENT: u32 = 0x00ff_ffff;

/// Random bits, half of the time dressed as an entry that a driver has a handler for.
fn garbage(random: &mut fastrand::Rng, pasid: Option<u16>) -> Words {
    const KNOWN: [[u8; 2]; 5] = [
        [client::GRBM_CP, source::END_OF_PIPE],
        [client::GRBM_CP, source::BAD_OPCODE],
        [client::SE0SH, source::SHADER_MESSAGE],
        [client::SDMA[0], source::SDMA_TRAP],
        [client::UTCL2, source::VM_FAULT],
    ];
    let mut words = [(); 8].map(|()| random.u32(..));
    if random.bool() {
        let known = u16::from_le_bytes(KNOWN[random.usize(..KNOWN.len())]);
        words[0] = words[0] & !0xffff | u32::from(known);
    }
    if let Some(pasid) = pasid {
        words[3] = pasid.into();
        // Event ids are small.
        words[4] >>= random.u32(..32);
    }
    words
}

/// Lets the faults that are due strike, and returns when to call again. `has_queue` says where
/// a compute queue is active.
pub fn strike(
    ih: &mut Ih,
    instruments: &mut Instruments,
    now: Instant,
    has_queue: impl Fn(VmContext) -> bool,
) -> Option<Instant> {
    // A fault given at start-up waits for the driver.
    if ih.enabled() {
        post_garbage(ih, instruments, now);
        post_storm(ih, instruments, now, has_queue);
    }
    let spurious = instruments.faults.get(Kind::SpuriousIntx);
    if spurious.is_some_and(|fault| fault.due(now, 1) > 0) {
        ih.raise_intx(instruments);
    }
    [Kind::GarbageIh, Kind::Storm, Kind::SpuriousIntx]
        .into_iter()
        .any(|kind| instruments.faults.is_set(kind))
        .then(|| now + TICK)
}

fn post_garbage(ih: &mut Ih, instruments: &mut Instruments, now: Instant) {
    if let Some(fault) = instruments.faults.get(Kind::GarbageIh) {
        let due = fault.due(now, MAX_ENTRIES_PER_TICK);
        let pasid = fault.pasid();
        let entries: Vec<_> = (0..due)
            .map(|_| garbage(&mut fault.random, pasid))
            .collect();
        instruments.counters.garbage += due;
        ih.post(instruments, entries);
    }
}

fn post_storm(
    ih: &mut Ih,
    instruments: &mut Instruments,
    now: Instant,
    has_queue: impl Fn(VmContext) -> bool,
) {
    let Some(fault) = instruments.faults.get(Kind::Storm) else {
        return;
    };
    let (due, wanted) = (fault.due(now, MAX_ENTRIES_PER_TICK), fault.pasid());
    let mut contexts = (1..VMIDS as u32).map(|vmid| VmContext::new(HubId::Gfx(0), vmid));
    let vm = match wanted {
        Some(pasid) => contexts.find(|&vm| ih.pasid(vm) == pasid),
        None => contexts.find(|&vm| has_queue(vm)),
    };
    let vm = vm.unwrap_or(VmContext::new(HubId::Gfx(0), VMIDS as u32 - 1));
    let pasid = wanted.unwrap_or(ih.pasid(vm));
    if due > 0 {
        let entry = ih.encode(&IvEntry::end_of_pipe(vm, 0, STORM_EVENT), pasid);
        ih.post(instruments, (0..due).map(|_| entry));
    }
}
