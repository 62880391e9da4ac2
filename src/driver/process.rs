// SPDX-License-Identifier: GPL-2.0

//! A process: one address space that has opened `/dev/kfd`.
//!
//! It lasts as long as the address space, whatever is opened and closed meanwhile. A forked child
//! or a program after `exec` has another address space, and so another process.

use kernel::{
    mm::Mm,
    new_mutex,
    prelude::*,
    sync::{aref::ARef, atomic::AtomicFlag, Arc, Mutex},
    task::Pid,
};
use zerocopy::IntoBytes;

use super::{
    device::Gpu,
    event::Events,
    log::reject,
    memory::{ProcessMemory, QueueBuffer},
    queue::Queues,
    usage,
};
use crate::gpu::{Client, InterruptRegistration};
use crate::hw::trap;

/// A process on one GPU.
pub(crate) struct Context {
    pub(crate) gpu: Arc<Gpu>,
    pub(crate) client: Arc<Client>,
    /// It has asked for a queue or for VRAM here.
    pub(super) enlisted: AtomicFlag,
}

/// What a process holds on one GPU until it ends.
struct Attachment {
    gpu_id: u32,
    trap_page: QueueBuffer,
    _route: InterruptRegistration,
}

/// A process.
#[pin_data]
pub(crate) struct Process {
    mm: ARef<Mm>,
    /// In the initial PID namespace.
    pub(super) pid: Pid,
    /// One for each GPU that the process could use when it first opened the device.
    pub(crate) contexts: KVec<Context>,
    pub(crate) events: Arc<Events>,
    pub(crate) memory: Arc<ProcessMemory>,
    #[pin]
    pub(crate) queues: Mutex<Queues>,
    #[pin]
    attachments: Mutex<KVec<Attachment>>,
    _counted: usage::Counted,
}

impl Process {
    /// Makes the process of `mm`, the caller's. It has to be ended with [`Self::release`].
    pub(super) fn new(mm: &Mm, gpus: &[Arc<Gpu>]) -> Result<Arc<Self>> {
        let mut contexts = KVec::new();
        for gpu in gpus {
            let client = Client::new(&gpu.scheduler)?;
            contexts.push(
                Context {
                    gpu: gpu.clone(),
                    client,
                    enlisted: AtomicFlag::new(false),
                },
                GFP_KERNEL,
            )?;
        }
        let process = try_pin_init!(Self {
            mm: mm.into(),
            pid: current!().tgid(),
            events: Events::new()?,
            memory: ProcessMemory::new(mm, &contexts)?,
            contexts,
            queues <- new_mutex!(Queues::new()),
            attachments <- new_mutex!(KVec::new()),
            _counted: usage::PROCESSES.count(1),
        });
        let process = Arc::pin_init(process, GFP_KERNEL)?;

        let attached = process
            .contexts
            .iter()
            .try_for_each(|context| process.attach(context));
        attached.inspect_err(|_| process.release())?;
        Ok(process)
    }

    fn attach(&self, Context { gpu, client, .. }: &Context) -> Result {
        let trap_page = self.memory.map_driver_page(gpu.id, trap::PAGE_ADDRESS)?;
        let mut offset = 0;
        for (_, instruction) in trap::HANDLER {
            trap_page.write(offset, instruction.as_bytes())?;
            offset += size_of_val(*instruction) as u64;
        }
        self.events.link(gpu.id, gpu.interrupts.watchdog())?;
        let route = gpu.interrupts.register(client, self.events.clone())?;
        let attachment = Attachment {
            gpu_id: gpu.id,
            trap_page,
            _route: route,
        };
        Ok(self.attachments.lock().push(attachment, GFP_KERNEL)?)
    }

    /// Takes everything off the hardware and frees it. No thread of the process is left.
    pub(super) fn release(&self) {
        self.contexts
            .iter()
            .for_each(|context| context.client.halt_and_wait());
        *self.queues.lock() = Queues::new();
        self.attachments.lock().clear();
        self.events.release();
        self.memory.release();
    }

    /// Whether the caller belongs to this process, rather than having been passed its file.
    pub(crate) fn is_current(&self) -> bool {
        current!()
            .mm()
            .is_some_and(|mm| core::ptr::eq::<Mm>(&**mm, &*self.mm))
    }

    /// The process's part on the GPU that an ioctl names.
    pub(crate) fn context(&self, gpu_id: u32) -> Result<&Context> {
        self.find_context(gpu_id)
            .ok_or_else(|| reject!(EINVAL, "gpu_id {:#x} names no GPU", gpu_id))
    }

    /// As [`Self::context`], for an ioctl that fails with `too_early` before `ACQUIRE_VM`.
    pub(crate) fn acquired_context(&self, gpu_id: u32, too_early: Error) -> Result<&Context> {
        let context = self.context(gpu_id)?;
        if !self.memory.is_acquired(gpu_id) {
            return Err(reject!(too_early, "gpu_id {:#x} needs ACQUIRE_VM", gpu_id));
        }
        Ok(context)
    }

    /// As [`Self::context`], for where an unknown ID is no error.
    pub(crate) fn find_context(&self, gpu_id: u32) -> Option<&Context> {
        self.contexts
            .iter()
            .find(|context| context.gpu.id == gpu_id)
    }

    /// Its part on `gpu`, and not on an earlier GPU that had the same ID.
    pub(super) fn context_on(&self, gpu: &Arc<Gpu>) -> Option<&Context> {
        let mut contexts = self.contexts.iter();
        contexts.find(|context| Arc::ptr_eq(&context.gpu, gpu))
    }

    /// Has traps on a GPU go to the code at `handler`, which is passed `data`.
    pub(crate) fn set_trap_handler(&self, gpu_id: u32, handler: u64, data: u64) -> Result {
        // No wave may see half of the change.
        let _pause = self.context(gpu_id)?.client.pause();
        let attachments = self.attachments.lock();
        let attachment = attachments
            .iter()
            .find(|attachment| attachment.gpu_id == gpu_id);
        attachment
            .ok_or(ESRCH)?
            .trap_page
            .write(trap::LINK_OFFSET, [handler, data].as_bytes())
    }
}
