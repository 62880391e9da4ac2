// SPDX-License-Identifier: GPL-2.0

//! What one open file of a render node gives access to.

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

use super::{buffer::Contents, space::AddressSpace, Buffer, DeviceMemory, Mapped};
use crate::{
    collections::Map,
    driver::log::reject,
    logic::{pagetable::Access, va},
    sys::{cgroup::GFP_CHARGED, mmap},
};

/// The buffers that a file can map for the CPU, and the address space it was acquired for.
#[pin_data]
pub(crate) struct Portal {
    pub(crate) device: Arc<DeviceMemory>,
    pub(super) space: SetOnce<Arc<AddressSpace>>,
    /// The bytes of USERPTR buffers, which need no grant.
    pub(super) user_bytes: Atomic<u64>,
    /// By `mmap` offset, each with the number of its grants.
    #[pin]
    pub(super) buffers: Mutex<Map<u64, (Arc<Buffer>, usize)>>,
}

impl Portal {
    pub(crate) fn new(device: &Arc<DeviceMemory>) -> Result<Arc<Self>> {
        let portal = pin_init!(Self {
            device: device.clone(),
            space: SetOnce::new(),
            user_bytes: Atomic::new(0),
            buffers <- new_mutex!(Map::new()),
        });
        Arc::pin_init(portal, GFP_CHARGED)
    }

    /// Ties the file to a process for good.
    pub(super) fn acquire(&self, space: &Arc<AddressSpace>) -> Result {
        if !Arc::ptr_eq(&self.device, &space.device) {
            return Err(reject!(EINVAL, "drm_fd is the render node of another GPU"));
        }
        if !self.space.populate(space.clone()) {
            return Err(reject!(EINVAL, "drm_fd was acquired by another process"));
        }
        Ok(())
    }

    /// Fails with `EACCES` if the file belongs to a process other than the caller, as after a fork.
    pub(crate) fn check_caller(&self) -> Result {
        let Some(space) = self.space.as_ref() else {
            return Ok(());
        };
        if current!()
            .mm()
            .is_some_and(|mm| ptr::eq::<Mm>(&**mm, &*space.account.mm))
        {
            return Ok(());
        }
        Err(reject!(
            EACCES,
            "the render node was acquired by another process"
        ))
    }

    fn space(&self) -> Result<&Arc<AddressSpace>> {
        let space = self.space.as_ref();
        space.ok_or_else(|| reject!(ENODEV, "ACQUIRE_VM must come first"))
    }

    /// Allocates zeroed VRAM, which the file's process pays for.
    pub(crate) fn allocate_vram(&self, size: u64, public: bool) -> Result<Arc<Buffer>> {
        Buffer::vram(&self.device, &self.space()?.account, size, public)
    }

    /// Allocates zeroed system memory.
    pub(crate) fn allocate_system(&self, size: u64) -> Result<Arc<Buffer>> {
        Buffer::system(&self.space()?.device, size)
    }

    /// Lets the file map a buffer of its own GPU for the CPU while the result lives.
    pub(crate) fn grant(self: &Arc<Self>, buffer: &Arc<Buffer>) -> Result<Option<Grant>> {
        if !Arc::ptr_eq(&self.device, &buffer.device) || buffer.user_range().is_some() {
            return Ok(None);
        }
        let offset = buffer.mmap_offset();
        let mut buffers = self.buffers.lock();
        match buffers.get_mut(&offset) {
            Some((granted, count)) if Arc::ptr_eq(granted, buffer) => *count += 1,
            // Offsets repeat only after an exbibyte has been allocated.
            Some(_) => return Err(EAGAIN),
            None => {
                buffers.insert(offset, (buffer.clone(), 1))?;
                buffer.files.add(1, Relaxed);
            }
        }
        Ok(Some(Grant {
            portal: self.clone(),
            offset,
        }))
    }

    /// Serves `mmap` on the file.
    pub(crate) fn mmap(&self, vma: &VmaNew) -> Result {
        self.check_caller()?;
        let offset = mmap::offset(vma);
        let buffer = self
            .buffers
            .lock()
            .get(&offset)
            .map(|(buffer, _)| buffer.clone());
        let Some(buffer) = buffer else {
            let error = if Contents::was_issued(offset) {
                EACCES
            } else {
                EINVAL
            };
            return Err(reject!(
                error,
                "mmap offset {:#x} names no buffer of this file",
                offset
            ));
        };
        buffer.mmap(vma)
    }

    /// Maps `size` bytes of a buffer, from `offset` on, in the file's address space.
    pub(crate) fn map(
        &self,
        buffer: &Arc<Buffer>,
        address: u64,
        offset: u64,
        size: u64,
        access: Access,
    ) -> Result<Mapped> {
        let space = self.space()?;
        va::pages_within(0..buffer.size, offset, size).ok_or_else(|| {
            reject!(
                EINVAL,
                "offset_in_bo and map_size are not pages of the buffer"
            )
        })?;
        let range = va::pages_within(va::USER_ADDRESSES, address, size).ok_or_else(|| {
            reject!(
                EINVAL,
                "va_address {:#x} is unaligned or out of range",
                address
            )
        })?;
        Mapped::new(space, buffer, range, offset, access)
    }
}

/// A file's right to map one buffer. Mappings that exist outlive it.
pub(crate) struct Grant {
    portal: Arc<Portal>,
    offset: u64,
}

impl Drop for Grant {
    fn drop(&mut self) {
        let mut buffers = self.portal.buffers.lock();
        match buffers.get_mut(&self.offset) {
            Some((_, count)) if *count > 1 => *count -= 1,
            _ => {
                if let Some((buffer, _)) = buffers.remove(&self.offset) {
                    buffer.files.fetch_sub(1, Relaxed);
                }
            }
        }
    }
}
