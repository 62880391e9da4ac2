// SPDX-License-Identifier: GPL-2.0

//! The DRM render node: amdgpu's, for memory, compute and copies.
//!
//! The thunk learns about the chip here and maps every buffer for the CPU through it. ROCr's
//! virtual memory API imports dma-bufs as handles and maps them at addresses of its choice.
//! Other clients of libdrm, such as criu, make buffers here and submit commands.

mod bo_list;
mod chunks;
mod cs;
mod ctx;
mod fdinfo;
mod file;
mod gem;
mod info;
mod status;
mod sync;
mod va;
mod version;

use core::any::Any;
use kernel::{
    ioctl::{_IOC_NR, _IOC_TYPE},
    mm::virt::VmaNew,
    prelude::*,
    seq_file::SeqFile,
    sync::Arc,
};

use self::file::{Call, File};
use super::ioctl;
use crate::{abi::*, device::Gpu, mm::DrmFile, sys::drm};

pub(crate) static DESCRIPTION: drm::Description =
    drm::Description::new(c"rkfd", c"KFD compute driver", version::NUMBERS);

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
    fn ioctl(&self, caller: drm::Caller<'_>, command: u32, argument: UserPtr) -> Option<Result> {
        let call = Call { file: self, caller };
        macro_rules! ioctls {
            ($($declared:ident => $handler:path,)*) => {
                match (_IOC_TYPE(command), _IOC_NR(command)) {
                    $(name if name == (_IOC_TYPE($declared), _IOC_NR($declared)) => {
                        Some(ioctl::serve(&call, $declared, command, argument, |call, args| $handler(call, args)))
                    })*
                    _ => None,
                }
            };
        }
        ioctls! {
            DRM_IOCTL_VERSION => version::query,
            DRM_IOCTL_AMDGPU_INFO => info::query,
            DRM_IOCTL_AMDGPU_GEM_CREATE => gem::create,
            DRM_IOCTL_AMDGPU_GEM_METADATA => gem::metadata,
            DRM_IOCTL_PRIME_FD_TO_HANDLE => gem::import,
            DRM_IOCTL_PRIME_HANDLE_TO_FD => gem::export,
            DRM_IOCTL_GEM_CLOSE => gem::close,
            DRM_IOCTL_AMDGPU_GEM_MMAP => gem::mmap_offset,
            DRM_IOCTL_AMDGPU_GEM_USERPTR => gem::userptr,
            DRM_IOCTL_AMDGPU_GEM_OP => gem::operate,
            DRM_IOCTL_AMDGPU_GEM_LIST_HANDLES => gem::list_handles,
            DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE => gem::wait_idle,
            DRM_IOCTL_AMDGPU_GEM_VA => va::change,
            DRM_IOCTL_AMDGPU_CTX => ctx::operate,
            DRM_IOCTL_AMDGPU_BO_LIST => bo_list::operate,
            DRM_IOCTL_AMDGPU_CS => cs::submit,
            DRM_IOCTL_AMDGPU_WAIT_CS => sync::wait_one,
            DRM_IOCTL_AMDGPU_WAIT_FENCES => sync::wait_many,
            DRM_IOCTL_AMDGPU_FENCE_TO_HANDLE => sync::fence_to_handle,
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
