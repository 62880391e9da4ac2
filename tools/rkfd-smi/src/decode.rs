// SPDX-License-Identifier: GPL-2.0

//! From the records that `RKFD_IOC_STATUS` returns to a [`Device`].

use crate::status::*;
use crate::uapi::*;
use anyhow::{Context, Result};
use zerocopy::{FromBytes, IntoBytes};

/// Structures grow at their end. What an older driver lacks is zero; what a newer adds is ignored.
fn read<T: FromBytes + IntoBytes>(body: &[u8]) -> T {
    let mut value = T::new_zeroed();
    let length = body.len().min(size_of::<T>());
    value.as_mut_bytes()[..length].copy_from_slice(&body[..length]);
    value
}

/// The first record's type and body, and the records after it.
fn split_record(records: &[u8]) -> Option<(u32, &[u8], &[u8])> {
    let (header, rest) = rkfd_record::read_from_prefix(records).ok()?;
    let (body, rest) = rest.split_at_checked(header.size as usize)?;
    Some((header.type_, body, rest))
}

/// Decodes all that the driver says of a GPU. Names and paths are left empty.
pub fn device(mut records: &[u8]) -> Result<Device> {
    let mut device = Device::default();
    while !records.is_empty() {
        let (kind, body, rest) = split_record(records).context("a record is cut short")?;
        records = rest;
        let queues_follow = device.scheduler.is_some();
        match (kind, device.processes.last_mut()) {
            (RKFD_RECORD_DEVICE, _) => {
                let raw: rkfd_device_status = read(body);
                device.gpu_id = raw.gpu_id;
                device.health = raw.health.into();
                device.vram_size = raw.vram_size;
                device.vram_used = raw.vram_used;
            }
            (RKFD_RECORD_INTERRUPTS, _) => device.interrupts = interrupts(read(body)),
            (RKFD_RECORD_SCHEDULER, _) => device.scheduler = Some(scheduler(read(body))),
            (RKFD_RECORD_PROCESS, _) => device.processes.push(Process {
                queues: queues_follow.then(Vec::new),
                ..process(read(body))
            }),
            (RKFD_RECORD_EVENTS, Some(Process { events, .. })) => {
                let raw: rkfd_event_info = read(body);
                events.signal_slots = raw.signal_slots;
                events.signal_events = raw.signal_events;
                events.other_events = raw.other_events;
                events.waiters = raw.waiters;
            }
            (RKFD_RECORD_SVM, Some(process)) => process.svm = svm(read(body)),
            (RKFD_RECORD_QUEUE, Some(Process { queues, .. })) => {
                queues.get_or_insert_default().push(queue(read(body)));
            }
            _ => {}
        }
    }
    device.processes.sort_by_key(|process| process.pid);
    for queues in device.processes.iter_mut().flat_map(|one| &mut one.queues) {
        queues.sort_by_key(|queue| queue.id);
    }
    Ok(device)
}

fn address(raw: u64) -> Option<Address> {
    (raw != 0).then_some(Address(raw))
}

fn interrupts(raw: rkfd_interrupt_info) -> Interrupts {
    Interrupts {
        mode: raw.mode.into(),
        reason: raw.reason.into(),
        interrupts: raw.interrupts,
        entries: raw.entries,
        overflows: raw.overflows,
        rescues: raw.rescues,
        spurious: raw.spurious,
        strays: raw.strays,
        storms: raw.storms,
    }
}

fn scheduler(raw: rkfd_scheduler_status) -> Scheduler {
    Scheduler {
        loads: raw.loads,
        preemptions: raw.preemptions,
        queue_resets: raw.queue_resets,
        device_resets: raw.device_resets,
        heartbeats: raw.heartbeats,
    }
}

fn process(raw: rkfd_process_status) -> Process {
    let has = |flag: u32| raw.flags & flag != 0;
    Process {
        pid: raw.pid,
        name: None,
        pasid: raw.pasid,
        inspectable: has(RKFD_PROCESS_PRIVATE),
        stopped: has(RKFD_PROCESS_STOPPED),
        moving_userptr: has(RKFD_PROCESS_MOVING_USERPTR),
        moving_vram: has(RKFD_PROCESS_MOVING_VRAM),
        bad_packet: has(RKFD_PROCESS_BAD_PACKET),
        fault: (raw.fault != RKFD_FAULT_NONE).then(|| Fault {
            cause: raw.fault.into(),
            address: has(RKFD_PROCESS_PRIVATE).then_some(Address(raw.fault_address)),
        }),
        memory: Memory {
            vram: raw.vram,
            vram_evicted: raw.vram_evicted,
            gtt: raw.gtt,
            userptr: raw.userptr,
        },
        svm: Svm::default(),
        time: Time {
            compute_ns: raw.compute_ns,
            sdma_ns: raw.sdma_ns,
            evicted_ns: raw.evicted_ns,
        },
        events: Events {
            undelivered: raw.undelivered,
            first_undelivered: Some(raw.first_undelivered).filter(|&id| id != 0),
            undelivered_stamp: raw.undelivered_stamp,
            ..Events::default()
        },
        queues: None,
    }
}

fn svm(raw: rkfd_svm_status) -> Svm {
    Svm {
        xnack: raw.xnack != 0,
        ranges: raw.ranges,
        vram: raw.vram,
        gpu_faults: raw.gpu_faults,
        cpu_faults: raw.cpu_faults,
        contended_faults: raw.contended,
        to_vram: raw.to_vram,
        to_system: raw.to_system,
        evicted: raw.evicted,
    }
}

fn queue(raw: rkfd_queue_status) -> Queue {
    Queue {
        id: raw.queue_id,
        r#type: raw.type_.into(),
        state: raw.state.into(),
        priority: raw.priority,
        ring_size: raw.ring_size,
        packet: raw.packet.into(),
        read_pointer: raw.read_pointer,
        write_pointer: raw.write_pointer,
        ring_address: address(raw.ring_address),
        kernel_object: address(raw.kernel_object),
        dependencies: raw.dependencies.iter().filter_map(dependency).collect(),
    }
}

fn dependency(raw: &rkfd_dependency) -> Option<Dependency> {
    Some(Dependency {
        address: address(raw.address)?,
        value: (raw.readable != 0).then_some(raw.value),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, words: &[u32]) -> Vec<u8> {
        let header = [kind, 4 * words.len() as u32];
        header
            .iter()
            .chain(words)
            .flat_map(|word| word.to_ne_bytes())
            .collect()
    }

    #[test]
    fn newer_and_older_drivers_are_understood() {
        let answer = [
            record(
                RKFD_RECORD_DEVICE,
                &[7, 99, 4096, 0, 1024, 0, 0xdead, 0xbeef],
            ),
            record(1000, &[1, 2]),
            record(RKFD_RECORD_PROCESS, &[42, 3]),
        ];
        let device = device(&answer.concat()).unwrap();
        assert_eq!((device.gpu_id, device.health), (7, Health::Unknown));
        assert_eq!((device.vram_size, device.vram_used), (4096, 1024));
        assert_eq!(
            (device.processes[0].pid, device.processes[0].memory.vram),
            (42, 0)
        );
        assert!(device.processes[0].queues.is_none());
    }

    #[test]
    fn a_record_that_is_cut_short_is_an_error() {
        let answer = record(RKFD_RECORD_DEVICE, &[1, 2, 3, 4]);
        for length in 1..answer.len() {
            assert!(device(&answer[..length]).is_err(), "{length} bytes");
        }
    }
}
