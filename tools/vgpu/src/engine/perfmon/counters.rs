// SPDX-License-Identifier: GPL-2.0

//! The performance counters of one process.

use super::events::{self, Block, Event};
use super::GfxIndex;
use crate::bits::{split, Bits};
use crate::chip::regs::*;
use crate::chip::Shape;
use crate::fabric::instruments::record::Record;
use crate::report::report;
use std::collections::BTreeMap;

/// What a counter reads as if the model cannot tell its event.
const UNSUPPORTED: u64 = u64::MAX;

/// Where a block's registers are.
struct Layout {
    block: Block,
    /// In each shader engine. A block that has several has one for each compute unit.
    instances: u32,
    /// Each counter's select register, from the first.
    selects: (u32, &'static [u32]),
    event_bits: u32,
    /// The first of the pairs of registers that hold the counts, and which of a pair is the low one.
    values: (u32, u32),
}

const LAYOUTS: [Layout; 4] = [
    Layout {
        block: Block::Sq,
        instances: 1,
        selects: (SQ_PERFCOUNTER0_SELECT, &[0, 1, 2, 3, 4, 5, 6, 7]),
        event_bits: 9,
        values: (SQ_PERFCOUNTER0_LO, 0),
    },
    Layout {
        block: Block::Spi,
        instances: 1,
        selects: (SPI_PERFCOUNTER0_SELECT, &[0, 1, 2, 3, 8, 9]),
        event_bits: 10,
        values: (SPI_PERFCOUNTER0_HI, 1),
    },
    Layout {
        block: Block::Ta,
        instances: 16,
        selects: (TA_PERFCOUNTER0_SELECT, &[0, 2]),
        event_bits: 8,
        values: (TA_PERFCOUNTER0_LO, 0),
    },
    Layout {
        block: Block::Tcp,
        instances: 16,
        selects: (TCP_PERFCOUNTER0_SELECT, &[0, 2, 4, 5]),
        event_bits: 10,
        values: (TCP_PERFCOUNTER0_LO, 0),
    },
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    engine: u32,
    block: Block,
    /// `None` in a block that serves its whole engine.
    unit: Option<u32>,
    number: u32,
}

impl Layout {
    fn place(&self, engine: u32, instance: u32, number: u32) -> Place {
        Place {
            engine,
            block: self.block,
            unit: (self.instances > 1).then_some(instance),
            number,
        }
    }
}

struct Counter {
    event: Option<Event>,
    /// By the process's own waves, and by those of others.
    counts: [u64; 2],
}

#[derive(Default)]
pub struct Counters {
    pub is_running: bool,
    counters: BTreeMap<Place, Counter>,
    /// SQ_PERFCOUNTER_CTRL and SQ_PERFCOUNTER_MASK.
    sq_control: u32,
    sq_mask: u32,
    /// The low register that was read last, and the high half that went with it.
    latch: Option<(Place, u32)>,
}

impl Counters {
    /// Takes PERFMON_STATE.
    pub fn set_state(&mut self, state: u32) {
        const RESET: u32 = 0;
        const START: u32 = 1;
        if state == RESET {
            (self.counters.values_mut()).for_each(|counter| counter.counts = [0; 2]);
        }
        self.is_running = state == START;
    }

    pub(super) fn select(&mut self, shape: Shape, at: GfxIndex, index: u32, value: u32) {
        match index {
            SQ_PERFCOUNTER_CTRL => self.sq_control = value,
            SQ_PERFCOUNTER_MASK => self.sq_mask = value,
            _ => {}
        }
        for layout in &LAYOUTS {
            let (first, offsets) = layout.selects;
            let Some(number) = offsets.iter().position(|offset| first + offset == index) else {
                continue;
            };
            // The model's waves belong to no SIMD.
            let is_whole = layout.block != Block::Sq || value.bits(27, 24) == 0xf;
            let event = events::find(
                shape.chip,
                layout.block,
                value.bits(layout.event_bits - 1, 0),
            );
            let (event, counts) = (event.filter(|_| is_whole), [0; 2]);
            for engine in at.engines(shape) {
                for instance in at.instances(layout.instances) {
                    let place = layout.place(engine, instance, number as u32);
                    self.counters.insert(place, Counter { event, counts });
                }
            }
        }
    }

    pub(super) fn read(&mut self, at: GfxIndex, index: u32, sees_others: bool) -> u32 {
        let found = LAYOUTS.iter().find_map(|layout| {
            let offset = index.checked_sub(layout.values.0)?;
            let place = layout.place(at.engine(), at.instance(), offset / 2);
            let counter = self.counters.get(&place).filter(|it| it.event.is_some())?;
            let value = counter.counts[0] + counter.counts[1] * u64::from(sees_others);
            Some((place, offset % 2 == layout.values.1, split(value)))
        });
        match (found, self.latch.take()) {
            (Some((place, true, [low, high])), _) => {
                self.latch = Some((place, high));
                low
            }
            (Some((place, ..)), Some((latched, high))) if place == latched => high,
            (Some((.., [_, high])), _) => high,
            (None, _) => {
                report!(
                    "the performance counter at {index:#x} is not modelled, and reads as all ones"
                );
                UNSUPPORTED as u32
            }
        }
    }

    /// Whether the counter at `place` sees what `record` has of `vmid`.
    fn covers(&self, place: Place, vmid: u8, record: &Record) -> bool {
        const CS_EN: u32 = 6;
        let (engine, unit) = record.engine_and_unit();
        let control = self.sq_control;
        let is_enabled =
            control.bit(CS_EN) && control.bit(16 + u32::from(vmid)) && self.sq_mask.bit(unit);
        place.engine == engine
            && place.unit.is_none_or(|own| own == unit)
            && (place.block != Block::Sq || is_enabled)
    }

    pub fn count(&mut self, vmid: u8, record: &Record, is_own: bool) {
        let mut counters = std::mem::take(&mut self.counters);
        for (&place, counter) in counters.iter_mut().filter(|_| self.is_running) {
            if let Some(event) = counter.event.filter(|_| self.covers(place, vmid, record)) {
                counter.counts[usize::from(!is_own)] += event.count(record);
            }
        }
        self.counters = counters;
    }

    /// What `record` alone is worth to the SQ's counter `number` in `engine`, if that is supported.
    pub fn of_sq(&self, engine: u32, number: u32, vmid: u8, record: &Record) -> Option<u64> {
        let place = LAYOUTS[0].place(engine, 0, number);
        let event = self.counters.get(&place)?.event?;
        Some(u64::from(self.covers(place, vmid, record)) * event.count(record))
    }
}
