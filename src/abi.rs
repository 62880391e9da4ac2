// SPDX-License-Identifier: GPL-2.0

//! What user space sees: the structures and constants of `uapi/rkfd.h` and the headers under it.

pub(crate) use generated::*;

#[allow(
    dead_code,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals
)]
#[allow(unreachable_pub, clippy::all)]
mod generated {
    use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

    include!(env!("RKFD_ABI_GENERATED"));
}

/// The version that `GET_VERSION` reports.
pub(crate) const VERSION: (u32, u32) = (1, 23);

/// The `mmap` offsets of `/dev/kfd`, whose layout clients know although no header states it.
pub(crate) mod mmap_offset {
    const GPU_ID_SHIFT: u32 = 46;
    const TYPE_MASK: u64 = 3 << 62;
    const DOORBELL: u64 = 3 << 62;
    const FLUSH_PAGE: u64 = 0;

    /// Tells a client that its event has a slot. Nothing can be mapped there.
    pub(crate) const EVENTS: u64 = 2 << 62;

    /// The offset that names byte `offset` of the caller's doorbells on a GPU.
    pub(crate) fn doorbell(gpu_id: u32, offset: u32) -> u64 {
        DOORBELL | u64::from(gpu_id) << GPU_ID_SHIFT | u64::from(offset)
    }

    /// The offset that names a GPU's page of registers for flushing the HDP.
    pub(crate) fn flush_page(gpu_id: u32) -> u64 {
        FLUSH_PAGE | (u64::from(gpu_id) << GPU_ID_SHIFT)
    }

    /// What can be mapped.
    pub(crate) enum Target {
        Doorbells,
        FlushPage,
    }

    impl Target {
        /// What `offset` names, and on which GPU.
        pub(crate) fn of(offset: u64) -> Option<(Self, u32)> {
            let gpu_id = ((offset & !TYPE_MASK) >> GPU_ID_SHIFT) as u32;
            match offset & TYPE_MASK {
                DOORBELL => Some((Self::Doorbells, gpu_id)),
                FLUSH_PAGE => Some((Self::FlushPage, gpu_id)),
                _ => None,
            }
        }
    }
}

/// What a buffer's users have noted about it for each other.
pub(crate) type Metadata = drm_amdgpu_gem_metadata__bindgen_ty_1;

/// `flag` if it `is_set`, or else no bit.
pub(crate) fn flag_if(is_set: bool, flag: u32) -> u32 {
    u32::from(is_set) * flag
}
