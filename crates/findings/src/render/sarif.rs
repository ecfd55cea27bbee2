//! SARIF 2.1.0, with one run for each check, as GitHub's code scanning takes it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use crate::{CheckResult, Finding, RunResult, Status};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn sarif(result: &RunResult, mut output: impl Write) -> io::Result<()> {
    output.write_all(br#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":["#)?;
    for (index, check) in result.checks.iter().enumerate() {
        output.write_all(if index > 0 { b"," } else { b"" })?;
        run(check, result.findings.iter().filter(|finding| finding.check == check.id), &mut output)?;
    }
    output.write_all(b"]}\n")
}

fn run<'a>(
    check: &CheckResult,
    findings: impl Iterator<Item = &'a Finding> + Clone,
    output: &mut impl Write,
) -> io::Result<()> {
    let rules: BTreeSet<&str> = findings.clone().map(|finding| &*finding.rule).collect();
    let rules: Vec<_> = rules.into_iter().map(|id| json!({"id": id})).collect();
    let successful = matches!(check.status, Status::Pass | Status::Fail) && check.reason.is_none();
    let notifications = check.reason.iter().map(|reason| json!({"level": "error", "message": {"text": inert(reason)}}));
    let tool = json!({"driver": {"name": check.id, "rules": rules}});
    let details = json!({"id": format!("checkpost/{}/", check.id)});
    let invocation =
        json!({"executionSuccessful": successful, "toolExecutionNotifications": notifications.collect::<Vec<_>>()});
    write!(output, r#"{{"tool":{tool},"automationDetails":{details},"invocations":[{invocation}],"results":["#)?;
    for (index, finding) in findings.enumerate() {
        output.write_all(if index > 0 { b"," } else { b"" })?;
        entry(finding, output)?;
    }
    output.write_all(b"]}")
}

// Written piece by piece: a tree of values for each of a million findings would take most of the time.
fn entry(finding: &Finding, output: &mut impl Write) -> io::Result<()> {
    fn member(output: &mut impl Write, before: &str, value: impl Serialize) -> io::Result<()> {
        output.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(output, &value)?)
    }

    member(output, r#"{"ruleId":"#, &finding.rule)?;
    member(output, r#","level":"#, finding.severity)?;
    if let Some(new) = finding.new {
        member(output, r#","baselineState":"#, if new { "new" } else { "unchanged" })?;
    }
    if finding.dismissed {
        output.write_all(br#","suppressions":[{"kind":"external"}]"#)?;
    }
    if let Some(path) = &finding.path {
        let uri = utf8_percent_encode(path, IN_PATH);
        write!(output, r#","locations":[{{"physicalLocation":{{"artifactLocation":{{"uri":"{uri}"}}"#)?;
        if let Some(line) = finding.line {
            member(output, r#","region":{"startLine":"#, line)?;
            finding.column.map_or(Ok(()), |column| member(output, r#","startColumn":"#, column))?;
            finding.end_line.map_or(Ok(()), |end_line| member(output, r#","endLine":"#, end_line))?;
            output.write_all(b"}")?;
        }
        output.write_all(b"}}]")?;
    }
    member(output, r#","message":{"text":"#, inert(super::message(finding)))?;
    member(output, r#"},"partialFingerprints":{"checkpost/v1":"#, finding.fingerprint)?;
    output.write_all(b"}}")
}

/// SARIF reads `[text](target)` in a plain message as a link.
fn inert(message: &str) -> std::borrow::Cow<'_, str> {
    if !message.contains("](") {
        return message.into();
    }
    message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").into()
}
