// SPDX-License-Identifier: GPL-2.0

//! SDMA queues.

use crate::rig::{split, wait_until, Place, Rig, PASID, RING_DWORDS, SDMA_DOORBELL, VMID};
use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use vgpu::chip::FB_BASE;
use vgpu::regs::*;

pub struct Sdma<'a> {
    rig: &'a Rig,
    /// From the kernel ring's registers to this queue's.
    distance: u32,
    doorbell: u32,
    ring: Place,
    wptr: Cell<u64>,
}

impl<'a> Sdma<'a> {
    /// The kernel ring for VMID 0, else the first user queue.
    pub fn new(rig: &'a Rig, vmid: u32) -> Self {
        let ring = rig.allocate(RING_DWORDS * 4);
        let (distance, address) = match vmid {
            0 => (0, ring.kernel()),
            _ => (SDMA0_RLC0_RB_CNTL - SDMA0_GFX_RB_CNTL, ring.user()),
        };
        // A process has its doorbells in another page.
        let doorbell = SDMA_DOORBELL + vmid * 1024;
        rig.write(distance + SDMA0_GFX_RB_CNTL, 0);
        rig.write_pair(distance + SDMA0_GFX_RB_BASE, address >> 8);
        rig.write_pair(distance + SDMA0_GFX_RB_RPTR, 0);
        rig.write_pair(distance + SDMA0_GFX_RB_WPTR, 0);
        rig.write(distance + SDMA0_GFX_DOORBELL_OFFSET, doorbell << 2);
        rig.write(distance + SDMA0_GFX_DOORBELL, 1 << 28);
        rig.write(
            distance + SDMA0_GFX_RB_CNTL,
            vmid << 24 | RING_DWORDS.ilog2() << 1 | 1,
        );
        Self {
            rig,
            distance,
            doorbell,
            ring,
            wptr: Cell::new(0),
        }
    }

    pub fn submit(&self, parts: &[&[u32]]) {
        let words = parts.concat();
        self.rig.store_in_ring(self.ring, self.wptr.get(), &words);
        self.wptr.set(self.wptr.get() + words.len() as u64);
        self.rig.ring(self.doorbell, self.wptr.get() * 4);
    }

    /// Takes a register by its number in the kernel ring.
    pub fn read(&self, register: u32) -> u32 {
        self.rig.read(self.distance + register)
    }

    pub fn write(&self, register: u32, value: u32) {
        self.rig.write(self.distance + register, value);
    }

    pub fn is_idle(&self) -> bool {
        self.read(SDMA0_GFX_CONTEXT_STATUS) & 4 != 0
    }

    #[track_caller]
    pub fn run(&self, parts: &[&[u32]]) {
        self.submit(parts);
        wait_until(|| self.is_idle());
    }

    pub fn copy(&self, from: u64, to: u64, bytes: u32) {
        self.run(&[&[1, bytes - 1, 0], &split(from), &split(to)]);
    }

    pub fn fence(&self, address: u64, value: u32) {
        self.run(&[&[5], &split(address), &[value]]);
    }
}

#[test]
fn a_large_copy_goes_through_vram() {
    let rig = Rig::new();
    let sdma = Sdma::new(&rig, 0);
    let data: Vec<u32> = (0..700_001).collect();
    let [from, to] = [(); 2].map(|()| rig.allocate(3 << 20).at(12));
    rig.store(from, &data);
    sdma.copy(from.kernel(), FB_BASE + 1, 4 * 700_001);
    sdma.copy(FB_BASE + 1, to.kernel(), 4 * 700_001);
    assert!(rig.load(to, 700_002) == [&data[..], &[0]].concat());
}

#[test]
fn a_large_copy_gets_exactly_as_far_as_its_first_fault() {
    const HOLE: u64 = 5 * 4096;
    let rig = Rig::new();
    let [from, to] = [(); 2].map(|()| rig.allocate(1 << 20));
    rig.store(from, &[7; 1 << 18]);
    rig.set_entry(to.at(HOLE), 0);
    Sdma::new(&rig, VMID).copy(from.at(12).user(), to.user(), (1 << 20) - 12);
    assert_eq!(rig.only_entry().2, (to.at(HOLE).user() >> 12) as u32);
    let copied = rig.load(to, 1 << 18).into_iter().filter(|&word| word == 7);
    assert_eq!(copied.count() as u64, HOLE / 4);
}

#[test]
fn a_broadcast_copies_to_both_targets() {
    const DWORDS: u32 = 200_001;
    let rig = Rig::new();
    let data: Vec<u32> = (1..=DWORDS).collect();
    let [from, first, second] = [4, 12, 2048].map(|offset| rig.allocate(1 << 20).at(offset));
    rig.store(from, &data);
    let addresses = [from, first, second].map(|place| split(place.user()));
    Sdma::new(&rig, VMID).run(&[&[1 << 27 | 1, 4 * DWORDS - 1, 0], addresses.as_flattened()]);
    for to in [first, second] {
        assert!(rig.load(to, DWORDS as usize + 1) == [&data[..], &[0]].concat());
    }
}

#[test]
fn zeroed_vram_costs_no_host_memory() {
    let rig = Rig::new();
    let (sdma, out) = (Sdma::new(&rig, 0), rig.allocate(8));
    let resident = || rig.device.vram_file().metadata().unwrap().blocks() * 512;
    sdma.run(&[
        &[2 << 30 | 11],
        &split(FB_BASE),
        &[0x0403_0201, (8 << 20) - 4],
    ]);
    assert!(resident() >= 8 << 20);
    sdma.run(&[&[11], &split(FB_BASE + 3), &[0, (8 << 20) - 6]]);
    assert!(resident() < 1 << 20);
    sdma.copy(FB_BASE, out.kernel(), 4);
    sdma.copy(FB_BASE + (8 << 20) - 4, out.at(4).kernel(), 4);
    assert_eq!(rig.load(out, 2), [0x0003_0201, 0x0403_0000]);
}

#[test]
fn a_user_queue_polls_copies_and_signals() {
    let rig = Rig::new();
    let (sdma, data) = (Sdma::new(&rig, VMID), rig.allocate(4096));
    let (gate, counter, from, to) = (data, data.at(8), data.at(64), data.at(1024));
    rig.store(from, &(0..16).collect::<Vec<_>>());
    sdma.submit(&[
        &[1 << 31 | 3 << 28 | 8],
        &split(gate.user()),
        &[1, !0, 0xfff << 16],
        &[8, 0, 0x8000_0000, 0, 0, 0],
        // Two by two dwords, from (1, 2) of rows of four to rows of three.
        &[2 << 29 | 4 << 8 | 1],
        &split(from.user()),
        &[2 << 16 | 1, 3 << 13, 0],
        &split(to.user()),
        &[0, 2 << 13, 0, 1 << 16 | 1, 0],
        &[47 << 25 | 10],
        &split(counter.user()),
        &[!0, !0, 0, 0, 0],
        &[6, 42],
    ]);
    assert!(!sdma.is_idle() && rig.get(to) == 0);
    rig.store(gate, &[1]);
    wait_until(|| sdma.is_idle());
    assert_eq!(rig.load(to, 6), [9, 10, 0, 13, 14, 0]);
    assert_eq!(rig.load(counter, 2), [!0, !0]);
    assert_eq!(rig.only_entry(), ([0x08, 224], PASID, 42));
}

#[test]
fn a_walk_without_bus_mastering_is_no_vm_fault() {
    let rig = Rig::new();
    let sdma = Sdma::new(&rig, VMID);
    rig.device.write_config(4, &[0x2]);
    sdma.submit(&[&[0]]);
    let faults = ["vm_faults", "bus_faults"].map(|name| rig.counter(name));
    assert_eq!(faults, [0, 1]);
}

#[test]
fn a_doorbell_beyond_the_engines_range_is_lost() {
    let rig = Rig::new();
    let (sdma, out) = (Sdma::new(&rig, VMID), rig.allocate(4));
    rig.write(
        BIF_SDMA0_DOORBELL_RANGE,
        20 << 16 | (SDMA_DOORBELL - 20) << 2,
    );
    sdma.submit(&[&[5], &split(out.user()), &[9]]);
    assert_eq!((sdma.read(SDMA0_GFX_RB_WPTR), rig.get(out)), (0, 0));
    rig.write(
        BIF_SDMA0_DOORBELL_RANGE,
        20 << 16 | (SDMA_DOORBELL - 18) << 2,
    );
    sdma.run(&[]);
    assert_eq!(rig.get(out), 9);
}

#[test]
fn the_kernel_ring_writes_and_polls_registers() {
    let rig = Rig::new();
    let (sdma, out) = (Sdma::new(&rig, 0), rig.allocate(4));
    let flush_hdp = [GPU_HDP_FLUSH_DONE << 2, GPU_HDP_FLUSH_REQ << 2, 4, 4, 0];
    sdma.submit(&[
        &[14, SCRATCH_REG0, 1],
        &[3 << 28 | 1 << 26 | 8],
        &flush_hdp,
        &[3 << 28 | 8, SCRATCH_REG0 << 2, 0, 2, !0, 0],
        &[5],
        &split(out.kernel()),
        &[9],
    ]);
    let registers = [SCRATCH_REG0, GPU_HDP_FLUSH_DONE].map(|index| rig.read(index));
    assert_eq!((registers, rig.get(out)), ([1, 4], 0));
    rig.write(SCRATCH_REG0, 2);
    assert_eq!(rig.get(out), 9);
}

#[test]
fn a_user_queue_cannot_write_registers() {
    let rig = Rig::new();
    Sdma::new(&rig, VMID).run(&[&[14, SCRATCH_REG0, 1]]);
    assert_eq!(
        (rig.read(SCRATCH_REG0), rig.counter("unknown_packets")),
        (0, 1)
    );
}
