// SPDX-License-Identifier: GPL-2.0

//! A process's handles: allocating, mapping, sharing and freeing.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
};

use super::context::{Acquired, Context, Contexts};
use crate::{
    collections::{Map, SmallVec},
    log::reject,
    logic::{pagetable::Access, va},
    mm::{
        GemObject, Grant, IpcHandle, IpcObject, Kind, Secret, SignalPage, UserMemory, UserRequest,
        Vm, VmBo,
    },
    sys::{cgroup::GFP_CHARGED, mirror::Holes},
};

/// The most handles that one process may have.
const MAX_HANDLES: usize = 1 << 20;

/// How a buffer appears on each GPU that it is mapped on.
#[derive(Clone, Copy)]
pub(crate) struct Mapping {
    /// Zero for a buffer that is only ever mapped through the render node.
    pub(crate) address: u64,
    pub(crate) access: Access,
    /// It appears a second time right after itself, so that a ring needs no wrapping.
    pub(crate) twice: bool,
}

impl Mapping {
    pub(crate) fn once(address: u64, access: Access) -> Self {
        Self {
            address,
            access,
            twice: false,
        }
    }
}

/// What a handle stands for. The GPUs let go first.
pub(crate) struct Allocation {
    mapped: SmallVec<VmBo>,
    pub(crate) object: Arc<GemObject>,
    pub(crate) mapping: Mapping,
    ipc: Option<IpcHandle>,
    signal_page: Option<Arc<AtomicFlag>>,
    grant: Option<Grant>,
}

impl Allocation {
    pub(crate) fn is_signal_page(&self) -> bool {
        (self.signal_page.as_ref()).is_some_and(|in_use| in_use.load(Relaxed))
    }

    pub(crate) fn is_mapped_on(&self, context: &Context) -> bool {
        context.vm().is_some_and(|vm| self.mapping_on(vm).is_some())
    }

    fn mapping_on(&self, vm: &Arc<Vm>) -> Option<&VmBo> {
        self.mapped.iter().find(|mapped| mapped.is_in(vm))
    }

    /// Maps the buffer on a GPU that does not have it, wholly or not at all.
    fn map(&mut self, vm: &Arc<Vm>) -> Result {
        let (mapping, size) = (self.mapping, self.object.size);
        self.mapped.reserve(1)?;
        let mapped = VmBo::new(vm, &self.object)?;
        for copy in 0..=u64::from(mapping.twice) {
            let start = mapping.address.saturating_add(copy * size);
            let range = va::pages_within(va::USER_ADDRESSES, start, size).ok_or_else(|| {
                reject!(EINVAL, "va_addr {start:#x} is unaligned or out of range")
            })?;
            mapped.map(range, 0, mapping.access)?;
        }
        self.mapped.push_within_capacity(mapped)
    }
}

struct Handles {
    table: Map<u64, Allocation>,
    count: usize,
    last_index: u32,
}

impl Handles {
    /// An unused handle, which is `wanted` if that is free. They go round, so that a stale one does
    /// not soon name another buffer.
    fn next(&mut self, gpu_id: u32, wanted: Option<u64>) -> Result<u64> {
        if self.count >= MAX_HANDLES {
            return Err(reject!(ENOMEM, "has {MAX_HANDLES} buffers already"));
        }
        if let Some(handle) = wanted {
            self.last_index = (handle as u32).wrapping_sub(1);
        }
        loop {
            self.last_index = self.last_index.wrapping_add(1);
            let handle = (u64::from(gpu_id) << 32) | u64::from(self.last_index);
            if self.table.get(&handle).is_none() {
                return Ok(handle);
            }
        }
    }

    fn get(&mut self, handle: u64, error: Error) -> Result<&mut Allocation> {
        (self.table.get_mut(&handle))
            .ok_or_else(|| reject!(error, "handle {handle:#x} names no buffer"))
    }
}

/// A process's buffers, on all its GPUs.
#[pin_data]
pub(crate) struct Allocations {
    #[pin]
    handles: Mutex<Handles>,
    pub(crate) user_memory: Arc<UserMemory>,
}

impl Allocations {
    pub(super) fn new(user_memory: Arc<UserMemory>) -> Result<Arc<Self>> {
        let handles = Handles {
            table: Map::new(),
            count: 0,
            last_index: 0,
        };
        let allocations = pin_init!(Self { handles <- new_mutex!(handles), user_memory });
        Arc::pin_init(allocations, GFP_CHARGED)
    }

    /// Allocates `size` bytes, in whole pages. Returns the buffer's handle and its `mmap` offset.
    pub(crate) fn allocate(
        &self,
        context: &Context,
        kind: Kind,
        size: u64,
        mapping: Mapping,
        handle: Option<u64>,
    ) -> Result<(u64, u64)> {
        self.add_as(context, handle, mapping, None, |vm| match kind {
            Kind::User(start) => {
                let request = UserRequest {
                    field: "mmap_offset",
                    start,
                    size,
                    writable: mapping.access.write,
                    holes: Holes::Refuse,
                };
                GemObject::user(&context.gpu.memory, vm, &self.user_memory, &request)
            }
            _ => context.new_buffer(vm, kind, size),
        })
    }

    /// Makes a handle for the buffer that `make` gives. Returns it and the `mmap` offset.
    pub(crate) fn add(
        &self,
        context: &Context,
        mapping: Mapping,
        ipc: Option<IpcHandle>,
        make: impl FnOnce(&Arc<Vm>) -> Result<Arc<GemObject>>,
    ) -> Result<(u64, u64)> {
        self.add_as(context, None, mapping, ipc, make)
    }

    fn add_as(
        &self,
        context: &Context,
        handle: Option<u64>,
        mapping: Mapping,
        ipc: Option<IpcHandle>,
        make: impl FnOnce(&Arc<Vm>) -> Result<Arc<GemObject>>,
    ) -> Result<(u64, u64)> {
        context.gpu.memory.device.check_bound()?;
        let Acquired { vm, memory, .. } = context.acquired(ENODEV)?;
        let handle = self.handles.lock().next(context.name().id, handle)?;
        // This may take long, and other threads need not wait for it.
        let object = make(vm)?;
        let (offset, grant) = (object.mmap_offset(), memory.grant(&object)?);
        let allocation = Allocation {
            mapped: SmallVec::default(),
            object,
            mapping,
            ipc,
            signal_page: None,
            grant,
        };

        let mut handles = self.handles.lock();
        if handles.table.get(&handle).is_some() {
            return Err(reject!(
                EAGAIN,
                "handle {handle:#x} was taken during a restore"
            ));
        }
        handles.table.insert(handle, allocation)?;
        handles.count += 1;
        Ok((handle, offset))
    }

    /// Gives up a handle. The buffer lasts while the CPU has it mapped or others share it.
    pub(crate) fn free(&self, handle: u64) -> Result {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, EINVAL)?;
        if allocation.is_signal_page() {
            return Err(reject!(EPERM, "handle {handle:#x} is the signal page"));
        } else if !allocation.mapped.is_empty() {
            return Err(reject!(EBUSY, "handle {handle:#x} is still mapped"));
        }
        handles.count -= 1;
        let allocation = handles.table.remove(&handle);
        drop(handles);
        drop(allocation);
        Ok(())
    }

    /// Unmaps and frees every buffer.
    pub(super) fn clear(&self) {
        let mut handles = self.handles.lock();
        (handles.table, handles.count) = (Map::new(), 0);
    }

    /// Calls `visit` for each buffer, by rising handle.
    pub(crate) fn try_for_each(&self, mut visit: impl FnMut(u64, &Allocation) -> Result) -> Result {
        (self.handles.lock().table.iter()).try_for_each(|(&handle, found)| visit(handle, found))
    }

    /// Whether each buffer of the render nodes in `contexts` has one handle, and that one here.
    pub(crate) fn are_private(&self, contexts: &Contexts) -> bool {
        let handles = self.handles.lock();
        let is_own = |it: &Allocation| {
            it.ipc.is_none() && it.grant.is_some() && it.object.kind != Kind::Foreign
        };
        let files = contexts.iter().filter_map(|context| context.drm_file());
        handles
            .table
            .iter()
            .all(|(_, allocation)| is_own(allocation))
            && files
                .map(|file| file.count_private())
                .sum::<Option<usize>>()
                == Some(handles.count)
    }

    /// Checks that `handle` can be mapped or unmapped at all.
    pub(crate) fn check(&self, handle: u64) -> Result {
        self.handles.lock().get(handle, ENOMEM).map(drop)
    }

    /// Maps a buffer on a GPU, unless it is mapped there.
    pub(crate) fn map(&self, handle: u64, context: &Context) -> Result {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, ENOMEM)?;
        let vm = &context.acquired(ENODEV)?.vm;
        match allocation.mapping_on(vm) {
            Some(_) => Ok(()),
            None => allocation.map(vm),
        }
    }

    /// Unmaps a buffer from a GPU, whose TLB no longer has it when this returns.
    pub(crate) fn unmap(&self, handle: u64, context: &Context) -> Result {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, ENOMEM)?;
        let found = context
            .vm()
            .and_then(|vm| Some((vm, allocation.mapping_on(vm)?)));
        let Some((vm, mapped)) = found else {
            return Err(reject!(EINVAL, "handle {handle:#x} is not mapped there"));
        };
        mapped.check_not_held()?;
        (allocation.mapped).retain(|mapped| !mapped.is_in(vm));
        Ok(())
    }

    /// The buffer behind a handle, and whether the GPU may write it.
    pub(crate) fn object(&self, handle: u64) -> Result<(Arc<GemObject>, bool)> {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, EINVAL)?;
        Ok((allocation.object.clone(), allocation.mapping.access.write))
    }

    /// The name by which others can import a buffer, for as long as any handle made with it lasts.
    pub(crate) fn share(&self, context: &Context, handle: u64, tag: u32) -> Result<Secret> {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, EINVAL)?;
        let (object, access) = (allocation.object.clone(), allocation.mapping.access);
        if !Arc::ptr_eq(&object.device, &context.gpu.memory.device) {
            return Err(reject!(EINVAL, "gpu_id is not that of handle {handle:#x}"));
        } else if let Some(ipc) = &allocation.ipc {
            return Ok(ipc.secret);
        }
        let shared = IpcObject {
            object,
            access,
            tag,
        };
        Ok((allocation.ipc.insert(context.gpu.ipc.publish(shared)?)).secret)
    }

    /// The driver's view of the GTT buffer that holds the process's signal slots. While that lives,
    /// freeing the buffer gives `EPERM`.
    pub(crate) fn signal_page(&self, handle: u64, slots: usize) -> Result<SignalPage> {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, EINVAL)?;
        let object = &allocation.object;
        if object.kind != Kind::System || slots > object.size as usize / size_of::<u64>() {
            return Err(reject!(
                EINVAL,
                "handle {handle:#x} is not {slots} GTT slots"
            ));
        } else if allocation.is_signal_page() {
            return Err(reject!(EINVAL, "handle {handle:#x} is the signal page"));
        }
        let page = SignalPage::new(object)?;
        allocation.signal_page = Some(page.in_use.clone());
        Ok(page)
    }
}
