// SPDX-License-Identifier: GPL-2.0

//! All GPUs and all processes.

use core::ops::Deref;
use kernel::{
    mm::{Mm, MmWithUser},
    new_mutex, pci,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, Mutex, SetOnce,
    },
    time::Msecs,
};

use super::{
    context::{Context, Contexts},
    debug::{Attached, Debug, DebuggerId},
    kfd_process::Process,
};
use crate::{
    collections::Map,
    device::{Gpu, MAX_GPUS},
    log::reject,
    mm::SystemQuotas,
    sys::{
        cgroup::GFP_CHARGED,
        exit::MmLocal,
        global::{Global, Published},
        work::Work,
    },
};

static REGISTRY: Global<Registry> = Global::new();

/// How long changes to processes and queues are gathered before observers hear of them.
const CHANGE_DELAY: Msecs = 100;

/// The registry, for callbacks that come with no context.
pub(crate) fn get() -> Result<Arc<Registry>> {
    REGISTRY.get()
}

/// The processes that `CREATE_PROCESS` has made in one address space.
#[pin_data]
struct Secondaries {
    last_key: Atomic<u64>,
    /// Held while one is looked at from outside, so that the looker never has to tear it down.
    #[pin]
    visits: Mutex<()>,
    #[pin]
    by_key: Mutex<Map<u64, Arc<Pin<KBox<Process>>>>>,
}

/// An address space's entry in the registry, which ends with it.
pub(crate) struct Entry {
    /// Empty until an `open` has succeeded.
    pub(crate) process: SetOnce<Pin<KBox<Process>>>,
    secondaries: Pin<KBox<Secondaries>>,
    pub(crate) debug: Arc<Debug>,
    /// It may be attached to other processes.
    is_debugger: AtomicFlag,
    registry: Arc<Registry>,
    key: usize,
}

impl Entry {
    /// Its process's, if it has one yet.
    pub(crate) fn contexts(&self) -> &Contexts {
        (self.process.as_ref()).map_or(&[], |process| &process.contexts)
    }

    /// Makes another process for `mm`, its own and the caller's. Returns its key, which is not zero.
    pub(crate) fn add_secondary(&self, mm: &MmWithUser) -> Result<u64> {
        let process = Process::new(mm, &self.registry.usable_gpus()?, None)?;
        let key = self.secondaries.last_key.fetch_add(1, Relaxed) + 1;
        let node = Map::node(key, Arc::new(process, GFP_CHARGED)?)?;
        self.secondaries.by_key.lock().insert_node(node);
        Ok(key)
    }

    pub(crate) fn secondary(&self, key: u64) -> Option<Arc<Pin<KBox<Process>>>> {
        self.secondaries.by_key.lock().get(&key).cloned()
    }

    pub(crate) fn remove_secondary(&self, key: u64) {
        let visits = self.secondaries.visits.lock();
        let process = self.secondaries.by_key.lock().remove(&key);
        drop(visits);
        drop(process);
    }

    /// Calls `visit` for each of its processes, the primary one first.
    fn try_for_each(&self, visit: &mut impl FnMut(&Process) -> Result) -> Result {
        self.process
            .as_ref()
            .map_or(Ok(()), |process| visit(process))?;
        let (_visits, mut next) = (self.secondaries.visits.lock(), 0);
        let keys = core::iter::from_fn(|| {
            let key = self.secondaries.by_key.lock().ceiling(&next)?;
            next = key + 1;
            Some(key)
        });
        keys.filter_map(|key| self.secondary(key))
            .try_for_each(|process| visit(&process))
    }

    /// Locks its debugging, if a debugger is attached.
    pub(crate) fn attached(&self) -> Option<Attached<'_>> {
        self.debug.attached(|| self.contexts())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.registry.processes.lock().remove(&self.key);
        self.registry.note_change();
        if self.is_debugger.load(Relaxed) {
            for entry in self.registry.entries() {
                let is_own = |it: &Attached<'_>| it.debugger() == Some(DebuggerId(self.key));
                (entry.attached().filter(is_own).iter_mut()).for_each(Attached::detach);
            }
        }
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

    /// The name under which the caller, whose address space `mm` is, attaches to others. They are
    /// let go when that ends.
    pub(crate) fn debugger(&self, mm: &MmWithUser) -> Result<DebuggerId> {
        let local = self.find(mm).ok_or(ESRCH)?;
        (local.get(mm).ok_or(ESRCH)?.is_debugger).store(true, Relaxed);
        Ok(DebuggerId(key(mm)))
    }

    /// The entry of an address space that has opened `/dev/kfd`, or has been given a debugger.
    pub(crate) fn find(&self, mm: &Mm) -> Option<Arc<MmLocal<Entry>>> {
        self.processes.lock().get(&key(mm)).cloned()
    }

    /// The entry of `mm`, which is made if there is none.
    ///
    /// No lock is held while an entry or a process is made, so that one process's memory pressure
    /// stalls no other. Of two threads that race, the first to finish wins.
    pub(crate) fn enter(self: &Arc<Self>, mm: &MmWithUser) -> Result<Arc<MmLocal<Entry>>> {
        if self.find(mm).is_none() {
            let (registry, key, debug) = (self.clone(), key(mm), Debug::new()?);
            let secondaries = pin_init!(Secondaries {
                last_key: Atomic::new(0),
                visits <- new_mutex!(()),
                by_key <- new_mutex!(Map::new()),
            });
            let secondaries = KBox::pin_init(secondaries, GFP_CHARGED)?;
            let local = MmLocal::new(mm, || Entry {
                process: SetOnce::new(),
                secondaries,
                debug,
                is_debugger: AtomicFlag::new(false),
                registry,
                key,
            })?;
            let mut processes = self.processes.lock();
            if processes.get(&key).is_none() {
                processes.insert(key, local)?;
            }
        }
        self.find(mm).ok_or(ESRCH)
    }

    /// The entry of the caller's address space `mm`, with a process in it.
    pub(crate) fn open(self: &Arc<Self>, mm: &MmWithUser) -> Result<Arc<MmLocal<Entry>>> {
        let local = self.enter(mm)?;
        let Entry {
            process: slot,
            debug,
            ..
        } = local.get(mm).ok_or(ESRCH)?;
        if slot.as_ref().is_none() {
            let process = Process::new(mm, &self.usable_gpus()?, Some(debug))?;
            let _serial = self.processes.lock();
            if slot.as_ref().is_none() {
                slot.populate(process);
            }
            self.note_change();
        }
        Ok(local)
    }

    /// The entries, with no lock held in between. Each delays its exit, so a look must be brief.
    fn entries(&self) -> impl Iterator<Item = impl Deref<Target = Entry>> + '_ {
        let mut next = 0;
        core::iter::from_fn(move || {
            let processes = self.processes.lock();
            let key = processes.ceiling(&next)?;
            next = key + 1;
            Some(processes.get(&key).and_then(|local| local.visit()))
        })
        .flatten()
    }

    /// Calls `visit` for each process, which must be brief.
    pub(crate) fn try_for_each(&self, mut visit: impl FnMut(&Process) -> Result) -> Result {
        (self.entries()).try_for_each(|entry| entry.try_for_each(&mut visit))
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

    /// Those of them that the caller's device cgroup allows.
    fn usable_gpus(&self) -> Result<KVec<Arc<Gpu>>> {
        let mut gpus = self.gpus()?;
        if gpus.is_empty() {
            return Err(reject!(EINVAL, "there is no GPU"));
        }
        gpus.retain(|gpu| gpu.check_access().is_ok());
        Ok(gpus)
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
