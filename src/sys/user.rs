// SPDX-License-Identifier: GPL-2.0

//! Copies of whole values to and from user memory.
//!
//! As in C, a copy whose size the compiler knows needs no look at the bounds of its object at run
//! time. `kernel::uaccess` offers that only through traits of its own, which this bridges.

use kernel::{
    prelude::*,
    transmute,
    uaccess::{UserSliceReader, UserSliceWriter},
};
use zerocopy::Immutable;

#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: Both traits say that any bytes are a valid value.
unsafe impl<T: FromBytes> transmute::FromBytes for Plain<T> {}
// SAFETY: Together these traits say that there is neither padding nor interior mutability.
unsafe impl<T: IntoBytes + Immutable> transmute::AsBytes for Plain<T> {}

/// Reads a value. If `reader` ends before it does, the rest is zero.
pub(crate) fn read<T: FromBytes + IntoBytes>(reader: &mut UserSliceReader) -> Result<T> {
    if reader.len() >= size_of::<T>() {
        return Ok(reader.read::<Plain<T>>()?.0);
    }
    let mut value = T::new_zeroed();
    reader.read_slice(&mut value.as_mut_bytes()[..reader.len()])?;
    Ok(value)
}

/// Writes as much of `value` as `writer` has room for.
pub(crate) fn write<T: IntoBytes + Immutable>(writer: &mut UserSliceWriter, value: &T) -> Result {
    if writer.len() < size_of::<T>() {
        return writer.write_slice(&value.as_bytes()[..writer.len()]);
    }
    // SAFETY: `Plain` is transparent.
    writer.write(unsafe { &*core::ptr::from_ref(value).cast::<Plain<T>>() })
}
