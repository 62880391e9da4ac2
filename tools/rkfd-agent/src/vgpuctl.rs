// SPDX-License-Identifier: GPL-2.0

//! `vgpuctl`.

use crate::boot::open_port;
use anyhow::{ensure, Context, Result};
use nix::fcntl::{Flock, FlockArg};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

const REQUESTS: &str = "\
Requests:
  fault SPEC     start injecting a fault
  clear [NAME]   stop one fault, or all
  faults         list the active faults
  counter NAME   print one counter
  counters       print all counters
  clock          print the GPU's time, in nanoseconds
  journal start|stop|read
                 list the beginnings and ends of dispatches and copies
  checked-memory print the bytes that --check follows, and those that it takes";

/// Send one request to the model of a GPU
#[derive(clap::Parser)]
#[command(name = "vgpuctl", after_help = REQUESTS, arg_required_else_help = true)]
pub struct Options {
    /// Which GPU
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    gpu: u32,
    #[arg(required = true, trailing_var_arg = true)]
    request: Vec<String>,
}

pub fn request(Options { gpu, request }: Options) -> Result<()> {
    let name = format!("vgpu{gpu}");
    ensure!(
        Path::new("/dev/virtio-ports").join(&name).exists(),
        "there is no GPU {gpu}"
    );
    let request = request.join(" ");
    ensure!(!request.contains('\n'), "a request is one line");

    // A port admits one opener at a time.
    let lock = format!("/run/{name}.lock");
    let lock = File::create(&lock).context(lock)?;
    let _lock = Flock::lock(lock, FlockArg::LockExclusive).map_err(|(_, errno)| errno)?;
    let mut port = open_port(&name)?;
    port.write_all(format!("{request}\n").as_bytes())?;
    let mut line = String::new();
    BufReader::new(port).read_line(&mut line)?;

    let (verdict, text) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
    ensure!(!verdict.is_empty(), "the model of GPU {gpu} has gone");
    ensure!(verdict == "ok", "{text}");
    if !text.is_empty() {
        writeln!(io::stdout(), "{text}")?;
    }
    Ok(())
}
