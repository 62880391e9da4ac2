// SPDX-License-Identifier: GPL-2.0

//! Asking the driver, through its render nodes.

use crate::decode;
use crate::status::{Device, Status};
use crate::uapi::{rkfd_ioctl_status_args, RKFD_IOC_STATUS};
use anyhow::{bail, Context, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

const DEVICES: &str = "/sys/bus/pci/drivers/rkfd";

/// Describes each GPU that the caller may use, with all its processes or only `pid`.
pub fn status(pid: Option<i32>) -> Result<Status> {
    let (mut devices, mut refusal) = (Vec::new(), None);
    for (pci_address, render_node) in render_nodes()? {
        match device_status(&render_node, pid) {
            Ok(device) => devices.push(Device {
                pci_address,
                render_node,
                ..device
            }),
            // A container is often given only some of the GPUs.
            Err(error) if is_inaccessible(&error) => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    match refusal {
        Some(error) if devices.is_empty() => {
            Err(error.context("no GPU can be opened, which takes the group render"))
        }
        _ => Ok(Status {
            time_ns: monotonic_ns(),
            devices,
        }),
    }
}

/// Fails if there is no such process. `/proc` may hide one that exists.
pub fn expect_process(pid: i32) -> Result<()> {
    // SAFETY: `kill` touches no memory, and sends nothing with signal 0.
    let failed = unsafe { libc::kill(pid, 0) } != 0;
    if failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH) {
        bail!("there is no process {pid}; if a fault or a reset ended it, dmesg says so");
    }
    Ok(())
}

fn is_inaccessible(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    matches!(
        code,
        Some(libc::ENOENT | libc::EACCES | libc::EPERM | libc::ENODEV)
    )
}

/// The PCI address and the render node of each bound GPU, in order.
fn render_nodes() -> Result<Vec<(String, String)>> {
    let functions = match names_in(Path::new(DEVICES)) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("rkfd is not loaded"),
        functions => functions.context(DEVICES)?,
    };
    let with_node = |function: String| {
        let nodes = names_in(&Path::new(DEVICES).join(&function).join("drm")).ok()?;
        let node = nodes.iter().find(|name| name.starts_with("renderD"))?;
        Some((function, format!("/dev/dri/{node}")))
    };
    let mut nodes: Vec<_> = functions.into_iter().filter_map(with_node).collect();
    nodes.sort();
    Ok(nodes)
}

fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(directory)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

fn device_status(render_node: &str, pid: Option<i32>) -> Result<Device> {
    let answer = File::open(render_node).and_then(|node| status_ioctl(&node, pid.unwrap_or(0)));
    let mut device = decode::device(&answer.with_context(|| render_node.to_owned())?)?;
    for process in &mut device.processes {
        process.name = name_of(process.pid);
    }
    Ok(device)
}

fn status_ioctl(node: &File, pid: i32) -> io::Result<Vec<u8>> {
    let mut answer = vec![0u8; 16 << 10];
    loop {
        let mut args = rkfd_ioctl_status_args {
            data_ptr: answer.as_mut_ptr() as u64,
            size: answer.len().try_into().map_err(io::Error::other)?,
            pid,
        };
        // SAFETY: The driver writes to `args`, and to as much of `answer` as `args` says it has.
        if unsafe { libc::ioctl(node.as_raw_fd(), RKFD_IOC_STATUS as _, &mut args) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let size = args.size as usize;
        if size <= answer.len() {
            answer.truncate(size);
            return Ok(answer);
        }
        answer.resize(2 * size, 0);
    }
}

fn name_of(pid: i32) -> Option<String> {
    let line = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(line.strip_suffix(b"\n")?).into_owned())
}

fn monotonic_ns() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is valid, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
