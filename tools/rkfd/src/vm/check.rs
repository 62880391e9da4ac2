// SPDX-License-Identifier: GPL-2.0

//! `--check`, and what is said of a kernel's fault without it.

mod sarif;
mod suppress;

use crate::cli::{self, Kind};
use crate::{shares::Shares, step::say, variables::Variable};
use anyhow::{Context, Result};
use rkfd_agent::FILES;
use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use suppress::Suppressions;
use tempfile::TempDir;
use vgpu_report::{Finding, Findings, Line, Rule, Side, Sources};

/// The status of a run with a finding.
pub const FOUND: u8 = 66;
pub const TOOL: &str = "libcheck_tool.so";
/// Where the guest keeps the code objects that have line tables.
pub const CODE_OBJECTS: &str = "/run/code-objects";

/// Without `--check`, only the last few faults are told of.
const MOST_INCIDENTS: usize = 3;

/// The kind that selects `rule`. Faults have none, and always count.
fn kind_of(rule: Rule) -> Option<Kind> {
    Some(match rule {
        Rule::OutOfBounds | Rule::UseAfterFree => Kind::Memory,
        Rule::Uninitialised => Kind::Uninit,
        Rule::Race => Kind::Race,
        Rule::DivergentBarrier | Rule::MissingWaitcnt => Kind::Sync,
        Rule::LostAtomic => Kind::Atomics,
        Rule::Fault | Rule::Trap | Rule::IllegalInstruction => return None,
    })
}

/// One line of a report: a side or a call, with its place in the source.
struct Step {
    text: String,
    kernel: Option<String>,
    /// The line, or else what is known of the place.
    place: String,
    /// The line, and those that have called it.
    trace: Vec<Line>,
}

impl Step {
    fn new(side: &Side, sources: &mut Sources) -> Self {
        let Some(place) = &side.place else {
            let (text, place) = (
                format!("{}: by the copy engine", side.action),
                "a copy".into(),
            );
            return Self {
                text,
                kernel: None,
                place,
                trace: Vec::new(),
            };
        };
        let (kernel, name) = (place.kernel(), sources.name(place));
        let mut text = format!("{}: {name} in {kernel}", side.action);
        text.extend(
            side.workgroup
                .map(|[x, y, z]| format!(", workgroup ({x}, {y}, {z})")),
        );
        text.extend(side.wave.map(|wave| format!(", wave {wave}")));
        text.extend(side.lane.map(|lane| format!(", lane {lane}")));
        Self {
            text,
            kernel: Some(kernel),
            place: name,
            trace: sources.trace(place),
        }
    }
}

/// All findings of one kind at one pair of places.
struct Report {
    rule: Rule,
    message: String,
    steps: Vec<Step>,
    count: u64,
}

impl Report {
    fn new(finding: &Finding, sources: &mut Sources) -> Self {
        let mut steps: Vec<_> = finding
            .sides
            .iter()
            .map(|side| Step::new(side, sources))
            .collect();
        steps.extend(finding.calls.iter().filter_map(|call| {
            let line = sources.caller(call)?;
            let (text, place) = (format!("{}: {line}", call.action), line.to_string());
            Some(Step {
                text,
                kernel: None,
                place,
                trace: vec![line],
            })
        }));
        Self {
            rule: finding.rule,
            message: finding.message.clone(),
            steps,
            count: finding.count,
        }
    }

    /// Its places, in no order. An offset names one only together with its kernel.
    fn key(&self) -> (Rule, Vec<(String, Option<String>)>) {
        let sides = self
            .steps
            .iter()
            .take(if self.rule == Rule::Race { 2 } else { 1 });
        let name = |step: &Step| {
            (
                step.place.clone(),
                step.kernel.clone().filter(|_| step.trace.is_empty()),
            )
        };
        let mut places: Vec<_> = sides.map(name).collect();
        places.sort();
        (self.rule, places)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A copy has no place, but the other side of its race may.
        let first = self
            .steps
            .iter()
            .find(|step| step.kernel.is_some())
            .or(self.steps.first());
        let place = first.map_or("", |step| &step.place);
        writeln!(f, "{place}: {}: {}", self.rule.describe().0, self.message)?;
        for step in &self.steps {
            writeln!(f, "    {}", step.text)?;
            (step.trace.iter().skip(1))
                .try_for_each(|line| writeln!(f, "        called from {line}"))?;
        }
        match self.count {
            1 => Ok(()),
            count => writeln!(f, "    seen {count} times"),
        }
    }
}

pub struct Check<'a> {
    options: &'a cli::Check,
    suppressions: Suppressions,
    /// Made before the run, so that a bad path costs none.
    report: Option<File>,
    /// Only with `--check`.
    code_objects: Option<TempDir>,
}

impl<'a> Check<'a> {
    pub fn new(options: &'a cli::Check) -> Result<Self> {
        let make_directory = || -> Result<TempDir> {
            // Any account of the guest's writes to the inner one.
            let outer = tempfile::Builder::new()
                .prefix("rkfd.")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()?;
            fs::create_dir(outer.path().join("objects"))?;
            fs::set_permissions(outer.path().join("objects"), Permissions::from_mode(0o777))?;
            Ok(outer)
        };
        let create = |path: &PathBuf| {
            File::create(path).with_context(|| format!("--check-report {}", path.display()))
        };
        Ok(Self {
            options,
            suppressions: Suppressions::read(&options.suppress)?,
            report: options.report.as_ref().map(create).transpose()?,
            code_objects: options.is_on().then(make_directory).transpose()?,
        })
    }

    pub fn code_objects(&self) -> Option<PathBuf> {
        Some(self.code_objects.as_ref()?.path().join("objects"))
    }

    /// Adds to a command's `environment`, in which later entries override earlier ones.
    pub fn load_tool(&self, environment: &mut Vec<Variable>) {
        if !self.options.is_on() {
            return;
        }
        let own = environment
            .iter()
            .rfind(|(name, _)| name == "HSA_TOOLS_LIB");
        let mut tools = own.map(|(_, value)| value.clone()).unwrap_or_default();
        tools.push(format!(
            "{}{FILES}/lib/{TOOL}",
            if tools.is_empty() { "" } else { " " }
        ));
        environment.extend([
            ("HSA_TOOLS_LIB".into(), tools),
            ("RKFD_CODE_OBJECTS".into(), CODE_OBJECTS.into()),
            // HIP would make small copies with the CPU, which the checker cannot see.
            ("ROC_ENABLE_LARGE_BAR".into(), "0".into()),
        ]);
    }

    /// Returns the reports, and the number of those that were suppressed.
    fn sift(&self, findings: &[Finding], sources: &mut Sources) -> (Vec<Report>, usize) {
        let is_selected = |finding: &&Finding| {
            kind_of(finding.rule).is_none_or(|kind| self.options.selects(kind))
        };
        let (mut reports, mut indices) = (Vec::<Report>::new(), HashMap::new());
        for finding in findings.iter().filter(is_selected) {
            let report = Report::new(finding, sources);
            let is_suppressed = self.suppressions.cover(&report);
            match *indices
                .entry((report.key(), is_suppressed))
                .or_insert(reports.len())
            {
                _ if is_suppressed => {}
                index if index < reports.len() => reports[index].count += report.count,
                _ => reports.push(report),
            }
        }
        let suppressed = indices.len() - reports.len();
        (reports, suppressed)
    }

    /// Tells of what the models have found, and returns the run's status in view of that.
    pub fn conclude(
        self,
        findings: Option<Findings>,
        status: u8,
        program: &Path,
        shares: &Shares,
    ) -> Result<u8> {
        let roots = self
            .code_objects()
            .into_iter()
            .chain(program.canonicalize().ok().filter(|path| path.is_file()));
        let mut sources = Sources::new(
            roots
                .chain(shares.list.iter().map(|share| share.real().clone()))
                .collect(),
        );
        if !self.options.is_on() {
            let list = findings.filter(|_| status != 0).unwrap_or_default().list;
            let (reports, _) = self.sift(
                &list[list.len().saturating_sub(MOST_INCIDENTS)..],
                &mut sources,
            );
            reports.iter().for_each(|report| eprint!("{report}"));
            return Ok(status);
        }
        let Findings { list, lost } =
            findings.context("a model has ended without giving its findings")?;
        let (reports, suppressed) = self.sift(&list, &mut sources);
        reports.iter().for_each(|report| eprint!("{report}"));
        if let Some(file) = self.report {
            serde_json::to_writer_pretty(file, &sarif::log(&reports)).context("--check-report")?;
        }
        let mut summary = match reports.len() {
            0 => "no finding".into(),
            1 => "1 finding".into(),
            count => format!("{count} findings"),
        };
        summary.extend((suppressed != 0).then(|| format!(", and {suppressed} suppressed")));
        summary.extend((lost != 0).then(|| format!("; {lost} further occurrences found no room")));
        say!("check: {summary}");
        let has_failed = matches!(status, super::TIMED_OUT | super::FAILURE);
        Ok(if has_failed || (reports.is_empty() && lost == 0) {
            status
        } else {
            FOUND
        })
    }
}
