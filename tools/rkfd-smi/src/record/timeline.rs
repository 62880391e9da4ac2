// SPDX-License-Identifier: GPL-2.0

//! Pairs beginnings with their ends, and gives each its track.

use serde_json::{json, Map, Value};
use std::collections::{BTreeMap, VecDeque};

use super::model::JournalEntry;
use super::perfetto::{Group, Slice, Trace, Track};
use super::Time;
use crate::ftrace::Event;
use crate::uapi::ioctl_name;

/// A queue as the device knows it: GPU, PASID and doorbell.
type Doorbell = (u32, u32, u32);

/// A queue as its process knows it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Queue {
    gpu_id: u32,
    tgid: u32,
    id: u32,
}

impl Queue {
    fn of(event: &Event) -> Self {
        Self {
            gpu_id: event.get("gpu_id"),
            tgid: event.get("tgid"),
            id: event.get("queue_id"),
        }
    }

    fn track(self, suffix: &str) -> Track {
        let name = format!("GPU {} queue {}{suffix}", self.gpu_id, self.id);
        Track::Named(Group::Process(self.tgid), name)
    }
}

pub struct Timeline {
    trace: Trace,
    end: Time,
    /// The slices of the driver's events that have not ended, by track and category.
    open: BTreeMap<(Track, &'static str), Vec<Slice>>,
    /// Whose each doorbell was, and from when.
    owners: BTreeMap<Doorbell, Vec<(Time, Queue)>>,
    unmaps: BTreeMap<Queue, Vec<Time>>,
}

/// The fields that an event's track does not already tell.
fn arguments(event: &Event) -> Map<String, Value> {
    let value = |text: &str| text.parse::<i64>().map_or(text.into(), Value::from);
    let fields = event.fields().filter(|&(key, _)| key != "number");
    fields.map(|(k, text)| (k.into(), value(text))).collect()
}

fn migration_name(event: &Event) -> String {
    const TRIGGERS: [&str; 4] = ["a prefetch", "a GPU fault", "a CPU fault", "room"];
    let place = ["system memory", "VRAM"][usize::from(event.get("to_vram") != 0)];
    let trigger = TRIGGERS.get(event.get("trigger") as usize);
    format!(
        "to {place}, for {}",
        trigger.unwrap_or(&"an unknown reason")
    )
}

impl Timeline {
    /// Starts from the driver's `events`, of a recording that went on until `end`.
    pub fn new(events: &[Event], end: Time) -> Self {
        let mut this = Self {
            trace: Trace::default(),
            end,
            open: BTreeMap::new(),
            owners: BTreeMap::new(),
            unmaps: BTreeMap::new(),
        };
        events.iter().for_each(|event| this.add_event(event));
        this
    }

    fn add_event(&mut self, event: &Event) {
        let queue = Queue::of(event);
        let (gpu, process) = (Group::Gpu(queue.gpu_id), Group::Process(queue.tgid));
        let thread = Track::Thread(process, event.thread);
        let on_gpu = || Track::Named(process, format!("GPU {}", queue.gpu_id));
        let on_gpu_as = |what: &str| Track::Named(process, format!("GPU {} {what}", queue.gpu_id));
        let of_device = |name: &str| Track::Named(gpu, name.into());
        let slice = |category, name: &str| Slice {
            category,
            name: name.into(),
            start: event.time,
            end: None,
            args: arguments(event).into(),
        };
        let names = &mut self.trace.thread_names;
        names.insert(event.thread, event.thread_name.clone());

        let (track, category, name) = match event.name.as_str() {
            "ioctl_enter" => {
                return self.begin(thread, slice("ioctl", &ioctl_name(event.get("number"))));
            }
            "ioctl_exit" => return self.end(thread, "ioctl", event),
            "wait_sleep" => return self.begin(thread, slice("sleep", "asleep")),
            "wait_wake" => {
                self.end(thread.clone(), "sleep", event);
                (thread, "wake", "wake-up")
            }
            "queue_map" => {
                let doorbell = (queue.gpu_id, event.get("pasid"), event.get("doorbell"));
                let owners = self.owners.entry(doorbell).or_default();
                owners.push((event.time, queue));
                let name = format!("slot {}", event.get("slot"));
                return self.begin(queue.track(" slot"), slice("slot", &name));
            }
            "queue_unmap" => {
                self.unmaps.entry(queue).or_default().push(event.time);
                return self.end(queue.track(" slot"), "slot", event);
            }
            "evict" => return self.begin(on_gpu(), slice("eviction", "paused")),
            "restore" => return self.end(on_gpu(), "eviction", event),
            "retry_fault" => {
                let name = ["read fault", "write fault"][usize::from(event.get("write") != 0)];
                return self.add_past(on_gpu_as("faults"), slice("retry", name));
            }
            "migrate" => {
                let name = migration_name(event);
                return self.add_past(on_gpu_as("migrations"), slice("migration", &name));
            }
            "queue_preempt" => (queue.track(" slot"), "preemption", "preemption"),
            "page_fault" => (on_gpu(), "fault", "page fault"),
            "queue_reset" => (on_gpu(), "reset", "queue reset"),
            "device_reset" => (of_device("resets"), "reset", "device reset"),
            "interrupt" => (of_device("interrupts"), "interrupt", "interrupt"),
            "ring_entry" => (of_device("interrupt ring"), "ring", "entry"),
            "event_signal" => (Track::Named(process, "events".into()), "event", "signal"),
            other => (on_gpu(), "other", other),
        };
        self.trace.add(track, slice(category, name));
    }

    /// Adds a slice whose event came at its end, and says how long it took.
    fn add_past(&mut self, track: Track, mut slice: Slice) {
        slice.end = Some(slice.start);
        slice.start -= slice.args["ns"].as_i64().unwrap_or(0);
        self.trace.add(track, slice);
    }

    fn begin(&mut self, track: Track, slice: Slice) {
        let open = self.open.entry((track, slice.category)).or_default();
        open.push(slice);
    }

    /// What began before the recording is left out.
    fn end(&mut self, track: Track, category: &'static str, event: &Event) {
        let open = self.open.get_mut(&(track.clone(), category));
        if let Some(mut slice) = open.and_then(Vec::pop) {
            slice.end = Some(event.time);
            for (key, value) in arguments(event) {
                slice.args[key] = value;
            }
            self.trace.add(track, slice);
        }
    }

    pub fn add_journal(&mut self, gpu_id: u32, entries: &[JournalEntry]) {
        let mut queues: BTreeMap<_, VecDeque<&JournalEntry>> = BTreeMap::new();
        for entry in entries {
            let running = queues.entry((entry.pasid, entry.doorbell)).or_default();
            let same = (running.iter()).position(|begun| begun.packet == entry.packet);
            // Packets end in order, so one that is overtaken or begins again was abandoned.
            let abandoned = match (entry.what.as_str(), same) {
                ("end", Some(index)) => 0..index,
                (_, Some(index)) if entry.packet.is_some() => index..running.len(),
                _ => 0..0,
            };
            for begun in running.drain(abandoned) {
                self.add_unfinished(gpu_id, begun, entry.time);
            }
            if entry.what != "end" {
                running.push_back(entry);
            } else if let Some(begun) = same.and_then(|_| running.pop_front()) {
                self.add_work(gpu_id, begun, entry.time, json!({}));
            }
        }
        for begun in queues.into_values().flatten() {
            self.add_unfinished(gpu_id, begun, self.end);
        }
    }

    fn owner(&self, gpu_id: u32, entry: &JournalEntry) -> Option<Queue> {
        let owners = self.owners.get(&(gpu_id, entry.pasid, entry.doorbell))?;
        // With the error between the clocks, work can seem to begin before its queue does.
        let earlier = owners.partition_point(|&(time, _)| time <= entry.time);
        Some(owners[earlier.saturating_sub(1)].1)
    }

    /// Work that is known not to have finished by `latest` stopped when its queue last did.
    fn add_unfinished(&mut self, gpu_id: u32, begun: &JournalEntry, latest: Time) {
        let has_slot = |queue: &Queue| {
            let open = self.open.get(&(queue.track(" slot"), "slot"));
            open.is_some_and(|slices| !slices.is_empty())
        };
        let stopped = self.owner(gpu_id, begun);
        let stopped = stopped.filter(|queue| latest < self.end || !has_slot(queue));
        let unmaps = stopped.and_then(|queue| self.unmaps.get(&queue));
        let mut unmaps = unmaps.into_iter().flatten().copied();
        let end = unmaps.rfind(|time| (begun.time..=latest).contains(time));
        let args = json!({ "unfinished": true });
        self.add_work(gpu_id, begun, end.unwrap_or(latest), args);
    }

    fn add_work(&mut self, gpu_id: u32, begun: &JournalEntry, end: Time, mut args: Value) {
        let of_device = |name| Track::Named(Group::Gpu(gpu_id), name);
        let (pasid, doorbell) = (begun.pasid, begun.doorbell);
        let track = match self.owner(gpu_id, begun) {
            Some(queue) => queue.track(""),
            None if pasid == 0 => of_device("the driver's copies".into()),
            None => of_device(format!("PASID {pasid} doorbell {doorbell}")),
        };
        let (category, unit) = match begun.what.as_str() {
            "dispatch" => ("dispatch", "workgroups"),
            _ => ("copy", "bytes"),
        };
        args[unit] = begun.size.into();
        if let Some(packet) = begun.packet {
            args["packet"] = packet.into();
        }
        let name = Some(&begun.kernel).filter(|name| !name.is_empty());
        let slice = Slice {
            category,
            name: name.unwrap_or(&begun.what).clone(),
            start: begun.time,
            end: Some(end.max(begun.time)),
            args,
        };
        self.trace.add(track, slice);
    }

    pub fn finish(mut self) -> Trace {
        for ((track, _), slices) in self.open {
            for mut slice in slices {
                slice.end = Some(self.end);
                slice.args["unfinished"] = true.into();
                self.trace.add(track.clone(), slice);
            }
        }
        self.trace
    }
}
