// SPDX-License-Identifier: GPL-2.0

//! Reports in SARIF 2.1.0, which editors and code review tools read.

use super::{Report, Step};
use percent_encoding::{percent_encode, AsciiSet, NON_ALPHANUMERIC};
use serde_json::{json, Value};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use vgpu_report::Rule;

/// Relative to the working directory, if it is below that.
fn uri(file: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_');
    let file = file
        .strip_prefix(std::env::current_dir().unwrap_or_default())
        .unwrap_or(file);
    let scheme = if file.is_absolute() { "file://" } else { "" };
    format!(
        "{scheme}{}",
        percent_encode(file.as_os_str().as_bytes(), ESCAPED)
    )
}

fn location(step: &Step) -> Value {
    let mut location = json!({ "message": { "text": step.text } });
    if let Some(line) = step.trace.first() {
        location["physicalLocation"] = json!({
            "artifactLocation": { "uri": uri(&line.file) },
            "region": { "startLine": line.line },
        });
    }
    if let Some(kernel) = &step.kernel {
        location["logicalLocations"] =
            json!([{ "fullyQualifiedName": kernel, "kind": "function" }]);
    }
    location
}

fn result(report: &Report) -> Value {
    let mut locations: Vec<_> = report.steps.iter().map(location).collect();
    let first = report
        .steps
        .iter()
        .position(|step| step.kernel.is_some())
        .unwrap_or(0);
    let own: Vec<_> = locations
        .drain(first..(first + 1).min(locations.len()))
        .collect();
    json!({
        "ruleId": report.rule.describe().0,
        "level": "error",
        "message": { "text": report.message },
        "locations": own,
        "relatedLocations": locations,
        "occurrenceCount": report.count,
    })
}

pub fn log(reports: &[Report]) -> Value {
    let rule = |(id, text)| json!({ "id": id, "shortDescription": { "text": text } });
    let driver = json!({
        "name": "rkfd",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Rule::ALL.map(Rule::describe).map(rule),
    });
    let results: Vec<_> = reports.iter().map(result).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "results": results }],
    })
}
