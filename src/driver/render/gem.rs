// SPDX-License-Identifier: GPL-2.0

//! A file's GEM handles, each of which is a buffer that it has made or imported.

use kernel::{
    fs::file::flags::{O_CLOEXEC, O_RDWR},
    prelude::*,
    sync::{Arc, MutexGuard},
};
use zerocopy::{FromZeros, IntoBytes};

use super::File;
use crate::{
    abi::*,
    collections::Map,
    driver::{
        log::reject,
        memory::{Buffer, Grant, Mapped, Portal},
    },
    logic::{pagetable::Access, va::PAGE_SIZE},
};

/// What `GEM_VA` may ask for. Caching is the driver's choice, and nothing is ever delayed.
const MAPPING_FLAGS: u32 = AMDGPU_VM_DELAY_UPDATE
    | AMDGPU_VM_PAGE_READABLE
    | AMDGPU_VM_PAGE_WRITEABLE
    | AMDGPU_VM_PAGE_EXECUTABLE
    | AMDGPU_VM_MTYPE_MASK;

/// What `GEM_CREATE` may ask for. Every buffer is cleared, and placing it is the driver's choice.
const CREATION_FLAGS: u32 = AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED
    | AMDGPU_GEM_CREATE_NO_CPU_ACCESS
    | AMDGPU_GEM_CREATE_CPU_GTT_USWC
    | AMDGPU_GEM_CREATE_VRAM_CLEARED
    | AMDGPU_GEM_CREATE_EXPLICIT_SYNC;

/// What a handle stands for. Closing it unmaps it from the GPU.
struct Object {
    mappings: Map<u64, Mapped>,
    buffer: Arc<Buffer>,
    grant: Option<Grant>,
}

/// The handles of one file. A buffer has at most one, which libdrm relies on.
pub(super) struct Handles {
    objects: Map<u32, Object>,
    by_buffer: Map<u64, u32>,
    last: u32,
}

impl Handles {
    pub(super) fn new() -> Self {
        Self {
            objects: Map::new(),
            by_buffer: Map::new(),
            last: 0,
        }
    }

    fn get(&mut self, handle: u32) -> Result<&mut Object> {
        self.objects
            .get_mut(&handle)
            .ok_or_else(|| reject!(ENOENT, "handle {} names no buffer", handle))
    }

    /// The handle of a buffer, which is new unless the file has one for it.
    fn open(&mut self, portal: &Arc<Portal>, buffer: Arc<Buffer>) -> Result<u32> {
        let id = buffer.id;
        if let Some(&handle) = self.by_buffer.get(&id) {
            return Ok(handle);
        }
        let handle = self.unused();
        let object = Object {
            mappings: Map::new(),
            grant: portal.grant(&buffer)?,
            buffer,
        };
        self.objects.insert(handle, object)?;
        self.by_buffer
            .insert(id, handle)
            .inspect_err(|_| drop(self.objects.remove(&handle)))?;
        Ok(handle)
    }

    fn unused(&mut self) -> u32 {
        loop {
            self.last = self.last.checked_add(1).unwrap_or(1);
            if self.objects.get(&self.last).is_none() {
                return self.last;
            }
        }
    }
}

impl File {
    fn own_handles(&self) -> Result<MutexGuard<'_, Handles>> {
        self.portal.check_caller()?;
        Ok(self.handles.lock())
    }
}

/// The argument is a union, whose first word is the handle on the way out.
///
/// `alignment` is that of physical memory, which no client can see.
pub(super) fn create(file: &File, args: &mut drm_amdgpu_gem_create_in) -> Result {
    file.portal.check_caller()?;
    drop(file.portal.device.hardware.enter()?);
    if args.domain_flags & !u64::from(CREATION_FLAGS) != 0 {
        return Err(reject!(
            EINVAL,
            "domain_flags {:#x} are not supported",
            args.domain_flags
        ));
    }
    let size = args.bo_size.checked_next_multiple_of(PAGE_SIZE);
    let size = size
        .filter(|&size| size != 0)
        .ok_or_else(|| reject!(EINVAL, "bo_size {} is not possible", args.bo_size))?;
    const EITHER: u32 = AMDGPU_GEM_DOMAIN_VRAM | AMDGPU_GEM_DOMAIN_GTT;
    let buffer = match u32::try_from(args.domains) {
        Ok(AMDGPU_GEM_DOMAIN_VRAM | EITHER) => {
            let public = args.domain_flags & u64::from(AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED) != 0;
            file.portal.allocate_vram(size, public)
        }
        Ok(AMDGPU_GEM_DOMAIN_GTT) => file.portal.allocate_system(size),
        _ => Err(reject!(
            EINVAL,
            "domains {:#x} are neither VRAM nor GTT",
            args.domains
        )),
    }?;
    let handle = file.handles.lock().open(&file.portal, buffer)?;
    *args = drm_amdgpu_gem_create_in {
        bo_size: handle.into(),
        ..FromZeros::new_zeroed()
    };
    Ok(())
}

pub(super) fn metadata(file: &File, args: &mut drm_amdgpu_gem_metadata) -> Result {
    let buffer = file.own_handles()?.get(args.handle)?.buffer.clone();
    match args.op {
        AMDGPU_GEM_METADATA_OP_GET_METADATA => args.data = buffer.metadata(),
        AMDGPU_GEM_METADATA_OP_SET_METADATA => {
            let mut kept = args.data;
            let size = kept.data_size_bytes as usize;
            // Importers see nothing that lay beyond the size.
            let beyond = kept.data.as_mut_bytes().get_mut(size..);
            beyond
                .ok_or_else(|| reject!(EINVAL, "data_size_bytes {} is too large", size))?
                .fill(0);
            buffer.set_metadata(kept)?;
        }
        op => return Err(reject!(EINVAL, "op {} is neither get nor set", op)),
    }
    Ok(())
}

pub(super) fn import(file: &File, args: &mut drm_prime_handle) -> Result {
    let mut handles = file.own_handles()?;
    args.handle = handles.open(&file.portal, Buffer::import(args.fd as u32)?)?;
    Ok(())
}

pub(super) fn export(file: &File, args: &mut drm_prime_handle) -> Result {
    if args.flags & !(O_CLOEXEC | O_RDWR) != 0 {
        return Err(reject!(
            EINVAL,
            "flags {:#x} are not DRM_CLOEXEC or DRM_RDWR",
            args.flags
        ));
    }
    let buffer = file.own_handles()?.get(args.handle)?.buffer.clone();
    args.fd = buffer.export(args.flags & O_RDWR != 0, args.flags & O_CLOEXEC != 0)? as i32;
    Ok(())
}

pub(super) fn close(file: &File, args: &mut drm_gem_close) -> Result {
    let mut handles = file.own_handles()?;
    let id = handles.get(args.handle).map_err(|_| EINVAL)?.buffer.id;
    handles.by_buffer.remove(&id);
    handles.objects.remove(&args.handle);
    Ok(())
}

/// The argument is a union: the handle in its low half on the way in, the offset on the way out.
pub(super) fn mmap_offset(file: &File, args: &mut u64) -> Result {
    let mut handles = file.own_handles()?;
    let object = handles.get(*args as u32)?;
    if object.grant.is_none() {
        return Err(reject!(
            EPERM,
            "handle is another GPU's buffer; map it through that GPU's node"
        ));
    }
    *args = object.buffer.mmap_offset();
    Ok(())
}

pub(super) fn change_mapping(file: &File, args: &mut drm_amdgpu_gem_va) -> Result {
    if args.flags & !MAPPING_FLAGS != 0 {
        return Err(reject!(EINVAL, "flags {:#x} are not supported", args.flags));
    }
    if args.vm_timeline_syncobj_out != 0 || args.num_syncobj_handles != 0 {
        return Err(reject!(EINVAL, "sync objects are not supported"));
    }
    let mut handles = file.own_handles()?;
    let Object {
        mappings, buffer, ..
    } = handles.get(args.handle)?;
    let address = args.va_address;
    match args.operation {
        AMDGPU_VA_OP_MAP => {
            let access = Access {
                read: args.flags & AMDGPU_VM_PAGE_READABLE != 0,
                write: args.flags & AMDGPU_VM_PAGE_WRITEABLE != 0,
                execute: args.flags & AMDGPU_VM_PAGE_EXECUTABLE != 0,
                uncached: false,
            };
            let mapped =
                file.portal
                    .map(buffer, address, args.offset_in_bo, args.map_size, access)?;
            Ok(mappings.insert(address, mapped)?)
        }
        AMDGPU_VA_OP_UNMAP => match mappings.get(&address).map(Mapped::is_held) {
            None => Err(reject!(
                ENOENT,
                "va_address {:#x} is not where the buffer is mapped",
                address
            )),
            Some(true) => Err(reject!(
                EBUSY,
                "va_address {:#x} is in use by a queue",
                address
            )),
            Some(false) => {
                mappings.remove(&address);
                Ok(())
            }
        },
        operation => Err(reject!(EINVAL, "operation {} is not supported", operation)),
    }
}
