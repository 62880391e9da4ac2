// SPDX-License-Identifier: GPL-2.0

//! `rkfd vm`: restores a saved machine, and has its agent run the job.

mod check;
mod comgr;
mod console;
mod exports;
mod machine;
mod memory;
mod qemu;
mod saved;
mod streams;
mod supervisor;

use crate::cli::{self, MIB};
use crate::kernel::{Kernel, KernelName};
use crate::module::{self, Module};
use crate::{gdb, root, shares::Shares, site::Site, step::say, step::Step, variables};
use anyhow::{ensure, Context, Result};
use check::Check;
use exports::Exports;
use machine::Machine;
use rkfd_agent::{Driver, Job, Mount, FILES};
use saved::Saved;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const TIMED_OUT: u8 = 124;
pub const FAILURE: u8 = 125;

const ILLEGAL_INSTRUCTION: &str = "\
a program met an instruction that the guest's CPU lacks. Without KVM that CPU is emulated, and has \
AVX2 but no AVX-512. Build with -march=x86-64-v3 in place of -march=native";

fn check_options(options: &cli::Vm) -> Result<()> {
    ensure!(options.memory >= 256 * MIB, "--memory takes at least 256M");
    let (chips, gpus) = (options.chip.chips.len(), options.gpus());
    ensure!(
        chips <= cli::MAX_GPUS,
        "--chip takes at most {} names",
        cli::MAX_GPUS
    );
    ensure!(
        chips == 1 || chips == usize::from(gpus),
        "--chip names {chips} GPUs, but --gpus says {gpus}"
    );
    ensure!(
        options.xccs == 1 || options.chip.chips.iter().any(|chip| chip.has_xccs()),
        "--xccs is not for {}",
        options.chip.list()
    );
    let per_node = MIB * u64::from(options.numa_nodes);
    ensure!(
        options.memory % per_node == 0,
        "--memory must divide evenly among the NUMA nodes"
    );
    ensure!(
        options.driver != Driver::None || options.parameters.is_empty(),
        "--param needs a driver"
    );
    let is_debug = options.kernel.kernel == KernelName::Debug;
    ensure!(
        options.driver != Driver::Amdgpu || !is_debug,
        "the debug kernel has no amdgpu"
    );
    Ok(())
}

/// The kernel ignores a parameter that it does not know, which would hide a typo.
fn check_parameters(site: &Site, options: &cli::Vm, kernel: &Kernel, rkfd: &Module) -> Result<()> {
    if options.parameters.is_empty() {
        return Ok(());
    }
    let file = match options.driver {
        Driver::Amdgpu => Step::perform(&site.cache, "finding amdgpu", |step| {
            let files = kernel.module_files(site, step, &["amdgpu"])?;
            files
                .into_iter()
                .next_back()
                .context("the kernel has no amdgpu")
        })?,
        _ => rkfd.stripped(),
    };
    let descriptions = module::field(site, &file, "parm")?;
    let names = descriptions
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0));
    let mut known: Vec<_> = names.filter(|name| !name.contains(' ')).collect();
    known.sort();
    for (name, _) in options
        .parameters
        .iter()
        .filter_map(|text| text.split_once('='))
    {
        ensure!(
            name == "dyndbg" || known.contains(&&*name.replace('-', "_")),
            "{} has no parameter '{name}'; valid: {}",
            options.driver.name(),
            known.join(" ")
        );
    }
    Ok(())
}

/// Later entries override earlier ones.
fn environment(
    site: &Site,
    options: &cli::Vm,
    kernel: &Kernel,
    gdb: Option<&Path>,
    users: Vec<variables::Variable>,
) -> Result<Vec<variables::Variable>> {
    let text = |(name, value): (&str, &str)| (name.into(), value.into());
    let path = |(name, value): (&str, PathBuf)| (name.into(), value.into());
    let mut search = format!("{FILES}/bin:/usr/local/bin:/usr/sbin:/usr/bin");
    if let Some(directory) = gdb {
        search = format!("{}:{search}", directory.display());
    }
    let defaults = [
        ("HOME", "/root"),
        ("LANG", "C.UTF-8"),
        ("TERM", &std::env::var("TERM").unwrap_or("dumb".into())),
        ("PATH", &search),
        comgr::variable(site),
        ("HIPCXX", &root::hip_compiler(site)?),
        // Without RAS, amdgpu hides that the registers have ECC, and ROCm would compile 16-bit loads
        // wrongly. gpu-driver cannot change its caller's environment, so every driver gets this.
        ("HSA_ENABLE_SRAMECC", "1"),
    ];
    let facts = [
        ("RKFD_DRIVER", options.driver.name()),
        ("RKFD_GPUS", &options.gpus().to_string()),
        ("RKFD_CHIP", &options.chip.list()),
        ("RKFD_KERNEL", options.kernel.kernel.as_str()),
    ];
    let paths = variables::of_site(site)
        .into_iter()
        .chain(kernel.variables());
    let own = facts.into_iter().map(text).chain(paths.map(path));
    let asked_for = variables::asked_for(&options.sharing.variables);
    Ok(defaults
        .into_iter()
        .map(text)
        .chain(users)
        .chain(own)
        .chain(asked_for)
        .collect())
}

fn job(
    options: &cli::Vm,
    mounts: Vec<Mount>,
    environment: Vec<variables::Variable>,
) -> Result<Job> {
    let mut seed = [0; 32];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut seed)?;
    let is_shell = options.command.is_empty();
    Ok(Job {
        time: SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?,
        seed,
        mounts,
        swap_bytes: options.swap,
        network: options.network,
        driver: options.driver,
        parameters: options.parameters.clone(),
        command: if is_shell {
            vec![OsString::from("bash")]
        } else if options.gdb {
            gdb::command(&options.command)
        } else {
            options.command.clone()
        },
        environment,
        directory: std::env::current_dir().unwrap_or("/".into()),
        terminal: streams::terminal_size().filter(|_| is_shell || options.gdb),
    })
}

pub fn run(site: &Site, options: cli::Vm) -> Result<u8> {
    check_options(&options)?;
    let check = Check::new(&options.check)?;
    let mut shares = Shares::new(&options.sharing.shares)?;
    root::ensure(site, &[])?;
    let stable = &site.stable();
    let kernel = Kernel::ensure(stable, options.kernel.kernel)?;
    let module = Module::ensure(stable, &kernel)?;
    check_parameters(stable, &options, &kernel, &module)?;
    let gdb = options.gdb.then(|| gdb::ensure(site)).transpose()?;
    shares.add_working_directory(site);

    let (exports, mounts) =
        Exports::for_run(site, &kernel, &module, &shares, check.code_objects())?;
    let machine = Machine::new(stable, &options, &kernel, &module)?;
    let (qemu, link) = Saved::ensure(&machine)?.restore(&exports)?;
    let (passed, withheld) = variables::for_guest(|path| shares.shows(site, path));
    let mut environment = environment(site, &options, &kernel, gdb.as_deref(), passed)?;
    check.load_tool(&mut environment);
    let job = job(&options, mounts, environment)?;
    let program = options.command.first().unwrap_or(&job.command[0]).clone();
    let (status, log, findings) = supervisor::run(qemu, link, job, options.timeout)?;

    if status != 0 {
        let mut hints = shares.hints(site, Path::new(&program), status);
        if log.has_invalid_opcode && !machine.has_kvm {
            hints.push(ILLEGAL_INSTRUCTION.into());
        }
        hints.extend(withheld.iter().map(|(name, _)| {
            format!(
                "{} was not passed on, as it names a path that the guest lacks",
                name.to_string_lossy()
            )
        }));
        hints.iter().for_each(|hint| say!("{hint}"));
    }
    check.conclude(findings, status, Path::new(&program), &shares)
}
