// SPDX-License-Identifier: GPL-2.0

//! The ioctls with which a runtime learns about its GPUs and sets itself up on them.

use kernel::prelude::*;

use crate::{
    abi::{self, *},
    hw::gfx,
    interface::ioctl::user_slice,
    log::reject,
    process::{Context, Process},
    sys::clock,
};

pub(super) fn get_version(_: &Process, args: &mut kfd_ioctl_get_version_args) -> Result {
    (args.major_version, args.minor_version) = abi::VERSION;
    Ok(())
}

pub(super) fn get_clock_counters(
    process: &Process,
    args: &mut kfd_ioctl_get_clock_counters_args,
) -> Result {
    // A CPU node has no GPU clock, and clients ask about those too.
    let context = process.find_context(args.gpu_id);
    args.gpu_clock_counter = context.map_or(0, |context| context.gpu.hardware.gpu_clock());
    args.cpu_clock_counter = clock::raw_ns();
    args.system_clock_counter = clock::boottime_ns();
    args.system_clock_freq = 1_000_000_000;
    Ok(())
}

fn apertures(context: &Context) -> kfd_process_device_apertures {
    kfd_process_device_apertures {
        lds_base: gfx::LDS_APERTURE.start,
        lds_limit: gfx::LDS_APERTURE.end - 1,
        scratch_base: gfx::SCRATCH_APERTURE.start,
        scratch_limit: gfx::SCRATCH_APERTURE.end - 1,
        gpuvm_base: gfx::GPUVM_APERTURE.start,
        gpuvm_limit: gfx::GPUVM_APERTURE.end - 1,
        gpu_id: context.name().id,
        pad: 0,
    }
}

pub(super) fn get_apertures(
    process: &Process,
    args: &mut kfd_ioctl_get_process_apertures_args,
) -> Result {
    for (entry, context) in args.process_apertures.iter_mut().zip(&process.contexts) {
        *entry = apertures(context);
    }
    args.num_of_nodes = NUM_OF_SUPPORTED_GPUS.min(process.contexts.len().try_into()?);
    Ok(())
}

pub(super) fn get_apertures_new(
    process: &Process,
    args: &mut kfd_ioctl_get_process_apertures_new_args,
) -> Result {
    let room = args.num_of_nodes as usize;
    if room == 0 {
        args.num_of_nodes = process.contexts.len().try_into()?;
        return Ok(());
    }
    let count = room.min(process.contexts.len());
    args.num_of_nodes = count.try_into()?;
    let size = count * size_of::<kfd_process_device_apertures>();
    let mut writer = user_slice(args.kfd_process_device_apertures_ptr, size).writer();
    (process.contexts.iter().take(count))
        .try_for_each(|context| writer.write_slice(apertures(context).as_bytes()))
        .map_err(|error| reject!(error, "kfd_process_device_apertures_ptr cannot be written"))
}

pub(super) fn get_tile_config(
    process: &Process,
    args: &mut kfd_ioctl_get_tile_config_args,
) -> Result {
    let chip = process.context(args.gpu_id)?.gpu.hardware.chip;
    // Since gfx9 there are no tables of tiling modes, nor banks and ranks to tell of.
    args.gb_addr_config = chip.address_config;
    (args.num_tile_configs, args.num_macro_tile_configs) = (0, 0);
    (args.num_banks, args.num_ranks) = (0, 0);
    Ok(())
}

/// Since gfx9 the page tables decide how memory is cached, so a valid policy has no effect.
pub(super) fn set_memory_policy(
    process: &Process,
    args: &mut kfd_ioctl_set_memory_policy_args,
) -> Result {
    let check = |field: &str, policy: u32| match policy {
        KFD_IOC_CACHE_POLICY_COHERENT | KFD_IOC_CACHE_POLICY_NONCOHERENT => Ok(()),
        _ => Err(reject!(EINVAL, "{field} {policy} is unknown")),
    };
    check("default_policy", args.default_policy)?;
    check("alternate_policy", args.alternate_policy)?;
    // ROCm also calls this for a GPU whose render node it lacks, and gives up if that fails.
    process.context(args.gpu_id).map(drop)
}

/// Since gfx9 each queue names its own scratch memory, so no register takes this address.
pub(super) fn set_scratch_backing_va(
    process: &Process,
    args: &mut kfd_ioctl_set_scratch_backing_va_args,
) -> Result {
    process.acquired_context(args.gpu_id, ENODEV).map(drop)
}

pub(super) fn set_trap_handler(
    process: &Process,
    args: &mut kfd_ioctl_set_trap_handler_args,
) -> Result {
    let context = process.acquired_context(args.gpu_id, ESRCH)?;
    context.set_trap_handler(args.tba_addr, args.tma_addr)
}

pub(super) fn runtime_enable(
    process: &Process,
    args: &mut kfd_ioctl_runtime_enable_args,
) -> Result {
    let has = |mode: u32| args.mode_mask & mode != 0;
    process.set_runtime(
        has(KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK).then_some(kfd_runtime_info {
            r_debug: args.r_debug,
            runtime_state: DEBUG_RUNTIME_STATE_ENABLED,
            ttmp_setup: has(KFD_RUNTIME_ENABLE_MODE_TTMP_SAVE_MASK).into(),
        }),
    )
}
