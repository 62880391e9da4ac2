// SPDX-License-Identifier: GPL-2.0

//! The lists of a target's queues and GPUs.

use kernel::prelude::*;

use super::request::Request;
use crate::{
    abi::*,
    gpu::QueueFormat,
    hw::{chip, gfx},
    interface::{
        ioctl::{write_field, Arguments},
        sysfs::topology,
    },
    log::reject,
    process::{Context, Exceptions, Source, UserQueue},
    sys::cgroup::GFP_CHARGED,
};

/// The entries that the caller has room for, each with the exceptions that it has taken.
struct Snapshot<'a, T> {
    args: &'a mut kfd_ioctl_dbg_trap_snapshot_args,
    exceptions: &'a Exceptions,
    entries: KVVec<(Source, u64, T)>,
    count: u32,
}

impl<'a, T: Arguments> Snapshot<'a, T> {
    fn new(args: &'a mut kfd_ioctl_dbg_trap_snapshot_args, exceptions: &'a Exceptions) -> Self {
        Self {
            args,
            exceptions,
            entries: KVVec::new(),
            count: 0,
        }
    }

    fn add(&mut self, source: Source, describe: impl FnOnce(u64) -> T) -> Result {
        self.count += 1;
        if self.count <= self.args.num_entries {
            self.entries.reserve(1, GFP_CHARGED)?;
            let status = self.exceptions.take(source, self.args.exception_mask);
            (self.entries).push_within_capacity((source, status, describe(status)))?;
        }
        Ok(())
    }

    /// Copies the entries out, unless they could not be `gathered`. A failure loses no exception.
    fn finish(self, gathered: Result) -> Result {
        let stride = self.args.entry_size;
        self.args.entry_size = stride.min(size_of::<T>().try_into()?);
        self.args.num_entries = self.count;
        let result = gathered.and_then(|()| {
            (0..)
                .zip(&self.entries)
                .try_for_each(|(index, (.., entry))| {
                    let address =
                        (self.args.snapshot_buf_ptr).wrapping_add(index * u64::from(stride));
                    let bytes = entry.as_bytes();
                    write_field(
                        "snapshot_buf_ptr",
                        address,
                        bytes.get(..stride as usize).unwrap_or(bytes),
                    )
                })
        });
        for &(source, status, _) in self.entries.iter().filter(|_| result.is_err()) {
            self.exceptions.raise(source, status);
        }
        result
    }
}

fn describe_queue(context: &Context, id: u32, queue: &UserQueue) -> kfd_queue_snapshot_entry {
    let (ring, save_area) = (queue.settings.ring, queue.save_area.clone().unwrap_or(0..0));
    kfd_queue_snapshot_entry {
        exception_status: 0,
        ring_base_address: ring.address,
        write_pointer_address: ring.write_pointer,
        read_pointer_address: ring.read_pointer,
        ctx_save_restore_address: save_area.start,
        queue_id: id,
        gpu_id: context.gpu.id,
        ring_size: ring.size,
        queue_type: match queue.format {
            QueueFormat::Aql => KFD_IOC_QUEUE_TYPE_COMPUTE_AQL,
            QueueFormat::Pm4 => KFD_IOC_QUEUE_TYPE_COMPUTE,
            QueueFormat::Sdma => KFD_IOC_QUEUE_TYPE_SDMA,
        },
        ctx_save_restore_area_size: (save_area.end - save_area.start) as u32,
        reserved: 0,
    }
}

pub(super) fn queues(request: &Request<'_>, args: &mut kfd_ioctl_dbg_trap_snapshot_args) -> Result {
    let target = request.attached()?;
    if args.entry_size == 0 {
        args.num_entries = 0;
        return Err(reject!(EINVAL, "entry_size is 0"));
    }
    let mut snapshot = Snapshot::new(args, target.exceptions());
    let gathered = target.contexts.iter().try_for_each(|context| {
        context.queues.lock().iter().try_for_each(|(&id, queue)| {
            snapshot.add(queue.exceptions.source(), |exception_status| {
                kfd_queue_snapshot_entry {
                    exception_status,
                    ..describe_queue(context, id, queue)
                }
            })
        })
    });
    drop(target);
    snapshot.finish(gathered)
}

fn describe_device(context: &Context, exception_status: u64) -> kfd_dbg_device_info_entry {
    let device = context.gpu.hardware.function.device();
    let (chip, shape) = (context.gpu.hardware.chip, &context.gpu.hardware.shape);
    kfd_dbg_device_info_entry {
        exception_status,
        lds_base: gfx::LDS_APERTURE.start,
        lds_limit: gfx::LDS_APERTURE.end - 1,
        scratch_base: gfx::SCRATCH_APERTURE.start,
        scratch_limit: gfx::SCRATCH_APERTURE.end - 1,
        gpuvm_base: gfx::GPUVM_APERTURE.start,
        gpuvm_limit: gfx::GPUVM_APERTURE.end - 1,
        gpu_id: context.gpu.id,
        location_id: device.dev_id().into(),
        vendor_id: topology::AMD_VENDOR_ID,
        device_id: chip.device_id.into(),
        revision_id: device.revision_id().into(),
        subsystem_vendor_id: device.subsystem_vendor_id().into(),
        subsystem_device_id: device.subsystem_device_id().into(),
        fw_version: chip.mec_firmware_version,
        gfx_target_version: chip.gfx_target_version,
        simd_count: shape.compute_units() * chip::SIMDS_PER_CU,
        max_waves_per_simd: chip.waves_per_simd,
        array_count: shape.engines(),
        simd_arrays_per_engine: 1,
        num_xcc: shape.xccs(),
        capability: topology::capability(chip),
        debug_prop: topology::debug_properties(chip),
        capability2: 0,
        pad: 0,
    }
}

pub(super) fn devices(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_snapshot_args,
) -> Result {
    let exceptions = request.attached()?.exceptions();
    if args.snapshot_buf_ptr == 0 {
        return Err(reject!(EINVAL, "snapshot_buf_ptr is null"));
    }
    let mut snapshot = Snapshot::new(args, exceptions);
    let gathered = request.gpus().iter().try_for_each(|context| {
        snapshot.add(Source::Device(context.gpu.id), |status| {
            describe_device(context, status)
        })
    });
    snapshot.finish(gathered)
}
