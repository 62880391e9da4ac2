// SPDX-License-Identifier: GPL-2.0

//! `CRIU_OP`, by which criu's amdgpu plugin dumps a process and restores it.

mod buckets;
mod dump;
mod restore;

use kernel::{prelude::*, task::Pid};

use self::dump::Dump;
use crate::{
    abi::*,
    interface::ioctl::write_field,
    log::reject,
    process::{registry, Process},
    sys::{compat::not_supported, ptrace::Target, task},
};

/// The process whose file the call is made on.
pub(super) struct Subject<'a> {
    pub(super) process: &'a Process,
    /// The caller is not that process, but traces it.
    pub(super) by_tracer: bool,
}

pub(super) fn serve(subject: &Subject<'_>, args: &mut kfd_ioctl_criu_args) -> Result {
    let &Subject { process, by_tracer } = subject;
    if !task::may_checkpoint() {
        return Err(reject!(EACCES, "op needs CAP_CHECKPOINT_RESTORE"));
    }
    process.check_primary("CRIU_OP")?;
    match args.op {
        KFD_CRIU_OP_PROCESS_INFO => process_info(process, by_tracer, args),
        KFD_CRIU_OP_CHECKPOINT => checkpoint(process, args),
        KFD_CRIU_OP_UNPAUSE => process.pause()?.end_dump(),
        KFD_CRIU_OP_RESTORE if by_tracer => Err(reject!(
            not_supported(),
            "op: a process restores only itself"
        )),
        KFD_CRIU_OP_RESTORE => restore::restore(process, args),
        KFD_CRIU_OP_RESUME => resume(args.pid),
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}

fn process_info(process: &Process, by_tracer: bool, args: &mut kfd_ioctl_criu_args) -> Result {
    if process.contexts.is_empty() {
        return Err(reject!(ENODEV, "op: the process has no GPU"));
    }
    let pause = process.pause()?;
    pause.start_dump(&process.contexts, by_tracer)?;
    let dump = Dump::of(process).or_else(|error| pause.end_dump().and(Err(error)))?;
    (
        args.num_devices,
        args.num_bos,
        args.num_objects,
        args.priv_data_size,
    ) = dump.counts();
    args.pid = process.group.own_number().ok_or(ESRCH)?.try_into()?;
    Ok(())
}

fn checkpoint(process: &Process, args: &kfd_ioctl_criu_args) -> Result {
    if [args.devices, args.bos, args.priv_data].contains(&0) {
        return Err(reject!(EINVAL, "devices, bos or priv_data is null"));
    }
    process.pause()?.start_capture()?;
    let dump = Dump::of(process)?;
    if dump.counts()
        != (
            args.num_devices,
            args.num_bos,
            args.num_objects,
            args.priv_data_size,
        )
    {
        return Err(reject!(
            EINVAL,
            "num_* or priv_data_size is not as PROCESS_INFO gave it"
        ));
    }
    write_field("priv_data", args.priv_data, &dump.data)?;
    buckets::write_devices(process, args.devices)?;
    dump.buckets.export(args.bos)?.commit();
    Ok(())
}

fn resume(pid: u32) -> Result {
    // criu asks this of every process that it has restored, so none is logged.
    let target = Pid::try_from(pid)
        .ok()
        .and_then(Target::find)
        .ok_or(ESRCH)?;
    let local = registry::get()?.find(target.mm()).ok_or(ESRCH)?;
    let process = local
        .get(target.mm())
        .and_then(|entry| entry.process.as_ref());
    process.ok_or(ESRCH)?.resume(target.mm())
}
