// SPDX-License-Identifier: GPL-2.0

//! The ioctls for buffers and GPU mappings.

use core::mem;
use kernel::{
    fs::{file::flags::O_CLOEXEC, LocalFile},
    prelude::*,
};

use super::user_slice;
use crate::{
    abi::*,
    driver::{
        log::reject,
        memory::{Buffer, Kind, Placing, ProcessMemory, Request},
        process::Process,
        recovery, render,
    },
    hw::nbio,
    logic::{pagetable::Access, va::PAGE_SIZE},
};

/// The longest list of GPUs that one call may name.
const MAX_DEVICES: usize = 128;

pub(super) fn acquire_vm(process: &Process, args: &mut kfd_ioctl_acquire_vm_args) -> Result {
    LocalFile::fget(args.drm_fd)
        .map_err(|_| reject!(EINVAL, "drm_fd {} is not open", args.drm_fd as i32))?;
    process
        .memory
        .acquire(args.gpu_id, render::open_file(args.drm_fd))
}

pub(super) fn available(
    process: &Process,
    args: &mut kfd_ioctl_get_available_memory_args,
) -> Result {
    args.available = process.memory.available(args.gpu_id)?;
    Ok(())
}

pub(super) fn allocate(process: &Process, args: &mut kfd_ioctl_alloc_memory_of_gpu_args) -> Result {
    let request = request(args)?;
    let kind = request.kind;
    if let Kind::Vram { .. } = kind {
        recovery::enlist(process.context(args.gpu_id)?)?;
    }
    (args.handle, args.mmap_offset) = process.memory.allocate(args.gpu_id, request)?;
    if kind == Kind::FlushPage {
        args.mmap_offset = mmap_offset::flush_page(args.gpu_id);
    }
    Ok(())
}

fn request(args: &kfd_ioctl_alloc_memory_of_gpu_args) -> Result<Request> {
    let has = |flags| args.flags & flags != 0;
    let (kind, fixed_size) = if has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM) {
        (
            Kind::Vram {
                public: has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC),
            },
            None,
        )
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_GTT) {
        (Kind::System, None)
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) {
        (Kind::User(args.mmap_offset), None)
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL) {
        (Kind::Doorbells, Some(nbio::PROCESS_DOORBELLS_SIZE.into()))
    } else if has(KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP) {
        (Kind::FlushPage, Some(PAGE_SIZE))
    } else {
        return Err(reject!(
            EINVAL,
            "flags {:#x} name no kind of memory",
            args.flags
        ));
    };

    let twice = has(KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM);
    let size = (args.size >> u32::from(twice))
        .checked_next_multiple_of(PAGE_SIZE)
        .filter(|&size| size != 0 && fixed_size.is_none_or(|fixed| fixed == args.size))
        .ok_or_else(|| {
            reject!(
                EINVAL,
                "size {} is not possible for this kind of memory",
                args.size
            )
        })?;
    let access = Access {
        read: true,
        write: has(KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE),
        execute: has(KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE),
        uncached: has(KFD_IOC_ALLOC_MEM_FLAGS_COHERENT
            | KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT
            | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED),
    };
    Ok(Request {
        kind,
        size,
        placing: Placing {
            address: args.va_addr,
            access,
            twice,
        },
    })
}

pub(super) fn free(process: &Process, args: &mut kfd_ioctl_free_memory_of_gpu_args) -> Result {
    process.memory.free(args.handle)
}

pub(super) fn map(process: &Process, args: &mut kfd_ioctl_map_memory_to_gpu_args) -> Result {
    let gpus = GpuList {
        address: args.device_ids_array_ptr,
        count: args.n_devices,
    };
    gpus.apply(
        &process.memory,
        args.handle,
        &mut args.n_success,
        ProcessMemory::map,
    )
}

pub(super) fn unmap(process: &Process, args: &mut kfd_ioctl_unmap_memory_from_gpu_args) -> Result {
    let gpus = GpuList {
        address: args.device_ids_array_ptr,
        count: args.n_devices,
    };
    gpus.apply(
        &process.memory,
        args.handle,
        &mut args.n_success,
        ProcessMemory::unmap,
    )
}

/// An array of GPU IDs in user memory.
struct GpuList {
    address: u64,
    count: u32,
}

impl GpuList {
    /// Runs `step` for each GPU after the first `done`, and counts those it succeeds for.
    fn apply(
        self,
        memory: &ProcessMemory,
        handle: u64,
        done: &mut u32,
        step: fn(&ProcessMemory, u64, u32) -> Result,
    ) -> Result {
        let mut ids = [0u32; MAX_DEVICES];
        let ids = ids
            .get_mut(..self.count as usize)
            .filter(|ids| !ids.is_empty())
            .ok_or_else(|| {
                reject!(
                    EINVAL,
                    "n_devices {} is not within 1..={}",
                    self.count,
                    MAX_DEVICES
                )
            })?;
        if *done > self.count {
            return Err(reject!(
                EINVAL,
                "n_success {} is more than n_devices",
                *done
            ));
        }
        user_slice(self.address, size_of_val(ids))
            .reader()
            .read_slice(zerocopy::IntoBytes::as_mut_bytes(ids))
            .map_err(|error| reject!(error, "device_ids_array_ptr cannot be read"))?;
        memory.check_handle(handle)?;
        for &gpu_id in ids.iter().skip(*done as usize) {
            step(memory, handle, gpu_id)?;
            *done += 1;
        }
        Ok(())
    }
}

pub(super) fn export_dmabuf(process: &Process, args: &mut kfd_ioctl_export_dmabuf_args) -> Result {
    let (buffer, writable) = process.memory.buffer(args.handle)?;
    args.dmabuf_fd = buffer.export(writable, args.flags & O_CLOEXEC != 0)?;
    Ok(())
}

pub(super) fn dmabuf_info(_: &Process, args: &mut kfd_ioctl_get_dmabuf_info_args) -> Result {
    let buffer = Buffer::import(args.dmabuf_fd)?;
    args.size = buffer.size;
    args.gpu_id = buffer.device.gpu_id;
    args.flags = match buffer.kind {
        Kind::Vram { public: true } => {
            KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC
        }
        Kind::Vram { public: false } => KFD_IOC_ALLOC_MEM_FLAGS_VRAM,
        _ => KFD_IOC_ALLOC_MEM_FLAGS_GTT,
    };

    let metadata = buffer.metadata();
    let room = mem::replace(&mut args.metadata_size, metadata.data_size_bytes);
    // This is how the thunk learns the size, so it is not logged.
    if room < metadata.data_size_bytes {
        return Err(EINVAL);
    }
    let bytes = zerocopy::IntoBytes::as_bytes(&metadata.data);
    match bytes.get(..metadata.data_size_bytes as usize) {
        Some(bytes @ [_, ..]) if args.metadata_ptr != 0 => {
            user_slice(args.metadata_ptr, bytes.len())
                .writer()
                .write_slice(bytes)
                .map_err(|error| reject!(error, "metadata_ptr cannot be written"))
        }
        _ => Ok(()),
    }
}

pub(super) fn import_dmabuf(process: &Process, args: &mut kfd_ioctl_import_dmabuf_args) -> Result {
    recovery::enlist(process.context(args.gpu_id)?)?;
    let access = Access {
        read: true,
        write: true,
        execute: true,
        uncached: false,
    };
    let placing = Placing {
        address: args.va_addr,
        access,
        twice: false,
    };
    args.handle = process
        .memory
        .import(args.gpu_id, placing, || Buffer::import(args.dmabuf_fd))?;
    Ok(())
}

pub(super) fn ipc_export(process: &Process, args: &mut kfd_ioctl_ipc_export_handle_args) -> Result {
    args.share_handle = process.memory.share(args.gpu_id, args.handle, args.flags)?;
    Ok(())
}

pub(super) fn ipc_import(process: &Process, args: &mut kfd_ioctl_ipc_import_handle_args) -> Result {
    recovery::enlist(process.context(args.gpu_id)?)?;
    (args.handle, args.mmap_offset, args.flags) =
        process
            .memory
            .import_shared(args.gpu_id, args.share_handle, args.va_addr)?;
    Ok(())
}
