// SPDX-License-Identifier: GPL-2.0

//! The models' control ports.

use anyhow::{bail, Context, Result};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Waits for an exclusive lock on `file`, or with `LOCK_NB` among `flags` only tries.
pub fn lock(file: &File, flags: i32) -> std::io::Result<()> {
    use std::os::fd::AsRawFd;
    // SAFETY: `flock` touches no memory.
    match unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | flags) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

pub fn port_path(index: usize) -> PathBuf {
    format!("/dev/virtio-ports/vgpu{index}").into()
}

/// A port admits one opener, and the command may want it, so it is open only briefly.
pub struct Port {
    file: BufReader<File>,
    /// What `vgpuctl` waits for.
    _lock: Option<File>,
}

impl Port {
    pub fn open(index: usize) -> Result<Self> {
        let lock_file = File::create(format!("/run/vgpu{index}.lock")).ok();
        lock_file.iter().try_for_each(|file| lock(file, 0))?;
        let (path, start) = (port_path(index), Instant::now());
        let file = loop {
            match File::options().read(true).write(true).open(&path) {
                Err(error)
                    if error.raw_os_error() == Some(libc::EBUSY)
                        && start.elapsed() < OPEN_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(1))
                }
                result => break result.with_context(|| path.display().to_string())?,
            }
        };
        Ok(Self {
            file: BufReader::new(file),
            _lock: lock_file,
        })
    }

    pub fn request(&mut self, request: &str) -> Result<String> {
        let mut reply = String::new();
        let line = format!("{request}\n");
        self.file.get_mut().write_all(line.as_bytes())?;
        self.file.read_line(&mut reply)?;
        match reply.strip_prefix("ok") {
            Some(result) => Ok(result.trim().into()),
            None => bail!("the model answers {request:?} with {:?}", reply.trim()),
        }
    }
}

/// The ids of all GPUs in the order of their ports, which is that of the bus. Those that rkfd does
/// not drive have none.
pub fn gpu_ids() -> Result<Vec<Option<u32>>> {
    let read = |directory: &Path, name| fs::read_to_string(directory.join(name)).ok();
    let mut bound = Vec::new();
    for node in fs::read_dir(NODES).context(NODES)? {
        let node = node?.path();
        let properties = read(&node, "properties").unwrap_or_default();
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let mut lines = properties.lines();
        let location = lines.find_map(|line| number(line.strip_prefix("location_id ")?));
        let id = read(&node, "gpu_id").and_then(|id| number(&id));
        if let (Some(at), Some(id @ 1..)) = (location, id) {
            let address = format!(":{:02x}:{:02x}.{}", at >> 8, (at >> 3) & 31, at & 7);
            bound.push((address, id));
        }
    }

    let mut devices = Vec::new();
    for device in fs::read_dir("/sys/bus/pci/devices")? {
        let device = device?.path();
        let has = |name, value| read(&device, name).is_some_and(|text| text.trim() == value);
        if has("vendor", "0x1002") && has("subsystem_vendor", "0x1af4") {
            devices.push(device.display().to_string());
        }
    }
    devices.sort();
    let id_of = |device: &String| Some(bound.iter().find(|(at, _)| device.ends_with(at))?.1);
    Ok(devices.iter().map(id_of).collect())
}
