// SPDX-License-Identifier: GPL-2.0

//! Which of the user's variables reach the root and the guest.

use crate::{sandbox, site::Site};
use regex_lite::Regex;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub type Variable = (OsString, OsString);

const ROCM_PREFIXES: [&str; 5] = ["HSA_", "HIP_", "AMD_", "ROCR_", "GPU_"];

/// Those that choose or configure the host's compilers and libraries, which the root has not got.
const HOST_TOOLS: &str = r"(?x)^(
    (ROCM|HIPCC|HCC|CUDA|LLVM|CLANG|LIBCLANG|GCC|LD|CMAKE|KBUILD|KCONFIG|OCL_ICD)_.*
    |(HOST|HOST_|TARGET_)?(CC|CXX|CPP|FC|AS|LD|AR|NM|RANLIB|STRIP|OBJCOPY|OBJDUMP|READELF)
    |HIPCC|HIPCXX|LLVM|PAHOLE|ARCH|CROSS_COMPILE|MAKELEVEL|[A-Z]*FLAGS
    |(DEVICE_LIB|COMPILER|LIBRARY|.*_INCLUDE|HSA|HIP(_.*)?)_PATH|CPATH|PYTHON(HOME|PATH)|PERL5?LIB
    |(RUSTC|RUSTDOC|RUSTFMT|RUSTUP|BINDGEN|PKG_CONFIG)(_.*)?|RUST_LIB_SRC
    |CARGO_(BUILD_(RUST.*|TARGET)|TARGET_.*|ENCODED_.*)
)$";

fn begins(name: &OsStr, prefix: &str) -> bool {
    name.as_bytes().starts_with(prefix.as_bytes())
}

fn is_rocms(name: &OsStr) -> bool {
    ROCM_PREFIXES.iter().any(|prefix| begins(name, prefix))
}

/// Whether a value, which may be a list, names a path of the host that is not shown.
fn names_hidden_path(value: &OsStr, shows: impl Fn(&Path) -> bool) -> bool {
    let is_one_path = Path::new(value).exists();
    let parts = value
        .as_bytes()
        .split(|byte| !is_one_path && b": ,;".contains(byte));
    parts
        .map(|part| Path::new(OsStr::from_bytes(part)))
        .any(|path| {
            // A file that is yet to be written needs only its directory.
            let needed = path.parent().filter(|_| !path.exists()).unwrap_or(path);
            path.is_absolute() && !shows(needed)
        })
}

/// The names of the variables that stay outside the root, which `shows` some of the host's paths.
pub fn for_host_tools(shows: impl Fn(&Path) -> bool) -> Vec<OsString> {
    let pattern = Regex::new(HOST_TOOLS).expect("the pattern is a constant");
    let stays = |(name, value): &Variable| {
        pattern.is_match(&name.to_string_lossy())
            || is_rocms(name) && names_hidden_path(value, &shows)
    };
    env::vars_os().filter(stays).map(|(name, _)| name).collect()
}

/// Those that go to a guest unasked, and those of ROCm's that cannot, for the paths that they name.
pub fn for_guest(shows: impl Fn(&Path) -> bool) -> (Vec<Variable>, Vec<Variable>) {
    env::vars_os()
        .filter(|(name, _)| is_rocms(name) || begins(name, "RKFD_") && name != "RKFD_IN_ROOT")
        .partition(|(name, value)| !(is_rocms(name) && names_hidden_path(value, &shows)))
}

/// Those of `--env`. A name that the user has not set gives none.
pub fn asked_for(options: &[(OsString, Option<OsString>)]) -> impl Iterator<Item = Variable> + '_ {
    options.iter().filter_map(|(name, value)| {
        Some((name.clone(), value.clone().or_else(|| env::var_os(name))?))
    })
}

pub fn of_site(site: &Site) -> [(&'static str, PathBuf); 4] {
    [
        ("RKFD_SUITE", site.suite.name().into()),
        ("RKFD_CACHE", site.cache.to_path_buf()),
        ("RKFD_BUILD", site.programs()),
        ("RKFD_SOURCE", sandbox::source(site)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_that_are_not_shown_hold_a_variable_back() {
        let host = tempfile::tempdir().unwrap();
        let [shown, hidden] = ["shown", "shown too not"].map(|name| host.path().join(name));
        std::fs::create_dir(&shown).unwrap();
        std::fs::create_dir(&hidden).unwrap();
        let (shown, hidden) = (shown.to_str().unwrap(), hidden.to_str().unwrap());
        let held = |value: &str| names_hidden_path(value.as_ref(), |path| path.starts_with(shown));
        for value in ["", "0,1", "lib/tool.so", shown, &format!("{shown}/new.log")] {
            assert!(!held(value), "{value}");
        }
        for value in [
            hidden,
            "/opt/absent/lib.so",
            &format!("{shown}:/opt/absent/lib"),
        ] {
            assert!(held(value), "{value}");
        }
    }
}
