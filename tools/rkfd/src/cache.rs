// SPDX-License-Identifier: GPL-2.0

//! The directory that holds all that rkfd fetches and builds.

use crate::{site::is_plain, step::say};
use anyhow::{anyhow, ensure, Context, Result};
use nix::fcntl::{Flock, FlockArg};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The cache may be any directory of the user's, so those in it that rkfd deletes from are marked.
const MARK: &str = ".made-by-rkfd";

#[derive(Clone)]
pub struct Cache(PathBuf);

impl Deref for Cache {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Cache {
    pub fn find() -> Result<Self> {
        let variable = |name| {
            std::env::var_os(name)
                .filter(|v| !v.is_empty())
                .map(PathBuf::from)
        };
        let path = variable("RKFD_CACHE")
            .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("rkfd")))
            .or_else(|| Some(variable("HOME")?.join(".cache/rkfd")))
            .context("there is no place for the cache; set RKFD_CACHE")?;
        let path = fs::create_dir_all(&path)
            .and_then(|()| path.canonicalize())
            .with_context(|| {
                format!("cannot use {} as the cache; set RKFD_CACHE", path.display())
            })?;
        ensure!(
            is_plain(&path),
            "the kernel cannot be built in '{}'; set RKFD_CACHE to a plainer path",
            path.display()
        );
        Ok(Self(path))
    }

    /// Whether a release that left no marks made the directory `name`, or began to.
    fn predates_marks(&self, name: &str) -> bool {
        let has = |path| self.join(name).join(path).exists();
        let was_locked = self.join("locks").join(name).exists();
        match name {
            "root" => {
                let options = fs::read_to_string(self.join("root/etc/apt/apt.conf.d/99mmdebstrap"));
                let is_ours = options.is_ok_and(|text| text.contains("Sandbox::User \"root\""));
                has(".installed") || was_locked && is_ours
            }
            "kernel" => {
                was_locked && has("debian") && has("source") && (has("release") || has("download"))
            }
            _ => false,
        }
    }

    /// Makes a directory of the cache, unless it is somebody else's.
    pub fn claim(&self, name: &str) -> Result<PathBuf> {
        let path = self.join(name);
        let mark = path.join(MARK);
        if !mark.exists() {
            let entries = fs::create_dir_all(&path).and_then(|()| fs::read_dir(&path));
            let is_empty = entries.is_ok_and(|mut entries| entries.next().is_none());
            // Another run may be marking it just now.
            ensure!(
                is_empty || mark.exists() || self.predates_marks(name),
                "rkfd needs {}, and did not make what is there; move that, or set RKFD_CACHE",
                path.display()
            );
            File::create(&mark).with_context(|| mark.display().to_string())?;
        }
        Ok(path)
    }

    /// Empties a directory of the cache. The mark stays, in case this is interrupted.
    pub fn start_afresh(&self, name: &str) -> Result<()> {
        let entries = fs::read_dir(self.claim(name)?)?.flatten();
        let paths = entries
            .filter(|entry| entry.file_name() != MARK)
            .map(|entry| entry.path());
        // Unlike `remove_dir_all`, this spares what is mounted there.
        let removed = Command::new("rm")
            .args(["-rf", "--one-file-system"])
            .args(paths)
            .status()?;
        ensure!(
            removed.success(),
            "cannot empty {}",
            self.join(name).display()
        );
        Ok(())
    }

    /// Waits until no other run holds the lock `name`.
    pub fn lock(&self, name: &str) -> Result<Flock<File>> {
        let path = self.join("locks").join(name);
        let file = fs::create_dir_all(self.join("locks"))
            .and_then(|()| File::options().create(true).append(true).open(&path))
            .with_context(|| path.display().to_string())?;
        Flock::lock(file, FlockArg::LockExclusiveNonblock)
            .or_else(|(file, _)| {
                say!("waiting for another run ({name})");
                Flock::lock(file, FlockArg::LockExclusive)
            })
            .map_err(|(_, errno)| anyhow!("cannot lock {}: {errno}", path.display()))
    }

    /// Does `work` under the lock `name`, unless it is `done` or another run does it meanwhile.
    pub fn once(
        &self,
        name: &str,
        done: impl Fn() -> bool,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !done() {
            let _lock = self.lock(name)?;
            if !done() {
                work()?;
            }
        }
        Ok(())
    }
}

/// A name for a result, from all that went into it.
#[derive(Default)]
pub struct Key(Sha256);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let digest = self.0.clone().finalize();
        digest[..8]
            .iter()
            .fold(0, |word, &byte| (word << 8) | u64::from(byte))
    }
}

impl Key {
    pub fn add(&mut self, value: impl Hash) -> &mut Self {
        value.hash(self);
        self
    }

    pub fn add_contents(&mut self, path: &Path) -> Result<&mut Self> {
        Ok(self.add(fs::read(path).with_context(|| path.display().to_string())?))
    }

    /// For a large file that is replaced and never edited.
    pub fn add_stamp(&mut self, path: &Path) -> Result<&mut Self> {
        let file = path
            .metadata()
            .with_context(|| path.display().to_string())?;
        Ok(self.add((file.len(), file.mtime())))
    }

    pub fn name(&self) -> String {
        format!("{:016x}", self.finish())
    }
}
