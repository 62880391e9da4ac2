// SPDX-License-Identifier: GPL-2.0

//! The ioctls that make, share and map GEM objects.

use kernel::{
    fs::file::flags::{O_CLOEXEC, O_RDWR},
    prelude::*,
    sync::Arc,
};
use zerocopy::{FromZeros, IntoBytes};

use super::file::{File, Handle};
use crate::{
    abi::*,
    log::reject,
    logic::{
        pagetable::Access,
        va::{self, PAGE_SIZE},
    },
    mm::{GemObject, Kind, Vm, VmBo},
    process::{registry, Process},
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

/// Runs `action` on the caller's process, if it has opened `/dev/kfd`.
fn with_process(action: impl FnOnce(&Process) -> Result) -> Result {
    let task = current!();
    let mm = task.mm().ok_or(EINVAL)?;
    let local = registry::get()?.find(mm);
    let process = local
        .as_ref()
        .and_then(|local| local.get(mm)?.process.as_ref());
    process.map_or(Ok(()), |process| action(process))
}

fn vm(file: &File) -> Result<&Arc<Vm>> {
    file.memory.check_caller()?;
    (file.memory.vm.as_ref()).ok_or_else(|| reject!(ENODEV, "ACQUIRE_VM must come first"))
}

/// The argument is a union, whose first word is the handle on the way out.
///
/// `alignment` is that of physical memory, which no client can see.
pub(super) fn create(file: &File, args: &mut drm_amdgpu_gem_create_in) -> Result {
    file.memory.check_caller()?;
    file.gpu.memory.device.check_bound()?;
    let (domains, flags) = (args.domains, args.domain_flags);
    if flags & !u64::from(CREATION_FLAGS) != 0 {
        return Err(reject!(EINVAL, "domain_flags {flags:#x} are not supported"));
    }
    let size = args.bo_size.checked_next_multiple_of(PAGE_SIZE);
    let size = size
        .filter(|&size| size != 0)
        .ok_or_else(|| reject!(EINVAL, "bo_size {} is not possible", args.bo_size))?;
    const EITHER: u32 = AMDGPU_GEM_DOMAIN_VRAM | AMDGPU_GEM_DOMAIN_GTT;
    let kind = match u32::try_from(domains) {
        Ok(AMDGPU_GEM_DOMAIN_VRAM | EITHER) => {
            with_process(|process| process.context_on(&file.gpu).ok_or(ENODEV)?.activate())?;
            let public = flags & u64::from(AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED) != 0;
            Kind::Vram { public }
        }
        Ok(AMDGPU_GEM_DOMAIN_GTT) => Kind::System,
        _ => return Err(reject!(EINVAL, "domains {domains:#x} are not supported")),
    };
    let object = GemObject::new(&file.gpu.memory, vm(file)?, kind, size)?;
    let handle = file.handles()?.open(&file.memory, object)?;
    *args = drm_amdgpu_gem_create_in {
        bo_size: handle.into(),
        ..FromZeros::new_zeroed()
    };
    Ok(())
}

pub(super) fn metadata(file: &File, args: &mut drm_amdgpu_gem_metadata) -> Result {
    let buffer = file.handles()?.get(args.handle)?.object.clone();
    match args.op {
        AMDGPU_GEM_METADATA_OP_GET_METADATA => args.data = buffer.metadata(),
        AMDGPU_GEM_METADATA_OP_SET_METADATA => {
            let mut kept = args.data;
            let size = kept.data_size_bytes as usize;
            // Importers see nothing that lay beyond the size.
            let beyond = kept.data.as_mut_bytes().get_mut(size..);
            beyond
                .ok_or_else(|| reject!(EINVAL, "data_size_bytes {size} is too large"))?
                .fill(0);
            buffer.set_metadata(kept)?;
        }
        op => return Err(reject!(EINVAL, "op {op} is neither get nor set")),
    }
    Ok(())
}

pub(super) fn import(file: &File, args: &mut drm_prime_handle) -> Result {
    file.memory.check_caller()?;
    let object = GemObject::import(args.fd as u32)?;
    with_process(|process| process.depend_on(&object))?;
    args.handle = file.handles()?.open(&file.memory, object)?;
    Ok(())
}

pub(super) fn export(file: &File, args: &mut drm_prime_handle) -> Result {
    if args.flags & !(O_CLOEXEC | O_RDWR) != 0 {
        return Err(reject!(EINVAL, "flags {:#x} are not supported", args.flags));
    }
    let buffer = file.handles()?.get(args.handle)?.object.clone();
    args.fd = buffer.export(args.flags & O_RDWR != 0, args.flags & O_CLOEXEC != 0)? as i32;
    Ok(())
}

pub(super) fn close(file: &File, args: &mut drm_gem_close) -> Result {
    file.handles()?.close(args.handle)
}

/// The argument is a union: the handle in its low half on the way in, the offset on the way out.
pub(super) fn mmap_offset(file: &File, args: &mut u64) -> Result {
    let mut handles = file.handles()?;
    let Handle { object, grant, .. } = handles.get(*args as u32)?;
    if grant.is_none() {
        return Err(reject!(EPERM, "handle needs its own GPU's render node"));
    }
    *args = object.mmap_offset();
    with_process(|process| process.depend_on(object))
}

pub(super) fn change_mapping(file: &File, args: &mut drm_amdgpu_gem_va) -> Result {
    if args.flags & !MAPPING_FLAGS != 0 {
        return Err(reject!(EINVAL, "flags {:#x} are not supported", args.flags));
    }
    if args.vm_timeline_syncobj_out != 0 || args.num_syncobj_handles != 0 {
        return Err(reject!(EINVAL, "sync objects are not supported"));
    }
    let (address, size, offset) = (args.va_address, args.map_size, args.offset_in_bo);
    let range = || {
        va::pages_within(va::USER_ADDRESSES, address, size).ok_or_else(|| {
            reject!(
                EINVAL,
                "va_address {address:#x} is unaligned or out of range"
            )
        })
    };
    if args.operation == AMDGPU_VA_OP_CLEAR {
        return vm(file)?.clear(range()?);
    }
    let mut handles = file.handles()?;
    let Handle { mapped, object, .. } = handles.get(args.handle)?;
    match args.operation {
        AMDGPU_VA_OP_MAP | AMDGPU_VA_OP_REPLACE => {
            let access = Access {
                read: args.flags & AMDGPU_VM_PAGE_READABLE != 0,
                write: args.flags & AMDGPU_VM_PAGE_WRITEABLE != 0,
                execute: args.flags & AMDGPU_VM_PAGE_EXECUTABLE != 0,
                uncached: false,
            };
            let (vm, range) = (vm(file)?, range()?);
            va::pages_within(0..object.size, offset, size).ok_or_else(|| {
                reject!(
                    EINVAL,
                    "offset_in_bo and map_size are not pages of the buffer"
                )
            })?;
            with_process(|process| process.depend_on(object))?;
            if args.operation == AMDGPU_VA_OP_REPLACE {
                vm.clear(range.clone())?;
            }
            if let Some(mapped) = mapped {
                return mapped.map(range, offset, access);
            }
            let first = VmBo::new(vm, object)?;
            first
                .map(range, offset, access)
                .map(|()| *mapped = Some(first))
        }
        AMDGPU_VA_OP_UNMAP => match mapped
            .as_ref()
            .map_or(Err(ENOENT), |mapped| mapped.unmap(address))
        {
            Err(ENOENT) => Err(reject!(
                ENOENT,
                "va_address {address:#x} is not where the buffer is mapped"
            )),
            any_left => any_left.map(|any_left| drop(mapped.take_if(|_| !any_left))),
        },
        operation => Err(reject!(EINVAL, "operation {operation} is not supported")),
    }
}
