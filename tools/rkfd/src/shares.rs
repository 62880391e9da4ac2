// SPDX-License-Identifier: GPL-2.0

//! The user's directories that the root and the guest can write to.

use crate::site::Site;
use anyhow::{ensure, Context, Result};
use std::env;
use std::path::{Component, Path, PathBuf};

const ROOTS_OWN: [&str; 10] = [
    "/", "/usr", "/usr/bin", "/usr/lib", "/etc", "/var", "/run", "/dev", "/proc", "/sys",
];
const MOST_LINKS: u32 = 40;

pub struct Share {
    /// The directory's real name, and then those that lead to it by links.
    pub names: Vec<PathBuf>,
    /// By `--share`, and not for being the working directory.
    pub asked_for: bool,
}

#[derive(Default)]
pub struct Shares {
    pub list: Vec<Share>,
    /// Why the working directory is out of a command's reach.
    pub hint: Option<String>,
}

/// `path` without `.` and `..`, and with its links as they are.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            part => tidy.push(part),
        }
        tidy
    })
}

impl Share {
    fn new(path: &Path, asked_for: bool) -> Result<Self> {
        let real = path.canonicalize().ok().filter(|real| real.is_dir());
        let real =
            real.with_context(|| format!("--share takes a directory, not '{}'", path.display()))?;
        let mut share = Self {
            names: vec![real],
            asked_for,
        };
        // The shell's name for the working directory may have links of its own.
        for base in [
            env::current_dir().ok(),
            env::var_os("PWD").map(PathBuf::from),
        ] {
            share.add_alias(&base.unwrap_or_default().join(path), MOST_LINKS);
        }
        for name in &share.names {
            ensure!(
                !ROOTS_OWN.iter().any(|own| name == Path::new(own)),
                "sharing {} would hide the root's own; share a directory inside it",
                name.display()
            );
        }
        Ok(share)
    }

    /// Adds `path`, after what it becomes as each link in it is followed.
    fn add_alias(&mut self, path: &Path, links_left: u32) {
        let path = tidy(path);
        let leads_here = path.canonicalize().is_ok_and(|real| real == *self.real());
        if links_left == 0 || !path.is_absolute() || !leads_here || self.names.contains(&path) {
            return;
        }
        if let Some(link) = path.ancestors().filter(|part| part.is_symlink()).last() {
            if let (Ok(target), Ok(rest)) = (link.read_link(), path.strip_prefix(link)) {
                self.add_alias(&link.with_file_name(target).join(rest), links_left - 1);
            }
        }
        self.names.push(path);
    }

    pub fn real(&self) -> &PathBuf {
        &self.names[0]
    }
}

/// Whether the root has files of its own at `path`. Directories alone may be old mount points.
fn root_uses(site: &Site, path: &Path) -> bool {
    let inside = site.root().join(path.strip_prefix("/").unwrap_or(path));
    let mut entries = walkdir::WalkDir::new(inside).into_iter().flatten();
    let is_system = ["/usr", "/etc", "/var"]
        .iter()
        .any(|top| path.starts_with(top));
    is_system && entries.any(|entry| !entry.file_type().is_dir())
}

/// Why the working directory is not shared unasked, if it is not.
fn objection(site: &Site, directory: &Path) -> Option<&'static str> {
    let home = env::var_os("HOME").and_then(|home| Path::new(&home).canonicalize().ok());
    let is_kernels = ["/proc", "/sys", "/dev"]
        .iter()
        .any(|top| directory.starts_with(top))
        && !directory.starts_with("/dev/shm");
    if ROOTS_OWN.iter().any(|own| directory == Path::new(own))
        || is_kernels
        || root_uses(site, directory)
    {
        Some("it would hide the root's own")
    } else if home.is_some_and(|home| home.starts_with(directory)) {
        Some("it holds all of your home; use a directory inside it, or add --share .")
    } else {
        None
    }
}

impl Shares {
    /// Takes the directories of `--share`, so that a mistake shows before any set-up.
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        let list = paths
            .iter()
            .map(|path| Share::new(path, true))
            .collect::<Result<_>>()?;
        Ok(Self { list, hint: None })
    }

    pub fn add_working_directory(&mut self, site: &Site) {
        let Ok(directory) = env::current_dir() else {
            return;
        };
        let holds = |outer: &Path| directory.starts_with(outer);
        if site.own_directories().any(holds) || self.list.iter().any(|share| holds(share.real())) {
            return;
        }
        match objection(site, &directory) {
            Some(reason) => {
                self.hint = Some(format!(
                    "{} is not shared, as {reason}",
                    directory.display()
                ))
            }
            None => self.list.extend(Share::new(Path::new("."), false)),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Path> {
        self.list
            .iter()
            .flat_map(|share| &share.names)
            .map(PathBuf::as_path)
    }

    /// Whether a command finds something at `path`: the host's, or the root's of the same name.
    pub fn shows(&self, site: &Site, path: &Path) -> bool {
        let path = tidy(path);
        let mut directories = site.own_directories().chain(self.names());
        directories.any(|directory| path.starts_with(directory))
            || path
                .strip_prefix("/")
                .is_ok_and(|path| site.root().join(path).exists())
    }

    /// What may lie behind a command's failure.
    pub fn hints(&self, site: &Site, program: &Path, status: u8) -> Vec<String> {
        let on_host = program
            .canonicalize()
            .ok()
            .filter(|_| program.components().count() > 1);
        let missing = match on_host.filter(|path| !self.shows(site, path)) {
            Some(path) => format!(
                "{} is not in a shared directory; add --share",
                path.display()
            ),
            None => "a program was not found; `rkfd env --install PACKAGE` adds Debian's".into(),
        };
        let missing = (status == crate::NOT_FOUND).then_some(missing);
        // A signal says nothing of files.
        let unshared = self
            .hint
            .clone()
            .filter(|_| (1..=crate::NOT_FOUND).contains(&status));
        unshared.into_iter().chain(missing).collect()
    }
}
