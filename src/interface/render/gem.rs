// SPDX-License-Identifier: GPL-2.0

//! The ioctls that make, describe, share and close GEM objects.

use kernel::{
    fs::file::flags::{O_CLOEXEC, O_RDWR},
    prelude::*,
};
use zerocopy::IntoBytes;

use super::file::{File, Handle, Handles};
use crate::{
    abi::*,
    interface::ioctl::{reply, write_field},
    log::reject,
    logic::va::PAGE_SIZE,
    mm::{GemObject, Kind, UserMemory, UserRequest},
    process::{registry, Process},
    submit::FenceSet,
    sys::{cgroup::GFP_CHARGED, fence::Deadline, mirror::Holes, task, walk::Walk},
};

/// What `GEM_CREATE` may ask for. Every buffer is cleared before and after use, and placing and
/// caching it are the driver's choice.
const CREATION_FLAGS: u32 = AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED
    | AMDGPU_GEM_CREATE_NO_CPU_ACCESS
    | AMDGPU_GEM_CREATE_CPU_GTT_USWC
    | AMDGPU_GEM_CREATE_VRAM_CLEARED
    | AMDGPU_GEM_CREATE_VM_ALWAYS_VALID
    | AMDGPU_GEM_CREATE_EXPLICIT_SYNC
    | AMDGPU_GEM_CREATE_VRAM_WIPE_ON_RELEASE
    | AMDGPU_GEM_CREATE_DISCARDABLE
    | AMDGPU_GEM_CREATE_COHERENT
    | AMDGPU_GEM_CREATE_UNCACHED
    | AMDGPU_GEM_CREATE_EXT_COHERENT;

const DOMAINS: u32 = AMDGPU_GEM_DOMAIN_CPU | AMDGPU_GEM_DOMAIN_GTT | AMDGPU_GEM_DOMAIN_VRAM;

const USERPTR_FLAGS: u32 = AMDGPU_GEM_USERPTR_READONLY
    | AMDGPU_GEM_USERPTR_ANONONLY
    | AMDGPU_GEM_USERPTR_VALIDATE
    | AMDGPU_GEM_USERPTR_REGISTER;

/// Runs `action` on the caller's process, if it has opened `/dev/kfd`.
pub(super) fn with_process(action: impl FnOnce(&Process) -> Result) -> Result {
    let task = current!();
    let mm = task.mm().ok_or(EINVAL)?;
    let local = registry::get()?.find(mm);
    let process = local
        .as_ref()
        .and_then(|local| local.get(mm)?.process.as_ref());
    process.map_or(Ok(()), |process| action(process))
}

/// `alignment` is that of physical memory, which no client can see.
pub(super) fn create(file: &File, args: &mut drm_amdgpu_gem_create_in) -> Result {
    file.memory.check_caller()?;
    file.gpu.memory.device.check_bound()?;
    let (domains, flags) = (args.domains, args.domain_flags);
    if flags & !u64::from(CREATION_FLAGS) != 0 {
        return Err(reject!(EINVAL, "domain_flags {flags:#x} are not supported"));
    } else if domains == 0 || domains & !u64::from(DOMAINS) != 0 {
        return Err(reject!(EINVAL, "domains {domains:#x} are not supported"));
    }
    let size = args.bo_size.checked_next_multiple_of(PAGE_SIZE);
    let size = size
        .filter(|&size| size != 0)
        .ok_or_else(|| reject!(EINVAL, "bo_size {} is not possible", args.bo_size))?;
    let mut kind = Kind::System;
    if domains & u64::from(AMDGPU_GEM_DOMAIN_VRAM) != 0 {
        with_process(|process| {
            process
                .context_on(&file.gpu)
                .map_or(Ok(()), |own| own.activate())
        })?;
        let public = flags & u64::from(AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED) != 0;
        kind = Kind::Vram {
            public,
            contiguous: false,
        };
    }
    let object = GemObject::new(&file.gpu.memory, file.memory.vm()?, kind, size)?;
    object.creation.populate(drm_amdgpu_gem_create_in {
        bo_size: size,
        alignment: args
            .alignment
            .checked_next_multiple_of(PAGE_SIZE)
            .unwrap_or(0),
        domains,
        domain_flags: flags | u64::from(AMDGPU_GEM_CREATE_VRAM_CLEARED),
    });
    reply(args, file.handles()?.open(&file.memory, object)?)
}

pub(super) fn userptr(file: &File, args: &mut drm_amdgpu_gem_userptr) -> Result {
    let (start, size, flags) = (args.addr, args.size, args.flags);
    let (has, task) = (|flag| flags & flag != 0, current!());
    let mm = task.mm().ok_or(EFAULT)?;
    if (start | size) % PAGE_SIZE != 0 || size == 0 {
        return Err(reject!(
            EINVAL,
            "addr {start:#x} and size {size} are not whole pages"
        ));
    } else if !task::is_user_range(start, size as usize) {
        return Err(reject!(EFAULT, "addr {start:#x} is no user address"));
    } else if has(!USERPTR_FLAGS) {
        return Err(reject!(EINVAL, "flags {flags:#x} are not supported"));
    } else if !has(AMDGPU_GEM_USERPTR_READONLY | AMDGPU_GEM_USERPTR_REGISTER) {
        return Err(reject!(EACCES, "flags: writable memory needs REGISTER"));
    } else if has(AMDGPU_GEM_USERPTR_ANONONLY)
        && Walk::new(mm)
            .areas(start..start + 1)
            .any(|area| area.is_of_a_file)
    {
        return Err(reject!(EPERM, "addr {start:#x} is not anonymous memory"));
    }
    file.gpu.memory.device.check_bound()?;
    let vm = file.memory.vm()?;
    let memory = match &mut file.handles()?.user_memory {
        Some((memory, _)) => memory.clone(),
        first @ None => {
            let (memory, _, worker) = UserMemory::start(mm, 1)?;
            memory.serve(vm)?;
            first.insert((memory, worker)).0.clone()
        }
    };
    let request = UserRequest {
        field: "addr",
        start,
        size,
        writable: !has(AMDGPU_GEM_USERPTR_READONLY),
        holes: if has(AMDGPU_GEM_USERPTR_VALIDATE) {
            Holes::Refuse
        } else {
            Holes::Skip
        },
    };
    let object = GemObject::user(&file.gpu.memory, vm, &memory, &request)?;
    args.handle = file.handles()?.open(&file.memory, object)?;
    Ok(())
}

/// What `GEM_CREATE` was given for a buffer, or would have been.
fn creation(object: &GemObject) -> drm_amdgpu_gem_create_in {
    let (domain, flags) = match object.kind {
        Kind::Vram { public: true, .. } => (
            AMDGPU_GEM_DOMAIN_VRAM,
            AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED,
        ),
        Kind::Vram { public: false, .. } => (AMDGPU_GEM_DOMAIN_VRAM, 0),
        _ => (AMDGPU_GEM_DOMAIN_GTT, 0),
    };
    object.creation.copy().unwrap_or(drm_amdgpu_gem_create_in {
        bo_size: object.size,
        alignment: PAGE_SIZE,
        domains: domain.into(),
        domain_flags: flags.into(),
    })
}

pub(super) fn operate(file: &File, args: &mut drm_amdgpu_gem_op) -> Result {
    if args.padding != 0 {
        return Err(reject!(EINVAL, "padding is not zero"));
    }
    let object = file.handles()?.get(args.handle)?.object.clone();
    match args.op {
        AMDGPU_GEM_OP_GET_GEM_CREATE_INFO => {
            write_field("value", args.value, creation(&object).as_bytes())
        }
        AMDGPU_GEM_OP_SET_PLACEMENT => check_placement(&object, args.value),
        AMDGPU_GEM_OP_GET_MAPPING_INFO => list_mappings(file, args),
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}

/// A buffer keeps its kind for life, so only domains that allow it that can be granted.
fn check_placement(object: &GemObject, domains: u64) -> Result {
    let own = match object.kind {
        Kind::User(_) => return Err(reject!(EPERM, "handle: USERPTR memory cannot be placed")),
        Kind::Vram { .. } => AMDGPU_GEM_DOMAIN_VRAM,
        _ => AMDGPU_GEM_DOMAIN_GTT | AMDGPU_GEM_DOMAIN_CPU,
    };
    if domains & u64::from(own) == 0 {
        return Err(reject!(
            EINVAL,
            "value {domains:#x}: a buffer stays in the domain that it was made in"
        ));
    }
    Ok(())
}

/// Stores `entries` if there is `room` for them all, and says how much room they need.
fn write_entries<T>(field: &str, address: u64, room: &mut u32, entries: &[T]) -> Result
where
    T: IntoBytes + zerocopy::Immutable,
{
    let count = entries.len().try_into()?;
    match core::mem::replace(room, count) >= count && count != 0 {
        true => write_field(field, address, entries.as_bytes()),
        false => Ok(()),
    }
}

fn list_mappings(file: &File, args: &mut drm_amdgpu_gem_op) -> Result {
    let mut entries = KVVec::new();
    if let Some(mapped) = &file.handles()?.get(args.handle)?.mapped {
        mapped.try_for_each_range(|range, offset, access| {
            let when = |condition, flag| if condition { u64::from(flag) } else { 0 };
            let entry = drm_amdgpu_gem_vm_entry {
                addr: range.start,
                size: range.end - range.start,
                offset,
                flags: when(access.read, AMDGPU_VM_PAGE_READABLE)
                    | when(access.write, AMDGPU_VM_PAGE_WRITEABLE)
                    | when(access.execute, AMDGPU_VM_PAGE_EXECUTABLE),
            };
            Ok(entries.push(entry, GFP_CHARGED)?)
        })?;
    }
    write_entries("value", args.value, &mut args.num_entries, &entries)
}

pub(super) fn list_handles(file: &File, args: &mut drm_amdgpu_gem_list_handles) -> Result {
    let mut entries = KVVec::new();
    for (&handle, Handle { object, grant, .. }) in file.handles()?.buffers.table.iter() {
        let (made, is_import) = (
            creation(object),
            grant.is_none() || object.kind == Kind::Foreign,
        );
        let entry = drm_amdgpu_gem_list_handles_entry {
            gem_handle: handle,
            flags: if is_import {
                AMDGPU_GEM_LIST_HANDLES_FLAG_IS_IMPORT
            } else {
                0
            },
            size: made.bo_size,
            preferred_domains: made.domains,
            alloc_flags: made.domain_flags,
            alignment: made.alignment,
        };
        entries.push(entry, GFP_CHARGED)?;
    }
    write_entries("entries", args.entries, &mut args.num_entries, &entries)
}

/// The answer is whether the buffer is still busy.
pub(super) fn wait_idle(file: &File, args: &mut drm_amdgpu_gem_wait_idle_in) -> Result {
    let object = file.handles()?.get(args.handle)?.object.clone();
    reply(
        args,
        u32::from(!object.resv().wait(Deadline(args.timeout))?),
    )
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
    let object = GemObject::import(&file.gpu.memory, args.fd as u32, || file.memory.vm())?;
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

/// The file's own submissions that may still use a buffer. It stays mapped until they have ended.
pub(super) fn users(handles: &mut Handles, handle: u32) -> Result<FenceSet> {
    let Handle { object, fences, .. } = handles.get(handle)?;
    match object.has_flag(AMDGPU_GEM_CREATE_VM_ALWAYS_VALID) {
        true => handles.fences.pending(),
        false => fences.pending(),
    }
}

pub(super) fn close(file: &File, args: &mut drm_gem_close) -> Result {
    let unknown = |error| if error == ENOENT { EINVAL } else { error };
    let users = users(&mut *file.handles()?, args.handle).map_err(unknown)?;
    users.wait()?;
    file.handles()?.close(args.handle).map_err(unknown)
}

/// The argument is a union: the handle in its low half on the way in, the offset on the way out.
pub(super) fn mmap_offset(file: &File, args: &mut u64) -> Result {
    let mut handles = file.handles()?;
    let Handle { object, grant, .. } = handles.get(*args as u32)?;
    if !object.kind.has_own_memory() {
        return Err(reject!(
            EPERM,
            "handle has to be mapped where its memory came from"
        ));
    } else if grant.is_none() {
        return Err(reject!(EPERM, "handle needs its own GPU's render node"));
    }
    *args = object.mmap_offset();
    with_process(|process| process.depend_on(object))
}
