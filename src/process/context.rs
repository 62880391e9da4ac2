// SPDX-License-Identifier: GPL-2.0

//! One process on one GPU.

use kernel::{
    mm::{virt::VmaNew, Mm},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex, SetOnce,
    },
    time::{delay::fsleep, Delta},
};
use zerocopy::IntoBytes;

use super::{event::Events, queue::UserQueue};
use crate::{
    abi::KFD_HW_EXCEPTION_GPU_HANG,
    collections::Map,
    device::Gpu,
    gpu::{Client, InterruptRegistration, SmiEvent},
    hw::trap,
    log::reject,
    logic::{
        pagetable::{Access, LARGE_PAGE_SIZE},
        va::PAGE_SIZE,
    },
    mm::{DrmFile, GemObject, Kind, Vm, VmAttachment, VmBo},
    sys::{cgroup::GFP_CHARGED, drm, mmap, runs::Transfer},
};

/// The file of the render node that `ACQUIRE_VM` was given.
struct Acquired {
    file: drm::OpenFile,
    memory: Arc<DrmFile>,
    client: Arc<Client>,
}

impl Drop for Acquired {
    fn drop(&mut self) {
        self.client.announce(SmiEvent::End);
    }
}

/// All that a process has on one GPU. Fields are dropped in order, which is the teardown: the
/// queues stop, then go with what they could reach, and the PASID is free last.
#[pin_data]
pub(crate) struct Context {
    _attachment: VmAttachment,
    /// By the numbers that the process knows them by. It also orders the rare changes to the rest.
    #[pin]
    pub(crate) queues: Mutex<Map<u32, UserQueue>>,
    trap_page: (VmBo, Arc<GemObject>),
    _interrupts: InterruptRegistration,
    acquired: SetOnce<Acquired>,
    /// It has had a queue or VRAM here, and so loses by a reset.
    active: AtomicFlag,
    events: Arc<Events>,
    pub(crate) vm: Arc<Vm>,
    /// Its PASID and doorbells.
    pub(crate) client: Arc<Client>,
    pub(crate) gpu: Arc<Gpu>,
}

impl Context {
    /// Makes the context of the calling process, whose address space is `mm`.
    pub(super) fn new(gpu: &Arc<Gpu>, mm: &Mm, events: &Arc<Events>) -> Result<Pin<KBox<Self>>> {
        let (client, vm) = (Client::new(&gpu.scheduler)?, gpu.memory.new_vm(mm)?);
        events.add_gpu(gpu.id, gpu.interrupts.watchdog())?;
        let context = try_pin_init!(Self {
            _attachment: vm.attach(&client),
            queues <- new_mutex!(Map::new()),
            trap_page: Self::map_trap_page(gpu, &vm)?,
            _interrupts: gpu.interrupts.register(&client, events.clone())?,
            acquired: SetOnce::new(),
            active: AtomicFlag::new(false),
            events: events.clone(),
            vm,
            client,
            gpu: gpu.clone(),
        });
        KBox::pin_init(context, GFP_CHARGED)
    }

    /// Maps the driver's trap handler, below the addresses that the process may use.
    fn map_trap_page(gpu: &Gpu, vm: &Arc<Vm>) -> Result<(VmBo, Arc<GemObject>)> {
        let page = GemObject::new(&gpu.memory, vm, Kind::System, PAGE_SIZE)?;
        page.transfer(0, Transfer::Write(trap::IMAGE.as_bytes()))?;
        let (mapped, start) = (VmBo::new(vm, &page)?, trap::PAGE_ADDRESS);
        let read_only = Access {
            write: false,
            ..Access::ALL
        };
        mapped.map(start..start + PAGE_SIZE, 0, read_only)?;
        Ok((mapped, page))
    }

    /// Has traps go to the code at `handler`, which is passed `data`.
    pub(crate) fn set_trap_handler(&self, handler: u64, data: u64) -> Result {
        // No wave may see half of the change.
        let (_serial, _pause) = (self.queues.lock(), self.client.pause());
        let (_, page) = &self.trap_page;
        page.transfer(
            trap::LINK_OFFSET,
            Transfer::Write([handler, data].as_bytes()),
        )
    }

    /// Serves `ACQUIRE_VM`, for which `file` is `None` if it is no render node of this driver.
    pub(crate) fn acquire(&self, file: Option<(drm::OpenFile, Arc<DrmFile>)>) -> Result {
        let _serial = self.queues.lock();
        match (self.drm_file(), file) {
            (Some(old), Some((_, new))) if Arc::ptr_eq(old, &new) => Ok(()),
            (Some(_), _) => Err(reject!(EBUSY, "drm_fd is not the one acquired before")),
            (None, None) => Err(reject!(EINVAL, "drm_fd is not a render node of rkfd")),
            (None, Some((file, memory))) => {
                memory.acquire(&self.vm)?;
                let client = self.client.clone();
                self.acquired.populate(Acquired {
                    file,
                    memory,
                    client,
                });
                self.client.announce(SmiEvent::Start);
                Ok(())
            }
        }
    }

    /// The render node's file, once it has been acquired.
    pub(crate) fn drm_file(&self) -> Option<&Arc<DrmFile>> {
        self.acquired.as_ref().map(|acquired| &acquired.memory)
    }

    /// As [`Self::drm_file`], for an ioctl that fails with `too_early` without it.
    pub(crate) fn need_drm_file(&self, too_early: Error) -> Result<&Arc<DrmFile>> {
        (self.drm_file())
            .ok_or_else(|| reject!(too_early, "gpu_id {:#x} needs ACQUIRE_VM", self.gpu.id))
    }

    /// The VRAM that the process can allocate without anything being evicted.
    pub(crate) fn available_vram(&self) -> u64 {
        let bytes = self.vm.account.vram_left().min(self.gpu.memory.free_vram());
        bytes - bytes % LARGE_PAGE_SIZE
    }

    /// Makes a new CPU mapping show the doorbells or the page that flushes the HDP.
    pub(crate) fn mmap(&self, vma: &VmaNew, kind: Kind) -> Result {
        let size = mmap::size(vma);
        if Some(size) != kind.fixed_size() {
            return Err(reject!(
                EINVAL,
                "mmap length {size} is wrong for the offset"
            ));
        }
        self.need_drm_file(ENODEV)?;
        // As a mapping of the render node, it is emptied when the GPU is unbound.
        mmap::redirect(vma, self.acquired.as_ref().ok_or(ENODEV)?.file.file());
        GemObject::new(&self.gpu.memory, &self.vm, kind, size)?.mmap(vma)
    }

    /// Counts the process among those that lose by a reset, before it gets a queue or VRAM here.
    ///
    /// `ACQUIRE_VM` is no sign of that, since ROCm calls it for every GPU. A reset that is under
    /// way is waited out, so that a newcomer is not taken for one that lost its memory.
    pub(crate) fn activate(&self) -> Result {
        while !self.active.load(Relaxed) && self.gpu.scheduler.awaits_restart() {
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
            fsleep(Delta::from_millis(2));
        }
        self.active.store(true, Relaxed);
        Ok(())
    }

    /// Tells the process if it has lost a queue, or has used a GPU that `lost_vram`.
    pub(crate) fn report_reset(&self, lost_vram: bool) {
        let lost_vram = lost_vram && self.active.load(Relaxed);
        if lost_vram {
            self.client.halt();
        }
        // ROCr heeds only an exception that says that memory was lost.
        if self.client.take_queue_reset() || lost_vram {
            self.events
                .hardware_exception(self.gpu.id, KFD_HW_EXCEPTION_GPU_HANG);
        }
    }
}
