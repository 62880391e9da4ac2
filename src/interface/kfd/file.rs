// SPDX-License-Identifier: GPL-2.0

//! An open file of `/dev/kfd`, and the process that it stands for.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
};

use super::criu::Subject;
use crate::{
    log::reject,
    process::{
        registry::{self, Entry},
        Process,
    },
    sys::{cgroup::GFP_CHARGED, exit::MmLocal},
};

/// The key of no secondary process.
const PRIMARY: u64 = 0;

pub(super) struct KfdFile {
    entry: Arc<MmLocal<Entry>>,
    /// What `CREATE_PROCESS` has made for this file alone, by its key in the entry.
    secondary: Atomic<u64>,
}

fn not_the_owner() -> Error {
    reject!(EBADF, "this /dev/kfd belongs to another process")
}

impl KfdFile {
    pub(super) fn open() -> Result<Arc<Self>> {
        let file = Self {
            entry: registry::get()?.open(current!().mm().ok_or(EINVAL)?)?,
            secondary: Atomic::new(PRIMARY),
        };
        Ok(Arc::new(file, GFP_CHARGED)?)
    }

    fn with_process<T>(
        &self,
        entry: &Entry,
        serve: impl FnOnce(&Process) -> Result<T>,
    ) -> Result<T> {
        match self.secondary.load(Relaxed) {
            PRIMARY => serve(entry.process.as_ref().ok_or(EBADF)?),
            key => entry
                .secondary(key)
                .map_or(Err(EBADF), |process| serve(&process)),
        }
    }

    /// Runs `serve` for the file's process, if that is the caller rather than one who was passed it.
    pub(super) fn as_owner<T>(&self, serve: impl FnOnce(&Process) -> Result<T>) -> Result<T> {
        let task = current!();
        let entry = task.mm().and_then(|mm| self.entry.get(mm));
        self.with_process(entry.ok_or_else(not_the_owner)?, serve)
    }

    /// As [`Self::as_owner`], but also for the process's tracer.
    pub(super) fn as_owner_or_tracer(&self, serve: impl FnOnce(&Subject<'_>) -> Result) -> Result {
        let (task, entry) = (current!(), self.entry.visit().ok_or_else(not_the_owner)?);
        let by_tracer = task.mm().and_then(|mm| self.entry.get(mm)).is_none();
        self.with_process(&entry, |process| {
            if by_tracer && !process.group.is_traced_by_caller() {
                return Err(not_the_owner());
            }
            serve(&Subject { process, by_tracer })
        })
    }

    /// Serves `CREATE_PROCESS`.
    pub(super) fn create_process(&self) -> Result {
        let task = current!();
        let mm = task.mm().ok_or(EBADF)?;
        let entry = self.entry.get(mm).ok_or_else(not_the_owner)?;
        let key = entry.add_secondary(mm)?;
        self.secondary
            .cmpxchg(PRIMARY, key, Full)
            .map(drop)
            .map_err(|_| {
                entry.remove_secondary(key);
                reject!(EINVAL, "this /dev/kfd has a secondary context already")
            })
    }
}

impl Drop for KfdFile {
    fn drop(&mut self) {
        let key = self.secondary.load(Relaxed);
        if let Some(entry) = (key != PRIMARY).then(|| self.entry.visit()).flatten() {
            entry.remove_secondary(key);
        }
    }
}
