// SPDX-License-Identifier: GPL-2.0

//! The owner of an engine.
//!
//! Open files keep an engine's `Arc` for as long as they like, but its workers and its DMA memory
//! must go when the driver is unbound. The binding therefore holds a [`Running`].

use core::ops::Deref;
use kernel::{prelude::*, sync::Arc};

use crate::sys::work::{Work, Worker};

/// A part of the driver that can be stopped while others still refer to it.
pub(crate) trait Engine: Send + Sync + 'static {
    /// Lets go of the device for good. Whatever needs it fails from then on.
    fn shut_down(&self);
}

/// An engine and its workers. Dropping it waits for the workers, and then stops the engine.
pub(crate) struct Running<T: Engine> {
    engine: Arc<T>,
    workers: KVec<Worker>,
}

impl<T: Engine> Running<T> {
    pub(crate) fn new(engine: Arc<T>) -> Self {
        let workers = KVec::new();
        Self { engine, workers }
    }

    /// Makes `job` that of `work`.
    pub(crate) fn spawn(&mut self, work: &Arc<Work>, job: fn(&Arc<T>)) -> Result {
        let engine = self.engine.clone();
        let worker = Worker::start(work, move || job(&engine))?;
        Ok(self.workers.push(worker, GFP_KERNEL)?)
    }
}

impl<T: Engine> Deref for Running<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.engine
    }
}

impl<T: Engine> Drop for Running<T> {
    fn drop(&mut self) {
        self.workers.clear();
        self.engine.shut_down();
    }
}
