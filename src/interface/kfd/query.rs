// SPDX-License-Identifier: GPL-2.0

//! `RKFD_IOC_QUERY`, which reads the driver's state by topic.

use kernel::prelude::*;
use zerocopy::IntoBytes;

use crate::{
    abi,
    interface::ioctl::write_field,
    log::reject,
    process::{Context, Process},
};

pub(super) fn query(process: &Process, args: &mut abi::rkfd_ioctl_query_args) -> Result {
    if args.pad != 0 {
        return Err(reject!(EINVAL, "pad is not zero"));
    }
    let gpu_id = args.gpu_id;
    let context = || process.context(gpu_id);
    match args.topic {
        abi::RKFD_QUERY_DEVICE => {
            let Context { gpu, client, .. } = context()?;
            answer(args, gpu.interrupts.device_info(client).as_bytes())
        }
        abi::RKFD_QUERY_INTERRUPTS => answer(args, context()?.gpu.interrupts.info().as_bytes()),
        abi::RKFD_QUERY_EVENTS => answer(args, process.events.info().as_bytes()),
        topic => Err(reject!(EINVAL, "topic {topic} is unknown")),
    }
}

/// Stores as much of `data` as fits, and reports its whole size.
fn answer(args: &mut abi::rkfd_ioctl_query_args, data: &[u8]) -> Result {
    let fits = &data[..data.len().min(args.size as usize)];
    write_field("data_ptr", args.data_ptr, fits)?;
    args.size = data.len() as u32;
    Ok(())
}
