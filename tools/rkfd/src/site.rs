// SPDX-License-Identifier: GPL-2.0

//! Where this copy of rkfd has its files.
//!
//! The command lies in a *bundle*: a directory with the other programs, and the module's source in
//! `source`. A checkout's bundle is made by `scripts/rkfd`. There `source` is a link to the
//! checkout, and `build` one to its build directory.

use crate::{cache::Cache, suite::Suite};
use anyhow::{ensure, Context, Result};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Site {
    pub cache: Cache,
    pub bundle: PathBuf,
    pub checkout: Option<PathBuf>,
    /// For what is built from the source.
    pub build: PathBuf,
    /// Whose root commands run in.
    pub suite: Suite,
}

/// Whether Kbuild can take a path, which it cannot with spaces and the like.
pub fn is_plain(path: &Path) -> bool {
    let plain = |letter: char| letter.is_alphanumeric() || "/._+@-".contains(letter);
    path.to_str().is_some_and(|path| path.chars().all(plain))
}

impl Site {
    pub fn find(suite: Suite) -> Result<Self> {
        let mut bundle = std::env::current_exe()?;
        bundle.pop();
        let source = bundle.join("source");
        let source = source.canonicalize().with_context(|| {
            let path = source.display();
            format!("{path} is missing; use scripts/rkfd in a checkout, or install rkfd")
        })?;
        let cache = Cache::find()?;
        let (checkout, build) = match bundle.join("build").read_link() {
            Ok(build) => (Some(source), build),
            Err(_) => (None, cache.join("build/installed")),
        };
        std::fs::create_dir_all(&build).with_context(|| build.display().to_string())?;
        Ok(Self {
            cache,
            bundle,
            checkout,
            build,
            suite,
        })
    }

    /// The same files, with the root that has the kernel's toolchain and QEMU.
    pub fn stable(&self) -> Self {
        Self {
            suite: Suite::STABLE,
            ..self.clone()
        }
    }

    /// The root's name in the cache.
    pub fn root_name(&self) -> String {
        self.suite.qualify("root")
    }

    pub fn root(&self) -> PathBuf {
        self.cache.join(self.root_name())
    }

    /// Whether this process runs in that root already.
    pub fn in_root(&self) -> bool {
        std::env::var_os("RKFD_IN_ROOT").is_some_and(|name| name == self.suite.name())
    }

    /// For what is built in that root.
    pub fn programs(&self) -> PathBuf {
        match self.suite {
            Suite::STABLE => self.build.clone(),
            other => self.build.join(other.name()),
        }
    }

    /// The directories that both the root and the guest see at their own paths.
    pub fn own_directories(&self) -> impl Iterator<Item = &Path> {
        [&*self.cache].into_iter().chain(self.checkout.as_deref())
    }

    /// A file of the bundle.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.bundle.join(name);
        ensure!(path.exists(), "{} is missing", path.display());
        Ok(path)
    }
}
