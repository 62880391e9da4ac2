// SPDX-License-Identifier: GPL-2.0

//! What a process holds in order to profile one GPU. It all goes with the process.

use kernel::{prelude::*, sync::Arc};

use super::spm::{SpmReader, SpmStream};
use crate::{
    gpu::{Client, ProfilerLock, Sampler},
    log::reject,
    logic::profiling::{Refusal, Sessions, MAX_SESSIONS},
    sys::compat::already,
};

#[derive(Default)]
pub(crate) struct Profiling {
    sessions: Sessions,
    sampler: Option<Sampler>,
    stream: Option<SpmStream>,
    lock: Option<ProfilerLock>,
}

fn refuse(id: u32, refusal: Refusal, if_started: Error) -> Error {
    match refusal {
        Refusal::Unknown => reject!(EINVAL, "trace_id {id} names no session"),
        Refusal::Started => reject!(if_started, "trace_id {id} is started"),
        Refusal::Stopped => reject!(already(), "trace_id {id} is stopped"),
    }
}

impl Profiling {
    pub(crate) fn is_idle(&self) -> bool {
        self.sessions.is_empty() && self.stream.is_none() && self.lock.is_none()
    }

    pub(crate) fn lock(&mut self, client: &Arc<Client>, counts_all: bool) -> Result {
        if self.lock.is_some() {
            return Err(reject!(already(), "lock: the process has the lock already"));
        }
        self.lock = Some(ProfilerLock::new(client, counts_all)?);
        Ok(())
    }

    pub(crate) fn unlock(&mut self) -> Result {
        (self.lock.take().map(drop)).ok_or_else(|| reject!(EINVAL, "lock: the process has no lock"))
    }

    /// Returns the ID of a new session of PC sampling.
    pub(crate) fn create_session(&mut self, client: &Arc<Client>, interval_us: u32) -> Result<u32> {
        client.prepare_for_sampling()?;
        (self.sessions.create(interval_us)).ok_or_else(|| {
            reject!(
                ENOMEM,
                "a process has at most {MAX_SESSIONS} sessions on a GPU"
            )
        })
    }

    pub(crate) fn destroy_session(&mut self, id: u32) -> Result {
        (self.sessions.destroy(id)).map_err(|refusal| refuse(id, refusal, EBUSY))
    }

    /// Starts or stops a session. Once the last has stopped, no wave takes another sample.
    pub(crate) fn set_started(
        &mut self,
        client: &Arc<Client>,
        id: u32,
        is_started: bool,
    ) -> Result {
        let mut sessions = self.sessions;
        (sessions.set_started(id, is_started)).map_err(|refusal| refuse(id, refusal, already()))?;
        if sessions.interval_us() != self.sessions.interval_us() {
            let start = |interval| Sampler::start(client, interval);
            self.sampler = sessions.interval_us().map(start).transpose()?;
        }
        self.sessions = sessions;
        Ok(())
    }

    /// `client` is the calling process's.
    pub(crate) fn acquire_stream(&mut self, client: &Arc<Client>) -> Result {
        self.stream = Some(SpmStream::new(current!().mm().ok_or(ESRCH)?, client)?);
        Ok(())
    }

    pub(crate) fn release_stream(&mut self) -> Result {
        self.stream().map(|_| self.stream = None)
    }

    pub(crate) fn stream(&self) -> Result<Arc<SpmReader>> {
        let stream = self.stream.as_ref().map(|stream| stream.reader.clone());
        stream.ok_or_else(|| reject!(EINVAL, "op: the process has not acquired SPM"))
    }
}
