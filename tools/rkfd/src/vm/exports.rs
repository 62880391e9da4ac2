// SPDX-License-Identifier: GPL-2.0

//! What the guest sees of the host's files.
//!
//! QEMU's sandbox gathers them in two directories, one read-only and one writable. The agent binds
//! each from there to its place.

use super::check;
use super::{comgr, machine::EXPORTS};
use crate::sandbox::Sandbox;
use crate::{kernel::Kernel, module::Module, shares::Shares, site::Site};
use anyhow::Result;
use rkfd_agent::{Mount, FILES, READ_ONLY, ROOT, WRITABLE};
use std::path::{Path, PathBuf};

/// An option of bubblewrap, with its source and its place below [`EXPORTS`].
#[derive(Debug, PartialEq)]
struct Export(&'static str, PathBuf, PathBuf);

#[derive(Default)]
pub struct Exports(Vec<Export>);

impl Exports {
    /// Returns the mounts for the agent too.
    pub fn for_run(
        site: &Site,
        kernel: &Kernel,
        module: &Module,
        shares: &Shares,
        code_objects: Option<PathBuf>,
    ) -> Result<(Self, Vec<Mount>)> {
        let mut exports = Self::default();
        exports.0.push(Export(
            "--ro-bind",
            site.root(),
            Path::new(READ_ONLY).join(ROOT),
        ));
        let mut mounts = vec![
            exports.add_files(site, module, code_objects.is_some())?,
            exports.add(READ_ONLY, &kernel.modules(), "/usr/lib/modules"),
            exports.add(WRITABLE, &comgr::results(site)?, comgr::RESULTS),
        ];
        mounts.extend(
            code_objects.map(|directory| exports.add(WRITABLE, &directory, check::CODE_OBJECTS)),
        );
        mounts.extend(exports.add_directories(site.own_directories(), shares));
        Ok((exports, mounts))
    }

    fn add(&mut self, tag: &str, directory: &Path, target: impl Into<PathBuf>) -> Mount {
        let how = if tag == WRITABLE {
            "--bind"
        } else {
            "--ro-bind"
        };
        let source = Path::new(tag).join(self.0.len().to_string());
        self.0.push(Export(how, directory.into(), source.clone()));
        Mount {
            source,
            target: target.into(),
        }
    }

    fn add_files(&mut self, site: &Site, module: &Module, checks: bool) -> Result<Mount> {
        let source = Path::new(READ_ONLY).join("files");
        let mut files = vec![(module.stripped(), "rkfd.ko".to_owned())];
        for name in ["rkfd-agent", "rkfd-smi", "vgpu"] {
            files.push((site.file(name)?, format!("bin/{name}")));
        }
        if checks {
            files.push((site.file(check::TOOL)?, format!("lib/{}", check::TOOL)));
        }
        for (file, name) in files.into_iter().chain(comgr::libraries(site)?) {
            self.0.push(Export("--ro-bind", file, source.join(name)));
        }
        for name in ["bin/gpu-driver", "bin/vgpuctl"] {
            self.0
                .push(Export("--symlink", "rkfd-agent".into(), source.join(name)));
        }
        Ok(Mount {
            source,
            target: FILES.into(),
        })
    }

    /// rkfd's `own` directories are read-only, unless the user has asked to share them.
    fn add_directories<'a>(
        &mut self,
        own: impl Iterator<Item = &'a Path>,
        shares: &Shares,
    ) -> Vec<Mount> {
        let asked_for = |path: &&Path| {
            shares
                .list
                .iter()
                .any(|share| share.asked_for && path.starts_with(share.real()))
        };
        let protected: Vec<_> = own.filter(|path| !asked_for(path)).collect();
        let mut mounts: Vec<_> = protected
            .iter()
            .map(|path| self.add(READ_ONLY, path, path))
            .collect();
        let mut aliases = Vec::new();
        for share in &shares.list {
            let mount = self.add(WRITABLE, share.real(), share.real());
            // The host holds to this, whatever the guest does with its mounts.
            for &path in &protected {
                if let Ok(rest) = path.strip_prefix(share.real()) {
                    self.0
                        .push(Export("--ro-bind", path.into(), mount.source.join(rest)));
                }
            }
            let alias = |target: &PathBuf| Mount {
                source: mount.source.clone(),
                target: target.clone(),
            };
            aliases.extend(share.names[1..].iter().map(alias));
            mounts.push(mount);
        }
        mounts.sort_by(|a, b| a.target.cmp(&b.target));
        mounts.into_iter().chain(aliases).collect()
    }

    pub fn mount_in(&self, sandbox: &mut Sandbox) {
        for tag in [READ_ONLY, WRITABLE] {
            sandbox.options(&format!("--dir {EXPORTS}/{tag}"));
        }
        for Export(how, source, place) in &self.0 {
            let place = Path::new(EXPORTS).join(place);
            sandbox.make_directory(place.parent().unwrap_or(&place));
            sandbox.mount(how, source, place);
        }
    }
}
