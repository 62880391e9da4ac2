// SPDX-License-Identifier: GPL-2.0

//! A profile for people.

use super::summary::{Finding, Kernel, Summary, Totals, Waste};
use crate::show::size;
use std::io::{self, Write};
use vgpu_report::profile::Metric;

const HOTTEST_PLACES: usize = 4;

fn percent(part: u64, all: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / all.max(1) as f64)
}

fn describe(Finding { kind, place }: &Finding, totals: &Totals) -> String {
    let (wasted, all) = kind.measure(totals);
    let share = percent(wasted, all);
    let what = match kind {
        Waste::Divergence => format!("divergence: {share} of the lanes are idle"),
        Waste::Uncoalesced => {
            let times = all as f64 / (all - wasted).max(1) as f64;
            format!("uncoalesced: accesses touch {times:.1} times the cache lines that they need")
        }
        Waste::BankConflicts => format!("bank conflicts: they take {share} of the LDS's cycles"),
        Waste::Spills => format!("spills: {} go to and from scratch memory", size(wasted)),
        Waste::HostMemory => format!("host memory: {share} of the bytes cross the bus"),
    };
    format!("{what}, most at {place}")
}

fn write_kernel(out: &mut impl Write, kernel: &Kernel, all_instructions: u64) -> io::Result<()> {
    let (totals, resources) = (&kernel.counts, kernel.resources);
    let (count, bytes) = (|metric| totals.0[metric], |metric| size(totals.0[metric]));
    let mut row = |name: &str, text: String| writeln!(out, "  {name:<14}{text}");
    let instructions = count(Metric::Instructions);
    row(
        "calls",
        format!("{}, with {} waves", kernel.calls, kernel.waves),
    )?;
    row(
        "instructions",
        format!(
            "{instructions}, {} of all",
            percent(instructions, all_instructions)
        ),
    )?;
    let classes = Metric::ALL[Metric::Valu as usize..=Metric::Other as usize]
        .iter()
        .filter(|it| count(it.0) != 0);
    row(
        "by class",
        Vec::from_iter(classes.map(|&(class, name, _)| format!("{name} {}", count(class))))
            .join(", "),
    )?;
    row(
        "lanes active",
        percent(count(Metric::ActiveLanes), totals.lanes()),
    )?;
    if totals.global_bytes() != 0 {
        let [loaded, stored, host] =
            [Metric::LoadedBytes, Metric::StoredBytes, Metric::HostBytes].map(bytes);
        row(
            "memory",
            format!("{loaded} loaded, {stored} stored, {host} of it the host's"),
        )?;
    }
    if let lines @ 1.. = count(Metric::Lines) {
        row(
            "coalescing",
            format!(
                "{}, in {lines} cache lines",
                percent(count(Metric::LeastLines), lines)
            ),
        )?;
    }
    if let cycles @ 1.. = count(Metric::LdsCycles) {
        let (moved, conflicts) = (bytes(Metric::LdsBytes), count(Metric::BankConflicts));
        row(
            "LDS",
            format!("{moved} in {cycles} cycles, {conflicts} of them bank conflicts"),
        )?;
    }
    row(
        "registers",
        format!(
            "{} vector, {} accumulation, {} scalar",
            resources.vgprs, resources.agprs, resources.sgprs
        ),
    )?;
    let [lds, scratch] =
        [resources.lds_bytes, resources.scratch_bytes].map(|bytes| size(bytes.into()));
    row(
        "takes",
        format!("{lds} of LDS a workgroup, {scratch} of scratch a work-item"),
    )?;
    let lines = kernel.places.iter().filter(|place| place.line.is_some());
    let lines = lines.filter(|place| 100 * place.counts.0[Metric::Instructions] >= instructions);
    for (index, place) in lines.take(HOTTEST_PLACES).enumerate() {
        let share = percent(place.counts.0[Metric::Instructions], instructions);
        row(
            if index == 0 { "hottest" } else { "" },
            format!("{share:>4} {}", place.place),
        )?;
    }
    (kernel.findings.iter()).try_for_each(|finding| row("wasteful", describe(finding, totals)))
}

pub fn write(mut out: impl Write, Summary { kernels }: &Summary) -> io::Result<()> {
    let instructions = kernels
        .iter()
        .map(|kernel| kernel.counts.0[Metric::Instructions])
        .sum();
    for kernel in kernels {
        writeln!(out, "\n{}", kernel.name)?;
        write_kernel(&mut out, kernel, instructions)?;
    }
    let has_lines = kernels
        .iter()
        .flat_map(|kernel| &kernel.places)
        .any(|place| place.line.is_some());
    match (kernels.is_empty(), has_lines) {
        (true, _) => writeln!(out, "No kernel has run."),
        (_, false) => writeln!(out, "\nBuild with -g to see source lines."),
        _ => Ok(()),
    }
}
