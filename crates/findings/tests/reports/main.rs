//! Reports go in, and the right findings come out.

mod encodings;
mod fingerprints;
mod fixes;
mod messages;
mod paths;
mod readers;
mod samples;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use checkpost_findings::{CheckRules, Checkout, Ending, Format, Judge, ReadError, Report, RunResult};
use checkpost_redact::Redactor;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

/// A checkout that is not on this machine.
const ROOT: &str = "/builds/shop";

fn try_read(root: &Path, dir: &str, report: impl Read) -> Result<RunResult, ReadError> {
    read_as(root, dir, report, None)
}

fn read_as(root: &Path, dir: &str, report: impl Read, format: Option<Format>) -> Result<RunResult, ReadError> {
    let judge = Judge::new(Checkout::new(root), Redactor::without_secrets());
    let mut collector = judge.collector(dir);
    let report = Report::open("report", report, 0, &judge.redactor)?;
    let format = format.map_or_else(|| report.recognise(), Ok)?;
    collector.read(report, format)?;
    let check = judge.check(format.name(), &CheckRules::default(), &Ending::ReportsOnly, Duration::ZERO, collector);
    Ok(judge.conclude(vec![check]).result)
}

fn read(report: &str) -> RunResult {
    try_read(Path::new(ROOT), "", report.as_bytes()).unwrap()
}

fn checkout(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// A report with one finding for each rule, path, line and message.
fn rdjsonl(findings: &[(&str, &str, usize, &str)]) -> String {
    let line = |(rule, path, line, message): &(&str, &str, usize, &str)| {
        let location = json!({"path": path, "range": {"start": {"line": line}}});
        format!("{}\n", json!({"message": message, "location": location, "code": {"value": rule}}))
    };
    findings.iter().map(line).collect()
}

/// The result in a line for the whole, and a line for each finding.
fn described(result: &RunResult) -> Vec<String> {
    let totals = checkpost_findings::render::run_totals(result);
    let mut lines = vec![format!("{} {}: {totals}", result.checks[0].id, result.decision)];
    lines.extend(result.findings.iter().map(|finding| {
        let place = checkpost_findings::render::place(finding).unwrap_or("-".into());
        let message = finding.message.as_deref().unwrap();
        format!("{place} {} {} [{}] {message}", finding.kind, finding.severity, finding.rule)
    }));
    lines
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
