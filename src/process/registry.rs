// SPDX-License-Identifier: GPL-2.0

//! All GPUs and all processes.

use kernel::{
    mm::{Mm, MmWithUser},
    new_mutex, pci,
    prelude::*,
    sync::{Arc, Mutex, SetOnce},
    time::Msecs,
};

use super::{context::Context, kfd_process::Process};
use crate::{
    collections::Map,
    device::Gpu,
    log::reject,
    mm::SystemQuotas,
    sys::{
        exit::MmLocal,
        global::{Global, Published},
        work::Work,
    },
};

static REGISTRY: Global<Registry> = Global::new();

/// The most GPUs.
const MAX_GPUS: usize = 16;
/// How long changes to processes and queues are gathered before observers hear of them.
const CHANGE_DELAY: Msecs = 100;

/// The registry, for callbacks that come with no context.
pub(crate) fn get() -> Result<Arc<Registry>> {
    REGISTRY.get()
}

/// An address space's entry in the registry, which ends with it.
pub(crate) struct Entry {
    /// Empty until an `open` has succeeded.
    pub(crate) process: SetOnce<Pin<KBox<Process>>>,
    registry: Arc<Registry>,
    key: usize,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.registry.processes.lock().remove(&self.key);
        self.registry.note_change();
    }
}

/// The state of the whole driver.
#[pin_data]
pub(crate) struct Registry {
    /// By the address of the `mm_struct`, which each keeps from being reused.
    #[pin]
    processes: Mutex<Map<usize, Arc<MmLocal<Entry>>>>,
    /// In the order of their probes, each with its ID. It is `None` until its probe has ended.
    #[pin]
    gpus: Mutex<KVec<(u32, Option<Arc<Gpu>>)>>,
    pub(crate) quotas: SystemQuotas,
    /// Runs a little after a process or a queue has come or gone.
    pub(crate) changed: Arc<Work>,
}

fn key(mm: &Mm) -> usize {
    core::ptr::from_ref(mm).addr()
}

impl Registry {
    /// Makes the registry, which [`get`] finds while the result lives.
    pub(crate) fn publish() -> Result<Published<Self>> {
        let registry = try_pin_init!(Self {
            processes <- new_mutex!(Map::new()),
            gpus <- new_mutex!(KVec::with_capacity(MAX_GPUS, GFP_KERNEL)?),
            quotas: SystemQuotas::new()?,
            changed: Work::new()?,
        });
        Ok(REGISTRY.publish(Arc::pin_init(registry, GFP_KERNEL)?))
    }

    /// Has `changed` run soon. While that is already due, this takes no lock.
    pub(crate) fn note_change(&self) {
        self.changed.run_unless_due(CHANGE_DELAY);
    }

    /// The entry of an address space that has opened `/dev/kfd`.
    pub(crate) fn find(&self, mm: &Mm) -> Option<Arc<MmLocal<Entry>>> {
        self.processes.lock().get(&key(mm)).cloned()
    }

    /// The entry of the caller's address space `mm`, with a process in it.
    ///
    /// No lock is held while either is made, so that one process's memory pressure stalls no other.
    /// Of two threads that race, the first to finish wins.
    pub(crate) fn open(self: &Arc<Self>, mm: &MmWithUser) -> Result<Arc<MmLocal<Entry>>> {
        if self.find(mm).is_none() {
            let (registry, key) = (self.clone(), key(mm));
            let local = MmLocal::new(mm, || Entry {
                process: SetOnce::new(),
                registry,
                key,
            })?;
            let mut processes = self.processes.lock();
            if processes.get(&key).is_none() {
                processes.insert(key, local)?;
            }
        }
        let local = self.find(mm).ok_or(ESRCH)?;
        let slot = &local.get(mm).ok_or(ESRCH)?.process;
        if slot.as_ref().is_none() {
            let mut gpus = self.gpus()?;
            if gpus.is_empty() {
                return Err(reject!(EINVAL, "there is no GPU"));
            }
            gpus.retain(|gpu| gpu.check_access().is_ok());
            let process = Process::new(mm, &gpus)?;
            let _serial = self.processes.lock();
            if slot.as_ref().is_none() {
                slot.populate(process);
            }
            self.note_change();
        }
        Ok(local)
    }

    /// Calls `visit` for each process, with no lock held. That delays its exit, so it must be brief.
    pub(crate) fn try_for_each(&self, mut visit: impl FnMut(&Process) -> Result) -> Result {
        let mut next = 0;
        loop {
            let processes = self.processes.lock();
            let Some(key) = processes.ceiling(&next) else {
                return Ok(());
            };
            let entry = processes.get(&key).and_then(|local| local.visit());
            drop(processes);
            if let Some(process) = entry.as_ref().and_then(|entry| entry.process.as_ref()) {
                visit(process)?;
            }
            next = key + 1;
        }
    }

    /// Calls `visit` for each process that can use `gpu`.
    pub(crate) fn for_each_context(&self, gpu: &Gpu, visit: impl Fn(&Context)) {
        // Nothing here fails.
        let _ = self.try_for_each(|process| {
            process.context_on(gpu).into_iter().for_each(&visit);
            Ok(())
        });
    }

    /// The GPUs that are open to new processes.
    pub(crate) fn gpus(&self) -> Result<KVec<Arc<Gpu>>> {
        let mut listed = KVec::new();
        for gpu in self.gpus.lock().iter().filter_map(|(_, gpu)| gpu.clone()) {
            listed.push(gpu, GFP_KERNEL)?;
        }
        Ok(listed)
    }

    /// The listed GPU that is `device`.
    pub(crate) fn gpu_at(&self, device: &pci::Device) -> Option<Arc<Gpu>> {
        let gpus = self.gpus.lock();
        let mut listed = gpus.iter().filter_map(|(_, gpu)| gpu.as_ref());
        listed
            .find(|gpu| core::ptr::eq(gpu.hardware.function.device(), device))
            .cloned()
    }

    /// Picks the ID of the GPU at PCI `location`: the same at each boot, unless two would clash.
    pub(crate) fn claim_gpu_id(self: &Arc<Self>, location: u16) -> Result<GpuSlot> {
        let mut gpus = self.gpus.lock();
        let id = (0..=MAX_GPUS as u16)
            .map(|step| u32::from(location.wrapping_add(step) | 0x8000))
            .find(|&id| gpus.iter().all(|&(other, _)| other != id))
            .ok_or(ENOSPC)?;
        gpus.push_within_capacity((id, None)).map_err(|_| ENOSPC)?;
        Ok(GpuSlot {
            registry: self.clone(),
            id,
        })
    }
}

/// The place of a GPU in the registry.
pub(crate) struct GpuSlot {
    registry: Arc<Registry>,
    pub(crate) id: u32,
}

impl GpuSlot {
    /// Opens `gpu` to new processes.
    pub(crate) fn fill(&self, gpu: &Arc<Gpu>) {
        let mut gpus = self.registry.gpus.lock();
        if let Some((_, slot)) = gpus.iter_mut().find(|(id, _)| *id == self.id) {
            *slot = Some(gpu.clone());
        }
    }
}

impl Drop for GpuSlot {
    fn drop(&mut self) {
        self.registry.gpus.lock().retain(|(id, _)| *id != self.id);
    }
}
