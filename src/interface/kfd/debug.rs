// SPDX-License-Identifier: GPL-2.0

//! `DBG_TRAP`, through which a debugger controls the GPU's side of a process.

mod queues;
mod request;
mod snapshot;

use kernel::prelude::*;
use zerocopy::FromZeros;

use self::request::Request;
use crate::{
    abi::*,
    hw::{debug::Watchpoint, Bounded},
    interface::ioctl::{write_field, Arguments},
    log::reject,
    logic::debug::LaunchMode,
    process::{exception, memory_exception, Process, Source},
    sys::{compat::no_data, ptrace::Pipe},
};

/// Runs `operation` on the member of the arguments' union that it takes.
fn with<T: Arguments, R>(
    request: &Request<'_>,
    operands: &mut [u64; 3],
    operation: fn(&Request<'_>, &mut T) -> Result<R>,
) -> Result<R> {
    let (mut args, _) = T::read_from_prefix(operands.as_bytes()).map_err(|_| EINVAL)?;
    let result = operation(request, &mut args);
    (args.write_to_prefix(operands.as_mut_bytes())).map_err(|_| EINVAL)?;
    result
}

/// Returns the number of queues for the two operations that take a list of them.
pub(super) fn serve(caller: &Process, args: &mut kfd_ioctl_dbg_trap_args) -> Result<u32> {
    caller.check_primary("DBG_TRAP")?;
    let request = &Request::new(caller, args.pid, args.op == KFD_IOC_DBG_TRAP_ENABLE)?;
    let operands = &mut args.operands;
    match args.op {
        KFD_IOC_DBG_TRAP_ENABLE => with(request, operands, enable),
        KFD_IOC_DBG_TRAP_DISABLE => request.attached().map(|mut target| target.detach()),
        KFD_IOC_DBG_TRAP_SEND_RUNTIME_EVENT => with(request, operands, send_runtime_event),
        KFD_IOC_DBG_TRAP_SET_EXCEPTIONS_ENABLED => with(request, operands, set_exceptions),
        KFD_IOC_DBG_TRAP_SET_WAVE_LAUNCH_OVERRIDE => with(request, operands, set_launch_override),
        KFD_IOC_DBG_TRAP_SET_WAVE_LAUNCH_MODE => with(request, operands, set_launch_mode),
        KFD_IOC_DBG_TRAP_SUSPEND_QUEUES => return with(request, operands, queues::suspend),
        KFD_IOC_DBG_TRAP_RESUME_QUEUES => return with(request, operands, queues::resume),
        KFD_IOC_DBG_TRAP_SET_NODE_ADDRESS_WATCH => with(request, operands, set_watch),
        KFD_IOC_DBG_TRAP_CLEAR_NODE_ADDRESS_WATCH => with(request, operands, clear_watch),
        KFD_IOC_DBG_TRAP_SET_FLAGS => with(request, operands, set_flags),
        KFD_IOC_DBG_TRAP_QUERY_DEBUG_EVENT => with(request, operands, query_event),
        KFD_IOC_DBG_TRAP_QUERY_EXCEPTION_INFO => with(request, operands, query_exception),
        KFD_IOC_DBG_TRAP_GET_QUEUE_SNAPSHOT => with(request, operands, snapshot::queues),
        KFD_IOC_DBG_TRAP_GET_DEVICE_SNAPSHOT => with(request, operands, snapshot::devices),
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
    .map(|()| 0)
}

/// Stores as much of `bytes` as `size` has room for, and then has that say how many there are.
fn write_sized(field: &str, address: u64, size: &mut u32, bytes: &[u8]) -> Result {
    let room = core::mem::replace(size, bytes.len().try_into()?);
    write_field(field, address, bytes.get(..room as usize).unwrap_or(bytes))
}

fn enable(request: &Request<'_>, args: &mut kfd_ioctl_dbg_trap_enable_args) -> Result {
    let pipe = Pipe::from_fd(args.dbg_fd).map_err(|error| reject!(error, "dbg_fd is not open"))?;
    let runtime = request.attach(args.exception_mask, pipe)?;
    let written = write_sized(
        "rinfo_ptr",
        args.rinfo_ptr,
        &mut args.rinfo_size,
        runtime.as_bytes(),
    );
    if written.is_err() {
        request.attached()?.detach();
    }
    written
}

fn send_runtime_event(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_send_runtime_event_args,
) -> Result {
    (request.attached()?).pass_on(args.gpu_id, args.queue_id, args.exception_mask)
}

fn set_exceptions(request: &Request<'_>, exception_mask: &mut u64) -> Result {
    request.attached()?.exceptions().set_wanted(*exception_mask);
    Ok(())
}

fn set_launch_override(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_set_wave_launch_override_args,
) -> Result {
    let mut target = request.attached()?;
    let supported = (target.features()).fold(u32::MAX, |all, each| all & each.exceptions());
    let (last_mode, refusal) = match target.features().any(|each| each.is_global) {
        true => (KFD_DBG_TRAP_OVERRIDE_OR, EINVAL),
        false => (KFD_DBG_TRAP_OVERRIDE_REPLACE, EPERM),
    };
    target.set_launch(|launch| {
        let asked = core::mem::replace(&mut args.support_request_mask, supported);
        if args.override_mode > last_mode {
            return Err(reject!(
                refusal,
                "override_mode {} is not supported",
                args.override_mode
            ));
        } else if asked & !supported != 0 {
            return Err(reject!(
                EACCES,
                "support_request_mask {asked:#x} is not supported"
            ));
        }
        let enabled = core::mem::replace(&mut args.enable_mask, launch.exceptions());
        launch.set_exceptions(asked, enabled);
        launch.replaces_exceptions = args.override_mode == KFD_DBG_TRAP_OVERRIDE_REPLACE;
        Ok(())
    })
}

fn set_launch_mode(request: &Request<'_>, &mut mode: &mut u32) -> Result {
    let mut target = request.attached()?;
    // Global registers hold one mode for all who have one, and that is to halt.
    let can_step = !target.features().any(|each| each.is_global);
    target.set_launch(|launch| {
        launch.mode = LaunchMode::new(mode)
            .filter(|&mode| can_step || mode != LaunchMode::SingleStep)
            .ok_or_else(|| reject!(EINVAL, "launch_mode {mode} is not supported"))?;
        Ok(())
    })
}

fn set_watch(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_set_node_address_watch_args,
) -> Result {
    let watchpoint = Watchpoint {
        address: args.address,
        mask: args.mask,
        mode: Bounded::truncate(args.mode),
    };
    args.id = request.attached()?.watch(args.gpu_id, watchpoint)?;
    Ok(())
}

fn clear_watch(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_clear_node_address_watch_args,
) -> Result {
    request.attached()?.unwatch(args.gpu_id, args.id)
}

fn set_flags(request: &Request<'_>, flags: &mut u32) -> Result {
    const UNSUPPORTED: u32 =
        KFD_DBG_TRAP_FLAG_SINGLE_ALU_OP | KFD_DBG_TRAP_FLAG_LDS_OUT_OF_ADDR_RANGE;
    let mut target = request.attached()?;
    let is_imprecise = target.features().any(|each| each.is_global);
    let unsupported = UNSUPPORTED | (u32::from(is_imprecise) * KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP);
    let current = target.flags()?;
    let asked = core::mem::replace(flags, *current);
    if asked & unsupported != 0 {
        return Err(reject!(EACCES, "flags {asked:#x} are not supported"));
    }
    *current = asked;
    Ok(())
}

fn query_event(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_query_debug_event_args,
) -> Result {
    let event = (request.attached()?.exceptions()).take_next(args.exception_mask);
    args.zero();
    let event = event.ok_or(EAGAIN)?;
    (args.exception_mask, args.gpu_id, args.queue_id) =
        (event.exceptions, event.gpu_id, event.queue_id);
    Ok(())
}

fn query_exception(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_query_exception_info_args,
) -> Result {
    let (target, code, id) = (request.attached()?, args.exception_code, args.source_id);
    let source = match code {
        _ if args.info_ptr == 0 => return Err(reject!(EINVAL, "info_ptr is null")),
        EC_QUEUE_WAVE_ABORT..=EC_QUEUE_WAVE_APERTURE_VIOLATION
        | EC_QUEUE_PACKET_DISPATCH_DIM_INVALID..=EC_QUEUE_PACKET_VENDOR_UNSUPPORTED
        | EC_QUEUE_PREEMPTION_ERROR..=EC_QUEUE_NEW => {
            target.with_queue(id, |queue| queue.exceptions.source())
        }
        EC_DEVICE_QUEUE_DELETE..=EC_DEVICE_NEW => {
            (request.gpus().iter().any(|it| it.gpu.id == id)).then_some(Source::Device(id))
        }
        EC_PROCESS_RUNTIME..=EC_PROCESS_DEVICE_REMOVE => Some(Source::Process),
        _ => return Err(reject!(EINVAL, "exception_code {code} is unknown")),
    };
    let source = source.ok_or_else(|| reject!(EINVAL, "source_id {id:#x} names nothing"))?;
    let (exceptions, runtime) = (target.exceptions(), target.runtime());
    drop(target);
    if exceptions.take(source, 0) & exception(code) == 0 {
        return Err(no_data());
    }

    let fault = (code == EC_DEVICE_MEMORY_VIOLATION).then(|| exceptions.fault(id));
    let fault = fault.flatten().map(|fault| memory_exception(id, fault));
    let info = match code {
        EC_PROCESS_RUNTIME => runtime.as_bytes(),
        _ => fault.as_ref().map_or(&[][..], |fault| fault.as_bytes()),
    };
    write_sized("info_ptr", args.info_ptr, &mut args.info_size, info)?;
    if args.clear_exception != 0 {
        exceptions.take(source, exception(code));
    }
    Ok(())
}
