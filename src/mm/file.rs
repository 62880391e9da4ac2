// SPDX-License-Identifier: GPL-2.0

//! The memory side of one open file of a render node.

use core::ptr;
use kernel::{
    mm::{virt::VmaNew, Mm},
    new_mutex,
    prelude::*,
    sync::{atomic::Relaxed, Arc, Mutex, SetOnce},
};

use super::{
    bo::{Bo, Kind},
    gem::GemObject,
    manager::MemoryManager,
    vm::Vm,
};
use crate::{
    collections::Map,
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

/// The buffers that a file has, and the address space that it was acquired for.
#[pin_data]
pub(crate) struct DrmFile {
    pub(crate) manager: Arc<MemoryManager>,
    pub(crate) vm: SetOnce<Arc<Vm>>,
    /// By `mmap` offset, each with the number of its grants.
    #[pin]
    granted: Mutex<Map<u64, (Arc<GemObject>, usize)>>,
}

impl DrmFile {
    pub(crate) fn new(manager: &Arc<MemoryManager>) -> Result<Arc<Self>> {
        let file = pin_init!(Self {
            manager: manager.clone(),
            vm: SetOnce::new(),
            granted <- new_mutex!(Map::new()),
        });
        Arc::pin_init(file, GFP_CHARGED)
    }

    /// Ties the file to a process's address space for good.
    pub(crate) fn acquire(&self, vm: &Arc<Vm>) -> Result {
        if !Arc::ptr_eq(&self.manager.device, &vm.device) {
            return Err(reject!(EINVAL, "drm_fd is the render node of another GPU"));
        } else if !self.vm.populate(vm.clone()) {
            return Err(reject!(EINVAL, "drm_fd was acquired by another process"));
        }
        Ok(())
    }

    /// Fails with `EACCES` if the file belongs to a process other than the caller, as after a fork.
    pub(crate) fn check_caller(&self) -> Result {
        let (task, owner) = (current!(), self.vm.as_ref().map(|vm| &*vm.account.mm));
        if owner.is_some_and(|owner| !task.mm().is_some_and(|mm| ptr::eq::<Mm>(&**mm, owner))) {
            return Err(reject!(EACCES, "another process acquired the render node"));
        }
        Ok(())
    }

    /// Counts a buffer of the file's own GPU as the file's, which may map it, while the result lives.
    pub(crate) fn grant(self: &Arc<Self>, object: &Arc<GemObject>) -> Result<Option<Grant>> {
        if !Arc::ptr_eq(&self.manager, object.manager()) {
            return Ok(None);
        }
        let (offset, mut granted) = (object.mmap_offset(), self.granted.lock());
        match granted.get_mut(&offset) {
            Some((same, count)) if Arc::ptr_eq(same, object) => *count += 1,
            // Offsets repeat only after an exbibyte has been allocated.
            Some(_) => return Err(EAGAIN),
            None => {
                granted.insert(offset, (object.clone(), 1))?;
                object.files.add(1, Relaxed);
            }
        }
        Ok(Some(Grant(self.clone(), offset)))
    }

    /// Serves `mmap` on the file.
    pub(crate) fn mmap(&self, vma: &VmaNew) -> Result {
        self.check_caller()?;
        let offset = mmap::offset(vma);
        match self.granted.lock().get(&offset) {
            Some((object, _)) if object.user_range.is_none() => object.mmap(vma),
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
        for (_, (object, _)) in self.granted.lock().iter() {
            let size_if = |condition| if condition { object.size } else { 0 };
            stats.userptr += size_if(object.user_range.is_some());
            let amount = match object.kind {
                Kind::Vram { .. } => {
                    stats.evicted += size_if(!object.is_in_vram());
                    &mut stats.vram
                }
                Kind::System => &mut stats.gtt,
                Kind::User(_) | Kind::Doorbells | Kind::FlushPage => continue,
            };
            amount.total += object.size;
            amount.shared += size_if(object.files.load(Relaxed) > 1);
        }
        stats
    }
}

/// A file's right to map the buffer at an offset. Mappings that exist outlive it.
pub(crate) struct Grant(Arc<DrmFile>, u64);

impl Drop for Grant {
    fn drop(&mut self) {
        let mut granted = self.0.granted.lock();
        match granted.get_mut(&self.1) {
            Some((_, count @ 2..)) => *count -= 1,
            _ => {
                if let Some((object, _)) = granted.remove(&self.1) {
                    object.files.fetch_sub(1, Relaxed);
                }
            }
        }
    }
}
