// SPDX-License-Identifier: GPL-2.0

//! Many short workgroups, which workers launch by themselves.

use crate::queue::{pm4, release_mem, Gate, Queue, SAVE};
use crate::rig::*;
use vgpu::regs::*;
use vgpu::Bar;

const GROUPS: u32 = 20_000;

/// Each work-item adds one to its workgroup's word. One workgroup in 64 then waits for the next.
#[rustfmt::skip]
const COUNT_AND_WAIT: [u32; 14] = [
    0x8e03_8202,              // s_lshl_b32 s3, s2, 2
    0x7e02_0203,              // v_mov_b32 v1, s3
    0x7e04_0281,              // v_mov_b32 v2, 1
    0xdd08_8000, 0x0000_0201, // global_atomic_add v1, v2, s[0:1]
    0x8602_bf02,              // s_and_b32 s2, s2, 63
    0xbf06_8902,              // s_cmp_eq_u32 s2, 9
    0xbf84_0005,              // s_cbranch_scc0 5
    0xdc51_8004, 0x0300_0001, // global_load_dword v3, v1, s[0:1] offset:4 glc
    0xbf8c_0f70,              // s_waitcnt vmcnt(0)
    0x7d94_0680,              // v_cmp_eq_u32 vcc, 0, v3
    0xbf87_fffb,              // s_cbranch_vccnz -5
    0xbf81_0000,              // s_endpgm
];

/// Starts workgroups of two work-items, and a last of one, that count from `words` on.
fn start_counting(rig: &Rig, queue: &Queue, words: u64) -> Place {
    let (kernel, signal) = (Gate::new(rig), rig.signal(0));
    kernel.replace_code(&COUNT_AND_WAIT);
    let mut packet = kernel.dispatch(2 * GROUPS - 1, signal);
    packet[1] = 1 << 16 | 2;
    packet[10..12].copy_from_slice(&split(words));
    queue.submit(&packet);
    signal
}

fn expected_counts() -> Vec<u32> {
    [vec![2; GROUPS as usize - 1], vec![1]].concat()
}

#[test]
fn each_runs_once_through_waits_for_later_ones_and_preemptions() {
    // With 12 compute units the control stack has the least room to spare.
    for (compute_units, threads) in [(1, 2), (4, 2), (12, 12)] {
        let rig = Rig::with(64 << 20, compute_units, threads);
        let (queue, words) = (Queue::aql(&rig, 0), rig.allocate(4 * u64::from(GROUPS)));
        let signal = start_counting(&rig, &queue, words.user());
        wait_until(|| {
            queue.dequeue(SAVE);
            queue.load();
            rig.value(signal) == 0
        });
        assert!(rig.load(words, GROUPS as usize) == expected_counts());
    }
}

#[test]
fn one_dispatch_keeps_a_worker_busy_for_each_compute_unit() {
    const COUNT_FOR_EVER: [u32; 2] = [
        0x8003_8103, // s_add_u32 s3, s3, 1
        0xbf82_fffe, // s_branch -2
    ];
    for (compute_units, busy) in [(4, 4), (16, 16), (104, 16)] {
        let rig = Rig::with(64 << 20, compute_units, 16);
        let (queue, kernel) = (Queue::aql(&rig, 0), Gate::new(&rig));
        kernel.replace_code(&COUNT_FOR_EVER);
        queue.submit(&kernel.dispatch(64 * 64, rig.signal(0)));
        let has_run = |worker: &u32| rig.counter(&format!("slices.{worker}")) > 10;
        wait_until(|| (0..16).filter(has_run).count() as u64 >= busy);
        wait_until(|| rig.counter("most_workers_on_a_queue") >= busy);
        assert_eq!(rig.counter("most_workers_on_a_queue"), busy);
    }
}

/// A worker keeps a huge page whole, but neither its neighbour nor what the context leaves out.
#[test]
fn they_stop_at_the_edges_of_a_huge_page() {
    const HUGE: u64 = 2 << 20;
    const READ: u64 = 1 << 5;
    const BEFORE_EDGE: u64 = 0x4000;
    const PAGE: u64 = USER + 100 * HUGE;

    let read_only_neighbour = |rig: &Rig| rig.set_u64(rig.directory.at(101 * 8), HUGE | READ | 1);
    let end_of_context = |rig: &Rig| {
        let register = VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32 + 2 * VMID;
        rig.write_pair(register, (PAGE + HUGE / 2) / 4096 - 1);
    };
    let set_ups: [fn(&Rig); 2] = [read_only_neighbour, end_of_context];
    for (set_up, edge) in set_ups.into_iter().zip([HUGE, HUGE / 2]) {
        let rig = Rig::new();
        rig.set_u64(rig.directory.at(100 * 8), READ_WRITE_EXECUTE | 1);
        set_up(&rig);
        let queue = Queue::aql(&rig, 0);
        let signal = start_counting(&rig, &queue, PAGE + edge - BEFORE_EDGE);
        wait_until(|| rig.ih_wptr() != 0 || rig.value(signal) == 0);
        queue.dequeue(SAVE);

        assert_eq!(rig.only_entry().2, ((PAGE + edge) >> 12) as u32);
        let word = |offset| {
            let mut bytes = [0; 4];
            rig.device.read_bar(Bar::Vram, offset, &mut bytes);
            u32::from_le_bytes(bytes)
        };
        assert_eq!([edge - BEFORE_EDGE, edge].map(word), [2, 0]);
    }
}

#[test]
fn rewritten_code_runs_only_after_the_instruction_cache_is_invalidated() {
    const S_ENDPGM: u32 = 0xbf81_0000;
    let rig = Rig::with(64 << 20, 4, 1);
    let (queue, kiq, kernel) = (Queue::aql(&rig, 0), Queue::kernel(&rig), Gate::new(&rig));
    let entered_after_a_run = || {
        let signal = rig.signal(0);
        queue.submit(&kernel.dispatch(1, signal));
        rig.wait_for(signal);
        kernel.entered()
    };
    let acquire_mem = |caches| kiq.submit(&pm4(0x58, &[&[caches, !0, 0xff, 0, 0, 10]]));
    kernel.open();
    assert_eq!(entered_after_a_run(), 1);
    kernel.replace_code(&[S_ENDPGM]);
    acquire_mem(1 << 27 | 1 << 23);
    assert_eq!(entered_after_a_run(), 2);
    acquire_mem(1 << 29);
    assert_eq!(entered_after_a_run(), 2);
}

#[test]
fn a_pipe_interrupts_only_if_it_is_enabled() {
    let rig = Rig::new();
    let (queue, out) = (Queue::user(&rig, 0, false), rig.allocate(8));
    queue.load();
    queue.submit(&release_mem(out.user(), 1));
    rig.only_entry();
    queue.write(CPC_INT_CNTL, 0);
    queue.submit(&release_mem(out.user(), 2));
    wait_until(|| rig.get(out) == 2);
    assert_eq!(rig.drain().len(), 0);
}
