// SPDX-License-Identifier: GPL-2.0

//! Building `rkfd.ko`.
//!
//! A module fits one build of the kernel, and backports replaces that within weeks. So even an
//! installed rkfd brings the source, and builds it for the kernel that the user's cache has.

use crate::cache::Key;
use crate::kernel::{jobs, Kernel, KernelName};
use crate::sandbox::{self, tool};
use crate::{site::Site, step::say};
use anyhow::{ensure, Result};
use std::fs;
use std::io::stderr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use walkdir::WalkDir;

pub struct Module {
    directory: PathBuf,
}

/// The compiler's complaints are for the user to see whole.
fn run(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(stderr()).status()?;
    ensure!(status.success(), "cannot build rkfd.ko");
    Ok(())
}

/// What `modinfo` says of one field of a module.
pub fn field(site: &Site, module: &Path, name: &str) -> Result<String> {
    let output = tool(site, &site.cache, "modinfo")?
        .args(["--field", name])
        .arg(module)
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn digest(site: &Site, kernel: &Kernel) -> Result<String> {
    let (source, mut key) = (site.bundle.join("source"), Key::default());
    for part in ["Kbuild", "src", "uapi"] {
        for entry in WalkDir::new(source.join(part)).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                key.add(entry.path().strip_prefix(&source)?)
                    .add_contents(entry.path())?;
            }
        }
    }
    Ok(key.add_stamp(&kernel.image())?.name())
}

/// `selftests/coverage/run` asks for a module that notes what runs.
fn wants_coverage() -> bool {
    std::env::var_os("RKFD_COVERAGE").is_some()
}

impl Module {
    pub fn ensure(site: &Site, kernel: &Kernel) -> Result<Self> {
        let directory = site.build.join(match kernel.name {
            KernelName::Stock if wants_coverage() => "module-coverage".into(),
            KernelName::Stock => "module".into(),
            name => format!("module-{}", name.as_str()),
        });
        let (module, wanted) = (Self { directory }, digest(site, kernel)?);
        let stamp = module.directory.join("digest");
        let lock = format!(
            "module-{}",
            site.build.file_name().unwrap_or_default().to_string_lossy()
        );
        let is_current = || fs::read_to_string(&stamp).is_ok_and(|built| built == wanted);
        site.cache.once(&lock, is_current, || {
            say!("building rkfd.ko");
            // make goes by times, and an upgrade's files may be older than what was built before.
            if site.checkout.is_none() && module.directory.exists() {
                fs::remove_dir_all(&module.directory)?;
            }
            fs::create_dir_all(&module.directory)?;
            fs::write(&stamp, "")?;
            module.build(site, kernel)?;
            Ok(fs::write(&stamp, &wanted)?)
        })?;
        Ok(module)
    }

    fn build(&self, site: &Site, kernel: &Kernel) -> Result<()> {
        let mut make = tool(site, &kernel.tree(), "make")?;
        make.args(["-s", &jobs(), "KRUSTFLAGS=-Cdebuginfo=line-tables-only"]);
        make.arg(format!("M={}", sandbox::source(site).display()));
        make.arg(format!("MO={}", self.directory.display()));
        match kernel.name {
            KernelName::Debug => make.args(["LLVM=1", "KCOV_INSTRUMENT=y"]),
            _ => make.arg("CONFIG_DEBUG_INFO_BTF_MODULES="),
        };
        if kernel.name == KernelName::Stock && wants_coverage() {
            make.arg("RKFD_COVERAGE=y");
        } else {
            make.arg("RKFD_COVERAGE=");
        }
        run(make.arg("modules"))?;

        // A guest that runs keeps the file that it has.
        let new = self.directory.join("new.ko");
        run(tool(site, &self.directory, "strip")?
            .args(["--strip-debug", "-o"])
            .args([&new, &self.path()]))?;
        fs::write(
            self.directory.join("depends"),
            field(site, &new, "depends")?,
        )?;
        Ok(fs::rename(new, self.stripped())?)
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join("rkfd.ko")
    }

    /// Loads several times sooner.
    pub fn stripped(&self) -> PathBuf {
        self.directory.join("stripped.ko")
    }

    /// The modules that it needs.
    pub fn dependencies(&self) -> Result<Vec<String>> {
        let list = fs::read_to_string(self.directory.join("depends"))?;
        Ok(list
            .trim()
            .split_terminator(',')
            .map(String::from)
            .collect())
    }
}
