// SPDX-License-Identifier: GPL-2.0

//! Two more ways to run the kernels: on pocl, and through HIP in a guest.

use crate::support::tools;
use crate::{ROUNDS, WORDS};
use libloading::Library;
use std::ffi::{c_char, CString};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

/// A kernel, its size argument and its number of workgroups.
pub type Job<'a> = (&'a str, u64, u32);

pub struct Pocl(Library);

impl Pocl {
    pub fn new(source: &str) -> Self {
        let gcc = ["gcc", "-Wall", "-Werror", "-Wl,--no-as-needed", "-lOpenCL"];
        let (library, source) = (tools::for_host(&gcc, include_str!("pocl.c")), text(source));
        // SAFETY: that is the function's type, and no other thread reads the environment yet.
        unsafe {
            library
                .get::<unsafe extern "C" fn(*const c_char)>(b"build")
                .unwrap()(source.as_ptr())
        };
        Self(library)
    }

    /// Returns `false` for a kernel that only AMD's GPUs can run.
    ///
    /// # Safety
    ///
    /// The kernel has to stay within the buffers, which have [`WORDS`].
    pub unsafe fn run(&self, (name, size, groups): Job<'_>, buffers: &[*mut u8; 3]) -> bool {
        type Run = unsafe extern "C" fn(*const c_char, &[*mut u8; 3], usize, u64, usize) -> bool;
        let run = self.0.get::<Run>(b"run").unwrap();
        run(
            text(name).as_ptr(),
            buffers,
            4 * WORDS,
            size,
            groups as usize,
        )
    }
}

fn text(text: &str) -> CString {
    CString::new(text).unwrap()
}

/// The directory in which the guest runs.
pub struct Hip(TempDir);

impl Hip {
    pub fn new(code_object: &[u8]) -> Self {
        let gcc = [
            "gcc",
            "-Wall",
            "-Werror",
            "-Wl,--no-as-needed",
            "-lamdhip64",
            "-x",
            "c",
        ];
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("launch");
        fs::write(&program, tools::build(&gcc, include_str!("hip.c"))).unwrap();
        fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
        fs::write(directory.path().join("kernels"), code_object).unwrap();
        Self(directory)
    }

    /// The best time, and the result.
    pub fn run(&self, (name, size, groups): Job<'_>, [x, y]: [Vec<u8>; 2]) -> (Duration, Vec<u8>) {
        let file = |name| self.0.path().join(name);
        fs::write(file("x"), x).unwrap();
        fs::write(file("y"), y).unwrap();
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/vm"))
            .args(["--timeout", "10m", "--", "./launch", name])
            .args([4 * WORDS as u64, size, groups.into(), ROUNDS as u64].map(|n| n.to_string()))
            .current_dir(&self.0)
            .stderr(Stdio::inherit())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{name} in the guest: {}",
            output.status
        );
        let seconds = String::from_utf8_lossy(&output.stdout)
            .trim()
            .parse()
            .unwrap();
        (
            Duration::from_secs_f64(seconds),
            fs::read(file("out")).unwrap(),
        )
    }
}
