// SPDX-License-Identifier: GPL-2.0

//! The format of a checkpoint.

use crate::logic::checkpoint::*;
use zerocopy::IntoBytes;

fn sum(bytes: &[u8]) -> u32 {
    (bytes.iter()).fold(0, |sum, &byte| {
        sum.wrapping_mul(31).wrapping_add(byte.into())
    })
}

#[derive(Clone)]
struct Parts {
    header: Header,
    devices: [Device; 2],
    buffers: [Buffer; 2],
    queue: Queue,
    events: [Event; 2],
    ranges: [SvmRange; 2],
    state: Vec<u32>,
}

impl Parts {
    fn new() -> Self {
        let mut header = Header::default();
        (
            header.devices,
            header.buffers,
            header.queues,
            header.events,
            header.ranges,
        ) = (2, 2, 1, 2, 2);
        Self {
            header,
            devices: [7, 9].map(|gpu_id| Device {
                gpu_id,
                ..Default::default()
            }),
            buffers: [7 << 32 | 5, 9 << 32].map(|handle| Buffer {
                handle,
                mapped_on: 3,
                ..Default::default()
            }),
            queue: Queue {
                gpu_id: 9,
                state_dwords: 2,
                ..Default::default()
            },
            events: [1, 4].map(|id| Event {
                id,
                age: 1,
                ..Default::default()
            }),
            ranges: [0x1000, 0x2000].map(|start| SvmRange {
                start,
                end: start + 0x1000,
                preferred: 7,
                migrating: 1,
                in_place: 2,
                ..Default::default()
            }),
            state: vec![1, 2],
        }
    }

    fn seal(&self) -> Vec<u8> {
        let mut data = [
            self.header.as_bytes(),
            self.devices.as_bytes(),
            self.buffers.as_bytes(),
            self.queue.as_bytes(),
            self.events.as_bytes(),
            self.ranges.as_bytes(),
            self.state.as_bytes(),
        ]
        .concat();
        self.header.seal(&mut data, sum).unwrap();
        data
    }
}

#[test]
fn the_records_of_version_1_keep_their_sizes() {
    let sizes = [
        size_of::<Header>(),
        size_of::<Device>(),
        size_of::<Buffer>(),
        size_of::<Queue>(),
        size_of::<Event>(),
        size_of::<SvmRange>(),
    ];
    assert_eq!((VERSION, sizes), (1, [56, 32, 40, 96, 16, 40]));
}

#[test]
fn what_is_sealed_is_read_back() {
    let parts = Parts::new();
    let data = parts.seal();
    let image = Image::parse(&data, sum).unwrap();
    assert!(image.devices.iter().eq(parts.devices));
    assert!(image.buffers.iter().eq(parts.buffers));
    assert!(image.queues().eq([(parts.queue, parts.state.as_bytes())]));
    assert!(image.events.iter().eq(parts.events));
    assert!(image.ranges.iter().eq(parts.ranges));
    assert_eq!(image.header.objects(), 5);
}

#[test]
fn any_change_or_cut_is_refused() {
    let data = Parts::new().seal();
    for index in 0..data.len() {
        let mut changed = data.clone();
        changed[index] ^= 1;
        assert!(Image::parse(&changed, sum).is_err(), "byte {index}");
        assert!(Image::parse(&data[..index], sum).is_err(), "{index} bytes");
    }
}

#[test]
fn records_that_disagree_are_named() {
    type Forgery = fn(&mut Parts);
    let forgeries: [(&str, Forgery); 13] = [
        ("counts", |it| it.header.buffers = u32::MAX),
        ("flags", |it| it.header.flags = 8),
        ("devices", |it| it.devices[1].gpu_id = 7),
        ("buffers", |it| it.buffers[0].handle = 8 << 32),
        ("buffers", |it| it.buffers[1].handle = it.buffers[0].handle),
        ("buffers", |it| it.buffers[1].mapped_on = 4),
        ("queues", |it| it.queue.gpu_id = 8),
        ("queues", |it| it.state.push(3)),
        ("events", |it| it.events[1].id = 1),
        ("events", |it| it.events[1].age = u64::MAX),
        ("ranges", |it| it.ranges[0].end += 0x1000),
        ("ranges", |it| it.ranges[0].prefetch = 8),
        ("ranges", |it| it.ranges[0].in_place = 1),
    ];
    for (part, forge) in forgeries {
        let mut parts = Parts::new();
        forge(&mut parts);
        assert_eq!(
            Image::parse(&parts.seal(), sum).err(),
            Some(Damage::Malformed(part))
        );
    }
}
