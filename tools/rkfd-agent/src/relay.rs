// SPDX-License-Identifier: GPL-2.0

//! Runs the job's command, and carries its streams, signals and status.

use anyhow::{Context, Result};
use nix::fcntl::{fcntl, FcntlArg, FdFlag, OFlag};
use nix::poll::{poll, PollFd, PollFlags, PollTimeout};
use nix::pty::{openpty, Winsize};
use nix::sys::signal::{kill, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{pipe2, setsid, sync, Pid};
use rkfd_agent::{
    read_chunk, reap, receive, send, spawn_failure, Blocking, ByteBuf, Job, Output, Reply, Request,
    FILES,
};
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

/// More than a terminal buffers. A pipe is asked for its own size.
const TERMINAL_BACKLOG: usize = 131072;

/// The host has sent a signal, and waits for more than the command to end.
static STOPPING: AtomicBool = AtomicBool::new(false);

nix::ioctl_write_int_bad!(take_terminal, nix::libc::TIOCSCTTY);

/// Our end of the command's output or errors.
struct Source {
    file: File,
    message: fn(ByteBuf) -> Output,
}

impl Source {
    /// Sends what one read gives, and returns its length: 0 at the end.
    fn forward(&self, port: &File) -> Result<usize> {
        let bytes = read_chunk(&self.file);
        let length = bytes.len();
        if length != 0 {
            send(port, &(self.message)(bytes))?;
        }
        Ok(length)
    }

    /// Bounded, since a process left in the background may write for ever.
    fn drain(&self, port: &File) -> Result<()> {
        let size = fcntl(&self.file, FcntlArg::F_GETPIPE_SZ);
        let mut left = size.map_or(TERMINAL_BACKLOG, |size| size as usize);
        fcntl(&self.file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        while let (1.., length @ 1..) = (left, self.forward(port)?) {
            left = left.saturating_sub(length);
        }
        Ok(())
    }
}

/// Gives the command its streams, and returns our ends of them.
fn connect(command: &mut Command, terminal: Option<(u16, u16)>) -> Result<(File, Vec<Source>)> {
    let source = |fd, message| Source {
        file: File::from(fd),
        message,
    };
    if let Some((ws_row, ws_col)) = terminal {
        let size = Winsize {
            ws_row,
            ws_col,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        command
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave.try_clone()?)
            .stderr(pty.slave);
        return Ok((
            pty.master.try_clone()?.into(),
            vec![source(pty.master, Output::Stdout)],
        ));
    }
    let pipe = || pipe2(OFlag::O_CLOEXEC);
    let (input, output, errors) = (pipe()?, pipe()?, pipe()?);
    command.stdin(input.0).stdout(output.1).stderr(errors.1);
    let sources = vec![
        source(output.0, Output::Stdout),
        source(errors.0, Output::Stderr),
    ];
    Ok((input.1.into(), sources))
}

fn describe(job: &Job) -> Result<Command> {
    let (program, arguments) = job.command.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(job.environment.iter().cloned());
    if job.directory.is_dir() {
        command.current_dir(&job.directory);
    }
    let has_terminal = job.terminal.is_some();
    // SAFETY: The closure only makes system calls, and the ioctl's argument is a plain number.
    unsafe {
        command.pre_exec(move || {
            SigSet::empty().thread_set_mask()?;
            setsid()?;
            if has_terminal {
                take_terminal(0, 0)?;
            }
            Ok(())
        })
    };
    Ok(command)
}

fn feed_input(port: File, input: File) {
    let (mut port, mut input) = (BufReader::new(port), Blocking(input));
    while let Ok(bytes) = receive::<ByteBuf>(&mut port) {
        if bytes.is_empty() || input.write_all(&bytes).is_err() {
            break;
        }
    }
}

/// Reads to the end in place of waiting, since the main thread reaps every child.
fn explain() -> Result<String> {
    let mut text = Vec::new();
    if Path::new("/sys/bus/pci/drivers/rkfd").exists() {
        let (reader, writer) = pipe2(OFlag::O_CLOEXEC)?;
        Command::new(format!("{FILES}/bin/rkfd-smi"))
            .arg("why")
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        File::from(reader).read_to_end(&mut text)?;
    }
    Ok(String::from_utf8_lossy(&text).into())
}

fn serve_requests(control: File, mut requests: BufReader<File>) -> Result<()> {
    loop {
        match receive(&mut requests)? {
            Request::Signal(number) => {
                STOPPING.store(true, Relaxed);
                for signal in [Signal::try_from(number)?, Signal::SIGCONT] {
                    // There may be nobody left.
                    let _ = kill(Pid::from_raw(-1), signal);
                }
                // Now, in case the host has no time left to wait for the end.
                sync();
            }
            // If this gets stuck, signals must still pass.
            Request::Explain => {
                let control = control.try_clone()?;
                thread::spawn(move || {
                    let text = explain().unwrap_or_else(|error| format!("rkfd-smi: {error}\n"));
                    send(control, &Reply::Explanation(text))
                });
            }
            Request::Start(_) => anyhow::bail!("a job is running"),
        }
    }
}

/// Forwards output and reaps orphans until the run is over. Returns the command's status.
fn serve(command: u32, mut sources: Vec<Source>, children: &SignalFd, port: &File) -> Result<u8> {
    let mut result = None;
    loop {
        let alone = loop {
            match reap() {
                Ok(Some((pid, status))) if pid == command => result = result.or(Some(status)),
                Ok(Some(_)) => {}
                other => break other.is_err(),
            }
        };
        if let Some(status) = result.filter(|_| alone || !STOPPING.load(Relaxed)) {
            sources.iter().try_for_each(|source| source.drain(port))?;
            return Ok(status);
        }

        let files = sources
            .iter()
            .map(|source| source.file.as_fd())
            .chain([children.as_fd()]);
        let mut polled: Vec<_> = files.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        if poll(&mut polled, PollTimeout::NONE).is_err() {
            continue;
        }
        let ready: Vec<_> = polled.iter().map(|fd| fd.any() != Some(false)).collect();
        children.read_signal()?;
        for index in (0..sources.len()).rev().filter(|&index| ready[index]) {
            if sources[index].forward(port)? == 0 {
                sources.remove(index);
            }
        }
    }
}

/// Returns when the status has been sent.
pub fn run(job: &Job, port: File, control: File, requests: BufReader<File>) -> Result<()> {
    let mask = SigSet::from(Signal::SIGCHLD);
    mask.thread_block()?;
    let children = SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    let mut command = describe(job)?;
    let (input, sources) = connect(&mut command, job.terminal)?;

    send(&control, &Reply::Started)?;
    let spawned = command
        .spawn()
        .map_err(|error| spawn_failure(&command, &error));
    drop(command);
    let status = match spawned {
        Ok(child) => {
            let from_host = port.try_clone()?;
            thread::spawn(move || feed_input(from_host, input));
            thread::spawn(move || serve_requests(control, requests));
            serve(child.id(), sources, &children, &port)?
        }
        Err((message, status)) => {
            send(
                &port,
                &Output::Stderr(ByteBuf::from(format!("rkfd: {message}\n"))),
            )?;
            status
        }
    };
    // A process left in the background may still have a shared file open.
    sync();
    Ok(send(&port, &Output::Exit(status))?)
}
