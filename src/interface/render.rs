// SPDX-License-Identifier: GPL-2.0

//! The DRM render node: as much of amdgpu's as ROCm uses.
//!
//! The thunk learns about the chip here and maps every buffer for the CPU through it. ROCr's
//! virtual memory API imports dma-bufs as handles and maps them at addresses of its choice.
//! Other clients of libdrm make buffers here, and hand them to ROCm as dma-bufs.

mod fdinfo;
mod file;
mod gem;
mod info;
mod status;

use core::any::Any;
use kernel::{
    ioctl::{_IOC_NR, _IOC_TYPE},
    mm::virt::VmaNew,
    prelude::*,
    seq_file::SeqFile,
    sync::Arc,
};

use self::file::File;
use super::ioctl;
use crate::{abi::*, device::Gpu, mm::DrmFile, sys::drm};

/// libdrm accepts any name, but only amdgpu's major version.
pub(crate) static DESCRIPTION: drm::Description =
    drm::Description::new(c"rkfd", c"KFD compute driver", (3, 0));

impl drm::Driver for Arc<Gpu> {
    fn open(&self) -> Result<Arc<dyn drm::Operations>> {
        Ok(File::new(self)?)
    }
}

/// The file behind a descriptor of the caller and its buffers, if it is one of a node.
pub(super) fn open_file(descriptor: u32) -> Option<(drm::OpenFile, Arc<DrmFile>)> {
    let file = drm::OpenFile::from_descriptor(descriptor)?;
    let memory = file.private::<File>()?.memory.clone();
    Some((file, memory))
}

impl drm::Operations for File {
    fn ioctl(&self, command: u32, argument: UserPtr) -> Option<Result> {
        macro_rules! ioctls {
            ($($declared:ident => $handler:path,)*) => {
                match (_IOC_TYPE(command), _IOC_NR(command)) {
                    $(name if name == (_IOC_TYPE($declared), _IOC_NR($declared)) => {
                        Some(ioctl::serve(self, $declared, command, argument, $handler))
                    })*
                    _ => None,
                }
            };
        }
        ioctls! {
            DRM_IOCTL_AMDGPU_INFO => info::query,
            DRM_IOCTL_AMDGPU_GEM_CREATE => gem::create,
            DRM_IOCTL_AMDGPU_GEM_METADATA => gem::metadata,
            DRM_IOCTL_PRIME_FD_TO_HANDLE => gem::import,
            DRM_IOCTL_PRIME_HANDLE_TO_FD => gem::export,
            DRM_IOCTL_GEM_CLOSE => gem::close,
            DRM_IOCTL_AMDGPU_GEM_MMAP => gem::mmap_offset,
            DRM_IOCTL_AMDGPU_GEM_VA => gem::change_mapping,
            RKFD_IOC_STATUS => status::describe,
        }
    }

    fn mmap(&self, vma: &VmaNew) -> Result {
        self.memory.mmap(vma)
    }

    fn show_fdinfo(&self, out: &SeqFile) {
        fdinfo::show(&self.memory, out);
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
