//! GitHub's Markdown. All foreign text goes into code spans and blocks, where no markup, mention or link is live.

use std::fmt::Write;

use super::{check_totals, duration, left_out, place, run_totals};
use crate::collector::clipped;
use crate::{CheckResult, Decision, Finding, LocalDetail, RunResult, Severity, Status};

const LONGEST_MESSAGE: usize = 600;
const LONGEST_DETAIL: usize = 4000;
/// Room for the sentences on what was left out.
const CLOSING_BYTES: usize = 256;

pub struct Markdown<'a> {
    pub result: &'a RunResult,
    /// Only for a page that stays with the job.
    pub local: Option<&'a LocalDetail>,
    pub most_bytes: usize,
}

impl Markdown<'_> {
    pub fn render(&self) -> String {
        let result = self.result;
        let (mark, verdict) = match result.decision {
            Decision::Pass => ("✅", "passed"),
            Decision::Fail => ("❌", "failed"),
            Decision::Error => ("⚠️", "could not tell"),
        };
        let mut page = format!("## {mark} Checkpost: {verdict}\n\n{}.\n\n", run_totals(result));
        let mut add = |part: &str| {
            let fits = page.len() + part.len() + CLOSING_BYTES <= self.most_bytes;
            page.push_str(if fits { part } else { "" });
            fits
        };
        for notice in result.reason.iter().chain(&result.notices) {
            add(&format!("> {}\n\n", code(notice)));
        }
        if !result.checks.is_empty() {
            add("| Check | Status | Time | Result |\n|---|---|--:|---|\n");
            result.checks.iter().all(|check| add(&row(check)));
            add("\n");
        }
        for check in &result.checks {
            add(&self.extras(check));
        }
        let mut in_scope = result.findings.iter().filter(|finding| !finding.out_of_scope).peekable();
        if in_scope.peek().is_some() {
            add("### Findings\n\n");
        }
        let shown = in_scope.take_while(|finding| add(&self.item(finding))).count();
        left_out(result, shown).iter().fold(page, |page, sentence| page + "\n" + sentence + "\n")
    }

    fn extras(&self, check: &CheckResult) -> String {
        let mut items = String::new();
        for (name, value) in &check.metrics {
            let _ = writeln!(items, "- {}: {value}", code(name));
        }
        for (name, url) in &check.links {
            let _ = writeln!(items, "- [{}](<{}>)", code(name), &**url);
        }
        for name in &check.flaky_tests {
            let _ = writeln!(items, "- flaky: {}", code(name));
        }
        if let Some(output) = self.local.and_then(|local| local.checks.get(&check.id)) {
            items.push_str("- its output ended with:\n");
            items.push_str(&block(output));
        }
        if items.is_empty() { items } else { format!("### {}\n\n{items}\n", code(&check.id)) }
    }

    fn item(&self, finding: &Finding) -> String {
        let mark = match finding.severity {
            Severity::Error => "🔴",
            Severity::Warning => "🟡",
            Severity::Note => "🔵",
        };
        let new = if finding.new == Some(true) { "new " } else { "" };
        let at = place(finding).map(|place| format!(" at {}", code(&place))).unwrap_or_default();
        let mut item = format!("- {mark} **{new}{}** {}{at}", finding.severity, code(&finding.rule));
        if let Some(message) = finding.message.as_deref().filter(|message| !message.is_empty()) {
            let _ = write!(item, ": {}", code(&shortened(message, LONGEST_MESSAGE)));
        }
        item.push('\n');
        let detail = self.local.and_then(|local| local.findings.get(&finding.fingerprint));
        item.extend(detail.and_then(|it| it.text.as_deref().or(it.source_line.as_deref())).map(block));
        item
    }
}

fn row(check: &CheckResult) -> String {
    let mark = match check.status {
        Status::Pass => "✅",
        Status::Fail => "❌",
        Status::Error => "⚠️",
        Status::Skipped => "⏭️",
    };
    // A table splits at a bar even inside a code span, and renderers differ on an escaped one.
    let cell = |text: &str| code(&shortened(text, LONGEST_MESSAGE).replace('|', "¦"));
    let says = check.reason.as_deref().map_or_else(|| check_totals(check), cell);
    format!("| {} | {mark} {} | {} | {says} |\n", cell(&check.id), check.status, duration(check.duration_ms))
}

fn shortened(text: &str, most_bytes: usize) -> String {
    clipped(text, most_bytes).to_owned() + if text.len() > most_bytes { "…" } else { "" }
}

/// Backticks that `text` cannot close.
pub fn fence_for(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}

/// `text` as one code span, on one line.
pub fn code(text: &str) -> String {
    let text = text.replace(['\n', '\t'], " ");
    let fence = fence_for(&text, 1);
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// `text` as a code block inside a list item.
fn block(text: &str) -> String {
    let text = shortened(text, LONGEST_DETAIL);
    let fence = fence_for(&text, 3);
    format!("  {fence}text\n  {}\n  {fence}\n", text.replace('\n', "\n  "))
}
