// SPDX-License-Identifier: GPL-2.0

//! `rkfd-smi record`: runs a command, and writes what the GPUs did meanwhile as a timeline.
//!
//! Both sources, the driver's trace events and the models' journals, are read only after the
//! command has ended, so that reading does not show in what is measured.

mod ftrace;
mod model;
mod perfetto;
#[cfg(test)]
mod tests;
mod timeline;

use anyhow::{Context, Result};
use serde_json::json;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use model::Model;
use timeline::Timeline;

/// Nanoseconds of `CLOCK_MONOTONIC_RAW`.
type Time = i64;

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

/// Outlives the signals that end the command: a stuck run is the one most worth recording.
fn run_command(command: &[OsString], signals: &mut Signals) -> Result<ExitStatus> {
    let (program, arguments) = command.split_first().context("no command")?;
    let child = Command::new(program).args(arguments).spawn();
    let mut child = child.with_context(|| format!("cannot run {program:?}"))?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // The terminal sends its own signals to the command as well.
        for signal in signals.wait().filter(|s| [SIGTERM, SIGHUP].contains(s)) {
            // SAFETY: `kill` touches no memory.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    let path = || options.output.display().to_string();
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let session = ftrace::Session::start(options.buffer)?;
    // An earlier recording is kept until there is a new one.
    let output = File::options().create(true).append(true).open(path());
    let output = output.with_context(path)?;
    let mut models = Model::start_all()?;

    let status = run_command(&options.command, &mut signals)?;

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
    if output.metadata()?.is_file() {
        output.set_len(0).with_context(path)?;
    }
    timeline.finish().write(output, notes).with_context(path)?;

    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}
