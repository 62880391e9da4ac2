// SPDX-License-Identifier: GPL-2.0

//! `AMDGPU_BO_LIST`. Every mapped buffer is always within the GPU's reach, so a list only says whose
//! fences a submission waits for, and which buffers get its own.

use kernel::{prelude::*, sync::Arc};

use super::file::{BoList, File};
use crate::{
    abi::*,
    interface::ioctl::{read_array, reply},
    log::reject,
    sys::cgroup::GFP_CHARGED,
};

/// The most buffers in a list.
const MAX_ENTRIES: u32 = 128 << 10;

/// The list that `args` describes.
pub(super) fn read(file: &File, args: &drm_amdgpu_bo_list_in) -> Result<Arc<BoList>> {
    type Entry = drm_amdgpu_bo_list_entry;
    if args.bo_info_size as usize != size_of::<Entry>() {
        return Err(reject!(
            EINVAL,
            "bo_info_size {} is not an entry's",
            args.bo_info_size
        ));
    }
    let entries =
        read_array::<Entry>("bo_info_ptr", args.bo_info_ptr, args.bo_number, MAX_ENTRIES)?;
    let (mut list, mut handles) = (
        BoList::with_capacity(entries.len(), GFP_CHARGED)?,
        file.handles()?,
    );
    for entry in &entries {
        list.push_within_capacity(handles.get(entry.bo_handle)?.object.clone())?;
    }
    Ok(Arc::new(list, GFP_CHARGED)?)
}

pub(super) fn unknown(handle: u32) -> Error {
    reject!(ENOENT, "list handle {handle} names no list")
}

pub(super) fn operate(file: &File, args: &mut drm_amdgpu_bo_list_in) -> Result {
    let mut handle = args.list_handle;
    match args.operation {
        AMDGPU_BO_LIST_OP_CREATE => {
            let list = read(file, args)?;
            handle = file.handles()?.lists.add(list)?;
        }
        AMDGPU_BO_LIST_OP_UPDATE => {
            let list = read(file, args)?;
            *file
                .handles()?
                .lists
                .table
                .get_mut(&handle)
                .ok_or_else(|| unknown(handle))? = list;
        }
        AMDGPU_BO_LIST_OP_DESTROY => drop(
            file.handles()?
                .lists
                .table
                .remove(&core::mem::take(&mut handle)),
        ),
        operation => return Err(reject!(EINVAL, "operation {operation} is unknown")),
    }
    reply(args, handle)
}
