// SPDX-License-Identifier: GPL-2.0

//! A guest cannot crash the model: after seeded garbage and a reset, it works.
//!
//! `VGPU_SEEDS=N` runs more seeds.

use crate::queue::{pm4, write_data, Gate, Queue, RESET, SAVE};
use crate::rig::{split, wait_until, Rig, RAM, RAM_SIZE, USER, VMID};
use crate::sdma::Sdma;
use fastrand::Rng;
use vgpu::chip::FB_BASE;
use vgpu::regs::*;
use vgpu::Bar;

/// Dwords that are likely to get past the first check: addresses, registers, extremes.
fn words(random: &mut Rng, count: usize) -> Vec<u32> {
    let mut words = Vec::new();
    while words.len() < count {
        let offset = random.u64(0x10000..RAM_SIZE);
        match random.u8(..10) {
            0 | 1 => words.extend(split([RAM, USER, FB_BASE][random.usize(..3)] + offset)),
            2 => words.extend(split(u64::MAX - random.u64(..64))),
            3 => words.push(register(random)),
            4 | 5 => words.push(random.u32(..8) << random.u32(..32)),
            6 | 7 => words.push(random.u32(..4)),
            _ => words.push(random.u32(..)),
        }
    }
    words.truncate(count);
    words
}

fn register(random: &mut Rng) -> u32 {
    let run = &TABLE[random.usize(..TABLE.len())];
    run.index + random.u32(..run.count)
}

fn survives(attempt: impl Fn(&Rig, &mut Rng)) {
    let seeds = std::env::var("VGPU_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let rig = Rig::new();
        attempt(&rig, &mut Rng::with_seed(seed));
        rig.power_cycle();
        let (kiq, out) = (Queue::kernel(&rig), rig.allocate(4));
        kiq.submit(&write_data(out.kernel(), 0x600d));
        assert_eq!(rig.get(out), 0x600d);
    }
}

#[test]
fn in_registers_and_doorbells() {
    survives(|rig, random| {
        let (queue, gate) = (Queue::aql(rig, 0), Gate::new(rig));
        queue.submit(&gate.dispatch(256, rig.signal(1)));
        let _sdma = Sdma::new(rig, VMID);
        for _ in 0..1000 {
            let value = words(random, 2);
            let mut bytes = [value[0], value[1]].map(u32::to_le_bytes).concat();
            bytes.truncate(random.usize(1..=8));
            let bar = [Bar::Vram, Bar::Doorbells, Bar::Registers][random.usize(..3)];
            let offset = random.u64(..rig.device.bar_size(bar));
            match random.u8(..12) {
                0 => rig.device.write_bar(bar, offset, &bytes),
                1 => rig.device.read_bar(bar, offset, &mut bytes),
                2 => rig.ring(queue.doorbell, random.u64(..)),
                3 => rig
                    .device
                    .write_config(random.usize(0x10..0x6c - 8), &bytes),
                4 => drop(rig.read(register(random))),
                5 | 6 => queue.write(random.u32(CP_MQD_BASE_ADDR..=CP_HQD_PQ_WPTR_HI), value[0]),
                _ => rig.write(register(random), value[0]),
            }
        }
    });
}

#[test]
fn in_pm4_packets() {
    const OPCODES: [u32; 18] = [
        0x10, 0x15, 0x37, 0x3c, 0x3f, 0x40, 0x46, 0x49, 0x58, 0x76, 0x79, 0x98, 0xa0, 0xa1, 0xa2,
        0xa3, 0xa4, 0xa5,
    ];
    survives(|rig, random| {
        let queues = [Queue::kernel(rig), Queue::user(rig, 0, false)];
        for _ in 0..200 {
            let (queue, length) = (&queues[random.usize(..2)], random.usize(1..12));
            queue.restart();
            queue.submit(&pm4(OPCODES[random.usize(..18)], &[&words(random, length)]));
        }
    });
}

#[test]
fn in_aql_packets_and_descriptors() {
    survives(|rig, random| {
        let (queue, gate, signal) = (Queue::aql(rig, 0), Gate::new(rig), rig.signal(1));
        for index in 0..200 {
            let mut packet = gate.dispatch(256, signal);
            packet[0] = [2, 3, 5, 1 << 16, 2 << 16, 1 << 16 | 2][random.usize(..6)];
            for value in words(random, 3) {
                packet[random.usize(1..16)] = value;
            }
            rig.store(gate.descriptor.at(44), &words(random, 4));
            rig.store(queue.shared.at(0x8c), &words(random, 15));
            queue.submit(&packet);
            queue.write(CP_HQD_DEQUEUE_REQUEST, random.u32(RESET..=SAVE));
            rig.set_u64(queue.shared.at(0x80), index + 1);
            queue.restart();
        }
    });
}

#[test]
fn in_sdma_packets() {
    const OPERATIONS: [u32; 13] = [0, 1, 0x401, 2, 4, 5, 6, 8, 10, 11, 12, 0x20d, 14];
    survives(|rig, random| {
        for _ in 0..200 {
            let header = OPERATIONS[random.usize(..13)] | words(random, 1)[0] & !0xffff;
            Sdma::new(rig, random.u32(..2) * VMID).submit(&[&[header], &words(random, 12)]);
        }
    });
}

#[test]
fn in_page_tables() {
    survives(|rig, random| {
        for _ in 0..200 {
            let entry = words(random, 2);
            let flags = [0x73, 0x71, 3][random.usize(..3)];
            let table = [rig.root.at(255 * 8), rig.directory.at(100 * 8)][random.usize(..2)];
            rig.store(
                table,
                &[entry[0] | flags, entry[1] | random.u32(..) & !0xffff],
            );
            let shape = random.u32(..0x80) | 1;
            rig.write(MMHUB_DISTANCE + VM_CONTEXT0_CNTL + VMID + 1, shape);
            let root = MMHUB_DISTANCE + VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 + 2 * (VMID + 1);
            rig.write_pair(root, table.kernel() | 3);
            let (address, buffer) = (split(random.u64(..) >> random.u32(..64)), (VMID + 1) << 16);
            Sdma::new(rig, 0).submit(&[&[buffer | 4], &address, &[8, 0, 0]]);
        }
    });
}

#[test]
fn in_saved_waves() {
    survives(|rig, random| {
        let (queue, gate) = (Queue::aql(rig, 0), Gate::new(rig));
        queue.submit(&gate.dispatch(128, rig.signal(1)));
        wait_until(|| gate.entered() == 128);
        queue.dequeue(SAVE);
        // The end of the stack with the packets before it, and the end of the first wave.
        let stack = queue.mqd.at(0x2000 - 4 * 72);
        let state = (queue.save_area).at(u64::from(queue.get(CP_HQD_WG_STATE_OFFSET)) - 4 * 48);
        let good = [(stack, rig.load(stack, 72)), (state, rig.load(state, 48))];
        for _ in 0..100 {
            good.iter()
                .for_each(|(place, words)| rig.store(*place, words));
            let (place, intact) = &good[random.usize(..2)];
            rig.store(
                place.at(4 * random.u64(..intact.len() as u64)),
                &words(random, 1),
            );
            queue.load();
            std::thread::yield_now();
            queue.write(CP_HQD_ACTIVE, 0);
        }
    });
}
