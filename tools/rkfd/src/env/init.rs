// SPDX-License-Identifier: GPL-2.0

//! Process 1 of the toolchain root, whose end kills all the others.
//!
//! The command stays in the caller's process group, to keep the terminal. So it may or may not
//! have got a signal that `rkfd env` got. This process is in that group too, and can tell.

use super::{block_signals, describe, not_started};
use anyhow::Result;
use nix::sys::signal::{kill, killpg, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{getpgid, Pid};
use rkfd_agent::reap;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// What a signal leaves to the processes that outlive the command.
const GRACE: Duration = Duration::from_secs(10);
/// timeout(1) signals its child, and only then its group.
const SECOND_ROUTE: Duration = Duration::from_millis(100);
/// A signal to the group and a notice this close together are the same signal.
const SAME_SIGNAL: Duration = Duration::from_secs(1);

/// The caller's process group, which has no number of its own in here.
const CALLERS_GROUP: Pid = Pid::from_raw(0);

enum Event {
    /// SIGCHLD, or a signal that went to the whole group.
    Received(Signal),
    /// One that `rkfd env` got.
    Notice(Signal),
}

fn pass_on(signal: Signal, command: Pid, group_has_it: bool) -> Result<()> {
    // Any of these may have just ended.
    if let Some(group) = getpgid(Some(command))
        .ok()
        .filter(|&group| group != CALLERS_GROUP)
    {
        let _ = killpg(group, signal);
    }
    // Those of the group that are outside the root are not ours to signal.
    for entry in fs::read_dir("/proc")?.flatten().filter(|_| !group_has_it) {
        let pid = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok());
        let pid = pid.filter(|&pid| pid != 1).map(Pid::from_raw);
        if let Some(pid) = pid.filter(|&pid| getpgid(Some(pid)) == Ok(CALLERS_GROUP)) {
            let _ = kill(pid, signal);
        }
    }
    Ok(())
}

fn listen(signals: SigSet, notices: File, events: Sender<Event>) {
    let received = events.clone();
    thread::spawn(move || {
        while signals
            .wait()
            .is_ok_and(|signal| received.send(Event::Received(signal)).is_ok())
        {}
    });
    thread::spawn(move || -> Result<()> {
        for number in notices.bytes() {
            thread::sleep(SECOND_ROUTE);
            events.send(Event::Notice(i32::from(number?).try_into()?))?;
        }
        Ok(())
    });
}

pub fn run(notices: RawFd, words: &[OsString]) -> Result<u8> {
    // SAFETY: `rkfd env` has passed this descriptor, and nothing else here knows of it.
    let inherited = unsafe { File::from_raw_fd(notices) };
    // The copy is closed on exec.
    let notices = inherited.try_clone()?;
    drop(inherited);

    // What the group got before the command was in it will come again, as a notice.
    let signals = block_signals()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK)?.for_each(drop);
    let mut command = describe(words)?;
    // SAFETY: The closure only makes a system call.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let child = match command.spawn() {
        Ok(child) => child.id(),
        Err(error) => return Ok(not_started(&command, &error)),
    };
    let (sender, events) = mpsc::channel();
    listen(signals, notices, sender);

    let mut last_to_group = HashMap::new();
    let (mut signalled, mut end) = (false, None::<(u8, Instant)>);
    loop {
        let left = end.map_or(Duration::MAX, |(_, time)| {
            GRACE.saturating_sub(time.elapsed())
        });
        let mut alone = false;
        match events.recv_timeout(left) {
            Ok(Event::Received(Signal::SIGCHLD)) => loop {
                match reap() {
                    Ok(Some((pid, status))) if pid == child => end = Some((status, Instant::now())),
                    Ok(Some(_)) => {}
                    other => break alone = other.is_err(),
                }
            },
            Ok(Event::Received(signal)) => {
                signalled = true;
                last_to_group.insert(signal, Instant::now());
            }
            Ok(Event::Notice(signal)) => {
                signalled = true;
                let time = last_to_group.get(&signal);
                let group_has_it = time.is_some_and(|time| time.elapsed() < SAME_SIGNAL);
                pass_on(signal, Pid::from_raw(child as i32), group_has_it)?;
            }
            Err(_) => alone = true,
        }
        if let Some((status, _)) = end.filter(|_| alone || !signalled) {
            return Ok(status);
        }
    }
}
