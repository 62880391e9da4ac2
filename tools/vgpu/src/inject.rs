// SPDX-License-Identifier: GPL-2.0

//! The injected faults that make something up, rather than lose or delay it.

use crate::chip::VMIDS;
use crate::fault::Kind;
use crate::gpu::Gpu;
use crate::ih::{client, source, Entry, Words};
use crate::memory::{HubId, Space};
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

impl Gpu {
    /// Lets the faults that are due strike, and returns when to call again.
    pub fn inject(&mut self, now: Instant) -> Option<Instant> {
        // A fault given at start-up waits for the driver.
        if self.ih.enabled() {
            self.inject_garbage(now);
            self.inject_storm(now);
        }
        let spurious = self.faults.get(Kind::SpuriousIntx);
        if spurious.is_some_and(|fault| fault.due(now, 1) > 0) {
            self.raise_intx();
        }
        [Kind::GarbageIh, Kind::Storm, Kind::SpuriousIntx]
            .into_iter()
            .any(|kind| self.faults.is_set(kind))
            .then(|| now + TICK)
    }

    /// `value`, or if the fault `kind` strikes, something else.
    pub fn garble(&mut self, kind: Kind, value: u32) -> u32 {
        let Some(random) = self.faults.strike(kind) else {
            return value;
        };
        self.counters.garbage += 1;
        match random.u8(..4) {
            0 => 0,
            1 => u32::MAX,
            2 => value ^ 1 << random.u32(..32),
            _ => random.u32(..),
        }
    }

    fn inject_garbage(&mut self, now: Instant) {
        if let Some(fault) = self.faults.get(Kind::GarbageIh) {
            let due = fault.due(now, MAX_ENTRIES_PER_TICK);
            let pasid = fault.pasid();
            let entries: Vec<_> = (0..due)
                .map(|_| garbage(&mut fault.random, pasid))
                .collect();
            self.counters.garbage += due;
            self.post(entries);
        }
    }

    fn inject_storm(&mut self, now: Instant) {
        let Some(fault) = self.faults.get(Kind::Storm) else {
            return;
        };
        let (due, wanted) = (fault.due(now, MAX_ENTRIES_PER_TICK), fault.pasid());
        let mut spaces = (1..VMIDS as u32).map(|vmid| Space::new(HubId::Gfx, vmid));
        let space = match wanted {
            Some(pasid) => spaces.find(|&space| self.pasid(space) == pasid),
            None => spaces.find(|&space| self.cp.runs_in(space)),
        };
        let space = space.unwrap_or(Space::new(HubId::Gfx, VMIDS as u32 - 1));
        let pasid = wanted.unwrap_or(self.pasid(space));
        if due > 0 {
            let entry = Entry::end_of_pipe(space, 0, STORM_EVENT).encode(pasid);
            self.post((0..due).map(|_| entry));
        }
    }
}
