// SPDX-License-Identifier: GPL-2.0

//! The ioctl that opens a file of SMI events.

use kernel::{fs::file::FileDescriptorReservation, prelude::*};

use crate::{abi, gpu::SmiFile, process::Process, sys::anon_file};

pub(super) fn open_file(process: &Process, args: &mut abi::kfd_ioctl_smi_events_args) -> Result {
    let listeners = &process.context(args.gpuid)?.gpu.hardware.smi;
    // As in amdkfd, it stays open across `exec`.
    let descriptor = FileDescriptorReservation::get_unused_fd_flags(0)?;
    let file = anon_file::open(c"kfd_smi_ev", SmiFile::new(listeners)?, false)?;
    args.anon_fd = descriptor.reserved_fd();
    descriptor.fd_install(file);
    Ok(())
}
