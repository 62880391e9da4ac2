// SPDX-License-Identifier: GPL-2.0

//! Address translation and its faults.

use crate::queue::{write_data, Gate, Queue, SAVE};
use crate::rig::*;
use crate::sdma::Sdma;
use vgpu::regs::*;
use vgpu::Bar;

#[test]
fn a_translation_stays_until_its_own_hub_is_invalidated() {
    let rig = Rig::new();
    let (sdma, old, new) = (Sdma::new(&rig, VMID), rig.allocate(4), rig.allocate(4));
    sdma.fence(old.user(), 1);
    rig.set_entry(old, new.kernel() | VALID_SYSTEM | READ_WRITE_EXECUTE);
    rig.write(VM_INVALIDATE_ENG0_REQ, ALL_ENTRIES | 1 << VMID);
    rig.write(
        MMHUB_DISTANCE + VM_INVALIDATE_ENG0_REQ,
        ALL_ENTRIES | 2 << VMID,
    );
    sdma.fence(old.user(), 2);
    rig.write(
        MMHUB_DISTANCE + VM_INVALIDATE_ENG0_REQ + 17,
        ALL_ENTRIES | 1 << VMID,
    );
    assert_eq!(
        rig.read(MMHUB_DISTANCE + VM_INVALIDATE_ENG0_ACK + 17),
        1 << VMID
    );
    sdma.fence(old.user(), 3);
    assert_eq!((rig.get(old), rig.get(new)), (2, 3));
}

/// Whether a page's old translation is gone after `request` for the pages that `range` gives.
fn drops(request: u32, range: impl Fn(u64) -> u64) -> bool {
    let rig = Rig::new();
    let (sdma, old, new) = (Sdma::new(&rig, VMID), rig.allocate(4), rig.allocate(4));
    sdma.fence(old.user(), 1);
    rig.set_entry(old, new.kernel() | VALID_SYSTEM | READ_WRITE_EXECUTE);
    rig.write_pair(
        MMHUB_DISTANCE + VM_INVALIDATE_ENG0_ADDR_RANGE_LO32,
        range(old.user() >> 12),
    );
    rig.write(MMHUB_DISTANCE + VM_INVALIDATE_ENG0_REQ, request | 1 << VMID);
    sdma.fence(old.user(), 2);
    rig.get(new) == 2
}

#[test]
fn an_invalidation_keeps_to_its_range() {
    assert!(drops(ALL_ENTRIES, |page| page << 1));
    assert!(!drops(ALL_ENTRIES, |page| (page ^ 1) << 1));
    let eight_around = |page: u64| (page & !7 | 3) << 1 | 1;
    assert!(drops(ALL_ENTRIES, eight_around));
    assert!(!drops(ALL_ENTRIES, |page| eight_around(page ^ 8)));
}

#[test]
fn an_invalidation_needs_both_levels() {
    let (l2_ptes, l1_ptes, all) = (1 << 18, 1 << 22, |_| (1 << 37) - 1);
    assert!(drops(l2_ptes | l1_ptes, all));
    assert!(!drops(ALL_ENTRIES & !l2_ptes, all));
    assert!(!drops(ALL_ENTRIES & !l1_ptes, all));
}

#[test]
fn nothing_is_stored_without_the_enables() {
    for (register, value) in [
        (MMHUB_DISTANCE + VM_L2_CNTL, 0),
        (MMHUB_DISTANCE + MC_VM_MX_L1_TLB_CNTL, 0x40),
        (MMHUB_DISTANCE + MC_VM_MX_L1_TLB_CNTL, 0x01),
        (SDMA0_CNTL, 1),
    ] {
        let rig = Rig::new();
        let (sdma, out) = (Sdma::new(&rig, VMID), rig.allocate(4));
        sdma.fence(out.user(), 1);
        rig.write(register, value);
        sdma.submit(&[&[5], &split(out.user()), &[2]]);
        assert_eq!(rig.get(out), 1, "{register:#x}");
    }
    for (register, value) in [(CP_PQ_STATUS, 0), (MC_VM_SYSTEM_APERTURE_HIGH_ADDR, 0)] {
        let rig = Rig::new();
        let (queue, out) = (Queue::kernel(&rig), rig.allocate(4));
        queue.submit(&write_data(out.kernel(), 1));
        rig.write(register, value);
        queue.submit(&write_data(out.kernel(), 2));
        assert_eq!(rig.get(out), 1, "{register:#x}");
    }
}

#[test]
fn a_new_pasid_mapping_invalidates_unless_told_not_to() {
    let rig = Rig::new();
    let (sdma, old, new) = (Sdma::new(&rig, VMID), rig.allocate(4), rig.allocate(4));
    sdma.fence(old.user(), 1);
    rig.set_entry(old, new.kernel() | VALID_SYSTEM | READ_WRITE_EXECUTE);
    rig.write(ATC_VMID16_PASID_MAPPING + VMID, 3 << 30 | PASID);
    sdma.fence(old.user(), 2);
    rig.write(ATC_VMID16_PASID_MAPPING + VMID, 2 << 30 | PASID);
    sdma.fence(old.user(), 3);
    assert_eq!((rig.get(old), rig.get(new)), (2, 3));
    assert_eq!(
        rig.read(ATC_VMID_PASID_MAPPING_UPDATE_STATUS),
        1 << (16 + VMID)
    );
}

#[test]
fn a_huge_page_reaches_vram() {
    let rig = Rig::new();
    rig.set_u64(rig.directory.at(100 * 8), 4 << 20 | READ_WRITE_EXECUTE | 1);
    Sdma::new(&rig, VMID).fence(USER + (200 << 20) + 0x12_3450, 77);
    let mut bytes = [0; 4];
    rig.device
        .read_bar(Bar::Vram, (4 << 20) + 0x12_3450, &mut bytes);
    assert_eq!(bytes, [77, 0, 0, 0]);

    rig.reset_function();
    rig.device
        .read_bar(Bar::Vram, (4 << 20) + 0x12_3450, &mut bytes);
    assert_eq!(bytes, [0; 4]);
}

#[test]
fn a_huge_page_is_cached_whole() {
    let rig = Rig::new();
    let (sdma, page) = (Sdma::new(&rig, VMID), USER + (200 << 20));
    let map = |vram: u64| rig.set_u64(rig.directory.at(100 * 8), vram | READ_WRITE_EXECUTE | 1);
    map(4 << 20);
    sdma.fence(page + 0x5000, 1);
    map(8 << 20);
    let without_pde0 = ALL_ENTRIES & !(1 << 19);
    rig.write(
        MMHUB_DISTANCE + VM_INVALIDATE_ENG0_REQ,
        without_pde0 | 1 << VMID,
    );
    sdma.fence(page + 0x1f_f000, 2);
    rig.write(
        MMHUB_DISTANCE + VM_INVALIDATE_ENG0_REQ,
        ALL_ENTRIES | 1 << VMID,
    );
    sdma.fence(page + 0x1f_f000, 3);
    let first_byte = |offset| {
        let mut bytes = [0; 4];
        rig.device.read_bar(Bar::Vram, offset, &mut bytes);
        bytes[0]
    };
    assert_eq!([0x40_5000, 0x5f_f000, 0x9f_f000].map(first_byte), [1, 2, 3]);
}

#[test]
fn a_write_to_a_read_only_page_faults() {
    let rig = Rig::new();
    let page = rig.allocate(4);
    rig.set_entry(page, page.kernel() | VALID_SYSTEM | 1 << 5);
    Sdma::new(&rig, VMID).fence(page.user(), 1);
    let entry = &rig.drain()[0];
    assert_eq!(entry[0], 1 << 31 | VMID << 24 | 0x20 << 16 | 0x12);
    assert_eq!(entry[3..6], [PASID, (page.user() >> 12) as u32, 0x20 | 7]);
    assert_eq!(rig.get(page), 0);
}

#[test]
fn a_faulting_wave_retries_when_its_queue_is_mapped_again() {
    let rig = Rig::new();
    let (queue, gate, signal) = (Queue::aql(&rig, 0), Gate::new(&rig), rig.signal(0));
    rig.set_entry(gate.arguments, 0);
    gate.open();
    queue.submit(&gate.dispatch(640, signal));
    wait_until(|| rig.ih_wptr() != 0);
    queue.dequeue(SAVE);
    assert_eq!(
        rig.only_entry(),
        ([0x1b, 0], PASID, (gate.arguments.user() >> 12) as u32)
    );

    rig.set_entry(
        gate.arguments,
        gate.arguments.kernel() | VALID_SYSTEM | READ_WRITE_EXECUTE,
    );
    queue.load();
    rig.wait_for(signal);
    assert_eq!((gate.entered(), gate.left()), (640, 640));
}

#[test]
fn the_gpu_rings_its_own_doorbell() {
    const DOORBELLS: u64 = 0xe000_0000;
    let rig = Rig::new();
    rig.device.write_config(0x18, &DOORBELLS.to_le_bytes());
    let (kiq, out) = (Queue::kernel(&rig), rig.allocate(4));
    rig.store(kiq.ring, &write_data(out.kernel(), 5));
    Sdma::new(&rig, 0).fence(DOORBELLS + u64::from(kiq.doorbell) * 4, 5);
    assert_eq!(rig.get(out), 5);
}

#[test]
fn dma_stops_with_bus_mastering_and_with_its_mapping() {
    for revoke in [
        |rig: &Rig| rig.device.write_config(4, &[0x2]),
        |rig: &Rig| rig.device.unmap_dma(RAM, RAM_SIZE),
    ] {
        let rig = Rig::new();
        let (kiq, out) = (Queue::kernel(&rig), rig.allocate(4));
        revoke(&rig);
        kiq.submit(&write_data(out.kernel(), 1));
        assert_eq!((rig.get(out), rig.counter("bus_faults")), (0, 1));
    }
}
