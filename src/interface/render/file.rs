// SPDX-License-Identifier: GPL-2.0

//! An open file of a render node, and all that it knows by number.

use core::ops::Deref;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::{
    collections::Map,
    device::Gpu,
    log::reject,
    mm::{DrmFile, GemObject, Grant, UserMemory, VmBo},
    submit::{Context, FenceSet},
    sys::{cgroup::GFP_CHARGED, drm, work::Worker},
};

/// Things by numbers that are never zero. They go round, so a stale one seldom names another thing.
pub(super) struct Numbered<T> {
    pub(super) table: Map<u32, T>,
    last: u32,
}

impl<T> Numbered<T> {
    fn new() -> Self {
        Self {
            table: Map::new(),
            last: 0,
        }
    }

    fn next(&mut self) -> u32 {
        loop {
            self.last = self.last.wrapping_add(1);
            if self.last != 0 && self.table.get(&self.last).is_none() {
                return self.last;
            }
        }
    }

    pub(super) fn add(&mut self, thing: T) -> Result<u32> {
        let number = self.next();
        self.table.insert(number, thing)?;
        Ok(number)
    }
}

/// What a GEM handle stands for. Closing it unmaps it from the GPU.
pub(super) struct Handle {
    pub(super) mapped: Option<VmBo>,
    pub(super) object: Arc<GemObject>,
    pub(super) grant: Option<Grant>,
    /// Of the file's own submissions that have named it.
    pub(super) fences: FenceSet,
}

/// The buffers that a submission uses.
pub(super) type BoList = KVVec<Arc<GemObject>>;

/// All that a file has. The contexts come first, so that they stop before their memory goes.
pub(super) struct Handles {
    pub(super) contexts: Numbered<Arc<Context>>,
    pub(super) lists: Numbered<Arc<BoList>>,
    /// Made for the first `GEM_USERPTR`.
    pub(super) user_memory: Option<(Arc<UserMemory>, Worker)>,
    pub(super) buffers: Numbered<Handle>,
    /// A buffer has at most one handle, which libdrm relies on.
    by_object: Map<u64, u32>,
    /// Of all the file's submissions.
    pub(super) fences: FenceSet,
}

impl Handles {
    pub(super) fn get(&mut self, handle: u32) -> Result<&mut Handle> {
        (self.buffers.table.get_mut(&handle))
            .ok_or_else(|| reject!(ENOENT, "handle {handle} names no buffer"))
    }

    /// What the handle of a buffer stands for, if it has one.
    pub(super) fn of(&mut self, object: &GemObject) -> Option<&mut Handle> {
        self.buffers
            .table
            .get_mut(self.by_object.get(&object.identity())?)
    }

    /// The handle of a buffer, which is new unless the file has one for it.
    pub(super) fn open(&mut self, file: &Arc<DrmFile>, object: Arc<GemObject>) -> Result<u32> {
        if let Some(&handle) = self.by_object.get(&object.identity()) {
            return Ok(handle);
        }
        let handle = self.buffers.next();
        let node = Map::node(object.identity(), handle)?;
        let entry = Handle {
            mapped: None,
            grant: file.grant(&object)?,
            object,
            fences: FenceSet::default(),
        };
        self.buffers.table.insert(handle, entry)?;
        self.by_object.insert_node(node);
        Ok(handle)
    }

    pub(super) fn close(&mut self, handle: u32) -> Result {
        let identity = self.get(handle)?.object.identity();
        self.by_object.remove(&identity);
        self.buffers.table.remove(&handle);
        Ok(())
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        Context::drain(self.contexts.table.iter().map(|(_, context)| &**context));
    }
}

#[pin_data]
pub(super) struct File {
    pub(super) gpu: Arc<Gpu>,
    pub(super) memory: Arc<DrmFile>,
    #[pin]
    handles: Mutex<Handles>,
}

impl File {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Result<Arc<Self>> {
        let file = try_pin_init!(Self {
            gpu: gpu.clone(),
            memory: DrmFile::new(&gpu.memory)?,
            handles <- new_mutex!(Handles {
                contexts: Numbered::new(),
                lists: Numbered::new(),
                user_memory: None,
                buffers: Numbered::new(),
                by_object: Map::new(),
                fences: FenceSet::default(),
            }),
        });
        Arc::pin_init(file, GFP_CHARGED)
    }

    /// The handles, unless the file belongs to another process.
    pub(super) fn handles(&self) -> Result<MutexGuard<'_, Handles>> {
        self.memory.check_caller().map(|()| self.handles.lock())
    }

    pub(super) fn context(&self, id: u32) -> Result<Arc<Context>> {
        (self.handles()?.contexts.table.get(&id).cloned())
            .ok_or_else(|| reject!(EINVAL, "ctx_id {id} names no context"))
    }
}

/// A file in the course of an ioctl.
pub(super) struct Call<'a> {
    pub(super) file: &'a File,
    /// It has the file's sync objects.
    pub(super) caller: drm::Caller<'a>,
}

impl Deref for Call<'_> {
    type Target = File;

    fn deref(&self) -> &File {
        self.file
    }
}
