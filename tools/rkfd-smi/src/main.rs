// SPDX-License-Identifier: GPL-2.0

//! The `rkfd-smi` command.

mod command;
mod decode;
mod driver;
mod ftrace;
mod port;
mod profile;
mod programs;
mod record;
mod show;
mod status;
mod uapi;
#[path = "../../usage.rs"]
mod usage;
mod watch;
mod why;

use anyhow::Result;
use clap::{value_parser, Parser, Subcommand};
use std::io::{self, ErrorKind};
use std::process::ExitCode;

/// Show what rkfd's GPUs and their processes are doing
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Write JSON, one object a line
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// List the GPUs, their processes and their queues (the default)
    Status {
        /// Show only this process
        #[arg(value_parser = value_parser!(i32).range(1..))]
        pid: Option<i32>,
    },
    /// Show the same again and again, with each process's share of the engines
    Watch(watch::Watch),
    /// Say what a process is waiting for
    Why {
        /// The process (default: each that uses a GPU)
        #[arg(value_parser = value_parser!(i32).range(1..))]
        pid: Option<i32>,
    },
    /// Run a command, and write a timeline of the GPUs' work that Perfetto opens
    Record(record::Options),
    /// Run a command, and say what each of its kernels did and where that is wasteful
    Profile(profile::Options),
}

fn show_status(pid: Option<i32>, json: bool) -> Result<()> {
    pid.map(driver::expect_process).transpose()?;
    let (status, mut out) = (driver::status(pid)?, io::stdout().lock());
    if json {
        show::json(&mut out, &status)?;
    } else {
        show::tables(&mut out, &status, None)?;
    }
    Ok(())
}

fn run(Arguments { json, command }: Arguments) -> Result<ExitCode> {
    match command.unwrap_or(Command::Status { pid: None }) {
        Command::Status { pid } => show_status(pid, json)?,
        Command::Watch(watch) => watch.run(json)?,
        Command::Why { pid } => why::run(pid, json)?,
        Command::Record(options) => return record::run(options),
        Command::Profile(options) => return profile::run(options, json),
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(usage::parse(2)).unwrap_or_else(|error| {
        // The reader, such as `head`, has seen enough.
        if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("rkfd-smi: {error:#}");
        ExitCode::FAILURE
    })
}
