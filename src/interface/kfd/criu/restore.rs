// SPDX-License-Identifier: GPL-2.0

//! Rebuilding a process, through the code of the ioctls that first built it.
//!
//! Its memory is not in place yet, so USERPTR buffers stay empty and SVM ranges wait, until `RESUME`.

use kernel::{prelude::*, types::ScopeGuard};
use zerocopy::FromZeros;

use super::{
    buckets::{bucket, Buckets},
    dump,
};
use crate::{
    abi::*,
    device::MAX_GPUS,
    interface::{
        ioctl::read_array,
        kfd::{event, memory, queue, svm},
    },
    log::reject,
    logic::{
        checkpoint::{Damage, Device, Header, Image, Queue, MAX_SIZE, VERSION},
        event::Saved,
        svm::{Edit, Reach, UNDEFINED},
    },
    process::{Context, PendingRanges, Process},
    sys::{cgroup::GFP_CHARGED, crc::crc32, task::breathe},
};

pub(super) fn restore(process: &Process, args: &kfd_ioctl_criu_args) -> Result {
    let size = args.priv_data_size;
    if size == 0 || size > MAX_SIZE {
        return Err(reject!(
            EINVAL,
            "priv_data_size {size} is not within 1..={MAX_SIZE}"
        ));
    } else if args.devices == 0 || args.priv_data == 0 || (args.bos == 0 && args.num_bos != 0) {
        return Err(reject!(EINVAL, "devices, bos or priv_data is null"));
    }
    let data = read_array("priv_data", args.priv_data, size.try_into()?, u32::MAX)?;
    let image = Image::parse(&data, crc32).map_err(refuse)?;
    let header = &image.header;
    if (args.num_devices, args.num_bos, args.num_objects)
        != (header.devices, header.buffers, header.objects())
    {
        return Err(reject!(EINVAL, "num_* is not as in priv_data"));
    }
    let devices = read_array("devices", args.devices, args.num_devices, MAX_GPUS as u32)?;
    let bos = read_array("bos", args.bos, args.num_bos, u32::MAX)?;
    let restorer = Restorer::new(process, image, &devices)?;
    restorer.check_buckets(&bos)?;

    process.pause()?.restore(&process.contexts, || {
        if !process.is_untouched() {
            return Err(reject!(EINVAL, "op: the process has used /dev/kfd already"));
        }
        let undo = ScopeGuard::new(|| {
            process.undo_restore();
            // The registry outlasts every file.
            let _ = queue::note_change();
        });
        process.allocations.user_memory.defer();
        restorer.restore_devices()?;
        let exported = restorer.restore_buffers(&bos)?.export(args.bos)?;
        (restorer.image.queues())
            .try_for_each(|(queue, state)| restore_queue(process, &queue, state))?;
        let ranges = restorer.ranges()?;
        restorer.restore_events()?;
        undo.dismiss();
        exported.commit();
        Ok(ranges)
    })
}

fn refuse(damage: Damage) -> Error {
    match damage {
        Damage::Foreign => reject!(EINVAL, "priv_data is not from rkfd"),
        Damage::Version(found) => reject!(EINVAL, "priv_data has version {found}, not {VERSION}"),
        Damage::Checksum => reject!(EINVAL, "priv_data is damaged: its checksum is wrong"),
        Damage::Malformed(part) => reject!(EINVAL, "priv_data is damaged in its {part}"),
    }
}

/// Where one of the image's devices goes.
struct Place<'a> {
    device: Device,
    context: &'a Context,
    drm_fd: u32,
}

struct Restorer<'a> {
    process: &'a Process,
    image: Image<'a>,
    /// In the image's order.
    places: KVec<Place<'a>>,
}

impl<'a> Restorer<'a> {
    /// Pairs each of the process's GPUs with one of the image's, as `buckets` say.
    fn new(
        process: &'a Process,
        image: Image<'a>,
        buckets: &[kfd_criu_device_bucket],
    ) -> Result<Self> {
        let (mut places, count) = (KVec::<Place<'_>>::new(), process.contexts.len());
        if buckets.len() != count {
            return Err(reject!(EINVAL, "num_devices is not {count}"));
        }
        for device in image.devices.iter() {
            let id = device.gpu_id;
            let bucket = (buckets.iter().find(|bucket| bucket.user_gpu_id == id))
                .ok_or_else(|| reject!(EINVAL, "devices lack user_gpu_id {id:#x}"))?;
            let actual = bucket.actual_gpu_id;
            let context = (process.context_by_actual_id(actual))
                .filter(|_| places.iter().all(|other| other.context.gpu.id != actual))
                .ok_or_else(|| reject!(EINVAL, "actual_gpu_id {actual:#x} names no free GPU"))?;
            let shape = |it: &Device| (it.gfx_version, it.xccs, it.compute_units);
            if shape(&dump::device(context)?) != shape(&device) {
                return Err(reject!(
                    EINVAL,
                    "actual_gpu_id {actual:#x} has another chip or shape"
                ));
            }
            let drm_fd = bucket.drm_fd;
            places.push(
                Place {
                    device,
                    context,
                    drm_fd,
                },
                GFP_CHARGED,
            )?;
        }
        Ok(Self {
            process,
            image,
            places,
        })
    }

    /// criu keeps the buckets apart from the private data, and copies by what they say.
    fn check_buckets(&self, buckets: &[kfd_criu_bo_bucket]) -> Result {
        let facts = |it: &kfd_criu_bo_bucket| (it.addr, it.size, it.gpu_id, it.alloc_flags);
        let mut pairs = self.image.buffers.iter().zip(buckets);
        match pairs.position(|(buffer, given)| facts(&bucket(&buffer, 0)) != facts(given)) {
            Some(index) => Err(reject!(EINVAL, "bos[{index}] is not as in priv_data")),
            None => Ok(()),
        }
    }

    fn members(&self, set: u32) -> impl Iterator<Item = &'a Context> + '_ {
        let members = (self.places.iter().enumerate()).filter(move |(bit, _)| set >> bit & 1 != 0);
        members.map(|(_, place)| place.context)
    }

    fn restore_devices(&self) -> Result {
        let (process, header) = (self.process, &self.image.header);
        (self.places.iter()).for_each(|place| place.context.rename(place.device.gpu_id));
        for Place {
            device,
            context,
            drm_fd,
        } in &self.places
        {
            if device.is_acquired != 0 {
                let (gpu_id, drm_fd) = (device.gpu_id, *drm_fd);
                memory::acquire_vm(process, &mut kfd_ioctl_acquire_vm_args { gpu_id, drm_fd })?;
                context.set_trap_handler(device.trap_handler, device.trap_data)?;
            }
        }
        let xnack_enabled = (header.flags & Header::XNACK != 0).into();
        svm::set_xnack_mode(
            process,
            &mut kfd_ioctl_set_xnack_mode_args { xnack_enabled },
        )?;
        if header.flags & Header::RUNTIME == 0 {
            return Ok(());
        }
        process.set_runtime(Some(kfd_runtime_info {
            r_debug: header.r_debug,
            runtime_state: DEBUG_RUNTIME_STATE_ENABLED,
            ttmp_setup: (header.flags & Header::TTMP_SETUP != 0).into(),
        }))
    }

    fn restore_buffers(&self, given: &[kfd_criu_bo_bucket]) -> Result<Buckets> {
        let (allocations, mut buckets) = (&self.process.allocations, Buckets::default());
        for (buffer, given) in self.image.buffers.iter().zip(given) {
            let is_doubled = buffer.flags & KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM != 0;
            let mut args = kfd_ioctl_alloc_memory_of_gpu_args {
                va_addr: buffer.address,
                size: buffer.size.saturating_mul(1 + u64::from(is_doubled)),
                handle: 0,
                mmap_offset: buffer.user_address,
                gpu_id: buffer.gpu_id(),
                flags: buffer.flags,
            };
            memory::allocate_as(self.process, &mut args, Some(buffer.handle))?;
            (self.members(buffer.mapped_on))
                .try_for_each(|it| allocations.map(buffer.handle, it))?;

            let (object, _) = allocations.object(buffer.handle)?;
            let mut bucket = bucket(&buffer, given.offset);
            bucket.restored_offset = object.mmap_offset();
            buckets.push(bucket, object)?;
            breathe()?;
        }
        Ok(buckets)
    }

    fn restore_events(&self) -> Result {
        let header = &self.image.header;
        if header.signal_slots != 0 {
            let (handle, num_slots, pad) = (header.signal_page, header.signal_slots, 0);
            let mut args = rkfd_ioctl_set_signal_page_args {
                handle,
                num_slots,
                pad,
            };
            event::set_signal_page(self.process, &mut args)?;
        }
        self.image.events.iter().try_for_each(|event| {
            self.process.events.restore(Saved {
                id: event.id,
                age: event.age,
                kind: event::kind_of(event.event_type.into()),
                auto_reset: event.auto_reset != 0,
                signalled: event.is_signalled != 0,
            })
        })
    }

    fn ranges(&self) -> Result<PendingRanges> {
        let mut ranges = PendingRanges::new();
        for range in self.image.ranges.iter() {
            let mut edit = Edit::default();
            edit.preferred = Some(range.preferred);
            edit.prefetch = Some(range.prefetch).filter(|&location| location != UNDEFINED);
            edit.granularity = Some(range.granularity);
            edit.clear_flags(!range.flags);
            edit.set_flags(range.flags);
            for (set, reach) in [
                (u32::MAX, Reach::Never),
                (range.migrating, Reach::Migrating),
                (range.in_place, Reach::InPlace),
            ] {
                (self.members(set)).for_each(|context| edit.set_reach(context.name(), reach));
            }
            ranges.push((range.start..range.end, edit), GFP_CHARGED)?;
        }
        if !ranges.is_empty() {
            self.process.svm.follow_caller()?;
        }
        Ok(ranges)
    }
}

fn restore_queue(process: &Process, saved: &Queue, state: &[u8]) -> Result {
    let mut args = kfd_ioctl_create_queue_args {
        ring_base_address: saved.ring_address,
        write_pointer_address: saved.write_pointer_address,
        read_pointer_address: saved.read_pointer_address,
        ring_size: saved.ring_size,
        gpu_id: saved.gpu_id,
        queue_type: saved.queue_type,
        queue_percentage: saved.percentage,
        queue_priority: saved.priority,
        eop_buffer_address: saved.eop_address,
        eop_buffer_size: saved.eop_size,
        ctx_save_restore_address: saved.save_address,
        ctx_save_restore_size: saved.save_size,
        ctl_stack_size: saved.control_stack_size,
        metadata_ring_size: saved.metadata_ring_size,
        ..FromZeros::new_zeroed()
    };
    let (id, doorbell_slot) = (saved.id, saved.doorbell_slot);
    queue::create_as(process, &mut args, Some(queue::Names { id, doorbell_slot }))?;
    process.with_queue(id, EINVAL, |context, queue| {
        if saved.gws_count != 0 {
            queue.gws = Some(context.client.claim_gws(saved.gws_count)?);
        }
        queue.handle.stop().restore_state(state)
    })
}
