// SPDX-License-Identifier: GPL-2.0

//! Buffers as their users hold them: by handles, mappings and dma-buf files.

use core::{any::Any, ops::Deref};
use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, Mutex,
    },
};
use zerocopy::FromZeros;

use super::{
    account::VramCharge,
    bo::{Bo, Kind},
    manager::{ManagedBo, MemoryManager},
    storage::Storage,
    userptr::UserRange,
    vm::{self, Vm},
};
use crate::{
    abi::Metadata,
    hw::nbio,
    log::reject,
    sys::{
        bar::IoMemory,
        cgroup::{self, GFP_CHARGED},
        dmabuf::{self, DmaBuf},
        mirror::{Holes, Walk},
        mmap,
        runs::Transfer,
    },
};

/// A buffer that is in use. Its VRAM is its owner's again as soon as this is dropped, although an
/// eviction may hold the [`Bo`] for a little longer.
#[pin_data]
pub(crate) struct GemObject {
    bo: ManagedBo,
    /// The files of render nodes that it has been granted to.
    pub(super) files: Atomic<u32>,
    _vram: Option<(VramCharge, cgroup::Charge)>,
    #[pin]
    metadata: Mutex<Option<KBox<Metadata>>>,
}

impl GemObject {
    /// Makes a buffer of any `kind` but `User`, for the owner of `vm`. New memory is zero.
    pub(crate) fn new(
        manager: &Arc<MemoryManager>,
        vm: &Vm,
        kind: Kind,
        size: u64,
    ) -> Result<Arc<Self>> {
        let io = |bar, offset, client| {
            let memory = IoMemory::new(&vm.device.hardware.function, bar, offset, size)?;
            Storage::Io(memory, client).shared()
        };
        let mut vram = None;
        let storage = match kind {
            Kind::Vram { .. } => {
                vram = Some((vm.account.charge_vram(size)?, manager.charge_dmem(size)?));
                manager.find_room(&vm.account, size)
            }
            Kind::System => Storage::system(&vm.device, &vm.account, size),
            Kind::Doorbells | Kind::FlushPage if Some(size) != kind.fixed_size() => Err(EINVAL),
            Kind::Doorbells => {
                let client = vm.client().ok_or(ESRCH)?;
                io(nbio::DOORBELL_BAR, client.doorbell_offset(), Some(client))
            }
            Kind::FlushPage => io(nbio::REGISTER_BAR, nbio::HDP_FLUSH_PAGE.into(), None),
            Kind::User(_) => Err(EINVAL),
        };
        Self::wrap(manager, Bo::new(vm, kind, size, storage?, None)?, vram)
    }

    /// Wraps a range of the calling process, all of which must be mapped.
    pub(crate) fn user(
        manager: &Arc<MemoryManager>,
        vm: &Vm,
        range: UserRange,
        size: u64,
    ) -> Result<Arc<Self>> {
        let (task, start) = (current!(), range.start());
        let pages = range.pages(&Walk::new(task.mm().ok_or(EFAULT)?), Holes::Refuse);
        let unusable = |error| reject!(error, "mmap_offset {start:#x}: no usable memory");
        let storage = Storage::User(pages.map_err(unusable)?).shared()?;
        let bo = Bo::new(vm, Kind::User(start), size, storage, Some(range))?;
        Self::wrap(manager, bo, None)
    }

    fn wrap(
        manager: &Arc<MemoryManager>,
        bo: Arc<Bo>,
        vram: Option<(VramCharge, cgroup::Charge)>,
    ) -> Result<Arc<Self>> {
        let object = try_pin_init!(Self {
            bo: manager.add(bo)?,
            files: Atomic::new(0),
            _vram: vram,
            metadata <- new_mutex!(None),
        });
        Arc::pin_init(object, GFP_CHARGED)
    }

    pub(super) fn manager(&self) -> &Arc<MemoryManager> {
        &self.bo.manager
    }

    /// Makes a new CPU mapping show the buffer from its start. A child does not inherit it.
    pub(crate) fn mmap(self: &Arc<Self>, vma: &VmaNew) -> Result {
        vma.set_dontcopy();
        mmap::attach(vma, self, |this| &this.window, 0)
    }

    /// Gives the caller a dma-buf descriptor for the buffer.
    pub(crate) fn export(self: &Arc<Self>, writable: bool, close_on_exec: bool) -> Result<u32> {
        self.check_shareable()?;
        DmaBuf::export(&self.device.node, self.size, writable, self.clone())?.install(close_on_exec)
    }

    /// The buffer behind a dma-buf descriptor of the caller.
    pub(crate) fn import(descriptor: u32) -> Result<Arc<Self>> {
        let file = DmaBuf::from_descriptor(descriptor)
            .map_err(|error| reject!(error, "descriptor {} is no dma-buf", descriptor as i32))?;
        let object = file.private::<Arc<Self>>().cloned();
        object.ok_or_else(|| reject!(EINVAL, "dma-buf {descriptor} is another driver's"))
    }

    /// What was last given to [`Self::set_metadata`], or zeros.
    pub(crate) fn metadata(&self) -> Metadata {
        (self.metadata.lock().as_deref()).map_or_else(Metadata::new_zeroed, |set| *set)
    }

    /// Keeps a description for the buffer's importers. The driver gives it no meaning.
    pub(crate) fn set_metadata(&self, metadata: Metadata) -> Result {
        let metadata = KBox::new(metadata, GFP_CHARGED)?;
        *self.metadata.lock() = Some(metadata);
        Ok(())
    }

    pub(super) fn check_shareable(&self) -> Result {
        match self.kind {
            Kind::Vram { .. } | Kind::System => Ok(()),
            _ => Err(reject!(EPERM, "handle: only VRAM and GTT can be shared")),
        }
    }
}

impl Deref for GemObject {
    type Target = Bo;

    fn deref(&self) -> &Bo {
        &self.bo.bo
    }
}

impl vm::Object for GemObject {
    fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        Bo::transfer(self, offset, transfer)
    }

    fn reserved(&self, change: &dyn Fn() -> Result) -> Result {
        let _reservation = self.reservation.lock();
        change()
    }
}

impl dmabuf::Operations for Arc<GemObject> {
    fn mmap(&self, vma: &VmaNew) -> Result {
        mmap::attach(vma, self, |this| &this.window, mmap::offset(vma))
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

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
