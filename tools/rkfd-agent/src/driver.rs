// SPDX-License-Identifier: GPL-2.0

//! `gpu-driver`, and the loading of the first driver.

use crate::{boot::list, run, system::RENDER_GROUP};
use anyhow::{ensure, Context, Result};
use nix::kmod::{delete_module, finit_module, DeleteModuleFlags, ModuleInitFlags};
use rkfd_agent::{Driver, FILES};
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{chown, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const AMDGPU_PARAMETERS: &str = include_str!("../amdgpu.params");

/// amdkfd frees what a process had in the background, and is in use until it has.
const AMDGPU_RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

/// Unload the GPU driver, then load the named one
#[derive(clap::Parser)]
#[command(name = "gpu-driver")]
pub struct Options {
    driver: Driver,
    /// Parameters for the driver
    #[arg(value_name = "KEY=VALUE")]
    parameters: Vec<String>,
}

fn holds(path: impl AsRef<Path>, value: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.trim() == value)
}

/// The GPUs' directories in sysfs.
pub fn gpus() -> Result<Vec<PathBuf>> {
    let mut devices = list("/sys/bus/pci/devices")?;
    devices.retain(|device| holds(device.join("vendor"), "0x1002"));
    Ok(devices)
}

fn unload(driver: Driver) -> Result<()> {
    let module = Path::new("/sys/module").join(driver.name());
    // Under rkfd, amdgpu's is only a link.
    if !module.is_dir() || module.is_symlink() {
        return Ok(());
    }
    let start = Instant::now();
    while driver == Driver::Amdgpu
        && !holds(module.join("refcnt"), "0")
        && start.elapsed() < AMDGPU_RELEASE_TIMEOUT
    {
        std::thread::sleep(Duration::from_millis(100));
    }
    let unloaded = delete_module(&CString::new(driver.name())?, DeleteModuleFlags::O_NONBLOCK);
    ensure!(
        unloaded != Err(nix::Error::EWOULDBLOCK),
        "{} is in use",
        driver.name()
    );
    unloaded.with_context(|| format!("cannot unload {}", driver.name()))
}

/// What udev would do.
fn give_nodes_to_render_group() -> Result<()> {
    let mut nodes = list("/dev/dri").unwrap_or_default();
    nodes.retain(|node| node.to_string_lossy().contains("renderD"));
    nodes.extend(Some("/dev/kfd".into()).filter(|node: &PathBuf| node.exists()));
    for node in nodes {
        chown(&node, None, Some(RENDER_GROUP))?;
        fs::set_permissions(node, Permissions::from_mode(0o660))?;
    }
    Ok(())
}

pub fn load(driver: Driver, parameters: &[String]) -> Result<()> {
    match driver {
        Driver::None => return Ok(()),
        // The saved machine has the modules that it needs.
        Driver::Rkfd => finit_module(
            File::open(format!("{FILES}/rkfd.ko"))?,
            &CString::new(parameters.join(" "))?,
            ModuleInitFlags::empty(),
        )
        .context("rkfd.ko")?,
        Driver::Amdgpu => {
            run(
                &format!("{FILES}/bin/vgpu"),
                ["firmware", "/usr/lib/firmware"],
            )?;
            let lines = AMDGPU_PARAMETERS
                .lines()
                .filter(|line| !line.starts_with('#'));
            let fixed = lines.flat_map(str::split_whitespace);
            let chosen = parameters.iter().map(String::as_str);
            run(
                "modprobe",
                ["amdgpu"].into_iter().chain(fixed).chain(chosen),
            )?;
        }
    }
    for device in gpus()? {
        let address = device.file_name().unwrap_or_default().to_string_lossy();
        ensure!(
            device.join("driver").exists(),
            "{} did not bind to {address}",
            driver.name()
        );
    }
    give_nodes_to_render_group()
}

pub fn replace(options: Options) -> Result<()> {
    unload(Driver::Rkfd)?;
    unload(Driver::Amdgpu)?;
    load(options.driver, &options.parameters)
}
