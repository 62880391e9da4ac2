// SPDX-License-Identifier: GPL-2.0

//! What user space sees: the structures and constants of `uapi/rkfd.h` and the headers under it.

pub(crate) use generated::*;

#[allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(unreachable_pub, clippy::all)]
mod generated {
    use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

    include!(env!("RKFD_ABI_GENERATED"));
}

/// The version that `GET_VERSION` reports. The header's own is that of the kernel's amdkfd.
pub(crate) const VERSION: (u32, u32) = (1, 14);

/// The `mmap` offsets of `/dev/kfd`, whose layout clients know although no header states it.
pub(crate) mod mmap_offset {
    const GPU_ID_SHIFT: u32 = 46;
    const DOORBELL: u64 = 3 << 62;

    /// The offset that names byte `offset` of the caller's doorbells on a GPU.
    pub(crate) fn doorbell(gpu_id: u32, offset: u32) -> u64 {
        DOORBELL | u64::from(gpu_id) << GPU_ID_SHIFT | u64::from(offset)
    }
}
