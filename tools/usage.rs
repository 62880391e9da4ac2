// SPDX-License-Identifier: GPL-2.0

//! Reading the command line, for each program of this workspace.

use clap::error::ErrorKind::{InvalidSubcommand, UnknownArgument};
use clap::Parser;

/// Like [`Parser::parse`], but a word that is not known also brings the list of those that are,
/// and a mistake ends the program with `status`.
pub fn parse<T: Parser>(status: u8) -> T {
    T::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        if !matches!(error.kind(), InvalidSubcommand | UnknownArgument) {
            eprint!("{error}");
            std::process::exit(status.into());
        }
        let mut program = T::command();
        program.build();
        let mut words = std::env::args_os().skip(1);
        let subcommand = words.find_map(|word| program.find_subcommand(word).cloned());
        let message = error.to_string();
        let complaint = message.split("\nUsage:").next().unwrap_or_default();
        let help = subcommand.unwrap_or(program).render_help();
        eprint!("{complaint}\n{help}");
        std::process::exit(status.into())
    })
}
