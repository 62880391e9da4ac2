// SPDX-License-Identifier: GPL-2.0

//! What `rkfd vm` and the agent in its guest say to each other.
//!
//! A bare serial port has no end of file, and loses what is in flight when QEMU stops. So both
//! ports carry messages, and the command's status follows its last byte of output.

use nix::poll::{poll, PollFd, PollFlags, PollTimeout};
use serde::{de::DeserializeOwned, Deserialize, Serialize};
pub use serde_bytes::ByteBuf;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

/// The port for the command's input, as [`ByteBuf`]s that end with an empty one, and its [`Output`].
pub const STREAMS_PORT: &str = "stdio";
/// The port for [`Request`]s and [`Reply`]s, which input that nobody reads must not hold up.
pub const CONTROL_PORT: &str = "control";

/// The 9p tag of the host's directories that do not change during a run.
pub const READ_ONLY: &str = "ro";
/// The 9p tag of the shared directories.
pub const WRITABLE: &str = "rw";
/// The toolchain root's name in [`READ_ONLY`].
pub const ROOT: &str = "root";

/// Where the guest has the module and rkfd's programs.
pub const FILES: &str = "/run/vm";

/// The most bytes of a stream in one message.
pub const CHUNK: usize = 16384;

/// A directory of the host, and where the guest puts it.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Mount {
    /// A path that begins with a tag.
    pub source: PathBuf,
    pub target: PathBuf,
}

/// The driver for the GPUs.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, clap::ValueEnum)]
pub enum Driver {
    Rkfd,
    Amdgpu,
    None,
}

impl Driver {
    /// As users write it, which is also the name of its module.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rkfd => "rkfd",
            Self::Amdgpu => "amdgpu",
            Self::None => "none",
        }
    }
}

/// All that a run adds to a saved machine.
#[derive(Deserialize, Serialize)]
pub struct Job {
    /// Since the epoch. The guest's clock has stood still since it was saved.
    pub time: Duration,
    /// Without it, each run would draw the same random numbers.
    pub seed: [u8; 32],
    /// A directory comes before those inside it.
    pub mounts: Vec<Mount>,
    pub swap_bytes: Option<u64>,
    pub network: bool,
    pub driver: Driver,
    pub parameters: Vec<String>,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub directory: PathBuf,
    /// Rows and columns, if the command is to have a terminal.
    pub terminal: Option<(u16, u16)>,
}

#[derive(Deserialize, Serialize)]
pub enum Request {
    Start(Box<Job>),
    /// Send this signal to every process.
    Signal(i32),
    /// Say what the processes that use a GPU are waiting for.
    Explain,
}

#[derive(Deserialize, Serialize)]
pub enum Reply {
    /// The kernel has booted and has touched nothing of the host's, so the machine can be saved.
    Parked,
    /// The command is about to start, and the machine must no longer be stopped without a word.
    Started,
    /// The guest could not be set up.
    Failed(String),
    Explanation(String),
}

#[derive(Deserialize, Serialize)]
pub enum Output {
    Stdout(ByteBuf),
    Stderr(ByteBuf),
    Exit(u8),
}

pub fn send(mut port: impl Write, message: &impl Serialize) -> io::Result<()> {
    port.write_all(&rmp_serde::to_vec(message).map_err(io::Error::other)?)
}

pub fn receive<T: DeserializeOwned>(port: &mut impl Read) -> io::Result<T> {
    rmp_serde::from_read(port).map_err(io::Error::other)
}

/// A stream that waits, although another of its users may have made it non-blocking.
pub struct Blocking<T>(pub T);

impl<T: AsFd> Blocking<T> {
    fn retry<R>(
        &mut self,
        ready: PollFlags,
        mut attempt: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        loop {
            match attempt(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(self.0.as_fd(), ready)], PollTimeout::NONE)?;
                }
                result => return result,
            }
        }
    }
}

impl<T: AsFd + Read> Read for Blocking<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLIN, |stream| stream.read(buffer))
    }
}

impl<T: AsFd + Write> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLOUT, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// What one read gives. It is empty at the stream's end, and after an error.
pub fn read_chunk(mut stream: impl Read) -> ByteBuf {
    let mut bytes = vec![0; CHUNK];
    let length = stream.read(&mut bytes).unwrap_or(0);
    bytes.truncate(length);
    bytes.into()
}

/// The number that a shell gives for a command's end.
pub fn shell_status(status: ExitStatus) -> u8 {
    status
        .code()
        .or(status.signal().map(|n| 128 + n))
        .unwrap_or(128) as u8
}

/// What a shell says of a command that it cannot start, and its status then.
pub fn spawn_failure(command: &Command, error: &io::Error) -> (String, u8) {
    let program = command.get_program().to_string_lossy();
    match error.kind() {
        ErrorKind::NotFound => (format!("{program}: not found"), 127),
        _ => (format!("{program}: {error}"), 126),
    }
}

/// Waits for any child without blocking, as process 1 must.
///
/// Returns `Ok(None)` if all of them still run, and an error if there are none.
pub fn reap() -> nix::Result<Option<(u32, u8)>> {
    let mut status = 0;
    // SAFETY: `status` is valid for writing. nix's wrapper would lose a child that a real-time
    // signal has ended.
    let pid = unsafe { nix::libc::waitpid(-1, &mut status, nix::libc::WNOHANG) };
    let pid = nix::errno::Errno::result(pid)? as u32;
    Ok((pid != 0).then(|| (pid, shell_status(ExitStatus::from_raw(status)))))
}
