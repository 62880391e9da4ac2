// SPDX-License-Identifier: GPL-2.0

//! The ioctls for buffers and GPU mappings.

use core::mem;
use kernel::{
    fs::{file::flags::O_CLOEXEC, LocalFile},
    prelude::*,
};

use crate::{
    abi::*,
    interface::{
        ioctl::{user_slice, write_field},
        render,
    },
    log::reject,
    logic::{pagetable::Access, va::PAGE_SIZE},
    mm::{GemObject, Kind},
    process::{Context, Mapping, Process},
    sys::compat::address_in_use,
};

/// The longest list of GPUs that one call may name.
const MAX_DEVICES: usize = 128;

/// The flags that keep a buffer out of the GPU's caches.
const UNCACHED: u32 = KFD_IOC_ALLOC_MEM_FLAGS_COHERENT
    | KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT
    | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;

pub(super) fn acquire_vm(process: &Process, args: &mut kfd_ioctl_acquire_vm_args) -> Result {
    LocalFile::fget(args.drm_fd)
        .map_err(|_| reject!(EINVAL, "drm_fd {} is not open", args.drm_fd as i32))?;
    process.acquire(args.gpu_id, render::open_file(args.drm_fd))
}

pub(super) fn available(
    process: &Process,
    args: &mut kfd_ioctl_get_available_memory_args,
) -> Result {
    args.available = process.context(args.gpu_id)?.available_vram()?;
    Ok(())
}

pub(super) fn allocate(process: &Process, args: &mut kfd_ioctl_alloc_memory_of_gpu_args) -> Result {
    allocate_as(process, args, None)
}

/// As [`allocate`], with the `handle` that the buffer had before a restore.
pub(super) fn allocate_as(
    process: &Process,
    args: &mut kfd_ioctl_alloc_memory_of_gpu_args,
    handle: Option<u64>,
) -> Result {
    let (kind, size) = kind_and_size(args)?;
    let check_not_shared =
        |field: &str, start: u64| match process.svm.overlaps(start..start.saturating_add(size)) {
            true => Err(reject!(
                address_in_use(),
                "{field} {start:#x} is shared virtual memory"
            )),
            false => Ok(()),
        };
    if args.va_addr != 0 {
        check_not_shared("va_addr", args.va_addr)?;
    }
    let context = process.context(args.gpu_id)?;
    match kind {
        Kind::Vram { .. } => context.activate()?,
        Kind::User(start) => {
            process.check_primary("flags: USERPTR")?;
            check_not_shared("mmap_offset", start)?;
        }
        _ => {}
    }
    let has = |flags| args.flags & flags != 0;
    let mapping = Mapping {
        address: args.va_addr,
        twice: has(KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM),
        access: Access {
            read: true,
            write: has(KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE),
            execute: has(KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE),
            uncached: has(UNCACHED),
        },
    };
    (args.handle, args.mmap_offset) = process
        .allocations
        .allocate(context, kind, size, mapping, handle)?;
    if kind == Kind::FlushPage {
        args.mmap_offset = mmap_offset::flush_page(args.gpu_id);
    }
    Ok(())
}

fn kind_and_size(args: &kfd_ioctl_alloc_memory_of_gpu_args) -> Result<(Kind, u64)> {
    let (flags, asked) = (args.flags, args.size);
    let has = |flag| flags & flag != 0;
    let kind = if has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM) {
        Kind::Vram {
            public: has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC),
            contiguous: has(KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS),
        }
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_GTT) {
        Kind::System
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) {
        Kind::User(args.mmap_offset)
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL) {
        Kind::Doorbells
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP) {
        Kind::FlushPage
    } else {
        return Err(reject!(EINVAL, "flags {flags:#x} name no kind of memory"));
    };

    let twice = has(KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM);
    (kind.fixed_size().unwrap_or(asked >> u32::from(twice)))
        .checked_next_multiple_of(PAGE_SIZE)
        .filter(|&size| size != 0 && kind.fixed_size().is_none_or(|fixed| fixed == asked))
        .map(|size| (kind, size))
        .ok_or_else(|| reject!(EINVAL, "size {asked} is not possible for this kind"))
}

/// The flags that name `kind`.
fn kind_flags(kind: Kind) -> u32 {
    match kind {
        Kind::Vram { public, contiguous } => {
            KFD_IOC_ALLOC_MEM_FLAGS_VRAM
                | flag_if(public, KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC)
                | flag_if(contiguous, KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS)
        }
        Kind::System | Kind::Foreign => KFD_IOC_ALLOC_MEM_FLAGS_GTT,
        Kind::User(_) => KFD_IOC_ALLOC_MEM_FLAGS_USERPTR,
        Kind::Doorbells => KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL,
        Kind::FlushPage => KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP,
    }
}

/// The flags that allocate another buffer like this one.
pub(super) fn flags_of(kind: Kind, Mapping { access, twice, .. }: &Mapping) -> u32 {
    kind_flags(kind)
        | flag_if(*twice, KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM)
        | flag_if(access.write, KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE)
        | flag_if(access.execute, KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE)
        | flag_if(access.uncached, KFD_IOC_ALLOC_MEM_FLAGS_COHERENT)
}

pub(super) fn free(process: &Process, args: &mut kfd_ioctl_free_memory_of_gpu_args) -> Result {
    process.allocations.free(args.handle)
}

pub(super) fn map(process: &Process, args: &mut kfd_ioctl_map_memory_to_gpu_args) -> Result {
    let (gpus, handle) = ((args.device_ids_array_ptr, args.n_devices), args.handle);
    for_each_gpu(process, handle, gpus, &mut args.n_success, |context| {
        process.allocations.map(handle, context)
    })
}

pub(super) fn unmap(process: &Process, args: &mut kfd_ioctl_unmap_memory_from_gpu_args) -> Result {
    let (gpus, handle) = ((args.device_ids_array_ptr, args.n_devices), args.handle);
    for_each_gpu(process, handle, gpus, &mut args.n_success, |context| {
        process.allocations.unmap(handle, context)
    })
}

/// Runs `step` for each GPU of an array in user memory after the first `done`, and counts those
/// that it succeeds for.
fn for_each_gpu(
    process: &Process,
    handle: u64,
    (address, count): (u64, u32),
    done: &mut u32,
    step: impl Fn(&Context) -> Result,
) -> Result {
    let mut ids = [0u32; MAX_DEVICES];
    let ids = (ids.get_mut(..count as usize).filter(|ids| !ids.is_empty()))
        .ok_or_else(|| reject!(EINVAL, "n_devices {count} is not within 1..={MAX_DEVICES}"))?;
    if *done > count {
        return Err(reject!(EINVAL, "n_success is more than n_devices {count}"));
    }
    (user_slice(address, size_of_val(ids)).reader())
        .read_slice(ids.as_mut_bytes())
        .map_err(|error| reject!(error, "device_ids_array_ptr cannot be read"))?;
    // A handle starts with the ID of the GPU that it was made on.
    process.context((handle >> 32) as u32)?;
    // A bad handle is the error that counts. `step` finds it too, if it gets to run.
    let check_handle = || process.allocations.check(handle);
    if *done == count {
        return check_handle();
    }
    for &gpu_id in ids.iter().skip(*done as usize) {
        step((process.context(gpu_id)).or_else(|error| check_handle().and(Err(error)))?)?;
        *done += 1;
    }
    Ok(())
}

pub(super) fn export_dmabuf(process: &Process, args: &mut kfd_ioctl_export_dmabuf_args) -> Result {
    let (buffer, writable) = process.allocations.object(args.handle)?;
    args.dmabuf_fd = buffer.export(writable, args.flags & O_CLOEXEC != 0)?;
    Ok(())
}

pub(super) fn dmabuf_info(process: &Process, args: &mut kfd_ioctl_get_dmabuf_info_args) -> Result {
    let buffer = GemObject::behind(args.dmabuf_fd)?;
    args.size = buffer.size;
    let gpu_id = buffer.device.hardware.gpu_id;
    args.gpu_id = (process.context_by_actual_id(gpu_id)).map_or(gpu_id, |it| it.name().id);
    args.flags = kind_flags(buffer.kind) & !KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS;

    let metadata = buffer.metadata();
    let room = mem::replace(&mut args.metadata_size, metadata.data_size_bytes);
    // This is how the thunk learns the size, so it is not logged.
    if room < metadata.data_size_bytes {
        return Err(EINVAL);
    }
    match metadata.data.as_bytes().get(..args.metadata_size as usize) {
        Some(bytes) if args.metadata_ptr != 0 => {
            write_field("metadata_ptr", args.metadata_ptr, bytes)
        }
        _ => Ok(()),
    }
}

pub(super) fn import_dmabuf(process: &Process, args: &mut kfd_ioctl_import_dmabuf_args) -> Result {
    let context = process.context(args.gpu_id)?;
    let mapping = Mapping::once(args.va_addr, Access::ALL);
    (args.handle, _) = process.allocations.add(context, mapping, None, |vm| {
        let object = GemObject::import(&context.gpu.memory, args.dmabuf_fd, || Ok(vm))?;
        process.depend_on(&object).map(|()| object)
    })?;
    Ok(())
}

pub(super) fn ipc_export(process: &Process, args: &mut kfd_ioctl_ipc_export_handle_args) -> Result {
    let (context, allocations) = (process.context(args.gpu_id)?, &process.allocations);
    args.share_handle = allocations.share(context, args.handle, args.flags)?;
    Ok(())
}

pub(super) fn ipc_import(process: &Process, args: &mut kfd_ioctl_ipc_import_handle_args) -> Result {
    let (context, allocations) = (process.context(args.gpu_id)?, &process.allocations);
    let (ipc, shared) = context.gpu.ipc.look_up(args.share_handle)?;
    process.depend_on(&shared.object)?;
    let (mapping, object) = (Mapping::once(args.va_addr, shared.access), shared.object);
    (args.handle, args.mmap_offset) =
        allocations.add(context, mapping, Some(ipc), |_| Ok(object))?;
    args.flags = shared.tag;
    Ok(())
}
