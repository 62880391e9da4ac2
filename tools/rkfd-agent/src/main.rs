// SPDX-License-Identifier: GPL-2.0

//! The guest's process 1. Under other names it is `gpu-driver` and `vgpuctl`.

#[path = "../../usage.rs"]
mod usage;

mod boot;
mod driver;
mod relay;
mod system;
mod vgpuctl;

use anyhow::{bail, ensure, Context, Result};
use rkfd_agent::{receive, send, Job, Reply, Request, CONTROL_PORT, STREAMS_PORT};
use std::io::BufReader;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

fn write(path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> Result<()> {
    fs::write(&path, text).with_context(|| path.as_ref().display().to_string())
}

/// Runs a program of the root, whose complaint becomes the error.
fn run<'a>(program: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut command = Command::new(program);
    command.args(arguments).env("PATH", "/usr/sbin:/usr/bin");
    let output = command.output().context(program.to_owned())?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.trim());
    Ok(())
}

fn prepare(job: &Job) -> Result<()> {
    boot::resume(job)?;
    system::set_up(job)?;
    driver::load(job.driver, &job.parameters)
        .with_context(|| format!("cannot load {}", job.driver.name()))
}

fn init() -> Result<()> {
    boot::prepare_to_be_saved()?;
    let (control, streams) = (
        boot::open_port(CONTROL_PORT)?,
        boot::open_port(STREAMS_PORT)?,
    );
    let mut requests = BufReader::new(control.try_clone()?);
    send(&control, &Reply::Parked)?;

    // Each run goes on from here, in a copy of the machine.
    let Request::Start(job) = receive(&mut requests)? else {
        bail!("the host sent no job");
    };
    match prepare(&job) {
        Ok(()) => relay::run(&job, streams, control, requests)?,
        Err(error) => send(&control, &Reply::Failed(format!("{error:#}")))?,
    }
    // The host stops the machine once it has read the last message.
    loop {
        std::thread::park();
    }
}

fn main() -> ExitCode {
    let path = env::args_os().next().unwrap_or_default();
    let name = Path::new(&path).file_name().unwrap_or_default();
    let result = match name.to_str() {
        Some("gpu-driver") => driver::replace(usage::parse(2)),
        Some("vgpuctl") => vgpuctl::request(usage::parse(2)),
        _ if std::process::id() == 1 && path == "/init" => init(),
        _ => Err(anyhow::anyhow!("this is for the guests of `rkfd vm`")),
    };
    if let Err(error) = &result {
        eprintln!("{}: {error:#}", name.to_string_lossy());
    }
    ExitCode::from(u8::from(result.is_err()))
}
