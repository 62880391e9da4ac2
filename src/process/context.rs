// SPDX-License-Identifier: GPL-2.0

//! One process on one GPU.

use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, Mutex, SetOnce,
    },
    time::{delay::fsleep, Delta},
};
use zerocopy::IntoBytes;

use super::{event::Events, profiling::Profiling, queue::UserQueue};
use crate::{
    abi::{rkfd_svm_status, KFD_HW_EXCEPTION_GPU_HANG},
    collections::Map,
    device::Gpu,
    gpu::{Client, InterruptRegistration, SmiEvent},
    hw::trap,
    log::reject,
    logic::{
        debug::Launch,
        pagetable::{Access, LARGE_PAGE_SIZE},
        svm::GpuRef,
        va::PAGE_SIZE,
    },
    mm::{DrmFile, GemObject, Kind, Svm, UserMemory, Vm, VmAttachment, VmBo},
    sys::{cgroup::GFP_CHARGED, drm, mmap, runs::Transfer},
};

/// The file of the render node that `ACQUIRE_VM` was given, in whose address space the queues run.
pub(crate) struct Acquired {
    _attachment: VmAttachment,
    trap_page: (VmBo, Arc<GemObject>),
    pub(crate) vm: Arc<Vm>,
    pub(crate) memory: Arc<DrmFile>,
    file: drm::OpenFile,
    client: Arc<Client>,
}

impl Drop for Acquired {
    fn drop(&mut self) {
        self.client.announce(SmiEvent::End);
    }
}

/// Those of one process.
pub(crate) type Contexts = [Pin<KBox<Context>>];

/// All that a process has on one GPU. Fields are dropped in order, which is the teardown: the
/// queues stop, then go with what they could reach, and the PASID is free last.
#[pin_data]
pub(crate) struct Context {
    #[pin]
    pub(crate) profiling: Mutex<Profiling>,
    acquired: SetOnce<Acquired>,
    /// By the numbers that the process knows them by. It also orders the rare changes to the rest.
    #[pin]
    pub(crate) queues: Mutex<Map<u32, UserQueue>>,
    pub(super) interrupts: InterruptRegistration,
    /// It has had a queue or VRAM here, and so loses by a reset.
    active: AtomicFlag,
    /// It changes only under `queues`.
    is_debugged: AtomicFlag,
    events: Arc<Events>,
    svm: Arc<Svm>,
    /// The ID that the process knows the GPU by. After a restore it may be that of another.
    user_id: Atomic<u32>,
    /// Its place among the process's contexts.
    index: usize,
    /// Its PASID and doorbells.
    pub(crate) client: Arc<Client>,
    pub(crate) gpu: Arc<Gpu>,
}

impl Context {
    /// Makes the context of the calling process on its GPU number `index`.
    pub(super) fn new(
        gpu: &Arc<Gpu>,
        index: usize,
        events: &Arc<Events>,
        svm: &Arc<Svm>,
    ) -> Result<Pin<KBox<Self>>> {
        let client = Client::new(&gpu.scheduler)?;
        events.add_gpu(gpu.id, gpu.interrupts.watchdog())?;
        let context = try_pin_init!(Self {
            profiling <- new_mutex!(Profiling::default()),
            queues <- new_mutex!(Map::new()),
            interrupts: gpu.interrupts.register(&client, events.clone())?,
            acquired: SetOnce::new(),
            active: AtomicFlag::new(false),
            is_debugged: AtomicFlag::new(false),
            events: events.clone(),
            svm: svm.clone(),
            user_id: Atomic::new(gpu.id),
            index,
            client,
            gpu: gpu.clone(),
        });
        KBox::pin_init(context, GFP_CHARGED)
    }

    /// What the process knows the GPU by.
    pub(crate) fn name(&self) -> GpuRef {
        GpuRef {
            id: self.user_id.load(Relaxed),
            index: self.index,
        }
    }

    /// Gives the GPU, which has not been acquired, the ID that a restored process knows.
    pub(crate) fn rename(&self, user_id: u32) {
        self.user_id.store(user_id, Relaxed);
        self.events.rename_gpu(self.gpu.id, user_id);
    }

    /// Maps the driver's trap handler, below the addresses that the process may use.
    fn map_trap_page(gpu: &Gpu, vm: &Arc<Vm>) -> Result<(VmBo, Arc<GemObject>)> {
        let page = GemObject::new(&gpu.memory, vm, Kind::System, PAGE_SIZE)?;
        page.transfer(
            0,
            Transfer::Write(trap::image(&gpu.hardware.chip.debug).as_bytes()),
        )?;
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
        let (_, page) = &self.acquired(ESRCH)?.trap_page;
        page.transfer(
            trap::LINK_OFFSET,
            Transfer::Write([handler, data].as_bytes()),
        )
    }

    /// What [`Self::set_trap_handler`] was given.
    pub(crate) fn trap_handler(&self) -> Result<[u64; 2]> {
        let ((_, page), mut link) = (&self.acquired(ESRCH)?.trap_page, [0; 2]);
        page.transfer(trap::LINK_OFFSET, Transfer::Read(link.as_mut_bytes()))?;
        Ok(link)
    }

    /// Sets how waves launch, and tells the trap handler whether there is a debugger.
    pub(super) fn set_debug_mode(&self, launch: Launch, is_debugged: bool) -> Result {
        let _serial = self.queues.lock();
        self.client.set_debug_mode(launch, is_debugged);
        let has_changed = self.is_debugged.xchg(is_debugged, Relaxed) != is_debugged;
        let acquired = self.acquired.as_ref().filter(|_| has_changed);
        acquired.map_or(Ok(()), |it| self.write_debug_flag(&it.trap_page.1))
    }

    fn write_debug_flag(&self, trap_page: &GemObject) -> Result {
        let flag = u32::from(self.is_debugged.load(Relaxed)) * trap::DEBUG_FLAG;
        trap_page.transfer(trap::FLAG_OFFSET, Transfer::Write(flag.as_bytes()))
    }

    /// Serves `ACQUIRE_VM`. What the file has mapped already stays, for the queues too.
    pub(super) fn acquire(
        &self,
        file: Option<(drm::OpenFile, Arc<DrmFile>)>,
        user_memory: &UserMemory,
    ) -> Result {
        let _serial = self.queues.lock();
        let (file, memory) = match (self.drm_file(), file) {
            (Some(old), Some((_, new))) if Arc::ptr_eq(old, &new) => return Ok(()),
            (Some(_), _) => return Err(reject!(EBUSY, "drm_fd is not the one acquired before")),
            (None, None) => return Err(reject!(EINVAL, "drm_fd is not a render node of rkfd")),
            (None, Some(both)) => both,
        };
        if !Arc::ptr_eq(&memory.manager, &self.gpu.memory) {
            return Err(reject!(EINVAL, "drm_fd is the render node of another GPU"));
        }
        let vm = memory
            .vm()
            .map_err(|error| if error == EACCES { EINVAL } else { error })?
            .clone();
        let trap_page = Self::map_trap_page(&self.gpu, &vm)?;
        self.write_debug_flag(&trap_page.1)?;
        let add_to_svm = self.svm.prepare_gpu(self.name(), &self.gpu.memory, &vm)?;
        // Undoing this would stop the client for good, so nothing that can fail comes later.
        let _attachment = vm.attach(&self.client)?;
        user_memory.serve(&vm)?;
        add_to_svm();
        memory.set_kfd_client(&self.client);
        self.acquired.populate(Acquired {
            _attachment,
            trap_page,
            vm,
            memory,
            file,
            client: self.client.clone(),
        });
        self.client.announce(SmiEvent::Start);
        Ok(())
    }

    /// What `ACQUIRE_VM` has brought, for an ioctl that fails with `too_early` without it.
    pub(crate) fn acquired(&self, too_early: Error) -> Result<&Acquired> {
        (self.acquired.as_ref())
            .ok_or_else(|| reject!(too_early, "gpu_id {:#x} needs ACQUIRE_VM", self.name().id))
    }

    /// The render node's file, once it has been acquired.
    pub(crate) fn drm_file(&self) -> Option<&Arc<DrmFile>> {
        self.acquired.as_ref().map(|acquired| &acquired.memory)
    }

    /// That file's address space.
    pub(crate) fn vm(&self) -> Option<&Arc<Vm>> {
        self.acquired.as_ref().map(|acquired| &acquired.vm)
    }

    /// What its shared virtual memory has done here, once the GPU has been acquired.
    pub(crate) fn svm_status(&self) -> Option<rkfd_svm_status> {
        self.svm.status(self.index)
    }

    /// The VRAM that the calling process can allocate without anything being evicted.
    pub(crate) fn available_vram(&self) -> Result<u64> {
        let (task, manager) = (current!(), &self.gpu.memory);
        let own = manager.account(task.mm().ok_or(ESRCH)?)?.vram_left();
        let bytes = own.min(manager.free_vram());
        Ok(bytes - bytes % LARGE_PAGE_SIZE)
    }

    /// Makes a buffer whose memory the driver provides.
    pub(super) fn new_buffer(&self, vm: &Vm, kind: Kind, size: u64) -> Result<Arc<GemObject>> {
        match kind {
            Kind::Doorbells => GemObject::doorbells(&self.gpu.memory, vm, &self.client),
            _ => GemObject::new(&self.gpu.memory, vm, kind, size),
        }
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
        let Acquired {
            file, vm, memory, ..
        } = self.acquired(ENODEV)?;
        // As a mapping of the render node, it is emptied when the GPU is unbound.
        mmap::redirect(vma, file.file());
        // criu restores only a mapping whose offset is that of a buffer with a handle.
        (memory
            .find(kind)
            .map_or_else(|| self.new_buffer(vm, kind, size), Ok))?
        .mmap(vma)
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
        let lost_vram = lost_vram && (self.active.load(Relaxed) || self.svm.uses_vram(self.index));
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
