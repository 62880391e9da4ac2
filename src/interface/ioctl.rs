// SPDX-License-Identifier: GPL-2.0

//! Passing the arguments of an ioctl, for both `/dev/kfd` and the render nodes.

use kernel::{
    ioctl::{_IOC_DIR, _IOC_SIZE},
    prelude::*,
    uaccess::UserSlice,
};
use zerocopy::Immutable;

use crate::{
    abi::*,
    log::reject,
    sys::{cgroup::GFP_CHARGED, user},
};

const COPY_IN: u32 = 1;
const COPY_OUT: u32 = 2;

/// The frequent calls whose results name nothing new.
const MAKE_NO_NAME: [u32; 3] = [
    AMDKFD_IOC_WAIT_EVENTS,
    AMDKFD_IOC_MAP_MEMORY_TO_GPU,
    AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU,
];

/// A structure that can cross to and from user space as it is.
pub(super) trait Arguments: FromBytes + IntoBytes + Immutable {}

impl<T: FromBytes + IntoBytes + Immutable> Arguments for T {}

/// The `size` bytes at an address that an ioctl was given.
pub(super) fn user_slice(address: u64, size: usize) -> UserSlice {
    UserSlice::new(UserPtr::from_addr(address as usize), size)
}

/// Stores `bytes` at the address that an ioctl was given as `field`.
pub(super) fn write_field(field: &str, address: u64, bytes: &[u8]) -> Result {
    let written = user_slice(address, bytes.len()).writer().write_slice(bytes);
    written.map_err(|error| reject!(error, "{field} cannot be written"))
}

/// Reads the structure at the address that an ioctl was given as `field`.
pub(super) fn read_one<T: Arguments>(field: &str, address: u64) -> Result<T> {
    let read = user::read(&mut user_slice(address, size_of::<T>()).reader());
    read.map_err(|error| reject!(error, "{field} cannot be read"))
}

/// As [`read_one`], for `count` of them. More than `most` are refused.
pub(super) fn read_array<T: Arguments + Clone>(
    field: &str,
    address: u64,
    count: u32,
    most: u32,
) -> Result<KVVec<T>> {
    if count > most {
        return Err(reject!(
            EINVAL,
            "{field} has {count} entries, with room for {most}"
        ));
    }
    let mut array = KVVec::from_elem(T::new_zeroed(), count as usize, GFP_CHARGED)?;
    let bytes = array.as_mut_bytes();
    let read = user_slice(address, bytes.len()).reader().read_slice(bytes);
    read.map_err(|error| reject!(error, "{field} cannot be read"))?;
    Ok(array)
}

/// Replaces the arguments by `answer`, for an ioctl whose structure is a union of the two.
pub(super) fn reply<T: Arguments>(arguments: &mut T, answer: impl IntoBytes + Immutable) -> Result {
    arguments.zero();
    (answer.write_to_prefix(arguments.as_mut_bytes())).map_err(|_| EINVAL)
}

/// Runs `handler` on a copy of the arguments.
///
/// Clients are built against many versions of the structures. So the size is that of their
/// `command` and missing fields are zero, while the direction is that of `declared`. Results are
/// copied out even with an error, because some report how far the call got.
#[inline(never)]
pub(super) fn serve<C, T: Arguments, R>(
    context: &C,
    declared: u32,
    command: u32,
    argument: UserPtr,
    handler: fn(&C, &mut T) -> Result<R>,
) -> Result<R> {
    let place = || UserSlice::new(argument, _IOC_SIZE(command));
    let copies_in = _IOC_DIR(declared) & COPY_IN != 0;
    let copies_out = _IOC_DIR(declared) & COPY_OUT != 0;
    let mut arguments = if copies_in {
        user::read(&mut place().reader())?
    } else {
        T::new_zeroed()
    };
    // What a call makes would be lost if its name could not be returned.
    if copies_in && copies_out && !MAKE_NO_NAME.contains(&declared) {
        user::write(&mut place().writer(), &arguments)?;
    }
    let result = handler(context, &mut arguments);
    if copies_out {
        let mut writer = place().writer();
        user::write(&mut writer, &arguments)?;
        // Outputs that only a newer header knows read as zero.
        while !copies_in && !writer.is_empty() {
            writer.write(&0u8)?;
        }
    }
    result
}
