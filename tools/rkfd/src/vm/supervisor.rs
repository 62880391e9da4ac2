// SPDX-License-Identifier: GPL-2.0

//! Watches over a run, and ends it in good order whatever happens first.

use super::qemu::{Link, Qemu};
use super::streams::{self, RawTerminal};
use super::{console::Log, FAILURE, TIMED_OUT};
use crate::{env::ENDING_SIGNALS, step::say};
use anyhow::Result;
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::alarm;
use rkfd_agent::{receive, send, shell_status, Job, Reply, Request};
use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use vgpu_report::Findings;

/// For the guest to say why it is stuck, to heed a signal, and to die of SIGKILL.
const EXPLAIN_LIMIT: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(20);
const KILL_LIMIT: Duration = Duration::from_secs(10);
/// For the kernel to list its blocked tasks.
const SYSRQ_DELAY: Duration = Duration::from_secs(1);
/// A SIGINT later than this is a second Ctrl-C, and not the first by another route.
const SAME_SIGNAL: Duration = Duration::from_secs(1);

enum Event {
    Signal(Signal),
    Reply(Reply),
    OutputLost(io::Error),
    /// The command's status, or none if the machine has stopped first.
    Ended(Option<u8>),
}

/// A run that the command did not end by itself, nor at the user's wish.
struct Failure {
    status: u8,
    reason: String,
}

fn failure(reason: impl Into<String>) -> Failure {
    Failure {
        status: FAILURE,
        reason: reason.into(),
    }
}

/// Starts a thread that gets no signals, so that the supervisor can later take them all.
pub fn spawn_deaf<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let before = watched_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = thread::spawn(work);
    before.thread_set_mask()?;
    Ok(thread)
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: All zeros are a valid `sigaction`, and without a new one the call only stores the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// One that the caller ignores, as nohup does, stays ignored.
fn watched_signals() -> SigSet {
    let ending = ENDING_SIGNALS
        .into_iter()
        .filter(|&signal| !is_ignored(signal));
    ending.chain([Signal::SIGALRM, Signal::SIGCHLD]).collect()
}

fn listen(qemu: &Qemu, link: &Link, events: Sender<Event>) -> Result<()> {
    let signals = watched_signals();
    signals.thread_block()?;
    let sender = events.clone();
    thread::spawn(move || {
        while signals
            .wait()
            .is_ok_and(|signal| sender.send(Event::Signal(signal)).is_ok())
        {}
    });

    let (mut control, sender) = (BufReader::new(link.control.try_clone()?), events.clone());
    thread::spawn(move || {
        while receive(&mut control).is_ok_and(|reply| sender.send(Event::Reply(reply)).is_ok()) {}
    });

    let (is_paused, sender) = (qemu.watch_for_pause()?, events.clone());
    thread::spawn(move || is_paused().then(|| sender.send(Event::Ended(None))));

    let (input, output) = (link.streams.try_clone()?, link.streams.try_clone()?);
    thread::spawn(move || streams::send_input(&input));
    thread::spawn(move || {
        let status =
            streams::receive_output(output, |error| drop(events.send(Event::OutputLost(error))));
        events.send(Event::Ended(status.ok()))
    });
    Ok(())
}

struct Supervisor {
    qemu: Qemu,
    control: UnixStream,
    events: Receiver<Event>,
    has_started: bool,
    /// As in [`Event::Ended`].
    ended: Option<Option<u8>>,
    explanation: Option<String>,
}

impl Supervisor {
    /// Takes note of what the guest says, and returns other events. None is due after `deadline`.
    fn next(&mut self, deadline: Option<Instant>) -> Option<Event> {
        let left = deadline.map_or(Duration::MAX, |time| {
            time.saturating_duration_since(Instant::now())
        });
        let event = self.events.recv_timeout(left).ok()?;
        match &event {
            Event::Reply(Reply::Started) => self.has_started = true,
            Event::Reply(Reply::Explanation(text)) => self.explanation = Some(text.clone()),
            Event::Ended(status) => self.ended = Some(*status),
            _ => {}
        }
        Some(event)
    }

    /// Waits for at most `limit`, until the command has ended or an event is `enough`.
    fn wait(&mut self, limit: Duration, enough: impl Fn(&Event) -> bool) {
        let deadline = Some(Instant::now() + limit);
        while self.ended.is_none() && self.next(deadline).is_some_and(|event| !enough(&event)) {}
    }

    fn request(&self, request: Request) {
        // If the machine has stopped, that comes as an event.
        let _ = send(&self.control, &request);
    }

    /// Sends `signal`, and then SIGKILL. Returns the command's status, if the signal sufficed.
    fn stop_command(&mut self, signal: Signal) -> u8 {
        let killed = 128 + signal as u8;
        self.wait(Duration::ZERO, |_| false);
        if !self.has_started {
            return killed;
        }
        if signal != Signal::SIGKILL {
            self.request(Request::Signal(signal as i32));
            let sent = Instant::now();
            self.wait(GRACE, |event| {
                matches!(event, Event::Signal(Signal::SIGINT)) && sent.elapsed() > SAME_SIGNAL
            });
            if let Some(status) = self.ended {
                return status.unwrap_or(killed);
            }
            say!("killing what has not ended after {signal}");
        }
        self.request(Request::Signal(Signal::SIGKILL as i32));
        self.wait(KILL_LIMIT, |_| false);
        killed
    }

    fn time_out(&mut self, seconds: u32) -> Failure {
        if self.qemu.show_blocked_tasks().is_ok() {
            self.wait(SYSRQ_DELAY, |_| false);
        }
        if self.has_started {
            self.request(Request::Explain);
            self.wait(EXPLAIN_LIMIT, |event| {
                matches!(event, Event::Reply(Reply::Explanation(_)))
            });
        }
        self.stop_command(Signal::SIGTERM);
        Failure {
            status: TIMED_OUT,
            reason: format!("timed out after {seconds} s"),
        }
    }

    /// A model leaves with status 0 when QEMU does.
    fn dead_model(&mut self) -> Option<Failure> {
        self.qemu
            .models
            .iter_mut()
            .enumerate()
            .find_map(|(gpu, model)| {
                let status = shell_status(model.0.try_wait().ok()??);
                (status != 0)
                    .then(|| failure(format!("the model of GPU {gpu} died with status {status}")))
            })
    }

    fn supervise(&mut self, timeout: Option<u32>) -> Result<u8, Failure> {
        loop {
            // Causes come before effects.
            if let Some(failure) = self.dead_model() {
                self.stop_command(Signal::SIGKILL);
                return Err(failure);
            }
            if let Some(status) = self.ended {
                return status.ok_or(failure("the guest stopped before the command ended"));
            }
            match self.next(None) {
                Some(Event::Signal(Signal::SIGCHLD)) => {}
                Some(Event::Signal(Signal::SIGALRM)) => {
                    return Err(self.time_out(timeout.unwrap_or(0)))
                }
                Some(Event::Signal(signal)) => return Ok(self.stop_command(signal)),
                Some(Event::Reply(Reply::Failed(reason))) => return Err(failure(reason)),
                Some(Event::OutputLost(error)) => {
                    // There is a command, even if word of it has not come yet.
                    self.has_started = true;
                    self.stop_command(Signal::SIGTERM);
                    return match error.kind() {
                        ErrorKind::BrokenPipe => Ok(128 + Signal::SIGPIPE as u8),
                        _ => Err(failure(format!(
                            "cannot write the command's output: {error}"
                        ))),
                    };
                }
                _ => {}
            }
        }
    }
}

/// Runs the job, stops the machine, and says what went wrong. Returns the status for `rkfd vm`.
pub fn run(
    qemu: Qemu,
    link: Link,
    job: Job,
    timeout: Option<u32>,
) -> Result<(u8, Log, Option<Findings>)> {
    let terminal = job.terminal.map(|_| RawTerminal::new()).transpose()?;
    let (sender, events) = mpsc::channel();
    listen(&qemu, &link, sender)?;
    timeout.map(alarm::set);
    let control = link.control;
    let mut supervisor = Supervisor {
        qemu,
        control,
        events,
        has_started: false,
        ended: None,
        explanation: None,
    };
    supervisor.request(Request::Start(Box::new(job)));
    let outcome = supervisor.supervise(timeout);

    drop(terminal);
    let is_shown = supervisor.qemu.verbose;
    let findings = supervisor.qemu.findings();
    let log = supervisor.qemu.stop();
    let Failure { status, reason } = match outcome {
        Ok(status) if !log.has_trouble() => return Ok((status, log, findings)),
        Ok(_) => failure("the guest's kernel reported a problem"),
        Err(failure) => failure,
    };
    if !is_shown {
        log.show();
    }
    let _ = io::stderr().write_all(supervisor.explanation.unwrap_or_default().as_bytes());
    say!("{reason}");
    Ok((status, log, findings))
}
