// SPDX-License-Identifier: GPL-2.0

//! The command line. Its comments are the help and the manual pages.

use crate::{chip::ChipOption, kernel::KernelName, suite::Suite};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{value_parser, Args, Parser, Subcommand, ValueEnum, ValueHint};
use regex_lite::Regex;
use rkfd_agent::Driver;
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

pub const MIB: u64 = 1 << 20;
pub const MAX_GPUS: usize = 4;

const OVERVIEW: &str = "\
To build a program and run it:

  rkfd env -- hipcc app.hip -o app && rkfd vm -- ./app

The first use sets up about 7 GB in ~/.cache/rkfd, or in $RKFD_CACHE.";

const ENV_NOTES: &str = "\
The working directory is shared without being asked for, unless it is / or the home directory.
/tmp and the cache are writable too. CMD gets your environment, without the variables that choose
the host's compilers and libraries.";

const VM_NOTES: &str = "\
The working directory is shared without being asked for, unless it is / or the home directory.
rkfd's checkout and cache stay read-only. Of your environment, CMD gets HSA_*, HIP_*, AMD_*,
ROCR_*, GPU_* and RKFD_*.

SIZE is like 512M, 4g or 4GiB, and TIME like 90, 30s, 5m or 1h.

Standard output is CMD's alone. A signal, or SIGTERM at the timeout, goes to the guest's processes,
which have 20 s to end. The status is CMD's, or 124 after a timeout, or 125 if the kernel warned,
or the guest or a model failed. Otherwise it is 66 if --check has found a bug.";

/// Build and run ROCm programs on an emulated AMD GPU
#[derive(Parser)]
#[command(name = "rkfd", version, after_help = OVERVIEW, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command in the toolchain root: Debian with hipcc, CMake, gcc, clang and cargo
    #[command(after_help = ENV_NOTES)]
    Env(Env),
    /// Run a command, or a shell, as root in a guest with emulated GPUs
    #[command(after_help = VM_NOTES)]
    Vm(Box<Vm>),
    /// Build rkfd.ko if need be, and print its path
    Module {
        #[command(flatten)]
        kernel: KernelOption,
    },
    /// Be process 1 of the toolchain root
    #[command(hide = true)]
    Init {
        notices: RawFd,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Write the manual pages and the completions
    #[command(hide = true)]
    Documentation { directory: PathBuf },
}

#[derive(Args)]
pub struct KernelOption {
    /// Which Linux to use
    #[arg(long, value_name = "NAME", default_value = "stock")]
    pub kernel: KernelName,
}

#[derive(Args)]
pub struct RootOption {
    /// Which suite of Debian to use, and so which release of ROCm
    #[arg(
        long,
        value_name = "NAME",
        env = "RKFD_SUITE",
        default_value = "trixie"
    )]
    pub suite: Suite,
}

/// What a command takes from the host.
#[derive(Args)]
pub struct Sharing {
    /// Make DIR writable at the same path; repeatable
    #[arg(long = "share", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub shares: Vec<PathBuf>,
    /// Set a variable, or pass yours on; repeatable
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    #[arg(value_parser = OsStringValueParser::new().try_map(variable))]
    pub variables: Vec<(OsString, Option<OsString>)>,
}

#[derive(Args)]
pub struct Env {
    #[command(flatten)]
    pub chip: ChipOption,
    #[command(flatten)]
    pub root: RootOption,
    #[command(flatten)]
    pub sharing: Sharing,
    #[command(flatten)]
    pub kernel: KernelOption,
    /// Only add Debian packages to the root, and so to the guest; each may end in /backports
    #[arg(long, value_name = "PACKAGE", num_args = 1.., value_parser = package)]
    #[arg(conflicts_with = "command")]
    pub install: Vec<String>,
    #[arg(value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    #[arg(trailing_var_arg = true, required_unless_present = "install")]
    /// The command and its arguments
    pub command: Vec<OsString>,
}

/// A kind of bug that the checker looks for.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    All,
    Memory,
    #[value(alias = "uninitialised", alias = "uninitialized")]
    Uninit,
    #[value(alias = "races")]
    Race,
    Sync,
    Atomics,
}

#[derive(Args)]
pub struct Check {
    /// Look for bugs in kernels, of all kinds or of some; the status is 66 if there is one
    #[arg(
        long = "check",
        value_name = "KINDS",
        require_equals = true,
        value_delimiter = ','
    )]
    #[arg(num_args = 0.., default_missing_value = "all")]
    kinds: Vec<Kind>,
    /// Also write the findings as SARIF; implies --check
    #[arg(long = "check-report", value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Leave out the findings that FILE names; repeatable, and implies --check
    #[arg(long = "check-suppress", value_name = "FILE")]
    pub suppress: Vec<PathBuf>,
}

impl Check {
    pub fn is_on(&self) -> bool {
        !self.kinds.is_empty() || self.report.is_some() || !self.suppress.is_empty()
    }

    pub fn selects(&self, kind: Kind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&Kind::All) || self.kinds.contains(&kind)
    }
}

#[derive(Args)]
pub struct Vm {
    #[command(flatten)]
    pub check: Check,
    /// Shuffle the order of waves and workgroups, repeatably, and hold dispatches back a little
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Run CMD under a gdb that can debug kernels; without CMD, the shell has that gdb
    #[arg(long)]
    pub gdb: bool,
    /// The GPUs' driver
    #[arg(long, value_name = "NAME", default_value = "rkfd")]
    pub driver: Driver,
    /// A parameter for the driver; repeatable
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = parameter)]
    pub parameters: Vec<String>,
    /// 0 to 4 [default: one for each --chip]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=MAX_GPUS as i64))]
    gpus: Option<u8>,
    #[command(flatten)]
    pub chip: ChipOption,
    /// The memory of each GPU
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = size)]
    pub vram: u64,
    /// The compute units of each GPU, up to all of its chip's; a dispatch uses up to as many of the host's CPUs
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u8).range(1..=104))]
    pub compute_units: u8,
    /// The compute dies of each GPU whose chip is made of several: 1 or 2
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=2))]
    #[arg(env = "RKFD_XCCS")]
    pub xccs: u8,
    /// A fault for every GPU to inject, such as drop-msi:after=10; repeatable
    #[arg(long = "fault", value_name = "SPEC")]
    pub faults: Vec<String>,
    #[command(flatten)]
    pub kernel: KernelOption,
    #[command(flatten)]
    pub root: RootOption,
    /// The guest's memory
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = size)]
    pub memory: u64,
    /// 2 to 64
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(2..=64))]
    pub cpus: u8,
    /// 1 or 2
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=2))]
    pub numa_nodes: u8,
    /// Add swap space
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub swap: Option<u64>,
    /// Put the GPUs behind an IOMMU
    #[arg(long)]
    pub iommu: bool,
    /// Let the guest's files and streams survive a system sleep
    #[arg(long)]
    pub suspendable: bool,
    /// Give the guest a user-mode network, in which "host" is this machine's loopback
    #[arg(long)]
    pub network: bool,
    #[command(flatten)]
    pub sharing: Sharing,
    /// Stop the guest this long after its start [default: never]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub timeout: Option<u32>,
    /// Show the kernel's log on standard error
    #[arg(long)]
    pub verbose: bool,
    /// The command and its arguments [default: a shell]
    #[arg(value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Vm {
    pub fn gpus(&self) -> u8 {
        self.gpus.unwrap_or(self.chip.chips.len() as u8)
    }
}

type Parsed<T> = Result<T, &'static str>;

fn size(text: &str) -> Parsed<u64> {
    let bytes = parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .ok();
    bytes
        .filter(|&bytes| bytes != 0 && bytes % MIB == 0)
        .ok_or("expected whole mebibytes, such as 512M or 4G")
}

/// In seconds.
fn time(text: &str) -> Parsed<u32> {
    // humantime's "M" is a month.
    let with_unit = || humantime::parse_duration(&text.to_lowercase()).ok();
    let time = text
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(with_unit);
    time.filter(|time| !time.is_zero() && time.subsec_nanos() == 0)
        .and_then(|time| time.as_secs().try_into().ok())
        .ok_or("expected whole seconds, or a time such as 5m or 1h")
}

fn matching(text: &str, pattern: &str, complaint: &'static str) -> Parsed<String> {
    let matches = Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text));
    matches.then(|| text.to_owned()).ok_or(complaint)
}

fn parameter(text: &str) -> Parsed<String> {
    matching(text, r"^\w[\w-]*=\S+$", "expected KEY=VALUE")
}

fn package(text: &str) -> Parsed<String> {
    matching(
        text,
        "^[a-z0-9][a-z0-9.+-]+(/backports)?$",
        "that is not a package name",
    )
}

fn variable(text: OsString) -> Parsed<(OsString, Option<OsString>)> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=');
    let mut next = || parts.next().map(|part| OsString::from_vec(part.into()));
    let name = next().filter(|name| !name.is_empty());
    Ok((name.ok_or("expected NAME or NAME=VALUE")?, next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_however_they_are_written() {
        for text in ["4g", "4G", "4GB", "4gb", "4GiB", "4096M", "4 GiB"] {
            assert_eq!(size(text), Ok(4 << 30), "{text}");
        }
        assert_eq!(size("1.5G"), Ok(1536 * MIB));
        for text in ["", "2", "0g", "4GiG", "-1G", "1k", "99999999999T"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_whole_seconds() {
        for (text, seconds) in [
            ("90", 90),
            ("30s", 30),
            ("5m", 300),
            ("5M", 300),
            ("1h30m", 5400),
        ] {
            assert_eq!(time(text), Ok(seconds), "{text}");
        }
        for text in ["", "0", "soon", "5ms", "-1", "200years"] {
            assert!(time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_variables_value_may_be_empty_or_hold_equals_signs() {
        let parsed = |text: &str| variable(text.into());
        assert_eq!(parsed("A"), Ok(("A".into(), None)));
        assert_eq!(parsed("A="), Ok(("A".into(), Some("".into()))));
        assert_eq!(parsed("A=b=c"), Ok(("A".into(), Some("b=c".into()))));
        assert!(parsed("=b").is_err());
    }

    #[test]
    fn the_last_of_an_option_counts() {
        let words = "rkfd vm --vram 1G --vram 2G ls --vram".split(' ');
        let Command::Vm(vm) = Cli::parse_from(words).command else {
            panic!()
        };
        assert_eq!(
            (vm.vram, vm.command),
            (2 << 30, vec!["ls".into(), "--vram".into()])
        );
    }
}
