// SPDX-License-Identifier: GPL-2.0

//! The models' journals of dispatches and copies, read through their control ports.

use super::{now, Time};
use crate::port::{gpu_ids, port_path, Port};
use anyhow::{Context, Result};

/// The clocks are compared until the error is this small, or this often.
const GOOD_ERROR: Time = 100_000;
const MAX_SAMPLES: usize = 200;

/// The beginning or the end of a dispatch, a copy or a fill.
#[derive(Clone)]
pub struct JournalEntry {
    pub time: Time,
    pub pasid: u32,
    pub doorbell: u32,
    pub packet: Option<u64>,
    pub what: String,
    pub size: u64,
    pub kernel: String,
}

impl JournalEntry {
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(',');
        Some(Self {
            time: fields.next()?.parse().ok()?,
            pasid: fields.next()?.parse().ok()?,
            doorbell: fields.next()?.parse().ok()?,
            packet: fields.next()?.parse().ok(),
            what: fields.next()?.into(),
            size: fields.next()?.parse().ok()?,
            kernel: fields.next()?.into(),
        })
    }
}

/// Both clocks, read at one time.
#[derive(Clone, Copy)]
pub struct ClockSample {
    pub gpu: Time,
    pub cpu: Time,
    pub error: Time,
}

/// Our time for the GPU's `time`. The clocks drift apart, evenly between two samples.
pub fn to_cpu_time(time: Time, [first, last]: [ClockSample; 2]) -> Time {
    let part = (time - first.gpu) as f64 / (last.gpu - first.gpu).max(1) as f64;
    first.cpu + (part * (last.cpu - first.cpu) as f64).round() as Time
}

impl Port {
    /// The middle of one round trip.
    fn sample(&mut self) -> Result<ClockSample> {
        let before = now();
        let gpu = self.request("clock")?.parse()?;
        let error = (now() - before) / 2;
        let cpu = before + error;
        Ok(ClockSample { gpu, cpu, error })
    }

    fn best_sample(&mut self) -> Result<ClockSample> {
        let mut best = self.sample()?;
        for _ in 1..MAX_SAMPLES {
            if best.error <= GOOD_ERROR {
                break;
            }
            best = std::cmp::min_by_key(best, self.sample()?, |sample| sample.error);
        }
        Ok(best)
    }
}

/// A model whose journal has been started.
pub struct Model {
    pub gpu_id: u32,
    index: usize,
    /// At the start and at the stop.
    samples: [ClockSample; 2],
    running: bool,
}

impl Model {
    pub fn start_all() -> Result<Vec<Self>> {
        let ids = gpu_ids()?;
        if (0..).take_while(|&i| port_path(i).exists()).count() != ids.len() {
            eprintln!(
                "rkfd-smi: dispatches and copies are left out: they take one port \
                 /dev/virtio-ports/vgpuN for each GPU"
            );
            return Ok(Vec::new());
        }
        let bound = ids.into_iter().enumerate();
        let bound = bound.filter_map(|(index, id)| Some((index, id?)));
        bound.map(|(index, id)| Self::start(index, id)).collect()
    }

    fn start(index: usize, gpu_id: u32) -> Result<Self> {
        let mut port = Port::open(index)?;
        let sample = port.best_sample()?;
        port.request("journal start")?;
        Ok(Self {
            gpu_id,
            index,
            samples: [sample; 2],
            running: true,
        })
    }

    /// Returns the number of entries that found no room.
    pub fn stop(&mut self) -> Result<u64> {
        self.running = false;
        let mut port = Port::open(self.index)?;
        let lost = port.request("journal stop")?.parse()?;
        self.samples[1] = port.best_sample()?;
        Ok(lost)
    }

    /// How far the time of an entry may be from the truth.
    pub fn clock_error(&self) -> Time {
        self.samples[0].error.max(self.samples[1].error)
    }

    /// The journal, in our time.
    pub fn read(&self) -> Result<Vec<JournalEntry>> {
        let (mut port, mut entries) = (Port::open(self.index)?, Vec::new());
        loop {
            let reply = port.request("journal read")?;
            if reply.is_empty() {
                return Ok(entries);
            }
            for text in reply.split(' ') {
                let entry = JournalEntry::parse(text);
                let mut entry = entry.with_context(|| format!("bad journal entry {text:?}"))?;
                entry.time = to_cpu_time(entry.time, self.samples);
                entries.push(entry);
            }
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if self.running {
            // Another error is on its way to the user.
            let _ = self.stop();
        }
    }
}
