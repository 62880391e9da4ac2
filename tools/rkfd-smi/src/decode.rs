// SPDX-License-Identifier: GPL-2.0

//! The answer of `RKFD_IOC_STATUS`. Each function reads a structure of `uapi/rkfd.h` in order.

use crate::status::*;
use anyhow::{Context, Result};

const DEVICE: u32 = 1;
const INTERRUPTS: u32 = 2;
const SCHEDULER: u32 = 3;
const PROCESS: u32 = 4;
const EVENTS: u32 = 5;
const QUEUE: u32 = 6;

const MAX_DEPENDENCIES: usize = 5;

/// What is left of a structure. Fields past its end read as zero, as an older driver lacks them.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (field, rest) = self.0.split_first_chunk().unwrap_or((&[0; N], &[]));
        self.0 = rest;
        *field
    }

    fn u32(&mut self) -> u32 {
        u32::from_ne_bytes(self.take())
    }

    fn u64(&mut self) -> u64 {
        u64::from_ne_bytes(self.take())
    }

    fn address(&mut self) -> Option<Address> {
        Some(Address(self.u64())).filter(|address| address.0 != 0)
    }
}

/// Decodes all that the driver says of a GPU. Names and paths are left empty.
pub fn device(mut answer: &[u8]) -> Result<Device> {
    let mut device = Device::default();
    while !answer.is_empty() {
        let mut header = Fields(answer);
        let (kind, size) = (header.u32(), header.u32() as usize);
        let body;
        (body, answer) = (header.0.split_at_checked(size)).context("a record is cut short")?;

        let fields = &mut Fields(body);
        let queues_follow = device.scheduler.is_some();
        match (kind, device.processes.last_mut()) {
            (DEVICE, _) => {
                (device.gpu_id, device.health) = (fields.u32(), fields.u32().into());
                (device.vram_size, device.vram_used) = (fields.u64(), fields.u64());
            }
            (INTERRUPTS, _) => device.interrupts = interrupts(fields),
            (SCHEDULER, _) => device.scheduler = Some(scheduler(fields)),
            (PROCESS, _) => device.processes.push(Process {
                queues: queues_follow.then(Vec::new),
                ..process(fields)
            }),
            (EVENTS, Some(Process { events, .. })) => {
                (events.signal_slots, events.signal_events) = (fields.u32(), fields.u32());
                (events.other_events, events.waiters) = (fields.u32(), fields.u32());
            }
            (QUEUE, Some(process)) => process.queues.get_or_insert_default().push(queue(fields)),
            _ => {}
        }
    }
    device.processes.sort_by_key(|process| process.pid);
    for queues in device.processes.iter_mut().flat_map(|one| &mut one.queues) {
        queues.sort_by_key(|queue| queue.id);
    }
    Ok(device)
}

fn interrupts(fields: &mut Fields) -> Interrupts {
    Interrupts {
        mode: fields.u32().into(),
        reason: fields.u32().into(),
        interrupts: fields.u64(),
        entries: fields.u64(),
        overflows: fields.u64(),
        rescues: fields.u64(),
        spurious: fields.u64(),
        strays: fields.u64(),
        storms: fields.u64(),
    }
}

fn scheduler(fields: &mut Fields) -> Scheduler {
    Scheduler {
        loads: fields.u64(),
        preemptions: fields.u64(),
        queue_resets: fields.u64(),
        device_resets: fields.u64(),
        heartbeats: fields.u64(),
    }
}

fn process(fields: &mut Fields) -> Process {
    let (pid, pasid, flags) = (fields.u32() as i32, fields.u32(), fields.u32());
    let [inspectable, stopped, moving_userptr, moving_vram, bad_packet] =
        std::array::from_fn(|bit| flags & (1 << bit) != 0);
    let (cause, address) = (fields.u32(), Address(fields.u64()));
    Process {
        pid,
        name: None,
        pasid,
        inspectable,
        stopped,
        moving_userptr,
        moving_vram,
        bad_packet,
        fault: (cause != 0).then(|| Fault {
            cause: cause.into(),
            address: inspectable.then_some(address),
        }),
        memory: Memory {
            vram: fields.u64(),
            vram_evicted: fields.u64(),
            gtt: fields.u64(),
            userptr: fields.u64(),
        },
        time: Time {
            compute_ns: fields.u64(),
            sdma_ns: fields.u64(),
            evicted_ns: fields.u64(),
        },
        events: Events {
            undelivered: fields.u32(),
            first_undelivered: Some(fields.u32()).filter(|&id| id != 0),
            undelivered_stamp: fields.u64(),
            ..Events::default()
        },
        queues: None,
    }
}

fn queue(fields: &mut Fields) -> Queue {
    Queue {
        id: fields.u32(),
        r#type: fields.u32().into(),
        state: fields.u32().into(),
        priority: fields.u32(),
        ring_size: fields.u32(),
        packet: fields.u32().into(),
        read_pointer: fields.u64(),
        write_pointer: fields.u64(),
        ring_address: fields.address(),
        kernel_object: fields.address(),
        dependencies: (0..MAX_DEPENDENCIES)
            .filter_map(|_| dependency(fields))
            .collect(),
    }
}

fn dependency(fields: &mut Fields) -> Option<Dependency> {
    let (address, value) = (fields.address(), fields.u64() as i64);
    let (readable, _pad) = (fields.u32() != 0, fields.u32());
    Some(Dependency {
        address: address?,
        value: readable.then_some(value),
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
            record(DEVICE, &[7, 99, 4096, 0, 1024, 0, 0xdead, 0xbeef]),
            record(1000, &[1, 2]),
            record(PROCESS, &[42, 3]),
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
        assert!(device(&record(DEVICE, &[1, 2, 3, 4])[..12]).is_err());
    }
}
