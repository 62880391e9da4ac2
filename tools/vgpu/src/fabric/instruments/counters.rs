// SPDX-License-Identifier: GPL-2.0

//! What the device has done since the model started. Counters survive resets.

use crate::fabric::memory::Physical;
use crate::report::report;
use std::collections::{BTreeMap, BTreeSet};

const MAX_LISTED_REGISTERS: usize = 4096;

macro_rules! counters {
    ($($name:ident)*; $($keyed:ident)*) => {
        #[derive(Default)]
        pub struct Counters {
            $(pub $name: u64,)*
            $(pub $keyed: Keyed,)*
            /// The registers that `unknown_registers` counts accesses to.
            pub unknown_indices: BTreeSet<u32>,
        }

        impl Counters {
            /// Every total, by name.
            pub fn totals(&self) -> Vec<(&'static str, u64)> {
                vec![
                    $((stringify!($name), self.$name),)*
                    $((stringify!($keyed), self.$keyed.0.values().sum()),)*
                ]
            }

            fn keyed(&self, name: &str) -> Option<&Keyed> {
                match name {
                    $(stringify!($keyed) => Some(&self.$keyed),)*
                    _ => None,
                }
            }
        }
    };
}

counters! {
    register_reads register_writes doorbells vram_messages
    interrupts_msi interrupts_intx interrupts_dropped ih_entries ih_overflows garbage
    queue_maps queue_resets device_resets wave_saves dispatches wave_instructions
    most_workers_on_a_queue
    tlb_flushes vm_faults retry_faults bus_faults unknown_registers unknown_packets;
    preemptions dma_writes slices
}

/// A counter that is also kept for each process, or for each worker.
#[derive(Default)]
pub struct Keyed(BTreeMap<u16, u64>);

impl Keyed {
    pub fn count(&mut self, key: u16) {
        *self.0.entry(key).or_default() += 1;
    }
}

impl Counters {
    pub fn note_unknown_register(&mut self, index: u32) {
        self.unknown_registers += 1;
        if self.unknown_indices.len() < MAX_LISTED_REGISTERS {
            self.unknown_indices.insert(index);
        }
    }

    pub fn note_bus_fault(&mut self, physical: Physical) {
        self.bus_faults += 1;
        match physical {
            Physical::Vram(offset) => report!("access beyond VRAM, at offset {offset:#x}"),
            Physical::Bus(address) => {
                report!("DMA to bus address {address:#x}: not mapped, or bus mastering is off");
            }
        }
    }

    /// The counter called `NAME` or `NAME.KEY`.
    pub fn get(&self, name: &str) -> Option<u64> {
        let Some((name, key)) = name.split_once('.') else {
            let mut totals = self.totals().into_iter();
            return totals.find_map(|(known, value)| (known == name).then_some(value));
        };
        let key = u16::try_from(super::fault::parse_number(key)?).ok()?;
        Some(self.keyed(name)?.0.get(&key).copied().unwrap_or(0))
    }
}
