// SPDX-License-Identifier: GPL-2.0

//! The host's end of the command's input and output.

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::termios::{cfmakeraw, tcgetattr, tcsetattr, SetArg, Termios};
use rkfd_agent::{read_chunk, receive, send, Blocking, Output};
use std::fs::File;
use std::io::{self, stderr, stdin, stdout, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use terminal_size::{terminal_size_of, Height, Width};

/// Rows and columns, if the user is at a terminal.
pub fn terminal_size() -> Option<(u16, u16)> {
    let size = terminal_size_of(stdout()).map(|(Width(columns), Height(rows))| (rows, columns));
    (stdin().is_terminal() && stdout().is_terminal()).then(|| size.unwrap_or_default())
}

/// While this lives, keys go to the guest's terminal as they are.
pub struct RawTerminal(Termios);

impl RawTerminal {
    pub fn new() -> Result<Self> {
        let before = tcgetattr(stdin())?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(stdin(), SetArg::TCSANOW, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // The terminal may have been closed.
        let _ = tcsetattr(stdin(), SetArg::TCSANOW, &self.0);
    }
}

/// The standard library's own would hold back part of a line.
fn unbuffered(stream: impl AsFd) -> io::Result<Blocking<File>> {
    Ok(Blocking(stream.as_fd().try_clone_to_owned()?.into()))
}

pub fn send_input(port: &UnixStream) -> io::Result<()> {
    // A background job then sees the end of its input, and is not stopped.
    SigSet::from(Signal::SIGTTIN).thread_block()?;
    let mut input = unbuffered(stdin())?;
    loop {
        let bytes = read_chunk(&mut input);
        send(port, &bytes)?;
        if bytes.is_empty() {
            return Ok(());
        }
    }
}

/// Returns the command's status. Output that cannot be written is `lost`, and reading goes on.
pub fn receive_output(port: UnixStream, lost: impl Fn(io::Error)) -> io::Result<u8> {
    let (mut output, mut errors) = (unbuffered(stdout())?, unbuffered(stderr())?);
    let mut port = BufReader::new(port);
    loop {
        let written = match receive(&mut port)? {
            Output::Stdout(bytes) => output.write_all(&bytes),
            Output::Stderr(bytes) => errors.write_all(&bytes),
            Output::Exit(status) => return Ok(status),
        };
        written.unwrap_or_else(&lost);
    }
}
