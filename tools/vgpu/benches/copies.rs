// SPDX-License-Identifier: GPL-2.0

//! Times large copies through the device against the host's `memcpy`, and watches an idle device.
//!
//! Each time is the best of several rounds, and every copy is checked. Elapsed time means
//! something only on an idle host; CPU time is that of all threads together.

#![allow(dead_code, unused_imports, reason = "the tests use the rest")]

#[path = "../tests/device/queue.rs"]
mod queue;
#[path = "../tests/device/rig.rs"]
mod rig;
#[path = "../tests/device/sdma.rs"]
mod sdma;

use queue::{Gate, Queue};
use rig::{scratch_file, split, Rig, READ_WRITE_EXECUTE, USER, VALID_SYSTEM, VMID};
use sdma::Sdma;
use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// Well beyond a host's caches.
const BYTES: u64 = 128 << 20;
const ROUNDS: usize = 5;
const PAGE: u64 = 4096;
const LARGE_PAGE: u64 = 2 << 20;
/// Where the process sees the buffer in system memory, and the two in VRAM.
const SYSTEM: u64 = USER + BYTES;
const VRAM: [u64; 2] = [USER + 2 * BYTES, USER + 3 * BYTES];

/// Copies 16 bytes for each work-item and moves on by the grid's size, as ROCm's blit kernels do.
/// Its arguments are the source, the target, the size, that step, and the workgroup's size.
#[rustfmt::skip]
const BLIT: [u32; 25] = [
    0xc00e_0100, 0x0000_0000, // s_load_dwordx8 s[4:11], s[0:1], 0x0
    0xbf8c_c07f,              // s_waitcnt lgkmcnt(0)
    0x9202_0a02,              // s_mul_i32 s2, s2, s10
    0xd1fe_0000, 0x0212_0002, // v_add_lshl_u32 v0, s2, v0, 4
    0x7e06_0207,              // v_mov_b32 v3, s7
    0x3204_0006,              // v_add_co_u32 v2, vcc, s6, v0
    0x3806_0680,              // v_addc_co_u32 v3, vcc, 0, v3, vcc
    0x7e02_0205,              // v_mov_b32 v1, s5
    0x3200_0004,              // v_add_co_u32 v0, vcc, s4, v0
    0x3802_0280,              // v_addc_co_u32 v1, vcc, 0, v1, vcc
    0xdc5c_0000, 0x0400_0000, // flat_load_dwordx4 v[4:7], v[0:1]
    0x3200_0009,              // v_add_co_u32 v0, vcc, s9, v0
    0x3802_0280,              // v_addc_co_u32 v1, vcc, 0, v1, vcc
    0xbf8c_0f70,              // s_waitcnt vmcnt(0)
    0xdc7c_0000, 0x0000_0402, // flat_store_dwordx4 v[2:3], v[4:7]
    0x3204_0409,              // v_add_co_u32 v2, vcc, s9, v2
    0x3806_0680,              // v_addc_co_u32 v3, vcc, 0, v3, vcc
    0x8088_0908,              // s_sub_u32 s8, s8, s9
    0xbf07_8008,              // s_cmp_lg_u32 s8, 0
    0xbf85_fff4,              // s_cbranch_scc1 -12
    0xbf81_0000,              // s_endpgm
];

/// Copies [`BYTES`] from one address to another.
type Copier<'a> = &'a dyn Fn(u64, u64);

/// Maps system memory in small pages and VRAM in large ones, as a driver would.
fn map_buffers(rig: &Rig) -> File {
    const BUS_ADDRESS: u64 = 2 << 32;
    const VALID: u64 = 1;
    const TRANSLATE_FURTHER: u64 = 1 << 56;

    let (system, tables) = (scratch_file(BYTES), rig.allocate(BYTES / PAGE * 8));
    rig.device
        .map_dma(BUS_ADDRESS, BYTES, &system, 0, true)
        .unwrap();
    let pages = (BUS_ADDRESS..BUS_ADDRESS + BYTES).step_by(PAGE as usize);
    let entries = pages.flat_map(|page| split(page | VALID_SYSTEM | READ_WRITE_EXECUTE));
    rig.store(tables, &entries.collect::<Vec<_>>());

    let set = |address: u64, entry| {
        rig.set_u64(rig.directory.at((address - USER) / LARGE_PAGE * 8), entry)
    };
    for offset in (0..BYTES).step_by(LARGE_PAGE as usize) {
        let table = tables.at(offset / LARGE_PAGE * PAGE).kernel();
        set(SYSTEM + offset, table | VALID_SYSTEM | TRANSLATE_FURTHER);
        set(VRAM[0] + offset, offset | VALID | READ_WRITE_EXECUTE);
        set(
            VRAM[1] + offset,
            (BYTES + offset) | VALID | READ_WRITE_EXECUTE,
        );
    }
    system
}

/// The CPU time of the process, and how often its threads have gone to sleep.
fn usage() -> (Duration, i64) {
    // SAFETY: zeros are a valid `rusage`, and the pointer is to one.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (time(usage.ru_utime) + time(usage.ru_stime), usage.ru_nvcsw)
}

/// GB for each second that elapses, and for each second of CPU time.
fn rates(mut copy: impl FnMut()) -> [f64; 2] {
    let mut best = [Duration::MAX; 2];
    for _ in 0..ROUNDS {
        let (start, cpu_start) = (Instant::now(), usage().0);
        copy();
        best = [
            best[0].min(start.elapsed()),
            best[1].min(usage().0 - cpu_start),
        ];
    }
    best.map(|time| BYTES as f64 / time.as_secs_f64() / 1e9)
}

fn main() {
    let rig = Rig::with_vram(2 * BYTES);
    let (system, sdma, queue) = (
        map_buffers(&rig),
        Sdma::new(&rig, VMID),
        Queue::aql(&rig, 0),
    );
    let (kernel, signal) = (Gate::new(&rig), rig.signal(0));
    kernel.replace_code(&BLIT);

    let by_sdma = |from: u64, to: u64| {
        rig.set_u64(signal.at(8), 1);
        let done = [&[5], &split(signal.at(8).user())[..], &[0]].concat();
        sdma.submit(&[&[1, BYTES as u32 - 1, 0], &split(from), &split(to), &done]);
        rig.wait_for(signal);
    };
    let by_kernel = |from: u64, to: u64, items: u32, group: u32| {
        let sizes = [BYTES as u32, 16 * items, group];
        rig.store(
            kernel.arguments,
            &[&split(from)[..], &split(to), &sizes].concat(),
        );
        rig.set_u64(signal.at(8), 1);
        let mut packet = kernel.dispatch(items, signal);
        packet[1] = 1 << 16 | group;
        queue.submit(&packet);
        rig.wait_for(signal);
    };
    let looping = |from, to| by_kernel(from, to, 1024, 64);
    let flat = |from, to| by_kernel(from, to, BYTES as u32 / 16, 256);
    let ways: [(&str, u64, u64, Copier<'_>); 5] = [
        ("SDMA to VRAM", SYSTEM, VRAM[0], &by_sdma),
        ("SDMA from VRAM", VRAM[0], SYSTEM, &by_sdma),
        ("looping kernel to VRAM", SYSTEM, VRAM[0], &looping),
        ("looping kernel within VRAM", VRAM[0], VRAM[1], &looping),
        ("16 bytes a work-item in VRAM", VRAM[0], VRAM[1], &flat),
    ];
    let file = |address: u64| match address {
        SYSTEM => (&system, 0),
        _ => (rig.device.vram_file(), address - VRAM[0]),
    };

    let (mut data, mut copied) = (vec![0; BYTES as usize], vec![0; BYTES as usize]);
    fastrand::fill(&mut data);
    let host = rates(|| black_box(&mut copied).copy_from_slice(&data));
    println!("copy of 128 MiB                GB/s  of memcpy  by CPU time");
    println!("{:28} {:6.1}", "memcpy on one core", host[0]);
    for (name, from, to, copy) in ways {
        data.rotate_left(1);
        file(from).0.write_all_at(&data, file(from).1).unwrap();
        let [elapsed, on_cpu] = rates(|| copy(from, to));
        file(to).0.read_exact_at(&mut copied, file(to).1).unwrap();
        assert!(copied == data, "{name} is wrong");
        println!(
            "{name:28} {elapsed:6.1} {:10.2} {:12.2}",
            elapsed / host[0],
            on_cpu / host[1]
        );
    }

    std::thread::sleep(Duration::from_millis(100));
    let before = usage();
    std::thread::sleep(Duration::from_secs(1));
    let after = usage();
    // One of the sleeps is this thread's.
    let (time, wake_ups) = (after.0 - before.0, after.1 - before.1 - 1);
    println!(
        "idle for 1 s with two queues: {wake_ups} wake-ups, {} us of CPU time",
        time.as_micros()
    );
}
