// SPDX-License-Identifier: GPL-2.0

//! Finds the files of a crate that import each other in a circle.
//!
//! A file imports the file that defines each item that it names, however the name gets there. To
//! declare a child, or to re-export from one, is no import. The crate is parsed and not compiled,
//! so a method call, which names no file, does not count.

mod parse;
mod resolve;
#[cfg(test)]
mod tests;

use parse::Crate;
use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Describes each circle by its imports, one to a line. Circles that share a file are one.
fn circles(krate: &Crate) -> Vec<Vec<String>> {
    let mut graph = DiGraphMap::<&Path, BTreeSet<&str>>::new();
    for import in resolve::imports(krate) {
        match graph.edge_weight_mut(import.user, import.definer) {
            Some(names) => _ = names.insert(import.name),
            None => _ = graph.add_edge(import.user, import.definer, [import.name].into()),
        }
    }

    let mut circles = Vec::new();
    for files in tarjan_scc(&graph).iter().filter(|files| files.len() > 1) {
        let mut lines = Vec::new();
        for (user, definer, names) in graph.all_edges() {
            if files.contains(&user) && files.contains(&definer) {
                let names = Vec::from_iter(names.iter().copied()).join(", ");
                let (user, definer) = (user.display(), definer.display());
                lines.push(format!("{user} -> {definer}: {names}"));
            }
        }
        lines.sort();
        circles.push(lines);
    }
    circles.sort();
    circles
}

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [root] = &arguments[..] else {
        eprintln!("Usage: rkfd-imports CRATE_ROOT, such as src/lib.rs");
        return ExitCode::from(2);
    };
    let circles = match Crate::load(root, &|file| std::fs::read_to_string(file)) {
        Ok(krate) => circles(&krate),
        Err(error) => {
            eprintln!("rkfd-imports: {error}");
            return ExitCode::from(2);
        }
    };
    for circle in &circles {
        println!("These files import each other in a circle:");
        println!("  {}", circle.join("\n  "));
    }
    ExitCode::from(u8::from(!circles.is_empty()))
}
