// SPDX-License-Identifier: GPL-2.0

//! The driver's trace events, collected in a tracefs instance of our own.

use anyhow::{ensure, Context, Result};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use super::Time;
use crate::port::lock;

const EVENTS: &str = "/sys/kernel/tracing/events/rkfd";
const INSTANCE: &str = "/sys/kernel/tracing/instances/rkfd-record";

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
    /// Locked. It also stands for the models' journals, of which there is one each.
    _directory: File,
}

fn set(name: &str, value: &str) -> Result<()> {
    let path = Path::new(INSTANCE).join(name);
    fs::write(&path, value).with_context(|| format!("cannot set {} to {value}", path.display()))
}

impl Session {
    pub fn start(buffer_mib: u32) -> Result<Self> {
        let loaded = fs::exists(EVENTS).context("recording takes root, for tracefs")?;
        ensure!(loaded, "{EVENTS} is missing: load rkfd, and mount tracefs");
        // One that exists and is not locked was left by a recorder that got killed.
        match fs::create_dir(INSTANCE) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.context("recording takes root, for tracefs")?,
        }
        let directory = File::open(INSTANCE).context(INSTANCE)?;
        lock(&directory, libc::LOCK_NB).context("another recording is in progress")?;
        let session = Self {
            _directory: directory,
        };
        // Setting the clock also empties the buffer.
        set("trace_clock", "mono_raw")?;
        set("buffer_size_kb", &(buffer_mib * 1024).to_string())?;
        // The beginning says whose each queue is, so a full buffer drops the end.
        set("options/overwrite", "0")?;
        set("events/rkfd/enable", "1")?;
        set("tracing_on", "1")?;
        Ok(session)
    }

    /// The events, and the number that found no room.
    pub fn finish(self) -> Result<(Vec<Event>, u64)> {
        set("tracing_on", "0")?;
        let mut lost = 0;
        for cpu in fs::read_dir(Path::new(INSTANCE).join("per_cpu"))? {
            let stats = fs::read_to_string(cpu?.path().join("stats"))?;
            let dropped = |line: &str| line.strip_prefix("dropped events: ")?.parse::<u64>().ok();
            lost += stats.lines().find_map(dropped).unwrap_or(0);
        }
        let text = fs::read(Path::new(INSTANCE).join("trace")).context(INSTANCE)?;
        let text = String::from_utf8_lossy(&text);
        Ok((text.lines().filter_map(Event::parse).collect(), lost))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(INSTANCE) {
            eprintln!("rkfd-smi: cannot remove {INSTANCE}: {error}");
        }
    }
}
