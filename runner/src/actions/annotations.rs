//! As many annotations as GitHub shows for one step.

use checkpost_findings::{Finding, RunResult, Severity, render};
use checkpost_github::limits::{ANNOTATION_TITLE_BYTES, ANNOTATIONS_PER_STEP};

use super::log::{Level, command};

/// Checkpost's own `messages` come first. The findings are already in order: the worst, and among those the new.
pub(super) fn annotations(messages: &[(Level, String)], result: Option<&RunResult>) -> String {
    let mut own = messages.to_vec();
    if let Some(result) = result {
        let broken = result.checks.iter().filter_map(|check| Some(format!("{}: {}", check.id, check.reason.as_ref()?)));
        own.extend(result.reason.iter().map(ToString::to_string).chain(broken).map(|text| (Level::Error, text)));
        own.extend(result.notices.iter().map(|notice| (Level::Warning, notice.to_string())));
    }
    let findings = || result.into_iter().flat_map(|result| &result.findings).filter(|finding| !finding.out_of_scope);
    let (mut lines, mut shown) = (String::new(), 0);
    for (level, severity) in
        [(Level::Error, Severity::Error), (Level::Warning, Severity::Warning), (Level::Notice, Severity::Note)]
    {
        // One notice is kept for the number that were left out.
        let room = ANNOTATIONS_PER_STEP - usize::from(level == Level::Notice);
        let own: Vec<_> = own.iter().filter(|(its, _)| *its == level).take(room).collect();
        lines.extend(own.iter().map(|(_, text)| own_command(level, text)));
        for finding in findings().filter(|finding| finding.severity == severity).take(room - own.len()) {
            lines.push_str(&finding_command(level, finding));
            shown += 1;
        }
    }
    if let left_out @ 1.. = findings().count() as u64 - shown {
        let text = format!(
            "{} left out, because GitHub shows ten of each level. The summary and the log have more.",
            render::count(left_out, "finding")
        );
        lines.push_str(&own_command(Level::Notice, &text));
    }
    lines
}

fn own_command(level: Level, text: &str) -> String {
    command(level, &[("title", "Checkpost".into())], text)
}

fn finding_command(level: Level, finding: &Finding) -> String {
    let mut properties = vec![("title", render::title(finding, ANNOTATION_TITLE_BYTES))];
    if let Some(path) = finding.path.as_deref().filter(|_| !finding.external) {
        // A column is valid only within one line.
        let numbers = [
            ("line", finding.line),
            ("endLine", finding.end_line),
            ("col", finding.column.filter(|_| finding.end_line.is_none())),
        ];
        properties.push(("file", path.into()));
        properties.extend(numbers.into_iter().filter_map(|(key, number)| Some((key, number?.to_string()))));
    }
    command(level, &properties, render::message(finding))
}
