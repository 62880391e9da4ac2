// SPDX-License-Identifier: GPL-2.0

//! A profile in Callgrind's format.

use super::summary::Summary;
use std::io::{self, Write};
use vgpu_report::profile::Metric;

pub fn write(mut out: impl Write, summary: &Summary) -> io::Result<()> {
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: rkfd-smi\npositions: line"
    )?;
    for (_, name, meaning) in Metric::ALL {
        writeln!(out, "event: {name} : {meaning}")?;
    }
    writeln!(
        out,
        "events: {}",
        Vec::from_iter(Metric::ALL.iter().map(|it| it.1)).join(" ")
    )?;
    for (number, kernel) in summary.kernels.iter().enumerate() {
        for (index, place) in kernel.places.iter().enumerate() {
            let file = place.line.as_ref().map(|line| line.file.to_string_lossy());
            let file = file
                .as_deref()
                .unwrap_or("???")
                .replace(char::is_control, "?");
            match index {
                // With a number before it, a name may start with anything.
                0 => writeln!(out, "\nfl={file}\nfn=({}) {}", number + 1, kernel.name)?,
                _ => writeln!(out, "fi={file}")?,
            }
            write!(out, "{}", place.line.as_ref().map_or(0, |line| line.line))?;
            Metric::ALL
                .iter()
                .try_for_each(|it| write!(out, " {}", place.counts.0[it.0]))?;
            writeln!(out)?;
        }
    }
    out.flush()
}
