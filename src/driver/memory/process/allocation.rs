// SPDX-License-Identifier: GPL-2.0

//! A process's handles: allocating, mapping, sharing and freeing.

use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
};

use super::{Presence, ProcessMemory};
use crate::{
    collections::Map,
    driver::{
        log::reject,
        memory::{
            footprint::Registered,
            share::{Offer, Secret, Share},
            userptr, Buffer, Grant, Kind, Mapped, SignalPage,
        },
    },
    logic::{
        pagetable::Access,
        va::{self, PAGE_SIZE},
    },
    sys::{cgroup::GFP_CHARGED, task},
};

/// The most handles that one process may have.
const MAX_HANDLES: usize = 1 << 20;

/// How a buffer appears on each GPU that it is mapped on.
#[derive(Clone, Copy)]
pub(crate) struct Placing {
    /// Zero for a buffer that is only ever mapped through the render node.
    pub(crate) address: u64,
    pub(crate) access: Access,
    /// It appears a second time right after itself, so that a ring needs no wrapping.
    pub(crate) twice: bool,
}

/// A buffer to allocate.
pub(crate) struct Request {
    pub(crate) kind: Kind,
    /// In bytes, whole pages, and not zero.
    pub(crate) size: u64,
    pub(crate) placing: Placing,
}

/// What a handle stands for. The mappings go first.
pub(super) struct Allocation {
    pub(super) mappings: KVec<Mapped>,
    pub(super) buffer: Arc<Buffer>,
    placing: Placing,
    share: Option<Share>,
    signal_page: Option<Arc<AtomicFlag>>,
    _grant: Option<Grant>,
    _registered: Option<Registered>,
}

/// A process's allocations.
pub(super) struct Handles {
    pub(super) allocations: Map<u64, Allocation>,
    /// Mapped user ranges with addresses that have no memory behind them.
    pub(super) with_holes: Map<u64, ()>,
    count: usize,
    last_index: u32,
}

impl Handles {
    pub(super) fn new() -> Self {
        Self {
            allocations: Map::new(),
            with_holes: Map::new(),
            count: 0,
            last_index: 0,
        }
    }

    /// An unused handle. They go round, so that a stale one does not soon name another buffer.
    fn next(&mut self, gpu_id: u32) -> Result<u64> {
        if self.count >= MAX_HANDLES {
            return Err(reject!(ENOMEM, "has {} buffers already", MAX_HANDLES));
        }
        loop {
            self.last_index = self.last_index.wrapping_add(1);
            let handle = (u64::from(gpu_id) << 32) | u64::from(self.last_index);
            if self.allocations.get(&handle).is_none() {
                return Ok(handle);
            }
        }
    }

    fn get(&mut self, handle: u64, error: Error) -> Result<&mut Allocation> {
        let allocation = self.allocations.get_mut(&handle);
        allocation.ok_or_else(|| reject!(error, "handle {:#x} names no buffer", handle))
    }
}

/// The GPU that a handle was made on.
fn gpu_of(handle: u64) -> u32 {
    (handle >> 32) as u32
}

impl ProcessMemory {
    /// Allocates a buffer. Returns its handle and its `mmap` offset.
    pub(crate) fn allocate(&self, gpu_id: u32, request: Request) -> Result<(u64, u64)> {
        let Request {
            kind,
            size,
            placing,
        } = request;
        let gpu = self.gpu(gpu_id)?;
        let (space, device) = (&gpu.space, &gpu.space.device);
        self.add(gpu, placing, None, |handle| match kind {
            Kind::Vram { public } => Buffer::vram(device, &space.account, size, public),
            Kind::System => Buffer::system(device, size),
            Kind::Doorbells => Buffer::doorbells(device, &space.client),
            Kind::FlushPage => Buffer::flush_page(device),
            Kind::User(_) if size > userptr::limit() => {
                Err(reject!(ENOMEM, "size {} is more than RAM can hold", size))
            }
            Kind::User(start) if start == 0 || start % PAGE_SIZE != 0 => Err(reject!(
                EINVAL,
                "mmap_offset {:#x} is not the address of a page",
                start
            )),
            Kind::User(start) if !task::is_user_range(start, size as usize) => Err(reject!(
                EFAULT,
                "mmap_offset {:#x} is not a user address",
                start
            )),
            Kind::User(start) => {
                let range = self
                    .tracker
                    .watch(handle, start, size, placing.access.write)?;
                Buffer::user(device, range, size).map_err(|error| {
                    reject!(
                        error,
                        "mmap_offset {:#x}: no usable memory ({:?})",
                        start,
                        error
                    )
                })
            }
        })
    }

    /// Makes a handle for a buffer that exists.
    pub(crate) fn import(
        &self,
        gpu_id: u32,
        placing: Placing,
        buffer: impl FnOnce() -> Result<Arc<Buffer>>,
    ) -> Result<u64> {
        Ok(self.add(self.gpu(gpu_id)?, placing, None, |_| buffer())?.0)
    }

    fn add(
        &self,
        gpu: &Presence,
        placing: Placing,
        share: Option<Share>,
        make: impl FnOnce(u64) -> Result<Arc<Buffer>>,
    ) -> Result<(u64, u64)> {
        drop(gpu.space.device.hardware.enter()?);
        let portal = gpu.acquired()?.portal;
        let handle = self.handles.lock().next(gpu.space.device.gpu_id)?;
        // This may take long, and other threads need not wait for it.
        let buffer = make(handle)?;
        let offset = buffer.mmap_offset();
        let grant = portal.grant(&buffer)?;
        let allocation = Allocation {
            mappings: KVec::new(),
            _registered: Registered::new(portal, &buffer),
            buffer,
            placing,
            share,
            signal_page: None,
            _grant: grant,
        };

        let mut handles = self.handles.lock();
        handles.allocations.insert(handle, allocation)?;
        handles.count += 1;
        Ok((handle, offset))
    }

    /// Gives up a handle. The buffer lasts while the CPU has it mapped or others share it.
    pub(crate) fn free(&self, handle: u64) -> Result {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, EINVAL)?;
        if allocation
            .signal_page
            .as_ref()
            .is_some_and(|in_use| in_use.load(Relaxed))
        {
            return Err(reject!(EPERM, "handle {:#x} is the signal page", handle));
        }
        if !allocation.mappings.is_empty() {
            return Err(reject!(EBUSY, "handle {:#x} is still mapped", handle));
        }
        handles.count -= 1;
        let allocation = handles.allocations.remove(&handle);
        drop(handles);
        drop(allocation);
        Ok(())
    }

    /// Checks that `handle` can be mapped or unmapped at all.
    pub(crate) fn check_handle(&self, handle: u64) -> Result {
        self.gpu(gpu_of(handle))?;
        self.handles.lock().get(handle, ENOMEM).map(drop)
    }

    /// Maps a buffer on a GPU, unless it is mapped there.
    pub(crate) fn map(&self, handle: u64, gpu_id: u32) -> Result {
        let gpu = self.gpu(gpu_id)?;
        gpu.acquired()?;
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, ENOMEM)?;
        if allocation.mappings.iter().any(|mapped| gpu.has(mapped)) {
            return Ok(());
        }
        // From here on the notifier stops the queues, so the pages seen next are safe to map.
        allocation.buffer.set_in_use(true);
        let result = allocation
            .buffer
            .refresh()
            .and_then(|missing| allocation.map(gpu).map(|()| missing));
        allocation
            .buffer
            .set_in_use(!allocation.mappings.is_empty());
        if result? != 0 {
            self.tracker.note(handle);
        }
        Ok(())
    }

    /// Unmaps a buffer from a GPU, whose TLB no longer has it when this returns.
    pub(crate) fn unmap(&self, handle: u64, gpu_id: u32) -> Result {
        let gpu = self.gpu(gpu_id)?;
        let mut handles = self.handles.lock();
        let Allocation {
            mappings, buffer, ..
        } = handles.get(handle, ENOMEM)?;
        if !mappings.iter().any(|mapped| gpu.has(mapped)) {
            return Err(reject!(
                EINVAL,
                "handle {:#x} is not mapped on GPU {}",
                handle,
                gpu_id
            ));
        }
        if mappings
            .iter()
            .any(|mapped| gpu.has(mapped) && mapped.is_held())
        {
            return Err(reject!(EBUSY, "handle {:#x} is in use by a queue", handle));
        }
        mappings.retain(|mapped| !gpu.has(mapped));
        buffer.set_in_use(!mappings.is_empty());
        Ok(())
    }

    /// The buffer behind a handle, and whether the GPU may write it.
    pub(crate) fn buffer(&self, handle: u64) -> Result<(Arc<Buffer>, bool)> {
        let mut handles = self.handles.lock();
        let allocation = handles.get(handle, EINVAL)?;
        Ok((allocation.buffer.clone(), allocation.placing.access.write))
    }

    /// The name by which others can import a buffer, for as long as any handle made with it lasts.
    pub(crate) fn share(&self, gpu_id: u32, handle: u64, tag: u32) -> Result<Secret> {
        let mut handles = self.handles.lock();
        let Allocation {
            buffer,
            placing,
            share,
            ..
        } = handles.get(handle, EINVAL)?;
        if buffer.device.gpu_id != gpu_id {
            return Err(reject!(
                EINVAL,
                "gpu_id {} is not the GPU of handle {:#x}",
                gpu_id,
                handle
            ));
        }
        let share = match share {
            Some(share) => share,
            None => share.insert(Share::publish(Offer {
                buffer: buffer.clone(),
                access: placing.access,
                tag,
            })?),
        };
        Ok(share.secret)
    }

    /// Makes a handle for a named buffer. Returns it, its `mmap` offset and the exporter's tag.
    pub(crate) fn import_shared(
        &self,
        gpu_id: u32,
        secret: Secret,
        address: u64,
    ) -> Result<(u64, u64, u32)> {
        let gpu = self.gpu(gpu_id)?;
        let (
            share,
            Offer {
                buffer,
                access,
                tag,
            },
        ) = Share::look_up(&gpu.space.device, secret)?;
        let placing = Placing {
            address,
            access,
            twice: false,
        };
        let (handle, offset) = self.add(gpu, placing, Some(share), |_| Ok(buffer))?;
        Ok((handle, offset, tag))
    }

    /// The driver's view of the GTT buffer that holds the process's signal slots.
    pub(crate) fn signal_page(&self, handle: u64, slots: usize) -> Result<SignalPage> {
        let mut handles = self.handles.lock();
        let Allocation {
            buffer,
            signal_page,
            ..
        } = handles.get(handle, EINVAL)?;
        if buffer.kind != Kind::System || slots > buffer.size as usize / size_of::<u64>() {
            return Err(reject!(
                EINVAL,
                "handle {:#x} is not a GTT buffer of {} slots",
                handle,
                slots
            ));
        }
        if signal_page
            .as_ref()
            .is_some_and(|in_use| in_use.load(Relaxed))
        {
            return Err(reject!(
                EINVAL,
                "handle {:#x} is the signal page already",
                handle
            ));
        }
        let in_use = Arc::new(AtomicFlag::new(true), GFP_CHARGED)?;
        *signal_page = Some(in_use.clone());
        let storage = buffer.layout.lock().storage.clone();
        Ok(SignalPage { storage, in_use })
    }
}

impl Presence {
    fn has(&self, mapped: &Mapped) -> bool {
        Arc::ptr_eq(&mapped.0.space, &self.space)
    }
}

impl Allocation {
    /// Maps the buffer on a GPU that does not have it, wholly or not at all.
    fn map(&mut self, gpu: &Presence) -> Result {
        let Placing {
            address,
            access,
            twice,
        } = self.placing;
        let size = self.buffer.size;
        let map_at = |start| {
            let range = va::pages_within(va::USER_ADDRESSES, start, size).ok_or_else(|| {
                reject!(EINVAL, "va_addr {:#x} is unaligned or out of range", start)
            })?;
            Mapped::new(&gpu.space, &self.buffer, range, 0, access)
        };
        self.mappings.reserve(1 + usize::from(twice), GFP_CHARGED)?;
        let first = map_at(address)?;
        let second = twice.then(|| map_at(address + size)).transpose()?;
        for mapped in [Some(first), second].into_iter().flatten() {
            self.mappings.push_within_capacity(mapped)?;
        }
        Ok(())
    }
}
