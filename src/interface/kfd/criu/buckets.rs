// SPDX-License-Identifier: GPL-2.0

//! The two arrays of a checkpoint that criu itself reads: its devices and its buffers.

use kernel::{prelude::*, sync::Arc};

use crate::{
    abi::*,
    interface::ioctl::{user_slice, write_field},
    log::reject,
    logic::checkpoint::Buffer,
    mm::{GemObject, Kind},
    process::Process,
    sys::{cgroup::GFP_CHARGED, dmabuf::PendingFd},
};

pub(super) fn write_devices(process: &Process, address: u64) -> Result {
    let size = process.contexts.len() * size_of::<kfd_criu_device_bucket>();
    let mut writer = user_slice(address, size).writer();
    let mut buckets = process
        .contexts
        .iter()
        .map(|context| kfd_criu_device_bucket {
            user_gpu_id: context.name().id,
            actual_gpu_id: context.gpu.id,
            drm_fd: 0,
            pad: 0,
        });
    (buckets.try_for_each(|bucket| writer.write_slice(bucket.as_bytes())))
        .map_err(|error| reject!(error, "devices cannot be written"))
}

/// The bucket of a buffer that was mapped at `offset` when it was dumped.
pub(super) fn bucket(buffer: &Buffer, offset: u64) -> kfd_criu_bo_bucket {
    kfd_criu_bo_bucket {
        addr: buffer.address,
        size: buffer.size,
        offset,
        restored_offset: 0,
        gpu_id: buffer.gpu_id(),
        alloc_flags: buffer.flags,
        dmabuf_fd: KFD_INVALID_FD,
        pad: 0,
    }
}

/// Buffers whose contents criu is going to copy.
#[derive(Default)]
pub(super) struct Buckets(KVVec<(kfd_criu_bo_bucket, Arc<GemObject>)>);

/// Descriptors whose numbers the caller has been told. Dropped, they never open.
pub(super) struct Exported(KVVec<PendingFd>);

impl Buckets {
    pub(super) fn push(&mut self, bucket: kfd_criu_bo_bucket, object: Arc<GemObject>) -> Result {
        Ok(self.0.push((bucket, object), GFP_CHARGED)?)
    }

    /// Stores the array at `address`, with a dma-buf for each buffer of VRAM or GTT.
    pub(super) fn export(self, mut address: u64) -> Result<Exported> {
        let mut descriptors = KVVec::new();
        for (mut bucket, object) in self.0 {
            if matches!(object.kind, Kind::Vram { .. } | Kind::System) {
                let descriptor = (object.to_dma_buf(true)?.reserve_fd(true))
                    .map_err(|error| reject!(error, "bos: each needs a descriptor"))?;
                bucket.dmabuf_fd = descriptor.number();
                descriptors.push(descriptor, GFP_CHARGED)?;
            }
            write_field("bos", address, bucket.as_bytes())?;
            address = address.wrapping_add(size_of_val(&bucket) as u64);
        }
        Ok(Exported(descriptors))
    }
}

impl Exported {
    pub(super) fn commit(self) {
        self.0.into_iter().for_each(PendingFd::install);
    }
}
