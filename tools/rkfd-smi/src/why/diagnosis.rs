// SPDX-License-Identifier: GPL-2.0

//! From samples of one process to a verdict.

use super::waves::Waves;
use crate::show;
use crate::status::*;
use serde::Serialize;
use std::fmt;

/// What a process may be held up by. Each explains those after it, and so takes precedence: a
/// barrier most likely waits for the kernel that runs beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Fault,
    HungDevice,
    QueueReset,
    BadPacket,
    LostInterrupts,
    Thrashing,
    Evicted,
    Paused,
    Running,
    Progressing,
    Unpublished,
    Barrier,
    Idle,
}

impl Verdict {
    fn summary(self) -> &'static str {
        match self {
            Self::Fault => "was stopped by a GPU page fault",
            Self::HungDevice => "is on a GPU that has hung",
            Self::QueueReset => "has lost a queue that hung",
            Self::BadPacket => "has submitted a packet that the GPU refused",
            Self::LostInterrupts => "has finished work whose interrupt was lost",
            Self::Thrashing => "is thrashing: its memory keeps moving to a GPU and back",
            Self::Evicted => "has queues that are evicted while its memory moves",
            Self::Paused => "has work on a queue that it has paused",
            Self::Running => "has a kernel or a copy that is still running",
            Self::Progressing => "is not stuck: its packets are completing",
            Self::Unpublished => "has reserved a packet and not written its header",
            Self::Barrier => "is held by a barrier that is not satisfied",
            Self::Idle => "has no work on the GPU",
        }
    }
}

/// One thing that was seen.
#[derive(Serialize)]
struct Finding {
    verdict: Verdict,
    gpu_id: Option<u32>,
    queue_id: Option<u32>,
    detail: String,
}

/// The output of `why`.
#[derive(Serialize)]
pub struct Diagnosis {
    pid: i32,
    name: Option<String>,
    verdict: Verdict,
    /// The weightiest first.
    findings: Vec<Finding>,
    /// What does not stop the process, but may slow it.
    notes: Vec<String>,
    pub waves: Vec<Waves>,
}

/// The process on one GPU, at the first and the last sample.
struct SamplePair<'a> {
    first: (&'a Device, &'a Process),
    device: &'a Device,
    process: &'a Process,
}

fn sample_pairs(samples: &[Status]) -> impl Iterator<Item = SamplePair<'_>> {
    let last = samples.last().into_iter().flat_map(Status::processes);
    last.map(|(device, process)| {
        let first = samples
            .iter()
            .find_map(|sample| sample.find(device, process.pid));
        SamplePair {
            first: first.unwrap_or((device, process)),
            device,
            process,
        }
    })
}

/// Whether a queue stands still on a GPU that has yet to show that it is alive.
pub fn may_hide_a_hang(samples: &[Status]) -> bool {
    let heartbeats = |device: &Device| device.scheduler.as_ref().map(|counts| counts.heartbeats);
    sample_pairs(samples).any(|pair| {
        let stands_still = |queue: &Queue| {
            matches!(queue.state, QueueState::Loaded | QueueState::Parked)
                && queue.packet != Packet::None
                && !pair.has_moved(queue)
        };
        heartbeats(pair.first.0) == heartbeats(pair.device)
            && pair.process.queues().iter().any(stands_still)
    })
}

impl SamplePair<'_> {
    fn has_moved(&self, queue: &Queue) -> bool {
        let readable = |queue: &&Queue| queue.packet != Packet::Unreadable;
        let both = self
            .first
            .1
            .queue(queue.id)
            .filter(readable)
            .zip(Some(queue).filter(readable));
        both.is_some_and(|(before, now)| before.read_pointer != now.read_pointer)
    }

    fn findings(&self) -> impl Iterator<Item = Finding> + '_ {
        let finding = |queue_id, (verdict, detail)| Finding {
            verdict,
            gpu_id: Some(self.device.gpu_id),
            queue_id,
            detail,
        };
        let of_queues = self.process.queues().iter();
        let of_queues = of_queues
            .filter_map(move |queue| Some(finding(Some(queue.id), self.judge_queue(queue)?)));
        self.judge_process()
            .map(|found| finding(None, found))
            .into_iter()
            .chain(self.judge_migrations().map(|found| finding(None, found)))
            .chain(of_queues)
    }

    /// A job may send its input one way while its results come the other, but not for long without
    /// faults or evictions.
    fn judge_migrations(&self) -> Option<(Verdict, String)> {
        const LEAST_FAULTS: u64 = 3;
        let since = |count: fn(&Svm) -> u64| {
            count(&self.process.svm).saturating_sub(count(&self.first.1.svm))
        };
        let [there, back] = [since(|svm| svm.to_vram), since(|svm| svm.to_system)];
        let [cpu_faults, gpu_faults] = [since(|svm| svm.cpu_faults), since(|svm| svm.gpu_faults)];
        let (cause, advice) = if 2 * since(|svm| svm.evicted) > back {
            ("the VRAM is short", "prefetch less at a time")
        } else if cpu_faults >= LEAST_FAULTS {
            (
                "the CPU uses them too",
                "keep the two sides' data apart, or prefer system memory for it",
            )
        } else if gpu_faults >= LEAST_FAULTS && cpu_faults == 0 {
            (
                "another GPU or a prefetch takes them",
                "let the GPUs access them in place",
            )
        } else {
            return None;
        };
        let [to_vram, to_system] = [there, back].map(show::size);
        let detail = format!(
            "pages moved to VRAM ({to_vram}) and back ({to_system}) while it was watched, because {cause}; {advice}"
        );
        (4 * there.min(back) > there.max(back)).then_some((Verdict::Thrashing, detail))
    }

    fn judge_process(&self) -> Option<(Verdict, String)> {
        let Process { fault, queues, .. } = self.process;
        if let Some(Fault { cause, address }) = fault {
            let place = address.map_or(String::new(), |address| format!(" at {address}"));
            let detail = format!("page fault{place} ({cause}); its queues will not run again");
            return Some((Verdict::Fault, detail));
        }
        // ROCm opens every GPU, whether it uses it or not.
        let is_used = !queues.as_ref().is_some_and(Vec::is_empty);
        let (verdict, detail) = match self.device.health {
            Health::Unresponsive => (Verdict::HungDevice, "does not answer the driver, which resets it after ten times hang_timeout_ms"),
            Health::Resetting if is_used => (Verdict::HungDevice, "hung, and is being reset"),
            Health::Lost if is_used => (Verdict::HungDevice, "hung, and could not be reset"),
            _ if self.process.stopped => (Verdict::HungDevice, "hung and was reset, which lost this process's work and VRAM; dmesg names the suspect"),
            _ if self.process.bad_packet && self.is_blocked() => (Verdict::BadPacket, "refused a packet, and its queue goes no further"),
            _ => return None,
        };
        Some((verdict, detail.into()))
    }

    /// The driver does not know which queue had a bad packet, and the process may have replaced it.
    fn is_blocked(&self) -> bool {
        let mut queues = self.process.queues().iter();
        queues.any(|queue| {
            !matches!(queue.packet, Packet::None | Packet::Barrier) && !self.has_moved(queue)
        })
    }

    fn judge_queue(&self, queue: &Queue) -> Option<(Verdict, String)> {
        let position = match queue.r#type {
            QueueType::Aql => format!("packet {}", queue.read_pointer),
            QueueType::Pm4 => format!("the packet at dword {}", queue.read_pointer),
            _ => format!("the packet at byte {}", queue.read_pointer),
        };
        Some(match (queue.state, queue.packet) {
            (QueueState::Stopped, _) => return None,
            (QueueState::Reset, _) => (
                Verdict::QueueReset,
                format!("was reset at {position}; dmesg says why"),
            ),
            _ if self.has_moved(queue) => {
                (Verdict::Progressing, format!("has moved on to {position}"))
            }
            (_, Packet::None) => return None,
            (QueueState::Paused, _) => (
                Verdict::Paused,
                format!("was paused by UPDATE_QUEUE at {position}"),
            ),
            (QueueState::Evicted, _) if self.process.moving_userptr => (
                Verdict::Evicted,
                "waits for pages of registered or managed memory to come back".into(),
            ),
            (QueueState::Evicted, _) => (
                Verdict::Evicted,
                "waits for a buffer to move to or from VRAM".into(),
            ),
            (_, Packet::Unreadable) => (
                Verdict::Evicted,
                "its ring or its pointers are not in memory".into(),
            ),
            (_, Packet::Unpublished) => (
                Verdict::Unpublished,
                format!("the header of {position} is still INVALID"),
            ),
            (_, Packet::Barrier) => (
                Verdict::Barrier,
                format!("{position} is a barrier{}", awaited(queue)),
            ),
            (_, Packet::Dispatch) => {
                let kernel = queue
                    .kernel_object
                    .map_or(String::new(), |at| format!(" of the kernel object at {at}"));
                (
                    Verdict::Running,
                    format!("{position} is a dispatch{kernel}"),
                )
            }
            (_, Packet::Other | Packet::Unknown) => {
                (Verdict::Running, format!("{position} has not finished"))
            }
        })
    }

    fn notes(&self) -> impl Iterator<Item = String> + '_ {
        let (
            Device {
                interrupts: irq, ..
            },
            Process { memory, svm, .. },
        ) = (self.device, self.process);
        let (mode, reason, mut queues) = (irq.mode, irq.reason, self.process.queues().iter());
        let is_waiting =
            |queue: &Queue| queue.state == QueueState::Parked && queue.packet != Packet::None;
        let silent = matches!(
            reason,
            InterruptReason::MsiSilent | InterruptReason::IntxSilent
        );
        [
            silent.then(|| format!("interrupts were lost ({reason}), so it now uses {mode}")),
            (irq.rescues > self.first.0.interrupts.rescues)
                .then(|| "interrupts are late or lost, and the driver's watchdog stands in".into()),
            (svm.contended_faults > 0).then(|| {
                "some memory went to and fro so fast that the GPU now uses it in system memory"
                    .into()
            }),
            (memory.vram_evicted > 0).then(|| {
                format!(
                    "{} of the process's VRAM is in system memory",
                    show::size(memory.vram_evicted)
                )
            }),
            queues
                .clone()
                .any(is_waiting)
                .then(|| "it has more queues than slots, so they take turns".into()),
            queues
                .any(|queue| queue.r#type == QueueType::Pm4)
                .then(|| "a kernel that runs from a PM4 queue may not show".into()),
        ]
        .into_iter()
        .flatten()
        .map(|note| format!("GPU {}: {note}", self.device.gpu_id))
    }
}

fn awaited(queue: &Queue) -> String {
    let noun = if queue.r#type == QueueType::Aql {
        "signal"
    } else {
        "word"
    };
    let describe = |Dependency { address, value }: &Dependency| match value {
        Some(value) => format!("; the {noun} at {address} is {value}"),
        None => format!("; the {noun} at {address} cannot be read"),
    };
    queue.dependencies.iter().map(describe).collect()
}

/// An event is marked for an instant before each interrupt, so every sample may catch a busy one.
/// Only one that stays marked and never fires was lost.
fn lost_interrupt(samples: &[Status]) -> Option<Finding> {
    let mut all = samples
        .iter()
        .filter_map(|sample| Some(&sample.processes().next()?.1.events));
    let last = all.next_back()?;
    let id = last.first_undelivered?;
    let mark = |events: &Events| (events.first_undelivered, events.undelivered_stamp);
    all.all(|events| mark(events) == mark(last))
        .then(|| Finding {
            verdict: Verdict::LostInterrupts,
            gpu_id: None,
            queue_id: None,
            detail: format!(
                "the GPU has marked event {id}, but no interrupt has told the driver; \
             irq_recovery=1 makes up for that, and msi=0 may avoid it"
            ),
        })
}

impl Diagnosis {
    /// Judges `samples`, which hold only process `pid`.
    pub fn new(pid: i32, samples: &[Status]) -> Self {
        let (mut findings, mut notes) = (Vec::new(), Vec::new());
        for pair in sample_pairs(samples) {
            findings.extend(pair.findings());
            notes.extend(pair.notes());
        }
        let process = sample_pairs(samples).next().map(|pair| pair.process);
        // With no thread in a wait, only a process that polls an event's file can be held up.
        let sleeps = process.is_some_and(|process| process.events.waiters > 0);
        match lost_interrupt(samples) {
            Some(lost) if sleeps || findings.is_empty() => findings.push(lost),
            lost => notes.extend(lost.map(|lost| lost.detail)),
        }
        findings.sort_by_key(|finding| finding.verdict);

        if let Some(Process { events, .. }) = process {
            // Slot 0 is never used.
            if events.signal_events + 1 == events.signal_slots {
                notes.push(
                    "all its signal slots are in use, so ROCm spins on further signals".into(),
                );
            }
        }
        Self {
            pid,
            name: process.and_then(|process| process.name.clone()),
            verdict: findings
                .first()
                .map_or(Verdict::Idle, |first| first.verdict),
            findings,
            notes,
            waves: Vec::new(),
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = show::name(&self.name);
        writeln!(
            f,
            "Process {} ({name}) {}.",
            self.pid,
            self.verdict.summary()
        )?;
        for finding in &self.findings {
            match (finding.gpu_id, finding.queue_id) {
                (Some(gpu), Some(queue)) => write!(f, "  GPU {gpu}, queue {queue}: ")?,
                (Some(gpu), None) => write!(f, "  GPU {gpu}: ")?,
                (None, _) => write!(f, "  ")?,
            }
            writeln!(f, "{}", finding.detail)?;
        }
        (self.waves.iter()).try_for_each(|waves| writeln!(f, "  {waves}"))?;
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "  Note: {note}"))
    }
}

#[cfg(test)]
mod tests;
