// SPDX-License-Identifier: GPL-2.0

//! Debian's stock kernel, and a tree that builds Rust modules for it.
//!
//! Debian's headers package lacks the Rust metadata, so that is made again from the source, with
//! the package's own configuration.

mod debug;
mod fetch;

use crate::{sandbox::tool, site::Site, step::Step};
use anyhow::{Context, Result};
use clap::{builder::PossibleValue, ValueEnum};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The series that the module builds for, newest first.
const SERIES: [&str; 2] = ["7.3", "7.2"];

/// An emulated CPU takes many seconds to decompress these and what they need, so the host does it.
const UNPACKED_MODULES: [&str; 5] = ["9pnet_virtio", "9p", "overlay", "amdgpu", "zram"];

#[derive(Clone, Copy, PartialEq)]
pub enum KernelName {
    /// The newest series that the archive had when the cache was set up.
    Stock,
    Debug,
    Series(&'static str),
}

impl KernelName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Debug => "debug",
            Self::Series(series) => series,
        }
    }
}

impl ValueEnum for KernelName {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::Stock,
            Self::Debug,
            Self::Series(SERIES[0]),
            Self::Series(SERIES[1]),
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.as_str().into())
    }
}

pub struct Kernel {
    /// `Stock`, too, for the series that the stock kernel has.
    pub name: KernelName,
    /// Holds the source, Debian's files, and the trees that are built from them.
    directory: PathBuf,
    release: String,
}

fn release_in(directory: &Path) -> Option<String> {
    Some(
        fs::read_to_string(directory.join("release"))
            .ok()?
            .trim()
            .into(),
    )
}

pub fn jobs() -> String {
    format!(
        "-j{}",
        std::thread::available_parallelism().map_or(1, usize::from)
    )
}

impl Kernel {
    pub fn ensure(site: &Site, name: KernelName) -> Result<Self> {
        let stock = release_in(&site.cache.join("kernel")).unwrap_or_default();
        let (name, place, series) = match name {
            KernelName::Series(series) if !stock.starts_with(&format!("{series}.")) => {
                (name, format!("kernel-{series}"), &[series][..])
            }
            KernelName::Debug => (name, "kernel".into(), &SERIES[..]),
            _ => (KernelName::Stock, "kernel".into(), &SERIES[..]),
        };
        let directory = site.cache.join(&place);
        let open = || -> Result<Self> {
            let release =
                release_in(&directory).context("the kernel's release is not on record")?;
            Ok(Self {
                name,
                directory: directory.clone(),
                release,
            })
        };
        site.cache.once(
            &place,
            || directory.join("boot").exists(),
            || {
                site.cache.claim(&place)?;
                if open().is_err() {
                    fetch::fetch(site, &place, series)?;
                }
                open()?.complete(site)
            },
        )?;
        let kernel = open()?;
        if name == KernelName::Debug {
            debug::ensure(site, &kernel.source(), &kernel.tree())?;
        }
        Ok(kernel)
    }

    fn complete(&self, site: &Site) -> Result<()> {
        let description = format!("preparing Linux {} for Rust modules", self.release);
        Step::perform(&site.cache, description, |step| {
            step.announce("about 700 MB to build");
            let boot = self.directory.join("boot.new");
            // The kernel's crates are compiled one after the other, which leaves a CPU free.
            std::thread::scope(|scope| {
                let unpacking = scope.spawn(|| self.unpack_for_boot(site, step, &boot));
                self.prepare_tree(site, step)?;
                unpacking.join().expect("unpacking does not panic")
            })?;
            Ok(fs::rename(boot, self.directory.join("boot"))?)
        })
    }

    fn prepare_tree(&self, site: &Site, step: &Step) -> Result<()> {
        let tree = self.directory.join("stock");
        let headers = self
            .debian()
            .join(format!("src/linux-headers-{}", self.release));
        fs::create_dir_all(&tree)?;
        for name in [".config", "Module.symvers"] {
            fs::copy(headers.join(name), tree.join(name)).context(name)?;
        }
        let make = || -> Result<Command> {
            let mut make = tool(site, &self.source(), "make")?;
            make.arg(jobs()).arg(format!("O={}", tree.display()));
            // Only the metadata is used, and neither option changes what that describes.
            make.args(["KRUSTFLAGS=-Cdebuginfo=0", "CONFIG_DEBUG_INFO_BTF="]);
            make.arg(format!("KERNELRELEASE={}", self.release));
            Ok(make)
        };
        step.run(make()?.arg("olddefconfig"))?;
        step.run(make()?.arg("rustavailable"))?;
        let uapi = format!("INSTALL_HDR_PATH={}", self.directory.join("uapi").display());
        step.run(make()?.args([&uapi, "headers_install"]))?;
        step.run(make()?.arg("modules_prepare"))
    }

    /// The first module with BTF costs a second, spent parsing the kernel's own. So amdgpu alone
    /// keeps that section.
    fn unpack_for_boot(&self, site: &Site, step: &Step, boot: &Path) -> Result<()> {
        let tool = |program: &str| tool(site, &self.directory, program);
        let depmod = || {
            step.run(
                tool("depmod")?
                    .arg("--basedir")
                    .arg(self.debian())
                    .arg(&self.release),
            )
        };
        depmod()?;
        let mut files = self.module_files(site, step, &UNPACKED_MODULES)?;
        files.retain(|file| file.extension().is_some_and(|end| end == "xz"));
        if !files.is_empty() {
            step.run(tool("unxz")?.arg("--force").args(&files))?;
        }
        depmod()?;
        for file in self.module_files(site, step, &UNPACKED_MODULES)? {
            if !file.ends_with("amdgpu.ko") {
                step.run(
                    tool("objcopy")?
                        .args(["--remove-section", ".BTF"])
                        .arg(file),
                )?;
            }
        }

        fs::create_dir_all(boot)?;
        let packed = self.modules().join(&self.release).join("vmlinuz.unsigned");
        let vmlinux = File::create(boot.join("vmlinux"))?;
        step.read(
            tool("source/scripts/extract-vmlinux")?
                .arg(packed)
                .stdout(vmlinux),
        )
        .map(drop)
    }

    /// The files of these modules and of those that they need, in loading order.
    pub fn module_files(&self, site: &Site, step: &Step, names: &[&str]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if !names.is_empty() {
            let mut modprobe = tool(site, &self.directory, "modprobe")?;
            modprobe
                .arg("--dirname")
                .arg(self.debian())
                .args(["--set-version", &self.release]);
            for line in step
                .read(modprobe.args(["--show-depends", "--all"]).args(names))?
                .lines()
            {
                let file = line
                    .strip_prefix("insmod ")
                    .and_then(|rest| rest.split(' ').next());
                let file = file.map(PathBuf::from).filter(|file| !files.contains(file));
                files.extend(file);
            }
        }
        Ok(files)
    }

    /// The `/usr` of Debian's packages.
    fn debian(&self) -> PathBuf {
        self.directory.join("debian/usr")
    }

    fn source(&self) -> PathBuf {
        self.directory.join("source")
    }

    /// The guest's `/usr/lib/modules`.
    pub fn modules(&self) -> PathBuf {
        self.debian().join("lib/modules")
    }

    /// What modules are built against.
    pub fn tree(&self) -> PathBuf {
        self.directory.join(if self.name == KernelName::Debug {
            "debug"
        } else {
            "stock"
        })
    }

    pub fn image(&self) -> PathBuf {
        self.directory
            .join(if self.name == KernelName::Debug {
                "debug"
            } else {
                "boot"
            })
            .join("vmlinux")
    }

    pub fn variables(&self) -> [(&'static str, PathBuf); 3] {
        [
            ("RKFD_KDIR", self.tree()),
            ("RKFD_KERNEL_SOURCE", self.source()),
            ("RKFD_KERNEL_UAPI", self.directory.join("uapi/include")),
        ]
    }
}
