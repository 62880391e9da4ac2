// SPDX-License-Identifier: GPL-2.0

//! The guest's files, accounts, network and swap space.

use crate::{run, write};
use anyhow::{Context, Result};
use nix::libc;
use nix::mount::{mount, umount2, MntFlags, MsFlags};
use rkfd_agent::{Job, Mount, READ_ONLY, ROOT, WRITABLE};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::{fs::PermissionsExt, net::UnixDatagram};
use std::path::Path;

pub const RENDER_GROUP: u32 = 990;

/// Where the host's exports are until their directories are in place.
const EXPORTS: &str = "/run/host";

nix::ioctl_write_ptr_bad!(set_interface_flags, libc::SIOCSIFFLAGS, libc::ifreq);

pub fn mount_at(path: &str, kind: &str, source: &str, options: &str) -> Result<()> {
    fs::create_dir_all(path).context(path.to_owned())?;
    mount(
        Some(source),
        path,
        Some(kind),
        MsFlags::empty(),
        Some(options),
    )
    .context(path.to_owned())
}

/// Binds or moves a mount.
fn attach(source: impl AsRef<Path>, target: impl AsRef<Path>, how: MsFlags) -> Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    let context = || format!("mounting {}", target.display());
    fs::create_dir_all(target).with_context(context)?;
    mount(Some(source), target, None::<&str>, how, None::<&str>).with_context(context)
}

/// Enters the toolchain root, made writable by a layer in memory.
fn switch_root() -> Result<()> {
    const OPTIONS: &str = "trans=virtio,msize=512000";
    let export = |tag: &str| format!("{EXPORTS}/{tag}");
    mount_at("/run", "tmpfs", "tmpfs", "mode=755")?;
    mount_at(
        &export(READ_ONLY),
        "9p",
        READ_ONLY,
        &format!("{OPTIONS},cache=loose,ro"),
    )?;
    // Shares are written back late, and the relay syncs them: directio is 50 times slower.
    mount_at(
        &export(WRITABLE),
        "9p",
        WRITABLE,
        &format!("{OPTIONS},cache=mmap"),
    )?;

    mount_at("/layers", "tmpfs", "layers", "")?;
    fs::create_dir("/layers/upper")?;
    fs::create_dir("/layers/work")?;
    let layers = "upperdir=/layers/upper,workdir=/layers/work";
    let options = format!("lowerdir={}/{ROOT},{layers}", export(READ_ONLY));
    mount_at("/new", "overlay", "root", &options)?;
    for path in ["/dev", "/proc", "/run", "/sys"] {
        attach(path, format!("/new{path}"), MsFlags::MS_MOVE)?;
    }
    std::env::set_current_dir("/new")?;
    attach(".", "/", MsFlags::MS_MOVE)?;
    std::os::unix::fs::chroot(".")?;
    mount_at("/tmp", "tmpfs", "tmpfs", "")
}

fn mount_directories(mounts: &[Mount]) -> Result<()> {
    let exports = Path::new(EXPORTS);
    for Mount { source, target } in mounts {
        attach(exports.join(source), target, MsFlags::MS_BIND)?;
    }
    for tag in [READ_ONLY, WRITABLE] {
        umount2(&exports.join(tag), MntFlags::MNT_DETACH)?;
    }
    Ok(fs::remove_dir_all(exports)?)
}

fn append(path: &str, text: &str) -> Result<()> {
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .context(path.to_owned())
}

fn add_user() -> Result<()> {
    append("/etc/passwd", "user:x:1000:1000::/tmp:/bin/bash\n")?;
    append(
        "/etc/group",
        &format!("user:x:1000:\nrender:x:{RENDER_GROUP}:user\n"),
    )?;
    // A share or the cache may lie below it.
    Ok(fs::set_permissions("/root", Permissions::from_mode(0o755))?)
}

/// Every run needs this, and `ip` would take a tenth of a second to start.
fn start_loopback() -> Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let ifru_flags = libc::IFF_UP as libc::c_short;
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags };
    let socket = UnixDatagram::unbound()?;
    // SAFETY: The ioctl only reads the name and the flags.
    unsafe { set_interface_flags(socket.as_raw_fd(), &libc::ifreq { ifr_name, ifr_ifru }) }?;
    append("/etc/hosts", "127.0.0.1 localhost rkfd\n")
}

/// The addresses are those of QEMU's user-mode network.
fn start_network() -> Result<()> {
    for command in [
        "address add 10.0.2.15/24 dev eth0",
        "link set eth0 up",
        "route add default via 10.0.2.2",
    ] {
        run("ip", command.split(' '))?;
    }
    write("/etc/resolv.conf", "nameserver 10.0.2.3\n")?;
    append("/etc/hosts", "10.0.2.2 host\n")
}

fn add_swap(bytes: u64) -> Result<()> {
    write("/sys/block/zram0/disksize", bytes.to_string())?;
    run("mkswap", ["/dev/zram0"])?;
    run("swapon", ["/dev/zram0"])
}

pub fn set_up(job: &Job) -> Result<()> {
    switch_root()?;
    // These change files, so they come before any of the user's is there.
    add_user()?;
    start_loopback().context("cannot start loopback")?;
    if job.network {
        start_network().context("cannot start the network")?;
    }
    job.swap_bytes
        .map(add_swap)
        .transpose()
        .context("cannot add swap")?;
    mount_directories(&job.mounts)
}
