// SPDX-License-Identifier: GPL-2.0

//! The debug kernel, which is built from the stock kernel's source.

use super::jobs;
use crate::{sandbox::tool, site::Site, step::Step};
use anyhow::{ensure, Result};
use std::fs;
use std::path::Path;
use std::process::Command;

const CONFIG: &str = include_str!("../../debug.config");

fn options() -> impl Iterator<Item = &'static str> {
    CONFIG.lines().filter(|line| line.starts_with("CONFIG_"))
}

pub fn ensure(site: &Site, source: &Path, tree: &Path) -> Result<()> {
    let stamp = tree.join(".built");
    let is_current = || fs::read_to_string(&stamp).is_ok_and(|built| built.lines().eq(options()));
    let make = || -> Result<Command> {
        let mut make = tool(site, source, "make")?;
        // Rust has KASAN only beside clang.
        make.args([&jobs(), "LLVM=1", &format!("O={}", tree.display())]);
        Ok(make)
    };
    let build = |step: &Step| {
        step.announce("about 30 minutes of CPU time");
        fs::create_dir_all(tree)?;
        fs::write(&stamp, "")?;
        let (wanted, text) = (
            tree.join("wanted.config"),
            options().collect::<Vec<_>>().join("\n") + "\n",
        );
        fs::write(&wanted, &text)?;
        step.run(
            make()?
                .arg(format!("KCONFIG_ALLCONFIG={}", wanted.display()))
                .arg("allnoconfig"),
        )?;
        let config = fs::read_to_string(tree.join(".config"))?;
        let lost: Vec<_> = options()
            .filter(|&option| !config.lines().any(|line| line == option))
            .collect();
        ensure!(lost.is_empty(), "Kconfig dropped {}", lost.join(" "));
        step.run(make()?.args(["vmlinux", "modules_prepare"]))?;
        fs::copy(tree.join("vmlinux.symvers"), tree.join("Module.symvers"))?;
        Ok(fs::write(&stamp, text)?)
    };
    site.cache.once("debug-kernel", is_current, || {
        Step::perform(&site.cache, "building the debug kernel", build)
    })
}
