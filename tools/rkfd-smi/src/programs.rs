// SPDX-License-Identifier: GPL-2.0

//! The files that may hold a process's kernels, and so their lines.

use std::collections::BTreeSet;
use std::path::PathBuf;

/// Where kernels that are compiled at run time are kept, if they are.
pub fn compiled() -> Option<PathBuf> {
    std::env::var_os("RKFD_CODE_OBJECTS").map(PathBuf::from)
}

/// Its program, and those of its libraries that are not the system's.
pub fn of(pid: i32) -> BTreeSet<PathBuf> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let paths = code.filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let libraries = paths.filter(|path| !path.starts_with("/usr/lib/"));
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).ok();
    program
        .into_iter()
        .chain(libraries.map(PathBuf::from))
        .collect()
}
