// SPDX-License-Identifier: GPL-2.0

//! The ioctls that make, change and destroy queues.

use kernel::{page::PAGE_SIZE, prelude::*};

use super::wave_state::WaveState;
use crate::{
    abi::*,
    gpu::{QueueFormat, QueueHandle, QueueProperties, QueueSettings, QueueType, Waiting},
    hw::{chip, mqd::ComputeAreas, Ring},
    interface::ioctl::{user_slice, write_field},
    log::reject,
    mm::QueueBuffer,
    process::{registry, Context, Process, UserQueue},
    sys::task,
};

const PAGE: u64 = PAGE_SIZE as u64;

/// Checks that an address is not the kernel's.
fn check_user_address(field: &str, address: u64) -> Result {
    if !task::is_user_range(address, size_of::<u64>()) {
        return Err(reject!(EFAULT, "{field} {address:#x} is no user address"));
    }
    Ok(())
}

/// Zero passes too.
fn check_power_of_two(field: &str, size: u32) -> Result {
    if size.count_ones() > 1 {
        return Err(reject!(EINVAL, "{field} {size} is not a power of two"));
    }
    Ok(())
}

/// Checks an area's size against the least that the chip needs.
fn check_at_least(field: &str, size: u64, least: u32) -> Result {
    if size < least.into() {
        return Err(reject!(EINVAL, "{field} {size} is below {least}"));
    }
    Ok(())
}

/// Checks the settings that `CREATE_QUEUE` and `UPDATE_QUEUE` share.
fn settings(mut ring: Ring, percentage: u32, priority: u32) -> Result<QueueSettings> {
    let (percentage, size) = (percentage & 0xff, ring.size);
    if percentage > KFD_MAX_QUEUE_PERCENTAGE {
        return Err(reject!(
            EINVAL,
            "queue_percentage {percentage} is above 100"
        ));
    } else if priority > KFD_MAX_QUEUE_PRIORITY {
        return Err(reject!(EINVAL, "queue_priority {priority} is above 15"));
    }
    check_user_address("ring_base_address", ring.address)?;
    check_power_of_two("ring_size", size)?;
    ring.size = ring.size.max(KFD_MIN_QUEUE_RING_SIZE);
    Ok(QueueSettings {
        ring,
        priority: priority.try_into()?,
        enabled: percentage != 0 && ring.address != 0,
    })
}

/// Holds the `used` bytes at `address`. Like amdkfd, wants them in the first page of a mapping
/// that is just large enough for `size`.
fn hold(context: &Context, field: &str, address: u64, used: u64, size: u64) -> Result<QueueBuffer> {
    let fits = |buffer: &QueueBuffer| {
        let mapping = &buffer.mapping;
        mapping.start == address & !(PAGE - 1)
            && (mapping.end - mapping.start) / PAGE == size.div_ceil(PAGE)
    };
    let held = match QueueBuffer::new(&context.acquired(ESRCH)?.vm, address, used) {
        Err(ENOMEM) => return Err(ENOMEM),
        held => held.ok(),
    };
    held.filter(fits).ok_or_else(|| {
        reject!(
            EINVAL,
            "{field} {address:#x} is not a mapped buffer of {size} bytes"
        )
    })
}

/// Checks and holds what a compute queue has beside its ring.
fn compute_areas(
    process: &Process,
    context: &Context,
    args: &kfd_ioctl_create_queue_args,
    is_restored: bool,
) -> Result<(ComputeAreas, [Option<QueueBuffer>; 2])> {
    let hold = |field, address, size| hold(context, field, address, size, size);

    let (mut end_of_pipe, mut eop_buffer) = (0..0, None);
    if let (address @ 1.., size) = (args.eop_buffer_address, args.eop_buffer_size) {
        check_at_least("eop_buffer_size", size, chip::EOP_BUFFER_SIZE)?;
        eop_buffer = Some(hold("eop_buffer_address", address, size)?);
        end_of_pipe = address..address.saturating_add(size);
    }

    let (save_address, save_size) = (args.ctx_save_restore_address, args.ctx_save_restore_size);
    let shape = &context.gpu.hardware.shape;
    let (stack, needed) = (args.ctl_stack_size, shape.control_stack_size());
    if stack != needed {
        return Err(reject!(EINVAL, "ctl_stack_size {stack} is not {needed}"));
    }
    check_at_least(
        "ctx_save_restore_size",
        save_size.into(),
        shape.save_area_size(),
    )?;
    let per_xcc = u64::from(save_size) + u64::from(shape.debug_area_size());
    let allocated = per_xcc * u64::from(shape.xccs());
    let shared = save_address..save_address.saturating_add(allocated.next_multiple_of(PAGE));
    let is_shared = match is_restored {
        // Its ranges have no attributes before `RESUME`.
        true => !context.acquired(ESRCH)?.vm.has_any(shared),
        false => process.svm.keeps_mapped(context.name(), shared),
    };
    let is_shared = is_shared && save_address % PAGE == 0;
    let hold_save_area = || hold("ctx_save_restore_address", save_address, allocated);
    let save_area = (!is_shared).then(hold_save_area).transpose()?;
    let areas = ComputeAreas {
        end_of_pipe,
        save_address,
        save_size,
    };
    Ok((areas, [eop_buffer, save_area]))
}

/// What `queue_type` asks for, and for SDMA which engine.
fn format(args: &kfd_ioctl_create_queue_args) -> Result<(QueueFormat, Option<u32>)> {
    match args.queue_type {
        KFD_IOC_QUEUE_TYPE_COMPUTE => Ok((QueueFormat::Pm4, None)),
        KFD_IOC_QUEUE_TYPE_COMPUTE_AQL => Ok((QueueFormat::Aql, None)),
        KFD_IOC_QUEUE_TYPE_SDMA => Ok((QueueFormat::Sdma, None)),
        KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID if args.sdma_engine_id < chip::SDMA_ENGINES => {
            Ok((QueueFormat::Sdma, Some(args.sdma_engine_id)))
        }
        KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID => Err(reject!(
            EINVAL,
            "sdma_engine_id {} names no engine",
            args.sdma_engine_id
        )),
        KFD_IOC_QUEUE_TYPE_SDMA_XGMI => Err(reject!(ENOMEM, "queue_type: there is no XGMI engine")),
        other => Err(reject!(ENOTSUPP, "queue_type {other} is unknown")),
    }
}

/// What a process knows a queue by.
#[derive(Clone, Copy)]
pub(super) struct Names {
    pub(super) id: u32,
    pub(super) doorbell_slot: u32,
}

pub(super) fn create(process: &Process, args: &mut kfd_ioctl_create_queue_args) -> Result {
    create_as(process, args, None)
}

/// As [`create`], with the `names` that the queue had before a restore.
pub(super) fn create_as(
    process: &Process,
    args: &mut kfd_ioctl_create_queue_args,
    names: Option<Names>,
) -> Result {
    let ring = Ring {
        address: args.ring_base_address,
        size: args.ring_size,
        read_pointer: args.read_pointer_address,
        write_pointer: args.write_pointer_address,
    };
    let settings = settings(ring, args.queue_percentage, args.queue_priority)?;
    args.ring_size = settings.ring.size;
    check_power_of_two("metadata_ring_size", args.metadata_ring_size)?;
    check_user_address("read_pointer_address", ring.read_pointer)?;
    check_user_address("write_pointer_address", ring.write_pointer)?;
    check_user_address("eop_buffer_address", args.eop_buffer_address)?;
    check_user_address("ctx_save_restore_address", args.ctx_save_restore_address)?;
    let (format, sdma_engine) = format(args)?;

    let gpu_id = args.gpu_id;
    let context = process.acquired_context(gpu_id, ESRCH)?;
    context.gpu.memory.device.check_bound()?;
    context.activate()?;
    let pointer = |field, address| -> Result<_> {
        Ok(KBox::new(
            hold(context, field, address, 8, PAGE)?,
            GFP_KERNEL,
        )?)
    };
    let write_pointer = pointer("write_pointer_address", ring.write_pointer)?;
    let read_pointer = pointer("read_pointer_address", ring.read_pointer)?;
    let used = u64::from(args.ring_size);
    let size = match format {
        QueueFormat::Aql => used + u64::from(args.metadata_ring_size),
        _ => used,
    };
    let ring = hold(context, "ring_base_address", ring.address, used, size)?;

    let [_, pm4_xcc, ..] = args.queue_percentage.to_le_bytes();
    let compute_areas = || compute_areas(process, context, args, names.is_some());
    let (engine, areas) = match format {
        QueueFormat::Aql => compute_areas().map(|(areas, held)| (QueueType::Aql(areas), held))?,
        QueueFormat::Pm4 => {
            compute_areas().map(|(areas, held)| (QueueType::Pm4(areas, pm4_xcc), held))?
        }
        QueueFormat::Sdma => (QueueType::Sdma(sdma_engine), [None, None]),
    };
    process.add_queue(context, names.map(|names| names.id), |id| {
        let properties = QueueProperties {
            id,
            doorbell_slot: names.map(|names| names.doorbell_slot),
            engine,
            settings,
            read_pointer,
            write_pointer,
        };
        let handle = QueueHandle::new(&context.client, properties)?;
        let (start, size) = (args.ctx_save_restore_address, args.ctx_save_restore_size);
        let save_area =
            (format != QueueFormat::Sdma).then_some(start..start.saturating_add(size.into()));
        let key = (context.gpu.id, handle.doorbell_offset() / 8);
        let save_address = save_area.as_ref().map(|area| area.start);
        args.queue_id = id;
        args.doorbell_offset = mmap_offset::doorbell(gpu_id, handle.doorbell_offset());
        Ok(UserQueue {
            exceptions: process.events.route_exceptions(key, id, save_address)?,
            handle,
            format,
            asked: *args,
            settings,
            ring,
            save_area,
            _areas: areas,
            _waiting: (process.svm.xnack())
                .then(|| Waiting::new(context.gpu.interrupts.watchdog())),
            gws: None,
        })
    })?;
    note_change()
}

/// Has sysfs follow the queues.
pub(super) fn note_change() -> Result {
    registry::get().map(|registry| registry.note_change())
}

pub(super) fn destroy(process: &Process, args: &mut kfd_ioctl_destroy_queue_args) -> Result {
    process.remove_queue(args.queue_id)?;
    note_change()
}

pub(super) fn update(process: &Process, args: &mut kfd_ioctl_update_queue_args) -> Result {
    let ring = Ring {
        address: args.ring_base_address,
        size: args.ring_size,
        read_pointer: 0,
        write_pointer: 0,
    };
    let mut settings = settings(ring, args.queue_percentage, args.queue_priority)?;
    let (address, size) = (settings.ring.address, settings.ring.size);

    process.with_queue(args.queue_id, EFAULT, |context, queue| {
        // A queue without a ring is paused, and keeps its hold on the old one.
        settings.ring = queue.settings.ring;
        let mut new_ring = None;
        if address != 0 && (address, size) != (settings.ring.address, settings.ring.size) {
            let bytes = size.into();
            let held = hold(context, "ring_base_address", address, bytes, bytes);
            new_ring = Some(held.map_err(|error| if error == EINVAL { EFAULT } else { error })?);
            (settings.ring.address, settings.ring.size) = (address, size);
        }

        queue.handle.stop().update(settings)?;
        queue.settings = settings;
        let Some(ring) = new_ring else { return Ok(()) };
        (queue.ring, queue.asked.metadata_ring_size) = (ring, 0);
        note_change()
    })
}

pub(super) fn set_cu_mask(process: &Process, args: &mut kfd_ioctl_set_cu_mask_args) -> Result {
    let bits = args.num_cu_mask;
    if bits == 0 || bits % u32::BITS != 0 {
        return Err(reject!(EINVAL, "num_cu_mask {bits} is not 32, 64 or so on"));
    }
    // No GPU has more compute units than that.
    let (mut mask, bytes) = ([0; 16], bits.min(u128::BITS) as usize / 8);
    let mut reader = user_slice(args.cu_mask_ptr, bytes).reader();
    (reader.read_slice(mask.get_mut(..bytes).ok_or(EINVAL)?))
        .map_err(|error| reject!(error, "cu_mask_ptr cannot be read"))?;
    process.with_queue(args.queue_id, EFAULT, |_, queue| {
        queue.handle.stop().set_cu_mask(u128::from_le_bytes(mask))
    })
}

pub(super) fn get_wave_state(
    process: &Process,
    args: &mut kfd_ioctl_get_queue_wave_state_args,
) -> Result {
    let id = args.queue_id;
    let state = process.with_queue(id, EFAULT, |_, queue| {
        if queue.format == QueueFormat::Sdma || queue.settings.enabled {
            return Err(reject!(EINVAL, "queue_id {id} is no paused compute queue"));
        }
        WaveState::of(queue)
    })?;
    [args.ctl_stack_used_size, args.save_area_used_size] = state.sizes();
    state.write(args.ctl_stack_address, |address, bytes| {
        write_field("ctl_stack_address", address, bytes)
    })
}

pub(super) fn alloc_gws(process: &Process, args: &mut kfd_ioctl_alloc_queue_gws_args) -> Result {
    let count = args.num_gws;
    process.with_queue(args.queue_id, EINVAL, |context, queue| {
        args.first_gws = 0;
        if count == 0 {
            let released = queue.gws.take().map(drop);
            return released
                .ok_or_else(|| reject!(EINVAL, "num_gws is 0, but the queue holds none"));
        }
        let gws = context.client.claim_gws(count.min(chip::GWS_RESOURCES));
        queue.gws = Some(gws.map_err(|error| reject!(error, "num_gws {count} cannot be granted"))?);
        Ok(())
    })
}
