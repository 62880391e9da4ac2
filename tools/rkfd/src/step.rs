// SPDX-License-Identifier: GPL-2.0

//! Messages, and the long jobs of the set-up.

use crate::cache::Cache;
use anyhow::{ensure, Context, Result};
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use tempfile::NamedTempFile;

/// Tells the user something. A standard error that has gone must not stop a run.
macro_rules! say {
    ($($text:tt)*) => {{
        let line = format!("rkfd: {}\n", format_args!($($text)*));
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}
pub(crate) use say;

const LINES_SHOWN: usize = 40;

/// A job whose programs write to a log, which is shown only if it fails.
pub struct Step {
    description: String,
    log: NamedTempFile,
}

impl Step {
    pub fn perform<T>(
        cache: &Cache,
        description: impl Into<String>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let logs = cache.join("logs");
        fs::create_dir_all(&logs)?;
        let log = tempfile::Builder::new()
            .prefix("")
            .suffix(".log")
            .append(true)
            .tempfile_in(logs)?;
        let step = Self {
            description: description.into(),
            log,
        };
        work(&step).or_else(|error| {
            let (_, path) = step.log.keep()?;
            let text = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            let end = lines[lines.len().saturating_sub(LINES_SHOWN)..].concat();
            std::io::stderr().write_all(end.as_bytes())?;
            Err(error.context(format!(
                "failed: {} (whole log: {})",
                step.description,
                path.display()
            )))
        })
    }

    /// The step's one line, as soon as its size is known.
    pub fn announce(&self, size: &str) {
        say!("{} ({size})", self.description);
    }

    /// Announces the download that `apt-get --print-uris` has described.
    pub fn announce_download(&self, uris: &str) {
        let sizes = uris.lines().filter(|line| line.starts_with('\''));
        let bytes: u64 = sizes
            .filter_map(|line| line.split(' ').nth(2)?.parse::<u64>().ok())
            .sum();
        self.announce(&format!("{} MB to fetch", bytes.div_ceil(1_000_000)));
    }

    /// Runs a program, and returns its standard output unless that goes elsewhere.
    pub fn read(&self, command: &mut Command) -> Result<String> {
        command
            .stdin(Stdio::null())
            .stderr(self.log.as_file().try_clone()?);
        let program = command.get_program().to_string_lossy().into_owned();
        let output = command
            .output()
            .with_context(|| format!("cannot run {program}"))?;
        ensure!(output.status.success(), "{}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    pub fn run(&self, command: &mut Command) -> Result<()> {
        self.read(command.stdout(self.log.as_file().try_clone()?))
            .map(drop)
    }
}
