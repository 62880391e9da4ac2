// SPDX-License-Identifier: GPL-2.0

//! `rkfd env`.

pub mod init;

use crate::sandbox::{Sandbox, BUNDLE};
use crate::variables::Variable;
use crate::{
    chip::ChipOption, cli, kernel::Kernel, root, shares::Shares, site::Site, step::say, variables,
};
use anyhow::{Context, Result};
use command_fds::CommandFdExt;
use nix::fcntl::OFlag;
use nix::sys::signal::{raise, SigSet, Signal};
use nix::unistd::{pipe2, write};
use rkfd_agent::{shell_status, spawn_failure};
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Those that ask a job to end.
pub const ENDING_SIGNALS: [Signal; 4] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
];

fn describe(words: &[OsString]) -> Result<Command> {
    let (program, arguments) = words
        .split_first()
        .context("no command given; see --help")?;
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}

/// Says why a command did not start, and returns the status for that.
fn not_started(command: &Command, error: &std::io::Error) -> u8 {
    let (message, status) = spawn_failure(command, error);
    say!("{message}");
    status
}

/// Blocks the signals that end a job, and SIGCHLD, for the caller to wait for.
fn block_signals() -> Result<SigSet> {
    let signals = SigSet::from_iter(ENDING_SIGNALS) | Signal::SIGCHLD;
    signals.thread_block()?;
    Ok(signals)
}

/// A signal would end bubblewrap, and that everything inside. So it inherits them blocked, and
/// [`init`] hears of them through a pipe.
fn supervise(mut sandbox: Command, words: &[OsString]) -> Result<u8> {
    let (notices, notify) = pipe2(OFlag::O_CLOEXEC)?;
    sandbox.args([
        &format!("{BUNDLE}/rkfd"),
        "init",
        &notices.as_raw_fd().to_string(),
        "--",
    ]);
    sandbox.args(words).preserved_fds(vec![notices]);
    let signals = block_signals()?;
    let mut child = sandbox.spawn().context("cannot run bwrap")?;

    let mut interrupted = false;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break shell_status(status);
        }
        let signal = signals.wait()?;
        interrupted |= signal == Signal::SIGINT;
        if signal != Signal::SIGCHLD {
            write(&notify, &[signal as u8])?;
        }
    };
    // A shell leaves its loop after Ctrl-C only if the command died of it.
    if interrupted && status == 128 + Signal::SIGINT as u8 {
        raise(Signal::SIGINT)?;
        SigSet::from(Signal::SIGINT).thread_unblock()?;
    }
    Ok(status)
}

/// They tell hipcc and CMake of the guest's GPUs, for those would otherwise ask the host.
fn chip_variables(site: &Site, chip: &ChipOption) -> Result<[Variable; 2]> {
    let path = site.build.join(format!("targets-{}", chip.list()));
    if !path.exists() {
        std::fs::create_dir_all(&site.build)?;
        let file = tempfile::NamedTempFile::new_in(&site.build)?;
        std::fs::write(&file, chip.targets())?;
        file.persist(&path)?;
    }
    Ok([
        ("ROCM_TARGET_LST".into(), path.into()),
        ("RKFD_CHIP".into(), chip.list().into()),
    ])
}

pub fn run(site: &Site, options: cli::Env) -> Result<u8> {
    let mut shares = Shares::new(&options.sharing.shares)?;
    root::ensure(site, &options.install)?;
    if !options.install.is_empty() {
        return Ok(0);
    }
    let kernel = Kernel::ensure(&site.stable(), options.kernel.kernel)?;
    let asked_for = chip_variables(site, &options.chip)?.into_iter();
    let asked_for = asked_for.chain(variables::asked_for(&options.sharing.variables));
    if site.in_root() {
        let mut command = describe(&options.command)?;
        let error = command.envs(kernel.variables()).envs(asked_for).exec();
        return Ok(not_started(&command, &error));
    }

    shares.add_working_directory(site);
    let mut sandbox = Sandbox::for_user(site, &shares)?;
    sandbox.options("--as-pid-1");
    for (name, value) in kernel.variables() {
        sandbox.set(name, value);
    }
    asked_for.for_each(|(name, value)| sandbox.set(name, value));
    let status = supervise(sandbox.into_command(), &options.command)?;
    for hint in shares.hints(site, options.command[0].as_ref(), status) {
        say!("{hint}");
    }
    Ok(status)
}
