// SPDX-License-Identifier: GPL-2.0

//! Running programs in the toolchain root, by means of bubblewrap.

use crate::site::{is_plain, Site};
use crate::{root, shares::Shares, variables};
use anyhow::{ensure, Context, Result};
use nix::unistd::geteuid;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where the root has the bundle.
pub const BUNDLE: &str = "/run/rkfd/bundle";
const PATH: &str = "/usr/sbin:/usr/bin:/run/rkfd/bin";
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The directories of the root that a sandbox has, read-only.
const FROM_ROOT: [&str; 3] = ["usr", "etc", "var"];

/// A command line of bubblewrap, up to the program.
pub struct Sandbox(Command);

impl Sandbox {
    fn empty() -> Self {
        let mut sandbox = Self(Command::new("bwrap"));
        sandbox.options("--unshare-pid --die-with-parent");
        sandbox
    }

    /// The root's files and nothing of the user's.
    pub fn new(site: &Site) -> Self {
        let mut sandbox = Self::empty();
        for name in FROM_ROOT {
            sandbox.mount("--ro-bind", site.root().join(name), format!("/{name}"));
        }
        for name in ["bin", "sbin", "lib", "lib64"] {
            sandbox.mount("--symlink", format!("usr/{name}"), format!("/{name}"));
        }
        sandbox.options("--dev /dev --dev-bind-try /dev/kvm /dev/kvm");
        sandbox.options("--proc /proc --ro-bind /sys /sys");
        sandbox.options("--tmpfs /run").follow_host_network();
        sandbox
    }

    /// What `rkfd env` gives.
    pub fn for_user(site: &Site, shares: &Shares) -> Result<Self> {
        let mut sandbox = Self::new(site);
        sandbox.mount("--bind", "/tmp", "/tmp");
        let certificates = env::var_os("SSL_CERT_FILE").unwrap_or(CERTIFICATES.into());
        sandbox.mount("--ro-bind-try", certificates, CERTIFICATES);
        sandbox.add_directories(site, shares)?;

        // Cargo also reads .cargo/config.toml from every parent of its directory.
        let home = env::var_os("HOME").map(|home| Path::new(&home).join(".cargo"));
        let cargo = env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or(home)
            .unwrap_or_default();
        for name in ["config", "config.toml"] {
            sandbox.mount("--ro-bind-try", cargo.join(name), format!("/.cargo/{name}"));
        }

        sandbox.mount("--ro-bind", &site.bundle, BUNDLE);
        let command = match &site.checkout {
            Some(checkout) => checkout.join("scripts/rkfd"),
            None => Path::new(BUNDLE).join("rkfd"),
        };
        sandbox.mount("--symlink", command, "/run/rkfd/bin/rkfd");
        if let Some(checkout) = site.checkout.as_ref().filter(|path| !is_plain(path)) {
            sandbox.mount("--bind", checkout, source(site));
        }

        sandbox.set_tool_variables(|path| shares.shows(site, path) || path.starts_with("/tmp"));
        sandbox.0.envs(variables::of_site(site)).envs([
            ("RKFD_IN_ROOT", OsStr::new(site.suite.name())),
            // Process IDs repeat between runs, so files named after them must not go to /tmp.
            ("TMPDIR", "/run".as_ref()),
            ("SSL_CERT_FILE", CERTIFICATES.as_ref()),
            ("HIPCXX", root::hip_compiler(site)?.as_ref()),
            ("CARGO_HOME", site.cache.join("cargo").as_ref()),
            ("CARGO_TARGET_DIR", site.build.join("cargo").as_ref()),
            ("CARGO_BUILD_RUSTC_WRAPPER", "".as_ref()),
        ]);
        Ok(sandbox)
    }

    fn add_directories(&mut self, site: &Site, shares: &Shares) -> Result<()> {
        let is_in = |path: &Path, names: &[&str]| {
            names
                .iter()
                .any(|name| path.starts_with(Path::new("/").join(name)))
        };
        // These exist even when not shared, so that relative paths keep their meaning.
        let home = env::var_os("HOME").map(PathBuf::from);
        for path in home.into_iter().chain(env::current_dir().ok()) {
            if path.is_absolute()
                && !is_in(&path, &FROM_ROOT)
                && !is_in(&path, &["dev", "proc", "sys"])
            {
                self.make_directory(&path);
            }
        }

        let root = site.root();
        let names: Vec<_> = site.own_directories().chain(shares.names()).collect();
        for &name in &names {
            let inside = root.join(name.strip_prefix("/")?);
            let mut others = names.iter().copied().chain([Path::new("/tmp")]);
            // The root has the name anyway: within another directory, or by a link of its own.
            let comes_along = others.any(|other| other != name && name.starts_with(other))
                || inside
                    .ancestors()
                    .take_while(|&path| path != root)
                    .any(Path::is_symlink);
            if comes_along {
                continue;
            }
            if is_in(name, &FROM_ROOT) {
                std::fs::create_dir_all(inside)?;
            }
            self.mount("--bind", name, name);
        }
        Ok(())
    }

    fn follow_host_network(&mut self) {
        for file in ["/etc/resolv.conf", "/etc/hosts"] {
            self.mount("--ro-bind-try", file, file);
        }
    }

    fn set_tool_variables(&mut self, shows: impl Fn(&Path) -> bool) {
        self.set("PATH", PATH);
        self.set("LC_ALL", "C.UTF-8");
        for name in variables::for_host_tools(shows) {
            self.0.env_remove(name);
        }
    }

    pub fn options(&mut self, words: &str) -> &mut Self {
        self.0.args(words.split(' '));
        self
    }

    pub fn mount(&mut self, how: &str, source: impl AsRef<OsStr>, target: impl AsRef<OsStr>) {
        self.0.arg(how).arg(source).arg(target);
    }

    /// Unlike those that a mount makes, it can be entered by all.
    pub fn make_directory(&mut self, path: &Path) {
        self.0.arg("--dir").arg(path);
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        let name = name.as_ref();
        // These two kinds would act on bubblewrap itself. Others stay off the command line, which
        // anyone can read.
        if name == "PATH" || name.as_encoded_bytes().starts_with(b"LD_") {
            self.0.arg("--setenv").arg(name).arg(value);
        } else {
            self.0.env(name, value);
        }
    }

    /// Its further arguments are the program and that program's own.
    pub fn into_command(mut self) -> Command {
        self.0.arg("--");
        self.0
    }
}

/// The module's source, as the root sees it.
pub fn source(site: &Site) -> PathBuf {
    match &site.checkout {
        Some(checkout) if is_plain(checkout) => checkout.clone(),
        Some(_) => "/checkout".into(),
        None => Path::new(BUNDLE).join("source"),
    }
}

/// A program of the root, for a step of the set-up that works in `directory`.
pub fn tool(site: &Site, directory: &Path, program: impl AsRef<OsStr>) -> Result<Command> {
    if site.in_root() {
        let mut command = Command::new(program);
        command.current_dir(directory);
        return Ok(command);
    }
    let mut sandbox = Sandbox::for_user(site, &Shares::default())?;
    sandbox.0.arg("--chdir").arg(directory);
    let mut command = sandbox.into_command();
    command.arg(program);
    Ok(command)
}

/// Its further arguments run as the administrator of a writable root.
pub fn as_administrator(site: &Site) -> Command {
    let mut sandbox = Sandbox::empty();
    sandbox.mount("--bind", site.root(), "/");
    sandbox
        .options("--dev /dev --proc /proc --tmpfs /tmp --chdir /")
        .follow_host_network();
    sandbox.set_tool_variables(|_| false);
    sandbox
        .0
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env_remove("TMPDIR");
    if geteuid().is_root() {
        return sandbox.into_command();
    }
    // An ordinary user's namespace has one ID, so changes of owner are only pretended.
    sandbox.options("--unshare-user --uid 0 --gid 0 --unshare-ipc");
    let mut command = sandbox.into_command();
    command
        .env("FAKEROOTDONTTRYCHOWN", "1")
        .arg("fakeroot-sysv");
    command
}

pub fn check_namespaces() -> Result<()> {
    let mut sandbox = Sandbox::empty();
    sandbox.options("--ro-bind / / --proc /proc");
    let output = sandbox.into_command().arg("true").output();
    let output = output.context("cannot run bwrap; install the package bubblewrap")?;
    ensure!(
        output.status.success(),
        "cannot create namespaces ({}). Allow unprivileged user namespaces, or run as root; a \
         container must be privileged",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
