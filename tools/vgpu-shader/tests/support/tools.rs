// SPDX-License-Identifier: GPL-2.0

//! Runs the compilers, which `scripts/env` provides.

use super::target::mcpu;
use libloading::Library;
use std::fs;
use std::process::{Command, Output};

/// Runs `command` on a file that holds `input`. It writes to `out` in the directory returned.
pub fn run(command: &[&str], input: &str, out: &str) -> (tempfile::TempDir, Output) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in"), input).unwrap();
    let output = Command::new(command[0])
        .args(&command[1..])
        .args(["in", "-o", out])
        .current_dir(&directory)
        .output()
        .unwrap_or_else(|error| panic!("{}: {error}; run this through scripts/env", command[0]));
    (directory, output)
}

fn build_in(command: &[&str], source: &str) -> tempfile::TempDir {
    let (directory, output) = run(command, source, "out");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    directory
}

/// The file that `command` makes of `source`.
pub fn build(command: &[&str], source: &str) -> Vec<u8> {
    fs::read(build_in(command, source).path().join("out")).unwrap()
}

/// Compiles OpenCL C that needs no library into a code object.
pub fn for_gpu(source: &str, options: &[&str]) -> Vec<u8> {
    let target = [
        "--target=amdgcn-amd-amdhsa",
        mcpu(),
        "-nogpulib",
        "-cl-std=CL2.0",
        "-cl-no-stdinc",
    ];
    build(
        &[&["clang"], &target[..], options, &["-x", "cl"]].concat(),
        source,
    )
}

/// Compiles C for the host and loads it. `command` is the compiler with its options.
pub fn for_host(command: &[&str], source: &str) -> Library {
    let options = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-lm", "-x", "c"];
    let directory = build_in(&[command, &options].concat(), source);
    // SAFETY: the library has no initialisers.
    unsafe { Library::new(directory.path().join("out")) }.unwrap()
}
