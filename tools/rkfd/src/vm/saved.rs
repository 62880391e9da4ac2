// SPDX-License-Identifier: GPL-2.0

//! Machines that have booted once, and that each run starts from a copy of.
//!
//! One is saved before it has mounted anything of the host's or loaded a driver. So it stays valid
//! when the module, the model, the root's packages or the shares change.

use super::qemu::{Files, Link, Qemu, HANG_TIMEOUT};
use super::{exports::Exports, machine::Machine, memory};
use crate::{cache::Key, sandbox::tool, step::Step};
use anyhow::{ensure, Context, Result};
use rkfd_agent::{receive, Reply};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each takes about 200 MB. `make test` uses about a dozen.
const KEPT: usize = 20;

/// Its files are open, so it does not matter if another run prunes them.
pub struct Saved<'a> {
    machine: &'a Machine<'a>,
    directory: PathBuf,
    memory: Vec<File>,
    initramfs: File,
    state: File,
}

fn new_memory(machine: &Machine) -> Result<Vec<File>> {
    (0..machine.options.numa_nodes)
        .map(|_| memory::new(machine.node_bytes()))
        .collect()
}

fn key(machine: &Machine) -> Result<String> {
    let (site, mut key) = (machine.site, Key::default());
    key.add((&machine.arguments, &machine.modules, machine.options.vram));
    key.add(machine.options.chip.list());
    for program in ["rkfd", "rkfd-agent"] {
        key.add_contents(&site.file(program)?)?;
    }
    key.add_stamp(&machine.kernel.image())?;
    key.add_stamp(&site.root().join("usr/bin/qemu-system-x86_64"))?;
    // The guest has measured this host's clock, and with KVM has seen its CPU.
    Ok(key
        .add_contents(Path::new("/proc/sys/kernel/random/boot_id"))?
        .name())
}

fn write_initramfs(machine: &Machine, step: &Step, archive: File) -> Result<()> {
    let site = machine.site;
    let tree = tempfile::tempdir_in(site.cache.join("machines"))?;
    fs::copy(site.file("rkfd-agent")?, tree.path().join("init"))?;
    fs::create_dir(tree.path().join("modules"))?;
    let names: Vec<_> = machine.modules.iter().map(String::as_str).collect();
    for (number, file) in machine
        .kernel
        .module_files(site, step, &names)?
        .iter()
        .enumerate()
    {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        fs::copy(
            file,
            tree.path().join(format!("modules/{number:02}-{name}")),
        )?;
    }
    let pack = "find . -mindepth 1 | cpio --quiet --create --format newc --owner 0:0";
    step.read(
        tool(site, tree.path(), "sh")?
            .args(["-c", pack])
            .stdout(archive),
    )
    .map(drop)
}

fn boot_and_save(machine: &Machine, step: &Step, directory: &Path) -> Result<()> {
    let create = |name: &str| File::create(directory.join(name));
    write_initramfs(machine, step, create("initramfs")?)?;
    let (memory, initramfs) = (
        new_memory(machine)?,
        File::open(directory.join("initramfs"))?,
    );
    let files = Files {
        memory: &memory,
        initramfs: &initramfs,
        state: &create("state")?,
        is_saved: false,
    };
    let (mut qemu, mut link) = Qemu::start(machine, &Exports::default(), &files)?;
    step.announce("about 200 MB");

    link.control.set_read_timeout(Some(HANG_TIMEOUT))?;
    let is_parked = matches!(receive(&mut link.control), Ok(Reply::Parked));
    let saved = is_parked.then(|| qemu.save());
    let log = qemu.stop();
    if log.has_trouble() || !is_parked {
        log.show();
    }
    saved.context("the guest did not boot")??;
    ensure!(!log.has_trouble(), "the guest's kernel reported a problem");
    for (node, file) in memory.iter().enumerate() {
        memory::save(file, create(&format!("memory{node}"))?)?;
    }
    Ok(())
}

/// Removes those that have gone unused longest, with what interrupted runs have left.
fn prune(machines: &Path) -> Result<()> {
    let entries = fs::read_dir(machines)?.flatten().map(|entry| entry.path());
    let mut paths: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    paths.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
    for path in paths.iter().rev().skip(KEPT) {
        // Another run may be removing it too.
        let _ = fs::remove_dir_all(path);
    }
    Ok(())
}

impl<'a> Saved<'a> {
    pub fn ensure(machine: &'a Machine<'a>) -> Result<Self> {
        let (cache, key) = (&machine.site.cache, key(machine)?);
        let machines = cache.claim("machines")?;
        let directory = machines.join(&key);
        // Two runs may both save it. That is cheaper than having all wait for each.
        if !directory.exists() {
            let new = tempfile::tempdir_in(&machines)?;
            Step::perform(
                cache,
                "booting a machine to start later runs from",
                |step| boot_and_save(machine, step, new.path()),
            )?;
            fs::rename(new.path(), &directory)
                .or_else(|error| directory.exists().then_some(()).ok_or(error))?;
            prune(&machines)?;
        }
        let open = |name: &str| {
            let path = directory.join(name);
            File::open(&path).with_context(|| path.display().to_string())
        };
        open(".")?.set_modified(SystemTime::now())?;
        let memory = (0..machine.options.numa_nodes).map(|node| open(&format!("memory{node}")));
        let memory = memory.collect::<Result<_>>()?;
        Ok(Self {
            machine,
            memory,
            initramfs: open("initramfs")?,
            state: open("state")?,
            directory,
        })
    }

    pub fn restore(self, exports: &Exports) -> Result<(Qemu, Link)> {
        let memory = new_memory(self.machine)?;
        let files = Files {
            memory: &memory,
            initramfs: &self.initramfs,
            state: &self.state,
            is_saved: true,
        };
        // QEMU leaves the memory alone until it loads the state.
        let (started, copied) = std::thread::scope(|scope| {
            let mut pairs = self.memory.iter().zip(&memory);
            let copying =
                scope.spawn(move || pairs.try_for_each(|(from, to)| memory::load(from, to)));
            (Qemu::start(self.machine, exports, &files), copying.join())
        });
        let (mut qemu, link) = started?;
        copied
            .expect("copying does not panic")
            .and_then(|()| qemu.load())
            .or_else(|error| {
                fs::remove_dir_all(&self.directory)?;
                Err(error.context("the saved machine did not load, and is deleted; run this again"))
            })?;
        Ok((qemu, link))
    }
}
