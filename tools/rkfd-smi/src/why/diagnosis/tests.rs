// SPDX-License-Identifier: GPL-2.0

//! What the guest's tests cannot cause at will: coincidences between samples.

use super::*;

fn queue(id: u32, packet: Packet, read_pointer: u64) -> Queue {
    Queue {
        id,
        state: QueueState::Loaded,
        packet,
        read_pointer,
        ..Queue::default()
    }
}

fn sample(heartbeats: u64, undelivered: Option<u32>, queues: &[Queue]) -> Status {
    let process = Process {
        queues: Some(queues.to_vec()),
        events: Events {
            waiters: 1,
            first_undelivered: undelivered,
            ..Events::default()
        },
        ..Process::default()
    };
    let device = Device {
        health: Health::Running,
        scheduler: Some(Scheduler {
            heartbeats,
            ..Scheduler::default()
        }),
        processes: vec![process],
        ..Device::default()
    };
    Status {
        time_ns: 0,
        devices: vec![device],
    }
}

fn verdict(samples: &[Status]) -> Verdict {
    Diagnosis::new(0, samples).verdict
}

#[test]
fn an_event_caught_on_its_way_is_not_lost() {
    let judge = |marks: [Option<u32>; 3]| verdict(&marks.map(|mark| sample(0, mark, &[])));
    assert_eq!(judge([Some(1), Some(1), Some(1)]), Verdict::LostInterrupts);
    assert_eq!(judge([Some(1), None, Some(1)]), Verdict::Idle);
    assert_eq!(judge([Some(1), Some(2), Some(2)]), Verdict::Idle);
}

#[test]
fn an_event_that_fired_between_its_marks_is_not_lost() {
    let samples = [3, 9, 20].map(|at| {
        let mut busy = sample(0, Some(1), &[queue(0, Packet::Barrier, at)]);
        busy.devices[0].processes[0].events.undelivered_stamp = at;
        busy
    });
    assert_eq!(verdict(&samples), Verdict::Progressing);
}

#[test]
fn a_barrier_that_was_only_passed_through_holds_nothing() {
    let samples = [3, 9].map(|at| sample(0, None, &[queue(0, Packet::Barrier, at)]));
    assert_eq!(verdict(&samples), Verdict::Progressing);
    assert!(!may_hide_a_hang(&samples));
}

#[test]
fn pointers_that_could_not_be_read_show_no_progress() {
    let queues = [
        queue(0, Packet::Unreadable, 0),
        queue(0, Packet::Barrier, 9),
    ];
    assert_eq!(
        verdict(&queues.map(|one| sample(0, None, &[one]))),
        Verdict::Barrier
    );
}

#[test]
fn a_kernel_counts_as_running_only_after_a_heartbeat() {
    let samples = [4, 4, 5].map(|beats| sample(beats, None, &[queue(0, Packet::Dispatch, 1)]));
    assert!(may_hide_a_hang(&samples[..2]));
    assert!(!may_hide_a_hang(&samples));
}

#[test]
fn a_lost_interrupt_that_no_thread_sleeps_on_yields_to_other_findings() {
    let judge = |queues: &[Queue]| {
        let mut only = sample(0, Some(1), queues);
        only.devices[0].processes[0].events.waiters = 0;
        let diagnosis = Diagnosis::new(0, &[only]);
        (diagnosis.verdict, diagnosis.notes.len())
    };
    assert_eq!(judge(&[]), (Verdict::LostInterrupts, 0));
    assert_eq!(
        judge(&[queue(0, Packet::Barrier, 0)]),
        (Verdict::Barrier, 1)
    );
}

#[test]
fn memory_that_goes_one_way_is_no_thrashing() {
    let judge = |to_vram, to_system, cpu_faults, evicted| {
        let mut samples = [(); 2].map(|()| sample(0, None, &[]));
        samples[1].devices[0].processes[0].svm = Svm {
            to_vram,
            to_system,
            cpu_faults,
            evicted,
            ..Svm::default()
        };
        verdict(&samples) == Verdict::Thrashing
    };
    assert!(judge(100, 90, 9, 0) && judge(100, 100, 0, 100));
    assert!(!judge(100, 0, 0, 0) && !judge(2, 100, 50, 0) && !judge(100, 100, 0, 0));
}
