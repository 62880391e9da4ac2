// SPDX-License-Identifier: GPL-2.0

//! The driver's trace events, collected in a tracefs instance of our own.

use anyhow::{ensure, Context, Result};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::port::lock;

const EVENTS: &str = "/sys/kernel/tracing/events/rkfd";
const INSTANCES: &str = "/sys/kernel/tracing/instances";
/// As many as a model keeps.
const MAX_PROFILES: usize = 16;

/// Nanoseconds of `CLOCK_MONOTONIC_RAW`.
pub type Time = i64;

/// One line of a trace.
pub struct Event {
    pub time: Time,
    /// The thread that was running, and its name.
    pub thread: u32,
    pub thread_name: String,
    /// Without its prefix.
    pub name: String,
    fields: String,
}

impl Event {
    /// Reads `NAME-THREAD [CPU] FLAGS SECONDS.MICROSECONDS: rkfd_EVENT: FIELDS`, from the right,
    /// since a thread's name may hold anything.
    pub fn parse(line: &str) -> Option<Self> {
        let (context, event) = line.rsplit_once(": rkfd_")?;
        let (name, fields) = event.split_once(": ")?;
        let (seconds, micros) = context.rsplit_once(' ')?.1.split_once('.')?;
        let (thread_name, thread) = context.rsplit_once('[')?.0.trim().rsplit_once('-')?;
        let (seconds, micros): (u32, u32) = (seconds.parse().ok()?, micros.parse().ok()?);
        Some(Self {
            time: Time::from(seconds) * 1_000_000_000 + Time::from(micros) * 1000,
            thread: thread.parse().ok()?,
            thread_name: thread_name.into(),
            name: name.into(),
            fields: fields.into(),
        })
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        let fields = self.fields.split(' ');
        fields.filter_map(|field| field.split_once('='))
    }

    /// The field called `key`, or 0, as the driver writes for "none".
    pub fn get(&self, key: &str) -> u32 {
        let value = self.fields().find(|&(name, _)| name == key);
        let value = value.and_then(|(_, text)| match text.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        });
        value.unwrap_or(0)
    }
}

/// Traces until it is finished or dropped.
pub struct Session {
    path: PathBuf,
    _locked: File,
}

impl Session {
    /// Takes the instance called `name`, unless another process has it.
    fn claim(name: &str) -> Result<Option<Self>> {
        let loaded = fs::exists(EVENTS).context("this takes root, for tracefs")?;
        ensure!(loaded, "{EVENTS} is missing: load rkfd, and mount tracefs");
        let path = Path::new(INSTANCES).join(name);
        // One that exists and is not locked was left by a process that got killed.
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.context("this takes root, for tracefs")?,
        }
        let _locked = File::open(&path).with_context(|| path.display().to_string())?;
        Ok(lock(&_locked, libc::LOCK_NB)
            .is_ok()
            .then(|| Self { path, _locked }))
    }

    fn set(&self, name: &str, value: &str) -> Result<()> {
        let path = self.path.join(name);
        fs::write(&path, value).with_context(|| format!("cannot set {} to {value}", path.display()))
    }

    fn start(self, events: &str, buffer_mib: u32) -> Result<Self> {
        // Setting the clock also empties the buffer.
        self.set("trace_clock", "mono_raw")?;
        self.set("buffer_size_kb", &(buffer_mib * 1024).to_string())?;
        // The beginning says whose each queue is, so a full buffer drops the end.
        self.set("options/overwrite", "0")?;
        self.set(&format!("events/{events}/enable"), "1")?;
        self.set("tracing_on", "1").map(|()| self)
    }

    /// There is one of these at a time, so it also stands for the models' journals.
    pub fn of_everything(buffer_mib: u32) -> Result<Self> {
        let session = Self::claim("rkfd-record")?.context("another recording is in progress")?;
        session.start("rkfd", buffer_mib)
    }

    /// Has an event for each PASID that goes to a process which this one starts, or one of those.
    pub fn of_descendants() -> Result<Self> {
        let free =
            (0..MAX_PROFILES).find_map(|n| Self::claim(&format!("rkfd-profile-{n}")).transpose());
        let session = free.context("too many profiles are in progress")??;
        session.set("options/event-fork", "1")?;
        session.set("set_event_pid", &std::process::id().to_string())?;
        session.start("rkfd/rkfd_process_open", 1)
    }

    /// The events, and the number that found no room.
    pub fn finish(self) -> Result<(Vec<Event>, u64)> {
        self.set("tracing_on", "0")?;
        let mut lost = 0;
        for cpu in fs::read_dir(self.path.join("per_cpu"))? {
            let stats = fs::read_to_string(cpu?.path().join("stats"))?;
            let dropped = |line: &str| line.strip_prefix("dropped events: ")?.parse::<u64>().ok();
            lost += stats.lines().find_map(dropped).unwrap_or(0);
        }
        let text = fs::read(self.path.join("trace")).context("reading the trace")?;
        let text = String::from_utf8_lossy(&text);
        Ok((text.lines().filter_map(Event::parse).collect(), lost))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.path) {
            eprintln!("rkfd-smi: cannot remove {}: {error}", self.path.display());
        }
    }
}
