// SPDX-License-Identifier: GPL-2.0

//! `rkfd-smi why`: watching a process for a moment, and saying what holds it up.

mod diagnosis;
mod waves;

use crate::status::Status;
use crate::{driver, show};
use anyhow::{bail, Result};
use diagnosis::Diagnosis;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(100);
/// Together they take several times as long as the driver needs to make up for a lost interrupt.
const MIN_SAMPLES: usize = 5;
/// Together they span several of the driver's checks that the GPU still answers.
const MAX_SAMPLES: usize = 50;

/// Judges process `pid`, or each process.
pub fn run(pid: Option<i32>, json: bool) -> Result<()> {
    let samples = observe(pid)?;
    // One that came or went meanwhile was not watched for long enough.
    let pids = &pids_in(samples.first()) & &pids_in(samples.last());
    let mut out = io::stdout().lock();
    if pids.is_empty() {
        if let Some(pid) = pid {
            driver::expect_process(pid)?;
            bail!("process {pid} uses no GPU that is present and open to this user");
        }
        if !json {
            writeln!(out, "No process uses a GPU.")?;
        }
    }
    for pid in pids {
        let own: Vec<_> = samples.iter().map(|sample| sample.only(pid)).collect();
        let mut diagnosis = Diagnosis::new(pid, &own);
        let processes = own.last().into_iter().flat_map(Status::processes);
        for (device, process) in processes.filter(|(_, process)| process.inspectable) {
            // The port is root's, and the rest stands without it.
            diagnosis
                .waves
                .extend(waves::of(pid, device.gpu_id, process.pasid).unwrap_or_default());
        }
        if json {
            show::json(&mut out, &diagnosis)?;
        } else {
            write!(out, "{diagnosis}")?;
        }
    }
    Ok(())
}

fn pids_in(sample: Option<&Status>) -> BTreeSet<i32> {
    let processes = sample.into_iter().flat_map(Status::processes);
    processes.map(|(_, process)| process.pid).collect()
}

/// Takes samples until they allow a verdict, or no process is left.
fn observe(pid: Option<i32>) -> Result<Vec<Status>> {
    let mut samples = Vec::new();
    loop {
        let sample = driver::status(pid)?;
        let is_empty = sample.processes().next().is_none();
        samples.push(sample);
        let enough = samples.len() >= MIN_SAMPLES && !diagnosis::may_hide_a_hang(&samples);
        if is_empty || enough || samples.len() == MAX_SAMPLES {
            return Ok(samples);
        }
        std::thread::sleep(INTERVAL);
    }
}
