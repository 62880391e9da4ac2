// SPDX-License-Identifier: GPL-2.0

//! The ioctls of profilers: the lock for device-wide counters, PC sampling and streamed counters.

use kernel::prelude::*;
use zerocopy::IntoBytes;

use crate::{
    abi::*,
    interface::ioctl::{read_one, write_field},
    log::reject,
    process::{Process, SpmBuffer},
    sys::{compat::not_supported, task},
};

/// The one way to sample that rkfd offers.
const HOST_TRAP: kfd_pc_sample_info = kfd_pc_sample_info {
    interval: 0,
    interval_min: 512,
    interval_max: u32::MAX as u64,
    flags: 0,
    method: KFD_IOCTL_PCS_METHOD_HOSTTRAP,
    type_: KFD_IOCTL_PCS_TYPE_TIME_US,
};
/// 0.1, which stands for that method.
const PC_SAMPLE_VERSION: u32 = 1;

pub(super) fn profiler(process: &Process, args: &mut kfd_ioctl_profiler_args) -> Result {
    let [gpu_id, lock, perfcount_enable] = args.parameters;
    match args.op {
        KFD_IOC_PROFILER_VERSION => {
            args.parameters[0] = KFD_IOC_PROFILER_VERSION_NUM;
            Ok(())
        }
        KFD_IOC_PROFILER_PMC if !task::may_monitor_performance() => Err(reject!(
            EPERM,
            "op: counting other processes takes CAP_PERFMON"
        )),
        KFD_IOC_PROFILER_PMC => {
            let context = process.context(gpu_id)?;
            match lock {
                0 => context.profiling.lock().unlock(),
                1 => (context.profiling.lock()).lock(&context.client, perfcount_enable == 1),
                _ => Err(reject!(EINVAL, "lock {lock} is neither 0 nor 1")),
            }
        }
        KFD_IOC_PROFILER_PTL_CONTROL => {
            process.context(gpu_id)?;
            Err(reject!(
                not_supported(),
                "op: this GPU has no limit on peak operations"
            ))
        }
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}

fn list_methods(args: &mut kfd_ioctl_pc_sample_args) -> Result {
    match (
        args.sample_info_ptr,
        core::mem::replace(&mut args.num_sample_info, 1),
    ) {
        (0, _) => Ok(()),
        (_, 0) => Err(reject!(ENOSPC, "num_sample_info 0 leaves no room")),
        (address, _) => write_field("sample_info_ptr", address, HOST_TRAP.as_bytes()),
    }
}

/// The interval in microseconds that a new session asks for.
fn interval(args: &kfd_ioctl_pc_sample_args) -> Result<u32> {
    if args.num_sample_info != 1 {
        return Err(reject!(
            EINVAL,
            "num_sample_info {} is not 1",
            args.num_sample_info
        ));
    }
    let kfd_pc_sample_info {
        interval,
        method,
        type_,
        ..
    } = read_one("sample_info_ptr", args.sample_info_ptr)?;
    let (least, most) = (HOST_TRAP.interval_min, HOST_TRAP.interval_max);
    if (method, type_) != (HOST_TRAP.method, HOST_TRAP.type_) {
        return Err(reject!(
            not_supported(),
            "method {method} with type {type_} is not on offer"
        ));
    } else if !(least..=most).contains(&interval) {
        return Err(reject!(
            EINVAL,
            "interval {interval} is not from {least} to {most}"
        ));
    }
    Ok(interval.try_into()?)
}

pub(super) fn pc_sample(process: &Process, args: &mut kfd_ioctl_pc_sample_args) -> Result {
    args.version = PC_SAMPLE_VERSION;
    let context = process.context(args.gpu_id)?;
    let (client, id, profiling) = (&context.client, args.trace_id, || context.profiling.lock());
    match args.op {
        KFD_IOCTL_PCS_OP_QUERY_CAPABILITIES => list_methods(args),
        KFD_IOCTL_PCS_OP_CREATE => {
            let interval = interval(args)?;
            args.trace_id = profiling().create_session(client, interval)?;
            Ok(())
        }
        KFD_IOCTL_PCS_OP_DESTROY => profiling().destroy_session(id),
        KFD_IOCTL_PCS_OP_START => profiling().set_started(client, id, true),
        KFD_IOCTL_PCS_OP_STOP => profiling().set_started(client, id, false),
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}

fn spm_buffer(args: &kfd_ioctl_spm_args) -> Result<Option<SpmBuffer>> {
    const HEADER: u32 = size_of::<kfd_ioctl_spm_buffer_header>() as u32;
    let (address, size) = (args.dest_buf, args.buf_size);
    if address == 0 {
        return Ok(None);
    } else if size <= HEADER {
        return Err(reject!(
            EINVAL,
            "buf_size {size} has no room after the header"
        ));
    } else if !task::is_user_range(address, size as usize) {
        return Err(reject!(EFAULT, "dest_buf {address:#x} is no user address"));
    }
    let (address, room) = (address.try_into()?, size - HEADER);
    Ok(Some(SpmBuffer { address, room }))
}

pub(super) fn rlc_spm(process: &Process, args: &mut kfd_ioctl_spm_args) -> Result {
    let context = process.context(args.gpu_id)?;
    match args.op {
        KFD_IOCTL_SPM_OP_ACQUIRE => context.profiling.lock().acquire_stream(&context.client),
        KFD_IOCTL_SPM_OP_RELEASE => context.profiling.lock().release_stream(),
        KFD_IOCTL_SPM_OP_SET_DEST_BUF => {
            let reader = context.profiling.lock().stream()?;
            let header = reader.exchange(spm_buffer(args)?, &mut args.timeout)?;
            (args.bytes_copied, args.has_data_loss) = (header.bytes_copied, header.has_data_loss);
            Ok(())
        }
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}
