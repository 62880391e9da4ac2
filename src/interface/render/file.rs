// SPDX-License-Identifier: GPL-2.0

//! An open file of a render node, and its GEM handles.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::{
    collections::Map,
    device::Gpu,
    log::reject,
    mm::{DrmFile, GemObject, Grant, VmBo},
    sys::cgroup::GFP_CHARGED,
};

/// What a handle stands for. Closing it unmaps it from the GPU.
pub(super) struct Handle {
    pub(super) mapped: Option<VmBo>,
    pub(super) object: Arc<GemObject>,
    pub(super) grant: Option<Grant>,
}

/// The handles of one file. A buffer has at most one, which libdrm relies on.
pub(super) struct Handles {
    table: Map<u32, Handle>,
    by_object: Map<u64, u32>,
    last: u32,
}

impl Handles {
    pub(super) fn get(&mut self, handle: u32) -> Result<&mut Handle> {
        (self.table.get_mut(&handle))
            .ok_or_else(|| reject!(ENOENT, "handle {handle} names no buffer"))
    }

    /// The handle of a buffer, which is new unless the file has one for it.
    pub(super) fn open(&mut self, file: &Arc<DrmFile>, object: Arc<GemObject>) -> Result<u32> {
        let id = object.id;
        if let Some(&handle) = self.by_object.get(&id) {
            return Ok(handle);
        }
        while self.last == 0 || self.table.get(&self.last).is_some() {
            self.last = self.last.wrapping_add(1);
        }
        let (handle, grant) = (self.last, file.grant(&object)?);
        self.last = handle.wrapping_add(1);
        let node = Map::node(id, handle)?;
        let entry = Handle {
            mapped: None,
            object,
            grant,
        };
        self.table.insert(handle, entry)?;
        self.by_object.insert_node(node);
        Ok(handle)
    }

    pub(super) fn close(&mut self, handle: u32) -> Result {
        let id = self.get(handle).map_err(|_| EINVAL)?.object.id;
        self.by_object.remove(&id);
        self.table.remove(&handle);
        Ok(())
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
        let (table, by_object) = (Map::new(), Map::new());
        let file = try_pin_init!(Self {
            gpu: gpu.clone(),
            memory: DrmFile::new(&gpu.memory)?,
            handles <- new_mutex!(Handles { table, by_object, last: 0 }),
        });
        Arc::pin_init(file, GFP_CHARGED)
    }

    /// The handles, unless the file belongs to another process.
    pub(super) fn handles(&self) -> Result<MutexGuard<'_, Handles>> {
        self.memory.check_caller().map(|()| self.handles.lock())
    }
}
