use std::path::Path;

use checkpost_findings::{Decision, Format};

use crate::samples::SAMPLES;
use crate::{ROOT, checkout, described, read, try_read};

#[test]
fn each_format_is_recognised_and_read() {
    for (report, expected) in SAMPLES {
        assert_eq!(described(&read(report)), *expected);
    }
    let sampled: Vec<_> = SAMPLES.iter().map(|(_, expected)| expected[0].split(' ').next().unwrap()).collect();
    assert_eq!(sampled, Format::names().collect::<Vec<_>>());
}

#[test]
fn a_failing_report_that_is_cut_off_anywhere_does_not_pass() {
    // A list of lines has no end that could be missed: its tool's exit code tells.
    for (report, _) in SAMPLES.iter().filter(|(_, it)| it[0].contains(" fail: ") && !it[0].starts_with("lines")) {
        for length in 0..report.len() {
            let result = try_read(Path::new(ROOT), "", &report.as_bytes()[..length]);
            assert!(!result.is_ok_and(|it| it.decision == Decision::Pass), "{}", &report[..length]);
        }
    }
}

#[test]
fn a_report_that_shows_nothing_was_checked_is_an_error() {
    let cases = [
        (r#"{"runs": []}"#, "has no run"),
        (r#"{"runs": [{"tool": {}}]}"#, "no `results`"),
        (
            r#"{"runs": [{"results": [], "invocations": [{"toolExecutionNotifications": [{"level": "error"}]}]}]}"#,
            "says that its tool failed",
        ),
        (r#"<testsuite errors="1"><testcase name="a"/></testsuite>"#, "counts 1 failures"),
        (r#"<testsuite name="pytest"><testcase name="a"/><testcase time="0"/></testsuite>"#, "was interrupted"),
        (r#"<TestRun><ResultSummary outcome="Aborted"/></TestRun>"#, "was aborted"),
        (r#"<test-run result="Failed"/>"#, "counts 1 failures"),
        (r#"<assemblies><assembly errors="2"/></assemblies>"#, "counts 2 failures"),
        ("<checkstyle><file name=\"a\"><exception/></file></checkstyle>", "crashed"),
        (r#"{"reason":"build-finished","success":false}"#, "the build failed"),
        (r#"{"Action":"run","Package":"shop","Test":"TestCart"}"#, "did not finish"),
        ("running 2 tests\ntest adds ... ok\n", "before its summary"),
        ("1..2\nok 1\n", "plans 2 tests, but shows 1"),
        ("1..1\nok 1\nBail out! no database\n", "bailed out: no database"),
        ("Found 2 errors in 1 file\n", "counts 2 problems"),
    ];
    for (report, words) in cases {
        let result = read(report);
        assert_eq!(result.decision, Decision::Error, "{report}");
        assert!(result.checks[0].reason.as_ref().unwrap().contains(words), "{:?}", result.checks[0].reason);
    }
}

#[test]
fn a_kicad_violation_points_at_its_item_in_the_designs_own_sheets() {
    let folder = checkout(&[
        ("amp/amp.kicad_sch", "(kicad_sch\n  (sheet\n    (property \"Sheetfile\" \"power/supply.kicad_sch\"\n"),
        ("amp/power/supply.kicad_sch", "(kicad_sch\n  (symbol\n    (uuid \"0a\")\n"),
        ("amp/another.kicad_sch", "(uuid \"0a\")\n"),
    ]);
    let report = r#"{"kicad_version": "9.0.2", "source": "amp.kicad_sch", "sheets": [{"violations": [
        {"type": "pin_not_connected", "description": "Open", "severity": "error", "items": [{"uuid": "0a"}]}]}]}"#;
    let result = try_read(folder.path(), "amp", report.as_bytes()).unwrap();
    assert!(described(&result)[1].starts_with("amp/power/supply.kicad_sch:3 "));
}
