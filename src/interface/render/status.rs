// SPDX-License-Identifier: GPL-2.0

//! `RKFD_IOC_STATUS`, which describes a GPU and its processes to `rkfd-smi`.

use kernel::{prelude::*, task::Pid};
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::file::File;
use crate::{
    abi::*,
    gpu::{QueueFormat, QueueStatus},
    interface::ioctl::write_field,
    log::reject,
    logic::{
        aql,
        ih::FaultCause,
        packet::{self, Packet},
    },
    process::{registry, Context, Process},
    sys::{cgroup::GFP_CHARGED, task::breathe},
};

static_assert!(packet::MAX_DEPENDENCIES == RKFD_MAX_DEPENDENCIES as usize);

/// Keeps records for as long as they fit, and measures them all. They are copied out only at the
/// end, since the caller's page faults must not delay another process's exit.
struct Records {
    bytes: KVVec<u8>,
    room: usize,
    size: usize,
}

impl Records {
    fn add<T: IntoBytes + Immutable>(&mut self, kind: u32, body: &T) -> Result {
        let header = rkfd_record {
            type_: kind,
            size: size_of::<T>().try_into()?,
        };
        self.size += size_of_val(&header) + size_of::<T>();
        if self.size > self.room {
            return Ok(());
        }
        self.bytes
            .extend_from_slice(header.as_bytes(), GFP_CHARGED)?;
        Ok(self.bytes.extend_from_slice(body.as_bytes(), GFP_CHARGED)?)
    }
}

pub(super) fn describe(file: &File, args: &mut rkfd_ioctl_status_args) -> Result {
    if args.pid < 0 {
        return Err(reject!(EINVAL, "pid {} is negative", args.pid));
    }
    let gpu = &file.gpu;
    gpu.memory.device.check_bound()?;
    let report = gpu.scheduler.status()?;

    let (bytes, room, size) = (KVVec::new(), args.size as usize, 0);
    let mut records = Records { bytes, room, size };
    let device = rkfd_device_status {
        gpu_id: gpu.id,
        health: report.health,
        vram_size: gpu.hardware.vram_size,
        vram_used: gpu.hardware.vram_size - gpu.memory.free_vram(),
    };
    records.add(RKFD_RECORD_DEVICE, &device)?;
    records.add(RKFD_RECORD_INTERRUPTS, &gpu.interrupts.info())?;
    if report.health != RKFD_HEALTH_UNRESPONSIVE {
        records.add(RKFD_RECORD_SCHEDULER, &report.history)?;
    }

    let queues = &report.queues;
    registry::get()?.try_for_each(|process| {
        let Some(context) = process.context_on(gpu) else {
            return Ok(());
        };
        let pid = context.client.group.number();
        if let Some(pid) = pid.filter(|&pid| args.pid == 0 || args.pid == pid) {
            let subject = Subject {
                process,
                context,
                pid,
                private: context.client.group.may_be_inspected(),
            };
            subject.describe(queues, &mut records)?;
        }
        breathe()
    })?;
    write_field("data_ptr", args.data_ptr, &records.bytes)?;
    args.size = records.size.try_into()?;
    Ok(())
}

/// A process on the GPU, as the caller may see it.
struct Subject<'a> {
    process: &'a Process,
    context: &'a Context,
    pid: Pid,
    /// The caller may learn its addresses.
    private: bool,
}

impl Subject<'_> {
    fn describe(&self, queues: &[QueueStatus], records: &mut Records) -> Result {
        records.add(RKFD_RECORD_PROCESS, &self.status()?)?;
        records.add(RKFD_RECORD_EVENTS, &self.process.events.info())?;
        if let Some(svm) = self.context.svm_status() {
            records.add(RKFD_RECORD_SVM, &svm)?;
        }
        (queues.iter())
            .filter(|queue| queue.pasid == self.context.client.pasid())
            .try_for_each(|queue| records.add(RKFD_RECORD_QUEUE, &self.queue_status(queue)))
    }

    fn if_private(&self, address: u64) -> u64 {
        if self.private {
            address
        } else {
            0
        }
    }

    fn status(&self) -> Result<rkfd_process_status> {
        let Context { gpu, client, .. } = self.context;
        let (errors, activity) = (gpu.interrupts.errors(client), client.stats());
        let file = self.context.drm_file();
        let used = file.map(|file| file.stats()).unwrap_or_default();
        let (undelivered, first) = self.process.events.undelivered();
        let when = |condition, flag| if condition { flag } else { 0 };
        Ok(rkfd_process_status {
            pid: self.pid,
            pasid: client.pasid().into(),
            flags: when(self.private, RKFD_PROCESS_PRIVATE)
                | when(client.is_halted(), RKFD_PROCESS_STOPPED)
                | when(activity.moving_userptr, RKFD_PROCESS_MOVING_USERPTR)
                | when(activity.moving_vram, RKFD_PROCESS_MOVING_VRAM)
                | when(errors.bad_packet, RKFD_PROCESS_BAD_PACKET),
            fault: match errors.fault.map(|fault| fault.cause) {
                None => RKFD_FAULT_NONE,
                Some(FaultCause::NotPresent) => RKFD_FAULT_NOT_PRESENT,
                Some(FaultCause::ReadOnly) => RKFD_FAULT_READ_ONLY,
                Some(FaultCause::NoExecute) => RKFD_FAULT_NO_EXECUTE,
                Some(FaultCause::Unknown) => RKFD_FAULT_UNKNOWN,
            },
            fault_address: self.if_private(errors.fault.map_or(0, |fault| fault.address)),
            vram: used.vram.total,
            vram_evicted: used.evicted,
            gtt: used.gtt.total,
            userptr: used.userptr,
            compute_ns: activity.compute_ns,
            sdma_ns: activity.sdma_ns,
            evicted_ns: activity.evicted_ns,
            undelivered,
            first_undelivered: first.id,
            undelivered_stamp: first.stamp,
        })
    }

    fn queue_status(&self, queue: &QueueStatus) -> rkfd_queue_status {
        let (read_pointer, write_pointer) = queue.pointers.unwrap_or_default();
        let mut status = rkfd_queue_status {
            queue_id: queue.id,
            type_: match queue.format {
                QueueFormat::Aql => KFD_IOC_QUEUE_TYPE_COMPUTE_AQL,
                QueueFormat::Pm4 => KFD_IOC_QUEUE_TYPE_COMPUTE,
                QueueFormat::Sdma => KFD_IOC_QUEUE_TYPE_SDMA,
            },
            state: queue.state,
            priority: queue.settings.priority.into(),
            ring_size: queue.settings.ring.size,
            read_pointer,
            write_pointer,
            ring_address: self.if_private(queue.settings.ring.address),
            ..FromZeros::new_zeroed()
        };
        status.packet = match self.oldest_packet(queue) {
            Err(_) => RKFD_PACKET_UNREADABLE,
            Ok(None) => RKFD_PACKET_NONE,
            Ok(Some(Packet::Unpublished)) => RKFD_PACKET_UNPUBLISHED,
            Ok(Some(Packet::Other)) => RKFD_PACKET_OTHER,
            Ok(Some(Packet::Dispatch(kernel))) => {
                status.kernel_object = self.if_private(kernel);
                RKFD_PACKET_DISPATCH
            }
            Ok(Some(Packet::Barrier(signals))) => {
                status.dependencies = signals
                    .map(|signal| self.dependency::<i64>(signal, packet::SIGNAL_VALUE_OFFSET));
                RKFD_PACKET_BARRIER
            }
            Ok(Some(Packet::Poll(address))) => {
                status.dependencies[0] = self.dependency::<u32>(address, 0);
                RKFD_PACKET_BARRIER
            }
        };
        status
    }

    fn oldest_packet(&self, queue: &QueueStatus) -> Result<Option<Packet>> {
        let (read, written) = queue.pointers.ok_or(EAGAIN)?;
        if read == written {
            return Ok(None);
        }
        let (unit, decode): (_, fn(&_) -> _) = match queue.format {
            QueueFormat::Aql => (aql::PACKET_SIZE, Packet::of_aql),
            QueueFormat::Pm4 => (4, Packet::of_pm4),
            QueueFormat::Sdma => (1, Packet::of_sdma),
        };
        let (ring, mut dwords) = (queue.settings.ring, [0u32; packet::DWORDS]);
        let size = u64::from(ring.size);
        let start = read.wrapping_mul(unit).checked_rem(size).ok_or(EINVAL)?;
        let bytes = dwords.as_mut_bytes();
        let (head, wrapped) = bytes.split_at_mut(bytes.len().min((size - start) as usize));
        let vm = self.context.vm().ok_or(EINVAL)?;
        vm.peek(ring.address.wrapping_add(start), head)?;
        if !wrapped.is_empty() {
            vm.peek(ring.address, wrapped)?;
        }
        Ok(Some(decode(&dwords)))
    }

    /// What lies `offset` bytes after `address`, unless the caller may not know.
    fn dependency<T>(&self, address: u64, offset: u64) -> rkfd_dependency
    where
        T: zerocopy::FromBytes + IntoBytes + Into<i64>,
    {
        let (address, mut value) = (self.if_private(address), T::new_zeroed());
        let (vm, place) = (self.context.vm(), address.wrapping_add(offset));
        let readable =
            address != 0 && vm.is_some_and(|vm| vm.peek(place, value.as_mut_bytes()).is_ok());
        rkfd_dependency {
            address,
            value: value.into(),
            readable: readable.into(),
            pad: 0,
        }
    }
}
