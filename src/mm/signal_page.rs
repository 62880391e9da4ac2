// SPDX-License-Identifier: GPL-2.0

//! A buffer in which the driver and user space leave words for each other.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};

use super::{gem::GemObject, storage::Storage};
use crate::sys::cgroup::GFP_CHARGED;

/// A GTT buffer as 64-bit slots.
pub(crate) struct SignalPage {
    storage: Arc<Storage>,
    /// Set for as long as this lives.
    pub(crate) in_use: Arc<AtomicFlag>,
}

impl SignalPage {
    pub(crate) fn new(object: &GemObject) -> Result<Self> {
        let storage = object.reservation.lock().storage.clone();
        let in_use = Arc::new(AtomicFlag::new(true), GFP_CHARGED)?;
        Ok(Self { storage, in_use })
    }

    /// A slot. Any context may call this.
    pub(crate) fn slot(&self, index: usize) -> Option<&Atomic<u64>> {
        match &*self.storage {
            Storage::System(pages, _) => pages.word(index),
            _ => None,
        }
    }
}

impl Drop for SignalPage {
    fn drop(&mut self) {
        self.in_use.store(false, Relaxed);
    }
}
