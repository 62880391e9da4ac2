// SPDX-License-Identifier: GPL-2.0

//! `rkfd-smi why`: watching a process for a moment, and saying what holds it up.

mod diagnosis;

use crate::status::Status;
use crate::{driver, show};
use anyhow::{bail, Result};
use diagnosis::Diagnosis;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(100);
/// Together they take several times as long as the driver needs to make up for a lost interrupt.
const MIN_SAMPLES: usize = 5;
/// Together they span several of the driver's checks that the GPU still answers.
const MAX_SAMPLES: usize = 50;

pub fn run(pid: i32, json: bool) -> Result<()> {
    let diagnosis = Diagnosis::new(pid, &observe(pid)?);
    let mut out = io::stdout().lock();
    if json {
        show::json(&mut out, &diagnosis)?;
    } else {
        write!(out, "{diagnosis}")?;
    }
    Ok(())
}

/// Takes samples until they allow a verdict. The process is in each.
fn observe(pid: i32) -> Result<Vec<Status>> {
    let mut samples = Vec::new();
    loop {
        let sample = driver::status(Some(pid))?;
        if sample.processes().next().is_none() {
            if !Path::new(&format!("/proc/{pid}")).exists() {
                bail!("there is no process {pid}; if a fault or a reset ended it, dmesg says so");
            }
            bail!("process {pid} uses no GPU that is present and open to this user");
        }
        samples.push(sample);
        let enough = samples.len() >= MIN_SAMPLES && !diagnosis::may_hide_a_hang(&samples);
        if enough || samples.len() == MAX_SAMPLES {
            return Ok(samples);
        }
        std::thread::sleep(INTERVAL);
    }
}
