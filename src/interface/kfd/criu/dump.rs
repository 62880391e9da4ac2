// SPDX-License-Identifier: GPL-2.0

//! Writing down a paused process. What could not be brought back is refused, and never left out.

use kernel::prelude::*;
use zerocopy::Immutable;

use super::buckets::{bucket, Buckets};
use crate::{
    abi::*,
    interface::kfd::{event, memory},
    log::reject,
    logic::{
        checkpoint::{Buffer, Device, Event, Header, Queue, SvmRange, MAX_SIZE},
        svm::Reach,
    },
    mm::Kind,
    process::{Context, Process, UserQueue},
    sys::{cgroup::GFP_CHARGED, compat::not_supported, crc::crc32},
};

/// All that `CHECKPOINT` gives.
#[derive(Default)]
pub(super) struct Dump {
    header: Header,
    pub(super) data: KVVec<u8>,
    pub(super) buckets: Buckets,
}

/// The record of a GPU that is as `context`'s, and has not been acquired.
pub(super) fn device(context: &Context) -> Result<Device> {
    let shape = &context.gpu.hardware.shape;
    Ok(Device {
        gpu_id: context.name().id,
        gfx_version: context.gpu.hardware.chip.gfx_target_version,
        xccs: shape.xccs().try_into()?,
        compute_units: shape.compute_units().try_into()?,
        ..Device::default()
    })
}

/// The set of the process's GPUs that are `in_set`.
fn gpus(process: &Process, in_set: impl Fn(&Context) -> bool) -> u32 {
    let members = process.contexts.iter().filter(|context| in_set(context));
    members.fold(0, |set, context| set | context.name().bit())
}

impl Dump {
    pub(super) fn of(process: &Process) -> Result<Self> {
        let (mut dump, mut states) = (Self::default(), KVVec::new());
        dump.append(&Header::default())?;
        dump.add_process(process)?;
        dump.add_buffers(process)?;
        for context in &process.contexts {
            for (&id, queue) in context.queues.lock().iter() {
                dump.add_queue(id, queue, &mut states)?;
            }
        }
        dump.add_events(process)?;
        dump.add_ranges(process)?;
        dump.append(&states[..])?;
        dump.header.seal(&mut dump.data, crc32).ok_or(EINVAL)?;
        Ok(dump)
    }

    /// The numbers of devices, buffers and objects, and the size of the private data.
    pub(super) fn counts(&self) -> (u32, u32, u32, u64) {
        let header = &self.header;
        (
            header.devices,
            header.buffers,
            header.objects(),
            self.data.len() as u64,
        )
    }

    fn append(&mut self, record: &(impl IntoBytes + Immutable + ?Sized)) -> Result {
        if (self.data.len() + size_of_val(record)) as u64 > MAX_SIZE {
            return Err(reject!(ENOMEM, "priv_data_size would be above {MAX_SIZE}"));
        }
        Ok(self
            .data
            .extend_from_slice(record.as_bytes(), GFP_CHARGED)?)
    }

    fn add_process(&mut self, process: &Process) -> Result {
        let runtime = process.debug.runtime_unless_attached();
        let runtime = runtime.ok_or_else(|| reject!(EBUSY, "op: the process has a debugger"))?;
        self.header.r_debug = runtime.r_debug;
        self.header.flags = flag_if(process.svm.xnack(), Header::XNACK)
            | flag_if(
                runtime.runtime_state == DEBUG_RUNTIME_STATE_ENABLED,
                Header::RUNTIME,
            )
            | flag_if(runtime.ttmp_setup != 0, Header::TTMP_SETUP);

        for context in &process.contexts {
            context.gpu.memory.device.check_bound()?;
            if context.client.is_halted() {
                return Err(reject!(
                    EIO,
                    "op: the process was stopped by a GPU fault or reset"
                ));
            } else if !context.profiling.lock().is_idle() {
                return Err(reject!(EBUSY, "op: the process is profiling"));
            }
            let mut device = device(context)?;
            if context.vm().is_some() {
                device.is_acquired = 1;
                [device.trap_handler, device.trap_data] = context.trap_handler()?;
            }
            self.append(&device)?;
            self.header.devices += 1;
        }
        Ok(())
    }

    fn add_buffers(&mut self, process: &Process) -> Result {
        if !process.allocations.are_private(&process.contexts) {
            return Err(reject!(
                not_supported(),
                "op: the process shares a buffer, or has one of the render node's"
            ));
        }
        process.allocations.try_for_each(|handle, allocation| {
            let object = &allocation.object;
            let buffer = Buffer {
                handle,
                address: allocation.mapping.address,
                size: object.size,
                user_address: if let Kind::User(start) = object.kind {
                    start
                } else {
                    0
                },
                flags: memory::flags_of(object.kind, &allocation.mapping),
                mapped_on: gpus(process, |context| allocation.is_mapped_on(context)),
            };
            if allocation.is_signal_page() {
                self.header.signal_page = handle;
            }
            self.header.buffers += 1;
            self.buckets
                .push(bucket(&buffer, object.mmap_offset()), object.clone())?;
            self.append(&buffer)
        })
    }

    fn add_queue(&mut self, id: u32, queue: &UserQueue, states: &mut KVVec<u32>) -> Result {
        let (stopped, start) = (queue.handle.stop(), states.len());
        let dwords = stopped.state_dwords()?;
        states.resize(start + dwords, 0, GFP_CHARGED)?;
        stopped.save_state(states.get_mut(start..).ok_or(EINVAL)?)?;

        let (asked, settings) = (&queue.asked, &queue.settings);
        let percentage = u32::from(settings.enabled) * KFD_MAX_QUEUE_PERCENTAGE;
        self.header.queues += 1;
        self.append(&Queue {
            id,
            gpu_id: asked.gpu_id,
            queue_type: match asked.queue_type {
                // The doorbell names the engine.
                KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID => KFD_IOC_QUEUE_TYPE_SDMA,
                other => other,
            },
            doorbell_slot: queue.handle.doorbell_offset() / 8,
            ring_address: settings.ring.address,
            read_pointer_address: settings.ring.read_pointer,
            write_pointer_address: settings.ring.write_pointer,
            eop_address: asked.eop_buffer_address,
            eop_size: asked.eop_buffer_size,
            save_address: asked.ctx_save_restore_address,
            save_size: asked.ctx_save_restore_size,
            control_stack_size: asked.ctl_stack_size,
            ring_size: settings.ring.size,
            metadata_ring_size: asked.metadata_ring_size,
            percentage: asked.queue_percentage & !0xff | percentage,
            priority: settings.priority.into(),
            gws_count: queue.gws.as_ref().map_or(0, |gws| gws.count),
            state_dwords: dwords.try_into()?,
        })
    }

    fn add_events(&mut self, process: &Process) -> Result {
        self.header.signal_slots = process.events.info().signal_slots;
        for saved in process.events.save() {
            self.header.events += 1;
            self.append(&Event {
                age: saved.age,
                id: saved.id,
                event_type: event::type_of(saved.kind).try_into()?,
                auto_reset: saved.auto_reset.into(),
                is_signalled: saved.signalled.into(),
            })?;
        }
        Ok(())
    }

    fn add_ranges(&mut self, process: &Process) -> Result {
        for (range, attributes) in process.svm.ranges() {
            let with = |reach| gpus(process, |context| attributes.reach(context.name()) == reach);
            self.header.ranges += 1;
            self.append(&SvmRange {
                start: range.start,
                end: range.end,
                preferred: attributes.preferred,
                prefetch: attributes.prefetch,
                flags: attributes.flags,
                granularity: attributes.granularity,
                migrating: with(Reach::Migrating),
                in_place: with(Reach::InPlace),
            })?;
        }
        Ok(())
    }
}
