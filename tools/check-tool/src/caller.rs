// SPDX-License-Identifier: GPL-2.0

//! Finds where the program has called ROCm.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const RUNTIMES: [&str; 6] = [
    "libcheck_tool",
    "libhsa-runtime",
    "libamdhip",
    "libamdocl",
    "libOpenCL",
    "libomptarget",
];

/// The file that has the code at `address`, and the offset from where that is loaded.
fn locate(address: *const libc::c_void) -> Option<(PathBuf, u64)> {
    // SAFETY: All zeros are a valid `Dl_info`. The name lasts while its library is on the stack.
    let (name, base) = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then_some(())?;
        (CStr::from_ptr(info.dli_fname), info.dli_fbase)
    };
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    let file = path.file_name()?.to_string_lossy();
    (!RUNTIMES.iter().any(|runtime| file.starts_with(runtime))).then_some(())?;
    // The program itself goes by its first argument.
    let is_program = std::env::args_os()
        .next()
        .is_some_and(|first| first == path);
    let path = if is_program {
        std::env::current_exe()
    } else {
        std::path::absolute(path)
    };
    // A return address may be on the next line.
    Some((path.ok()?, (address.addr() - base.addr() - 1) as u64))
}

pub fn find() -> Option<(PathBuf, u64)> {
    let mut frames = [std::ptr::null_mut(); 24];
    // SAFETY: The array has that many entries.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    frames
        .into_iter()
        .take(count as usize)
        .find_map(|frame| locate(frame))
}
