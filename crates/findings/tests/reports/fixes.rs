//! Each format's fixes become whole lines.

use std::time::Duration;

use checkpost_findings::{CheckRules, Checkout, Ending, Judge, Report};
use checkpost_redact::Secrets;
use serde_json::{Value, json};

use crate::checkout;

const SOURCE: &str = "import os\r\nlet 😀 = é == b\r\nkey(live-value) \r\nlast";

/// The first line, the old lines and the new ones.
fn suggested(report: &Value) -> Option<String> {
    let (folder, mut secrets) = (checkout(&[("a", SOURCE)]), Secrets::default());
    secrets.add_value("KEY", "live-value");
    let judge = Judge { keeps_fixes: true, ..Judge::new(Checkout::new(folder.path()), secrets.redactor()) };
    let (mut collector, text) = (judge.collector(""), report.to_string());
    let report = Report::open("report", text.as_bytes(), 0, &judge.redactor).unwrap();
    let format = report.recognise().unwrap();
    collector.read(report, format).unwrap();
    let outcome = judge.conclude(vec![judge.check(
        "one",
        &CheckRules::default(),
        &Ending::ReportsOnly,
        Duration::ZERO,
        collector,
    )]);
    let found = judge.suggestion(&outcome.local, &outcome.result.findings[0])?;
    Some(format!("{} {:?} {:?}", found.first_line, found.original, found.replacement))
}

fn sarif(uri: &str, region: Value, text: &str) -> Value {
    let replacement = json!({"deletedRegion": region, "insertedContent": {"text": text}});
    json!({"runs": [{"results": [{
        "message": {"text": "m"}, "locations": [{"physicalLocation": {"artifactLocation": {"uri": "a"}}}],
        "fixes": [{"artifactChanges": [{"artifactLocation": {"uri": uri}, "replacements": [replacement]}]}],
    }]}]})
}

fn eslint(fix: Value) -> Value {
    json!([{"filePath": "a", "messages": [{"message": "m", "fix": fix}]}])
}

fn rdjson(range: Value, text: &str) -> Value {
    json!({"message": "m", "location": {"path": "a"}, "suggestions": [{"range": range, "text": text}]})
}

fn cargo(applicability: &str) -> Value {
    let span = json!({
        "file_name": "a", "line_start": 2, "line_end": 2, "column_start": 11, "column_end": 13,
        "suggested_replacement": "===", "suggestion_applicability": applicability,
    });
    json!({"reason": "compiler-message", "message": {"level": "warning", "spans": [span], "children": [{"spans": []}, {"spans": [span]}]}})
}

#[test]
fn a_fix_becomes_the_lines_that_it_changes() {
    let strict = r#"2 ["let 😀 = é == b"] ["let 😀 = é === b"]"#;
    let cases = [
        (sarif("a", json!({"startLine": 1, "endLine": 2, "endColumn": 1}), ""), r#"1 ["import os"] []"#),
        (sarif("a", json!({"startLine": 1, "startColumn": 8}), "sys"), r#"1 ["import os"] ["import sys"]"#),
        (sarif("a", json!({"charOffset": 0}), "# top\n"), r##"1 ["import os"] ["# top", "import os"]"##),
        (eslint(json!({"range": [22, 24], "text": "==="})), strict),
        (cargo("MachineApplicable"), strict),
        (rdjson(json!({"start": {"line": 4}}), "one\ntwo"), r#"4 ["last"] ["one", "two"]"#),
        (rdjson(json!({"start": {"line": 4, "column": 5}}), "\nmore"), r#"4 ["last"] ["last", "more"]"#),
    ];
    for (report, expected) in cases {
        assert_eq!(suggested(&report).as_deref(), Some(expected), "{report}");
    }
}

#[test]
fn a_fix_that_is_unsure_malformed_or_beside_a_secret_is_dropped_and_its_finding_stays() {
    let cases = [
        sarif("other", json!({"startLine": 1}), ""),
        sarif("a", json!({"startLine": 2, "startColumn": 11, "endColumn": 13}), "==="),
        sarif("a", json!({"startLine": 3, "startColumn": 16}), ""),
        sarif("a", json!({"startLine": 1}), "live-value"),
        eslint(json!({"range": [5, 2], "text": ""})),
        eslint(json!("none")),
        cargo("MaybeIncorrect"),
    ];
    for report in cases {
        assert_eq!(suggested(&report), None, "{report}");
    }
}
