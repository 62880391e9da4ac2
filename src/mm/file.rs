// SPDX-License-Identifier: GPL-2.0

//! The memory side of one open file of a render node.

use core::ptr;
use kernel::{
    mm::{virt::VmaNew, Mm},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex, SetOnce,
    },
};

use super::{
    account::OpenAccount,
    bo::{Bo, Kind},
    gem::GemObject,
    manager::MemoryManager,
    tables::Tables,
    vm::Vm,
};
use crate::{
    collections::CountedMap,
    gpu::Client,
    log::reject,
    sys::{cgroup::GFP_CHARGED, mmap},
};

/// The bytes in the buffers of one kind.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) total: u64,
    /// In buffers that another file has too.
    pub(crate) shared: u64,
}

/// The buffers of one file, made or imported.
#[derive(Default)]
pub(crate) struct MemoryStats {
    pub(crate) vram: Amount,
    /// The part of `vram` that is in system memory.
    pub(crate) evicted: u64,
    pub(crate) gtt: Amount,
    pub(crate) userptr: u64,
}

/// The buffers that a file has, and its address space.
///
/// The file belongs to the first process that needs that, whether or not by `ACQUIRE_VM`.
#[pin_data]
pub(crate) struct DrmFile {
    pub(crate) manager: Arc<MemoryManager>,
    space: SetOnce<(Arc<Vm>, OpenAccount)>,
    /// That of the owner's queues of `/dev/kfd`, or zero before `ACQUIRE_VM`.
    kfd_pasid: Atomic<u32>,
    /// By `mmap` offset.
    #[pin]
    granted: Mutex<CountedMap<u64, Arc<GemObject>>>,
}

impl DrmFile {
    pub(crate) fn new(manager: &Arc<MemoryManager>) -> Result<Arc<Self>> {
        let file = pin_init!(Self {
            manager: manager.clone(),
            space: SetOnce::new(),
            kfd_pasid: Atomic::new(0),
            granted <- new_mutex!(CountedMap::new()),
        });
        Arc::pin_init(file, GFP_CHARGED)
    }

    /// The address space, if anybody has needed it.
    pub(crate) fn existing_vm(&self) -> Option<&Arc<Vm>> {
        self.space.as_ref().map(|(vm, _)| vm)
    }

    /// The address space, for the process that owns the file or thereby comes to own it.
    pub(crate) fn vm(&self) -> Result<&Arc<Vm>> {
        if self.existing_vm().is_none() {
            let task = current!();
            let account = self.manager.account(task.mm().ok_or(ESRCH)?)?;
            let vm = Vm::new(Tables::new(&self.manager.device, account.clone())?)?;
            // Of two threads that race, the loser has to find the winner's.
            let _serial = self.granted.lock();
            self.space.populate((vm, account));
        }
        self.check_caller()?;
        self.existing_vm().ok_or(ESRCH)
    }

    /// Notes whose queues of `/dev/kfd` run in the address space.
    pub(crate) fn set_kfd_client(&self, client: &Client) {
        self.kfd_pasid.store(client.pasid().into(), Relaxed);
    }

    /// That client, until its process has gone.
    pub(crate) fn kfd_client(&self) -> Option<Arc<Client>> {
        self.existing_vm()?
            .client(self.kfd_pasid.load(Relaxed).try_into().ok()?)
    }

    /// Fails with `EACCES` if the file belongs to a process other than the caller, as after a fork.
    pub(crate) fn check_caller(&self) -> Result {
        let (task, owner) = (current!(), self.existing_vm().map(|vm| &*vm.account.mm));
        if owner.is_some_and(|owner| !task.mm().is_some_and(|mm| ptr::eq::<Mm>(&**mm, owner))) {
            return Err(reject!(
                EACCES,
                "the render node's file is another process's"
            ));
        }
        Ok(())
    }

    /// Counts a buffer of the file's own GPU as the file's, which may map it, while the result lives.
    pub(crate) fn grant(self: &Arc<Self>, object: &Arc<GemObject>) -> Result<Option<Grant>> {
        if !Arc::ptr_eq(&self.manager, object.manager()) {
            return Ok(None);
        }
        let (offset, mut granted) = (object.mmap_offset(), self.granted.lock());
        match granted.get(&offset) {
            Some(same) if Arc::ptr_eq(same, object) => drop(granted.hold(&offset)),
            // Offsets repeat only after an exbibyte has been allocated.
            Some(_) => return Err(EAGAIN),
            None => {
                granted.insert_node(CountedMap::node(offset, object.clone())?);
                object.files.add(1, Relaxed);
            }
        }
        Ok(Some(Grant(self.clone(), offset)))
    }

    /// How many buffers the file has, unless one has a second handle, here or in another file.
    pub(crate) fn count_private(&self) -> Option<usize> {
        self.granted
            .lock()
            .holders()
            .try_fold(0, |count, (object, holders)| {
                (holders == 1 && object.files.load(Relaxed) == 1).then_some(count + 1)
            })
    }

    /// One of the file's buffers of this `kind`.
    pub(crate) fn find(&self, kind: Kind) -> Option<Arc<GemObject>> {
        let granted = self.granted.lock();
        let found = granted.iter().find(|(_, object)| object.kind == kind);
        found.map(|(_, object)| object.clone())
    }

    /// Serves `mmap` on the file.
    pub(crate) fn mmap(&self, vma: &VmaNew) -> Result {
        self.check_caller()?;
        let offset = mmap::offset(vma);
        match self.granted.lock().get(&offset) {
            Some(object) if object.kind.has_own_memory() => object.mmap(vma),
            _ if Bo::was_issued(offset) => Err(reject!(
                EACCES,
                "mmap offset {offset:#x} is not of this file"
            )),
            _ => Err(reject!(EINVAL, "mmap offset {offset:#x} names no buffer")),
        }
    }

    /// The reader does the counting, so that allocating need not.
    pub(crate) fn stats(&self) -> MemoryStats {
        let mut stats = MemoryStats::default();
        for (_, object) in self.granted.lock().iter() {
            let size_if = |condition| if condition { object.size } else { 0 };
            stats.userptr += size_if(object.user_range.is_some());
            let amount = match object.kind {
                Kind::Vram { .. } => {
                    stats.evicted += size_if(!object.is_in_vram());
                    &mut stats.vram
                }
                Kind::System | Kind::Foreign => &mut stats.gtt,
                Kind::User(_) | Kind::Doorbells | Kind::FlushPage => continue,
            };
            amount.total += object.size;
            amount.shared +=
                size_if(object.files.load(Relaxed) > 1 || object.kind == Kind::Foreign);
        }
        stats
    }
}

/// A file's right to map the buffer at an offset. Mappings that exist outlive it.
pub(crate) struct Grant(Arc<DrmFile>, u64);

impl Drop for Grant {
    fn drop(&mut self) {
        let released = self.0.granted.lock().release(&self.1);
        if let Some(object) = released {
            object.files.fetch_sub(1, Relaxed);
        }
    }
}
