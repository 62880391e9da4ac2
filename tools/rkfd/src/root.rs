// SPDX-License-Identifier: GPL-2.0

//! Creating a suite's root, and adding packages to it.

use crate::{sandbox, site::Site, step::say, step::Step, suite::Suite};
use anyhow::{ensure, Context, Result};
use nix::unistd::geteuid;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const PACKAGES: &str = include_str!("../packages");
const STABLE_PACKAGES: &str = include_str!("../packages-stable");
/// The requests that have been met, one on each line.
const INSTALLED: &str = ".installed";

const BOOTSTRAP_OPTIONS: [&str; 12] = [
    "--variant=extract",
    "--skip=check/empty,cleanup/apt/cache",
    "--include=?essential",
    "--include=apt,ca-certificates,fakeroot,mawk",
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    r#"--aptopt=APT::Install-Recommends "false""#,
    r#"--aptopt=APT::Sandbox::User "root""#,
    r#"--aptopt=Acquire::Languages "none""#,
    r#"--aptopt=Acquire::Retries "3""#,
    r#"--aptopt=Acquire::Check-Valid-Until "false""#,
];

const FIRST_INSTALL: &str = "cd /var/cache/apt/archives
    dpkg --install --force-depends base-passwd_*.deb mawk_*.deb
    dpkg --install --force-depends ./*.deb";

/// Of experimental, apt takes only ROCm unasked.
const ROCM_FROM_EXPERIMENTAL: &str = "\
Package: src:roc* src:hip* src:rccl src:miopen src:amdsmi
Pin: release a=experimental
Pin-Priority: 990
";

/// The compiler that the root's HIP is made for, which need not be its default `clang++`.
pub fn hip_compiler(site: &Site) -> Result<String> {
    let status = fs::read_to_string(site.root().join("var/lib/dpkg/status"))?;
    let version = || {
        let (_, hipcc) = status.split_once("Package: hipcc\n")?;
        let mut needs = hipcc
            .lines()
            .find_map(|line| line.strip_prefix("Depends:"))?
            .split(',');
        needs.find_map(|name| name.trim().strip_prefix("clang-")?.parse::<u32>().ok())
    };
    Ok(format!(
        "clang++-{}",
        version().context("the root's hipcc names no clang")?
    ))
}

/// mmdebstrap only unpacks, which takes no privilege. dpkg then runs inside the root.
fn bootstrap(site: &Site, step: &Step) -> Result<()> {
    step.announce("about 40 MB to fetch");
    site.cache.start_afresh(&site.root_name())?;
    let (root, base) = (site.root(), site.suite.base());
    let mode = if geteuid().is_root() {
        "--mode=root"
    } else {
        "--mode=chrootless"
    };
    step.run(
        Command::new("mmdebstrap")
            .arg(mode)
            .args(BOOTSTRAP_OPTIONS)
            .arg(base)
            .arg(&root),
    )?;

    let policy = root.join("usr/sbin/policy-rc.d");
    fs::write(&policy, "#!/bin/sh\nexit 101\n")?;
    fs::set_permissions(policy, Permissions::from_mode(0o755))?;
    step.run(sandbox::as_administrator(site).args(["sh", "-ec", FIRST_INSTALL]))?;

    let sources = fs::read_to_string(root.join("etc/apt/sources.list"))?;
    let (mirror, _) = sources
        .split_once(&format!(" {base} main"))
        .context("apt has no mirror")?;
    if let Some(overlay) = site.suite.overlay() {
        let list = root.join("etc/apt/sources.list.d/overlay.list");
        fs::write(list, format!("{mirror} {overlay} main\n"))?;
    }
    if site.suite == Suite::Experimental {
        fs::write(
            root.join("etc/apt/preferences.d/rocm"),
            ROCM_FROM_EXPERIMENTAL,
        )?;
    }
    Ok(fs::write(root.join(INSTALLED), "")?)
}

fn install(site: &Site, step: &Step, packages: &[&str]) -> Result<()> {
    let apt = |words: &str| {
        let mut command = sandbox::as_administrator(site);
        command.args(["apt-get", "--yes"]).args(words.split(' '));
        command
    };
    let stable: Vec<_> = packages.iter().filter(|name| !name.contains('/')).collect();
    let backports = packages
        .iter()
        .filter_map(|name| name.strip_suffix("/backports"));
    let backports: Vec<_> = backports.collect();

    // After an interruption this can fail for want of a package, which apt then fetches.
    let _ = step.run(sandbox::as_administrator(site).args(["dpkg", "--configure", "--pending"]));
    step.run(&mut apt("update"))?;
    step.run(&mut apt("install --fix-broken"))?;
    let everything = stable
        .iter()
        .map(|name| **name)
        .chain(backports.iter().copied());
    step.announce_download(
        &step
            .read(apt("install --print-uris").args(everything))
            .unwrap_or_default(),
    );
    step.run(apt("install").args(stable))?;
    if let Some(overlay) = site.suite.overlay().filter(|_| !backports.is_empty()) {
        step.run(apt("install --target-release").arg(overlay).args(backports))?;
    }
    step.run(&mut apt("clean"))?;

    let mut installed = File::options()
        .append(true)
        .open(site.root().join(INSTALLED))?;
    Ok(installed.write_all((packages.join("\n") + "\n").as_bytes())?)
}

/// Makes the root hold the project's packages and `more`.
pub fn ensure(site: &Site, more: &[String]) -> Result<()> {
    let (name, is_stable) = (site.root_name(), site.suite == Suite::STABLE);
    if site.in_root() && more.is_empty() {
        return Ok(());
    }
    if !is_stable {
        let suite = site.suite.name();
        ensure!(
            !more.iter().any(|name| name.contains('/')),
            "{suite} has no backports"
        );
        ensure(&site.stable(), &[])?;
    }
    // Both, so that a clash does not show only after minutes of work.
    site.cache.claim(&name)?;
    site.cache.claim("kernel")?;

    let list = site.root().join(INSTALLED);
    let missing = || -> Vec<&str> {
        let installed = fs::read_to_string(&list).unwrap_or_default();
        let own = PACKAGES
            .lines()
            .chain(STABLE_PACKAGES.lines().filter(|_| is_stable))
            .filter(|line| line.starts_with(char::is_alphanumeric));
        let wanted = own.chain(more.iter().map(String::as_str));
        wanted
            .filter(|&name| !installed.lines().any(|line| line == name))
            .collect()
    };
    site.cache.once(
        &name,
        || missing().is_empty(),
        || {
            if !list.exists() {
                sandbox::check_namespaces()?;
                let size = if is_stable { 7 } else { 3 };
                say!(
                    "the first run sets up about {size} GB in {}",
                    site.cache.display()
                );
                let description = format!("creating a Debian {} root", site.suite.name());
                Step::perform(&site.cache, description, |step| bootstrap(site, step))?;
            }
            let packages = missing();
            let description = match (packages.len() > more.len(), is_stable) {
                (true, true) => "installing ROCm, compilers and QEMU".into(),
                (true, false) => "installing ROCm and compilers".into(),
                (false, _) => format!("installing {}", packages.join(" ")),
            };
            Step::perform(&site.cache, description, |step| {
                install(site, step, &packages)
            })
        },
    )
}
