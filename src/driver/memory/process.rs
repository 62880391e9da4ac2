// SPDX-License-Identifier: GPL-2.0

//! The memory of one process: an address space on each GPU, and its buffers by handle.

mod allocation;
mod report;
mod revalidate;

use kernel::{
    mm::{virt::VmaNew, Mm},
    new_mutex,
    prelude::*,
    sync::{aref::ARef, Arc, Mutex},
};

use self::allocation::Handles;
pub(crate) use self::allocation::{Placing, Request};
use super::{space::AddressSpace, userptr::Tracker, Buffer, Mapped, Portal, QueueBuffer};
use crate::{
    abi::mmap_offset::Target,
    driver::{log::reject, process::Context},
    gpu::SmiEvent,
    logic::{
        pagetable::{Access, LARGE_PAGE_SIZE},
        va::{self, PAGE_SIZE},
    },
    sys::{cgroup::GFP_CHARGED, drm, mmap, task::Identity, work::Worker},
};

/// The render node that the process has tied to its address space.
#[derive(Clone)]
struct Acquired {
    file: drm::OpenFile,
    portal: Arc<Portal>,
}

/// The process on one GPU.
struct Presence {
    space: Arc<AddressSpace>,
    acquired: Pin<KBox<Mutex<Option<Acquired>>>>,
}

impl Presence {
    fn acquired(&self) -> Result<Acquired> {
        self.acquired
            .lock()
            .clone()
            .ok_or_else(|| reject!(ENODEV, "ACQUIRE_VM must come first"))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.space.close();
    }
}

/// All that one process has of memory.
#[pin_data]
pub(crate) struct ProcessMemory {
    mm: ARef<Mm>,
    identity: Identity,
    gpus: KVec<Presence>,
    tracker: Arc<Tracker>,
    #[pin]
    handles: Mutex<Handles>,
    #[pin]
    revalidator: Mutex<Option<Worker>>,
}

impl ProcessMemory {
    /// Gives the calling process an empty address space in each context. The caller must
    /// [`Self::release`] the result.
    pub(crate) fn new(mm: &Mm, contexts: &[Context]) -> Result<Arc<Self>> {
        let mut gpus = KVec::with_capacity(contexts.len(), GFP_CHARGED)?;
        let mut clients = KVec::with_capacity(contexts.len(), GFP_CHARGED)?;
        for Context { gpu, client, .. } in contexts {
            let acquired = KBox::pin_init(new_mutex!(None), GFP_CHARGED)?;
            let space = AddressSpace::new(mm, &gpu.memory, client)?;
            gpus.push_within_capacity(Presence { space, acquired })?;
            clients.push_within_capacity(client.clone())?;
        }
        let memory = try_pin_init!(Self {
            mm: mm.into(),
            identity: Identity::current(),
            gpus,
            tracker: Tracker::new(clients)?,
            handles <- new_mutex!(Handles::new()),
            revalidator <- new_mutex!(None),
        });
        let memory = Arc::pin_init(memory, GFP_CHARGED)?;
        let for_worker = memory.clone();
        let worker = Worker::start(&memory.tracker.work, move || for_worker.revalidate())?;
        *memory.revalidator.lock() = Some(worker);
        Ok(memory)
    }

    /// Frees everything of a process that has exited and whose queues are gone.
    pub(crate) fn release(&self) {
        let worker = self.revalidator.lock().take();
        drop(worker);
        for gpu in &self.gpus {
            gpu.space.close();
            if gpu.acquired.lock().take().is_some() {
                gpu.space.client.announce(SmiEvent::End);
            }
        }
        *self.handles.lock() = Handles::new();
        self.tracker.release();
    }

    fn gpu(&self, gpu_id: u32) -> Result<&Presence> {
        let gpu = self
            .gpus
            .iter()
            .find(|gpu| gpu.space.device.gpu_id == gpu_id);
        gpu.ok_or_else(|| reject!(EINVAL, "gpu_id {} is not a GPU of this process", gpu_id))
    }

    /// Ties a file of the GPU's render node to the process. `portal` is the file's.
    pub(crate) fn acquire(
        &self,
        gpu_id: u32,
        file: Option<(drm::OpenFile, Arc<Portal>)>,
    ) -> Result {
        let gpu = self.gpu(gpu_id)?;
        let mut acquired = gpu.acquired.lock();
        match (&*acquired, file) {
            (Some(old), Some((_, portal))) if Arc::ptr_eq(&old.portal, &portal) => Ok(()),
            (Some(_), _) => Err(reject!(
                EBUSY,
                "drm_fd is not the file that was acquired before"
            )),
            (None, None) => Err(reject!(EINVAL, "drm_fd is not a render node of rkfd")),
            (None, Some((file, portal))) => {
                portal.acquire(&gpu.space)?;
                *acquired = Some(Acquired { file, portal });
                gpu.space.client.announce(SmiEvent::Start);
                Ok(())
            }
        }
    }

    /// Whether the process has called `ACQUIRE_VM` for a GPU.
    pub(crate) fn is_acquired(&self, gpu_id: u32) -> bool {
        self.gpu(gpu_id)
            .is_ok_and(|gpu| gpu.acquired.lock().is_some())
    }

    /// The VRAM that the process can allocate without anything being evicted.
    pub(crate) fn available(&self, gpu_id: u32) -> Result<u64> {
        let space = &self.gpu(gpu_id)?.space;
        let bytes = space.account.remaining().min(space.device.free_vram());
        Ok(bytes - bytes % LARGE_PAGE_SIZE)
    }

    /// Serves `mmap` on `/dev/kfd`.
    pub(crate) fn mmap(&self, vma: &VmaNew) -> Result {
        let (target, gpu_id) = Target::of(mmap::offset(vma)).ok_or_else(|| {
            reject!(
                EINVAL,
                "mmap offset names neither doorbells nor the MMIO page"
            )
        })?;
        let gpu = self.gpu(gpu_id).map_err(|_| ENODEV)?;
        let buffer = match target {
            Target::Doorbells => Buffer::doorbells(&gpu.space.device, &gpu.space.client)?,
            Target::FlushPage => Buffer::flush_page(&gpu.space.device)?,
        };
        if mmap::size(vma) != buffer.size {
            return Err(reject!(EINVAL, "mmap length is not {}", buffer.size));
        }
        // As a mapping of the render node, it is emptied when the GPU is unbound.
        mmap::redirect(vma, gpu.acquired()?.file.file());
        buffer.mmap(vma)
    }

    /// Holds `size` bytes at a GPU address, or fails with `EINVAL` unless one mapping has them all.
    pub(crate) fn hold(&self, gpu_id: u32, address: u64, size: u64) -> Result<QueueBuffer> {
        let range = address..address.checked_add(size.max(1)).ok_or(EINVAL)?;
        let mapping = self.gpu(gpu_id)?.space.find(range.clone())?;
        if !va::USER_ADDRESSES.contains(&address) {
            return Err(EINVAL);
        }
        Ok(QueueBuffer::new(mapping, range, None))
    }

    /// Maps a zeroed page below the process's own addresses. The GPU can read and execute it.
    pub(crate) fn map_driver_page(&self, gpu_id: u32, address: u64) -> Result<QueueBuffer> {
        let space = &self.gpu(gpu_id)?.space;
        let range =
            va::pages_within(0..va::USER_ADDRESSES.start, address, PAGE_SIZE).ok_or(EINVAL)?;
        let access = Access {
            read: true,
            write: false,
            execute: true,
            uncached: false,
        };
        let buffer = Buffer::system(&space.device, PAGE_SIZE)?;
        let mapped = Mapped::new(space, &buffer, range.clone(), 0, access)?;
        Ok(QueueBuffer::new(mapped.0.clone(), range, Some(mapped)))
    }
}
