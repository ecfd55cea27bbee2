//! Prints a result. In each format, what a tool said stays text.

mod markdown;
mod sarif;
mod text;

use std::fmt::Write;

pub use markdown::{Markdown, code, fence_for};
pub use sarif::sarif;
pub use text::text;

use crate::{CheckResult, Counts, Coverage, Finding, RunResult, TestCounts};

/// `1 error`, `2 errors`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `path:line:column`, as far as it is known.
pub fn place(finding: &Finding) -> Option<String> {
    let mut place = finding.path.as_deref()?.replace(['\n', '\t'], " ");
    for number in [finding.line, finding.column].into_iter().map_while(|number| number) {
        let _ = write!(place, ":{number}");
    }
    Some(place)
}

/// `check: rule (new)`, on one line of at most `most_bytes`.
pub fn title(finding: &Finding, most_bytes: usize) -> String {
    let new = if finding.new == Some(true) { " (new)" } else { "" };
    let names = if *finding.rule == *finding.check {
        finding.check.to_string()
    } else {
        format!("{}: {}", finding.check, finding.rule)
    };
    crate::collector::clipped(&names, most_bytes - new.len()).replace('\n', " ") + new
}

/// The message, or the rule where there is none.
pub fn message(finding: &Finding) -> &str {
    finding.message.as_deref().filter(|message| !message.is_empty()).unwrap_or(&finding.rule)
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min {} s", milliseconds / 60_000, milliseconds / 1000 % 60),
    }
}

/// One line on what a check found.
pub fn check_totals(check: &CheckResult) -> String {
    totals(check.counts, check.tests, check.coverage).join(", ")
}

/// One line on what a run found.
pub fn run_totals(result: &RunResult) -> String {
    let mut parts = totals(result.counts, result.tests, result.coverage);
    parts.extend(result.baseline.as_ref().map(|baseline| format!("{} new, {} fixed", baseline.new, baseline.fixed)));
    parts.join(", ")
}

fn totals(counts: Counts, tests: Option<TestCounts>, coverage: Option<Coverage>) -> Vec<String> {
    let severities = [(counts.error, "error"), (counts.warning, "warning"), (counts.note, "note")];
    let mut parts: Vec<_> =
        severities.iter().filter(|it| it.0 > 0).map(|(number, noun)| count(*number, noun)).collect();
    if parts.is_empty() && tests.is_none() {
        parts.push("no findings".into());
    }
    let set_aside = [(counts.dismissed, "dismissed"), (counts.suppressed, "suppressed")];
    parts.extend(set_aside.iter().filter(|it| it.0 > 0).map(|(number, word)| format!("{number} {word}")));
    if let Some(tests) = tests {
        parts.push(format!("{} passed", count(tests.passed, "test")));
        let others = [(tests.failed, "failed"), (tests.skipped, "skipped"), (tests.flaky, "flaky")];
        parts.extend(others.iter().filter(|it| it.0 > 0).map(|(number, word)| format!("{number} {word}")));
    }
    parts.extend(coverage.and_then(|it| it.percent()).map(|percent| format!("{percent}% of lines covered")));
    parts
}

/// The sentences that say what a list of `shown` findings leaves out.
fn left_out(result: &RunResult, shown: usize) -> Vec<String> {
    let in_scope = result.findings.iter().filter(|finding| !finding.out_of_scope).count();
    let cut = (in_scope - shown) as u64 + result.omitted_findings;
    let out_of_scope = result.findings.iter().filter(|it| it.out_of_scope && !it.dismissed).count() as u64;
    let scope = result.gate.scope;
    let mut sentences = Vec::new();
    sentences.extend((cut > 0).then(|| format!("{} left out for space.", count(cut, "finding"))));
    sentences.extend(
        (out_of_scope > 0)
            .then(|| format!("{} outside the scope \"{scope}\", not shown.", count(out_of_scope, "finding"))),
    );
    sentences
}
