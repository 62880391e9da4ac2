// SPDX-License-Identifier: GPL-2.0

//! `rkfd-smi record`: runs a command, and writes what the GPUs did meanwhile as a timeline.
//!
//! Both sources, the driver's trace events and the models' journals, are read only after the
//! command has ended, so that reading does not show in what is measured.

mod model;
mod perfetto;
#[cfg(test)]
mod tests;
mod timeline;

use anyhow::Result;
use serde_json::json;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use crate::command::{Output, Runner};
use crate::ftrace::{self, Time};
use model::Model;
use timeline::Timeline;

#[derive(clap::Args)]
pub struct Options {
    /// Where to write the timeline, as JSON
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Room for the driver's events, in MiB for each CPU; one MiB holds about 30,000
    #[arg(long, value_name = "MIB", default_value_t = 8)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1024))]
    buffer: u32,
    /// The command to run, and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn now() -> Time {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut runner = Runner::new()?;
    let session = ftrace::Session::of_everything(options.buffer)?;
    let output = Output::open(&options.output)?;
    let mut models = Model::start_all()?;

    let code = runner.run(&options.command, Stdio::inherit())?;

    let lost_entries = models.iter_mut().map(Model::stop).sum::<Result<u64>>()?;
    let (events, lost_events) = session.finish()?;
    let mut timeline = Timeline::new(&events, now());
    for model in &models {
        timeline.add_journal(model.gpu_id, &model.read()?);
    }
    if lost_events > 0 {
        eprintln!(
            "rkfd-smi: the last {lost_events} of the driver's events are lost; raise --buffer"
        );
    }
    if lost_entries > 0 {
        eprintln!("rkfd-smi: the last {lost_entries} entries of the model's journal are lost");
    }
    let notes = json!({
        "lost_driver_events": lost_events,
        "lost_journal_entries": lost_entries,
        "clock_error_ns": models.iter().map(Model::clock_error).max(),
    });
    output.replace(|file| timeline.finish().write(file, notes))?;
    Ok(code)
}
