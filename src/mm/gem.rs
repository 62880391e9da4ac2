// SPDX-License-Identifier: GPL-2.0

//! Buffers as their users hold them: by handles, mappings and dma-buf files.

use core::{any::Any, ops::Deref};
use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{atomic::Atomic, Arc, Mutex, SetOnce},
};
use zerocopy::FromZeros;

use super::{
    account::VramCharges,
    bo::{Bo, Kind},
    manager::{ManagedBo, MemoryManager},
    revalidate::UserMemory,
    storage::Storage,
    userptr::UserRequest,
    vm::{self, Vm},
};
use crate::{
    abi::{drm_amdgpu_gem_create_in, Metadata, AMDGPU_GEM_CREATE_VM_ALWAYS_VALID},
    gpu::Client,
    hw::nbio,
    log::reject,
    logic::va::PAGE_SIZE,
    sys::{
        cgroup::GFP_CHARGED,
        dmabuf::{self, DmaBuf},
        mirror::UserPages,
        mmap,
        resv::Resv,
        runs::Transfer,
        walk::Walk,
    },
};

/// A buffer that is in use. Its VRAM is its owner's again as soon as this is dropped, although an
/// eviction may hold the [`Bo`] for a little longer.
#[pin_data]
pub(crate) struct GemObject {
    bo: ManagedBo,
    /// The files of render nodes that it has been granted to.
    pub(super) files: Atomic<u32>,
    /// What `GEM_CREATE` was asked for, if that made it.
    pub(crate) creation: SetOnce<drm_amdgpu_gem_create_in>,
    origin: Origin,
    #[pin]
    resv: Resv,
    #[pin]
    metadata: Mutex<Option<KBox<Metadata>>>,
}

/// Where a buffer's memory came from.
enum Origin {
    Vram(#[allow(dead_code)] VramCharges),
    User(Arc<UserMemory>),
    Foreign(DmaBuf),
    Other,
}

impl GemObject {
    /// Makes a buffer of VRAM or GTT, which is zero, or of the flush page, for the owner of `vm`.
    pub(crate) fn new(
        manager: &Arc<MemoryManager>,
        vm: &Vm,
        kind: Kind,
        size: u64,
    ) -> Result<Arc<Self>> {
        let mut origin = Origin::Other;
        let storage = match kind {
            Kind::Vram { contiguous, .. } => {
                origin = Origin::Vram(manager.charge_vram(&vm.account, size)?);
                manager.find_room(&vm.account, size, contiguous)
            }
            Kind::System => Storage::system(&vm.device, &vm.account, size),
            Kind::FlushPage if Some(size) == kind.fixed_size() => {
                let offset = vm.device.hardware.chip.hdp_flush_page.into();
                Storage::io(&vm.device, nbio::REGISTER_BAR, offset, size, None)
            }
            _ => Err(EINVAL),
        };
        Self::wrap(manager, Bo::new(vm, kind, size, storage?, None)?, origin)
    }

    /// Wraps the doorbells of `client`.
    pub(crate) fn doorbells(
        manager: &Arc<MemoryManager>,
        vm: &Vm,
        client: &Arc<Client>,
    ) -> Result<Arc<Self>> {
        let (offset, size) = (
            client.doorbell_offset(),
            nbio::PROCESS_DOORBELLS_SIZE.into(),
        );
        let storage = Storage::io(
            &vm.device,
            nbio::DOORBELL_BAR,
            offset,
            size,
            Some(client.clone()),
        )?;
        Self::wrap(
            manager,
            Bo::new(vm, Kind::Doorbells, size, storage, None)?,
            Origin::Other,
        )
    }

    /// Wraps a range of the calling process.
    pub(crate) fn user(
        manager: &Arc<MemoryManager>,
        vm: &Vm,
        memory: &Arc<UserMemory>,
        request: &UserRequest,
    ) -> Result<Arc<Self>> {
        let (task, range) = (current!(), request.watch(&memory.tracker)?);
        let &UserRequest {
            field,
            start,
            size,
            holes,
            ..
        } = request;
        let walk = Walk::new(task.mm().ok_or(EFAULT)?);
        let pages = match memory.is_deferred() {
            true => UserPages::none(request.writable),
            false => range.pages(&walk, range.observer().request(holes)),
        };
        let unusable = |error| reject!(error, "{field} {start:#x}: no usable memory");
        let storage = Storage::User(pages.map_err(unusable)?).shared()?;
        let bo = Bo::new(vm, Kind::User(start), size, storage, Some(range))?;
        Self::wrap(manager, bo, Origin::User(memory.clone()))
    }

    /// The buffer behind a dma-buf descriptor of the caller. Another driver's becomes one of `vm`'s
    /// GPU, and is attached to each GPU that maps it.
    pub(crate) fn import<'a>(
        manager: &Arc<MemoryManager>,
        descriptor: u32,
        vm: impl FnOnce() -> Result<&'a Arc<Vm>>,
    ) -> Result<Arc<Self>> {
        let file = dma_buf(descriptor)?;
        if let Some(object) = file.private::<Arc<Self>>() {
            return Ok(object.clone());
        }
        let size = file.size();
        if size == 0 || size % PAGE_SIZE != 0 {
            return Err(reject!(
                EINVAL,
                "dma-buf {descriptor} is not of whole pages"
            ));
        }
        let storage = Storage::Foreign(file.clone()).shared()?;
        let bo = Bo::new(vm()?, Kind::Foreign, size, storage, None)?;
        Self::wrap(manager, bo, Origin::Foreign(file))
    }

    /// As [`Self::import`], for a buffer that has to be rkfd's.
    pub(crate) fn behind(descriptor: u32) -> Result<Arc<Self>> {
        let object = dma_buf(descriptor)?.private::<Arc<Self>>().cloned();
        object.ok_or_else(|| reject!(EINVAL, "dma-buf {descriptor} is another driver's"))
    }

    fn wrap(manager: &Arc<MemoryManager>, bo: Arc<Bo>, origin: Origin) -> Result<Arc<Self>> {
        let object = try_pin_init!(Self {
            bo: manager.add(bo)?,
            files: Atomic::new(0),
            creation: SetOnce::new(),
            origin,
            resv <- Resv::new(),
            metadata <- new_mutex!(None),
        });
        Arc::pin_init(object, GFP_CHARGED)
    }

    pub(super) fn bo(&self) -> &Arc<Bo> {
        &self.bo.bo
    }

    /// What keeps its pages up to date, if they are a process's own.
    pub(super) fn user_memory(&self) -> Option<&Arc<UserMemory>> {
        match &self.origin {
            Origin::User(memory) => Some(memory),
            _ => None,
        }
    }

    fn foreign(&self) -> Option<&DmaBuf> {
        match &self.origin {
            Origin::Foreign(file) => Some(file),
            _ => None,
        }
    }

    /// A number that only the objects of one buffer share. It is not for users.
    pub(crate) fn identity(&self) -> u64 {
        self.foreign().map_or(self.id, DmaBuf::identity)
    }

    /// The fences of the submissions that use it.
    pub(crate) fn resv(&self) -> &Resv {
        self.foreign().map_or(&self.resv, DmaBuf::resv)
    }

    /// Whether `GEM_CREATE` was given `flag`.
    pub(crate) fn has_flag(&self, flag: u32) -> bool {
        (self.creation.as_ref()).is_some_and(|asked| asked.domain_flags & u64::from(flag) != 0)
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
        self.to_dma_buf(writable)?.install(close_on_exec)
    }

    /// The dma-buf that it came from, or a new one.
    pub(crate) fn to_dma_buf(self: &Arc<Self>, writable: bool) -> Result<DmaBuf> {
        if let Some(file) = self.foreign() {
            return Ok(file.clone());
        }
        self.check_shareable()?;
        DmaBuf::export(&self.device.node, self.size, writable, self.clone())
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
            _ if self.has_flag(AMDGPU_GEM_CREATE_VM_ALWAYS_VALID) => Err(reject!(
                EPERM,
                "handle: a VM_ALWAYS_VALID buffer cannot be shared"
            )),
            Kind::Vram { .. } | Kind::System => Ok(()),
            _ => Err(reject!(EPERM, "handle: only VRAM and GTT can be shared")),
        }
    }
}

fn dma_buf(descriptor: u32) -> Result<DmaBuf> {
    DmaBuf::from_descriptor(descriptor)
        .map_err(|error| reject!(error, "descriptor {} is no dma-buf", descriptor as i32))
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

    fn resv(&self) -> &Resv {
        &self.resv
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
