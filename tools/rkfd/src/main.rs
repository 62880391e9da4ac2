// SPDX-License-Identifier: GPL-2.0

//! The `rkfd` command.

#[path = "../../usage.rs"]
mod usage;

mod cache;
mod chip;
mod cli;
mod env;
mod gdb;
mod kernel;
mod module;
mod root;
mod sandbox;
mod shares;
mod site;
mod step;
mod suite;
mod variables;
mod vm;

use anyhow::Result;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use cli::{Cli, Command};
use kernel::Kernel;
use module::Module;
use site::Site;
use std::path::Path;
use std::process::ExitCode;
use step::say;
use suite::Suite;

/// The status of a command that the shell, or rkfd in its place, could not find.
const NOT_FOUND: u8 = 127;

fn write_documentation(directory: &Path) -> Result<()> {
    let mut command = Cli::command();
    for &shell in Shell::value_variants() {
        clap_complete::generate_to(shell, &mut command, "rkfd", directory)?;
    }
    Ok(clap_mangen::generate_to(Cli::command(), directory)?)
}

fn run(command: Command) -> Result<u8> {
    match command {
        Command::Env(options) => return env::run(&Site::find(options.root.suite)?, options),
        Command::Vm(options) => return vm::run(&Site::find(options.root.suite)?, *options),
        Command::Module { kernel } => {
            let site = Site::find(Suite::STABLE)?;
            root::ensure(&site, &[])?;
            let module = Module::ensure(&site, &Kernel::ensure(&site, kernel.kernel)?)?;
            println!("{}", module.path().display());
        }
        Command::Init { notices, command } => return env::init::run(notices, &command),
        Command::Documentation { directory } => write_documentation(&directory)?,
    }
    Ok(0)
}

fn main() -> ExitCode {
    // A guest's command may well exit with 1, so `vm` has a status of its own for its failures.
    let is_vm = std::env::args_os().nth(1).is_some_and(|word| word == "vm");
    let failure = if is_vm { vm::FAILURE } else { 1 };
    let status = run(usage::parse::<Cli>(failure).command).unwrap_or_else(|error| {
        say!("{error:#}");
        failure
    });
    status.into()
}
