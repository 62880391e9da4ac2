// SPDX-License-Identifier: GPL-2.0

//! Device coredumps.

use kernel::{bindings, device::Device, prelude::*};

extern "C" {
    fn rkfd_dev_coredumpv(device: *mut bindings::device, data: *mut c_void, size: usize);
    fn rkfd_dev_coredump_put(device: *mut bindings::device);
}

/// Offers `text` in `/sys/class/devcoredump`, in place of the device's last dump.
pub(crate) fn publish(device: &Device, text: &[u8]) -> Result {
    let mut copy = VVec::new();
    copy.extend_from_slice(text, GFP_KERNEL)?;
    if !copy.is_empty() {
        let (data, size, _) = copy.into_raw_parts();
        let device = super::raw_device(device);
        // SAFETY: `Device` is a transparent `struct device`. `data` came from `vmalloc`, and the
        // callee takes it over.
        unsafe {
            rkfd_dev_coredump_put(device);
            rkfd_dev_coredumpv(device, data.cast(), size);
        }
    }
    Ok(())
}
