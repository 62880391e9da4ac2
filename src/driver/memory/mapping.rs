// SPDX-License-Identifier: GPL-2.0

//! A part of a buffer at a GPU address.

use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

use super::{space::AddressSpace, Buffer};
use crate::{
    driver::usage::{self, Counted},
    logic::pagetable::Access,
    sys::cgroup::GFP_CHARGED,
};

/// What is mapped where. Both the buffer and the address space list it.
pub(super) struct Mapping {
    pub(super) space: Arc<AddressSpace>,
    pub(super) buffer: Arc<Buffer>,
    pub(super) range: Range<u64>,
    /// Where in the buffer the range starts.
    pub(super) offset: u64,
    pub(super) access: Access,
    /// The queue buffers that lie in it.
    pub(super) holds: Atomic<u32>,
    _counted: Counted,
}

impl Mapping {
    /// Whether the buffer is another GPU's.
    pub(super) fn is_peer(&self) -> bool {
        !Arc::ptr_eq(&self.space.device, &self.buffer.device)
    }
}

/// A mapping that the GPU can use. Once this is dropped it cannot, even from its TLB.
pub(crate) struct Mapped(pub(super) Arc<Mapping>);

impl Mapped {
    /// Maps the part of `buffer` from `offset` on, which the caller has checked, at `range`.
    pub(super) fn new(
        space: &Arc<AddressSpace>,
        buffer: &Arc<Buffer>,
        range: Range<u64>,
        offset: u64,
        access: Access,
    ) -> Result<Self> {
        let mapping = Mapping {
            space: space.clone(),
            buffer: buffer.clone(),
            range,
            offset,
            access,
            holds: Atomic::new(0),
            _counted: usage::GPU_MAPPINGS.count(1),
        };
        // Made first, so that a buffer which left VRAM for a peer in vain goes back.
        let mapped = Self(Arc::new(mapping, GFP_CHARGED)?);
        mapped.enter()?;
        Ok(mapped)
    }

    fn enter(&self) -> Result {
        let Mapping { space, buffer, .. } = &*self.0;
        let mut layout = buffer.layout.lock();
        layout.mappings.reserve(1, GFP_CHARGED)?;
        if self.0.is_peer() {
            // GPUs cannot reach each other's VRAM, so they meet in system memory.
            buffer.evict(&mut layout)?;
        }
        space.insert(&self.0, &layout.storage)?;
        Ok(layout.mappings.push_within_capacity(self.0.clone())?)
    }

    /// Whether a queue depends on the mapping.
    pub(crate) fn is_held(&self) -> bool {
        self.0.holds.load(Relaxed) != 0
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let Mapping { space, buffer, .. } = &*self.0;
        let mut layout = buffer.layout.lock();
        space.remove(&self.0);
        layout
            .mappings
            .retain(|mapping| !Arc::ptr_eq(mapping, &self.0));
        if self.0.is_peer() && buffer.key().is_some() {
            buffer.device.restore_soon();
        }
    }
}
