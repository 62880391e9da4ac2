// SPDX-License-Identifier: GPL-2.0

//! Named tracks, written in the JSON trace event format that Perfetto opens.

use serde::Serialize;
use serde_json::{json, Value};
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use super::Time;

/// The format knows only processes and threads. Others get numbers that Linux never gives out.
const FIRST_SYNTHETIC_ID: u32 = 1 << 22;

/// What tracks are listed under.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Process(u32),
    Gpu(u32),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Thread(Group, u32),
    Named(Group, String),
}

/// Something that took time or, without an end, happened.
pub struct Slice {
    pub category: &'static str,
    pub name: String,
    pub start: Time,
    pub end: Option<Time>,
    pub args: Value,
}

#[derive(Serialize)]
struct Event<'a> {
    ph: &'a str,
    cat: &'a str,
    name: &'a str,
    pid: u32,
    tid: u32,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    args: &'a Value,
}

#[derive(Default)]
pub struct Trace {
    pub thread_names: BTreeMap<u32, String>,
    tracks: BTreeMap<Track, Vec<Slice>>,
}

/// Spreads `slices`, in the order of their starts, so that none overlaps another in its lane.
fn lanes(slices: &[Slice]) -> Vec<Vec<&Slice>> {
    let mut lanes: Vec<(Time, Vec<&Slice>)> = Vec::new();
    for slice in slices {
        let fits = |(free, _): &(Time, _)| slice.end.is_none() || *free <= slice.start;
        let index = lanes.iter().position(fits).unwrap_or_else(|| {
            lanes.push((Time::MIN, Vec::new()));
            lanes.len() - 1
        });
        let (free, lane) = &mut lanes[index];
        *free = slice.end.unwrap_or(*free);
        lane.push(slice);
    }
    lanes.into_iter().map(|(_, lane)| lane).collect()
}

fn write_name(out: &mut impl Write, kind: &str, pid: u32, tid: u32, name: &str) -> io::Result<()> {
    let event =
        json!({ "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": { "name": name } });
    write!(out, "{event}")
}

fn write_slice(out: &mut impl Write, pid: u32, tid: u32, slice: &Slice) -> io::Result<()> {
    let micros = |time: Time| time as f64 / 1000.0;
    let event = Event {
        ph: if slice.end.is_some() { "X" } else { "i" },
        cat: slice.category,
        name: &slice.name,
        pid,
        tid,
        ts: micros(slice.start),
        dur: slice.end.map(|end| micros(end - slice.start)),
        args: &slice.args,
    };
    Ok(serde_json::to_writer(out, &event)?)
}

impl Trace {
    pub fn add(&mut self, track: Track, slice: Slice) {
        self.tracks.entry(track).or_default().push(slice);
    }

    /// Writes one event to a line, for the sake of `grep`.
    pub fn write(mut self, out: impl Write, notes: Value) -> io::Result<()> {
        let out = &mut BufWriter::new(out);
        let name_of = |id: &u32| self.thread_names.get(id).cloned().unwrap_or_default();
        let (mut pids, mut last_id) = (BTreeMap::new(), FIRST_SYNTHETIC_ID);
        let mut invent = || {
            last_id += 1;
            last_id
        };

        write!(out, "{{\"traceEvents\":[")?;
        for (track, slices) in &mut self.tracks {
            let (Track::Thread(group, _) | Track::Named(group, _)) = track;
            if !pids.contains_key(group) {
                let (pid, name) = match group {
                    Group::Process(pid) => (*pid, name_of(pid)),
                    Group::Gpu(id) => (invent(), format!("GPU {id}")),
                };
                writeln!(out, "{}", if pids.is_empty() { "" } else { "," })?;
                write_name(out, "process_name", pid, pid, &name)?;
                pids.insert(*group, pid);
            }
            let pid = pids[group];

            // A thread's slices nest, the outer one first.
            slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));
            let rows = match track {
                Track::Thread(_, tid) => vec![(*tid, name_of(tid), slices.iter().collect())],
                Track::Named(_, name) => (lanes(slices).into_iter().zip(1..))
                    .map(|(lane, number)| match number {
                        1 => (invent(), name.clone(), lane),
                        _ => (invent(), format!("{name} ({number})"), lane),
                    })
                    .collect(),
            };
            for (tid, name, slices) in rows {
                writeln!(out, ",")?;
                write_name(out, "thread_name", pid, tid, &name)?;
                for slice in slices {
                    writeln!(out, ",")?;
                    write_slice(out, pid, tid, slice)?;
                }
            }
        }
        writeln!(out, "\n],\"metadata\":{notes}}}")?;
        out.flush()
    }
}
