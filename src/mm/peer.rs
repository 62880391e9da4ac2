// SPDX-License-Identifier: GPL-2.0

//! The buffers of one GPU that others reach through its BARs.
//!
//! Once the GPU is unbound, whatever is behind those addresses is no longer the buffer.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

use super::{bo::Bo, storage::Storage};
use crate::{collections::CountedMap, log::reject};

/// A GPU's buffers that are in the address space of another.
#[pin_data]
pub(super) struct PeerLinks {
    /// By their IDs. `None` once the GPU is unbound.
    #[pin]
    shared: Mutex<Option<CountedMap<u64, Arc<Bo>>>>,
}

impl PeerLinks {
    pub(super) fn new() -> Result<Arc<Self>> {
        let links = pin_init!(Self { shared <- new_mutex!(Some(CountedMap::new())) });
        Arc::pin_init(links, GFP_KERNEL)
    }

    /// Counts one more link to `bo`, whose reservation the caller holds until it has made it.
    pub(super) fn add(self: &Arc<Self>, bo: &Arc<Bo>) -> Result<PeerLink> {
        let node = CountedMap::node(bo.id, bo.clone())?;
        let mut shared = self.shared.lock();
        let shared = (*shared)
            .as_mut()
            .ok_or_else(|| reject!(ENODEV, "the buffer's GPU is gone"))?;
        if shared.hold(&bo.id).is_none() {
            shared.insert_node(node);
        }
        Ok(PeerLink(self.clone(), bo.id))
    }

    /// Makes each access by another GPU fault, from now on.
    pub(super) fn revoke(&self) {
        let shared = self.shared.lock().take();
        for (_, bo) in shared.iter().flat_map(CountedMap::iter) {
            let reservation = bo.reservation.lock();
            // An evicted buffer has lost nothing.
            if matches!(*reservation.storage, Storage::Vram(_) | Storage::Io(..)) {
                let peers = reservation.links.iter().filter(|(vm, _)| bo.is_peer(vm));
                peers.for_each(|(vm, key)| vm.revoke(*key));
            }
        }
    }
}

/// One buffer's presence in one address space of another GPU. Its holder keeps the buffer.
pub(super) struct PeerLink(Arc<PeerLinks>, u64);

impl Drop for PeerLink {
    fn drop(&mut self) {
        if let Some(shared) = &mut *self.0.shared.lock() {
            shared.release(&self.1);
        }
    }
}
