// SPDX-License-Identifier: GPL-2.0

//! The guest just before it is saved, and just after it is restored.

use crate::{driver, system::mount_at, write};
use anyhow::{Context, Result};
use nix::kmod::{finit_module, ModuleInitFlags};
use nix::time::{clock_settime, ClockId};
use rkfd_agent::Job;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

const MODULE_INIT_COMPRESSED_FILE: u32 = 4;

nix::ioctl_none!(reseed_crng, b'R', 0x07);

/// The entries of a directory, in order of their names.
pub fn list(directory: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).context(directory.to_owned())?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn load_modules() -> Result<()> {
    for path in list("/modules")? {
        let compressed = path.extension().is_some_and(|end| end != "ko");
        let flags = u32::from(compressed) * MODULE_INIT_COMPRESSED_FILE;
        finit_module(
            File::open(&path)?,
            c"",
            ModuleInitFlags::from_bits_retain(flags),
        )
        .with_context(|| path.display().to_string())?;
        fs::remove_file(path)?;
    }
    Ok(())
}

/// Does all that does not depend on the job.
pub fn prepare_to_be_saved() -> Result<()> {
    for (path, kind) in [
        ("/proc", "proc"),
        ("/sys", "sysfs"),
        ("/sys/kernel/debug", "debugfs"),
        ("/sys/kernel/tracing", "tracefs"),
        ("/sys/fs/cgroup", "cgroup2"),
        ("/dev", "devtmpfs"),
        ("/dev/pts", "devpts"),
        ("/dev/shm", "tmpfs"),
    ] {
        mount_at(path, kind, kind, "")?;
    }
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
    }
    load_modules()?;
    name_ports()?;
    // QEMU saves nothing of a GPU. The firmware has made room for them, and each run finds its own.
    for device in driver::gpus()? {
        write(device.join("remove"), "1")?;
    }
    // The boot was quiet. From here on the host's log gets every message.
    write("/proc/sys/kernel/printk", "7")
}

/// Ports and their names come from the host at its own pace, numbered from 1.
fn name_ports() -> Result<()> {
    // The kernel hands on the parameters that it does not know.
    let count: u32 = std::env::var("ports")?.parse()?;
    fs::create_dir("/dev/virtio-ports")?;
    for number in 1..=count {
        let port = format!("vport0p{number}");
        let name = loop {
            match fs::read_to_string(format!("/sys/class/virtio-ports/{port}/name")) {
                Ok(name) => break name,
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        symlink(
            format!("../{port}"),
            format!("/dev/virtio-ports/{}", name.trim()),
        )?;
    }
    Ok(())
}

pub fn open_port(name: &str) -> Result<File> {
    let path = format!("/dev/virtio-ports/{name}");
    File::options()
        .read(true)
        .write(true)
        .open(&path)
        .context(path)
}

/// Brings a restored machine up to date.
pub fn resume(job: &Job) -> Result<()> {
    clock_settime(ClockId::CLOCK_REALTIME, job.time.into()).context("setting the clock")?;
    let mut random = File::options().write(true).open("/dev/urandom")?;
    random.write_all(&job.seed)?;
    // SAFETY: This ioctl takes no argument.
    unsafe { reseed_crng(random.as_raw_fd()) }.context("seeding the random numbers")?;
    write("/sys/bus/pci/rescan", "1")
}
