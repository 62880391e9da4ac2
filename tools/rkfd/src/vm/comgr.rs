// SPDX-License-Identifier: GPL-2.0

//! Puts `tools/comgr-cache` in front of the guest's comgr, ROCm's compiler library.
//!
//! A preload would be in every process, and AddressSanitizer refuses to run behind one. So the
//! loader is given a library of comgr's name that has no code, and leads to the cache and then to
//! comgr. It lies in `glibc-hwcaps`, where the loader looks and the linker does not.
//!
//! Only Debian stable needs this. Later releases of comgr have a cache of their own.

use crate::{cache::Key, sandbox::tool, site::Site, step::Step, suite::Suite};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const LIBRARY_PATH: &str = "/run/vm/lib";
/// Where the guest keeps what comgr has compiled.
pub const RESULTS: &str = "/var/cache/comgr";

/// A program takes four, of about 30 KB. Beyond this, the next run starts again with none.
const MOST_RESULTS: usize = 4096;

const NAME: &str = "libamd_comgr.so.2";
const LLVM: &str = "libLLVM-17.so.1";
const CACHE: &str = "libcomgr_cache.so";
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// The directory for the work of this root's comgr, which another build's must not be taken for.
fn directory(site: &Site) -> Result<PathBuf> {
    let comgr = site.cache.claim("comgr")?;
    if site.suite != Suite::STABLE {
        return Ok(comgr.join(site.suite.name()));
    }
    let mut key = Key::default();
    key.add_stamp(&site.root().join(LIBRARIES).join(NAME))?;
    key.add_stamp(&site.root().join(LIBRARIES).join(LLVM))?;
    Ok(comgr.join(key.name()))
}

/// What leads the guest's programs to the cache.
pub fn variable(site: &Site) -> (&'static str, &'static str) {
    match site.suite {
        Suite::STABLE => ("LD_LIBRARY_PATH", LIBRARY_PATH),
        _ => ("AMD_COMGR_CACHE_DIR", RESULTS),
    }
}

pub fn results(site: &Site) -> Result<PathBuf> {
    let path = directory(site)?.join("results");
    fs::create_dir_all(&path)?;
    let files: Vec<_> = fs::read_dir(&path)?.flatten().collect();
    if files.len() > MOST_RESULTS {
        // Another run may be removing them too.
        files
            .iter()
            .for_each(|file| drop(fs::remove_file(file.path())));
    }
    Ok(path)
}

fn link_filter(site: &Site, step: &Step, directory: &Path) -> Result<()> {
    // Its users ask for comgr's symbol versions by the library's name.
    let real = format!("/{LIBRARIES}/{NAME}");
    let symbols =
        step.read(tool(site, directory, "nm")?.args(["--dynamic", "--defined-only", &real]))?;
    let versions: BTreeSet<_> = symbols
        .lines()
        .filter_map(|line| Some(line.rsplit_once('@')?.1))
        .collect();
    let script: Vec<_> = versions
        .iter()
        .map(|version| format!("{version} {{}};"))
        .collect();
    fs::write(directory.join("versions"), script.join("\n"))?;

    let mut link = tool(site, directory, "gcc")?;
    link.args(["-shared", "-nostdlib", "-xc", "/dev/null", "-o", "new"]);
    link.arg(format!("-Wl,--version-script=versions,-soname,{NAME}"));
    step.run(link.arg(format!("-Wl,-f,{LIBRARY_PATH}/{CACHE},-f,{real}")))?;
    fs::rename(directory.join("new"), directory.join(NAME)).context(NAME)
}

/// The host's files, and their names among the guest's.
pub fn libraries(site: &Site) -> Result<Vec<(PathBuf, String)>> {
    if site.suite != Suite::STABLE {
        return Ok(Vec::new());
    }
    let directory = directory(site)?;
    let filter = directory.join(NAME);
    site.cache.once(
        "comgr",
        || filter.exists(),
        || {
            fs::create_dir_all(&directory)?;
            Step::perform(&site.cache, "linking comgr's cache", |step| {
                link_filter(site, step, &directory)
            })
        },
    )?;
    Ok(vec![
        (site.file(CACHE)?, format!("lib/{CACHE}")),
        (filter, format!("lib/glibc-hwcaps/x86-64-v2/{NAME}")),
    ])
}
