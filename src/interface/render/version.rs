// SPDX-License-Identifier: GPL-2.0

//! `DRM_IOCTL_VERSION`. Monitors such as nvtop and amd-smi skip a node that does not call itself
//! amdgpu here, so this names the interface. The DRM core, as in `fdinfo`, names the driver.

use kernel::prelude::*;

use super::file::File;
use crate::{abi::drm_version_args, interface::ioctl::write_field};

/// libdrm accepts only amdgpu's major version. The minor one is that of timelines.
pub(super) const NUMBERS: (i32, i32) = (3, 32);

pub(super) fn query(_: &File, args: &mut drm_version_args) -> Result {
    (args.version_major, args.version_minor) = NUMBERS;
    args.version_patchlevel = 0;
    for (field, address, room, text) in [
        ("name", args.name, &mut args.name_len, "amdgpu"),
        ("date", args.date, &mut args.date_len, "0"),
        (
            "desc",
            args.desc,
            &mut args.desc_len,
            "rkfd, a KFD compute driver",
        ),
    ] {
        let count = core::mem::replace(room, text.len() as u64).min(text.len() as u64);
        match text.as_bytes().get(..count as usize) {
            Some(bytes) if address != 0 => write_field(field, address, bytes)?,
            _ => {}
        }
    }
    Ok(())
}
