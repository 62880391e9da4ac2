// SPDX-License-Identifier: GPL-2.0

//! Runs the command that is being observed.

use anyhow::{Context, Result};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

/// Outlives the signals that end the command: a stuck run is the one most worth observing.
pub struct Runner(Signals);

impl Runner {
    pub fn new() -> Result<Self> {
        Ok(Self(Signals::new([
            SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM,
        ])?))
    }

    /// Returns its status as a shell would.
    pub fn run(&mut self, command: &[OsString], stdout: Stdio) -> Result<ExitCode> {
        let (program, arguments) = command.split_first().context("no command")?;
        let child = Command::new(program).args(arguments).stdout(stdout).spawn();
        let mut child = child.with_context(|| format!("cannot run {program:?}"))?;
        loop {
            if let Some(status) = child.try_wait()? {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(ExitCode::from(code.unwrap_or(1) as u8));
            }
            // The terminal sends its own signals to the command as well.
            for signal in self.0.wait().filter(|s| [SIGTERM, SIGHUP].contains(s)) {
                // SAFETY: `kill` touches no memory.
                unsafe { libc::kill(child.id() as libc::pid_t, signal) };
            }
        }
    }

    /// Whether a signal has asked for the end since the last call.
    pub fn is_interrupted(&mut self) -> bool {
        self.0.pending().any(|signal| signal != SIGCHLD)
    }
}

/// A file for the results. It is opened before the run, and keeps its contents until after it.
pub struct Output(PathBuf, File);

impl Output {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self(
            path.into(),
            file.with_context(|| path.display().to_string())?,
        ))
    }

    pub fn replace<E: Into<anyhow::Error>>(
        self,
        write: impl FnOnce(File) -> Result<(), E>,
    ) -> Result<()> {
        let Self(path, file) = self;
        let replace = || {
            if file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            write(file).map_err(Into::into)
        };
        replace().with_context(|| path.display().to_string())
    }
}
