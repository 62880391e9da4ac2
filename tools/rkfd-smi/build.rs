// SPDX-License-Identifier: GPL-2.0

//! Generates the bindings of `uapi/rkfd.h`, and the table of its ioctls.
//!
//! This runs the `bindgen` command, which the module's build needs anyway.

use anyhow::{ensure, Context, Result};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// These two are links, so that a copy of `tools/` can take the headers along.
const HEADER: &str = "rkfd.h";
const INCLUDE: &str = "include";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={HEADER}");
    println!("cargo::rerun-if-changed={INCLUDE}");
    let out_dir = env::var_os("OUT_DIR").context("OUT_DIR is not set")?;
    let out_dir = Path::new(&out_dir);
    let bindings = out_dir.join("bindings.rs");

    let status = Command::new("bindgen")
        .arg(fs::canonicalize(HEADER).context(HEADER)?)
        .args([
            "--no-layout-tests",
            "--no-doc-comments",
            "--formatter=prettyplease",
        ])
        .arg("--allowlist-item=(rkfd|RKFD|AMDKFD_IOC|AMDKFD_COMMAND|KFD_IOC_QUEUE_TYPE)_.*")
        .arg("--with-derive-custom-struct=rkfd_.*=FromBytes,IntoBytes")
        // Only clang can evaluate the macros that make ioctl numbers.
        .args(["--clang-macro-fallback", "--clang-macro-fallback-build-dir"])
        .arg(out_dir)
        .arg("--output")
        .arg(&bindings)
        .arg("--")
        .arg(format!("-I{}", fs::canonicalize(INCLUDE)?.display()))
        .status()
        .context("cannot run bindgen")?;
    ensure!(status.success(), "bindgen failed: {status}");

    let ioctls: Vec<_> = fs::read_to_string(bindings)?
        .lines()
        .filter_map(|line| Some(line.strip_prefix("pub const ")?.split_once(':')?.0))
        .filter(|name| name.starts_with("AMDKFD_IOC_") || name.starts_with("RKFD_IOC_"))
        .map(|name| format!("({name}, {name:?})"))
        .collect();
    ensure!(
        !ioctls.is_empty(),
        "bindgen could not evaluate the ioctls' macros"
    );
    let table = format!("&[{}]", ioctls.join(", "));
    Ok(fs::write(out_dir.join("ioctls.rs"), table)?)
}
