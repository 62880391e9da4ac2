// SPDX-License-Identifier: GPL-2.0

//! `GEM_VA`, which maps GEM objects on the GPU.
//!
//! Page tables change at once, so the call waits for whatever has to come first, and the fence that
//! it gives has signalled.

use core::ops::Range;
use kernel::prelude::*;

use super::{
    file::{Call, File, Handle},
    gem::{users, with_process},
    sync::{self, MAX_FENCES},
};
use crate::{
    abi::*,
    interface::ioctl::read_array,
    log::reject,
    logic::{pagetable::Access, va},
    mm::VmBo,
    sys::fence::{Deadline, Fence},
};

/// What may be asked for. Caching is the driver's choice, and nothing is ever delayed.
const FLAGS: u32 = AMDGPU_VM_DELAY_UPDATE
    | AMDGPU_VM_PAGE_READABLE
    | AMDGPU_VM_PAGE_WRITEABLE
    | AMDGPU_VM_PAGE_EXECUTABLE
    | AMDGPU_VM_MTYPE_MASK
    | AMDGPU_VM_PAGE_NOALLOC;

pub(super) fn change(call: &Call<'_>, args: &mut drm_amdgpu_gem_va) -> Result {
    let (flags, output) = (args.flags, args.vm_timeline_syncobj_out);
    if flags & !FLAGS != 0 {
        return Err(reject!(EINVAL, "flags {flags:#x} are not supported"));
    } else if flags & AMDGPU_VM_DELAY_UPDATE != 0 && output != 0 {
        return Err(reject!(
            EINVAL,
            "vm_timeline_syncobj_out cannot go with DELAY_UPDATE"
        ));
    }
    let operation = match args.operation {
        AMDGPU_VA_OP_MAP | AMDGPU_VA_OP_REPLACE => map,
        AMDGPU_VA_OP_UNMAP => unmap,
        AMDGPU_VA_OP_CLEAR => |file: &File, args: &_| clear(file, range(args)?),
        operation => return Err(reject!(EINVAL, "operation {operation} is not supported")),
    };
    let done = (output != 0).then(|| sync::point(call, output, args.vm_timeline_point, ENOENT));
    let done = done.transpose()?;

    let (address, count) = (args.input_fence_syncobj_handles, args.num_syncobj_handles);
    for handle in read_array::<u32>("input_fence_syncobj_handles", address, count, MAX_FENCES)? {
        if handle == 0 {
            return Err(reject!(EINVAL, "input_fence_syncobj_handles holds a zero"));
        }
        sync::held_fence(call, handle, 0, 0)?.wait(Deadline::NEVER)?;
    }
    operation(call, args)?;
    done.into_iter().for_each(|point| point.set(&Fence::done()));
    Ok(())
}

fn range(args: &drm_amdgpu_gem_va) -> Result<Range<u64>> {
    let address = args.va_address;
    va::pages_within(va::USER_ADDRESSES, address, args.map_size).ok_or_else(|| {
        reject!(
            EINVAL,
            "va_address {address:#x} is unaligned or out of range"
        )
    })
}

fn clear(file: &File, range: Range<u64>) -> Result {
    let vm = file.memory.vm()?;
    if vm.has_any(range.clone()) {
        let submissions = file.handles()?.fences.pending()?;
        submissions.wait()?;
    }
    vm.clear(range)
}

fn map(file: &File, args: &drm_amdgpu_gem_va) -> Result {
    let object = file.handles()?.get(args.handle)?.object.clone();
    let (vm, range, offset) = (file.memory.vm()?, range(args)?, args.offset_in_bo);
    va::pages_within(0..object.size, offset, args.map_size).ok_or_else(|| {
        reject!(
            EINVAL,
            "offset_in_bo and map_size are not pages of the buffer"
        )
    })?;
    with_process(|process| process.depend_on(&object))?;
    if args.operation == AMDGPU_VA_OP_REPLACE {
        clear(file, range.clone())?;
    }

    let access = Access {
        read: args.flags & AMDGPU_VM_PAGE_READABLE != 0,
        write: args.flags & AMDGPU_VM_PAGE_WRITEABLE != 0,
        execute: args.flags & AMDGPU_VM_PAGE_EXECUTABLE != 0,
        uncached: false,
    };
    let mut handles = file.handles()?;
    let Handle { mapped, object, .. } = handles.of(&object).ok_or(ENOENT)?;
    if let Some(mapped) = mapped {
        return mapped.map(range, offset, access);
    }
    let first = VmBo::new(vm, object)?;
    first
        .map(range, offset, access)
        .map(|()| *mapped = Some(first))
}

fn unmap(file: &File, args: &drm_amdgpu_gem_va) -> Result {
    let users = users(&mut *file.handles()?, args.handle)?;
    users.wait()?;
    let (mut handles, address) = (file.handles()?, args.va_address);
    let mapped = &mut handles.get(args.handle)?.mapped;
    match mapped
        .as_ref()
        .map_or(Err(ENOENT), |mapped| mapped.unmap(address))
    {
        Err(ENOENT) => Err(reject!(
            ENOENT,
            "va_address {address:#x} is not where the buffer is mapped"
        )),
        any_left => any_left.map(|any_left| drop(mapped.take_if(|_| !any_left))),
    }
}
