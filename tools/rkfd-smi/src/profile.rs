// SPDX-License-Identifier: GPL-2.0

//! `rkfd-smi profile`: says what each kernel of a command has done, and where it is wasteful.
//!
//! The models count, and know processes by their PASIDs alone. A trace event tells which of those
//! have gone to the command and its descendants.

mod callgrind;
mod model;
mod summary;
mod text;

use crate::command::{Output, Runner};
use crate::{driver, ftrace, programs, show};
use anyhow::{ensure, Result};
use model::Profile;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use summary::Summary;
use vgpu_report::Sources;

/// How often the profiles are renewed, and the processes asked for their files.
const TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// Also write the profile for KCachegrind, callgrind_annotate or speedscope
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Profile this running process instead: while CMD runs, or else until Ctrl-C or its end
    #[arg(short, long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// The command to run, and its arguments
    #[arg(last = true, required_unless_present = "pid", value_name = "CMD")]
    command: Vec<OsString>,
}

/// A GPU's ID, and a PASID on it.
type Client = (u32, u16);

/// Those of all processes or of one, each with its PID.
fn clients(pid: Option<i32>) -> Result<Vec<(Client, i32)>> {
    let mut clients = Vec::new();
    for device in driver::status(pid)?.devices {
        for process in device.processes {
            clients.push(((device.gpu_id, process.pasid.try_into()?), process.pid));
        }
    }
    Ok(clients)
}

/// Keeps the profiles going while `wait` runs. Returns the files of the processes that `is_chosen`.
fn attend(
    profiles: &[Profile],
    is_chosen: impl Fn(&Client) -> bool + Send,
    wait: impl FnOnce() -> Result<ExitCode>,
) -> Result<(ExitCode, BTreeSet<PathBuf>)> {
    let (waiting, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let ticker = scope.spawn(move || {
            let mut files = BTreeSet::new();
            loop {
                // A failure here shows when the profile is read, or as a lack of lines.
                profiles.iter().for_each(|profile| drop(profile.renew()));
                let chosen = clients(None)
                    .into_iter()
                    .flatten()
                    .filter(|(client, _)| is_chosen(client));
                files.extend(chosen.flat_map(|(_, pid)| programs::of(pid)));
                if ended.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                    return files;
                }
            }
        });
        let code = wait();
        drop(waiting);
        Ok((code?, ticker.join().unwrap_or_default()))
    })
}

pub fn run(options: Options, json: bool) -> Result<ExitCode> {
    let Options {
        output,
        pid,
        command,
    } = options;
    pid.map(driver::expect_process).transpose()?;
    let known: Vec<Client> = clients(pid)?
        .into_iter()
        .map(|(client, _)| client)
        .collect();
    ensure!(
        pid.is_none() || !known.is_empty(),
        "that process uses no GPU"
    );
    let (mut runner, output) = (
        Runner::new()?,
        output.as_deref().map(Output::open).transpose()?,
    );
    let session = pid
        .is_none()
        .then(ftrace::Session::of_descendants)
        .transpose()?;
    let profiles = Profile::start_all(&known, pid.is_some())?;

    let is_chosen = |client: &Client| known.contains(client) == pid.is_some();
    let (code, files) = attend(&profiles, is_chosen, || {
        match pid.filter(|_| command.is_empty()) {
            // Then nothing but the JSON comes on standard output.
            None if json => runner.run(&command, io::stderr().into()),
            None => runner.run(&command, Stdio::inherit()),
            Some(pid) => {
                while !runner.is_interrupted() && !clients(Some(pid))?.is_empty() {
                    std::thread::sleep(TICK);
                }
                Ok(ExitCode::SUCCESS)
            }
        }
    })?;

    let chosen = match session.map(ftrace::Session::finish).transpose()? {
        Some((events, lost)) => {
            ensure!(
                lost == 0,
                "the command has had too many processes to profile"
            );
            Vec::from_iter(
                events
                    .iter()
                    .map(|event| (event.get("gpu_id"), event.get("pasid") as u16)),
            )
        }
        None => known,
    };
    let mut kernels = Vec::new();
    for profile in profiles {
        let gpu_id = profile.gpu_id;
        kernels.extend(
            profile
                .finish()?
                .into_iter()
                .filter(|it| chosen.contains(&(gpu_id, it.pasid))),
        );
    }
    // A process may have ended before it was asked for its files.
    let named = command
        .iter()
        .map(PathBuf::from)
        .filter(|path| path.is_file());
    let mut sources = Sources::new(
        programs::compiled()
            .into_iter()
            .chain(files)
            .chain(named)
            .collect(),
    );
    let summary = Summary::new(&kernels, &mut sources);
    if let Some(output) = output {
        output.replace(|file| callgrind::write(io::BufWriter::new(file), &summary))?;
    }
    match json {
        true => show::json(&mut io::stdout().lock(), &summary)?,
        false => text::write(io::stdout().lock(), &summary)?,
    }
    Ok(code)
}
