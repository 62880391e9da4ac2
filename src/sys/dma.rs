// SPDX-License-Identifier: GPL-2.0

//! Bus addresses for memory that a device and the CPU use at the same time.
//!
//! Such memory can never be bounced or synchronised, so a platform that would need to refuses it.
//! A [`Mapping`] owns its memory. It may outlive the binding, which takes its addresses back.

use kernel::{
    bindings::{self, dma_data_direction},
    device::{Bound, Device},
    dma::DataDirection,
    error::to_result,
    new_spinlock,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, SpinLock},
};

use super::{
    cgroup::GFP_CHARGED,
    dmabuf::{Attachment, DmaBuf},
    pci::Function,
    physical::{DmaKind, DmaRuns},
    raw_device,
    runs::{Run, Runs},
};

extern "C" {
    fn rkfd_dma_mapping_error(device: *mut bindings::device, address: u64) -> c_int;
}

fn direction_and_attributes(kind: DmaKind) -> (dma_data_direction, c_ulong) {
    let direction = match kind {
        DmaKind::Ram => DataDirection::Bidirectional,
        DmaKind::ReadOnlyRam => DataDirection::ToDevice,
    };
    (
        direction.into(),
        bindings::DMA_ATTR_REQUIRE_COHERENT as c_ulong,
    )
}

/// # Safety
///
/// Each run was mapped for `device` as `kind`, and is unmapped only once.
unsafe fn unmap(device: &Device<Bound>, runs: &[Run], kind: DmaKind) {
    let (direction, attributes) = direction_and_attributes(kind);
    let raw = raw_device(device);
    for &Run { address, size, .. } in runs {
        // SAFETY: By the caller's promise.
        unsafe { bindings::dma_unmap_phys(raw, address, size as usize, direction, attributes) };
    }
}

/// What has to be undone.
enum Entry {
    Runs(KVVec<Run>, DmaKind),
    /// Dropping it does that.
    Attachment(#[allow(dead_code)] Attachment),
}

/// All that is mapped for one PCI function.
///
/// # Invariants
///
/// Whoever takes an entry out of `mapped` owns what it has mapped for `function`, and undoes that
/// while the function is bound.
#[pin_data]
pub(crate) struct Domain {
    function: Arc<Function>,
    /// By the address of the [`Mapping`]'s own runs. `None` once all has been revoked.
    #[pin]
    mapped: SpinLock<Option<RBTree<usize, Entry>>>,
}

impl Domain {
    pub(crate) fn new(function: &Arc<Function>) -> Result<Arc<Self>> {
        let domain = pin_init!(Self {
            function: function.clone(),
            mapped <- new_spinlock!(Some(RBTree::new())),
        });
        Arc::pin_init(domain, GFP_KERNEL)
    }

    /// Gives the function bus addresses for what `part` borrows from `memory`.
    pub(crate) fn map<M>(
        self: &Arc<Self>,
        memory: M,
        part: fn(&M) -> Result<DmaRuns<'_>>,
    ) -> Result<Mapping<M>> {
        let bound = self.function.enter()?;
        let (device, DmaRuns { runs, kind }) = (bound.as_ref(), part(&memory)?);
        let (direction, attributes) = direction_and_attributes(kind);
        let mut bus = Runs::with_capacity(runs.len())?;
        let result = runs.iter().try_for_each(|run| {
            let raw = raw_device(device);
            // SAFETY: The device is bound. Without bouncing, mapping does not touch the memory.
            let address = unsafe {
                bindings::dma_map_phys(raw, run.address, run.size as usize, direction, attributes)
            };
            // SAFETY: The address is what that call returned.
            to_result(unsafe { rkfd_dma_mapping_error(raw, address) })?;
            bus.push(Run { address, ..*run })
        });

        // SAFETY: The device is bound, and the runs have been mapped.
        let needs_unmap = unsafe { bindings::dma_need_unmap(raw_device(device)) };
        let needs_unmap = needs_unmap && !bus.is_empty();
        let record = || {
            let mut copy = KVVec::new();
            copy.extend_from_slice(&bus, GFP_CHARGED)?;
            self.record(&bus, Entry::Runs(copy, kind))
        };
        let domain = result.and_then(|()| needs_unmap.then(record).transpose());
        // SAFETY: These runs were just mapped, and have no other owner.
        let domain = domain.inspect_err(|_| unsafe { unmap(device, &bus, kind) })?;
        Ok(Mapping {
            domain,
            runs: bus,
            memory,
        })
    }

    /// Has the exporter of `buffer` give the function bus addresses for all of it.
    pub(crate) fn attach(self: &Arc<Self>, buffer: &DmaBuf) -> Result<Mapping<DmaBuf>> {
        let bound = self.function.enter()?;
        // SAFETY: It is dropped here, or else by the type invariant.
        let (attachment, runs) = unsafe { Attachment::new(buffer, bound.as_ref()) }?;
        if runs.is_empty() || runs.size() < buffer.size() {
            return Err(EINVAL);
        }
        Ok(Mapping {
            domain: Some(self.record(&runs, Entry::Attachment(attachment))?),
            runs,
            memory: buffer.clone(),
        })
    }

    fn record(self: &Arc<Self>, runs: &[Run], entry: Entry) -> Result<Arc<Self>> {
        let node = RBTreeNode::new(runs.as_ptr().addr(), entry, GFP_CHARGED)?;
        (*self.mapped.lock()).as_mut().ok_or(ENODEV)?.insert(node);
        Ok(self.clone())
    }

    /// Takes DMA from the function and unmaps everything, for good. It must precede unbinding.
    pub(crate) fn revoke(&self) {
        let Ok(bound) = self.function.enter() else {
            return;
        };
        self.function.stop_dma();
        let mapped = self.mapped.lock().take();
        for entry in mapped.iter().flat_map(RBTree::values) {
            if let Entry::Runs(runs, kind) = entry {
                // SAFETY: By the type invariant.
                unsafe { unmap(bound.as_ref(), runs, *kind) };
            }
        }
    }
}

/// Memory together with its bus addresses.
pub(crate) struct Mapping<M> {
    /// `None` if there is nothing to undo, as without an IOMMU.
    domain: Option<Arc<Domain>>,
    runs: Runs,
    memory: M,
}

impl<M> Mapping<M> {
    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    /// The bus addresses.
    pub(crate) fn runs(&self) -> &Runs {
        &self.runs
    }
}

impl<M> Drop for Mapping<M> {
    fn drop(&mut self) {
        let Some(domain) = &self.domain else { return };
        let Ok(bound) = domain.function.enter() else {
            return;
        };
        let key = self.runs.as_ptr().addr();
        let entry = ((*domain.mapped.lock()).as_mut()).and_then(|mapped| mapped.remove(&key));
        if let Some(Entry::Runs(runs, kind)) = entry {
            // SAFETY: By the invariant of `Domain`.
            unsafe { unmap(bound.as_ref(), &runs, kind) };
        }
    }
}
