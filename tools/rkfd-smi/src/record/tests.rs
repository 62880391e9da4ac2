// SPDX-License-Identifier: GPL-2.0

use serde_json::{json, Value};

use super::model::{to_cpu_time, ClockSample, JournalEntry};
use super::timeline::Timeline;
use crate::ftrace::Event;

const MAP: &str = "10 queue_map: gpu_id=7 tgid=5 queue_id=3 slot=0 pasid=9 doorbell=2048";

/// Each slice as `TRACK: NAME START+DURATION`, with a `?` if it did not finish. Events are
/// `TIME EVENT: FIELDS`, entries `TIME PACKET,WHAT,SIZE,KERNEL`, and times in microseconds.
fn slices(thread: &str, events: &[&str], entries: &[&str]) -> Vec<String> {
    let line = |text: &&str| {
        let (time, rest) = text.split_once(' ').unwrap();
        format!("{thread:>16}-5     [001] d.h1.     0.{time:0>6}: rkfd_{rest}\n")
    };
    let text: String = events.iter().map(line).collect();
    let events: Vec<_> = text.lines().filter_map(Event::parse).collect();
    let entry = |text: &&str| JournalEntry::parse(&text.replace(' ', "000,9,2048,")).unwrap();
    let mut timeline = Timeline::new(&events, 1_000_000);
    timeline.add_journal(7, &entries.iter().map(entry).collect::<Vec<_>>());

    let mut file = Vec::new();
    timeline.finish().write(&mut file, json!({})).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let (mut track, mut slices) = ("", Vec::new());
    for event in file["traceEvents"].as_array().unwrap() {
        if event["ph"] == "M" {
            track = event["args"]["name"].as_str().unwrap();
        } else if event["cat"] != "slot" {
            let name = event["name"].as_str().unwrap();
            let [start, length] = ["ts", "dur"].map(|key| event[key].as_f64().unwrap_or(0.0));
            let mark = event["args"].get("unfinished").map_or("", |_| "?");
            slices.push(format!("{track}: {name} {start}+{length}{mark}"));
        }
    }
    slices
}

#[test]
fn an_empty_recording_is_valid() {
    assert!(slices("job", &[], &[]).is_empty());
}

#[test]
fn a_thread_may_have_any_name() {
    let events = [
        "1 ioctl_enter: tgid=5 number=0x0c",
        "4 ioctl_exit: tgid=5 number=0x0c result=0",
    ];
    for name in ["a-1 [0]", "\": rkfd_x: \\", "#"] {
        let expected = format!("{name}: WAIT_EVENTS 1+3");
        assert_eq!(slices(name, &events, &[]), [expected]);
    }
    assert_eq!(slices("a\nb", &events, &[]), ["b: WAIT_EVENTS 1+3"]);
}

#[test]
fn overlapping_dispatches_get_lanes() {
    let entries = [
        "20 0,dispatch,1,a",
        "21 1,dispatch,1,b",
        "30 0,end,0,",
        "31 2,dispatch,1,",
        "40 1,end,0,",
        "41 2,end,0,",
    ];
    let expected = [
        "GPU 7 queue 3: a 20+10",
        "GPU 7 queue 3: dispatch 31+10",
        "GPU 7 queue 3 (2): b 21+19",
    ];
    assert_eq!(slices("job", &[MAP], &entries), expected);
    // PM4 has no packet numbers.
    let entries = entries.map(|entry| format!("{} {}", &entry[..2], &entry[4..]));
    let entries = entries.each_ref().map(String::as_str);
    assert_eq!(slices("job", &[MAP], &entries), expected);
}

#[test]
fn abandoned_work_ends_when_its_queue_left_the_slot() {
    let unmap = "25 queue_unmap: gpu_id=7 tgid=5 queue_id=3 slot=0";
    let remap = MAP.replacen("10", "26", 1);
    let entries = ["20 0,dispatch,1,a", "30 1,dispatch,1,b", "40 1,end,0,"];
    assert_eq!(
        slices("job", &[MAP, unmap, &remap], &entries),
        ["GPU 7 queue 3: a 20+5?", "GPU 7 queue 3: b 30+10"]
    );
    let only = |events: &[&str]| slices("job", events, &entries[..1]);
    assert_eq!(only(&[MAP, unmap]), ["GPU 7 queue 3: a 20+5?"]);
    assert_eq!(only(&[MAP, unmap, &remap]), ["GPU 7 queue 3: a 20+980?"]);
}

#[test]
fn work_from_before_the_recording_has_no_owner() {
    let entries = ["5 0,end,0,", "20 28,copy,64,", "30 28,end,0,"];
    let expected = ["PASID 9 doorbell 2048: copy 20+10"];
    assert_eq!(slices("job", &[], &entries), expected);
}

#[test]
fn drift_is_spread_over_the_run() {
    let sample = |gpu, cpu| ClockSample { gpu, cpu, error: 0 };
    let samples = [sample(1000, 50), sample(3000, 2070)];
    let times = [1000, 2000, 3000].map(|time| to_cpu_time(time, samples));
    assert_eq!(times, [50, 1060, 2070]);
}
