// SPDX-License-Identifier: GPL-2.0

//! Passing the arguments of an ioctl, for both `/dev/kfd` and the render nodes.

use kernel::{
    ioctl::{_IOC_DIR, _IOC_SIZE},
    prelude::*,
    uaccess::UserSlice,
};

const COPY_IN: u32 = 1;
const COPY_OUT: u32 = 2;

/// Runs `handler` on a copy of the arguments.
///
/// Clients are built against many versions of the structures. So the size is that of their
/// `command` and missing fields are zero, while the direction is that of `declared`. Results are
/// copied out even with an error, because some report how far the call got.
#[inline(never)]
pub(super) fn serve<C, T: FromBytes + IntoBytes>(
    context: &C,
    declared: u32,
    command: u32,
    argument: UserPtr,
    handler: fn(&C, &mut T) -> Result,
) -> Result {
    let size = _IOC_SIZE(command).min(size_of::<T>());
    let mut arguments = T::new_zeroed();
    if _IOC_DIR(declared) & COPY_IN != 0 {
        let mut reader = UserSlice::new(argument, size).reader();
        reader.read_slice(&mut arguments.as_mut_bytes()[..size])?;
    }
    let result = handler(context, &mut arguments);
    if _IOC_DIR(declared) & COPY_OUT != 0 {
        let mut writer = UserSlice::new(argument, _IOC_SIZE(command)).writer();
        writer.write_slice(&arguments.as_mut_bytes()[..size])?;
        // Outputs that only a newer header knows read as zero.
        while _IOC_DIR(declared) & COPY_IN == 0 && !writer.is_empty() {
            writer.write(&0u8)?;
        }
    }
    result
}
