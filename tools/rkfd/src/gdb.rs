// SPDX-License-Identifier: GPL-2.0

//! Upstream gdb with amd-dbgapi, which Debian does not build.

use crate::{root, sandbox::tool, site::Site, step::Step, suite::Suite};
use anyhow::Result;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

const RECIPE: &str = include_str!("../build-gdb");
const BUILT: &str = ".built";
const LIBRARIES: [&str; 4] = [
    "libexpat1-dev",
    "libgmp-dev",
    "libmpfr-dev",
    "libncurses-dev",
];

/// Builds the source `package` of the suite `from` in the root of `site`.
fn build(site: &Site, step: &Step, package: &str, from: &str, prefix: &Path) -> Result<()> {
    let work = tempfile::tempdir_in(prefix)?;
    let mut bash = tool(site, work.path(), "bash")?;
    step.run(
        bash.args(["-c", RECIPE, "build-gdb", package, from])
            .arg(prefix),
    )
}

/// The directory that has the suite's `gdb`.
///
/// Each suite has its own library, as that links to ROCm and must be as new. gdb is built once.
pub fn ensure(site: &Site) -> Result<PathBuf> {
    let name = site.suite.qualify("gdb");
    let prefix = site.cache.join(&name);
    let is_built = || prefix.join(BUILT).exists();
    site.cache.once(&name, is_built, || {
        let stable = (site.suite != Suite::STABLE).then(|| ensure(&site.stable()));
        let stable = stable.transpose()?;
        root::ensure(site, &LIBRARIES.map(String::from))?;
        site.cache.start_afresh(&name)?;
        if site.suite == Suite::Experimental {
            root::ensure(site, &["librocm-dbgapi0".into()])?;
        } else {
            Step::perform(&site.cache, "building amd-dbgapi", |step| {
                step.announce("1 minute of CPU time");
                build(site, step, "rocdbgapi", "sid", &prefix)
            })?;
        }
        if let Some(stable) = stable {
            fs::create_dir(prefix.join("bin"))?;
            fs::create_dir_all(prefix.join("share"))?;
            fs::copy(stable.join("gdb"), prefix.join("bin/gdb"))?;
            std::os::unix::fs::symlink(stable.join("../share/gdb"), prefix.join("share/gdb"))?;
        } else {
            Step::perform(&site.cache, "building gdb", |step| {
                step.announce("about 15 minutes of CPU time");
                build(site, step, "gdb", "forky", &prefix)
            })?;
        }
        Ok(fs::write(prefix.join(BUILT), "")?)
    })?;
    Ok(prefix.join("bin"))
}

/// The command that debugs `program`. Its kernels are loaded only once it runs, and the model stops
/// them at the very access.
pub fn command(program: &[OsString]) -> Vec<OsString> {
    let options = [
        "gdb",
        "--quiet",
        "--init-eval-command=set breakpoint pending on",
        "--init-eval-command=set amdgpu precise-memory on",
        "--args",
    ];
    (options.iter().map(OsString::from))
        .chain(program.iter().cloned())
        .collect()
}
