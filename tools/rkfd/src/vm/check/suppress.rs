// SPDX-License-Identifier: GPL-2.0

//! The files of `--check-suppress`. Each line is `RULE kernel PATTERN` or `RULE place PATTERN`.

use super::{Report, Step};
use anyhow::{bail, ensure, Context, Result};
use std::path::PathBuf;
use vgpu_report::Rule;
use wildmatch::WildMatch;

enum Target {
    Kernel(WildMatch),
    /// With a line, and without.
    Place([WildMatch; 2]),
}

pub struct Suppressions(Vec<(WildMatch, Target)>);

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

fn parse(line: &str) -> Result<(WildMatch, Target)> {
    let (rule, rest) = split_word(line);
    let (rules, names) = (
        WildMatch::new(rule),
        Rule::ALL.map(|rule| rule.describe().0),
    );
    ensure!(
        names.iter().any(|name| rules.matches(name)),
        "unknown rule '{rule}'; valid: *, {}",
        names.join(", ")
    );
    let target = match split_word(rest) {
        ("kernel", name) if !name.is_empty() => Target::Kernel(WildMatch::new(name)),
        ("place", place) if !place.is_empty() => {
            let place = place.trim_start_matches("./").trim_start_matches('/');
            Target::Place(["", ":*"].map(|line| WildMatch::new(&format!("*/{place}{line}"))))
        }
        _ => bail!("expected 'RULE kernel NAME' or 'RULE place FILE[:LINE]'"),
    };
    Ok((rules, target))
}

impl Target {
    fn covers(&self, step: &Step) -> bool {
        match (self, &step.kernel) {
            (_, None) => false,
            (Self::Kernel(pattern), Some(kernel)) => {
                let bare = kernel.trim_start_matches("void ").split(['(', '<']).next();
                pattern.matches(kernel) || bare.is_some_and(|bare| pattern.matches(bare))
            }
            (Self::Place(patterns), _) => {
                let lines = step
                    .trace
                    .iter()
                    .map(|line| format!("/{}:{}", line.file.display(), line.line));
                let mut places = lines.chain([format!("/{}", step.place)]);
                places.any(|place| patterns.iter().any(|pattern| pattern.matches(&place)))
            }
        }
    }
}

impl Suppressions {
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut all = Vec::new();
        for file in files {
            let name = file.display();
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("--check-suppress {name}"))?;
            for (number, line) in (1..).zip(text.lines().map(str::trim)) {
                if !line.is_empty() && !line.starts_with('#') {
                    all.push(parse(line).with_context(|| format!("{name}:{number}"))?);
                }
            }
        }
        Ok(Self(all))
    }

    /// Whether one of them names either side of `report`.
    pub(super) fn cover(&self, report: &Report) -> bool {
        let mut targets = self
            .0
            .iter()
            .filter(|(rules, _)| rules.matches(report.rule.describe().0));
        targets.any(|(_, target)| report.steps.iter().any(|step| target.covers(step)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use vgpu_report::Line;

    #[test]
    fn a_line_names_a_kernel_or_a_place() {
        let step = Step {
            text: String::new(),
            kernel: Some("void ns::sum<float>(float const*, int)".into()),
            place: "my code/sum.hip:12".into(),
            trace: vec![Line {
                file: "/home/my code/sum.hip".into(),
                line: 12,
            }],
        };
        let report = Report {
            rule: Rule::Race,
            message: String::new(),
            steps: vec![step],
            count: 1,
        };
        let covers = |line: &&str| Suppressions(vec![parse(line).unwrap()]).cover(&report);
        let matching = [
            "race kernel ns::sum",
            "*  kernel  *sum<float>(float const*, int)",
            "race place sum.hip",
            "race place ./my code/sum.hip:12",
            "race place /home/my code/*",
        ];
        let others = [
            "trap kernel *",
            "race kernel sum",
            "race place um.hip",
            "race place sum.hip:1",
        ];
        assert_eq!(
            matching
                .into_iter()
                .chain(others)
                .filter(covers)
                .collect::<Vec<_>>(),
            matching
        );
        for line in ["races kernel a", "race kernel", "race file a", "kernel a"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
